"""Sub-agents and other work in the background."""

import pytest

from agentproto.adapters import ClaudeCode, Usage
from agentproto.streams import Transcript

from .claude_lines import (
    INIT,
    make_assistant_text,
    make_control_response,
    make_result,
    make_system,
    make_tool_call,
    make_tool_result,
    parse_control_response,
)
from .support import (
    convert_log,
    feed_lines,
    get_notices,
    get_opened_requests,
    get_outcomes,
    get_payloads,
    load_messages,
    make_approval_resolution,
    read_turns,
    summarize_items,
)

NOTIFICATION_ORIGIN = {"origin": {"kind": "task-notification"}}
INTERRUPT_ACK = make_control_response("i", still_queued=[])
FIRST_RUN = [make_assistant_text("Started."), make_result("Started.")]
LAST_RUN = [INIT, make_assistant_text("Done."), make_result("Done.", **NOTIFICATION_ORIGIN)]


def make_task_started(task="a", kind="local_agent", **fields):
    fields = {"is_backgrounded": True, "tool_use_id": "Agent", "description": "Look"} | fields
    return make_system("task_started", task_id=task, task_type=kind, **fields)


def make_launch(task="a"):
    return [
        make_tool_call("Agent"),
        make_tool_result("Agent", tool_use_result={"status": "async_launched", "agentId": task}),
    ]


def make_task_notification(task="a", status="completed"):
    return make_system("task_notification", task_id=task, status=status, summary="Report")


def make_task_updated(status, task="a", **patch):
    return make_system("task_updated", task_id=task, patch={"status": status, **patch})


def make_task_list(*tasks, **fields):
    return make_system(
        "background_tasks_changed",
        tasks=[{"task_id": t, "task_type": "local_agent", **fields} for t in tasks],
    )


def test_a_sub_agents_request_outlives_the_first_result():
    adapter = ClaudeCode()
    log = load_messages("claude-code-sub-agent")
    events = feed_lines(adapter, *log[:10])
    assert (
        parse_control_response(
            adapter.answer(make_approval_resolution(*get_opened_requests(events), "approved"))
        )["behavior"]
        == "allow"
    )
    [turn] = Transcript(events + feed_lines(adapter, *log[10:])).turns
    assert summarize_items(turn) == [
        ("collaboration_tool_call", "completed", "Two modules."),
        ("assistant_message", "completed", "A helper is counting."),
        ("command_execution", "completed", "src/app.py:2\nsrc/views.py:1"),
        ("assistant_message", "completed", "Two modules use the cache."),
    ]
    assert (turn.outcome, turn.diagnostics, adapter.left_out) == ("completed", [], {})
    assert adapter.turn_usage == Usage(
        input_tokens=2700, output_tokens=90, cost_usd=0.03, duration_ms=3000
    )


SCENARIOS = {
    "it ends after the result": [
        make_task_started(),
        *FIRST_RUN,
        make_task_notification(),
        *LAST_RUN,
    ],
    "it ends before the result": [
        make_task_started(),
        make_task_notification(),
        *FIRST_RUN,
        *LAST_RUN,
    ],
    "only an update ends it": [
        make_task_started(),
        *FIRST_RUN,
        make_task_updated("failed"),
        make_task_list(),
        *LAST_RUN,
    ],
    "only the list names it": [
        make_task_list("a"),
        *FIRST_RUN,
        make_task_notification(),
        *LAST_RUN,
    ],
    "only its call names it": [*make_launch(), *FIRST_RUN, make_task_notification(), *LAST_RUN],
    "an older version": [
        make_task_started(is_backgrounded=None),
        *FIRST_RUN,
        make_task_notification(),
        *LAST_RUN,
    ],
    "another call ends meanwhile": [
        make_tool_call("Agent"),
        make_task_started(),
        make_tool_result("Agent"),
        *FIRST_RUN,
        make_task_notification(),
        *LAST_RUN,
    ],
    "from a pipe": [
        make_task_started(),
        FIRST_RUN[0],
        make_task_notification(),
        *LAST_RUN[:2],
        FIRST_RUN[1],
        LAST_RUN[2],
    ],
    "from a pipe, a command": [
        make_task_started(kind="local_bash"),
        FIRST_RUN[0],
        make_task_notification(),
        *LAST_RUN[:2],
        FIRST_RUN[1],
        LAST_RUN[2],
    ],
    "two, one by one": [
        make_task_started(),
        make_task_started("b"),
        *FIRST_RUN,
        make_task_notification(),
        INIT,
        make_result(**NOTIFICATION_ORIGIN),
        make_task_notification("b"),
        *LAST_RUN,
    ],
    "two, in a run each": [
        make_task_started(),
        make_task_started("b"),
        make_task_notification(),
        make_task_notification("b"),
        *FIRST_RUN,
        INIT,
        make_result(**NOTIFICATION_ORIGIN),
        *LAST_RUN,
    ],
    "two, in one run": [
        make_task_started(),
        make_task_started("b"),
        make_task_notification(),
        make_task_notification("b"),
        *FIRST_RUN,
        *LAST_RUN,
    ],
    "its notice comes with a result": [
        make_task_started(),
        FIRST_RUN[0],
        make_tool_call("X"),
        make_task_notification(),
        make_tool_result("X"),
        make_assistant_text("Done."),
        make_result(),
    ],
    "another's result brings no notice": [
        make_task_started(),
        make_task_notification(),
        make_tool_result("X", parent_tool_use_id="b"),
        *FIRST_RUN,
        *LAST_RUN,
    ],
    "idle": [
        make_task_started(),
        make_task_notification(),
        FIRST_RUN[0],
        make_assistant_text("Done."),
        make_result(),
        make_system("session_state_changed", state="idle"),
    ],
    "it vanishes": [
        make_task_started(),
        FIRST_RUN[0],
        make_assistant_text("Done."),
        make_result(),
        make_task_list(),
    ],
    "the first run fails": [
        make_task_started(),
        FIRST_RUN[0],
        make_result(is_error=True),
        make_task_notification(),
        *LAST_RUN,
    ],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_turn_lasts_until_the_main_agent_has_had_its_last_word(scenario):
    adapter = ClaudeCode()
    (*log, last) = SCENARIOS[scenario]
    events = feed_lines(adapter, INIT, *log)
    assert get_outcomes(events) == []
    [turn] = Transcript(events + adapter.feed(last)).turns
    assert (turn.outcome, turn.answer) == ("completed", "Started.\n\nDone.")
    assert get_outcomes(feed_lines(adapter, INIT, make_result())) == ["completed"]


@pytest.mark.parametrize(
    "log",
    [
        [INIT, make_task_started(kind="local_bash")],
        [INIT, make_task_started(ambient=True)],
        [INIT, make_task_list("a", ambient=True)],
        [INIT, make_task_started(is_backgrounded=False)],
        [
            INIT,
            make_tool_call("Agent"),
            make_task_started(is_backgrounded=None),
            make_tool_result("Agent"),
        ],
        [
            INIT,
            make_tool_call("Agent"),
            make_tool_result("Agent", tool_use_result={"agentId": "a"}),
        ],
        [
            INIT,
            make_tool_call("Agent"),
            make_tool_result("Agent", tool_use_result={"status": "async_launched"}),
        ],
        [INIT, make_task_notification()],
        [make_task_started(), make_task_list("a"), INIT],
    ],
)
def test_nothing_else_holds_a_turn_open(log):
    assert get_outcomes(feed_lines(ClaudeCode(), *log, *FIRST_RUN)) == ["completed"]


@pytest.mark.parametrize(
    ("log", "expected"),
    [
        ([make_task_started(), *FIRST_RUN], ["failed"]),
        (
            [make_task_started(), *FIRST_RUN, make_task_notification(status="stopped")],
            ["completed"],
        ),
        ([make_task_started(), *FIRST_RUN, make_task_notification(), INIT], ["failed"]),
        (
            [
                make_task_started(),
                *FIRST_RUN,
                make_task_notification(),
                INIT,
                make_result(is_error=True),
            ],
            ["failed"],
        ),
        ([make_task_started(), *FIRST_RUN, INTERRUPT_ACK, *LAST_RUN], ["canceled", "completed"]),
        (
            [make_task_started(), make_result(terminal_reason="aborted_tools"), *LAST_RUN],
            ["canceled", "completed"],
        ),
        ([INTERRUPT_ACK, make_assistant_text("Late"), make_result()], ["canceled"]),
        ([*FIRST_RUN, INTERRUPT_ACK, *LAST_RUN], ["completed", "completed"]),
        (
            [
                make_task_started(kind="local_bash"),
                *FIRST_RUN,
                make_task_notification(),
                INIT,
                *LAST_RUN,
            ],
            ["completed", "failed", "completed"],
        ),
        (
            [make_task_started(), make_task_notification(), INIT, *FIRST_RUN, *LAST_RUN],
            ["failed", "completed"],
        ),
    ],
)
def test_how_such_turns_end(log, expected):
    assert get_outcomes(convert_log(ClaudeCode(), [INIT, *log])) == expected


def test_a_failure_before_the_last_run_is_a_warning():
    log = [
        INIT,
        make_task_started(),
        make_result("Busy", is_error=True),
        make_task_notification(),
        *LAST_RUN,
    ]
    assert get_notices(convert_log(ClaudeCode(), log)) == [("error", "Busy")]


@pytest.mark.parametrize(("text", "answers"), [("Started.", []), ("", []), ("New.", ["New."])])
def test_a_result_after_its_turn_repeats_nothing(text, answers):
    adapter = ClaudeCode()
    _, *later = read_turns(
        adapter, [INIT, *FIRST_RUN, make_result(text, total_cost_usd=1, **NOTIFICATION_ORIGIN)]
    )
    assert ([turn.answer for turn in later], adapter.usage.cost_usd) == (answers, 1)


@pytest.mark.parametrize(
    ("final_line", "status", "text", "message"),
    [
        ([make_task_notification()], "completed", "Report", None),
        (
            [make_task_updated("failed"), make_task_notification(status="failed")],
            "failed",
            "Report",
            "failed",
        ),
        ([make_task_notification(status="stopped")], "canceled", "Report", "stopped"),
        ([make_task_updated("failed", error="No credit")], "failed", "", "failed: No credit"),
        ([make_task_updated("completed"), INIT], "completed", "", None),
    ],
)
def test_how_a_sub_agent_ended_is_kept(final_line, status, text, message):
    [turn] = read_turns(ClaudeCode(), [INIT, make_task_started(), *make_launch(), *final_line])
    assert summarize_items(turn) == [("collaboration_tool_call", status, text)]
    progress = turn.progress["a"]
    assert (progress.phase, progress.title, progress.message) == ("completed", "Look", message)


def test_a_background_command_reports_to_the_turn_that_it_wakes():
    working = make_system("task_progress", task_id="a", description="Linking")
    log = [
        INIT,
        make_task_started(kind="local_bash"),
        working,
        make_task_updated("paused"),
        *FIRST_RUN,
        make_task_notification(status="failed"),
        *LAST_RUN,
    ]
    events = convert_log(ClaudeCode(), log)
    assert [
        (e.turn_id, e.payload.phase, e.payload.title, e.payload.message)
        for e in events
        if e.type == "progress.updated"
    ] == [
        ("turn_1", "started", "Look", None),
        ("turn_1", "updated", "Look", "Linking"),
        ("turn_1", "updated", "Look", "paused"),
        ("turn_2", "completed", "Look", "failed: Report"),
    ]


def test_a_sub_agents_long_text_is_counted_as_cut():
    adapter = ClaudeCode()
    events = feed_lines(
        adapter, INIT, *(make_assistant_text(x, parent_tool_use_id="a") for x in (" ", "x" * 4001))
    )
    assert (len(events), adapter.cuts) == (2, {"message": 1})


def test_a_task_that_ends_after_the_last_turn_is_a_diagnostic():
    log = [
        INIT,
        make_task_notification("c"),
        *FIRST_RUN,
        make_task_updated("failed"),
        make_task_notification(status="failed"),
        make_task_notification("b"),
    ]
    assert get_notices(convert_log(ClaudeCode(), log)) == [
        ("task_ended", "failed: Report"),
        ("task_ended", "Report"),
    ]
    assert get_notices(convert_log(ClaudeCode(), [*log, INIT])) == []


def test_a_task_that_ends_after_the_last_turn_is_reported_once():
    adapter = ClaudeCode()
    feed_lines(adapter, INIT, make_result(), make_task_notification())
    assert get_notices(adapter.finish()) == [("task_ended", "Report")]
    assert adapter.abandon() == []


def test_a_sub_agent_with_no_last_word_has_ended_when_the_main_agent_wakes():
    events = feed_lines(
        ClaudeCode(),
        INIT,
        *make_launch(),
        make_task_updated("failed"),
        *FIRST_RUN,
        INIT,
        *make_launch(),
        INIT,
    )
    ended = [
        each
        for each in get_payloads(events, "item.completed")
        if each.item_kind != "assistant_message"
    ]
    assert [each.status for each in ended] == ["failed"]
