"""Conversion of an Invoke turn to V6 events. No other module of this package loads V6."""

from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator
from contextlib import suppress
from typing import Final

from ..events import AgentEvent
from ..foundation import AgentErrorContext, AgentItemId
from ..items import AgentItemStatus
from ..kit import safe_parse, to_json
from ..streams import TurnWriter
from .content import ContentBlock, ToolResultBlock
from .events import InvokeEvent
from .message import InvokeStreamError, Message, PartialMessage
from .reader import Chunks, Reader

__all__ = ["ato_v6", "to_v6"]

type OnLoss = Callable[[str], object]

_GENERATED_ID_PREFIX: Final = "block_"
_FIELDS_ABSENT_FROM_V6: Final = ("id", "model", "stop_sequence", "usage")
_RETRYABLE_CODES: Final = ("rate_limited", "invoke_in_progress", "cut_off")


def to_v6(
    chunks: Chunks,
    writer: TurnWriter,
    reader: Reader | None = None,
    *,
    on_loss: OnLoss | None = None,
) -> Iterator[AgentEvent]:
    """Convert the response body `chunks` to one complete V6 turn. An invalid stream fails the turn.

    `writer` must not have started. Pass a `reader` to get the full message or its `fault`
    afterwards, or to read Anthropic's format. `on_loss` is called with a description of each value
    that is truncated or dropped to fit V6.
    """
    reader = reader or Reader()
    converter = _Converter(writer, reader, on_loss)
    yield from writer.start()
    with suppress(InvokeStreamError):  # `end_turn` reports the error, from `reader.fault`.
        for event in reader.read(chunks):
            yield from converter.convert_event(event)
    yield from converter.end_turn()


async def ato_v6(
    chunks: AsyncIterable[bytes],
    writer: TurnWriter,
    reader: Reader | None = None,
    *,
    on_loss: OnLoss | None = None,
) -> AsyncIterator[AgentEvent]:
    """Convert the async iterable `chunks` to one complete V6 turn, as `to_v6` does."""
    reader = reader or Reader()
    converter = _Converter(writer, reader, on_loss)
    for v6_event in writer.start():
        yield v6_event
    with suppress(InvokeStreamError):
        async for event in reader.aread(chunks):
            for v6_event in converter.convert_event(event):
                yield v6_event
    for v6_event in converter.end_turn():
        yield v6_event


class _Converter:
    """The mapping from the blocks that `reader` accumulates to the items that `writer` writes."""

    def __init__(self, writer: TurnWriter, reader: Reader, on_loss: OnLoss | None) -> None:
        self._writer = writer
        self._reader = reader
        self._report_loss: OnLoss = on_loss or (lambda _: None)
        self._item_ids_by_open_block: dict[int, str] = {}
        self._item_ids_by_pending_call: dict[str, str] = {}
        self._used_call_ids: set[str] = set()

    def convert_event(self, event: InvokeEvent) -> list[AgentEvent]:
        """Return the V6 events for `event`, which the reader has already accepted."""
        if event.type == "content_block_delta" and event.delta.type == "text_delta":
            return self._writer.text(self._item_ids_by_open_block[event.index], event.delta.text)
        if event.type == "content_block_start":
            v6_events = self._start_block(event.index, event.content_block)
            return self._collect_events(v6_events, f"the tool name of block {event.index}")
        if event.type == "content_block_stop":
            v6_events = self._stop_block(event.index)
            return self._collect_events(v6_events, f"the input of block {event.index}")
        return []

    def end_turn(self) -> Iterable[AgentEvent]:
        """Return the V6 events that close the open items and the turn."""
        if self._reader.fault:
            return self._collect_events(self._fail_turn(self._reader.fault), "the error's message")
        return self._complete_turn(self._reader.finish())

    def _complete_turn(self, message: Message) -> Iterator[AgentEvent]:
        self._report_dropped_fields(message)
        reason = message.stop_reason
        if reason == "error":
            yield from self._finish_open_items("failed")
            yield from self._writer.fail("error", "the agent stopped with the reason error")
        else:
            # After `tool_use`, the client runs the calls. Otherwise their outcome is unknown.
            yield from self._finish_open_items("pending" if reason == "tool_use" else "unknown")
            yield from self._writer.complete(reason=None if reason == "end_turn" else reason)

    def _fail_turn(self, stream_error: InvokeStreamError) -> Iterator[AgentEvent]:
        partial = stream_error.partial
        for index in partial.open_blocks:
            if partial.content[index].type == "tool_use":
                self._report_loss(f"the unfinished input of block {index} is left out")
        self._report_dropped_fields(partial)

        agent_error = stream_error.error
        code = agent_error.code if agent_error else stream_error.why
        message = agent_error.message if agent_error else str(stream_error)
        is_retryable = code in _RETRYABLE_CODES
        context = None
        if agent_error and agent_error.retry_after_ms is not None:
            is_retryable = True
            context = AgentErrorContext(status=f"retryAfterMs={agent_error.retry_after_ms}")
        yield from self._finish_open_items("failed")
        yield from self._writer.fail(code, message, retryable=is_retryable, context=context)

    def _start_block(self, index: int, block: ContentBlock) -> Iterator[AgentEvent]:
        if block.type == "text":
            item_id = f"{_GENERATED_ID_PREFIX}{index}"
            self._item_ids_by_open_block[index] = item_id
            yield from self._writer.begin("assistant_message", item_id)
            yield from self._writer.text(item_id, block.text)
        elif block.type == "tool_use":
            item_id = self._allocate_item_id(index, block.id)
            self._item_ids_by_open_block[index] = item_id
            yield from self._writer.begin("dynamic_tool_call", item_id, tool=block.name)
        else:
            yield from self._write_tool_result(index, block)

    def _stop_block(self, index: int) -> Iterator[AgentEvent]:
        block = self._reader.turn.blocks[index]
        if block.type == "text":
            yield from self._writer.finish(self._item_ids_by_open_block.pop(index))
        elif block.type == "tool_use":
            item_id = self._item_ids_by_open_block.pop(index)
            self._item_ids_by_pending_call[block.id] = item_id
            yield from self._writer.update(item_id, action=to_json(block.input))

    def _write_tool_result(self, index: int, result: ToolResultBlock) -> Iterator[AgentEvent]:
        item_id = self._item_ids_by_pending_call.pop(result.tool_use_id, None)
        if item_id is None:  # A result that matches no call of this turn gets its own item.
            item_id = self._allocate_item_id(index, result.tool_use_id)
            yield from self._writer.begin("dynamic_tool_call", item_id)
        text = result.content if isinstance(result.content, str) else to_json(result.content)
        yield from self._writer.text(item_id, text)
        yield from self._writer.finish(item_id, "failed" if result.is_error else "completed")

    def _allocate_item_id(self, index: int, call_id: str) -> str:
        """Return `call_id` if it is an unused, valid item id, and otherwise an id for `index`.

        The call's own id is preferred, because a host needs it to send the call's result.
        """
        is_in_use = call_id in self._used_call_ids or call_id.startswith(_GENERATED_ID_PREFIX)
        if is_in_use or not safe_parse(AgentItemId, call_id):
            self._report_loss(
                f"the call id of block {index} is left out: already in use, or not valid in V6"
            )
            return f"{_GENERATED_ID_PREFIX}{index}"
        self._used_call_ids.add(call_id)
        return call_id

    def _finish_open_items(self, status: AgentItemStatus) -> Iterator[AgentEvent]:
        for item_id in list(self._writer.open_items):
            yield from self._writer.finish(item_id, status)

    def _collect_events(self, v6_events: Iterator[AgentEvent], subject: str) -> list[AgentEvent]:
        """Consume `v6_events`, and report a loss of `subject` if the writer truncates a value."""
        truncation_count = self._writer.cuts.total()
        collected_events = list(v6_events)
        if self._writer.cuts.total() > truncation_count:
            self._report_loss(f"{subject} is cut to fit V6")
        return collected_events

    def _report_dropped_fields(self, message: Message | PartialMessage) -> None:
        names = [name for name in _FIELDS_ABSENT_FROM_V6 if getattr(message, name, None)]
        if names:
            self._report_loss(
                f"left out, as V6 has no place for them: the message's {', '.join(names)}"
            )
