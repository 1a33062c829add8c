"""The 16 events that a V6 agent emits."""

from typing import Annotated, Final, Literal, TypeAlias, get_args

from ._shared.v6_fields import COLLECTION_LENGTH, Code, Count, Id, Summary, Text, Title, TrimmedText
from ._shared.v6_parsers import make_named_parsers
from .artifacts import AgentArtifactDescriptor
from .foundation import (
    AGENT_PROTOCOL_EVENT_BYTES_LIMIT,
    AGENT_PROTOCOL_VERSION,
    AgentArtifactId,
    AgentError,
    AgentErrorContext,
    AgentIsoDateTime,
    AgentItemId,
    AgentProviderRefs,
    AgentRequestId,
    AgentSessionId,
    AgentTurnId,
)
from .items import AgentItemSnapshot
from .kit import Faults, fault, model, rule
from .requests import AgentRequest

__all__ = [
    "AGENT_CONTENT_STREAM_KINDS", "AGENT_EVENT_TYPES", "AgentArtifactReferencedEvent",
    "AgentArtifactReferencedPayload", "AgentContentDeltaEvent", "AgentContentDeltaPayload",
    "AgentContentStreamKind", "AgentDiffUpdatedEvent", "AgentDiffUpdatedPayload", "AgentEvent",
    "AgentEventType", "AgentItemCompletedEvent", "AgentItemStartedEvent", "AgentItemUpdatedEvent",
    "AgentPlanProposedEvent", "AgentPlanProposedPayload", "AgentPlanStep", "AgentPlanUpdatedEvent",
    "AgentPlanUpdatedPayload", "AgentProgressUpdatedEvent", "AgentProgressUpdatedPayload",
    "AgentProviderDiagnosticEvent", "AgentProviderDiagnosticPayload", "AgentRequestOpenedEvent",
    "AgentRequestOpenedPayload", "AgentRuntimeErrorEvent", "AgentRuntimeErrorPayload",
    "AgentRuntimeWarningEvent", "AgentRuntimeWarningPayload", "AgentTurnCompletedEvent",
    "AgentTurnCompletedPayload", "AgentTurnStartedEvent", "AgentTurnStartedPayload",
    "AgentTurnStateChangedEvent", "AgentTurnStateChangedPayload", "create_agent_event",
    "parse_agent_event", "safe_parse_agent_event",
]  # fmt: skip

AgentEventType: TypeAlias = Literal[
    "turn.started",
    "turn.state_changed",
    "turn.completed",
    "item.started",
    "item.updated",
    "item.completed",
    "content.delta",
    "turn.plan.updated",
    "turn.plan.proposed",
    "turn.diff.updated",
    "request.opened",
    "progress.updated",
    "artifact.referenced",
    "runtime.warning",
    "runtime.error",
    "provider.diagnostic",
]
AGENT_EVENT_TYPES: Final[tuple[AgentEventType, ...]] = get_args(AgentEventType)
AgentContentStreamKind: TypeAlias = Literal[
    "assistant_text",
    "reasoning_text",
    "reasoning_summary",
    "plan_text",
    "command_output",
    "file_change_output",
    "unknown",
]
AGENT_CONTENT_STREAM_KINDS: Final[tuple[AgentContentStreamKind, ...]] = get_args(
    AgentContentStreamKind
)


@model(max_bytes=AGENT_PROTOCOL_EVENT_BYTES_LIMIT)
class _Event:
    """The fields that every event starts with."""

    protocol_version: Literal[6] = AGENT_PROTOCOL_VERSION
    session_id: AgentSessionId
    provider_refs: AgentProviderRefs | None = None
    occurred_at: AgentIsoDateTime


@model
class AgentTurnStartedPayload:
    """An optional message about the turn that starts."""

    message: Text | None = None


@model
class AgentTurnStartedEvent(_Event):
    """The first event of a turn."""

    type: Literal["turn.started"] = "turn.started"
    turn_id: AgentTurnId
    payload: AgentTurnStartedPayload


@model
class AgentTurnStateChangedPayload:
    """A turn's new state. `request_id` is present exactly when the turn is waiting."""

    state: Literal["running", "waiting_for_request"]
    request_id: AgentRequestId | None = None
    message: Text | None = None

    @rule
    def _check_request_id_matches_state(self) -> Faults:
        if (self.request_id is not None) != (self.state == "waiting_for_request"):
            yield fault("must be present exactly when state is waiting_for_request", "requestId")


@model
class AgentTurnStateChangedEvent(_Event):
    """A turn started to wait for a request's resolution, or resumed running."""

    type: Literal["turn.state_changed"] = "turn.state_changed"
    turn_id: AgentTurnId
    payload: AgentTurnStateChangedPayload


@model
class AgentTurnCompletedPayload:
    """A turn's outcome. `error` is present exactly when the turn failed."""

    outcome: Literal["completed", "failed", "canceled", "expired"]
    reason: Summary | None = None
    error: AgentError | None = None

    @rule
    def _check_error_matches_outcome(self) -> Faults:
        if (self.error is not None) != (self.outcome == "failed"):
            yield fault("must be present exactly when outcome is failed", "error")


@model
class AgentTurnCompletedEvent(_Event):
    """The last event of a turn, whatever its outcome."""

    type: Literal["turn.completed"] = "turn.completed"
    turn_id: AgentTurnId
    payload: AgentTurnCompletedPayload


@model
class AgentItemStartedEvent(_Event):
    """A message, command, edit or tool call started."""

    type: Literal["item.started"] = "item.started"
    turn_id: AgentTurnId
    payload: AgentItemSnapshot


@model
class AgentItemUpdatedEvent(_Event):
    """A newer snapshot of an item that is in progress."""

    type: Literal["item.updated"] = "item.updated"
    turn_id: AgentTurnId
    payload: AgentItemSnapshot


@model
class AgentItemCompletedEvent(_Event):
    """An item ended, with the snapshot's `status`."""

    type: Literal["item.completed"] = "item.completed"
    turn_id: AgentTurnId
    payload: AgentItemSnapshot


@model
class AgentContentDeltaPayload:
    """A chunk of text, and the item and stream that it is appended to."""

    item_id: AgentItemId
    stream_kind: AgentContentStreamKind
    delta: Text


@model
class AgentContentDeltaEvent(_Event):
    """More text for an item: the next chunk of a message, of reasoning or of output."""

    type: Literal["content.delta"] = "content.delta"
    turn_id: AgentTurnId
    payload: AgentContentDeltaPayload


@model
class AgentPlanStep:
    """One step of the agent's plan, and its status."""

    step_id: Id
    text: Text
    status: Literal["pending", "in_progress", "completed", "canceled"]
    priority: Literal["low", "medium", "high"] | None = None


@model
class AgentPlanUpdatedPayload:
    """The agent's complete current plan."""

    explanation: Summary | None = None
    steps: Annotated[tuple[AgentPlanStep, ...], COLLECTION_LENGTH]


@model
class AgentPlanUpdatedEvent(_Event):
    """The agent created or updated its plan."""

    type: Literal["turn.plan.updated"] = "turn.plan.updated"
    turn_id: AgentTurnId
    payload: AgentPlanUpdatedPayload


@model
class AgentPlanProposedPayload:
    """The artifact that contains a proposed plan, and the request for its approval."""

    artifact_id: AgentArtifactId
    request_id: AgentRequestId


@model
class AgentPlanProposedEvent(_Event):
    """The agent proposes a plan for approval."""

    type: Literal["turn.plan.proposed"] = "turn.plan.proposed"
    turn_id: AgentTurnId
    payload: AgentPlanProposedPayload


@model
class AgentDiffUpdatedPayload:
    """A summary and the size of a turn's diff, without the diff itself."""

    summary: Summary
    file_count: Count
    byte_size: Count
    additions: Count | None = None
    deletions: Count | None = None
    binary: bool | None = None
    malformed: bool | None = None
    truncated: bool | None = None


@model
class AgentDiffUpdatedEvent(_Event):
    """The turn's cumulative diff changed."""

    type: Literal["turn.diff.updated"] = "turn.diff.updated"
    turn_id: AgentTurnId
    payload: AgentDiffUpdatedPayload


@model
class AgentRequestOpenedPayload:
    """The request that awaits a resolution."""

    request: AgentRequest


@model
class AgentRequestOpenedEvent(_Event):
    """The agent requests approval or input."""

    type: Literal["request.opened"] = "request.opened"
    turn_id: AgentTurnId
    payload: AgentRequestOpenedPayload


@model
class AgentProgressUpdatedPayload:
    """The progress of a task, hook or tool. `current` never exceeds `total`."""

    progress_id: Id
    kind: Literal["task", "hook", "tool", "unknown"]
    phase: Literal["started", "updated", "completed"]
    title: Title | None = None
    message: Text | None = None
    current: Count | None = None
    total: Count | None = None

    @rule
    def _check_progress_range(self) -> Faults:
        if self.current is not None and self.total is not None and self.current > self.total:
            yield fault("must not exceed total", "current")


@model
class AgentProgressUpdatedEvent(_Event):
    """A long-running operation started, progressed or completed."""

    type: Literal["progress.updated"] = "progress.updated"
    turn_id: AgentTurnId
    payload: AgentProgressUpdatedPayload


@model
class AgentArtifactReferencedPayload:
    """The artifact that the agent references."""

    artifact: AgentArtifactDescriptor


@model
class AgentArtifactReferencedEvent(_Event):
    """The agent references a plan, diff or file that is stored outside the stream."""

    type: Literal["artifact.referenced"] = "artifact.referenced"
    turn_id: AgentTurnId | None = None
    payload: AgentArtifactReferencedPayload


@model
class AgentRuntimeWarningPayload:
    """A warning: a machine-readable code and a human-readable message."""

    code: Code
    message: TrimmedText
    retryable: bool | None = None
    context: AgentErrorContext | None = None


@model
class AgentRuntimeWarningEvent(_Event):
    """The runtime warns of a problem, in a turn or outside one."""

    type: Literal["runtime.warning"] = "runtime.warning"
    turn_id: AgentTurnId | None = None
    payload: AgentRuntimeWarningPayload


@model
class AgentRuntimeErrorPayload:
    """The error that the runtime encountered."""

    error: AgentError


@model
class AgentRuntimeErrorEvent(_Event):
    """The runtime reports an error. This alone does not end a turn."""

    type: Literal["runtime.error"] = "runtime.error"
    turn_id: AgentTurnId | None = None
    payload: AgentRuntimeErrorPayload


@model
class AgentProviderDiagnosticPayload:
    """A provider's diagnostic: a machine-readable code and a human-readable message."""

    code: Code
    message: TrimmedText
    context: AgentErrorContext | None = None


@model
class AgentProviderDiagnosticEvent(_Event):
    """Debugging information from the provider."""

    type: Literal["provider.diagnostic"] = "provider.diagnostic"
    turn_id: AgentTurnId | None = None
    payload: AgentProviderDiagnosticPayload


AgentEvent: TypeAlias = (
    AgentTurnStartedEvent
    | AgentTurnStateChangedEvent
    | AgentTurnCompletedEvent
    | AgentItemStartedEvent
    | AgentItemUpdatedEvent
    | AgentItemCompletedEvent
    | AgentContentDeltaEvent
    | AgentPlanUpdatedEvent
    | AgentPlanProposedEvent
    | AgentDiffUpdatedEvent
    | AgentRequestOpenedEvent
    | AgentProgressUpdatedEvent
    | AgentArtifactReferencedEvent
    | AgentRuntimeWarningEvent
    | AgentRuntimeErrorEvent
    | AgentProviderDiagnosticEvent
)


parse_agent_event, safe_parse_agent_event = make_named_parsers(AgentEvent, "event")
create_agent_event = parse_agent_event
