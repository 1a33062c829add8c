import gzip
import json
import re
import sys
import tracemalloc

import pytest

from agentproto import parse_agent_event
from agentproto.cli.transcripts import TranscriptPrinter

from ..support import make_delta_event, make_event
from .support import END, TURN, format_jsonl, posix_only, send_and_expect, start_cli


def make_item(kind, item_id, status="in_progress", **fields):
    payload = {"itemId": item_id, "status": status, "itemKind": kind, **fields}
    return make_event("item.started" if status == "in_progress" else "item.completed", payload)


def make_command(text, status="in_progress", **details):
    return make_item("command_execution", text, status, details={"commandSummary": text, **details})


def make_output(item_id, text):
    return make_event(
        "content.delta", {"itemId": item_id, "streamKind": "command_output", "delta": text}
    )


def make_plan(**statuses):
    steps = [{"stepId": text, "text": text, "status": status} for text, status in statuses.items()]
    return make_event("turn.plan.updated", {"steps": steps})


def show_turn_body(cli, *events):
    """Show a turn of `events`, and return the lines between its heading and its outcome."""
    result = cli("show", format_jsonl(map(json.dumps, [make_event(), *events, END])))
    assert (result.status, result.err) == (0, "")
    return result.lines[1:-1]


def test_text_reads_the_same_however_it_is_cut(cli):
    text = "\n one\r\n\r\ntwo \ud83c\udf89\rthree\n\n"
    expected = ["  assistant   one", "", "             two 🎉\\rthree"]
    for split_index in range(1, len(text)):
        assert (
            show_turn_body(
                cli, make_delta_event(text[:split_index]), make_delta_event(text[split_index:])
            )
            == expected
        )


def test_tools_that_overlap_are_told_apart(cli):
    events = [
        make_command("make"),
        make_command("ls"),
        make_output("make", "cc\n\nld"),
        make_output("ls", "a.c\n"),
    ]
    assert show_turn_body(
        cli, *events, make_command("ls", "completed"), make_command("make", "failed", exitCode=2)
    ) == [
        "  command    make",
        "  command    ls",
        "  command    make (continued)",
        "             │ cc",
        "             │",
        "             │ ld",
        "  command    ls (continued)",
        "             │ a.c",
        "  failed     make: exit code 2",
    ]


def test_a_summary_is_printed_unless_it_repeats_the_text(cli):
    for summary, expected in (("It is…", []), ("Gist", ["             Gist"])):
        make_completed_item = make_item("assistant_message", "i1", "completed", summary=summary)
        assert show_turn_body(cli, make_delta_event("It is done."), make_completed_item) == [
            "  assistant  It is done.",
            *expected,
        ]


def test_a_file_is_listed_though_its_name_starts_another(cli):
    changes = [{"path": path, "changeKind": "created"} for path in ("a.py", "a.pyi")]
    first = make_item("file_change", "e", details={"changes": changes[1:]})
    last = make_item("file_change", "e", "completed", details={"changes": changes})
    assert show_turn_body(cli, first, last) == [
        "  edit       created a.pyi",
        "             created a.py",
    ]


def test_an_item_that_says_nothing(cli):
    empty_items = [
        make_item(kind, kind, "completed") for kind in ("reasoning", "context_compaction")
    ]
    assert show_turn_body(cli, *empty_items, make_item("web_search", "s", "canceled")) == [
        "  compaction",
        "  search",
        "  canceled",
    ]


def test_a_plan_is_printed_whole_only_when_its_steps_change(cli):
    same = make_plan(a="completed", b="pending")
    assert show_turn_body(
        cli, make_plan(a="pending", b="pending"), same, same, make_plan(b="pending")
    ) == [
        "  plan       [ ] a",
        "             [ ] b",
        "  plan       [x] a",
        "  plan       [ ] b",
    ]


@pytest.mark.parametrize(
    ("ended_at", "last_line"),
    [
        ("2026-08-03T09:00:04.5Z", "completed in 4.5 s"),
        ("2026-08-03T11:00:59.99+02:00", "completed in 1 min 0 s"),
        ("2026-08-04T09:20:00Z", "completed in 24 h 20 min"),
        ("2026-08-03T08:00:00Z", "completed"),
        ("0000-01-01T00:00:00Z", "completed"),
    ],
)
def test_a_turn_ends_with_its_outcome_and_duration(cli, ended_at, last_line):
    assert (
        cli("show", format_jsonl([make_event(), END | {"occurredAt": ended_at}])).lines[-1]
        == last_line
    )


def test_a_failure_says_why(cli):
    error = {"code": "busy", "message": "Try later", "retryable": True}
    failed = make_event("turn.completed", {"outcome": "failed", "error": error})
    last_lines = cli("show", format_jsonl([make_event(), failed])).lines[1:]
    assert last_lines == ["  error      Try later [busy]", "failed in 0.0 s"]


def test_sessions_that_interleave(cli):
    waiting_state = {"state": "waiting_for_request", "requestId": "r1"}
    other = [
        make_delta_event("b", sessionId="s2"),
        make_event("turn.state_changed", waiting_state, sessionId="s2"),
    ]
    assert cli(
        "show",
        format_jsonl([make_event(), make_delta_event("a"), *other, make_delta_event("c"), END]),
    ).lines == [
        "turn t1 of session s1, 2026-08-03T09:00:00Z",
        "  assistant  a",
        "",
        "turn t1 of session s2",
        "  assistant  b",
        "",
        "turn t1 of session s1, continued",
        "  assistant  c",
        "completed in 0.0 s",
        "",
        "turn t1 of session s2, continued",
        "waiting for request r1: the log ends here",
    ]


def test_show_a_log_that_is_cut_short(cli):
    result = cli(
        "show", format_jsonl([make_event(), make_delta_event("so far"), json.dumps(END)[:20]])
    )
    assert result.lines[-2:] == ["  assistant  so far", "unfinished: the log ends here"]
    assert (result.status, result.err[:12]) == (1, "log.jsonl:3:")


def test_no_text_can_pass_for_a_line_of_ours(cli):
    spoofed_lines = "x\ncompleted in 1.0 s\n  approval   rm -rf"
    for event in (
        make_delta_event(spoofed_lines),
        make_output("c", spoofed_lines),
        make_item("unknown", "u", summary=spoofed_lines),
    ):
        assert all(line.startswith(" " * 13) for line in show_turn_body(cli, event)[1:])


@posix_only
def test_a_live_pipe_is_followed():
    with start_cli("show", "-") as process:
        assert send_and_expect(process, [make_event()], "turn t1")
        assert send_and_expect(process, [make_delta_event("half a li")], "half a li")
        assert send_and_expect(process, [END], "completed")


@pytest.mark.parametrize("growing_id", ["sessionId", "turnId", "itemId"])
def test_memory_does_not_grow_with_the_log(monkeypatch, growing_id):
    monkeypatch.setattr(sys.stdout, "write", len)
    printer = TranscriptPrinter()
    memory_samples = []
    tracemalloc.start()
    for number in range(4000):
        wire = make_delta_event("text " * 100)
        (wire["payload"] if growing_id == "itemId" else wire)[growing_id] = f"id{number}"
        printer.print_event(parse_agent_event(wire))
        if number in (1999, 3999):
            memory_samples.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert memory_samples[1] - memory_samples[0] < 100_000


def test_show_an_array_that_is_cut_inside_a_character(cli):
    data = json.dumps(
        [make_event(), make_delta_event("so far"), make_delta_event("é")], ensure_ascii=False
    ).encode()
    assert "so far" in cli("show", data[: data.index(b"\xa9")]).out


def test_show_passes_no_escape_sequence(cli):
    control_sequences = "\x1b]0;x\x07\x9b2J\rturn\u202e"
    failed = make_event("turn.completed", {"outcome": "canceled", "reason": control_sequences})
    result = cli("show", format_jsonl([make_event(), make_delta_event(control_sequences), failed]))
    assert result.status == 0
    assert result.out.replace("\n", "").isprintable()
    assert r"\x1b]0;x" in result.out


def test_an_approval_says_once_what_it_is_for(cli):
    subject = {"kind": "command", "title": "rm -r build", "description": "rm -r build\nin /w"}
    request = {"requestKind": "approval", "requestId": "r", "prompt": "May I?\nrm -r build"}
    assert show_turn_body(
        cli, make_event("request.opened", {"request": request | {"subject": subject}})
    ) == [
        "  approval   rm -r build",
        "             in /w",
        "             May I?",
    ]


def make_approval(prompt, **subject):
    request = {"requestKind": "approval", "requestId": "r1", "prompt": prompt}
    return make_event(
        "request.opened", {"request": request | {"subject": {"kind": "tool", **subject}}}
    )


def make_question(prompt, *fields):
    request = {"requestKind": "elicitation", "requestId": "r1", "prompt": prompt}
    numbered = [{"fieldId": f"f{n}", "required": False, **field} for n, field in enumerate(fields)]
    return make_event("request.opened", {"request": request | {"fields": numbered}})


def make_progress(phase, **fields):
    return make_event(
        "progress.updated", {"progressId": "p", "kind": "task", "phase": phase, **fields}
    )


def make_completed_item(kind, **details):
    return make_item(kind, "i", "completed", details=details)


def make_content_delta(kind, text, item_id="i"):
    return make_event("content.delta", {"itemId": item_id, "streamKind": kind, "delta": text})


def collapse_spaces(shown):
    """Replace each run of spaces in the lines `shown` with one space."""
    return [" ".join(line.split()) for line in shown]


ERROR = {"code": "busy", "message": "Try later", "retryable": True}
DIFF = {"summary": "Fix", "fileCount": 2, "byteSize": 9}
ARTIFACT = {"artifactId": "a1", "kind": "plan", "displayName": "Plan", "summary": "Two steps"}
COLOR_OPTIONS = [
    {"value": "r", "label": "Red", "description": "Warm"},
    {"value": "b", "label": "Blue"},
]
CHOICE = {"kind": "choice", "options": COLOR_OPTIONS, "multiple": False, "allowOther": False}
UNKNOWN_CHANGE = {"path": "a.py", "changeKind": "unknown"}
EXPECTED_LINES_BY_EVENT = [
    (make_event("turn.state_changed", {"state": "running", "message": "Busy"}), ["status Busy"]),
    (make_event("turn.state_changed", {"state": "running"}), []),
    (
        make_event("turn.plan.proposed", {"artifactId": "a1", "requestId": "r1"}),
        ["plan proposed in artifact a1"],
    ),
    (make_plan(a="in_progress", b="canceled"), ["plan [>] a", "[-] b"]),
    (make_event("turn.diff.updated", DIFF), ["diff 2 files: Fix"]),
    (
        make_event("turn.diff.updated", DIFF | {"additions": 7, "deletions": 1}),
        ["diff 2 files +7 -1: Fix"],
    ),
    (
        make_event("artifact.referenced", {"artifact": ARTIFACT}),
        ["artifact Plan (plan)", "Two steps"],
    ),
    (make_event("runtime.error", {"error": ERROR}), ["error Try later [busy]"]),
    (make_event("runtime.warning", ERROR), ["warning Try later [busy]"]),
    (make_event("provider.diagnostic", {"code": "c", "message": "Hi"}), ["diagnostic Hi [c]"]),
    (make_progress("started"), ["progress task started"]),
    (
        make_progress("updated", title="Index", current=0, total=9, message="src"),
        ["progress Index 0/9: src"],
    ),
    (make_progress("completed", title="Build", message="failed"), ["progress Build ended: failed"]),
    (
        make_approval("May I?", title="Fetch", description="a.com"),
        ["approval Fetch", "a.com", "May I?"],
    ),
    (make_approval("Fetch", title="Fetch"), ["approval Fetch"]),
    (make_approval("May I?", title="ls …", description="ls -l"), ["approval ls -l", "May I?"]),
    (
        make_question("Name?", {"kind": "text", "label": "Name?", "required": True}),
        ["question Name? (text, required)"],
    ),
    (
        make_question("Pick", {"label": "Colour", "description": "Of it", **CHOICE}),
        ["question Pick", "Colour: Of it (choice)", "- Red: Warm", "- Blue"],
    ),
    (
        make_completed_item("command_execution", commandSummary="ls", workingPath="src"),
        ["command ls", "in src"],
    ),
    (
        make_completed_item("command_execution", commandSummary="ls", workingPath=".", exitCode=0),
        ["command ls"],
    ),
    (
        make_completed_item("command_execution", commandSummary="ls", exitCode=1),
        ["command ls", "completed exit code 1"],
    ),
    (
        make_completed_item("file_change", changes=[UNKNOWN_CHANGE], truncated=True),
        ["edit a.py", "and more"],
    ),
    (
        make_completed_item("mcp_tool_call", serverName="git", toolName="log", actionSummary="-3"),
        ["tool git.log -3"],
    ),
    (
        make_completed_item("dynamic_tool_call", toolName="Read", actionSummary="a.py"),
        ["tool Read a.py"],
    ),
    (
        make_completed_item("dynamic_tool_call", toolName="Read", actionSummary="read a.py"),
        ["tool read a.py"],
    ),
    (make_completed_item("dynamic_tool_call", toolName="Read"), ["tool Read"]),
    (make_completed_item("collaboration_tool_call", actionSummary="Count"), ["sub-agent Count"]),
    (
        make_completed_item("web_search", querySummary="cats", actionSummary="open"),
        ["search cats", "open"],
    ),
    (make_completed_item("browser_action", actionSummary="click"), ["browser click"]),
    (make_completed_item("computer_action", actionSummary="type"), ["computer type"]),
    (
        make_completed_item("image_view", filePath="a.png", actionSummary="zoom"),
        ["image a.png", "zoom"],
    ),
    (make_completed_item("review", phase="entered", target="main"), ["review main"]),
    (make_completed_item("review", phase="exited", report="Fine"), ["review Fine"]),
    (
        make_item("unknown", "i", "completed", title="Odd", summary="Very odd"),
        ["item Odd", "Very odd"],
    ),
    (
        make_item("unknown", "i", "completed", title="Run ls now", summary="`ls`"),
        ["item Run ls now"],
    ),
    (make_item("user_message", "i", "failed"), ["failed user"]),
    (make_item("assistant_message", "i", "canceled"), ["canceled text retracted"]),
    (make_item("reasoning", "i", "canceled", summary="Hm"), ["canceled text retracted: Hm"]),
    (make_command("ls") | {"type": "item.completed"}, ["command ls", "running"]),
    (make_content_delta("reasoning_summary", "Hm"), ["thinking Hm"]),
    (make_content_delta("plan_text", "First"), ["plan First"]),
    (make_content_delta("unknown", "data"), ["output │ data"]),
]


@pytest.mark.parametrize(
    ("wire", "expected"),
    EXPECTED_LINES_BY_EVENT,
    ids=[" ".join(lines) for _, lines in EXPECTED_LINES_BY_EVENT],
)
def test_what_each_event_is_told_as(cli, wire, expected):
    assert collapse_spaces(show_turn_body(cli, wire)) == expected


def test_text_that_is_taken_back_is_named_by_its_start(cli):
    ends = [make_item("assistant_message", "i1", status) for status in ("completed", "canceled")]
    later_delta = make_content_delta("assistant_text", "Again")
    assert collapse_spaces(
        show_turn_body(cli, make_delta_event("One\ntwo"), ends[0], later_delta, ends[1])
    ) == [
        "assistant One",
        "two",
        "assistant Again",
        "canceled text retracted: One…",
    ]


def test_the_whole_text_of_a_command_is_not_marked_as_output(cli):
    events = [
        make_command("ls…"),
        make_content_delta("unknown", "ls -l", "ls…"),
        make_output("ls…", "a.py"),
    ]
    assert collapse_spaces(show_turn_body(cli, *events)) == ["command ls…", "ls -l", "│ a.py"]


def test_a_message_is_prose_whatever_its_stream_kind(cli):
    events = [
        make_item("user_message", "i", title="Asked"),
        make_command("ls"),
        make_content_delta("unknown", "Hi"),
    ]
    assert collapse_spaces(show_turn_body(cli, *events)) == ["user Asked", "command ls", "user Hi"]


def test_an_item_says_which_it_is_when_it_goes_on(cli):
    long = "x" * 61
    events = [
        make_command(long),
        make_event("runtime.warning", ERROR),
        make_command(long, workingPath="src"),
    ]
    assert collapse_spaces(show_turn_body(cli, *events))[2:] == [
        f"command {long[:60]}… (continued)",
        "in src",
    ]


def test_a_snapshot_that_says_less_forgets_nothing(cli):
    item_without_details = make_item("command_execution", "ls", "failed")
    assert collapse_spaces(
        show_turn_body(cli, make_command("ls"), make_command("cd"), item_without_details)
    )[2:] == ["failed ls"]


def test_an_item_ends_its_line_and_is_then_forgotten(cli):
    run = [make_command("ls"), make_output("ls", "a"), make_command("ls", "completed")]
    assert collapse_spaces(show_turn_body(cli, *run, *run)) == ["command ls", "│ a"] * 2
    events = [make_output("ls", "a"), make_item("command_execution", "ls", "completed")]
    assert collapse_spaces(show_turn_body(cli, *events)) == ["output │ a"]


def test_the_end_of_one_item_does_not_break_the_line_of_another(cli):
    events = [
        make_command("ls"),
        make_delta_event("a"),
        make_command("ls", "completed"),
        make_delta_event("b"),
    ]
    assert collapse_spaces(show_turn_body(cli, *events)) == ["command ls", "assistant ab"]


def test_progress_that_repeats_is_printed_once(cli):
    steps = [make_progress("updated", current=count) for count in (1, 1, 2)]
    assert collapse_spaces(show_turn_body(cli, *steps)) == ["progress task 1", "progress task 2"]


def test_the_explanation_of_a_plan_is_printed_when_it_is_new(cli):
    def make_explained_plan(explanation, **statuses):
        wire = make_plan(**statuses)
        wire["payload"]["explanation"] = explanation
        return wire

    plans = [make_explained_plan("Go", a="pending"), make_explained_plan("Go", a="completed")]
    shown = show_turn_body(cli, *plans, make_explained_plan("Done", a="completed"))
    assert collapse_spaces(shown) == ["plan Go", "[ ] a", "plan [x] a", "plan Done"]


def test_a_run_of_blank_lines_is_shortened(cli):
    assert collapse_spaces(show_turn_body(cli, make_delta_event("a" + "\n" * 9 + "b"))) == [
        "assistant a",
        "",
        "",
        "",
        "b",
    ]


@pytest.mark.parametrize(
    ("end", "shown"), [("\r", ""), ("\ud800", r"\ud800"), ("\udbff", r"\udbff")]
)
def test_a_text_that_ends_in_half_of_something(cli, end, shown):
    assert show_turn_body(cli, make_delta_event("a" + end)) == [f"  assistant  a{shown}"]


@pytest.mark.parametrize("pair", ["\ud800\udc00", "\udbff\udc00"])
def test_any_pair_is_joined_across_pieces(cli, pair):
    assert "\\u" not in show_turn_body(cli, make_delta_event(pair[0]), make_delta_event(pair[1]))[0]


def test_what_is_outside_a_turn_and_a_turn_that_never_ends(cli):
    warning = make_event("runtime.warning", ERROR, turnId=...)
    waiting_state = make_event(
        "turn.state_changed", {"state": "waiting_for_request", "requestId": "r0"}
    )
    log = [
        warning,
        make_event(payload={"message": "Up"}),
        warning,
        waiting_state,
        make_approval("Go", title="Go"),
    ]
    assert collapse_spaces(
        cli("show", format_jsonl([*log, make_event(), END | {"turnId": "t2"}])).lines
    ) == [
        "session s1, outside any turn",
        "warning Try later [busy]",
        "",
        "turn t1 of session s1, 2026-08-03T09:00:00Z",
        "status Up",
        "warning Try later [busy]",
        "approval Go",
        "unfinished: another turn follows",
        "",
        "turn t1 of session s1, 2026-08-03T09:00:00Z",
        "unfinished: another turn follows",
        "",
        "turn t2 of session s1",
        "completed",
    ]


def test_a_turn_is_not_called_unfinished_when_the_reading_breaks_off(cli):
    result = cli(
        "show",
        gzip.compress(format_jsonl([make_event(), make_delta_event("so far")]).encode())[:-4],
    )
    assert result.status == 2 and result.out.endswith("  assistant  so far\n")


def test_only_so_many_open_items_are_remembered(cli, monkeypatch):
    monkeypatch.setattr("agentproto.cli.transcripts._MAX_TRACKED_COUNT", 2)
    events = [
        make_command("a"),
        make_command("b"),
        make_command("c"),
        make_output("b", "1"),
        make_output("a", "2"),
    ]
    assert collapse_spaces(show_turn_body(cli, *events))[3:] == [
        "command b (continued)",
        "│ 1",
        "output │ 2",
    ]


def test_colours(terminal_cli):
    reasoning_item = make_item("reasoning", "r", "completed", summary="Hm")
    events = [
        make_content_delta("reasoning_text", "So"),
        make_content_delta("reasoning_text", "on"),
        reasoning_item,
        make_delta_event(),
    ]
    events += [make_command("a", "failed"), make_command("b", "canceled")]
    canceled = make_event("turn.completed", {"outcome": "canceled", "reason": "Bored"})
    shown = terminal_cli("show", format_jsonl([*events, canceled, END])).out
    assert re.findall(r"\x1b\[(\d+)m([^\x1b]*)\x1b\[0m", shown) == [
        ("1", "turn t1 of session s1"),
        *[("36", "thinking"), ("2", "So"), ("2", "on"), ("36", "thinking"), ("2", "Hm")],
        *[("36", "assistant"), ("36", "command"), ("31", "failed")],
        *[("36", "command"), ("33", "canceled"), ("33", "reason"), ("33", "canceled")],
        *[("1", "turn t1 of session s1"), ("32", "completed")],
    ]


@pytest.mark.parametrize(("name", "value"), [("NO_COLOR", "1"), ("TERM", "dumb")])
def test_colour_can_be_turned_off(terminal_cli, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert (
        "\x1b"
        not in terminal_cli("show", format_jsonl(TURN)).out + terminal_cli("check log.jsonl").out
    )


def test_an_item_that_is_renamed_needs_no_reminder(cli):
    events = [
        make_item("unknown", "i", title="Old"),
        make_delta_event(),
        make_item("unknown", "i", title="`New`"),
    ]
    shown = show_turn_body(cli, *events, events[-1])
    assert collapse_spaces(shown) == ["item Old", "assistant hi", "item `New`"]


@pytest.mark.parametrize(
    "events",
    [[make_command("ls")], [make_delta_event(), make_item("assistant_message", "i1", "completed")]],
    ids=["description", "finished text"],
)
def test_a_line_that_is_whole_is_ended_at_once(capsys, events):
    printer = TranscriptPrinter()
    for wire in events:
        printer.print_event(parse_agent_event(wire))
    assert capsys.readouterr().out.endswith("\n")


def test_a_blank_line_has_no_colour(terminal_cli):
    assert (
        terminal_cli("show", format_jsonl([make_content_delta("reasoning_text", "a\n\nb")])).lines[
            2
        ]
        == ""
    )
