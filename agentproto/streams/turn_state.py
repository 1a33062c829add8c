"""The state machine of a turn. `StreamChecker` owns the state, and the turn writer queries it.

    Event                                     From                To
    turn.started                              NOT_STARTED         RUNNING
    request.opened                            RUNNING, WAITING    BLOCKED
    turn.state_changed: waiting_for_request   any open state      WAITING
    turn.state_changed: running               WAITING             RUNNING
    turn.diff.updated, if the diff is final   WAITING             RUNNING
    turn.completed                            any open state      COMPLETED

No other event changes the state. The rules in `order.py` decide whether an event is legal.
"""

from enum import Enum, auto
from typing import Final

from ..events import AgentEvent


class TurnState(Enum):
    """The state of a turn, as far as its events show."""

    NOT_STARTED = auto()
    RUNNING = auto()
    # A request has opened, and no `waiting_for_request` state has named it yet.
    BLOCKED = auto()
    # The turn has announced its wait. The host may resolve the request at any time, with no event.
    WAITING = auto()
    COMPLETED = auto()


OPEN_STATES: Final = (TurnState.RUNNING, TurnState.BLOCKED, TurnState.WAITING)
STATE_CHANGING_EVENT_TYPES: Final = frozenset(
    ["turn.started", "turn.state_changed", "turn.completed", "turn.diff.updated", "request.opened"]
)


def get_next_state(state: TurnState, event: AgentEvent, *, diffs_are_final: bool) -> TurnState:
    """Return the state of a turn in `state` after `event`."""
    match event.type:
        case "turn.started":
            return TurnState.RUNNING
        case "request.opened":
            return TurnState.BLOCKED
        case "turn.state_changed" if event.payload.state == "waiting_for_request":
            return TurnState.WAITING
        case "turn.state_changed" if state is TurnState.WAITING:
            return TurnState.RUNNING
        case "turn.diff.updated" if diffs_are_final and state is TurnState.WAITING:
            return TurnState.RUNNING
        case "turn.completed":
            return TurnState.COMPLETED
        case _:
            return state
