"""Tracks Claude Code's background tasks, which determine whether a turn stays open."""

from collections import OrderedDict
from typing import Final

from ..._shared.bounded_dict import put_bounded
from ...items import AgentItemStatus
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter
from ..json_helpers import as_text, get_text
from .messages import BackgroundTask, SystemRecord

# A turn waits only for these types of task. A background shell command may never end.
_SUB_AGENT_TASK_TYPES: Final = ("local_agent", "local_workflow")
_FINAL_STATUSES: Final[dict[str | None, AgentItemStatus]] = {
    "completed": "completed",
    "failed": "failed",
    "killed": "canceled",
    "stopped": "canceled",
}


class BackgroundTaskTracker:
    """Tracks the background tasks of one session.

    When a sub-agent ends, Claude Code queues a notification for the main agent. If the main agent
    has stopped, the notification starts another run.
    """

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        # By task id. This is never reset, because a task can outlive its turn.
        self._titles: OrderedDict[str, str] = OrderedDict()
        self.reset_turn_state()

    def reset_turn_state(self) -> None:
        """Reset the state that belongs to one turn."""
        self.has_task_activity = False
        self.unread_notification_count = 0
        self._running_sub_agent_ids: set[str] = set()
        # Sub-agents that may be running in the foreground, and so end with their call's result.
        self._foreground_task_ids_by_call_id: dict[str, str] = {}
        # The tool calls whose items stay open until their sub-agents end.
        self._call_ids_by_task_id: dict[str, str] = {}
        # The remaining two tables are also keyed by task id.
        self._final_statuses: dict[str, AgentItemStatus] = {}
        self._results_outside_turn: OrderedDict[str, str] = OrderedDict()

    @property
    def has_running_sub_agent(self) -> bool:
        """Whether a sub-agent is running."""
        return bool(self._running_sub_agent_ids)

    @property
    def has_pending_work(self) -> bool:
        """Whether a sub-agent is running, or the main agent has an unread notification."""
        return self.has_running_sub_agent or self.unread_notification_count > 0

    def is_awaited(self, task_id: str) -> bool:
        """Return whether the open turn launched the sub-agent `task_id` and awaits its result."""
        return task_id in self._call_ids_by_task_id

    def take_notifications(self) -> int:
        """Record that the main agent has read its notifications, and return their number."""
        count = self.unread_notification_count
        self.unread_notification_count = 0
        return count

    def restore_notifications(self, count: int) -> None:
        """Record that the main agent has not read `count` of the notifications that it took."""
        self.unread_notification_count += count

    def register_launch(self, task_id: str, call_id: str) -> None:
        """Keep the item of the tool call `call_id` open until the sub-agent `task_id` ends."""
        self._running_sub_agent_ids.add(task_id)
        self._call_ids_by_task_id[task_id] = call_id

    def handle_tool_result(self, call_id: str) -> None:
        """Record that the main agent received the result of `call_id`.

        Claude Code delivers all queued notifications along with a tool result.
        """
        self.unread_notification_count = 0
        self._running_sub_agent_ids.discard(self._foreground_task_ids_by_call_id.pop(call_id, ""))

    def handle_task_record(self, record: SystemRecord) -> None:
        """Handle a `record` whose subtype starts with `task_`."""
        task_id = record.task_id
        status = as_text(record.status) or get_text(record.patch, "status")
        description = as_text(record.summary or record.description)
        self.has_task_activity = self._emitter.is_turn_open
        if record.subtype == "task_started":
            self._start_task(record, description)
        elif record.subtype == "task_notification":
            self.handle_task_result(task_id, status, description)
        elif status in _FINAL_STATUSES:
            self._end_task(task_id, status, get_text(record.patch, "error"))
        else:
            title = self._titles.get(task_id)
            self._emitter.emit_progress(task_id, "updated", "task", title, description or status)

    def set_running_tasks(self, tasks: tuple[BackgroundTask, ...]) -> None:
        """Replace the running set with `tasks`, which corrects for any record that was lost."""
        if self._emitter.is_turn_open:
            self._running_sub_agent_ids = {task.task_id for task in tasks if _is_sub_agent(task)}

    def handle_task_result(self, task_id: str, status: str | None, result: str) -> None:
        """End the task `task_id` with `status`. A sub-agent's `result` is the text of its call."""
        emitter = self._emitter
        call_id = self._call_ids_by_task_id.pop(task_id, "")
        if emitter.is_item_open(call_id):
            self._end_task(task_id, status, None)
            emitter.append_text(call_id, result)
            emitter.finish_item(call_id, _FINAL_STATUSES.get(status, "unknown"))
        else:
            self._end_task(task_id, status, result)

    def close_ended_tasks(self) -> None:
        """Close the tool calls of the sub-agents that ended without a result."""
        for task_id in self._final_statuses.keys() & self._call_ids_by_task_id.keys():
            call_id = self._call_ids_by_task_id.pop(task_id)
            self._emitter.finish_item(call_id, self._final_statuses[task_id])
        self._final_statuses.clear()

    def close_running_tasks(self) -> None:
        """Close the tool calls of the sub-agents that are still running when a saved turn ends."""
        for call_id in self._call_ids_by_task_id.values():
            self._emitter.finish_item(call_id)

    def flush_results(self) -> None:
        """Emit a diagnostic for each task that ended after the last turn."""
        for message in self._results_outside_turn.values():
            self._emitter.emit_diagnostic("task_ended", message)
        self._results_outside_turn.clear()

    def _start_task(self, record: SystemRecord, title: str) -> None:
        put_bounded(self._titles, record.task_id, title, MAX_BUFFERED_COUNT)
        is_foreground = record.is_backgrounded is False
        if self._emitter.is_turn_open and not is_foreground and _is_sub_agent(record):
            self._running_sub_agent_ids.add(record.task_id)
            if record.is_backgrounded is None:  # Older versions omit the field.
                self._foreground_task_ids_by_call_id[record.tool_use_id] = record.task_id
        self._emitter.emit_progress(record.task_id, "started", "task", title)

    def _end_task(self, task_id: str, status: str | None, detail: str | None) -> None:
        if task_id in self._running_sub_agent_ids:
            self._running_sub_agent_ids.remove(task_id)
            self._final_statuses[task_id] = _FINAL_STATUSES.get(status, "unknown")
            self.unread_notification_count += 1
        message = ": ".join(text for text in (status, detail) if text and text != "completed")
        title = self._titles.get(task_id)
        self._emitter.emit_progress(task_id, "completed", "task", title, message or None)
        if not self._emitter.is_turn_open:
            put_bounded(self._results_outside_turn, task_id, message, MAX_BUFFERED_COUNT)


def _is_sub_agent(task: SystemRecord | BackgroundTask) -> bool:
    return task.task_type in _SUB_AGENT_TASK_TYPES and not task.ambient
