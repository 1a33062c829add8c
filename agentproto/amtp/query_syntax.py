"""The AMTP-QL parser."""

import re
from math import isfinite
from typing import Final

from ..kit import JsonValue
from ..kit.internal import describe_type
from .arguments import MAX_BODY_BYTES, exceeds_size
from .errors import AMTPError
from .messages import AMTPQLParsedQuery, AMTPQLSelection

MAX_QUERY_DEPTH: Final = 5
MAX_ARGUMENT_DEPTH: Final = 32

# Every character starts a token, so the scan never fails and retries at the next position.
_TOKEN_PATTERN: Final = (
    r"(?P<ignored>\s+|#[^\r\n]*)"
    r"|(?P<name>[A-Za-z_][A-Za-z0-9_]*)"
    r"|(?P<number>-?[0-9]+(?:\.[0-9]+)?)"
    r'|(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")'
    r"|(?P<punctuation>.)"
    r"|(?P<end>\Z)"
)
_KEYWORDS: Final = {"true": True, "false": False, "null": None}
_INVALID_VALUE_HINTS: Final = {
    "$": " (variables are not supported)",
    '"': " (the string is never closed)",
}
# `int` rejects thousands of digits, even leading zeros, so a longer literal is read as a float.
_MAX_INTEGER_LENGTH: Final = 400


def parse_query(query: str, *, max_bytes: int = MAX_BODY_BYTES) -> AMTPQLParsedQuery:
    """Parse `query`, checking only its syntax and depth.

    Raise `AMTPError` if `query` exceeds `max_bytes`, or with the line and column of an error.
    """
    if not isinstance(query, str):
        raise AMTPError(
            "INVALID_REQUEST", f"expected a query as a string, got {describe_type(query)}"
        )
    if exceeds_size(query, max_bytes):
        raise AMTPError("INVALID_REQUEST", f"the query is larger than {max_bytes} bytes")
    return _QueryParser(query.removeprefix("\ufeff")).parse()


class _QueryParser:
    """A recursive-descent parser with one token of lookahead."""

    def __init__(self, text: str) -> None:
        matches = re.finditer(_TOKEN_PATTERN, text, re.DOTALL)
        self._tokens = (token for token in matches if token.lastgroup != "ignored")
        self._token = next(self._tokens)

    def parse(self) -> AMTPQLParsedQuery:
        """Parse the complete text. Raise `AMTPError`."""
        self._expect("query")
        self._expect("{")
        selections = self._parse_selections(1)
        if self._token.lastgroup != "end":
            raise self._make_error("expected the end of the query")
        return AMTPQLParsedQuery(selections=selections)

    def _parse_selections(self, depth: int) -> tuple[AMTPQLSelection, ...]:
        selections: list[AMTPQLSelection] = []
        while not self._accept("}"):
            selections.append(self._parse_selection(depth))
            self._accept(",")
        return tuple(selections)

    def _parse_selection(self, depth: int) -> AMTPQLSelection:
        if depth > MAX_QUERY_DEPTH:
            raise self._make_error(f"fields are nested more than {MAX_QUERY_DEPTH} levels deep")
        field = self._parse_name("}")
        arguments = self._parse_members(")", 1) if self._accept("(") else None
        children = self._parse_selections(depth + 1) if self._accept("{") else None
        return AMTPQLSelection(
            field=field, arguments=arguments or None, selections=children or None
        )

    def _parse_name(self, closing_bracket: str) -> str:
        if self._token.lastgroup != "name":
            raise self._make_error(f"expected a name or {closing_bracket!r}")
        return self._advance()

    def _parse_members(self, closing_bracket: str, depth: int) -> dict[str, JsonValue]:
        members: dict[str, JsonValue] = {}
        while not self._accept(closing_bracket):
            if self._token[0] in members:
                raise self._make_error("a name is repeated")
            name = self._parse_name(closing_bracket)
            self._expect(":")
            members[name] = self._parse_value(depth)
            self._accept(",")
        return members

    def _parse_items(self, depth: int) -> list[JsonValue]:
        items: list[JsonValue] = []
        while not self._accept("]"):
            items.append(self._parse_value(depth))
            self._accept(",")
        return items

    def _parse_value(self, depth: int) -> JsonValue:
        if depth > MAX_ARGUMENT_DEPTH:
            raise self._make_error(
                f"an argument is nested more than {MAX_ARGUMENT_DEPTH} levels deep"
            )
        if self._accept("["):
            return self._parse_items(depth + 1)
        if self._accept("{"):
            return self._parse_members("}", depth + 1)
        text = self._token[0]
        value: JsonValue
        match self._token.lastgroup:
            case "name":
                value = _KEYWORDS.get(text, text)
            case "string":
                value = re.sub(r"(?s)\\(.)", _decode_escape, text[1:-1])
            case "number":
                if not isfinite(float(text)):
                    raise self._make_error("the number is too large")
                is_integer = "." not in text and len(text) <= _MAX_INTEGER_LENGTH
                value = int(text) if is_integer else float(text)
            case _:
                raise self._make_error(f"expected a value{_INVALID_VALUE_HINTS.get(text, '')}")
        self._advance()
        return value

    def _advance(self) -> str:
        """Consume the current token, and return its text."""
        text = self._token[0]
        self._token = next(self._tokens, self._token)
        return text

    def _accept(self, text: str) -> bool:
        """Consume the current token if it is `text`, and return whether it was."""
        if self._token[0] != text:
            return False
        self._advance()
        return True

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._make_error(f"expected {text!r}")

    def _make_error(self, message: str) -> AMTPError:
        preceding_text = self._token.string[: self._token.start()]
        line = preceding_text.count("\n") + 1
        column = len(preceding_text) - preceding_text.rfind("\n")
        return AMTPError("INVALID_REQUEST", f"{message} at line {line}, column {column}")


def _decode_escape(match: re.Match[str]) -> str:
    return "\n" if match[1] == "n" else match[1]
