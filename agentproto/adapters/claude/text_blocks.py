"""Emits the main agent's text once, though it arrives as deltas, as a block, and in the result."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from ...items import AgentItemKind, AgentItemStatus
from ..emitter import EventEmitter, ItemKey
from .messages import StreamEventRecord

TEXT_ITEM_KINDS: Final[dict[str, AgentItemKind]] = {
    "text": "assistant_message",
    "thinking": "reasoning",
}


@dataclass
class _StreamedBlock:
    """A content block that has arrived as deltas."""

    index: int
    item_key: ItemKey
    deltas: list[str] = field(default_factory=list[str])
    is_stopped: bool = False


class TextBlockTracker:
    """Tracks the text and thinking blocks of one turn."""

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self.has_answer = False  # Whether the main agent has written text since its last tool call.
        self._message_blocks: list[_StreamedBlock] = []  # All those of the latest API message.
        # The streamed blocks whose complete form has not arrived yet.
        self._unmatched: defaultdict[AgentItemKind, deque[_StreamedBlock]] = defaultdict(deque)
        self._item_keys_by_uuid: defaultdict[str | None, list[ItemKey]] = defaultdict(list)

    def set_has_answer(self, has_answer: bool) -> None:
        """Set `has_answer`, after a record that has no text but ends or resumes the work."""
        self.has_answer = has_answer

    def handle_stream_event(self, record: StreamEventRecord) -> None:
        """Handle the Anthropic API streaming event in `record`."""
        event = record.event
        delta = event.delta or event.content_block
        if event.type == "message_start":
            self.end_message("canceled")
        elif record.abandoned_blocks:
            self._abandon_blocks(record.abandoned_blocks.from_block_index)
        elif event.type == "content_block_stop" and self._message_blocks:
            self._message_blocks[-1].is_stopped = True
        elif delta:
            kind = TEXT_ITEM_KINDS.get(delta.type.removesuffix("_delta"))
            text = delta.text or delta.thinking
            if not kind or not text:
                return
            blocks = self._unmatched[kind]
            if not blocks or blocks[-1].index != event.index or blocks[-1].is_stopped:
                blocks.append(_StreamedBlock(event.index, self._emitter.upsert_item(None, kind)))
                self._message_blocks.append(blocks[-1])
            blocks[-1].deltas.append(text)
            self._emitter.append_text(blocks[-1].item_key, text)
            if kind == "assistant_message":
                self.has_answer = True

    def handle_complete_block(
        self, record_uuid: str | None, kind: AgentItemKind, text: str, status: AgentItemStatus
    ) -> None:
        """Emit the part of `text` that was not streamed, and close its item with `status`."""
        if kind == "assistant_message":
            self.has_answer = True
        item_key = self._complete_streamed_block(kind, text)
        if item_key is None:
            item_key = self._emitter.emit_text_item(kind, text, status)
        self._emitter.finish_item(item_key, status)
        self._item_keys_by_uuid[record_uuid].append(item_key)

    def retract_records(self, record_uuids: Iterable[str]) -> None:
        """Retract the items that were emitted for the records `record_uuids`."""
        for record_uuid in record_uuids:
            for item_key in self._item_keys_by_uuid.pop(record_uuid, ()):
                self._emitter.retract_item(item_key)

    def end_message(self, unstopped_status: AgentItemStatus) -> None:
        """Close the open streamed blocks. One that had no stop event gets `unstopped_status`."""
        for block in self._message_blocks:
            status = "completed" if block.is_stopped else unstopped_status
            self._emitter.finish_item(block.item_key, status)
        self._unmatched.clear()
        self._message_blocks.clear()

    def _abandon_blocks(self, first_index: int) -> None:
        for block in self._message_blocks:
            if block.index >= first_index:
                self._emitter.retract_item(block.item_key)
                self.has_answer = False
        self.end_message("completed")

    def _complete_streamed_block(self, kind: AgentItemKind, text: str) -> ItemKey | None:
        """Append the rest of `text` to the item that streamed its start, and return its key.

        Return None if no streamed block of `kind` matches `text`.
        """
        emitter = self._emitter
        blocks = self._unmatched[kind]
        while blocks:
            block = blocks.popleft()
            streamed_text = "".join(block.deltas)
            if streamed_text.strip() == text.strip():
                return block.item_key
            if blocks:  # Some blocks, such as blank ones, are never repeated in full.
                emitter.finish_item(block.item_key)
            elif text.startswith(streamed_text):
                emitter.append_text(block.item_key, text.removeprefix(streamed_text))
                return block.item_key
            else:  # A delta was lost.
                emitter.finish_item(block.item_key, "canceled")
        return None
