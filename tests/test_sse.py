import base64
import copy
import pickle
import re
import tracemalloc
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentproto.sse import Decoder, Frame, FrameTooLargeError, encode

from .support import format_case_id, load_cases

FRAGMENTS = [
    b"data", b"data: ", b"event:", b"id: ", b"retry:", b":", b" ", b"\n", b"\n\n", b"\r", b"\r\n",
    b"\0", b"7", b"x", b"\xef\xbb\xbf", b"\xef", b"\xe2\x80\xa8", b"\xf0\x9f", b"\x85", b"\x0b",
]  # fmt: skip
streams = st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(b"".join)


def split_stream(stream, offsets):
    return [stream[a:b] for a, b in pairwise([0, *sorted(offsets), len(stream)])]


def iter_chunkings(stream):
    yield [stream]
    yield split_stream(stream, range(len(stream)))
    for offset in range(len(stream)):
        yield split_stream(stream, [offset])


def decode_chunks(chunks, **options):
    """Return the frames of `chunks`, and the error or the decoder's public state."""
    decoder = Decoder(**options)
    frames = []
    try:
        for chunk in chunks:
            frames += decoder.feed(chunk)
    except FrameTooLargeError as error:
        return [*frames, *error.frames], str(error)
    return frames, (decoder.retry, decoder.unfinished, decoder.lines)


def decode_per_standard(stream):
    """Decode the complete `stream` by following the standard's steps literally."""
    text = stream.decode("utf-8", "replace").removeprefix("\ufeff")
    frames = []
    data = event = last_id = ""
    for line in re.split("\r\n|\r|\n", text)[:-1]:
        name, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            frames += [(event or "message", data[:-1], last_id)] if data else []
            data = event = ""
        data += value + "\n" if name == "data" else ""
        event = value if name == "event" else event
        last_id = value if name == "id" and "\0" not in value else last_id
    return frames


@pytest.mark.parametrize("case", load_cases("invoke/sse.jsonl"), ids=format_case_id)
def test_conformance(case):
    expected = [
        (raw_event["event"], raw_event["data"], raw_event["id"]) for raw_event in case["events"]
    ]
    for chunks in iter_chunkings(base64.b64decode(case["bytes_b64"])):
        assert [frame[:3] for frame in decode_chunks(chunks)[0]] == expected


@given(streams)
def test_agrees_with_the_standard(stream):
    assert [frame[:3] for frame in decode_chunks([stream])[0]] == decode_per_standard(stream)


@given(streams, st.integers(3, 40))
def test_cuts_change_nothing_even_at_the_limit(stream, limit):
    expected = decode_chunks([stream], max_frame_bytes=limit)
    for chunks in iter_chunkings(stream):
        assert decode_chunks(chunks, max_frame_bytes=limit) == expected


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_a_chunk_of_many_windows(kind):
    frames = Decoder().feed(kind("data: é\r\n\r\n".encode() * 70_000))
    assert frames == [Frame("message", "é", "", line) for line in range(1, 140_000, 2)]


def test_text_is_not_a_chunk():
    with pytest.raises(TypeError, match="bytes, got str"):
        Decoder().feed("data: x\n\n")


def test_iter_feed_names_the_type_of_an_invalid_chunk():
    with pytest.raises(TypeError, match="expected a chunk of bytes, got int"):
        list(Decoder().iter_feed(100))


def test_a_frame_knows_its_first_data_line():
    frames = Decoder().feed(b": hi\r\nevent: a\rdata: 1\ndata: 2\n\n\ndata: 3\n\n")
    assert [frame.line for frame in frames] == [3, 7]


@pytest.mark.parametrize("value", [b"", b"-1", b"1.5", b" 1", "٣".encode(), b"9" * 5000], ids=len)
def test_a_bad_retry_leaves_the_last_good_one(value):
    decoder = Decoder()
    assert decoder.retry is None
    assert decoder.feed(b"retry: 250\nretry: " + value + b"\n") == []
    assert decoder.retry == 250


@pytest.mark.parametrize(
    ("stream", "unfinished"),
    [
        (b"", False),
        (b"\xef\xbb\xbf", False),
        (b"data: x\n\n", False),
        (b"data: x\n\n: bye\n: bye", False),
        (b"data: x\n", True),
        (b"event: x\n", True),
        (b"da", True),
    ],
)
def test_unfinished(stream, unfinished):
    decoder = Decoder()
    decoder.feed(stream)
    assert decoder.unfinished is unfinished


def test_bad_bytes_are_replaced_unless_the_caller_wants_them():
    stream = b"event: \xff\nid: \xff\ndata: \xff\n\n"
    assert Decoder().feed(stream)[0][:3] == ("\ufffd",) * 3
    assert Decoder(errors="surrogateescape").feed(stream)[0][:3] == ("\udcff",) * 3


def test_ignored_lines_are_reported_but_not_comments():
    stream = b": hi\n data: a\nid: 1\nData: b\nretry: 5\nretry: x\nid: \0\n \ndata: c\n\n"
    for chunks in iter_chunkings(stream):
        ignored = []
        assert [frame.data for frame in decode_chunks(chunks, on_ignored=ignored.append)[0]] == [
            "c"
        ]
        assert ignored == [2, 4, 6, 7, 8]


def test_the_limit_is_inclusive_and_per_frame():
    assert len(Decoder(max_frame_bytes=10).feed(b"data: 1234\r\n\r\n" * 3)) == 3
    for stream in (b"data: 12345", b"data:1\ndata:2\n", b":2345678901\n"):
        with pytest.raises(FrameTooLargeError):
            Decoder(max_frame_bytes=10).feed(stream)


def test_frames_before_an_oversize_one_arrive_and_none_after():
    decoder = Decoder(max_frame_bytes=10)
    frames = decoder.iter_feed(b"data: a\n\ndata: far too long\n\ndata: b\n\n")
    assert next(frames).data == "a"
    with pytest.raises(FrameTooLargeError, match=r"line 3: .* at most 10 bytes"):
        next(frames)
    with pytest.raises(FrameTooLargeError, match="line 3"):
        decoder.feed(b"\n\ndata: c\n\n")


def test_a_large_chunk_is_decoded_only_as_far_as_it_is_wanted():
    decoder = Decoder()
    frames = decoder.iter_feed(b"data: x\n\n" * 100_000)
    assert next(frames).line == 1 and decoder.lines < 20_000
    assert len(list(frames)) == 99_999


def test_an_oversize_chunk_is_not_copied():
    chunk = b"data: " + b"x" * 20_000_000
    tracemalloc.start()
    try:
        with pytest.raises(FrameTooLargeError):
            Decoder(max_frame_bytes=100_000).feed(chunk)
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


def test_the_error_pickles_and_copies_without_the_oversize_frame():
    with pytest.raises(FrameTooLargeError) as caught:
        Decoder(max_frame_bytes=10).feed(b"data: a\n\ndata: a secret")
    pickled = pickle.dumps(caught.value)
    assert b"secret" not in pickled
    for error_copy in (pickle.loads(pickled), copy.deepcopy(caught.value)):
        assert (error_copy.limit, error_copy.line, error_copy.frames) == (
            10,
            3,
            caught.value.frames,
        )


def test_encode():
    assert encode("") == b"data: \n\n"
    assert encode("a\nb", event="e", id="", retry=0) == (
        b"event: e\nid: \nretry: 0\ndata: a\ndata: b\n\n"
    )


@given(streams.map(lambda stream: stream.decode(errors="replace")))
def test_no_text_forges_a_field_or_frame(text):
    name = re.sub("[\r\n\0]", "", text)
    frames, (retry, unfinished, _) = decode_chunks([encode(text, event=name, id=name)])
    assert frames == [(name or "message", re.sub("\r\n?", "\n", text), name, 3)]
    assert (retry, unfinished) == (None, False)


@pytest.mark.parametrize(
    "fields",
    [
        {"event": "secret\ndata: b"},
        {"event": "secret\r"},
        {"id": "secret\n"},
        {"id": "secret\0"},
        {"data": "secret\ud800"},
        {"retry": -1},
        {"retry": True},
        {"retry": "1\ndata: secret"},
    ],
    ids=ascii,
)
def test_encode_refuses_what_would_be_misread(fields):
    with pytest.raises(ValueError, match=f"^{next(iter(fields))}: ") as caught:
        encode(**{"data": "x"} | fields)
    assert "secret" not in repr(caught.value)
    assert caught.value.__context__ is None


def test_encode_names_the_field_and_place_at_fault():
    with pytest.raises(TypeError, match="data: expected str, got bytes"):
        encode(b"a")
    with pytest.raises(ValueError, match="id: character 2 is a surrogate"):
        encode("", id="a\ud800")


def test_an_empty_chunk_does_not_hide_an_oversize_frame():
    decoder = Decoder(max_frame_bytes=1)
    for chunk in (b"data", b""):
        with pytest.raises(FrameTooLargeError):
            list(decoder.iter_feed(chunk))
