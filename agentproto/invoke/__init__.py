"""Streamable Invoke Protocol v1, with no I/O.

The conversion to V6 is in `.bridge`, which is not imported here because it loads V6.
"""

from .accumulator import Accumulator
from .anthropic import AnthropicReader, afrom_anthropic, from_anthropic
from .binding import (
    STREAM_HEADERS,
    ErrorReply,
    ReplyError,
    RequestHeaders,
    error_reply,
    invoke_url,
    read_error_reply,
    read_request_headers,
    request_headers,
)
from .content import ContentBlock, TextBlock, ToolResultBlock, ToolUseBlock
from .events import (
    ContentBlockDeltaEvent,
    ContentBlockStartEvent,
    ContentBlockStopEvent,
    Delta,
    ErrorCode,
    ErrorEvent,
    InputJsonDelta,
    InvokeError,
    InvokeEvent,
    MessageDelta,
    MessageDeltaEvent,
    MessageHead,
    MessageStartEvent,
    MessageStopEvent,
    PingEvent,
    StopReason,
    TextDelta,
    Usage,
)
from .limits import MAX_TURN_BLOCKS, MAX_TURN_CHARACTERS, MAX_TURN_DELTAS, MAX_TURN_VALUES
from .message import InvokeStreamError, Message, PartialMessage, Why
from .reader import Reader, aread_message, read_message
from .request import InterfaceContext, InvokeRequest, InvokeTurn, Viewport, next_history
from .writer import Writer, encode_event

__all__ = [
    "MAX_TURN_BLOCKS", "MAX_TURN_CHARACTERS", "MAX_TURN_DELTAS", "MAX_TURN_VALUES",
    "STREAM_HEADERS", "Accumulator", "AnthropicReader", "ContentBlock",
    "ContentBlockDeltaEvent", "ContentBlockStartEvent", "ContentBlockStopEvent", "Delta",
    "ErrorCode", "ErrorEvent", "ErrorReply", "InputJsonDelta", "InterfaceContext", "InvokeError",
    "InvokeEvent", "InvokeRequest", "InvokeStreamError", "InvokeTurn", "Message", "MessageDelta",
    "MessageDeltaEvent", "MessageHead", "MessageStartEvent", "MessageStopEvent", "PartialMessage",
    "PingEvent", "Reader", "ReplyError", "RequestHeaders", "StopReason", "TextBlock", "TextDelta",
    "ToolResultBlock", "ToolUseBlock", "Usage", "Viewport", "Why", "Writer", "afrom_anthropic",
    "aread_message", "encode_event", "error_reply", "from_anthropic", "invoke_url", "next_history",
    "read_error_reply", "read_message", "read_request_headers", "request_headers",
]  # fmt: skip
