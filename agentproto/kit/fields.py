"""Builds the fields of a model: their wire names, and what an absent key or a null means."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from functools import partial
from types import NoneType
from typing import Any, Final

from .annotations import (
    convert_to_declaration_error,
    find_field_owner,
    get_field_hint,
    iterate_union_members,
    pop_markers,
)
from .issues import DeclarationError, ValidationFailure
from .markers import DefaultOnError, Extra, Wire
from .naming import convert_name
from .validators.base import Validator, find_reachable
from .validators.codecs import CodecValidator
from .validators.containers import ArrayValidator, MappingValidator, TypeVarValidator
from .validators.models import Field, FieldCache, ModelOptions, ModelValidator
from .validators.scalars import LiteralValidator, NullValidator, StringValidator
from .values import to_builtin

# `builder.build_validator`, which is a parameter here because that module imports this one.
type ValidatorBuilder = Callable[..., Validator]

INHERITED_DEFAULT: Final = "inherited default"  # A key in the metadata of a dataclass field.


def build_fields(
    cls: Any, arguments: Sequence[object], build_validator: ValidatorBuilder, options: ModelOptions
) -> list[Field]:
    """Build the fields of the dataclass `cls`, with the type `arguments` of a generic one."""
    real_fields = dataclasses.fields(cls)
    fields: dict[str, Field] = {}
    for declaration in cls.__dataclass_fields__.values():
        with convert_to_declaration_error(f"{cls.__qualname__}.{declaration.name}: "):
            if re.search(r"\bInitVar\b", _get_annotation_name(declaration.type)):
                raise DeclarationError("InitVar fields are not supported")
            if declaration in real_fields:
                field = _get_field(cls, declaration, arguments, build_validator, options)
                if field.key in fields:
                    raise DeclarationError("another field has the same wire name")
                fields[field.key] = field
    return list(fields.values())


def _get_field(
    cls: Any,
    declaration: dataclasses.Field[Any],
    arguments: Sequence[object],
    build_validator: ValidatorBuilder,
    options: ModelOptions,
) -> Field:
    """Build the field for `declaration`, unless a class that also inherits it has done so."""
    owner = find_field_owner(cls, declaration)
    is_shared = "_kit_validator" in vars(owner) and not getattr(owner, "__parameters__", ())
    cache: FieldCache = owner._kit_validator.field_cache if is_shared else {}
    cache_key = (declaration, options)
    if cache_key not in cache:
        hint = get_field_hint(cls, owner, declaration.name, arguments)
        cache[cache_key] = _build_field(declaration, hint, build_validator, options)
    return cache[cache_key]


def _get_annotation_name(annotation: object) -> str:
    """Return the name before any brackets in `annotation`, which may be a string."""
    if isinstance(annotation, str):
        return annotation.partition("[")[0]
    return (annotation if isinstance(annotation, type) else type(annotation)).__name__


def _build_field(
    declaration: dataclasses.Field[Any],
    hint: Any,
    build_validator: ValidatorBuilder,
    options: ModelOptions,
) -> Field:
    if declaration.name.startswith("_") or not declaration.init:
        raise DeclarationError("a field must be public and taken by the constructor")
    build = partial(build_validator, hint, is_field=True)
    inherits_none = declaration.default is None and INHERITED_DEFAULT in declaration.metadata
    if inherits_none and NoneType not in build().json_types:
        declaration.default = dataclasses.MISSING  # The subclass makes an optional field required.
    is_optional = declaration.default is None
    field = Field(declaration, build(is_optional=is_optional))
    descendants = find_reachable(field.validator, ModelValidator)
    if any(map(_differs_for_arguments, descendants)):
        field.argument_validator = build(is_optional=is_optional, is_argument=True)
    markers = [marker for _, metadata in iterate_union_members(hint) for marker in metadata]
    descriptions = pop_markers(markers, str)
    field.description = descriptions[-1] if descriptions else declaration.doc
    _set_key(field, markers, options)
    _set_default_handling(field, options)
    _set_null_handling(field, options)
    if pop_markers(markers, DefaultOnError):
        if not (field.is_optional or field.fills_default):
            raise DeclarationError(
                "DefaultOnError needs a field that may be absent: "
                'default to None, or use defaults="fill"'
            )
        field.defaults_on_error = True
    return field


def _differs_for_arguments(validator: Validator) -> bool:
    is_tolerant = isinstance(validator, ArrayValidator) and validator.skips_invalid_items
    return is_tolerant or isinstance(validator, CodecValidator)


def _set_key(field: Field, markers: list[object], options: ModelOptions) -> None:
    """Set the wire name of `field` from its `markers` or its attribute name."""
    if pop_markers(markers, Extra):
        if field.is_optional or not _is_string_mapping(field.validator):
            raise DeclarationError("the Extra field must be a plain Mapping[str, T]")
        field.key = "\0extra"  # A second Extra field then has a duplicate key.
        field.is_extra = True
    elif wire_names := {marker.name for marker in pop_markers(markers, Wire)}:
        field.key = wire_names.pop()
        if wire_names or not isinstance(field.key, str):
            raise DeclarationError("a field has one Wire name, which is a string")
        field.has_explicit_key = True
    else:
        field.key = convert_name(field.name.removesuffix("_"), options.wire_names)


def _is_string_mapping(validator: Validator) -> bool:
    return isinstance(validator, MappingValidator) and isinstance(
        validator.key_validator, StringValidator
    )


def _set_default_handling(field: Field, options: ModelOptions) -> None:
    """Check the default of `field`, and set whether the parser uses it for an absent key."""
    validator = field.validator
    default = field.declaration.default
    has_default_value = not field.is_optional and default is not dataclasses.MISSING
    if (
        has_default_value
        and not validator.matches_type(default)
        and type(to_builtin(default)) not in validator.json_types
    ):
        raise DeclarationError(f"the default is not {validator.expected}; markers go in Annotated")
    is_tag = isinstance(validator.unwrapped, LiteralValidator) and validator.unwrapped.is_constant
    if options.defaults != "fill" or field.is_extra or is_tag:
        return
    has_default_factory = field.declaration.default_factory is not dataclasses.MISSING
    field.fills_default = has_default_value or has_default_factory
    # Any other factory may return another value when the text is parsed.
    if has_default_value or field.declaration.default_factory in (tuple, list, dict, frozendict):
        try:
            absent_value = field.get_absent_value()
        except ValidationFailure as failure:
            raise DeclarationError(f"the default is not valid: {failure.issues[0]}") from None
        if options.omit_defaults:
            field.omitted_default = absent_value


def _set_null_handling(field: Field, options: ModelOptions) -> None:
    """Set whether a null in `field` means that it is absent."""
    validator = field.validator
    accepts_null = NoneType in validator.json_types
    if field.fills_default:
        field.null_is_absent = options.nulls == "absent" and not accepts_null
        return
    if not field.is_optional:
        return
    null_candidates = validator.unwrapped.get_candidates(None) if accepts_null else ()
    if any(isinstance(candidate.unwrapped, NullValidator) for candidate in null_candidates):
        return
    field.null_is_absent = options.nulls == "absent"
    if accepts_null and not field.null_is_absent and not isinstance(validator, TypeVarValidator):
        raise DeclarationError("None means absent here; add `| Null` to store a null")
