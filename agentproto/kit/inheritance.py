"""Collects the dataclass fields of a new model, from its own annotations and from its bases."""

import builtins
import dataclasses
import re
import typing
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Final
lazy import annotationlib
lazy import copy

from .annotations import ORIGINAL_FIELD
from .fields import INHERITED_DEFAULT
from .issues import DeclarationError
from .slots import FieldStorage
from .values import MISSING

type Fields = dict[str, dataclasses.Field[Any]]

# What `dataclasses.fields` requires of a field. No public function sets it without generating code.
_REAL_FIELD: Final = dataclasses._FIELD  # type: ignore[attr-defined]


def collect_fields(cls: Any) -> Fields:
    """Return the fields of `cls`, in order. Raise `DeclarationError` if one would be lost."""
    bases = [base for base in cls.__mro__[1:-1] if base.__module__ != FieldStorage.__module__]
    fields = _collect_inherited_fields(cls, bases)
    own_annotations = _get_field_annotations(cls)
    for name in fields.keys() - own_annotations.keys():
        _check_is_not_shadowed(cls, fields[name])
    for name, annotation in own_annotations.items():
        field = _create_field(cls, name, annotation)
        if name in fields:
            _inherit_settings(field, fields[name])
        fields[name] = field
    for name, member in vars(cls).items():
        if isinstance(member, dataclasses.Field) and name not in own_annotations:
            raise DeclarationError(f"{cls.__qualname__}.{name}: a field needs an annotation")
    for base in (cls, *bases):
        _check_base(cls, base, fields)
    return fields


def _get_field_annotations(cls: Any) -> dict[str, object]:
    """Return the annotations in the body of `cls`, except those that declare no field."""
    try:
        annotations = cls.__annotations__
    except Exception:  # A name is not defined yet. Any other error is reported at first use.
        annotations = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
    return {name: hint for name, hint in annotations.items() if not _is_pseudo_field(hint)}


def _is_pseudo_field(hint: object) -> bool:
    if isinstance(hint, str):
        return re.match(r"\s*(\w+\s*\.\s*)?(ClassVar|KW_ONLY)\b", hint) is not None
    return hint is dataclasses.KW_ONLY or (typing.get_origin(hint) or hint) is ClassVar


def _collect_inherited_fields(cls: type, bases: list[Any]) -> Fields:
    """Return each inherited field as the first class in the MRO that declares it has it.

    A base that only inherits a field must not hide another base's override.
    """
    fields: Fields = {}
    seen_fields = set()
    for base in reversed(bases):
        if "__dataclass_fields__" not in vars(base):
            continue
        if not base.__dataclass_params__.frozen:
            raise DeclarationError(
                f"{cls.__qualname__}: the base {base.__qualname__} is not frozen"
            )
        for name, field in base.__dataclass_fields__.items():
            if _get_original(field) in seen_fields:
                continue
            seen_fields.add(field)
            is_hidden_elsewhere = name in fields and field.repr and not fields[name].repr
            fields[name] = _copy_as_hidden(field) if is_hidden_elsewhere else field
    return fields


def _get_original(field: dataclasses.Field[Any]) -> object:
    return field.metadata.get(ORIGINAL_FIELD, field)


def _copy_as_hidden(field: dataclasses.Field[Any]) -> dataclasses.Field[Any]:
    hidden_field = copy.copy(field)
    hidden_field.repr = False
    hidden_field.metadata = MappingProxyType({**field.metadata, ORIGINAL_FIELD: field})
    return hidden_field


def _find_default(cls: type, name: str) -> object:
    """Return the class attribute `name`, unless it is a base's slot, property or method."""
    for base in cls.__mro__:
        if name in vars(base):
            value = vars(base)[name]
            return value if base is cls or not hasattr(value, "__get__") else dataclasses.MISSING
    return dataclasses.MISSING


def _create_field(cls: Any, name: str, annotation: object) -> dataclasses.Field[Any]:
    field: Any = _find_default(cls, name)
    if not isinstance(field, dataclasses.Field):
        field = dataclasses.field(default=field)
    if type(field.default).__hash__ is None:
        advice = "use field(default_factory=...)"
        raise DeclarationError(f"{cls.__qualname__}.{name}: the default is mutable; {advice}")
    field.name = name
    field.type = annotation
    field.kw_only = True
    field._field_type = _REAL_FIELD
    return field  # type: ignore[no-any-return]


def _inherit_settings(field: dataclasses.Field[Any], overridden: dataclasses.Field[Any]) -> None:
    """Give `field` the `repr=False` of `overridden`, and its default unless `field` has one."""
    field.repr = field.repr and overridden.repr
    if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
        field.default = overridden.default
        field.default_factory = overridden.default_factory
        field.metadata = MappingProxyType({**field.metadata, INHERITED_DEFAULT: True})


def _check_is_not_shadowed(cls: type, field: dataclasses.Field[Any]) -> None:
    """Raise if an attribute without an annotation looks like an override of `field`."""
    for base in cls.__mro__:
        if field.name in vars(base).get("__dataclass_fields__", ()):
            return
        if field.name in vars(base):
            location = f"{base.__qualname__}.{field.name}"
            advice = "annotate it in a model, without ClassVar, to override the field"
            raise DeclarationError(f"{location}: {advice}")


def _check_base(cls: Any, base: Any, fields: Fields) -> None:
    """Raise if `base`, which may be `cls` itself, has a member that cannot work in a model."""
    if "_kit_validator" in vars(base):
        return  # It has been checked.
    base_name = base.__name__
    if getattr(builtins, base_name, MISSING) is base:
        raise DeclarationError(f"{cls.__qualname__}: a model cannot inherit from {base_name}")
    for name, member in vars(base).items():
        if isinstance(member, cached_property):
            raise DeclarationError(
                f"{cls.__qualname__}.{name}: a model has no __dict__; use @property"
            )
    if base is cls:
        return  # Its annotations are in `fields`, and may be slow to evaluate again.
    subclasses = cls.__mro__[: cls.__mro__.index(base)]
    for name in _get_field_annotations(base):
        # A protocol's member may be implemented by a field, or by a subclass's attribute.
        is_implemented = name in fields or any(name in vars(subclass) for subclass in subclasses)
        if not (is_implemented or name.startswith("_")):
            raise DeclarationError(
                f"{cls.__qualname__}: {base.__qualname__}.{name} is not a field; decorate "
                f"{base.__qualname__} with @model, or annotate {name} with ClassVar"
            )
