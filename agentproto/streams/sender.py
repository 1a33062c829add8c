"""The base class of the turn writer, which builds events, checks them and records their effects.

Stored pickles depend on the attribute names in this module, including private ones.
"""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike, fspath
from typing import Any, Final, Self, get_args

from ..events import AgentEvent
from ..foundation import AgentProviderRefs, AgentSessionId, AgentTurnId
from ..items import AgentItemKind, AgentItemSnapshot
from ..kit import AgentProtocolValidationError, parse
from ..requests import AgentRequest
from .clock import Clock, get_timestamp
from .log import parse_log_events
from .order import StreamChecker, StreamFault
from .snapshots import ChangeBatches
from .text import Cuts
from .turn_state import OPEN_STATES, TurnState

EVENT_CLASS_BY_PAYLOAD_TYPE: Final[dict[object, Callable[..., AgentEvent]]] = {
    event_class.__annotations__["payload"]: event_class for event_class in get_args(AgentEvent)
}


class StreamOrderError(ValueError):
    """The writer rejected an event that violates the order rule `rule`. `fault` has the details."""

    def __init__(self, fault: StreamFault) -> None:
        super().__init__(fault)
        self.fault = fault
        self.rule = fault.rule

    def __str__(self) -> str:
        return f"{self.fault.message} [{self.rule}]"


class TurnSender:
    """Builds the events of one turn, and tracks its items and requests.

    The turn's state belongs to a `StreamChecker`, which the writers of one session share.
    """

    def __init__(
        self,
        session_id: AgentSessionId,
        turn_id: AgentTurnId,
        *,
        capabilities: object = None,
        provider_refs: AgentProviderRefs | None = None,
        clock: Clock | None = None,
        cwd: str | PathLike[str] | None = None,
        cuts: Cuts | None = None,
    ) -> None:
        self.session_id = parse(AgentSessionId, session_id)
        self.clock = clock
        self.cwd = None if cwd is None else fspath(cwd)
        self.cuts = Cuts() if cuts is None else cuts
        self._checker = StreamChecker(capabilities)
        self._bind_to_turn(turn_id, provider_refs)

    @classmethod
    def from_log(
        cls,
        log: Iterable[object],
        *,
        session_id: AgentSessionId | None = None,
        capabilities: object = None,
        clock: Clock | None = None,
        cwd: str | PathLike[str] | None = None,
    ) -> Self | None:
        """Restore the writer of the last turn in `log`, or return None if `log` has no turn.

        `log` contains events or results of `read_log`. Raise `ValueError` if it has several
        sessions and `session_id` does not select one.
        """
        writer = None
        for event in parse_log_events(log):
            if event.turn_id is None or session_id not in (None, event.session_id):
                continue
            if writer is None:
                writer = cls(
                    event.session_id, event.turn_id, capabilities=capabilities, clock=clock, cwd=cwd
                )
            elif event.session_id != writer.session_id:
                raise ValueError("the log has several sessions; choose one with session_id=")
            elif event.turn_id != writer.turn_id:
                writer._bind_to_turn(event.turn_id, None)
            if event.type == "turn.started":
                writer.provider_refs = event.provider_refs
            writer._checker.accept(event)
            writer._record_event(event)
        return writer

    @property
    def is_open(self) -> bool:
        """Whether the turn has started and has not completed."""
        return self._checker.get_turn_state(self.session_id, self.turn_id) in OPEN_STATES

    def next_turn(self, turn_id: AgentTurnId) -> Self:
        """Return a writer for the session's next turn, `turn_id`.

        The new writer has the same conversation id, used request ids and `cuts`.
        """
        conversation_id = self.provider_refs.conversation_id if self.provider_refs else None
        refs = AgentProviderRefs(conversation_id=conversation_id) if conversation_id else None
        next_writer = copy.copy(self)
        next_writer._bind_to_turn(turn_id, refs)
        return next_writer

    def _get_turn_state(self) -> TurnState:
        return self._checker.get_turn_state(self.session_id, self.turn_id)

    def _bind_to_turn(self, turn_id: AgentTurnId, provider_refs: AgentProviderRefs | None) -> None:
        self.turn_id = parse(AgentTurnId, turn_id)
        self.provider_refs = provider_refs
        self._reset_items_and_requests()

    def _reset_items_and_requests(self) -> None:
        self.open_items: dict[str, AgentItemSnapshot] = {}
        # An item's kind outlives the item, because output can arrive after its completion.
        self.finished_items: dict[str, AgentItemKind] = {}
        # For each open item, the file changes that exceed its size limit.
        self._more_changes: dict[str, ChangeBatches] = {}
        # The open request, and by id the requests that open after it.
        self.request: AgentRequest | None = None
        self._queue: dict[str, AgentRequest] = {}

    def _build_event[E: AgentEvent](self, event_class: Callable[..., E], payload: object) -> E:
        return event_class(
            session_id=self.session_id,
            provider_refs=self.provider_refs,
            occurred_at=get_timestamp(self.clock),
            turn_id=self.turn_id,
            payload=payload,
        )

    def _build_from_wire[E: AgentEvent](
        self, event_class: Callable[..., E], wire_payload: dict[str, Any]
    ) -> E:
        """Build an event from `wire_payload`, which is faster than building its model first.

        Raise `AgentProtocolValidationError`, with paths relative to the payload, if it is invalid.
        """
        try:
            return self._build_event(event_class, wire_payload)
        except AgentProtocolValidationError as error:
            issues = [
                replace(issue, path=issue.path[1:]) if issue.path[:1] == ("payload",) else issue
                for issue in error.issues
            ]
        raise AgentProtocolValidationError(issues)

    def _wrap_payload(self, payload: object) -> AgentEvent:
        """Build the event for `payload`, whose type determines the event class."""
        return self._build_event(EVENT_CLASS_BY_PAYLOAD_TYPE[type(payload)], payload)

    def _commit_events(self, batch: list[AgentEvent], cuts: Cuts | None = None) -> list[AgentEvent]:
        """Check and record the events in `batch`, add `cuts` to the totals, and return `batch`.

        Raise `StreamOrderError` if an event violates an order rule. No rollback is needed, because
        in no batch does a state-changing event precede an event that the checker could reject.
        """
        for event in batch:
            if violation := self._checker.feed(event):
                raise StreamOrderError(violation)
        for event in batch:
            if event.type != "content.delta":  # The most frequent type has nothing to record.
                self._record_event(event)
        if cuts:
            self.cuts.update(cuts)
        return batch

    def _record_event(self, event: AgentEvent) -> None:
        """Update the items and requests for `event`, which the checker has already applied."""
        match event.type:
            case "item.started" | "item.updated":
                self.open_items[event.payload.item_id] = event.payload
            case "item.completed":
                self.open_items.pop(event.payload.item_id, None)
                self._more_changes.pop(event.payload.item_id, None)
                self.finished_items[event.payload.item_id] = event.payload.item_kind
            case "turn.started" | "turn.completed":
                self._reset_items_and_requests()
            case "request.opened":
                self.request = event.payload.request
                self._queue.pop(self.request.request_id, None)
            case "turn.state_changed" if self._get_turn_state() is TurnState.RUNNING:
                self.request = None
            case "turn.diff.updated" if self._checker.diffs_are_final:
                self.open_items.clear()  # No item event may follow a final diff.
            case _:
                pass
