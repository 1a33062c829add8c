"""The interface of a validator, which is what the kit builds from one annotation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Any, Final, NamedTuple

from ..issues import IssueCode, ValidationFailure, ValidationIssue, describe_type, make_failure
from ..markers import rule, run_rules
from ..values import JSON_TYPE_NAMES, MAX_VALUES, MISSING, to_builtin

type UnionCache = TrialCache | None  # None unless an enclosing union is trying its members.
# A dict or list of nested values, and a function that returns the validator for a key or index.
type Contents = tuple[Any, Callable[[Any], Validator]]


class TrialCache:
    """What the validators record while a union tries its members."""

    def __init__(self) -> None:
        # The results of nested unions, by (validator, id of the value).
        self.results: dict[tuple[Validator, int], Any] = {}
        self.has_recovered = False  # `DefaultOnError` or `SkipOnError` has discarded a value.


class WireOptions(NamedTuple):
    """The options of `Validator.to_wire`."""

    native_types: tuple[type, ...] = ()  # Instances of these classes are not converted.
    checks_unions: bool = True  # Whether to reject a value that its union would not parse back.


DEFAULT_WIRE_OPTIONS: Final = WireOptions()
UNCHECKED_WIRE_OPTIONS: Final = WireOptions(checks_unions=False)


class Validator:
    """Converts a wire value to its validated, immutable form, and back."""

    json_types: tuple[type, ...]  # The built-in types that it can accept, the closest first.
    expected: str  # Completes the message "expected ...".
    children: Sequence[Validator] = ()
    max_repeat_count: float = 1  # How many times `children` can occur in one value.
    is_recursive = False  # It is a container that an alias makes its own descendant.
    precedence = 2  # Among the members of a union that accept a value, the lowest wins.
    fields_by_key: Mapping[str, Any] = frozendict()  # A model's fields, by wire name.
    literals_by_key: Mapping[str, Any] = frozendict()  # Validators of required `Literal` fields.
    contested_members: frozenset[Validator] = frozenset()  # See `UnionValidator`.

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        """Return the validated form of `value`, or raise `ValidationFailure`."""
        return self.require_json_type(value)

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        """Return `validated` as new dicts and lists, or raise `ValidationFailure`."""
        return validated

    def matches_type(self, validated: Any) -> bool:
        """Return whether `validated` has a type that `validate` can return."""
        return type(validated) in self.json_types

    def accepts_instance(self, value: object) -> bool:
        """Return whether `value` is an object, such as a model, that replaces a wire value."""
        return False

    def classify_invalid_value(self, value: object) -> object:
        """Return one of a few categories of invalid values, which determines the issues of `value`.

        Return None if `value` is in no such category, and may be valid.
        """
        cls = type(value)
        has_wrong_type = cls not in self.json_types and cls in JSON_TYPE_NAMES
        return cls if has_wrong_type and not self.children else None

    def get_contents(self, value: object) -> Contents:
        """Return the nested values that `validate` would keep of `value`, and their validators."""
        return (), lambda key: self

    def get_candidates(self, value: object) -> Sequence[Validator]:
        """Return the union members that may accept `value`. A non-union is its only candidate."""
        return (self,)

    @cached_property
    def unwrapped(self) -> Validator:
        """The validator inside any rules, limits and codecs."""
        return self

    @cached_property
    def needs_limit_check(self) -> bool:
        """Whether the declarations allow a value that exceeds the depth or value count limit.

        This reads every reachable declaration, so that an invalid one fails on first use.
        """
        max_counts: dict[Validator, float] = {}

        def get_max_value_count(validator: Validator) -> float:
            if validator not in max_counts:
                max_counts[validator] = inf  # The result for a recursive reference.
                child_count = max(sum(map(get_max_value_count, validator.children)), 1)
                repeat_count = validator.max_repeat_count
                max_counts[validator] = 1 + repeat_count * child_count if repeat_count else 1
            return max_counts[validator]

        return get_max_value_count(self) > MAX_VALUES

    @cached_property
    def has_contested_union(self) -> bool:
        """Whether a union in this type may write a value that it would parse differently."""
        return any(validator.contested_members for validator in find_reachable(self))

    @cached_property
    def compiled(self) -> dict[object, Any]:
        """The speed-ups' functions, stored here so that they are freed with the type."""
        return {}

    def require_json_type(self, value: object) -> Any:
        """Return `value` as one of `json_types`, or raise `ValidationFailure`."""
        if type(value) in self.json_types:
            return value
        value = to_builtin(value)
        if type(value) in self.json_types:
            return value
        raise self.make_type_failure("invalid_type", value)

    def make_type_failure(self, code: IssueCode, value: object) -> ValidationFailure:
        """Create the failure for a `value` that is MISSING or has the wrong type."""
        if value is MISSING:
            return make_failure(code, f"missing; expected {self.expected}")
        return make_failure(code, f"expected {self.expected}, got {describe_type(value)}")


class WrapperValidator(Validator):
    """The base class of validators that add a step to `inner`, and delegate the rest to it."""

    def __init__(self, inner: Validator) -> None:
        self.inner = inner
        self.children = (inner,)
        self.unwrapped = inner.unwrapped
        self.json_types = inner.json_types
        self.expected = inner.expected
        self.precedence = inner.precedence

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        return self.inner.to_wire(validated, options)

    def matches_type(self, validated: Any) -> bool:
        return self.inner.matches_type(validated)

    def accepts_instance(self, value: object) -> bool:
        return self.inner.accepts_instance(value)

    def get_contents(self, value: object) -> Contents:
        return self.inner.get_contents(value)


class RuleValidator(WrapperValidator):
    """Validates with `inner`, and then runs `rules` on the result."""

    def __init__(self, inner: Validator, rules: Sequence[rule]) -> None:
        super().__init__(inner)
        self.rules = rules

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        """Validate `value`. Rules run after a bound or format violation, but not a type error."""
        issues: list[ValidationIssue] = []
        try:
            validated = self.inner.validate(value, union_cache)
        except ValidationFailure as failure:
            if failure.partial_value is MISSING:
                raise
            validated = failure.partial_value
            issues = failure.issues
        issues = run_rules(self.rules, validated, issues)
        if issues:
            raise ValidationFailure(issues, validated)
        return validated


def find_reachable(root: Validator, stop_at: type | tuple[type, ...] = ()) -> Iterable[Validator]:
    """Return `root` and its descendants, without descending into instances of `stop_at`."""
    visited = set()
    stack = [root]
    while stack:
        validator = stack.pop()
        if validator in visited:
            continue
        visited.add(validator)
        if not isinstance(validator, stop_at):
            stack += validator.children
    return visited
