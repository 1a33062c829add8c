"""Converts the events that Codex saved before version 0.147 to the items that replaced them."""

from ..json_helpers import as_object, as_text, get_text
from .messages import Item, LegacyEvent


def build_legacy_item(event: LegacyEvent) -> Item:
    """Return the item that is equivalent to `event`."""
    match event.type:
        case "user_message":
            return Item(type="UserMessage", text=as_text(event.message))
        case "agent_message":
            return Item(type="AgentMessage", text=as_text(event.message))
        case "agent_reasoning":
            return Item(type="Reasoning", text=event.text)
        case "agent_reasoning_raw_content":
            return Item(type="Reasoning", content=event.text)
        case "patch_apply_end":
            return Item(
                id=event.call_id,
                type="FileChange",
                changes=event.changes or (),
                stderr=event.stderr,
                status=event.status if event.success else "failed",
            )
        case "mcp_tool_call_end":
            return _build_mcp_item(event)
        case "web_search_end" | "web_search_call":
            return Item(id=event.call_id, type="WebSearch", query=event.query, action=event.action)
        case "context_compacted":
            return Item(type="ContextCompaction")


def _build_mcp_item(event: LegacyEvent) -> Item:
    result = as_object(event.result)
    tool_result = as_object(result.get("Ok"))
    return Item(
        id=event.call_id,
        type="McpToolCall",
        server=get_text(event.invocation, "server"),
        tool=get_text(event.invocation, "tool"),
        arguments=as_object(event.invocation).get("arguments"),
        result=tool_result,
        error=result.get("Err"),
        status="failed" if tool_result.get("isError") else None,
    )
