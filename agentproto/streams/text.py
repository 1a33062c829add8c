"""Splitting and truncation of text to V6's length limits, which count UTF-16 code units."""

from collections import Counter
from typing import Any

from ..foundation import AGENT_PROTOCOL_TEXT_MAX_LENGTH
from ..kit import parse
from ..kit.internal import JS_WHITESPACE, count_utf16_units


def chunk_agent_canonical_text(text: str) -> list[str]:
    """Split `text` greedily into chunks that each fit in one delta, keeping surrogate pairs."""
    if 2 * len(text) <= AGENT_PROTOCOL_TEXT_MAX_LENGTH:  # A character is at most two code units.
        return [text] if text else []
    chunks: list[str] = []
    start = 0
    while start < len(text):
        chunk = _slice_utf16(text, start, AGENT_PROTOCOL_TEXT_MAX_LENGTH)
        chunks.append(chunk)
        start += len(chunk)
    return chunks


def fit_text(text: str, limit: int) -> str:
    """Strip `text` and truncate it to `limit` UTF-16 code units, marking each omission with `…`.

    Up to half of `limit` goes to the last lines, because a traceback names its exception there.
    Raise `AgentProtocolValidationError` if `text` is not a string.
    """
    if type(text) is not str:
        text = parse(str, text)
    text = text.strip(JS_WHITESPACE)
    if len(text) <= limit and count_utf16_units(text) <= limit:
        return text
    tail = _extract_tail(text, limit // 2)
    head = _slice_utf16(text, 0, limit - 1 - count_utf16_units(tail))
    return f"{head}…{tail}"


class Cuts(Counter[str]):
    """The number of truncations for each category of text, such as `command` or `title`."""

    def __init__(self, *counts: Any, **keyword_counts: int) -> None:
        # Most calls of a turn writer create an empty instance, for which `Counter` makes two calls.
        if counts or keyword_counts:
            super().__init__(*counts, **keyword_counts)

    def fit(self, category: str, text: str, limit: int) -> str:
        """Return `fit_text(text, limit)`, and count a truncation under `category`."""
        fitted_text = fit_text(text, limit)
        if fitted_text != text.strip(JS_WHITESPACE):
            self[category] += 1
        return fitted_text


def _extract_tail(text: str, limit: int) -> str:
    """Return the last complete lines of `text` that fit in `limit`, or else truncate the last."""
    reversed_suffix = text[: -limit - 1 : -1]
    suffix_length = len(_slice_utf16(reversed_suffix, 0, limit))
    tail_start = text.find("\n", len(text) - suffix_length)
    if tail_start >= 0:
        return text[tail_start:]
    last_line_start = text.rfind("\n")
    # If the last line starts before `limit`, the head already includes its beginning.
    if limit <= 1 or last_line_start < limit:
        return ""
    return _slice_utf16(text, last_line_start, limit - 1) + "…"


def _slice_utf16(text: str, start: int, limit: int) -> str:
    """Return the longest slice of `text` from `start` that has at most `limit` UTF-16 code units.

    The slice never ends between the two halves of a surrogate pair.
    """
    chunk = text[start : start + limit]
    while chunk:
        excess_units = count_utf16_units(chunk) - limit
        if excess_units <= 0:
            break
        # A character is at most two code units, so at least this many characters must go.
        excess_characters = (excess_units + 1) // 2
        chunk = chunk[:-excess_characters]
    end = start + len(chunk)
    next_character = text[end : end + 1]
    splits_pair = "\ud800" <= chunk[-1:] <= "\udbff" and "\udc00" <= next_character <= "\udfff"
    return chunk[:-1] if splits_pair else chunk
