"""Distinguishing an Anthropic Messages stream from an Invoke stream, which has the same events."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from ..invoke import MAX_TURN_VALUES, InvokeEvent
from ..invoke.reader import iter_chunks
from ..kit import AgentProtocolValidationError, safe_parse
from ..kit.internal import check_value_count, decode_json
from ..sse import Decoder, FrameTooLargeError


def is_anthropic_stream(source: BinaryIO, *, can_read_ahead: bool) -> bool:
    """Return whether the first event in `source`, other than a ping, has Anthropic's form.

    An Invoke agent may forward Anthropic's `message_start` unchanged. With `can_read_ahead`, a
    later event that only Invoke has therefore makes the result False.
    """
    raw_events = _iter_raw_events(source)
    match next(raw_events, None):
        case {"type": "message_start", "message": {"stop_reason": _}}:
            return not (can_read_ahead and any(map(_is_unique_to_invoke, raw_events)))
        case {"type": "error", "error": {"type": _}} as raw_event:
            return not _is_unique_to_invoke(raw_event)
        case _:
            return False


def _is_unique_to_invoke(raw_event: object) -> bool:
    match raw_event:
        case {"type": "content_block_start", "content_block": {"type": "tool_result"}}:
            return True
        case {"type": "message_delta", "delta": {"stop_reason": "error"}}:
            return True
        case {"type": "error"}:  # Anthropic's errors have none of Invoke's codes.
            return safe_parse(InvokeEvent, raw_event).success
        case _:
            return False


def _iter_raw_events(source: BinaryIO) -> Iterator[object]:
    """Yield the decoded JSON of each event in `source` except pings, up to any invalid frame."""
    decoder = Decoder()
    with suppress(FrameTooLargeError, AgentProtocolValidationError):  # The reader reports these.
        for chunk in iter_chunks(source):
            for frame in decoder.iter_feed(chunk):
                if not frame.data:
                    continue
                check_value_count(frame.data, MAX_TURN_VALUES)
                match decode_json(frame.data):
                    case {"type": "ping"}:
                        pass
                    case raw_event:
                        yield raw_event
