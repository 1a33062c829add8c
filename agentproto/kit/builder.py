"""Builds validators from annotations. An unsupported declaration raises `DeclarationError`."""

import dataclasses
import typing
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from itertools import groupby
from math import inf
from types import FunctionType, NoneType
from typing import Any, Final, ForwardRef, Literal, NamedTuple, TypeVar, cast

from .annotations import (
    bind_type_arguments,
    pop_markers,
    resolve_forward_references,
    split_generic,
    unwrap_hint,
)
from .fields import build_fields
from .foreign_metadata import check_foreign_metadata
from .issues import DeclarationError
from .markers import (
    AllowNaive,
    Checked,
    Codec,
    DefaultOnError,
    Extra,
    Format,
    JavaScript,
    Length,
    Marker,
    Prefer,
    Range,
    SkipOnError,
    Strip,
    Wire,
    rule,
)
from .screen import LimitValidator, Screen
from .union_builder import UnionMembers
from .validators.base import RuleValidator, Validator, find_reachable
from .validators.codecs import CodecValidator, find_builtin_codec
from .validators.containers import (
    ArrayValidator,
    JsonValidator,
    MappingValidator,
    TypeVarValidator,
)
from .validators.models import Field, ModelOptions, ModelValidator
from .validators.scalars import (
    BooleanValidator,
    FloatValidator,
    IntegerValidator,
    JavaScriptNumberValidator,
    LiteralValidator,
    NullValidator,
    StringValidator,
)
from .values import NULL, JsonValue, Null

# What to declare instead of each unsupported type.
_ALTERNATIVES: Final[dict[object, str]] = {
    list: "tuple[T, ...] or Sequence[T], which are immutable once validated",
    dict: "Mapping[str, T] or JsonObject, which are immutable once validated",
    **dict.fromkeys((set, frozenset, tuple, Sequence), "tuple[T, ...]"),
    **dict.fromkeys((Mapping, frozendict), "Mapping[str, T], with keys that are strings in JSON"),
    **dict.fromkeys((Any, object), "JsonValue"),
    typing.Self: "the class's own name",
    Final: "Final[T]",
}


_FIELD_MARKER_TYPES: Final = (Wire, Extra, DefaultOnError)


def build_validator(
    hint: Any, *, is_field: bool = False, is_optional: bool = False, is_argument: bool = False
) -> Validator:
    """Build the validator for `hint`.

    If `is_field`, `hint` may have the markers of a field. If `is_optional`, `None` means absent.
    If `is_argument`, the values are constructor arguments instead of wire values.
    """
    position = _Position(_FIELD_MARKER_TYPES if is_field else (), is_optional)
    return _ValidatorBuilder(is_argument=is_argument).build(hint, position)


class _Position(NamedTuple):
    """Where a type occurs."""

    handled_marker_types: tuple[type, ...] = ()  # The markers that its field or array interprets.
    is_optional: bool = False


_ITEM_POSITION: Final = _Position(handled_marker_types=(SkipOnError,))


class _ValidatorBuilder:
    """Builds the validators of one annotation, which may contain recursive aliases."""

    def __init__(self, *, is_argument: bool) -> None:
        self._is_argument = is_argument
        # By type and markers. An alias refers to itself through a container that is still open.
        self._containers: list[tuple[object, Validator]] = []
        self._open_containers: list[Validator] = []

    def build(self, hint: Any, position: _Position) -> Validator:
        """Build the validator for `hint` at `position`."""
        hint, markers = _unwrap_markers(hint, position)
        rules = pop_markers(markers, rule)
        screens = pop_markers(markers, Screen)
        if _is_union(hint):
            members = UnionMembers()
            self._add_members(members, hint, markers, [], position)
            validator = members.build_validator(JSON_VALIDATOR)
        else:
            validator = self._build_non_union(hint, markers, position)
        return _wrap_validator(validator, [*screens, *rules])

    def _add_members(
        self,
        members: UnionMembers,
        hint: Any,
        markers: list[object],
        checks: list[object],
        position: _Position,
    ) -> None:
        """Add the members of the union `hint`, and of the unions nested in it, to `members`.

        `markers` apply to each member except null. `checks`, the rules and limits of a nested
        union, apply to each member.
        """
        # `SkipOnError` concerns a whole item, so it cannot be on one member.
        member_position = _Position() if position is _ITEM_POSITION else position
        with members.open_union(pop_markers(markers, Prefer)):
            for member_hint in typing.get_args(hint):
                member_type, own_markers = _unwrap_markers(member_hint, member_position)
                is_none = member_type in (None, NoneType, Literal[None])
                if is_none and position.is_optional:
                    continue
                all_checks = [
                    *pop_markers(own_markers, Screen),
                    *pop_markers(own_markers, rule),
                    *checks,
                ]
                all_markers = (
                    own_markers if is_none or member_type is Null else own_markers + markers
                )
                if _is_union(member_type):
                    self._add_members(members, member_type, all_markers, all_checks, position)
                else:
                    validator = self._build_non_union(member_type, all_markers, position)
                    members.add(member_type, _wrap_validator(validator, all_checks))

    def _build_non_union(self, hint: Any, markers: list[object], position: _Position) -> Validator:
        origin, arguments = split_generic(hint)
        cls = origin if isinstance(origin, type) else object
        codec = _pop_codec(cls, markers)
        if codec:
            wire_validator = build_validator(codec.wire_type)
            validator: Validator | None = CodecValidator(
                wire_validator, codec, cls, is_argument=self._is_argument
            )
        elif origin in (tuple, Sequence, Mapping, frozendict):
            validator = self._build_container(hint, markers)
        elif dataclasses.is_dataclass(cls):
            bindings = bind_type_arguments(cls, arguments)
            is_unbound = all(parameter is argument for parameter, argument in bindings.items())
            validator = get_model_validator(cls, () if is_unbound else tuple(bindings.values()))
        else:
            validator = _build_scalar(hint, markers, is_optional=position.is_optional)
        if validator is None and isinstance(hint, str | ForwardRef):
            raise DeclarationError(
                f"{hint!r} is quoted outside a model, or an alias contains itself"
            )
        if validator is None:
            alternative = _ALTERNATIVES.get(
                origin, "a @model class, or give it a Codec in Annotated"
            )
            raise DeclarationError(f"cannot validate {hint!r}; use {alternative}")
        if markers:
            raise DeclarationError(f"{markers[0]!r} does not apply to {hint!r}")
        return validator

    def _build_container(self, hint: Any, markers: list[object]) -> Validator | None:
        """Build an array or a mapping, and remove its `markers`. Return None for another `hint`."""
        origin, arguments = split_generic(hint)
        is_array = (origin is tuple and arguments[1:] == (...,)) or (
            origin is Sequence and len(arguments) == 1
        )
        is_mapping = origin in (Mapping, frozendict) and len(arguments) == 2
        is_fixed_tuple = origin is tuple and not is_array and hasattr(hint, "__args__")
        if not (is_array or is_mapping or is_fixed_tuple):
            return None
        is_javascript = bool(pop_markers(markers, JavaScript))
        bounds = _intersect_bounds([] if is_fixed_tuple else pop_markers(markers, Length), 0)
        key = (hint, bounds, is_javascript)
        for other_key, container in self._containers:
            if other_key == key:
                container.is_recursive |= container in self._open_containers
                return container
        children: list[Validator] = []  # Filled below, since a child may refer to the container.
        child_position = _Position()
        if is_array:
            arguments = arguments[:1]
            child_position = _ITEM_POSITION
            _, item_markers = unwrap_hint(arguments[0])
            is_tolerant = bool(pop_markers(item_markers, SkipOnError)) and not self._is_argument
            container = ArrayValidator(children, *bounds, skips_invalid_items=is_tolerant)
        elif is_mapping:
            # A mapping of free-form values is itself free-form JSON.
            is_free_form = unwrap_hint(arguments[-1])[0] is JsonValue
            has_index_keys_first = is_javascript or is_free_form
            container = MappingValidator(
                children, *bounds, has_index_keys_first=has_index_keys_first
            )
        else:
            container = ArrayValidator(children, len(arguments), len(arguments), is_fixed=True)
        self._containers.append((key, container))
        self._open_containers.append(container)
        children += [self.build(argument, child_position) for argument in arguments]
        self._open_containers.pop()
        if is_mapping and not (
            children[0].json_types == (str,) or isinstance(children[0], TypeVarValidator)
        ):
            return None
        return container


def _is_union(hint: object) -> bool:
    return typing.get_origin(hint) is typing.Union


def _unwrap_markers(hint: Any, position: _Position) -> tuple[Any, list[object]]:
    """Return the type behind `hint`, and those of its markers that a validator must apply."""
    hint, metadata = unwrap_hint(hint)
    if isinstance(hint, TypeVar) and _has_custom_codec(_build_bound(hint)):
        # Only the bound has the wire form, so the variable cannot stand for anything narrower.
        hint, bound_metadata = unwrap_hint(_resolve_bound(hint))
        metadata = bound_metadata + metadata
    markers: list[object] = []
    for item in metadata:
        if not isinstance(item, Marker | str):
            check_foreign_metadata(item)
        elif not isinstance(item, (str, Checked, *position.handled_marker_types)):
            markers.append(item)
    return hint, markers


def _wrap_validator(validator: Validator, checks: Sequence[object]) -> Validator:
    """Wrap `validator` in the limits and the rules `checks`, the innermost first."""
    for is_rule, group in groupby(checks, lambda check: isinstance(check, rule)):
        markers: list[Any] = list(group)
        if is_rule:
            validator = RuleValidator(validator, markers)
            continue
        for screen in markers:
            validator = LimitValidator(validator, screen, JSON_VALIDATOR)
    return validator


def _pop_codec(cls: type, markers: list[object]) -> Codec | None:
    """Return the codec among `markers` or the kit's own for `cls`, and remove its markers."""
    if codecs := pop_markers(markers, Codec):
        return codecs[-1]
    naive_codec = find_builtin_codec(cls, allows_naive=True) if cls.__name__ == "datetime" else None
    if naive_codec and pop_markers(markers, AllowNaive):
        return naive_codec
    return find_builtin_codec(cls)


def _build_scalar(hint: Any, markers: list[object], *, is_optional: bool) -> Validator | None:
    """Build a type that has no declared children, and remove its `markers`, or return None."""
    is_javascript = bool(pop_markers(markers, JavaScript))
    if hint is str:
        strip_characters = "".join(marker.characters for marker in pop_markers(markers, Strip))
        min_length, max_length = _intersect_bounds(pop_markers(markers, Length), 0)
        formats = pop_markers(markers, Format)
        return StringValidator(min_length, max_length, formats, strip_characters)
    if hint is int or hint is float:
        minimum, maximum = _intersect_bounds(pop_markers(markers, Range), -inf)
        if hint is int:
            return IntegerValidator(minimum, maximum)
        return (JavaScriptNumberValidator if is_javascript else FloatValidator)(minimum, maximum)
    if hint is bool:
        return BooleanValidator()
    if hint is None or hint is NoneType or hint is Null:
        return NullValidator(NULL if hint is Null else None)
    if hint is JsonValue:
        return JSON_VALIDATOR
    if isinstance(hint, TypeVar):
        bound = _build_bound(hint)
        return TypeVarValidator(_find_class_validator, bound, is_javascript=is_javascript)
    if typing.get_origin(hint) is Literal or (isinstance(hint, type) and issubclass(hint, Enum)):
        options = list(_iterate_options(hint))
        if is_optional:
            options = [option for option in options if option is not None] or options
        return LiteralValidator(options)
    return None


def _intersect_bounds(markers: Sequence[Length | Range], default_min: float) -> tuple[float, float]:
    """Return the narrowest (minimum, maximum) that satisfies all `markers`."""
    minimum = default_min
    maximum = inf
    for marker in markers:
        if type(marker.min) not in (int, float) or type(marker.max) not in (int, float):
            raise DeclarationError(f"{marker!r}: min and max must be int or float")
        if not marker.min <= marker.max:  # Also rejects NaN.
            raise DeclarationError(f"{marker!r}: min={marker.min} must be <= max={marker.max}")
        minimum = max(minimum, marker.min)
        maximum = min(maximum, marker.max)
    return minimum, maximum


def _iterate_options(hint: Any) -> Iterator[object]:
    """Yield the values of the `Literal`, or the members of the enum, `hint`."""
    origin, arguments = split_generic(hint)
    options = arguments if origin is Literal else list(hint)
    if not options:
        raise DeclarationError(f"{hint!r} has no values")
    for option in options:
        alias_validator = (
            build_validator(option) if isinstance(option, typing.TypeAliasType) else None
        )
        if isinstance(alias_validator, LiteralValidator):
            yield from alias_validator.options.values()
        elif type(getattr(option, "value", option)) in (str, int, bool, NoneType):
            yield option
        else:
            raise DeclarationError(f"{hint!r} must list strings, integers, booleans or None")


def _resolve_bound(variable: TypeVar) -> Any:
    """Return the bound of `variable`, or the union of its constraints, or None."""
    bounds = variable.__constraints__ or filter(None, [variable.__bound__])
    # A PEP 695 parameter has no module of its own, but the function that evaluates its bound does.
    evaluate = variable.evaluate_bound or variable.evaluate_constraints
    owner = evaluate if isinstance(evaluate, FunctionType) else variable
    hints = [resolve_forward_references(bound, owner) for bound in bounds]
    return cast(Any, typing.Union)[*hints] if hints else None


def _build_bound(variable: TypeVar) -> Validator | None:
    """Build the validator for the bound or the constraints of `variable`, if there is one."""
    if bound := _resolve_bound(variable):
        with suppress(DeclarationError):  # The bound may be a protocol, which has no JSON form.
            return build_validator(bound)
    return None


def _has_custom_codec(validator: Validator | None) -> bool:
    """Return whether `validator` has a user's `Codec` outside any model."""
    return validator is not None and any(
        isinstance(descendant, CodecValidator) and not descendant.codec.is_builtin
        for descendant in find_reachable(validator, ModelValidator)
    )


def get_model_validator(cls: Any, arguments: tuple[object, ...] = ()) -> ModelValidator:
    """Return the validator for the dataclass `cls` with the type `arguments`.

    Without `arguments`, it accepts any instance, whichever type arguments that was parsed with.
    """
    own_validator = vars(cls).get("_kit_validator")
    if isinstance(own_validator, ModelValidator):
        return _build_derived_validator(cls, arguments) if arguments else own_validator
    if hasattr(cls, "_kit_thaw"):
        raise DeclarationError(f"{cls!r} needs its own @model, from this copy of the kit")
    if not cls.__dataclass_params__.frozen:
        raise DeclarationError(f"{cls!r} is mutable; declare it with @dataclass(frozen=True)")
    return _build_derived_validator(cls, arguments)


def build_model_validator(cls: Any, arguments: tuple[object, ...] = ()) -> ModelValidator:
    """Build a new validator for the dataclass `cls`. Its fields are built at first use."""
    origin = get_model_validator(cls) if arguments else None
    return ModelValidator(cls, partial(_build_model_fields, cls, arguments), origin)


def _get_explicit_arguments(cls: Any, arguments: tuple[object, ...]) -> dict[TypeVar, object]:
    """Return `arguments` by type parameter of `cls`, except a parameter that stands for itself."""
    pairs = zip(getattr(cls, "__parameters__", ()), arguments, strict=False)
    return {parameter: argument for parameter, argument in pairs if argument is not parameter}


def _build_model_fields(
    cls: Any, arguments: tuple[object, ...], options: ModelOptions
) -> list[Field]:
    """Build the fields of `cls`, and check its bounds, which may refer to `cls` itself."""
    for parameter in _get_explicit_arguments(cls, arguments):
        with suppress(NameError):  # The bound may be imported only for a type checker.
            if _has_custom_codec(_build_bound(parameter)):
                message = f"{parameter} takes no argument, since its bound has a Codec"
                raise DeclarationError(f"{cls.__qualname__}: {message}")
    return build_fields(cls, arguments, build_validator, options)


@lru_cache(maxsize=512)
def _build_derived_validator(cls: Any, arguments: tuple[object, ...]) -> ModelValidator:
    """Build the validator for a plain dataclass, or for a generic class with type `arguments`."""
    # An instance does not know its type arguments, so it could not be serialized with their codecs.
    for argument in _get_explicit_arguments(cls, arguments).values():
        if _has_custom_codec(build_validator(argument)):
            raise DeclarationError("a type argument cannot have a Codec; put that in a model")
    return build_model_validator(cls, arguments)


@lru_cache(maxsize=512)
def _find_class_validator(cls: Any) -> Validator | None:
    """Return the validator for a class that is not a JSON type but has a wire form, or None."""
    with suppress(DeclarationError):
        if hasattr(cls, "__dataclass_fields__"):
            return get_model_validator(cls)
        if issubclass(cls, Enum) or find_builtin_codec(cls):
            return build_validator(cls)
    return None


JSON_VALIDATOR: Final = JsonValidator(_find_class_validator)
