"""The types that a site's handlers and middleware share. The site itself calls them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ..kit import model
from .documents import AMTPDocument, ExtraKeys
from .enums import StatusCode
from .messages import AMTPPageRequest, AMTPResponseHeaders, Session


@model
class ContextUser:
    """The user that middleware authenticated for a request."""

    id: str
    username: str
    extra: ExtraKeys = field(default_factory=frozendict, repr=False)


@dataclass(slots=True, kw_only=True)
class ContextResponse:
    """The response that middleware and a handler build."""

    status_code: StatusCode = 200
    headers: AMTPResponseHeaders = field(default_factory=AMTPResponseHeaders)
    body: AMTPDocument | str | None = field(default=None, repr=False)


@dataclass(slots=True, kw_only=True)
class AMTPContext:
    """The mutable state of one request. It is never serialized, so it is not a model."""

    request: AMTPPageRequest
    response: ContextResponse = field(default_factory=ContextResponse)
    session: Session | None = None
    user: ContextUser | None = None
    state: dict[str, object] = field(default_factory=dict, repr=False)
    resolved_permissions: list[str] | None = None


AMTPMiddleware = Callable[[AMTPContext, Callable[[], Awaitable[None]]], Awaitable[None]]
AMTPHandler = Callable[[AMTPPageRequest], Awaitable[AMTPDocument | str]]
