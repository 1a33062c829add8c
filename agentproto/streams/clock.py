"""Event timestamps. The latest is cached, because formatting costs more than building an event."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from time import time_ns

from ..foundation import AgentIsoDateTime
from ..timestamps import to_agent_iso_date_time

type Clock = Callable[[], datetime]


def get_timestamp(clock: Clock | None) -> AgentIsoDateTime:
    """Return the time of `clock`, or the system time in whole milliseconds if `clock` is None."""
    if clock is None:
        return _format_epoch_milliseconds(time_ns() // 1_000_000)
    now = clock()
    return _format_datetime(now, now.utcoffset())


@lru_cache(maxsize=1)
def _format_epoch_milliseconds(epoch_milliseconds: int) -> AgentIsoDateTime:
    seconds, milliseconds = divmod(epoch_milliseconds, 1000)
    value = datetime.fromtimestamp(seconds, UTC).replace(microsecond=milliseconds * 1000)
    return to_agent_iso_date_time(value)


@lru_cache(maxsize=1)
def _format_datetime(value: datetime, utc_offset: timedelta | None) -> AgentIsoDateTime:
    """Format `value` as a V6 timestamp.

    `utc_offset` only extends the cache key, because one instant compares equal in every time zone.
    """
    return to_agent_iso_date_time(value)
