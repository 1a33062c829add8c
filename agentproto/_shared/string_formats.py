"""The string formats of AMTP parameters and of form fields."""

import re
from calendar import timegm
from datetime import date
from typing import Final

from . import url

# Covers a URL's user, host and port. Validating a longer authority could be slow.
_MAX_AUTHORITY_LENGTH: Final = 2048
_MAX_EMAIL_LENGTH: Final = 254

_HOUR: Final = "[01][0-9]|2[0-3]"
_MINUTE: Final = "[0-5][0-9]"
# RFC 3339, with everything after the date optional.
_TIMESTAMP: Final = (
    r"(?P<year>[0-9]{4})-(?P<month>[0-9]{2})-(?P<day>[0-9]{2})"
    rf"(?P<time>[Tt ](?P<hour>{_HOUR}):(?P<minute>{_MINUTE})"
    r"(?::(?P<seconds>(?:[0-5][0-9]|60)(?:\.[0-9]+)?))?"
    rf"(?P<offset>[Zz]|(?P<sign>[+-])(?P<offset_hours>{_HOUR}):(?P<offset_minutes>{_MINUTE}))?)?"
)


def _match_timestamp(text: str) -> re.Match[str] | None:
    """Match `text` against `_TIMESTAMP`. A date that does not exist is no match."""
    match = re.fullmatch(_TIMESTAMP, text)
    if not match:
        return None
    try:
        date(int(match["year"]), int(match["month"]), int(match["day"]))
    except ValueError:
        return None
    return match


def parse_unix_time(text: str) -> float | None:
    """Return the timestamp `text` in Unix seconds, or None if it is invalid.

    A timestamp without an offset is in UTC.
    """
    match = _match_timestamp(text)
    if not match:
        return None
    fields = [int(field or 0) for field in match.group("year", "month", "day", "hour", "minute")]
    unix_time = timegm((*fields, 0)) + float(match["seconds"] or 0)
    if not match["sign"]:
        return unix_time
    offset_seconds = int(match["offset_hours"]) * 3600 + int(match["offset_minutes"]) * 60
    return unix_time - offset_seconds if match["sign"] == "+" else unix_time + offset_seconds


def is_date(text: str) -> bool:
    """Return whether `text` is an existing date, as `YYYY-MM-DD`."""
    match = _match_timestamp(text)
    return bool(match and not match["time"])


def is_datetime(text: str) -> bool:
    """Return whether `text` is an RFC 3339 date and time."""
    match = _match_timestamp(text)
    return bool(match and match["seconds"] and match["offset"])


def is_form_datetime(text: str) -> bool:
    """Return whether `text` is a date and time, with optional seconds and offset."""
    match = _match_timestamp(text)
    return bool(match and match["time"])


def is_time(text: str) -> bool:
    """Return whether `text` is `HH:MM` or `HH:MM:SS`."""
    return bool(re.fullmatch(rf"(?:{_HOUR}):{_MINUTE}(?::[0-5][0-9])?", text))


def is_email(text: str) -> bool:
    """Return whether `text` has one `@`, a dot inside the domain, and no whitespace."""
    if len(text) > _MAX_EMAIL_LENGTH:
        return False
    match = re.fullmatch(r"[^@\s]+@(?P<domain>[^@\s]+)", text)
    return bool(match and "." in match["domain"][1:-1])


def is_phone(text: str) -> bool:
    """Return whether `text` is 7 to 15 digits after an optional `+`, ignoring punctuation."""
    return bool(re.fullmatch(r"\+?[0-9]{7,15}", re.sub(r"[ .()-]", "", text)))


def is_url(text: str) -> bool:
    """Return whether `text` is an `http` or `https` URL by the WHATWG standard.

    Whitespace, backslashes and control characters are invalid, although a browser would fix them.
    """
    if not re.match(rf"(?i)https?://[^/?#]{{1,{_MAX_AUTHORITY_LENGTH}}}(?:[/?#]|\Z)", text):
        return False
    return not re.search(r"[\s\\\0-\x1f\x7f-\x9f]", text) and url.is_url(text)
