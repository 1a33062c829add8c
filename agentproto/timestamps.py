"""Conversion between `AgentIsoDateTime`, which is text kept as written, and aware `datetime`s."""

from datetime import UTC, datetime

from .foundation import AgentIsoDateTime, parse_agent_iso_date_time
from .kit import AgentProtocolValidationError, ValidationIssue
from .kit.internal import format_datetime

__all__ = ["from_agent_iso_date_time", "to_agent_iso_date_time"]


def to_agent_iso_date_time(timestamp: datetime) -> AgentIsoDateTime:
    """Format the aware `timestamp` for V6, in milliseconds unless it has microseconds.

    Raise `AgentProtocolValidationError` if it is naive.
    """
    offset = timestamp.utcoffset()
    if offset is None:
        issue = ValidationIssue("invalid_type", (), "expected a datetime with a time zone")
        raise AgentProtocolValidationError([issue])
    if offset.seconds % 60 or offset.microseconds:  # V6 offsets are whole minutes.
        timestamp = timestamp.astimezone(UTC)
    return AgentIsoDateTime(format_datetime(timestamp, "milliseconds"))


def from_agent_iso_date_time(timestamp: str) -> datetime:
    """Parse the V6 `timestamp` as an aware `datetime`, truncated to microseconds.

    Raise `AgentProtocolValidationError` if it is invalid or in the year 0000.
    """
    text = parse_agent_iso_date_time(timestamp)
    if text.startswith("0000"):
        issue = ValidationIssue("too_small", (), "a datetime cannot represent the year 0000")
        raise AgentProtocolValidationError([issue])
    return datetime.fromisoformat(text)
