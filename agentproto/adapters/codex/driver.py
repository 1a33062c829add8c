"""The driver of `codex app-server`."""

import json
from collections.abc import Generator, Mapping, Sequence
from typing import Any, Final

from ... import __version__
from ...kit import FrozenDict, JsonObject, JsonValue, to_dict
from ..calls import Call, CallError, Script, ScriptError
from ..driver_options import DriverOptions, McpServer, StdioMcpServer, reject_argument
from ..driver_state import PromptState
from ..features import Features
from ..json_helpers import as_array, as_object, get_text
from ..json_rpc_driver import METHOD_NOT_FOUND, JsonRpcDriver
from ..message_reader import ReadResult
from ..project_files import CODEX_PROJECT_FILES, build_codex_projects
from ..prompts import Files, Image, Parts
from ..request_table import PendingRequest
from ..steering import Steering
from .adapter import Codex

_SANDBOX_MODES: Final = ("read-only", "workspace-write", "danger-full-access")
_DEFAULT_SANDBOX_MODE: Final = "read-only"  # That of `codex exec`.
_APPROVAL_POLICIES: Final = ("never", "on-request", "untrusted")
_DEFAULT_APPROVAL_POLICY: Final = "never"
_INITIALIZE_PARAMS: Final[JsonObject] = {
    "clientInfo": {"name": "agentproto", "version": __version__},
    "capabilities": {"experimentalApi": True},  # For raw events and background terminals.
}
_THREAD_METHODS: Final = {
    "create": "thread/start",
    "resume": "thread/resume",
    "branch": "thread/fork",
}
_REQUEST_WITHDRAWN: Final[JsonObject] = {
    "error": {"code": -32800, "message": "The host cannot answer this."}
}


class CodexDriver(JsonRpcDriver[Codex]):
    """One process takes any number of prompts. The mode is Codex's sandbox."""

    default_command = ("codex",)

    def __init__(self, adapter: Codex, options: DriverOptions, files: Files | None) -> None:
        if options.auth_method is not None:
            reject_argument("only an ACP agent has authentication methods", "auth_method")
        super().__init__(adapter, options, files)
        self._read_choices(())
        self._user_config: JsonObject = {}
        self._sandbox_mode = options.opening.settings.get("mode")
        self._turn_overrides: dict[str, JsonValue] = {}  # The settings, as `turn/start` takes them.
        self._agent_turn_id: str | None = None
        self._user_message_count = 0  # Those that the agent has added to that turn's history.
        self._instructed_thread_id: str | None = None  # Its history has the instructions.

    @property
    def environment(self) -> Mapping[str, str]:
        return FrozenDict({"PWD": self.options.cwd})

    @property
    def mode(self) -> str | None:
        return self._sandbox_mode

    @property
    def project_files(self) -> Sequence[str]:
        return CODEX_PROJECT_FILES

    def _get_features(self) -> Features:
        return Features(has_plan_mode=False)

    def _count_read_steerings(self) -> int:
        return max(self._user_message_count - 1, 0)  # The first is the prompt.

    def _build_command_options(self) -> list[str]:
        if not self.options.trust_project:
            return ["app-server"]
        # `config/read` includes the project's settings only if the process itself trusts them.
        entries = (
            f'{json.dumps(directory, ensure_ascii=False)}={{trust_level="trusted"}}'
            for directory in build_codex_projects(self.options.cwd, is_trusted=True)
        )
        return ["app-server", "-c", f"projects={{{','.join(entries)}}}"]

    # Scripts

    def _open_conversation(self) -> Script:
        yield Call("initialize", _INITIALIZE_PARAMS)
        self._connection.send_message({"jsonrpc": "2.0", "method": "initialized"})
        config_params = {"cwd": self.options.cwd} if self.options.trust_project else {}
        config_result = yield from _call_if_supported("config/read", config_params)
        self._user_config = as_object(config_result.get("config"))
        models_result = yield from _call_if_supported("model/list", {})
        self._read_choices(as_array(models_result.get("data")))
        result = yield Call(_THREAD_METHODS[self._operation], self._build_thread_params())
        thread_id = get_text(as_object(result).get("thread"), "id")
        if thread_id is None:
            raise ScriptError("The agent gave its thread no id.")
        self._emitter.set_agent_session_id(thread_id)
        yield from self._add_instructions_to_history(thread_id)

    def _read_choices(self, models: Sequence[JsonValue]) -> None:
        model_names = filter(None, (get_text(model, "id") for model in models))
        efforts = (
            get_text(effort, "reasoningEffort")
            for model in models
            for effort in as_array(as_object(model).get("supportedReasoningEfforts"))
        )
        self._set_choices(
            {
                "mode": _SANDBOX_MODES,
                "approvalPolicy": _APPROVAL_POLICIES,
                "model": list(model_names),
                "effort": list(dict.fromkeys(filter(None, efforts))),
            }
        )

    def _build_thread_params(self) -> JsonObject:
        """Build the parameters that open the thread.

        A resumed thread would keep its old directory and sandbox, so both are always given.
        """
        options = self.options
        resolve = self._configuration.resolve
        settings = dict(resolve(*setting) for setting in self._configuration.settings.items())
        user_sandbox_mode = get_text(self._user_config, "sandbox_mode")
        self._sandbox_mode = settings.get("mode") or user_sandbox_mode or _DEFAULT_SANDBOX_MODE
        self._turn_overrides = {}
        config = {"projects": build_codex_projects(options.cwd, is_trusted=options.trust_project)}
        if options.mcp_servers:
            servers = options.mcp_servers.items()
            config["mcp_servers"] = {name: _build_mcp_server(server) for name, server in servers}
        params: dict[str, JsonValue] = {
            "cwd": options.cwd,
            "sandbox": self._sandbox_mode,
            "approvalPolicy": settings.get("approvalPolicy", _DEFAULT_APPROVAL_POLICY),
            "config": config,
        }
        if self._operation == "create":  # The other methods have no such parameter.
            # Only the model's raw call shows that an approved command stays in the sandbox.
            params["experimentalRawEvents"] = True
        if "model" in settings:
            params["model"] = settings["model"]
        if options.instructions:  # The parameter replaces the user's own developer instructions.
            texts = (get_text(self._user_config, "developer_instructions"), options.instructions)
            params["developerInstructions"] = "\n\n".join(filter(None, texts))
        if source_id := self._get_source_id():
            params["threadId"] = source_id
            params["excludeTurns"] = True  # The history could exceed the limit on a line.
        if anchor := self._get_branch_anchor():
            params["lastTurnId"] = anchor
        return params

    def _add_instructions_to_history(self, thread_id: str) -> Script:
        """Append the instructions, once, to the thread `thread_id` if it has earlier history.

        Codex sends `developerInstructions` to the model only at the start of a thread.
        """
        instructions = self.options.instructions
        has_earlier_history = self.options.opening.operation != "create"
        if instructions and has_earlier_history and thread_id != self._instructed_thread_id:
            content = [{"type": "input_text", "text": instructions}]
            item: JsonObject = {"type": "message", "role": "developer", "content": content}
            yield Call("thread/inject_items", {**self._get_thread_params(), "items": [item]})
            self._instructed_thread_id = thread_id

    def _apply_setting(self, key: str, value: str) -> Script:
        if key != "mode":
            self._turn_overrides[key] = value
        elif value != self._sandbox_mode:
            self._turn_overrides["sandboxPolicy"] = self._build_sandbox_policy(value)
            self._sandbox_mode = value
        yield from ()

    def _build_sandbox_policy(self, mode: str) -> JsonObject:
        if mode != "workspace-write":
            return {"type": "readOnly" if mode == "read-only" else "dangerFullAccess"}
        user_settings = as_object(self._user_config.get("sandbox_workspace_write"))
        return {
            "type": "workspaceWrite",
            "writableRoots": as_array(user_settings.get("writable_roots")),
            "networkAccess": user_settings.get("network_access") is True,
            "excludeSlashTmp": user_settings.get("exclude_slash_tmp") is True,
            "excludeTmpdirEnvVar": user_settings.get("exclude_tmpdir_env_var") is True,
        }

    def _select_interaction_mode(self, *, is_plan: bool) -> Script:
        yield from ()  # The capabilities rule out plan mode.

    # Sending

    def _get_thread_params(self) -> JsonObject:
        return {"threadId": self._emitter.agent_session_id}

    def _send_prompt(self, parts: Parts) -> None:
        prompt = self._prompt

        def handle_response(result: object, error: CallError | None) -> None:
            if error and self._prompt is prompt and self._prompt_state.state is PromptState.SENT:
                self._end_unstarted_turn(str(error))

        params = {**self._get_thread_params(), "input": _build_input(parts), **self._turn_overrides}
        self._connection.send_call(Call("turn/start", params), handle_response)

    def _send_steering(self, steering: Steering) -> None:
        params = {
            **self._get_thread_params(),
            "expectedTurnId": self._agent_turn_id,
            "input": _build_input(steering.parts),
        }
        self._connection.send_call(
            Call("turn/steer", params),
            lambda result, error: self._finish_steering(steering, is_accepted=error is None),
        )

    def _send_interruption(self) -> None:
        def end_commands(result: object, error: CallError | None) -> None:
            # The turn's command would otherwise keep running, as a background terminal.
            if error is None:
                call = Call("thread/backgroundTerminals/clean", self._get_thread_params())
                self._connection.send_call(call)

        params = {**self._get_thread_params(), "turnId": self._agent_turn_id}
        self._connection.send_call(Call("turn/interrupt", params), end_commands)

    def _decline_withdrawn_request(self, pending: PendingRequest) -> None:
        self._send_response(pending.agent_request_id, _REQUEST_WITHDRAWN)

    # Receiving

    def _handle_agent_call(self, method: str, result: ReadResult) -> JsonObject:
        self.adapter.translate(result)
        params = result.message.params if result.message else None
        if params and params.thread_id in (None, self._emitter.agent_session_id):
            if method == "turn/started" and params.turn:
                self._agent_turn_id = params.turn.id
                self._open_turn_anchor = params.turn.id
                self._user_message_count = 0
            elif method == "item/completed" and params.item and params.item.type == "userMessage":
                self._user_message_count += 1
        return METHOD_NOT_FOUND

    def _handle_other_response(self, call_id: object, result: ReadResult) -> None:
        self._emitter.count_skipped("reply")


def _call_if_supported(method: str, params: JsonObject) -> Generator[Call, Any, JsonObject]:
    """Call `method`, and return its result, or an empty object if the agent rejects the call."""
    try:
        return as_object((yield Call(method, params)))
    except CallError:
        return {}


def _build_mcp_server(server: McpServer) -> JsonObject:
    if isinstance(server, StdioMcpServer):
        return to_dict(server)
    return {"url": server.url, "http_headers": server.headers or {}}


def _build_input(parts: Parts) -> JsonValue:
    return [_build_input_item(part) for part in parts]


def _build_input_item(part: str | Image) -> JsonValue:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "url": f"data:{part.media_type};base64,{part.to_base64()}"}
