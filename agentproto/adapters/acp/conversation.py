"""Translates the updates and requests of one ACP session."""

from collections import deque
from dataclasses import replace
from enum import Enum, auto
from typing import Final

from ...events import AgentPlanStep
from ...foundation import AGENT_PROTOCOL_TEXT_MAX_LENGTH
from ...items import AgentItemKind, AgentItemStatus
from ...kit import AgentProtocolValidationError, JsonValue, fault, parse
from ...requests import AgentRequestResolution
from ..emitter import MAX_BUFFERED_COUNT, EventEmitter, ItemKey
from ..forms import FormAnswers, add_form_request, build_elicitation_result
from ..json_helpers import (
    as_array,
    as_object,
    as_text,
    build_rpc_response,
    get_step_status,
    get_text,
    join_text_blocks,
)
from ..requests import add_approval_request, get_decision
from ..usage import Usage
from .actions import build_action
from .messages import Params, PermissionOption, TokenUsage, Update
from .programs import Program
from .tool_calls import ToolCall

_CHUNK_ITEM_KINDS: Final[dict[str, AgentItemKind]] = {
    "agent_message_chunk": "assistant_message",
    "agent_thought_chunk": "reasoning",
    "user_message_chunk": "user_message",
}
_FINAL_STATUSES: Final[dict[str | None, AgentItemStatus]] = {
    "completed": "completed",
    "failed": "failed",
    "cancelled": "canceled",
    "error": "failed",
}
# A V6 decision applies to one call, so the `*_always` options are never selected.
_OPTION_KINDS_BY_DECISION: Final[dict[str | None, str]] = {
    "approved": "allow_once",
    "denied": "reject_once",
}
_DENIAL_OPTION_KINDS: Final = ("reject_once", "reject_always")
_MAX_FINISHED_KEY_COUNT: Final = 256


class _TurnKind(Enum):
    """The origin of the updates of the open turn, or of the next turn if none is open."""

    ORDINARY = auto()
    REPLAYED = auto()  # The history of a loaded session.
    LATE = auto()  # Only the end of the previous turn's message.


class Conversation:
    """Splits one ACP session into turns, even if the log lacks the client's prompts."""

    def __init__(self, emitter: EventEmitter) -> None:
        self.emitter = emitter
        self._is_live = False  # While false, updates may be the history of a loaded session.
        self._has_prompts = False
        self.open_calls: dict[str, ToolCall] = {}  # By tool call id.
        # The keys of recently finished items, whose late updates are skipped.
        self._finished_keys: deque[str] = deque(maxlen=_MAX_FINISHED_KEY_COUNT)
        # A tool call after the end of a turn is either a late update, or the start of a turn whose
        # prompt is not in the log. While this is a list, such calls wait in it.
        self._deferred_updates: list[Update] | None = None
        # The last message before the response to a prompt. Some agents send its end after that.
        self._ended_message_id: str | None = None
        self._reset_turn_state()
        emitter.turn_end_listeners.append(lambda outcome: self._reset_turn_state())

    def _reset_turn_state(self) -> None:
        self._finished_keys += self.open_calls
        self.open_calls = {}
        self.prompt_id: int | str | None = None  # The JSON-RPC id of the turn's `session/prompt`.
        self._turn_kind = _TurnKind.ORDINARY
        # The message or thought that chunks are appended to, and its (kind, message id).
        self._text_item_key: ItemKey = 0
        self._text_item_source: tuple[str, str | None] | None = None
        self._last_message_id: str | None = None
        self._late_item_keys: list[ItemKey] = []  # The end of the previous turn's message.
        self._markdown_plan_keys: dict[str | None, ItemKey] = {}  # By plan id.
        self._step_list_plan_id: str | None = None  # V6 has one step list: the latest plan's.

    @property
    def is_replaying(self) -> bool:
        """Whether the updates are the history of a loaded session."""
        return self._turn_kind is _TurnKind.REPLAYED

    @property
    def awaits_response(self) -> bool:
        """Whether a turn is open that the response to a prompt is expected to end."""
        return self.emitter.is_turn_open and self._turn_kind is not _TurnKind.LATE

    def handle_prompt(self, prompt_id: int | str | None, content: JsonValue) -> None:
        """Start a turn with `content`, the client's prompt in the request `prompt_id`."""
        self.close_open_turn()
        self._is_live = True
        self._has_prompts = True
        self._turn_kind = _TurnKind.ORDINARY
        self.prompt_id = prompt_id
        text = join_text_blocks(content, self.emitter.count_skipped)
        self.emitter.emit_text_item("user_message", text)

    def mark_live(self) -> None:
        """Record that the following updates are not the history of a loaded session."""
        self._is_live = True

    def expect_prompts(self) -> None:
        """Record that every prompt will be reported, so that no turn's start need be guessed."""
        self._is_live = True
        self._has_prompts = True

    def start_prompted_turn(self, prompt_id: str) -> None:
        """Start the turn of the request `prompt_id`, whose content the emitter already has."""
        self.emitter.ensure_turn()
        self.prompt_id = prompt_id

    def start_replay(self) -> None:
        """Treat the following updates as the history of a loaded session."""
        self.close_open_turn()
        self._is_live = False
        self._turn_kind = _TurnKind.REPLAYED
        self._ended_message_id = None

    def handle_agent_response(self) -> None:
        """End a replay or a login, each of which lasts until the agent responds to its call."""
        if self.is_replaying or self.emitter.is_request_only_turn:
            self.close_open_turn()
            self._is_live = True
            self._turn_kind = _TurnKind.ORDINARY

    def handle_update(self, update: Update, sub_agent_id: str | None = None) -> None:
        """Emit the events of `update`, from this session or from its sub-agent `sub_agent_id`."""
        emitter = self.emitter
        update_type = update.session_update
        if sub_agent_id and not emitter.is_turn_open:
            emitter.count_skipped("sub-agent outside a turn")
        elif update_type in ("tool_call", "tool_call_update"):
            self._handle_tool_call(update)
        elif update_type in _CHUNK_ITEM_KINDS and sub_agent_id:
            text = join_text_blocks((update.content,), emitter.count_skipped)
            emitter.emit_sub_agent_text(sub_agent_id, text)
        elif update_type in _CHUNK_ITEM_KINDS:
            self._handle_chunk(_CHUNK_ITEM_KINDS[update_type], update)
        elif update_type in ("plan", "plan_update") and not sub_agent_id:
            self._handle_plan(update)
        elif update_type == "plan_removed":
            self._remove_plan(update.plan_id)
        elif update_type == "notice":
            emitter.emit_warning("notice", f"{update.title or ''}\n{update.description or ''}")
        elif update_type == "usage_update" and update.cost and update.cost.amount_usd is not None:
            emitter.usage.update_cumulative(Usage(cost_usd=update.cost.amount_usd))
        elif update_type == "token_usage" and update.usage:
            emitter.usage.add(update.usage.to_usage())
        elif update_type == "compaction_update" and emitter.is_turn_open:
            final_status = _FINAL_STATUSES.get(update.status)
            self._update_activity(update.compaction_id, "context_compaction", final_status)
        elif update_type == "subagent_update" and update.session_id and emitter.is_turn_open:
            self._handle_sub_agent_update(update.session_id, update)
        else:
            emitter.count_skipped(update_type)

    def handle_permission_request(
        self, rpc_id: int | str, params: Params, program: Program
    ) -> None:
        """Add an approval for the `session/request_permission` request `rpc_id` of `program`."""
        self._ensure_turn()
        self._finish_text_item()
        update = params.tool_call or Update()
        call = self._upsert_call(update, is_announcement=True)

        def build_reply(resolution: AgentRequestResolution, _reason: str | None) -> JsonValue:
            outcome = _build_permission_outcome(params.options, resolution)
            return build_rpc_response(rpc_id, {"outcome": outcome})

        add_approval_request(
            self.emitter,
            rpc_id,
            call.call_id,
            build_reply,
            action=build_action(call, update, program),
            item_kind=call.item_kind,
            title=call.display_text,
            description_lines=call.build_description_lines(update),
            denial_option_ids=[
                option.option_id for option in params.options if option.kind in _DENIAL_OPTION_KINDS
            ],
        )

    def handle_elicitation(self, rpc_id: int | str, params: Params) -> None:
        """Add the `elicitation/create` request `rpc_id`, to fill in a form or to open a URL."""
        emitter = self.emitter
        # A request outside any session, such as a login, gets a turn only because V6 requires one.
        if params.session_id is None:
            emitter.ensure_request_turn()
        self._ensure_turn()

        def build_reply(answers: FormAnswers, _reason: str | None) -> JsonValue:
            return build_rpc_response(rpc_id, build_elicitation_result(answers))

        prompt = f"{as_text(params.message)}\n{params.url or ''}"
        form = params.requested_schema
        add_form_request(emitter, rpc_id, params.tool_call_id, prompt, form, build_reply)

    def end_turn(
        self, reason: str, tokens: TokenUsage | None = None, error_code: str | None = None
    ) -> None:
        """End the turn with the response to its prompt.

        `reason` is ACP's stop reason, or the error message if there is an `error_code`.
        """
        emitter = self.emitter
        if (
            self._turn_kind is _TurnKind.LATE
            and reason == "end_turn"
            and not self._deferred_updates
        ):
            # The text was this turn's answer, from an agent that repeats its message ids.
            self._turn_kind = _TurnKind.ORDINARY
        self._ensure_turn()
        self._ended_message_id = self._last_message_id
        if reason == "cancelled":
            emitter.mark_interrupted()
        self._close_open_items()
        if tokens:  # These counts include those that the turn's updates reported.
            emitter.usage.set_turn(replace(tokens.to_usage(), cost_usd=emitter.usage.turn.cost_usd))
        may_have_late_updates = emitter.is_interrupted or self._has_prompts
        emitter.end_turn(None if reason == "end_turn" else reason, error_code)
        self._is_live = True
        self._deferred_updates = [] if may_have_late_updates else None

    def close_open_turn(self) -> None:
        """End the open turn, if any, without a response that gives its outcome."""
        emitter = self.emitter
        for update in self._deferred_updates or ():
            emitter.count_skipped(f"late {update.session_update}")
        self._deferred_updates = None
        if not emitter.is_turn_open:
            return
        if emitter.is_request_only_turn:
            emitter.end_turn()
        elif self._turn_kind is _TurnKind.LATE:
            self._close_open_items()
            emitter.end_turn("The agent wrote this after it had ended the previous turn.")
        elif self.is_replaying:
            self._close_open_items()
            emitter.end_turn("Replayed from the session's history.")
        elif self._has_prompts and self.prompt_id is None:
            self._close_open_items()
            emitter.end_turn("The agent wrote this outside any prompt.")
        else:
            self._close_open_items(text_status="canceled")
            emitter.fail_unfinished_turn()

    def _ensure_turn(self) -> None:
        """Start a turn unless one is open, ending a late one first, and add any deferred calls."""
        deferred_updates = self._deferred_updates or ()
        self._deferred_updates = None
        if self._turn_kind is _TurnKind.LATE:
            self.close_open_turn()
        self.emitter.ensure_turn()
        for update in deferred_updates:
            self._handle_tool_call(update)

    def _close_open_items(self, text_status: AgentItemStatus = "completed") -> None:
        self._finish_text_item("canceled" if self.emitter.is_interrupted else text_status)
        for call in self.open_calls.values():
            call.finish("canceled")

    def _handle_plan(self, update: Update) -> None:
        emitter = self.emitter
        self._ensure_turn()
        plan_id = get_text(update.plan, "planId")
        entries = as_object(update.plan).get("entries", update.entries)
        if entries is None:
            markdown = get_text(update.plan, "content") or ""
            self._markdown_plan_keys[plan_id] = emitter.emit_text_item("plan", markdown)
            return
        self._step_list_plan_id = plan_id
        steps = (
            _build_plan_step(number, entry, emitter)
            for number, entry in enumerate(as_array(entries), 1)
        )
        emitter.emit_plan(steps)

    def _remove_plan(self, plan_id: str | None) -> None:
        if plan_id in self._markdown_plan_keys:
            self.emitter.retract_item(self._markdown_plan_keys.pop(plan_id))
        elif plan_id and plan_id == self._step_list_plan_id:
            self._handle_plan(Update(entries=()))
        else:
            self.emitter.count_skipped("plan_removed")

    def _handle_sub_agent_update(self, sub_agent_id: str, update: Update) -> None:
        final_status = None
        if get_text(update.state, "state") == "idle":
            final_status = _FINAL_STATUSES.get(get_text(update.state, "stopReason"), "completed")
        action = update.description or update.title
        self._update_activity(sub_agent_id, "collaboration_tool_call", final_status, action)

    def _update_activity(
        self,
        key: str,
        kind: AgentItemKind,
        final_status: AgentItemStatus | None,
        action: str | None = None,
    ) -> None:
        """Start or finish the item `key`, for which the agent reports only states, maybe twice."""
        if not self.emitter.is_item_open(key):
            if final_status and key in self._finished_keys:
                return
            self.emitter.upsert_item(key, kind, action=action)
        if final_status:
            self.emitter.finish_item(key, final_status)
            self._finished_keys.append(key)

    def _handle_chunk(self, kind: AgentItemKind, update: Update) -> None:
        emitter = self.emitter
        if kind == "user_message" and self.prompt_id is not None:  # An echo of the prompt.
            emitter.count_skipped(update.session_update)
            return
        text = join_text_blocks((update.content,), emitter.count_skipped)
        if not text:
            return
        if (kind, update.message_id) != self._text_item_source:
            self._start_text_item(kind, update.message_id)
        emitter.append_text(self._text_item_key, text)

    def _start_text_item(self, kind: AgentItemKind, message_id: str | None) -> None:
        emitter = self.emitter
        if kind == "user_message" and not self._is_live:  # Each replayed prompt starts a turn.
            if self.is_replaying:
                self.close_open_turn()
            self._turn_kind = _TurnKind.REPLAYED
        is_late = message_id is not None and message_id == self._ended_message_id
        if is_late and not self.awaits_response:
            self._turn_kind = _TurnKind.LATE
        else:
            self._ensure_turn()
        if message_id is not None and not is_late:
            self._retract_late_items()
        self._finish_text_item()
        self._text_item_key = emitter.upsert_item(None, kind)
        self._text_item_source = (kind, message_id)
        self._last_message_id = message_id
        if is_late:
            self._late_item_keys.append(self._text_item_key)

    def _retract_late_items(self) -> None:
        """Remove the end of the previous turn's message from the open turn's answer.

        Only a new message id shows that the agent does not use the same id in every turn.
        """
        for key in self._late_item_keys:
            self.emitter.retract_item(key)
        self._late_item_keys.clear()
        self._ended_message_id = None

    def _finish_text_item(self, status: AgentItemStatus = "completed") -> None:
        self.emitter.finish_item(self._text_item_key, status)
        self._text_item_source = None

    def _handle_tool_call(self, update: Update) -> None:
        call_id = update.tool_call_id
        is_initial_update = update.session_update == "tool_call"
        is_new = call_id not in self.open_calls
        if is_new:
            if not is_initial_update and call_id in self._finished_keys:
                self.emitter.count_skipped(f"late {update.session_update}")
                return
            deferred_updates = self._deferred_updates
            if deferred_updates is not None and len(deferred_updates) < MAX_BUFFERED_COUNT:
                deferred_updates.append(update)
                return
            self._ensure_turn()
            self._finish_text_item()
        final_status = _FINAL_STATUSES.get(update.status)
        has_run = final_status or (update.status == "in_progress" and not is_new)
        call = self._upsert_call(update, is_announcement=is_initial_update and not has_run)
        call.record_session_update(update)
        if final_status:
            call.finish(final_status)
            del self.open_calls[call_id]
            self._finished_keys.append(call_id)

    def _upsert_call(self, update: Update, *, is_announcement: bool) -> ToolCall:
        call_id = update.tool_call_id
        if call_id not in self.open_calls:
            self.open_calls[call_id] = ToolCall(self.emitter, call_id)
        call = self.open_calls[call_id]
        call.apply_update(update, is_announcement=is_announcement)
        return call


def _build_plan_step(number: int, entry: JsonValue, emitter: EventEmitter) -> AgentPlanStep:
    text = emitter.fit_text(
        "plan step", get_text(entry, "content") or "", AGENT_PROTOCOL_TEXT_MAX_LENGTH
    )
    step = {"stepId": f"step_{number}", "text": text, "status": get_step_status(entry)}
    priority = get_text(entry, "priority")
    if priority in ("low", "medium", "high"):
        step["priority"] = priority
    return parse(AgentPlanStep, step)


def _build_permission_outcome(
    options: tuple[PermissionOption, ...], resolution: AgentRequestResolution
) -> JsonValue:
    """Select the one of `options` that matches `resolution`, or else cancel the request.

    Raise `AgentProtocolValidationError` for an approval if there is no `allow_once` option.
    """
    decision = get_decision(resolution)
    expected_kind = _OPTION_KINDS_BY_DECISION.get(decision, "")
    for option in options:
        if option.kind == expected_kind:
            return {"outcome": "selected", "optionId": option.option_id}
    if decision == "approved":
        message = "the agent offers no allow_once option, to allow this action just once"
        raise AgentProtocolValidationError([fault(message, "decision")])
    return {"outcome": "cancelled"}
