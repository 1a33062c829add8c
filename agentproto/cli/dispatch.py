"""The loop of `check`, `show` and `convert`, which passes each file to its format's handler."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import filterfalse
from typing import Final, NamedTuple, NoReturn, TypeForm

from ..kit import JsonValue, safe_parse, safe_parse_json
from .context import CommandContext
from .errors import CommandError
from .findings import Finding, make_findings
from .format_detection import (
    AGENT_NAMES_BY_FORMAT,
    AMTP_DOCUMENT,
    AMTP_PAGE,
    SSE_STREAM,
    STREAM_FORMATS,
    UNKNOWN_FORMAT,
    V6_EVENTS,
    detect_format,
)
from .input_files import open_input, peek
from .report import JsonReport, Report, TextReport
from .text import format_filename
lazy from ..capabilities import AgentCapabilities
lazy from ..foundation import AgentSessionId, AgentTurnId
lazy from ..streams.lines import is_blank
lazy from . import agents, logs, pages, sse_files
lazy from .records import RecordReader, read_single_record

type _Handler = Callable[[CommandContext], Iterable[Finding]]

_CONVERTIBLE_FORMATS: Final = (*AGENT_NAMES_BY_FORMAT, *STREAM_FORMATS, AMTP_PAGE, AMTP_DOCUMENT)


class _Handlers(NamedTuple):
    check: _Handler
    show: _Handler
    convert: _Handler


def run_command(options: argparse.Namespace) -> int:
    """Run `options.command` on each of `options.files`, and return the exit status."""
    report = Report()
    if options.command == "check":
        options.capabilities = _read_capabilities(options.capabilities_filename)
        report = JsonReport() if options.report_format == "json" else TextReport()
    elif options.command == "convert":
        _validate_id_option("--session-id", AgentSessionId, options.session_id)
        _validate_id_option("--turn-id", AgentTurnId, options.turn_id)
    for filename in options.files:
        try:
            for finding in _process_file(filename, options, report):
                report.add_finding(filename, finding)
            report.count_processed_file()
        except CommandError as error:
            report.add_file_error(error)
        finally:
            report.end_file(filename)
    report.print_summary()
    return report.exit_status


def _process_file(filename: str, options: argparse.Namespace, report: Report) -> Iterator[Finding]:
    with open_input(filename) as source:
        file_format = options.file_format
        if file_format is None:
            file_format, source = peek(source, partial(detect_format, filename))
        handler: _Handler = getattr(_get_handlers(file_format), options.command)
        yield from handler(CommandContext(filename, file_format, source, options, report))


def _get_handlers(file_format: str) -> _Handlers:
    """Return the handlers of `file_format`. A dict would import the modules of every format."""
    if file_format == V6_EVENTS:
        return _Handlers(logs.check_log, logs.show_log, _reject_v6_input)
    if file_format == UNKNOWN_FORMAT:
        return _Handlers(logs.check_log, _show_unknown_format, _reject_unknown_format)
    if file_format in AGENT_NAMES_BY_FORMAT:
        return _Handlers(agents.check_log, agents.show_log, agents.convert_log)
    if file_format in (*STREAM_FORMATS, SSE_STREAM):
        return _Handlers(sse_files.check_stream, sse_files.show_stream, sse_files.convert_stream)
    if file_format == AMTP_PAGE:
        return _Handlers(pages.check_page, pages.show_page, pages.convert_page)
    if file_format == AMTP_DOCUMENT:
        return _Handlers(logs.check_values, pages.show_document, pages.convert_document)
    return _Handlers(logs.check_values, _reject_check_only_format, _reject_check_only_format)


def _read_capabilities(filename: str | None) -> AgentCapabilities | None:
    if filename is None:
        return None
    with open_input(filename) as source:
        record = read_single_record(source, AgentCapabilities)
    if not record:
        raise CommandError(f"--capabilities: {make_findings(record)[0].to_text(filename)}")
    return record.data


def _validate_id_option(option_name: str, id_type: TypeForm[str], value: str | None) -> None:
    if value is None:
        return
    result = safe_parse(id_type, value)
    if not result:
        raise CommandError(f"{option_name}: {result.issues[0].message}")


def _reject_v6_input(context: CommandContext) -> NoReturn:
    raise CommandError(f"{format_filename(context.filename)} already contains V6 events")


def _reject_check_only_format(context: CommandContext) -> NoReturn:
    raise CommandError(f"only check takes --as {context.file_format}")


def _show_unknown_format(context: CommandContext) -> list[Finding]:
    """Return one error for the whole file. An empty file has none, since it is a valid V6 log."""
    records = RecordReader(context.source)
    first_record = next(filterfalse(is_blank, records.read_raw()), None)
    if first_record is None:
        return records.get_file_findings()
    message = "nothing was read, because no record has a known format"
    result = safe_parse_json(JsonValue, first_record)
    if not result:
        message += f" (the first: {result.issues[0].message})"
    choices = ", ".join((V6_EVENTS, *_CONVERTIBLE_FORMATS))
    return [Finding(1, "unread_log", f"{message}; show takes --as {choices}")]


def _reject_unknown_format(context: CommandContext) -> Iterator[Finding]:
    """Yield any encoding or JSON error at the start of the file, then raise `CommandError`."""
    records = RecordReader(context.source)
    records.read_raw()
    yield from records.get_file_findings()
    filename = format_filename(context.filename)
    choices = ", ".join(_CONVERTIBLE_FORMATS)
    raise CommandError(f"cannot detect the format of {filename}; convert takes --as {choices}")
