"""Translates the sessions that Codex saves under `~/.codex/sessions`."""

import re
from enum import Enum, auto
from typing import Final

from ..emitter import EventEmitter
from ..json_helpers import join_text_blocks
from ..usage import Usage, compute_usage_delta
from .items import extract_error_message
from .legacy_events import build_legacy_item
from .messages import (
    Item,
    ItemEvent,
    LegacyEvent,
    Message,
    ModelMessage,
    OtherPayload,
    Payload,
    TokenCountEvent,
    ToolCall,
    ToolOutput,
    TurnEvent,
)
from .saved_calls import CallTranslator

UNSUPPORTED_SESSION_FORMAT: Final = "a Codex session with no event records, as until September 2025"

_MISSING_ANSWER_MESSAGE: Final = (
    "The turn ended with no answer from the model. This version of Codex does not save the error."
)
_NON_LEGACY_ITEM_TYPES: Final = ("UserMessage", "AgentMessage", "CommandExecution")
_UUID7_TIMESTAMP_PATTERN: Final = r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)"


class _Format(Enum):
    """The generation of a session's format. A record can only reveal a later one."""

    UNDELIMITED = auto()  # Legacy events, and no event for the start or the end of a turn.
    LEGACY = auto()  # Before version 0.147: an `item_completed` event only for a plan.
    ITEMS = auto()  # An `item_completed` event for each item.


class _FileContent(Enum):
    """The kind of content that has been found in the file so far."""

    NOTHING = auto()
    MODEL_MESSAGES = auto()  # Raw messages only, which are not read.
    CONVERSATION = auto()


class _AnswerState(Enum):
    """Whether the model has answered in a legacy turn, which has no record of its outcome."""

    NOT_STARTED = auto()
    AWAITING_ANSWER = auto()
    ANSWERED = auto()


class _TokenCounter:
    """Counts the increases of a thread's token total, which may start at its parent's."""

    def __init__(self, emitter: EventEmitter, session_meta: OtherPayload) -> None:
        self._emitter = emitter
        self._has_parent = bool(session_meta.history_base or session_meta.forked_from_id)
        self._total: Usage | None = None

    def skip_event(self, event: TokenCountEvent) -> None:
        """Record the total in the inherited `event` without counting it."""
        if event.info and event.info.total_token_usage:
            self._total = event.info.total_token_usage.to_usage()

    def count_event(self, event: TokenCountEvent) -> None:
        """Add the tokens that are new in `event` to the emitter's usage."""
        info = event.info
        if not (info and info.total_token_usage):
            return
        emitter = self._emitter
        total = info.total_token_usage.to_usage()
        if self._total == total:
            return
        # Early versions restart the total when a session is resumed.
        is_first_request = info.last_token_usage == info.total_token_usage
        if self._total and not is_first_request:
            emitter.usage.add(compute_usage_delta(self._total, total))
        elif emitter.is_turn_open or not self._has_parent:
            emitter.usage.add(info.last_token_usage.to_usage() if info.last_token_usage else total)
        self._total = total


class _InheritedHistory:
    """Finds the records that the file of a fork or a sub-agent has copied from its parent's."""

    def __init__(self, session_meta: OtherPayload) -> None:
        self._first_own_ordinal = session_meta.subagent_history_start_ordinal
        self._thread_timestamp = _extract_uuid_timestamp(session_meta.id)
        self._is_in_inherited_turn = False
        self.has_ended = not (session_meta.forked_from_id or session_meta.parent_thread_id)

    def check_record(self, record: Message, payload: Payload) -> bool:
        """Return whether `record`, the next one, is inherited. `payload` is its payload."""
        if self._first_own_ordinal is not None and record.ordinal is not None:
            self.has_ended = record.ordinal >= self._first_own_ordinal
            return not self.has_ended
        if isinstance(payload, TurnEvent) and payload.type == "task_started":
            # Copied records get new timestamps, but a turn's id contains its original one.
            turn_timestamp = _extract_uuid_timestamp(payload.turn_id)
            self._is_in_inherited_turn = "" < turn_timestamp < self._thread_timestamp
            self.has_ended = not self._is_in_inherited_turn
        return self._is_in_inherited_turn or record.type == "session_meta"


class SavedSessionTranslator:
    """Translates the `event_msg` records, and the tool calls that only a `response_item` has."""

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self._content = _FileContent.NOTHING
        self._reset_session_state(OtherPayload())
        # The state of the turn.
        self._calls = CallTranslator(emitter)
        self._answer_state = _AnswerState.NOT_STARTED
        self._turn_end_event: TurnEvent | None = None

    def translate_record(self, record: Message, payload: Payload) -> None:
        """Emit the events of `record`, whose payload is `payload`."""
        inherited_history = self._inherited_history
        if not inherited_history.has_ended and inherited_history.check_record(record, payload):
            self._skip_inherited_record(payload)
        elif isinstance(payload, ItemEvent):
            self._handle_item_event(record, payload)
        elif isinstance(payload, ModelMessage):
            self._handle_model_message(payload)
        elif isinstance(payload, TokenCountEvent):
            self._token_counter.count_event(payload)
        elif isinstance(payload, ToolCall):
            self._mark_unanswered()
            self._calls.add_call(payload)
        elif isinstance(payload, ToolOutput):
            self._handle_tool_output(record, payload)
        elif isinstance(payload, TurnEvent):
            self._handle_turn_event(record, payload)
        elif isinstance(payload, LegacyEvent):
            self._handle_legacy_event(record, payload)
        else:
            self._handle_other_record(record, payload)

    def close(self) -> None:
        """Handle the end of the file. Only then can a lack of event records be detected."""
        is_answered = self._answer_state is _AnswerState.ANSWERED
        if self._turn_end_event or is_answered or self._calls.has_unfinished_calls:
            self._end_turn()
        if self._content is _FileContent.MODEL_MESSAGES:
            self._emitter.report_unsupported_format(UNSUPPORTED_SESSION_FORMAT)

    def _start_session(self, session_meta: OtherPayload) -> None:
        emitter = self._emitter
        is_same_thread = session_meta.id and session_meta.id == emitter.agent_session_id
        if is_same_thread and not session_meta.history_base:  # An update of the metadata.
            return
        self._end_turn()
        emitter.set_agent_session_id(session_meta.id)
        emitter.set_cwd(session_meta.cwd)
        self._reset_session_state(session_meta)

    def _reset_session_state(self, session_meta: OtherPayload) -> None:
        self._inherited_history = _InheritedHistory(session_meta)
        self._token_counter = _TokenCounter(self._emitter, session_meta)
        is_paginated = session_meta.history_mode == "paginated"
        self._format = _Format.ITEMS if is_paginated else _Format.UNDELIMITED
        self._has_search_events = False
        self._ended_turn_ids: set[str | None] = set()

    def _skip_inherited_record(self, payload: Payload) -> None:
        if isinstance(payload, TokenCountEvent):
            self._token_counter.skip_event(payload)
        self._emitter.count_skipped("inherited record")

    def _handle_other_record(self, record: Message, payload: OtherPayload) -> None:
        emitter = self._emitter
        match record.type, payload.type:
            case "session_meta", _:
                self._start_session(payload)
            case "event_msg", "error" | "warning":
                emitter.emit_warning("agent_error", extract_error_message(payload.message))
            case "event_msg" | "response_item", _:
                emitter.count_skipped(f"{record.type}/{payload.type}")
            case _:
                emitter.count_skipped(record.type)

    # Items

    def _handle_item_event(self, record: Message, event: ItemEvent) -> None:
        if not event.item:
            self._emitter.count_skipped("event_msg/item_completed")
        elif event.turn_id in self._ended_turn_ids:
            self._emitter.count_skipped("late item")
        else:
            if event.item.type in _NON_LEGACY_ITEM_TYPES:
                self._format = _Format.ITEMS
            elif event.item.type == "Plan":
                self._mark_answered()
            self._add_item(record, event.item)

    def _handle_legacy_event(self, record: Message, event: LegacyEvent) -> None:
        if event.type == "agent_message" and record.type == "response_item":
            self._handle_inter_agent_message(record, event)
            return
        is_repeated_search = event.type == "web_search_call" and self._has_search_events
        if self._format is _Format.ITEMS or is_repeated_search:
            return  # Another record has the same content.
        if event.type == "web_search_end":
            self._has_search_events = True
        elif event.type == "user_message" and self._format is _Format.UNDELIMITED:
            self._end_turn()
        self._add_item(record, build_legacy_item(event))
        if event.type == "agent_message":
            self._answer_state = _AnswerState.ANSWERED
        elif event.type == "user_message":
            self._answer_state = _AnswerState.AWAITING_ANSWER
        elif event.type != "context_compacted":
            self._mark_unanswered()

    def _handle_model_message(self, message: ModelMessage) -> None:
        if message.role == "assistant":
            self._mark_answered()
            if self._content is _FileContent.NOTHING:
                self._content = _FileContent.MODEL_MESSAGES

    def _mark_answered(self) -> None:
        if self._answer_state is _AnswerState.AWAITING_ANSWER:
            self._answer_state = _AnswerState.ANSWERED

    def _mark_unanswered(self) -> None:
        """Record that the model's last message, if any, was not its answer."""
        if self._answer_state is _AnswerState.ANSWERED:
            self._answer_state = _AnswerState.AWAITING_ANSWER

    def _handle_inter_agent_message(self, record: Message, message: LegacyEvent) -> None:
        emitter = self._emitter
        text = join_text_blocks(message.content, emitter.count_skipped)
        body = text.split("\nPayload:\n", maxsplit=1)[-1]  # It is empty if it was encrypted.
        if not body:
            return
        if message.recipient.startswith(f"{message.author}/"):  # A task from the parent.
            self._add_item(record, Item(type="UserMessage", text=body))
        else:
            emitter.set_record_timestamp(record.timestamp)
            emitter.emit_sub_agent_text(message.author, f"{message.author}: {body}")

    def _handle_tool_output(self, record: Message, output: ToolOutput) -> None:
        has_items = self._format is _Format.ITEMS
        call = self._calls.pop_call_without_item(output, has_items=has_items)
        if call:
            self._content = _FileContent.CONVERSATION
            self._emitter.set_record_timestamp(record.timestamp)
            self._calls.translate_call(call, output, has_items=has_items)

    def _add_item(self, record: Message, item: Item) -> None:
        self._content = _FileContent.CONVERSATION
        self._emitter.set_record_timestamp(record.timestamp)
        self._calls.add_item(item)

    # Turns

    def _handle_turn_event(self, record: Message, event: TurnEvent) -> None:
        emitter = self._emitter
        has_unfinished_calls = self._calls.has_unfinished_calls
        if event.type == "task_started":
            self._end_turn()
            if self._format is _Format.UNDELIMITED:
                self._format = _Format.LEGACY
            self._ended_turn_ids.discard(event.turn_id)
            emitter.set_record_timestamp(record.timestamp)
        elif emitter.is_turn_open or has_unfinished_calls or event.error:
            emitter.set_record_timestamp(record.timestamp)
            emitter.ensure_turn()
            if event.type == "turn_aborted":
                emitter.mark_interrupted()
            self._turn_end_event = event
            # Codex records a command that it kills after it records the end of the turn.
            if not (has_unfinished_calls and self._format is _Format.ITEMS):
                self._end_turn()
        else:
            emitter.count_skipped(f"event_msg/{event.type}")

    def _end_turn(self) -> None:
        """End the open turn as its final record says, or fail it if it needs one and has none."""
        emitter = self._emitter
        self._calls.close_turn()
        if self._turn_end_event:
            self._end_turn_with_event(self._turn_end_event)
        elif self._answer_state is _AnswerState.ANSWERED and self._format is _Format.UNDELIMITED:
            emitter.end_turn()
        else:
            emitter.fail_unfinished_turn()
        self._answer_state = _AnswerState.NOT_STARTED
        self._turn_end_event = None

    def _end_turn_with_event(self, event: TurnEvent) -> None:
        emitter = self._emitter
        if event.turn_id:
            self._ended_turn_ids.add(event.turn_id)
        emitter.usage.add(Usage(duration_ms=event.duration_ms))
        if event.error:
            emitter.end_turn(extract_error_message(event.error), "turn_failed")
        elif self._format is _Format.LEGACY and self._answer_state is _AnswerState.AWAITING_ANSWER:
            emitter.end_turn(_MISSING_ANSWER_MESSAGE, "turn_failed")
        else:
            emitter.end_turn()


def _extract_uuid_timestamp(uuid: str | None) -> str:
    """Return the sortable timestamp at the start of `uuid`, or "" unless it is of version 7."""
    match = re.match(_UUID7_TIMESTAMP_PATTERN, uuid or "")
    return match[0] if match else ""
