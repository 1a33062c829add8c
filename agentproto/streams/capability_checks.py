"""The provider capability that each event requires."""

from ..events import AgentEvent
from ..requests import AgentRequest
lazy from ..capabilities import AgentCapabilities


def find_missing_capability(event: AgentEvent, capabilities: AgentCapabilities) -> str | None:
    """Return the name of the capability that `event` requires and `capabilities` lacks, if any."""
    output = capabilities.output
    # The event type, or the more specific stream kind or item kind if the event has one.
    category: str = event.type
    match event.type:
        case "content.delta":
            if not output.streaming:
                return "output.streaming"
            category = event.payload.stream_kind
        case "item.started" | "item.updated" | "item.completed":
            category = event.payload.item_kind
        case "artifact.referenced" if event.payload.artifact.kind not in output.artifact_kinds:
            return "this kind in output.artifactKinds"
        case "request.opened":
            return _find_missing_request_capability(event.payload.request, capabilities)
    match category:
        case "turn.plan.updated" | "turn.plan.proposed" | "plan" | "plan_text" if not output.plans:
            return "output.plans"
        case "file_change" | "file_change_output" if output.file_changes != "structured":
            return "output.fileChanges: structured"
        case "turn.diff.updated" if output.file_changes == "none":
            return "output.fileChanges: final_diff or structured"
        case "mcp_tool_call" if not capabilities.interaction_extensions.mcp:
            return "interactionExtensions.mcp"
        case "collaboration_tool_call" if not capabilities.interaction_extensions.subagents:
            return "interactionExtensions.subagents"
    return None


def _find_missing_request_capability(
    request: AgentRequest, capabilities: AgentCapabilities
) -> str | None:
    if request.request_kind == "approval":
        return None if capabilities.requests.approval else "requests.approval"
    has_only_text_fields = all(field.kind == "text" for field in request.fields)
    sufficient_kinds = ("text", "structured") if has_only_text_fields else ("structured",)
    if capabilities.requests.elicitation.kind in sufficient_kinds:
        return None
    return f"requests.elicitation: {' or '.join(sufficient_kinds)}"
