"""The writer's tracking of items, plans, requests, paths and restarts."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentproto as ap
from agentproto.kit import json_size
from agentproto.kit.internal import count_utf16_units
from agentproto.streams import (
    Cuts,
    StreamChecker,
    StreamOrderError,
    Transcript,
    TurnWriter,
    check_stream,
    fit_text,
    read_log,
)
from agentproto.streams.paths import to_relative_path

from ..support import ROOT
from .test_writer import FINAL_DIFF

SAMPLE_FIELDS = {"exit_code": 0, "duration_ms": 5, "changes": {"a": "created"}}


def start_writer(**options):
    writer = TurnWriter("s", "t", **options)
    return writer, writer.start()


def ask_approval(writer, request_id):
    return writer.ask_approval(request_id, "May I?", title="Go")


def to_json_lines(events):
    return "".join(ap.to_json(event) + "\n" for event in events)


def read_documented_item_kinds():
    page = (ROOT / "docs" / "streams.md").read_text(encoding="utf-8")
    table = page.split("| Kind | Other fields")[1].split("\n\n")[0]
    for row in table.splitlines()[2:]:
        kinds, fields, [stream] = (re.findall(r"`(\w+)`", cell) for cell in row.split("|")[1:4])
        yield from ((kind, fields, stream) for kind in kinds)


def test_every_kind_takes_the_facts_and_the_text_that_the_manual_says():
    rows = list(read_documented_item_kinds())
    assert sorted(kind for kind, _, _ in rows) == sorted(ap.AGENT_ITEM_KINDS)
    for kind, names, stream_kind in rows:
        writer, log = start_writer()
        fields = {name: SAMPLE_FIELDS.get(name, "x" * 400) for name in ["title", "summary", *names]}
        log += writer.begin(kind, "i", **fields) + writer.text("i", "a")
        log += writer.finish("i") + writer.text("i", "b")
        [item] = Transcript(log).turns[0].items.values()
        assert (item.snapshot.item_kind, item.snapshot.status) == (kind, "completed")
        assert item.texts == {stream_kind: "ab"}
        assert writer.item(item.snapshot, "c")[1].payload.stream_kind == stream_kind


def test_facts_add_up():
    writer, _ = start_writer(cwd="/w")
    writer.begin("command_execution", "c", working_path="/elsewhere")
    assert writer.update("c", command="make")[0].type == "item.updated"
    assert writer.update("c", command="make") == []
    [last] = writer.finish("c", exit_code=2)
    assert (last.payload.status, last.payload.summary) == ("failed", "/elsewhere")
    assert ap.to_dict(last.payload.details) == {"commandSummary": "make", "exitCode": 2}
    for call in (writer.finish, writer.update):
        with pytest.raises(ap.AgentProtocolValidationError, match="itemId: names no open item"):
            call("c")


def test_late_output_keeps_its_kind_however_long_the_turn_is():
    writer, _ = start_writer()
    writer.command("make", item_id="c")
    for _ in range(300):
        writer.message("Working.")
    assert writer.text("c", "late")[0].payload.stream_kind == "command_output"
    assert writer.text("never started", "Hi")[0].payload.stream_kind == "assistant_text"


@pytest.mark.parametrize("field", ["title", "command", "working_path"])
def test_a_fact_that_is_no_text_is_an_invalid_value(field):
    writer, _ = start_writer()
    with pytest.raises(ap.AgentProtocolValidationError):
        writer.begin("command_execution", "c", **{field: ROOT})


def test_a_refused_item_is_not_left_open():
    writer, _ = start_writer()
    with pytest.raises(ap.AgentProtocolValidationError):
        writer.begin("reasoning", "r", exit_code=1)
    with pytest.raises(TypeError, match="comand"):
        writer.begin("command_execution", "c", comand="ls")
    assert [event.type for event in writer.complete()] == ["turn.completed"]


@pytest.mark.parametrize("capabilities", [None, FINAL_DIFF])
def test_ending_a_turn_closes_its_items(capabilities):
    writer, log = start_writer(capabilities=capabilities)
    log += writer.begin("reasoning", "open")
    log += writer.update_item(ap.AgentReasoningItemSnapshot(item_id="over", status="completed"))
    log += writer.emit(ap.AgentDiffUpdatedPayload(summary="", file_count=0, byte_size=0))
    log += writer.fail("broke", "")
    assert check_stream(log, capabilities) is None
    closed = [(e.payload.item_id, e.payload.status) for e in log if e.type == "item.completed"]
    assert closed == [("open", "canceled"), ("over", "completed")]


def test_requests_wait_their_turn():
    writer, log = start_writer()
    log += ask_approval(writer, "r1")
    assert [ask_approval(writer, name) for name in ("r2", "r3", "r4")] == [[], [], []]
    for used_id in ("r1", "r2"):
        with pytest.raises(StreamOrderError, match="request-id-reused"):
            ask_approval(writer, used_id)
    assert (writer.withdraw("r2"), Transcript(log).turns[0].waiting_for) == ([], "r1")
    log += writer.resume()
    assert Transcript(log).turns[0].waiting_for == writer.request.request_id == "r3"
    log += writer.complete("canceled")
    assert check_stream(log) is None
    assert Transcript(log).turns[0].diagnostics[0].message.endswith("never opened: 1.")


def test_plans_of_any_size():
    writer, _ = start_writer()
    steps = writer.plan(["Read", ("Fix", "in_progress")])[0].payload.steps
    assert [(s.text, s.status) for s in steps] == [("Read", "pending"), ("Fix", "in_progress")]
    plan = writer.plan(["🎉" * 5000] * 130, "Why")[0].payload
    assert (len(plan.steps), plan.explanation) == (100, "Why\n30 more steps are not shown.")


def test_every_text_is_fitted():
    writer = TurnWriter("s", "t")
    long_text = " word" * 2000
    log = (
        writer.warn(long_text, long_text)
        + writer.start(long_text)
        + writer.progress("p", message=long_text)
    )
    log += writer.ask_approval("r", long_text, title=long_text, description=long_text)
    log += writer.complete("canceled", long_text)
    assert check_stream(log) is None
    assert to_json_lines(log).count("…") == 8
    cuts = {"code": 1, "message": 3, "prompt": 1, "title": 1, "description": 1, "reason": 1}
    assert writer.cuts == cuts


LONG_TEXT = "x" * 5000


@pytest.mark.parametrize(
    ("call", "cuts"),
    [
        (lambda writer: writer.command(LONG_TEXT, LONG_TEXT), {"command": 1}),
        (lambda writer: writer.command(" " + "x" * 1999 + "…\n"), {}),
        (lambda writer: writer.begin("web_search", "w", query=LONG_TEXT), {"query": 1}),
        (lambda writer: writer.update("i", title=LONG_TEXT), {"title": 1}),
        (lambda writer: writer.finish("i", summary=LONG_TEXT), {"summary": 1}),
        (lambda writer: writer.progress("p", title=LONG_TEXT), {"title": 1}),
        (lambda writer: writer.fail(LONG_TEXT, LONG_TEXT), {"code": 1, "message": 1}),
        (lambda writer: writer.file_changes({f"/{LONG_TEXT}": "created"}), {"summary": 1}),
        (lambda writer: writer.plan(["a"] * 100), {}),
        (lambda writer: writer.plan(["a"] * 102, LONG_TEXT), {"plan step": 2, "explanation": 1}),
        (lambda writer: writer.plan([LONG_TEXT] * 20 + ["a"]), {"plan step": 20}),
    ],
)
def test_the_writer_counts_what_it_cuts(call, cuts):
    shared = Cuts()
    writer, _ = start_writer(cuts=shared)
    writer.begin("reasoning", "i")
    call(writer)
    assert writer.next_turn("u").cuts == shared == cuts


def test_a_call_that_writes_nothing_cuts_nothing():
    writer = TurnWriter("s", "t")
    with pytest.raises(StreamOrderError):
        writer.command(LONG_TEXT)
    with pytest.raises(StreamOrderError):
        writer.ask_approval("r", LONG_TEXT, title="Go")
    writer.start()
    writer.begin("reasoning", "i", title=LONG_TEXT)
    assert (writer.update("i", title=LONG_TEXT), writer.cuts) == ([], {"title": 1})


@pytest.mark.parametrize(
    "last_lines", ["KeyError: 'x'", "KeyError: 'x'\n  a note", "KeyError: " * 999]
)
def test_a_long_failure_still_names_its_exception(last_lines):
    writer, _ = start_writer()
    message = writer.fail("crash", "Traceback\n" + "  File a.py\n" * 900 + last_lines)[
        0
    ].payload.error
    assert message.message.startswith("Traceback\n")
    assert "\nKeyError: " in message.message


@given(st.text("a 🎉\n\ud83c\udf89", max_size=60), st.integers(1, 30))
def test_fitted_text_fits(text, limit):
    fitted = fit_text(text, limit)
    assert (count_utf16_units(fitted) <= limit, fitted.strip()) == (True, fitted)
    assert fitted == text.strip() or "…" in fitted


@pytest.mark.parametrize(
    ("path", "cwd", "expected"),
    [
        ("/w/a/../b.py", "/w/", "b.py"),
        ("./a", "/w", "a"),
        ("/w", "/w", "."),
        ("/a", "/", "a"),
        ("/work/a", "/w", None),
        ("../a", "/w", None),
        ("~/a", "/w", None),
        ("C:\\w\\a", "/w", None),
        ("c:/SRC/Repo/A.py", "C:\\src\\repo", "A.py"),
        ("\\\\?\\C:\\src\\a\\b", "C:\\src\\", "a/b"),
        ("\\\\host\\share\\a", "\\\\host\\share", "a"),
        (r"\\?\UNC\host\share\w\a", r"\\host\share\w", "a"),
        (r"\\host\share\w\a", r"\\?\unc\host\share\w", "a"),
        (r"\\?\UNC\other\share\a", r"\\host\share", None),
        ("C:\\", "C:\\", "."),
        ("/", "/", "."),
        ("D:\\src\\a", "C:\\src", None),
        ("a\\..\\..\\b", "C:\\src", None),
        ("a/b", None, "a/b"),
        ("a/b", "w", "a/b"),
        ("../w/a", "w", None),
        ("/W/a", "/w", None),
        ("", "/w", None),
        ("/w/a", None, None),
    ],
)
def test_paths(path, cwd, expected):
    assert to_relative_path(path, cwd) == expected


def test_the_next_turn_keeps_only_the_conversation():
    writer, _ = start_writer(provider_refs=ap.AgentProviderRefs(conversation_id="c", turn_id="p"))
    writer.complete()
    assert writer.next_turn("u").start()[0].provider_refs == ap.AgentProviderRefs(
        conversation_id="c"
    )


def make_session_log():
    writer, log = start_writer(provider_refs=ap.AgentProviderRefs(conversation_id="c"))
    log += ask_approval(writer, "r1") + writer.resume() + writer.complete()
    writer = writer.next_turn("u")
    log += (
        writer.start()
        + writer.begin("reasoning", "i")
        + ask_approval(writer, "r2")
        + writer.resume()
    )
    return log + writer.finish("i") + writer.complete()


def test_a_turn_can_be_closed_after_a_crash_at_any_point():
    text = to_json_lines(make_session_log())
    for length in range(0, len(text), 41):
        log = [line.data for line in read_log(text[:length]) if line]
        writer = TurnWriter.from_log(read_log(text[:length]))
        if writer is None:
            assert log == []
            continue
        new_events = writer.fail("restart", "") if writer.is_open else []
        new_events += writer.next_turn("v").start()
        assert not any(map(StreamChecker.from_log(read_log(text[:length])).feed, new_events))
        assert check_stream(log + new_events).index == len(log + new_events)
        items = [
            item for turn in Transcript(log + new_events).turns for item in turn.items.values()
        ]
        assert "in_progress" not in [item.snapshot.status for item in items]


def test_a_restored_writer_carries_on_even_if_lines_were_lost():
    full_log = make_session_log()[:9]
    for log in (full_log, [event for event in full_log if not event.type.startswith("turn.start")]):
        writer = TurnWriter.from_log(log)
        assert (writer.turn_id, writer.request.request_id) == ("u", "r2")
        new_events = writer.resume() + writer.text("i", "Hm")
        assert new_events[1].payload.stream_kind == "reasoning_text"
        with pytest.raises(StreamOrderError, match="request-id-reused"):
            ask_approval(writer, "r1")
        assert check_stream(full_log + new_events + writer.complete()) is None
    assert TurnWriter.from_log(full_log).provider_refs.conversation_id == "c"


def test_a_log_of_several_sessions_needs_a_choice():
    log = make_session_log() + TurnWriter("other", "t").start()
    with pytest.raises(ValueError, match="session_id="):
        TurnWriter.from_log(log)
    assert TurnWriter.from_log(log, session_id="s").turn_id == "u"


def test_a_log_may_start_with_an_event_of_no_turn():
    writer = TurnWriter("s", "t")
    log = writer.warn("early", "") + writer.start() + writer.warn("late", "Hm")
    assert [(e.turn_id, e.payload.message) for e in log[::2]] == [(None, "early"), ("t", "Hm")]
    assert TurnWriter.from_log(log).turn_id == "t"


def test_a_summary_gathers_outside_paths_until_it_is_replaced():
    writer, _ = start_writer(cwd="/w")
    [start] = writer.begin("command_execution", "c", summary="Build")
    [update] = writer.update("c", working_path="/x")
    assert (start.type, update.payload.summary) == ("item.started", "Build\n/x")
    assert writer.update("c", working_path="/x") == []
    assert writer.update("c", summary="Test")[0].payload.summary == "Test"


def test_a_command_fails_by_an_exit_code_that_came_earlier():
    writer, _ = start_writer()
    writer.begin("command_execution", "c", exit_code=1)
    assert writer.finish("c")[0].payload.status == "failed"


def test_an_item_of_your_own_takes_text_of_any_kind():
    writer, _ = start_writer()
    snapshot = ap.AgentReasoningItemSnapshot(item_id="i", status="completed")
    assert writer.item(snapshot, "a", "reasoning_summary")[1].payload.stream_kind == (
        "reasoning_summary"
    )
    with pytest.raises(TypeError, match="use start_item"):
        writer.emit(snapshot)


def count_changes_by_item(events):
    """Return the number of changes in each completed item of `events`, by item id."""
    items = [event.payload for event in events if event.type == "item.completed"]
    return {item.item_id: len(item.details.changes) if item.details else 0 for item in items}


def test_changes_that_overflow_an_item_go_on_in_numbered_ones():
    writer, _ = start_writer()
    many_changes = {f"{number}": "created" for number in range(201)}
    expected = {"e": 100, "e#2": 100, "e#3": 1}
    assert count_changes_by_item(writer.file_changes(many_changes, item_id="e")) == expected
    writer.begin("file_change", "e", changes=many_changes)
    writer.update("e", title="Edit")
    assert count_changes_by_item(writer.finish("e")) == expected
    writer.begin("file_change", "e")
    assert count_changes_by_item(writer.finish("e")) == {"e": 0}
    writer.begin("file_change", "e", changes=many_changes)
    assert count_changes_by_item(writer.finish("e", changes={})) == {"e": 0}


def test_an_item_holds_eight_kilobytes_of_changes():
    writer, _ = start_writer()
    width = 256 - len('{"path":"","changeKind":"created"}')
    changes = {f"{number:0{width}}": "created" for number in range(33)}
    assert count_changes_by_item(writer.file_changes(changes, item_id="e")) == {"e": 32, "e#2": 1}


def test_changes_may_be_models_and_the_last_word_on_a_file_counts():
    writer, _ = start_writer(cwd="/w")
    change = ap.AgentFileChange(path="a", change_kind="deleted")
    for changes in ([change], {"a": "created", "/w/a": "deleted"}):
        assert writer.file_changes(changes)[0].payload.details.changes == (change,)
    mixed = writer.file_changes({"/w/z": "created", "b": "created"})[0].payload.details.changes
    assert [change.path for change in mixed] == ["b", "z"]


def test_no_change_outside_the_working_directory_is_lost():
    writer, _ = start_writer(cwd="/w")
    paths = [f"/elsewhere/{'d' * 80}/{number:03}" for number in range(200)]
    events = writer.file_changes(dict.fromkeys(paths, "deleted"))
    lines = [line for event in events[::2] for line in event.payload.summary.split("\n")]
    assert (lines, writer.cuts) == ([f"deleted {path}" for path in paths], {})


def test_a_plan_keeps_steps_of_your_own_unless_their_ids_alone_are_too_large():
    writer, _ = start_writer()
    step = ap.AgentPlanStep(step_id="設" * 256, text="Fix", status="completed", priority="high")
    assert writer.plan([step])[0].payload.steps == (step,)
    with pytest.raises(ap.AgentProtocolValidationError):
        writer.plan([step] * 100)
    assert writer.plan(["a"] * 101)[0].payload.explanation == "1 more steps are not shown."


def test_a_plan_is_cut_only_past_its_limit():
    writer, _ = start_writer()
    steps = ["x" * 3900] * 6
    remaining_bytes = 24_000 - json_size(writer.plan(steps, "x")[0].payload)
    writer.plan(steps, "x" * (1 + remaining_bytes))
    assert writer.cuts == {}
    writer.plan(steps, "x" * (2 + remaining_bytes))
    assert writer.cuts == {"plan step": 6}


def test_withdrawing_the_open_request_opens_the_next():
    writer, _ = start_writer()
    assert writer.withdraw("r1") == []
    ask_approval(writer, "r1")
    ask_approval(writer, "r2")
    assert writer.withdraw("r1")[1].payload.request.request_id == "r2"


def test_an_invalid_item_field_has_a_path_in_the_snapshot():
    writer = TurnWriter("s", "t")
    writer.start()
    with pytest.raises(ap.AgentProtocolValidationError) as raised:
        writer.command("ls", duration_ms=-1)
    assert [issue.path for issue in raised.value.issues] == [("details", "durationMs")]


def test_an_external_path_replaces_the_previous_relative_path():
    writer = TurnWriter("s", "t", cwd="/w")
    writer.start()
    writer.begin("command_execution", "i", command="ls", working_path="/w/src")
    [event] = writer.update("i", working_path="/etc")
    assert (event.payload.details.working_path, event.payload.summary) == (None, "/etc")


def test_a_summary_or_a_snapshot_of_the_wrong_type_is_a_validation_error():
    writer = TurnWriter("s", "t")
    writer.start()
    with pytest.raises(ap.AgentProtocolValidationError):
        writer.begin("plan", "i", summary=3)
    with pytest.raises(ap.AgentProtocolValidationError):
        writer.item({"itemId": "i"})
