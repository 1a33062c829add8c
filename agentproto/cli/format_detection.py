"""The file formats that `--as` accepts, and their detection when `--as` is absent."""

import argparse
import re
from codecs import BOM_UTF8
from importlib import import_module
from itertools import islice
from typing import BinaryIO, Final

lazy from .. import invoke
lazy from ..adapters import detect
lazy from ..amtp import AMTPDocument
lazy from ..kit import AgentProtocolValidationError
lazy from ..kit.internal import decode_json, format_suggestion
lazy from .records import RecordReader

V6_EVENTS: Final = "event"
AGENT_NAMES_BY_FORMAT: Final = {
    "claude-code": "Claude Code",
    "codex": "Codex",
    "acp": "Agent Client Protocol (ACP)",
}
INVOKE_STREAM: Final = "invoke-stream"
ANTHROPIC_STREAM: Final = "anthropic-stream"
STREAM_FORMATS: Final = (INVOKE_STREAM, ANTHROPIC_STREAM)
# The result of detection for both stream formats, which `sse_files` then distinguishes.
SSE_STREAM: Final = "sse-stream"
AMTP_PAGE: Final = "amtp-page"
AMTP_DOCUMENT: Final = "amtp-document"
JSON_VALUE: Final = "json-value"
UNKNOWN_FORMAT: Final = "unknown"
_INVOKE_VALUE_FORMATS: Final = ("invoke-event", "invoke-request", "invoke-turn", "content-block")
_NON_V6_FORMATS: Final = (
    *AGENT_NAMES_BY_FORMAT,
    *STREAM_FORMATS,
    AMTP_PAGE,
    AMTP_DOCUMENT,
    *_INVOKE_VALUE_FORMATS,
)

FORMAT_HELP: Final = (
    f"the file's format: {', '.join(_NON_V6_FORMATS)}, or any V6 type that has a parser, such as "
    "event, request or capabilities (default: detected from the file's name or content)"
)

_MAX_DETECTION_RECORDS: Final = 10_000
_FORMATS_BY_EXTENSION: Final = {"sse": SSE_STREAM, "md": AMTP_PAGE, "markdown": AMTP_PAGE}
_KEYS_UNIQUE_TO_V6: Final = ("protocolVersion", "occurredAt", "turnId")


def detect_format(filename: str, source: BinaryIO) -> str:
    """Return the format that `filename` implies, or else that of the first known record."""
    extension = re.search(r"\.(\w+?)(?:\.gz|\.zstd?)?$", filename.lower())
    if extension and extension[1] in _FORMATS_BY_EXTENSION:
        return _FORMATS_BY_EXTENSION[extension[1]]
    first_line = b""
    for raw_record in islice(RecordReader(source).read_raw(), _MAX_DETECTION_RECORDS):
        file_format = _detect_record_format(raw_record)
        if file_format:
            return file_format
        if not first_line:
            first_line = raw_record.removeprefix(BOM_UTF8).strip()
    # A markdown heading is checked last, because a log can start with such a comment too.
    return AMTP_PAGE if first_line.startswith(b"# ") else UNKNOWN_FORMAT


def _detect_record_format(raw_record: bytes) -> str | None:
    if re.search(rb"(?:^|\r)data: *\{", raw_record.removeprefix(BOM_UTF8)):
        return SSE_STREAM
    try:
        record = decode_json(raw_record)
    except AgentProtocolValidationError:
        record = None  # An agent's message may still follow terminal escapes.
    # V6 is checked first, so that a V6 log imports no adapter.
    if isinstance(record, dict):
        if any(key in record for key in _KEYS_UNIQUE_TO_V6):
            return V6_EVENTS
        if record.get("type") == "document":
            return AMTP_DOCUMENT
    adapter = detect(raw_record)
    return adapter.name if adapter else None


def normalize_type_name(name: str) -> str:
    """Convert a `name` such as `AgentTurnRunInput` or `turn_run_input` to `turn-run-input`."""
    return re.sub("(?<=[a-z])(?=[A-Z])|_", "-", name).lower().removeprefix("agent-")


def parse_format_name(argument: str) -> str:
    """Return the format that the `argument` of `--as` names, or raise `ArgumentTypeError`."""
    name = normalize_type_name(argument)
    if name in _NON_V6_FORMATS or name in _load_v6_types():
        return name
    choices = sorted([*_NON_V6_FORMATS, *_load_v6_types()])
    suggestion = format_suggestion(name, choices)
    raise argparse.ArgumentTypeError(f"no such kind{suggestion}; choose from {', '.join(choices)}")


def get_value_type(file_format: str) -> object:
    """Return the type of the values in a file of `file_format`."""
    if file_format == AMTP_DOCUMENT:
        return AMTPDocument
    if file_format in _INVOKE_VALUE_FORMATS:
        return getattr(invoke, file_format.title().replace("-", ""))
    return _load_v6_types()[file_format]


def _load_v6_types() -> dict[str, object]:
    """Import V6, and return each type that has a named parser, by format name."""
    package = import_module("..", __package__)
    types_by_format: dict[str, object] = {}
    for export_name in package.__all__:
        if export_name.startswith("parse_agent_") and not export_name.endswith("_for"):
            type_name = export_name.removeprefix("parse_").title().replace("_", "")
            types_by_format[normalize_type_name(type_name)] = getattr(package, type_name)
    return types_by_format
