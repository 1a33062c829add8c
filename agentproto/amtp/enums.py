"""The protocol's enumerations."""

from typing import Literal

AMTPVersion = Literal["1.0", "1.1", "2.0"]
MIMEType = Literal[
    "text/amtp+markdown", "application/amtp+markdown", "text/markdown", "text/html",
    "application/json", "text/event-stream", "application/x-www-form-urlencoded",
]  # fmt: skip
HTTPMethod = Literal["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"]
StatusCode = Literal[200, 201, 202, 204, 301, 302, 304, 400, 401, 403, 404, 409, 422, 429, 500, 503]
AgentCapability = Literal[
    "actions", "streaming", "forms", "tools", "multimodal", "pagination", "sessions", "file_upload"
]
MarkdownNodeType = Literal[
    "document", "heading", "paragraph", "blockquote", "list", "list_item", "code_block",
    "inline_code", "bold", "italic", "link", "image", "video", "audio", "table", "thematic_break",
    "action", "form", "metadata", "structured_data",
]  # fmt: skip
ParameterType = Literal[
    "string", "number", "integer", "boolean", "email", "url", "date", "datetime", "phone", "enum",
    "object", "array", "file",
]  # fmt: skip
FormFieldType = Literal[
    "text", "email", "password", "number", "checkbox", "radio", "select", "textarea", "file",
    "date", "time", "datetime", "hidden",
]  # fmt: skip
LinkType = Literal["internal", "external", "action", "navigation"]
AuthMethod = Literal["session_token", "bearer_token", "jwt", "api_key", "basic"]
StreamUpdateType = Literal[
    "page_update", "item_added", "item_removed", "item_updated", "price_changed", "stock_changed",
    "status_changed", "error", "completed",
]  # fmt: skip
NotificationEventType = Literal[
    "order.updated", "order.shipped", "message.new", "workspace.updated", "item.price_changed",
    "session.expired", "action.required",
]  # fmt: skip
StructuredDataType = Literal[
    "Product", "Event", "Person", "Organization", "LocalBusiness", "Article", "BlogPosting",
    "Review", "AggregateRating", "Offer", "Order", "Invoice", "Unknown",
]  # fmt: skip
ErrorCode = Literal[
    "VALIDATION_ERROR", "AUTH_REQUIRED", "PERMISSION_DENIED", "RESOURCE_NOT_FOUND",
    "INVALID_REQUEST", "RATE_LIMITED", "SERVER_ERROR", "SERVICE_UNAVAILABLE", "CONFLICT",
    "INVALID_STATE",
]  # fmt: skip
