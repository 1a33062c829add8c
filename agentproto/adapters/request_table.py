"""The one table of a session's pending requests, and the state of each."""

from collections import OrderedDict
from collections.abc import Callable, Container
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final

from .._shared.bounded_dict import put_bounded
from .._shared.state_machine import StateMachine
from ..kit import JsonValue
from ..requests import AgentRequest, AgentRequestResolution
from ..streams.lines import Line
from .actions import Action

# Builds the message for the agent from a resolution and the user's reason.
type ReplyBuilder = Callable[[AgentRequestResolution, str | None], JsonValue]

_MAX_WITHDRAWN_COUNT: Final = 1000


class RequestState(Enum):
    """V6 waits for one request at a time, so later ones are queued."""

    QUEUED = auto()
    OPEN = auto()
    RESOLVED = auto()  # It was answered.
    WITHDRAWN = auto()  # It stopped waiting without an answer.


# A log can answer or withdraw requests in any order, so a queued one can skip OPEN.
_TRANSITIONS: Final = {
    RequestState.QUEUED: (RequestState.OPEN, RequestState.RESOLVED, RequestState.WITHDRAWN),
    RequestState.OPEN: (RequestState.RESOLVED, RequestState.WITHDRAWN),
    RequestState.RESOLVED: (),
    RequestState.WITHDRAWN: (),
}
_UNRESOLVED_STATES: Final = (RequestState.QUEUED, RequestState.OPEN)


@dataclass(frozen=True, kw_only=True)
class PendingRequest:
    """A V6 request, with what is needed to reply to the agent."""

    request: AgentRequest
    agent_request_id: object
    item_key: str | None  # The tool call that the request is about.
    build_reply: ReplyBuilder
    action: Action | None  # None if `request` is an elicitation.
    source_line: Line
    is_form: bool = False  # The agent asks for input, and not for permission.
    denial_option_ids: Container[str] = ()
    is_command_truncated: bool = False


class RequestTable:
    """The requests that have not been closed in V6 yet, in the order in which they open."""

    def __init__(self) -> None:
        self._entries: OrderedDict[str, tuple[PendingRequest, StateMachine[RequestState]]]
        self._entries = OrderedDict()
        # A host's consumer may see a request only after it was withdrawn, and then asks about it.
        self._withdrawn_actions: OrderedDict[str, Action | None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def first(self) -> PendingRequest | None:
        """The request that is open in V6, or that opens next."""
        return next((pending for pending, _ in self._entries.values()), None)

    def add(self, pending: PendingRequest) -> None:
        """Queue `pending`."""
        state_machine = StateMachine(RequestState.QUEUED, _TRANSITIONS)
        self._entries[pending.request.request_id] = (pending, state_machine)

    def remove(self, pending: PendingRequest) -> None:
        """Remove `pending`, which is resolved or withdrawn."""
        del self._entries[pending.request.request_id]

    def get_state(self, pending: PendingRequest) -> RequestState:
        """Return the state of `pending`."""
        _, state_machine = self._entries[pending.request.request_id]
        return state_machine.state

    def set_state(self, pending: PendingRequest, state: RequestState) -> None:
        """Change the state of `pending` to `state`."""
        _, state_machine = self._entries[pending.request.request_id]
        state_machine.move_to(state)

    def retain_withdrawn(self, pending: PendingRequest) -> None:
        """Keep the id and the action of the withdrawn request `pending` after its removal."""
        request_id = pending.request.request_id
        put_bounded(self._withdrawn_actions, request_id, pending.action, _MAX_WITHDRAWN_COUNT)

    def list_unresolved(self) -> list[PendingRequest]:
        """Return the requests that are open or queued."""
        return [
            pending
            for pending, state_machine in self._entries.values()
            if state_machine.state in _UNRESOLVED_STATES
        ]

    def find_unresolved(self, agent_request_id: object) -> PendingRequest | None:
        """Return the open or queued request that has `agent_request_id`, or None."""
        for pending in self.list_unresolved():
            if pending.agent_request_id == agent_request_id:
                return pending
        return None

    def was_withdrawn(self, request_id: str) -> bool:
        """Return whether the V6 request `request_id` was withdrawn recently."""
        return request_id in self._withdrawn_actions

    def get_withdrawn_action(self, request_id: str) -> Action | None:
        """Return the action of the recently withdrawn V6 request `request_id`, or None."""
        return self._withdrawn_actions.get(request_id)
