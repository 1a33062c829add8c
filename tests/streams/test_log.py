import asyncio
import io
import itertools
import json

import pytest

import agentproto as ap
from agentproto.streams import LogReader, StreamChecker, Transcript, aread_log, read_log
from agentproto.streams.lines import MAX_LINE_LENGTH, LineSplitter, split_lines

from ..support import EXAMPLES, get_codes_and_paths, make_delta_event, make_event

VALID_LINE = json.dumps(make_delta_event("a\u2028b\x85c"), ensure_ascii=False)


@pytest.mark.parametrize(
    "convert",
    [
        str,
        str.encode,
        io.StringIO,
        lambda text: io.BytesIO(text.encode()),
        lambda text: text.split("\n"),
    ],
)
def test_a_log_as_people_save_it(convert):
    results = list(read_log(convert(f"\ufeff\r\n{VALID_LINE}\r\n \r\n\r\n{VALID_LINE}")))
    assert [(result.line, result.data.payload.delta) for result in results] == [
        (2, "a\u2028b\x85c"),
        (5, "a\u2028b\x85c"),
    ]


def test_a_bad_line_never_ends_the_stream():
    lines = [b"{", b"\xff", json.dumps(make_event("future.event")), b"[" * 100_000, VALID_LINE]
    *invalid, valid = read_log(lines)
    codes = ["invalid_json", "invalid_json", "invalid_union_discriminator"]
    assert [result.issues[0].code for result in invalid[:3]] == codes
    assert not invalid[3].success
    assert (valid.success, valid.line) == (True, 5)


def test_it_is_lazy():
    assert next(read_log(itertools.repeat(VALID_LINE))).success


def test_broken_json_is_placed_in_the_file():
    [result] = read_log(["", "", '{"a": }\r\n'])
    assert result.issues[0].message.endswith("at line 3, column 7")


def test_another_version_is_told_ours_whatever_its_type():
    [result] = read_log([json.dumps(make_event("turn.forked", protocolVersion=7))])
    assert get_codes_and_paths(result)[0] == ("invalid_literal", ("protocolVersion",))
    assert "version 6" in result.issues[0].message
    assert (result.session_id, result.event_type) == ("s1", None)


@pytest.mark.parametrize("length", [MAX_LINE_LENGTH, 2 * MAX_LINE_LENGTH + 2])
def test_an_overlong_line_is_skipped_whole(length):
    overlong, valid = read_log(b"x" * length + b"\n" + VALID_LINE.encode())
    assert (get_codes_and_paths(overlong), valid.success, valid.line) == (
        [("too_big", ())],
        True,
        2,
    )


def test_another_kind():
    [result] = read_log('"s1"', ap.AgentSessionId)
    assert result.data == "s1"


def test_only_a_good_line_is_truthy():
    assert [bool(result) for result in read_log([VALID_LINE, "{oops"])] == [True, False]


def test_nul_padding_is_one_bad_line_and_hides_no_event():
    log = f'{VALID_LINE}\n{{"cut{chr(0) * 300}{VALID_LINE}\n{chr(0) * 300}'.encode()
    results = list(read_log(log))
    assert [(bool(r), r.line) for r in results] == [(True, 1), (False, 2), (True, 2), (False, 3)]
    assert "NUL" in results[1].issues[0].message


@pytest.mark.parametrize("size", [1, 7, 70_000, 10**8])
def test_the_push_and_async_forms_read_as_read_log_does(size):
    long_line = VALID_LINE.replace("{", "{" + " " * (70_000 if size > 7 else 9), 1)
    overlong = "x" * (MAX_LINE_LENGTH + 9) if size > 7 else "x"
    log = f"\ufeff{VALID_LINE}\r\n\n{long_line}\n{overlong}\n{{oops\n{VALID_LINE}".encode()
    chunks = [log[start : start + size] for start in range(0, len(log), size)]
    expected = list(read_log(log))
    assert [bool(result) for result in expected] == [True, True, False, False, True]

    reader = LogReader()
    assert [r for chunk in chunks for r in reader.feed(chunk)] + reader.finish() == expected

    async def read_from_stream():
        stream = asyncio.StreamReader()
        stream.feed_data(log)
        stream.feed_eof()
        return [result async for result in aread_log(stream)]

    async def read_from_iterable(source_chunks):
        async def generate_chunks():
            for chunk in source_chunks:
                yield chunk

        return [result async for result in aread_log(generate_chunks())]

    assert asyncio.run(read_from_stream()) == expected
    assert asyncio.run(read_from_iterable(chunks)) == expected
    assert asyncio.run(read_from_iterable(log.decode().split("\n"))) == expected


def test_results_feed_the_checker_and_the_transcript():
    start = make_event()
    end = make_event("turn.completed", {"outcome": "completed"})
    results = list(read_log([json.dumps(start)[:-9], VALID_LINE, json.dumps(end)]))
    violations = list(map(StreamChecker().feed, results))
    assert [violation and violation.rule for violation in violations] == [
        "invalid-event",
        None,
        None,
    ]
    transcript = Transcript(results)
    assert (transcript.bad_lines, transcript.turns[0].outcome) == (results[:1], "completed")


def test_a_line_of_the_greatest_length_is_read_and_hides_no_other():
    max_length_line = VALID_LINE.encode().ljust(MAX_LINE_LENGTH - 1) + b"\n"
    assert [bool(result) for result in read_log(max_length_line + VALID_LINE.encode())] == [
        True,
        True,
    ]


def test_a_file_that_is_still_growing_loses_nothing_at_the_limit():
    class GrowingFile(list):
        def readline(self, size):
            return self.pop(0) if self else b""

    assert list(split_lines(GrowingFile([b"abc", b"d\n"]), 3)) == [b"abc", b"d\n"]


def test_a_splitter_holds_no_more_than_shows_a_line_to_be_too_long():
    splitter = LineSplitter(4)
    assert [splitter.feed(chunk) for chunk in (b"", b"abc", b"defgh", b"ijk")] == [[]] * 4
    assert (splitter.finish(), splitter.finish()) == ([b"abcde"], [])


def test_a_path_is_not_a_log():
    with pytest.raises(TypeError, match="not its path"):
        list(read_log(EXAMPLES / "session.jsonl"))


@pytest.mark.parametrize("convert", [str, str.encode])
def test_lines_that_end_in_cr_alone_are_named(convert):
    cr_result, other = read_log(convert(f"{VALID_LINE}\r{VALID_LINE}\n{{oops"))
    assert "not in CR alone" in cr_result.issues[0].message
    assert "CR" not in other.issues[0].message


def test_a_refused_event_keeps_what_can_be_read_of_it():
    line = json.dumps(make_delta_event(7, sessionId="", protocolVersion="7"))
    [result] = read_log(line)
    assert (result.session_id, result.event_type) == (None, "content.delta")
    assert "speaks" not in str(result.issues)
    [other] = read_log(line, ap.AgentRequest)
    assert other.event_type is None
