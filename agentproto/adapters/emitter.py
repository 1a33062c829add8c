"""Emits the events of one V6 session in a valid order, whatever the order of the agent's messages.

Each format's adapter translates messages into calls on an `EventEmitter`. The emitter starts turns
on demand, maps the agent's ids to V6 ids, and delegates building the events to a `TurnWriter`.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from functools import partial
from typing import Final, Literal, NamedTuple, Unpack

from ..events import AgentContentStreamKind, AgentEvent
from ..foundation import (
    AGENT_PROTOCOL_SUMMARY_MAX_LENGTH,
    AgentItemId,
    AgentProviderRefs,
    AgentRequestId,
    AgentSessionId,
    AgentTurnId,
)
from ..items import AgentItemKind, AgentItemSnapshot, AgentItemStatus
from ..kit import JsonValue, parse, safe_parse, to_dict
from ..kit.internal import count_utf16_units
from ..streams import ItemFields, TurnWriter
from ..streams.lines import Line
from ..streams.snapshots import Step, get_status_for_exit_code
from .context import AdapterContext
from .json_helpers import parse_timestamp
from .redacting_writer import AdapterWriter, RedactingWriter
from .request_table import PendingRequest, RequestState, RequestTable
from .usage_tracking import UsageTracker

# The agent's id for an item, or the emitter's sequence number for an item that has no id.
type ItemKey = str | int
type ProgressPhase = Literal["started", "updated", "completed"]
type _DeferredWrite = Callable[[TurnWriter], list[AgentEvent]]

# The size limit of each collection that an agent's output could otherwise grow without bound.
MAX_BUFFERED_COUNT: Final = 1000
# Leaves space for a number within an id's limit, even if each character is a surrogate pair.
_MAX_TURN_PREFIX_LENGTH: Final = 120
_GENERATED_ID_PREFIX: Final = "item_"
_INVALID_TIMESTAMP_WARNING: Final = (
    "A record's timestamp is not an ISO 8601 time with a UTC offset. "
    "Its events have the previous record's time, or the current time if there is none."
)


class TurnOutcome(Enum):
    """How a turn ends. The first outcome that is decided stands."""

    UNDECIDED = auto()
    CANCELED = auto()
    EXPIRED = auto()
    FAILED = auto()
    COMPLETED = auto()


class _ExpectedTurn(NamedTuple):
    """The id and the prompt of a turn that a host has requested."""

    turn_id: AgentTurnId
    prompt_text: str


@dataclass(slots=True, repr=False)
class _OpenItem:
    """An open item, with the kind and the fields that were last passed to `upsert_item`."""

    item_id: str
    kind: AgentItemKind
    fields: ItemFields
    is_denied: bool = False


class EventEmitter:
    """Appends the events of one V6 session to `context.events`.

    A turn starts with the first event that needs one. Items are addressed by `ItemKey`. If
    `has_fixed_id` is true, the events keep `session_id` when the agent reports its own id.
    """

    def __init__(
        self, context: AdapterContext, session_id: str, *, has_fixed_id: bool = False
    ) -> None:
        self._context = context
        self.truncation_counts = context.truncation_counts
        self.count_skipped = context.count_skipped
        # Appends the events that the turn's writer returns to the output queue.
        self.emit: Callable[[Iterable[AgentEvent]], None] = context.events.extend

        # Callbacks, which run whichever code path causes the change.
        self.turn_start_listeners: list[Callable[[], None]] = []
        # These run before the last event of a turn that does not complete.
        self.turn_abort_listeners: list[Callable[[], None]] = []
        self.turn_end_listeners: list[Callable[[TurnOutcome], None]] = []
        self.withdrawal_listeners: list[Callable[[PendingRequest], None]] = []

        # The state of the session.
        self.session_id = parse(AgentSessionId, session_id)
        self.has_fixed_id = has_fixed_id
        self.has_driver = False  # If so, the driver reports the prompts, and echoes are skipped.
        self.agent_session_id: str | None = None
        self._agent_cwd: str | None = None
        self._allows_events_between_turns = True
        self.record_timestamp: datetime | None = None  # Set only in a saved log.
        self._clock = context.clock
        self._has_warned_of_timestamp = False
        self.usage = UsageTracker(context.usage)
        self._turn_count = 0
        self._item_count = 0

        # What the next turn will start with.
        self._expected_turn: _ExpectedTurn | None = None
        self._deferred_warnings: list[_DeferredWrite] = []
        self._deferred_progress: list[_DeferredWrite] = []

        # The state of the open turn.
        self.is_turn_open = False
        self._outcome = TurnOutcome.UNDECIDED
        self.is_request_only_turn = False  # Such a turn ends when its requests are closed.
        self._open_items: dict[ItemKey | None, _OpenItem] = {}
        self.requests = RequestTable()  # Only this class changes it.
        self._writer = self._create_writer()

    @property
    def open_turn_id(self) -> AgentTurnId | None:
        """The id of the open turn, or None."""
        return self._writer.turn_id if self.is_turn_open else None

    @property
    def is_interrupted(self) -> bool:
        """Whether the open turn will end as canceled or expired."""
        return self._outcome is not TurnOutcome.UNDECIDED

    @property
    def is_waiting(self) -> bool:
        """Whether the turn is waiting for an answer, and so stays open when the output ends."""
        return bool(self.requests) and not self.is_interrupted

    @property
    def cwd(self) -> str | None:
        """The session's directory: the adapter's own, or else the one that the agent reports."""
        return self._context.cwd or self._agent_cwd

    @property
    def current_line(self) -> Line:
        """The line that is being translated."""
        return self._context.current_line

    # The session

    def set_agent_session_id(self, agent_session_id: str | None) -> None:
        """Record `agent_session_id`, and use it as the session id from the next turn on."""
        if not agent_session_id or agent_session_id == self.agent_session_id:
            return
        self.agent_session_id = agent_session_id
        self.usage.reset_cumulative()
        # Another emitter may use such an id, and two with one id could emit overlapping turns.
        is_reserved = agent_session_id == self._context.first_session_id or "#" in agent_session_id
        if not (self.has_fixed_id or is_reserved) and safe_parse(AgentSessionId, agent_session_id):
            self.session_id = AgentSessionId(agent_session_id)

    def set_record_timestamp(self, raw_timestamp: JsonValue) -> None:
        """Use a saved record's `raw_timestamp` for the following events.

        If it is None or invalid, the previous one stays. Warn of the first that is invalid.
        """
        if timestamp := parse_timestamp(raw_timestamp):
            self.record_timestamp = timestamp
            self._clock = lambda: timestamp
            self._writer.clock = self._clock
        elif raw_timestamp is not None and not self._has_warned_of_timestamp:
            self._has_warned_of_timestamp = True
            self.emit_warning("unreadable_timestamp", _INVALID_TIMESTAMP_WARNING)

    def set_cwd(self, cwd: str | None) -> None:
        """Record the `cwd` that the agent reports."""
        self._agent_cwd = cwd
        self._writer.cwd = self.cwd

    def attach_driver(self) -> None:
        """Record that the session is live."""
        self.has_driver = True

    def fix_session_id(self, session_id: AgentSessionId) -> None:
        """Use `session_id` from the next turn on, whichever id the agent reports."""
        self.session_id = session_id
        self.has_fixed_id = True

    def allow_events_between_turns(self, is_allowed: bool) -> None:
        """Set whether a warning between turns is emitted at once, or deferred to the next turn."""
        self._allows_events_between_turns = is_allowed

    def redact(self, text: str) -> str:
        """Return `text` without secrets, for a request or a payload that the caller builds."""
        return self._context.redactor.redact(text)

    def fit_text(self, category: str, text: str, max_length: int) -> str:
        """Redact `text`, and truncate it to `max_length`, which is counted under `category`."""
        return self.truncation_counts.fit(category, self.redact(text), max_length)

    def close(self) -> None:
        """Handle the end of the output: fail an unfinished turn, and flush deferred warnings."""
        if not self.is_waiting:
            self.fail_unfinished_turn()
        for _ in range(len(self.requests) - 1):
            self.count_skipped("queued request")
        for _ in self._deferred_progress:
            self.count_skipped("progress outside a turn")
        self._deferred_progress.clear()
        if not self.is_turn_open and self._allows_events_between_turns:
            self._writer = self._create_writer()
            self._flush_deferred(self._deferred_warnings)

    # Turns

    def expect_turn(self, turn_id: AgentTurnId, prompt_text: str) -> None:
        """Give the next turn `turn_id`, and start it with the user message `prompt_text`."""
        self._expected_turn = _ExpectedTurn(turn_id, prompt_text)

    def ensure_turn(self) -> AdapterWriter:
        """Start a turn unless one is open, and return its writer."""
        if not self.is_turn_open:
            self._start_turn()
        return self._writer

    def ensure_request_turn(self) -> None:
        """Start a turn, unless one is open, that exists only because a request requires one."""
        if not self.is_turn_open:
            is_prompted = self._expected_turn is not None
            self._start_turn()
            self.is_request_only_turn = not is_prompted

    def mark_request_only_turn(self) -> None:
        """Make the open turn end when its requests are closed, although it has items."""
        self.is_request_only_turn = True

    def mark_interrupted(self, outcome: TurnOutcome = TurnOutcome.CANCELED) -> None:
        """Decide that the open turn, if any, ends with `outcome`: CANCELED or EXPIRED."""
        if self.is_turn_open and self._outcome is TurnOutcome.UNDECIDED:
            self._outcome = outcome

    def end_turn(self, reason: str | None = None, error_code: str | None = None) -> None:
        """End the turn, starting one first if none is open.

        An interrupted turn is canceled or expired. Any other turn fails if there is an
        `error_code`, and completes otherwise, in both cases with `reason`.
        """
        writer = self.ensure_turn()
        self.is_request_only_turn = False
        self._withdraw_in_order(self.requests.list_unresolved())
        if self.is_interrupted or error_code:
            for abort_listener in self.turn_abort_listeners:
                abort_listener()
        outcome = self._outcome
        if outcome is TurnOutcome.EXPIRED:
            self.emit(writer.complete("expired", "The turn passed its deadline."))
        elif outcome is TurnOutcome.CANCELED:
            self.emit(writer.complete("canceled", "The turn was interrupted."))
        elif error_code:
            outcome = TurnOutcome.FAILED
            self.emit(writer.fail(error_code, reason or "", retryable=error_code == "cut_off"))
        else:
            outcome = TurnOutcome.COMPLETED
            self.emit(writer.complete(reason=reason))
        self.is_turn_open = False
        self.usage.end_turn()
        self._outcome = TurnOutcome.UNDECIDED
        self._open_items.clear()
        for listener in self.turn_end_listeners:
            listener(outcome)

    def fail_unfinished_turn(self) -> None:
        """Fail the open turn, if any, because the agent never ended it."""
        if self.is_turn_open:
            self.end_turn("The agent's output stops before the turn has ended.", "cut_off")

    # Warnings, diagnostics and progress, none of which starts a turn

    def emit_warning(self, code: str, message: str) -> None:
        """Emit a warning with `code` and `message`, or defer it if it cannot be emitted yet."""
        has_session_id = self.agent_session_id is not None or self.has_fixed_id
        if self.is_turn_open or (has_session_id and self._allows_events_between_turns):
            self.emit(self._get_warning_writer().warn(code, message))
        elif len(self._deferred_warnings) < MAX_BUFFERED_COUNT:
            self._deferred_warnings.append(lambda writer: writer.warn(code, message))
        else:
            self.count_skipped("warning")

    def report_unsupported_format(self, format_name: str) -> None:
        """Warn, once, that the log is in the recognized but unsupported format `format_name`."""
        if not self._context.unsupported_format:
            self._context.set_unsupported_format(format_name)
            message = f"This is {format_name}: it is not read."
            self.emit(self._get_warning_writer().warn("unread_format", message))

    def emit_diagnostic(self, code: str, text: str) -> None:
        """Emit all of `text`, which is for the user but not from the model, as diagnostics."""
        self.emit(self._get_warning_writer().emit_diagnostics(code, text))

    def emit_progress(
        self,
        key: str | None,
        phase: ProgressPhase,
        kind: Literal["task", "hook", "tool"],
        title: str | None,
        message: str | None = None,
    ) -> None:
        """Emit the progress of the activity `key`. Outside a turn, defer it to the next turn."""
        progress_id = key if key and safe_parse(AgentItemId, key) else kind

        def write_progress(writer: TurnWriter) -> list[AgentEvent]:
            return writer.progress(progress_id, phase, kind=kind, title=title, message=message)

        if self.is_turn_open:
            self.emit(write_progress(self._writer))
        elif len(self._deferred_progress) < MAX_BUFFERED_COUNT:
            self._deferred_progress.append(write_progress)
        else:
            self.count_skipped("progress outside a turn")

    def emit_sub_agent_text(self, key: str | None, text: str) -> None:
        """Emit the `text` of sub-agent `key` as progress, so it is not mistaken for the answer."""
        if text.strip():
            self.emit_progress(key, "updated", "task", "Sub-agent", text)

    # Plans and items

    def emit_plan(self, steps: Iterable[Step], explanation: str | None = None) -> None:
        """Replace the turn's plan with `steps` and `explanation`."""
        self.emit(self.ensure_turn().plan(steps, explanation))

    def upsert_item(
        self, key: ItemKey | None, kind: AgentItemKind, **fields: Unpack[ItemFields]
    ) -> ItemKey:
        """Start the item `key`, or replace its `kind` and `fields` if it is open.

        Return the item's key, which is generated if `key` is None.
        """
        writer = self.ensure_turn()
        if key is None:
            key = self._item_count + 1
        item = self._open_items.get(key)
        if item and kind == item.kind and fields == item.fields:  # Most updates only add output.
            return key
        item_id = item.item_id if item else self._allocate_item_id(key)
        self.emit(writer.begin(kind, item_id, **fields))
        self._open_items[key] = _OpenItem(item_id, kind, fields, item.is_denied if item else False)
        self.is_request_only_turn = False
        command = fields.get("command")
        previous_command = item.fields.get("command") if item else None
        if command and command != previous_command and is_command_too_long(command):
            self.append_text(key, f"{command}\n", "unknown")
        return key

    def is_item_open(self, key: ItemKey | None) -> bool:
        """Return whether the item `key` has started and has not finished."""
        return key in self._open_items

    def get_item_kind(self, key: ItemKey) -> AgentItemKind:
        """Return the kind of the open item `key`."""
        return self._open_items[key].kind

    def append_text(
        self, key: ItemKey, text: str, stream_kind: AgentContentStreamKind | None = None
    ) -> None:
        """Append `text` to the item `key`, if it is open. `stream_kind` overrides its default."""
        if text and key in self._open_items:
            self.emit(self._writer.text(self._open_items[key].item_id, text, stream_kind))

    def append_summary(self, key: ItemKey, line: str) -> None:
        """Add `line` to the summary of the item `key`, if it is open."""
        if item := self._open_items.get(key):
            previous_summary = self._writer.open_items[item.item_id].summary or ""
            self.emit(self._writer.update(item.item_id, summary=f"{previous_summary}\n{line}"))

    def mark_truncated(self, key: ItemKey, notice: str | None) -> None:
        """Mark the output of the open item `key` as truncated, unless `notice` is None."""
        if not notice or key not in self._open_items:
            return
        self.append_summary(key, notice)
        snapshot = self._writer.open_items[self._open_items[key].item_id]
        if snapshot.item_kind == "command_execution" and snapshot.details:
            details = replace(snapshot.details, truncated=True)
            self.emit(self._writer.update_item(replace(snapshot, details=details)))

    def mark_denied(self, key: ItemKey | None) -> None:
        """Record that permission was denied for the tool call `key`, if its item is open."""
        if key in self._open_items:
            self._open_items[key].is_denied = True

    def is_denied(self, key: ItemKey) -> bool:
        """Return whether permission was denied for the open tool call `key`."""
        return key in self._open_items and self._open_items[key].is_denied

    def finish_item(
        self, key: ItemKey, status: AgentItemStatus = "completed", **fields: Unpack[ItemFields]
    ) -> None:
        """Close the item `key` with `status` and `fields`, if it is open, and close its requests.

        An item that was denied or has a non-zero exit code fails instead of completing. A failure
        in an interrupted turn is reported as a cancellation.
        """
        if self.requests and key in self._open_items:
            unresolved = self.requests.list_unresolved()
            self._withdraw_in_order([pending for pending in unresolved if pending.item_key == key])
        item = self._open_items.get(key)  # Closing its requests may have ended the turn.
        if item is None:
            return
        if status == "completed":
            exit_code = fields.get("exit_code")
            status = "failed" if item.is_denied else get_status_for_exit_code(exit_code)
        if status == "failed" and self.is_interrupted:
            status = "canceled"
        self.emit(self._writer.finish(item.item_id, status, **fields))
        del self._open_items[key]

    def emit_text_item(
        self, kind: AgentItemKind, text: str, status: AgentItemStatus = "completed"
    ) -> ItemKey:
        """Emit a finished item of `kind` that has only `text`, and return its generated key."""
        writer = self.ensure_turn()
        key = self._item_count + 1
        self.emit(writer.emit_text_item(kind, self._allocate_item_id(key), status, text))
        self.is_request_only_turn = False
        return key

    def retract_item(self, key: ItemKey) -> None:
        """Cancel the item `key` of this turn. If `key` was generated, it may have finished."""
        item_id = f"{_GENERATED_ID_PREFIX}{key}"
        finished_kind = self._writer.finished_items.get(item_id)
        if finished_kind:
            snapshot = {"itemId": item_id, "itemKind": finished_kind, "status": "canceled"}
            self.emit(self._writer.complete_item(parse(AgentItemSnapshot, snapshot)))
        self.finish_item(key, "canceled")

    # Requests

    def allocate_request_id(self, *hash_inputs: object) -> AgentRequestId:
        """Return a new request id, which depends on `hash_inputs`."""
        return self._context.allocate_request_id(hash_inputs)

    def add_request(self, pending: PendingRequest) -> None:
        """Open the request `pending`, or queue it if another request is open."""
        if len(self.requests) >= MAX_BUFFERED_COUNT:
            self.count_skipped("request")
            return
        self.requests.add(pending)
        self._advance_requests()

    def resolve_request(self, pending: PendingRequest, *, is_denied: bool = False) -> None:
        """Record that `pending` was answered, and that its tool call was denied if `is_denied`."""
        self.requests.set_state(pending, RequestState.RESOLVED)
        if is_denied:
            self.mark_denied(pending.item_key)
        self._advance_requests()

    def withdraw_request(self, pending: PendingRequest) -> None:
        """Close `pending`, which needs no answer any more. If it is queued, it never opens."""
        is_queued = self.requests.get_state(pending) is RequestState.QUEUED
        self._withdraw_in_order([pending])
        if is_queued:
            self.requests.remove(pending)

    def withdraw_all_requests(self) -> None:
        """Close every unresolved request. No queued one opens."""
        for pending in reversed(self.requests.list_unresolved()):
            self.withdraw_request(pending)

    # Private methods

    def _withdraw_in_order(self, requests: list[PendingRequest]) -> None:
        """Mark `requests` as withdrawn. A log that lacks their answers still shows each of them."""
        for pending in requests:
            self.requests.set_state(pending, RequestState.WITHDRAWN)
            if self.has_driver:
                self.requests.retain_withdrawn(pending)
            for listener in self.withdrawal_listeners:
                listener(pending)
        if requests:
            self._advance_requests()

    def _advance_requests(self) -> None:
        """Open and close requests in the order of the table, until one waits for an answer."""
        while pending := self.requests.first:
            if self._writer.request is None:
                self._open_request(pending)
            if self.requests.get_state(pending) is RequestState.OPEN:
                return
            self.requests.remove(pending)
            self.emit(self._writer.resume())
        if self.is_request_only_turn:
            self.end_turn()

    def _open_request(self, pending: PendingRequest) -> None:
        opened_event, waiting_event = self.ensure_turn().ask(pending.request)
        if item := self._open_items.get(pending.item_key):
            opened_event = _link_to_item(opened_event, item.item_id)
        self.emit([opened_event, waiting_event])
        if self.requests.get_state(pending) is RequestState.QUEUED:
            self.requests.set_state(pending, RequestState.OPEN)

    def _start_turn(self) -> None:
        self._writer = self._create_writer()
        self._turn_count += 1
        self.emit(self._writer.start())
        self.is_turn_open = True
        self.usage.start_turn()
        self._flush_deferred(self._deferred_warnings)
        self._flush_deferred(self._deferred_progress)
        expected_turn = self._expected_turn
        self._expected_turn = None
        if expected_turn:
            self.emit_text_item("user_message", expected_turn.prompt_text)
        for listener in self.turn_start_listeners:
            listener()

    def _flush_deferred(self, deferred_writes: list[_DeferredWrite]) -> None:
        for write in deferred_writes:
            self.emit(write(self._writer))
        deferred_writes.clear()

    def _get_warning_writer(self) -> AdapterWriter:
        """Return the open turn's writer, or a temporary one for an event outside any turn."""
        return self._writer if self.is_turn_open else self._create_writer()

    def _create_writer(self) -> AdapterWriter:
        provider_refs = None
        if self.agent_session_id not in (None, self.session_id):
            result = safe_parse(AgentProviderRefs, {"conversationId": self.agent_session_id})
            provider_refs = result.data if result else None
        redactor = self._context.redactor
        writer_factory: Callable[..., AdapterWriter] = AdapterWriter
        if redactor.has_secrets:  # Redaction adds several calls to each event.
            writer_factory = partial(RedactingWriter, redactor=redactor)
        return writer_factory(
            self.session_id,
            self._get_next_turn_id(),
            provider_refs=provider_refs,
            clock=self._clock,
            cwd=self.cwd,
            cuts=self.truncation_counts,
        )

    def _get_next_turn_id(self) -> AgentTurnId:
        if self._expected_turn:
            return self._expected_turn.turn_id
        first_turn_id = self._context.first_turn_id
        if first_turn_id and self._turn_count == 0:
            return AgentTurnId(first_turn_id)
        prefix = (first_turn_id or "turn")[:_MAX_TURN_PREFIX_LENGTH]
        return AgentTurnId(f"{prefix}_{self._turn_count + 1}")

    def _allocate_item_id(self, key: ItemKey) -> str:
        """Return `key` if it is a valid V6 id that is unused in this turn, or a generated id."""
        self._item_count += 1
        if isinstance(key, str) and not key.startswith(_GENERATED_ID_PREFIX):
            is_unused = key not in self._writer.finished_items
            if is_unused and safe_parse(AgentItemId, key):
                return key
        return f"{_GENERATED_ID_PREFIX}{self._item_count}"


def is_command_too_long(command: str) -> bool:
    """Return whether `command` exceeds the limit of an item's details, and so goes in its text."""
    return count_utf16_units(command) > AGENT_PROTOCOL_SUMMARY_MAX_LENGTH


def _link_to_item(event: AgentEvent, item_id: str) -> AgentEvent:
    """Put `item_id` in the provider refs of `event`, since a V6 request has no field for it."""
    refs = to_dict(event.provider_refs) if event.provider_refs else {}
    return replace(event, provider_refs=parse(AgentProviderRefs, refs | {"itemId": item_id}))
