"""Lazy parsing of JSON Lines. An invalid line is a result, so it never ends the stream."""

import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, TypeForm

from ..events import AGENT_EVENT_TYPES, AgentEvent, AgentEventType
from ..foundation import AGENT_PROTOCOL_VERSION, AgentSessionId
from ..kit import AgentProtocolValidationError, ValidationIssue, parse, parse_json, safe_parse
from ..kit.internal import decode_json
from .lines import MAX_LINE_LENGTH as MAX_LINE_LENGTH
from .lines import Line, LineSplitter, Log, asplit_lines, is_blank, split_lines, strip_nul_padding


@dataclass(frozen=True)
class ValidLine[T]:
    """The parsed `data` at line number `line`. An instance is truthy."""

    success: ClassVar[Literal[True]] = True
    line: int
    data: T

    def __bool__(self) -> Literal[True]:
        return True


@dataclass(frozen=True)
class InvalidLine:
    """The validation `issues` at line number `line`. An instance is falsy.

    `session_id` and `event_type` are set if those fields of an invalid event are themselves valid.
    """

    success: ClassVar[Literal[False]] = False
    line: int
    issues: tuple[ValidationIssue, ...]
    session_id: AgentSessionId | None = None
    event_type: AgentEventType | None = None

    def __bool__(self) -> Literal[False]:
        return False


type LogLine[T] = ValidLine[T] | InvalidLine


def read_log[T = AgentEvent](log: Log, kind: TypeForm[T] = AgentEvent) -> Iterator[LogLine[T]]:  # type: ignore[assignment]
    """Parse each non-blank line of `log` as the type `kind`, and yield the results lazily.

    `log` is a file (preferably in binary mode), another iterable of lines, or the complete text.
    Line numbers start at 1. Iteration raises `TypeError` if `log` is a path.
    """
    return _parse_lines(kind, split_lines(log), 1)


async def aread_log[T = AgentEvent](
    source: AsyncIterable[Line],
    kind: TypeForm[T] = AgentEvent,  # type: ignore[assignment]
) -> AsyncIterator[LogLine[T]]:
    """Parse each non-blank line of `source` as the type `kind`, like `read_log`.

    `source` is an asyncio stream, or an async iterable of `bytes` chunks or `str` lines.
    """
    line_number = 0
    async for line in asplit_lines(source):
        line_number += 1
        for result in _parse_lines(kind, [line], line_number):
            yield result


class LogReader[T = AgentEvent]:
    """The incremental form of `read_log`, for chunks of bytes with arbitrary boundaries."""

    def __init__(self, kind: TypeForm[T] = AgentEvent) -> None:  # type: ignore[assignment]
        self._kind = kind
        self._splitter = LineSplitter()
        self._next_number = 1

    def feed(self, chunk: bytes) -> list[LogLine[T]]:
        """Return the results for the lines that `chunk` completes."""
        return self._parse_next_lines(self._splitter.feed(chunk))

    def finish(self) -> list[LogLine[T]]:
        """Signal the end of the log, and return the result for an unterminated last line."""
        return self._parse_next_lines(self._splitter.finish())

    def _parse_next_lines(self, lines: list[bytes]) -> list[LogLine[T]]:
        first_line_number = self._next_number
        self._next_number += len(lines)
        return list(_parse_lines(self._kind, lines, first_line_number))


def parse_log_events(log: Iterable[object]) -> Iterator[AgentEvent]:
    """Yield the event in each entry of `log`: a model, decoded JSON or a result of `read_log`.

    Skip each `InvalidLine`. Raise `AgentProtocolValidationError` for any other invalid entry.
    """
    for entry in log:
        if not isinstance(entry, InvalidLine):
            yield parse(AgentEvent, entry.data if isinstance(entry, ValidLine) else entry)


def _parse_lines[T](
    target_type: TypeForm[T], lines: Iterable[Line], first_line_number: int
) -> Iterator[LogLine[T]]:
    for line_number, line in enumerate(lines, first_line_number):
        if len(line) > MAX_LINE_LENGTH:
            message = f"expected a line of at most {MAX_LINE_LENGTH} bytes"
            yield InvalidLine(line_number, (ValidationIssue("too_big", (), message),))
            continue
        # A fast path for `is_blank`, which copies the line. A failed parse is far slower still.
        if line.isspace():
            continue
        result = parse_record(target_type, line, line_number)
        if result.success:
            yield result
        elif (suffix := strip_nul_padding(line)) is not None:
            message = "not JSON: the line has NUL bytes, as after a crash or in UTF-16"
            yield InvalidLine(line_number, (ValidationIssue("invalid_json", (), message),))
            if suffix_result := parse_record(target_type, suffix, line_number):
                yield suffix_result
        elif not is_blank(line):
            yield result


def parse_record[T](target_type: TypeForm[T], text: Line, line_number: int) -> LogLine[T]:
    """Parse the JSON `text`, which starts at `line_number` of its file, as `target_type`."""
    text = text.rstrip("\r\n") if isinstance(text, str) else text.rstrip(b"\r\n")
    try:
        data = parse_json(target_type, text)
    except AgentProtocolValidationError as error:
        if error.issues[0].code == "invalid_json":
            issue = _adjust_syntax_issue(error.issues[0], text, line_number)
            return InvalidLine(line_number, (issue,))
        if target_type is AgentEvent:  # type: ignore[comparison-overlap]
            return _describe_invalid_event(error.issues, text, line_number)
        return InvalidLine(line_number, error.issues)
    # Bypass the frozen dataclass's constructor, which would add 20% to the time for each line.
    result: ValidLine[T] = object.__new__(ValidLine)
    attributes: Any = result.__dict__
    attributes["line"] = line_number
    attributes["data"] = data
    return result


def _adjust_syntax_issue(issue: ValidationIssue, text: Line, line_number: int) -> ValidationIssue:
    """Make the line number in `issue` relative to the file, and add a hint for CR line endings."""
    line_offset = line_number - 1
    message = re.sub(
        r"(?<=at line )\d+", lambda match: str(int(match[0]) + line_offset), issue.message
    )
    has_cr_separator = ("}\r{" in text) if isinstance(text, str) else (b"}\r{" in text)
    if has_cr_separator:
        message += "; lines must end in LF or CRLF, not in CR alone"
    return replace(issue, message=message)


def _describe_invalid_event(
    issues: tuple[ValidationIssue, ...], text: Line, line_number: int
) -> InvalidLine:
    """Build the result for the invalid event in `text`, with its session id and type if valid."""
    try:
        raw_event = decode_json(text)
    except AgentProtocolValidationError:
        return InvalidLine(line_number, issues)
    if type(raw_event) is not dict:
        return InvalidLine(line_number, issues)
    version = raw_event.get("protocolVersion")
    if type(version) in (int, float) and version != AGENT_PROTOCOL_VERSION:
        # Report the version first, even for an unknown tag: other versions have other event types.
        message = f"agentproto speaks protocol version {AGENT_PROTOCOL_VERSION} only"
        version_issue = ValidationIssue("invalid_literal", ("protocolVersion",), message)
        issues = (version_issue, *(issue for issue in issues if issue.path != version_issue.path))
    session_id_result = None
    if "sessionId" in raw_event:
        session_id_result = safe_parse(AgentSessionId, raw_event["sessionId"])
    event_type = raw_event.get("type")
    return InvalidLine(
        line_number,
        issues,
        session_id=session_id_result.data if session_id_result else None,
        event_type=event_type if event_type in AGENT_EVENT_TYPES else None,
    )
