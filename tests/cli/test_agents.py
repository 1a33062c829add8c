"""The output of coding agents, in small logs written for these tests."""

import gzip
import json

import pytest

from agentproto.cli.transcripts import TranscriptPrinter

from .support import TURN, format_jsonl, posix_only, send_and_expect, start_cli


def make_rpc_message(**fields):
    return {"jsonrpc": "2.0", **fields}


def make_codex_item(item_type, **fields):
    return {"type": "item.completed", "item": {"id": "item_0", "type": item_type, **fields}}


def make_codex_log(*items):
    return format_jsonl([*CODEX[:2], *items, CODEX[-1]])


TEXT = {"type": "text", "text": "All done."}
CLAUDE = [
    {"type": "system", "subtype": "init", "session_id": "c1", "model": "m\x1b[2J", "cwd": "/w"},
    {"type": "assistant", "message": {"id": "m1", "content": [TEXT]}, "session_id": "c1"},
    {"type": "novelty", "account": "hush"},
    {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "duration_ms": 4500,
        "total_cost_usd": 0.0123,
        "usage": {"input_tokens": 200, "cache_read_input_tokens": 1000, "output_tokens": 34},
    },
]
CODEX = [
    {"type": "thread.started", "thread_id": "c1"},
    {"type": "turn.started"},
    make_codex_item("agent_message", text="All done."),
    {"type": "turn.completed", "usage": {"input_tokens": 1200, "output_tokens": 34}},
]
CHUNK = {"sessionUpdate": "agent_message_chunk", "content": TEXT}
ACP = [
    make_rpc_message(id=1, result={"sessionId": "c1"}),
    make_rpc_message(method="session/update", params={"sessionId": "c1", "update": CHUNK}),
    make_rpc_message(id=2, result={"stopReason": "end_turn"}),
]
LOGS = {"claude-code": CLAUDE, "codex": CODEX, "acp": ACP}
parametrize_agents = pytest.mark.parametrize("agent", LOGS)
LAYOUTS = {
    "plain": format_jsonl,
    "windows": lambda log: "\ufeff\r\n" + format_jsonl(log).replace("\n", "\r\n").rstrip(),
    "after junk": lambda log: format_jsonl(
        ["", "[warn] slow", '{"cut', '{"level": 3}', "\0\0", *log]
    ),
    "after escapes": lambda log: format_jsonl("\x1b[0m" + json.dumps(record) for record in log),
    "array": json.dumps,
    "indented": lambda log: "\n".join(json.dumps(record, indent=2) for record in log),
    "gzip": lambda log: gzip.compress(format_jsonl(log).encode()),
}


@parametrize_agents
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["log.jsonl", "log.json"])
def test_a_log_is_known_by_its_content(cli, agent, layout, name):
    shown = cli("show", LAYOUTS[layout](LOGS[agent]), name)
    assert shown.status == 0 and shown.out.count("  assistant  All done.\n") == 1
    converted = cli(f"convert {name}")
    assert converted.status == 0 and converted.out.count("All done.") == 1
    assert cli("check", converted.out, "turn.jsonl").status == 0
    checked = cli(f"check {name}")
    assert checked.status == 1
    error_line, summary = checked.lines
    assert error_line.endswith(f"`agentproto convert` (--as {agent}) [not_v6]")
    assert summary == "0 events in 1 file: 1 fault"


@pytest.mark.parametrize(
    ("agent", "last_line"),
    [
        ("claude-code", "completed in 4.5 s, 1,200 tokens in, 34 tokens out, $0.0123"),
        ("codex", "completed, 1,200 tokens in, 34 tokens out"),
        ("acp", "completed"),
    ],
)
def test_a_turn_has_only_the_figures_that_its_log_gives(cli, agent, last_line):
    heading, *_, last = cli("show", format_jsonl(LOGS[agent])).lines
    assert (heading, last) == ("turn turn_1 of session c1", last_line)


def test_a_saved_conversation_keeps_its_times(cli):
    user_record = {
        "type": "user",
        "message": {"content": "Hi"},
        "sessionId": "c1",
        "parentUuid": None,
    }
    shown = cli("show", format_jsonl([user_record | {"timestamp": "2026-08-03T09:00:00.000Z"}]))
    assert shown.lines[0] == "turn turn_1 of session c1, 2026-08-03T09:00:00.000Z"


def test_what_is_left_out_goes_to_standard_error(cli):
    result = cli("convert", format_jsonl(CLAUDE))
    assert result.err.splitlines() == [
        "log.jsonl: left out, as V6 cannot hold them: the model m\\x1b[2J, "
        "1,200 tokens in, 34 tokens out, $0.0123",
        "log.jsonl: left out: novelty (1)",
    ]
    assert "hush" not in result.out
    assert cli("show log.jsonl").err == "log.jsonl: left out: novelty (1)\n"


@pytest.mark.parametrize(
    ("item", "truncation"),
    [
        (
            make_codex_item("command_execution", command="x" * 2001, status="completed"),
            "command (1)",
        ),
        (make_codex_item("error", message="line\n" * 1000), "message (1)"),
        (make_codex_item("todo_list", items=[{"text": "x", "completed": False}] * 101), "plan"),
        (make_codex_item("command_execution", command="x" * 199 + "…", status="completed"), None),
        (make_codex_item("agent_message", text="long…\n" * 1000), None),
    ],
    ids=["command", "message", "plan", "own ellipsis", "split text"],
)
def test_convert_says_what_it_cuts(cli, item, truncation):
    stderr = cli("convert", make_codex_log(item)).err
    assert (
        f"log.jsonl: cut to fit V6: {truncation}" in stderr if truncation else "cut" not in stderr
    )


@pytest.mark.parametrize("command", ["check", "show", "convert", "convert --as codex"])
def test_a_format_that_is_known_and_not_read_is_named_in_a_line(cli, command):
    result = cli(command, format_jsonl([{"id": "0", "msg": {"type": "task_started"}}] * 2))
    format_name = "what `codex exec --json` printed until September 2025"
    message = f"agentproto: log.jsonl: {format_name} is not supported\n"
    assert (result.status, result.out, result.err) == (2, "", message)


def test_as_overrides_the_content(cli):
    assert "All done." not in cli("show --as acp", format_jsonl(CODEX)).out
    assert "[not_v6]" not in cli("check --as event log.jsonl").out
    rejected = cli("check --as codex log.jsonl")
    assert rejected.status == 2 and "agentproto show" in rejected.err


def test_a_foreign_line_in_a_v6_log_is_one_fault(cli):
    result = cli("check", format_jsonl([TURN[0], CLAUDE[0], *TURN[1:]]))
    assert "[not_v6]" not in result.out and result.lines[-1].startswith("4 events")


@pytest.mark.parametrize("cwd", ["/w", "C:\\w", "."])
def test_cwd_makes_paths_relative(cli, tmp_path, cwd):
    changes = [{"path": f"{tmp_path if cwd == '.' else cwd}/src/a.py", "kind": "add"}]
    log = make_codex_log(make_codex_item("file_change", changes=changes, status="completed"))
    assert "  edit       created src/a.py" in cli(f"show --cwd {cwd}", log).lines
    assert '"path":"src/a.py"' in cli(f"convert --cwd {cwd}", log).out


def test_ids(cli):
    assert '"sessionId":"mine"' in cli("convert --session-id mine", format_jsonl(CODEX)).lines[0]
    assert cli("convert --turn-id mine log.jsonl").status == 2
    assert cli("convert --session-id= log.jsonl").err.startswith("agentproto: --session-id: ")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "cannot detect the format of log.jsonl"),
        (format_jsonl(TURN), "already contains V6 events"),
        (format_jsonl(CODEX).encode("utf-16"), "not UTF-8"),
    ],
    ids=["empty", "V6", "UTF-16"],
)
def test_what_cannot_be_converted(cli, content, message):
    result = cli("convert", content)
    assert (result.status, result.out) == (2, "") and message in result.err


def test_an_array_that_is_cut_short_is_a_fault(cli):
    result = cli("convert", json.dumps(CODEX)[:-20])
    assert result.status == 1 and "not JSON" in result.err
    assert '"code":"cut_off"' in result.lines[-1]


@posix_only
@pytest.mark.parametrize(("command", "agent"), [("show", "claude-code"), ("convert", "acp")])
def test_a_live_agent_is_followed(command, agent):
    with start_cli(command, "-") as process:
        assert send_and_expect(process, ["", "starting", *LOGS[agent][:-1]], "All done.")
        assert send_and_expect(process, LOGS[agent][-1:], "completed")


@pytest.mark.parametrize(
    ("name", "seconds", "last_line"),
    [
        ("-", 1.0, "completed in 1.0 s"),
        ("-", 0.9, "completed"),
        ("-", None, "completed"),
        ("log.jsonl", 1.0, "completed"),
    ],
)
def test_a_turn_with_no_times_is_timed_only_when_it_is_live(
    cli, monkeypatch, name, seconds, last_line
):
    monkeypatch.setattr(TranscriptPrinter, "get_elapsed_seconds", lambda *_: seconds)
    assert cli("show", format_jsonl(ACP), name).lines[-1] == last_line


@pytest.mark.parametrize("command", ["show", "convert"])
def test_a_file_with_nothing_readable_is_a_fault(cli, command):
    result = cli(f"{command} --as codex", "Error: not logged in\n")
    assert result.status == 1 and "no turn of Codex can be read" in result.err


@pytest.mark.parametrize("command", ["show", "convert"])
@pytest.mark.parametrize(
    "log",
    [
        [{"type": "init", "session_id": "c1"}, {"type": "message", "content": "All done."}],
        [{"type": "step_start", "sessionId": "c1"}, {"type": "text", "sessionId": "c1"}],
        [make_rpc_message(id=1, method="tools/list"), make_rpc_message(id=1, result={})],
        [CLAUDE[0], {"type": "novelty"}],
        [CLAUDE[0], {"type": "novelty"}, CLAUDE[-1]],
        [*CODEX[:2], {"type": "novelty"}, CODEX[-1]],
        [ACP[0], make_rpc_message(method="session/novelty"), ACP[-1]],
    ],
    ids=["Gemini CLI", "other", "MCP", "unfinished", *LOGS],
)
def test_a_log_whose_conversation_was_not_read_fails_with_one_line(cli, command, log):
    result = cli(command, format_jsonl(log))
    assert result.status != 0
    assert len(result.err.splitlines()) == 1


def test_the_error_for_an_unknown_format_names_a_syntax_error(cli):
    result = cli("show", format_jsonl(CLAUDE).replace("\n", "\r"))
    assert result.status == 1
    assert "(the first: not JSON: " in result.err


def test_the_error_for_an_unread_log_names_what_was_skipped(cli):
    result = cli("show --as codex", format_jsonl([{"type": "novelty"}] * 2))
    assert result.status == 1
    assert result.err.endswith("from this file; left out: novelty (2) [unread_log]\n")


@pytest.mark.parametrize(
    "record",
    [
        {"type": "result", "subtype": "error_max_turns"},
        {"type": "result", "subtype": "success", "terminal_reason": "aborted_streaming"},
        {"type": "system", "subtype": "local_command_output", "content": "Logged in."},
    ],
    ids=["failed", "interrupted", "local command"],
)
def test_a_log_that_explains_why_it_has_no_message_is_no_fault(cli, record):
    assert cli("show", format_jsonl([CLAUDE[0], {"type": "novelty"}, record])).status == 0


@pytest.mark.parametrize("content", ["", "\ufeff\r\n\n"])
def test_an_empty_log_is_no_fault(cli, content):
    result = cli("show", content)
    assert (result.status, result.out, result.err) == (0, "", "")


def test_a_log_with_no_turn_yet_is_no_fault(cli):
    result = cli("convert", format_jsonl(CODEX[:1]))
    assert (result.status, result.out, result.err) == (0, "", "")


def test_check_reads_no_further_than_the_first_turn(cli):
    assert "[not_v6]" in cli("check", gzip.compress(format_jsonl(CODEX).encode())[:-4]).out


def test_a_turn_with_times_of_its_own_is_not_timed_here(cli, monkeypatch):
    monkeypatch.setattr("agentproto.cli.agents.get_timestamp", lambda clock: "2000-01-01T00:00:00Z")
    monkeypatch.setattr(TranscriptPrinter, "get_elapsed_seconds", lambda *_: 5.0)
    assert cli("show", format_jsonl(ACP), "-").lines[-1] == "completed"


def test_a_posix_directory_is_absolute_on_windows_too(cli, monkeypatch):
    changes = [{"path": "/w/a.py", "kind": "add"}]
    log = make_codex_log(make_codex_item("file_change", changes=changes, status="completed"))
    monkeypatch.setattr("os.path.abspath", lambda path: "C:/elsewhere")
    assert '"path":"a.py"' in cli("convert --cwd /w", log).out


@pytest.mark.parametrize("max_count", [1, 2])
def test_a_turn_ends_under_its_own_heading(cli, monkeypatch, max_count):
    monkeypatch.setattr("agentproto.cli.transcripts._MAX_TRACKED_COUNT", max_count)
    prompts = [
        make_rpc_message(
            id=name, method="session/prompt", params={"sessionId": name, "prompt": [TEXT]}
        )
        for name in ("c1", "c2")
    ]
    shown = cli(
        "show",
        format_jsonl([*prompts, make_rpc_message(id="c1", result={"stopReason": "end_turn"})]),
    ).lines
    assert " of session c1" in shown[shown.index("completed") - 1]
