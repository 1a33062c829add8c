"""Models of the fields that the adapter reads in Agent Client Protocol 1 messages."""

from typing import Annotated

from ..._shared.v6_fields import Count
from ...kit import JsonObject, JsonValue, SkipOnError, Wire, model
from ..form_schemas import FormSchema
from ..json_helpers import CamelCaseModel
from ..usage import Usage


@model
class TokenUsage(CamelCaseModel):
    """The token counts of a turn, or of a part of it."""

    total_tokens: Count = 0
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    thought_tokens: Count = 0
    cached_read_tokens: Count | None = None
    cached_write_tokens: Count | None = None

    def to_usage(self) -> Usage:
        """Convert to a `Usage`, whose counts do not overlap.

        Some agents include cached tokens in the input count, or thought tokens in the output
        count. Only a comparison with `total_tokens` shows which.
        """
        input_tokens = self.input_tokens
        output_tokens = self.output_tokens
        cached_tokens = (self.cached_read_tokens or 0) + (self.cached_write_tokens or 0)
        if input_tokens is not None:
            if output_tokens is None or self.total_tokens <= input_tokens + output_tokens:
                input_tokens = max(input_tokens - cached_tokens, 0)
            else:
                disjoint_total = input_tokens + output_tokens + cached_tokens + self.thought_tokens
                if self.total_tokens >= disjoint_total:
                    output_tokens += self.thought_tokens
        return Usage(
            input_tokens=input_tokens,
            cache_read_tokens=self.cached_read_tokens,
            cache_write_tokens=self.cached_write_tokens,
            output_tokens=output_tokens,
        )


@model
class Cost(CamelCaseModel):
    """The cumulative cost of the session."""

    amount: float | None = None
    currency: str = "USD"

    @property
    def amount_usd(self) -> float | None:
        """The amount if it is in US dollars, and None otherwise."""
        return self.amount if self.currency == "USD" else None


@model
class ConfigOption(CamelCaseModel):
    """One configuration option of a session."""

    id: str | None = None
    category: str | None = None
    current_value: JsonValue = None
    options: JsonValue = None


type ConfigOptions = tuple[Annotated[ConfigOption, SkipOnError()], ...]


@model
class Update(CamelCaseModel):
    """A session update of any type. A tool call's update has only the fields that changed."""

    session_update: str = "untyped"
    content: JsonValue = None
    message_id: str | None = None
    tool_call_id: str = ""
    title: str | None = None
    name: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: tuple[JsonValue, ...] | None = None
    raw_input: JsonValue = None
    raw_output: JsonValue = None
    meta: Annotated[JsonValue, Wire("_meta")] = None
    entries: JsonValue = None
    plan: JsonValue = None
    usage: TokenUsage | None = None
    model: str | None = None
    cost: Cost | None = None
    config_options: ConfigOptions = ()
    description: str | None = None
    plan_id: str | None = None
    compaction_id: str = ""
    session_id: str | None = None  # The session id of a sub-agent.
    state: JsonValue = None
    current_mode_id: str | None = None
    cursor_id: str | None = None
    capabilities: JsonValue = None  # What can be done at the cursor.
    anchor: JsonValue = None


@model
class PermissionOption(CamelCaseModel):
    """One possible answer to a permission request."""

    option_id: str
    kind: str | None = None


@model
class Params(CamelCaseModel):
    """The parameters of any method."""

    session_id: str | None = None
    update: Update | None = None
    cwd: str | None = None
    prompt: JsonValue = None
    tool_call: Update | None = None
    tool_call_id: str | None = None
    options: tuple[PermissionOption, ...] = ()
    message: JsonValue = None
    mode: str | None = None  # Of an elicitation.
    url: str | None = None
    requested_schema: FormSchema | None = None
    request_id: int | str | None = None
    terminal_id: str | None = None
    model_id: str | None = None


@model
class ModelState(CamelCaseModel):
    """The `models` object of a session."""

    current_model_id: str | None = None
    available_models: JsonValue = None


@model
class Result(CamelCaseModel):
    """The result of any method."""

    protocol_version: JsonValue = None
    agent_info: JsonValue = None
    agent_capabilities: JsonValue = None
    auth_methods: JsonValue = None
    meta: Annotated[JsonValue, Wire("_meta")] = None
    modes: JsonValue = None
    sessions: JsonValue = None
    next_cursor: str | None = None
    stop_reason: str | None = None
    usage: TokenUsage | None = None
    session_id: str | None = None
    models: ModelState | None = None
    config_options: ConfigOptions = ()
    outcome: JsonValue = None
    action: JsonValue = None
    output: JsonValue = None
    truncated: JsonValue = None
    exit_status: JsonValue = None
    exit_code: JsonValue = None


@model
class Message(CamelCaseModel):
    """A JSON-RPC request, notification or response, in either direction."""

    id: int | str | None = None
    method: str | None = None
    params: Params | None = None
    result: Result | None = None
    error: JsonObject | None = None
