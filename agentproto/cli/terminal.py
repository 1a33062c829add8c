"""Writing to stdout and stderr, with no silent short writes and no unescaped control characters."""

import io
import os
import re
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Final, TextIO

from .errors import CommandError

# Control characters except tab, line separators, bidirectional controls and lone surrogates.
_UNSAFE_CHARACTER_PATTERN: Final = (
    r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ANSI_CODES: Final = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


@contextmanager
def ensure_complete_output() -> Generator[None]:
    """Set stdout to UTF-8 for the block, and raise `OSError` unless all its output is written."""
    original_stdout = sys.stdout
    if not original_stdout:
        raise OSError("standard output is closed")
    if isinstance(original_stdout, io.TextIOWrapper):
        original_stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        if isinstance(original_stdout.buffer, io.FileIO):
            # Under `python -u`, the remainder of a short write would be dropped silently.
            buffer = io.BufferedWriter(io.FileIO(original_stdout.fileno(), "w", closefd=False))
            sys.stdout = io.TextIOWrapper(buffer, original_stdout.encoding, original_stdout.errors)
    try:
        yield
    finally:
        active_stdout = sys.stdout
        sys.stdout = original_stdout
        _flush_or_discard(active_stdout)


def escape_control_characters(text: str) -> str:
    """Replace each control character in `text`, including line breaks, with its Python escape."""
    if text.isprintable():
        return text
    return re.sub(_UNSAFE_CHARACTER_PATTERN, lambda match: ascii(match[0])[1:-1], text)


def is_color_enabled() -> bool:
    """Return whether stdout is a terminal on which color is not disabled."""
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def apply_style(text: str, style: str) -> str:
    """Wrap the already escaped `text` in the ANSI codes of `style`, unless either is empty."""
    return f"\x1b[{_ANSI_CODES[style]}m{text}\x1b[0m" if style and text else text


def print_line(text: str, style: str = "") -> None:
    """Print `text` as one escaped line, in `style` if color is enabled."""
    line = escape_control_characters(text)
    print(apply_style(line, style) if is_color_enabled() else line)


def print_indented(text: str | None, style: str = "") -> None:
    """Print each line of `text` indented, so that none can be mistaken for a heading."""
    if text and text.strip():
        for line in text.replace("\r\n", "\n").strip("\n").split("\n"):
            print_line(f"    {line}".rstrip(" "), style)


def write_data(text: str) -> None:
    """Write `text` to stdout as UTF-8 with LF line endings, whatever the platform's default.

    Control characters are escaped only on a terminal. Raise `CommandError` for a lone surrogate.
    """
    if sys.stdout.isatty():
        text = "\n".join(map(escape_control_characters, text.split("\n")))
    try:
        sys.stdout.buffer.write(text.encode())
    except UnicodeEncodeError:
        raise CommandError("the text has a lone surrogate, which UTF-8 cannot encode") from None


def print_error(text: str) -> None:
    """Flush stdout, then print `text` as one escaped line on stderr."""
    sys.stdout.flush()
    _write_stderr_line(text)


def print_fatal_error(reason: str) -> None:
    """Print the `reason` that the command could not run, if stderr is still writable."""
    with suppress(OSError):
        _write_stderr_line(f"agentproto: {reason}")


def _write_stderr_line(text: str) -> None:
    if not sys.stderr:  # `print(file=None)` would write the line to stdout.
        raise OSError("standard error is closed")
    try:
        print(escape_control_characters(text), file=sys.stderr)
    finally:
        _flush_or_discard(sys.stderr)


def _flush_or_discard(stream: TextIO) -> None:
    """Flush `stream`. On an `OSError`, redirect it to the null device and re-raise."""
    try:
        stream.flush()
    except OSError:
        # Python would otherwise flush again at exit, print a traceback and change the exit status.
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), stream.fileno())
        raise
