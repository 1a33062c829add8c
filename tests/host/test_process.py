"""One agent process and its supervisor, without a session."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from agentproto.host.launcher import Launcher
from agentproto.host.process import AgentProcess, ProcessState

from .session_support import async_test, needs_proc, uses_processes, wait_until

pytestmark = uses_processes

WAIT_FOREVER = "echo ready; exec sleep 120"


class ShellProcess(AgentProcess):
    """Runs the shell `script`, and records what the callbacks receive."""

    def __init__(self, script, cwd="."):
        self.lines = asyncio.Queue()
        self.exit = asyncio.get_running_loop().create_future()
        self.closed_fds = set()
        command = ["sh", "-c", script]
        super().__init__(
            Launcher(command=command, cwd=cwd, env={"PATH": os.defpath}),
            command,
            handle_line=lambda line: self.lines.put_nowait(line) or True,
            handle_change=lambda: None,
            handle_exit=self.exit.set_result,
        )

    def pipe_connection_lost(self, fd, exc):
        super().pipe_connection_lost(fd, exc)
        self.closed_fds.add(fd)


@asynccontextmanager
async def run_shell(script):
    """Yield a process that has printed its first line, and kill it afterwards."""
    process = ShellProcess(script)
    try:
        await process.lines.get()
        yield process
    finally:
        process.kill()
        await process.exit


@pytest.mark.parametrize("method_name", ["close_stdin", "terminate", "kill"])
@async_test
async def test_process_that_is_ended_while_starting_never_runs(method_name):
    process = ShellProcess("touch started")
    getattr(process, method_name)()
    assert process.state is ProcessState.TERMINATING
    assert (await process.exit).status is None
    assert process.state is ProcessState.EXITED
    assert not Path("started").exists()


@needs_proc
@async_test
async def test_failed_start_is_reported_and_leaks_nothing():
    descriptor_count = len(os.listdir("/proc/self/fd"))
    process_exit = await ShellProcess("true", cwd="deleted").exit
    assert isinstance(process_exit.start_error, FileNotFoundError)
    assert len(os.listdir("/proc/self/fd")) == descriptor_count


@async_test
async def test_process_runs_in_debug_mode_of_asyncio():
    asyncio.get_running_loop().set_debug(True)  # It rejects a socket that blocks.
    assert (await ShellProcess("exit 3").exit).status == 3


@async_test
async def test_process_that_closed_its_input_runs_until_it_is_written_to():
    async with run_shell(f"exec 0<&-; {WAIT_FOREVER}") as process:
        await wait_until(lambda: 0 in process.closed_fds)
        process.write(b"")
        assert process.state is ProcessState.RUNNING
        process.write(b"lost")
        assert process.state is ProcessState.STDIN_CLOSED


@pytest.mark.parametrize(
    ("method_name", "script"),
    [
        ("close_stdin", "echo ready; read line; echo last"),
        ("terminate", "trap 'echo last; exit' TERM; echo ready; while :; do sleep 0.01; done"),
    ],
)
@async_test
async def test_paused_process_is_read_while_it_ends(method_name, script, patch_supervisor):
    patch_supervisor("TERMINATE_SECONDS = 600")
    async with run_shell(script) as process:
        process.set_reading(False)
        getattr(process, method_name)()
        process.set_reading(False)
        assert await process.lines.get() == b"last\n"


@async_test
async def test_process_group_is_not_signaled_after_supervisor_has_ended_it(monkeypatch):
    signaled_groups = []  # The id of the group may have been reused.
    monkeypatch.setattr(os, "killpg", lambda group_id, _: signaled_groups.append(group_id))
    assert (await ShellProcess("true").exit).status == 0
    assert signaled_groups == []


@pytest.mark.parametrize(
    ("method_name", "signal_number"), [("terminate", signal.SIGTERM), ("kill", signal.SIGKILL)]
)
@async_test
async def test_status_names_the_signal(method_name, signal_number, patch_supervisor):
    patch_supervisor("TERMINATE_SECONDS = 600")
    trap = "trap '' TERM; " if method_name == "kill" else ""
    async with run_shell(trap + WAIT_FOREVER) as process:
        getattr(process, method_name)()
        assert (await process.exit).status == -signal_number


@pytest.mark.parametrize("signal_number", [signal.SIGPIPE, signal.SIGXFSZ])
@async_test
async def test_agent_does_not_inherit_signals_that_python_ignores(signal_number):
    process = ShellProcess(f"ulimit -c 0; kill -{signal_number.name.removeprefix('SIG')} $$")
    assert (await process.exit).status == -signal_number


@needs_proc
@async_test
async def test_agent_inherits_only_standard_descriptors():
    async with run_shell("echo ready; echo $$; read line") as process:
        pid = int(await process.lines.get())
        assert sorted(os.listdir(f"/proc/{pid}/fd")) == ["0", "1", "2"]
