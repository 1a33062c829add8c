import gzip
import json
import shutil
import sys
from itertools import count

import pytest

from ..support import EXAMPLES, make_delta_event, make_event
from .support import END, TURN, format_jsonl


def get_lines_and_codes(result):
    """Return the line number and code of each finding in `result`."""
    return [(int(line.split(":")[1]), line.split("[")[-1][:-1]) for line in result.lines[:-1]]


@pytest.mark.parametrize(
    "content",
    [
        format_jsonl(TURN),
        "\ufeff\r\n" + format_jsonl(TURN).replace("\n", "\r\n\r\n").rstrip(),
        json.dumps(TURN),
        "\ufeff" + json.dumps(TURN, indent=2).replace("\n", "\r\n"),
        "[" + ",\n".join(map(json.dumps, TURN)) + "]",
        "[\n\n" + "\n,".join(map(json.dumps, TURN)) + "\n]",
        "[\n" + ",\n".join(map(json.dumps, TURN)) + "\n]",
        "\n".join(json.dumps(event, indent=2) for event in TURN),
    ],
    ids=[
        "lines",
        "windows lines",
        "array",
        "windows array",
        "array of lines",
        "comma first",
        "array at the margin",
        "indented objects",
    ],
)
def test_layouts(cli, content):
    result = cli("check", content)
    assert (result.status, result.out) == (0, "3 events in 1 file: no faults\n")


def test_every_fault_with_its_place(cli):
    result = cli("check", format_jsonl([make_event(), "", make_delta_event(5, turnId=""), END]))
    assert result.status == 1
    assert result.lines == [
        "log.jsonl:3: turnId: expected at least 1 character [too_small]",
        "log.jsonl:3: payload.delta: expected a string, got a number [invalid_type]",
        "3 events in 1 file: 2 faults",
    ]


def test_lines_of_an_array(cli):
    text = json.dumps([make_event(), make_delta_event(5), END], indent=1)
    assert get_lines_and_codes(cli("check", text)) == [(10, "invalid_type")]
    assert get_lines_and_codes(cli("check", text[:-30])) == [
        (10, "invalid_type"),
        (29, "invalid_json"),
    ]


@pytest.mark.parametrize(
    "first",
    ['{"protocolVersion": 6, "se', "[INFO] ready", '{"a": 1,', "[]", make_event(x=1)],
    ids=str,
)
def test_a_bad_first_line_is_one_fault(cli, first):
    assert [
        line
        for line, _ in get_lines_and_codes(
            cli("check", format_jsonl([first, make_delta_event(), make_delta_event(), END]))
        )
    ] == [1]


@pytest.mark.parametrize("prefix", ['{"protocolVersion":6,"sess\nion":1}', '["log start"\nready'])
def test_bad_first_lines_do_not_hide_the_log(cli, prefix):
    assert [
        line
        for line, _ in get_lines_and_codes(
            cli("check", format_jsonl([prefix, make_event(), make_delta_event(5), END]))
        )
    ] == [
        1,
        2,
        4,
    ]


def test_one_fault_of_order_is_one_fault(cli):
    second = [make_event(turnId="t2"), make_delta_event(turnId="t2"), END | {"turnId": "t2"}]
    log = [make_event(), *second, make_delta_event(turnId="t2"), make_event(), make_delta_event(5)]
    assert get_lines_and_codes(cli("check", format_jsonl(log))) == [
        (2, "turn-overlap"),
        (5, "event-after-terminal"),
        (7, "invalid_type"),
        (7, "turn-unfinished"),
    ]


def test_an_excerpt(cli):
    excerpt = format_jsonl([make_delta_event(), make_delta_event(), END])
    assert "--no-order" in cli("check", excerpt).lines[0]
    assert get_lines_and_codes(cli("check", excerpt)) == [(1, "turn-not-started")]
    assert cli("check --no-order", excerpt).status == 0


def test_one_indented_event_is_a_message_and_not_a_log(cli):
    assert cli("check", json.dumps(make_delta_event(), indent=2)).status == 0
    assert get_lines_and_codes(cli("check", json.dumps(make_delta_event(5), indent=2))) == [
        (1, "invalid_type")
    ]


def test_capabilities(cli, tmp_path):
    shutil.copy(EXAMPLES / "capabilities.json", tmp_path)
    call = make_event(
        "item.started", {"itemId": "i", "status": "pending", "itemKind": "mcp_tool_call"}
    )
    result = cli("check --capabilities capabilities.json", format_jsonl([make_event(), call, END]))
    assert get_lines_and_codes(result) == [(2, "output-capability")]
    assert "interactionExtensions.mcp" in result.out
    rejected = cli("check --capabilities log.jsonl log.jsonl")
    assert rejected.status == 2 and rejected.err.startswith(
        "agentproto: --capabilities: log.jsonl:1"
    )
    assert cli("check --capabilities= log.jsonl").err.startswith("agentproto: cannot read ")


@pytest.mark.parametrize("kind", ["capabilities", "agent_capabilities", "AgentCapabilities"])
def test_another_kind(cli, kind):
    assert cli(f"check --as {kind}", (EXAMPLES / "capabilities.json").read_bytes()).status == 0


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "latin-1"])
@pytest.mark.parametrize(
    "layout", [format_jsonl, lambda log: json.dumps(log, indent=1, ensure_ascii=False)]
)
def test_a_file_that_is_not_utf_8(cli, encoding, layout):
    result = cli("check", layout([make_event(), make_delta_event("café"), END]).encode(encoding))
    assert (result.status, len(result.lines)) == (1, 2)
    assert "not UTF-8" in result.out


def test_line_ends_of_cr_alone_are_named(cli):
    assert "not in CR alone" in cli("check", format_jsonl(TURN).replace("\n", "\r")).out


def test_only_a_log_may_be_empty(cli):
    assert (cli("check", "\n").status, cli("check --as request", "\n").status) == (0, 1)


def test_json_report_and_a_missing_file(cli):
    result = cli("check --format json absent", format_jsonl([make_event(protocolVersion=7)]))
    report = json.loads(result.out)
    assert (result.status, report["ok"], report["faults"]) == (2, False, 1)
    assert report["issues"][0]["path"] == ["protocolVersion"]
    assert "version 6" in report["issues"][0]["message"]
    assert "cannot read absent" in result.err


@pytest.mark.parametrize(
    ("clock", "counts"),
    [
        ([0, 0.4, 0.4, 0.6, 0.6], ["1,024", "2,048"]),
        ([0, 0.4, 0.4, 0.45], ["1,024"]),
        ([0, 0.2, 0.3], []),
    ],
)
@pytest.mark.parametrize("ending", ["summary", "fault", "failure"])
def test_progress_on_a_terminal(cli, monkeypatch, clock, counts, ending):
    monkeypatch.setattr(sys, "stdout", sys.stderr)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr("agentproto.cli.report.monotonic", iter(clock).__next__)
    log = gzip.compress(
        format_jsonl(
            [*[make_delta_event()] * 2048, make_delta_event(5 if ending == "fault" else "a")]
        ).encode()
    )
    printed = cli("check --no-order", log[:-4] if ending == "failure" else log).err
    *shown, rest = printed.split("\r\x1b[K")
    assert shown[1:] == [f"log.jsonl: {count} records read" for count in counts]
    assert rest and "records read" not in rest


def test_no_progress_off_a_terminal(cli, monkeypatch):
    monkeypatch.setattr("agentproto.cli.report.monotonic", count().__next__)
    assert cli("check --no-order", format_jsonl([make_delta_event()] * 1024)).err == ""
    monkeypatch.setattr(sys, "stderr", None)
    assert cli("check --no-order log.jsonl").status == 0


def test_a_repeating_fault_is_grouped_but_json_lists_each(cli):
    log = format_jsonl(
        [
            make_event(),
            *[make_delta_event(5), make_delta_event()] * 50,
            make_delta_event(turnId=""),
            END,
        ]
    )
    type_error_message = "payload.delta: expected a string, got a number"
    assert cli("check", log).lines == [
        *(f"log.jsonl:{line}: {type_error_message} [invalid_type]" for line in (2, 4, 6)),
        "log.jsonl:102: turnId: expected at least 1 character [too_small]",
        f"log.jsonl:8: {type_error_message} (and 46 more times, up to line 100) [invalid_type]",
        "103 events in 1 file: 51 faults",
    ]
    issues = json.loads(cli("check --format json", log).out)["issues"]
    assert [issue["line"] for issue in issues] == list(range(2, 103, 2))


def test_lines_that_are_not_json_are_one_group_in_each_file(cli):
    result = cli("check log.jsonl", "".join(" " * count + "junk\n" for count in range(9)))
    assert [line for line, _ in get_lines_and_codes(result)] == [1, 2, 3, 4] * 2
    assert result.lines[-1] == "18 events in 2 files: 18 faults"


def test_faults_of_more_sorts_than_are_remembered_are_all_printed(cli, monkeypatch):
    monkeypatch.setattr("agentproto.cli.report._MAX_GROUP_COUNT", 1)
    result = cli(
        "check --no-order", format_jsonl([make_delta_event(5), *[make_delta_event(turnId="")] * 6])
    )
    assert [line for line, _ in get_lines_and_codes(result)] == [1, 2, 3, 4, 5, 6, 7]


def test_a_column_counts_characters(cli):
    assert "at column 9 " in cli("check", '[\n["éé"], ?\n]').lines[-2]


def test_a_trailing_comma_is_named(cli):
    assert "log.jsonl:2: $: not JSON: Illegal trailing comma" in cli("check", "[\n{},\n]").out


def test_a_missing_comma_is_named(cli):
    assert (
        "log.jsonl:1: $: not JSON: Expecting ',' or ']' at column 5" in cli("check", "[{} {}]").out
    )


def test_an_array_is_one_value_of_free_form_json(cli):
    assert cli("check --as json-value", "[{}, {}]").out == "1 value in 1 file: no faults\n"


def test_a_comma_at_the_end_of_a_bad_first_line_does_not_hide_the_second(cli):
    assert get_lines_and_codes(cli("check", format_jsonl(['{"a": 1,', make_event()]))) == [
        (1, "invalid_json"),
        (2, "turn-unfinished"),
    ]


def test_lines_stay_lines_whatever_follows_the_first(cli):
    result = cli("check", format_jsonl([make_event(), "junk", "junk"]))
    assert [line for line, _ in get_lines_and_codes(result)] == [2, 3]


@pytest.mark.parametrize(("junk_count", "error_count"), [(98, 99), (99, 1)])
def test_how_far_lines_are_looked_for_after_a_bad_start(cli, junk_count, error_count):
    result = cli("check --format json", format_jsonl(["{", *["junk"] * junk_count, *TURN]))
    assert json.loads(result.out)["faults"] == error_count


@pytest.mark.parametrize(
    "content",
    [json.dumps([make_delta_event()], indent=1), json.dumps(make_delta_event(), indent=1) * 2],
    ids=["array of one", "two objects"],
)
def test_every_other_layout_is_a_log(cli, content):
    assert [code for _, code in get_lines_and_codes(cli("check", content))] == ["turn-not-started"]


def test_another_fault_of_order_gets_no_hint_of_an_excerpt(cli):
    result = cli("check", format_jsonl([make_event(), make_delta_event(turnId="t2")]))
    assert result.status == 1 and "--no-order" not in result.out


def test_order_is_checked_again_from_the_event_at_fault(cli):
    log = [make_event(), make_event(turnId="t2"), make_delta_event()]
    assert get_lines_and_codes(cli("check", format_jsonl(log))) == [
        (2, "turn-overlap"),
        (3, "turn-mismatch"),
    ]


def test_an_undeclared_output_leaves_the_order_checked(cli, tmp_path):
    shutil.copy(EXAMPLES / "capabilities.json", tmp_path)
    call = make_event(
        "item.started", {"itemId": "i", "status": "pending", "itemKind": "mcp_tool_call"}
    )
    result = cli("check --capabilities capabilities.json", format_jsonl([make_event(), call]))
    assert get_lines_and_codes(result) == [(2, "output-capability"), (2, "turn-unfinished")]
    assert cli("check --no-order --capabilities capabilities.json log.jsonl").status == 2


def test_warnings_are_counted_apart_from_faults(cli):
    page = "# T\n\n[a](/b\n\n[c](/d\n"
    assert cli("check", page, "a.md").lines[-1] == "1 page in 1 file: no faults, 2 warnings"
    report = json.loads(cli("check --format json a.md", "junk").out)
    issues = report.pop("issues")
    assert report == {"ok": False, "files": 2, "checked": 2, "faults": 1, "warnings": 2}
    assert [(issue["file"], issue["line"], issue["severity"]) for issue in issues] == [
        ("a.md", 3, "warning"),
        ("a.md", 5, "warning"),
        ("log.jsonl", 1, "error"),
    ]


@pytest.mark.parametrize(("content", "color"), [("", 32), ("junk", 31)])
def test_the_summary_is_green_or_red(terminal_cli, content, color):
    assert terminal_cli("check", content).lines[-1].startswith(f"\x1b[{color}m")


def test_indented_objects_truncated_after_an_opening_brace_are_not_json_lines(cli):
    result = cli("check --as json-value", '{\n "a": 1\n}\n{\n')
    assert get_lines_and_codes(result) == [(5, "invalid_json")]
