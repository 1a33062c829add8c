"""Translates the JSON-RPC messages of `codex app-server`, with or without the client's side."""

from collections import OrderedDict
from dataclasses import replace
from typing import Final

from ..._shared.bounded_dict import put_bounded
from ...events import AgentContentStreamKind
from ...kit import JsonValue
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter
from ..json_helpers import as_object, as_text, get_text
from ..usage import Usage, compute_usage_delta
from .items import ItemTranslator, extract_error_message, is_tool_call, read_steps
from .messages import AppServerItem, AppServerParams, AppServerTurn, Message
from .server_requests import REQUEST_METHODS, RequestTranslator

# The deltas of a plan item are left out: Codex documents that its final text may differ from them.
_DELTA_STREAM_KINDS: Final[dict[str, AgentContentStreamKind | None]] = {
    "item/agentMessage/delta": None,
    "item/commandExecution/outputDelta": None,
    "item/reasoning/summaryTextDelta": "reasoning_summary",
    "item/reasoning/textDelta": "reasoning_text",
}
_WARNING_METHODS: Final = ("warning", "guardianWarning", "configWarning", "deprecationNotice")


class AppServerTranslator:
    """Translates the turns of one thread at a time, and the requests of every thread.

    The server also reports the threads of sub-agents, whose turns overlap those of their parent.
    """

    def __init__(self, emitter: EventEmitter) -> None:
        self.model: str | None = None  # The model that the latest setting named, if any.
        self._emitter = emitter
        self._items = ItemTranslator(emitter)
        self._requests = RequestTranslator(emitter, self._get_item_key)
        # By thread id. `_thread_cwds` has only the threads that the client has opened.
        self._thread_cwds: OrderedDict[str, str | None] = OrderedDict()
        self._usage_totals: OrderedDict[str | None, Usage] = OrderedDict()
        self._last_turn_id: str | None = None
        self._is_turn_running = False  # A request can open a V6 turn while this is false.

    def translate_message(self, message: Message) -> None:
        """Emit the events of `message`: a request, a notification or a successful response."""
        method = message.method
        params = message.params or AppServerParams()
        if not method:
            self._handle_response(message)
        elif method in REQUEST_METHODS:
            self._requests.add_request(method, message.id, params)
        elif method == "serverRequest/resolved":
            self._requests.withdraw_request(params.request_id)
        elif method == "rawResponseItem/completed" and params.item:
            self._requests.record_model_output(params.thread_id, params.item)
        elif method in ("item/started", "item/completed") and params.item:
            self._handle_item(params, params.item, is_final=method == "item/completed")
        elif method == "thread/tokenUsage/updated":
            self._handle_usage(params)
        elif method == "thread/started" and not _is_sub_agent_thread(params.thread):
            self._add_thread(params.thread)
        elif method == "turn/started":
            self._start_turn(params)
        elif self._is_own_thread(params):
            self._handle_thread_message(method, params)
        else:
            self._emitter.count_skipped("other thread")

    # Threads

    def _is_own_thread(self, params: AppServerParams) -> bool:
        return params.thread_id in (None, self._emitter.agent_session_id)

    def _handle_response(self, message: Message) -> None:
        result = as_object(message.result)
        # Only a call that opens a thread reports its model. Others, such as `thread/read`, do not.
        if "thread" in result and "model" in result:
            self.model = get_text(result, "model")
            self._add_thread(result["thread"], get_text(result, "cwd"))
        else:
            self._requests.handle_response(message.id, result)

    def _add_thread(self, thread: JsonValue, cwd: str | None = None) -> None:
        """Record a `thread` that the client has opened. `cwd` overrides the one that it stores."""
        thread_id = get_text(thread, "id")
        if thread_id:
            cwd = cwd or self._thread_cwds.get(thread_id) or get_text(thread, "cwd")
            put_bounded(self._thread_cwds, thread_id, cwd, MAX_BUFFERED_COUNT)
            self._select_thread(thread_id)

    def _select_thread(self, thread_id: str) -> None:
        """Follow `thread_id`, unless a turn is open or a driver has chosen the thread."""
        emitter = self._emitter
        if not (emitter.has_driver or emitter.is_turn_open):
            emitter.set_agent_session_id(thread_id)
            emitter.set_cwd(self._thread_cwds.get(thread_id))

    def _handle_thread_message(self, method: str, params: AppServerParams) -> None:
        emitter = self._emitter
        if method in _DELTA_STREAM_KINDS and self._is_in_running_turn(params):
            part_index = params.summary_index or params.content_index
            stream_kind = _DELTA_STREAM_KINDS[method]
            delta = as_text(params.delta)
            self._items.translate_delta(params.item_id, delta, stream_kind, part_index)
        elif method == "turn/completed" and params.turn and self._is_turn_running:
            self._end_turn(params.turn)
        elif method == "turn/plan/updated" and self._is_in_running_turn(params):
            emitter.emit_plan(read_steps(params.plan), params.explanation)
        elif method == "error":
            if params.will_retry:
                self._items.cancel_model_output()
            emitter.emit_warning("agent_error", _describe_error(params.error))
        elif method in _WARNING_METHODS:
            lines = map(as_text, (params.message, params.summary, params.details))
            emitter.emit_warning("notice", "\n".join(filter(None, lines)))
        elif method == "mcpServer/startupStatus/updated" and params.error:
            emitter.emit_warning("mcp_server_failed", as_text(params.error))
        elif method in ("turn/start", "model/rerouted", "thread/settings/updated"):
            settings_model = get_text(params.thread_settings, "model")
            self.model = params.model or params.to_model or settings_model
        else:
            emitter.count_skipped(method)

    # Turns

    def _is_in_running_turn(self, params: AppServerParams) -> bool:
        return self._is_turn_running and params.turn_id in (None, self._last_turn_id)

    def _start_turn(self, params: AppServerParams) -> None:
        emitter = self._emitter
        thread_id = params.thread_id
        if thread_id and (thread_id in self._thread_cwds or emitter.agent_session_id is None):
            self._select_thread(thread_id)
        if not self._is_own_thread(params):
            emitter.count_skipped("other thread")
            return
        if self._is_turn_running:
            emitter.fail_unfinished_turn()
        emitter.ensure_turn()
        self._items = ItemTranslator(emitter)
        self._last_turn_id = params.turn.id if params.turn else None
        self._is_turn_running = True

    def _end_turn(self, turn: AppServerTurn) -> None:
        emitter = self._emitter
        if turn.id != self._last_turn_id:
            emitter.count_skipped("end of another turn")
            return
        self._is_turn_running = False
        emitter.ensure_turn()
        emitter.usage.add(Usage(duration_ms=turn.duration_ms))
        if turn.status == "interrupted":
            emitter.mark_interrupted()
        if turn.status == "failed":
            emitter.end_turn(_describe_error(turn.error), "turn_failed")
        else:
            emitter.end_turn()

    def _handle_usage(self, params: AppServerParams) -> None:
        """Count the tokens that the last turn has added to its thread's total.

        A resumed or forked thread starts at an inherited total, which it may not have reported.
        """
        token_usage = params.token_usage
        if not (token_usage and token_usage.total):
            return
        total = token_usage.total.to_usage()
        previous_total = self._usage_totals.get(params.thread_id)
        put_bounded(self._usage_totals, params.thread_id, total, MAX_BUFFERED_COUNT)
        if not self._is_own_thread(params) or params.turn_id != self._last_turn_id:
            return
        if previous_total:
            self._emitter.usage.add(compute_usage_delta(previous_total, total))
        elif self._is_turn_running:
            self._emitter.usage.add(token_usage.last.to_usage() if token_usage.last else total)

    # Items

    def _get_item_key(self, thread_id: str | None, item_id: str) -> str:
        if thread_id in (None, self._emitter.agent_session_id):
            return self._items.get_item_key(item_id)
        return f"{thread_id}/{item_id}"

    def _handle_item(self, params: AppServerParams, item: AppServerItem, *, is_final: bool) -> None:
        emitter = self._emitter
        self._requests.record_item(params.thread_id, item, is_final=is_final)
        if not self._is_own_thread(params):
            self._handle_other_thread_item(params.thread_id, item, is_final=is_final)
        elif not self._is_in_running_turn(params):
            emitter.count_skipped("late item")
        elif not (item.type == "userMessage" and emitter.has_driver):
            self._items.translate_item(item, is_final=is_final)

    def _handle_other_thread_item(
        self, thread_id: str | None, item: AppServerItem, *, is_final: bool
    ) -> None:
        """Emit a sub-agent's `item` once it is final, since it may outlive the open turn."""
        emitter = self._emitter
        is_sub_agent = thread_id not in self._thread_cwds
        if not (is_final and emitter.is_turn_open):
            emitter.count_skipped("other thread")
        elif item.type == "agentMessage":
            emitter.emit_sub_agent_text(thread_id, item.text)
        elif is_sub_agent and self._is_turn_running and is_tool_call(item):
            self._items.translate_item(replace(item, id=f"{thread_id}/{item.id}"), is_final=True)
        else:
            emitter.count_skipped("other thread")


def _is_sub_agent_thread(thread: JsonValue) -> bool:
    source = as_object(as_object(thread).get("source"))
    return "subAgent" in source or get_text(thread, "parentThreadId") is not None


def _describe_error(error: JsonValue) -> str:
    lines = (extract_error_message(error), get_text(error, "additionalDetails"))
    return "\n".join(filter(None, lines))
