"""The slots in which models store their fields.

Python rejects a class whose bases both declare slots, before any decorator can run. So models do
not declare their own. Each inherits anonymous slots from one chain of storage classes, in which
each class adds slots to the previous one, and exposes them under its field names. Any two models
then have compatible layouts, and can be combined.
"""

from collections.abc import Sequence
from types import MemberDescriptorType
from typing import Final

# A storage class, and the descriptors of the slots that it adds.
type _Link = tuple[type, list[MemberDescriptorType]]

# Freeing an instance takes a step for each link. Memory is allocated two slots at a time anyway.
_SLOTS_PER_LINK: Final = 2


class FieldStorage:
    """The start of the chain, which has no slots."""

    __slots__ = ()


def _create_link(base: type, slot_count: int) -> _Link:
    """Create the storage class that extends `base` to `slot_count` slots."""
    names = [f"field{index}" for index in range(slot_count - _SLOTS_PER_LINK, slot_count)]
    cls = type(f"FieldStorage{slot_count}", (base,), {"__slots__": names})
    descriptors = [vars(cls)[name] for name in names]
    for name in names:
        delattr(cls, name)  # Only a model gives a slot a name.
    cls.__slots__ = ()  # type: ignore[attr-defined]
    return cls, descriptors


_links: dict[int, _Link] = {}  # By slot count.


def allocate_slots(names: Sequence[str]) -> tuple[type, dict[str, MemberDescriptorType]]:
    """Return the storage class that has a slot for each of `names`, and the descriptors by name."""
    storage_class: type = FieldStorage
    descriptors: list[MemberDescriptorType] = []
    while len(descriptors) < len(names):
        slot_count = len(descriptors) + _SLOTS_PER_LINK
        if slot_count not in _links:  # With `setdefault`, threads that race use the same link.
            _links.setdefault(slot_count, _create_link(storage_class, slot_count))
        storage_class, new_descriptors = _links[slot_count]
        descriptors += new_descriptors
    return storage_class, dict(zip(names, descriptors, strict=False))


def has_foreign_storage(cls: type) -> bool:
    """Return whether a base of `cls` has slots of its own, or is a built-in type with state."""
    return any(
        base.__basicsize__ > object.__basicsize__ and not issubclass(base, FieldStorage)
        for base in cls.__mro__[1:]
    )


class _DictField:
    """Hides a base's attribute, so that a field of that name is stored in the instance dict."""

    def __get__(self, instance: object, cls: type) -> object:
        if instance is not None:
            raise AttributeError("the field has not been set")
        return self


def use_instance_dict(cls: type, names: Sequence[str]) -> None:
    """Make `cls`, which has no slots of its own, store the fields `names` in the instance dict."""
    for name in names:
        setattr(cls, name, _DictField())


def redirect_moved_fields(cls: type, names: Sequence[str]) -> None:
    """Keep `super().name` right if `cls` stores a field elsewhere than a base does.

    The base's slot may have another field in `cls`. This slows only the base's own instances.
    """
    for base in cls.__mro__[1:]:
        if "_kit_validator" not in vars(base):
            continue
        for name in names:
            slot = vars(base).get(name)
            if isinstance(slot, MemberDescriptorType) and slot is not vars(cls)[name]:
                setattr(base, name, _create_redirection(name, slot))


def _create_redirection(name: str, slot: MemberDescriptorType) -> property:
    def get_value(instance: object) -> object:
        is_overridden = getattr(type(instance), name) is not redirection
        return getattr(instance, name) if is_overridden else slot.__get__(instance)

    redirection = property(get_value, slot.__set__)
    return redirection
