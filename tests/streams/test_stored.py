"""Stream objects that 0.3.0 pickled still load, and continue from their stored state."""

import pickle

import pytest

import agentproto as ap
from agentproto.streams import StreamOrderError, TurnWriter

from ..support import FIXTURES

STORED_DIRECTORY = FIXTURES / "stored" / "streams-0.3.0"


def load_pickle(name):
    return pickle.loads((STORED_DIRECTORY / f"{name}.pickle").read_bytes())


def get_event_types(events):
    return [event.type for event in events]


@pytest.mark.parametrize(
    ("state", "is_open"),
    [
        ("not_started", False),
        ("running", True),
        ("blocked", True),
        ("waiting", True),
        ("completed", False),
    ],
)
def test_writer_keeps_its_turn_state(state, is_open):
    writer = load_pickle("writers")[state]
    assert writer.is_open is is_open
    if is_open:
        writer.complete()
    assert not writer.is_open
    next_writer = writer.next_turn("u")
    next_writer.start()
    assert next_writer.is_open


def test_running_writer_keeps_its_overflow_changes():
    events = load_pickle("writers")["running"].finish("e")
    assert [event.payload.item_id for event in events] == ["e", "e#2", "e#2"]


@pytest.mark.parametrize("repickle", [False, True])
def test_blocked_writer_emits_the_missing_wait(repickle):
    writer = load_pickle("writers")["blocked"]
    if repickle:
        writer = pickle.loads(pickle.dumps(writer))
    assert [event.payload.state for event in writer.resume()] == ["waiting_for_request", "running"]
    assert writer.request is None


def test_waiting_writer_keeps_its_requests():
    writer = load_pickle("writers")["waiting"]
    assert writer.request.request_id == "r1"
    expected_types = ["turn.state_changed", "request.opened", "turn.state_changed"]
    assert get_event_types(writer.resume()) == expected_types
    assert writer.request.request_id == "r2"
    with pytest.raises(StreamOrderError, match="request-id-reused"):
        writer.ask_approval("r1", "May I?", title="Go")


def test_checker_keeps_its_turn_state():
    checkers = load_pickle("checkers")
    assert checkers["blocked"].finish().rule == "turn-unfinished"
    assert checkers["waiting"].finish() is None


def test_transcript_accepts_more_events():
    transcript = load_pickle("transcript")
    writer = TurnWriter("s", "t")
    writer.start()
    transcript.add(*writer.text("m", "!"))
    [turn] = transcript.turns
    assert turn.answer == "Hello!"


def test_log_reader_keeps_its_partial_line():
    [event] = TurnWriter("s", "t").start()
    [result] = load_pickle("reader").feed(ap.to_json(event).encode()[20:] + b"\n")
    assert result.line == 2
    assert result.data.type == "turn.started"


def test_order_error_resolves_in_the_module_of_0_2_0():
    assert pickle.loads(b"cagentproto.streams.writer\nStreamOrderError\n.") is StreamOrderError
