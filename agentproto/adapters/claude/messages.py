"""Models of the fields that the adapter reads in Claude Code's stream and saved conversations."""

from typing import Annotated, Literal

from ..._shared.v6_fields import Count
from ...kit import JsonObject, JsonValue, Wire, model
from ..form_schemas import FormSchema
from ..json_helpers import CamelCaseModel, SnakeCaseModel, as_text, get_text
from ..usage import Usage


@model
class TokenUsage(SnakeCaseModel):
    """The token counts of one message, or of one run."""

    input_tokens: Count | None = None
    cache_read_input_tokens: Count | None = None
    cache_creation_input_tokens: Count | None = None
    output_tokens: Count | None = None

    def to_usage(self) -> Usage:
        """Convert to a `Usage`."""
        return Usage(
            input_tokens=self.input_tokens,
            cache_read_tokens=self.cache_read_input_tokens,
            cache_write_tokens=self.cache_creation_input_tokens,
            output_tokens=self.output_tokens,
        )


@model
class ContentBlock(SnakeCaseModel):
    """A text, thinking, tool call or tool result block, or a delta of one."""

    type: str = "untyped"
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: JsonValue = None
    tool_use_id: str = ""
    content: JsonValue = None
    is_error: bool = False


@model
class ApiMessage(SnakeCaseModel):
    """A message of the Anthropic API."""

    id: str | None = None
    model: str | None = None
    content: str | tuple[ContentBlock, ...] = ()
    stop_reason: str | None = None
    usage: TokenUsage | None = None

    @property
    def blocks(self) -> tuple[ContentBlock, ...]:
        """The content, with a plain string wrapped in a text block."""
        content = self.content
        return (ContentBlock(type="text", text=content),) if isinstance(content, str) else content


@model
class ToolResultDetails(CamelCaseModel):
    """The structured data that Claude Code adds to a tool result. Each tool has its own keys."""

    type: JsonValue = None
    interrupted: JsonValue = None
    stdout: JsonValue = None
    stderr: JsonValue = None
    persisted_output_path: str | None = None
    task: JsonValue = None
    success: JsonValue = None
    status: JsonValue = None
    agent_id: str | None = None


type _ToolUseResult = ToolResultDetails | tuple[JsonValue, ...] | str | float | bool


@model
class Record(SnakeCaseModel):
    """The base of every line. A `saved_*` field is the camelCase key of a saved conversation."""

    uuid: str | None = None
    session_id: str | None = None
    saved_session_id: Annotated[str | None, Wire("sessionId")] = None
    cwd: str | None = None
    timestamp: JsonValue = None
    parent_tool_use_id: str | None = None
    is_sidechain: Annotated[bool | None, Wire("isSidechain")] = None

    @property
    def is_saved(self) -> bool:
        """Whether the record is from a saved conversation, not from the stream."""
        return self.saved_session_id is not None or self.is_sidechain is not None


@model
class AssistantRecord(Record):
    """One or more complete content blocks from the model."""

    type: Literal["assistant"]
    message: ApiMessage
    error: JsonValue = None
    is_api_error: Annotated[bool, Wire("isApiErrorMessage")] = False
    aborted: bool = False
    saved_aborted: Annotated[bool, Wire("isAbortedMidStream")] = False
    supersedes: tuple[str, ...] = ()
    saved_supersedes: Annotated[tuple[str, ...], Wire("supersedesUuids")] = ()


@model
class UserRecord(Record):
    """A prompt, tool results, or a synthetic message that Claude Code wrote in the user role."""

    type: Literal["user"]
    message: ApiMessage
    tool_use_result: _ToolUseResult | None = None
    saved_tool_use_result: Annotated[_ToolUseResult | None, Wire("toolUseResult")] = None
    is_meta: Annotated[bool, Wire("isMeta")] = False
    is_synthetic: Annotated[bool, Wire("isSynthetic")] = False
    is_compact_summary: Annotated[bool, Wire("isCompactSummary")] = False
    origin: JsonValue = None


@model
class Attachment(CamelCaseModel):
    """Context for the model, a queued user message, or a turn's structured output in `data`."""

    type: str = "untyped"
    prompt: str | tuple[ContentBlock, ...] = ()
    command_mode: str = "prompt"
    data: JsonValue = None
    origin: JsonValue = None


@model
class AttachmentRecord(Record):
    """An attachment that Claude Code passed to the model along with a message."""

    type: Literal["attachment"]
    attachment: Attachment


@model
class ApiEvent(SnakeCaseModel):
    """One event of the Anthropic API's stream."""

    type: str
    index: int = 0
    content_block: ContentBlock | None = None
    delta: ContentBlock | None = None


@model
class AbandonedBlocks(SnakeCaseModel):
    """The blocks of a message that Claude Code has discarded."""

    from_block_index: int = 0


@model
class StreamEventRecord(Record):
    """A streaming event for a block that an assistant record later repeats in full."""

    type: Literal["stream_event"]
    event: ApiEvent
    abandoned_blocks: AbandonedBlocks | None = None


@model
class ResultRecord(Record):
    """The end of one run of the main agent."""

    type: Literal["result"]
    subtype: str | None = None
    is_error: bool | None = None
    result: JsonValue = None
    structured_output: JsonValue = None
    errors: tuple[JsonValue, ...] = ()
    terminal_reason: str | None = None
    stop_reason: str | None = None
    usage: TokenUsage | None = None
    total_cost_usd: float | None = None
    duration_ms: float | None = None
    origin: JsonValue = None

    @property
    def error_code(self) -> str | None:
        """The error code if the run failed, and None otherwise."""
        if self.subtype and self.subtype.startswith("error"):
            return self.subtype
        return "error" if self.is_error else None

    @property
    def error_message(self) -> str:
        """The description of the run's errors."""
        return "\n".join(map(as_text, self.errors)) or as_text(self.result)


@model
class BackgroundTask(SnakeCaseModel):
    """A sub-agent, command or monitor that runs in the background."""

    task_id: str = ""
    task_type: str | None = None
    ambient: bool = False  # An ambient task is a monitor, which never ends.


@model
class SystemRecord(Record):
    """A status message from Claude Code about a run, a hook, a task or a retry."""

    type: Literal["system", "tool_progress"]
    subtype: str = ""
    model: str | None = None
    permission_mode: Annotated[str | None, Wire("permissionMode")] = None
    hook_id: str | None = None
    hook_name: str | None = None
    outcome: str | None = None
    task_id: str = ""
    task_type: str | None = None
    ambient: bool = False
    is_backgrounded: bool | None = None
    status: JsonValue = None
    state: JsonValue = None
    patch: JsonValue = None
    tasks: tuple[BackgroundTask, ...] = ()
    tool_use_id: str = ""
    tool_name: str | None = None
    description: JsonValue = None
    summary: JsonValue = None
    message: JsonValue = None
    content: JsonValue = None
    text: JsonValue = None
    error: JsonValue = None
    error_code: JsonValue = None
    compact_result: JsonValue = None
    compact_error: JsonValue = None
    lost: JsonValue = None
    failed: JsonValue = None
    retracted_message_uuids: tuple[str, ...] = ()
    saved_retracted_uuids: Annotated[tuple[str, ...], Wire("retractedMessageUuids")] = ()

    @property
    def display_text(self) -> str:
        """The text for the user, which each subtype has in a different field."""
        error_message = get_text(self.error, "message")
        for candidate in (self.message, self.content, self.text, error_message, self.error):
            if candidate and isinstance(candidate, str):
                return candidate
        return ""


@model
class RateLimitInfo(CamelCaseModel):
    """The state of one of the account's usage limits."""

    status: str | None = None
    rate_limit_type: str | None = None
    resets_at: float | None = None  # In seconds since the Unix epoch.


@model
class AccountRecord(Record):
    """A change in the account's usage limits or authentication."""

    type: Literal["rate_limit_event", "auth_status"]
    rate_limit_info: RateLimitInfo | None = None
    error: JsonValue = None


@model
class ControlRequest(SnakeCaseModel):
    """The body of a control request."""

    subtype: str = ""
    tool_name: str = ""
    tool_use_id: str | None = None
    input: JsonObject | None = None
    title: JsonValue = None
    description: JsonValue = None
    decision_reason: JsonValue = None
    blocked_path: JsonValue = None
    non_blocking: bool = False  # Claude Code does not wait for the answer.
    mcp_server: JsonValue = None
    mcp_server_name: str | None = None
    message: JsonValue = None
    url: str | None = None
    requested_schema: FormSchema | None = None


@model
class ControlResponse(SnakeCaseModel):
    """The body of a control response. It can contain account details."""

    subtype: str = ""
    request_id: str | None = None
    response: JsonValue = None
    error: JsonValue = None


@model
class ControlRecord(Record):
    """A control request, which awaits a reply on stdin, or its cancellation or response."""

    type: Literal["control_request", "control_cancel_request", "control_response"]
    request_id: str | None = None
    request: ControlRequest | None = None
    response: ControlResponse | None = None


@model
class CommandLifecycleRecord(Record):
    """The progress of a user message that was sent with a uuid."""

    type: Literal["command_lifecycle"]
    command_uuid: str = ""
    state: str = ""


@model
class UnknownRecord(Record):
    """A line of a type that produces no event."""

    type: str = "untyped"


Message = (
    AssistantRecord
    | UserRecord
    | AttachmentRecord
    | StreamEventRecord
    | ResultRecord
    | SystemRecord
    | AccountRecord
    | ControlRecord
    | CommandLifecycleRecord
    | UnknownRecord
)
