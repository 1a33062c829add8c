"""Serialization of a valid turn, with no I/O: each method returns the bytes to send."""

from ..kit import JsonObject, JsonValue, parse, to_json
from ..sse import MAX_FRAME_BYTES, encode
from . import events
from .accumulator import Accumulator
from .content import ContentBlock, TextBlock, ToolResultBlock, ToolUseBlock
from .events import ErrorCode, InvokeEvent, StopReason


def encode_event(event: InvokeEvent) -> bytes:
    """Encode `event` as an SSE frame, in the only layout that the reference client reads.

    Order is not checked. Raise `AgentProtocolValidationError` if `event` is invalid.
    """
    event = parse(InvokeEvent, event)
    return encode(to_json(event), event=event.type)


class Writer:
    """A writer for one turn, which assigns block indexes and validates events as a reader does.

    A rejected call raises `InvokeStreamError` or `AgentProtocolValidationError`, and the turn can
    continue. `turn` accumulates the events written so far.
    """

    def __init__(self) -> None:
        self.turn = Accumulator()
        self._open_text_index: int | None = None
        # If a call is rejected after it wrote some frames, the next call returns those too.
        self._pending_frames: list[bytes] = []

    def start(self, id: str, *, model: str | None = None) -> bytes:
        """Start the turn, as the message `id` from `model`."""
        head = events.MessageHead(id=id, model=model)
        return self._write_and_flush(events.MessageStartEvent(message=head))

    def text(self, text: str) -> bytes:
        """Write `text` as a delta. Consecutive calls append to the same block."""
        delta = events.TextDelta(text=text)
        if self._open_text_index is None or self._open_text_index < len(self.turn.blocks) - 1:
            self._open_text_index = self._start_block(TextBlock(text=""))
        event = events.ContentBlockDeltaEvent(index=self._open_text_index, delta=delta)
        return self._write_and_flush(event)

    def tool_use(self, id: str, name: str, input: JsonObject) -> bytes:
        """Write the complete call `id` of the tool `name`.

        `input` goes in the start event, because the reference client drops input deltas.
        """
        return self.block(ToolUseBlock(id=id, name=name, input=input))

    def tool_result(
        self, tool_use_id: str, content: JsonValue, *, is_error: bool | None = None
    ) -> bytes:
        """Write `content` as the result of the call `tool_use_id`."""
        result = ToolResultBlock(tool_use_id=tool_use_id, content=content, is_error=is_error)
        return self.block(result)

    def block(self, block: ContentBlock) -> bytes:
        """Write the start and stop events of `block`."""
        index = self._start_block(block)
        return self._write_and_flush(events.ContentBlockStopEvent(index=index))

    def ping(self) -> bytes:
        """Write a keep-alive event."""
        return self._write_and_flush(events.PingEvent())

    def finish(
        self,
        stop_reason: StopReason = "end_turn",
        *,
        input_tokens: int = 0,
        output_tokens: int = 0,
        stop_sequence: str | None = None,
    ) -> bytes:
        """End the turn with `stop_reason` and the token counts."""
        delta = events.MessageDelta(stop_reason=stop_reason, stop_sequence=stop_sequence)
        usage = events.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        self._stop_text_block()
        self._buffer_event(events.MessageDeltaEvent(delta=delta, usage=usage))
        return self._write_and_flush(events.MessageStopEvent())

    def fail(self, code: ErrorCode, message: str, *, retry_after_ms: int | None = None) -> bytes:
        """End the turn with an `error` event of `code` and `message`, at any point."""
        error = events.InvokeError(code=code, message=message, retry_after_ms=retry_after_ms)
        return self._write_and_flush(events.ErrorEvent(error=error))

    def emit(self, event: InvokeEvent) -> bytes:
        """Write any `event` that is valid at this point.

        The index of a new block must be `len(writer.turn.blocks)`.
        """
        return self._write_and_flush(parse(InvokeEvent, event))

    def _write_and_flush(self, event: InvokeEvent) -> bytes:
        """Buffer `event`, then return all pending frames and clear the buffer."""
        self._buffer_event(event)
        frames = b"".join(self._pending_frames)
        self._pending_frames.clear()
        return frames

    def _start_block(self, block: ContentBlock) -> int:
        """Buffer the start event of `block`, and return the block's index."""
        start = events.ContentBlockStartEvent(index=len(self.turn.blocks), content_block=block)
        self._stop_text_block()
        self._buffer_event(start)
        return start.index

    def _stop_text_block(self) -> None:
        if self._open_text_index is not None:
            self._buffer_event(events.ContentBlockStopEvent(index=self._open_text_index))

    def _buffer_event(self, event: InvokeEvent) -> None:
        frame = encode_event(event)
        if len(frame) > MAX_FRAME_BYTES:
            raise self.turn.make_limit_error(f"a frame of at most {MAX_FRAME_BYTES} bytes")
        self.turn.feed(event)
        self._pending_frames.append(frame)
        if event.type == "content_block_stop" and event.index == self._open_text_index:
            self._open_text_index = None
