"""Sans-I/O HTTP: parsing of requests, and building of responses."""

from dataclasses import dataclass, field
from html import escape
from http import HTTPStatus
from typing import Final, TypeForm, get_args
from urllib.parse import parse_qs

from .._shared.http_headers import RawHeaders
from ..kit import safe_parse_json, to_dict, to_json
from .arguments import (
    MAX_BODY_BYTES,
    WireObject,
    ensure_model,
    exceeds_size,
    make_request_error,
    read_headers,
)
from .documents import AMTPDocument
from .enums import AgentCapability, StatusCode
from .errors import AMTPError, to_amtp_error
from .messages import (
    AMTPErrorResponse,
    AMTPPageRequest,
    AMTPQLQueryRequest,
    AMTPRequestHeaders,
    AMTPResponseHeaders,
    PageResponseOptions,
    ResponseError,
)
from .negotiation import negotiate
from .pages.reader import read_page
from .pages.writer import write_page
from .query import run_query

# RFC 9110, section 15.5.2: every 401 response has a `WWW-Authenticate` header.
_DEFAULT_CHALLENGE: Final = 'Bearer realm="amtp"'


@dataclass(frozen=True, slots=True)
class HTTPResponse:
    """A response to send. Header names are in lower case."""

    status: StatusCode
    headers: dict[str, str] = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def status_line(self) -> str:
        """The status as WSGI expects it, such as `200 OK`."""
        return f"{self.status} {HTTPStatus(self.status).phrase}"


def read_request(target: str, headers: RawHeaders) -> AMTPPageRequest:
    """Parse a request from its `target`, such as `/shop?page=2`, and its `headers`.

    Raise `AMTPError` if a header is invalid.
    """
    path, _, query = target.partition("?")
    header_values = read_headers(headers)
    request: dict[str, object] = {"path": path, "headers": header_values}
    parameters = parse_qs(query, keep_blank_values=True)
    if parameters:
        request["query"] = {
            name: values if len(values) > 1 else values[0] for name, values in parameters.items()
        }
    session_id = header_values.get("x-session-id")
    if session_id:
        request["sessionId"] = session_id
    capability_list = header_values.get("x-amtp-capabilities")
    if capability_list is not None:
        names = dict.fromkeys(name.strip().lower() for name in capability_list.split(","))
        request["capabilities"] = [name for name in names if name in get_args(AgentCapability)]
    return ensure_model(AMTPPageRequest, request)


def read_body[T](kind: TypeForm[T], body: str | bytes, *, max_bytes: int = MAX_BODY_BYTES) -> T:
    """Parse the JSON request `body` as the type `kind`.

    Raise `AMTPError`, with details for the client, if `body` is invalid or exceeds `max_bytes`.
    """
    if exceeds_size(body, max_bytes):
        raise AMTPError("INVALID_REQUEST", f"the request body is larger than {max_bytes} bytes")
    result = safe_parse_json(kind, body)
    if not result:
        raise make_request_error("request body", result.issues)
    return result.data


def page_response(
    request: AMTPPageRequest | WireObject,
    page: AMTPDocument | WireObject | str,
    options: PageResponseOptions | WireObject | None = None,
    *,
    accept_loss: bool = False,
) -> HTTPResponse:
    """Return `page`, a document or markdown text, in the format that `request` accepts.

    `options` sets optional headers, and `accept_loss` is passed to `write_page`. The HTML format is
    only the escaped markdown: to serve your own HTML, call `negotiate` first.

    Raise `AMTPError` if an argument is invalid, or `page` cannot be converted.
    """
    request = ensure_model(AMTPPageRequest, request)
    page = page if isinstance(page, str) else ensure_model(AMTPDocument, page)
    options = ensure_model(PageResponseOptions, options or {})
    mime_type = negotiate(request.headers.accept).mime_type
    if mime_type == "application/json":
        text = to_json(read_page(page, request.path).document if isinstance(page, str) else page)
    else:
        text = page if isinstance(page, str) else write_page(page, accept_loss=accept_loss)
    if mime_type == "text/html":
        text = f"<!doctype html>\n<pre>{escape(text)}</pre>\n"
    headers = AMTPResponseHeaders(
        content_type=mime_type,
        x_amtp_version="1.0" if isinstance(page, str) else page.version,
        x_session_id=options.session_id,
        cache_control=options.cache_control,
        etag=options.etag,
        x_amtp_next_action=options.next_action,
        # Without `Vary`, a cache would serve one client's format to the next client.
        extra={"vary": "Accept"},
    )
    return _build_response(200, headers, text)


def json_response(value: object, status: StatusCode = 200) -> HTTPResponse:
    """Return a response with `status`, whose body is `value`: any model or JSON value."""
    headers = AMTPResponseHeaders(content_type="application/json")
    return _build_response(status, headers, to_json(value))


def error_response(
    error: BaseException,
    *,
    request_id: str | None = None,
    retry_after: int | None = None,
    challenge: str = _DEFAULT_CHALLENGE,
) -> HTTPResponse:
    """Return the response for `error`.

    An `AMTPError` has its own status. Any other exception becomes a 500 that reveals nothing.
    `request_id` is copied to the body, `retry_after` is in seconds, and `challenge` is the
    `WWW-Authenticate` header of a 401.
    """
    error = to_amtp_error(error)
    details = {"errors": list(map(to_dict, error.details))} if error.details else None
    response_error = ResponseError(
        code=error.code, message=error.message, details=details, request_id=request_id
    )
    response = json_response(AMTPErrorResponse(error=response_error), error.status_code)
    if response.status == 401:
        # Parsing `challenge` as a header rejects a line break in it.
        headers = ensure_model(AMTPRequestHeaders, {"www-authenticate": challenge})
        response.headers.update(headers.extra)
    if retry_after is not None:
        response.headers["retry-after"] = f"{retry_after:d}"
    return response


def query_response(
    document: AMTPDocument | WireObject, query: str | AMTPQLQueryRequest
) -> HTTPResponse:
    """Run `query` on `document`, and return its data, or its error with status 400."""
    try:
        return json_response({"data": run_query(document, query)})
    except AMTPError as error:
        return json_response({"errors": [{"message": error.message}]}, 400)


def _build_response(status: StatusCode, headers: AMTPResponseHeaders, text: str) -> HTTPResponse:
    wire_headers = {name: str(value) for name, value in to_dict(headers).items()}
    if headers.content_type != "application/json":
        wire_headers["content-type"] += "; charset=utf-8"
    if status == 401:
        wire_headers["www-authenticate"] = _DEFAULT_CHALLENGE
    # A lone surrogate has no UTF-8 encoding, so it is escaped as in JSON.
    return HTTPResponse(status, wire_headers, text.encode(errors="backslashreplace"))
