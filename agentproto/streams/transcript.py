"""Aggregation of events into turns and items, for display. The order of events is not checked.

Stored pickles depend on the attribute names in this module, including private ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeAlias

from ..artifacts import AgentArtifactDescriptor
from ..events import (
    AgentContentStreamKind,
    AgentDiffUpdatedPayload,
    AgentEvent,
    AgentPlanProposedPayload,
    AgentPlanUpdatedPayload,
    AgentProgressUpdatedPayload,
    AgentProviderDiagnosticPayload,
    AgentRuntimeErrorPayload,
    AgentRuntimeWarningPayload,
    AgentTurnCompletedPayload,
    parse_agent_event,
)
from ..foundation import AgentIsoDateTime, AgentItemId, AgentRequestId, AgentSessionId, AgentTurnId
from ..items import AgentItemSnapshot
from ..kit.internal import join_surrogates
from ..requests import AgentRequest
from .log import InvalidLine, ValidLine

Diagnostic: TypeAlias = (
    AgentRuntimeWarningPayload | AgentRuntimeErrorPayload | AgentProviderDiagnosticPayload
)


@dataclass(slots=True)
class TranscriptItem:
    """An item's text and latest `snapshot`, which is None if only deltas have named the item."""

    item_id: AgentItemId
    snapshot: AgentItemSnapshot | None = None
    _pieces: dict[AgentContentStreamKind, list[str]] = field(default_factory=dict, repr=False)

    def text(self, stream_kind: AgentContentStreamKind = "assistant_text") -> str:
        """Return the concatenation of the deltas of `stream_kind` so far."""
        # The result is not cached, because another thread may be appending deltas.
        return join_surrogates("".join(self._pieces.get(stream_kind, ())))

    @property
    def texts(self) -> dict[AgentContentStreamKind, str]:
        """The item's text for each stream kind that has deltas."""
        return {stream_kind: self.text(stream_kind) for stream_kind in self._pieces.copy()}

    def append_delta(self, stream_kind: AgentContentStreamKind, delta: str) -> None:
        """Append `delta` to the text of `stream_kind`."""
        self._pieces.setdefault(stream_kind, []).append(delta)


Entry: TypeAlias = TranscriptItem | AgentRequest | AgentArtifactDescriptor | Diagnostic


@dataclass(slots=True)
class TranscriptTurn:
    """A turn so far. `entries` lists its items, requests, artifacts and diagnostics in order."""

    session_id: AgentSessionId
    turn_id: AgentTurnId
    started_at: AgentIsoDateTime
    message: str | None = None
    entries: list[Entry] = field(default_factory=list)
    items: dict[AgentItemId, TranscriptItem] = field(default_factory=dict)
    plan: AgentPlanUpdatedPayload | None = None
    proposals: list[AgentPlanProposedPayload] = field(default_factory=list)
    diff: AgentDiffUpdatedPayload | None = None
    progress: dict[str, AgentProgressUpdatedPayload] = field(default_factory=dict)
    waiting_for: AgentRequestId | None = None
    completion: AgentTurnCompletedPayload | None = None

    @property
    def outcome(self) -> str | None:
        """The outcome of `completion`, or None if the turn has not completed."""
        return self.completion.outcome if self.completion else None

    @property
    def answer(self) -> str:
        """The assistant's messages, separated by blank lines, except retracted (canceled) ones."""
        texts = (
            item.text()
            for item in self.items.copy().values()
            if item.snapshot is None or item.snapshot.status != "canceled"
        )
        return "\n\n".join(text for text in texts if text)

    @property
    def requests(self) -> list[AgentRequest]:
        """The requests that the turn opened, in order."""
        return [entry for entry in self.entries if isinstance(entry, AgentRequest)]

    @property
    def artifacts(self) -> list[AgentArtifactDescriptor]:
        """The artifacts that the turn referenced, in order."""
        return [entry for entry in self.entries if isinstance(entry, AgentArtifactDescriptor)]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """The turn's warnings, errors and diagnostics, in order."""
        return [entry for entry in self.entries if isinstance(entry, Diagnostic)]

    def apply_event(self, event: AgentEvent) -> None:
        """Update the turn with `event`, which `Transcript.add` has validated and routed here."""
        match event.type:
            case "content.delta":
                payload = event.payload
                item = self.items.get(payload.item_id) or self._add_item(payload.item_id)
                item.append_delta(payload.stream_kind, payload.delta)
            case "item.started" | "item.updated" | "item.completed":
                snapshot = event.payload
                item = self.items.get(snapshot.item_id) or self._add_item(snapshot.item_id)
                item.snapshot = snapshot
            case "turn.started":
                self.message = event.payload.message
            case "turn.state_changed":
                self.waiting_for = event.payload.request_id
            case "turn.completed":
                self.completion = event.payload
                self.waiting_for = None
            case "turn.plan.updated":
                self.plan = event.payload
            case "turn.plan.proposed":
                self.proposals.append(event.payload)
            case "turn.diff.updated":
                self.diff = event.payload
            case "progress.updated":
                self.progress[event.payload.progress_id] = event.payload
            case "request.opened":
                self.entries.append(event.payload.request)
                self.waiting_for = None
            case "artifact.referenced":
                self.entries.append(event.payload.artifact)
            case _:
                self.entries.append(event.payload)

    def _add_item(self, item_id: AgentItemId) -> TranscriptItem:
        item = TranscriptItem(item_id)
        self.items[item_id] = item
        self.entries.append(item)
        return item


class Transcript:
    """The turns of `events`, and of the events added later.

    `turns` is ordered by first event. `outside_turns` maps a session id to the artifacts and
    diagnostics that belong to no turn. `bad_lines` lists the lines that `read_log` rejected.
    """

    def __init__(self, events: Iterable[object] = ()) -> None:
        self.turns: list[TranscriptTurn] = []
        self.outside_turns: dict[AgentSessionId, list[Entry]] = {}
        self.bad_lines: list[InvalidLine] = []
        # The latest turn by (session id, turn id). The turn id None matches any turn.
        self._latest: dict[tuple[str, str | None], TranscriptTurn] = {}
        for event in events:
            self.add(event)

    def add(self, event: object) -> TranscriptTurn | None:
        """Add `event`, and return its turn, or None if it belongs to no turn.

        `event` is a model, decoded JSON or a result of `read_log`. Raise
        `AgentProtocolValidationError` if it is invalid and is not an `InvalidLine`.
        """
        if isinstance(event, InvalidLine):
            self.bad_lines.append(event)
            return None
        parsed_event = parse_agent_event(event.data if isinstance(event, ValidLine) else event)
        turn_id = parsed_event.turn_id
        turn = self._latest.get((parsed_event.session_id, turn_id))
        if turn_id is None:
            if turn is None or turn.completion:
                self._add_outside_turns(parsed_event)
                return None
        elif turn is None or (turn.completion and parsed_event.type == "turn.started"):
            turn = self._add_turn(parsed_event.session_id, turn_id, parsed_event.occurred_at)
        turn.apply_event(parsed_event)
        return turn

    def _add_turn(
        self, session_id: AgentSessionId, turn_id: AgentTurnId, started_at: AgentIsoDateTime
    ) -> TranscriptTurn:
        turn = TranscriptTurn(session_id, turn_id, started_at)
        self._latest[session_id, turn_id] = turn
        self._latest[session_id, None] = turn
        self.turns.append(turn)
        return turn

    def _add_outside_turns(self, event: AgentEvent) -> None:
        entry = event.payload.artifact if event.type == "artifact.referenced" else event.payload
        if isinstance(entry, AgentArtifactDescriptor | Diagnostic):
            self.outside_turns.setdefault(event.session_id, []).append(entry)
