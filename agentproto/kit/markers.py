"""The markers that a declaration can put inside `Annotated`, and the `rule` decorator."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice
from math import inf
from types import FunctionType
from typing import Any, Final
lazy from inspect import isgeneratorfunction

from .issues import MAX_ISSUES, DeclarationError, ValidationIssue
from .json_encoding import JS_WHITESPACE

_CO_GENERATOR: Final = 0x20  # `inspect.CO_GENERATOR`. Importing `inspect` would slow every start.


class Marker:
    """The base class of markers.

    Markers with the same arguments are equal, so that a type written inline is built only once.
    """

    def __init__(self, *arguments: object) -> None:
        self._arguments = arguments

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and self._arguments == other._arguments

    def __hash__(self) -> int:
        return hash(self._arguments)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self._arguments))})"


class FlagMarker(Marker):
    """The base class of markers that take no arguments."""

    def __init__(self) -> None:
        super().__init__()


class Checked(FlagMarker):
    """Makes pydantic and FastAPI delegate a whole type, such as a union, to this kit."""


class Length(Marker):
    """Inclusive bounds on a string, in UTF-16 code units, on an array, or on a mapping."""

    def __init__(self, min: int = 0, max: float = inf) -> None:
        super().__init__(min, max)
        self.min = min
        self.max = max


class Range(Marker):
    """Inclusive bounds on a number."""

    def __init__(self, min: float = -inf, max: float = inf) -> None:
        super().__init__(min, max)
        self.min = min
        self.max = max


class Format(Marker):
    """A constraint on a whole string. `expected` completes the message "expected ...".

    `test` is a pattern or a function. A function rejects a string by returning a false value or by
    raising. A pattern also goes into the JSON Schema, unless it has flags or Python-only syntax.
    """

    # Hints that only this package's formats set, and that its tests verify.
    # `test` accepts every string that contains none of `unsafe_substrings` and does not start
    # with one of the characters in `unsafe_prefixes`.
    unsafe_substrings: tuple[str, ...] = ()
    unsafe_prefixes = ""
    needs_escapes = True  # False if `test` accepts no quote, backslash or control character.
    schema_format: str | None = None  # The value of JSON Schema's `format` keyword.

    def __init__(
        self, expected: str, test: str | re.Pattern[str] | Callable[[str], object]
    ) -> None:
        if not (callable(test) or isinstance(getattr(test, "pattern", test), str)):
            raise DeclarationError("Format: test must be a str pattern or a function")
        super().__init__(expected, test)
        self.expected = expected
        self.test = test

    def __repr__(self) -> str:
        return f"Format({self.expected!r})"

    @cached_property
    def matches(self) -> Callable[[str], object]:
        """`test` as a function."""
        try:
            return self.test if callable(self.test) else re.compile(self.test).fullmatch
        except re.error as error:
            raise DeclarationError(f"{self!r} has an invalid pattern: {error}") from None


# Character classes are explicit, because \s and . differ between Python and JavaScript.
SPACE_CLASS: Final = "".join(f"\\u{ord(space):04x}" for space in JS_WHITESPACE)
CONTROL_CLASS: Final = r"\u0000-\u001f\u007f-\u009f"

NOT_BLANK: Final = Format("text that is not blank", rf"[{SPACE_CLASS}]*[^{SPACE_CLASS}][\s\S]*")
TRIMMED: Final = Format(
    "text with no whitespace at either end", rf"(?![{SPACE_CLASS}])[\s\S]+(?<![{SPACE_CLASS}])"
)
PLAIN_LINE: Final = Format(
    "text with no control characters and no whitespace at either end",
    rf"(?![{SPACE_CLASS}])[^{CONTROL_CLASS}]+(?<![{SPACE_CLASS}])",
)


class Strip(Marker):
    """Removes `characters` from both ends of a string before it is validated."""

    def __init__(self, characters: str) -> None:
        super().__init__(characters)
        self.characters = characters


class Wire(Marker):
    """A field's key on the wire, where that does not follow from the attribute name."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


class Extra(FlagMarker):
    """Marks the `Mapping` field that stores an open object's undeclared keys."""


class AllowNaive(FlagMarker):
    """Allows a `datetime` to have no offset."""


class DefaultOnError(FlagMarker):
    """Makes the parser treat an invalid value of this field as absent."""


class SkipOnError(FlagMarker):
    """Makes the parser drop an invalid item. It marks the item type of an array."""


class Prefer(Marker):
    """Ranks `members` of a union: the first that accepts a value, and drops no declared key, wins.

    An alias stands for its own members.
    """

    def __init__(self, *members: object) -> None:
        if not members:
            raise DeclarationError("Prefer needs at least one member of the union")
        super().__init__(*members)
        self.members = members


class JavaScript(FlagMarker):
    """Normalizes a `float` or a `Mapping` as in JavaScript: 1.0 is 1, and index keys are first."""


class Codec(Marker):
    """Converts between a validated `wire_type` and a Python value.

    `read` converts from the wire value, and may raise to reject it. `write` converts back.
    """

    # True for the kit's own codecs, whose `write` returns a valid value for any result of `read`.
    is_builtin = False
    # Set only on the kit's date and time codecs. It returns True for an instance that `write` and
    # `read` would not change, so validation can skip them.
    is_normalized: Callable[[Any], bool] | None = None

    def __init__(
        self, wire_type: object, *, read: Callable[[Any], object], write: Callable[[Any], object]
    ) -> None:
        super().__init__(wire_type, read, write)
        self.wire_type = wire_type
        self.read = read
        self.write = write


class rule(Marker):  # noqa: N801 - a decorator, named like `property`
    """Marks a method, or a function inside `Annotated`, that yields a `fault` for each violation.

    A rule runs if every type is correct and no key is unknown, even if a bound or format is
    violated. `schema` has any JSON Schema keywords that express the same constraint.
    """

    # A hint that only this package's rules set: the rule passes if any of these fields is present.
    sufficient_fields: tuple[str, ...] = ()

    def __init__(self, test: Callable[[Any], Iterable[ValidationIssue]], **schema: object) -> None:
        flags = test.__code__.co_flags if type(test) is FunctionType else 0
        if not (flags & _CO_GENERATOR or isgeneratorfunction(test)):
            name = getattr(test, "__qualname__", "a rule")
            raise DeclarationError(f"{name} must `yield fault(...)`, not return or raise")
        super().__init__(test, repr(schema))
        self.test = test
        self.schema = schema

    def __get__(self, instance: object, cls: type) -> Any:
        return self if instance is None else lambda: self.test(instance)


def run_rules(
    rules: Iterable[rule], value: object, earlier_issues: list[ValidationIssue]
) -> list[ValidationIssue]:
    """Run `rules` on `value`, and return `earlier_issues` followed by their issues."""
    issues = list(earlier_issues)
    for current_rule in rules:
        try:
            issues += islice(current_rule.test(value), MAX_ISSUES)
        except Exception:
            # A rule may rely on its fields' bounds. If one is violated, that issue is the result.
            if not earlier_issues:
                raise
        if not all(type(issue) is ValidationIssue for issue in issues):
            raise DeclarationError(f"{current_rule.test.__qualname__} must yield only `fault(...)`")
    # Remove duplicates: a rule may call its base class's rule, which has already run.
    return list(dict.fromkeys(issues))
