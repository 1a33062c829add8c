"""The turn writer, which produces a legal V6 turn. It performs no I/O: methods return events."""

from collections.abc import Iterable
from dataclasses import replace
from os import urandom
from typing import Final, Literal, Unpack

from .. import events
from .._shared.v6_fields import MAX_TITLE_LENGTH
from ..events import AgentContentStreamKind, AgentEvent
from ..foundation import (
    AGENT_PROTOCOL_CODE_MAX_LENGTH,
    AGENT_PROTOCOL_SUMMARY_MAX_LENGTH,
    AGENT_PROTOCOL_TEXT_MAX_LENGTH,
    AgentError,
    AgentErrorContext,
    AgentRequestId,
)
from ..items import AgentItemKind, AgentItemSnapshot, AgentItemStatus, FileChanges
from ..kit import AgentProtocolValidationError, fault, json_size, parse, to_dict
from ..requests import AgentActionApprovalSubject, AgentApprovalRequest, AgentRequest
from .order import RULES, StreamFault
from .sender import EVENT_CLASS_BY_PAYLOAD_TYPE, StreamOrderError, TurnSender
from .snapshots import (
    ChangeBatches,
    ItemFields,
    Step,
    WireSnapshot,
    build_plan,
    get_status_for_exit_code,
    get_stream_kind,
    merge_item_fields,
    split_file_changes,
)
from .text import Cuts, chunk_agent_canonical_text
from .turn_state import TurnState

type Payload = (
    events.AgentTurnStartedPayload
    | events.AgentTurnStateChangedPayload
    | events.AgentTurnCompletedPayload
    | events.AgentContentDeltaPayload
    | events.AgentPlanUpdatedPayload
    | events.AgentPlanProposedPayload
    | events.AgentDiffUpdatedPayload
    | events.AgentRequestOpenedPayload
    | events.AgentProgressUpdatedPayload
    | events.AgentArtifactReferencedPayload
    | events.AgentRuntimeWarningPayload
    | events.AgentRuntimeErrorPayload
    | events.AgentProviderDiagnosticPayload
)
type ActionKind = Literal["command", "file_change", "tool", "other"]

# The combined JSON size of an approval's prompt and description that always fits in an event.
_MAX_APPROVAL_BYTES: Final = 26_000
_MAX_BYTES_PER_CODE_UNIT: Final = 6  # The length of a JSON escape such as \u0000.
_MAX_ITEM_ID_PREFIX_LENGTH: Final = 100


class TurnWriter(TurnSender):
    """Builds a turn's events, with their session id, turn id and timestamp, and checks their order.

    Each method returns the events to send. A rejected call raises `StreamOrderError` or
    `AgentProtocolValidationError`, and leaves the writer unchanged. `is_open`, `open_items` and
    `request` describe the turn's current state, and `cuts` counts the truncated texts.
    """

    def start(self, message: str | None = None) -> list[AgentEvent]:
        """Start the turn, with an optional `message`."""
        cuts = Cuts()
        payload = events.AgentTurnStartedPayload(message=_fit_message(message, cuts))
        return self._emit_payload(payload, cuts)

    def complete(
        self,
        outcome: Literal["completed", "canceled", "expired"] = "completed",
        reason: str | None = None,
    ) -> list[AgentEvent]:
        """End the turn with `outcome`, and cancel its open items. For a failure, use `fail`."""
        cuts = Cuts()
        if reason:
            reason = cuts.fit("reason", reason, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)
        payload = events.AgentTurnCompletedPayload(outcome=outcome, reason=reason)
        return self._emit_payload(payload, cuts)

    def fail(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        context: AgentErrorContext | None = None,
    ) -> list[AgentEvent]:
        """End the turn with the error `code`, and cancel its open items.

        If `message` is blank, `code` is also the message.
        """
        cuts = Cuts()
        code = cuts.fit("code", code, AGENT_PROTOCOL_CODE_MAX_LENGTH)
        message = _fit_message(message, cuts) or code
        error = AgentError(code=code, message=message, retryable=retryable, context=context)
        payload = events.AgentTurnCompletedPayload(outcome="failed", error=error)
        return self._emit_payload(payload, cuts)

    def emit(self, payload: Payload) -> list[AgentEvent]:
        """Emit the event for `payload`, such as a diff or an artifact, without truncating it.

        Raise `TypeError` if `payload` is an item snapshot, or is not an event payload.
        """
        if type(payload) not in EVENT_CLASS_BY_PAYLOAD_TYPE:
            raise TypeError("payload must be an event payload; for an item, use start_item or item")
        if isinstance(payload, events.AgentRequestOpenedPayload) and self._must_queue_requests():
            return self.ask(payload.request)
        return self._emit_payload(payload, Cuts())

    def warn(self, code: str, message: str) -> list[AgentEvent]:
        """Emit a warning with `code` and `message`. It has no turn id if the turn is not open."""
        cuts = Cuts()
        code = cuts.fit("code", code, AGENT_PROTOCOL_CODE_MAX_LENGTH)
        payload = {"code": code, "message": _fit_message(message, cuts) or code}
        event = self._build_event(events.AgentRuntimeWarningEvent, payload)
        if not self.is_open:
            event = replace(event, turn_id=None)
        return self._commit_events([event], cuts)

    def progress(
        self,
        progress_id: str,
        phase: Literal["started", "updated", "completed"] = "updated",
        *,
        kind: Literal["task", "hook", "tool", "unknown"] = "task",
        title: str | None = None,
        message: str | None = None,
    ) -> list[AgentEvent]:
        """Report the `phase` of `progress_id`, a unit of work that has no item."""
        cuts = Cuts()
        payload: dict[str, object] = {"progressId": progress_id, "kind": kind, "phase": phase}
        if title is not None:
            payload["title"] = cuts.fit("title", title, MAX_TITLE_LENGTH)
        if message is not None:
            payload["message"] = _fit_message(message, cuts)
        event = self._build_from_wire(events.AgentProgressUpdatedEvent, payload)
        return self._commit_events([event], cuts)

    def plan(self, steps: Iterable[Step], explanation: str | None = None) -> list[AgentEvent]:
        """Replace the plan. Each of `steps` is a (text, status) pair, or a pending step's text."""
        cuts = Cuts()
        return self._emit_payload(build_plan(steps, explanation, cuts), cuts)

    def begin(
        self, kind: AgentItemKind, item_id: str, **fields: Unpack[ItemFields]
    ) -> list[AgentEvent]:
        """Start the item `item_id`. If it is already open, `fields` replace all of its fields."""
        snapshot = {"itemId": item_id, "itemKind": kind, "status": "in_progress"}
        return self._emit_snapshot(item_id, snapshot, fields)

    def update(self, item_id: str, **fields: Unpack[ItemFields]) -> list[AgentEvent]:
        """Merge `fields` into the open item `item_id`. Emit no event if nothing changes."""
        return self._emit_snapshot(item_id, to_dict(self._get_open_item(item_id)), fields)

    def text(
        self, item_id: str, text: str, kind: AgentContentStreamKind | None = None
    ) -> list[AgentEvent]:
        """Emit `text` of any length as deltas. The stream `kind` defaults to that of the item."""
        if item := self.open_items.get(item_id):
            item_kind: AgentItemKind = item.item_kind
        else:
            item_kind = self.finished_items.get(item_id, "assistant_message")
        stream_kind = kind or get_stream_kind(item_kind)
        return self._commit_events(self._build_deltas(item_id, text, stream_kind))

    def finish(
        self, item_id: str, status: AgentItemStatus | None = None, **fields: Unpack[ItemFields]
    ) -> list[AgentEvent]:
        """Merge `fields` into the open item `item_id`, and close it with `status`.

        The default status is `failed` if the item has a non-zero exit code, and else `completed`.
        """
        item = self._get_open_item(item_id)
        if status is None:
            details = item.details if item.item_kind == "command_execution" else None
            previous_exit_code = details.exit_code if details else None
            status = get_status_for_exit_code(fields.get("exit_code", previous_exit_code))
        cuts = Cuts()
        return self._commit_events(self._build_item_completion(item, status, fields, cuts), cuts)

    def message(self, text: str, *, item_id: str | None = None) -> list[AgentEvent]:
        """Emit a complete assistant message with `text`. The default `item_id` is random."""
        return self._emit_complete_item("assistant_message", item_id, "completed", {}, text)

    def command(
        self,
        summary: str,
        output: str = "",
        *,
        exit_code: int | None = None,
        working_path: str | None = None,
        duration_ms: int | None = None,
        item_id: str | None = None,
    ) -> list[AgentEvent]:
        """Emit the finished command `summary` and its `output`. A non-zero `exit_code` fails it."""
        fields = ItemFields(
            command=summary, working_path=working_path, exit_code=exit_code, duration_ms=duration_ms
        )
        status = get_status_for_exit_code(exit_code)
        return self._emit_complete_item("command_execution", item_id, status, fields, output)

    def file_changes(self, changes: FileChanges, *, item_id: str | None = None) -> list[AgentEvent]:
        """Emit finished `changes`, which may be in any order, in as many items as they require."""
        batches = split_file_changes(changes, self.cwd)
        cuts = Cuts()
        item_events = self._build_file_change_items(
            _ensure_item_id(item_id), batches, "completed", cuts, first_number=1
        )
        return self._commit_events(item_events, cuts)

    def item(
        self,
        snapshot: AgentItemSnapshot,
        text: str = "",
        kind: AgentContentStreamKind | None = None,
    ) -> list[AgentEvent]:
        """Emit an item's start, its `text` and its completion, from its final `snapshot`."""
        wire_snapshot = to_dict(parse(AgentItemSnapshot, snapshot))
        return self._commit_events(self._build_item_events(wire_snapshot, text, kind))

    def start_item(self, snapshot: AgentItemSnapshot) -> list[AgentEvent]:
        """Start an item with `snapshot`, which is emitted unchanged."""
        return self._commit_events([self._build_event(events.AgentItemStartedEvent, snapshot)])

    def update_item(self, snapshot: AgentItemSnapshot) -> list[AgentEvent]:
        """Replace an item's snapshot with `snapshot`, which is emitted unchanged."""
        return self._commit_events([self._build_event(events.AgentItemUpdatedEvent, snapshot)])

    def complete_item(self, snapshot: AgentItemSnapshot) -> list[AgentEvent]:
        """Close an item with its final `snapshot`, which is emitted unchanged."""
        return self._commit_events([self._build_event(events.AgentItemCompletedEvent, snapshot)])

    def ask(self, request: AgentRequest) -> list[AgentEvent]:
        """Open `request` and wait for it, or queue it if the turn is waiting for another."""
        request = parse(AgentRequest, request)
        request_events = self._build_request_events(request)
        if not self._must_queue_requests():
            return self._commit_events(request_events)
        if request.request_id in self._queue:
            raise StreamOrderError(StreamFault(0, "request-id-reused", RULES["request-id-reused"]))
        if violation := self._checker.peek(request_events[0]):
            raise StreamOrderError(violation)
        self._queue[request.request_id] = request
        return []

    def ask_approval(
        self,
        request_id: AgentRequestId,
        prompt: str,
        *,
        title: str,
        kind: ActionKind = "other",
        description: str | None = None,
    ) -> list[AgentEvent]:
        """Call `ask` with a request to approve the action `title`, truncating its texts to fit."""
        cuts = Cuts()
        request_events = self.ask(
            build_approval_request(request_id, prompt, title, kind, description, cuts)
        )
        self.cuts.update(cuts)
        return request_events

    def resume(self) -> list[AgentEvent]:
        """Mark the open request as resolved, and open the next queued request, if any."""
        batch = self._build_missing_wait()
        batch.append(self._wrap_payload(events.AgentTurnStateChangedPayload(state="running")))
        if self._queue:
            next_request = next(iter(self._queue.values()))
            batch += self._build_request_events(next_request)
        return self._commit_events(batch)

    def withdraw(self, request_id: AgentRequestId) -> list[AgentEvent]:
        """Cancel the request `request_id`, whether it is open or queued."""
        self._queue.pop(request_id, None)
        if self.request and self.request.request_id == request_id:
            return self.resume()
        return []

    def _emit_payload(self, payload: Payload, cuts: Cuts) -> list[AgentEvent]:
        """Emit the event for `payload`, after the events that would be illegal once it is sent."""
        event = self._wrap_payload(payload)
        batch: list[AgentEvent] = []
        if event.type == "turn.completed":
            batch += self._build_open_item_completions(cuts)
            batch += self._build_queued_requests_warning()
            batch += self._build_missing_wait()
        elif event.type == "turn.diff.updated" and self._checker.diffs_are_final:
            batch += self._build_open_item_completions(cuts)
        batch.append(event)
        return self._commit_events(batch, cuts)

    # Requests

    def _must_queue_requests(self) -> bool:
        return self.request is not None and self._get_turn_state() is not TurnState.BLOCKED

    def _build_request_events(self, request: AgentRequest) -> list[AgentEvent]:
        opened_event = self._wrap_payload(events.AgentRequestOpenedPayload(request=request))
        return [opened_event, self._build_wait_event(request)]

    def _build_wait_event(self, request: AgentRequest) -> AgentEvent:
        payload = events.AgentTurnStateChangedPayload(
            state="waiting_for_request", request_id=request.request_id
        )
        return self._wrap_payload(payload)

    def _build_missing_wait(self) -> list[AgentEvent]:
        """Build the `waiting_for_request` event if the turn is blocked, as a crash can leave it."""
        if self.request and self._get_turn_state() is TurnState.BLOCKED:
            return [self._build_wait_event(self.request)]
        return []

    def _build_queued_requests_warning(self) -> list[AgentEvent]:
        if not self._queue:
            return []
        message = f"The turn ended with requests that were never opened: {len(self._queue)}."
        payload = events.AgentRuntimeWarningPayload(code="unasked", message=message)
        return [self._wrap_payload(payload)]

    # Items

    def _get_open_item(self, item_id: str) -> AgentItemSnapshot:
        if item_id not in self.open_items:
            message = "names no open item; begin it first, and finish it once"
            raise AgentProtocolValidationError([fault(message, "itemId")])
        return self.open_items[item_id]

    def _emit_snapshot(
        self, item_id: str, snapshot: WireSnapshot, fields: ItemFields
    ) -> list[AgentEvent]:
        """Start or update `item_id` with `fields` merged into `snapshot`, if that changes it."""
        overflow_batches = self._extract_overflow_changes(fields)
        cuts = Cuts()
        merge_item_fields(snapshot, fields, self.cwd, cuts)
        previous = self.open_items.get(item_id)
        event_class = events.AgentItemUpdatedEvent if previous else events.AgentItemStartedEvent
        event = self._build_from_wire(event_class, snapshot)
        is_unchanged = previous is not None and event.payload == previous
        batch = [] if is_unchanged else self._commit_events([event], cuts)
        if overflow_batches is not None:
            self._more_changes[item_id] = overflow_batches
        return batch

    def _emit_complete_item(
        self,
        item_kind: AgentItemKind,
        item_id: str | None,
        status: AgentItemStatus,
        fields: ItemFields,
        text: str,
    ) -> list[AgentEvent]:
        snapshot = {"itemId": _ensure_item_id(item_id), "itemKind": item_kind, "status": status}
        cuts = Cuts()
        merge_item_fields(snapshot, fields, self.cwd, cuts)
        return self._commit_events(self._build_item_events(snapshot, text), cuts)

    def _extract_overflow_changes(self, fields: ItemFields) -> ChangeBatches | None:
        """Reduce `fields["changes"]` to the batch that fits in one item, and return the others.

        Return None if `fields` has no changes.
        """
        changes = fields.get("changes")
        if changes is None:
            return None
        batches = split_file_changes(changes, self.cwd)
        fields["changes"] = batches[0] if batches else {}
        return batches[1:]

    def _build_item_completion(
        self, item: AgentItemSnapshot, status: AgentItemStatus, fields: ItemFields, cuts: Cuts
    ) -> list[AgentEvent]:
        """Build the `item.completed` event of `item`, then the items for its overflow changes."""
        overflow_batches = self._extract_overflow_changes(fields)
        if overflow_batches is None:
            overflow_batches = self._more_changes.get(item.item_id)
        snapshot = to_dict(item)
        snapshot["status"] = status
        merge_item_fields(snapshot, fields, self.cwd, cuts)
        batch: list[AgentEvent] = [self._build_from_wire(events.AgentItemCompletedEvent, snapshot)]
        if overflow_batches:
            batch += self._build_file_change_items(
                item.item_id, overflow_batches, status, cuts, first_number=2
            )
        return batch

    def _build_open_item_completions(self, cuts: Cuts) -> list[AgentEvent]:
        """Build events that close every open item, as canceled unless it has a final status."""
        batch: list[AgentEvent] = []
        for item in self.open_items.values():
            status = item.status if item.status in ("completed", "failed") else "canceled"
            batch += self._build_item_completion(item, status, {}, cuts)
        return batch

    def _build_file_change_items(
        self,
        item_id: str,
        batches: ChangeBatches,
        status: AgentItemStatus,
        cuts: Cuts,
        *,
        first_number: int,
    ) -> list[AgentEvent]:
        """Build a complete item for each of `batches`, numbered from `first_number`.

        Item 1 has the id `item_id`, and the ids of the others end in `#2`, `#3` and so on.
        """
        item_events: list[AgentEvent] = []
        for number, changes in enumerate(batches, first_number):
            batch_id = (
                item_id if number == 1 else f"{item_id[:_MAX_ITEM_ID_PREFIX_LENGTH]}#{number}"
            )
            snapshot = {"itemId": batch_id, "itemKind": "file_change", "status": status}
            merge_item_fields(snapshot, {"changes": changes}, self.cwd, cuts)
            item_events += self._build_item_events(snapshot)
        return item_events

    def _build_item_events(
        self,
        final_snapshot: WireSnapshot,
        text: str = "",
        stream_kind: AgentContentStreamKind | None = None,
    ) -> list[AgentEvent]:
        initial_snapshot = final_snapshot | {"status": "in_progress"}
        stream_kind = stream_kind or get_stream_kind(final_snapshot["itemKind"])
        return [
            self._build_from_wire(events.AgentItemStartedEvent, initial_snapshot),
            *self._build_deltas(final_snapshot["itemId"], text, stream_kind),
            self._build_from_wire(events.AgentItemCompletedEvent, final_snapshot),
        ]

    def _build_deltas(
        self, item_id: str, text: str, stream_kind: AgentContentStreamKind
    ) -> list[AgentEvent]:
        if type(text) is not str:
            text = parse(str, text)
        return [
            self._build_event(
                events.AgentContentDeltaEvent,
                {"itemId": item_id, "streamKind": stream_kind, "delta": chunk},
            )
            for chunk in chunk_agent_canonical_text(text)
        ]


def build_approval_request(
    request_id: AgentRequestId,
    prompt: str,
    title: str,
    kind: ActionKind,
    description: str | None,
    cuts: Cuts,
) -> AgentApprovalRequest:
    """Build a request to approve an action that fits in an event. Count truncations in `cuts`."""
    prompt = cuts.fit("prompt", prompt, AGENT_PROTOCOL_TEXT_MAX_LENGTH)
    title = cuts.fit("title", title, MAX_TITLE_LENGTH)
    if description:
        # With every character escaped, both texts at maximum length would not fit in an event.
        remaining_units = (_MAX_APPROVAL_BYTES - json_size(prompt)) // _MAX_BYTES_PER_CODE_UNIT
        max_length = min(AGENT_PROTOCOL_SUMMARY_MAX_LENGTH, remaining_units)
        description = cuts.fit("description", description, max_length)
    subject = AgentActionApprovalSubject(kind=kind, title=title, description=description or None)
    return AgentApprovalRequest(request_id=request_id, prompt=prompt, subject=subject)


def _fit_message(message: str | None, cuts: Cuts) -> str | None:
    return message and cuts.fit("message", message, AGENT_PROTOCOL_TEXT_MAX_LENGTH)


def _ensure_item_id(item_id: str | None) -> str:
    """Return `item_id`, or a random id if it is None."""
    return f"item_{urandom(10).hex()}" if item_id is None else item_id
