"""The text that `show` prints for items, requests and the other V6 payloads."""

from collections.abc import Iterator
from typing import Final

from ..events import AgentDiffUpdatedPayload, AgentPlanStep, AgentProgressUpdatedPayload
from ..items import AgentItemKind, AgentItemSnapshot
from ..requests import AgentApprovalRequest, AgentElicitationRequest
from .text import format_count, join_nonempty

LABELS_BY_ITEM_KIND: Final[dict[AgentItemKind, str]] = {
    "user_message": "user",
    "assistant_message": "assistant",
    "reasoning": "thinking",
    "plan": "plan",
    "command_execution": "command",
    "file_change": "edit",
    "mcp_tool_call": "tool",
    "dynamic_tool_call": "tool",
    "collaboration_tool_call": "sub-agent",
    "web_search": "search",
    "browser_action": "browser",
    "computer_action": "computer",
    "image_view": "image",
    "review": "review",
    "context_compaction": "compaction",
    "unknown": "item",
}
_STEP_MARKERS: Final = {"completed": "x", "in_progress": ">", "pending": " ", "canceled": "-"}


def describe_item(item: AgentItemSnapshot) -> list[str]:
    """Return lines that describe `item`, with the most specific first. They may overlap."""
    return [line for line in (*_describe_details(item), item.title, item.summary) if line]


def _describe_details(item: AgentItemSnapshot) -> Iterator[str | None]:
    match item.item_kind:
        case "command_execution" if item.details:
            yield item.details.command_summary
            if item.details.working_path not in (None, "."):
                yield f"in {item.details.working_path}"
        case "file_change" if item.details:
            for change in item.details.changes:
                change_kind = None if change.change_kind == "unknown" else change.change_kind
                yield join_nonempty(change_kind, change.path)
            if item.details.truncated:
                yield "and more"
        case "mcp_tool_call" if item.details:
            name = join_nonempty(item.details.server_name, item.details.tool_name, separator=".")
            yield join_nonempty(name, item.details.action_summary)
        case "dynamic_tool_call" | "collaboration_tool_call" if item.details:
            name = item.details.tool_name or ""
            action = item.details.action_summary or ""
            starts_with_name = action.lower().startswith(f"{name.lower()} ")
            yield action if starts_with_name else join_nonempty(name, action)
        case "web_search" if item.details:
            yield from (item.details.query_summary, item.details.action_summary)
        case "browser_action" | "computer_action" if item.details:
            yield item.details.action_summary
        case "image_view" if item.details:
            yield from (item.details.file_path, item.details.action_summary)
        case "review":
            yield item.details.target if item.details.phase == "entered" else item.details.report
        case _:
            pass


def describe_step(step: AgentPlanStep) -> str:
    """Format `step` as a checklist line, such as `[x] Run the tests`."""
    return f"[{_STEP_MARKERS[step.status]}] {step.text}"


def describe_approval(request: AgentApprovalRequest) -> list[str]:
    """Return the subject and prompt of `request`, without the title that agents repeat in both."""
    title = request.subject.title
    description = request.subject.description or ""
    prompt = request.prompt.removesuffix(f"\n{title}")
    description_has_title = description.startswith(title.removesuffix("…"))
    lines = (description, prompt) if description_has_title else (title, description, prompt)
    return list(dict.fromkeys(lines))


def describe_question(request: AgentElicitationRequest) -> Iterator[str]:
    """Yield the prompt of `request`, then a line for each field and each of its options."""
    if request.prompt != request.fields[0].label:
        yield request.prompt
    for field in request.fields:
        details = f"{field.kind}, required" if field.required else field.kind
        yield f"{join_nonempty(field.label, field.description, separator=': ')} ({details})"
        if field.kind == "choice":
            for option in field.options:
                yield f"- {join_nonempty(option.label, option.description, separator=': ')}"


def describe_diff(diff: AgentDiffUpdatedPayload) -> str:
    """Format `diff` as one line, such as `2 files +7 -1: Fix the key`."""
    added = f"+{diff.additions}" if diff.additions else None
    deleted = f"-{diff.deletions}" if diff.deletions else None
    totals = join_nonempty(format_count(diff.file_count, "file"), added, deleted)
    return join_nonempty(totals, diff.summary, separator=": ")


def describe_progress(progress: AgentProgressUpdatedPayload) -> str:
    """Format `progress` as one line, such as `Indexing 3/9: src`."""
    counts = (progress.current, progress.total)
    fraction = "/".join(str(count) for count in counts if count is not None)
    # The phase `completed` does not imply success, so it is shown as `ended`.
    phase = {"updated": None, "completed": "ended"}.get(progress.phase, progress.phase)
    status = join_nonempty(progress.title or progress.kind, phase, fraction)
    return join_nonempty(status, progress.message, separator=": ")


def describe_duration(seconds: float) -> str:
    """Format `seconds` as, for example, `4.5 s`, `2 min 5 s` or `3 h 20 min`."""
    minutes, remaining_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {remaining_seconds} s" if minutes else f"{seconds:.1f} s"
