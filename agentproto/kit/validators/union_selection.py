"""Selects the member of a union that gets a value. The order of the members never matters.

A value's JSON type selects the candidates. For an object:

1. The candidates are the members that match the most `Literal` fields, except those whose tag has
   another value. A member that `Prefer` lists is a candidate too, if all of its literals match.
2. No candidate may drop a key that another candidate declares.
3. A candidate that discards an invalid value loses to one that accepts it.
4. Of the candidates that accept the value, the first that `Prefer` lists wins. Otherwise the
   closest fit does: fewest dropped keys, then fewest fields. In arrays, the items' fits add up.

No winner, or a tie, is an issue.
"""

from collections.abc import Collection, Iterator, Sequence
from enum import Enum
from itertools import groupby, zip_longest
from typing import Any, NamedTuple

from ..issues import ValidationFailure, describe_type, make_failure
from ..values import MISSING, to_builtin
from .base import TrialCache, Validator
from .models import ModelValidator


class Preference(NamedTuple):
    """One `Prefer` marker."""

    groups: Sequence[Collection[Validator]]  # The members that each argument stands for.
    scope: Collection[Validator]  # All members of its union, which may be nested in another.

    def filter_members(self, members: set[Validator]) -> set[Validator]:
        """Return `members`, which all accept a value, without those that rank below another."""
        for group in self.groups:
            if not members.isdisjoint(group):
                return {member for member in members if member in group or member not in self.scope}
        return members


def keeps_only_declared_keys(member: Validator) -> bool:
    """Return whether `member` is a model that has no extra field."""
    validator = member.unwrapped
    return isinstance(validator, ModelValidator) and not validator.extra_field


def select_by_keys(
    members: list[Validator], data: dict[Any, object], preferred_members: Collection[Validator]
) -> list[Validator]:
    """Return the `members` that the literals and the keys of `data` do not rule out."""
    match_counts = {member: _count_matching_literals(member, data) for member in members}
    max_count = max(match_counts.values())
    candidates = [
        member
        for member, count in match_counts.items()
        if count == max_count
        or (member in preferred_members and count == len(member.unwrapped.literals_by_key))
    ]
    declared_keys = {
        key for member in candidates for key in member.unwrapped.fields_by_key if key in data
    }
    lossless_candidates = [
        member
        for member in candidates
        if not keeps_only_declared_keys(member)
        or declared_keys <= member.unwrapped.fields_by_key.keys()
    ]
    complete_candidates = [
        member for member in lossless_candidates if _has_required_keys(member, data)
    ]
    # If every candidate is ruled out, return the closest ones, whose issues are then reported.
    return complete_candidates or lossless_candidates or candidates


def _count_matching_literals(member: Validator, data: dict[Any, object]) -> int:
    literals = member.unwrapped.literals_by_key.items()
    return sum(
        literal.find_option(data.get(key, MISSING)) is not MISSING for key, literal in literals
    )


def _has_required_keys(member: Validator, data: dict[Any, object]) -> bool:
    validator = member.unwrapped
    return (
        not isinstance(validator, ModelValidator) or validator.required_fields.keys() <= data.keys()
    )


class MemberTrial:
    """Validates `value` with the `candidates` of a union, each at most once."""

    def __init__(
        self, candidates: Sequence[Validator], value: object, union_cache: TrialCache
    ) -> None:
        self._candidates = candidates
        self._value = value
        self._builtin_value = to_builtin(value)
        self._union_cache = union_cache
        self._results: dict[Validator, object] = {}  # Of the members that accept the value.
        self._failures: dict[Validator, ValidationFailure] = {}
        self._recovered_members: set[Validator] = set()  # They have discarded an invalid value.

    def find_result(self, preferences: Sequence[Preference]) -> tuple[object, bool]:
        """Return the winner's result or a `ValidationFailure`, and whether it discarded a value."""
        # Nested values recurse only through this loop, so that each level needs few frames.
        groups = self._group_by_distance()
        for tied_members in groups:
            for member in tied_members:
                self._try_member(member)
            if not preferences and self._results.keys() - self._recovered_members:
                break  # No later member can win.
        if not self._results:
            return self._choose_failure(groups), False
        winners = self._results.keys() - self._recovered_members or set(self._results)
        for preference in preferences:
            winners = preference.filter_members(winners)
        closest_group = next(group for group in groups if not winners.isdisjoint(group))
        result = self._resolve_tie([member for member in closest_group if member in winners])
        return result, winners <= self._recovered_members

    def _group_by_distance(self) -> list[list[Validator]]:
        """Return the candidates in groups that fit the value equally well, the closest first."""
        value = self._builtin_value
        distances = {member: measure_distance(member, value) for member in self._candidates}
        members = sorted(distances, key=distances.__getitem__)
        return [list(group) for _, group in groupby(members, distances.get)]

    def _try_member(self, member: Validator) -> None:
        """Record the failure of `member`, or its result unless it drops a declared key."""
        cache = self._union_cache
        outer_has_recovered = cache.has_recovered
        cache.has_recovered = False
        try:
            validated = member.validate(self._value, cache)
        except ValidationFailure as failure:
            self._failures[member] = failure
            return
        finally:
            if cache.has_recovered:
                self._recovered_members.add(member)
            cache.has_recovered = outer_has_recovered
        others = (other for other in self._candidates if other is not member)
        if not any(_drops_declared_key(member, other, self._value) for other in others):
            self._results[member] = validated

    def _resolve_tie(self, winners: list[Validator]) -> object:
        """Return one result of `winners` if all are equivalent, or else the failure to raise."""
        if len(winners) > 1 and type(self._builtin_value) in (list, dict):
            distances = {
                member: _measure_nested_distance(member, self._value) for member in winners
            }
            min_distance = min(distances.values())
            winners = [member for member in winners if distances[member] == min_distance]
        first, *others = results = [self._results[member] for member in winners]
        if not others:
            return first
        are_equal = all(type(other) is type(first) and other == first for other in others)
        # Choosing between enum members that have the same value loses no data.
        if are_equal or all(isinstance(result, Enum) for result in results):
            # The `repr` decides between (1,) and (1.0,), or two enums, in any member order.
            return min(results, key=lambda result: (len(repr(result)), repr(result)))
        class_names = sorted(set(map(_format_result_type, results)))
        names = " and ".join(class_names) if len(class_names) > 1 else "two members"
        message = f"ambiguous: it fits {names} equally well; rank them with Prefer(...)"
        return make_failure("invalid_union", message)

    def _choose_failure(self, groups: list[list[Validator]]) -> ValidationFailure:
        """Return the failure of the closest candidate. `groups` are ordered by distance."""
        if type(self._builtin_value) not in (list, dict):
            message = f"{describe_type(self._builtin_value)} that fits none of the allowed forms"
            return make_failure("invalid_union", message)
        for tied_members in groups:
            failures = [
                self._failures[member] for member in tied_members if member in self._failures
            ]
            if failures:
                # The text of the issues only makes the choice independent of member order.
                return min(
                    failures, key=lambda failure: (len(failure.issues), repr(failure.issues))
                )
        return make_failure("invalid_union", "each form would drop a key that another has")


def measure_distance(member: Validator, builtin_value: object) -> tuple[int, ...]:
    """Return a sort key that is lowest for the `member` that fits `builtin_value` most closely."""
    if type(builtin_value) is not dict:  # In `int | float`, a number's own type is closer.
        return member.precedence, member.json_types[0] is not type(builtin_value)
    fields = member.unwrapped.fields_by_key
    undeclared_count = len(builtin_value.keys() - fields.keys())
    dropped_count = undeclared_count if keeps_only_declared_keys(member) else 0
    return dropped_count, member.precedence, undeclared_count, len(fields)


def _measure_nested_distance(member: Validator, value: object) -> tuple[int, ...]:
    """Add up the distances of the objects that are the items or the values of `value`."""
    distances = list(_iterate_item_distances(member, value))
    return tuple(map(sum, zip_longest(*distances, fillvalue=0)))


def _iterate_item_distances(container: Validator, value: object) -> Iterator[tuple[int, ...]]:
    if isinstance(container.unwrapped, ModelValidator):
        return
    contents, get_child = container.get_contents(value)
    for key, item in contents.items() if type(contents) is dict else enumerate(contents):
        builtin_item = to_builtin(item)
        if type(builtin_item) not in (list, dict):
            continue
        candidates = _find_candidates(get_child(key), item)
        if type(builtin_item) is dict and candidates:
            yield min(measure_distance(candidate, builtin_item) for candidate in candidates)
        if len(candidates) == 1:
            yield from _iterate_item_distances(candidates[0], item)


def _format_result_type(result: object) -> str:
    """Name the class of `result`, and for a container that of its first item."""
    if type(result) is tuple and result:
        return f"Sequence[{_format_result_type(result[0])}]"
    if type(result) is frozendict and result:
        return f"Mapping[str, {_format_result_type(next(iter(result.values())))}]"
    return type(result).__name__


def _drops_declared_key(member: Validator, other_member: Validator, value: object) -> bool:
    """Return whether `member` drops a key of `value` that `other_member` declares, at any depth."""
    candidates = _find_candidates(member, value)
    other_candidates = _find_candidates(other_member, value)
    if len(candidates) != 1 or len(other_candidates) != 1:
        return False
    validator = candidates[0].unwrapped
    other_validator = other_candidates[0].unwrapped
    if validator is other_validator or not other_validator.children:
        return False
    contents, get_child = validator.get_contents(value)
    other_contents, get_other_child = other_validator.get_contents(value)
    kept_keys = contents.keys() if type(contents) is dict else range(len(contents))
    if any(key in other_contents and key not in kept_keys for key in other_validator.fields_by_key):
        return True
    other_keys = other_contents if type(other_contents) is dict else range(len(other_contents))
    return any(
        _drops_declared_key(get_child(key), get_other_child(key), other_contents[key])
        for key in other_keys
        if key in kept_keys
    )


def _find_candidates(validator: Validator, value: object) -> Sequence[Validator]:
    """Return the validators that the type, tags and keys of `value` select, if there are any."""
    try:
        return validator.unwrapped.get_candidates(value)
    except ValidationFailure:
        return ()
