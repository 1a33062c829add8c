"""Routes Agent Client Protocol 1 messages to their sessions.

A log has one JSON-RPC message on each line, either from the agent alone or from both sides.
"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import ClassVar, Final

from ..._shared.bounded_dict import put_bounded
from ...kit import JsonObject
from ..adapter import Adapter
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter
from ..json_helpers import as_text, get_text
from ..redaction import Redactor
from ..request_table import PendingRequest
from .conversation import Conversation
from .messages import ConfigOption, Message, Params, Result
from .programs import PROGRAMS, UNKNOWN_PROGRAM

_SESSION_OPENING_METHODS: Final = ("session/new", "session/load", "session/resume", "session/fork")
# The agent implements the methods with these prefixes, except for the two that the client does.
_AGENT_METHOD_PREFIXES: Final = ("initialize", "authenticate", "logout", "session/")
_CLIENT_SESSION_METHODS: Final = ("session/update", "session/request_permission")
_STOP_REASONS: Final = ("end_turn", "cancelled", "max_tokens", "max_turn_requests", "refusal")
_REQUEST_CANCELLED_CODE: Final = -32800
_METHOD_NOT_FOUND_CODE: Final = -32601  # Every agent implements `session/prompt`.


class ACP(Adapter):
    """Reads any agent that implements ACP 1. A host may also feed it the messages that it sends."""

    name: ClassVar[str] = "acp"
    _message_type = Message

    def _init_state(self) -> None:
        # The conversation that a message referred to last. `self._emitter` is its emitter.
        self._current_conversation = Conversation(self._emitter)
        self.program = UNKNOWN_PROGRAM  # Known from the reply to `initialize`.
        self._conversations: OrderedDict[str, Conversation] = OrderedDict()  # By session id.
        self._parents_by_sub_agent_id: OrderedDict[str, Conversation] = OrderedDict()
        self._cwd: str | None = None
        self._has_client_messages = False
        # Each side numbers its own requests, so a response's id does not identify its sender.
        # This maps the id of each unanswered request to the client to its terminal id, or to "".
        self._requests_to_client: OrderedDict[object, str] = OrderedDict()

    @staticmethod
    def matches_format(message: Mapping[str, object]) -> bool:
        # MCP and LSP are JSON-RPC too. MCP's version is a date, and its stop reasons are camelCase.
        match message:
            case {"method": str(method)} if method.startswith("session/"):
                return True
            case {"params": {"protocolVersion": int()}} | {"result": {"protocolVersion": int()}}:
                return True
            case {"result": {"stopReason": stop_reason}}:
                return stop_reason in _STOP_REASONS
            case {"jsonrpc": "2.0", "result": {"sessionId": str()}}:
                return True
            case _:
                return False

    # The interface for a driver

    @property
    def conversation(self) -> Conversation:
        """The conversation of a live session, which is the only one."""
        return self._current_conversation

    def attach_driver(self, *, cwd: str, first_turn_id: str, redactor: Redactor) -> EventEmitter:
        emitter = super().attach_driver(cwd=cwd, first_turn_id=first_turn_id, redactor=redactor)
        self._has_client_messages = True
        self._current_conversation.expect_prompts()
        return emitter

    def end_unprompted_turn(self) -> None:
        if not self._emitter.is_waiting:
            self._current_conversation.close_open_turn()

    def is_sub_agent(self, session_id: str | None) -> bool:
        """Return whether `session_id` belongs to a sub-agent."""
        return session_id in self._parents_by_sub_agent_id

    # Translation

    def _translate_message(self, message: Message) -> None:
        if message.method is not None:
            self._handle_method_call(message.method, message.id, message.params or Params())
        elif message.id is None and not (message.result or message.error):
            self._emitter.count_skipped("untyped")
        elif message.error is not None:
            self._handle_error(message.id, message.error)
        else:
            self._handle_result(message.id, message.result or Result())

    def _handle_eof(self) -> None:
        for conversation in self._list_conversations():
            if not conversation.emitter.is_waiting:
                conversation.close_open_turn()
        super()._handle_eof()

    # Finding a message's conversation

    def _list_conversations(self) -> list[Conversation]:
        return list(self._conversations.values()) or [self._current_conversation]

    def _select_conversation(self, session_id: str | None) -> Conversation:
        """Make the conversation of `session_id` current, adding it if it is new, and return it."""
        if session_id is None or self._emitter.has_driver:  # A driver skips other sessions.
            return self._current_conversation
        conversation = (
            self._conversations.get(session_id)
            or self._parents_by_sub_agent_id.get(session_id)
            or self._add_conversation(session_id)
        )
        self._current_conversation = conversation
        self._emitter = conversation.emitter
        return conversation

    def _add_conversation(self, session_id: str) -> Conversation:
        if self._conversations:
            emitter = EventEmitter(self._context, f"{self.name}#{self._reader.line_count}")
            conversation = Conversation(emitter)
        else:  # The first session id belongs to the conversation that the adapter starts with.
            conversation = self._current_conversation
        evicted = put_bounded(self._conversations, session_id, conversation, MAX_BUFFERED_COUNT)
        if evicted:
            evicted.close_open_turn()
        self._emitters = [retained.emitter for retained in self._list_conversations()]
        conversation.emitter.set_agent_session_id(session_id)
        conversation.emitter.set_cwd(self._cwd)
        return conversation

    def _select_unresolved_request(self, rpc_id: object) -> PendingRequest | None:
        """Return the agent's unresolved request `rpc_id`, and make its conversation current."""
        for conversation in self._list_conversations():
            if pending := conversation.emitter.requests.find_unresolved(rpc_id):
                self._current_conversation = conversation
                self._emitter = conversation.emitter
                return pending
        return None

    def _find_conversation_by_prompt_id(self, rpc_id: object) -> Conversation | None:
        for conversation in self._list_conversations():
            if conversation.prompt_id is not None and conversation.prompt_id == rpc_id:
                return conversation
        return None

    def _guess_prompted_conversation(self) -> Conversation:
        """Return the conversation whose turn a response ends, in a log that has no prompts."""
        if not self._current_conversation.awaits_response:
            for conversation in self._list_conversations():
                if conversation.awaits_response:
                    return conversation
        return self._current_conversation

    # Requests and notifications

    def _handle_method_call(self, method: str, rpc_id: int | str | None, params: Params) -> None:
        session_id = params.session_id
        if method.startswith(_AGENT_METHOD_PREFIXES) and method not in _CLIENT_SESSION_METHODS:
            self._has_client_messages = True
        if method in _SESSION_OPENING_METHODS:
            self._cwd = params.cwd
        if method == "session/update" and (update := params.update):
            conversation = self._select_conversation(session_id)
            sub_agent_id = session_id if session_id in self._parents_by_sub_agent_id else None
            if update.session_update == "subagent_update" and update.session_id:
                parents = self._parents_by_sub_agent_id
                put_bounded(parents, update.session_id, conversation, MAX_BUFFERED_COUNT)
            if update.model or update.config_options:
                self._update_model(None if sub_agent_id else update.model, update.config_options)
            conversation.handle_update(update, sub_agent_id)
        elif method == "session/prompt":
            self._select_conversation(session_id).handle_prompt(rpc_id, params.prompt)
        elif method == "session/request_permission" and rpc_id is not None:
            self._select_conversation(session_id).handle_permission_request(
                rpc_id, params, self.program
            )
        elif method == "elicitation/create" and rpc_id is not None:
            self._select_conversation(session_id).handle_elicitation(rpc_id, params)
        elif method == "session/cancel":
            self._select_conversation(session_id).emitter.mark_interrupted()
        elif method == "$/cancel_request":
            self._handle_request_cancellation(rpc_id, params)
        elif method == "session/load":
            self._select_conversation(session_id).start_replay()
        else:
            self._skip_method_call(method, rpc_id, params)

    def _handle_request_cancellation(self, rpc_id: int | str | None, params: Params) -> None:
        pending = self._select_unresolved_request(params.request_id)
        if pending:
            self._emitter.withdraw_request(pending)
        else:
            self._skip_method_call("$/cancel_request", rpc_id, params)

    def _skip_method_call(self, method: str, rpc_id: int | str | None, params: Params) -> None:
        """Count a call that produces no event, and keep what is needed to read its response."""
        if rpc_id is not None and not method.startswith(_AGENT_METHOD_PREFIXES):
            terminal_id = params.terminal_id or ""
            put_bounded(self._requests_to_client, rpc_id, terminal_id, MAX_BUFFERED_COUNT)
        self._update_model(params.model_id, ())
        self._emitter.count_skipped(method)

    # Responses

    def _handle_result(self, rpc_id: object, result: Result) -> None:
        if result.stop_reason is not None:
            conversation = (
                self._find_conversation_by_prompt_id(rpc_id) or self._guess_prompted_conversation()
            )
            if conversation.prompt_id in (None, rpc_id):
                conversation.end_turn(result.stop_reason, result.usage)
                return
            if result.usage:  # A later prompt has already ended the turn of this result.
                self._context.usage.add(result.usage.to_usage())
        if result.outcome or result.action:
            pending = self._select_unresolved_request(rpc_id)
            if pending:
                self._emitter.resolve_request(pending, is_denied=_is_denial(result, pending))
                return
        if result.agent_info:
            self.program = PROGRAMS.get(get_text(result.agent_info, "name"), UNKNOWN_PROGRAM)
        if result.protocol_version not in (None, 1):
            self._emitter.report_unsupported_format("a version of ACP other than 1")
        # Only the agent's responses have a session id.
        terminal_id = None if result.session_id else self._requests_to_client.pop(rpc_id, None)
        if terminal_id is None:
            self._current_conversation.handle_agent_response()
        elif terminal_id:
            self._handle_terminal_result(terminal_id, result)
        if result.session_id:
            self._select_conversation(result.session_id).mark_live()
        model_id = result.models.current_model_id if result.models else None
        self._update_model(model_id, result.config_options)
        self._emitter.count_skipped("reply")

    def _handle_terminal_result(self, terminal_id: str, result: Result) -> None:
        for conversation in self._list_conversations():
            for call in conversation.open_calls.values():
                if call.terminal_id == terminal_id:
                    call.apply_terminal_result(result)

    def _handle_error(self, rpc_id: object, error: JsonObject) -> None:
        code = error.get("code")
        details = get_text(error.get("data"), "details", "message")
        message = f"{get_text(error, 'message') or ''}\n{details or ''}"
        conversation = self._find_conversation_by_prompt_id(rpc_id)
        if self._has_client_messages:
            # The agent waits for its own requests, so if both sides use an id, the client's
            # response comes first.
            if self._requests_to_client.pop(rpc_id, None) is not None:
                self._emitter.count_skipped("reply")
                return
            if pending := self._select_unresolved_request(rpc_id):
                self._emitter.resolve_request(pending, is_denied=True)
                return
        elif (
            self._conversations
            and not self._current_conversation.is_replaying
            and code != _METHOD_NOT_FOUND_CODE
        ):
            conversation = self._guess_prompted_conversation()
        if not conversation:
            self._emitter.emit_warning("call_failed", message)
        elif code == _REQUEST_CANCELLED_CODE:
            conversation.end_turn("cancelled")
        else:
            conversation.end_turn(message, error_code="prompt_failed")

    def _update_model(self, model_id: str | None, config_options: Iterable[ConfigOption]) -> None:
        for option in config_options:
            if "model" in (option.category, option.id):
                model_id = as_text(option.current_value)
        self.model = model_id or self.model


def _is_denial(result: Result, pending: PendingRequest) -> bool:
    """Return whether the client's `result` denies the tool call of the request `pending`."""
    option_id = get_text(result.outcome, "optionId")
    if option_id:
        return option_id in pending.denial_option_ids
    return not result.action  # A canceled permission request, as opposed to a form's result.
