"""The token counts, cost and duration of a turn, for which V6 has no fields."""

from dataclasses import dataclass
from typing import Any, Final

_DECIMAL_PLACES: Final = 12  # Rounding keeps floating-point error out of sums of costs.


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """Tokens, cost and duration, each None if not reported. The token counts do not overlap."""

    input_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    duration_ms: int | None = None

    @property
    def total_input_tokens(self) -> int | None:
        """The number of input tokens, including the cached ones."""
        cached_tokens = _add_optional(self.cache_read_tokens, self.cache_write_tokens)
        total: int | None = _add_optional(self.input_tokens, cached_tokens)
        return total

    def __add__(self, other: Usage) -> Usage:
        if self is NO_USAGE:
            return other
        if other is NO_USAGE:
            return self
        return Usage(
            input_tokens=_add_optional(self.input_tokens, other.input_tokens),
            cache_read_tokens=_add_optional(self.cache_read_tokens, other.cache_read_tokens),
            cache_write_tokens=_add_optional(self.cache_write_tokens, other.cache_write_tokens),
            output_tokens=_add_optional(self.output_tokens, other.output_tokens),
            cost_usd=_add_optional(self.cost_usd, other.cost_usd),
            duration_ms=_add_optional(self.duration_ms, other.duration_ms),
        )


NO_USAGE: Final = Usage()


def compute_usage_delta(previous: Usage, current: Usage) -> Usage:
    """Return the increase of a cumulative usage from `previous` to `current`.

    If any field decreased, the agent has reset its counters, and all of `current` is new.
    """
    deltas: dict[str, Any] = {}
    for name in Usage.__dataclass_fields__:
        value = getattr(current, name)
        if value is None:
            continue
        delta = round(value - (getattr(previous, name) or 0), _DECIMAL_PLACES)
        if delta < 0:
            return current
        deltas[name] = delta
    return Usage(**deltas)


def _add_optional(left: float | None, right: float | None) -> Any:
    if left is None:
        return right
    if right is None:
        return left
    return round(left + right, _DECIMAL_PLACES)
