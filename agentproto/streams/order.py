"""The order rules of a V6 stream, checked one event at a time.

A log does not record the host's calls, so it is legal if some sequence of calls could produce it.
`turn_state.py` defines the states of a turn and their transitions.

Stored pickles depend on the class and attribute names in this module, including private ones.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Final, Self, get_args

from ..events import AgentEvent
from ..kit import ValidationIssue, parse, safe_parse
from .capability_checks import find_missing_capability
from .log import InvalidLine, ValidLine, parse_log_events
from .turn_state import STATE_CHANGING_EVENT_TYPES, TurnState, get_next_state
lazy from ..capabilities import AgentCapabilities

# The message for each rule, in order of precedence.
RULES: Final = {
    "invalid-event": "the event is not valid",
    "session-mismatch": "the event is from another session than the expected one",
    "turn-overlap": "a turn starts while another is still open",
    "turn-mismatch": "the event names another turn than the open one",
    "output-capability": "the provider did not declare what this event needs",
    "event-after-terminal": "the event comes after its turn has completed",
    "turn-not-started": "the event comes before any turn.started for it",
    "turn-started-twice": "the turn has already started",
    "final-diff-pending": "the final diff comes while a request blocks the turn",
    "final-diff-repeated": "the turn has already had its final diff",
    "final-diff-trailing": "only artifacts, diagnostics and completion may follow the final diff",
    "request-overlap": "a request opens before the turn has waited for the previous one",
    "request-id-reused": "the session has already used this request id",
    "wait-unknown-request": "the turn waits for something other than its latest request",
    "request-unresolved": "the turn completes without having waited for its request",
    "turn-unfinished": "the stream ends in a turn that is neither completed nor waiting",
}

_EVENT_CLASSES: Final = frozenset(get_args(AgentEvent))
_TYPES_ALLOWED_AFTER_FINAL_DIFF: Final = frozenset([
    "artifact.referenced", "provider.diagnostic", "runtime.error", "runtime.warning",
    "turn.completed",
])  # fmt: skip


# With `slots=True`, a generated `__repr__` makes `dataclass` import the slow `inspect` module.
@dataclass(frozen=True, slots=True, repr=False)
class StreamFault:
    """A violation of `rule` by the event at the zero-based `index`.

    `issues` is empty unless `rule` is `invalid-event`.
    """

    index: int
    rule: str
    message: str
    issues: tuple[ValidationIssue, ...] = ()

    def __repr__(self) -> str:
        return (
            f"{type(self).__qualname__}(index={self.index!r}, rule={self.rule!r}, "
            f"message={self.message!r}, issues={self.issues!r})"
        )


@dataclass(slots=True, repr=False)
class _Turn:
    """A session's open turn. `request_id` identifies its latest request."""

    id: str
    state: TurnState = TurnState.RUNNING
    request_id: str | None = None
    had_final_diff: bool = False

    def __setstate__(self, pickled_state: tuple[None, dict[str, Any]]) -> None:
        """Restore a pickle. Versions up to 0.3.0 stored two booleans instead of `state`."""
        _, slots = pickled_state
        self.id = slots["id"]
        self.request_id = slots["request_id"]
        self.had_final_diff = slots["had_final_diff"]
        if "state" in slots:
            self.state = slots["state"]
        elif slots["blocked"]:
            self.state = TurnState.BLOCKED
        elif slots["waiting"]:
            self.state = TurnState.WAITING
        else:
            self.state = TurnState.RUNNING


@dataclass(slots=True, repr=False)
class _Session:
    """A session's open turn, the id of its latest completed turn, and its used request ids."""

    turn: _Turn | None = None
    completed_turn_id: str | None = None
    request_ids: set[str] = field(default_factory=set)
    # The checker's gap count at this session's latest turn boundary, or -1 after a gap in this
    # session. The fields above are reliable only while it equals the checker's current gap count.
    gaps_passed: int = 0


class StreamChecker:
    """Checks the order of events, whose sessions may be interleaved.

    If `capabilities` is None, every capability is assumed. If `session_id` is set, an event of any
    other session is a violation. An event that violates a rule does not change the state, so the
    caller may drop it and continue, or call `skip`.
    """

    def __init__(self, capabilities: object = None, *, session_id: str | None = None) -> None:
        parsed = None if capabilities is None else parse(AgentCapabilities, capabilities)
        self._capabilities = parsed
        self._diffs_are_final = parsed is not None and parsed.output.file_changes == "final_diff"
        self._can_interrupt = parsed is None or parsed.turns.interrupt
        self._can_reconfigure = parsed is None or parsed.configuration.kind != "managed"
        self._expected_session_id = session_id
        self._sessions: dict[str, _Session] = {}
        self._count = 0  # The number of events so far, which is the index of the next event.
        self._gaps = 0  # The number of missing events whose session is unknown.

    @classmethod
    def from_log(
        cls, log: Iterable[object], capabilities: object = None, *, session_id: str | None = None
    ) -> Self:
        """Create a checker that continues from the end of `log`, without checking its order."""
        checker = cls(capabilities, session_id=session_id)
        for event in parse_log_events(log):
            checker.accept(event)
        return checker

    @property
    def diffs_are_final(self) -> bool:
        """Whether the provider's `output.fileChanges` is `final_diff`."""
        return self._diffs_are_final

    def get_turn_state(self, session_id: str, turn_id: str) -> TurnState:
        """Return the state of the turn `turn_id` in the session `session_id`.

        Only the open turn and the latest completed turn are stored. Any other is `NOT_STARTED`.
        """
        session = self._sessions.get(session_id)
        if session is None:
            return TurnState.NOT_STARTED
        if session.turn and session.turn.id == turn_id:
            return session.turn.state
        if session.completed_turn_id == turn_id:
            return TurnState.COMPLETED
        return TurnState.NOT_STARTED

    def feed(self, event: object) -> StreamFault | None:
        """Check the next `event`, and return its violation or None.

        `event` is a model, decoded JSON or a result of `read_log`. An `InvalidLine` also has the
        effect of `skip`.
        """
        value: Any = event
        if type(value) not in _EVENT_CLASSES:
            if isinstance(value, ValidLine):
                value = value.data
            if isinstance(value, InvalidLine):
                self.skip(value.session_id, value.event_type)
                return self._reject_invalid_event(value.issues)
            result = safe_parse(AgentEvent, value)
            if not result:
                return self._reject_invalid_event(result.issues)
            value = result.data
        rule = self._find_violated_rule(value)
        violation = None if rule is None else self._build_violation(rule, value)
        self._count += 1
        if violation is None and value.type in STATE_CHANGING_EVENT_TYPES:
            self._apply_event(value)
        return violation

    def peek(self, event: AgentEvent) -> StreamFault | None:
        """Return the violation that `feed(event)` would return, without changing the state."""
        rule = self._find_violated_rule(event)
        return None if rule is None else self._build_violation(rule, event)

    def accept(self, event: AgentEvent) -> None:
        """Apply `event` to the state without checking it.

        If `event` names an unknown turn, that turn opens, because its `turn.started` may be lost.
        """
        session = self._ensure_session(event.session_id)
        turn_id = event.turn_id
        if turn_id and self.get_turn_state(event.session_id, turn_id) is TurnState.NOT_STARTED:
            session.turn = _Turn(turn_id)
        self._count += 1
        if event.type in STATE_CHANGING_EVENT_TYPES:
            self._apply_event(event)

    def finish(self) -> StreamFault | None:
        """Signal the end of the stream. Return a violation if an open turn is not waiting."""
        for session in self._sessions.values():
            is_state_known = session.gaps_passed == self._gaps
            if is_state_known and session.turn and session.turn.state is not TurnState.WAITING:
                return StreamFault(self._count, "turn-unfinished", RULES["turn-unfinished"])
        return None

    def forget(self, session_id: str) -> None:
        """Discard all state of the session `session_id`."""
        self._sessions.pop(session_id, None)

    def skip(self, session_id: str | None = None, event_type: str | None = None) -> None:
        """Record a gap: an event is missing here. Pass its `session_id` and `event_type` if known.

        If the event could have changed a session's state, that session's order is not checked
        until a turn starts or completes. Otherwise one lost event would cause many violations.
        """
        if event_type is not None and event_type not in STATE_CHANGING_EVENT_TYPES:
            return
        if session_id is None:
            self._gaps += 1
        else:
            self._ensure_session(session_id).gaps_passed = -1

    def _ensure_session(self, session_id: str) -> _Session:
        if session_id not in self._sessions:
            self._sessions[session_id] = _Session()
        return self._sessions[session_id]

    def _reject_invalid_event(self, issues: tuple[ValidationIssue, ...]) -> StreamFault:
        """Count an event that failed validation with `issues`, and return its violation."""
        message = f"{RULES['invalid-event']}: {issues[0]}"
        violation = StreamFault(self._count, "invalid-event", message, issues)
        self._count += 1
        return violation

    def _build_violation(self, rule: str, event: AgentEvent) -> StreamFault:
        message = RULES[rule]
        if rule == "output-capability" and self._capabilities:
            message += f": {find_missing_capability(event, self._capabilities)}"
        return StreamFault(self._count, rule, message)

    def _find_violated_rule(self, event: AgentEvent) -> str | None:
        """Return the first key of `RULES` that `event` violates, or None."""
        session = self._sessions.get(event.session_id) or _Session()
        turn = session.turn
        turn_id = event.turn_id
        if self._expected_session_id is not None and event.session_id != self._expected_session_id:
            return "session-mismatch"
        # Most events are output of the open turn, which only capabilities can restrict.
        is_output = event.type not in STATE_CHANGING_EVENT_TYPES
        if is_output and turn and turn_id == turn.id and not self._capabilities:
            return None

        is_state_known = session.gaps_passed == self._gaps
        is_turn_start = event.type == "turn.started"
        if is_state_known and turn and turn_id != turn.id and turn_id is not None:
            return "turn-overlap" if is_turn_start else "turn-mismatch"
        if self._capabilities and find_missing_capability(event, self._capabilities):
            return "output-capability"
        if not is_state_known:
            return None

        if turn is None:
            # Outside a turn, only a configuration change can produce an event without a turn id.
            if is_turn_start or (turn_id is None and self._can_reconfigure):
                return None
            if session.completed_turn_id and turn_id in (session.completed_turn_id, None):
                return "event-after-terminal"
            return "turn-not-started"
        if is_turn_start:
            return "turn-started-twice"

        if self._diffs_are_final and event.type == "turn.diff.updated":
            if turn.state is TurnState.BLOCKED:
                return "final-diff-pending"
            if turn.had_final_diff:
                return "final-diff-repeated"
        if turn.had_final_diff and event.type not in _TYPES_ALLOWED_AFTER_FINAL_DIFF:
            return "final-diff-trailing"

        if event.type == "request.opened":
            if turn.state is TurnState.BLOCKED:
                return "request-overlap"
            if event.payload.request.request_id in session.request_ids:
                return "request-id-reused"
        elif event.type == "turn.state_changed":
            if event.payload.request_id not in (None, turn.request_id):
                return "wait-unknown-request"
        elif event.type == "turn.completed" and turn.state is TurnState.BLOCKED:
            is_interrupted = event.payload.outcome == "canceled" and self._can_interrupt
            if not is_interrupted:
                return "request-unresolved"
        return None

    def _apply_event(self, event: AgentEvent) -> None:
        """Update the session and the turn of `event`."""
        session = self._ensure_session(event.session_id)
        if event.type == "turn.started":
            session.turn = _Turn(event.turn_id, TurnState.NOT_STARTED)
            session.gaps_passed = self._gaps
        # After a gap there may be no open turn. The updates then go to a placeholder.
        turn = session.turn or _Turn("")
        turn.state = get_next_state(turn.state, event, diffs_are_final=self._diffs_are_final)
        if event.type == "turn.completed":
            session.turn = None
            session.completed_turn_id = event.turn_id
            session.gaps_passed = self._gaps
        elif event.type == "request.opened":
            turn.request_id = event.payload.request.request_id
            session.request_ids.add(turn.request_id)
        elif event.type == "turn.diff.updated" and self._diffs_are_final:
            turn.had_final_diff = True


def check_stream(
    events: Iterable[object], capabilities: object = None, *, session_id: str | None = None
) -> StreamFault | None:
    """Return the first violation in the complete log `events`, or None if the log is legal.

    `capabilities` and `session_id` have the same meaning as for `StreamChecker`.
    """
    checker = StreamChecker(capabilities, session_id=session_id)
    for event in events:
        if violation := checker.feed(event):
            return violation
    return checker.finish()
