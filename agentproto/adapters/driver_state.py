"""The states of a driver, and the transitions between them."""

from enum import Enum, auto
from typing import Final


class ConnectionState(Enum):
    """The driver's relation to the agent's process."""

    DISCONNECTED = auto()  # There is no process.
    HANDSHAKING = auto()  # The process is opening the conversation.
    READY = auto()
    CONFIGURING = auto()  # The process is applying settings for the next turn.
    FAILED = auto()  # The process must be ended.


CONNECTION_TRANSITIONS: Final = {
    ConnectionState.DISCONNECTED: {ConnectionState.HANDSHAKING},
    ConnectionState.HANDSHAKING: {
        ConnectionState.READY,
        ConnectionState.FAILED,
        ConnectionState.DISCONNECTED,
    },
    ConnectionState.READY: {
        ConnectionState.CONFIGURING,
        ConnectionState.FAILED,
        ConnectionState.DISCONNECTED,
    },
    ConnectionState.CONFIGURING: {
        ConnectionState.READY,
        ConnectionState.FAILED,
        ConnectionState.DISCONNECTED,
    },
    ConnectionState.FAILED: {ConnectionState.DISCONNECTED},
}


class PromptState(Enum):
    """The progress of the caller's prompt. A turn that the agent starts itself has none."""

    NONE = auto()
    QUEUED = auto()  # It waits for the connection to be ready.
    SENT = auto()  # The agent has not started its turn yet.
    RUNNING = auto()


# A turn that ends before its prompt is sent passes through SENT and RUNNING at once.
PROMPT_TRANSITIONS: Final = {
    PromptState.NONE: {PromptState.QUEUED},
    PromptState.QUEUED: {PromptState.SENT},
    PromptState.SENT: {PromptState.RUNNING},
    PromptState.RUNNING: {PromptState.NONE},
}


class InterruptionState(Enum):
    """The progress of the caller's request to end the turn."""

    NONE = auto()
    # An agent that has not started the turn would ignore the interruption, and then run the turn.
    REQUESTED = auto()
    SENT = auto()


INTERRUPTION_TRANSITIONS: Final = {
    InterruptionState.NONE: {InterruptionState.REQUESTED},
    InterruptionState.REQUESTED: {InterruptionState.SENT, InterruptionState.NONE},
    # Back to REQUESTED if the turn that ended was the agent's own, and the prompt is still queued.
    InterruptionState.SENT: {InterruptionState.NONE, InterruptionState.REQUESTED},
}


class SteeringState(Enum):
    """The progress of input that is added to a running turn."""

    QUEUED = auto()  # The turn has not started yet.
    SENT = auto()
    ACCEPTED = auto()
    REJECTED = auto()  # The turn ended first, and the agent will not act on the input.


STEERING_TRANSITIONS: Final = {
    SteeringState.QUEUED: {SteeringState.SENT, SteeringState.REJECTED},
    SteeringState.SENT: {SteeringState.ACCEPTED, SteeringState.REJECTED},
    SteeringState.ACCEPTED: set(),
    SteeringState.REJECTED: set(),
}
