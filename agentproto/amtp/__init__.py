"""Agent Markdown Transfer Protocol: its types, its pages and the checks they imply. No I/O."""

# The types are named once, in `__all__`.
# ruff: noqa: F403, F405

from .arguments import MAX_BODY_BYTES
from .authorization import authorize, find_action
from .batches import MAX_BATCH_ITEMS, run_batch
from .context import AMTPContext, AMTPHandler, AMTPMiddleware, ContextResponse, ContextUser
from .documents import *
from .enums import *
from .errors import AMTPError, ErrorDetail, PageError, PageLossError, PageWarning
from .event_stream import decode_event, read_events, write_event
from .exchange import (
    HTTPResponse,
    error_response,
    json_response,
    page_response,
    query_response,
    read_body,
    read_request,
)
from .messages import *
from .negotiation import negotiate
from .pages.blocks import MAX_BLOCK_DEPTH
from .pages.reader import MAX_PAGE_BYTES, MAX_PAGE_ITEMS, MAX_PAGE_LINES, Page, read_page
from .pages.writer import upgrade_page, write_page
from .pagination import next_page_url, previous_page_url
from .patterns.matcher import MAX_PATTERN_STEPS
from .patterns.syntax import MAX_PATTERN_LENGTH, MAX_PATTERN_NESTING
from .query import run_query
from .query_syntax import MAX_ARGUMENT_DEPTH, MAX_QUERY_DEPTH, parse_query
from .skills import check_skills, order_skills
from .validation import validate_form, validate_parameters
from .webhooks import (
    WEBHOOK_TOLERANCE_SECONDS,
    WebhookDelivery,
    sign_webhook,
    verify_webhook,
    webhook_deliveries,
)

__all__ = [
    "MAX_ARGUMENT_DEPTH", "MAX_BATCH_ITEMS", "MAX_BLOCK_DEPTH", "MAX_BODY_BYTES", "MAX_PAGE_BYTES",
    "MAX_PAGE_ITEMS", "MAX_PAGE_LINES", "MAX_PATTERN_LENGTH", "MAX_PATTERN_NESTING",
    "MAX_PATTERN_STEPS", "MAX_QUERY_DEPTH", "WEBHOOK_TOLERANCE_SECONDS", "AMTPActionRequest",
    "AMTPBatchRequest", "AMTPBatchResponse", "AMTPContext", "AMTPDocument", "AMTPError",
    "AMTPErrorResponse", "AMTPHandler", "AMTPMiddleware", "AMTPPageRequest", "AMTPQLError",
    "AMTPQLParsedQuery", "AMTPQLQuery", "AMTPQLQueryRequest", "AMTPQLQueryResponse", "AMTPQLResult",
    "AMTPQLSelection", "AMTPRequestHeaders", "AMTPResponse", "AMTPResponseHeaders",
    "AMTPSuccessResponse", "AMTPVersion", "Action", "ActionError", "ActionParameter",
    "ActionResult", "AgentCapability", "AuthMethod", "BatchActionItem", "BatchError",
    "BatchOptions", "ContentNegotiation", "ContextResponse", "ContextUser", "Cursor",
    "DocumentMetadata", "ErrorCode", "ErrorDetail", "FieldValidation", "Form", "FormField",
    "FormFieldType", "FormOption", "FormSubmission", "HTTPMethod", "HTTPResponse", "Link",
    "LinkType", "LoginRequest", "LoginResponse", "MIMEType", "MarkdownNode", "MarkdownNodeType",
    "NotificationEvent", "NotificationEventType", "Page", "PageError", "PageInfo", "PageLossError",
    "PageRequestOptions", "PageResponseOptions", "PageWarning", "Pagination", "ParameterType",
    "Permission", "Policy", "PolicyCondition", "RateLimit", "RegisterWebhookRequest",
    "RegisterWebhookResponse", "ResponseError", "ServerSentEvent", "Session", "Skill", "StatusCode",
    "StreamUpdate", "StreamUpdateType", "StructuredData", "StructuredDataType", "WebhookDelivery",
    "WebhookSubscription", "authorize", "check_skills", "decode_event", "error_response",
    "find_action", "json_response", "negotiate", "next_page_url", "order_skills", "page_response",
    "parse_query", "previous_page_url", "query_response", "read_body", "read_events", "read_page",
    "read_request", "run_batch", "run_query", "sign_webhook", "upgrade_page",
    "validate_form", "validate_parameters", "verify_webhook", "webhook_deliveries", "write_event",
    "write_page",
]  # fmt: skip
