import gzip

import pytest

from ..invoke.support import (
    ERROR,
    PING,
    START,
    STOP,
    encode_stream,
    make_block_start,
    make_block_stop,
    make_message_delta,
    make_result_start,
    make_text_delta,
    make_text_start,
    make_tool_start,
)
from ..support import EXAMPLES
from . import support

TURN = (EXAMPLES / "turn.sse").read_bytes()
TRUNCATED_TURN = TURN[: TURN.index(b"event: message_delta")]


@pytest.mark.parametrize("content", [TURN, b"\xef\xbb\xbf" + TURN.replace(b"\n", b"\r\n")], ids=len)
def test_check(cli, content):
    assert cli("check", content, "a.sse").out == "1 stream in 1 file: no faults\n"


def test_check_names_the_line_and_the_cause(cli):
    invalid_stream = TURN.replace(b'"index":0', b'"index":-1', 1)
    line = TURN[: TURN.index(b'"index":0')].count(b"\n") + 1
    assert cli("check", invalid_stream, "a.sse").out.startswith(
        f"a.sse:{line}: index: expected at least 0"
    )
    error_line, _ = cli("check", TURN.rstrip(), "a.sse").lines
    assert "final blank line" in error_line
    assert cli("check", "", "a.sse").out.startswith("a.sse:1: ")


def test_show_goes_as_far_as_the_stream_and_passes_no_escape(cli):
    result = cli("show", TRUNCATED_TURN.replace(b"Let me", b"\\u001b[2J"), "a.sse")
    assert (result.status, result.lines[-1]) == (1, "failed: cut_off")
    assert "get_weather" in result.out and "\\x1b[2J" in result.out


def test_show_names_a_call_that_was_cut_and_the_error(cli):
    body = encode_stream(
        START,
        make_text_start(0),
        make_text_delta(0, "a"),
        make_tool_start(1),
        make_text_delta(0, "b"),
        ERROR,
    )
    _, answer, call, error, end = cli("show", body, "a.sse").lines
    assert (answer, end) == ("  assistant  ab", "failed: error_event")
    assert call.endswith(" (unfinished)") and ERROR["error"]["message"] in error


@support.posix_only
def test_show_follows_a_live_stream():
    with support.start_cli("show", "--as", "invoke-stream", "-") as process:
        partial_stream = encode_stream(
            START, make_text_start(0), make_text_delta(0, "half a li")
        ).decode()
        assert support.send_and_expect(process, [partial_stream], "half a li")


@pytest.mark.parametrize(
    ("content", "status"), [(TURN, 0), (TRUNCATED_TURN, 1)], ids=["whole", "cut"]
)
def test_convert_always_gives_a_legal_log(cli, content, status):
    result = cli("convert --session-id s9 --turn-id t9", content, "a.sse")
    assert result.status == status
    assert ('"outcome":"failed"' in result.lines[-1]) == bool(status)
    assert '"sessionId":"s9"' in result.lines[0] and '"turnId":"t9"' in result.lines[0]
    assert cli("check", result.out).status == 0


def test_convert_says_what_it_cannot_do(cli):
    assert cli("convert --turn-id=", TURN, "a.sse").status == 2
    assert "--as" in cli("convert", "", "log.jsonl").err


@pytest.mark.parametrize(
    "invalid_prefix", [b" data:", b"Data:", b"data :", b"\xef\xbb\xbfdata:", b""]
)
@pytest.mark.parametrize("file_format", ["invoke-stream", "anthropic-stream"])
def test_check_warns_of_a_mangled_data_line(cli, invalid_prefix, file_format):
    ignored_frame = encode_stream(make_text_delta(0, "not ")).replace(b"data:", invalid_prefix)
    body = (
        encode_stream(START, make_text_start(0))
        + ignored_frame
        + encode_stream(make_block_stop(0), make_message_delta(), STOP)
    )
    result = cli(f"check --as {file_format}", body, "a.sse")
    assert result.status == 0
    assert "a.sse:5: $: warning: a reader ignores this line" in result.out


def test_comments_and_unrelated_keys_get_no_warning(cli):
    body = (
        b": hi\nid: 1\nretry: 5\n"
        + encode_stream(START | {"trace": 1}, make_message_delta(), STOP)
        + b": bye"
    )
    assert cli("check", body, "a.sse").out == "1 stream in 1 file: no faults\n"


@pytest.mark.parametrize(
    ("event", "path", "suggestion"),
    [
        (make_result_start(0, isError=True), "content_block", "is_error"),
        (
            ERROR | {"error": {"code": "internal", "message": "", "retry_after_ms": 1}},
            "error",
            "retryAfterMs",
        ),
        (make_message_delta(stopSequence="x"), "delta", "stop_sequence"),
        (PING | {"Type": "error"}, "$", "type"),
    ],
)
def test_check_warns_of_a_dropped_key_that_is_a_near_miss(cli, event, path, suggestion):
    warning = cli("check", encode_stream(START, event), "a.sse").lines[0]
    assert warning.startswith(f"a.sse:3: {path}: warning: ")
    assert f"did you mean '{suggestion}'" in warning


def test_check_warns_of_a_wrong_event_name_and_of_an_unclosed_end(cli):
    body = b"event: error\n" + encode_stream(START, make_message_delta(), STOP, ERROR)[:-1]
    name, end, _ = cli("check", body, "a.sse").lines
    assert name.startswith("a.sse:2: ") and "'event:' name" in name
    assert end.startswith("a.sse:8: ") and "no empty line closes it" in end


def test_warnings_past_a_hundred_are_counted(cli):
    assert "900 more warnings" in cli("check", b"junk\n" * 1000 + TURN, "a.sse").out


def test_convert_says_all_that_it_cuts_or_leaves_out(cli):
    call = make_tool_start(0, input={"text": "x" * 5000})
    result = cli(
        "convert",
        encode_stream(
            START, *[PING | {"at": 1}] * 2, call, make_block_stop(0), make_message_delta(), STOP
        ),
        "a.sse",
    )
    assert result.status == 0
    assert "the input of block 0 is cut" in result.err
    assert "the message's id, usage" in result.err
    assert result.err.count("drops the unknown key 'at'") == 1


def test_convert_names_all_that_the_adapter_leaves_out(cli):
    blocks = [
        event
        for n in range(12)
        for event in (make_block_start(n, type=f"new_{n}"), make_block_stop(n))
    ]
    result = cli(
        "convert --as anthropic-stream",
        encode_stream(START, *blocks, make_message_delta(), STOP),
        "a.sse",
    )
    assert all(f"'new_{n}'" in result.err for n in range(12))


@pytest.mark.parametrize("command", ["check", "show", "convert"])
def test_a_file_that_cannot_be_read_is_not_taken_for_a_finished_stream(cli, command):
    result = cli(f"{command} --as invoke-stream", gzip.compress(TURN)[:-4], "a.sse.gz")
    assert result.status == 2 and "gzip" in result.err


def test_show_prints_every_block_and_the_ending(cli):
    assert cli("show", TURN, "a.sse").lines == [
        "message msg_01 from example-model",
        "  assistant  Let me check the weather in Zürich.",
        '  tool       call_01: get_weather {"city":"Zürich","units":"celsius"}',
        "  result     call_01",
        '             │ {"temperature":18,"sky":"clear"}',
        "  assistant  It is 18 °C and clear.",
        "end_turn, 42 tokens in, 27 tokens out",
    ]


def test_show_a_call_that_failed(cli):
    blocks = [make_text_start(0, "Hi"), make_block_stop(0), make_tool_start(1), make_block_stop(1)]
    blocks += [make_result_start(2, content="no\nway", is_error=True), make_block_stop(2)]
    assert cli("show", encode_stream(START, *blocks, make_message_delta(), STOP), "a.sse").lines[
        :-1
    ] == [
        "message m1",
        "  assistant  Hi",
        "  tool       call: look {}",
        "  failed     call",
        "             │ no",
        "             │ way",
    ]


@pytest.mark.parametrize(("reason", "color"), [("end_turn", 32), ("error", 31)])
def test_the_ending_is_green_or_red(terminal_cli, reason, color):
    shown = terminal_cli("show", encode_stream(START, make_message_delta(reason), STOP), "a.sse")
    assert shown.lines[-1].startswith(f"\x1b[{color}m{reason}, ")


def test_an_anthropic_stream_is_not_held_to_invokes_keys(cli):
    assert cli(
        "check --as anthropic-stream", encode_stream(START, make_message_delta(), STOP)
    ).out.endswith("faults\n")
    warning, _ = cli(
        "check --as anthropic-stream",
        encode_stream(START, PING | {"Type": 1}, make_message_delta(), STOP),
    ).lines
    assert "reading this Anthropic stream as Invoke drops " in warning


def test_a_frame_of_too_many_values_is_not_searched_for_dropped_keys(cli, monkeypatch):
    monkeypatch.setattr("agentproto.invoke.reader.MAX_TURN_VALUES", 10)
    body = encode_stream(START, PING | {"Type": [0] * 300}, make_message_delta(), STOP)
    assert "warning" not in cli("check", body, "a.sse").out
