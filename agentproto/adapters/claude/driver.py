"""The driver of `claude --input-format stream-json`."""

from collections.abc import Mapping, Sequence
from typing import Any, Final
lazy from uuid import uuid4

from ...kit import FrozenDict, JsonObject, JsonValue, to_dict
from ..calls import Call, CallError, Script
from ..driver import Driver
from ..driver_options import DriverOptions, HttpMcpServer, reject_argument
from ..emitter import TurnOutcome
from ..features import Features
from ..json_helpers import as_array, as_object, as_text, get_text
from ..message_reader import ReadResult
from ..project_files import CLAUDE_PROJECT_FILES
from ..prompts import Files, Image, Parts
from ..request_table import PendingRequest
from ..steering import Steering
from .adapter import ClaudeCode
from .control_requests import build_control_response
from .messages import (
    AssistantRecord,
    ControlRecord,
    ControlResponse,
    ResultRecord,
    SystemRecord,
)

_STREAM_OPTIONS: Final = (
    "-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json",
    "--include-partial-messages", "--permission-prompt-tool", "stdio",
)  # fmt: skip
_MODES: Final = ("acceptEdits", "auto", "default", "dontAsk", "plan")
_BYPASS_MODE: Final = "bypassPermissions"  # Available only to a process that starts in it.
# The callback reports the shell's directory, which a permission request lacks.
_HOOKS: Final[JsonObject] = {"PreToolUse": [{"matcher": "Bash", "hookCallbackIds": ["cwd"]}]}


class ClaudeDriver(Driver[ClaudeCode]):
    """One process takes any number of prompts."""

    default_command = ("claude",)

    def __init__(self, adapter: ClaudeCode, options: DriverOptions, files: Files | None) -> None:
        opening = options.opening
        if options.auth_method is not None:
            reject_argument("only an ACP agent has authentication methods", "auth_method")
        if opening.source:
            identifiers = (opening.source.conversation_id, opening.source.history_anchor or "")
            if any(identifier.startswith("-") for identifier in identifiers):
                reject_argument("must not look like an option", opening.operation)
        super().__init__(adapter, options, files)
        self._modes: tuple[str, ...] = _MODES
        if opening.settings.get("mode") in (_BYPASS_MODE, "bypass-permissions"):
            self._modes += (_BYPASS_MODE,)
        self._set_choices({"mode": self._modes, "model": (), "effort": ()})
        if "mode" in opening.settings:  # The command line needs it before any handshake.
            self.configure({"mode": opening.settings["mode"]})
        self._mode = self._configuration.settings.get("mode")
        self._mode_before_plan: str | None = None
        self._interruption_call_id: str | None = None  # Of the open turn.

    @property
    def environment(self) -> Mapping[str, str]:
        # Only the `idle` state shows that no finished task or steering will start another run.
        return FrozenDict({"PWD": self.options.cwd, "CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS": "1"})

    @property
    def mode(self) -> str | None:
        return self._mode

    @property
    def project_files(self) -> Sequence[str]:
        return CLAUDE_PROJECT_FILES

    def _get_features(self) -> Features:
        return Features(has_slash_commands=self.options.expand_prompts)

    def _count_read_steerings(self) -> int:
        return self.adapter.read_steering_count

    def _build_command_options(self) -> list[str]:
        options: list[str] = list(_STREAM_OPTIONS)
        if not self.options.trust_project:
            options += ["--setting-sources", "user"]
        if source_id := self._get_source_id():
            options += ["--resume", source_id]
        if self._operation == "branch":
            options.append("--fork-session")
        if anchor := self._get_branch_anchor():
            options += ["--resume-session-at", anchor]
        if mode := self._configuration.settings.get("mode"):
            options += ["--permission-mode", mode]
        return options

    def _build_call_message(self, call_id: str, call: Call) -> JsonValue:
        request = {"subtype": call.method, **call.params}
        return {"type": "control_request", "request_id": call_id, "request": request}

    # Scripts

    def _open_conversation(self) -> Script:
        requested_mode = self._configuration.settings.get("mode")
        params: dict[str, JsonValue] = {"hooks": _HOOKS}
        if self.options.instructions:
            params["appendSystemPrompt"] = self.options.instructions
            if self.options.opening.operation != "create":
                # Claude Code would otherwise reuse the system prompt that it has recorded.
                params["systemPromptSnapshot"] = False
        result = yield Call("initialize", params)
        self._mode = get_text(result, "current_permission_mode") or requested_mode
        self._read_choices(as_array(as_object(result).get("models")))
        # `auto` may be the built-in default, and `plan` may be left from the conversation's last
        # turn. Either stays only if the user's settings select it.
        is_resumed_plan = self._mode == "plan" and self._operation != "create"
        if requested_mode is None and (self._mode == "auto" or is_resumed_plan):
            yield from self._select_mode_from_settings()
        if self.options.mcp_servers:  # In a call, because a command line would expose secrets.
            yield from self._add_mcp_servers()

    def _read_choices(self, models: Sequence[JsonValue]) -> None:
        model_names = filter(None, (get_text(model, "value") for model in models))
        effort_levels = (
            as_text(level)
            for model in models
            for level in as_array(as_object(model).get("supportedEffortLevels"))
        )
        self._set_choices(
            {
                "mode": self._modes,
                "model": list(model_names),
                "effort": list(dict.fromkeys(effort_levels)),
            }
        )

    def _select_mode_from_settings(self) -> Script:
        try:
            result = yield Call("get_settings", {})
        except CallError:
            result = None
        permissions = as_object(as_object(result).get("effective")).get("permissions")
        yield from self._set_mode(get_text(permissions, "defaultMode") or "default")

    def _add_mcp_servers(self) -> Script:
        servers = {
            name: {
                "type": "http" if isinstance(server, HttpMcpServer) else "stdio",
                **to_dict(server),
            }
            for name, server in self.options.mcp_servers.items()
        }
        result = yield Call("mcp_set_servers", {"servers": servers})
        for name, error in as_object(as_object(result).get("errors")).items():
            self._emitter.emit_warning("mcp_server_failed", f"{name}: {as_text(error)}")

    def _apply_setting(self, key: str, value: str) -> Script:
        if key == "mode":
            yield from self._set_mode(value)
            self._mode_before_plan = None
        elif key == "model":
            yield Call("set_model", {"model": value})
        else:
            yield Call("apply_flag_settings", {"settings": {"effortLevel": value}})

    def _select_interaction_mode(self, *, is_plan: bool) -> Script:
        if is_plan:
            self._mode_before_plan = self._mode_before_plan or self._mode or "default"
            yield from self._set_mode("plan")
        elif self._mode_before_plan:
            yield from self._set_mode(self._mode_before_plan)
            self._mode_before_plan = None

    def _set_mode(self, mode: str) -> Script:
        if mode != self._mode:
            yield Call("set_permission_mode", {"mode": mode})
            self._mode = mode

    # Sending

    def _send_prompt(self, parts: Parts) -> None:
        self._connection.send_message(self._build_user_message(parts))

    def _send_steering(self, steering: Steering) -> None:
        # Claude Code reads the message within the current run, or else starts another run for it.
        # The adapter keeps the turn open until then, so the input always joins this turn.
        message_uuid = str(uuid4())
        self.adapter.expect_steering(message_uuid)
        self._connection.send_message(
            self._build_user_message(steering.parts) | {"uuid": message_uuid}
        )
        self._finish_steering(steering, is_accepted=True)

    def _build_user_message(self, parts: Parts) -> dict[str, JsonValue]:
        content: JsonValue = [_build_content_block(part) for part in parts]
        if len(parts) == 1 and isinstance(parts[0], str):
            content = parts[0]
        message: dict[str, JsonValue] = {
            "type": "user",
            "message": {"role": "user", "content": content},
        }
        if not self.options.expand_prompts:
            message["client_composed"] = True
        return message

    def _send_interruption(self) -> None:
        # Steering that is still queued would otherwise run after the interruption.
        params = {"cancel_queued": True} if self.adapter.has_unread_steering else {}
        self._interruption_call_id = self._connection.send_call(Call("interrupt", params))

    def _decline_withdrawn_request(self, pending: PendingRequest) -> None:
        self._decline_request(pending.agent_request_id)

    def _decline_request(self, request_id: Any) -> None:
        error = {
            "subtype": "error",
            "request_id": request_id,
            "error": "The host cannot answer this.",
        }
        self._connection.send_message({"type": "control_response", "response": error})

    # Receiving

    def _handle_message(self, result: ReadResult, data: dict[str, Any]) -> None:
        record = result.message
        match record:
            case ControlRecord(type="control_response", response=ControlResponse() as response):
                self._handle_response(response, result)
                return
            case ResultRecord() if self.is_handshaking and record.error_code:
                self._connection.fail(record.error_message)  # As for an unknown conversation.
                return
            case SystemRecord(permission_mode=str(mode)):
                self._mode = mode
        self.adapter.translate(result)
        if isinstance(record, AssistantRecord) and not record.parent_tool_use_id:
            self._open_turn_anchor = record.uuid
        if data.get("type") == "control_request":
            self._reply_unless_pending(data.get("request_id"), record)

    def _handle_response(self, response: ControlResponse, result: ReadResult) -> None:
        call_id = response.request_id
        if not self._connection.is_pending_call(call_id):
            # The receipt for an earlier turn's interruption must not end the open turn.
            if call_id is not None and call_id == self._interruption_call_id:
                self.adapter.translate(result)
        elif response.subtype == "error":
            self._connection.receive_error(call_id, as_text(response.error))
        else:
            self._connection.receive_result(call_id, response.response)

    def _reply_unless_pending(self, request_id: Any, record: object) -> None:
        if not self._needs_reply(request_id):
            return
        request = record.request if isinstance(record, ControlRecord) else None
        if request and request.subtype == "hook_callback":
            # An empty output grants nothing, and leaves the decision to the permission request.
            self._connection.send_message(build_control_response(request_id, {}))
        else:
            self._decline_request(request_id)

    def _handle_turn_end(self, outcome: TurnOutcome) -> None:
        super()._handle_turn_end(outcome)
        self._interruption_call_id = None


def _build_content_block(part: str | Image) -> JsonValue:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.to_base64()}
    return {"type": "image", "source": source}
