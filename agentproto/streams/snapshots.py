"""Builders of item snapshots and plans, which fit input of any size to V6's limits."""

from collections.abc import Iterable, Mapping
from typing import Any, Final, Literal, NamedTuple, TypeAlias, TypedDict

from .._shared.v6_fields import MAX_NAME_LENGTH, MAX_TITLE_LENGTH
from ..events import AgentContentStreamKind, AgentPlanStep, AgentPlanUpdatedPayload
from ..foundation import (
    AGENT_PROTOCOL_COLLECTION_MAX_LENGTH,
    AGENT_PROTOCOL_SUMMARY_MAX_LENGTH,
    AGENT_PROTOCOL_TEXT_MAX_LENGTH,
)
from ..items import (
    AgentFileChangeKind,
    AgentItemKind,
    AgentItemStatus,
    FileChanges,
    sort_file_changes,
)
from ..kit import json_size, parse, to_dict
from ..kit.internal import JS_WHITESPACE, join_surrogates
from .paths import to_relative_path
from .text import Cuts, fit_text

StepStatus: TypeAlias = Literal["pending", "in_progress", "completed", "canceled"]
type Step = str | tuple[str, StepStatus] | AgentPlanStep
# An `AgentItemSnapshot` in wire form, not yet validated.
type WireSnapshot = dict[str, Any]
type ChangeBatches = list[dict[str, AgentFileChangeKind]]


class ItemFields(TypedDict, total=False):
    """The keyword arguments that describe an item. None counts as absent."""

    title: str | None
    summary: str | None
    command: str | None
    working_path: str | None
    exit_code: int | None
    duration_ms: int | None
    changes: FileChanges | None
    server: str | None
    tool: str | None
    action: str | None
    query: str | None
    file_path: str | None
    target: str | None
    report: str | None


class _TextField(NamedTuple):
    wire_name: str
    max_length: int


# These three tables map a key of `ItemFields` to its field in the snapshot's `details`.
_TEXT_FIELDS: Final = {
    "command": _TextField("commandSummary", AGENT_PROTOCOL_SUMMARY_MAX_LENGTH),
    "server": _TextField("serverName", MAX_NAME_LENGTH),
    "tool": _TextField("toolName", MAX_NAME_LENGTH),
    "action": _TextField("actionSummary", AGENT_PROTOCOL_SUMMARY_MAX_LENGTH),
    "query": _TextField("querySummary", AGENT_PROTOCOL_SUMMARY_MAX_LENGTH),
    "target": _TextField("target", AGENT_PROTOCOL_TEXT_MAX_LENGTH),
    "report": _TextField("report", AGENT_PROTOCOL_TEXT_MAX_LENGTH),
}
_NUMBER_FIELDS: Final = {"exit_code": "exitCode", "duration_ms": "durationMs"}
_PATH_FIELDS: Final = {"working_path": "workingPath", "file_path": "filePath"}

_REVIEW_PHASE_BY_FIELD: Final = {"target": "entered", "report": "exited"}
_STREAM_KIND_BY_ITEM_KIND: Final[dict[AgentItemKind, AgentContentStreamKind]] = {
    "assistant_message": "assistant_text",
    "reasoning": "reasoning_text",
    "plan": "plan_text",
    "command_execution": "command_output",
    "file_change": "file_change_output",
}
# A payload of these sizes fits in an event even if its ids and references have maximum length.
_MAX_CHANGES_BYTES: Final = 8192
_MAX_PLAN_BYTES: Final = 24_000
_PLAN_STEPS_TYPE: Final = tuple[AgentPlanStep, ...]  # `parse` looks up a type by its identity.


def get_stream_kind(item_kind: AgentItemKind) -> AgentContentStreamKind:
    """Return the default stream kind for the text of an item of `item_kind`."""
    return _STREAM_KIND_BY_ITEM_KIND.get(item_kind, "unknown")


def get_status_for_exit_code(exit_code: int | None) -> AgentItemStatus:
    """Return the final status of an item: `failed` if `exit_code` is non-zero, else `completed`."""
    return "failed" if exit_code else "completed"


def merge_item_fields(
    snapshot: WireSnapshot, fields: ItemFields, cwd: str | None, cuts: Cuts
) -> None:
    """Merge `fields` into `snapshot` in place, and count truncations in `cuts`.

    Paths become relative to `cwd`, and those outside `cwd` move to the summary. `fields["changes"]`
    must fit in one item; see `split_file_changes`. Raise `TypeError` for an unknown field.
    """
    if not fields:
        return
    details: dict[str, Any] = snapshot.pop("details", {})
    external_path_lines: list[str] = []
    value: Any
    for name, value in fields.items():
        if value is None or name == "summary":
            continue
        if name == "title":
            snapshot["title"] = cuts.fit(name, value, MAX_TITLE_LENGTH)
        elif name in _TEXT_FIELDS:
            if name in _REVIEW_PHASE_BY_FIELD:
                details = {"phase": _REVIEW_PHASE_BY_FIELD[name]}
            wire_name, max_length = _TEXT_FIELDS[name]
            fitted_text = fit_text(value, max_length)
            if fitted_text:
                details[wire_name] = fitted_text
            if fitted_text != value.strip(JS_WHITESPACE):
                cuts[name] += 1
                details["truncated"] = True
        elif name in _NUMBER_FIELDS:
            details[_NUMBER_FIELDS[name]] = value
        elif name in _PATH_FIELDS:
            if relative_path := to_relative_path(value, cwd):
                details[_PATH_FIELDS[name]] = relative_path
            elif value:
                details.pop(_PATH_FIELDS[name], None)
                external_path_lines.append(value)
        elif name == "changes":
            internal_changes, external_change_lines = _partition_changes(value, cwd)
            details = {"changes": internal_changes} if internal_changes else {}
            external_path_lines += external_change_lines
        else:
            raise TypeError(f"unexpected item field {name!r}")

    new_summary = fields.get("summary")
    if new_summary or external_path_lines:
        summary = _merge_summary(snapshot.get("summary"), new_summary, external_path_lines)
        snapshot["summary"] = cuts.fit("summary", summary, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)
    if details:
        snapshot["details"] = details


def _merge_summary(previous_summary: str | None, summary: str | None, path_lines: list[str]) -> str:
    """Return `summary` and `path_lines`, or else `previous_summary` and the lines that it lacks."""
    if summary:
        return "\n".join([parse(str, summary), *path_lines])
    previous_lines = previous_summary.split("\n") if previous_summary else []
    return "\n".join(previous_lines + [line for line in path_lines if line not in previous_lines])


def _partition_changes(
    changes: Mapping[str, AgentFileChangeKind], cwd: str | None
) -> tuple[list[dict[str, str]], list[str]]:
    """Return the `changes` inside `cwd` in wire form, and a summary line for each of the others."""
    internal_changes: list[dict[str, str]] = []
    external_change_lines: list[str] = []
    for path, change_kind in changes.items():
        if relative_path := to_relative_path(path, cwd):
            internal_changes.append({"path": relative_path, "changeKind": change_kind})
        else:
            external_change_lines.append(f"{change_kind} {path}")
    return internal_changes, external_change_lines


def split_file_changes(changes: FileChanges, cwd: str | None) -> ChangeBatches:
    """Sort `changes` by path, and split them into batches that each fit in one item.

    If several paths name the same file relative to `cwd`, the last change wins.
    """
    if not isinstance(changes, Mapping):
        changes = {change.path: change.change_kind for change in sort_file_changes(changes)}
    normalized_changes: dict[str, AgentFileChangeKind] = {
        to_relative_path(path, cwd) or path: change_kind for path, change_kind in changes.items()
    }
    if len(normalized_changes) == 1:  # The common case needs no size measurement.
        return [normalized_changes]
    batches: ChangeBatches = []
    remaining_bytes = 0
    for path in sorted(normalized_changes, key=join_surrogates):
        change_kind = normalized_changes[path]
        size = json_size({"path": path, "changeKind": change_kind})
        if not to_relative_path(path, cwd):
            # An external path goes in the summary, whose limit is smaller by this factor.
            size *= _MAX_CHANGES_BYTES // AGENT_PROTOCOL_SUMMARY_MAX_LENGTH
        if size > remaining_bytes or len(batches[-1]) == AGENT_PROTOCOL_COLLECTION_MAX_LENGTH:
            batches.append({})
            remaining_bytes = _MAX_CHANGES_BYTES
        batches[-1][path] = change_kind
        remaining_bytes -= size
    return batches


def build_plan(
    steps: Iterable[Step], explanation: str | None, cuts: Cuts
) -> AgentPlanUpdatedPayload:
    """Build a plan that fits in one event, and count truncations in `cuts`.

    `steps` beyond V6's maximum count are dropped, and their count is appended to `explanation`.
    """
    all_steps = [_to_wire_step(step, number) for number, step in enumerate(steps, 1)]
    kept_steps = all_steps[:AGENT_PROTOCOL_COLLECTION_MAX_LENGTH]
    dropped_count = len(all_steps) - len(kept_steps)
    if dropped_count:
        cuts["plan step"] += dropped_count
        explanation = f"{explanation or ''}\n{dropped_count} more steps are not shown."
    if explanation:
        explanation = cuts.fit("explanation", explanation, AGENT_PROTOCOL_SUMMARY_MAX_LENGTH)
    max_step_length = AGENT_PROTOCOL_TEXT_MAX_LENGTH
    while True:
        attempt_cuts = Cuts()
        fitted_steps = [
            step | {"text": attempt_cuts.fit("plan step", step["text"], max_step_length)}
            for step in kept_steps
        ]
        plan = AgentPlanUpdatedPayload(
            explanation=explanation, steps=parse(_PLAN_STEPS_TYPE, fitted_steps)
        )
        if max_step_length == 1 or json_size(plan) <= _MAX_PLAN_BYTES:
            cuts.update(attempt_cuts)
            return plan
        max_step_length = max_step_length * 3 // 4


def _to_wire_step(step: Step, step_number: int) -> dict[str, Any]:
    if isinstance(step, AgentPlanStep):
        return to_dict(step)
    text, status = (step, "pending") if isinstance(step, str) else step
    return {"stepId": f"step_{step_number}", "text": text, "status": status}
