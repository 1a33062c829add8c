"""The structural checker. It knows no protocol: declare your own messages with `model`."""

from .declare import model  # noqa: I001 - the names are laid out as in `__all__`
from .issues import (
    AgentProtocolValidationError, DeclarationError, Faults, ParseFailure, ParseSuccess,
    SafeParseResult, ValidationIssue, fault,
)  # fmt: skip
from .markers import (
    NOT_BLANK, PLAIN_LINE, TRIMMED, Checked, Codec, Extra, Format, Length, Range, Strip, Wire, rule,
)  # fmt: skip
from .screen import Screen
from .values import NULL, FrozenDict, JsonObject, JsonValue, Null
from .api import (
    json_schema_of, json_size, parse, parse_json, make_parsers, safe_parse, safe_parse_json,
    to_dict, to_json,
)  # fmt: skip

__all__ = [
    "NOT_BLANK",
    "NULL",
    "PLAIN_LINE",
    "TRIMMED",
    "AgentProtocolValidationError",
    "Checked",
    "Codec",
    "DeclarationError",
    "Extra",
    "Faults",
    "Format",
    "FrozenDict",
    "JsonObject",
    "JsonValue",
    "Length",
    "Null",
    "ParseFailure",
    "ParseSuccess",
    "Range",
    "SafeParseResult",
    "Screen",
    "Strip",
    "ValidationIssue",
    "Wire",
    "fault",
    "json_schema_of",
    "json_size",
    "make_parsers",
    "model",
    "parse",
    "parse_json",
    "rule",
    "safe_parse",
    "safe_parse_json",
    "to_dict",
    "to_json",
]  # fmt: skip
