"""`show` and `convert` on each agent's log, from the start of the process to its end."""

import tempfile
from pathlib import Path

from ..support import FIXTURES
from .bench_streams import measure_cli_command
from .harness import Row

LINE_COUNT = 10_000


def run_benchmarks(seed):
    with tempfile.TemporaryDirectory() as directory:
        for agent_name in ("claude-code", "codex", "acp"):
            short_log = FIXTURES / "agents" / f"{agent_name}.jsonl"
            long_log = Path(directory, "long.jsonl")
            turns = short_log.read_bytes()
            long_log.write_bytes(turns * (LINE_COUNT // turns.count(b"\n")))
            for subcommand in ("show", "convert"):
                startup_seconds = min(
                    measure_cli_command(subcommand, short_log)[0] for _ in range(2)
                )
                yield Row(
                    f"`{subcommand}`, a short {agent_name} log",
                    "s",
                    {"agentproto": startup_seconds},
                )
                seconds, megabytes = measure_cli_command(subcommand, long_log)
                label = f"`{subcommand}`, {LINE_COUNT:,} lines of {agent_name}"
                yield Row(label, "s", {"agentproto": seconds})
                yield Row(f"{label}: peak memory", "MB", {"agentproto": megabytes})
