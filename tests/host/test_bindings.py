"""`binding`, `resume`, `branch` and `open_input`."""

import pytest

import agentproto as ap
from agentproto.adapters import ClaudeCode

from .session_support import async_test, open_fake_session, run_turn, uses_processes
from .support import (
    DriverHarness,
    connect_driver,
    for_each_agent,
    list_calls,
    make_binding,
    raises_validation_error,
)

CONFIGURATION = {"revision": "1", "values": {"effort": "high"}}
CREATE_INPUT = {"operation": "create", "sessionId": "mine", "configuration": CONFIGURATION}
RESUME_INPUT = CREATE_INPUT | {"operation": "resume", "binding": {"conversationId": "old"}}
BRANCH_INPUT = CREATE_INPUT | {
    "operation": "branch",
    "source": {
        "sessionId": "source",
        "binding": {"conversationId": "old", "historyAnchor": "last"},
        "throughTurn": {"turnId": "turn", "historyAnchor": "first"},
    },
}
OPERATIONS_BY_METHOD = {
    "thread/start": "create",
    "thread/resume": "resume",
    "thread/fork": "branch",
    "session/new": "create",
    "session/load": "resume",
    "session/fork": "branch",
}


def get_opening(harness):
    """Return the operation, the conversation id and the anchor that the current process got."""
    for method, params in list_calls(harness.sent):
        if method in OPERATIONS_BY_METHOD:
            conversation_id = params.get("threadId") or params.get("sessionId")
            anchor = params.get("lastTurnId") or params.get("cursorId")
            return OPERATIONS_BY_METHOD[method], conversation_id, anchor
    values = dict(zip(harness.command, harness.command[1:], strict=False))
    operation = "resume" if "--resume" in values else "create"
    if "--fork-session" in harness.command:
        operation = "branch"
    return operation, values.get("--resume"), values.get("--resume-session-at")


@for_each_agent
def test_binding_has_anchor_of_last_completed_turn(agent_name):
    harness = connect_driver(agent_name)
    harness.run_turn()
    harness.run_turn()
    harness.start_turn()
    harness.agent.say("Unfinished")
    harness.exchange(harness.interrupt())
    harness.end_turn()
    assert harness.driver.binding == make_binding("s", "anchor2")


def test_turn_without_message_keeps_previous_anchor():
    harness = connect_driver("claude")
    harness.run_turn()
    harness.start_turn()
    harness.end_turn()
    assert harness.driver.binding == make_binding("s", "anchor1")


@for_each_agent
def test_resume_continues_from_end(agent_name):
    harness = connect_driver(agent_name, resume=make_binding("old", "first"))
    assert get_opening(harness) == ("resume", "old", None)
    assert harness.driver.binding == make_binding("old", "first")


@for_each_agent
def test_binding_of_version_0_3_resumes(agent_name):
    binding = ap.parse_json(ap.AgentSessionBinding, '{"conversationId":"old"}')
    harness = connect_driver(agent_name, resume=binding)
    harness.run_turn()
    assert get_opening(harness) == ("resume", "old", None)
    assert {event.session_id for event in harness.events} == {"old"}


@for_each_agent
@pytest.mark.parametrize("anchor", [None, "first"])
def test_branch_starts_new_conversation(agent_name, anchor):
    harness = connect_driver(agent_name, branch=make_binding("old", anchor))
    assert get_opening(harness) == ("branch", "old", anchor)
    assert harness.driver.binding in (None, make_binding("s"))
    harness.run_turn()
    assert harness.driver.binding == make_binding("s", "anchor1")
    assert {event.session_id for event in harness.events} == {"s"}


@for_each_agent
@pytest.mark.parametrize(
    ("options", "opening"),
    [({}, ("create", None, None)), ({"branch": make_binding("old", "a")}, ("branch", "old", "a"))],
)
def test_restart_resumes_only_after_first_turn(agent_name, options, opening):
    harness = DriverHarness(agent_name, **options)
    harness.connect("unused")
    harness.driver.skip(harness.driver.prepare("Never"))
    harness.restart()
    assert get_opening(harness) == opening
    harness.run_turn()
    harness.restart()
    assert get_opening(harness) == ("resume", "s", None)


@for_each_agent
@pytest.mark.parametrize(
    ("open_input", "opening"),
    [
        (CREATE_INPUT, ("create", None, None)),
        (RESUME_INPUT, ("resume", "old", None)),
        (BRANCH_INPUT, ("branch", "old", "first")),
    ],
)
def test_open_input(agent_name, open_input, opening):
    harness = connect_driver(agent_name, open_input=ap.parse_agent_session_open_input(open_input))
    harness.run_turn()
    assert get_opening(harness) == opening
    assert "high" in str(harness.sent)
    assert {event.session_id for event in harness.events} == {"mine"}
    assert harness.driver.binding.conversation_id == harness.agent.session_id


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"resume": make_binding("a"), "branch": make_binding("b")}, "branch: cannot be combined"),
        ({"open_input": CREATE_INPUT, "configuration": {}}, "open_input: cannot be combined"),
        ({"open_input": CREATE_INPUT, "resume": make_binding("a")}, "open_input: cannot be"),
        ({"open_input": {"operation": "create"}}, "open_input.sessionId"),
        ({"resume": "old"}, "resume: expected"),
    ],
)
def test_invalid_opening_is_rejected(options, pattern):
    with raises_validation_error(pattern):
        DriverHarness("claude", **options)


def test_open_input_must_match_adapters_session_id():
    with raises_validation_error("open_input.sessionId: differs"):
        DriverHarness("claude", ClaudeCode(session_id="other"), open_input=CREATE_INPUT)
    harness = connect_driver(
        "claude", adapter=ClaudeCode(session_id="mine"), open_input=CREATE_INPUT
    )
    harness.run_turn()
    assert {event.session_id for event in harness.events} == {"mine"}


@uses_processes
@async_test
async def test_session_passes_branch_and_open_input():
    async with open_fake_session("codex", branch=make_binding("old", "first")) as session:
        await run_turn(session, "say One")
    assert session.binding.conversation_id != "old"
    open_input = ap.parse_agent_session_open_input(RESUME_INPUT)
    async with open_fake_session("codex", open_input=open_input) as session:
        assert (await run_turn(session, "say Two"))[0].session_id == "mine"
    assert session.binding == make_binding("old", "anchor1")
