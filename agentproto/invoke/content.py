"""Content blocks, and the base class and `Count` type that Invoke's other types share."""

from typing import Annotated, Literal, TypeAlias

from ..kit import JsonObject, JsonValue, Range, model
from ..kit.internal import SafeInteger

Count: TypeAlias = Annotated[SafeInteger, Range(0)]


@model(unknown_keys="drop_any", wire_names="snake_case")
class InvokeModel:
    """A model that drops unknown keys, and has snake_case wire names as in Anthropic's format."""


@model
class TextBlock(InvokeModel):
    """Text for the user."""

    type: Literal["text"] = "text"
    text: str


@model
class ToolUseBlock(InvokeModel):
    """A call of the tool `name`. A result refers to it by its `id`."""

    type: Literal["tool_use"] = "tool_use"
    id: str
    name: str
    input: JsonObject


@model
class ToolResultBlock(InvokeModel):
    """The result of the tool call `tool_use_id`."""

    type: Literal["tool_result"] = "tool_result"
    tool_use_id: str
    content: JsonValue
    is_error: bool | None = None


ContentBlock: TypeAlias = TextBlock | ToolUseBlock | ToolResultBlock
