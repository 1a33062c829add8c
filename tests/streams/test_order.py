import json

import pytest

import agentproto as ap
from agentproto.streams import StreamChecker, TurnWriter, check_stream
from agentproto.streams.order import RULES
from agentproto.streams.turn_state import TurnState

from ..support import format_case_id, load_cases, make_delta_event, make_event, run_python
from .test_writer import CAPABILITIES

CASES = load_cases("v6-streams.jsonl")
START = make_event()
END = make_event("turn.completed", {"outcome": "completed"})


@pytest.mark.parametrize("case", CASES, ids=format_case_id)
def test_recorded_stream(case):
    for events in (case["events"], map(ap.parse_agent_event, case["events"])):
        violation = check_stream(events, case.get("capabilities"))
        assert (violation is None) == case["ok"]
        if violation:
            assert (violation.index, violation.rule) == (case["first_bad"], case["rule"])
            assert violation.message


@pytest.mark.parametrize("interrupt", [True, False])
def test_only_a_provider_that_can_be_interrupted_cancels_past_a_request(interrupt):
    subject = {"kind": "command", "title": "Run"}
    request = {"requestKind": "approval", "requestId": "r", "prompt": "Run?", "subject": subject}
    request_event = make_event("request.opened", {"request": request})
    capabilities = CAPABILITIES | {"turns": CAPABILITIES["turns"] | {"interrupt": interrupt}}
    violation = check_stream(
        [START, request_event, make_event("turn.completed", {"outcome": "canceled"})], capabilities
    )
    assert (violation and violation.rule) == (None if interrupt else "request-unresolved")


def test_every_rule_has_a_case():
    tested_below = {"invalid-event", "session-mismatch"}
    assert {case["rule"] for case in CASES if case["rule"]} | tested_below == set(RULES)


def test_invalid_event_carries_its_issues():
    violation = check_stream([START, make_delta_event(5)])
    assert (violation.index, violation.rule) == (1, "invalid-event")
    assert violation.issues[0].path == ("payload", "delta")


def test_expected_session():
    assert check_stream([START, END], session_id="s1") is None
    assert check_stream([START, END], session_id="s2").rule == "session-mismatch"


def test_a_refused_event_changes_nothing():
    checker = StreamChecker()
    violations = [
        checker.feed(wire_event)
        for wire_event in (START, make_event(turnId="t2"), make_delta_event(), END)
    ]
    assert [violation and violation.rule for violation in violations] == [
        None,
        "turn-overlap",
        None,
        None,
    ]
    assert checker.finish() is None


def test_a_forgotten_session_starts_afresh():
    checker = StreamChecker()
    checker.feed(START)
    assert checker.finish().rule == "turn-unfinished"
    checker.forget("s1")
    assert checker.finish() is None
    assert checker.feed(make_delta_event()).rule == "turn-not-started"


@pytest.mark.parametrize("skip_arguments", [(), ("s1",), ("s1", "turn.started")])
def test_checking_resumes_at_the_turn_boundary_after_a_gap(skip_arguments):
    checker = StreamChecker()
    checker.skip(*skip_arguments)
    assert [checker.feed(wire_event) for wire_event in (make_delta_event(), END)] == [None, None]
    assert checker.feed(make_delta_event()).rule == "event-after-terminal"


@pytest.mark.parametrize("skip_arguments", [("s2",), ("s1", "content.delta")])
def test_a_gap_that_cannot_matter_hides_nothing(skip_arguments):
    checker = StreamChecker()
    checker.skip(*skip_arguments)
    assert checker.feed(make_delta_event()).rule == "turn-not-started"


def test_a_log_may_not_end_just_after_a_second_request_opens():
    def make_request_event(request_id):
        subject = {"kind": "tool", "title": "Go"}
        request = {"requestKind": "approval", "requestId": request_id, "prompt": "May I?"}
        return make_event("request.opened", {"request": request | {"subject": subject}})

    waiting = make_event("turn.state_changed", {"state": "waiting_for_request", "requestId": "r1"})
    log = [make_event(), make_request_event("r1"), waiting]
    assert check_stream(log) is None
    violation = check_stream([*log, make_request_event("r2")])
    assert (violation.index, violation.rule) == (4, "turn-unfinished")


def test_an_undeclared_capability_is_named():
    log = [START, make_event("turn.plan.updated", {"steps": []}), END]
    assert check_stream(log, CAPABILITIES) is None
    no_plans = CAPABILITIES | {"output": CAPABILITIES["output"] | {"plans": False}}
    assert check_stream(log, no_plans).message.endswith("needs: output.plans")
    assert check_stream([END], no_plans).message == RULES["turn-not-started"]


def test_a_checker_carries_on_from_a_stored_log():
    subject = {"kind": "tool", "title": "Go"}
    request = {"requestKind": "approval", "requestId": "r", "prompt": "May I?", "subject": subject}
    warning = make_event("runtime.warning", {"code": "c", "message": "m"}, turnId=...)
    checker = StreamChecker.from_log(
        [make_event("request.opened", {"request": request}), make_delta_event(), warning]
    )
    violation = checker.feed(END)
    assert (violation.index, violation.rule) == (3, "request-unresolved")
    for log in ([START, END, make_delta_event()], [START, END, warning]):
        assert StreamChecker.from_log(log).finish() is None
    second = StreamChecker.from_log([START, END, make_event(turnId="t2"), warning])
    assert second.feed(make_delta_event(turnId="t2")) is None


def test_turn_state_follows_the_events():
    writer = TurnWriter("s", "t")
    log = writer.start() + writer.ask_approval("r", "May I?", title="Go")
    log += writer.resume() + writer.complete()
    checker = StreamChecker()
    states = [checker.get_turn_state("s", "t")]
    for next_event in log:
        assert checker.feed(next_event) is None
        states.append(checker.get_turn_state("s", "t"))
        assert checker.get_turn_state("s", "other") is TurnState.NOT_STARTED
    assert states == [
        TurnState.NOT_STARTED,
        TurnState.RUNNING,
        TurnState.BLOCKED,
        TurnState.WAITING,
        TurnState.RUNNING,
        TurnState.COMPLETED,
    ]


def test_checking_a_log_imports_neither_the_writer_nor_capabilities():
    script = f"""
import sys
from agentproto.streams import check_stream, read_log
assert check_stream(read_log({json.dumps(START)!r})).rule == "turn-unfinished"
print(*sys.modules)
"""
    modules = set(run_python("-c", script).stdout.split())
    unused_names = ["streams.writer", "streams.sender", "streams.transcript", "capabilities"]
    assert not modules & {f"agentproto.{name}" for name in unused_names}
