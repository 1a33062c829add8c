"""Validators for strings, numbers, booleans, null and literals."""

from collections.abc import Iterable, Sequence
from enum import Enum
from functools import cached_property
from math import inf
from types import NoneType
from typing import Any, Final

from ..issues import (
    IssueCode,
    ValidationFailure,
    call_user_function,
    describe_type,
    format_suggestion,
    make_bounds_issue,
    make_failure,
)
from ..json_encoding import count_utf16_units, encode_json, encode_number
from ..markers import Format
from ..values import JSON_TYPE_NAMES, MAX_SAFE_INTEGER, MISSING, to_builtin
from .base import DEFAULT_WIRE_OPTIONS, UnionCache, Validator, WireOptions

# A wire value with its type, since True == 1.
type LiteralKey = tuple[type, object]

_FLOAT_OVERFLOW_THRESHOLD: Final = 2**1024 - 2**970  # The smallest value that rounds to infinity.


class StringValidator(Validator):
    """Strips a string, and then validates its length and its formats."""

    json_types = (str,)
    expected = "a string"

    def __init__(
        self,
        min_length: float = 0,
        max_length: float = inf,
        formats: Sequence[Format] = (),
        strip_characters: str = "",
    ) -> None:
        self.min_length = min_length
        self.max_length = max_length
        self.formats = formats
        self.strip_characters = strip_characters

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        text = self.require_json_type(value).strip(self.strip_characters)
        # A character is one or two UTF-16 code units, so most strings need not be measured.
        if not self.min_length <= len(text) <= self.max_length / 2:
            length = len(text) if len(text) > self.max_length else count_utf16_units(text)
            if not self.min_length <= length <= self.max_length:
                issue = make_bounds_issue(length, self.min_length, self.max_length, "character")
                raise ValidationFailure([issue], text)
        for string_format in self.formats:
            result = call_user_function(string_format.matches, text)
            if result is MISSING or not result:
                raise make_failure("invalid_string", f"expected {string_format.expected}", text)
        return text


class FloatValidator(Validator):
    """Validates a finite number, and converts it to `float`."""

    json_types: tuple[type, ...] = (float, int)
    expected = "a number"

    def __init__(self, minimum: float = -inf, maximum: float = inf) -> None:
        self.minimum = minimum
        self.maximum = maximum

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        number = self.require_json_type(value)
        if number != number:
            raise make_failure("invalid_type", f"expected {self.expected}, got NaN")
        if abs(number) >= _FLOAT_OVERFLOW_THRESHOLD:
            raise make_failure("not_finite", "expected a finite number")
        number = self.normalize(number)
        if not self.minimum <= number <= self.maximum:
            raise ValidationFailure([make_bounds_issue(number, self.minimum, self.maximum)], number)
        return number

    def normalize(self, number: float) -> float:
        """Convert the finite `number` to its validated type."""
        return float(number)


class IntegerValidator(FloatValidator):
    """Validates an integer, and keeps all of its digits."""

    json_types = (int, float)
    expected = "a whole number"

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        integer = super().validate(value)
        if isinstance(value, float) and abs(integer) > MAX_SAFE_INTEGER:  # It may be rounded.
            raise make_failure("invalid_type", "expected a whole number this large in plain digits")
        return integer

    def normalize(self, number: float) -> float:
        if number % 1:
            raise make_failure("invalid_type", "expected a whole number, got a fraction")
        return int(number)


class JavaScriptNumberValidator(FloatValidator):
    """Validates a protocol's number. An integral one becomes an `int` where doubles are exact."""

    def normalize(self, number: float) -> float:
        if abs(number) < 1e16:
            return number if number % 1 else int(number)
        # JavaScript pads a large double's digits with zeros, which must parse as that double.
        return float(number) if encode_number(float(number)) == str(number) else number


class FreeFormNumberValidator(FloatValidator):
    """Validates a number in free-form JSON.

    An integer there may be a 64-bit id, so an integral double becomes the `int` that its text is.
    """

    def normalize(self, number: float) -> float:
        return number if number % 1 or abs(number) >= 1e21 else int(encode_number(number))


class BooleanValidator(Validator):
    """Validates `true` or `false`. It accepts no number."""

    json_types = (bool,)
    expected = "true or false"


class NullValidator(Validator):
    """Validates `null`, and converts it to `null_value`, which is `None` or `NULL`."""

    json_types = (NoneType,)
    expected = "null"
    precedence = 0

    def __init__(self, null_value: object) -> None:
        self.null_value = null_value

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        self.require_json_type(value)
        return self.null_value

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        return None

    def matches_type(self, validated: Any) -> bool:
        return validated is self.null_value


class LiteralValidator(Validator):
    """Validates a `Literal` or an `Enum`. With one option, it is a constant."""

    precedence = 0

    def __init__(self, options: Iterable[object]) -> None:
        self.options: dict[LiteralKey, object] = {}
        for option in options:
            wire_value = self.to_wire(option)
            self.options[type(wire_value), wire_value] = option
        self.wire_values = [wire_value for _, wire_value in self.options]
        self.enum_types = {
            type(option) for option in self.options.values() if isinstance(option, Enum)
        }
        wire_types = dict.fromkeys(map(type, self.wire_values))
        self.json_types = (*wire_types, float) if int in wire_types else tuple(wire_types)
        self.is_constant = len(self.options) == 1

    @cached_property
    def expected(self) -> str:  # type: ignore[override]
        listing = ", ".join(map(encode_json, self.wire_values))
        return listing if self.is_constant else f"one of {listing}"

    @cached_property
    def _string_values(self) -> list[str]:
        return [wire_value for wire_value in self.wire_values if type(wire_value) is str]

    def find_option(self, value: object) -> object:
        """Return the option that equals `value`, or MISSING."""
        if type(value) not in JSON_TYPE_NAMES:
            value = self.to_wire(value) if type(value) in self.enum_types else to_builtin(value)
        if type(value) not in self.json_types:
            return MISSING
        wire_type = int if type(value) is float else type(value)
        return self.options.get((wire_type, value), MISSING)

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        option = self.find_option(value)
        if option is not MISSING:
            return option
        if self.is_constant:
            raise self.make_option_failure("invalid_literal", value)
        code: IssueCode = "invalid_type" if value is MISSING else "invalid_enum_value"
        raise self.make_option_failure(code, value)

    def classify_invalid_value(self, value: object) -> object:
        if type(value) is str and (str, value) not in self.options:
            return format_suggestion(value, self._string_values)
        return super().classify_invalid_value(value)

    def make_option_failure(self, code: IssueCode, value: object) -> ValidationFailure:
        """Create the failure for a `value` that is not one of the options."""
        value = to_builtin(value)
        if type(value) not in self.json_types:
            return self.make_type_failure(code, value)
        type_name = describe_type(value).removeprefix("a ")
        suggestion = format_suggestion(value, self._string_values)
        return make_failure(code, f"expected {self.expected}, got another {type_name}{suggestion}")

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        is_converted = isinstance(validated, Enum) and not isinstance(
            validated, options.native_types
        )
        return validated.value if is_converted else validated

    def matches_type(self, validated: Any) -> bool:
        return type(self.find_option(validated)) is type(validated)

    def accepts_instance(self, value: object) -> bool:
        return type(value) in self.enum_types and self.matches_type(value)
