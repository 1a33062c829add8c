"""Describes the failures that Claude Code reports in status records, outside any result."""

from contextlib import suppress
from datetime import UTC, datetime

from ...kit import JsonValue
from ..json_helpers import as_array, as_text, get_text
from .messages import AccountRecord, RateLimitInfo, SystemRecord


def describe_system_failure(record: SystemRecord) -> str | None:
    """Return the warning for `record`, or None if it reports no failure."""
    match record.subtype:
        case "session_writes_lost":
            lost_data = ", ".join(map(as_text, as_array(record.lost))) or "session"
            return _append_cause(f"Claude Code could not save its {lost_data}", record.error_code)
        case "mirror_error":
            return _append_cause("The transcript could not be mirrored", record.display_text)
        case "plugin_install" if record.status == "failed":
            return _append_cause("A plugin could not be installed", record.display_text)
        case "status" if record.compact_result == "failed":
            return _append_cause("The conversation could not be compacted", record.compact_error)
        case "files_persisted" if failures := as_array(record.failed):
            return "\n".join(
                _append_cause(
                    f"{get_text(failure, 'filename') or 'A file'} could not be saved",
                    get_text(failure, "error"),
                )
                for failure in failures
            )
        case _:
            return None


def describe_account_failure(record: AccountRecord) -> str | None:
    """Return the warning for `record`, or None if it reports no failure."""
    if record.type == "auth_status" and record.error:
        return _append_cause("Authentication failed", record.error)
    if record.rate_limit_info and record.rate_limit_info.status == "rejected":
        return _describe_rate_limit(record.rate_limit_info)
    return None


def _describe_rate_limit(limit: RateLimitInfo) -> str:
    text = _append_cause("A usage limit was reached", limit.rate_limit_type)
    if limit.resets_at is not None:
        with suppress(OverflowError, OSError, ValueError):  # The time is out of range.
            reset_time = datetime.fromtimestamp(limit.resets_at, UTC)
            text += f"\nIt resets at {reset_time:%Y-%m-%d %H:%M} UTC."
    return text


def _append_cause(summary: str, cause: JsonValue) -> str:
    return f"{summary}: {as_text(cause)}" if cause else f"{summary}."
