"""The base class of the adapters, which turn lines into V6 events. No input line raises."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterator, Mapping
from os import PathLike, fspath
from typing import Any, ClassVar
lazy import asyncio  # Slow to import, and most programs that read a log do not need it.

from ..events import AgentEvent
from ..foundation import AgentTurnId
from ..kit import AgentProtocolValidationError, JsonObject, fault, parse, parse_json, to_json
from ..requests import AgentRequest, AgentRequestResolution, parse_agent_request_resolution_for
from ..streams.clock import Clock
from ..streams.lines import Line, Log, asplit_lines, split_lines
from .actions import Action
from .context import AdapterContext
from .emitter import EventEmitter
from .json_helpers import as_object
from .message_reader import (
    MAX_LINE_LENGTH,
    UNREADABLE_CAUSES,
    MessageReader,
    ReadResult,
    UnreadableCause,
)
from .redaction import Redactor
from .request_table import PendingRequest
from .requests import get_decision
from .usage import Usage


class Adapter(ABC):
    """Translates one agent's output into V6 events, which always pass `check_stream`.

    `session_id` and `cwd` override the values that the agent reports. `turn_id` is the id of the
    first turn, and the prefix of later ids. `clock` returns an aware `datetime`.

    `left_out` counts, by type, the messages and content blocks that produced no event. `cuts`
    counts the texts that were truncated to V6's limits.
    """

    name: ClassVar[str]
    _message_type: ClassVar[Any]
    _request_body_key: ClassVar[str] = "params"

    def __init__(
        self,
        *,
        session_id: str | None = None,
        turn_id: str | None = None,
        cwd: str | PathLike[str] | None = None,
        clock: Clock | None = None,
    ) -> None:
        first_session_id = self.name if session_id is None else session_id
        self._context = AdapterContext(
            first_session_id=first_session_id,
            first_turn_id=None if turn_id is None else parse(AgentTurnId, turn_id),
            cwd=fspath(cwd) if cwd else None,
            clock=clock,
        )
        self.model: str | None = None
        self.left_out = self._context.skipped_counts
        self.cuts = self._context.truncation_counts
        # Only ACP has several sessions in one log. `_emitter` belongs to the current one.
        self._emitter = EventEmitter(
            self._context, first_session_id, has_fixed_id=session_id is not None
        )
        self._emitters = [self._emitter]
        self._reader = MessageReader(self._message_type, self._report_unreadable_line)
        self._answer_waiter: asyncio.Future[None] | None = None  # `answer` uses it to wake `aread`.
        self._init_state()

    @property
    def usage(self) -> Usage:
        """The total tokens, cost and duration of all turns."""
        return sum((emitter.usage.turn for emitter in self._emitters), self._context.usage.total)

    @property
    def turn_usage(self) -> Usage:
        """The tokens, cost and duration of the turn that finished last."""
        return self._context.usage.last_turn

    @property
    def unreadable(self) -> int:
        """The number of lines that were not JSON, too long, or invalid for their message type."""
        return sum(self.left_out[cause] for cause in UNREADABLE_CAUSES)

    @property
    def unread_format(self) -> str | None:
        """The name of the log's format, if that format is recognized but not supported."""
        return self._context.unsupported_format

    @property
    def pending_request(self) -> AgentRequest | None:
        """The open request, or None."""
        open_requests = (emitter.requests.first for emitter in self._emitters)
        return next((pending.request for pending in open_requests if pending), None)

    def read(self, log: Log) -> Iterator[AgentEvent]:
        """Yield all events of `log`: a binary file, an iterable of lines or a complete text."""
        events = self._context.events
        for line in split_lines(log, MAX_LINE_LENGTH):
            self.translate(self._reader.read(line))
            while events:  # `_drain_events`, without the cost of a generator for each line.
                yield events.popleft()
        self._handle_eof()
        yield from self._drain_events()

    async def aread(self, source: AsyncIterable[Line]) -> AsyncIterator[AgentEvent]:
        """Yield all events of `source`, like `read`.

        `source` is an asyncio stream, or an async iterable of byte chunks or `str` lines.
        """
        lines = asplit_lines(source, MAX_LINE_LENGTH)
        while True:
            for event in self._drain_events():
                yield event
            next_line: Awaitable[Line | None] = anext(lines, None)
            if any(emitter.requests for emitter in self._emitters) and _is_in_asyncio():
                # An answer from another task can open the next queued request, and the agent may
                # print nothing until that is answered too. So wait for a line or for an answer.
                read_task = asyncio.ensure_future(next_line)
                next_line = read_task
                try:
                    while not read_task.done():
                        waiter = read_task.get_loop().create_future()
                        self._answer_waiter = waiter
                        await asyncio.wait([read_task, waiter], return_when="FIRST_COMPLETED")
                        for event in self._drain_events():
                            yield event
                finally:
                    read_task.cancel()
            line = await next_line
            if line is None:
                break
            self.translate(self._reader.read(line))
        self._handle_eof()
        for event in self._drain_events():
            yield event

    def feed(self, line: Line | Mapping[str, object]) -> list[AgentEvent]:
        """Return the events of `line`, which may also be a decoded message."""
        self.translate(self._reader.read(line))
        return self.flush()

    def finish(self) -> list[AgentEvent]:
        """Signal the end of the output, and return the remaining events.

        An unfinished turn fails, unless it is waiting for an answer.
        """
        self._handle_eof()
        return self.flush()

    def abandon(self) -> list[AgentEvent]:
        """Finish after the agent has exited: a turn that is waiting for an answer fails too."""
        self.handle_process_exit()
        return self.flush()

    def flush(self) -> list[AgentEvent]:
        """Return the events that need no further input, such as those that `answer` causes."""
        return list(self._drain_events())

    def whole_request(self, request_id: str) -> JsonObject:
        """Return the open request `request_id` in the agent's own format, untruncated.

        Raise `AgentProtocolValidationError` if that request is not open.
        """
        _, pending = self._get_open_request(request_id)
        return as_object(parse_json(JsonObject, pending.source_line).get(self._request_body_key))

    def get_action(self, request_id: str) -> Action:
        """Return what the open approval `request_id` would allow, exact and untruncated.

        Raise `AgentProtocolValidationError` if that request is not open, or asks for input. In a
        live session, a request that has recently stopped waiting still has its action.
        """
        for emitter in self._emitters:
            if action := emitter.requests.get_withdrawn_action(request_id):
                return action
        _, pending = self._get_open_request(request_id)
        if pending.action is None:
            raise AgentProtocolValidationError([fault("names no approval", "requestId")])
        return pending.action

    def answer(
        self,
        resolution: AgentRequestResolution | Mapping[str, object],
        reason: str | None = None,
        seen_whole: bool = False,
    ) -> bytes:
        """Resolve the open request with `resolution`, and return the line to send to the agent.

        `reason` is passed to the model with a denial, if the agent supports that. To approve a
        command that the request truncated, show the full command and pass `seen_whole=True`.

        Raise `AgentProtocolValidationError`, with no change of state, if `resolution` is not
        valid for the open request.
        """
        parsed = parse(AgentRequestResolution, resolution)
        emitter, pending = self._get_open_request(parsed.request_id)
        decision = get_decision(parsed)
        if decision == "approved" and pending.is_command_truncated and not seen_whole:
            message = "the command was truncated; show it in full, then pass seen_whole=True"
            raise AgentProtocolValidationError([fault(message, "decision")])
        validated = parse_agent_request_resolution_for(pending.request, parsed)
        reply = to_json(pending.build_reply(validated, reason))
        emitter.resolve_request(pending, is_denied=decision in ("denied", "canceled"))
        if self._answer_waiter and not self._answer_waiter.done():
            self._answer_waiter.set_result(None)
        return reply.encode() + b"\n"

    # The interface for a driver, which inspects each message before it is translated.

    def attach_driver(self, *, cwd: str, first_turn_id: str, redactor: Redactor) -> EventEmitter:
        """Apply the options of a live session, and return the emitter of that session.

        Raise `TypeError` if the adapter has read a line already.
        """
        if self._reader.line_count or self._emitter.has_driver:
            raise TypeError("adapter: expected a new ClaudeCode(), Codex() or ACP()")
        self._context.apply_host_options(cwd=cwd, first_turn_id=first_turn_id, redactor=redactor)
        self._emitter.attach_driver()
        return self._emitter

    def read_message(self, line: Line) -> ReadResult:
        """Decode and parse `line`, without translating it."""
        return self._reader.read(line)

    def translate(self, result: ReadResult) -> None:
        """Queue the events of the message in `result`, if it has one."""
        if result.message is None:
            return
        self._context.set_current_line(result.text)
        try:
            self._translate_message(result.message)
        except AgentProtocolValidationError:
            # A V6 model rejected a value. The turn writer's state is unchanged.
            self._report_unreadable_line("malformed")

    def end_unprompted_turn(self) -> None:
        """End an open turn for which the agent will report no end. Most formats have none."""
        return

    def handle_process_exit(self) -> None:
        """Queue the events that `abandon` returns."""
        for emitter in self._emitters:
            if emitter.is_waiting:
                emitter.fail_unfinished_turn()
        self._handle_eof()

    @staticmethod
    @abstractmethod
    def matches_format(message: Mapping[str, object]) -> bool:
        """Return whether `message` can only belong to this adapter's format."""

    @abstractmethod
    def _init_state(self) -> None:
        """Initialize the subclass's attributes. `__init__` calls this last."""

    @abstractmethod
    def _translate_message(self, message: Any) -> None:
        """Emit the events of `message`, an instance of `_message_type`."""

    def _handle_eof(self) -> None:
        for emitter in self._emitters:
            emitter.close()

    def _get_open_request(self, request_id: str) -> tuple[EventEmitter, PendingRequest]:
        for emitter in self._emitters:
            pending = emitter.requests.first
            if pending and pending.request.request_id == request_id:
                return emitter, pending
        raise AgentProtocolValidationError([fault("names no request that is open", "requestId")])

    def _drain_events(self) -> Iterator[AgentEvent]:
        # The consumer may call `answer` between two events. Popping one at a time also yields the
        # events that this adds, before the next line is awaited.
        while self._context.events:
            yield self._context.events.popleft()

    def _report_unreadable_line(self, cause: UnreadableCause) -> None:
        """Count the current line under `cause`, and emit a warning the first time."""
        if cause not in self.left_out:
            message = f"Line {self._reader.line_count} is {cause}. What cannot be read is left out."
            self._emitter.emit_warning("unreadable_line", message)
        self.left_out[cause] += 1


def _is_in_asyncio() -> bool:
    try:
        return asyncio.current_task() is not None
    except RuntimeError:
        return False
