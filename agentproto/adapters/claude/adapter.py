"""Translates the output of `claude --output-format stream-json`, and saved conversations."""

from collections.abc import Mapping
from typing import ClassVar, Final

from ...items import AgentItemStatus
from ...kit import JsonValue
from ..adapter import Adapter
from ..emitter import ProgressPhase
from ..json_helpers import as_object, get_text
from . import prompts
from .control_requests import handle_elicitation, handle_permission_request
from .failure_notices import describe_account_failure, describe_system_failure
from .messages import (
    AccountRecord,
    ApiMessage,
    AssistantRecord,
    AttachmentRecord,
    CommandLifecycleRecord,
    ContentBlock,
    ControlRecord,
    Message,
    Record,
    ResultRecord,
    StreamEventRecord,
    SystemRecord,
    UserRecord,
)
from .text_blocks import TEXT_ITEM_KINDS
from .turns import TurnTracker

_HOOK_PHASES: Final[dict[str, ProgressPhase]] = {
    "hook_started": "started",
    "hook_progress": "updated",
    "hook_response": "completed",
}
_TASK_SUBTYPES: Final = ("task_started", "task_progress", "task_updated", "task_notification")
_WARNING_SUBTYPES: Final = (
    "api_error",
    "permission_denied",
    "model_fallback",
    "model_refusal_fallback",
    "model_refusal_no_fallback",
)
_DIAGNOSTIC_SUBTYPES: Final = (
    "informational",
    "notification",
    "local_command",
    "local_command_output",
)
# The record types that no other supported format has.
_DISTINCTIVE_TYPES: Final = (
    "summary",
    "file-history-snapshot",
    "queue-operation",
    "stream_event",
    "control_request",
    "control_response",
    "rate_limit_event",
)
# The other records that can precede the first message. Their names alone are not distinctive.
_METADATA_TYPES: Final = (
    "agent-name",
    "agent-setting",
    "ai-title",
    "api-request-route",
    "atis-latch",
    "auth_status",
    "bridge-session",
    "command_lifecycle",
    "cost-state",
    "custom-title",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "worktree-state",
)
_SYNTHETIC_MODEL: Final = "<synthetic>"  # Marks an assistant message that no model wrote.


class ClaudeCode(Adapter):
    """Reads Claude Code's stream, with or without partial messages, or a saved conversation."""

    name: ClassVar[str] = "claude-code"
    _message_type = Message
    _request_body_key = "request"

    def _init_state(self) -> None:
        self._turns = TurnTracker(self._emitter)
        self._seen_uuids: set[str] = set()  # A compaction or a resume saves records again.
        self._has_main_agent = False  # Stays false in a sub-agent's own file.
        # A slash or shell command. It becomes a prompt if the model responds, or else a diagnostic.
        self._pending_command: str | None = None

    @staticmethod
    def matches_format(message: Mapping[str, object]) -> bool:
        record_type = message.get("type")
        if record_type in ("user", "assistant"):
            return "message" in message
        if record_type in ("system", "result"):
            return "subtype" in message
        if record_type in _DISTINCTIVE_TYPES:
            return True
        if record_type in _METADATA_TYPES:
            return "sessionId" in message or "session_id" in message
        return "parentUuid" in message

    @property
    def structured_output(self) -> JsonValue:
        """The value that the latest turn returned for `--json-schema`, or None."""
        return self._turns.structured_output

    # The interface for a driver

    @property
    def has_unread_steering(self) -> bool:
        """Whether Claude Code has yet to read a message that was added to the open turn."""
        return self._turns.has_unread_steering

    @property
    def read_steering_count(self) -> int:
        """The number of steering messages that Claude Code has read in the open turn."""
        return self._turns.read_steering_count

    def expect_steering(self, message_uuid: str) -> None:
        """Keep the open turn open until Claude Code has responded to the message `message_uuid`."""
        self._turns.expect_steering(message_uuid)

    def end_unprompted_turn(self) -> None:
        self._turns.end_request_only_turn()

    def handle_process_exit(self) -> None:
        self._turns.end_request_only_turn()
        super().handle_process_exit()

    # Translation

    def _translate_message(self, message: Message) -> None:
        emitter = self._emitter
        if emitter.agent_session_id is None:
            emitter.set_agent_session_id(message.session_id or message.saved_session_id)
        if message.is_saved:
            if message.uuid in self._seen_uuids:
                emitter.count_skipped("repeated record")
                return
            self._register_saved_record(message)
        match message:
            case StreamEventRecord():
                self._handle_stream_event(message)
            case AssistantRecord():
                self._handle_assistant_record(message)
            case UserRecord():
                self._handle_user_record(message)
            case AttachmentRecord() if message.attachment.type == "queued_command":
                self._handle_queued_message(message)
            case AttachmentRecord() if message.attachment.type == "structured_output":
                self._handle_structured_output(message)
            case ResultRecord() if message.subtype is not None or message.is_error is not None:
                self._turns.end_run(message)
            case SystemRecord():
                self._handle_system_record(message)
            case ControlRecord():
                self._handle_control_record(message)
            case CommandLifecycleRecord():
                self._turns.handle_command_lifecycle(message)
                emitter.count_skipped(message.type)
            case AccountRecord() if warning := describe_account_failure(message):
                emitter.emit_warning(message.type, warning)
            case _ if message.type == "conversation_reset":
                emitter.usage.reset_cumulative()
            case _:
                emitter.count_skipped(message.type)

    def _handle_eof(self) -> None:
        self._turns.end_request_only_turn()
        if not self._emitter.is_waiting:
            self._turns.end_turn()
            self._turns.tasks.flush_results()
        self._flush_pending_command()
        super()._handle_eof()

    def _register_saved_record(self, record: Record) -> None:
        emitter = self._emitter
        self._turns.mark_saved_log()
        # In a redacted file, every uuid is the same placeholder phrase.
        if record.uuid and " " not in record.uuid:
            self._seen_uuids.add(record.uuid)
        # A record's cwd follows the shell's, but a session's relative paths need a fixed root.
        emitter.set_cwd(emitter.cwd or record.cwd)
        # After the first record, only the timestamps of messages are in order.
        if emitter.record_timestamp is None:
            self._update_timestamp(record)

    def _update_timestamp(self, record: Record) -> None:
        if record.is_saved:
            self._emitter.set_record_timestamp(record.timestamp)

    def _is_from_sub_agent(self, record: Record) -> bool:
        """Return whether `record` is from a sub-agent of the agent whose log this is.

        In a sub-agent's own file every record is a sidechain. So this also records whether the
        log has had a record that is not.
        """
        if not record.is_sidechain:
            self._has_main_agent = True
        return bool(record.parent_tool_use_id or (record.is_sidechain and self._has_main_agent))

    def _ensure_turn(self) -> None:
        """Start a turn unless one is open, and emit the pending command as its prompt."""
        self._turns.ensure_turn()
        if command := self._pending_command:
            self._pending_command = None
            self._emitter.emit_text_item("user_message", command)

    def _end_saved_turn(self) -> None:
        if self._turns.is_saved_log:
            self._turns.end_turn()

    def _flush_pending_command(self) -> None:
        """Emit the pending command as a diagnostic: it starts no turn if the model never saw it."""
        if command := self._pending_command:
            self._pending_command = None
            self._emitter.emit_diagnostic("local_command", command)

    def _emit_diagnostic(self, code: str, markup: str) -> None:
        if code.startswith("local_command"):
            self._flush_pending_command()
        self._emitter.emit_diagnostic(code, prompts.strip_output_tags(markup))

    # Assistant records

    def _handle_stream_event(self, record: StreamEventRecord) -> None:
        if record.parent_tool_use_id:
            return
        if record.event.type == "message_start":
            self._ensure_turn()
        self._turns.text_blocks.handle_stream_event(record)

    def _handle_assistant_record(self, record: AssistantRecord) -> None:
        emitter = self._emitter
        turns = self._turns
        message = record.message
        is_from_sub_agent = self._is_from_sub_agent(record)
        is_synthetic = message.model == _SYNTHETIC_MODEL
        is_error = record.is_api_error or (record.error and is_synthetic)
        self._update_timestamp(record)
        if record.parent_tool_use_id and not emitter.is_turn_open:
            emitter.count_skipped("sub-agent outside a turn")
            return
        if record.is_saved and is_synthetic and not is_error:
            emitter.count_skipped("assistant/note")
            return
        self._ensure_turn()
        if is_error:
            text = "\n".join(block.text for block in message.blocks)
            if not is_from_sub_agent:
                turns.record_api_error(text)
            emitter.emit_warning("api_error", text)
            return
        if superseded_uuids := record.supersedes or record.saved_supersedes:
            turns.text_blocks.retract_records(superseded_uuids)
            warning = "The agent withdrew its last messages; these replace them."
            emitter.emit_warning("superseded", warning)
        if not (is_from_sub_agent or is_synthetic):
            self.model = message.model or self.model
            turns.record_message(message)
            if record.is_saved and message.stop_reason == "end_turn":
                turns.text_blocks.set_has_answer(True)
        self._handle_assistant_blocks(record, is_from_sub_agent=is_from_sub_agent)

    def _handle_assistant_blocks(self, record: AssistantRecord, *, is_from_sub_agent: bool) -> None:
        turns = self._turns
        is_aborted = record.aborted or record.saved_aborted
        status: AgentItemStatus = "canceled" if is_aborted else "completed"
        for block in record.message.blocks:
            text = block.text or block.thinking
            if block.type == "tool_use":
                turns.tool_calls.handle_call(block, is_from_sub_agent=is_from_sub_agent)
                if not is_from_sub_agent:
                    turns.text_blocks.set_has_answer(False)
            elif block.type not in TEXT_ITEM_KINDS:
                self._emitter.count_skipped(f"content/{block.type}")
            elif is_from_sub_agent:
                self._emitter.emit_sub_agent_text(record.parent_tool_use_id, text)
            elif text:
                kind = TEXT_ITEM_KINDS[block.type]
                turns.text_blocks.handle_complete_block(record.uuid, kind, text, status)
                turns.record_text(block.text)

    def _handle_structured_output(self, record: AttachmentRecord) -> None:
        """Handle the `record` in which a saved conversation has a result's `structured_output`."""
        if record.attachment.data is None or self._is_from_sub_agent(record):
            self._emitter.count_skipped(record.type)
        else:
            self._turns.emit_structured_output(record.attachment.data)

    # User records

    def _handle_user_record(self, record: UserRecord) -> None:
        emitter = self._emitter
        is_from_sub_agent = self._is_from_sub_agent(record)
        blocks = record.message.blocks
        results = [block for block in blocks if block.type == "tool_result"]
        for result in results:
            self._update_timestamp(record)
            if not is_from_sub_agent:
                self._turns.tasks.handle_tool_result(result.tool_use_id)
            tool_use_result = record.tool_use_result or record.saved_tool_use_result
            self._turns.tool_calls.handle_result(result, tool_use_result)
        if is_from_sub_agent:
            if not results:
                emitter.count_skipped("sub-agent prompt")
            return
        if any(block.text.startswith(prompts.INTERRUPTION_PREFIX) for block in blocks):
            self._update_timestamp(record)
            emitter.mark_interrupted()
            self._end_saved_turn()
        text = self._extract_user_text(blocks)
        if text is None:
            return
        if text.startswith(prompts.TASK_NOTIFICATION_TAG):
            self._handle_task_notification(text, starts_run=True)
        elif results or record.is_meta or record.is_synthetic or record.is_compact_summary:
            emitter.count_skipped("user/note")
        elif text.startswith(prompts.OUTPUT_TAGS):
            self._emit_diagnostic("local_command_output", text)
        elif get_text(record.origin, "kind") in prompts.MACHINE_ORIGINS:
            emitter.count_skipped("user/note")
        else:
            self._handle_prompt(record, text)

    def _extract_user_text(self, blocks: tuple[ContentBlock, ...]) -> str | None:
        """Return the text of `blocks`, or None if they have only injected text and tool results."""
        texts: list[str] = []
        has_media = False
        for block in blocks:
            if block.type not in ("text", "tool_result"):
                self._emitter.count_skipped(f"content/{block.type}")
                has_media = True
            elif text := prompts.strip_injected_text(block.text):
                texts.append(text)
        return "\n".join(texts) if texts or has_media else None

    def _handle_prompt(self, record: UserRecord, text: str) -> None:
        self._end_saved_turn()
        self._flush_pending_command()
        self._update_timestamp(record)
        if text.startswith(prompts.COMMAND_TAGS):
            self._pending_command = prompts.reconstruct_command(text)
        else:
            self._ensure_turn()
            self._emitter.emit_text_item("user_message", text)

    def _handle_queued_message(self, record: AttachmentRecord) -> None:
        """Handle a message that arrived during a turn, and was delivered within that turn."""
        queued = record.attachment
        text = self._extract_user_text(ApiMessage(content=queued.prompt).blocks) or ""
        is_from_user = get_text(queued.origin, "kind") not in prompts.MACHINE_ORIGINS
        is_prompt = is_from_user and queued.command_mode == "prompt"
        if text.startswith(prompts.TASK_NOTIFICATION_TAG):
            self._handle_task_notification(text, starts_run=False)
        elif is_prompt and not self._is_from_sub_agent(record):
            self._ensure_turn()
            self._emitter.emit_text_item("user_message", text)
        else:
            self._emitter.count_skipped("user/note")

    def _handle_task_notification(self, markup: str, *, starts_run: bool) -> None:
        """Handle the `markup` with which a saved conversation records the end of a task."""
        tasks = self._turns.tasks
        task_id = prompts.get_tag_text(markup, "task-id")
        if starts_run and not tasks.is_awaited(task_id):
            self._end_saved_turn()
        result = prompts.get_tag_text(markup, "result") or prompts.get_tag_text(markup, "summary")
        tasks.handle_task_result(task_id, prompts.get_tag_text(markup, "status"), result)

    # System and control records

    def _handle_system_record(self, record: SystemRecord) -> None:
        emitter = self._emitter
        turns = self._turns
        subtype = record.subtype
        retracted_uuids = record.retracted_message_uuids or record.saved_retracted_uuids
        turns.text_blocks.retract_records(retracted_uuids)
        if subtype == "init":
            self._handle_init(record)
        elif subtype in _TASK_SUBTYPES:
            turns.tasks.handle_task_record(record)
        elif subtype == "background_tasks_changed":
            turns.tasks.set_running_tasks(record.tasks)
            turns.end_turn_if_idle()
        elif record.state == "idle":
            turns.handle_idle_state()
        elif subtype in _HOOK_PHASES:
            phase = _HOOK_PHASES[subtype]
            emitter.emit_progress(record.hook_id, phase, "hook", record.hook_name, record.outcome)
        elif record.type == "tool_progress":
            emitter.emit_progress(record.tool_use_id, "updated", "tool", record.tool_name)
        elif subtype == "compact_boundary" and emitter.is_turn_open:
            emitter.emit_text_item("context_compaction", "")
        elif subtype == "api_retry":
            warning = f"The model is asked again, after this error: {record.display_text}"
            emitter.emit_warning(subtype, warning)
        elif subtype in _WARNING_SUBTYPES:
            if subtype == "permission_denied":
                emitter.mark_denied(record.tool_use_id)
            emitter.emit_warning(subtype, record.display_text)
        elif subtype in _DIAGNOSTIC_SUBTYPES:
            self._emit_diagnostic(subtype, record.display_text)
        elif failure := describe_system_failure(record):
            emitter.emit_warning(subtype, failure)
        else:
            emitter.count_skipped(f"system/{subtype}")

    def _handle_init(self, record: SystemRecord) -> None:
        self._turns.start_run()
        self._emitter.set_agent_session_id(record.session_id)
        self._emitter.set_cwd(record.cwd or self._emitter.cwd)
        self.model = record.model or self.model
        self._ensure_turn()

    def _handle_control_record(self, record: ControlRecord) -> None:
        emitter = self._emitter
        control_id = record.request_id
        request = record.request
        response = record.response
        is_cancellation = record.type == "control_cancel_request"
        if control_id is not None and request and request.subtype == "can_use_tool":
            handle_permission_request(emitter, self._turns.tool_calls, control_id, request)
        elif control_id is not None and request and request.subtype == "elicitation":
            handle_elicitation(emitter, control_id, request)
        elif request and request.subtype == "hook_callback":
            self._turns.tool_calls.record_hook_input(request.input)
            emitter.count_skipped(f"{record.type}/{request.subtype}")
        elif response and (pending := emitter.requests.find_unresolved(response.request_id)):
            is_denied = get_text(response.response, "behavior") == "deny"
            emitter.resolve_request(pending, is_denied=is_denied)
        elif response and "still_queued" in as_object(response.response):
            # This acknowledges an interruption. No result follows if only sub-agents are running.
            emitter.mark_interrupted()
            self._turns.end_turn_if_idle()
        elif is_cancellation and (pending := emitter.requests.find_unresolved(control_id)):
            emitter.withdraw_request(pending)
        else:
            emitter.count_skipped(f"{record.type}/{request.subtype}" if request else record.type)
