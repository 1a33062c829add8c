"""The HTTP binding: the URL, headers and error replies, independent of any HTTP library."""

import re
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Final, Literal, NamedTuple

from .._shared.http_headers import RawHeaders, fold_headers
from ..kit import (
    Format,
    JsonObject,
    Wire,
    model,
    parse,
    safe_parse,
    safe_parse_json,
    to_dict,
    to_json,
)
from ..kit.internal import get_wire_names
from .content import Count, InvokeModel
from .events import ErrorCode, InvokeError

STREAM_HEADERS: Final[Mapping[str, str]] = frozendict(
    **{"Content-Type": "text/event-stream", "Cache-Control": "no-cache"}
)

# The reference specifies only 409. The other codes follow standard HTTP semantics.
_HTTP_STATUS_BY_ERROR_CODE: Final[dict[ErrorCode, int]] = {
    "invalid_request": 400,
    "unauthorized": 401,
    "invoke_in_progress": 409,
    "rate_limited": 429,
    "upstream_error": 502,
    "tool_error": 500,
    "internal": 500,
}

_HEADER_VALUE: Final = Format("printable ASCII with no space at either end", "(?! )[ -~]+(?<! )")
_BEARER: Final = Format("Bearer and a token of visible ASCII", "[Bb][Ee][Aa][Rr][Ee][Rr] +[!-~]+")


@model
class RequestHeaders(InvokeModel):
    """The headers that identify a client. The server must still authenticate the token."""

    protocol_version: Annotated[Literal["1"], Wire("X-Ggui-Protocol-Version")] = "1"
    app_id: Annotated[str, _HEADER_VALUE, Wire("X-Ggui-App-Id")]
    session_id: Annotated[str, _HEADER_VALUE, Wire("X-Ggui-Host-Session-Id")] | None = None
    authorization: Annotated[str, _BEARER, Wire("Authorization")] | None = field(
        default=None, repr=False
    )

    @property
    def token(self) -> str | None:
        """The bearer token, if the request has one."""
        return self.authorization and self.authorization.split()[1]


class ErrorReply(NamedTuple):
    """The status, headers and body with which a server rejects a request."""

    status: int
    headers: dict[str, str]
    body: bytes


@model
class ReplyError:
    """The error in a reply whose status is not 2xx. `code` may be any string."""

    code: str
    message: str
    retry_after_ms: Count | None = None


@model
class _ErrorBody(InvokeModel):
    error: JsonObject


def invoke_url(endpoint_url: str) -> str:
    """Return the URL to POST to: `endpoint_url` with `/invoke` appended to its path."""
    base, *query_and_fragment = re.split("([?#])", endpoint_url, maxsplit=1)
    return "".join([base.removesuffix("/"), "/invoke", *query_and_fragment])


def request_headers(
    app_id: str, *, session_id: str | None = None, token: str | None = None
) -> dict[str, str]:
    """Build the request headers for `app_id`, `session_id` and the bearer `token`.

    Raise `AgentProtocolValidationError` if an argument is not a valid header value.
    """
    authorization = None if token is None else f"Bearer {parse(str, token)}"
    identity = RequestHeaders(app_id=app_id, session_id=session_id, authorization=authorization)
    headers = {"Content-Type": "application/json", "Accept": "text/event-stream"}
    return headers | {name: str(value) for name, value in to_dict(identity).items()}


def read_request_headers(headers: RawHeaders) -> RequestHeaders:
    """Parse a request's `headers`, which are a mapping or (name, value) pairs.

    Raise `AgentProtocolValidationError` if an Invoke header is missing or invalid.
    """
    values_by_name = fold_headers(headers)
    invoke_headers = {
        name: values_by_name[name.lower()]
        for name in get_wire_names(RequestHeaders)
        if name.lower() in values_by_name
    }
    return parse(RequestHeaders, invoke_headers)


def error_reply(code: ErrorCode, message: str, *, retry_after_ms: int | None = None) -> ErrorReply:
    """Build the HTTP reply that rejects a request with `code` and `message`.

    `retry_after_ms` also sets `Retry-After`, rounded up to seconds. After the stream has started,
    use `Writer.fail` instead.
    """
    error = InvokeError(code=code, message=message, retry_after_ms=retry_after_ms)
    headers = {"Content-Type": "application/json"}
    if error.code == "unauthorized":
        headers["WWW-Authenticate"] = "Bearer"
    if error.retry_after_ms is not None:
        headers["Retry-After"] = str((error.retry_after_ms + 999) // 1000)
    body = f'{{"error":{to_json(error)}}}'.encode()
    return ErrorReply(_HTTP_STATUS_BY_ERROR_CODE[error.code], headers, body)


def read_error_reply(status: int, body: str | bytes) -> ReplyError:
    """Extract the error from a reply with HTTP `status`.

    Any `body` is accepted, because a proxy may have written it.
    """
    parsed_body = safe_parse_json(_ErrorBody, body)
    error = parsed_body.data.error if parsed_body else {}
    code = error.get("code")
    message = error.get("message")
    retry_after = safe_parse(Count, error.get("retryAfterMs"))
    return ReplyError(
        code=code if isinstance(code, str) else "transport_error",
        message=message if isinstance(message, str) else f"HTTP {status}",
        retry_after_ms=retry_after.data if retry_after else None,
    )
