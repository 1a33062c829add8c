"""The driver of an ACP agent. What is particular to one program is in `programs.py`."""

import re
from collections.abc import Generator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from ...kit import JsonObject, JsonValue
from ...kit.internal import JS_WHITESPACE, quote_name
from ..calls import ArgumentError, Call, CallError, Script, ScriptError
from ..driver_options import DriverOptions
from ..emitter import TurnOutcome
from ..features import Features
from ..json_helpers import as_array, as_object, get_text
from ..json_rpc_driver import METHOD_NOT_FOUND, JsonRpcDriver
from ..message_reader import ReadResult
from ..project_files import PluginSource
from ..prompts import Files, Image, Parts
from ..request_table import PendingRequest
from ..steering import Steering
from .adapter import ACP
from .messages import ConfigOption, Params, Result, Update
from .programs import ASKING_MODES
from .selectors import SessionSelectors
from .session_params import (
    INITIALIZE_PARAMS,
    build_environment,
    build_session_params,
    has_session_capability,
)

_AUTHENTICATION_REQUIRED_CODE: Final = -32000
_CANCELED_PERMISSION: Final[JsonObject] = {"result": {"outcome": {"outcome": "cancelled"}}}
_CANCELED_FORM: Final[JsonObject] = {"result": {"action": "cancel"}}
_UNSUPPORTED_FORM_MODE: Final[JsonObject] = {
    "error": {"code": -32602, "message": "This client supports only the elicitation mode 'form'"}
}
# The methods that the adapter translates, and the response if a request does not reach the user.
_DEFAULT_RESPONSES: Final[dict[str, JsonObject]] = {
    "session/update": METHOD_NOT_FOUND,
    "$/cancel_request": METHOD_NOT_FOUND,
    "session/request_permission": _CANCELED_PERMISSION,
    "elicitation/create": _CANCELED_FORM,
}


class _OutputFilter(Enum):
    """What to skip of the agent's output until the next prompt."""

    NONE = auto()
    HISTORY = auto()  # The updates with which it replays a conversation.
    UNREQUESTED_TURN = auto()  # A turn that steering started by mistake, with its requests.


class _DeferredRequest(NamedTuple):
    """A permission request that waits for the arguments of its tool call."""

    result: ReadResult
    data: dict[str, Any]

    @property
    def id(self) -> object:
        return self.data.get("id")


class ACPDriver(JsonRpcDriver[ACP]):
    """One process takes any number of prompts, once it has opened the session."""

    def __init__(self, adapter: ACP, options: DriverOptions, files: Files | None) -> None:
        self._environment = build_environment(options)
        super().__init__(adapter, options, files)
        self._initialize_result = Result()
        self._selectors = SessionSelectors(Result())
        self._mode_before_plan: str | None = None
        self._output_filter = _OutputFilter.NONE
        # For each tool call whose arguments have yet to arrive, the requests that wait for them.
        self._deferred_requests: dict[str, list[_DeferredRequest]] = {}

    @property
    def environment(self) -> Mapping[str, str]:
        return self._environment

    @property
    def mode(self) -> str | None:
        return self._selectors.get("mode").current_value

    @property
    def project_files(self) -> Sequence[str]:
        return self.adapter.program.project_files

    @property
    def plugin_sources(self) -> Sequence[PluginSource]:
        return self.adapter.program.plugin_sources

    @property
    def _agent_capabilities(self) -> JsonObject:
        return as_object(self._initialize_result.agent_capabilities)

    @property
    def _resume_method(self) -> str | None:
        if has_session_capability(self._agent_capabilities, "resume"):
            return "session/resume"
        return "session/load" if self._agent_capabilities.get("loadSession") else None

    def _get_features(self) -> Features:
        capabilities = self._agent_capabilities
        has_cursors = self.adapter.program.has_cursors
        if has_cursors is None:
            has_cursors = bool(self._history_anchor or self._get_branch_anchor())
        steering = as_object(as_object(self._initialize_result.meta).get("steering"))
        return Features(
            can_resume=self._resume_method is not None,
            can_branch_at_turn=has_cursors and has_session_capability(capabilities, "fork"),
            can_steer=steering.get("supported") is True,
            has_plan_mode="plan" in self._selectors.get(self._selectors.plan_key).choices,
            has_slash_commands=self.options.expand_prompts,
            supports_images=as_object(capabilities.get("promptCapabilities")).get("image") is True,
        )

    def _build_command_options(self) -> list[str]:
        return []

    def _is_agent_working(self) -> bool:
        # Only the next prompt ends what an agent writes without one.
        return self.adapter.conversation.prompt_id is not None or self.is_waiting

    def _check_parts(self, parts: Parts) -> None:
        pattern = self.adapter.program.slash_command_pattern
        if self.options.expand_prompts or pattern is None:
            return
        texts = [part for part in parts if isinstance(part, str)]
        # Some agents parse only the first text part, and others join them all.
        candidates = (*texts[:1], "".join(texts))
        if any(re.match(pattern, _normalize_whitespace(text)) for text in candidates):
            message = "starts with a slash command; pass expand_prompts=True to run it"
            raise ArgumentError(message, ("prompt",))

    # The handshake

    def _open_conversation(self) -> Script:
        result = (yield Call("initialize", INITIALIZE_PARAMS)) or Result()
        if result.protocol_version != 1:
            raise ScriptError("The agent speaks a version of ACP other than 1.")
        self._initialize_result = result
        yield from self._authenticate()
        try:
            session = yield from self._open_session()
        except CallError as error:
            if error.code != _AUTHENTICATION_REQUIRED_CODE or not self._list_auth_methods():
                raise
            advice = f"Pass auth_method, as one of: {self._format_auth_methods()}."
            raise ScriptError(f"{error}\n{advice}") from None
        if self._operation != "resume" and not session.session_id:
            raise ScriptError("The agent gave its session no id.")
        self._emitter.set_agent_session_id(session.session_id)
        self._selectors = SessionSelectors(session)
        self._set_choices(self._selectors.choices)
        yield from self._select_initial_mode()

    def _list_auth_methods(self) -> list[str]:
        methods = as_array(self._initialize_result.auth_methods)
        return list(filter(None, (get_text(method, "id") for method in methods)))

    def _format_auth_methods(self) -> str:
        return ", ".join(map(quote_name, self._list_auth_methods())) or "none"

    def _authenticate(self) -> Script:
        method_id = self.options.auth_method
        if method_id is None:
            return
        if method_id not in self._list_auth_methods():
            message = f"the agent has no such method; it offers: {self._format_auth_methods()}"
            raise ArgumentError(message, ("auth_method",))
        yield Call("authenticate", {"methodId": method_id})

    def _open_session(self) -> Generator[Call, Any, Result]:
        params = dict(build_session_params(self.options, self._agent_capabilities))
        method = self._choose_opening_method()
        program = self.adapter.program
        has_earlier_history = self.options.opening.operation != "create"
        if self.options.instructions and has_earlier_history and program.ignores_later_instructions:
            message = "the agent takes instructions only for a new conversation"
            raise ArgumentError(message, ("instructions",))
        if source_id := self._get_source_id():
            params["sessionId"] = source_id
            if program.requires_original_cwd:
                yield from self._check_session_directory(source_id)
            self._output_filter = _OutputFilter.HISTORY  # It may continue after the reply.
        if anchor := self._get_branch_anchor():
            params["cursorId"] = anchor
        return (yield Call(method, params)) or Result()

    def _choose_opening_method(self) -> str:
        if self._operation == "create":
            return "session/new"
        if self._operation == "resume":
            if self._resume_method is None:
                raise ArgumentError("the agent cannot resume a conversation", ("resume",))
            return self._resume_method
        if not has_session_capability(self._agent_capabilities, "fork"):
            raise ArgumentError("the agent cannot branch a conversation", ("branch",))
        if self._get_branch_anchor() and not self._get_features().can_branch_at_turn:
            message = "the agent can branch only a whole conversation"
            raise ArgumentError(message, ("branch", "historyAnchor"))
        return "session/fork"

    def _check_session_directory(self, session_id: str) -> Script:
        """Raise `ScriptError` unless the agent lists `session_id` in this session's directory."""
        params: JsonObject = {"cwd": self.options.cwd}
        while True:
            page = (yield Call("session/list", params)) or Result()
            for session in as_array(page.sessions):
                is_in_cwd = get_text(session, "cwd") == self.options.cwd
                if is_in_cwd and get_text(session, "sessionId") == session_id:
                    return
            if not page.next_cursor:
                raise ScriptError(
                    "The agent has no such conversation in this directory. "
                    "It can continue a conversation only with the cwd in which that began."
                )
            params = {"cwd": self.options.cwd, "cursor": page.next_cursor}

    def _select_initial_mode(self) -> Script:
        selectors = self._selectors
        requested_mode = self._configuration.settings.get("mode")
        if requested_mode is None:
            default_mode = yield from self._find_default_mode()
            preferred_modes = ("default", *ASKING_MODES.get(default_mode, ()), default_mode)
            choices = selectors.get("mode").choices
            offered_modes = [mode for mode in preferred_modes if mode and mode in choices]
            if offered_modes:
                yield from self._select("mode", offered_modes[0])
        # A conversation may reopen in the plan mode of its last turn. Leave that only for
        # `default`, because any other mode could widen the permissions.
        plan_selector = selectors.get(selectors.plan_key)
        is_leftover_plan = self._operation != "create" and plan_selector.current_value == "plan"
        if is_leftover_plan and requested_mode != "plan" and "default" in plan_selector.choices:
            self._mode_before_plan = self._mode_before_plan or "default"

    def _find_default_mode(self) -> Generator[Call, Any, str | None]:
        """Return the mode in which the agent would start a new session."""
        selector = self._selectors.get("mode")
        source = self.adapter.program.default_mode_source
        if self._operation == "create" or source is None or not selector.choices:
            return selector.current_value
        if source == "first_choice":
            return selector.choices[0]
        # The agent does not save a session that has had no prompt.
        params: JsonObject = {"cwd": self.options.cwd, "mcpServers": ()}
        session = (yield Call("session/new", params)) or Result()
        if has_session_capability(self._agent_capabilities, "close"):
            yield Call("session/close", {"sessionId": session.session_id})
        return SessionSelectors(session).get("mode").current_value

    # Settings

    def _apply_setting(self, key: str, value: str) -> Script:
        selectors = self._selectors
        is_plan_selector = selectors.get(key) == selectors.get(selectors.plan_key)
        yield from self._select(key, value)
        if is_plan_selector:
            self._mode_before_plan = None

    def _select_interaction_mode(self, *, is_plan: bool) -> Script:
        key = self._selectors.plan_key
        if is_plan:
            current_value = self._selectors.get(key).current_value
            self._mode_before_plan = self._mode_before_plan or current_value
            yield from self._select(key, "plan")
        elif self._mode_before_plan:
            yield from self._select(key, self._mode_before_plan)
            self._mode_before_plan = None

    def _select(self, key: str, value: str) -> Script:
        selectors = self._selectors
        selector = selectors.get(key)
        if selector.current_value == value:
            return
        result = yield selector.build_call(self._emitter.agent_session_id, value)
        if not (result and result.config_options):
            selectors.set_current_value(key, value)
            return
        self._set_options(result.config_options)  # The reply is the complete state.
        # An agent may expand the alias of a model.
        if key != "model" and selectors.get(key).current_value != value:
            raise CallError(f"The agent did not apply the setting {quote_name(key)}.")

    def _set_options(self, options: Sequence[ConfigOption]) -> None:
        self._selectors.set_options(options)
        self._set_choices(self._selectors.choices)

    # Sending

    def _build_prompt_params(self, parts: Parts) -> JsonObject:
        blocks = [_build_content_block(part) for part in parts]
        return {"sessionId": self._emitter.agent_session_id, "prompt": blocks}

    def _send_prompt(self, parts: Parts) -> None:
        self._output_filter = _OutputFilter.NONE
        call_id = self._connection.send_call(
            Call("session/prompt", self._build_prompt_params(parts))
        )
        self.adapter.conversation.start_prompted_turn(call_id)

    def _send_steering(self, steering: Steering) -> None:
        def handle_response(result: Result | None, error: CallError | None) -> None:
            outcome = result.outcome if result else None
            if outcome == "startedNewTurn":  # The agent ignored `idleBehavior`.
                self._output_filter = _OutputFilter.UNREQUESTED_TURN
                self._send_interruption()
            self._finish_steering(steering, is_accepted=outcome == "injected")

        # If the turn has just ended, an agent would otherwise start a new one.
        meta = {"steering": {"idleBehavior": "promptRequired"}}
        params = {**self._build_prompt_params(steering.parts), "_meta": meta}
        self._connection.send_call(Call("_session/steering", params), handle_response)

    def _send_interruption(self) -> None:
        params = {"sessionId": self._emitter.agent_session_id}
        self._connection.send_message(
            {"jsonrpc": "2.0", "method": "session/cancel", "params": params}
        )
        self._cancel_deferred_requests()
        conversation = self.adapter.conversation
        if self._emitter.is_turn_open and conversation.prompt_id is None:
            conversation.end_turn("cancelled")  # No reply will end a turn that has no prompt.

    def _decline_withdrawn_request(self, pending: PendingRequest) -> None:
        response = _CANCELED_FORM if pending.is_form else _CANCELED_PERMISSION
        self._send_response(pending.agent_request_id, response)

    # Receiving

    def _handle_message(self, result: ReadResult, data: dict[str, Any]) -> None:
        params: Params = (result.message and result.message.params) or Params()
        call_id = params.tool_call.tool_call_id if params.tool_call else None
        if call_id in self._deferred_requests and not self._emitter.is_interrupted:
            self._deferred_requests[call_id].append(_DeferredRequest(result, data))
            return
        if data.get("method") == "$/cancel_request":
            self._withdraw_deferred_request(params.request_id)
        super()._handle_message(result, data)
        if update := params.update:
            if self._is_placeholder(update):
                self._deferred_requests.setdefault(update.tool_call_id, [])
            else:
                self._release_deferred_requests(update.tool_call_id)

    def _is_placeholder(self, update: Update) -> bool:
        """Return whether `update` announces a tool call without its arguments."""
        placeholder_arguments = self.adapter.program.placeholder_arguments
        return (
            placeholder_arguments is not None
            and (update.session_update, update.status) == ("tool_call", "pending")
            and update.raw_input is not None
            and as_object(update.raw_input).keys() <= placeholder_arguments
            and update.tool_call_id in self.adapter.conversation.open_calls
        )

    def _release_deferred_requests(self, call_id: str) -> None:
        for request in self._deferred_requests.pop(call_id, ()):
            super()._handle_message(request.result, request.data)

    def _withdraw_deferred_request(self, request_id: int | str | None) -> None:
        """Cancel the deferred request `request_id`, if there is one."""
        for requests in self._deferred_requests.values():
            self._send_cancellations([request for request in requests if request.id == request_id])
            requests[:] = [request for request in requests if request.id != request_id]

    def _cancel_deferred_requests(self) -> None:
        for requests in self._deferred_requests.values():
            self._send_cancellations(requests)
        self._deferred_requests.clear()

    def _send_cancellations(self, requests: Sequence[_DeferredRequest]) -> None:
        """Answer each of `requests` with the outcome `cancelled`."""
        for request in requests:
            if self._needs_reply(request.id):
                self._send_response(request.id, _CANCELED_PERMISSION)

    def _handle_turn_end(self, outcome: TurnOutcome) -> None:
        super()._handle_turn_end(outcome)
        self._cancel_deferred_requests()

    def _handle_agent_call(self, method: str, result: ReadResult) -> JsonObject:
        params: Params = (result.message and result.message.params) or Params()
        if method == "elicitation/create" and params.mode not in (None, "form"):
            self._emitter.count_skipped(method)
            return _UNSUPPORTED_FORM_MODE
        is_own_session = params.session_id in (None, self._emitter.agent_session_id)
        if is_own_session and params.update:
            self._track_update(params.update)
        is_relevant = is_own_session or self.adapter.is_sub_agent(params.session_id)
        if method in _DEFAULT_RESPONSES and is_relevant and not self._is_filtered(method, params):
            self.adapter.translate(result)
        else:
            self._emitter.count_skipped(method)
        return _DEFAULT_RESPONSES.get(method, METHOD_NOT_FOUND)

    def _is_filtered(self, method: str, params: Params) -> bool:
        if self.is_preparing:  # There is no turn to put it in, and maybe no user to ask.
            is_notice = params.update is not None and params.update.session_update == "notice"
            return not is_notice or self._output_filter is _OutputFilter.HISTORY
        if self._output_filter is _OutputFilter.HISTORY:
            return method == "session/update"
        return self._output_filter is _OutputFilter.UNREQUESTED_TURN

    def _track_update(self, update: Update) -> None:
        if update.current_mode_id:
            self._selectors.set_current_value("mode", update.current_mode_id)
        if update.config_options:
            self._set_options(update.config_options)
        is_fork_point = as_object(update.capabilities).get("fork") is not None
        is_after_message = get_text(update.anchor, "position") != "before"
        if update.cursor_id and is_fork_point and is_after_message:
            self._open_turn_anchor = update.cursor_id

    def _handle_other_response(self, call_id: object, result: ReadResult) -> None:
        conversation = self.adapter.conversation
        if call_id is not None and call_id == conversation.prompt_id:
            self.adapter.translate(result)
            if conversation.prompt_id is not None:
                self._fail_open_turn("The agent's reply to the prompt cannot be read.")
        elif call_id is None and result.message and result.message.error:
            self.adapter.translate(result)
        else:
            self._emitter.count_skipped("reply")


def _normalize_whitespace(text: str) -> str:
    """Return `text` without leading whitespace, and with a space for JavaScript's other kinds."""
    return re.sub(f"[{JS_WHITESPACE}]", " ", text).lstrip(" ")


def _build_content_block(part: str | Image) -> JsonValue:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "mimeType": part.media_type, "data": part.to_base64()}
