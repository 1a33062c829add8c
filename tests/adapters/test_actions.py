"""`pending_request`, and the actions that `get_action` derives from permission requests."""

import pytest

import agentproto as ap
from agentproto.adapters import ACP, ClaudeCode, CommandAction, FileChangeAction, ToolAction
from agentproto.adapters.acp.programs import PROGRAMS
from agentproto.adapters.actions import to_exact_path

from . import acp_lines, claude_lines
from .acp_lines import make_content, make_response, make_rpc, make_tool_call, make_tool_update
from .support import feed_lines, get_opened_requests, make_approval_resolution

CLAUDE_ACP = "@agentclientprotocol/claude-agent-acp"
CODEX_ACP = "@agentclientprotocol/codex-acp"
OPENCODE = "OpenCode"
GEMINI = "gemini-cli"
UNKNOWN = "new-agent"
LIST_FILES = {"command": "ls"}


def get_claude_action(*log):
    adapter, [request] = claude_lines.open_requests(claude_lines.INIT, *log)
    return adapter.get_action(request.request_id)


def get_acp_action(program_name, *earlier_updates, **call):
    """Return the action of a request for `call`, in a session whose directory is /w."""
    adapter = ACP()
    feed_lines(
        adapter,
        make_response(0, protocolVersion=1, agentInfo={"name": program_name}),
        make_rpc("session/new", 1, cwd="/w"),
        make_response(1, sessionId="s"),
        *earlier_updates,
        acp_lines.make_permission_request(2, "allow_once", **call),
    )
    return adapter.get_action(adapter.pending_request.request_id)


def make_claude_command_request(request_id, command):
    return claude_lines.make_permission_request("Bash", request_id, command=command)


def make_acp_command_request(request_id, command):
    call = {"toolCallId": request_id, "kind": "execute", "rawInput": {"command": command}}
    return acp_lines.make_permission_request(request_id, "allow_once", **call)


for_each_adapter = pytest.mark.parametrize(
    ("adapter_class", "make_request"),
    [(ClaudeCode, make_claude_command_request), (ACP, make_acp_command_request)],
)


@for_each_adapter
def test_pending_request_is_the_open_request(adapter_class, make_request):
    adapter = adapter_class()
    assert adapter.pending_request is None
    events = feed_lines(adapter, make_request("a", "ls"), make_request("b", "pwd"))
    for command in ("ls", "pwd"):
        [request] = get_opened_requests(events)
        assert adapter.pending_request == request
        assert adapter.get_action(request.request_id) == CommandAction(command=command)
        adapter.answer(make_approval_resolution(request, "approved"))
        events = adapter.flush()
        with pytest.raises(ap.AgentProtocolValidationError, match="no request that is open"):
            adapter.get_action(request.request_id)
    assert adapter.pending_request is None


@for_each_adapter
def test_an_action_is_not_truncated(adapter_class, make_request):
    adapter = adapter_class()
    command = f" echo {'x' * 9000}; rm old.txt\n"
    adapter.feed(make_request("a", command))
    assert adapter.get_action(adapter.pending_request.request_id).command == command


def test_an_elicitation_has_no_action():
    adapter = ACP()
    schema = {"properties": {"name": {"type": "string"}}}
    adapter.feed(make_rpc("elicitation/create", 1, requestedSchema=schema))
    with pytest.raises(ap.AgentProtocolValidationError, match="names no approval"):
        adapter.get_action(adapter.pending_request.request_id)


def test_a_form_without_fields_is_a_tool_action():
    adapter = ACP()
    adapter.feed(make_rpc("elicitation/create", 1, message="Sign in", url="https://a.test/"))
    expected = ToolAction(name="elicitation", input={"message": "Sign in\nhttps://a.test/"})
    assert adapter.get_action(adapter.pending_request.request_id) == expected


@pytest.mark.parametrize(("path", "expected"), [(".", "/"), ("./src", "/src")])
def test_a_path_may_be_relative_to_the_root(path, expected):
    assert to_exact_path(path, "/") == expected


@pytest.mark.parametrize(
    ("tool_name", "tool_input", "expected"),
    [
        ("Bash", LIST_FILES, CommandAction(command="ls")),
        (
            "Bash",
            LIST_FILES | {"dangerouslyDisableSandbox": True},
            CommandAction(command="ls", escapes_sandbox=True),
        ),
        ("Write", {"file_path": "/w/a"}, FileChangeAction(paths=("/w/a",))),
        ("Edit", {"file_path": "C:\\w\\a"}, FileChangeAction(paths=("C:\\w\\a",))),
        ("NotebookEdit", {"notebook_path": "/w/a"}, FileChangeAction(paths=("/w/a",))),
        ("mcp__db__run", LIST_FILES, ToolAction(server="db", name="run", input=LIST_FILES)),
    ],
)
def test_claude_code_action(tool_name, tool_input, expected):
    request = claude_lines.make_permission_request(tool_name, **tool_input)
    assert get_claude_action(request) == expected


@pytest.mark.parametrize(
    ("tool_name", "tool_input"),
    [
        ("PowerShell", LIST_FILES),
        ("Bash", {"command": ["ls"]}),
        ("Write", {"file_path": "a"}),
        ("Write", {"file_path": "/w/../etc/a"}),
        ("Edit", {}),
    ],
)
def test_an_uncertain_claude_code_action_is_a_tool_action(tool_name, tool_input):
    request = claude_lines.make_permission_request(tool_name, **tool_input)
    assert get_claude_action(request) == ToolAction(name=tool_name, input=tool_input)


def test_a_hook_callback_gives_the_directory_of_its_command():
    hook_input = {"tool_use_id": "Bash", "cwd": "/w/src"}
    hook = claude_lines.make_control_request("h", subtype="hook_callback", input=hook_input)
    assert get_claude_action(hook, make_claude_command_request("a", "ls")).cwd == "/w/src"


def test_an_mcp_server_name_may_contain_the_separator():
    fields = {"mcp_server": {"name": "my__db"}}
    action = get_claude_action(
        claude_lines.make_permission_request("mcp__my__db__run", "r", fields)
    )
    assert (action.server, action.name) == ("my__db", "run")


ACP_COMMAND_CASES = [
    (UNKNOWN, {"rawInput": LIST_FILES}, {}),
    (UNKNOWN, {"rawInput": LIST_FILES | {"cwd": "src"}}, {"cwd": "/w/src"}),
    (UNKNOWN, {"rawInput": LIST_FILES | {"cwd": "../src"}}, {}),
    (UNKNOWN, {"rawInput": LIST_FILES | {"cwd": "~/src"}}, {}),
    (UNKNOWN, {"rawInput": {"command": ["/bin/sh", "-c", "ls"]}}, {}),
    (UNKNOWN, {"rawInput": {"command": "/bin/sh -c ls"}}, {"command": "/bin/sh -c ls"}),
    (CLAUDE_ACP, {"name": "Bash", "rawInput": LIST_FILES | {"cwd": "/w"}}, {}),
    (
        CLAUDE_ACP,
        {"name": "Bash", "rawInput": LIST_FILES | {"dangerouslyDisableSandbox": True}},
        {"escapes_sandbox": True},
    ),
    (
        CODEX_ACP,
        {"rawInput": {"command": "/bin/bash -lc ls", "cwd": "/w"}},
        {"cwd": "/w", "escapes_sandbox": True},
    ),
    (
        CODEX_ACP,
        {"rawInput": {"command": "./bash -lc ls"}},
        {"command": "./bash -lc ls", "escapes_sandbox": True},
    ),
    (OPENCODE, {"rawInput": LIST_FILES}, {}),
    (OPENCODE, {"rawInput": LIST_FILES | {"workdir": "/tmp"}}, {"cwd": "/tmp"}),
    (GEMINI, {"title": "ls"}, {}),
    (GEMINI, {"title": "ls", "content": make_content("[in src]")}, {}),
    (
        GEMINI,
        {"title": "ls", "content": make_content("[current working directory /w] (List)")},
        {"cwd": "/w"},
    ),
]


@pytest.mark.parametrize(("program_name", "call", "expected_fields"), ACP_COMMAND_CASES)
def test_acp_command_action(program_name, call, expected_fields):
    expected = CommandAction(**LIST_FILES | expected_fields)
    assert get_acp_action(program_name, kind="execute", **call) == expected


@pytest.mark.parametrize("program_name", [UNKNOWN, CODEX_ACP])
@pytest.mark.parametrize("command", [None, "", 7, [], ["sleep", 1]])
def test_an_invalid_acp_command_is_a_tool_action(program_name, command):
    tool_input = {"command": command}
    action = get_acp_action(program_name, kind="execute", name="shell", rawInput=tool_input)
    assert action == ToolAction(name="shell", input=tool_input)


def test_every_acp_program_has_a_command_case():
    assert {name for name, _, _ in ACP_COMMAND_CASES} == {*PROGRAMS, UNKNOWN}


@pytest.mark.parametrize(
    ("earlier_input", "expected_cwd"),
    [
        (LIST_FILES, "/w"),
        (LIST_FILES | {"workdir": "src"}, "/w/src"),
        ({"command": "pwd", "workdir": "src"}, None),
    ],
)
def test_opencode_gives_the_directory_before_its_request(earlier_input, expected_cwd):
    updates = [make_tool_call(kind="execute", rawInput=earlier_input), make_tool_update(title="ls")]
    assert get_acp_action(OPENCODE, *updates, rawInput=LIST_FILES).cwd == expected_cwd


def test_the_default_directory_of_an_unknown_program_is_unknown():
    earlier_update = make_tool_call(kind="execute", rawInput=LIST_FILES)
    assert get_acp_action(UNKNOWN, earlier_update, rawInput=LIST_FILES).cwd is None


@pytest.mark.parametrize("program_name", [*PROGRAMS, UNKNOWN])
@pytest.mark.parametrize(
    ("kind", "paths", "is_certain"),
    [
        ("edit", ["/w/a"], True),
        ("delete", ["/w/a", "/w/b"], True),
        ("move", ["/w/a", "/w/b"], True),
        ("move", ["/w/a"], False),
        ("edit", ["/w/a", "b"], False),
        ("edit", [], False),
        ("read", ["/w/a"], False),
    ],
)
def test_acp_file_change_action(program_name, kind, paths, is_certain):
    locations = [{"path": path} for path in paths]
    action = get_acp_action(program_name, kind=kind, title="Change", locations=locations)
    # In a request from OpenCode, the title is the model's text, so it does not name the tool.
    tool_action = ToolAction(name="" if program_name == OPENCODE else "Change", input=None)
    assert action == (FileChangeAction(paths=paths) if is_certain else tool_action)


@pytest.mark.parametrize(
    ("program_name", "call"),
    [
        (CLAUDE_ACP, {"name": "mcp__db__run"}),
        (UNKNOWN, {"name": "mcp__db__run"}),
        (CLAUDE_ACP, {"name": "run", "_meta": {"claudeCode": {"mcpServer": {"name": "db"}}}}),
        (CODEX_ACP, {"rawInput": {"server": "db", "tool": "run", "arguments": LIST_FILES}}),
        (
            CODEX_ACP,
            {"title": "run", "rawInput": {"server": "db", "tool": None, "arguments": LIST_FILES}},
        ),
        (GEMINI, {"_meta": {"gemini-cli": {"mcp": {"server_name": "db", "tool_name": "run"}}}}),
    ],
)
def test_an_acp_mcp_call_is_never_a_command(program_name, call):
    action = get_acp_action(program_name, kind="execute", **{"rawInput": LIST_FILES} | call)
    assert action == ToolAction(server="db", name="run", input=LIST_FILES)


def test_an_acp_mcp_call_is_never_a_file_change():
    locations = [{"path": "/w/a"}]
    action = get_acp_action(UNKNOWN, kind="edit", name="mcp__db__write", locations=locations)
    assert action == ToolAction(server="db", name="write", input=None)


@pytest.mark.parametrize(
    ("server", "name"), [("my.db", "mcp__my_db__run"), ("my__db", "mcp__my__db__run")]
)
def test_an_acp_mcp_call_has_the_exact_server_name(server, name):
    meta = {"claudeCode": {"mcpServer": {"name": server}}}
    action = get_acp_action(CLAUDE_ACP, name=name, _meta=meta)
    assert action == ToolAction(server=server, name="run", input=None)


def test_the_arguments_of_another_acp_tool_name_no_mcp_call():
    tool_input = {"server": "db", "tool": "run", "arguments": LIST_FILES}
    action = get_acp_action(CODEX_ACP, kind="other", name="proxy", rawInput=tool_input)
    assert action == ToolAction(name="proxy", input=tool_input)


@pytest.mark.parametrize(("program_name", "kind"), [(CLAUDE_ACP, "execute"), (UNKNOWN, "other")])
def test_another_acp_tool_with_a_command_is_a_tool_action(program_name, kind):
    action = get_acp_action(program_name, kind=kind, name="Monitor", rawInput=LIST_FILES)
    assert action == ToolAction(name="Monitor", input=LIST_FILES)
