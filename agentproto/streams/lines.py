"""Splitting of a log into lines, in bounded memory. Only a line feed ends a line."""

import io
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from typing import Any, Final

# This exceeds the size of the largest turn input with every character escaped.
MAX_LINE_LENGTH: Final = 8 * 2**20
_READ_SIZE_BYTES: Final = 2**16

type Line = str | bytes
type Log = str | bytes | bytearray | Iterable[Line]


class LineSplitter:
    """Splits chunks of bytes into lines.

    At most `max_length + 1` bytes are buffered between chunks, so a longer line may be truncated.
    The extra byte lets the caller detect that the line exceeded `max_length`.
    """

    def __init__(self, max_length: int = MAX_LINE_LENGTH) -> None:
        self._limit = max_length
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the lines that `chunk` completes, and buffer the remainder."""
        lines = io.BytesIO(chunk).readlines()
        remainder = b""
        if lines and not lines[-1].endswith(b"\n"):
            remainder = lines.pop()
        if lines:
            self._append_to_buffer(lines[0])
            lines[0] = self._drain_buffer()
        self._append_to_buffer(remainder)
        return lines

    def finish(self) -> list[bytes]:
        """Return the unterminated last line in a list, which is empty if there is no such line."""
        line = self._drain_buffer()
        return [line] if line else []

    def _append_to_buffer(self, data: bytes) -> None:
        self._unfinished += data[: self._limit + 1 - len(self._unfinished)]

    def _drain_buffer(self) -> bytes:
        line = bytes(self._unfinished)
        self._unfinished = bytearray()
        return line


def split_lines(log: Log, max_length: int = MAX_LINE_LENGTH) -> Iterator[Line]:
    """Lazily yield the lines of `log`: a file, a complete text or an iterable of lines.

    A line of a file or text is truncated to `max_length + 1`. Raise `TypeError` if `log` is a path.
    """
    if hasattr(log, "__fspath__"):
        raise TypeError('expected a log, not its path; open the file with mode "rb"')
    if isinstance(log, str):
        log = io.StringIO(log, newline="\n")
    elif isinstance(log, (bytes, bytearray)):
        log = io.BytesIO(log)
    readline = getattr(log, "readline", None)
    if readline is None:
        yield from log
        return
    while line := readline(max_length + 1):
        yield line
        # Discard the remainder of an overlong line.
        while len(line) > max_length and line[-1] not in ("\n", ord("\n")):
            line = readline(max_length + 1)


async def asplit_lines(
    source: AsyncIterable[Line], max_length: int = MAX_LINE_LENGTH
) -> AsyncIterator[Line]:
    """Yield the lines of `source`, in which `bytes` is a chunk of any size and `str` is a line."""
    # Iterating over a stream of asyncio or aiohttp would raise at the first line above 64 KB.
    if hasattr(source, "at_eof"):
        source = _read_chunks(source)
    splitter = LineSplitter(max_length)
    async for chunk in source:
        if isinstance(chunk, str):
            yield chunk
        else:
            for line in splitter.feed(chunk):
                yield line
    for line in splitter.finish():
        yield line


async def _read_chunks(stream: Any) -> AsyncIterator[bytes]:
    while chunk := await stream.read(_READ_SIZE_BYTES):
        yield chunk


def is_blank(line: Line) -> bool:
    """Return whether `line` contains only whitespace and at most a byte order mark."""
    if isinstance(line, str):
        return line.strip() in ("", "\ufeff")
    return line.strip() in (b"", b"\xef\xbb\xbf")


def strip_nul_padding(line: Line) -> Line | None:
    """Return the part of `line` after its last NUL byte, or None if it has no NUL byte.

    A crash can leave NUL padding in a file, and the restarted host appends directly after it.
    """
    _, padding, suffix = line.rpartition("\0") if isinstance(line, str) else line.rpartition(b"\0")
    return suffix if padding else None
