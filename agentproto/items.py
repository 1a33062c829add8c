"""V6 items: the messages, commands, edits and tool calls of a turn."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from operator import attrgetter
from typing import Annotated, Final, Literal, TypeAlias, get_args

from ._shared.v6_fields import (
    NON_EMPTY_COLLECTION_LENGTH,
    Count,
    Name,
    Summary,
    Title,
    TrimmedSummary,
    TrimmedText,
    require_ascending,
)
from ._shared.v6_parsers import make_named_parsers
from .foundation import AgentItemId
from .kit import PLAIN_LINE, Format, Length, model, parse
from .kit.internal import SafeInteger, add_fast_path_hints, join_surrogates, require_any_field

__all__ = [
    "AGENT_FILE_CHANGE_KINDS", "AGENT_ITEM_KINDS", "AGENT_ITEM_STATUSES",
    "AgentAssistantMessageItemSnapshot", "AgentBrowserActionDetails",
    "AgentBrowserActionItemSnapshot", "AgentCollaborationToolCallDetails",
    "AgentCollaborationToolCallItemSnapshot", "AgentCommandExecutionDetails",
    "AgentCommandExecutionItemSnapshot", "AgentComputerActionDetails",
    "AgentComputerActionItemSnapshot", "AgentContextCompactionItemSnapshot",
    "AgentDynamicToolCallDetails", "AgentDynamicToolCallItemSnapshot", "AgentFileChange",
    "AgentFileChangeDetails", "AgentFileChangeItemSnapshot", "AgentFileChangeKind",
    "AgentImageViewDetails", "AgentImageViewItemSnapshot", "AgentItemKind", "AgentItemSnapshot",
    "AgentItemStatus", "AgentMcpToolCallDetails", "AgentMcpToolCallItemSnapshot",
    "AgentPlanItemSnapshot", "AgentReasoningItemSnapshot", "AgentReviewDetails",
    "AgentReviewEnteredDetails", "AgentReviewExitedDetails", "AgentReviewItemSnapshot",
    "AgentUnknownItemSnapshot", "AgentUserMessageItemSnapshot", "AgentWebSearchDetails",
    "AgentWebSearchItemSnapshot", "parse_agent_item_snapshot", "safe_parse_agent_item_snapshot",
]  # fmt: skip

AgentItemKind: TypeAlias = Literal[
    "user_message",
    "assistant_message",
    "reasoning",
    "plan",
    "command_execution",
    "file_change",
    "mcp_tool_call",
    "dynamic_tool_call",
    "collaboration_tool_call",
    "web_search",
    "browser_action",
    "computer_action",
    "image_view",
    "review",
    "context_compaction",
    "unknown",
]
AGENT_ITEM_KINDS: Final[tuple[AgentItemKind, ...]] = get_args(AgentItemKind)
AgentItemStatus: TypeAlias = Literal[
    "pending", "in_progress", "completed", "failed", "canceled", "unknown"
]
AGENT_ITEM_STATUSES: Final[tuple[AgentItemStatus, ...]] = get_args(AgentItemStatus)
AgentFileChangeKind: TypeAlias = Literal["created", "modified", "deleted", "renamed", "unknown"]
AGENT_FILE_CHANGE_KINDS: Final[tuple[AgentFileChangeKind, ...]] = get_args(AgentFileChangeKind)

type DisplayPath = Annotated[
    str,
    Length(1, 500),
    PLAIN_LINE,
    add_fast_path_hints(
        Format(
            "a relative path with no .. segment",
            r"(?![/\\]|[A-Za-z]:[/\\]|(?:[\s\S]*[/\\])?\.\.(?![^/\\]))[\s\S]*",
        ),
        unsafe_substrings=("..", ":"),
        unsafe_prefixes="/\\",
    ),
]


@model
class AgentCommandExecutionDetails:
    """A command's summary, directory, exit code and duration. At least one is required."""

    command_summary: TrimmedSummary | None = None
    working_path: DisplayPath | None = None
    exit_code: SafeInteger | None = None
    duration_ms: Count | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field(
        "command_summary", "working_path", "exit_code", "duration_ms"
    )


@model
class AgentFileChange:
    """One changed file: its relative path and the kind of change."""

    path: DisplayPath
    change_kind: AgentFileChangeKind


# `Iterable[AgentFileChange]` would also match a dict, and mypy would then not infer literal types
# for the dict's values.
type FileChanges = (
    Mapping[str, AgentFileChangeKind]
    | Sequence[AgentFileChange]
    | Set[AgentFileChange]
    | Iterator[AgentFileChange]
)


type _SortedFileChanges = Annotated[
    tuple[AgentFileChange, ...],
    require_ascending("paths sorted by code point", attrgetter("path"), "path"),
]


def sort_file_changes(changes: FileChanges) -> tuple[AgentFileChange, ...]:
    """Validate any number of `changes`, remove exact duplicates, and sort them by path.

    Raise `AgentProtocolValidationError` if a change is invalid or two changes to a path differ.
    """
    raw_changes: Iterable[object] = changes
    if isinstance(changes, Mapping):
        raw_changes = [{"path": path, "changeKind": kind} for path, kind in changes.items()]
    unique_changes = dict.fromkeys(parse(tuple[AgentFileChange, ...], [*raw_changes]))
    sorted_changes = sorted(unique_changes, key=lambda change: join_surrogates(change.path))
    return parse(_SortedFileChanges, sorted_changes)


@model
class AgentFileChangeDetails:
    """The files that an item changed, sorted by path. `from_changes` accepts any order."""

    changes: Annotated[_SortedFileChanges, NON_EMPTY_COLLECTION_LENGTH]
    truncated: Literal[True] | None = None

    @classmethod
    def from_changes(
        cls, changes: FileChanges, *, truncated: bool = False
    ) -> AgentFileChangeDetails:
        """Build details from `changes` in any order: models, or a mapping from path to kind.

        Exact duplicates count once. Raise `AgentProtocolValidationError` if two changes to one path
        differ.
        """
        return cls(changes=sort_file_changes(changes), truncated=truncated or None)


@model
class AgentMcpToolCallDetails:
    """A call to a tool of an MCP server. A server, a tool or a summary is required."""

    server_name: Name | None = None
    tool_name: Name | None = None
    action_summary: TrimmedSummary | None = None
    duration_ms: Count | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field("server_name", "tool_name", "action_summary")


@model
class AgentDynamicToolCallDetails:
    """A call to any other tool. The tool's name or a summary is required."""

    tool_name: Name | None = None
    action_summary: TrimmedSummary | None = None
    duration_ms: Count | None = None
    success: bool | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field("tool_name", "action_summary")


@model
class AgentCollaborationToolCallDetails:
    """A call that involves another agent. The tool's name or a summary is required."""

    tool_name: Name | None = None
    action_summary: TrimmedSummary | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field("tool_name", "action_summary")


@model
class AgentWebSearchDetails:
    """The query and the action of a web search. At least one is required."""

    query_summary: TrimmedSummary | None = None
    action_summary: TrimmedSummary | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field("query_summary", "action_summary")


@model
class AgentBrowserActionDetails:
    """A summary of a browser action."""

    action_summary: TrimmedSummary
    truncated: Literal[True] | None = None


@model
class AgentComputerActionDetails:
    """A summary of an action on a computer's desktop."""

    action_summary: TrimmedSummary
    truncated: Literal[True] | None = None


@model
class AgentImageViewDetails:
    """The image that was viewed. A path or a summary is required."""

    file_path: DisplayPath | None = None
    action_summary: TrimmedSummary | None = None
    truncated: Literal[True] | None = None

    _require_identifying_field = require_any_field("file_path", "action_summary")


@model
class AgentReviewEnteredDetails:
    """The start of a review, and its target."""

    phase: Literal["entered"] = "entered"
    target: TrimmedText
    truncated: Literal[True] | None = None


@model
class AgentReviewExitedDetails:
    """The end of a review, and its report."""

    phase: Literal["exited"] = "exited"
    report: TrimmedText
    truncated: Literal[True] | None = None


AgentReviewDetails: TypeAlias = AgentReviewEnteredDetails | AgentReviewExitedDetails


@model
class _Item:
    """The fields that every item's snapshot starts with."""

    item_id: AgentItemId
    status: AgentItemStatus
    title: Title | None = None
    summary: Summary | None = None


@model
class AgentUserMessageItemSnapshot(_Item):
    """A message from the user."""

    item_kind: Literal["user_message"] = "user_message"


@model
class AgentAssistantMessageItemSnapshot(_Item):
    """A message from the agent. Its text arrives in content deltas."""

    item_kind: Literal["assistant_message"] = "assistant_message"


@model
class AgentReasoningItemSnapshot(_Item):
    """The agent's reasoning. Its text arrives in content deltas."""

    item_kind: Literal["reasoning"] = "reasoning"


@model
class AgentPlanItemSnapshot(_Item):
    """A plan that the agent writes. Its text arrives in content deltas."""

    item_kind: Literal["plan"] = "plan"


@model
class AgentCommandExecutionItemSnapshot(_Item):
    """A command that the agent runs. Its output arrives in content deltas."""

    item_kind: Literal["command_execution"] = "command_execution"
    details: AgentCommandExecutionDetails | None = None


@model
class AgentFileChangeItemSnapshot(_Item):
    """An edit of one or more files."""

    item_kind: Literal["file_change"] = "file_change"
    details: AgentFileChangeDetails | None = None


@model
class AgentMcpToolCallItemSnapshot(_Item):
    """A call to a tool of an MCP server."""

    item_kind: Literal["mcp_tool_call"] = "mcp_tool_call"
    details: AgentMcpToolCallDetails | None = None


@model
class AgentDynamicToolCallItemSnapshot(_Item):
    """A call to a tool that has no item kind of its own."""

    item_kind: Literal["dynamic_tool_call"] = "dynamic_tool_call"
    details: AgentDynamicToolCallDetails | None = None


@model
class AgentCollaborationToolCallItemSnapshot(_Item):
    """A call that starts or addresses another agent."""

    item_kind: Literal["collaboration_tool_call"] = "collaboration_tool_call"
    details: AgentCollaborationToolCallDetails | None = None


@model
class AgentWebSearchItemSnapshot(_Item):
    """A search of the web."""

    item_kind: Literal["web_search"] = "web_search"
    details: AgentWebSearchDetails | None = None


@model
class AgentBrowserActionItemSnapshot(_Item):
    """An action in a browser."""

    item_kind: Literal["browser_action"] = "browser_action"
    details: AgentBrowserActionDetails | None = None


@model
class AgentComputerActionItemSnapshot(_Item):
    """An action on a computer's desktop."""

    item_kind: Literal["computer_action"] = "computer_action"
    details: AgentComputerActionDetails | None = None


@model
class AgentImageViewItemSnapshot(_Item):
    """The viewing of an image."""

    item_kind: Literal["image_view"] = "image_view"
    details: AgentImageViewDetails | None = None


@model
class AgentReviewItemSnapshot(_Item):
    """The start or the end of a review."""

    item_kind: Literal["review"] = "review"
    details: AgentReviewDetails


@model
class AgentContextCompactionItemSnapshot(_Item):
    """A compaction of the agent's history, to free space in its context window."""

    item_kind: Literal["context_compaction"] = "context_compaction"


@model
class AgentUnknownItemSnapshot(_Item):
    """An item of a kind that V6 does not define."""

    item_kind: Literal["unknown"] = "unknown"


AgentItemSnapshot: TypeAlias = (
    AgentUserMessageItemSnapshot
    | AgentAssistantMessageItemSnapshot
    | AgentReasoningItemSnapshot
    | AgentPlanItemSnapshot
    | AgentCommandExecutionItemSnapshot
    | AgentFileChangeItemSnapshot
    | AgentMcpToolCallItemSnapshot
    | AgentDynamicToolCallItemSnapshot
    | AgentCollaborationToolCallItemSnapshot
    | AgentWebSearchItemSnapshot
    | AgentBrowserActionItemSnapshot
    | AgentComputerActionItemSnapshot
    | AgentImageViewItemSnapshot
    | AgentReviewItemSnapshot
    | AgentContextCompactionItemSnapshot
    | AgentUnknownItemSnapshot
)


parse_agent_item_snapshot, safe_parse_agent_item_snapshot = make_named_parsers(
    AgentItemSnapshot, "item_snapshot"
)
