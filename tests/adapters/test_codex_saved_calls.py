"""The items that are reconstructed from the model's raw tool calls in Codex's saved sessions."""

import pytest

from agentproto.adapters import Codex

from .support import (
    convert_log,
    feed_lines,
    get_outcomes,
    get_payloads,
    read_turns,
    summarize_items,
)
from .test_codex import make_record, make_saved_item
from .test_codex_saved import ABORT, ANSWER, END, LEGACY, PAGINATED, START, make_call, make_output

PATCH = "*** Begin Patch\n*** Add File: a\n+x\n*** Update File: b\n*** Move to: c\n-y\n+z\n"
ABORTED_OUTPUT = "Wall time: 1 seconds\naborted by user"
RUNNING_COMMAND = [
    make_call("exec_command", cmd="make"),
    make_output("Process running with session ID 7\nOutput:\na"),
]
COMMAND_ITEM = make_saved_item("CommandExecution", id="c", aggregated_output="ab", exit_code=0)


def make_poll(output, name="write_stdin"):
    """Return a call that names the process of `RUNNING_COMMAND`, and its `output`."""
    return [make_call(name, "poll", session_id=7), make_output(output, "poll")]


def read_details(call, output=""):
    [item] = get_payloads(feed_lines(Codex(), LEGACY, call, make_output(output)), "item.completed")
    return item.details


@pytest.mark.parametrize(
    ("call", "output", "expected"),
    [
        (
            make_call("shell", command=["ls"]),
            '{"output":"a\\n","metadata":{"exit_code":2}}',
            ("command_execution", "failed", "a\n"),
        ),
        (
            make_call("shell_command", command="ls"),
            "Exit code: 0\nWall time: 0 seconds\nOutput:\nExit code: 1\n",
            ("command_execution", "completed", "Exit code: 1\n"),
        ),
        (
            make_call("exec_command", cmd="ls"),
            "exec command rejected by user",
            ("command_execution", "failed", "exec command rejected by user"),
        ),
        (
            make_call("apply_patch", input=PATCH),
            "Exit code: 0\nOutput:\nSuccess.",
            ("file_change", "completed", "a\n+x\nb\n-y\n+z\n"),
        ),
        (
            make_call("apply_patch", input=PATCH),
            "apply_patch verification failed: b",
            ("file_change", "failed", "apply_patch verification failed: b"),
        ),
        (
            make_call("apply_patch", input=PATCH),
            "Exit code: 1\nOutput:\nRead-only file system",
            ("file_change", "failed", "Read-only file system"),
        ),
        (
            make_call("shell", command=["ls"]),
            '{"output":"a","metadata":{}}',
            ("command_execution", "completed", "a"),
        ),
        (
            make_call("update_plan", plan="Test"),
            "failed to parse function arguments",
            ("dynamic_tool_call", "failed", "failed to parse function arguments"),
        ),
        (make_call("mcp__tickets__get"), "Open.", ("mcp_tool_call", "completed", "Open.")),
        (make_call("spawn_agent"), "{}", ("collaboration_tool_call", "completed", "{}")),
        (make_call("get_goal"), "None", ("dynamic_tool_call", "completed", "None")),
    ],
)
@pytest.mark.parametrize("session_meta", [LEGACY, PAGINATED])
def test_call_without_an_item_is_reconstructed(session_meta, call, output, expected):
    [turn] = read_turns(Codex(), [session_meta, START, call, make_output(output), END])
    assert summarize_items(turn) == [expected]


@pytest.mark.parametrize("output", ['{"output":"a"}', '{"metadata":{"exit_code":2}}'])
def test_json_output_that_is_not_a_wrapper_is_unchanged(output):
    [turn] = read_turns(Codex(), [LEGACY, START, make_call("get_goal"), make_output(output), END])
    assert summarize_items(turn) == [("dynamic_tool_call", "completed", output)]


@pytest.mark.parametrize(
    "call",
    [
        make_call("exec_command", cmd="ls -l", workdir="/w/src"),
        make_record(
            "response_item",
            type="local_shell_call",
            call_id="c",
            action={"type": "exec", "command": ["ls", "-l"], "working_directory": "/w/src"},
        ),
    ],
)
def test_shell_call_has_its_command_directory_and_exit_code(call):
    details = read_details(call, "Exit code: 2\nOutput:\n")
    assert (details.command_summary, details.working_path, details.exit_code) == ("ls -l", "src", 2)


@pytest.mark.parametrize(
    ("namespace", "name"),
    [(None, "mcp__tickets__get"), ("mcp__tickets", "get"), ("mcp__tickets__", "get")],
)
def test_mcp_call_has_its_server_and_tool(namespace, name):
    call = make_record(
        "response_item", type="function_call", call_id="c", namespace=namespace, name=name
    )
    details = read_details(call)
    assert (details.server_name, details.tool_name) == ("tickets", "get")


def test_custom_tool_call_has_its_input():
    call = make_record(
        "response_item", type="custom_tool_call", call_id="c", name="js_repl", input="1 + 1"
    )
    details = read_details(call)
    assert (details.tool_name, details.action_summary) == ("js_repl", "1 + 1")


def test_call_without_an_id_does_not_suppress_later_items():
    log = [LEGACY, START, make_call("get_goal", None), make_output("None", None), ANSWER, END]
    [turn] = read_turns(Codex(), log)
    assert turn.answer == "Done."


@pytest.mark.parametrize("outputs", [[], [make_output(ABORTED_OUTPUT)]])
@pytest.mark.parametrize("name", ["exec", "exec_command"])
def test_interrupted_call_without_an_item_is_canceled(name, outputs):
    events = convert_log(Codex(), [PAGINATED, START, make_call(name, cmd="make"), *outputs, ABORT])
    [item] = get_payloads(events, "item.completed")
    assert item.status == "canceled"
    assert "make" in repr(item.details)


def test_legacy_call_is_canceled_at_its_aborted_output():
    events = feed_lines(Codex(), LEGACY, START, make_call("shell"), make_output(ABORTED_OUTPUT))
    assert [item.status for item in get_payloads(events, "item.completed")] == ["canceled"]


def test_interrupted_poll_is_a_canceled_item():
    log = [PAGINATED, START, *RUNNING_COMMAND, *make_poll(ABORTED_OUTPUT), ABORT]
    [turn] = read_turns(Codex(), log)
    assert summarize_items(turn) == [
        ("command_execution", "canceled", "a"),
        ("dynamic_tool_call", "canceled", ""),
    ]


@pytest.mark.parametrize(
    "output", ["Script completed", [{"type": "input_text", "text": "Script completed"}]]
)
def test_script_is_represented_by_its_items(output):
    command = make_saved_item("CommandExecution", id="exec-1", aggregated_output="a")
    log = [PAGINATED, START, make_call("exec"), command, make_output(output), END]
    [turn] = read_turns(Codex(), log)
    assert summarize_items(turn) == [("command_execution", "completed", "a")]


def test_item_completes_a_running_command():
    [turn] = read_turns(Codex(), [PAGINATED, START, *RUNNING_COMMAND, COMMAND_ITEM, END])
    assert summarize_items(turn) == [("command_execution", "completed", "ab")]


def test_item_does_not_repeat_a_reconstructed_call():
    output = make_output("Exit code: 0\nOutput:\nab")
    [turn] = read_turns(Codex(), [PAGINATED, START, make_call("shell"), output, COMMAND_ITEM, END])
    assert summarize_items(turn) == [("command_execution", "completed", "ab")]


def test_only_write_stdin_continues_a_running_command():
    log = [LEGACY, START, *RUNNING_COMMAND, *make_poll("Idle", name="get_session"), ABORT]
    [turn] = read_turns(Codex(), log)
    assert summarize_items(turn) == [
        ("command_execution", "canceled", "a"),
        ("dynamic_tool_call", "completed", "Idle"),
    ]


@pytest.mark.parametrize(
    "records",
    [
        [PAGINATED, START, *RUNNING_COMMAND, COMMAND_ITEM],
        [LEGACY, START, *RUNNING_COMMAND],
        [
            START,
            *RUNNING_COMMAND,
            *make_poll("Process exited with code 0\nOutput:\nb"),
            make_saved_item("AgentMessage"),
        ],
    ],
    ids=["completed by an item", "legacy session", "completed by a poll"],
)
def test_turn_ends_at_its_record_if_no_item_can_follow(records):
    assert get_outcomes(feed_lines(Codex(), *records, END)) == ["completed"]


@pytest.mark.parametrize(
    "first_turn",
    [
        [make_call("shell", "unanswered")],
        [make_call("shell", "killed"), make_output(ABORTED_OUTPUT, "killed")],
        [make_call("shell"), make_output("Exit code: 0\nOutput:\n")],
    ],
    ids=["no output", "no item", "same id"],
)
def test_call_does_not_affect_the_next_turn(first_turn):
    adapter = Codex()
    feed_lines(adapter, PAGINATED, START, *first_turn, ABORT, START)
    events = feed_lines(adapter, COMMAND_ITEM, END)
    assert [item.status for item in get_payloads(events, "item.completed")] == ["completed"]
    assert get_outcomes(events) == ["completed"]


def test_poll_of_an_earlier_turns_command_is_its_own_item():
    poll = make_poll("Process exited with code 0\nOutput:\nb")
    _, turn = read_turns(Codex(), [LEGACY, START, *RUNNING_COMMAND, END, START, *poll, END])
    assert summarize_items(turn) == [("dynamic_tool_call", "completed", "b")]


@pytest.mark.parametrize("unit", ["tokens", "chars"])
def test_truncated_output_of_a_reconstructed_call_is_flagged(unit):
    output = make_output(f"Exit code: 0\nOutput:\na…120 {unit} truncated…z")
    [turn] = read_turns(Codex(), [LEGACY, START, make_call("shell", command=["ls"]), output, END])
    [item] = turn.items.values()
    assert item.snapshot.details.truncated


def test_image_call_without_an_item_is_reconstructed():
    log = [LEGACY, START, make_call("view_image", path="/w/a.png"), make_output(""), END]
    [item] = get_payloads(convert_log(Codex(), log), "item.completed")
    assert (item.item_kind, item.details.file_path) == ("image_view", "a.png")
