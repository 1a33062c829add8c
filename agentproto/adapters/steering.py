"""Input that is added to a running turn."""

from .._shared.state_machine import StateMachine
from .driver_state import STEERING_TRANSITIONS, SteeringState
from .prompts import Parts


class Steering:
    """The result of `Driver.steer`, which is known once `is_pending` is false."""

    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._state_machine = StateMachine(SteeringState.QUEUED, STEERING_TRANSITIONS)

    @property
    def state(self) -> SteeringState:
        """The progress of the input."""
        return self._state_machine.state

    @property
    def is_pending(self) -> bool:
        """Whether the agent has yet to accept or reject the input."""
        return self.state in (SteeringState.QUEUED, SteeringState.SENT)

    @property
    def is_accepted(self) -> bool:
        """Whether the input has joined the turn."""
        return self.state is SteeringState.ACCEPTED

    def move_to(self, state: SteeringState) -> None:
        """Change the state to `state`. Only the driver calls this."""
        self._state_machine.move_to(state)
