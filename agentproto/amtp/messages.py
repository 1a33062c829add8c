"""The messages that agents and sites exchange, other than documents.

`repr` omits credentials, and the free-form fields that often contain them.
"""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Literal

from .._shared.duplicates import find_duplicate_indexes
from ..kit import Extra, Faults, Format, JsonObject, JsonValue, Null, Wire, fault, model, rule
from ..kit.internal import JavaScript, JsonNumber
from .documents import DocumentMetadata, Pagination, Permission, Policy, Skill
from .enums import AgentCapability, AMTPVersion, MIMEType, StreamUpdateType

type HeaderValue = Annotated[str, Format("a header with no CR, LF or NUL", r"[^\r\n\u0000]*")]
type Headers = Annotated[Mapping[HeaderValue, HeaderValue], JavaScript()]
type _SessionHeader = Annotated[HeaderValue | None, Wire("x-session-id")]
type Query = Annotated[Mapping[str, str | tuple[str, ...]], JavaScript()]


@model
class _ExtensibleHeaders:
    extra: Annotated[Headers, Extra()] = field(default_factory=frozendict, repr=False)


@model
class AMTPRequestHeaders(_ExtensibleHeaders):
    """A request's headers. Headers without a declared field are in `extra`."""

    accept: HeaderValue | None = None
    user_agent: Annotated[HeaderValue | None, Wire("user-agent")] = None
    x_amtp_capabilities: Annotated[HeaderValue | None, Wire("x-amtp-capabilities")] = None
    x_session_id: _SessionHeader = field(default=None, repr=False)
    x_agent_identity: Annotated[HeaderValue | None, Wire("x-agent-identity")] = None
    x_agent_context: Annotated[HeaderValue | None, Wire("x-agent-context")] = None
    authorization: HeaderValue | None = field(default=None, repr=False)


@model
class AMTPResponseHeaders(_ExtensibleHeaders):
    """A response's headers. Headers without a declared field are in `extra`."""

    content_type: Annotated[MIMEType, Wire("content-type")] = "text/amtp+markdown"
    x_amtp_version: Annotated[AMTPVersion, Wire("x-amtp-version")] = "1.0"
    x_session_id: _SessionHeader = field(default=None, repr=False)
    cache_control: Annotated[HeaderValue | None, Wire("cache-control")] = None
    etag: HeaderValue | None = None
    x_amtp_next_action: Annotated[HeaderValue | None, Wire("x-amtp-next-action")] = None


@model
class AMTPPageRequest:
    """A request for a page."""

    path: str
    headers: AMTPRequestHeaders = field(default_factory=AMTPRequestHeaders)
    query: Query | None = None
    session_id: str | None = field(default=None, repr=False)
    capabilities: tuple[AgentCapability, ...] | None = None


@model
class AMTPActionRequest:
    """A request to run an action."""

    action: str
    parameters: JsonObject | None = field(default=None, repr=False)
    session_id: str = field(repr=False)
    request_id: str | None = None
    metadata: JsonObject | None = None


@model
class AMTPSuccessResponse[T = JsonValue]:
    """The response to a request that succeeded. Its type argument is the type of `data`."""

    status: Literal["success"] = "success"
    data: T | Null | None = field(default=None, repr=False)
    metadata: JsonObject | None = None
    headers: AMTPResponseHeaders | None = None


@model
class ResponseError:
    """The error of a failed request."""

    code: str
    message: str
    details: JsonObject | None = None
    request_id: str | None = None
    timestamp: str | None = None


@model
class AMTPErrorResponse:
    """The response to a request that failed."""

    status: Literal["error"] = "error"
    error: ResponseError


type AMTPResponse[T = JsonValue] = AMTPSuccessResponse[T] | AMTPErrorResponse


@model
class PageRequestOptions:
    """The optional settings of a request for a page."""

    session_id: HeaderValue | None = field(default=None, repr=False)
    capabilities: tuple[AgentCapability, ...] | None = None
    headers: Headers | None = field(default=None, repr=False)
    query: Query | None = None


@model
class PageResponseOptions:
    """The optional headers of a page's response."""

    cache_control: HeaderValue | None = None
    etag: HeaderValue | None = None
    session_id: HeaderValue | None = field(default=None, repr=False)
    next_action: HeaderValue | None = None


@model
class ContentNegotiation:
    """The format chosen for a response."""

    mime_type: MIMEType
    quality: JsonNumber
    char_set: str | None = None


@model
class ActionError:
    """The error of a failed action."""

    code: str
    message: str


@model
class ActionResult:
    """The result of one action."""

    action_id: str
    status: Literal["success", "error"]
    result: JsonObject | None = field(default=None, repr=False)
    next_actions: tuple[str, ...] | None = None
    redirect_to: str | None = None
    error: ActionError | None = None
    request_id: str | None = None  # Not in the protocol, but the reference server sends it.


@model
class BatchActionItem:
    """One action to run in a batch."""

    request_id: str
    action: str
    parameters: JsonObject | None = field(default=None, repr=False)


@model
class BatchOptions:
    """A batch's behavior after a failure, and its timeout."""

    atomic: bool | None = None
    continue_on_error: bool | None = None
    timeout_ms: JsonNumber | None = None


@model
class AMTPBatchRequest:
    """A request to run several actions in order."""

    batch_id: str | None = None
    actions: tuple[BatchActionItem, ...]
    options: BatchOptions | None = None
    session_id: str | None = field(default=None, repr=False)
    metadata: JsonObject | None = None

    @rule
    def _check_unique_request_ids(self) -> Faults:
        for index in find_duplicate_indexes(item.request_id for item in self.actions):
            yield fault("repeats an earlier request id", "actions", index, "requestId")


@model
class BatchError:
    """The error of a batch, with the items that did not succeed."""

    code: str
    message: str
    failed_request_ids: tuple[str, ...] | None = None


@model
class AMTPBatchResponse:
    """A result for each item of a batch, in the order of the request."""

    batch_id: str | None = None
    status: Literal["success", "partial", "failed"]
    results: tuple[ActionResult, ...]
    error: BatchError | None = None
    metadata: JsonObject | None = None


@model
class FormSubmission:
    """The values that a client sends for a form."""

    form_id: str
    values: JsonObject = field(repr=False)
    session_id: str | None = field(default=None, repr=False)
    request_id: str | None = None


@model
class Session:
    """A caller's identity and permissions, and their expiry time."""

    session_id: str = field(repr=False)
    user_id: str | None = None
    username: str | None = None
    email: str | None = None
    created_at: str
    expires_at: str
    last_activity_at: str
    capabilities: tuple[str, ...] = ()
    permissions: tuple[str, ...] = ()
    preferences: JsonObject | None = None
    metadata: JsonObject | None = None


@model
class LoginRequest:
    """A request for a session."""

    username: str
    password: str = field(repr=False)
    remember_me: bool | None = None


@model
class LoginResponse:
    """The session that a login created."""

    session_id: str = field(repr=False)
    user_id: str
    username: str
    expires_at: str
    capabilities: tuple[str, ...]
    preferences: JsonObject | None = None


@model
class ServerSentEvent:
    """One event of a stream, with its data decoded."""

    event: str = "message"
    data: JsonObject
    id: str | None = None
    retry: JsonNumber | None = None


@model
class StreamUpdate:
    """A change to a page, sent as the data of an event."""

    type: StreamUpdateType
    data: JsonObject
    timestamp: str


@model
class NotificationEvent:
    """The payload of a webhook. `type` is a `NotificationEventType` or a site's own."""

    id: str
    type: str
    timestamp: str
    data: JsonObject
    metadata: JsonObject | None = None


@model
class WebhookSubscription:
    """A URL that receives the events it lists, or all of them for `*`."""

    id: str
    url: str
    events: tuple[str, ...]
    secret: str | None = field(default=None, repr=False)
    created_at: str
    active: bool
    description: str | None = None


@model
class RegisterWebhookRequest:
    """A request to subscribe a URL to events."""

    url: str
    events: tuple[str, ...]
    secret: str | None = field(default=None, repr=False)
    description: str | None = None


@model
class RegisterWebhookResponse:
    """The subscription that a request created."""

    subscription: WebhookSubscription
    test_command: str | None = field(default=None, repr=False)


@model
class AMTPQLQuery:
    """The text of an AMTP-QL query."""

    raw: str
    variables: JsonObject | None = None


@model
class AMTPQLQueryRequest:
    """The body of a request to run a query."""

    query: str
    variables: JsonObject | None = None


@model
class AMTPQLResult:
    """A query's data. The items of a list with sub-selections have only the selected keys."""

    title: str | None = None
    path: str | None = None
    version: str | None = None
    metadata: DocumentMetadata | None = None
    pagination: Pagination | None = None
    actions: tuple[JsonObject, ...] | None = None
    forms: tuple[JsonObject, ...] | None = None
    links: tuple[JsonObject, ...] | None = None
    structured_data: Annotated[tuple[JsonObject, ...] | None, Wire("structured_data")] = None
    nodes: tuple[JsonObject, ...] | None = None
    permissions: tuple[Permission, ...] | None = None
    policies: tuple[Policy, ...] | None = None
    skills: tuple[Skill, ...] | None = None


@model
class AMTPQLError:
    """The error of a failed query."""

    message: str
    path: tuple[str, ...] | None = None
    extensions: JsonObject | None = None


@model
class AMTPQLQueryResponse:
    """A query's data, or its errors."""

    data: AMTPQLResult | None = None
    errors: tuple[AMTPQLError, ...] | None = None


@model
class AMTPQLSelection:
    """One field of a parsed query, with its arguments and sub-selections."""

    field: str
    arguments: JsonObject | None = None
    selections: tuple[AMTPQLSelection, ...] | None = None


@model
class AMTPQLParsedQuery:
    """A query as a tree of selections."""

    selections: tuple[AMTPQLSelection, ...]
