"""Validators for arrays and mappings, and for values that have no declared type."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from itertools import count, repeat
from math import inf
from typing import Any

from ..issues import (
    MAX_ISSUES,
    ValidationFailure,
    ValidationIssue,
    describe_type,
    make_bounds_issue,
    make_failure,
)
from ..json_encoding import move_index_keys_first
from ..values import JSON_TYPE_NAMES, MISSING, FrozenDict, to_builtin
from .base import DEFAULT_WIRE_OPTIONS, Contents, UnionCache, Validator, WireOptions
from .scalars import FloatValidator, FreeFormNumberValidator, IntegerValidator, StringValidator

# Returns the validator for the instances of a class, or None if the kit has none.
type ClassValidatorFinder = Callable[[type], Validator | None]


def _validate_entries(
    entries: Iterable[tuple[Any, object, Validator]], union_cache: UnionCache
) -> tuple[list[object], list[ValidationIssue]]:
    """Validate each (key, value, validator) of `entries`, and return the values and the issues.

    An invalid entry's value is its failure's `partial_value`.
    """
    values: list[object] = []
    issues: list[ValidationIssue] = []
    for key, value, validator in entries:
        try:
            values.append(validator.validate(value, union_cache))
        except ValidationFailure as failure:
            values.append(failure.partial_value)
            issues += failure.prefix_issues(key)
            if len(issues) >= MAX_ISSUES:
                raise ValidationFailure(issues) from None
    return values, issues


def _convert_entries(
    entries: Iterable[tuple[Any, object, Validator]], options: WireOptions
) -> list[object]:
    """Return the wire form of each (key, validated value, validator) of `entries`."""
    values = []
    for key, value, validator in entries:
        try:
            values.append(validator.to_wire(value, options))
        except ValidationFailure as failure:
            raise ValidationFailure(failure.prefix_issues(key)) from None
    return values


class ArrayValidator(Validator):
    """Validates an array: every item with its one child or, if `is_fixed`, one with each child.

    If `skips_invalid_items`, the bounds apply to the items that remain.
    """

    json_types = (list,)
    expected = "an array"

    def __init__(
        self,
        children: Sequence[Validator],
        min_length: float = 0,
        max_length: float = inf,
        *,
        is_fixed: bool = False,
        skips_invalid_items: bool = False,
    ) -> None:
        self.children = children
        self.min_length = min_length
        self.max_length = max_length
        self.is_fixed = is_fixed
        self.skips_invalid_items = skips_invalid_items
        if not is_fixed:
            self.max_repeat_count = inf if skips_invalid_items else max_length

    def _iterate_item_validators(self) -> Iterable[Validator]:
        return self.children if self.is_fixed else repeat(self.children[0])

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        raw_items = self.require_json_type(value)
        issues: list[ValidationIssue] = []
        if self.skips_invalid_items:
            items = self._collect_valid_items(raw_items, union_cache)
            length = len(items)
            if union_cache and length < len(raw_items):
                union_cache.has_recovered = True
        else:
            length = len(raw_items)
            if length > self.max_length:  # The array may be far too long to traverse.
                raw_items = raw_items[: int(self.max_length) + MAX_ISSUES]
            entries = zip(count(), raw_items, self._iterate_item_validators(), strict=False)
            items, issues = _validate_entries(entries, union_cache)
        has_valid_length = self.min_length <= length <= self.max_length
        if not has_valid_length:
            issues.append(make_bounds_issue(length, self.min_length, self.max_length, "item"))
        if not issues:
            return tuple(items)
        if any(item is MISSING for item in items) or (self.is_fixed and not has_valid_length):
            raise ValidationFailure(issues)
        raise ValidationFailure(issues, tuple(items))

    def _collect_valid_items(
        self, raw_items: list[object], union_cache: UnionCache
    ) -> list[object]:
        items = []
        for raw_item in raw_items:
            try:
                items.append(self.children[0].validate(raw_item, union_cache))
            except ValidationFailure:
                continue
        return items

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        entries = zip(count(), validated, self._iterate_item_validators(), strict=False)
        return _convert_entries(entries, options)

    def matches_type(self, validated: Any) -> bool:
        if type(validated) is not tuple or (self.is_fixed and len(validated) != len(self.children)):
            return False
        pairs = zip(validated, self._iterate_item_validators(), strict=False)
        return all(validator.matches_type(item) for item, validator in pairs)

    def get_contents(self, value: object) -> Contents:
        items = to_builtin(value)
        if type(items) is not list:
            items = []
        if self.is_fixed:
            return items[: len(self.children)], self.children.__getitem__
        return items, lambda index: self.children[0]


class MappingValidator(Validator):
    """Validates an object: every key with the first of `children`, and every value with the second.

    If `has_index_keys_first`, the keys have JavaScript's order, and otherwise that of the input.
    """

    json_types = (dict,)
    expected = "an object"
    max_repeat_count = inf

    def __init__(
        self,
        children: Sequence[Validator],
        min_length: float = 0,
        max_length: float = inf,
        *,
        has_index_keys_first: bool,
    ) -> None:
        self.children = children
        self.min_length = min_length
        self.max_length = max_length
        self.has_index_keys_first = has_index_keys_first

    @property
    def key_validator(self) -> Validator:
        return self.children[0]

    @property
    def value_validator(self) -> Validator:
        return self.children[1]

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        raw_mapping = self.require_json_type(value)
        entries, key_issues = self._validate_keys(raw_mapping)
        if self.has_index_keys_first:
            entries = move_index_keys_first(entries)
        raw_values = ((key, raw, self.value_validator) for key, (_, raw) in entries.items())
        values, value_issues = _validate_entries(raw_values, union_cache)
        mapping = FrozenDict(zip((key for key, _ in entries.values()), values, strict=True))
        if not self.min_length <= len(raw_mapping) <= self.max_length:
            bounds = (self.min_length, self.max_length)
            value_issues.append(make_bounds_issue(len(raw_mapping), *bounds, "key"))
        if not (key_issues or value_issues):
            return mapping
        if key_issues or any(member is MISSING for member in values):
            raise ValidationFailure([*dict.fromkeys(key_issues), *value_issues])
        raise ValidationFailure(value_issues, mapping)

    def _validate_keys(
        self, raw_mapping: dict[object, object]
    ) -> tuple[dict[str, tuple[object, object]], list[ValidationIssue]]:
        """Return {wire key: (validated key, raw value)} for the valid keys, and the issues."""
        entries: dict[str, tuple[object, object]] = {}
        validated_keys: set[object] = set()
        issues: list[ValidationIssue] = []
        for raw_key, raw_value in raw_mapping.items():
            try:
                key = self.key_validator.validate(raw_key)
                wire_key = self.key_validator.to_wire(key)
                if type(wire_key) is not str:  # A type variable accepts other types.
                    raise self.make_type_failure("invalid_key", raw_key)
                if wire_key in entries or key in validated_keys:
                    raise make_failure("invalid_key", "expected a key that is not there already")
            except ValidationFailure as failure:
                issues += _make_key_issues(to_builtin(raw_key), failure)
                if len(issues) >= MAX_ISSUES:
                    break
            else:
                entries[wire_key] = (key, raw_value)
                validated_keys.add(key)
        return entries, issues

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        keys = [self.key_validator.to_wire(key) for key in validated]  # Always strings.
        entries = zip(keys, validated.values(), repeat(self.value_validator), strict=False)
        return dict(zip(keys, _convert_entries(entries, options), strict=True))

    def matches_type(self, validated: Any) -> bool:
        return type(validated) is frozendict and all(
            self.key_validator.matches_type(key) and self.value_validator.matches_type(value)
            for key, value in validated.items()
        )

    def get_contents(self, value: object) -> Contents:
        members = to_builtin(value)
        return members if type(members) is dict else (), lambda key: self.value_validator


def _make_key_issues(key: object, failure: ValidationFailure) -> list[ValidationIssue]:
    if type(key) is not str:
        message = f"expected strings as keys, got {describe_type(key)}"
        return [ValidationIssue("invalid_key", (), message)]
    return [ValidationIssue("invalid_key", (key,), issue.message) for issue in failure.issues]


class JsonValidator(Validator):
    """Validates free-form JSON, normalized as in JavaScript. A model becomes its wire form."""

    json_types = tuple(JSON_TYPE_NAMES)
    expected = "a JSON value"
    max_repeat_count = inf
    precedence = 3

    def __init__(self, find_class_validator: ClassValidatorFinder) -> None:
        self._find_class_validator = find_class_validator
        number_validator = FreeFormNumberValidator()
        self.validators_by_type: dict[type, Validator] = {
            int: number_validator,
            float: number_validator,
            list: ArrayValidator([self]),
            dict: MappingValidator([StringValidator(), self], has_index_keys_first=True),
        }

    def _find_instance_validator(self, value: object) -> Validator | None:
        """Return the validator for a `value` that is not JSON but is accepted here, or None."""
        return self._find_class_validator(type(value)) if is_dataclass(type(value)) else None

    def _get_container_validator(self, validated: object) -> Validator:
        return self.validators_by_type[list if type(validated) is tuple else dict]

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        if type(value) not in JSON_TYPE_NAMES:
            if instance_validator := self._find_instance_validator(value):
                value = instance_validator.to_wire(instance_validator.validate(value))
            value = self.require_json_type(value)
        validator = self.validators_by_type.get(type(value))
        return validator.validate(value) if validator else value

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        if type(validated) is frozendict:
            return {key: self.to_wire(value) for key, value in validated.items()}
        if type(validated) is tuple:
            return [self.to_wire(item) for item in validated]
        return validated

    def matches_type(self, validated: Any) -> bool:
        if type(validated) in (tuple, frozendict):
            return self._get_container_validator(validated).matches_type(validated)
        return type(validated) in JSON_TYPE_NAMES

    def get_contents(self, value: object) -> Contents:
        if instance_validator := self._find_instance_validator(value):
            return instance_validator.get_contents(value)
        contents = to_builtin(value)
        return contents if type(contents) in (dict, list) else (), lambda key: self


class TypeVarValidator(JsonValidator):
    """Validates a type variable that has no argument.

    It accepts JSON, and keeps any instance of a class that has a validator.
    """

    def __init__(
        self,
        find_class_validator: ClassValidatorFinder,
        bound: Validator | None,
        *,
        is_javascript: bool,
    ) -> None:
        super().__init__(find_class_validator)
        self.bound = bound
        mapping_validator = MappingValidator([self, self], has_index_keys_first=is_javascript)
        self.validators_by_type[dict] = mapping_validator
        if not is_javascript:
            self.validators_by_type[int] = IntegerValidator()
            self.validators_by_type[float] = FloatValidator()

    def _find_instance_validator(self, value: object) -> Validator | None:
        return self._find_class_validator(type(value))

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        instance_validator = self._find_instance_validator(value)
        # A value may be narrower than the bound: a subclass, an enum for a str, an int for a float.
        is_subclass_instance = instance_validator and isinstance(
            value, getattr(self.bound, "cls", ())
        )
        if self.bound and not is_subclass_instance:
            validated = self.bound.validate(value, union_cache)
            if not instance_validator and type(value) is not int:
                return validated
        if instance_validator:
            return instance_validator.validate(value, union_cache)
        return super().validate(value)

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        if type(validated) in (tuple, frozendict):
            return self._get_container_validator(validated).to_wire(validated, options)
        if validator := self._find_instance_validator(validated):
            return validator.to_wire(validated, options)
        return to_builtin(validated)

    def matches_type(self, validated: Any) -> bool:
        return True

    def accepts_instance(self, value: object) -> bool:
        return self._find_instance_validator(value) is not None
