"""The behavior that is particular to one ACP program, without a process."""

import pytest

from agentproto.adapters import CommandAction, ToolAction
from agentproto.adapters.project_files import OPENCODE_PLUGIN_SOURCES
from agentproto.host.files import find_plugins

from ..adapters.acp_lines import make_rpc, make_stop_response
from ..adapters.support import make_approval_resolution
from .support import DriverHarness, make_binding, make_turn_input, raises_validation_error
from .test_acp_driver import (
    CANCELED_PERMISSION,
    initialize_agent,
    make_client_response,
    make_modes,
    respond_to,
    respond_with_null,
    summarize_call,
)

CODEX_ACP = "@agentclientprotocol/codex-acp"
CLAUDE_ACP = "@agentclientprotocol/claude-agent-acp"
CAPABILITIES = {"sessionCapabilities": {"resume": {}, "close": {}, "systemPrompt": {}}}
ALLOW_OPTION = {"optionId": "once", "kind": "allow_once", "name": "Allow"}
PLACEHOLDER = {"title": "bash", "kind": "execute", "status": "pending", "rawInput": {"cwd": "/w"}}
CANCELED_RESPONSE = make_client_response(1, result=CANCELED_PERMISSION)


def initialize_program(program_name, **options):
    """Return a harness whose agent is `program_name`, and the call that follows `initialize`."""
    harness = DriverHarness("acp", **options)
    return harness, initialize_agent(harness, CAPABILITIES, agentInfo={"name": program_name})


def open_program(program_name):
    harness, sent = initialize_program(program_name)
    respond_to(harness, sent, sessionId="s")
    return harness


def make_call_update(update_type, **fields):
    update = {"sessionUpdate": update_type, "toolCallId": "c", **fields}
    return make_rpc("session/update", sessionId="s", update=update)


def make_call_request(rpc_id, kind, **raw_input):
    call = {"toolCallId": "c", "title": "pytest", "kind": kind, "rawInput": raw_input}
    request = make_rpc(
        "session/request_permission", sessionId="s", toolCall=call, options=[ALLOW_OPTION]
    )
    return request | {"id": rpc_id}


def start_opencode_command():
    """Return a harness whose OpenCode has announced a command without its arguments."""
    harness = open_program("OpenCode")
    harness.send()
    harness.receive(make_call_update("tool_call", **PLACEHOLDER))
    return harness


def send_arguments(harness, **raw_input):
    update = make_call_update("tool_call_update", status="in_progress", rawInput=raw_input)
    return harness.receive(update)


def get_open_action(harness):
    adapter = harness.driver.adapter
    return adapter.get_action(adapter.pending_request.request_id)


def test_opencode_request_waits_for_arguments():
    harness = start_opencode_command()
    assert not harness.receive(make_call_request(1, "execute", command="pytest"))
    assert not harness.driver.is_waiting
    send_arguments(harness, command="pytest", workdir="vendor")
    assert get_open_action(harness) == CommandAction(command="pytest", cwd="/w/vendor")


def test_interruption_cancels_request_that_waits_for_arguments():
    harness = start_opencode_command()
    harness.receive(make_call_request(1, "execute", command="pytest"))
    assert CANCELED_RESPONSE in harness.interrupt()
    assert send_arguments(harness, command="pytest") == []


def test_agent_withdraws_request_that_waits_for_arguments():
    harness = start_opencode_command()
    harness.receive(make_call_request(1, "execute", command="pytest"))
    assert harness.receive(make_rpc("$/cancel_request", requestId=1)) == [CANCELED_RESPONSE]
    assert send_arguments(harness, command="pytest") == []
    assert not harness.driver.is_waiting


@pytest.mark.parametrize("withdrawn_id", [2, "1", None])
def test_withdrawal_of_other_id_keeps_request_that_waits_for_arguments(withdrawn_id):
    harness = start_opencode_command()
    harness.receive(make_call_request(1, "execute", command="pytest"))
    assert harness.receive(make_rpc("$/cancel_request", requestId=withdrawn_id)) == []
    send_arguments(harness, command="pytest")
    assert get_open_action(harness).command == "pytest"


def test_request_in_interrupted_turn_does_not_wait_for_arguments():
    harness = open_program("OpenCode")
    harness.send()
    harness.interrupt()
    harness.receive(make_call_update("tool_call", **PLACEHOLDER))
    assert harness.receive(make_call_request(1, "execute", command="pytest")) == [CANCELED_RESPONSE]


def test_turn_end_cancels_request_that_waits_for_arguments():
    harness = start_opencode_command()
    prompt_call = harness.sent[-1]
    harness.receive(make_call_request(1, "execute", command="pytest"))
    assert harness.receive(make_stop_response(prompt_call["id"])) == [CANCELED_RESPONSE]
    harness.send()
    harness.receive(make_call_request(2, "execute", command="pytest"))
    assert harness.driver.is_waiting


@pytest.mark.parametrize(
    ("program_name", "fields"),
    [
        ("new-agent", {}),
        ("OpenCode", {"status": "in_progress"}),
        ("OpenCode", {"rawInput": None}),
        ("OpenCode", {"rawInput": {"command": "pytest"}}),
    ],
)
def test_request_waits_only_after_placeholder(program_name, fields):
    harness = open_program(program_name)
    harness.send()
    harness.receive(make_call_update("tool_call", **PLACEHOLDER | fields))
    harness.receive(make_call_request(1, "execute", command="pytest"))
    assert harness.driver.is_waiting


def test_opencode_command_keeps_workdir_after_directory_request():
    harness = start_opencode_command()
    send_arguments(harness, command="pytest", workdir="/other")
    directory_input = {"command": "pytest", "directories": ["/other"]}
    harness.receive(make_call_request(1, "other", **directory_input))
    assert get_open_action(harness) == ToolAction(name="bash", input=directory_input)
    request = harness.driver.adapter.pending_request
    harness.driver.answer(make_approval_resolution(request, "approved"))
    harness.receive(make_call_request(2, "execute", command="pytest"))
    assert get_open_action(harness) == CommandAction(command="pytest", cwd="/other")


def test_resumed_codex_acp_gets_mode_of_new_session():
    harness, sent = initialize_program(CODEX_ACP, resume=make_binding("s"))
    modes = ("agent-full-access", "agent", "workspace-write")
    sent = respond_to(harness, sent, **make_modes(*modes))
    assert sent[0]["method"] == "session/new"
    sent = respond_to(harness, sent, sessionId="temporary", **make_modes("agent"))
    assert (sent[0]["method"], sent[0]["params"]) == ("session/close", {"sessionId": "temporary"})
    assert summarize_call(respond_to(harness, sent)) == ("session/set_mode", "workspace-write")
    assert harness.driver.binding == make_binding("s")


def test_resumed_codex_acp_keeps_mode_if_new_session_has_none():
    harness, sent = initialize_program(CODEX_ACP, resume=make_binding("s"))
    sent = respond_to(harness, sent, **make_modes("read-only", "agent"))
    respond_to(harness, respond_with_null(harness, sent))
    assert harness.driver.is_ready
    assert harness.driver.mode == "read-only"


def test_cursors_without_fork_capability_allow_no_branch():
    assert open_program(CLAUDE_ACP).driver.capabilities.sessions.branch.kind == "unsupported"


def test_resumed_opencode_gets_its_first_mode():
    harness, sent = initialize_program("OpenCode", resume=make_binding("s"))
    sent = respond_to(harness, sent, sessions=[{"sessionId": "s", "cwd": "/w"}])
    modes = make_modes("build", "plan")["modes"] | {"currentModeId": "plan"}
    assert summarize_call(respond_to(harness, sent, modes=modes)) == ("session/set_mode", "build")


def test_resumed_codex_acp_rejects_instructions():
    harness, _ = initialize_program(CODEX_ACP, resume=make_binding("s"), instructions="Be brief.")
    assert "only for a new conversation" in str(harness.driver.argument_error)


def test_resumed_claude_agent_acp_renders_system_prompt_again():
    _, [call] = initialize_program(CLAUDE_ACP, resume=make_binding("s"), instructions="Be brief.")
    claude_options = call["params"]["_meta"]["claudeCode"]["options"]
    assert claude_options["extraArgs"] == {"system-prompt-snapshot": "off"}


@pytest.mark.parametrize("options", [{"resume": make_binding("s")}, {"instructions": "Be brief."}])
def test_claude_agent_acp_otherwise_keeps_system_prompt_snapshot(options):
    _, [call] = initialize_program(CLAUDE_ACP, **options)
    assert "extraArgs" not in call["params"]["_meta"]["claudeCode"]["options"]


@pytest.mark.parametrize(
    ("program_name", "texts"),
    [
        (CODEX_ACP, ["/ logout"]),
        (CODEX_ACP, ["/logout\ufeff/etc"]),
        (CODEX_ACP, ["/logout", "/etc"]),
        ("gemini-cli", ["$init"]),
        ("gemini-cli", ["/", "init"]),
    ],
)
def test_slash_command_is_rejected_in_each_spelling(program_name, texts):
    first_text, *other_texts = texts
    other_parts = [{"type": "text", "text": text} for text in other_texts]
    driver = open_program(program_name).driver
    with raises_validation_error("slash command"):
        driver.prepare(make_turn_input(first_text, *other_parts))


@pytest.mark.parametrize("program_name", [CODEX_ACP, "gemini-cli"])
@pytest.mark.parametrize("text", ["/etc/hosts is wrong", "$HOME is unset", "$5 is too much"])
def test_prompt_may_start_with_path_or_variable(program_name, text):
    assert open_program(program_name).driver.prepare(text).parts == [text]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (".opencode/plugin/a.js", "", ["../.opencode/plugin"]),
        ("opencode.jsonc", '{"plugins": []} // A comment', ["../opencode.jsonc"]),
        ("opencode.json", r'{"\u0070lugin": []}', ["../opencode.json"]),
        ("opencode.json", '{"mcp": {}}', []),
    ],
)
def test_opencode_plugins_are_found(tmp_path, name, content, expected):
    (tmp_path / ".git").mkdir()
    (tmp_path / "package").mkdir()
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    assert find_plugins(str(tmp_path / "package"), OPENCODE_PLUGIN_SOURCES, {}) == expected


def test_unreadable_configuration_counts_as_a_plugin(tmp_path, monkeypatch):
    def deny_access(path):
        raise PermissionError(path)

    (tmp_path / ".git").mkdir()
    (tmp_path / "opencode.json").write_text("{}")
    monkeypatch.setattr(type(tmp_path), "read_bytes", deny_access)
    assert find_plugins(str(tmp_path), OPENCODE_PLUGIN_SOURCES, {}) == ["opencode.json"]
