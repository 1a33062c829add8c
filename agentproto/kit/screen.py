"""Size limits on a whole value, checked without recursion before the validators traverse it."""

from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from math import inf
from typing import Any, Final

from .issues import (
    MAX_ISSUES,
    Path,
    ValidationFailure,
    ValidationIssue,
    fault,
    make_failure,
    quote_name,
)
from .json_encoding import count_utf16_units
from .markers import Length, Marker
from .validators.base import UnionCache, Validator, WrapperValidator
from .values import MAX_CHARACTERS, MAX_DEPTH, MAX_TEXT_DEPTH, MAX_VALUES, to_builtin

__all__ = ["MAX_CHARACTERS", "MAX_DEPTH", "MAX_TEXT_DEPTH", "MAX_VALUES", "Screen"]

_FIXED_SIZE_TYPES: Final = frozenset({int, float, bool, type(None)})
_BUILTIN_CONTAINER_TYPES: Final = frozenset({dict, list})


class Screen(Marker):
    """Size limits on a value and everything that is kept inside it. The value is at depth 0."""

    def __init__(
        self,
        *,
        depth: int = MAX_DEPTH,
        values: int = MAX_VALUES,
        characters: int = MAX_CHARACTERS,
        entries: float = inf,
        key_length: Length | None = None,
        rejected_keys: Collection[str] = (),
    ) -> None:
        self.depth = min(depth, MAX_DEPTH)
        self.values = values
        self.characters = characters
        self.entries = entries
        self.key_length = key_length
        self.rejected_keys = frozenset(rejected_keys)
        # A limit on keys also applies to the keys that a model drops.
        self.applies_to_every_key = bool(key_length or rejected_keys or entries != inf)
        super().__init__(self.depth, values, characters, entries, key_length, self.rejected_keys)


class _Node:
    """A container, the location of its first occurrence, and its number of occurrences."""

    __slots__ = ("key", "occurrence_count", "parent", "validator", "value")

    def __init__(
        self, value: object, validator: Validator, parent: _Node | None, key: object
    ) -> None:
        self.value = value
        self.validator = validator
        self.parent = parent
        self.key = key
        self.occurrence_count = 0 if parent else 1

    @property
    def path(self) -> Path:
        if self.parent is None:
            return ()
        key = to_builtin(self.key)
        return (*self.parent.path, key if type(key) in (str, int) else "?")


def check_limits(limits: Screen, root: object, validator: Validator) -> tuple[int, int]:
    """Return the numbers of values and of characters that `validator` would keep of `root`.

    Raise `ValidationFailure` if `root` exceeds `limits`.

    The traversal is breadth-first. A container that occurs many times on one level is read once
    and counted once for each occurrence, so a small value that expands to a huge one is rejected
    quickly. A container that contains itself exceeds the depth limit.
    """
    issues: list[ValidationIssue] = []
    value_count = 0
    character_count = 0
    depth = 0
    level: Collection[_Node] = [_Node(root, validator, None, None)]
    while level and len(issues) < MAX_ISSUES:
        next_level: dict[tuple[int, Validator], _Node] = {}
        for node in level:
            contents, get_child_validator = node.validator.get_contents(node.value)
            if contents and depth >= limits.depth:
                message = f"nested more than {limits.depth} levels deep, or contains itself"
                raise ValidationFailure([*issues, fault(message, *node.path)])
            if len(contents) > limits.entries:
                message = f"expected at most {limits.entries} entries"
                raise ValidationFailure([*issues, fault(message, *node.path)])
            value_count += node.occurrence_count * len(contents)
            if value_count > limits.values:
                raise make_failure("custom", f"expected at most {limits.values} values in all")
            length = 0
            entries = contents.items() if type(contents) is dict else enumerate(contents)
            for key, member in entries:
                if type(key) is str:
                    length += len(key)
                member_type = type(member)
                if member_type is str:
                    length += len(member)
                elif member_type in _FIXED_SIZE_TYPES:
                    continue
                elif member_type not in _BUILTIN_CONTAINER_TYPES or member:
                    child = _Node(member, get_child_validator(key), node, key)
                    child = next_level.setdefault((id(member), child.validator), child)
                    child.occurrence_count += node.occurrence_count
            character_count += node.occurrence_count * length
            if character_count > limits.characters:
                message = f"expected at most {limits.characters} characters in all"
                raise make_failure("custom", message)
            if limits.applies_to_every_key and type(contents) is dict:
                issues += islice(_find_key_issues(limits, node, contents), MAX_ISSUES)
        level = next_level.values()
        depth += 1
    if issues:
        raise ValidationFailure(issues)
    return value_count, character_count


def _find_key_issues(
    limits: Screen, node: _Node, keys: Iterable[object]
) -> Iterator[ValidationIssue]:
    bounds = limits.key_length
    for key in map(to_builtin, keys):
        if type(key) is not str:
            continue
        if key in limits.rejected_keys:
            yield fault(f"the key {quote_name(key)} is not allowed", *node.path, key)
        elif bounds and not has_valid_length(key, bounds):
            message = f"expected a key of {bounds.min} to {bounds.max} characters"
            yield ValidationIssue("invalid_key", (*node.path, key), message)


def has_valid_length(key: str, bounds: Length) -> bool:
    """Return whether the length of `key`, in UTF-16 code units, is within `bounds`."""
    return len(key) <= bounds.max and bounds.min <= count_utf16_units(key) <= bounds.max


class LimitValidator(WrapperValidator):
    """Checks a `Screen`'s limits, and then validates with `inner`."""

    max_repeat_count = 0  # The default limits need not count the children.

    def __init__(self, inner: Validator, limits: Screen, json_validator: Validator) -> None:
        super().__init__(inner)
        self.limits = limits
        self._traversal_validator = json_validator if limits.applies_to_every_key else inner

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        check_limits(self.limits, value, self._traversal_validator)
        return self.inner.validate(value, union_cache)


DEFAULT_LIMITS: Final = Screen()
