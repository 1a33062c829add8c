"""Incremental printing of V6 events as a readable transcript."""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Final, Self

from .. import events
from .._shared.bounded_dict import put_bounded
from ..events import AgentEvent
from ..foundation import AGENT_PROTOCOL_SUMMARY_MAX_LENGTH
from ..items import AgentItemSnapshot
from ..kit import AgentProtocolValidationError
from ..requests import AgentRequest
from ..timestamps import from_agent_iso_date_time
from . import formatting
from .layout import TOOL_OUTPUT_PREFIX, ColumnWriter
from .text import join_nonempty

# Applies to turns and to items. An evicted entry gets a new heading or label, so no text is lost.
_MAX_TRACKED_COUNT: Final = 500
_MAX_EXCERPT_LENGTH: Final = 60
_PROSE_LABELS_BY_STREAM_KIND: Final = {
    "assistant_text": "assistant",
    "plan_text": "plan",
    "reasoning_text": "thinking",
    "reasoning_summary": "thinking",
}
_MESSAGE_LABELS: Final = ("user", "assistant", "thinking", "plan")
_STYLES_BY_OUTCOME: Final = {"completed": "green", "failed": "red"}


# With `slots`, a generated `__repr__` would import the slow `inspect` module.
@dataclass(slots=True, eq=False, repr=False)
class _TurnState:
    session_id: str
    turn_id: str | None  # None for the events of a session that are outside any turn.
    started_at: str | None = None
    pending_request_id: str | None = None
    has_heading: bool = False
    last_plan: events.AgentPlanUpdatedPayload | None = None
    last_progress_line: str = ""


@dataclass(slots=True, eq=False, repr=False)
class _ItemState:
    label: str
    description: list[str] = field(default_factory=list[str])
    text_prefix: str = ""  # Enough of the item's text to detect a summary that repeats it.


class TranscriptPrinter:
    """A printer that writes each event at once, and tracks a bounded number of turns and items."""

    def __init__(self) -> None:
        self._columns = ColumnWriter()
        self._turns_by_session: OrderedDict[str, _TurnState] = OrderedDict()
        self._items: OrderedDict[tuple[_TurnState, str], _ItemState] = OrderedDict()
        # The turn, item and stream kind of the most recent output.
        self._current_turn: _TurnState | None = None
        self._current_item: _ItemState | None = None
        self._current_stream_kind: str | None = None
        self._has_output = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        """Report the turns that are open at the end of the log, unless reading failed."""
        self.end_line()
        if error_type is None:
            for turn in self._turns_by_session.values():
                self._print_unfinished_turn(turn, "the log ends here")

    def end_line(self) -> None:
        """End any partial line, so that other output can follow."""
        self._columns.end_line()

    def print_event(self, event: AgentEvent, *, show_start_time: bool = True) -> None:
        """Print `event`, the next one in the log.

        If `event` starts a turn, `show_start_time` adds its time to the turn's heading.
        """
        turn = self._switch_to_turn(event, show_start_time=show_start_time)
        match event.type:
            case "content.delta":
                self._print_delta(turn, event.payload)
            case "item.started" | "item.updated" | "item.completed":
                self._print_item(turn, event.payload, is_final=event.type == "item.completed")
            case "turn.started" | "turn.state_changed":
                if event.type == "turn.state_changed":
                    turn.pending_request_id = event.payload.request_id
                if event.payload.message:
                    self._print_entry("status", "cyan", event.payload.message)
            case "turn.completed":
                self.print_turn_end(event, self.get_elapsed_seconds(event))
            case "turn.plan.updated":
                self._print_plan(turn, event.payload)
            case "turn.plan.proposed":
                text = f"proposed in artifact {event.payload.artifact_id}"
                self._print_entry("plan", "cyan", text)
            case "turn.diff.updated":
                self._print_entry("diff", "cyan", formatting.describe_diff(event.payload))
            case "request.opened":
                turn.pending_request_id = None
                self._print_request(event.payload.request)
            case "progress.updated":
                self._print_progress(turn, event.payload)
            case "artifact.referenced":
                artifact = event.payload.artifact
                name = f"{artifact.display_name} ({artifact.kind})"
                self._print_entry("artifact", "cyan", name, artifact.summary)
            case "runtime.error":
                error = event.payload.error
                self._print_entry("error", "red", f"{error.message} [{error.code}]")
            case "runtime.warning" | "provider.diagnostic":
                label = "warning" if event.type == "runtime.warning" else "diagnostic"
                text = f"{event.payload.message} [{event.payload.code}]"
                self._print_entry(label, "yellow", text)

    def get_elapsed_seconds(self, event: AgentEvent) -> float | None:
        """Return the time from the start of the turn to `event`, or None if it is unknown."""
        turn = self._turns_by_session.get(event.session_id)
        if not turn or not turn.started_at:
            return None
        try:
            start = from_agent_iso_date_time(turn.started_at)
            end = from_agent_iso_date_time(event.occurred_at)
        except AgentProtocolValidationError:  # V6 allows the year 0000, and `datetime` does not.
            return None
        return (end - start).total_seconds() if end >= start else None

    def print_turn_end(
        self, event: events.AgentTurnCompletedEvent, duration_seconds: float | None, usage: str = ""
    ) -> None:
        """Print the outcome in `event`, with `duration_seconds` and the text `usage`."""
        self._switch_to_turn(event)
        completion = event.payload
        error = completion.error
        if error:
            self._print_entry("error", "red", f"{error.message} [{error.code}]")
        if completion.reason:
            self._print_entry("reason", "yellow", completion.reason)
        outcome: str = completion.outcome
        if duration_seconds is not None:
            outcome += f" in {formatting.describe_duration(duration_seconds)}"
        style = _STYLES_BY_OUTCOME.get(completion.outcome, "yellow")
        self._columns.print_unindented(join_nonempty(outcome, usage, separator=", "), style)
        del self._turns_by_session[event.session_id]
        self._current_turn = None
        self._current_item = None

    def _switch_to_turn(self, event: AgentEvent, *, show_start_time: bool = True) -> _TurnState:
        """Return the turn of `event`, after printing its heading if it is not the current turn."""
        turn = self._turns_by_session.get(event.session_id)
        if not turn or event.turn_id not in (turn.turn_id, None) or event.type == "turn.started":
            if turn:
                self._print_unfinished_turn(turn, "another turn follows")
            started_at = event.occurred_at if event.type == "turn.started" else None
            turn = _TurnState(event.session_id, event.turn_id, started_at)
            put_bounded(self._turns_by_session, event.session_id, turn, _MAX_TRACKED_COUNT)
        if turn is not self._current_turn:
            self._print_heading(turn, show_start_time=show_start_time)
        return turn

    def _print_heading(self, turn: _TurnState, *, show_start_time: bool = True) -> None:
        if self._has_output:
            self._columns.print_unindented("")
        if turn.turn_id is None:
            heading = f"session {turn.session_id}, outside any turn"
        else:
            heading = f"turn {turn.turn_id} of session {turn.session_id}"
            if turn.has_heading:
                heading += ", continued"
            elif turn.started_at and show_start_time:
                heading += f", {turn.started_at}"
        self._columns.print_unindented(heading, "bold")
        turn.has_heading = True
        self._current_turn = turn
        self._current_item = None
        self._has_output = True

    def _print_unfinished_turn(self, turn: _TurnState, reason: str) -> None:
        if turn.turn_id is None:
            return
        if turn is not self._current_turn:
            self._print_heading(turn)
        request_id = turn.pending_request_id
        state = f"waiting for request {request_id}" if request_id else "unfinished"
        self._columns.print_unindented(f"{state}: {reason}", "yellow")

    def _print_entry(self, label: str, style: str, *texts: str | None) -> None:
        self._columns.print_entry(label, style, *texts)
        self._current_item = None

    def _print_request(self, request: AgentRequest) -> None:
        if request.request_kind == "elicitation":
            self._print_entry("question", "yellow", *formatting.describe_question(request))
        else:
            self._print_entry("approval", "yellow", *formatting.describe_approval(request))

    def _get_or_create_item(self, turn: _TurnState, item_id: str, label: str) -> _ItemState:
        item = self._items.get((turn, item_id))
        if not item:
            item = _ItemState(label)
            put_bounded(self._items, (turn, item_id), item, _MAX_TRACKED_COUNT)
        return item

    def _switch_to_item(self, item: _ItemState, *, print_title: bool = True) -> None:
        """Start a new line under the label of `item`.

        Tool calls can overlap, so `print_title` also prints which one is being continued.
        """
        self._columns.end_line()
        if item is not self._current_item:
            self._columns.start_entry(item.label, "cyan")
            title = _get_item_title(item) if print_title else None
            if title:
                self._columns.write(f"{title} (continued)\n", "dim")
        self._current_item = item
        self._current_stream_kind = None

    def _print_delta(self, turn: _TurnState, payload: events.AgentContentDeltaPayload) -> None:
        prose_label = _PROSE_LABELS_BY_STREAM_KIND.get(payload.stream_kind)
        item = self._get_or_create_item(turn, payload.item_id, prose_label or "output")
        if item is not self._current_item or payload.stream_kind != self._current_stream_kind:
            self._switch_to_item(item)
            self._current_stream_kind = payload.stream_kind
        if len(item.text_prefix) < AGENT_PROTOCOL_SUMMARY_MAX_LENGTH:
            item.text_prefix += payload.delta
        # The full text of a command that is too long for its summary has the kind `unknown`.
        is_command_text = item.label == "command" and payload.stream_kind == "unknown"
        if prose_label or item.label in _MESSAGE_LABELS or is_command_text:
            self._columns.write(payload.delta, "dim" if prose_label == "thinking" else "")
        else:
            self._columns.write(payload.delta, "dim", TOOL_OUTPUT_PREFIX)

    def _print_item(self, turn: _TurnState, snapshot: AgentItemSnapshot, *, is_final: bool) -> None:
        """Print what is new in `snapshot` and, if it `is_final`, the item's status."""
        label = formatting.LABELS_BY_ITEM_KIND[snapshot.item_kind]
        item = self._get_or_create_item(turn, snapshot.item_id, label)
        item.label = label
        if snapshot.status == "canceled" and label in ("assistant", "thinking"):
            excerpt = _make_excerpt(item.text_prefix.strip() or snapshot.summary or "")
            text = join_nonempty("text retracted", excerpt, separator=": ")
            self._print_entry("canceled", "yellow", text)
            return
        description = formatting.describe_item(snapshot)
        printed_lines = list(item.description)
        for line in description:
            if not _is_redundant(line, printed_lines, item.text_prefix):
                self._switch_to_item(item, print_title=line != description[0])
                self._columns.write(line, "dim" if label == "thinking" else "")
                self._columns.end_line()
                printed_lines.append(line)
        if description:
            item.description = description
        if is_final:
            self._print_item_end(item, snapshot)
            if label not in _MESSAGE_LABELS:  # A completed message can still be retracted.
                del self._items[turn, snapshot.item_id]

    def _print_item_end(self, item: _ItemState, snapshot: AgentItemSnapshot) -> None:
        """Print the status in `snapshot`, unless `item` completed successfully."""
        if not (item.description or item.text_prefix or item.label in _MESSAGE_LABELS):
            self._print_entry(item.label, "cyan")
            self._current_item = item
        details = snapshot.details if snapshot.item_kind == "command_execution" else None
        exit_code = f"exit code {details.exit_code}" if details and details.exit_code else None
        if exit_code or snapshot.status != "completed":
            title = None
            if item is not self._current_item:
                title = _get_item_title(item) or item.label
            label = "running" if snapshot.status == "in_progress" else snapshot.status
            style = "red" if snapshot.status == "failed" else "yellow"
            self._print_entry(label, style, join_nonempty(title, exit_code, separator=": "))
        elif item is self._current_item:
            self._columns.end_line()

    def _print_plan(self, turn: _TurnState, plan: events.AgentPlanUpdatedPayload) -> None:
        """Print `plan`, or only its changes if it has the same steps as the previous plan.

        Agents send the full plan each time that the status of one step changes.
        """
        previous = turn.last_plan
        turn.last_plan = plan
        steps = plan.steps
        explanation = plan.explanation
        if previous and [step.text for step in previous.steps] == [step.text for step in steps]:
            step_pairs = zip(previous.steps, steps, strict=True)
            steps = tuple(new for old, new in step_pairs if new.status != old.status)
            if explanation == previous.explanation:
                explanation = None
        if steps or explanation:
            self._print_entry("plan", "cyan", explanation, *map(formatting.describe_step, steps))

    def _print_progress(
        self, turn: _TurnState, progress: events.AgentProgressUpdatedPayload
    ) -> None:
        line = formatting.describe_progress(progress)
        if line != turn.last_progress_line:
            self._print_entry("progress", "dim", line)
        turn.last_progress_line = line


def _is_redundant(line: str, printed_lines: list[str], text_prefix: str) -> bool:
    """Return whether `line` is a run of words in `printed_lines`, or starts `text_prefix`."""
    if line in printed_lines or text_prefix.lstrip().startswith(line.strip().removesuffix("…")):
        return True
    words = f" {line.strip('`')} "
    return any(words in f" {printed_line} " for printed_line in printed_lines)


def _get_item_title(item: _ItemState) -> str | None:
    """Return a short text that identifies `item`, unless it is a message or has no description."""
    if not item.description or item.label in _MESSAGE_LABELS:
        return None
    return _make_excerpt(item.description[0])


def _make_excerpt(text: str) -> str:
    excerpt = text[:_MAX_EXCERPT_LENGTH].split("\n")[0]
    return text if excerpt == text else f"{excerpt}…"
