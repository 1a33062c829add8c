"""Conversion of an Anthropic Messages stream to a valid Invoke turn."""

from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any, Final, NamedTuple

from ..kit import parse, to_dict
from ..kit.internal import decode_json
from ..sse import MAX_FRAME_BYTES, Frame
from . import anthropic_events
from .accumulator import Accumulator
from .content import ContentBlock, TextBlock, ToolUseBlock
from .dropped_keys import find_dropped_keys
from .events import (
    ContentBlockDeltaEvent,
    ContentBlockStartEvent,
    ContentBlockStopEvent,
    ErrorCode,
    ErrorEvent,
    InvokeError,
    InvokeEvent,
    MessageDelta,
    MessageDeltaEvent,
    MessageHead,
    MessageStartEvent,
    MessageStopEvent,
    PingEvent,
    StopReason,
    Usage,
)
from .message import InvokeStreamError
from .reader import Chunks, Reader

# Any other stop reason, such as `refusal` or `pause_turn`, fails the turn.
_STOP_REASONS: Final[dict[str, StopReason]] = {
    "end_turn": "end_turn",
    "stop_sequence": "end_turn",
    "tool_use": "tool_use",
    "max_tokens": "max_tokens",
    "model_context_window_exceeded": "max_tokens",
}
# Any other error type becomes `upstream_error`. That includes `authentication_error`: the API key
# belongs to the agent, and `unauthorized` would tell the client that its own token is invalid.
_ERROR_CODES: Final[dict[str, ErrorCode]] = {
    "invalid_request_error": "invalid_request",
    "rate_limit_error": "rate_limited",
}
# The (key, value) pairs of every ordinary response. Dropping one loses no information.
_DEFAULT_ENTRIES: Final = (
    ("type", "message"),
    ("caller", {"type": "direct"}),
    ("service_tier", "standard"),
    ("speed", "standard"),
    ("inference_geo", "not_available"),
    ("inference_geo", "global"),
)
_RELAYED_BLOCK_TYPES: Final = ("text", "tool_use")
_MAX_DROPPED_NAME_COUNT: Final = 1000
_MAX_DROPPED_NAME_LENGTH: Final = 100


class _OpenBlock(NamedTuple):
    type: str
    # The index in `turn` for a text block, and in `_upstream_turn` for any other block.
    accumulator_index: int


class AnthropicReader(Reader):
    """A `Reader` that parses Anthropic's format and returns Invoke events.

    `left_out` names everything that was dropped: unknown keys, and the types of events, blocks and
    deltas. Anthropic's error text is in `fault.error`, and never in `fault.as_event()`.
    """

    def __init__(
        self,
        *,
        max_frame_bytes: int = MAX_FRAME_BYTES,
        on_ignored: Callable[[int], object] | None = None,
    ) -> None:
        super().__init__(max_frame_bytes=max_frame_bytes, on_ignored=self._handle_ignored_line)
        self.left_out: set[str] = set()
        self._on_ignored = on_ignored
        # Accumulates tool input within the limits. Every other block is an empty placeholder.
        self._upstream_turn = Accumulator()
        self._open_blocks: dict[int, _OpenBlock] = {}  # By Anthropic's index.
        self._next_upstream_index = 0
        # A truncated response may still stop its last tool call, and even close the call's JSON.
        # A stopped call is therefore buffered until a later event shows that it is complete.
        self._buffered_call_indexes: deque[int] = deque()
        self._usage = Usage(input_tokens=0, output_tokens=0)
        self._initial_stop_info = anthropic_events.StopInfo()
        self._message_delta: MessageDelta | None = None
        self._has_message_stop = False
        self._upstream_error: InvokeError | None = None

    def _handle_ignored_line(self, line_number: int) -> None:
        self.left_out.add("sse_line")
        if self._on_ignored is not None:
            self._on_ignored(line_number)

    def _process_frame(self, frame: Frame, events: list[InvokeEvent]) -> None:
        if frame.data.strip() == "[DONE]":  # Gateways append OpenAI's end-of-stream sentinel.
            if not self._has_message_stop:
                raise self.turn.make_error("cut_off", "[DONE] comes before message_stop")
            return
        for event in self._convert_event(decode_json(frame.data)):
            self._accept_event(event, events)

    def _record_failure(self, stream_error: InvokeStreamError, line_number: int | None) -> None:
        has_open_call = any(block.type == "tool_use" for block in self._open_blocks.values())
        if self._buffered_call_indexes or has_open_call:
            self.left_out.add("tool_use")
        # An error from `_upstream_turn` has placeholders in its partial message.
        stream_error.partial = self.turn.partial
        if stream_error.error and self._upstream_error:
            stream_error.for_clients = stream_error.error
            stream_error.error = self._upstream_error
        super()._record_failure(stream_error, line_number)

    def _convert_event(self, raw_event: Any) -> Iterator[InvokeEvent]:
        """Yield the Invoke events for `raw_event`, the decoded JSON of one Anthropic event."""
        event = parse(anthropic_events.Event, raw_event)
        # The keys of a block or delta are compared only if the block is relayed.
        if isinstance(event, anthropic_events.BlockDelta):
            yield from self._convert_block_delta(event, raw_event)
        elif isinstance(event, anthropic_events.BlockStart):
            self._record_dropped_keys(raw_event | {"content_block": None}, event)
            yield from self._start_block(
                event.index, event.content_block, raw_event["content_block"]
            )
        elif isinstance(event, anthropic_events.Unsupported):
            self._record_dropped_name(event.type)
        else:
            self._record_dropped_keys(raw_event, event)
            match event:
                case anthropic_events.BlockStop():
                    yield from self._stop_block(event.index, is_incomplete=bool(event.incomplete))
                case anthropic_events.MessageStart():
                    yield from self._start_message(event.message, raw_event["message"])
                case anthropic_events.MessageDelta():
                    self._update_usage(event.usage)
                    yield from self._convert_stop_info(event.delta)
                case MessageStopEvent():
                    yield from self._stop_message()
                case anthropic_events.Error():
                    yield self._convert_error(event.error)
                case PingEvent() if not self._has_message_stop:
                    yield event

    def _convert_error(self, detail: anthropic_events.ErrorDetail) -> ErrorEvent:
        """Store `detail` for the operator, and return an event that omits its text.

        The text can name the operator's organization and limits, so clients must not see it.
        """
        code = _ERROR_CODES.get(detail.type, "upstream_error")
        message = ": ".join(filter(None, (detail.type, detail.message)))
        self._upstream_error = InvokeError(code=code, message=message)
        return _make_error_event(code, "the model's provider reported an error")

    def _start_message(
        self, message: anthropic_events.Message, raw_message: Any
    ) -> Iterator[InvokeEvent]:
        start_event = MessageStartEvent(message=MessageHead(id=message.id, model=message.model))
        yield start_event
        self._upstream_turn.feed(start_event)
        self._update_usage(message.usage)
        self._initial_stop_info = message
        for index, block in enumerate(message.content or ()):
            yield from self._start_block(index, block, raw_message["content"][index])
            yield from self._stop_block(index)

    def _start_block(
        self, upstream_index: int, block: anthropic_events.Block, raw_block: object
    ) -> Iterator[InvokeEvent]:
        self.turn.check_block_start(
            upstream_index, self._next_upstream_index, has_stop_reason=bool(self._message_delta)
        )
        is_fallback = isinstance(block, anthropic_events.Fallback)
        yield from self._flush_buffered_calls(may_be_truncated=is_fallback)

        upstream_block: ContentBlock = TextBlock(text="")
        if isinstance(block, anthropic_events.ToolUse):
            upstream_block = ToolUseBlock(id=block.id, name=block.name, input=block.input)
        start_event = ContentBlockStartEvent(
            index=len(self._upstream_turn.blocks), content_block=upstream_block
        )
        self._upstream_turn.feed(start_event)
        self._next_upstream_index += 1

        if isinstance(block, anthropic_events.Text):  # Only text is relayed as it arrives.
            start_event = ContentBlockStartEvent(
                index=len(self.turn.blocks), content_block=TextBlock(text=block.text)
            )
            yield start_event
        elif isinstance(block, anthropic_events.Fallback):
            self.turn.set_model(block.to.model)
        self._open_blocks[upstream_index] = _OpenBlock(block.type, start_event.index)

        if block.type in _RELAYED_BLOCK_TYPES:
            self._record_dropped_keys(raw_block, block)
        else:
            self._record_dropped_name(block.type)

    def _convert_block_delta(
        self, event: anthropic_events.BlockDelta, raw_event: Any
    ) -> Iterator[InvokeEvent]:
        block = self._open_blocks.get(event.index)
        delta = event.delta
        if block is None:
            message = "content_block_delta names a block that is not open"
            raise self.turn.make_error("order", message)
        if delta.type == "text_delta" and block.type != "text":
            raise self.turn.make_error("order", f"text_delta is not valid for block {event.index}")
        if block.type not in _RELAYED_BLOCK_TYPES:
            return
        if isinstance(delta, anthropic_events.Unsupported):
            self._record_dropped_name(delta.type)
            return
        # Fast path: most events have only their three declared keys, and their delta its two.
        if len(raw_event) > 3 or len(raw_event["delta"]) > 2:
            self._record_dropped_keys(raw_event, event)
        invoke_event = ContentBlockDeltaEvent(index=block.accumulator_index, delta=delta)
        if block.type == "text":
            yield invoke_event
        else:
            self._upstream_turn.feed(invoke_event)

    def _stop_block(
        self, upstream_index: int, *, is_incomplete: bool = False
    ) -> Iterator[InvokeEvent]:
        block = self._open_blocks.pop(upstream_index, None)
        if block is None:
            raise self.turn.make_error("order", "content_block_stop names a block that is not open")
        if is_incomplete and upstream_index == self._next_upstream_index - 1:
            self._next_upstream_index = upstream_index  # The next block reuses this index.
        if block.type == "text":
            yield ContentBlockStopEvent(index=block.accumulator_index)
        elif block.type == "tool_use" and is_incomplete:
            self._record_dropped_name("tool_use")
        elif block.type == "tool_use":
            self._buffered_call_indexes.append(block.accumulator_index)

    def _flush_buffered_calls(self, *, may_be_truncated: bool) -> Iterator[InvokeEvent]:
        """Relay the buffered tool calls, or drop them if they `may_be_truncated`.

        A call's input goes in its start event, because the reference client drops input deltas.
        """
        if may_be_truncated and self._buffered_call_indexes:
            self._record_dropped_name("tool_use")
            self._buffered_call_indexes.clear()
        while self._buffered_call_indexes:
            # The call stays buffered until it is relayed, so that a failure reports it as dropped.
            buffered_index = self._buffered_call_indexes[0]
            self._upstream_turn.feed(ContentBlockStopEvent(index=buffered_index))
            call = self._upstream_turn.blocks[buffered_index]
            index = len(self.turn.blocks)
            yield ContentBlockStartEvent(index=index, content_block=call)
            yield ContentBlockStopEvent(index=index)
            self._buffered_call_indexes.popleft()

    def _convert_stop_info(self, stop_info: anthropic_events.StopInfo) -> Iterator[InvokeEvent]:
        """Apply `stop_info`, and yield a `message_delta` once a stop reason is known."""
        if stop_info.stop_reason is not None:
            reason = _STOP_REASONS.get(stop_info.stop_reason)
            if reason is None:
                message = f"the model stopped with {stop_info.stop_reason}"
                yield _make_error_event("upstream_error", message)
                return
            yield from self._close_blocks(reason)
            self._message_delta = MessageDelta(
                stop_reason=reason, stop_sequence=stop_info.stop_sequence
            )
        if self._message_delta:
            yield MessageDeltaEvent(delta=self._message_delta, usage=self._usage)

    def _close_blocks(self, reason: StopReason) -> Iterator[InvokeEvent]:
        """Stop the open block and flush the buffered calls, before the stop `reason` is relayed.

        Only the last block may still be open, and only at `max_tokens`. Its text is kept.
        """
        is_truncated = reason == "max_tokens"
        if is_truncated and self._message_delta and self._message_delta.stop_reason != reason:
            raise self.turn.make_error("order", "max_tokens comes after another stop reason")
        for index in list(self._open_blocks):
            if not is_truncated or index != self._next_upstream_index - 1:
                message = f"message_delta comes while block {index} is open"
                raise self.turn.make_error("order", message)
            yield from self._stop_block(index)
        yield from self._flush_buffered_calls(may_be_truncated=is_truncated)

    def _stop_message(self) -> Iterator[InvokeEvent]:
        if not self._message_delta:
            yield from self._convert_stop_info(self._initial_stop_info)
        if not self._message_delta:
            raise self.turn.make_error("order", "message_stop comes before any stop reason")
        self._has_message_stop = True
        yield MessageStopEvent()

    def _update_usage(self, usage: anthropic_events.Usage | None) -> None:
        if usage:
            self._usage = parse(Usage, to_dict(self._usage) | to_dict(usage))

    def _record_dropped_keys(self, raw_value: object, parsed_value: object) -> None:
        """Record each key of `raw_value` that `parsed_value` lacks, unless empty or a default."""
        for _, key, value in find_dropped_keys(raw_value, to_dict(parsed_value)):
            has_content = any(value.values()) if isinstance(value, dict) else bool(value)
            if has_content and (key, value) not in _DEFAULT_ENTRIES:
                self._record_dropped_name(key)

    def _record_dropped_name(self, name: str) -> None:
        self.left_out.add(name[:_MAX_DROPPED_NAME_LENGTH])
        if len(self.left_out) > _MAX_DROPPED_NAME_COUNT:
            expected = f"at most {_MAX_DROPPED_NAME_COUNT} unknown types and keys in a turn"
            raise self.turn.make_limit_error(expected)


def from_anthropic(chunks: Chunks, reader: AnthropicReader | None = None) -> Iterator[InvokeEvent]:
    """Convert the Anthropic response body `chunks` to the events of a valid Invoke turn.

    Any failure becomes the turn's `error` event. Pass a `reader` to inspect its `fault` and
    `left_out` afterwards.
    """
    reader = reader or AnthropicReader()
    with suppress(InvokeStreamError):
        for event in reader.read(chunks):
            if event.type != "message_stop":
                yield event
    yield _make_final_event(reader)


async def afrom_anthropic(
    chunks: AsyncIterable[bytes], reader: AnthropicReader | None = None
) -> AsyncIterator[InvokeEvent]:
    """Convert the async iterable `chunks` to a valid Invoke turn, as `from_anthropic` does."""
    reader = reader or AnthropicReader()
    with suppress(InvokeStreamError):
        async for event in reader.aread(chunks):
            if event.type != "message_stop":
                yield event
    yield _make_final_event(reader)


def _make_final_event(reader: Reader) -> InvokeEvent:
    """Return the `error` or `message_stop` event that ends the turn of `reader`.

    `message_stop` is deferred until the input ends, because no `error` event could follow it.
    """
    return reader.fault.as_event() if reader.fault else MessageStopEvent()


def _make_error_event(code: ErrorCode, message: str) -> ErrorEvent:
    return ErrorEvent(error=InvokeError(code=code, message=message))
