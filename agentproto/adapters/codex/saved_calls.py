"""Reconstructs items from the model's raw tool calls, where a saved session has no item for one."""

import re
from dataclasses import replace
from enum import Enum, auto
from typing import Final, NamedTuple

from ...kit import JsonObject, JsonValue, safe_parse, safe_parse_json
from ...kit.internal import SafeInteger
from ..emitter import EventEmitter
from ..json_helpers import as_object, as_text, get_text, join_text_blocks
from .file_changes import parse_patch
from .items import ItemTranslator, read_steps
from .messages import Item, ToolCall, ToolOutput

_SHELL_TOOL_NAMES: Final = ("exec_command", "shell_command", "shell", "container.exec")
_COLLABORATION_TOOL_NAMES: Final = (
    "spawn_agent", "send_input", "send_message", "followup_task", "wait_agent", "resume_agent",
    "interrupt_agent", "close_agent",
)  # fmt: skip
# These run a script, or poll one or a process. What they cause has its own items, with other ids.
_INDIRECT_TOOL_NAMES: Final = ("exec", "wait", "write_stdin")

_OUTPUT_HEADER_PATTERN: Final = (
    r"(?:(?:Exit code: |Process exited with code )(?P<exit_code>-?\d{1,10})\n"
    r"|Process running with session ID (?P<process_id>\d+)\n"
    r"|(?:Chunk ID|Wall time|Original token count|Total output lines): .*\n)++Output:\n?"
)
_ABORT_PATTERN: Final = r"(?:Wall time: .*\n)?aborted(?: by user.*)?\Z"
# A session does not record whether a call succeeded, only the message that the model received.
_FAILURE_PATTERN: Final = r"(?:[\w ]{,40} )?(?:failed|rejected)\b|unsupported (?:custom tool )?call"


class _CallState(Enum):
    RUNNING = auto()
    ABORTED = auto()
    FAILED = auto()
    FINISHED = auto()


class _CallOutput(NamedTuple):
    state: _CallState
    text: str = ""
    exit_code: int | None = None
    process_id: str | None = None  # Of a command that is still running.


class CallTranslator:
    """Translates the raw calls of the open turn, and the items that supersede them."""

    def __init__(self, emitter: EventEmitter) -> None:
        self._emitter = emitter
        self._items = ItemTranslator(emitter)
        self._pending_calls: dict[str, ToolCall] = {}  # Those with no output and no item, by id.
        self._open_call_ids: set[str] = set()  # Those with an unfinished item.
        self._finished_call_ids: set[str] = set()  # Those whose item was reconstructed.
        self._commands_by_process_id: dict[str, Item] = {}

    @property
    def has_unfinished_calls(self) -> bool:
        """Whether an item may still be recorded for a call."""
        return bool(self._pending_calls or self._open_call_ids)

    def add_call(self, call: ToolCall) -> None:
        """Record `call`. It is emitted with its output, unless an item precedes that."""
        self._pending_calls[call.call_id] = call

    def add_item(self, item: Item) -> None:
        """Emit the finished `item`, in place of the call that has its id."""
        self._pending_calls.pop(item.id, None)
        self._open_call_ids.discard(item.id)
        if not item.id or item.id not in self._finished_call_ids:
            self._items.translate_item(item, is_final=True)

    def pop_call_without_item(self, payload: ToolOutput, *, has_items: bool) -> ToolCall | None:
        """Return the call whose output is in `payload`, unless items have represented it.

        `has_items` is false in a legacy session.
        """
        call = self._pending_calls.pop(payload.call_id, None)
        if call and has_items and call.name in _INDIRECT_TOOL_NAMES:
            return call if _is_aborted(payload.output) else None
        return call

    def translate_call(self, call: ToolCall, payload: ToolOutput, *, has_items: bool) -> None:
        """Emit `call` with the output in `payload`. `has_items` is false in a legacy session."""
        emitter = self._emitter
        arguments = _parse_arguments(call)
        output = _parse_output(join_text_blocks(payload.output, emitter.count_skipped))
        process_id = str(arguments.get("session_id"))
        if call.name == "write_stdin" and process_id in self._commands_by_process_id:
            self._continue_command(process_id, output)
        elif call.name == "update_plan" and output.state is _CallState.FINISHED:
            steps = read_steps(arguments.get("plan"))
            emitter.emit_plan(steps, get_text(arguments, "explanation"))
        else:
            self._start_item(_build_item(call, arguments), output, has_items=has_items)

    def close_turn(self) -> None:
        """Emit each call that has no output as canceled, and reset the state for the next turn."""
        for call in self._pending_calls.values():
            item = replace(_build_item(call, _parse_arguments(call)), status="interrupted")
            self._items.translate_item(item, is_final=True)
        self._items = ItemTranslator(self._emitter)
        self._pending_calls.clear()
        self._open_call_ids.clear()
        self._finished_call_ids.clear()
        self._commands_by_process_id.clear()

    def _start_item(self, item: Item, output: _CallOutput, *, has_items: bool) -> None:
        """Emit `item` with `output`. An unfinished one stays open for its final record."""
        if output.state is _CallState.RUNNING or (has_items and output.state is _CallState.ABORTED):
            self._items.translate_item(replace(item, text=output.text), is_final=False)
            self._open_call_ids.add(item.id)
            if output.process_id and not has_items:
                self._commands_by_process_id[output.process_id] = item
        else:
            self._finish_item(item, output)

    def _continue_command(self, process_id: str, output: _CallOutput) -> None:
        item = self._commands_by_process_id[process_id]
        self._emitter.append_text(self._items.get_item_key(item.id), output.text)
        if output.exit_code is not None:
            del self._commands_by_process_id[process_id]
            self._finish_item(item, output._replace(text=""))

    def _finish_item(self, item: Item, output: _CallOutput) -> None:
        if output.state is _CallState.ABORTED:
            item = replace(item, status="interrupted")
        elif output.state is _CallState.FAILED or (output.exit_code and item.changes):
            item = replace(item, status="failed", text=output.text)
        elif not item.changes:  # The text of a successful patch is its diff.
            item = replace(item, aggregated_output=output.text, exit_code=output.exit_code)
        self._items.translate_item(item, is_final=True)
        self._open_call_ids.discard(item.id)
        self._finished_call_ids.add(item.id)


def _parse_arguments(call: ToolCall) -> JsonObject:
    result = safe_parse_json(JsonObject, as_text(call.arguments))
    return result.data if result else as_object(call.action)


def _build_item(call: ToolCall, arguments: JsonObject) -> Item:
    """Return the item that a later version of Codex would record for `call`, without a result."""
    call_id = call.call_id
    if call.name in _SHELL_TOOL_NAMES or call.type == "local_shell_call":
        command = arguments.get("cmd") or arguments.get("command")
        cwd = get_text(arguments, "workdir", "working_directory")
        return Item(id=call_id, type="CommandExecution", command=command, cwd=cwd)
    if call.name == "apply_patch":
        changes = parse_patch(call.input or get_text(arguments, "input") or "")
        return Item(id=call_id, type="FileChange", changes=changes)
    if call.name == "view_image":
        return Item(id=call_id, type="ImageView", path=get_text(arguments, "path"))
    if call.namespace.startswith("mcp__") or call.name.startswith("mcp__"):
        full_name = f"{call.namespace.rstrip('_')}__{call.name}" if call.namespace else call.name
        server, _, tool = full_name.removeprefix("mcp__").partition("__")
        return Item(id=call_id, type="McpToolCall", server=server, tool=tool, arguments=arguments)
    if call.name in _COLLABORATION_TOOL_NAMES:
        # A call that names its task or its target has an encrypted message.
        prompt = get_text(arguments, "task_name", "target", "message")
        return Item(id=call_id, type="CollabAgentToolCall", tool=call.name, prompt=prompt)
    tool_input = call.input or arguments
    return Item(id=call_id, type="DynamicToolCall", tool=call.name, arguments=tool_input)


def _is_aborted(output: JsonValue) -> bool:
    return isinstance(output, str) and re.match(_ABORT_PATTERN, output) is not None


def _parse_output(text: str) -> _CallOutput:
    """Separate a tool's own output from what Codex adds to it in `text`."""
    if _is_aborted(text):
        return _CallOutput(_CallState.ABORTED)
    if header := re.match(_OUTPUT_HEADER_PATTERN, text):
        state = _CallState.RUNNING if header["process_id"] else _CallState.FINISHED
        exit_code = int(header["exit_code"]) if header["exit_code"] else None
        return _CallOutput(state, text[header.end() :], exit_code, header["process_id"])
    # Early versions wrap a command's output in JSON.
    wrapper = safe_parse_json(JsonObject, text) if text.startswith('{"output":') else None
    if wrapper and "metadata" in wrapper.data:
        code = safe_parse(SafeInteger, as_object(wrapper.data["metadata"]).get("exit_code"))
        output_text = as_text(wrapper.data["output"])
        return _CallOutput(_CallState.FINISHED, output_text, code.data if code else None)
    is_failure = re.match(_FAILURE_PATTERN, text)
    return _CallOutput(_CallState.FAILED if is_failure else _CallState.FINISHED, text)
