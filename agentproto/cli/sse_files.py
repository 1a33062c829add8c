"""`check`, `show` and `convert` for an Invoke or Anthropic stream."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial, reduce
from typing import Final

from ..invoke import AnthropicReader, InvokeEvent, InvokeStreamError, Reader
from ..invoke.dropped_keys import find_dropped_keys
from ..invoke.reader import iter_chunks
from ..kit import to_dict, to_json
from ..kit.internal import Path, decode_json, format_suggestion, get_wire_names, quote_name
from ..sse import Frame
from .context import CommandContext
from .findings import Finding
from .format_detection import ANTHROPIC_STREAM, INVOKE_STREAM, SSE_STREAM
from .input_files import peek
from .sse_detection import is_anthropic_stream
from .sse_messages import print_message
from .terminal import write_data
from .text import format_count

# These modules load V6, which only `convert` needs.
lazy from ..foundation import AgentSessionId, AgentTurnId
lazy from ..invoke.bridge import to_v6
lazy from ..streams import TurnWriter

_MAX_WARNING_COUNT: Final = 100
# The ways in which a valid Anthropic stream can fail when it is read as Invoke.
_WRONG_FORMAT_REASONS: Final = ("bad_event", "order", "bad_tool_input")


def check_stream(context: CommandContext) -> list[Finding]:
    """Return warnings about the input that a reader ignores, then the stream's error, if any."""
    context.report.count_checked("stream", 1)
    stream = _StreamFile(context)
    for _ in stream.read_events():
        pass
    return stream.finish()


def show_stream(context: CommandContext) -> list[Finding]:
    """Print the message up to any error, and return the same findings as `check_stream`."""
    stream = _StreamFile(context)
    print_message(stream.read_events(), stream.reader)
    return stream.finish()


def convert_stream(context: CommandContext) -> list[Finding]:
    """Write the turn as V6 JSON Lines. Return a warning for each loss, then the other findings."""
    stream = _StreamFile(context, reports_all_dropped_keys=True)
    session_id = AgentSessionId(context.options.session_id or "session-1")
    turn_id = AgentTurnId(context.options.turn_id or "turn-1")
    writer = TurnWriter(session_id, turn_id)
    losses: list[str] = []
    for event in to_v6(stream.read_chunks(), writer, stream.reader, on_loss=losses.append):
        write_data(to_json(event) + "\n")
    loss_warnings = [Finding(1, "left_out", loss, is_warning=True) for loss in losses]
    return loss_warnings + stream.finish()


class _StreamFile:
    """An input file, its reader, and warnings about the input that the reader ignores.

    A dropped key gets a warning if it resembles a declared key, or if `reports_all_dropped_keys`.
    """

    def __init__(self, context: CommandContext, *, reports_all_dropped_keys: bool = False) -> None:
        self._source = context.source
        self._is_format_detected = context.file_format == SSE_STREAM
        is_anthropic = context.file_format == ANTHROPIC_STREAM
        if self._is_format_detected:
            # `show` and `convert` must print a live stream's events as they arrive.
            can_read_ahead = context.options.command == "check" or not context.may_be_live
            detect = partial(is_anthropic_stream, can_read_ahead=can_read_ahead)
            is_anthropic, self._source = peek(self._source, detect)
        self.reader: Reader
        if is_anthropic:
            # This reader records the keys that it drops in `left_out`.
            self.reader = AnthropicReader(on_ignored=self._handle_ignored_line)
        else:
            self.reader = Reader(on_ignored=self._handle_ignored_line, on_frame=self._inspect_frame)
        self._has_anthropic_keys = False
        self._reports_all_dropped_keys = reports_all_dropped_keys
        self._warnings: list[Finding] = []
        self._suppressed_warning_count = 0
        self._read_error: Exception | None = None

    def read_events(self) -> Iterator[InvokeEvent]:
        """Yield the events up to any error, which `finish` reports."""
        with suppress(InvokeStreamError):
            yield from self.reader.read(self.read_chunks())

    def read_chunks(self) -> Iterator[bytes]:
        """Yield the file's bytes up to any read error, which `finish` raises."""
        try:
            yield from iter_chunks(self._source)
        except Exception as error:
            self._read_error = error  # The reader would treat it as the end of the stream.

    def finish(self) -> list[Finding]:
        """Return the warnings and the stream's error, or raise the error from reading the file."""
        if self._read_error:
            raise self._read_error
        stream_error = self.reader.fault
        if not stream_error and self.reader.decoder.unfinished:
            message = "a reader ignores the end of the file, since no empty line closes it"
            self._add_warning(self.reader.decoder.lines, "ignored", message)
        findings = sorted(self._warnings, key=lambda finding: finding.line)
        if self._suppressed_warning_count:
            message = f"{format_count(self._suppressed_warning_count, 'more warning')} not listed"
            findings.append(Finding(findings[-1].line, "ignored", message, is_warning=True))
        if isinstance(self.reader, AnthropicReader) and self.reader.left_out:
            names = ", ".join(map(quote_name, sorted(self.reader.left_out)))
            message = f"reading this Anthropic stream as Invoke drops {names}"
            findings.append(Finding(1, "left_out", message, is_warning=True))
        alternative_format = self._find_alternative_format()
        if alternative_format:
            message = f"this may be another format; if so, use --as {alternative_format}"
            findings.append(Finding(1, "format", message, is_warning=True))
        if stream_error:
            findings += _make_error_findings(stream_error)
        return findings

    def _find_alternative_format(self) -> str | None:
        """Return the other stream format, if the events suggest that detection chose wrongly."""
        if not self._is_format_detected:
            return None
        if isinstance(self.reader, AnthropicReader):
            return INVOKE_STREAM if "tool_result" in self.reader.left_out else None
        stream_error = self.reader.fault
        if self._has_anthropic_keys and stream_error and stream_error.why in _WRONG_FORMAT_REASONS:
            return ANTHROPIC_STREAM
        return None

    def _handle_ignored_line(self, line_number: int) -> None:
        message = (
            "a reader ignores this line; expected 'data:', 'event:', a valid 'id:' or 'retry:',"
            " or ':' at its very start, or an empty line"
        )
        self._add_warning(line_number, "ignored", message)

    def _inspect_frame(self, frame: Frame, event: InvokeEvent) -> None:
        """Warn about the event name and keys that are in `frame` but not in its parsed `event`."""
        if frame.event not in ("message", event.type):
            message = f"a reader ignores the 'event:' name, which is not the type {event.type!r}"
            self._add_warning(frame.line, "ignored", message)
        for parent_path, key, _ in find_dropped_keys(decode_json(frame.data), to_dict(event)):
            if parent_path == ("message",) and key in ("content", "usage"):
                self._has_anthropic_keys = True
            parent_model: object = reduce(getattr, parent_path, event)
            suggestion = format_suggestion(key, get_wire_names(type(parent_model)))
            message = f"a reader drops the unknown key {quote_name(key)}"
            if suggestion:
                message += suggestion
                self._add_warning(frame.line, "unrecognized_keys", message, parent_path)
            elif self._reports_all_dropped_keys and not self._has_warning(message):
                self._add_warning(frame.line, "left_out", message, parent_path)

    def _has_warning(self, message: str) -> bool:
        return any(warning.message == message for warning in self._warnings)

    def _add_warning(self, line_number: int, code: str, message: str, path: Path = ()) -> None:
        if len(self._warnings) == _MAX_WARNING_COUNT:
            self._suppressed_warning_count += 1
        else:
            self._warnings.append(Finding(line_number, code, message, path, is_warning=True))


def _make_error_findings(error: InvokeStreamError) -> list[Finding]:
    """Return a finding for each issue of `error`, or one for `error` itself if it has none."""
    line_number = error.line or 1
    if not error.issues:
        return [Finding(line_number, error.why, error.message)]
    return [
        Finding(line_number, error.why, f"{issue.message} ({issue.code})", issue.path)
        for issue in error.issues
    ]
