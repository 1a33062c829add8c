"""The agent's process tree ends with its session, and with its host."""

import asyncio
import os
import signal
import subprocess
import sys
import zipfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

import agentproto as ap
from agentproto.host import process, supervisor

from ..adapters.support import get_outcomes
from .session_support import (
    AGENT_PROCESS_COMMAND,
    async_test,
    collect_events,
    get_process_starts,
    have_all_exited,
    is_running,
    needs_proc,
    open_fake_session,
    run_turn,
    uses_processes,
    wait_for_file,
    wait_until,
)
from .signal_guard import VIOLATIONS_FILE_NAME
from .support import get_last_answer, get_last_error_message

pytestmark = [uses_processes, needs_proc]

PACKAGE_DIRECTORY = Path(ap.__file__).parent
# Source text for `patch_supervisor`.
NO_SUBREAPER = "become_subreaper = lambda: False\n"
NO_PROC = "list_processes_from_proc = list\n"
NO_PS = "list_processes_from_ps = list\n"
SHORT_TERMINATION = "TERMINATE_SECONDS = 0.1\n"
# Creates the file `sampled` once a periodic sample has seen the agent's command.
REPORT_SAMPLE = """
_SAMPLE_SECONDS = 0.02
find_pids = ProcessTree.find_pids
def find_and_report_pids(tree):
    is_command_started = os.path.exists("started")
    pids = find_pids(tree)
    if is_command_started:
        open("sampled", "w").close()
    return pids
ProcessTree.find_pids = find_and_report_pids
"""

HOST_SOURCE = f"""
import asyncio, os, sys
sys.path[:0] = [sys.argv[1], {str(Path(__file__).parent)!r}]
from agentproto.adapters import ACP
from agentproto.host import launcher, open_session
from signal_guard import build_guarded_code

assert launcher.__file__.startswith(sys.argv[1])
code = build_guarded_code(launcher._load_supervisor_code(), os.getcwd())
launcher._load_supervisor_code = lambda: code

async def run_host():
    command = {[*AGENT_PROCESS_COMMAND, "acp", ""]!r}
    async with open_session(ACP(), cwd=".", command=command) as session:
        if "fork" in sys.argv and os.fork() == 0:
            sys.stdin.read()  # The copy keeps the host's pipes and socket open.
            os._exit(0)
        async for _ in session.run("spawn session orphan; touch started; sleep"):
            pass

asyncio.run(run_host())
"""


def read_command_pid():
    return int(Path("pid").read_text())


def has_tree_exited():
    return have_all_exited() and not is_running(read_command_pid())


@pytest.fixture(autouse=True)
def _kill_remaining_command(isolated_host):
    yield
    if Path("pid").exists() and is_running(read_command_pid()):
        os.kill(read_command_pid(), signal.SIGKILL)


@asynccontextmanager
async def run_host_process(import_path, *flags):
    """Yield a host in its own process group, whose agent has started a daemon."""
    command = [sys.executable, "-c", HOST_SOURCE, import_path, *flags]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as host:
        try:
            await wait_until(lambda: Path("started").exists() or host.poll() is not None)
            assert not has_tree_exited()
            yield host
        finally:
            host.kill()


@pytest.mark.parametrize("spawn_flags", ["", "group", "session orphan"])
@pytest.mark.parametrize("last_command", ["say Done", "exit 1"])
@async_test
async def test_commands_end_with_agent(spawn_flags, last_command):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated_process:
        async with open_fake_session("claude") as session:
            await run_turn(session, f"spawn {spawn_flags}; {last_command}")
        await wait_until(has_tree_exited)
        assert unrelated_process.poll() is None


@async_test
async def test_sigterm_precedes_sigkill(monkeypatch, patch_supervisor):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.01)
    patch_supervisor("TERMINATE_SECONDS = 600")

    async def run_session():
        async with open_fake_session("claude", "ignore_signals; spawn session"):
            pass

    task = asyncio.create_task(run_session())
    await wait_for_file("got_sigterm")
    assert not have_all_exited()
    task.cancel()
    await asyncio.wait([task])
    assert has_tree_exited()


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
@async_test
async def test_tree_ends_with_signaled_host(signal_number):
    async with run_host_process(PACKAGE_DIRECTORY.parent) as host:
        os.killpg(host.pid, signal_number)
        await wait_until(has_tree_exited)
        [start] = get_process_starts()
        await wait_until(lambda: not is_running(start["supervisor_pid"]))


@async_test
async def test_tree_ends_despite_forked_copy_of_host():
    async with run_host_process(PACKAGE_DIRECTORY.parent, "fork") as host:
        host.kill()
        await wait_until(has_tree_exited)


@async_test
async def test_host_runs_from_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
        for path in PACKAGE_DIRECTORY.rglob("*.py"):
            archive.write(path, path.relative_to(PACKAGE_DIRECTORY.parent))
    async with run_host_process(tmp_path / "package.zip") as host:
        host.kill()
        await wait_until(has_tree_exited)


@pytest.mark.parametrize("extra_source", ["", NO_PROC], ids=["proc", "ps"])
@async_test
async def test_sampling_finds_orphan_without_subreaper(extra_source, patch_supervisor):
    if extra_source and not supervisor.list_processes_from_ps():
        pytest.skip("needs ps")
    patch_supervisor(NO_SUBREAPER + SHORT_TERMINATION + REPORT_SAMPLE + extra_source)
    async with open_fake_session("claude") as session:
        await run_turn(session, "spawn session; touch started; wait_for_file sampled; exit 1")
        await wait_until(has_tree_exited)


@async_test
async def test_group_is_killed_without_process_list(monkeypatch, patch_supervisor):
    monkeypatch.setattr(process, "EXIT_SECONDS", 0.01)
    patch_supervisor(NO_SUBREAPER + SHORT_TERMINATION + NO_PROC + NO_PS)
    async with open_fake_session("claude", "ignore_signals; spawn"):
        pass
    await wait_until(has_tree_exited)


@async_test
async def test_escaped_daemon_does_not_block_turn(monkeypatch, patch_supervisor):
    monkeypatch.setattr(process, "_DRAIN_SECONDS", 0.01)
    patch_supervisor(NO_SUBREAPER + "_SAMPLE_SECONDS = 600")
    async with open_fake_session("claude") as session:
        await run_turn(session, "end_turn; spawn session orphan; wait_for_file go; exit 1")
        events = asyncio.create_task(run_turn(session, "x" * 2**20))
        await wait_until(lambda: session._driver.has_prompt)
        Path("go").touch()
        assert get_outcomes(await events) == ["failed"]
        assert is_running(read_command_pid())


@pytest.mark.parametrize(
    ("signal_number", "expected"),
    [
        (signal.SIGKILL, "The agent's supervisor ended."),
        (signal.SIGTERM, "The agent ended with status -15."),
    ],
)
@async_test
async def test_signaled_supervisor_fails_turn(signal_number, expected):
    async with open_fake_session("claude") as session:
        events = session.run("spawn; touch started; sleep")
        await anext(events)
        await wait_for_file("started")
        os.kill(get_process_starts()[0]["supervisor_pid"], signal_number)
        assert get_last_error_message(await collect_events(events)) == expected
        await wait_until(has_tree_exited)
        assert get_last_answer(await run_turn(session, "say Back")) == "Back"


@async_test
async def test_supervisor_imports_nothing_from_project(tmp_path):
    for name in ("select", "signal", "ctypes", "sitecustomize"):
        (tmp_path / f"{name}.py").write_text("open('imported', 'w')")
    async with open_fake_session("claude"):
        pass
    assert not (tmp_path / "imported").exists()


@async_test
async def test_signal_guard_applies_to_supervisor(patch_supervisor, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, cwd=tmp_path.parent) as unrelated_process:
        patch_supervisor(f"os.kill({unrelated_process.pid}, signal.SIGKILL)")
        async with open_fake_session("claude"):
            pass
    violations_path = tmp_path / VIOLATIONS_FILE_NAME
    assert unrelated_process.returncode == 0
    assert violations_path.read_text() == f"{unrelated_process.pid}\n"
    violations_path.unlink()
