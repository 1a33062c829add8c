"""A turn that `Session.run` has requested, and the task that reads its events."""

import asyncio
import time
import weakref
from collections.abc import AsyncGenerator, Callable
from enum import Enum, auto
from typing import Any, Final

from .._shared.state_machine import StateMachine
from ..adapters.emitter import TurnOutcome
from ..adapters.prompts import Prompt
from ..timestamps import from_agent_iso_date_time


class ReaderState(Enum):
    """The progress of the iterator that `Session.run` returned."""

    WAITING = auto()  # Its prompt has not been given to the driver.
    READING = auto()
    CLOSED = auto()  # It has yielded the end of its turn, or was closed or replaced.


_TRANSITIONS: Final = {
    ReaderState.WAITING: {ReaderState.READING, ReaderState.CLOSED},
    ReaderState.READING: {ReaderState.CLOSED},
    ReaderState.CLOSED: set(),
}


class TurnReader:
    """The claim of one `Session.run` call on the session's events."""

    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        # How the turn ends if it is interrupted before its prompt is sent.
        self.early_outcome = TurnOutcome.UNDECIDED
        self._state_machine = StateMachine(ReaderState.WAITING, _TRANSITIONS)
        self._task = _get_current_task()
        self._get_iterator: Callable[[], Any] = lambda: None

    @property
    def state(self) -> ReaderState:
        """The progress of the reader."""
        return self._state_machine.state

    @property
    def is_open_in_other_task(self) -> bool:
        """Whether the iterator is open, and was last used by a task other than the current one."""
        iterator = self._get_iterator()
        is_open = iterator is not None and iterator.ag_frame is not None
        return (
            is_open
            and self.state is not ReaderState.CLOSED
            and self._task is not _get_current_task()
        )

    @property
    def has_live_task(self) -> bool:
        """Whether the task that last used the iterator, or else called `run`, is still alive."""
        return self._task is not None and not self._task.done()

    def set_iterator(self, iterator: AsyncGenerator[Any]) -> None:
        """Watch `iterator`. The reference is weak, so that leaving its loop closes the reader."""
        self._get_iterator = weakref.ref(iterator)

    def record_current_task(self) -> None:
        """Record that the current task is reading, which may not be the one that called `run`."""
        self._task = _get_current_task()

    def interrupt(self, outcome: TurnOutcome) -> None:
        """Decide that the prompt is never sent, and that its turn ends with `outcome`."""
        if self.early_outcome is TurnOutcome.UNDECIDED:
            self.early_outcome = outcome

    def start_reading(self) -> None:
        """Record that the driver has the prompt."""
        self._state_machine.move_to(ReaderState.READING)

    def close(self) -> None:
        """Record that the iterator yields no more events."""
        if self.state is not ReaderState.CLOSED:
            self._state_machine.move_to(ReaderState.CLOSED)


def get_remaining_seconds(prompt: Prompt) -> float | None:
    """Return the time until the deadline of `prompt`, or None if it has none."""
    if prompt.deadline_at is None:
        return None
    return from_agent_iso_date_time(prompt.deadline_at).timestamp() - time.time()


def _get_current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # A web framework may call `run` in a worker thread.
        return None
