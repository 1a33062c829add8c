"""Translates an ACP tool call, which arrives as a series of partial updates, into a V6 item."""

import re
from dataclasses import dataclass, field
from typing import Final

from ...items import AgentFileChangeKind, AgentItemKind, AgentItemStatus
from ...kit import FrozenDict, JsonObject, JsonValue, safe_parse
from ...kit.internal import SafeInteger
from ...streams import ItemFields
from ..command_output import (
    TRUNCATION_NOTICE,
    OutputDeduplicator,
    detect_truncation,
    parse_exit_code,
)
from ..emitter import EventEmitter
from ..json_helpers import (
    as_array,
    as_object,
    as_text,
    format_command,
    format_diff,
    get_text,
    join_text_blocks,
)
from ..requests import format_labeled_lines
from .messages import Result, Update

_CHANGE_KINDS: Final[dict[str | None, AgentFileChangeKind]] = {
    "edit": "modified",
    "delete": "deleted",
    "move": "renamed",
}
# ACP does not standardize these fields, so each agent has its own keys.
_EXIT_CODE_KEYS: Final = ("exit_code", "exitCode", "exit")
_OUTPUT_KEYS: Final = ("aggregated_output", "output", "formatted_output", "content")


@dataclass(slots=True)
class ToolCall:
    """The accumulated state of one tool call. An update replaces the fields that it has.

    A command's output is emitted as it grows. Any other call's output is emitted when it finishes.
    """

    emitter: EventEmitter
    call_id: str
    status: str | None = None
    title: str | None = None
    name: str | None = None
    kind: str | None = None
    raw_input: JsonValue = None
    # From session updates only: a permission request may have another title, and fewer arguments.
    first_title: str | None = None
    reported_input: JsonValue = None
    locations: tuple[JsonValue, ...] = ()
    diffs: tuple[JsonValue, ...] = ()
    content: tuple[JsonValue, ...] = ()
    description: str | None = None
    raw_output: JsonValue = None
    terminal_id: str | None = None
    has_terminal_output: bool = False  # If so, `content` only duplicates that output.
    deduplicator: OutputDeduplicator = field(default_factory=OutputDeduplicator)
    is_truncated: bool = False
    exit_code: int | None = None

    @property
    def item_kind(self) -> AgentItemKind:
        """The V6 item kind. Some agents do not give a shell command the kind `execute`."""
        if self.kind == "execute" or (self.kind in (None, "other") and self.command):
            return "command_execution"
        if self.kind in _CHANGE_KINDS or self.diffs:
            return "file_change"
        return "web_search" if self.kind == "fetch" else "dynamic_tool_call"

    @property
    def command(self) -> str:
        """The command among the call's arguments, or "" if there is none."""
        arguments = as_object(self.raw_input)
        return format_command(arguments.get("command") or arguments.get("cmd"))

    @property
    def display_text(self) -> str:
        """What the call does, as shown in an approval request."""
        if self.item_kind == "command_execution":
            fallback = self.raw_input if isinstance(self.raw_input, str) else self.title
            return self.command or fallback or ""
        title = self.title or self.name or as_text(self.raw_input)
        paths: dict[str | None, object] = {}
        if self.item_kind == "file_change":  # Only the locations have the source of a rename.
            paths = {get_text(location, "path"): None for location in self.locations}
            paths.update(self._collect_changes().items())
        return " ".join([title, *(path for path in paths if path and path not in title)])

    def apply_update(self, update: Update, *, is_announcement: bool) -> None:
        """Merge `update` into the call, and emit the changes.

        If `is_announcement`, the call has not run yet, so the content is its description.
        """
        self.status = update.status or self.status
        self.title = update.title or self.title
        self.name = update.name or self.name
        self.kind = update.kind or self.kind
        self.raw_input = update.raw_input or self.raw_input
        self.locations = update.locations or self.locations
        self.raw_output = update.raw_output or self.raw_output

        output = None
        if update.content:
            output = self._apply_content(as_array(update.content), is_announcement=is_announcement)

        item_kind = self.item_kind
        fields = self._build_item_fields(item_kind)
        fields["title"] = self.title
        fields["summary"] = self.description
        self.emitter.upsert_item(self.call_id, item_kind, **fields)
        if update.meta or update.raw_output:
            self._apply_extensions(as_object(update.meta), as_object(update.raw_output))
        is_running = self.status in (None, "in_progress")
        if output is not None and is_running and item_kind == "command_execution":
            self._emit_output(_strip_code_fence(output))

    def record_session_update(self, update: Update) -> None:
        """Keep the fields of `update` that a permission request must not replace."""
        self.first_title = self.first_title or update.title
        self.reported_input = update.raw_input or self.reported_input

    def apply_terminal_result(self, result: Result) -> None:
        """Apply the client's `result` for the terminal in which it runs the command."""
        self._update_exit_code(result.exit_status, FrozenDict({"exitCode": result.exit_code}))
        if output := as_text(result.output):
            self.has_terminal_output = True
            self.emitter.append_text(self.call_id, self.deduplicator.extract_delta(output))
        if result.truncated:
            self.is_truncated = True

    def finish(self, status: AgentItemStatus) -> None:
        """Emit the rest of the output, and close the item with `status`."""
        emitter = self.emitter
        is_command = self.item_kind == "command_execution"
        text = join_text_blocks(self.content, emitter.count_skipped)
        raw_text = self._extract_raw_output_text()
        if is_command:
            text = _strip_code_fence(text)
        if self.diffs:
            emitter.append_text(self.call_id, self._format_diffs())
        if is_command and status == "failed" and self._was_never_run():
            # The text is the agent's notice of the denial, not output.
            emitter.finish_item(self.call_id, status, summary=text or raw_text or self.description)
            return
        self._emit_output(raw_text if raw_text.startswith(text) else text)
        if not is_command:
            emitter.finish_item(self.call_id, status)
            return
        metadata = as_object(as_object(self.raw_output).get("metadata"))
        notice = detect_truncation(raw_text or text, get_text(metadata, "outputPath"))
        if notice or self.is_truncated or metadata.get("truncated"):
            emitter.mark_truncated(self.call_id, notice or TRUNCATION_NOTICE)
        if status == "failed" and self.exit_code is None:
            self.exit_code = parse_exit_code(raw_text)
        emitter.finish_item(self.call_id, status, exit_code=self.exit_code)

    def build_description_lines(self, request_update: Update) -> list[str | None]:
        """Return what an approval request shows besides `display_text`.

        `request_update` is the tool call in the agent's permission request.
        """
        display_text = self.display_text
        arguments = as_object(self.raw_input)
        paths = [get_text(location, "path") for location in request_update.locations or ()]
        lines = [self.description]
        lines += [text for text in (self.title, *paths) if text and text not in display_text]
        if self.diffs:
            # The diff covers every argument except flags, such as one to replace all matches.
            lines += [f"{name}: true" for name, value in arguments.items() if value is True]
            lines.append(self._format_diffs())
        elif arguments:
            displayed_keys = ("command", "cmd") if self.item_kind == "command_execution" else ()
            lines += format_labeled_lines(arguments, exclude=displayed_keys)
        else:
            lines.append(as_text(self.raw_input))
        return lines

    def _apply_content(
        self, content: tuple[JsonValue, ...], *, is_announcement: bool
    ) -> str | None:
        """Merge an update's `content` into the call. Return its text if that is output."""
        diffs: list[JsonValue] = []
        content_blocks: list[JsonValue] = []
        placeholder = self._get_output_placeholder()
        for entry in content:
            if get_text(entry, "type") == "diff":
                diffs.append(entry)
            self.terminal_id = get_text(entry, "terminalId") or self.terminal_id
            block = as_object(entry).get("content")
            if placeholder and get_text(block, "text") == placeholder:
                self.description = placeholder
            elif block:
                content_blocks.append(as_object(block).get("resource") or block)
        self.diffs = tuple(diffs) or self.diffs
        if not content_blocks:
            return None
        blocks = tuple(content_blocks)
        text = join_text_blocks(blocks, _ignore_skipped)
        # Until the call runs, some agents send any of its arguments as its content.
        is_description = is_announcement or (
            self.status in (None, "pending") and text in as_object(self.raw_input).values()
        )
        if is_description:
            self.description = text or self.description
            return None
        self.content = blocks
        return text

    def _get_output_placeholder(self) -> str | None:
        """Return the `description` argument, which some agents send as content instead of output.

        Return None if the call has completed without that, because its output may be that text.
        """
        argument = get_text(self.raw_input, "description")
        return argument if self.status != "completed" or argument == self.description else None

    def _was_never_run(self) -> bool:
        return self.exit_code is None and self.emitter.is_denied(self.call_id)

    def _emit_output(self, snapshot: str) -> None:
        if not self.has_terminal_output:
            self.emitter.append_text(self.call_id, self.deduplicator.extract_delta(snapshot))

    def _apply_extensions(self, meta: JsonObject, raw_output: JsonObject) -> None:
        """Read terminal output and the exit code from the fields that are specific to an agent."""
        terminal_output = meta.get("terminal_output") or meta.get("terminal_output_delta")
        if delta := get_text(terminal_output, "data"):
            self.has_terminal_output = True
            self.emitter.append_text(self.call_id, delta)
        self._update_exit_code(raw_output, raw_output.get("metadata"), meta.get("terminal_exit"))

    def _update_exit_code(self, *sources: JsonValue) -> None:
        """Set `exit_code` to the last valid exit code in the objects `sources`, if any."""
        for source in map(as_object, filter(None, sources)):
            for key in _EXIT_CODE_KEYS:
                exit_code = source.get(key)
                if type(exit_code) is int and safe_parse(SafeInteger, exit_code):
                    self.exit_code = exit_code

    def _build_item_fields(self, item_kind: AgentItemKind) -> ItemFields:
        raw_input = self.raw_input
        match item_kind:
            case "command_execution":
                working_path = get_text(raw_input, "cwd", "workdir")
                return {"command": self.display_text, "working_path": working_path}
            case "file_change":
                return {"changes": self._collect_changes()}
            case "web_search":
                return {"query": get_text(raw_input, "query"), "action": get_text(raw_input, "url")}
            case _:
                return {"tool": self.name or self.kind, "action": as_text(raw_input) or self.title}

    def _extract_raw_output_text(self) -> str:
        raw_output = self.raw_output
        if text := get_text(raw_output, *_OUTPUT_KEYS):
            return text
        streams = [get_text(raw_output, name) for name in ("stdout", "stderr", "error")]
        if any(streams):
            return "".join(filter(None, streams))
        blocks = as_array(as_object(raw_output).get("content", raw_output))
        if any(get_text(block, "type") == "text" for block in blocks):
            count_skipped = _ignore_skipped if self.content else self.emitter.count_skipped
            return join_text_blocks(blocks, count_skipped)
        is_silent_command = self.item_kind == "command_execution" and self.exit_code is not None
        return "" if is_silent_command else as_text(raw_output)

    def _collect_changes(self) -> dict[str, AgentFileChangeKind]:
        default_kind = _CHANGE_KINDS.get(self.kind, "modified")
        sources = self.diffs or self.locations or (self.raw_input,)
        paths = (get_text(source, "path", "file_path", "filePath") for source in sources)
        changes: dict[str, AgentFileChangeKind] = dict.fromkeys(filter(None, paths), default_kind)
        if self.diffs and default_kind == "modified":
            # A file can have one diff for each hunk, and a hunk that only adds lines has no old
            # text. So a file is new only if none of its diffs has old text.
            existing_paths = {
                get_text(diff, "path") for diff in self.diffs if get_text(diff, "oldText")
            }
            for path in changes.keys() - existing_paths:
                changes[path] = "created"
        return changes

    def _format_diffs(self) -> str:
        """Return the changed lines. If there are several diffs, each follows its file's path."""
        texts: list[str] = []
        for diff in self.diffs:
            if len(self.diffs) > 1:
                texts.append(f"{get_text(diff, 'path')}\n")
            texts.append(format_diff(get_text(diff, "oldText"), get_text(diff, "newText")))
        return "".join(texts)


def _ignore_skipped(label: str) -> None:
    """Do not count a skipped block, because it may be replaced or has already been counted."""


def _strip_code_fence(output: str) -> str:
    """Unwrap `output` if it is a Markdown code block, as some agents send a command's output."""
    match = re.fullmatch(r"(?s)```\w*\n(.*)\n```\n?", output)
    return match[1] if match else output
