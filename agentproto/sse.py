"""Server-Sent Events framing (WHATWG HTML, "Interpreting an event stream"), with no I/O."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import Final, Literal, NamedTuple

__all__ = ["MAX_FRAME_BYTES", "Decoder", "Frame", "FrameTooLargeError", "encode"]

MAX_FRAME_BYTES: Final = 32 * 2**20
_MAX_RETRY_DIGITS: Final = 18
_CHUNK_TYPES: Final = (bytes, bytearray, memoryview)
# A large chunk is decoded in windows of this size, so an oversized frame is never copied in full.
_WINDOW_BYTES: Final = 2**16


class Frame(NamedTuple):
    """One dispatched event. `line` is the 1-based line number of its first `data` field."""

    event: str
    data: str
    id: str
    line: int


class FrameTooLargeError(ValueError):
    """A frame exceeded `limit` bytes on line number `line`.

    `frames` contains the frames that the same chunk completed before the oversized one.
    """

    def __init__(self, limit: int, line: int) -> None:
        super().__init__(limit, line)
        self.limit = limit
        self.line = line
        self.frames: tuple[Frame, ...] = ()

    def __str__(self) -> str:
        return f"line {self.line}: expected an SSE frame of at most {self.limit} bytes"


class Decoder:
    """An incremental decoder for one stream. The frames do not depend on chunk boundaries.

    `max_frame_bytes` limits the total size of a frame's lines, excluding line endings. `errors`
    is the UTF-8 error handler; the standard specifies `replace`. `on_ignored` is called with the
    number of each line that the standard says to ignore, except comments.

    The attribute `retry` is the stream's latest reconnection time in milliseconds, and `lines` is
    the number of complete lines decoded so far.
    """

    def __init__(
        self,
        *,
        max_frame_bytes: int = MAX_FRAME_BYTES,
        errors: Literal["replace", "surrogateescape"] = "replace",
        on_ignored: Callable[[int], object] | None = None,
    ) -> None:
        self.max_frame_bytes = max_frame_bytes
        self.errors = errors
        self.on_ignored = on_ignored
        self.retry: int | None = None
        self.lines = 0
        self._may_start_with_bom = True
        self._is_after_cr = False
        self._partial_line = bytearray()
        self._last_event_id = ""
        # The frame in progress.
        self._event_name = b""
        self._data: bytes | bytearray | None = None
        self._data_line_number = 0
        self._frame_size = 0

    @property
    def unfinished(self) -> bool:
        """Whether a frame is in progress, which would be discarded if the input ended here."""
        has_partial_field = bool(self._partial_line) and not self._partial_line.startswith(b":")
        return self._data is not None or bool(self._event_name) or has_partial_field

    def feed(self, chunk: bytes | bytearray | memoryview) -> list[Frame]:
        """Decode `chunk`, and return the frames that it completes.

        Raise `FrameTooLargeError` if a frame exceeds `max_frame_bytes`, and on every later call.
        """
        if not isinstance(chunk, _CHUNK_TYPES):
            raise _make_chunk_type_error(chunk)
        frames: list[Frame] = []
        offset = 0
        while self._frame_size + len(self._partial_line) <= self.max_frame_bytes:
            if offset >= len(chunk):
                return frames
            window = bytes(chunk[offset : offset + _WINDOW_BYTES])
            self._process_lines(self._split_lines(window), frames)
            offset += _WINDOW_BYTES
        error = FrameTooLargeError(self.max_frame_bytes, self.lines + 1)
        error.frames = tuple(frames)
        raise error

    def iter_feed(self, chunk: bytes | bytearray | memoryview) -> Iterator[Frame]:
        """Decode `chunk` lazily, and yield the frames that it completes.

        Raise `FrameTooLargeError` after yielding the frames that precede an oversized one.
        """
        if not isinstance(chunk, _CHUNK_TYPES):
            raise _make_chunk_type_error(chunk)
        try:
            # An empty chunk is fed too, so that an earlier error is raised again.
            for offset in range(0, len(chunk) or 1, _WINDOW_BYTES):
                yield from self.feed(chunk[offset : offset + _WINDOW_BYTES])
        except FrameTooLargeError as error:
            completed_frames = error.frames
            error.frames = ()
            yield from completed_frames
            raise

    def _split_lines(self, window: bytes) -> list[bytes]:
        """Return the lines that `window` completes, and buffer its unterminated last line."""
        if self._may_start_with_bom:
            window = bytes(self._partial_line) + window
            self._partial_line.clear()
            self._may_start_with_bom = len(window) < len(BOM_UTF8) and BOM_UTF8.startswith(window)
            window = window.removeprefix(BOM_UTF8)
        if self._is_after_cr:
            window = window.removeprefix(b"\n")
        self._is_after_cr = window.endswith(b"\r")
        # Unlike `str.splitlines`, `bytes.splitlines` splits only at CR, LF and CRLF.
        lines = window.splitlines()
        remainder = b""
        if lines and window[-1] not in b"\r\n":
            remainder = lines.pop()
        if lines and self._partial_line:
            lines[0] = b"".join((self._partial_line, lines[0]))
            self._partial_line.clear()
        self._partial_line += remainder
        return lines

    def _process_lines(self, lines: list[bytes], frames: list[Frame]) -> None:
        """Parse `lines` as fields, and append each completed frame to `frames`."""
        # The state is copied to locals, because this loop takes nearly all of the decoder's time.
        event_name = self._event_name
        data = self._data
        frame_size = self._frame_size
        line_count = self.lines
        max_frame_bytes = self.max_frame_bytes
        errors = self.errors
        new_tuple = tuple.__new__  # Bypasses the Python-level constructor of `Frame`.
        for line in lines:
            if line:
                frame_size += len(line)
                if frame_size > max_frame_bytes:
                    break
                name, _, value = line.partition(b":")
                if name == b"data":
                    if data is None:
                        data = value.removeprefix(b" ")
                        self._data_line_number = line_count + 1
                    else:
                        # One buffer, because a list of short lines takes ten times their size.
                        if not isinstance(data, bytearray):
                            data = bytearray(data)
                        data += b"\n" + value.removeprefix(b" ")
                elif name == b"event":
                    event_name = value.removeprefix(b" ")
                elif name:  # A line with an empty name is a comment.
                    self._process_other_field(name, value.removeprefix(b" "), line_count + 1)
            else:
                if data is not None:
                    event = event_name.decode("utf-8", errors) if event_name else "message"
                    text = data.decode("utf-8", errors)
                    fields = (event, text, self._last_event_id, self._data_line_number)
                    frames.append(new_tuple(Frame, fields))
                    data = None
                event_name = b""
                frame_size = 0
            line_count += 1
        self._event_name = event_name
        self._data = data
        self._frame_size = frame_size
        self.lines = line_count

    def _process_other_field(self, name: bytes, value: bytes, line_number: int) -> None:
        """Apply a valid `id` or `retry` field, and report any other field to `on_ignored`."""
        if name == b"id" and b"\0" not in value:
            self._last_event_id = value.decode("utf-8", self.errors)
        elif name == b"retry" and value.isdigit() and len(value) <= _MAX_RETRY_DIGITS:
            self.retry = int(value)
        elif self.on_ignored:
            self.on_ignored(line_number)


def _make_chunk_type_error(chunk: object) -> TypeError:
    return TypeError(f"expected a chunk of bytes, got {type(chunk).__name__}")


def encode(
    data: str, *, event: str | None = None, id: str | None = None, retry: int | None = None
) -> bytes:
    """Encode one frame. SSE cannot represent CR, so each CR or CRLF in `data` is decoded as LF.

    Raise `ValueError` for a value that would be decoded differently: a line break in `event` or
    `id`, NUL in `id`, a lone surrogate, or a `retry` that is not a count of milliseconds.
    """
    header = b""
    if event is not None:
        header += _encode_single_line_field("event", event)
    if id is not None:
        header += _encode_single_line_field("id", id)
        if "\0" in id:
            raise ValueError("id: expected no NUL, because a decoder would ignore the field")
    if retry is not None:
        if type(retry) is not int or not 0 <= retry < 10**_MAX_RETRY_DIGITS:
            raise ValueError(
                f"retry: expected milliseconds as a non-negative int of at most "
                f"{_MAX_RETRY_DIGITS} digits"
            )
        header += b"retry: %d\n" % retry
    body = _encode_utf8("data", data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return b"%bdata: %b\n\n" % (header, body.replace(b"\n", b"\ndata: "))


def _encode_single_line_field(field_name: str, text: str) -> bytes:
    value = _encode_utf8(field_name, text)
    if b"\n" in value or b"\r" in value:
        raise ValueError(f"{field_name}: expected one line, got a line break")
    return b"%b: %b\n" % (field_name.encode(), value)


def _encode_utf8(field_name: str, text: str) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"{field_name}: expected str, got {type(text).__name__}")
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        position = error.start + 1
    # Raised outside the handler, because a chained UnicodeEncodeError would expose `text`.
    raise ValueError(
        f"{field_name}: character {position} is a surrogate, which UTF-8 cannot encode"
    )
