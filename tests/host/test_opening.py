"""The arguments of `open_session` that concern the process and the file system."""

import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode
from agentproto.adapters.acp.driver import ACPDriver
from agentproto.adapters.project_files import PluginSource
from agentproto.host import open_session
from agentproto.host.files import LocalFiles

from .session_support import (
    AGENT_PROCESS_COMMAND,
    async_test,
    have_all_exited,
    open_fake_session,
    read_agent_log,
    run_turn,
    uses_processes,
)
from .support import (
    for_each_agent,
    get_last_answer,
    make_file_image,
    make_turn_input,
    raises_validation_error,
)

pytestmark = uses_processes


def run_python(source):
    package_parent = Path(ap.__file__).parents[1]
    return subprocess.run(
        [sys.executable, "-c", source], cwd=package_parent, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("agent_name", "options", "error", "pattern"),
    [
        ("codex", {"cwd": "no/such/directory"}, FileNotFoundError, "'no/such/directory'"),
        ("codex", {"cwd": __file__}, NotADirectoryError, "test_opening.py"),
        ("codex", {"command": ["no-such-agent"]}, FileNotFoundError, "no-such-agent"),
        ("codex", {"command": None, "env": {"PATH": "."}}, FileNotFoundError, "'codex'"),
        ("codex", {"command": "codex exec"}, TypeError, "must list the program"),
        ("codex", {"env": {"A": "\0"}}, ValueError, r"env\['A'\]: must not contain a NUL"),
        ("codex", {"env": {"A=B": ""}}, ValueError, "'A=B' is not a valid variable name"),
        ("codex", {"env": {"": "a"}}, ValueError, "'' is not a valid variable name"),
        ("codex", {"command": [sys.executable, "\0"]}, ValueError, "command: must not contain"),
        ("acp", {"command": None}, TypeError, "must list the program"),
        ("acp", {"mode": "bold"}, ap.AgentProtocolValidationError, "mode: .* no such value"),
    ],
)
@async_test
async def test_invalid_argument_raises(agent_name, options, error, pattern):
    with pytest.raises(error, match=pattern):
        await open_fake_session(agent_name, **options).__aenter__()
    assert have_all_exited()


@pytest.mark.parametrize(
    ("options", "program"),
    [({"cwd": "sub"}, "./agent"), ({"env": {"PATH": "sub"}}, "agent")],
)
@async_test
async def test_unexecutable_program_raises(options, program, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/agent").touch(mode=0o755)
    with pytest.raises(OSError, match=f"Exec format error: '{program}'"):
        await open_fake_session("codex", command=[program], **options).__aenter__()


@async_test
async def test_relative_path_entry_is_resolved_from_hosts_directory(tmp_path):
    for name in ("bin", "project"):
        (tmp_path / name).mkdir()
    (tmp_path / "bin/interpreter").symlink_to(sys.executable)
    command = ["interpreter", *AGENT_PROCESS_COMMAND[1:], "codex", ""]
    options = {"cwd": "project", "command": command, "env": {"PATH": "bin"}}
    async with open_fake_session("codex", **options) as session:
        assert get_last_answer(await run_turn(session, "say Hello")) == "Hello"


@for_each_agent
@async_test
async def test_pwd_matches_cwd(agent_name, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    async with open_fake_session(agent_name, cwd="link", env={"PWD": "/srv"}) as session:
        assert get_last_answer(await run_turn(session, "say_variable PWD")) == str(tmp_path)


@async_test
async def test_env_is_whole_environment(monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "inherited")
    large_env = {f"V{index}": "x" * 100_000 for index in range(8)}  # More than a socket's buffer.
    async with open_fake_session("codex", env=large_env) as session:
        assert get_last_answer(await run_turn(session, "say_variable HOST_ONLY")) == "unset"


@async_test
async def test_image_file_is_read_only_if_it_matches(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "directory").mkdir()
    (tmp_path / "empty").touch()
    (tmp_path / "image").write_bytes(b"PNG")
    async with open_fake_session("codex") as session:
        for name in ("fifo", "directory", "empty", "missing"):
            with raises_validation_error("size and digest"):
                session.run(make_turn_input("Go", make_file_image(tmp_path / name)))
        await run_turn(session, make_turn_input("say Seen", make_file_image(tmp_path / "image")))
    assert str(read_agent_log()).count("data:image/png;base64,UE5H") == 1


def test_file_of_other_size_is_not_read():
    assert LocalFiles().read(__file__, 3) == b""


def test_windows_gets_clear_error():
    source = """
import asyncio, signal, sys
del signal.SIGHUP, signal.SIGKILL, signal.SIGCHLD, signal.SIGPIPE
from agentproto.adapters import Codex
from agentproto.host import open_session
sys.platform = "win32"
open_session(Codex(), cwd=".", command=["no-such-agent"]).__aenter__().send(None)
"""
    expected = "NotImplementedError: open_session does not support Windows; run it under WSL\n"
    assert run_python(source).stderr.endswith(expected)


def test_only_host_imports_asyncio():
    result = run_python("import sys, agentproto.adapters; print('asyncio' in sys.modules)")
    assert result.stdout == "False\n"


def test_claude_session_imports_no_other_adapter():
    program = (
        "import sys, agentproto.host; from agentproto.adapters import ClaudeCode, driver_for;"
        "driver_for(ClaudeCode(), '/w'); print(*sys.modules)"
    )
    module_names = run_python(program).stdout.split()
    assert "agentproto.adapters.acp" not in module_names
    assert "agentproto.adapters.codex" not in module_names


@async_test
async def test_empty_command_does_not_select_the_default_program():
    with pytest.raises(TypeError, match="command must list the program"):
        await open_session(ClaudeCode(), cwd=".", command=[], env={"PATH": ""}).__aenter__()


@pytest.mark.parametrize("trust_project", [False, True])
@async_test
async def test_plugins_are_checked_at_open_and_before_each_turn(trust_project, monkeypatch):
    def expect_result():
        return nullcontext() if trust_project else raises_validation_error("plugins in plugin.js")

    monkeypatch.setattr(ACPDriver, "plugin_sources", [PluginSource("plugin.js")])
    async with open_fake_session("acp", trust_project=trust_project) as session:
        Path("plugin.js").touch()
        with expect_result():
            await run_turn(session, "say Hello")
    with expect_result():
        async with open_fake_session("acp", trust_project=trust_project):
            pass


@async_test
async def test_plugin_source_that_is_not_a_regular_file_is_not_read(monkeypatch):
    monkeypatch.setattr(ACPDriver, "plugin_sources", [PluginSource("config.json", b"plugin")])
    Path("config.json").symlink_to(os.devnull)  # Another device, or a pipe, would never end.
    with raises_validation_error("plugins in config.json"):
        await open_fake_session("acp").__aenter__()


@async_test
async def test_supervisor_needs_no_interpreter_on_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    async with open_fake_session("codex") as session:
        assert get_last_answer(await run_turn(session, "say Hello")) == "Hello"


@pytest.mark.parametrize("executable", ["/opt/frozen-program", None])
@async_test
async def test_frozen_program_finds_an_interpreter_on_the_path(executable, tmp_path, monkeypatch):
    interpreter_name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    interpreter = sys.executable
    monkeypatch.setattr(sys, "executable", executable)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=f"supervisor needs .*{interpreter_name}"):
        await open_fake_session("codex").__aenter__()
    (tmp_path / interpreter_name).symlink_to(interpreter)
    async with open_fake_session("codex") as session:
        assert get_last_answer(await run_turn(session, "say Hello")) == "Hello"
