"""The eight events of an Invoke turn."""

from typing import Literal, TypeAlias

from ..kit import Null, model
from .content import ContentBlock, Count, InvokeModel

StopReason: TypeAlias = Literal["end_turn", "max_tokens", "tool_use", "error"]
ErrorCode: TypeAlias = Literal[
    "invalid_request",
    "unauthorized",
    "rate_limited",
    "invoke_in_progress",
    "upstream_error",
    "tool_error",
    "internal",
]


@model
class MessageHead(InvokeModel):
    """The fields of a message that are known before its content."""

    id: str
    role: Literal["assistant"] = "assistant"
    model: str | None = None


@model
class MessageStartEvent(InvokeModel):
    """The first event of a turn."""

    type: Literal["message_start"] = "message_start"
    message: MessageHead


@model
class ContentBlockStartEvent(InvokeModel):
    """The start of the block at `index`, with its initial content."""

    type: Literal["content_block_start"] = "content_block_start"
    index: Count
    content_block: ContentBlock


@model
class TextDelta(InvokeModel):
    """Text to append to a `text` block."""

    type: Literal["text_delta"] = "text_delta"
    text: str


@model
class InputJsonDelta(InvokeModel):
    """A chunk of the JSON text of a tool call's input, split at any position."""

    type: Literal["input_json_delta"] = "input_json_delta"
    partial_json: str


Delta: TypeAlias = TextDelta | InputJsonDelta


@model
class ContentBlockDeltaEvent(InvokeModel):
    """A delta for the open block at `index`."""

    type: Literal["content_block_delta"] = "content_block_delta"
    index: Count
    delta: Delta


@model
class ContentBlockStopEvent(InvokeModel):
    """The end of the block at `index`."""

    type: Literal["content_block_stop"] = "content_block_stop"
    index: Count


@model
class MessageDelta(InvokeModel):
    """The reason that the agent stopped."""

    stop_reason: StopReason
    stop_sequence: str | Null | None = None


@model
class Usage(InvokeModel):
    """The cumulative token counts of a turn."""

    input_tokens: Count
    output_tokens: Count


@model
class MessageDeltaEvent(InvokeModel):
    """The stop reason and usage, sent after every block has stopped."""

    type: Literal["message_delta"] = "message_delta"
    delta: MessageDelta
    usage: Usage


@model
class MessageStopEvent(InvokeModel):
    """The last event of a finished turn."""

    type: Literal["message_stop"] = "message_stop"


@model
class PingEvent(InvokeModel):
    """A keep-alive, which does not affect the turn."""

    type: Literal["ping"] = "ping"


@model(wire_names="camelCase")
class InvokeError(InvokeModel):
    """The payload of an `error` event or reply. This is a model, not an exception."""

    code: ErrorCode
    message: str
    retry_after_ms: Count | None = None


@model
class ErrorEvent(InvokeModel):
    """The last event of a failed turn."""

    type: Literal["error"] = "error"
    error: InvokeError


InvokeEvent: TypeAlias = (
    MessageStartEvent
    | ContentBlockStartEvent
    | ContentBlockDeltaEvent
    | ContentBlockStopEvent
    | MessageDeltaEvent
    | MessageStopEvent
    | PingEvent
    | ErrorEvent
)
