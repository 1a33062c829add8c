"""Determines where Claude Code's turns end, and the usage of each.

In the stream, a *run* of the main agent goes from an `init` record to a `result` record. A turn has
one run for its prompt, and more if sub-agents end after the main agent has stopped. A saved
conversation has neither record, so there the next prompt ends a turn.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Final

from ...kit import JsonValue, safe_parse_json, to_json
from ..emitter import EventEmitter
from ..json_helpers import as_text, get_text
from ..usage import NO_USAGE, Usage
from .background_tasks import BackgroundTaskTracker
from .messages import ApiMessage, CommandLifecycleRecord, ResultRecord
from .text_blocks import TextBlockTracker
from .tools import ToolCallTracker

_NORMAL_STOP_REASONS: Final = (None, "completed", "end_turn", "stop_sequence")


@dataclass
class _TurnState:
    started_at: datetime | None = None
    api_error: str | None = None  # Cleared by the main agent's next message.
    open_run_count: int = 0  # When the input is a pipe, the results of all runs come last.
    run_notification_count: int = 0  # The notifications that were unread when the run started.
    last_result: ResultRecord | None = None
    usage_at_last_result: Usage = NO_USAGE
    message_id: str | None = None
    usage_before_message: Usage = NO_USAGE
    # The uuids of steering messages that Claude Code has not read yet. Such a message may start
    # another run, so while this is a set, only the `idle` state ends the turn.
    unread_steering_uuids: set[str] | None = None
    read_steering_count: int = 0


class TurnTracker:
    """Tracks the open turn of a session, with its text blocks, tool calls and background tasks."""

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self.tasks = BackgroundTaskTracker(emitter)
        self.tool_calls = ToolCallTracker(emitter, self.tasks)
        self.is_saved_log = False
        self.last_text = ""  # The main agent's last text in the latest turn.
        self.structured_output: JsonValue = None  # Of the latest turn.
        self._reset_turn_state()
        emitter.turn_end_listeners.append(lambda outcome: self._reset_turn_state())

    @property
    def has_unread_steering(self) -> bool:
        """Whether Claude Code has yet to read a steering message."""
        return bool(self._state.unread_steering_uuids)

    @property
    def read_steering_count(self) -> int:
        """The number of steering messages that Claude Code has read in the open turn."""
        return self._state.read_steering_count

    def mark_saved_log(self) -> None:
        """Record that the log is a saved conversation."""
        self.is_saved_log = True

    def record_text(self, text: str) -> None:
        """Record the main agent's `text`, unless it is empty."""
        self.last_text = text or self.last_text

    def expect_steering(self, message_uuid: str) -> None:
        """Keep the turn open until Claude Code has read `message_uuid`, and is idle."""
        if self._state.unread_steering_uuids is None:
            self._state.unread_steering_uuids = set()
        self._state.unread_steering_uuids.add(message_uuid)

    def handle_command_lifecycle(self, record: CommandLifecycleRecord) -> None:
        """Record that a steering message was read or canceled, if `record` says so."""
        unread_uuids = self._state.unread_steering_uuids
        if record.state != "queued" and unread_uuids and record.command_uuid in unread_uuids:
            unread_uuids.remove(record.command_uuid)
            if record.state == "started":
                self._state.read_steering_count += 1

    def handle_idle_state(self) -> None:
        """Handle the report that Claude Code has nothing left to do."""
        self.tasks.take_notifications()  # It has read them all, whatever the count says.
        if not self.has_unread_steering:
            self._state.unread_steering_uuids = None
        self.end_turn_if_idle()

    def ensure_turn(self) -> None:
        """Start a turn, unless one is open."""
        if not self._emitter.is_turn_open:
            self._emitter.ensure_turn()
            self._state.started_at = self._emitter.record_timestamp
            self.last_text = ""
            self.structured_output = None

    def end_request_only_turn(self) -> None:
        """End the open turn if it has only requests whose answers Claude Code does not await."""
        if self._emitter.is_request_only_turn:
            self._emitter.end_turn()

    def start_run(self) -> None:
        """Handle an `init` record. The run continues the open turn if a task of it is the cause."""
        self.end_request_only_turn()
        tasks = self.tasks
        is_result_delayed = tasks.has_task_activity and not self._state.last_result
        if self._state.open_run_count and not (tasks.has_pending_work or is_result_delayed):
            self.end_turn()
        self._state.open_run_count += 1
        self._state.run_notification_count = tasks.take_notifications()
        tasks.close_ended_tasks()

    def record_message(self, message: ApiMessage) -> None:
        """Record the main agent's `message`. Each block repeats its usage, which counts once."""
        state = self._state
        state.api_error = None
        state.run_notification_count = 0
        if message.id != state.message_id:
            state.message_id = message.id
            state.usage_before_message = self._emitter.usage.turn
        if message.usage:
            self._emitter.usage.set_turn(state.usage_before_message + message.usage.to_usage())

    def record_api_error(self, text: str) -> None:
        """Record the API error `text`. A saved turn fails with it if no message follows."""
        self._state.api_error = text

    def end_run(self, result: ResultRecord) -> None:
        """Handle the record `result`, and end the turn if no further run will follow."""
        emitter = self._emitter
        state = self._state
        text = as_text(result.result)
        is_from_notification = get_text(result.origin, "kind") == "task-notification"
        is_new_output = result.structured_output not in (None, self.structured_output)
        has_new_content = is_new_output or text not in ("", self.last_text)
        if is_from_notification and not (emitter.is_turn_open or has_new_content):
            # The run's turn has already ended, and its text has been emitted.
            self._add_cost_and_duration(result)
            return
        self.ensure_turn()
        if state.last_result and (error_code := state.last_result.error_code):
            emitter.emit_warning(error_code, state.last_result.error_message)
        if result.usage:  # This replaces the counts of single messages, which can be too low.
            emitter.usage.set_turn(state.usage_at_last_result + result.usage.to_usage())
        self._add_cost_and_duration(result)
        state.usage_at_last_result = emitter.usage.turn
        state.last_result = result
        state.open_run_count = max(state.open_run_count - 1, 0)
        # Each of several notifications gets its own run, and only the last run calls the model.
        self.tasks.restore_notifications(max(state.run_notification_count - 1, 0))
        state.run_notification_count = 0
        if (result.terminal_reason or "").startswith("aborted"):
            emitter.mark_interrupted()
        if not (result.error_code or emitter.is_interrupted):
            self.text_blocks.end_message("completed")
            if text and not self.text_blocks.has_answer and text != self.last_text:
                emitter.emit_text_item("assistant_message", text)
                self.last_text = text
        if result.structured_output is not None:
            self.emit_structured_output(result.structured_output)
        self.end_turn_if_idle()

    def emit_structured_output(self, value: JsonValue) -> None:
        """Record `value`, and emit its JSON as a message unless the last message is that JSON."""
        self.ensure_turn()
        self.structured_output = value
        self.text_blocks.set_has_answer(True)
        json_text = to_json(value)
        last_value = safe_parse_json(JsonValue, self.last_text)
        if not last_value or to_json(last_value.data) != json_text:
            self._emitter.emit_text_item("assistant_message", json_text)
            self.last_text = json_text

    def end_turn_if_idle(self) -> None:
        """End the turn if the main agent has stopped, and no task will start another run."""
        state = self._state
        awaits_idle_state = state.unread_steering_uuids is not None
        has_stopped = state.last_result and not (state.open_run_count or awaits_idle_state)
        if has_stopped and (self._emitter.is_interrupted or not self.tasks.has_pending_work):
            self.end_turn()

    def end_turn(self) -> None:
        """End the open turn now, with the outcome that its records so far imply."""
        emitter = self._emitter
        state = self._state
        result = state.last_result
        self.tasks.close_ended_tasks()
        self.text_blocks.end_message("canceled")
        if state.started_at and emitter.record_timestamp:
            duration_ms = (emitter.record_timestamp - state.started_at) // timedelta(milliseconds=1)
            emitter.usage.add(Usage(duration_ms=max(duration_ms, 0)))
        if result and result.error_code:
            emitter.end_turn(result.error_message, result.error_code)
        elif result and not (state.open_run_count or self.tasks.has_running_sub_agent):
            emitter.end_turn(_get_abnormal_stop_reason(result))
        elif self.is_saved_log and state.api_error is not None:
            emitter.end_turn(state.api_error, "api_error")
        elif self.is_saved_log and self.text_blocks.has_answer and not self.tool_calls.open_calls:
            self.tasks.close_running_tasks()
            emitter.end_turn()
        else:
            emitter.fail_unfinished_turn()

    def _add_cost_and_duration(self, result: ResultRecord) -> None:
        if result.duration_ms is not None:
            self._emitter.usage.add(Usage(duration_ms=max(round(result.duration_ms), 0)))
        if result.total_cost_usd:
            self._emitter.usage.update_cumulative(Usage(cost_usd=result.total_cost_usd))
        elif result.total_cost_usd is not None:
            # A run that fails early reports 0, which does not mean that the total was reset.
            self._emitter.usage.add(Usage(cost_usd=0.0))

    def _reset_turn_state(self) -> None:
        self._state = _TurnState()
        self.text_blocks = TextBlockTracker(self._emitter)
        self.tool_calls.reset_turn_state()
        self.tasks.reset_turn_state()


def _get_abnormal_stop_reason(result: ResultRecord) -> str | None:
    # The model returns structured output by calling a tool, so its stop reason is `tool_use`.
    model_stop_reason = result.stop_reason if result.structured_output is None else None
    for reason in (result.terminal_reason, model_stop_reason):
        if reason not in _NORMAL_STOP_REASONS:
            return reason
    return None
