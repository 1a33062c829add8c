"""A state variable that changes only along declared transitions."""

from collections.abc import Collection, Mapping
from enum import Enum


class StateMachine[S: Enum]:
    """Starts in `initial_state`. `transitions` lists the states that may follow each state."""

    def __init__(self, initial_state: S, transitions: Mapping[S, Collection[S]]) -> None:
        self.state = initial_state
        self._transitions = transitions

    def move_to(self, next_state: S) -> None:
        """Change to `next_state`, or raise `RuntimeError` if no transition leads there."""
        if next_state not in self._transitions[self.state]:
            raise RuntimeError(f"invalid transition from {self.state} to {next_state}")
        self.state = next_state
