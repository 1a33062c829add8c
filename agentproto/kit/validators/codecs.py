"""The validator for a `Codec`, and the kit's own codecs for dates, UUIDs and open enums."""

from collections.abc import Callable
from enum import Enum, Flag
from functools import lru_cache, partial
from operator import attrgetter, methodcaller
from typing import Annotated, Any, Final, Literal
lazy import datetime

from ..issues import ValidationFailure, call_user_function, make_failure
from ..markers import Codec, Format, Range
from ..values import JSON_TYPE_NAMES, MISSING
from .base import DEFAULT_WIRE_OPTIONS, UnionCache, Validator, WireOptions, WrapperValidator

_DATE_PATTERN: Final = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_HOUR_MINUTE_PATTERN: Final = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_OFFSET_PATTERN: Final = f"(?:[Zz]|[+-]{_HOUR_MINUTE_PATTERN})"
_FRACTION_PATTERN: Final = r"(?:\.[0-9]+)?"
_NAIVE_DATETIME_PATTERN: Final = (
    f"{_DATE_PATTERN}[Tt ]{_HOUR_MINUTE_PATTERN}:(?:[0-5][0-9]|60){_FRACTION_PATTERN}"
)
_TIME_PATTERN: Final = f"{_HOUR_MINUTE_PATTERN}:[0-5][0-9]{_FRACTION_PATTERN}{_OFFSET_PATTERN}?"
_UUID_PATTERN: Final = "-".join(f"[0-9a-fA-F]{{{length}}}" for length in (8, 4, 4, 4, 12))
_JSON_CLASSES: Final = {*JSON_TYPE_NAMES, tuple, frozendict}
_SECONDS_INDEX: Final = len("2026-08-03T09:15:")


class CodecValidator(WrapperValidator):
    """Validates a wire value with `inner`, and converts it to an instance of `cls`.

    An instance of `cls` is accepted too. If `cls` is one of JSON's own types, that is ambiguous,
    so the value counts as an instance only if it is a constructor argument.
    """

    def __init__(self, inner: Validator, codec: Codec, cls: type, *, is_argument: bool) -> None:
        super().__init__(inner)
        self.codec = codec
        self.cls = cls
        # Whether a wire value can be an instance of `cls`. Only then does `is_argument` matter.
        self.has_json_class = any(issubclass(each, cls) for each in _JSON_CLASSES)
        self.is_argument = is_argument and self.has_json_class
        self.precedence = 1

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        is_normalized = self.codec.is_normalized
        if is_normalized and type(value) is self.cls and is_normalized(value):
            return value
        if self.accepts_instance(value):
            value = self._convert(self.codec.write, value)
        instance = self._convert(self.codec.read, self._validate_wire_value(value, union_cache))
        if not self.codec.is_builtin:  # Otherwise a model could be built that cannot be written.
            self._validate_wire_value(self._convert(self.codec.write, instance), union_cache)
        return instance

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        if isinstance(validated, options.native_types):
            return validated
        wire_value = self.codec.write(validated)
        if self.codec.is_builtin:
            return wire_value
        return self.inner.to_wire(self.inner.validate(wire_value), options)

    def matches_type(self, validated: Any) -> bool:
        cls = type(validated)
        return issubclass(cls, self.cls) or (self.cls is float and cls is int)

    def accepts_instance(self, value: object) -> bool:
        if value is MISSING or not self.matches_type(value):
            return False
        return self.is_argument or type(value) not in _JSON_CLASSES

    def _validate_wire_value(self, value: object, union_cache: UnionCache) -> object:
        try:
            return self.inner.validate(value, union_cache)
        except ValidationFailure as failure:
            # Drop `partial_value`: enclosing rules expect an instance of `cls`.
            raise ValidationFailure(failure.issues) from None

    def _convert(self, converter: Callable[[Any], object], value: object) -> object:
        converted = call_user_function(converter, value)
        if converted is not MISSING:
            return converted
        message = f"expected a valid {self.cls.__name__}"
        if issubclass(self.cls, Enum):
            raise make_failure("invalid_enum_value", message)
        raise make_failure("invalid_string" if self.json_types == (str,) else "custom", message)


def find_codec(validator: Validator) -> CodecValidator | None:
    """Return the codec that `validator` is, possibly inside rules and limits, or None."""
    while validator is not validator.unwrapped and not isinstance(validator, CodecValidator):
        validator = validator.children[0]
    return validator if isinstance(validator, CodecValidator) else None


def _parse_datetime(cls: Any, text: str) -> object:
    text = text.upper()
    if not text.startswith("60", _SECONDS_INDEX):
        return cls.fromisoformat(text)
    # A datetime has no leap second, so use the last microsecond of the UTC day.
    text = f"{text[:_SECONDS_INDEX]}59{text[_SECONDS_INDEX + 2 :]}"
    timestamp = cls.fromisoformat(text).replace(microsecond=999_999)
    utc_timestamp = timestamp - timestamp.utcoffset()
    if (utc_timestamp.hour, utc_timestamp.minute) != (23, 59):
        raise ValueError("a leap second must end a UTC day")
    return timestamp


def format_datetime(timestamp: Any, min_timespec: str = "seconds") -> str:
    """Format the datetime or time `timestamp` as RFC 3339, with the fewest exact digits.

    `min_timespec` is the `isoformat` precision of a timestamp that has no fraction of a second.
    """
    if not timestamp.microsecond:
        timespec = min_timespec
    elif timestamp.microsecond % 1000:
        timespec = "microseconds"
    else:
        timespec = "milliseconds"
    text: str = timestamp.isoformat(timespec=timespec)
    return text.replace("+00:00", "Z")


def _is_utc(timestamp: Any) -> bool:
    return timestamp.tzinfo is datetime.UTC and not timestamp.fold


def _is_naive_or_utc(timestamp: Any) -> bool:
    return (timestamp.tzinfo is None or timestamp.tzinfo is datetime.UTC) and not timestamp.fold


def _make_codec(
    wire_type: object,
    read: Callable[[Any], object],
    write: Callable[[Any], object],
    is_normalized: Callable[[Any], bool] | None = None,
) -> Codec:
    codec = Codec(wire_type, read=read, write=write)
    codec.is_builtin = True
    codec.is_normalized = is_normalized
    return codec


def _make_string_type(schema_format: str | None, expected: str, pattern: str) -> object:
    string_format = Format(expected, pattern)
    string_format.needs_escapes = False
    string_format.schema_format = schema_format
    return Annotated[str, string_format]


def _has_missing_hook(cls: type) -> bool:
    return any("_missing_" in vars(base) for base in cls.__mro__ if base is not Enum)


@lru_cache(maxsize=512)
def find_builtin_codec(cls: Any, *, allows_naive: bool = False) -> Codec | None:
    """Return the kit's own codec for `cls`, or None. `allows_naive` applies to a `datetime`."""
    if issubclass(cls, Flag):
        # Convert twice: a flag declared with EJECT returns a plain int for unknown bits.
        return _make_codec(
            Annotated[int, Range(0)], lambda bits: cls(cls(bits).value), attrgetter("value")
        )
    if issubclass(cls, Enum) and _has_missing_hook(cls):
        wire_type: Any = Literal[*(member.value for member in cls)]
        for value_type in {type(member.value) for member in cls}:
            wire_type |= value_type  # `_missing_` decides what any other value of that type means.
        return _make_codec(wire_type, cls, attrgetter("value"))
    return _find_string_codec(cls, allows_naive=allows_naive)


def _find_string_codec(cls: Any, *, allows_naive: bool) -> Codec | None:
    """Return the codec for a date, time or UUID class, or None.

    Classes are matched by name, so that only a program that uses `datetime` or `uuid` imports it.
    """
    match cls.__module__, cls.__name__:
        case "datetime", "datetime" if allows_naive:
            # JSON Schema's formats for a datetime and for a time both require an offset.
            expected = "a date and time, such as 2026-08-03T09:15:00"
            wire_type = _make_string_type(
                None, expected, f"{_NAIVE_DATETIME_PATTERN}{_OFFSET_PATTERN}?"
            )
            read = partial(_parse_datetime, cls)
            return _make_codec(wire_type, read, format_datetime, _is_naive_or_utc)
        case "datetime", "time":
            wire_type = _make_string_type(None, "a time such as 09:15:00", _TIME_PATTERN)
            return _make_codec(
                wire_type,
                lambda text: cls.fromisoformat(text.upper()),
                format_datetime,
                _is_naive_or_utc,
            )
        case "datetime", "datetime":
            expected = "a date and time with a zone, such as 2026-08-03T09:15:00Z"
            wire_type = _make_string_type(
                "date-time", expected, _NAIVE_DATETIME_PATTERN + _OFFSET_PATTERN
            )
            return _make_codec(wire_type, partial(_parse_datetime, cls), format_datetime, _is_utc)
        case "datetime", "date":
            # A datetime is also a date. Calling its own `isoformat` ensures that it is rejected.
            wire_type = _make_string_type("date", "a date such as 2026-08-03", _DATE_PATTERN)
            return _make_codec(
                wire_type, cls.fromisoformat, methodcaller("isoformat"), lambda _: True
            )
        case "uuid", "UUID":
            wire_type = _make_string_type("uuid", "a UUID with hyphens", _UUID_PATTERN)
            return _make_codec(wire_type, cls, str)
    return None
