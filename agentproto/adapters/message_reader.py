"""Turns an agent's lines into typed messages. A valid line is decoded once, and none raises."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Final, Literal, get_args

from ..kit import AgentProtocolValidationError, ValidationIssue, safe_parse
from ..kit.internal import MAX_CHARACTERS, MAX_TEXT_DEPTH, decode_json, parse_decoded
from ..streams.lines import Line, is_blank, strip_nul_padding

# One line can contain two copies of an image or a document.
MAX_LINE_LENGTH: Final = MAX_CHARACTERS

UnreadableCause = Literal["not JSON", "too long", "malformed"]
UNREADABLE_CAUSES: Final = get_args(UnreadableCause)

_CONTAINER_TYPES: Final = (list, tuple, Mapping)
# A message with an invalid value under one of these keys is skipped. Without that value, a request
# could show the wrong action, or an event could be attributed to the wrong agent.
_ESSENTIAL_KEYS: Final = frozenset(
    {"input", "rawInput", "parent_tool_use_id", "isSidechain", "is_error", "method", "error"}
)
# ECMA-48 sequences at the start of a line: a control string such as a window title, a control
# sequence such as a color, or a short escape.
_LEADING_ESCAPES_PATTERN: Final = (
    r"(?:\s*+\x1b(?:[\]PX^_][^\x07\x1b]*+(?:\x07|\x1b\\)|\[[0-?]*+[ -/]*+[@-~]|[ -/]*+[0-~]))++"
)


@dataclass(slots=True, repr=False)  # Faster to create than a named tuple.
class ReadResult:
    """What one line contains."""

    message: Any = None  # The typed message, or None if the line has none that can be used.
    data: object = None  # The decoded JSON, for replying to a request that is malformed.
    text: Line = ""  # The JSON text.
    exceeded_limit: str | None = None  # The issue, if the line was too large to be decoded.


class MessageReader:
    """Reads lines as `message_type`, and calls `report_unreadable` for each that is not one."""

    def __init__(
        self, message_type: Any, report_unreadable: Callable[[UnreadableCause], None]
    ) -> None:
        self._message_type = message_type
        self._report_unreadable = report_unreadable
        self.line_count = 0

    def read(self, line: Line | Mapping[str, object]) -> ReadResult:
        """Read the next `line`, which may also be a decoded message."""
        self.line_count += 1
        text = line if isinstance(line, (str, bytes, bytearray)) else _encode_message(line)
        if text is None:
            self._report_unreadable("not JSON")
            return ReadResult()
        if len(text) > MAX_LINE_LENGTH:
            self._report_unreadable("too long")
            return ReadResult(exceeded_limit=f"expected at most {MAX_LINE_LENGTH} bytes")
        try:
            data = decode_json(text)
        except AgentProtocolValidationError as error:
            return self._read_undecodable(text, error.issues[0])
        return ReadResult(self._parse_message(data), data, text)

    def _parse_message(self, data: object) -> object:
        try:
            return parse_decoded(self._message_type, data)
        except AgentProtocolValidationError as error:
            issues = error.issues
        self._report_unreadable("malformed")
        if isinstance(data, dict):
            data = dict(data)  # A driver needs the original id to reply.
        result = _clear_invalid_values(data, issues) and safe_parse(self._message_type, data)
        return result.data if result else None

    def _read_undecodable(self, line: Line, issue: ValidationIssue) -> ReadResult:
        """Read the message that follows terminal escapes or NUL padding in `line`, if any."""
        if issue.code != "invalid_json":
            self._report_unreadable("malformed")
            return ReadResult(exceeded_limit=issue.message)
        text = strip_leading_escapes(line)
        if text is None and not is_blank(line):
            self._report_unreadable("not JSON")
            text = strip_nul_padding(line)
        if text is None or is_blank(text):
            return ReadResult()
        try:
            data = decode_json(text)
        except AgentProtocolValidationError:
            if strip_nul_padding(line) is None:  # Otherwise it has been reported above.
                self._report_unreadable("not JSON")
            return ReadResult()
        return ReadResult(self._parse_message(data), data, text)


def strip_leading_escapes(line: Line) -> Line | None:
    """Return the rest of `line` if it starts with terminal escapes, and None otherwise."""
    if isinstance(line, str):
        match = re.match(_LEADING_ESCAPES_PATTERN, line)
        return line[match.end() :] if match else None
    bytes_match = re.match(_LEADING_ESCAPES_PATTERN.encode(), line)
    return line[bytes_match.end() :] if bytes_match else None


def _clear_invalid_values(data: object, issues: Iterable[ValidationIssue]) -> bool:
    """Replace the value in `data` at the path of each of `issues` with null.

    Return False if an invalid value is essential.
    """
    for issue in issues:
        if not issue.path or not _ESSENTIAL_KEYS.isdisjoint(issue.path):
            return False
        parent: Any = data
        with suppress(LookupError, TypeError):  # An earlier issue may have replaced an ancestor.
            for key in issue.path[:-1]:
                parent = parent[key]
            parent[issue.path[-1]] = None
    return True


def _encode_message(message: object) -> str | None:
    """Return `message` as JSON text, or None if it is too deep or not serializable."""
    if _exceeds_max_depth(message):  # `json.dumps` would recurse until the C stack is exhausted.
        return None
    try:
        return json.dumps(message, default=dict)
    except TypeError, ValueError:
        return None


def _exceeds_max_depth(value: object) -> bool:
    containers: Iterable[Any] = [[value]]
    for _ in range(MAX_TEXT_DEPTH + 1):
        # Keyed by identity, so that a value that contains itself twice does not double each level.
        nested = {
            id(child): child
            for container in containers
            for child in (container.values() if isinstance(container, Mapping) else container)
            if isinstance(child, _CONTAINER_TYPES)
        }
        if not nested:
            return False
        containers = nested.values()
    return True
