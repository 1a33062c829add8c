"""Translates Claude Code's tool calls into V6 items and plans."""

import re
from collections import OrderedDict
from typing import Final

from ..._shared.bounded_dict import put_bounded
from ...items import AgentFileChangeKind, AgentItemKind
from ...kit import JsonValue
from ...streams import ItemFields
from ...streams.snapshots import Step, StepStatus
from ..command_output import detect_truncation, parse_exit_code
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter
from ..json_helpers import (
    as_array,
    as_object,
    as_text,
    format_diff,
    get_step_status,
    get_text,
    join_text_blocks,
)
from .background_tasks import BackgroundTaskTracker
from .messages import ContentBlock, ToolResultDetails
from .prompts import INTERRUPTION_PREFIX

_TODO_TOOLS: Final = ("TodoWrite", "TaskCreate", "TaskUpdate")
_SLASH_COMMAND_TOOLS: Final = ("Skill", "SlashCommand")
_WRITE_CHANGE_KINDS: Final[dict[JsonValue, AgentFileChangeKind]] = {
    "create": "created",
    "update": "modified",
}


def describe_tool_call(
    tool_name: str, tool_input: JsonValue, write_change_kind: AgentFileChangeKind = "unknown"
) -> tuple[AgentItemKind, ItemFields]:
    """Return the item kind and fields for a call of `tool_name` with `tool_input`.

    `write_change_kind` applies to the Write tool, and is known only from the call's result.
    """
    title = get_text(tool_input, "description")
    command = get_text(tool_input, "command")
    match tool_name:
        case "Write" | "Edit" | "MultiEdit" | "NotebookEdit":
            path = get_text(tool_input, "file_path", "notebook_path")
            change_kind = write_change_kind if tool_name == "Write" else "modified"
            return "file_change", {"changes": {path: change_kind} if path else None}
        case "WebSearch" | "WebFetch":
            query = get_text(tool_input, "query")
            return "web_search", {"query": query, "action": get_text(tool_input, "url")}
        case "Agent" | "Task":
            prompt = get_text(tool_input, "prompt")
            return "collaboration_tool_call", {"tool": tool_name, "title": title, "action": prompt}
        case "ExitPlanMode":
            return "plan", {}
        case _ if tool_name.startswith("mcp__"):
            server, _, tool = tool_name.removeprefix("mcp__").partition("__")
            return "mcp_tool_call", {"server": server, "tool": tool, "action": as_text(tool_input)}
        # An unknown tool with a `command` argument is assumed to be a shell.
        case _ if tool_name == "Bash" or (command and tool_name not in _SLASH_COMMAND_TOOLS):
            return "command_execution", {"command": command, "title": title}
        case _:
            return "dynamic_tool_call", {"tool": tool_name, "action": as_text(tool_input)}


def format_edit_diff(tool_input: JsonValue) -> str:
    """Return the diff that a file-editing tool applies for `tool_input`."""
    if get_text(tool_input, "edit_mode") == "delete":  # NotebookEdit then ignores `new_source`.
        return ""
    if edits := as_array(as_object(tool_input).get("edits")):
        diffs: list[str] = []
        for edit in edits:
            if as_object(edit).get("replace_all"):
                diffs.append("replace_all:\n")
            diffs.append(format_edit_diff(edit))
        return "".join(diffs)
    new_text = get_text(tool_input, "new_string", "content", "new_source")
    return format_diff(get_text(tool_input, "old_string"), new_text)


class ToolCallTracker:
    """Tracks a session's todo list, and the tool calls that await their results."""

    def __init__(self, emitter: EventEmitter, tasks: BackgroundTaskTracker) -> None:
        self._emitter = emitter
        self._tasks = tasks
        self.open_calls: dict[str, ContentBlock] = {}  # By call id.
        self._cwds_by_call_id: OrderedDict[str, str] = OrderedDict()
        self._todos: dict[str, tuple[str, StepStatus]] = {}  # By todo id.

    def reset_turn_state(self) -> None:
        """Reset the state that belongs to one turn."""
        self.open_calls.clear()
        self._cwds_by_call_id.clear()

    def record_hook_input(self, hook_input: JsonValue) -> None:
        """Record the shell's directory from the `hook_input` of a `PreToolUse` callback."""
        call_id = get_text(hook_input, "tool_use_id")
        cwd = get_text(hook_input, "cwd")
        if call_id and cwd:
            put_bounded(self._cwds_by_call_id, call_id, cwd, MAX_BUFFERED_COUNT)

    def get_cwd(self, call_id: str) -> str | None:
        """Return the directory in which the call `call_id` runs, if a callback has reported it."""
        return self._cwds_by_call_id.get(call_id)

    def handle_call(self, call: ContentBlock, *, is_from_sub_agent: bool) -> None:
        """Start or update the item of `call`. The main agent's todo tools update the plan."""
        emitter = self._emitter
        is_new = call.id not in self.open_calls
        self.open_calls[call.id] = call
        if is_from_sub_agent or call.name not in _TODO_TOOLS:
            kind, fields = describe_tool_call(call.name, call.input)
            emitter.upsert_item(call.id, kind, **fields)
            if is_new and kind == "plan":
                emitter.append_text(call.id, get_text(call.input, "plan") or "")
            elif is_new and kind == "file_change":
                emitter.append_text(call.id, format_edit_diff(call.input))
            return
        todos = as_object(call.input).get("todos")
        if isinstance(todos, tuple):
            steps: list[Step] = [
                (get_text(todo, "content") or "", get_step_status(todo)) for todo in todos
            ]
            emitter.emit_plan(steps)

    def handle_result(self, result: ContentBlock, tool_use_result: object) -> None:
        """Finish the item of the call that `result` is for, unless it only launched a sub-agent.

        `tool_use_result` is the structured data of the record that contains `result`.
        """
        emitter = self._emitter
        call = self.open_calls.pop(result.tool_use_id, None)
        if not call:
            emitter.count_skipped("result of no open call")
            return
        if isinstance(tool_use_result, ToolResultDetails):
            details = tool_use_result
        else:
            details = ToolResultDetails()
        if details.status == "async_launched" and details.agent_id:
            self._tasks.register_launch(details.agent_id, call.id)
            return
        text = join_text_blocks(result.content, emitter.count_skipped)
        if emitter.is_item_open(call.id):
            self._finish_call(call, details, text, is_error=result.is_error)
        elif result.is_error or details.success is False:
            emitter.emit_warning("plan_not_updated", text)
        elif call.name != "TodoWrite":
            self._update_todo(call, details, text)

    def _finish_call(
        self, call: ContentBlock, details: ToolResultDetails, text: str, *, is_error: bool
    ) -> None:
        emitter = self._emitter
        kind = emitter.get_item_kind(call.id)
        if call.name == "Write":  # Only the result shows whether the file is new.
            default_kind: AgentFileChangeKind = (
                "created" if text.startswith("File created") else "unknown"
            )
            change_kind = _WRITE_CHANGE_KINDS.get(details.type, default_kind)
            _, fields = describe_tool_call(call.name, call.input, change_kind)
            emitter.upsert_item(call.id, kind, **fields)
        exit_code = None
        if kind == "command_execution":
            exit_code = parse_exit_code(text) if is_error else None
            truncation_notice = detect_truncation(text, details.persisted_output_path)
            # The result block, which is for the model, has only the start of a long output.
            if details.stdout and (not text or text.startswith("<persisted-output>")):
                text = "\n".join(filter(None, map(as_text, (details.stdout, details.stderr))))
            emitter.append_text(call.id, text)
            emitter.mark_truncated(call.id, truncation_notice)
        else:
            emitter.append_text(call.id, text, "unknown" if kind == "plan" else None)
        if details.interrupted is True or (is_error and INTERRUPTION_PREFIX in text[:80]):
            emitter.finish_item(call.id, "canceled", exit_code=exit_code)
        else:
            emitter.finish_item(call.id, "failed" if is_error else "completed", exit_code=exit_code)

    def _update_todo(self, call: ContentBlock, details: ToolResultDetails, text: str) -> None:
        """Apply a successful TaskCreate or TaskUpdate `call` to the plan."""
        emitter = self._emitter
        todo_id = get_text(call.input, "taskId") or get_text(details.task, "id")
        if not todo_id:
            id_match = re.match(r"Task #(\w+)", text)
            todo_id = id_match[1] if id_match else call.id
        if get_text(call.input, "status") == "deleted":
            self._todos.pop(todo_id, None)
        elif todo_id in self._todos or len(self._todos) < MAX_BUFFERED_COUNT:
            old_subject, old_status = self._todos.get(todo_id, (f"Task {todo_id}", "pending"))
            subject = get_text(call.input, "subject") or old_subject
            self._todos[todo_id] = (subject, get_step_status(call.input, old_status))
        else:
            emitter.count_skipped("task")
            return
        emitter.emit_plan(self._todos.values())
