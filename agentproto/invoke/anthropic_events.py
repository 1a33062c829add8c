"""The subset of Anthropic's Messages stream that `AnthropicReader` parses.

Most fields are optional, because gateways omit many that Anthropic's own API always sends.
"""

from dataclasses import field
from typing import Literal, TypeAlias

from ..kit import JsonObject, Null, model
from .content import Count, InvokeModel
from .events import InputJsonDelta, MessageStopEvent, PingEvent, TextDelta


@model(nulls="absent", defaults="fill")
class _AnthropicModel(InvokeModel):
    """A model in which null counts as absent, and an absent field takes its default."""


@model
class Unsupported(_AnthropicModel):
    """An event, block or delta of a type that Invoke cannot represent."""

    type: str


@model
class Text(_AnthropicModel):
    """A text block."""

    type: Literal["text"]
    text: str = ""


@model
class ToolUse(_AnthropicModel):
    """A call of one of the client's tools."""

    type: Literal["tool_use"]
    id: str
    name: str
    input: JsonObject = field(default_factory=frozendict)


@model
class FallbackTarget(_AnthropicModel):
    """The model that continues the response."""

    model: str


@model
class Fallback(_AnthropicModel):
    """A block that marks where one model declined and another continued."""

    type: Literal["fallback"]
    to: FallbackTarget


Block: TypeAlias = Text | ToolUse | Fallback | Unsupported


@model
class Usage(_AnthropicModel):
    """Cumulative token counts. An absent count is unchanged."""

    input_tokens: Count | None = None
    output_tokens: Count | None = None


@model
class StopInfo(_AnthropicModel):
    """The reason that the model stopped, if it has stopped."""

    stop_reason: str | None = None
    stop_sequence: str | Null | None = None


@model
class Message(StopInfo):
    """The initial message. It is already complete if server-side code made a tool call."""

    id: str
    role: Literal["assistant"] | None = None
    model: str | None = None
    content: tuple[Block, ...] | None = None
    usage: Usage | None = None


@model
class MessageStart(_AnthropicModel):
    """The first event of a response."""

    type: Literal["message_start"]
    message: Message


@model
class BlockStart(_AnthropicModel):
    """The start of a block."""

    type: Literal["content_block_start"]
    index: Count
    content_block: Block


@model
class BlockDelta(_AnthropicModel):
    """A delta for an open block."""

    type: Literal["content_block_delta"]
    index: Count
    delta: TextDelta | InputJsonDelta | Unsupported


@model
class BlockStop(_AnthropicModel):
    """The end of a block. If it is `incomplete` (truncated), the next block reuses its index."""

    type: Literal["content_block_stop"]
    index: Count
    incomplete: bool | None = None


@model
class MessageDelta(_AnthropicModel):
    """The stop reason, the token counts or both."""

    type: Literal["message_delta"]
    delta: StopInfo = field(default_factory=StopInfo)
    usage: Usage | None = None


@model
class ErrorDetail(_AnthropicModel):
    """The type and text of an upstream error."""

    type: str = "error"
    message: str = ""


@model
class Error(_AnthropicModel):
    """The last event of a failed response."""

    type: Literal["error"]
    error: ErrorDetail


Event: TypeAlias = (
    MessageStart
    | BlockStart
    | BlockDelta
    | BlockStop
    | MessageDelta
    | MessageStopEvent
    | PingEvent
    | Error
    | Unsupported
)
