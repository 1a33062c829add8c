"""Telling an Anthropic stream from an Invoke stream by its content."""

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
    make_delta,
    make_message_delta,
    make_result_start,
    make_text_delta,
    make_text_start,
)
from ..invoke.test_anthropic import ANTHROPIC_START
from ..support import format_case_id, load_cases
from .support import posix_only, send_and_expect, start_cli

THINKING_BLOCK = [
    make_block_start(0, type="thinking", thinking=""),
    make_delta(0, type="thinking_delta", thinking="Hm."),
    make_block_stop(0),
]
ANSWER = [make_text_start(1), make_text_delta(1, "Use a heap."), make_block_stop(1)]
END = [make_message_delta(), STOP]
RESULT_BLOCK = [make_result_start(0), make_block_stop(0)]
ANTHROPIC_ERROR = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
RESPONSE = encode_stream(ANTHROPIC_START, *THINKING_BLOCK, *ANSWER, *END)


def assert_format_is_detected(cli, content, name, file_format):
    for command in ("check", "show"):
        assert cli(command, content, name) == cli(f"{command} --as {file_format}", content, name)
    detected = cli("convert", content, name)
    explicit = cli(f"convert --as {file_format}", content, name)
    assert (detected.status, detected.err) == (explicit.status, explicit.err)


@pytest.mark.parametrize("name", ["a.sse", "a.txt", "-"])
@pytest.mark.parametrize(
    "content",
    [
        RESPONSE,
        b"\xef\xbb\xbf" + RESPONSE.replace(b"\n", b"\r\n"),
        RESPONSE.replace(b"\n", b"\r"),
        b"HTTP/2 200\r\n\r\n: comment\n\ndata:\n\n" + encode_stream(PING) + RESPONSE,
        RESPONSE + b"data: [DONE]\n\n",
        gzip.compress(RESPONSE),
    ],
    ids=["plain", "CRLF", "CR", "preamble", "sentinel", "gzip"],
)
def test_anthropic_answer_is_shown(cli, content, name):
    result = cli("show", content, name)
    assert result.status == 0
    assert "  assistant  Use a heap." in result.lines
    assert "reading this Anthropic stream as Invoke drops " in result.err
    assert_format_is_detected(cli, content, name, "anthropic-stream")


@pytest.mark.parametrize(
    "events",
    [
        [ANTHROPIC_ERROR],
        [ANTHROPIC_START, ANTHROPIC_ERROR],
        [ANTHROPIC_START, make_message_delta("refusal"), STOP],
    ],
    ids=len,
)
def test_anthropic_failure_is_the_agents_error(cli, events):
    assert cli("show", encode_stream(*events), "a.sse").lines[-1] == "failed: error_event"


@pytest.mark.parametrize(
    "events",
    [
        [ANTHROPIC_START, *RESULT_BLOCK, *END],
        [ANTHROPIC_START, make_message_delta("error"), STOP],
        [ANTHROPIC_START, ERROR],
        [ERROR | {"error": ERROR["error"] | {"type": "extra"}}],
        [START, *THINKING_BLOCK, *END],
        [7],
        [],
    ],
    ids=["tool_result", "stop reason", "error", "error with a type", "invalid", "number", "empty"],
)
def test_invoke_stream_is_not_taken_for_anthropic(cli, events):
    assert_format_is_detected(cli, encode_stream(*events), "a.sse", "invoke-stream")


def test_event_with_too_many_values_is_not_decoded_for_detection(cli, monkeypatch):
    monkeypatch.setattr("agentproto.cli.sse_detection.MAX_TURN_VALUES", 100)
    start = ANTHROPIC_START | {"padding": [0] * 100}
    result = cli("show", encode_stream(start, *THINKING_BLOCK, *END), "a.sse")
    assert result.status == 1
    assert "use --as anthropic-stream" in result.err


@pytest.mark.parametrize("case", load_cases("invoke/turns.jsonl"), ids=format_case_id)
def test_check_agrees_with_invoke_conformance(cli, case):
    assert cli("check", case["sse"], "a.sse").status == (0 if case["ok"] else 1)


def test_as_overrides_the_detection(cli):
    result = cli("check --as invoke-stream", RESPONSE, "a.sse")
    assert result.status == 1
    assert "anthropic-stream" not in result.out


def test_gateway_stream_that_fails_as_invoke_names_the_option(cli):
    start = START | {"message": START["message"] | {"content": [], "usage": {}}}
    result = cli("show", encode_stream(start, *THINKING_BLOCK, *END), "a.sse")
    assert result.status == 1
    assert "use --as anthropic-stream" in result.err
    assert cli("show", encode_stream(start, *END), "a.sse").err == ""


def test_tool_result_in_a_pipe_names_the_option_unless_check_reads_ahead(cli):
    content = encode_stream(ANTHROPIC_START, *RESULT_BLOCK, *END)
    assert "use --as invoke-stream" in cli("show", content, "-").err
    assert cli("check", content, "-").out == "1 stream in 1 file: no faults\n"


@posix_only
def test_live_anthropic_stream_is_followed():
    with start_cli("show", "-") as process:
        prefix = encode_stream(ANTHROPIC_START, *THINKING_BLOCK, *ANSWER[:2]).decode()
        assert send_and_expect(process, [prefix], "Use a heap.")
