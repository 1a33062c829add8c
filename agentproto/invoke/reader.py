"""Reading a turn from the bytes of a response body, synchronously or asynchronously."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from io import BufferedIOBase, BytesIO
from typing import Final

from ..kit import AgentProtocolValidationError, parse_json
from ..kit.internal import check_value_count
from ..sse import MAX_FRAME_BYTES, Decoder, Frame, FrameTooLargeError
from .accumulator import Accumulator
from .events import InvokeEvent
from .limits import MAX_TURN_VALUES
from .message import InvokeStreamError, Message

type Chunks = Iterable[bytes] | bytes

_READ_SIZE_BYTES: Final = 2**16
# The allowance for an event's own fields, in addition to the values of its tool input or result.
_MAX_ENVELOPE_VALUES: Final = 100


class Reader:
    """A reader for one turn. Use `read` or `aread`, or call `feed` with bytes and then `finish`.

    `turn` accumulates the events, `fault` is the error once the turn has failed, and `decoder` is
    the SSE decoder.

    Two callbacks let a linter see what the reader ignores. `on_ignored` is called with the number
    of each line that SSE ignores. `on_frame` is called with each frame and the event parsed from
    it, before the order rules are applied.
    """

    def __init__(
        self,
        *,
        max_frame_bytes: int = MAX_FRAME_BYTES,
        on_ignored: Callable[[int], object] | None = None,
        on_frame: Callable[[Frame, InvokeEvent], object] | None = None,
    ) -> None:
        self.turn = Accumulator()
        self.fault: InvokeStreamError | None = None
        self.decoder = Decoder(
            max_frame_bytes=max_frame_bytes, errors="surrogateescape", on_ignored=on_ignored
        )
        self._on_frame = on_frame
        self._has_frames = False

    def read(self, chunks: Chunks) -> Iterator[InvokeEvent]:
        """Yield each event in `chunks` as it arrives.

        Raise `InvokeStreamError` unless the turn finishes. If iterating over `chunks` raises, the
        stream ends there, and that exception is the cause of any `cut_off` error.
        """
        source = iter_chunks(chunks)
        source_error = None
        while not self.fault:
            try:
                chunk = next(source)
            except StopIteration:
                break
            except Exception as error:
                source_error = error
                break
            yield from self.feed(chunk)
        self.finish(source_error)

    async def aread(self, chunks: AsyncIterable[bytes]) -> AsyncIterator[InvokeEvent]:
        """Yield each event in the async iterable `chunks`, as `read` does."""
        source = aiter(chunks)
        source_error = None
        while not self.fault:
            try:
                chunk = await anext(source)
            except StopAsyncIteration:
                break
            except Exception as error:
                source_error = error
                break
            for event in self.feed(chunk):
                yield event
        self.finish(source_error)

    def feed(self, chunk: bytes) -> list[InvokeEvent]:
        """Return the events that `chunk` completes.

        If the turn fails, return the events before the failure and set `fault`. Raise `fault` if
        it is already set.
        """
        if self.fault:
            raise self.fault
        events: list[InvokeEvent] = []
        line_number = 0
        try:
            for frame in self.decoder.iter_feed(chunk):
                data = frame.data
                if not data:
                    continue
                self._has_frames = True
                line_number = frame.line
                if not data.isascii():
                    self._check_encoding(data)
                if len(data) > MAX_TURN_VALUES:  # Decoding such a frame could take a gigabyte.
                    check_value_count(data, MAX_TURN_VALUES + _MAX_ENVELOPE_VALUES)
                self._process_frame(frame, events)
            return events
        except FrameTooLargeError as error:
            stream_error = self.turn.make_limit_error(f"a frame of at most {error.limit} bytes")
            line_number = error.line
        except AgentProtocolValidationError as error:
            stream_error = self.turn.make_error("bad_event", "the event is not valid", error.issues)
        except InvokeStreamError as error:
            stream_error = error
        self._record_failure(stream_error, line_number)
        return events

    def finish(self, cause: Exception | None = None) -> Message:
        """End the stream, and return the message. `cause` is the exception that ended it, if any.

        Raise `InvokeStreamError` unless the turn finished.
        """
        if self.fault:
            raise self.fault
        try:
            return self.turn.finish()
        except InvokeStreamError as error:
            explanation = self._explain_truncation(cause)
            message = f"{error.message}: {explanation}" if explanation else error.message
            stream_error = InvokeStreamError("cut_off", message, error.partial)
        self._record_failure(stream_error, self.decoder.lines or None)
        raise stream_error from cause

    def _process_frame(self, frame: Frame, events: list[InvokeEvent]) -> None:
        """Parse `frame`, and append its event to `events`. Subclasses parse other formats."""
        event = parse_json(InvokeEvent, frame.data)
        if self._on_frame is not None:
            self._on_frame(frame, event)
        self._accept_event(event, events)

    def _accept_event(self, event: InvokeEvent, events: list[InvokeEvent]) -> None:
        """Add `event` to the turn and to `events`. Raise `InvokeStreamError` if the turn fails."""
        self.turn.feed(event)
        if self.turn.error:
            self.turn.finish()  # Raises the agent's error.
        events.append(event)

    def _record_failure(self, stream_error: InvokeStreamError, line_number: int | None) -> None:
        stream_error.line = line_number
        stream_error.__context__ = None  # A chained exception could expose the peer's data.
        self.fault = stream_error

    def _check_encoding(self, data: str) -> None:
        """Raise `InvokeStreamError` if `data` has a byte order mark or was not valid UTF-8."""
        if data[0] == "\ufeff":  # `parse_json` would skip the byte order mark.
            raise self.turn.make_error("bad_event", "the data starts with a byte order mark")
        try:
            data.encode()  # The decoder replaced each invalid byte with a lone surrogate.
        except UnicodeEncodeError as error:
            message = f"the data is not UTF-8 at character {error.start + 1}"
            raise self.turn.make_error("bad_event", message) from None

    def _explain_truncation(self, cause: Exception | None) -> str | None:
        """Return the likely reason that the stream ended early, if one is known."""
        if cause is not None:
            return f"reading it raised {type(cause).__name__}"
        if not self._has_frames and (self.decoder.lines or self.decoder.unfinished):
            return (
                "it has no complete event; expected UTF-8 (not UTF-16) text in which"
                " a blank line follows each data: line"
            )
        if self.decoder.unfinished:
            return "its last frame lacks the final blank line, and is discarded"
        return None


def iter_chunks(chunks: Chunks) -> Iterator[bytes]:
    """Iterate over `chunks`. A complete body is split, so that reading can stop at an error."""
    if isinstance(chunks, (bytes, bytearray)):
        chunks = BytesIO(chunks)
    if isinstance(chunks, BufferedIOBase):
        # Iterating over a file would buffer a line of any length, and block at a bare CR.
        return iter(partial(chunks.read1, _READ_SIZE_BYTES), b"")
    return iter(chunks)


def read_message(chunks: Chunks) -> Message:
    """Read one turn from `chunks`, and return its message.

    Raise `InvokeStreamError` unless the turn finishes.
    """
    reader = Reader()
    for _ in reader.read(chunks):
        pass
    return reader.finish()


async def aread_message(chunks: AsyncIterable[bytes]) -> Message:
    """Read one turn from the async iterable `chunks`, as `read_message` does."""
    reader = Reader()
    async for _ in reader.aread(chunks):
        pass
    return reader.finish()
