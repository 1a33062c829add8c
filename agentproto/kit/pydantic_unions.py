"""Finds the unions around a type, in the annotation for which pydantic is building a schema.

pydantic does not tell a hook which union it is in, so this module reads pydantic's call stack.
"""

import sys
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import FrameType
from typing import Annotated, Any, Final, NamedTuple

from .annotations import iterate_union_members, split_generic, unwrap_hint
from .markers import AllowNaive, Checked, Codec, Prefer

# For each enclosing container, the indexes of the item types at which a type may occur.
type _ContainerPath = list[list[int]]

# With one of these markers, the kit validates the whole type, and pydantic does not look inside.
DELEGATING_MARKER_TYPES: Final = (AllowNaive, Checked, Codec, Prefer)
# The pydantic method that builds the schema for the type in its parameter `obj`.
_SCHEMA_METHOD_NAME: Final = "_generate_schema_inner"


class UnionContext(NamedTuple):
    """The unions around one use of a type."""

    candidates: list[Any]  # The types that can receive the same value, including this type.
    substitutes: list[Any]  # The candidates whose instances this type's validator may return.


def is_kit_model(hint: Any) -> bool:
    """Return whether `hint` is a model, with or without type arguments, but without markers."""
    return hasattr(hint, "_kit_validator") and typing.get_origin(hint) is not Annotated


def _find_enclosing_hints() -> list[Any] | None:
    """Return the types on pydantic's stack, the innermost first, or None if it cannot be read."""
    try:
        frame: FrameType | None = sys._getframe()
    except Exception:  # The runtime forbids access to frames.
        return None
    hints = []
    has_schema_method = False
    while frame:
        if frame.f_globals.get("__name__", "").startswith("pydantic."):
            has_schema_method |= hasattr(frame.f_locals.get("self"), _SCHEMA_METHOD_NAME)
            if frame.f_code.co_name == _SCHEMA_METHOD_NAME:
                hints.append(frame.f_locals.get("obj"))
        frame = frame.f_back
    return hints if has_schema_method else None


def find_union_contexts(target_type: Any) -> list[UnionContext] | None:
    """Return the unions around `target_type`, or None if pydantic's stack cannot be read.

    pydantic builds one schema for all uses of an alias, so inside an alias there may be several.
    """
    hints = _find_enclosing_hints()
    if hints is None:
        return None
    contexts = [_build_context(target_type, hints)]
    for index, hint in enumerate(hints):
        if isinstance(split_generic(hint)[0], typing.TypeAliasType):
            with suppress(NameError):
                for outer_hints in _iterate_uses(hint, [hints[-1]], set()):
                    contexts.append(_build_context(target_type, [*hints[:index], *outer_hints]))
        elif _is_field_owner(hint) and hint != target_type:
            break
    return [each for index, each in enumerate(contexts) if each not in contexts[:index]]


def _iterate_uses(alias: Any, hints: list[Any], visited_classes: set[type]) -> Iterator[list[Any]]:
    """Yield the stack of each use of `alias` below `hints`, a stack with the innermost first."""
    hint = hints[0]
    if hint == alias:
        yield hints
    elif hint not in hints[1:] and not (isinstance(hint, type) and hint in visited_classes):
        if isinstance(hint, type):
            visited_classes.add(hint)
        for nested_hint in _get_nested_hints(hint):
            yield from _iterate_uses(alias, [nested_hint, *hints], visited_classes)


def _get_nested_hints(hint: Any) -> Sequence[Any]:
    """Return the types directly inside `hint` for which pydantic builds a schema."""
    origin, arguments = split_generic(hint)
    if origin is Annotated:
        return (
            ()
            if any(isinstance(each, DELEGATING_MARKER_TYPES) for each in arguments)
            else arguments[:1]
        )
    if origin is typing.Union:
        return arguments
    if isinstance(origin, typing.TypeAliasType):
        return [origin.__value__, *arguments]
    if fields := getattr(origin, "__pydantic_fields__", None):
        return [field.rebuild_annotation() for field in fields.values()]
    if _is_field_owner(hint) and not is_kit_model(hint):
        return list(typing.get_type_hints(origin, include_extras=True).values())
    return _get_item_types(hint)


def _is_field_owner(hint: Any) -> bool:
    origin, _ = split_generic(hint)
    return any(
        hasattr(origin, name)
        for name in ("__pydantic_fields__", "__dataclass_fields__", "__total__")
    )


def _build_context(target_type: Any, hints: list[Any]) -> UnionContext:
    """Return the unions around `target_type` in the stack `hints`, innermost first."""
    context = UnionContext([target_type], [target_type])
    inner_hint = target_type
    is_direct_member = True
    path: _ContainerPath = []  # From the current hint down to `target_type`.
    with suppress(NameError):  # pydantic will find the same undefined name, and retry later.
        for hint in hints:
            origin, members = split_generic(hint)
            if origin is typing.Union:
                candidates = [*iterate_types_at_path(hint, path), *context.candidates]
                # A member with markers has its own validation, which no other member may bypass.
                is_direct_member &= all(isinstance(member, type) for member in members)
                substitutes = candidates if is_direct_member else context.substitutes
                context = UnionContext(candidates, substitutes)
            elif isinstance(origin, typing.TypeAliasType):
                is_direct_member = False  # pydantic reuses an alias's schema in other locations.
            elif _get_item_types(hint):
                path = [_find_item_indexes(inner_hint, hint), *path]
                is_direct_member = False
            elif isinstance(origin, type) and hint != target_type:
                break  # This is the class that declares the field.
            inner_hint, _ = unwrap_hint(hint)
    return context


def _get_item_types(hint: Any) -> tuple[Any, ...]:
    """Return the item or value types of the container `hint`, or () for any other type."""
    origin, arguments = split_generic(hint)
    if not (isinstance(origin, type) and issubclass(origin, Iterable)) or is_kit_model(hint):
        return ()
    item_types = arguments[1:] if issubclass(origin, Mapping) else arguments
    return tuple(item_type for item_type in item_types if item_type is not ...)


def _find_item_indexes(item_hint: Any, container_hint: Any) -> list[int]:
    """Return each index at which `item_hint` occurs. The stack does not show which one applies."""
    item_types = enumerate(_get_item_types(container_hint))
    return [index for index, each in item_types if unwrap_hint(each)[0] == item_hint] or [0]


def iterate_types_at_path(hint: Any, path: _ContainerPath) -> Iterator[Any]:
    """Yield the non-union types at `path` inside `hint`, without their aliases and markers."""
    for member, _ in iterate_union_members(hint):
        if not path:
            yield member
        elif item_types := _get_item_types(member):
            indexes, *inner_path = path
            for index in indexes:
                item_type = item_types[min(index, len(item_types) - 1)]
                yield from iterate_types_at_path(item_type, inner_path)
