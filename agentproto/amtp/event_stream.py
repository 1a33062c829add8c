"""Stream updates: Server-Sent Events whose data is a JSON object."""

from collections.abc import Iterable, Iterator
from typing import cast

from .. import sse
from ..kit import JsonObject, safe_parse_json, to_json
from .arguments import MAX_BODY_BYTES, WireDict, WireObject, ensure_model, make_request_error
from .errors import AMTPError
from .messages import ServerSentEvent


def read_events(
    chunks: Iterable[bytes | bytearray], *, max_bytes: int = MAX_BODY_BYTES
) -> Iterator[ServerSentEvent]:
    """Yield each event in `chunks` as soon as it is complete.

    An event's `id` and `retry` are the last that the stream has set so far.

    Raise `AMTPError` at the first event that is invalid or exceeds `max_bytes`, and if the stream
    ends inside an event.
    """
    decoder = sse.Decoder(max_frame_bytes=max_bytes, errors="surrogateescape")
    try:
        for chunk in chunks:
            # `retry` is state of the decoder, so a chunk that sets it is fed line by line.
            # Otherwise an event would get the value that follows it in the same chunk.
            has_retry = type(chunk) in (bytes, bytearray) and b"retry" in chunk
            segments = chunk.splitlines(keepends=True) if has_retry else (chunk,)
            for segment in segments:
                for frame in decoder.iter_feed(segment):
                    yield decode_event(frame, retry=decoder.retry)
        if not decoder.unfinished:
            return
        message = "the stream ended inside an event"
    except sse.FrameTooLargeError as error:
        message = str(error)
    raise AMTPError("INVALID_REQUEST", message)


def decode_event(frame: sse.Frame, *, retry: int | None = None) -> ServerSentEvent:
    """Return the event in `frame`, for callers that feed an `sse.Decoder` themselves.

    `retry` is the decoder's current value. Raise `AMTPError` if the data is not a JSON object.
    """
    # The data is parsed as bytes, so that the parser rejects bytes that were not UTF-8.
    result = safe_parse_json(JsonObject, frame.data.encode(errors="surrogatepass"))
    if not result:
        raise make_request_error(f"event data at line {frame.line}", result.issues)
    wire_event: WireDict = {"event": frame.event, "data": result.data}
    if frame.id:
        wire_event["id"] = frame.id
    if retry is not None:
        wire_event["retry"] = retry
    return ensure_model(ServerSentEvent, wire_event)


def write_event(event: ServerSentEvent | WireObject) -> bytes:
    """Encode `event` as one frame.

    Raise `AMTPError` if SSE cannot represent its `event`, `id` or `retry`.
    """
    event = ensure_model(ServerSentEvent, event)
    name = None if event.event == "message" else event.event
    retry = cast("int | None", event.retry)  # The encoder rejects a float.
    try:
        return sse.encode(to_json(event.data), event=name, id=event.id, retry=retry)
    except ValueError as error:
        message = str(error)
    raise AMTPError("SERVER_ERROR", message)
