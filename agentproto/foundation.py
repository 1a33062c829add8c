"""V6's ids, timestamps, bounded JSON and errors."""

from typing import TYPE_CHECKING, Annotated, Final, NewType, TypeAlias

from ._shared.v6_fields import (
    AGENT_PROTOCOL_CODE_MAX_LENGTH,
    AGENT_PROTOCOL_COLLECTION_MAX_LENGTH,
    AGENT_PROTOCOL_ID_MAX_LENGTH,
    AGENT_PROTOCOL_JSON_BYTES_LIMIT,
    AGENT_PROTOCOL_JSON_DEPTH_LIMIT,
    AGENT_PROTOCOL_JSON_KEY_MAX_LENGTH,
    AGENT_PROTOCOL_SUMMARY_MAX_LENGTH,
    AGENT_PROTOCOL_TEXT_MAX_LENGTH,
    JSON_SIZE_RULE,
    Code,
    Id,
    Name,
    TrimmedText,
    make_json_limits,
)
from ._shared.v6_parsers import make_named_parsers
from .kit import PLAIN_LINE, Format, JsonValue, Length, json_size, model
from .kit.internal import add_fast_path_hints, join_surrogates, require_any_field

__all__ = [
    "AGENT_PROTOCOL_CODE_MAX_LENGTH", "AGENT_PROTOCOL_COLLECTION_MAX_LENGTH",
    "AGENT_PROTOCOL_EVENT_BYTES_LIMIT", "AGENT_PROTOCOL_ID_MAX_LENGTH",
    "AGENT_PROTOCOL_INLINE_IMAGE_BASE64_MAX_LENGTH", "AGENT_PROTOCOL_JSON_BYTES_LIMIT",
    "AGENT_PROTOCOL_JSON_DEPTH_LIMIT", "AGENT_PROTOCOL_JSON_KEY_MAX_LENGTH",
    "AGENT_PROTOCOL_PROVIDER_KEY_MAX_LENGTH", "AGENT_PROTOCOL_PROVIDER_REFERENCE_MAX_LENGTH",
    "AGENT_PROTOCOL_SUMMARY_MAX_LENGTH", "AGENT_PROTOCOL_TEXT_MAX_LENGTH",
    "AGENT_PROTOCOL_TURN_INPUT_CONTENT_BYTES_LIMIT", "AGENT_PROTOCOL_VERSION", "AgentArtifactId",
    "AgentConfigurationRevisionId", "AgentError", "AgentErrorContext", "AgentInstanceId",
    "AgentIsoDateTime", "AgentItemId", "AgentJsonValue", "AgentProviderConversationId",
    "AgentProviderHistoryAnchor", "AgentProviderItemRef", "AgentProviderKey", "AgentProviderRefs",
    "AgentProviderRequestRef", "AgentProviderTurnRef", "AgentRequestFieldId", "AgentRequestId",
    "AgentSessionId", "AgentTurnId", "agent_protocol_serialized_json_bytes",
    "compare_strings_by_unicode_code_point", "parse_agent_artifact_id",
    "parse_agent_configuration_revision_id", "parse_agent_error", "parse_agent_instance_id",
    "parse_agent_iso_date_time", "parse_agent_item_id", "parse_agent_json_value",
    "parse_agent_provider_conversation_id", "parse_agent_provider_history_anchor",
    "parse_agent_provider_item_ref", "parse_agent_provider_key", "parse_agent_provider_refs",
    "parse_agent_provider_request_ref", "parse_agent_provider_turn_ref",
    "parse_agent_request_field_id", "parse_agent_request_id", "parse_agent_session_id",
    "parse_agent_turn_id", "safe_parse_agent_artifact_id",
    "safe_parse_agent_configuration_revision_id", "safe_parse_agent_error",
    "safe_parse_agent_instance_id", "safe_parse_agent_iso_date_time", "safe_parse_agent_item_id",
    "safe_parse_agent_json_value", "safe_parse_agent_provider_conversation_id",
    "safe_parse_agent_provider_history_anchor", "safe_parse_agent_provider_item_ref",
    "safe_parse_agent_provider_key", "safe_parse_agent_provider_refs",
    "safe_parse_agent_provider_request_ref", "safe_parse_agent_provider_turn_ref",
    "safe_parse_agent_request_field_id", "safe_parse_agent_request_id",
    "safe_parse_agent_session_id", "safe_parse_agent_turn_id",
]  # fmt: skip

AGENT_PROTOCOL_VERSION: Final = 6
AGENT_PROTOCOL_PROVIDER_REFERENCE_MAX_LENGTH: Final = 512
AGENT_PROTOCOL_PROVIDER_KEY_MAX_LENGTH: Final = 100
AGENT_PROTOCOL_EVENT_BYTES_LIMIT: Final = 32_768
AGENT_PROTOCOL_TURN_INPUT_CONTENT_BYTES_LIMIT: Final = 1_064_960
AGENT_PROTOCOL_INLINE_IMAGE_BASE64_MAX_LENGTH: Final = 500_000

_COMMON_YEAR_MONTH_AND_DAY: Final = (
    "(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31"
)
_MULTIPLE_OF_FOUR: Final = "(?:0[48]|[2468][048]|[13579][26])"
_LEAP_YEAR: Final = f"(?:[0-9][0-9]{_MULTIPLE_OF_FOUR}|{_MULTIPLE_OF_FOUR}00|0000)"
_DATE: Final = f"(?:[0-9][0-9][0-9][0-9]-(?:{_COMMON_YEAR_MONTH_AND_DAY})|{_LEAP_YEAR}-02-29)"
_HOUR_AND_MINUTE: Final = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIMESTAMP_FORMAT: Final = Format(
    "a real date and time with a zone, such as 2026-08-03T09:15:00Z",
    rf"{_DATE}T{_HOUR_AND_MINUTE}(?::[0-5][0-9](?:\.[0-9]+|)|)(?:Z|[+-]{_HOUR_AND_MINUTE})",
)
_PROVIDER_KEY_FORMAT: Final = Format(
    "lowercase letters and digits, with . _ or - between them", "[a-z0-9](?:[a-z0-9._-]*[a-z0-9])?"
)

# Pyright rejects `Annotated` as the base of a NewType. These are not `type` statements, which
# pydantic would turn into a $ref.
if TYPE_CHECKING:
    _Id = str
    _Ref = str
    _Key = str
    _Timestamp = str
else:
    _Id = Id.__value__
    _Ref = Annotated[str, Length(1, AGENT_PROTOCOL_PROVIDER_REFERENCE_MAX_LENGTH), PLAIN_LINE]
    _Key = Annotated[str, Length(1, AGENT_PROTOCOL_PROVIDER_KEY_MAX_LENGTH), _PROVIDER_KEY_FORMAT]
    _Timestamp = Annotated[str, add_fast_path_hints(_TIMESTAMP_FORMAT, needs_escapes=False)]

AgentInstanceId = NewType("AgentInstanceId", _Id)
AgentSessionId = NewType("AgentSessionId", _Id)
AgentTurnId = NewType("AgentTurnId", _Id)
AgentItemId = NewType("AgentItemId", _Id)
AgentRequestId = NewType("AgentRequestId", _Id)
AgentRequestFieldId = NewType("AgentRequestFieldId", _Id)
AgentArtifactId = NewType("AgentArtifactId", _Id)
AgentConfigurationRevisionId = NewType("AgentConfigurationRevisionId", _Id)
AgentProviderConversationId = NewType("AgentProviderConversationId", _Ref)
AgentProviderHistoryAnchor = NewType("AgentProviderHistoryAnchor", _Ref)
AgentProviderTurnRef = NewType("AgentProviderTurnRef", _Ref)
AgentProviderItemRef = NewType("AgentProviderItemRef", _Ref)
AgentProviderRequestRef = NewType("AgentProviderRequestRef", _Ref)
AgentProviderKey = NewType("AgentProviderKey", _Key)
AgentIsoDateTime = NewType("AgentIsoDateTime", _Timestamp)

# Without these docstrings, `help` would describe NewType itself.
AgentInstanceId.__doc__ = "A `str` that names an instance of a provider."
AgentSessionId.__doc__ = "A `str` that names a session."
AgentTurnId.__doc__ = "A `str` that names a turn of a session."
AgentItemId.__doc__ = "A `str` that names an item, such as a message or a command."
AgentRequestId.__doc__ = "A `str` that names a request for approval or input."
AgentRequestFieldId.__doc__ = "A `str` that names a field of a form."
AgentArtifactId.__doc__ = "A `str` that names an artifact."
AgentConfigurationRevisionId.__doc__ = "A `str` that names one revision of a session's settings."
AgentProviderConversationId.__doc__ = "The provider's own `str` id for a conversation."
AgentProviderHistoryAnchor.__doc__ = "The provider's own `str` id for a point in its history."
AgentProviderTurnRef.__doc__ = "The provider's own `str` id for a turn."
AgentProviderItemRef.__doc__ = "The provider's own `str` id for an item."
AgentProviderRequestRef.__doc__ = "The provider's own `str` id for a request."
AgentProviderKey.__doc__ = "A `str` that names a provider, such as claude-code."
AgentIsoDateTime.__doc__ = "A `str` with a date, a time and a zone, such as 2026-08-03T09:15:00Z."

AgentJsonValue: TypeAlias = Annotated[JsonValue, make_json_limits(), JSON_SIZE_RULE]


@model
class AgentProviderRefs:
    """The provider's own ids for the subject of an event."""

    conversation_id: AgentProviderConversationId | None = None
    history_anchor: AgentProviderHistoryAnchor | None = None
    turn_id: AgentProviderTurnRef | None = None
    item_id: AgentProviderItemRef | None = None
    request_id: AgentProviderRequestRef | None = None

    _require_any_reference = require_any_field(
        "conversation_id", "history_anchor", "turn_id", "item_id", "request_id"
    )


@model
class AgentErrorContext:
    """The origin of an error, in the provider's own terms."""

    operation: Name | None = None
    component: Name | None = None
    status: Name | None = None


@model
class AgentError:
    """An error as data in a message; it is not an exception."""

    code: Code
    message: TrimmedText
    retryable: bool
    context: AgentErrorContext | None = None


def compare_strings_by_unicode_code_point(left: str, right: str) -> int:
    """Return -1, 0 or 1 if `left` sorts before, equal to or after `right`, respectively."""
    left = join_surrogates(left)
    right = join_surrogates(right)
    if left == right:
        return 0
    return -1 if left < right else 1


def agent_protocol_serialized_json_bytes(value: object) -> int:
    """Return the UTF-8 size of `value` as canonical JSON. Raise `TypeError` if it is not JSON."""
    return json_size(value)


parse_agent_instance_id, safe_parse_agent_instance_id = make_named_parsers(
    AgentInstanceId, "instance_id"
)
parse_agent_session_id, safe_parse_agent_session_id = make_named_parsers(
    AgentSessionId, "session_id"
)
parse_agent_turn_id, safe_parse_agent_turn_id = make_named_parsers(AgentTurnId, "turn_id")
parse_agent_item_id, safe_parse_agent_item_id = make_named_parsers(AgentItemId, "item_id")
parse_agent_request_id, safe_parse_agent_request_id = make_named_parsers(
    AgentRequestId, "request_id"
)
parse_agent_request_field_id, safe_parse_agent_request_field_id = make_named_parsers(
    AgentRequestFieldId, "request_field_id"
)
parse_agent_artifact_id, safe_parse_agent_artifact_id = make_named_parsers(
    AgentArtifactId, "artifact_id"
)
parse_agent_configuration_revision_id, safe_parse_agent_configuration_revision_id = (
    make_named_parsers(AgentConfigurationRevisionId, "configuration_revision_id")
)
parse_agent_provider_conversation_id, safe_parse_agent_provider_conversation_id = (
    make_named_parsers(AgentProviderConversationId, "provider_conversation_id")
)
parse_agent_provider_history_anchor, safe_parse_agent_provider_history_anchor = make_named_parsers(
    AgentProviderHistoryAnchor, "provider_history_anchor"
)
parse_agent_provider_turn_ref, safe_parse_agent_provider_turn_ref = make_named_parsers(
    AgentProviderTurnRef, "provider_turn_ref"
)
parse_agent_provider_item_ref, safe_parse_agent_provider_item_ref = make_named_parsers(
    AgentProviderItemRef, "provider_item_ref"
)
parse_agent_provider_request_ref, safe_parse_agent_provider_request_ref = make_named_parsers(
    AgentProviderRequestRef, "provider_request_ref"
)
parse_agent_provider_key, safe_parse_agent_provider_key = make_named_parsers(
    AgentProviderKey, "provider_key"
)
parse_agent_iso_date_time, safe_parse_agent_iso_date_time = make_named_parsers(
    AgentIsoDateTime, "iso_date_time"
)
parse_agent_json_value, safe_parse_agent_json_value = make_named_parsers(
    AgentJsonValue, "json_value"
)
parse_agent_provider_refs, safe_parse_agent_provider_refs = make_named_parsers(
    AgentProviderRefs, "provider_refs"
)
parse_agent_error, safe_parse_agent_error = make_named_parsers(AgentError, "error")
