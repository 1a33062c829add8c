"""Parsing of the JSON in a page's `amtp-*` blocks, including the aliases that pages use."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, Final

from ...kit import JsonValue, Screen, parse, safe_parse, to_json
from ...kit.internal import decode_json, get_wire_names, quote_name
from ..arguments import WireDict, is_array, is_object
from ..documents import (
    Action,
    ActionParameter,
    PageInfo,
    Pagination,
    Permission,
    Policy,
    PolicyCondition,
    RateLimit,
    Skill,
    StructuredData,
)
from .lines import get_default_endpoint

# This is below the kit's depth limit, so that a valid block is also valid inside its document.
MAX_BLOCK_DEPTH: Final = 100
type BlockJson = Annotated[JsonValue, Screen(depth=MAX_BLOCK_DEPTH)]
type _DataEntry = Annotated[StructuredData, Screen(depth=MAX_BLOCK_DEPTH)]

# The field of `AMTPDocument` that each block fills.
FIELDS_BY_TAG: Final = {
    "amtp-meta": "metadata",
    "amtp-data": "structured_data",
    "amtp-pagination": "pagination",
    "amtp-action": "actions",
    "amtp-actions": "actions",
    "amtp-permissions": "permissions",
    "amtp-policy": "policies",
    "amtp-skill": "skills",
    "amtp-skills": "skills",
}
_ACTION_ALIASES: Final = {
    "requires_authentication": "requiresAuthentication",
    "timeout_ms": "timeoutMs",
    "expected_outcomes": "expectedOutcomes",
}
_SCHEMA_ALIASES: Final = {"minimum": "min", "maximum": "max"}
_GUARD_KEY_PATTERN: Final = '"(?:permissions|roles|requires_?[aA]uthentication)":'

# Receives the message of a warning about the current block.
type _BlockWarningCallback = Callable[[str], None]


class BlockError(Exception):
    """A block is invalid in a way that its model does not check. The page reader catches this."""


def decode_block(body: str) -> tuple[object, str | None]:
    """Decode the JSON text `body`, and return its value and the first repeated key, if any.

    Raise `AgentProtocolValidationError` if `body` is not JSON.
    """
    repeated_keys: list[str] = []

    def build_object(pairs: list[tuple[str, object]]) -> WireDict:
        members = dict(pairs)
        if len(members) < len(pairs):
            key_counts = Counter(key for key, _ in pairs)
            repeated_keys.append(max(members, key=key_counts.__getitem__))
        return members

    value = decode_json(body, build_object)
    return value, repeated_keys[0] if repeated_keys else None


def parse_pagination(raw_value: object, warn: _BlockWarningCallback) -> Pagination:
    """Parse `raw_value`, the JSON of an `amtp-pagination` block.

    Raise `AgentProtocolValidationError` or `BlockError` if it is invalid.
    """
    value: object = parse(BlockJson, raw_value)
    if is_object(value):
        value = _normalize_pagination(value, warn)
    return parse(Pagination, _drop_unknown_keys(Pagination, value, warn))


def parse_items(field: str, raw_value: object, warn: _BlockWarningCallback) -> tuple[Any, ...]:
    """Parse `raw_value`, the JSON of a block, as items for the document's list `field`.

    Raise `AgentProtocolValidationError` or `BlockError` if it is invalid.
    """
    # Fast path: a catalog has thousands of data blocks, and nearly all are one valid entry.
    if field == "structured_data" and (result := safe_parse(_DataEntry, raw_value)):
        return (result.data,)
    value: object = parse(BlockJson, raw_value)
    if field == "actions" and is_object(value) and "actions" in value and "id" not in value:
        _reject_unknown_keys(("actions",), value)
        value = value["actions"]
    items = _to_sequence(value)
    match field:
        case "structured_data":
            return parse(tuple[StructuredData, ...], list(map(_add_entry_type, items)))
        case "actions":
            return parse(tuple[Action, ...], [_normalize_action(item, warn) for item in items])
        case "permissions":
            for item in items:
                _reject_unknown_keys(get_wire_names(Permission), item)
            return parse(tuple[Permission, ...], items)
        case "policies":
            for item in items:
                _reject_unknown_policy_keys(item)
            return parse(tuple[Policy, ...], items)
    return parse(tuple[Skill, ...], [_drop_unknown_keys(Skill, item, warn) for item in items])


def _to_sequence(value: object) -> Sequence[object]:
    return value if is_array(value) else (value,)


def _normalize_pagination(value: Mapping[str, object], warn: _BlockWarningCallback) -> WireDict:
    # Many sites write the next cursor or URL of a last page as null.
    members = _drop_nulls(value)
    if "totalCount" in members:
        members.setdefault("totalItems", members.pop("totalCount"))
    page_info = members.get("pageInfo")
    if is_object(page_info):
        # `PageInfo` requires both flags, so an absent one is derived from the enclosing object.
        has_next_link = bool(members.get("nextUrl") or members.get("nextCursor"))
        has_previous_link = bool(members.get("previousUrl") or members.get("previousCursor"))
        flags = {
            "hasNextPage": members.get("hasNextPage", has_next_link),
            "hasPreviousPage": members.get("hasPreviousPage", has_previous_link),
        }
        members["pageInfo"] = _drop_unknown_keys(PageInfo, flags | _drop_nulls(page_info), warn)
    return members


def _drop_nulls(members: Mapping[str, object]) -> WireDict:
    return {key: value for key, value in members.items() if value is not None}


def _add_entry_type(entry: object) -> object:
    """Return the structured data `entry` with an `@type`, which defaults to its `type`."""
    if not is_object(entry) or "@type" in entry:
        return entry
    type_name = entry.get("type")
    return {"@type": type_name if type_name and isinstance(type_name, str) else "Unknown", **entry}


def _normalize_action(value: object, warn: _BlockWarningCallback) -> object:
    """Return the action `value` with its aliases resolved and its defaults filled in."""
    if not is_object(value):
        return value
    action = _apply_aliases(value, _ACTION_ALIASES)
    action.setdefault("method", "POST")
    action.setdefault("endpoint", get_default_endpoint(str(action.get("id"))))
    if "schema" in action and "parameters" not in action:
        action["parameters"] = _convert_schema_to_parameters(action.pop("schema"))
    parameters = action.get("parameters")
    if is_array(parameters):
        action["parameters"] = [
            _drop_unknown_keys(ActionParameter, parameter, warn) for parameter in parameters
        ]
    if "rateLimit" in action:
        action["rateLimit"] = _drop_unknown_keys(RateLimit, action["rateLimit"], warn)
    _reject_unknown_keys(get_wire_names(Action), action)
    return action


def _convert_schema_to_parameters(schema: object) -> list[WireDict]:
    if not is_object(schema) or not all(map(is_object, schema.values())):
        raise BlockError("expected 'schema' to map each parameter's name to an object")
    return [
        _apply_aliases(parameter, _SCHEMA_ALIASES) | {"name": name}
        for name, parameter in schema.items()
    ]


def _apply_aliases(members: Mapping[str, object], aliases: Mapping[str, str]) -> WireDict:
    """Rename the keys of `members` by `aliases`. Raise `BlockError` if two values conflict."""
    renamed: WireDict = {}
    for key, value in members.items():
        name = aliases.get(key, key)
        if renamed.setdefault(name, value) != value:
            raise BlockError(f"{quote_name(name)} is given in two spellings, with different values")
    return renamed


def _reject_unknown_policy_keys(policy: object) -> None:
    if not is_object(policy):
        return
    for condition in _to_sequence(policy.get("conditions")):
        _reject_unknown_keys(get_wire_names(PolicyCondition), condition)
    _reject_unknown_keys(get_wire_names(Policy), policy)


def _reject_unknown_keys(allowed_keys: Collection[str], value: object) -> None:
    """Raise `BlockError` if `value` is an object with a key that is not in `allowed_keys`.

    No key of a guard may be dropped, because any key might be meant to restrict access.
    """
    if not is_object(value):
        return
    for key in value:
        if key not in allowed_keys:
            raise BlockError(
                f"unknown key {quote_name(key)}; the allowed keys are {', '.join(allowed_keys)}"
            )


def _drop_unknown_keys(model_type: type, value: object, warn: _BlockWarningCallback) -> object:
    """Return `value` without the keys that `model_type` does not declare, with a warning for each.

    Raise `BlockError` if such a key may be meant to restrict access.
    """
    if not is_object(value):
        return value
    members = dict(value)
    for key in value:
        if key in get_wire_names(model_type):
            continue
        dropped_json = to_json({key: members.pop(key)})
        if model_type is not Skill and re.search(_GUARD_KEY_PATTERN, dropped_json):
            raise BlockError(f"the unknown key {quote_name(key)} is or contains a misplaced guard")
        warn(f"dropped the unknown key {quote_name(key)}")
    return members
