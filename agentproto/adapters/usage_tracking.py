"""Attributes the usage that an agent reports to turns, and sums it for the adapter."""

from .usage import NO_USAGE, Usage, compute_usage_delta


class UsageTotals:
    """The usage of all sessions in one log, except that of their open turns."""

    def __init__(self) -> None:
        self.total = NO_USAGE
        self.last_turn = NO_USAGE

    def add(self, usage: Usage) -> None:
        """Add `usage`, which belongs to no open turn."""
        self.total += usage

    def add_turn(self, usage: Usage) -> None:
        """Add the `usage` of a turn that has just ended."""
        self.total += usage
        self.last_turn = usage


class UsageTracker:
    """Tracks the usage of one session's open turn, and adds it to `totals` when the turn ends."""

    def __init__(self, totals: UsageTotals) -> None:
        self._totals = totals
        self._turn: Usage | None = None  # None between turns.
        self.cumulative = NO_USAGE  # The running total that the agent reported last.

    @property
    def turn(self) -> Usage:
        """The usage of the open turn so far, which is empty between turns."""
        return self._turn or NO_USAGE

    def start_turn(self) -> None:
        """Attribute the following usage to a new turn."""
        self._turn = NO_USAGE

    def end_turn(self) -> None:
        """Move the usage of the open turn to the totals."""
        self._totals.add_turn(self.turn)
        self._turn = None

    def add(self, usage: Usage) -> None:
        """Add `usage` to the open turn, or to the totals if no turn is open."""
        if self._turn is None:
            self._totals.add(usage)
        else:
            self._turn += usage

    def set_turn(self, usage: Usage) -> None:
        """Replace the usage of the open turn with `usage`."""
        self._turn = usage

    def update_cumulative(self, total: Usage) -> None:
        """Record the agent's running `total`, and add its increase."""
        self.add(compute_usage_delta(self.cumulative, total))
        self.cumulative = total

    def reset_cumulative(self) -> None:
        """Record that the agent's running total starts again, as in a new conversation."""
        self.cumulative = NO_USAGE
