"""`check`, `show` and `convert` for the logs of Claude Code, Codex and ACP agents."""

import ntpath
import os
from collections import Counter
from collections.abc import Iterator
from typing import Final

from ..adapters import ACP, Adapter, ClaudeCode, Codex, Usage
from ..events import AgentEvent
from ..kit import to_json
from ..streams.clock import get_timestamp
from .context import CommandContext
from .errors import CommandError
from .findings import Finding
from .format_detection import AGENT_NAMES_BY_FORMAT
from .records import RecordReader
from .terminal import print_error, write_data
from .text import format_filename, join_nonempty
from .transcripts import TranscriptPrinter

_ADAPTERS_BY_FORMAT: Final[dict[str, type[Adapter]]] = {
    adapter.name: adapter for adapter in (ClaudeCode, Codex, ACP)
}
# A turn that arrives through a pipe in less time than this is a recording, not a live agent.
_MIN_LIVE_TURN_SECONDS: Final = 1.0
# The events that carry part of a conversation. A local slash command has only diagnostics.
_CONVERSATION_EVENT_TYPES: Final = frozenset(
    {"item.started", "item.completed", "request.opened", "turn.plan.updated", "provider.diagnostic"}
)


def check_log(context: CommandContext) -> list[Finding]:
    """Return one finding, which says that the log is not V6 and names the commands that read it.

    Raise `CommandError` instead if `--as` selected the format.
    """
    agent_name = AGENT_NAMES_BY_FORMAT[context.file_format]
    message = (
        f"this is a log of {agent_name}, not of V6 events; read it with `agentproto show`, "
        f"or turn it into V6 with `agentproto convert` (--as {context.file_format})"
    )
    if context.options.file_format:
        raise CommandError(message)
    # Reading up to the first turn raises if those commands do not support the log either.
    for event in _AgentLog(context).read_events():
        if event.type == "turn.started":
            break
    context.report.count_checked("event", 0)
    return [Finding(1, "not_v6", message)]


def show_log(context: CommandContext) -> list[Finding]:
    """Print the transcript with each turn's usage, and return the errors of the file itself."""
    log = _AgentLog(context, cwd=context.options.cwd)
    may_be_live = context.may_be_live
    command_started_at = get_timestamp(None)
    turn_has_timestamp = True
    with TranscriptPrinter() as printer:
        for event in log.read_events():
            if event.type == "turn.started":
                # An adapter uses the current time if the log has no timestamp for an event.
                is_current_time = command_started_at <= event.occurred_at <= get_timestamp(None)
                turn_has_timestamp = not is_current_time
            if event.type != "turn.completed":
                printer.print_event(event, show_start_time=turn_has_timestamp)
                continue
            usage = log.adapter.turn_usage
            measured_seconds = None
            if may_be_live and not turn_has_timestamp:
                measured_seconds = printer.get_elapsed_seconds(event)
            duration_seconds = _select_duration(usage, measured_seconds)
            printer.print_turn_end(event, duration_seconds, _describe_usage(usage))
    if log.is_understood:
        _print_notice(context, "left out", _describe_counts(log.adapter.left_out))
    return log.get_findings()


def convert_log(context: CommandContext) -> list[Finding]:
    """Write the events as V6 JSON Lines, and return the errors of the file itself."""
    options = context.options
    if options.turn_id:
        raise CommandError("--turn-id is for a stream; an agent's log can have many turns")
    log = _AgentLog(context, cwd=options.cwd, session_id=options.session_id)
    for event in log.read_events():
        write_data(to_json(event) + "\n")
    if log.is_understood:
        _print_conversion_losses(context, log.adapter)
    return log.get_findings()


def _print_conversion_losses(context: CommandContext, adapter: Adapter) -> None:
    model = f"the model {adapter.model}" if adapter.model else None
    model_and_usage = join_nonempty(model, _describe_usage(adapter.usage), separator=", ")
    _print_notice(context, "cut to fit V6", _describe_counts(adapter.cuts))
    _print_notice(context, "left out, as V6 cannot hold them", model_and_usage)
    _print_notice(context, "left out", _describe_counts(adapter.left_out))


class _AgentLog:
    """An input file and the adapter that converts its records to V6 events."""

    def __init__(
        self, context: CommandContext, *, cwd: str | None = None, session_id: str | None = None
    ) -> None:
        # An absolute path may come from another platform, so it is not normalized.
        if cwd is not None and not (cwd.startswith("/") or ntpath.isabs(cwd)):
            cwd = os.path.abspath(cwd)
        self.adapter = _ADAPTERS_BY_FORMAT[context.file_format](session_id=session_id, cwd=cwd)
        self._context = context
        self._records = RecordReader(context.source)
        self._has_conversation = False

    @property
    def is_understood(self) -> bool:
        """Whether part of a conversation was read, or nothing was skipped that could be one."""
        return self._has_conversation or not self.adapter.left_out

    def read_events(self) -> Iterator[AgentEvent]:
        """Yield each event. Raise `CommandError` if the adapter reports an unsupported format."""
        for event in self.adapter.read(self._records.read_raw()):
            unsupported_format = self.adapter.unread_format
            if unsupported_format:  # `event` is the adapter's warning about the format.
                filename = format_filename(self._context.filename)
                raise CommandError(f"{filename}: {unsupported_format} is not supported")
            if not self._has_conversation:
                self._has_conversation = _is_part_of_conversation(event)
            yield event

    def get_findings(self) -> list[Finding]:
        """Return the file's errors. Skipped records are an error only if nothing else was read."""
        findings = self._records.get_file_findings()
        if findings or self.is_understood:
            return findings
        agent_name = AGENT_NAMES_BY_FORMAT[self._context.file_format]
        skipped = _describe_counts(self.adapter.left_out)
        message = f"no turn of {agent_name} can be read from this file; left out: {skipped}"
        return [Finding(1, "unread_log", message)]


def _is_part_of_conversation(event: AgentEvent) -> bool:
    """Return whether `event` has content, or the agent's own reason why its turn has none."""
    if event.type != "turn.completed":
        return event.type in _CONVERSATION_EVENT_TYPES
    error = event.payload.error
    if error:
        return error.code != "cut_off"  # The adapter adds this error to a truncated log.
    return event.payload.outcome != "completed"


def _select_duration(usage: Usage, measured_seconds: float | None) -> float | None:
    """Return the duration in `usage`, or else `measured_seconds` if the turn was live."""
    if usage.duration_ms is not None:
        return usage.duration_ms / 1000
    if measured_seconds is not None and measured_seconds >= _MIN_LIVE_TURN_SECONDS:
        return measured_seconds
    return None


def _print_notice(context: CommandContext, heading: str, text: str) -> None:
    """Print `heading` and `text` on stderr, unless `text` is empty."""
    if text:
        print_error(f"{format_filename(context.filename)}: {heading}: {text}")


def _describe_counts(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common())


def _describe_usage(usage: Usage) -> str:
    return join_nonempty(
        None if usage.total_input_tokens is None else f"{usage.total_input_tokens:,} tokens in",
        None if usage.output_tokens is None else f"{usage.output_tokens:,} tokens out",
        None if usage.cost_usd is None else f"${usage.cost_usd:,.4f}",
        separator=", ",
    )
