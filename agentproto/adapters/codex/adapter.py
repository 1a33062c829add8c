"""Translates the output of `codex exec --json`, and dispatches Codex's other formats."""

from collections.abc import Mapping
from typing import ClassVar, Final

from ..adapter import Adapter
from ..json_helpers import is_app_server_method
from ..usage import Usage
from .app_server import AppServerTranslator
from .items import ItemTranslator, extract_error_message
from .messages import Item, Message, OtherPayload
from .saved_sessions import UNSUPPORTED_SESSION_FORMAT, SavedSessionTranslator

_ITEM_EVENT_TYPES: Final = ("item.started", "item.updated", "item.completed")
_TURN_EVENT_TYPES: Final = ("turn.started", "turn.completed", "turn.failed")
_SAVED_RECORD_TYPES: Final = ("session_meta", "turn_context", "event_msg", "response_item")
_LEGACY_EXEC_FORMAT: Final = "what `codex exec --json` printed until September 2025"


class Codex(Adapter):
    """Reads the output of `codex app-server` or `codex exec --json`, or a saved session.

    The output of `codex exec` does not include the working directory, so pass `cwd` for it.
    """

    name: ClassVar[str] = "codex"
    _message_type = Message

    def _init_state(self) -> None:
        self._items = ItemTranslator(self._emitter)
        self._saved_session = SavedSessionTranslator(self._emitter)
        self._app_server = AppServerTranslator(self._emitter)
        # The state of the current run of `codex exec`. A log can have several runs.
        self._has_started_turn = False
        self._has_reported_usage = False

    @staticmethod
    def matches_format(message: Mapping[str, object]) -> bool:
        match message:
            # V6 shares some event types with `codex exec`, but a V6 event always has a payload.
            case {"payload": payload}:
                return isinstance(payload, Mapping) and message.get("type") in _SAVED_RECORD_TYPES
            case {"type": event_type, "item": {"id": _}} if event_type in _ITEM_EVENT_TYPES:
                return True
            case {"type": "thread.started", "thread_id": _}:
                return True
            case {"type": event_type} if event_type in _TURN_EVENT_TYPES:
                return message.keys() <= {"type", "usage", "error"}
            case {"method": "initialize", "params": {"clientInfo": _, **other_params}}:
                return "protocolVersion" not in other_params  # ACP and MCP require one.
            case {"result": {"userAgent": _, "codexHome": _}}:
                return True
            case {"record_type": "state", **others} | {"id": _, "msg": {"type": _}, **others}:
                return not others  # The unsupported formats.
            case _:
                return is_app_server_method(message.get("method"))

    def _translate_message(self, message: Message) -> None:
        emitter = self._emitter
        if message.payload:
            if message.type == "turn_context" and isinstance(message.payload, OtherPayload):
                self.model = message.payload.model
            self._saved_session.translate_record(message, message.payload)
        elif message.method or message.result is not None:
            self._app_server.translate_message(message)
            self.model = self._app_server.model or self.model
        elif message.type in _ITEM_EVENT_TYPES and message.item:
            self._handle_item(message.item, is_final=message.type == "item.completed")
        elif message.type in ("thread.started", "session.created"):
            emitter.fail_unfinished_turn()
            emitter.set_agent_session_id(message.thread_id or message.session_id)
            self._has_started_turn = False
            self._has_reported_usage = False
        elif message.type == "turn.started":
            emitter.fail_unfinished_turn()
            emitter.ensure_turn()
            self._items = ItemTranslator(emitter)
            self._has_started_turn = True
        elif message.type == "turn.completed":
            emitter.ensure_turn()
            if message.usage:
                self._add_usage(message.usage.to_usage())
            emitter.end_turn()
        elif message.type == "turn.failed":
            emitter.end_turn(extract_error_message(message.error), "turn_failed")
        elif message.type == "error":
            emitter.emit_warning("agent_error", extract_error_message(message.message))
        elif message.record_type:
            emitter.report_unsupported_format(UNSUPPORTED_SESSION_FORMAT)
        elif message.msg:
            emitter.report_unsupported_format(_LEGACY_EXEC_FORMAT)
        elif message.id is not None and message.error:
            emitter.emit_warning("call_failed", extract_error_message(message.error))
        else:
            emitter.count_skipped(message.type)

    def _add_usage(self, usage: Usage) -> None:
        """Count `usage`: the thread's total for a run's first turn, and its own for a later one."""
        emitter = self._emitter
        total = emitter.usage.cumulative + usage if self._has_reported_usage else usage
        emitter.usage.update_cumulative(total)
        self._has_reported_usage = True

    def _handle_item(self, item: Item, *, is_final: bool) -> None:
        if "error" in (item.type, item.item_type):
            self._emitter.emit_warning("agent_error", extract_error_message(item.message))
        elif self._has_started_turn and not self._emitter.is_turn_open:
            self._emitter.count_skipped("late item")
        else:
            self._items.translate_item(item, is_final=is_final)

    def _handle_eof(self) -> None:
        self._saved_session.close()
        super()._handle_eof()
