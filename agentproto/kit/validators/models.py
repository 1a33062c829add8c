"""The validator for a model: its fields, its unknown keys, its rules and its size."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Final, Literal, NamedTuple, cast

from ..issues import (
    DeclarationError,
    ValidationFailure,
    ValidationIssue,
    call_user_function,
    describe_type,
    fault,
    format_suggestion,
    make_failure,
    quote_name,
)
from ..json_encoding import count_utf8_bytes, encode_json, move_index_keys_first
from ..markers import rule, run_rules
from ..naming import NamingStyle, list_spellings, to_snake_case
from ..screen import DEFAULT_LIMITS, check_limits
from ..values import MISSING, to_builtin
from .base import (
    DEFAULT_WIRE_OPTIONS,
    UNCHECKED_WIRE_OPTIONS,
    Contents,
    UnionCache,
    Validator,
    WireOptions,
)
from .containers import MappingValidator
from .round_trip import convert_with_round_trip
from .scalars import LiteralValidator

type FieldValues = dict[str, object]  # Validated values by attribute name.
type FieldCache = dict[tuple[dataclasses.Field[Any], ModelOptions], Field]

_MAX_REPORTED_KEY_COUNT: Final = 5


class ModelOptions(NamedTuple):
    """The arguments of `model`."""

    unknown_keys: Literal["refuse", "drop", "drop_any"] = "refuse"
    wire_names: NamingStyle = "camelCase"
    nulls: Literal["refuse", "absent"] = "refuse"
    defaults: Literal["refuse", "fill"] = "refuse"
    omit_defaults: Literal[False, True] = False
    max_bytes: int | None = None


_DEFAULT_OPTIONS: Final = ModelOptions()


class Field:
    """A field of a model, as the parser and the constructor see it."""

    def __init__(self, declaration: dataclasses.Field[Any], validator: Validator) -> None:
        self.declaration = declaration
        self.name = declaration.name
        self.key = declaration.name  # The name on the wire.
        self.has_explicit_key = False  # It has a `Wire` marker.
        self.validator = validator
        self.argument_validator = validator  # For the constructor, which skips no item.
        self.is_optional = declaration.default is None
        self.is_extra = False  # The field stores an open object's undeclared keys.
        self.fills_default = False  # The parser uses the default if the key is absent.
        self.null_is_absent = False
        self.defaults_on_error = False
        self.omitted_default: object = MISSING  # The validated value that is not written, if any.
        self.description: str | None = None
        # The issues that have occurred, by the result of `Validator.classify_invalid_value`.
        self.cached_issues: dict[object, list[ValidationIssue]] = {}

    def locate_issues(self, failure: ValidationFailure) -> list[ValidationIssue]:
        """Return the issues of the field's `failure`, with paths that are relative to the model."""
        return failure.issues if self.is_extra else failure.prefix_issues(self.key)

    def cache_issues(self, value: object, issues: list[ValidationIssue]) -> None:
        """Store the `issues` of `value` in `cached_issues`, if other values have the same ones."""
        category = self.validator.classify_invalid_value(value)
        if category is not None:
            self.cached_issues[category] = issues

    def get_default(self) -> object:
        """Return the constructor's default, or MISSING if there is none."""
        if self.declaration.default_factory is not dataclasses.MISSING:
            return self.declaration.default_factory()
        if self.declaration.default is not dataclasses.MISSING:
            return self.declaration.default
        return MISSING

    @property
    def is_always_written(self) -> bool:
        """Whether every instance has this field on the wire."""
        return not self.is_optional and self.omitted_default is MISSING

    def is_omitted(self, validated: object) -> bool:
        """Return whether the field is left out of the wire form if it has the value `validated`."""
        if self.is_optional:
            return validated is None
        default = self.omitted_default
        if validated is default:
            return True
        if type(validated) is not type(default) or validated != default:
            return False
        # Equal values may be written differently, such as (1,) and (True,), or two time zones.
        to_wire = self.validator.to_wire
        return encode_json(to_wire(validated)) == encode_json(to_wire(default))

    def get_absent_value(self) -> object:
        """Return the validated value of the field if its key is absent, which must be allowed."""
        return None if self.is_optional else self.validator.validate(self.get_wire_default())

    def get_wire_default(self) -> object:
        """Return the wire form of the default, or raise `ValidationFailure`."""
        return self.validator.to_wire(self.argument_validator.validate(self.get_default()))


class ModelValidator(Validator):
    """Validates a model or a plain frozen dataclass.

    For a generic class with type arguments, `origin` is the validator without them.
    """

    json_types = (dict,)
    expected = "an object"
    precedence = 1

    def __init__(
        self,
        cls: Any,
        build_fields: Callable[[ModelOptions], list[Field]],
        origin: ModelValidator | None,
    ) -> None:
        self.cls = cls
        self._build_fields = build_fields
        self.origin = origin or self
        self.options: ModelOptions = getattr(cls, "_kit_options", _DEFAULT_OPTIONS)
        self.is_model = "_kit_options" in vars(cls)
        # Only the constructor of a model without type arguments has run this same validation.
        self.trusts_instances = self.is_model and origin is None
        self.is_abstract = bool(getattr(cls, "__abstractmethods__", None))
        self.is_closed = self.options.unknown_keys == "refuse"
        self.field_cache: FieldCache = {}  # The fields that `cls` declares, for its subclasses too.

    @cached_property
    def fields(self) -> list[Field]:
        """The fields. They are built at first use, when the names in their annotations exist."""
        return self._build_fields(self.options)

    @cached_property
    def fields_by_key(self) -> dict[str, Field]:  # type: ignore[override]
        return {field.key: field for field in self.fields if not field.is_extra}

    @cached_property
    def _keys(self) -> frozenset[str]:
        return frozenset(self.fields_by_key)

    @cached_property
    def extra_field(self) -> Field | None:
        return next((field for field in self.fields if field.is_extra), None)

    @cached_property
    def required_fields(self) -> dict[str, Field]:
        return {
            key: field
            for key, field in self.fields_by_key.items()
            if not (field.is_optional or field.fills_default)
        }

    @cached_property
    def literals_by_key(self) -> dict[str, LiteralValidator]:  # type: ignore[override]
        return {
            key: field.validator.unwrapped
            for key, field in self.required_fields.items()
            if isinstance(field.validator.unwrapped, LiteralValidator)
        }

    @cached_property
    def rules(self) -> list[rule]:
        """The rules of the class and of every base class, even if a subclass reuses the name."""
        members = (member for base in reversed(self.cls.__mro__) for member in vars(base).values())
        return list(dict.fromkeys(member for member in members if isinstance(member, rule)))

    @cached_property
    def misspelled_keys(self) -> dict[str, str]:
        """Maps each key that is a field's key in the wrong naming style to the correct key."""
        if self.options.unknown_keys != "drop" or self.extra_field:
            return {}
        return {
            spelling: key
            for key, field in self.fields_by_key.items()
            for spelling in _list_key_spellings(field)
            if spelling not in self.fields_by_key
        }

    @cached_property
    def needs_round_trip_check(self) -> bool:
        """Whether a type argument may be a contested union, which `origin` would not check."""
        return self.origin is not self and self.has_contested_union

    @property
    def children(self) -> Sequence[Validator]:  # type: ignore[override]
        return [field.validator for field in self.fields]

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        if type(value) is dict:
            return self.validate_fields(value, self.fields, {}, union_cache)
        if self.matches_type(value):
            return value if self.trusts_instances else self._validate_copy(value, union_cache)
        if isinstance(getattr(type(value), "_kit_validator", None), ModelValidator):
            message = f"expected {self.cls.__name__}, got the model {type(value).__name__}"
            raise make_failure("invalid_type", message)
        return self.validate_fields(self.require_json_type(value), self.fields, {}, union_cache)

    def _validate_copy(self, instance: object, union_cache: UnionCache) -> object:
        """Return a validated copy of `instance`, with any attributes that are not fields."""
        copy = object.__new__(type(instance))
        getattr(copy, "__dict__", {}).update(getattr(instance, "__dict__", ()))
        values, issues = _validate_attributes(instance, self.fields, union_cache)
        return self._populate(copy, values, issues)

    def validate_fields(
        self,
        data: dict[Any, object],
        fields: list[Field],
        values: FieldValues,
        union_cache: UnionCache,
    ) -> Any:
        """Validate the `fields` of `data`, and build an instance. `values` has the other fields."""
        issues: list[ValidationIssue] = []
        has_all_values = True
        for field in fields:
            raw_value = self.get_extras(data) if field.is_extra else data.get(field.key, MISSING)
            if field.cached_issues:
                category = field.validator.classify_invalid_value(raw_value)
                if category in field.cached_issues:
                    issues += field.cached_issues[category]
                    has_all_values = False
                    continue
            try:
                if raw_value is MISSING or (raw_value is None and field.null_is_absent):
                    if field.is_optional:
                        values[field.name] = None
                        continue
                    if field.fills_default:
                        raw_value = field.get_wire_default()
                values[field.name] = field.validator.validate(raw_value, union_cache)
            except ValidationFailure as failure:
                if field.defaults_on_error:
                    values[field.name] = field.get_absent_value()
                    if union_cache:
                        union_cache.has_recovered = True
                else:
                    values[field.name] = failure.partial_value
                    has_all_values &= failure.partial_value is not MISSING
                    field_issues = field.locate_issues(failure)
                    field.cache_issues(raw_value, field_issues)
                    issues += field_issues
        if self.is_closed and not self._keys.issuperset(data) and not self.extra_field:
            raise ValidationFailure([*issues, self._make_unknown_keys_issue(data)])
        for misspelled_key, key in self.misspelled_keys.items():
            if misspelled_key in data and key not in data:
                raise ValidationFailure([*issues, self._make_naming_style_issue(misspelled_key)])
        if not has_all_values:
            raise ValidationFailure(issues)
        if self.is_abstract:
            raise DeclarationError(f"{self.cls.__qualname__} is abstract; use its subclasses")
        instance = object.__new__(self.cls)
        if not (issues or self.is_model) and hasattr(instance, "__post_init__"):
            values, issues = self._run_post_init(instance, values)
        return self._populate(instance, values, issues)

    def validate_in_place(self, instance: object) -> None:
        """Validate the attributes of a new `instance`, and replace them with the results."""
        if self.needs_limit_check:
            check_limits(DEFAULT_LIMITS, instance, self)
        values, issues = _validate_attributes(instance, self.fields, None)
        self._populate(instance, values, issues)

    def get_extras(self, data: dict[Any, object]) -> dict[Any, object]:
        """Return the entries of `data` whose keys are not declared."""
        return {key: value for key, value in data.items() if key not in self.fields_by_key}

    def _make_unknown_keys_issue(self, data: dict[Any, object]) -> ValidationIssue:
        all_unknown_keys = (to_builtin(key) for key in data if key not in self.fields_by_key)
        unknown_keys = list(islice(all_unknown_keys, _MAX_REPORTED_KEY_COUNT + 1))
        names = [self._describe_key(key) for key in unknown_keys[:_MAX_REPORTED_KEY_COUNT]]
        if len(unknown_keys) > _MAX_REPORTED_KEY_COUNT:
            names.append("...")
        noun = "keys" if len(unknown_keys) > 1 else "key"
        return ValidationIssue("unrecognized_keys", (), f"unknown {noun} {', '.join(names)}")

    def _describe_key(self, key: object) -> str:
        if type(key) is not str:
            return describe_type(key)
        return quote_name(key) + format_suggestion(key, self.fields_by_key)

    def _make_naming_style_issue(self, misspelled_key: str) -> ValidationIssue:
        field = self.fields_by_key[self.misspelled_keys[misspelled_key]]
        advice = f"write {field.key!r}"
        if not field.has_explicit_key:
            style = _list_key_spellings(field)[misspelled_key]
            advice += f', or give {self.cls.__name__} wire_names="{style}"'
        return ValidationIssue("unrecognized_keys", (), f"unknown key {misspelled_key!r}; {advice}")

    def _populate(
        self, instance: Any, values: FieldValues, issues: list[ValidationIssue]
    ) -> object:
        """Store `values` in `instance`, and run the checks that concern the whole model.

        Raise `ValidationFailure` if those checks fail or `issues` is not empty.
        """
        if issues and any(value is MISSING for value in values.values()):
            raise ValidationFailure(issues)
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        if self.extra_field:
            issues += [
                ValidationIssue("invalid_key", (key,), "is a field, not an extra")
                for key in getattr(instance, self.extra_field.name)
                if key in self.fields_by_key
            ]
        if self.rules:
            issues = run_rules(self.rules, instance, issues)
        max_bytes = self.options.max_bytes
        # A field that is too long is the same problem, and may be far too long to measure.
        if (
            max_bytes
            and not any(issue.code == "too_big" for issue in issues)
            and count_utf8_bytes(encode_json(self.to_wire(instance, UNCHECKED_WIRE_OPTIONS)))
            > max_bytes
        ):
            issues.append(fault(f"expected at most {max_bytes} bytes of canonical JSON"))
        if issues:
            raise ValidationFailure(issues, instance)
        return instance

    def _run_post_init(
        self, instance: Any, values: FieldValues
    ) -> tuple[FieldValues, list[ValidationIssue]]:
        """Run a plain dataclass's `__post_init__`, and validate the fields that it changes."""
        for name, value in values.items():
            object.__setattr__(instance, name, value)
        if call_user_function(self.cls.__post_init__, instance) is MISSING:
            raise make_failure("custom", f"rejected by {self.cls.__name__}.__post_init__")
        changed_fields = [
            field
            for field in self.fields
            if getattr(instance, field.name) is not values[field.name]
        ]
        return _validate_attributes(instance, changed_fields, None)

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        if options.checks_unions and self.needs_round_trip_check:
            return convert_with_round_trip(self, validated, options)
        members = {}
        for key, field in self.origin.fields_by_key.items():
            value = getattr(validated, field.name)
            if not field.is_omitted(value):
                try:
                    members[key] = field.validator.to_wire(value, options)
                except ValidationFailure as failure:
                    raise ValidationFailure(field.locate_issues(failure)) from None
        extra_field = self.origin.extra_field
        if not extra_field:
            return members
        members |= extra_field.validator.to_wire(getattr(validated, extra_field.name), options)
        if cast(MappingValidator, extra_field.validator).has_index_keys_first:
            return move_index_keys_first(members)
        return members

    def matches_type(self, validated: Any) -> bool:
        """Accept an instance of a subclass only if that has the same fields and options."""
        cls = type(validated)
        return cls is self.cls or (
            issubclass(cls, self.cls)
            and cls.__dataclass_fields__ == self.cls.__dataclass_fields__
            and getattr(cls, "_kit_options", self.options) == self.options
            and hasattr(cls, "_kit_options") == self.is_model
        )

    def accepts_instance(self, value: object) -> bool:
        return self.matches_type(value)

    def get_present_values(self, instance: object) -> dict[str, object]:
        """Return the attributes of `instance` by wire name, without absent fields and extras."""
        values = {}
        for key, field in self.fields_by_key.items():
            value = getattr(instance, field.name, MISSING)
            if value is not None or not field.is_optional:
                values[key] = value
        return values

    def get_contents(self, value: object) -> Contents:
        extra_field = self.extra_field
        if self.matches_type(value):
            contents = self.get_present_values(value)
            extras = to_builtin(getattr(value, extra_field.name, None)) if extra_field else None
            if type(extras) is dict:
                contents |= extras
            return contents, self._get_child_validator
        data = to_builtin(value)
        if type(data) is not dict:
            return super().get_contents(value)
        if not extra_field:
            data = {key: data[key] for key in self.fields_by_key if key in data}
        return data, self._get_child_validator

    def _get_child_validator(self, key: str) -> Validator:
        if key in self.fields_by_key:
            return self.fields_by_key[key].validator
        return cast(MappingValidator, cast(Field, self.extra_field).validator).value_validator


def _list_key_spellings(field: Field) -> dict[str, NamingStyle]:
    """Return the key of `field` in each naming style."""
    if field.has_explicit_key:
        return list_spellings(to_snake_case(field.key)) if field.key[:1].isalpha() else {}
    return list_spellings(field.name.removesuffix("_"))


def _validate_attributes(
    instance: object, fields: list[Field], union_cache: UnionCache
) -> tuple[FieldValues, list[ValidationIssue]]:
    """Validate the `fields` of `instance` as constructor arguments."""
    values: FieldValues = {}
    issues: list[ValidationIssue] = []
    for field in fields:
        value = getattr(instance, field.name, MISSING)
        if value is None and field.is_optional:
            values[field.name] = None
            continue
        try:
            values[field.name] = field.argument_validator.validate(value, union_cache)
        except ValidationFailure as failure:
            values[field.name] = failure.partial_value
            issues += field.locate_issues(failure)
    return values, issues
