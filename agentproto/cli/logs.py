"""`check` and `show` for a V6 log, and `check` for a file of values of one type."""

from collections.abc import Iterator

from ..events import AgentEvent
from ..streams import StreamChecker
from .context import CommandContext
from .findings import Finding, make_findings
from .format_detection import JSON_VALUE, get_value_type
from .records import RecordReader
lazy from .transcripts import TranscriptPrinter


def check_log(context: CommandContext) -> Iterator[Finding]:
    """Yield the validation issues of each event, and the violations of the order rules."""
    reader = RecordReader(context.source)
    checker = None if context.options.no_order else StreamChecker(context.options.capabilities)
    records = context.report.track_progress("event", reader.parse(AgentEvent), context.filename)
    line_number = 0
    for record in records:
        line_number = record.line
        if checker and reader.is_single_object:
            checker.skip()  # A single message may come from any position in a stream.
        if not record:
            yield from make_findings(record)
            if checker:
                checker.skip(record.session_id, record.event_type)
        elif checker:
            finding = _check_order(checker, record.data, line_number)
            if finding:
                yield finding
    if checker and not reader.is_single_object:
        violation = checker.finish()
        if violation:
            yield Finding(line_number, violation.rule, violation.message)


def check_values(context: CommandContext) -> Iterator[Finding]:
    """Yield the validation issues of each value."""
    reader = RecordReader(context.source, split_arrays=context.file_format != JSON_VALUE)
    records = reader.parse(get_value_type(context.file_format))
    is_empty = True
    for record in context.report.track_progress("value", records, context.filename):
        is_empty = False
        if not record:
            yield from make_findings(record)
    if is_empty:  # Only a log may be empty.
        yield Finding(1, "invalid_json", "the file is empty")


def show_log(context: CommandContext) -> Iterator[Finding]:
    """Print the transcript, and yield the issues of each invalid record as it is reached."""
    with TranscriptPrinter() as printer:
        for record in RecordReader(context.source).parse(AgentEvent):
            if record:
                printer.print_event(record.data)
            else:
                printer.end_line()
                yield from make_findings(record)


def _check_order(checker: StreamChecker, event: AgentEvent, line_number: int) -> Finding | None:
    """Feed `event` to `checker`, and return its violation, if any.

    After a violation, `checker` is resynchronized so that it reports no follow-on errors.
    """
    violation = checker.feed(event)
    if not violation:
        return None
    # An event that only lacks a capability was in order, so it is a gap only if it changes state.
    skipped_type = event.type if violation.rule == "output-capability" else None
    checker.skip(event.session_id, skipped_type)
    if event.type in ("turn.started", "turn.completed"):
        checker.feed(event)
    message = violation.message
    if violation.rule == "turn-not-started":
        message += "; if this log is an excerpt, use --no-order"
    return Finding(line_number, violation.rule, message)
