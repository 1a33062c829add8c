"""Opening an input file or a live pipe, with transparent decompression."""

import io
import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from itertools import chain, tee
from typing import Any, BinaryIO, Final
lazy import gzip
lazy import zlib
lazy from compression import zstd

from ..kit.internal import MAX_CHARACTERS
from .errors import CommandError
from .text import format_filename

_CHUNK_BYTES: Final = 2**16
_MAGIC_PATTERNS_BY_COMPRESSION: Final = {
    "gzip": rb"\x1f\x8b",
    # The second pattern is a skippable frame, which pzstd writes first.
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "lz4": rb"\x04\x22\x4d\x18",
    "xz": rb"\xfd7zXZ\0",
    "zip": rb"PK\x03\x04",
}


@contextmanager
def open_input(filename: str) -> Generator[BinaryIO]:
    """Open `filename`, or stdin for `-`, and decompress it if it is gzip or Zstandard data.

    Every failure to open, read or decompress the file raises `CommandError`.
    """
    with closing(_read_file(filename)) as chunks:
        first_chunk = next(chunks, b"")
        source = _open_chunks(chain([first_chunk], chunks))
        for compression, magic_pattern in _MAGIC_PATTERNS_BY_COMPRESSION.items():
            if re.match(magic_pattern, first_chunk):
                source = _open_chunks(_decompress(source, compression, format_filename(filename)))
        yield source


def peek[T](source: BinaryIO, inspect: Callable[[BinaryIO], T]) -> tuple[T, BinaryIO]:
    """Call `inspect` on the start of `source`, which need not be seekable.

    Return the result, and a file that replaces `source` and starts at the same position.
    """
    peeked_chunks, all_chunks = tee(_iter_chunks(source))
    # Closing releases `peeked_chunks`, for which `tee` would otherwise buffer the entire file.
    with closing(_limit_size(peeked_chunks)) as prefix_chunks:
        return inspect(_open_chunks(prefix_chunks)), _open_chunks(all_chunks)


def _limit_size(chunks: Iterator[bytes]) -> Generator[bytes]:
    """Yield `chunks` until their total size exceeds `MAX_CHARACTERS`."""
    total_size = 0
    for chunk in chunks:
        yield chunk
        total_size += len(chunk)
        if total_size > MAX_CHARACTERS:
            return


def _read_file(filename: str) -> Generator[bytes]:
    try:
        if filename != "-":
            with open(filename, "rb") as source:
                yield from _iter_chunks(source)
        elif sys.stdin:
            yield from _iter_chunks(sys.stdin.buffer)
        else:
            raise CommandError("standard input is closed")
    except OSError as error:
        raise CommandError(f"cannot read {format_filename(filename)}: {error.strerror}") from None


def _decompress(source: BinaryIO, compression: str, display_name: str) -> Iterator[bytes]:
    if compression not in ("gzip", "zstd"):
        raise CommandError(f"{display_name} is compressed with {compression}; decompress it first")
    is_gzip = compression == "gzip"
    corruption_errors = (gzip.BadGzipFile, zlib.error) if is_gzip else (zstd.ZstdError,)
    try:
        with gzip.open(source) if is_gzip else zstd.open(source) as decompressed_source:
            yield from _iter_chunks(decompressed_source)
    except (EOFError, *corruption_errors):
        cause = f"its {compression} data is corrupt or truncated"
        raise CommandError(f"cannot read {display_name}: {cause}") from None


def _iter_chunks(source: Any) -> Iterator[bytes]:
    """Iterate over `source` with `read1`, which returns as soon as a pipe has any data."""
    return iter(lambda: source.read1(_CHUNK_BYTES), b"")


def _open_chunks(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_ChunkStream(chunks), _CHUNK_BYTES)


class _ChunkStream(io.RawIOBase):
    """A raw stream over an iterator of chunks, for a `BufferedReader` to split into lines."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._unread_bytes = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        sys.stdout.flush()  # The read may block on a live pipe, so pending output is shown first.
        available_bytes = self._unread_bytes or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(available_bytes))
        buffer[:size] = available_bytes[:size]
        self._unread_bytes = available_bytes[size:]
        return size
