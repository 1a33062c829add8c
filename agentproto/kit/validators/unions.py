"""The validator for a union: its tags, and the members that need a check when written."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Final, NamedTuple

from ..issues import ValidationFailure
from ..values import MISSING
from .base import (
    DEFAULT_WIRE_OPTIONS,
    Contents,
    TrialCache,
    UnionCache,
    Validator,
    WireOptions,
)
from .codecs import CodecValidator, find_codec
from .containers import JsonValidator
from .models import ModelValidator
from .round_trip import convert_with_round_trip
from .scalars import FloatValidator, IntegerValidator, LiteralKey, LiteralValidator, NullValidator
from .union_selection import MemberTrial, Preference, keeps_only_declared_keys, select_by_keys

_RESULT_TYPES: Final[dict[type, type]] = {list: tuple, dict: frozendict}
_MAX_CACHED_KEY_SET_COUNT: Final = 256
_UNLISTED_TAG_VALUE: Final[LiteralKey] = (object, MISSING)


class Tag(NamedTuple):
    """A key whose `Literal` values discriminate between the members of a union."""

    key: str
    validator: LiteralValidator  # Accepts the values that any member lists.
    members_by_value: dict[LiteralKey, list[Validator]]
    catch_alls: list[Validator]  # They have no `Literal` at `key`, and remain for every value.


class UnionValidator(Validator):
    """Validates a value with the one member that fits it best.

    `json_validator` traverses a value whose member is not known yet. `preferences` are in order of
    priority. `matched_keys` are the tags that have narrowed a wider union to this one.
    """

    def __init__(
        self,
        members: Sequence[Validator],
        json_validator: Validator,
        preferences: Sequence[Preference] = (),
        matched_keys: frozenset[str] = frozenset(),
    ) -> None:
        self.members = members
        self.children = members
        self.preferences = preferences
        self._preferred_members = {
            member for preference in preferences for group in preference.groups for member in group
        }
        self.matched_keys = matched_keys
        self._json_validator = json_validator
        self._candidates_by_keys: dict[frozenset[str], list[Validator]] = {}
        self.members_by_type: dict[type, list[Validator]] = {}
        for member in members:
            for json_type in member.json_types:
                self.members_by_type.setdefault(json_type, []).append(member)
        self.json_types = tuple(self.members_by_type)

    @cached_property
    def expected(self) -> str:  # type: ignore[override]
        return " or ".join(sorted({member.expected for member in self.members}))

    @cached_property
    def tag(self) -> Tag | None:
        """The tag that leaves the fewest members in the worst case, if there is any tag."""
        members = self.members_by_type.get(dict, [])
        literal_keys = {key for member in members for key in member.unwrapped.literals_by_key}
        tags = [_build_tag(key, members) for key in sorted(literal_keys - self.matched_keys)]
        return min(
            filter(None, tags),
            key=lambda tag: max(map(len, tag.members_by_value.values())),
            default=None,
        )

    @cached_property
    def narrowed_unions(self) -> dict[LiteralKey, UnionValidator]:
        """The narrower union for each value of the tag, and for an unlisted value."""
        if not self.tag:
            return {}
        matched_keys = self.matched_keys | {self.tag.key}
        return {
            tag_value: self._narrow(members, matched_keys)
            for tag_value, members in self._get_tag_groups(self.tag).items()
            if members
        }

    @staticmethod
    def _get_tag_groups(tag: Tag) -> dict[LiteralKey, list[Validator]]:
        return tag.members_by_value | {_UNLISTED_TAG_VALUE: tag.catch_alls}

    def _narrow(self, members: list[Validator], matched_keys: frozenset[str]) -> UnionValidator:
        # A member whose literals have all matched beats every member that has fewer literals.
        literals = [member.unwrapped.literals_by_key for member in members]
        min_count = max((len(each) for each in literals if each.keys() <= matched_keys), default=0)
        remaining_members = [
            member
            for member in members
            if len(member.unwrapped.literals_by_key) >= min_count
            or member in self._preferred_members
        ]
        return UnionValidator(
            remaining_members, self._json_validator, self.preferences, matched_keys
        )

    def get_candidates(self, value: object) -> Sequence[Validator]:
        if type(value) is not dict or dict not in self.json_types:
            if members := [member for member in self.members if member.accepts_instance(value)]:
                return members
            value = self.require_json_type(value)
        members = self.members_by_type[type(value)]
        if type(value) is not dict or len(members) == 1:
            return members
        tag = self.tag
        if not tag:
            return self._select_by_keys(members, value)
        raw_tag_value = value.get(tag.key, MISSING)
        tag_value = raw_tag_value
        if type(raw_tag_value) is not str:
            tag_value = tag.validator.to_wire(tag.validator.find_option(raw_tag_value))
        unions = self.narrowed_unions
        if union := unions.get((type(tag_value), tag_value)) or unions.get(_UNLISTED_TAG_VALUE):
            return union.get_candidates(value)
        failure = tag.validator.make_option_failure("invalid_union_discriminator", raw_tag_value)
        raise ValidationFailure(failure.prefix_issues(tag.key))

    def _select_by_keys(self, members: list[Validator], data: dict[Any, object]) -> list[Validator]:
        """Call `select_by_keys`, and cache the result if only the declared keys determine it."""
        if self._deciding_keys is None:
            return select_by_keys(members, data, self._preferred_members)
        keys = self._deciding_keys.intersection(data)
        candidates = self._candidates_by_keys.get(keys)
        if candidates is None:
            candidates = select_by_keys(members, data, self._preferred_members)
            if len(self._candidates_by_keys) < _MAX_CACHED_KEY_SET_COUNT:
                self._candidates_by_keys[keys] = candidates
        return candidates

    @cached_property
    def _deciding_keys(self) -> frozenset[str] | None:
        """The keys that the members declare, or None if the values of literals matter too."""
        members = [member.unwrapped for member in self.members_by_type[dict]]
        if any(member.literals_by_key.keys() - self.matched_keys for member in members):
            return None
        return frozenset(key for member in members for key in member.fields_by_key)

    def validate(self, value: object, union_cache: UnionCache = None) -> Any:
        candidates = self.get_candidates(value)
        if len(candidates) == 1:
            return candidates[0].validate(value, union_cache)
        # Each candidate traverses the value again, which is exponential in nested unions.
        if union_cache is None:
            union_cache = TrialCache()
        cache_key = (self, id(value))
        if cache_key not in union_cache.results:
            trial = MemberTrial(candidates, value, union_cache)
            # Store `value` too, so that no other object can reuse its id.
            union_cache.results[cache_key] = (*trial.find_result(self.preferences), value)
        result, has_recovered, _ = union_cache.results[cache_key]
        union_cache.has_recovered |= has_recovered
        if isinstance(result, ValidationFailure):
            raise ValidationFailure(result.issues, result.partial_value)
        return result

    def to_wire(self, validated: Any, options: WireOptions = DEFAULT_WIRE_OPTIONS) -> Any:
        member = self._find_member(validated)
        if not (options.checks_unions and self.needs_round_trip(member, options.native_types)):
            return member.to_wire(validated, options)
        if not (member.has_contested_union or options.native_types):
            wire_value = member.to_wire(validated, options)
            with suppress(ValidationFailure):
                if self.get_candidates(wire_value) == [member]:
                    return wire_value
        return convert_with_round_trip(self, validated, options)

    def needs_round_trip(self, member: Validator, native_types: tuple[type, ...]) -> bool:
        """Return whether the wire form of a result of `member` may select another member."""
        codec = find_codec(member)
        if codec and issubclass(codec.cls, native_types):
            return False  # The instance is not converted, and its class selects the member.
        return member in self.contested_members

    def _find_member(self, validated: object) -> Validator:
        """Return the member whose result `validated` is."""

        def rank_member(member: Validator) -> tuple[int, bool]:
            # A datetime is also a date, but the codec for its exact class is the closer fit.
            codec = find_codec(member)
            is_for_base_class = codec is not None and codec.cls is not type(validated)
            return member.precedence, is_for_base_class

        if sole_member := self.members_by_result_type.get(type(validated)):
            return sole_member
        members = (member for member in self.members if member.matches_type(validated))
        return min(members, key=rank_member, default=self._json_validator)

    @cached_property
    def members_by_result_type(self) -> dict[type, Validator]:
        """The members that the exact type of a validated value is enough to identify."""
        members_by_result_type: dict[type, list[Validator]] = {}
        for member in self.members:
            result_types = _get_result_types(member)
            if result_types is None:
                return {}
            for result_type in result_types:
                members_by_result_type.setdefault(result_type, []).append(member)
        return {
            cls: members[0] for cls, members in members_by_result_type.items() if len(members) == 1
        }

    @cached_property
    def contested_members(self) -> frozenset[Validator]:  # type: ignore[override]
        """The members that may write a value for which this union would select another member.

        A plain scalar is never contested: it is written as the value that selected its member.
        """
        return frozenset(
            member
            for member in self.members
            if self._has_overlap(member) and not self._always_selects(member)
        )

    def _has_overlap(self, member: Validator) -> bool:
        """Return whether another member accepts a JSON type to which `member` converts values."""
        json_types = set(member.json_types)
        if not find_codec(member):
            if json_types.isdisjoint((list, dict)):
                return False
            json_types.discard(type(None))  # Only a codec writes null for another value.
        return any(len(self.members_by_type[json_type]) > 1 for json_type in json_types)

    def _always_selects(self, member: Validator) -> bool:
        """Return whether the keys and literals that the model `member` writes always select it."""
        model = member.unwrapped
        if not isinstance(model, ModelValidator) or member not in self.members:
            return False
        if not self.tag:
            others = (other for other in self.members_by_type[dict] if other is not member)
            return all(self._always_beats(model, other) for other in others)
        return all(
            self.narrowed_unions[tag_value]._always_selects(member)
            for tag_value, members in self._get_tag_groups(self.tag).items()
            if member in members
        )

    def _always_beats(self, model: ModelValidator, other_member: Validator) -> bool:
        other = other_member.unwrapped
        extra_literal_count = len(model.literals_by_key) - len(other.literals_by_key)
        if extra_literal_count > 0 and other_member not in self._preferred_members:
            return True
        if extra_literal_count < 0 or not isinstance(other, ModelValidator):
            return False
        lacks_required_key = not other.required_fields.keys() <= model.fields_by_key.keys()
        has_undeclared_key = not model.required_fields.keys() <= other.fields_by_key.keys()
        return (lacks_required_key and not model.extra_field) or (
            has_undeclared_key and not other.extra_field
        )

    def matches_type(self, validated: Any) -> bool:
        return any(member.matches_type(validated) for member in self.members)

    def accepts_instance(self, value: object) -> bool:
        return any(member.accepts_instance(value) for member in self.members)

    def get_contents(self, value: object) -> Contents:
        try:
            candidates = self.get_candidates(value)
        except ValidationFailure:
            return super().get_contents(value)
        if len(candidates) == 1:
            return candidates[0].get_contents(value)
        contents, get_child_validator = self._json_validator.get_contents(value)
        if type(contents) is dict and all(map(keeps_only_declared_keys, candidates)):
            contents = {
                key: contents[key]
                for candidate in candidates
                for key in candidate.unwrapped.fields_by_key
                if key in contents
            }
        return contents, get_child_validator


def _get_result_types(member: Validator) -> list[type] | None:
    """Return the usual exact types of the results of `member`, or None if they could be any."""
    validator = find_codec(member) or member.unwrapped
    if isinstance(validator, CodecValidator):
        # A user's codec may return a subclass, or an int for a float.
        return [validator.cls] if validator.codec.is_builtin else None
    if isinstance(validator, ModelValidator):
        return [validator.cls]
    if isinstance(validator, LiteralValidator):
        return list({type(option) for option in validator.options.values()})
    if isinstance(validator, NullValidator):
        return [type(validator.null_value)]
    if type(validator) in (FloatValidator, IntegerValidator):
        return [validator.json_types[0]]
    if isinstance(validator, JsonValidator):
        return None
    return [_RESULT_TYPES.get(json_type, json_type) for json_type in validator.json_types]


def _build_tag(key: str, members: list[Validator]) -> Tag | None:
    """Return the tag at `key`, or None if `key` does not discriminate between `members`."""
    literals = {
        member: member.unwrapped.literals_by_key[key]
        for member in members
        if key in member.unwrapped.literals_by_key
    }
    is_declared_by_all = all(key in member.unwrapped.fields_by_key for member in members)
    if not (is_declared_by_all or all(literal.is_constant for literal in literals.values())):
        return None  # An enum field of some members: an invalid value must not exclude those.
    catch_alls = [member for member in members if member not in literals]
    members_by_value: dict[LiteralKey, list[Validator]] = {}
    for member, literal in literals.items():
        for tag_value in literal.options:
            members_by_value.setdefault(tag_value, list(catch_alls)).append(member)
    if not catch_alls and max(map(len, members_by_value.values())) == len(members):
        return None
    options = [option for literal in literals.values() for option in literal.options.values()]
    return Tag(key, LiteralValidator(sorted(options, key=repr)), members_by_value, catch_alls)
