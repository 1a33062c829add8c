"""Combines the validators of a union's members, with the ranking of its `Prefer` markers."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from types import NoneType

from .annotations import iterate_union_members
from .issues import DeclarationError
from .markers import Prefer
from .validators.base import Validator
from .validators.codecs import find_codec
from .validators.scalars import LiteralValidator
from .validators.union_selection import Preference
from .validators.unions import UnionValidator


class UnionMembers:
    """Collects the members of a union, and those of the unions that are nested in it."""

    def __init__(self) -> None:
        self._members: list[tuple[object, Validator]] = []  # Each type, without its markers.
        self._preferences: list[Preference] = []

    def add(self, hint: object, validator: Validator) -> None:
        """Add the member `hint`, which is not a union."""
        self._members.append((hint, validator))

    @contextmanager
    def open_union(self, markers: Sequence[Prefer]) -> Generator[None]:
        """Rank the members that the `with` block adds by `markers`, the outermost last."""
        first_index = len(self._members)
        yield
        members = self._members[first_index:]
        scope = {validator for _, validator in members}
        for marker in markers:
            groups = [_find_members(marker, hint, members) for hint in marker.members]
            self._preferences.insert(0, Preference(groups, scope))  # An outer one has priority.

    def build_validator(self, json_validator: Validator) -> Validator:
        """Build the union, or return its only member."""
        members = list(dict.fromkeys(validator for _, validator in self._members))
        if not self._preferences:
            members = _merge_literals(members)
        _check_codec_classes(members)
        if len(members) == 1:
            return members[0]
        return UnionValidator(members, json_validator, self._preferences)


def _find_members(
    marker: Prefer, hint: object, members: list[tuple[object, Validator]]
) -> set[Validator]:
    """Return those of `members` that `hint`, an argument of `marker`, stands for."""
    member_types = [member_type for member_type, _ in iterate_union_members(hint)]
    group = {validator for member_type, validator in members if member_type in member_types}
    if not group and member_types != [NoneType]:  # An optional field's `None` is no member.
        raise DeclarationError(f"{marker!r}: {hint!r} is not a member of the union")
    return group


def _merge_literals(members: list[Validator]) -> list[Validator]:
    literals = [member for member in members if isinstance(member, LiteralValidator)]
    if len(literals) < 2:
        return members
    options = [option for literal in literals for option in literal.options.values()]
    merged = LiteralValidator(options)
    # Two enums that share a value stay separate, so that member order does not decide between them.
    if len(merged.options) != len({(type(option), option) for option in options}):
        return members
    return [merged, *(member for member in members if member not in literals)]


def _check_codec_classes(members: list[Validator]) -> None:
    """Raise `DeclarationError` if the class of a codec's result does not identify its member."""
    for member in filter(None, map(find_codec, members)):
        for other in members:
            if other_codec := find_codec(other):
                is_ambiguous = other_codec.cls is member.cls and other_codec.codec != member.codec
            else:
                is_ambiguous = member.cls in other.json_types
            if is_ambiguous:
                raise DeclarationError(
                    f"two members are parsed to {member.cls.__name__}; "
                    "use one Codec whose wire type is a union"
                )
