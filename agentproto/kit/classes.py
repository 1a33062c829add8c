"""Turns a class that is decorated with `model` into a frozen dataclass, normally a slotted one.

`dataclasses.dataclass` is not used: it compiles methods for each class, which a model replaces.
"""

import abc
import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from types import FunctionType, SimpleNamespace
from typing import Any, Final, cast

from .inheritance import Fields
from .issues import DeclarationError
from .slots import allocate_slots, has_foreign_storage, redirect_moved_fields, use_instance_dict

_DATACLASS_PARAMETERS: Final = dataclasses._DataclassParams(  # type: ignore[attr-defined]
    init=False,
    repr=False,
    eq=False,
    order=False,
    unsafe_hash=False,
    frozen=True,
    match_args=True,
    kw_only=True,
    slots=True,
    weakref_slot=False,
)


def create_dataclass(cls: Any, fields: Fields, members: Mapping[str, object]) -> Any:
    """Return a frozen, keyword-only dataclass with `fields`, in place of `cls`.

    It has the other attributes of `cls`, and `members`.
    """
    if "__slots__" in vars(cls):
        raise DeclarationError(f"{cls.__qualname__}: a model takes no __slots__")
    field_names = [field.name for field in _list_real_fields(fields)]
    members = {
        **members,
        "__doc__": cls.__doc__ or cls.__name__,
        "__match_args__": getattr(cls, "__match_args__", ()),
        "__dataclass_fields__": fields,
        "__dataclass_params__": _DATACLASS_PARAMETERS,
    }
    if _has_creation_hook(cls):
        for name, member in members.items():
            setattr(cls, name, member)
        use_instance_dict(cls, field_names)
        abc.update_abstractmethods(cls)
    else:
        cls = _create_slotted_class(cls, field_names, members)
    redirect_moved_fields(cls, field_names)
    return cls


def _has_creation_hook(cls: type) -> bool:
    """Return whether creating `cls` has run a user's metaclass or `__init_subclass__`.

    Such a class is not created again, since its class keywords are not known, and a registry
    would keep the first class.
    """
    hook_owners = [base for base in cls.__mro__[1:] if "__init_subclass__" in vars(base)]
    return any(
        owner.__module__ not in ("builtins", "abc", "typing") for owner in (type(cls), *hook_owners)
    )


def _create_slotted_class(cls: Any, field_names: list[str], members: Mapping[str, object]) -> Any:
    """Create `cls` again, since slots cannot be added to a class."""
    discarded_names = {"__dict__", "__weakref__", *field_names}
    own_members = {name: value for name, value in vars(cls).items() if name not in discarded_names}
    namespace = {**own_members, **members, "__qualname__": cls.__qualname__}
    bases = tuple(base for base in cls.__bases__ if base is not object)
    if has_foreign_storage(cls):
        namespace["__slots__"] = field_names
    else:
        storage_class, descriptors = allocate_slots(field_names)
        bases += (storage_class,)
        namespace |= {"__slots__": (), **descriptors}
    new_cls = type(cls)(cls.__name__, bases, namespace)
    new_cls.__slots__ = tuple(field_names)  # For tools that list the attributes of an instance.
    _update_cells(own_members, cls, new_cls)
    return new_cls


def _list_real_fields(fields: Fields) -> tuple[dataclasses.Field[Any], ...]:
    """Return `fields` without the class variables that a plain dataclass base lists among them."""
    return dataclasses.fields(cast(Any, SimpleNamespace(__dataclass_fields__=fields)))


def _update_cells(members: dict[str, Any], old_cls: type, new_cls: type) -> None:
    """Remove the references to `old_cls` from the closures of `members`, even decorated ones.

    `super()` then refers to `new_cls`, and `old_cls` can be freed.
    """
    stack = [member for member in members.values() if hasattr(type(member), "__get__")]
    visited_ids = set()
    while stack:
        member = stack.pop()
        if id(member) in visited_ids or not hasattr(type(member), "__get__"):
            continue
        visited_ids.add(id(member))
        # It is a function, or a decorator's wrapper of one.
        stack += [getattr(member, name, None) for name in ("__func__", "fget", "__annotate__")]
        stack += getattr(member, "__dict__", {}).values()
        if not (isinstance(member, FunctionType) and member.__closure__):
            continue
        for name, cell in zip(member.__code__.co_freevars, member.__closure__, strict=True):
            with suppress(ValueError):  # The cell is still empty.
                if name == "__classdict__" and _is_namespace_of(old_cls, cell.cell_contents):
                    cell.cell_contents = members  # The scope of the lazy annotations.
                elif cell.cell_contents is old_cls:
                    cell.cell_contents = new_cls
                elif isinstance(cell.cell_contents, FunctionType):
                    stack.append(cell.cell_contents)


def _is_namespace_of(cls: type, namespace: Mapping[str, object]) -> bool:
    return namespace.get("_kit_options") is vars(cls)["_kit_options"]
