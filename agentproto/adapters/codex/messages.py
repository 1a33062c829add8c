"""Models of the fields that the adapter reads in Codex's output and saved sessions."""

from collections.abc import Mapping
from typing import Annotated, Literal

from ..._shared.v6_fields import Count
from ...kit import JsonValue, Wire, model
from ...kit.internal import SafeInteger
from ..json_helpers import CamelCaseModel, SnakeCaseModel
from ..usage import Usage


@model
class FileChange(SnakeCaseModel):
    """A change to one file. A saved session keys it by path, and has `type` for `kind`.

    The app-server protocol nests `type` and `move_path` in `kind`, and has one field, `diff`, for
    `unified_diff` and `content`.
    """

    path: str = ""
    kind: JsonValue = None
    type: JsonValue = None
    move_path: str | None = None
    move_path_uri: str | None = None  # `codex exec` has this for `move_path`.
    unified_diff: str | None = None
    content: str | None = None
    diff: str | None = None


@model
class Todo(SnakeCaseModel):
    """One step of the plan."""

    text: str = ""
    completed: bool = False


@model
class Item(SnakeCaseModel):
    """An item of any type, from `codex exec` or a saved session."""

    id: str = ""
    type: str | None = None
    item_type: str | None = None  # The name of `type` in older versions.
    status: str | None = None
    text: str = ""
    content: JsonValue = None
    summary_text: JsonValue = None
    summary: JsonValue = None  # The app-server's name for `summary_text`.
    message: str = ""
    command: JsonValue = None
    cwd: str | None = None
    aggregated_output: str = ""
    exit_code: SafeInteger | None = None
    changes: tuple[FileChange, ...] | Mapping[str, FileChange] = ()
    stderr: str = ""
    server: str | None = None
    tool: str | None = None
    prompt: str | None = None
    arguments: JsonValue = None
    result: JsonValue = None
    agents_states: JsonValue = None
    error: JsonValue = None
    query: str | None = None
    action: JsonValue = None
    items: tuple[Todo, ...] = ()
    content_items: JsonValue = None
    path: str | None = None
    review: str | None = None
    kind: JsonValue = None
    agent_path: str | None = None


@model
class TokenUsage(SnakeCaseModel):
    """The cumulative token counts of the thread."""

    input_tokens: Count = 0
    cached_input_tokens: Count = 0
    cache_write_input_tokens: Count | None = None
    output_tokens: Count = 0

    def to_usage(self) -> Usage:
        """Convert to a `Usage`. Codex includes the cached tokens in `input_tokens`."""
        cached_tokens = self.cached_input_tokens + (self.cache_write_input_tokens or 0)
        return Usage(
            input_tokens=max(self.input_tokens - cached_tokens, 0),
            cache_read_tokens=self.cached_input_tokens,
            cache_write_tokens=self.cache_write_input_tokens,
            output_tokens=self.output_tokens,
        )


@model
class TokenCountInfo(SnakeCaseModel):
    """The `info` of a saved `token_count` record."""

    total_token_usage: TokenUsage | None = None
    last_token_usage: TokenUsage | None = None


@model
class ItemEvent(SnakeCaseModel):
    """A finished item in a saved session."""

    type: Literal["item_completed"]
    turn_id: str | None = None
    item: Item | None = None


@model
class TokenCountEvent(SnakeCaseModel):
    """The token counts after a model request."""

    type: Literal["token_count"]
    info: TokenCountInfo | None = None


@model
class TurnEvent(SnakeCaseModel):
    """The start or the end of a turn."""

    type: Literal["task_started", "task_complete", "turn_aborted"]
    turn_id: str | None = None
    duration_ms: Count | None = None
    error: JsonValue = None


@model
class LegacyEvent(SnakeCaseModel):
    """What a session from before version 0.147 has in place of an `ItemEvent`.

    In any session, a `response_item` of type `agent_message` is a message from another agent.
    """

    type: Literal[
        "user_message",
        "agent_message",
        "agent_reasoning",
        "agent_reasoning_raw_content",
        "patch_apply_end",
        "mcp_tool_call_end",
        "web_search_end",
        "web_search_call",
        "context_compacted",
    ]
    message: JsonValue = None
    text: str = ""
    call_id: str = ""
    status: str | None = None
    success: bool = True
    changes: Mapping[str, FileChange] | None = None
    stderr: str = ""
    invocation: JsonValue = None
    result: JsonValue = None
    query: str | None = None
    action: JsonValue = None
    # A message from another agent.
    author: str = ""
    recipient: str = ""
    content: JsonValue = None


@model
class ModelMessage(SnakeCaseModel):
    """A message or reasoning as the model's API has it. An event has the same text."""

    type: Literal["message", "reasoning"]
    role: str | None = None


@model
class ToolCall(SnakeCaseModel):
    """A tool call as the model's API has it."""

    type: Literal["function_call", "custom_tool_call", "local_shell_call"]
    call_id: str = ""
    name: str = ""
    namespace: str = ""
    arguments: JsonValue = None
    input: str = ""
    action: JsonValue = None


@model
class ToolOutput(SnakeCaseModel):
    """What the model received for a `ToolCall`."""

    type: Literal["function_call_output", "custom_tool_call_output"]
    call_id: str = ""
    output: JsonValue = None


@model
class OtherPayload(SnakeCaseModel):
    """The payload of `session_meta` or `turn_context`, a warning, or one that is not read."""

    type: str = "untyped"
    id: str | None = None
    cwd: str | None = None
    model: str | None = None
    history_mode: str | None = None
    history_base: JsonValue = None
    forked_from_id: str | None = None
    parent_thread_id: str | None = None
    subagent_history_start_ordinal: int | None = None
    message: JsonValue = None


Payload = (
    ItemEvent
    | TokenCountEvent
    | TurnEvent
    | LegacyEvent
    | ModelMessage
    | ToolCall
    | ToolOutput
    | OtherPayload
)


@model(wire_names="camelCase")
class AppServerItem(Item):
    """An item in the app-server protocol, or the model's raw output item that causes one."""

    call_id: Annotated[str | None, Wire("call_id")] = None
    name: str | None = None
    namespace: JsonValue = None


@model(wire_names="camelCase")
class AppServerTokenUsage(TokenUsage):
    """Token counts in the app-server protocol."""


@model
class ThreadTokenUsage(CamelCaseModel):
    """The token counts of a thread, and of its last model request."""

    total: AppServerTokenUsage | None = None
    last: AppServerTokenUsage | None = None


@model
class AppServerTurn(CamelCaseModel):
    """A turn in the app-server protocol."""

    id: str | None = None
    status: str | None = None
    error: JsonValue = None
    duration_ms: Count | None = None


@model
class AppServerParams(CamelCaseModel):
    """The parameters of any method of the app-server protocol.

    The reader drops a value of the wrong type, so a field whose absence would make a request look
    safer is a `JsonValue`.
    """

    thread_id: str | None = None
    turn_id: str | None = None
    item_id: str = ""
    thread: JsonValue = None
    thread_settings: JsonValue = None
    turn: AppServerTurn | None = None
    item: AppServerItem | None = None
    delta: JsonValue = None
    summary_index: int = 0
    content_index: int = 0
    plan: JsonValue = None
    explanation: str | None = None
    token_usage: ThreadTokenUsage | None = None
    model: str | None = None
    to_model: str | None = None
    # Errors and warnings.
    error: JsonValue = None
    will_retry: bool = False
    message: JsonValue = None
    summary: JsonValue = None
    details: JsonValue = None
    # Requests.
    request_id: JsonValue = None
    kind: JsonValue = None
    command: JsonValue = None
    cwd: str | None = None
    reason: JsonValue = None
    approval_id: JsonValue = None
    environment_id: JsonValue = None
    network_approval_context: JsonValue = None
    additional_permissions: JsonValue = None
    grant_root: JsonValue = None
    questions: JsonValue = None
    server_name: str | None = None
    requested_schema: JsonValue = None
    url: str | None = None
    meta: Annotated[JsonValue, Wire("_meta")] = None


@model
class Message(SnakeCaseModel):
    """One line, in any of Codex's formats."""

    type: str = "untyped"
    thread_id: str | None = None
    session_id: str | None = None  # The name of `thread_id` in older versions.
    item: Item | None = None
    usage: TokenUsage | None = None
    error: JsonValue = None
    message: JsonValue = None
    timestamp: JsonValue = None
    ordinal: int | None = None
    payload: Payload | None = None
    # The app-server protocol.
    id: JsonValue = None
    method: str | None = None
    params: AppServerParams | None = None
    result: JsonValue = None
    # These fields identify the unsupported formats.
    msg: OtherPayload | None = None
    record_type: str | None = None
