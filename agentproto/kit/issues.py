"""The results of a failed validation: issues, the error that carries them, and safe results.

No message contains an input value, which may be a secret.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar, Final, Literal
lazy from difflib import get_close_matches

from .values import JSON_TYPE_NAMES, MAX_DEPTH, MISSING

MAX_ISSUES: Final = 100
_MAX_NAME_LENGTH: Final = 40  # A longer key or type name is truncated in messages.

Path = tuple[str | int, ...]
IssueCode = Literal[
    "custom",
    "invalid_enum_value",
    "invalid_json",
    "invalid_key",
    "invalid_literal",
    "invalid_string",
    "invalid_type",
    "invalid_union",
    "invalid_union_discriminator",
    "not_finite",
    "too_big",
    "too_small",
    "unrecognized_keys",
]


@dataclass(frozen=True, slots=True, repr=False)  # A generated `__repr__` would import `inspect`.
class ValidationIssue:
    """One problem in a value.

    `path` consists of wire names and array indexes. `message` never contains the value.
    """

    code: IssueCode
    path: Path
    message: str

    def __repr__(self) -> str:
        return f"ValidationIssue(code={self.code!r}, path={self.path!r}, message={self.message!r})"

    def __str__(self) -> str:
        return format_issue(self.code, self.path, self.message)


def format_issue(code: str, path: Path, message: str) -> str:
    """Format the parts of an issue as one line."""
    return f"{format_path(path)}: {message} [{code}]"


Faults = Iterator[ValidationIssue]


def fault(message: str, *path: str | int) -> ValidationIssue:
    """Create an issue for a rule to yield. `path` has wire names, relative to the rule's owner."""
    return ValidationIssue("custom", path, message)


class AgentProtocolValidationError(TypeError, ValueError):
    """A value is invalid. `issues` lists its problems in field order, 100 at most."""

    __match_args__ = ("issues",)

    def __init__(self, issues: Iterable[ValidationIssue]) -> None:
        self.issues = tuple(issues)
        self.args = (self.issues,)

    def __str__(self) -> str:
        return "\n".join(map(str, self.issues))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AgentProtocolValidationError) and self.issues == other.issues

    def __hash__(self) -> int:
        return hash(self.issues)


class DeclarationError(TypeError):
    """A type, field or rule is declared in a way that the kit cannot validate."""


@dataclass(frozen=True)
class ParseSuccess[T]:
    """The result of a safe parse that succeeded. It is truthy."""

    success: ClassVar[Literal[True]] = True
    data: Final[T]  # type: ignore[misc, unused-ignore]

    def __bool__(self) -> Literal[True]:
        return True


@dataclass(frozen=True)
class ParseFailure:
    """The result of a safe parse that failed. It is falsy."""

    success: ClassVar[Literal[False]] = False
    issues: tuple[ValidationIssue, ...]

    def __bool__(self) -> Literal[False]:
        return False


type SafeParseResult[T] = ParseSuccess[T] | ParseFailure


def call_safely[T](parser: Callable[..., T], *arguments: object) -> SafeParseResult[T]:
    """Call `parser` with `arguments`, and return a validation error as a `ParseFailure`."""
    try:
        return ParseSuccess(parser(*arguments))
    except AgentProtocolValidationError as error:
        return ParseFailure(error.issues)


class ValidationFailure(Exception):
    """Carries issues up through the validators. It never leaves the kit.

    If the value has the right type and only violates a bound, format or rule, `partial_value` is
    its validated form, so that enclosing rules can still run. Otherwise it is MISSING.
    """

    __slots__ = ("issues", "partial_value")

    def __init__(self, issues: list[ValidationIssue], partial_value: object = MISSING) -> None:
        self.issues = issues[:MAX_ISSUES]
        self.partial_value = partial_value

    def prefix_issues(self, key: str | int) -> list[ValidationIssue]:
        """Return the issues with `key` at the start of each path."""
        return [
            ValidationIssue(issue.code, (key, *issue.path), issue.message) for issue in self.issues
        ]


def make_failure(
    code: IssueCode, message: str, partial_value: object = MISSING
) -> ValidationFailure:
    """Create a failure with one issue, which concerns the value as a whole."""
    return ValidationFailure([ValidationIssue(code, (), message)], partial_value)


def make_bounds_issue(
    size: float, minimum: float, maximum: float, unit: str = ""
) -> ValidationIssue:
    """Create the issue for a number, or a length in `unit`s, that is outside its bounds."""
    if size < minimum:
        return ValidationIssue("too_small", (), f"expected at least {_format_size(minimum, unit)}")
    return ValidationIssue("too_big", (), f"expected at most {_format_size(maximum, unit)}")


def _format_size(size: float, unit: str) -> str:
    if not unit:
        return str(size)
    return f"{size} {unit}" if size == 1 else f"{size} {unit}s"


def call_user_function(function: Callable[[Any], object], value: object) -> object:
    """Call a user's format, codec or hook with `value`, and return MISSING if it raises."""
    try:
        return function(value)
    except NameError as error:  # The function is broken, whatever the value.
        raise DeclarationError(f"a function in a declaration failed: {error}") from None
    except Exception:  # The exception's message may contain the value.
        return MISSING


def run_validation[T](function: Callable[..., T], *arguments: object) -> T:
    """Call `function`, and convert a `ValidationFailure` to `AgentProtocolValidationError`."""
    try:
        return function(*arguments)
    except ValidationFailure as failure:
        issues = failure.issues
    except RecursionError:
        issues = [fault(f"nested more than {MAX_DEPTH} levels deep")]
    # Raise outside the `except` block, so that no exception that refers to the input is chained.
    raise AgentProtocolValidationError(issues)


def describe_type(value: object) -> str:
    """Describe the type of `value` for a message, as in "a string"."""
    cls = type(value)
    return JSON_TYPE_NAMES.get(cls) or f"a Python {cls.__name__:.{_MAX_NAME_LENGTH}}"


def quote_name(name: str) -> str:
    """Quote the key `name`, truncated and escaped so that it is safe to print."""
    if len(name) > _MAX_NAME_LENGTH:
        return f"{name[:_MAX_NAME_LENGTH]!r}..."
    return repr(name)


def format_path(path: Iterable[str | int]) -> str:
    """Format `path` as in `payload.changes[0].path`, or as `$` for the root."""
    return "".join(map(_format_segment, path)).removeprefix(".") or "$"


def _format_segment(segment: str | int) -> str:
    if isinstance(segment, int):
        return f"[{segment}]"
    is_identifier = (
        len(segment) <= _MAX_NAME_LENGTH and segment.isascii() and segment.isidentifier()
    )
    return f".{segment}" if is_identifier else f"[{quote_name(segment)}]"


def format_suggestion(value: object, names: Iterable[str]) -> str:
    """Return " (did you mean ...?)" if `value` is close to one of `names`, and "" otherwise."""
    if not isinstance(value, str) or len(value) > _MAX_NAME_LENGTH:
        return ""
    # Comparing lengths and sets of letters first spares most rejections the cost of difflib.
    min_length = len(value) * 3 // 5
    max_length = len(value) * 5 // 3
    letters = set(value.lower())
    similar_names = [
        name
        for name in names
        if min_length <= len(name) <= max_length and len(letters ^ _get_letters(name)) <= 2
    ]
    return _format_closest_name(value, *similar_names) if similar_names else ""


@lru_cache(maxsize=512)  # A log tends to have the same mistake on every line.
def _format_closest_name(value: str, *names: str) -> str:
    names_by_lowercase = {name.lower(): name for name in names}
    with suppress(Exception):  # The runtime may forbid the lazy import.
        if matches := get_close_matches(value.lower(), names_by_lowercase, n=1, cutoff=0.75):
            return f" (did you mean {names_by_lowercase[matches[0]]!r}?)"
    return ""


@lru_cache(maxsize=512)
def _get_letters(name: str) -> frozenset[str]:
    return frozenset(name.lower())
