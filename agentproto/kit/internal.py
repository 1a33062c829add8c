"""The kit's interface to the rest of this package, besides its public names."""

from collections.abc import KeysView
from typing import Annotated

from .api import JSON_SCHEMA_DIALECT, build_schema_document, make_parser, parse_decoded
from .builder import get_model_validator
from .issues import (
    MAX_ISSUES,
    Faults,
    IssueCode,
    Path,
    call_safely,
    describe_type,
    fault,
    format_issue,
    format_path,
    format_suggestion,
    quote_name,
)
from .json_decoding import check_value_count, decode_json, exceeds_depth
from .json_encoding import (
    JS_WHITESPACE,
    count_utf8_bytes,
    count_utf16_units,
    encode_json,
    escape_surrogates,
    has_surrogates,
    join_surrogates,
)
from .markers import Format, JavaScript, Range, rule
from .naming import convert_name
from .validators.codecs import format_datetime
from .values import MAX_CHARACTERS, MAX_DEPTH, MAX_SAFE_INTEGER, MAX_TEXT_DEPTH, MAX_VALUES

__all__ = [
    "JSON_SCHEMA_DIALECT", "JS_WHITESPACE", "MAX_CHARACTERS", "MAX_DEPTH", "MAX_ISSUES",
    "MAX_SAFE_INTEGER", "MAX_TEXT_DEPTH", "MAX_VALUES", "IssueCode", "JavaScript", "JsonNumber",
    "Path", "SafeInteger", "add_fast_path_hints", "build_schema_document", "call_safely",
    "check_value_count", "count_utf8_bytes", "count_utf16_units", "decode_json", "describe_type",
    "encode_json", "escape_surrogates", "exceeds_depth", "format_datetime", "format_issue",
    "format_path", "format_suggestion", "get_wire_names", "has_surrogates", "join_surrogates",
    "make_parser", "parse_decoded", "quote_name", "require_any_field",
]  # fmt: skip

# The protocols' numbers are JavaScript's.
SafeInteger = Annotated[int, Range(-MAX_SAFE_INTEGER, MAX_SAFE_INTEGER)]
JsonNumber = Annotated[float, JavaScript()]


def add_fast_path_hints(
    string_format: Format,
    *,
    unsafe_substrings: tuple[str, ...] = (),
    unsafe_prefixes: str = "",
    needs_escapes: bool = True,
) -> Format:
    """Set the hints for the speed-ups that `Format` describes. A test must verify each hint."""
    string_format.unsafe_substrings = unsafe_substrings
    string_format.unsafe_prefixes = unsafe_prefixes
    string_format.needs_escapes = needs_escapes
    return string_format


def require_any_field(*names: str) -> rule:
    """Return the rule that one of the optional fields `names` of a camelCase model is present."""

    def check_presence(instance: object) -> Faults:
        if all(getattr(instance, name) is None for name in names):
            keys = (convert_name(name, "camelCase") for name in names)
            yield fault(f"expected at least one of {', '.join(keys)}")

    presence_rule = rule(check_presence)
    presence_rule.sufficient_fields = names
    return presence_rule


def get_wire_names(cls: type) -> KeysView[str]:
    """Return the keys that the model `cls` has on the wire, in order."""
    return get_model_validator(cls).fields_by_key.keys()
