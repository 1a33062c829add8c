"""The order rules of a turn, and the accumulation of its events into a message.

    message_start, block events*, message_delta+, message_stop

`ping` and `error` may come anywhere before the end. Blocks start in index order, several may be
open at once, and all must stop before the first `message_delta`.
"""

from collections.abc import Iterable
from dataclasses import replace
from io import StringIO
from typing import Final, Literal

from ..kit import AgentProtocolValidationError, ValidationIssue, parse, to_json
from ..kit.internal import check_value_count, decode_json, join_surrogates
from .content import ContentBlock, TextBlock, ToolUseBlock
from .events import (
    ContentBlockDeltaEvent,
    ContentBlockStartEvent,
    InvokeError,
    InvokeEvent,
    MessageDeltaEvent,
    MessageHead,
)
from .limits import MAX_TURN_BLOCKS, MAX_TURN_CHARACTERS, MAX_TURN_DELTAS, MAX_TURN_VALUES
from .message import InvokeStreamError, Message, PartialMessage, Why

_BLOCK_TYPE_BY_DELTA_TYPE: Final = {"text_delta": "text", "input_json_delta": "tool_use"}


class Accumulator:
    """The state of one turn, built from its events. A rejected event leaves it unchanged.

    `head` has the message's id and model. An entry of `blocks` has its initial content until the
    block stops. `error` is the payload of the peer's `error` event, if it sent one.
    """

    def __init__(self) -> None:
        self.blocks: list[ContentBlock] = []
        self.error: InvokeError | None = None
        self.head: MessageHead | None = None
        self._delta_buffers: dict[int, StringIO] = {}  # One for each open block, by index.
        self._last_message_delta: MessageDeltaEvent | None = None
        self._final_event_type: Literal["message_stop", "error"] | None = None
        self._character_count = 0
        self._delta_count = 0
        self._value_count = 0

    @property
    def open_blocks(self) -> tuple[int, ...]:
        """The indexes of the blocks that have started and not stopped."""
        return tuple(self._delta_buffers)

    @property
    def partial(self) -> PartialMessage:
        """The part of the turn received so far. Each access copies all of it."""
        partial = PartialMessage(
            id=self.head.id if self.head else None,
            model=self.head.model if self.head else None,
            open_blocks=self.open_blocks,
            usage=self._last_message_delta.usage if self._last_message_delta else None,
        )
        _set_content(partial, map(self._merge_text_deltas, range(len(self.blocks))))
        return partial

    def feed(self, event: InvokeEvent) -> None:
        """Add the next `event`. An `error` event is accepted, and makes `finish` raise.

        Raise `InvokeStreamError` if `event` is out of order or exceeds a limit.
        """
        if self._final_event_type:
            raise self.make_error("order", f"an event comes after {self._final_event_type}")
        if type(event) is not ContentBlockDeltaEvent:  # Most events are deltas, already validated.
            event = parse(InvokeEvent, event)
        if event.type == "content_block_delta":
            self._add_delta(event)
        elif event.type == "error":
            self.error = event.error
            self._final_event_type = event.type
        elif event.type == "message_start":
            if self.head:
                raise self.make_error("order", "message_start comes a second time")
            self.head = event.message
        elif event.type == "ping":
            pass
        elif not self.head:
            raise self.make_error("order", f"{event.type} comes before message_start")
        elif event.type == "content_block_start":
            self._start_block(event)
        elif event.type == "content_block_stop":
            self._stop_block(event.index)
        elif self._delta_buffers:
            open_index = min(self._delta_buffers)
            raise self.make_error("order", f"{event.type} comes while block {open_index} is open")
        elif event.type == "message_delta":
            self._last_message_delta = event
        elif not self._last_message_delta:
            raise self.make_error("order", "message_stop comes before any message_delta")
        else:
            self._final_event_type = event.type

    def finish(self) -> Message:
        """Return the finished message.

        Raise `InvokeStreamError` if the turn failed or has not reached `message_stop`.
        """
        if self.error:
            raise self.make_error("error_event", f"the agent sent the error {self.error.code}")
        if not (self._final_event_type and self.head and self._last_message_delta):
            raise self.make_error("cut_off", "the stream ends before message_stop")
        message = Message(
            id=self.head.id,
            model=self.head.model,
            content=(),
            stop_reason=self._last_message_delta.delta.stop_reason,
            stop_sequence=self._last_message_delta.delta.stop_sequence,
            usage=self._last_message_delta.usage,
        )
        _set_content(message, self.blocks)
        return message

    def set_model(self, model: str) -> None:
        """Change the model of the message, if it has started, to `model`."""
        if self.head:
            self.head = replace(self.head, model=model)

    def make_error(
        self, reason: Why, message: str, issues: tuple[ValidationIssue, ...] = ()
    ) -> InvokeStreamError:
        """Build an error from `reason`, `message` and `issues`, with the partial message."""
        agent_error = self.error if reason == "error_event" else None
        return InvokeStreamError(reason, message, self.partial, agent_error, issues)

    def make_limit_error(self, expected: str) -> InvokeStreamError:
        """Build the error for a stream that exceeds the limit that `expected` describes."""
        issue = ValidationIssue("too_big", (), f"expected {expected}")
        return self.make_error("bad_event", "the stream exceeds a size limit", (issue,))

    def check_block_start(self, index: int, expected_index: int, *, has_stop_reason: bool) -> None:
        """Raise `InvokeStreamError` if `has_stop_reason`, or if `index` is not `expected_index`."""
        if has_stop_reason:
            raise self.make_error("order", "a block starts after message_delta")
        if index != expected_index:
            message = f"a block starts out of sequence; expected index {expected_index}"
            raise self.make_error("order", message)

    def _start_block(self, event: ContentBlockStartEvent) -> None:
        index = len(self.blocks)
        self.check_block_start(event.index, index, has_stop_reason=bool(self._last_message_delta))
        if index == MAX_TURN_BLOCKS:
            raise self.make_limit_error(f"at most {MAX_TURN_BLOCKS} blocks in a turn")
        block = event.content_block
        self._reserve_capacity(len(to_json(block)), _count_block_values(block))
        self.blocks.append(block)
        self._delta_buffers[index] = StringIO()

    def _add_delta(self, event: ContentBlockDeltaEvent) -> None:
        index = event.index
        delta = event.delta
        if index not in self._delta_buffers:
            raise self.make_error("order", "content_block_delta names a block that is not open")
        block_type = self.blocks[index].type
        if block_type != _BLOCK_TYPE_BY_DELTA_TYPE[delta.type]:
            message = f"{delta.type} is not valid for block {index}, a {block_type} block"
            raise self.make_error("order", message)
        if self._delta_count == MAX_TURN_DELTAS:
            raise self.make_limit_error(f"at most {MAX_TURN_DELTAS} deltas in a turn")
        text = delta.text if delta.type == "text_delta" else delta.partial_json
        self._reserve_capacity(len(text))
        self._delta_count += 1
        self._delta_buffers[index].write(text)

    def _stop_block(self, index: int) -> None:
        if index not in self._delta_buffers:
            raise self.make_error("order", "content_block_stop names a block that is not open")
        block = self._merge_text_deltas(index)
        if block.type == "tool_use":
            input_json = self._delta_buffers[index].getvalue()
            if input_json:
                block = self._replace_tool_input(index, block, input_json)
                self._reserve_capacity(0, _count_block_values(block))
        self.blocks[index] = block
        del self._delta_buffers[index]

    def _replace_tool_input(self, index: int, call: ToolUseBlock, input_json: str) -> ContentBlock:
        """Return a copy of `call`, the block at `index`, with `input_json` parsed as its input."""
        message = f"the input of block {index} is not one JSON object"
        if input_json.startswith("\ufeff"):  # `decode_json` would skip the byte order mark.
            raise self.make_error("bad_tool_input", f"{message}: it starts with a byte order mark")
        try:
            # Values are counted before decoding allocates memory for them.
            check_value_count(input_json, MAX_TURN_VALUES + 1)
            tool_input = decode_json(join_surrogates(input_json))
            raw_block = {"type": call.type, "id": call.id, "name": call.name, "input": tool_input}
            # The block is parsed inside a start event, so that any accepted input is also within
            # the depth limit when a relay sends it in one.
            raw_event = {"type": "content_block_start", "index": index, "content_block": raw_block}
            return parse(ContentBlockStartEvent, raw_event).content_block
        except AgentProtocolValidationError as error:
            # Paths are made relative to the input, by removing ("content_block", "input").
            issues = tuple(replace(issue, path=issue.path[2:]) for issue in error.issues)
        raise self.make_error("bad_tool_input", message, issues)

    def _merge_text_deltas(self, index: int) -> ContentBlock:
        """Return the block at `index`, with its deltas appended if it is an open text block."""
        block = self.blocks[index]
        if block.type != "text" or index not in self._delta_buffers:
            return block
        return TextBlock(text=join_surrogates(block.text + self._delta_buffers[index].getvalue()))

    def _reserve_capacity(self, character_count: int, value_count: int = 0) -> None:
        """Add both counts to the turn's totals, or raise if either would exceed its limit."""
        if self._character_count + character_count > MAX_TURN_CHARACTERS:
            expected = f"at most {MAX_TURN_CHARACTERS} characters of content in a turn"
            raise self.make_limit_error(expected)
        if self._value_count + value_count > MAX_TURN_VALUES:
            raise self.make_limit_error(f"at most {MAX_TURN_VALUES} values of JSON in a turn")
        self._value_count += value_count
        self._character_count += character_count


def _set_content(message: Message | PartialMessage, blocks: Iterable[ContentBlock]) -> None:
    """Set the content of a new `message` to `blocks`, which are valid and within the limits.

    The constructor would validate every value again, which takes over 512 MB at the limits.
    """
    object.__setattr__(message, "content", tuple(blocks))


def _count_block_values(block: ContentBlock) -> int:
    if block.type == "text":
        return 0
    return _count_nested_values(block.input if block.type == "tool_use" else block.content)


def _count_nested_values(value: object) -> int:
    """Count the JSON values inside `value` at any depth, excluding `value` itself."""
    if type(value) is frozendict:
        value = tuple(value.values())
    if type(value) is not tuple:
        return 0
    return len(value) + sum(map(_count_nested_values, value))
