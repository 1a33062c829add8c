"""The models of a page: `AMTPDocument` and the types that it contains."""

from dataclasses import field
from typing import Annotated, Literal

from ..kit import Extra, JsonObject, JsonValue, Length, Null, Wire, model
from ..kit.internal import JsonNumber
from .enums import (
    AMTPVersion,
    FormFieldType,
    HTTPMethod,
    LinkType,
    MarkdownNodeType,
    ParameterType,
)

type ExtraKeys = Annotated[JsonObject, Extra()]


@model
class MarkdownNode:
    """A heading, a line of text, an image or another element of a page's content."""

    type: MarkdownNodeType
    children: tuple[MarkdownNode, ...] | None = None
    content: str | None = None
    url: str | None = None
    alt: str | None = None
    title: str | None = None
    metadata: JsonObject | None = None
    description: str | None = None
    media_type: Literal["image", "video", "audio"] | None = None


@model
class DocumentMetadata:
    """A page's metadata. With `session_required`, every action requires a session."""

    page_id: str | None = None
    page_type: str | None = None
    version: str | None = None
    updated_at: str | None = None
    cache_control: str | None = None
    session_required: bool | None = None
    extra: ExtraKeys = field(default_factory=frozendict)


@model
class StructuredData:
    """A schema.org entry of any `type`; `StructuredDataType` lists the common types."""

    context: Annotated[str | None, Wire("@context")] = None
    type: Annotated[str, Length(1), Wire("@type")]
    name: str | None = None
    description: str | None = None
    url: str | None = None
    image: str | None = None
    extra: ExtraKeys = field(default_factory=frozendict)


@model
class Link:
    """A URL that an agent can navigate to from a page."""

    text: str
    url: str
    type: LinkType
    title: str | None = None
    method: HTTPMethod | None = None
    data: JsonObject | None = None


@model
class Cursor:
    """An opaque position in a list of results."""

    value: str
    direction: Literal["forward", "backward"] | None = None


@model
class PageInfo:
    """The cursors at the two ends of a page, and whether more pages exist beyond them."""

    has_next_page: bool
    has_previous_page: bool
    start_cursor: str | None = None
    end_cursor: str | None = None
    total_count: JsonNumber | None = None


@model
class Pagination:
    """A page's position in a sequence of pages, by number or by cursor."""

    current_page: JsonNumber | None = None
    total_pages: JsonNumber | None = None
    items_per_page: JsonNumber | None = None
    total_items: JsonNumber | None = None
    has_next_page: bool | None = None
    has_previous_page: bool | None = None
    next_url: str | None = None
    previous_url: str | None = None
    page_info: PageInfo | None = None
    next_cursor: str | None = None
    previous_cursor: str | None = None
    current_cursor: str | None = None


@model
class ActionParameter:
    """A parameter of an action, and the constraints on its value."""

    name: str
    type: ParameterType
    required: bool | None = None
    description: str | None = None
    default: JsonValue | Null | None = None
    enum: tuple[str, ...] | None = None
    min: JsonNumber | None = None
    max: JsonNumber | None = None
    pattern: str | None = None
    validation: JsonObject | None = None


@model
class RateLimit:
    """How often an action may be called."""

    requests: JsonNumber
    window: Literal["second", "minute", "hour", "day"]
    burst: JsonNumber | None = None


@model
class Action:
    """An operation that an agent can call, and the permissions that it requires."""

    id: str
    label: str | None = None
    description: str | None = None
    method: HTTPMethod
    endpoint: str
    parameters: tuple[ActionParameter, ...] | None = None
    requires_authentication: bool | None = None
    idempotent: bool | None = None
    timeout_ms: JsonNumber | None = None
    expected_outcomes: tuple[str, ...] | None = None
    rate_limit: RateLimit | None = None
    permissions: tuple[str, ...] | None = None


@model
class FormOption:
    """One choice of a select or radio field."""

    value: str
    label: str
    disabled: bool | None = None


@model
class FieldValidation:
    """An additional constraint on a field, and its error message."""

    type: Literal["email", "url", "phone", "pattern", "custom"]
    pattern: str | None = None
    message: str | None = None
    extra: ExtraKeys = field(default_factory=frozendict)


@model
class FormField:
    """One input of a form, and the constraints on its value."""

    name: str
    type: FormFieldType
    label: str | None = None
    placeholder: str | None = None
    description: str | None = None
    required: bool | None = None
    # A hidden field's default is often a token.
    default: JsonValue | Null | None = field(default=None, repr=False)
    options: tuple[FormOption, ...] | None = None
    validation: FieldValidation | None = None
    max_length: JsonNumber | None = None
    min_length: JsonNumber | None = None
    pattern: str | None = None
    multiple: bool | None = None
    accept: str | None = None


@model
class Form:
    """A set of fields that an agent fills in and submits."""

    id: str
    action: str
    method: HTTPMethod
    endpoint: str
    label: str | None = None
    description: str | None = None
    fields: tuple[FormField, ...]
    submit_label: str | None = None
    cancel_label: str | None = None
    multipart: bool | None = None
    csrf_token: str | None = field(default=None, repr=False)


@model
class Permission:
    """A permission that a session may have, and the actions that require it."""

    id: str
    name: str
    description: str | None = None
    resource: str
    actions: tuple[str, ...]
    constraints: JsonObject | None = None


@model
class PolicyCondition:
    """A test of one field of a session, named by a dotted path."""

    field: str
    operator: Literal["eq", "neq", "in", "gt", "lt", "contains", "exists"]
    value: JsonValue | Null | None = None


@model
class Policy:
    """Grants permissions to sessions that have one of its roles and meet its conditions."""

    id: str
    name: str
    description: str | None = None
    permissions: tuple[str, ...]
    roles: tuple[str, ...] | None = None
    conditions: tuple[PolicyCondition, ...] | None = None
    priority: JsonNumber | None = None


@model
class Skill:
    """A named group of actions. It grants nothing."""

    id: str
    name: str
    description: str | None = None
    actions: tuple[str, ...]
    permissions: tuple[str, ...] | None = None
    requires: tuple[str, ...] | None = None
    metadata: JsonObject | None = None


@model
class AMTPDocument:
    """The structured content of a page."""

    type: Literal["document"] = "document"
    version: AMTPVersion = "1.0"
    title: str
    path: str
    nodes: tuple[MarkdownNode, ...] = ()
    actions: tuple[Action, ...] = ()
    forms: tuple[Form, ...] = ()
    links: tuple[Link, ...] = ()
    metadata: DocumentMetadata = field(default_factory=DocumentMetadata)
    structured_data: Annotated[tuple[StructuredData, ...] | None, Wire("structured_data")] = None
    pagination: Pagination | None = None
    permissions: tuple[Permission, ...] | None = None
    policies: tuple[Policy, ...] | None = None
    skills: tuple[Skill, ...] | None = None
