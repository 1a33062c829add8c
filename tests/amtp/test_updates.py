import pytest

from agentproto import amtp, parse, to_dict

from .support import catch_error

STREAM = (
    b': connected\r\n\r\ndata: {"type": "completed",\rdata: "data": {}, "timestamp": "t"}\r\r'
    b'event: own\nid: 7\nretry: 50\ndata: {"\xc3\xa9": 1}\n\nretry: 9\n'
)


@pytest.mark.parametrize("size", [1, 7, len(STREAM)])
def test_reading_however_the_bytes_are_cut(size):
    first, second = amtp.read_events(
        STREAM[offset : offset + size] for offset in range(0, len(STREAM), size)
    )
    assert (first.event, first.id, first.retry) == ("message", None, None)
    assert parse(amtp.StreamUpdate, first.data).type == "completed"
    assert to_dict(second) == {"event": "own", "data": {"é": 1}, "id": "7", "retry": 50}


@pytest.mark.parametrize(
    "data", [b"[]", b"secret", b'{"a": "\xff"}', b'{"a": "%b"}' % (b"x" * 2**20)], ids=len
)
def test_events_before_a_bad_one_are_delivered(data):
    events = amtp.read_events([b"data: {}\n\ndata: %b\n\n" % data])
    assert next(events).data == {}
    error = catch_error(next, events)
    assert "line 3" in error.message
    assert "secret" not in repr(error)


@pytest.mark.parametrize("tail", [b"data: {}\n", b"data: {", b"event: own\n", b"da"])
def test_a_stream_that_ends_inside_an_event_says_so(tail):
    events = amtp.read_events([b"data: {}\n\n" + tail])
    assert next(events).data == {}
    assert "ended inside" in catch_error(next, events).message


def test_writing():
    event = amtp.ServerSentEvent(event="own", data={"a": "\r\n\ndata: {}"}, id="1", retry=5)
    assert list(amtp.read_events([amtp.write_event(event)])) == [event]
    assert amtp.write_event(amtp.ServerSentEvent(data={})) == b"data: {}\n\n"
    for bad in ({"event": "a\nb"}, {"id": "a\r"}, {"retry": 0.5}):
        assert next(iter(bad)) in catch_error(amtp.write_event, to_dict(event) | bad).message


def test_a_chunk_that_is_not_bytes_is_named():
    with pytest.raises(TypeError, match="bytes"):
        list(amtp.read_events(["retry: 1\n"]))
