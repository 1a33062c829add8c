"""The functions that generated code calls, and the size budget that it counts against."""

from functools import cache
from typing import Any, Final

from ..builder import JSON_VALIDATOR
from ..issues import ValidationFailure
from ..json_decoding import exceeds_depth
from ..json_encoding import move_index_keys_first
from ..screen import Screen, check_limits, has_valid_length
from ..validators.base import UNCHECKED_WIRE_OPTIONS, Validator
from ..values import (
    JSON_TYPE_NAMES,
    MAX_CHARACTERS,
    MAX_DEPTH,
    MAX_SAFE_INTEGER,
    MAX_VALUES,
    MISSING,
    FrozenDict,
)

# Enough for punctuation and a short number, and for MAX_VALUES values to exceed BUDGET.
SIZE_PER_VALUE: Final = 14
BUDGET: Final = MAX_CHARACTERS
# A small value that contains one object many times may expand to a huge one, which is slow to
# build. So a first attempt has a sixteenth of the budget, and a second follows a limit check.
INITIAL_SIZE: Final = BUDGET - BUDGET // 16
MAX_BYTES_PER_CHARACTER: Final = 6  # As in \u001f.
MAX_NUMBER_LENGTH: Final = 310


class Fallback(Exception):
    """Makes the caller fall back to the validators, as any other exception does."""


class OverBudget(Fallback):
    """The value may be valid, but is large."""


def get_initial_size(validator: Validator, is_decoded: bool) -> int:
    """Return the size at which a root value starts.

    If `is_decoded`, the value comes from JSON text and contains no object twice, so it gets the
    full budget.
    """
    return 0 if is_decoded and validator.needs_limit_check else INITIAL_SIZE


def raise_fallback(*arguments: object) -> Any:
    """Raise `Fallback`. This replaces a function that could not be compiled."""
    raise Fallback


def freeze_json(container: Any, size: int, depth: int, limits: Screen | None) -> tuple[object, int]:
    """Return the validated form of a free-form array or object, and the new `size`."""
    cls = type(container)
    is_object = cls is dict or cls is frozendict
    members: Any
    if is_object:
        members = container.copy() if cls is dict else dict(container)
        may_have_index_keys = False
        for key in members:
            if type(key) is not str:
                raise Fallback
            if key < ":":  # The character after "9".
                may_have_index_keys = True
        if limits and not _are_keys_allowed(members, limits):
            raise Fallback
        if may_have_index_keys:
            members = move_index_keys_first(members)
        size += len("".join(members))
        entries = members.items()
    elif cls is list or cls is tuple:
        members = list(container)
        entries = enumerate(members)
    else:
        raise Fallback
    size += SIZE_PER_VALUE * len(members)
    if size > BUDGET:
        raise OverBudget
    if depth >= MAX_DEPTH or (limits and len(members) > limits.entries):
        raise Fallback
    for key, member in entries:
        cls = type(member)
        if cls is str:
            size += len(member)
        elif cls is int or cls is float:
            if not (abs(member) <= MAX_SAFE_INTEGER and (cls is int or member % 1)):
                members[key] = JSON_VALIDATOR.validate(member)
                size += MAX_NUMBER_LENGTH
        elif not (cls is bool or member is None):
            members[key], size = freeze_json(member, size, depth + 1, limits)
    return FrozenDict(members) if is_object else tuple(members), size


def _are_keys_allowed(members: dict[str, object], limits: Screen) -> bool:
    bounds = limits.key_length
    if bounds and members:
        lengths = [*map(len, members)]  # A character is one or two UTF-16 code units.
        is_far_from_bounds = bounds.min <= min(lengths) and 2 * max(lengths) <= bounds.max
        if not (is_far_from_bounds or all(has_valid_length(key, bounds) for key in members)):
            return False
    return limits.rejected_keys.isdisjoint(members)


def add_model_size(instance: Any, size: int, depth: int) -> int:
    """Return `size` plus that of a model `instance` that needs no validation."""
    text = instance._kit_write()
    if exceeds_depth(text, MAX_DEPTH - depth):
        raise Fallback
    return size + len(text) * SIZE_PER_VALUE // 2  # Each value has at least two characters.


def interpret(validator: Validator, value: object, size: int, depth: int) -> tuple[object, int]:
    """Validate one nested `value` with `validator`, and return it and the new `size`.

    This serves the cases that are too rare to have generated code.
    """
    size = _add_raw_size(validator, value, size, depth)
    validated = validator.validate(value)
    return validated, size + len(str(validator.to_wire(validated, UNCHECKED_WIRE_OPTIONS)))


def interpret_tolerantly(
    validator: Validator, value: object, size: int, depth: int
) -> tuple[object, int]:
    """Call `interpret`, but return MISSING for an invalid `value` that is within the limits."""
    size_with_value = _add_raw_size(validator, value, size, depth)
    try:
        return interpret(validator, value, size, depth)
    except ValidationFailure:
        return MISSING, size_with_value


def _add_raw_size(validator: Validator, value: object, size: int, depth: int) -> int:
    """Return `size` plus that of `value`, or raise if `value` exceeds a default limit."""
    if type(value) is str:
        return size + len(value)
    if type(value) in JSON_TYPE_NAMES and type(value) not in (list, dict):
        return size
    if dict not in validator.json_types and list not in validator.json_types:
        return size
    value_count, character_count = check_limits(_get_remaining_limits(depth), value, validator)
    return size + SIZE_PER_VALUE * value_count + character_count


@cache
def _get_remaining_limits(depth: int) -> Screen:
    return Screen(depth=MAX_DEPTH - depth)


def scan_json_value(root: object) -> tuple[bool, bool]:
    """Return (is_within_limits, is_canonical). A False only means that the scan cannot tell.

    `is_within_limits`: `root` exceeds none of the default limits.
    `is_canonical`: in addition, it is JSON, and Python's encoder produces its canonical text.

    This builds nothing, and is much faster than `check_limits`.
    """
    level: list[Any] = [(root,)]
    value_count = -1  # The root does not count.
    character_count = 0
    is_canonical = True
    for _ in range(MAX_DEPTH + 1):
        next_level = []
        for container in level:
            value_count += len(container)
            if value_count > MAX_VALUES or character_count > MAX_CHARACTERS:
                return False, False
            if type(container) is dict or type(container) is frozendict:
                try:
                    character_count += len("\0".join(container))
                except TypeError:
                    return False, False
                # A key that sorts before ":" may be an array index.
                is_canonical = is_canonical and not (container and min(container) < ":")
                container = container.values()
            for member in container:
                cls = type(member)
                if cls is str:
                    character_count += len(member)
                elif cls is int:
                    is_canonical = is_canonical and member.bit_length() <= 64
                elif cls is dict or cls is list or cls is tuple or cls is frozendict:
                    next_level.append(member)
                elif cls is float:
                    is_canonical = is_canonical and abs(member) >= 1e-4 and member % 1 > 0
                elif not (cls is bool or member is None):
                    if hasattr(cls, "__len__") or hasattr(cls, "__dataclass_fields__"):
                        return False, False  # It may be a container or a model.
                    is_canonical = False
        if not next_level:
            is_within_limits = character_count <= MAX_CHARACTERS
            return is_within_limits, is_within_limits and is_canonical
        level = next_level
    return False, False
