"""Converts agents' permission requests to V6 approvals."""

from collections.abc import Container, Iterable, Mapping
from typing import Final

from ..foundation import AGENT_PROTOCOL_TEXT_MAX_LENGTH
from ..items import AgentItemKind
from ..kit import JsonValue
from ..kit.internal import JS_WHITESPACE, count_utf16_units
from ..requests import AgentRequestResolution
from ..streams.writer import ActionKind, build_approval_request
from .actions import Action
from .emitter import EventEmitter
from .json_helpers import as_text
from .request_table import PendingRequest, ReplyBuilder

_SUBJECT_KINDS: Final[dict[AgentItemKind, ActionKind]] = {
    "command_execution": "command",
    "file_change": "file_change",
}


def add_approval_request(
    emitter: EventEmitter,
    agent_request_id: object,
    item_key: str,
    build_reply: ReplyBuilder,
    *,
    action: Action,
    item_kind: AgentItemKind,
    title: str,
    description_lines: Iterable[str | None],
    denial_option_ids: Container[str] = (),
) -> None:
    """Add a request to approve `action`, the tool call `item_key`, to `emitter`.

    `title` and `description_lines` describe it to a person. The description may be truncated, so
    its lines should start with the agent's reasons.
    """
    subject_kind = _SUBJECT_KINDS.get(item_kind, "tool")
    title = emitter.redact(title).strip(JS_WHITESPACE) or "An action that the agent does not name"
    prompt = f"Allow this?\n{title}"
    is_truncated = count_utf16_units(prompt) > AGENT_PROTOCOL_TEXT_MAX_LENGTH
    if is_truncated:
        title = f"Cut to fit: read it whole before you allow it.\n{title}"
        prompt = title
    request_id = emitter.allocate_request_id(agent_request_id, item_key)
    description = emitter.redact("\n".join(filter(None, description_lines)))
    request = build_approval_request(
        request_id, prompt, title, subject_kind, description, emitter.truncation_counts
    )
    pending = PendingRequest(
        request=request,
        agent_request_id=agent_request_id,
        item_key=item_key,
        build_reply=build_reply,
        action=action,
        source_line=emitter.current_line,
        denial_option_ids=denial_option_ids,
        is_command_truncated=is_truncated and subject_kind == "command",
    )
    emitter.add_request(pending)


def get_decision(resolution: AgentRequestResolution) -> str | None:
    """Return the decision of `resolution`, or None if it does not resolve an approval."""
    return resolution.decision if resolution.request_kind == "approval" else None


def format_labeled_lines(
    values: Mapping[str, JsonValue], exclude: Container[str] = ()
) -> list[str]:
    """Return `name: value` for each truthy entry of `values` whose name is not in `exclude`."""
    return [
        f"{name}: {as_text(value)}"
        for name, value in values.items()
        if value and name not in exclude
    ]
