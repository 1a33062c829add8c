"""The limits, field types and rules that V6's models share."""

from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise, starmap
from operator import lt
from typing import Annotated, Any, Final

from ..kit import (
    PLAIN_LINE,
    TRIMMED,
    AgentProtocolValidationError,
    Faults,
    Format,
    Length,
    Range,
    Screen,
    fault,
    parse,
    rule,
    to_json,
)
from ..kit.internal import (
    SafeInteger,
    count_utf8_bytes,
    encode_json,
    has_surrogates,
    join_surrogates,
)

AGENT_PROTOCOL_ID_MAX_LENGTH: Final = 256
AGENT_PROTOCOL_CODE_MAX_LENGTH: Final = 120
AGENT_PROTOCOL_TEXT_MAX_LENGTH: Final = 4000
AGENT_PROTOCOL_SUMMARY_MAX_LENGTH: Final = 2000
AGENT_PROTOCOL_COLLECTION_MAX_LENGTH: Final = 100
AGENT_PROTOCOL_JSON_KEY_MAX_LENGTH: Final = 128
AGENT_PROTOCOL_JSON_DEPTH_LIMIT: Final = 16
AGENT_PROTOCOL_JSON_BYTES_LIMIT: Final = 32_768
MAX_NAME_LENGTH: Final = 160
MAX_TITLE_LENGTH: Final = 200

type Id = Annotated[str, Length(1, AGENT_PROTOCOL_ID_MAX_LENGTH), PLAIN_LINE]
type Code = Annotated[str, Length(1, AGENT_PROTOCOL_CODE_MAX_LENGTH), TRIMMED]
type Name = Annotated[str, Length(1, MAX_NAME_LENGTH), TRIMMED]
type Title = Annotated[str, Length(0, MAX_TITLE_LENGTH)]
type Summary = Annotated[str, Length(0, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)]
type Text = Annotated[str, Length(0, AGENT_PROTOCOL_TEXT_MAX_LENGTH)]
type TrimmedSummary = Annotated[str, Length(1, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH), TRIMMED]
type TrimmedText = Annotated[str, Length(1, AGENT_PROTOCOL_TEXT_MAX_LENGTH), TRIMMED]
type Sha256 = Annotated[str, Format("64 lowercase hex digits", "[0-9a-f]{64}")]
type Count = Annotated[SafeInteger, Range(0)]

COLLECTION_LENGTH: Final = Length(0, AGENT_PROTOCOL_COLLECTION_MAX_LENGTH)
NON_EMPTY_COLLECTION_LENGTH: Final = Length(1, AGENT_PROTOCOL_COLLECTION_MAX_LENGTH)


def make_json_limits(*, extra_depth: int = 0) -> Screen:
    """Return the limits for free-form JSON that is nested in `extra_depth` enclosing objects."""
    return Screen(
        depth=AGENT_PROTOCOL_JSON_DEPTH_LIMIT + extra_depth,
        entries=AGENT_PROTOCOL_COLLECTION_MAX_LENGTH,
        key_length=Length(1, AGENT_PROTOCOL_JSON_KEY_MAX_LENGTH),
        rejected_keys=("__proto__", "constructor", "prototype"),
        # The byte limit is stricter. These two only reject a huge value before it is serialized.
        values=4 * AGENT_PROTOCOL_JSON_BYTES_LIMIT,
        characters=32 * AGENT_PROTOCOL_JSON_BYTES_LIMIT,
    )


def _check_json_size(value: object) -> Faults:
    if count_utf8_bytes(encode_json(value)) > AGENT_PROTOCOL_JSON_BYTES_LIMIT:
        yield fault(f"expected at most {AGENT_PROTOCOL_JSON_BYTES_LIMIT} bytes of canonical JSON")


JSON_SIZE_RULE: Final = rule(_check_json_size)


def require_ascending(
    expected_order: str, key: Callable[[Any], Any], *subpath: str, **schema_keywords: Any
) -> rule:
    """Return a rule that an array's items are in strictly ascending order of `key`.

    `expected_order` describes that order in an issue's message. An issue's path is the item's index
    followed by `subpath`. `schema_keywords` are added to the array's JSON Schema.
    """

    def check_order(items: Iterable[object]) -> Faults:
        keys = [*map(key, items)]
        if keys and type(keys[0]) is str and has_surrogates("".join(keys)):
            # Compare by code point, even if a character is stored as a surrogate pair.
            keys = list(map(join_surrogates, keys))
        if all(starmap(lt, pairwise(keys))):
            return
        seen_keys: set[Hashable] = set()
        for index, item_key in enumerate(keys):
            if item_key in seen_keys:
                yield fault("repeats an earlier entry", index, *subpath)
            elif index > 0 and item_key < keys[index - 1]:
                yield fault(f"out of order; expected {expected_order}", index, *subpath)
            seen_keys.add(item_key)

    return rule(check_order, **schema_keywords)


def have_same_canonical_json(target_type: type[object], actual: object, expected: object) -> bool:
    """Return whether `actual` and `expected` are valid as `target_type` and serialize equally."""
    try:
        return to_json(parse(target_type, actual)) == to_json(parse(target_type, expected))
    except AgentProtocolValidationError:
        return False
