"""Translates Codex's items, in any of its formats, into V6 items."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Final

from ...events import AgentContentStreamKind
from ...items import AgentItemKind, AgentItemStatus
from ...kit import JsonObject, JsonValue, safe_parse_json
from ...streams import ItemFields
from ...streams.snapshots import StepStatus
from ..command_output import OutputDeduplicator, detect_truncation
from ..emitter import EventEmitter
from ..json_helpers import (
    as_array,
    as_object,
    as_text,
    format_command,
    get_step_status,
    get_text,
    join_text_blocks,
)
from .file_changes import classify_changes, format_diffs, list_changed_files, to_path
from .messages import Item

type _StreamKind = AgentContentStreamKind | None  # None is the default of the item's kind.

_ITEM_KINDS: Final[dict[str | None, AgentItemKind]] = {
    "agent_message": "assistant_message",
    "assistant_message": "assistant_message",
    "reasoning": "reasoning",
    "command_execution": "command_execution",
    "file_change": "file_change",
    "mcp_tool_call": "mcp_tool_call",
    "tool_call": "dynamic_tool_call",
    "collab_tool_call": "collaboration_tool_call",
    "web_search": "web_search",
    # A saved session uses different type names.
    "UserMessage": "user_message",
    "AgentMessage": "assistant_message",
    "Reasoning": "reasoning",
    "Plan": "plan",
    "CommandExecution": "command_execution",
    "FileChange": "file_change",
    "McpToolCall": "mcp_tool_call",
    "CollabAgentToolCall": "collaboration_tool_call",
    "SubAgentActivity": "collaboration_tool_call",
    "DynamicToolCall": "dynamic_tool_call",
    "Extension": "dynamic_tool_call",
    "WebSearch": "web_search",
    "ImageView": "image_view",
    "ContextCompaction": "context_compaction",
    # So does the app-server protocol.
    "userMessage": "user_message",
    "agentMessage": "assistant_message",
    "plan": "plan",
    "commandExecution": "command_execution",
    "fileChange": "file_change",
    "mcpToolCall": "mcp_tool_call",
    "dynamicToolCall": "dynamic_tool_call",
    "collabAgentToolCall": "collaboration_tool_call",
    "subAgentActivity": "collaboration_tool_call",
    "webSearch": "web_search",
    "imageView": "image_view",
    "enteredReviewMode": "review",
    "exitedReviewMode": "review",
    "contextCompaction": "context_compaction",
}
_ITEM_STATUSES: Final[dict[str | None, AgentItemStatus]] = {
    None: "completed",
    "completed": "completed",
    "failed": "failed",
    "declined": "failed",
    "in_progress": "canceled",
    "inProgress": "canceled",
    "interrupted": "canceled",
}
_MODEL_OUTPUT_KINDS: Final = ("assistant_message", "reasoning", "plan")
_TOOL_CALL_KINDS: Final = (
    "command_execution", "file_change", "mcp_tool_call", "dynamic_tool_call",
    "collaboration_tool_call", "web_search", "image_view",
)  # fmt: skip
_OUT_OF_ORDER_NOTICE: Final = "The agent sent the start of this output last."


class _TextStream:
    """One text of an item, which arrives as deltas, as cumulative snapshots, or as both."""

    def __init__(self) -> None:
        self._deduplicator = OutputDeduplicator()
        self._snapshot = ""
        self._deltas: list[str] = []  # Those since `_snapshot`.
        self._part_index = 0
        self.is_out_of_order = False

    def add_delta(self, delta: str, part_index: int) -> str:
        """Record `delta`, of the paragraph `part_index`, and return the text to emit for it."""
        if part_index != self._part_index and self._deltas:
            delta = f"\n{delta}"
        self._part_index = part_index
        self._deltas.append(delta)
        return delta

    def add_snapshot(self, snapshot: str) -> str:
        """Record `snapshot`, and return the part of it that has not been emitted."""
        emitted = self._snapshot + "".join(self._deltas) if self._deltas else ""
        self._snapshot = snapshot
        self._deltas = []
        self._deduplicator.extract_delta(emitted)
        delta = self._deduplicator.extract_delta(snapshot)
        start_index = snapshot.find(emitted)
        if start_index <= 0:
            return delta
        # Codex does not stream what a command prints in its first milliseconds.
        self.is_out_of_order = True
        return snapshot[:start_index] + snapshot[start_index + len(emitted) :]


class ItemTranslator:
    """Translates the items of one turn, from their snapshots and the deltas between those."""

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        # By the key of each open item.
        self._open_streams: dict[str, defaultdict[_StreamKind, _TextStream]] = {}
        self._model_output_keys: dict[str, None] = {}  # An ordered set of open items.

    def get_item_key(self, item_id: str) -> str:
        """Return the emitter's key for `item_id`. Codex restarts its item ids at 0 in each run."""
        return f"{self._emitter.open_turn_id}:{item_id}"

    def translate_item(self, item: Item, *, is_final: bool) -> None:
        """Emit what is new in the snapshot `item`, and close the item if `is_final`."""
        emitter = self._emitter
        item_type = item.type or item.item_type
        if item_type == "todo_list":
            emitter.emit_plan(
                (todo.text, "completed" if todo.completed else "pending") for todo in item.items
            )
            return
        kind = _ITEM_KINDS.get(item_type)
        if item.kind == "web.search":
            kind = "web_search"
        elif not kind:
            emitter.count_skipped(f"item/{item_type}")
            return
        emitter.ensure_turn()
        key = self.get_item_key(item.id)
        emitter.upsert_item(key, kind, **_build_item_fields(kind, item))
        streams = self._open_streams.get(key)
        if streams is None and not is_final:
            streams = defaultdict(_TextStream)
            self._open_streams[key] = streams
            if kind in _MODEL_OUTPUT_KINDS:
                self._model_output_keys[key] = None
        for stream_kind, text in self._extract_texts(kind, item):
            if text:
                delta = text if streams is None else streams[stream_kind].add_snapshot(text)
                emitter.append_text(key, delta, stream_kind)
        if is_final:
            self._finish_item(key, kind, item)

    def translate_delta(
        self, item_id: str, delta: str, stream_kind: _StreamKind, part_index: int
    ) -> None:
        """Append `delta` to the paragraph `part_index` of the open item `item_id`.

        A delta of any other item is skipped, since the item's last snapshot has its text too.
        """
        key = self.get_item_key(item_id)
        streams = self._open_streams.get(key)
        if streams is None:
            self._emitter.count_skipped("delta of no open item")
        elif delta:
            text = streams[stream_kind].add_delta(delta, part_index)
            self._emitter.append_text(key, text, stream_kind)

    def cancel_model_output(self) -> None:
        """Cancel the unfinished items of a model response that Codex is about to request again."""
        for key in self._model_output_keys:
            del self._open_streams[key]
            self._emitter.finish_item(key, "canceled")
        self._model_output_keys = {}

    def _finish_item(self, key: str, kind: AgentItemKind, item: Item) -> None:
        emitter = self._emitter
        streams = self._open_streams.pop(key, None)
        self._model_output_keys.pop(key, None)
        status = "failed" if item.error else _ITEM_STATUSES.get(item.status, "unknown")
        if kind == "command_execution":
            if streams and streams[None].is_out_of_order:
                emitter.append_summary(key, _OUT_OF_ORDER_NOTICE)
            emitter.mark_truncated(key, detect_truncation(item.aggregated_output))
            emitter.finish_item(key, status, exit_code=item.exit_code)
        else:
            emitter.finish_item(key, status)

    def _extract_texts(self, kind: AgentItemKind, item: Item) -> list[tuple[_StreamKind, str]]:
        if kind != "reasoning":
            return [(None, self._extract_text(kind, item))]
        count_skipped = self._emitter.count_skipped
        summary = item.text or join_text_blocks(item.summary or item.summary_text, count_skipped)
        full_text = join_text_blocks(item.content, count_skipped)
        return [("reasoning_summary", summary), ("reasoning_text", full_text)]

    def _extract_text(self, kind: AgentItemKind, item: Item) -> str:
        if text := item.text or item.aggregated_output:
            return text
        if item.error:
            return extract_error_message(item.error)
        if kind == "file_change":
            return format_diffs(list_changed_files(item)) + item.stderr
        result = as_object(item.result)
        blocks = item.content or item.content_items or result.get("content")
        structured_content = (
            result.get("structured_content")
            or result.get("structuredContent")
            or item.agents_states
        )
        return join_text_blocks(blocks, self._emitter.count_skipped) or as_text(structured_content)


def is_tool_call(item: Item) -> bool:
    """Return whether `item` is an action, as opposed to a message or a step of the conversation."""
    return _ITEM_KINDS.get(item.type) in _TOOL_CALL_KINDS


def extract_error_message(error: JsonValue) -> str:
    """Return the message of `error`. If that is the JSON text of an API error, unwrap it."""
    message = get_text(error, "message") or as_text(error)
    api_response = "{" in message and safe_parse_json(JsonObject, message)
    if api_response:
        return get_text(api_response.data.get("error"), "message") or message
    return message


def read_steps(plan: JsonValue) -> Iterator[tuple[str, StepStatus]]:
    """Yield the text and the status of each step in the array `plan`."""
    for step in as_array(plan):
        is_in_progress = get_text(step, "status") == "inProgress"
        status = "in_progress" if is_in_progress else get_step_status(step)
        yield get_text(step, "step") or "", status


def _build_item_fields(kind: AgentItemKind, item: Item) -> ItemFields:
    match kind:
        case "command_execution":
            return {"command": format_command(item.command), "working_path": to_path(item.cwd)}
        case "file_change":
            return {"changes": classify_changes(list_changed_files(item))}
        case "mcp_tool_call":
            return {"server": item.server, "tool": item.tool, "action": as_text(item.arguments)}
        case "dynamic_tool_call":
            return {"tool": item.tool or as_text(item.kind), "action": as_text(item.arguments)}
        case "collaboration_tool_call" if item.agent_path:
            return {"tool": as_text(item.kind), "action": item.agent_path}
        case "collaboration_tool_call":
            return {"tool": item.tool, "action": item.prompt}
        case "image_view":
            return {"file_path": to_path(item.path)}
        case "review" if item.type == "enteredReviewMode":
            return {"target": item.review}
        case "review":
            return {"report": item.review}
        case "web_search":
            return {"query": _describe_search(item)}
        case _:
            return {}


def _describe_search(item: Item) -> str | None:
    return item.query or get_text(item.action, "query", "url", "pattern")
