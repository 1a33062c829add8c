"""`trust_project`, `expand_prompts`, `instructions` and `mcp_servers`."""

import asyncio
import json
from pathlib import Path

import pytest

from agentproto.host.files import find_project_files
from agentproto.streams import check_stream

from ..adapters.support import get_notices
from .session_support import (
    async_test,
    get_process_starts,
    needs_proc,
    open_fake_session,
    read_agent_log,
    run_turn,
    uses_processes,
)
from .support import (
    DriverHarness,
    connect_driver,
    for_each_agent,
    get_last_error_message,
    make_binding,
    make_turn_input,
    raises_validation_error,
    start_driver_turn,
)

MCP_SERVERS = {
    "local": {"command": "serve", "args": ["--key=hidden1"], "env": {"API_KEY": "hidden2"}},
    "web": {"url": "https://mcp.test/hidden3", "headers": {"Authorization": "hidden4"}},
}
LOCAL_SERVER = MCP_SERVERS["local"]
WEB_SERVER = MCP_SERVERS["web"]


@pytest.mark.parametrize("agent_name", ["claude", "codex"])
@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"trust_project": "false"}, "trust_project: expected"),
        ({"expand_prompts": 1}, "expand_prompts: expected"),
        ({"start_timeout": -1}, "start_timeout: "),
        ({"instructions": ["Be brief."]}, "instructions: expected"),
        ({"auth_method": "api-key"}, "auth_method: only an ACP agent"),
        ({"mode": "a", "configuration": {"mode": "b"}}, "mode: differs"),
        ({"mcp_servers": {"a b": {"command": "serve"}}}, "mcp_servers"),
        ({"mcp_servers": {"a": {"command": "serve", "url": "https://a.test/"}}}, "mcp_servers.a"),
        ({"mcp_servers": {"a": {"command": "serve", "cwd": "/"}}}, "mcp_servers.a"),
    ],
)
def test_invalid_option_is_rejected(agent_name, options, pattern):
    with raises_validation_error(pattern):
        DriverHarness(agent_name, **options)


# trust_project


def test_claude_trust_switch():
    assert connect_driver("claude").command[-2:] == ["--setting-sources", "user"]
    assert "--setting-sources" not in connect_driver("claude", trust_project=True).command


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({}, "session/new"),
        ({"resume": make_binding("c")}, "session/load"),
        ({"branch": make_binding("c")}, "session/fork"),
    ],
)
def test_acp_gets_all_switches(options, method):
    harness = connect_driver("acp", **options)
    claude_options = harness.get_call_params(method)["_meta"]["claudeCode"]["options"]
    assert claude_options["settingSources"] == ["user"]
    assert claude_options["verbatimPrompts"] is True
    assert harness.driver.environment["OPENCODE_DISABLE_PROJECT_CONFIG"] == "1"


@pytest.mark.parametrize(("trust_project", "level"), [(False, "untrusted"), (True, "trusted")])
def test_callers_codex_config_is_extended(trust_project, level):
    env = {"CODEX_CONFIG": '{"model": "m", "projects": {"/other": {}, "/w": {"trust_level": "x"}}}'}
    environment = DriverHarness("acp", env=env, trust_project=trust_project).driver.environment
    config = json.loads(environment["CODEX_CONFIG"])
    assert config["model"] == "m"
    assert config["projects"]["/other"] == {}
    assert config["projects"]["/w"] == {"trust_level": level}
    assert ("OPENCODE_DISABLE_PROJECT_CONFIG" in environment) != trust_project


def test_invalid_codex_config_is_rejected():
    with raises_validation_error("env.CODEX_CONFIG: expected a JSON object"):
        DriverHarness("acp", env={"CODEX_CONFIG": "[]"})


@pytest.mark.parametrize(
    ("git_directory", "home", "expected"),
    [
        ("repo", "", ["A", "../A"]),
        ("repo/sub", "", ["A"]),
        (".", ".", ["A", "../A"]),
        (".", "repo", ["A", "../../A"]),
    ],
)
def test_project_files_are_found_up_to_repository_root(git_directory, home, expected, tmp_path):
    cwd = tmp_path / "repo/sub"
    cwd.mkdir(parents=True)
    (tmp_path / git_directory / ".git").touch()
    for directory in (cwd, cwd.parent, tmp_path):
        (directory / "A").touch()
    env = {"HOME": home and str(tmp_path / home)}
    assert find_project_files(str(cwd), ["A", "B"], env) == expected


@uses_processes
@pytest.mark.parametrize(
    ("agent_name", "trust_project", "expected_paths"),
    [
        ("claude", False, ".mcp.json, CLAUDE.md"),
        ("codex", False, "AGENTS.md"),
        ("claude", True, None),
        ("acp", False, None),  # An unknown program has no switch.
    ],
)
@async_test
async def test_ignored_project_files_warn_once(agent_name, trust_project, expected_paths):
    for name in (".git", ".mcp.json", "CLAUDE.md", "AGENTS.md"):
        Path(name).touch()
    async with open_fake_session(agent_name, trust_project=trust_project) as session:
        events = await run_turn(session, "exit 1") + await run_turn(session, "say Back")
    message = (
        f"The agent does not load the project's {expected_paths}."
        " If you trust the project, pass trust_project=True."
    )
    assert get_notices(events) == ([("project_config_ignored", message)] if expected_paths else [])
    assert check_stream(events, session.capabilities) is None


@uses_processes
@async_test
async def test_warning_of_ignored_files_needs_no_turn():
    Path("AGENTS.md").touch()
    async with open_fake_session("codex") as session:
        warning = await asyncio.wait_for(anext(session.events()), timeout=10)
    assert warning.payload.code == "project_config_ignored"


# expand_prompts


@pytest.mark.parametrize("expand_prompts", [False, True])
def test_claude_expansion_switch(expand_prompts):
    harness = start_driver_turn("claude", expand_prompts=expand_prompts)
    harness.driver.steer("@/etc/hosts")
    harness.exchange()
    messages = [message for message in harness.sent if message["type"] == "user"]
    assert [message.get("client_composed", False) for message in messages] == [
        not expand_prompts
    ] * 2
    assert harness.driver.capabilities.interaction_extensions.slash_commands == expand_prompts


@pytest.mark.parametrize(
    ("program_name", "prompt"),
    [
        ("unknown", "/init"),
        ("unknown", "\ufeff\n /init !`ls`"),
        ("unknown", make_turn_input(" /", {"type": "text", "text": "init"})),
        ("OpenCode", "/team/review"),
    ],
)
def test_acp_slash_command_is_rejected(program_name, prompt):
    harness = DriverHarness("acp")
    harness.connect(program_name=program_name)
    with raises_validation_error("prompt: starts with a slash command"):
        harness.send(prompt)


def test_acp_slash_command_in_steering_is_rejected():
    with raises_validation_error("slash command"):
        start_driver_turn("acp").driver.steer("/init")


@pytest.mark.parametrize(
    ("program_name", "expand_prompts", "prompt"),
    [
        ("unknown", False, "/src/app.py fails"),
        ("unknown", False, "Run /init"),
        ("OpenCode", True, "/init"),
        ("@agentclientprotocol/claude-agent-acp", False, "/init"),
    ],
)
def test_acp_prompt_with_slash_is_sent(program_name, expand_prompts, prompt):
    harness = DriverHarness("acp", expand_prompts=expand_prompts)
    harness.connect(program_name=program_name)
    harness.exchange(harness.send(prompt))
    assert harness.agent.queued_prompts == [prompt]


def test_queued_prompt_is_checked_after_handshake():
    harness = DriverHarness("acp")
    harness.send("/team/review")
    harness.connect(program_name="OpenCode")
    assert harness.agent.queued_prompts == []
    assert "slash command" in get_last_error_message(harness.events)
    assert harness.driver.configuration_error is None


# instructions and mcp_servers


@pytest.mark.parametrize(
    ("agent_name", "method", "key", "expected"),
    [
        ("claude", "initialize", "appendSystemPrompt", "Be brief."),
        ("codex", "thread/start", "developerInstructions", "From the user.\n\nBe brief."),
        (
            "acp",
            "session/new",
            "systemPrompt",
            {"mode": "append", "content": [{"type": "text", "text": "Be brief."}]},
        ),
    ],
)
def test_instructions_are_appended(agent_name, method, key, expected):
    harness = DriverHarness(agent_name, instructions="Be brief.")
    harness.connect(user_config={"developer_instructions": "From the user."})
    assert harness.get_call_params(method)[key] == expected


def test_resumed_codex_thread_gets_instructions_once():
    harness = connect_driver("codex", resume=make_binding("c"), instructions="Be brief.")
    assert "Be brief." in str(harness.get_call_params("thread/inject_items"))
    harness.run_turn()
    assert "thread/inject_items" not in str(harness.restart())


def test_claude_mcp_servers():
    params = connect_driver("claude", mcp_servers=MCP_SERVERS).get_call_params("mcp_set_servers")
    assert params["servers"] == {
        "local": {"type": "stdio", **LOCAL_SERVER},
        "web": {"type": "http", **WEB_SERVER},
    }


def test_codex_mcp_servers():
    params = connect_driver("codex", mcp_servers=MCP_SERVERS).get_call_params("thread/start")
    assert params["config"]["mcp_servers"] == {
        "local": LOCAL_SERVER,
        "web": {"url": WEB_SERVER["url"], "http_headers": WEB_SERVER["headers"]},
    }


def test_acp_mcp_servers():
    params = connect_driver("acp", mcp_servers=MCP_SERVERS).get_call_params("session/new")
    headers = [{"name": "Authorization", "value": "hidden4"}]
    assert params["mcpServers"] == [
        LOCAL_SERVER | {"name": "local", "env": [{"name": "API_KEY", "value": "hidden2"}]},
        WEB_SERVER | {"name": "web", "type": "http", "headers": headers},
    ]


def test_mcp_servers_need_no_env_or_headers():
    servers = {"local": {"command": "serve"}, "web": {"url": "https://example.com/mcp"}}
    params = connect_driver("acp", mcp_servers=servers).get_call_params("session/new")
    assert params["mcpServers"] == [
        {"name": "local", "command": "serve", "args": [], "env": []},
        {"name": "web", "type": "http", "url": "https://example.com/mcp", "headers": []},
    ]


@uses_processes
@needs_proc
@for_each_agent
@async_test
async def test_secrets_are_in_no_command_line_or_repr(agent_name):
    options = {"mcp_servers": MCP_SERVERS, "instructions": "Be brief.", "env": {"A": "hidden5"}}
    async with open_fake_session(agent_name, **options) as session:
        [start] = get_process_starts()
        for pid in (start["pid"], start["supervisor_pid"]):
            assert b"hidden" not in Path(f"/proc/{pid}/cmdline").read_bytes()
        assert "hidden" not in repr((session._driver.options, session._launcher))
    assert "hidden4" in str(read_agent_log())
    assert "Be brief." in str(read_agent_log())
