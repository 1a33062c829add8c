"""String helpers for the messages of every command."""


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or plural of `noun`: `1 file` or `2 files`."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def format_filename(filename: str) -> str:
    """Return `filename` as messages show it: `-` becomes `<stdin>`."""
    return "<stdin>" if filename == "-" else filename


def join_nonempty(*parts: str | None, separator: str = " ") -> str:
    """Join `parts` with `separator`, skipping those that are None or empty."""
    return separator.join(filter(None, parts))
