"""Measures a new host's time to Claude Code's first answer, and its peak memory, in `sandbox`."""

import subprocess
import sys
import tempfile
from operator import attrgetter
from pathlib import Path
from shutil import which
from statistics import median
from time import perf_counter
from typing import NamedTuple

from ..benchmarks.harness import Row
from ..benchmarks.report import format_table
from .environment import AgentEnvironment
from .model import text_block

ROUND_COUNT = 9
ANSWER = "Hello."
# Both hosts request the same features: Claude Code's system prompt, streaming and approvals.
HOSTS = {
    "agentproto": """
from agentproto.adapters import ClaudeCode
from agentproto.host import open_session

async def main():
    async with open_session(ClaudeCode(), cwd=".", command=[sys.argv[1]]) as session:
        events = [event async for event in session.run("Hi")]
        print("".join(e.payload.delta for e in events if e.type == "content.delta"
                      and e.payload.stream_kind == "assistant_text"), flush=True)
        print_memory()
""",
    "claude-agent-sdk": """
import claude_agent_sdk as sdk

async def deny(*_):
    return sdk.PermissionResultDeny()

async def main():
    options = sdk.ClaudeAgentOptions(
        cli_path=sys.argv[1], can_use_tool=deny, include_partial_messages=True,
        system_prompt={"type": "preset", "preset": "claude_code"},
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query("Hi")
        messages = [message async for message in client.receive_response()]
        print(messages[-1].result, flush=True)
        print_memory()
""",
}
# It prints three sizes in KiB: the host's peak RSS, and then the peak RSS and the private memory of
# its children that are Python processes. Not `ru_maxrss`, which starts at the size of the parent.
PROGRAM = """import asyncio, os, sys

def read_size(pid, file_name, field):
    with open(f"/proc/{{pid}}/{{file_name}}") as file:
        return int(file.read().partition(field + ":")[2].split()[0])

def print_memory():
    python = os.readlink("/proc/self/exe")
    pids = [
        pid for pid in os.listdir("/proc")
        if pid.isdigit() and read_size(pid, "status", "PPid") == os.getpid()
        and os.readlink(f"/proc/{{pid}}/exe") == python
    ]
    print(
        read_size("self", "status", "VmHWM"),
        sum(read_size(pid, "status", "VmHWM") for pid in pids),
        sum(read_size(pid, "status", "RssAnon") for pid in pids),
    )
{host}
asyncio.run(main())
"""


class Measurement(NamedTuple):
    elapsed_ms: float  # From Python's start to the end of the first turn.
    host_mib: float
    with_supervisor_mib: float  # This counts the pages of the interpreter's binary twice.
    with_private_supervisor_mib: float


def measure_host(environment, host):
    environment.set_replies([text_block(ANSWER)])
    command = [sys.executable, "-c", PROGRAM.format(host=host), which("claude")]
    env = environment.env | {"PYTHONPATH": str(Path.cwd())}
    start = perf_counter()
    with subprocess.Popen(command, cwd=environment.cwd, env=env, stdout=subprocess.PIPE) as process:
        answer = process.stdout.readline()
        seconds = perf_counter() - start
        assert answer.decode().strip() == ANSWER, answer
        host_mib, supervisor_mib, private_mib = (
            int(n) / 1024 for n in process.stdout.read().split()
        )
    return Measurement(seconds * 1000, host_mib, host_mib + supervisor_mib, host_mib + private_mib)


def main():
    measurements = {name: [] for name in HOSTS}
    with tempfile.TemporaryDirectory() as directory:
        environment = AgentEnvironment(Path(directory), "claude")
        for host in HOSTS.values():  # Warm up: write the bytecode and the agent's own files.
            measure_host(environment, host)
        for _ in range(ROUND_COUNT):  # The hosts alternate, so noise affects both equally.
            for name, host in HOSTS.items():
                measurements[name].append(measure_host(environment, host))

    def build_row(label, unit, summarize, field):
        values = {name: summarize(map(attrgetter(field), measurements[name])) for name in HOSTS}
        return Row(label, unit, values)

    rows = [
        build_row("First answer, best", "ms", min, "elapsed_ms"),
        build_row("First answer, median", "ms", median, "elapsed_ms"),
        build_row("The host's peak memory", "MiB", median, "host_mib"),
        build_row("With the supervisor's heap", "MiB", median, "with_private_supervisor_mib"),
        build_row("With the supervisor's RSS", "MiB", median, "with_supervisor_mib"),
    ]
    print(format_table([rows]))


if __name__ == "__main__":
    main()
