"""`AMTPError`, its two subclasses for pages, and `PageWarning`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

from ..kit import model
from .enums import ErrorCode, StatusCode

_DEFAULT_STATUS_CODES: Final[dict[ErrorCode, StatusCode]] = {
    "INVALID_REQUEST": 400,
    "AUTH_REQUIRED": 401,
    "PERMISSION_DENIED": 403,
    "RESOURCE_NOT_FOUND": 404,
    "CONFLICT": 409,
    "INVALID_STATE": 409,
    "VALIDATION_ERROR": 422,
    "RATE_LIMITED": 429,
    "SERVER_ERROR": 500,
    "SERVICE_UNAVAILABLE": 503,
}
_MAX_LISTED_NAME_COUNT: Final = 20


@model
class ErrorDetail:
    """One issue in a request, and the field that has it."""

    field: str | None = None
    code: ErrorCode
    message: str
    suggestion: str | None = None


class AMTPError(Exception):
    """An error that may be sent to the peer. The default `status_code` depends on `code`."""

    __match_args__ = ("code", "message")

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        status_code: StatusCode | None = None,
        details: Iterable[ErrorDetail] | None = None,
    ) -> None:
        self.code: ErrorCode = code
        self.message = message
        self.status_code: StatusCode = status_code or _DEFAULT_STATUS_CODES.get(code, 400)
        self.details = tuple(details or ())
        self.args = (code, message, self.status_code, self.details)

    @property
    def retryable(self) -> bool:
        """Whether the same request may succeed later."""
        return self.code in ("RATE_LIMITED", "SERVER_ERROR", "SERVICE_UNAVAILABLE")

    def __str__(self) -> str:
        lines = [self.message]
        for detail in self.details:
            lines.append(": ".join(filter(None, (detail.field, detail.message))))
        return "\n  ".join(lines)


class PageError(AMTPError, ValueError):
    """A page cannot be read. `line` counts from 1."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__("INVALID_REQUEST", message)
        self.line = line
        self.args = (line, message)

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


class PageLossError(AMTPError, ValueError):
    """Markdown cannot represent `parts` of a document: paths such as `forms[0].csrfToken`."""

    def __init__(self, parts: Iterable[str], reason: str = "") -> None:
        self.parts = tuple(parts)
        message = f"markdown cannot carry {format_names(self.parts)}"
        super().__init__("SERVER_ERROR", f"{message}: {reason}" if reason else message)
        self.args = (self.parts, reason)


@dataclass(frozen=True, slots=True)
class PageWarning:
    """The page reader skipped something, or made an assumption. `line` counts from 1."""

    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


def make_field_detail(field: str, message: str, suggestion: str | None = None) -> ErrorDetail:
    """Return the `VALIDATION_ERROR` detail for `field`."""
    return ErrorDetail(field=field, code="VALIDATION_ERROR", message=message, suggestion=suggestion)


def to_amtp_error(error: BaseException) -> AMTPError:
    """Return `error` if it may be sent to a peer, and otherwise a generic `SERVER_ERROR`."""
    return error if isinstance(error, AMTPError) else AMTPError("SERVER_ERROR", "internal error")


def format_names(names: Iterable[str]) -> str:
    """Join `names` for an error message, replacing the end of a long list with its count."""
    names = list(names)
    text = ", ".join(names[:_MAX_LISTED_NAME_COUNT])
    omitted_count = len(names) - _MAX_LISTED_NAME_COUNT
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
