"""A conversation with an agent. It moves bytes and events with asyncio, and knows no format."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import asynccontextmanager
from enum import Enum, auto
from functools import partial
from typing import Any, Final, Self

from .._shared.state_machine import StateMachine
from ..adapters import Action, Driver
from ..adapters.driver_options import ConfigurationArgument, reject_argument
from ..adapters.emitter import TurnOutcome
from ..capabilities import AgentCapabilities
from ..events import AgentEvent
from ..kit import parse
from ..requests import AgentRequest, AgentRequestResolution
from ..sessions import AgentSessionBinding
from ..turns import AgentTurnInputContent, AgentTurnInterruptionInput, AgentTurnRunInput
from .files import find_plugins, find_project_files
from .launcher import Launcher
from .process import AgentProcess, ProcessExit, ProcessState
from .reader import ReaderState, TurnReader, get_remaining_seconds

INTERRUPT_SECONDS = 5  # How long an agent gets to end an interrupted turn, before it is terminated.
MAX_QUEUED_EVENTS = 1000  # With this many unread events, the agent's output is not read.
_MAX_STDERR_LENGTH: Final = 1500  # With the reason, this fits in an error's message.


class SessionState(Enum):
    """The life of a session."""

    OPEN = auto()
    CLOSING = auto()
    CLOSED = auto()


_TRANSITIONS: Final = {
    SessionState.OPEN: {SessionState.CLOSING},
    SessionState.CLOSING: {SessionState.CLOSED},
    SessionState.CLOSED: set(),
}


class _Timer(Enum):
    """What a timer limits. The value names it in a message."""

    HANDSHAKE = "handshake or configuration"
    STEERING = "steering"
    INTERRUPTION = "interruption"
    DEADLINE = "turn"


class Session:
    """A conversation with an agent, from `open_session`."""

    def __init__(self, driver: Driver[Any], launcher: Launcher) -> None:
        self._driver = driver
        self._launcher = launcher
        self._state_machine = StateMachine(SessionState.OPEN, _TRANSITIONS)
        self._process: AgentProcess | None = None
        self._start_error: BaseException | None = None  # Of the last process.
        self._events: deque[AgentEvent] = deque()
        self._reader: TurnReader | None = None
        self._timers: dict[_Timer, asyncio.TimerHandle] = {}
        self._loop = asyncio.get_running_loop()
        self._changed = asyncio.Event()

    @classmethod
    @asynccontextmanager
    async def open(cls, driver: Driver[Any], launcher: Launcher) -> AsyncGenerator[Self]:
        """Start the agent, yield its session, and end the agent. Use `open_session` instead."""
        session = cls(driver, launcher)
        try:
            await session._connect()
            yield session
        finally:
            await session._close()

    @property
    def binding(self) -> AgentSessionBinding | None:
        """What to pass as `resume` or `branch` later, or None until the agent has named it."""
        return self._driver.binding

    @property
    def capabilities(self) -> AgentCapabilities:
        """What this agent and this host can do together."""
        return self._driver.capabilities

    @property
    def mode(self) -> str | None:
        """The agent's own name for its permission mode, if it is known."""
        return self._driver.mode

    @property
    def pending_request(self) -> AgentRequest | None:
        """The open request, or None. A client that reconnects has missed its event."""
        request: AgentRequest | None = self._driver.adapter.pending_request
        return request

    def get_action(self, request_id: str) -> Action:
        """Return what the open approval `request_id` would allow, as `Adapter.get_action` does."""
        action: Action = self._driver.adapter.get_action(request_id)
        return action

    def run(self, prompt: str | AgentTurnRunInput) -> AsyncGenerator[AgentEvent]:
        """Return an iterator that sends `prompt`, and yields events until its turn has completed.

        Any earlier events that were not read come first. If you leave the loop, the turn continues
        in `events`, until the next `run` interrupts it.

        Raise `AgentProtocolValidationError` if the agent cannot take `prompt`, and `RuntimeError`
        if the session is closed, or another task is reading a turn.
        """
        self._check_is_open()
        previous_reader = self._reader
        if (
            previous_reader
            and previous_reader.is_open_in_other_task
            and previous_reader.has_live_task
        ):
            raise RuntimeError("this session is already running a turn in another task")
        self._check_has_no_plugins()  # The project may have changed since the session opened.
        reader = TurnReader(self._driver.prepare(prompt))
        if previous_reader:
            previous_reader.close()
        self._reader = reader
        iterator = self._read_turn(reader)
        reader.set_iterator(iterator)
        return iterator

    async def events(self) -> AsyncGenerator[AgentEvent]:
        """Yield what the agent does while no `run` is reading, until the session is closed."""

        def has_event() -> bool:
            return bool(self._events) and not (self._reader and self._reader.is_open_in_other_task)

        while True:
            await self._wait_until(lambda: has_event() or self._state is SessionState.CLOSED)
            if not has_event():
                return
            if self._reader and self._reader.state is ReaderState.READING:
                self._release(self._reader)  # This task has left that loop.
            yield self._pop_event()

    async def answer(
        self,
        resolution: AgentRequestResolution | Mapping[str, object],
        reason: str | None = None,
        seen_whole: bool = False,
    ) -> bool:
        """Answer the open request, as `Adapter.answer` does. Return False if it stopped waiting."""
        is_sent = self._driver.answer(resolution, reason, seen_whole)
        self._apply_driver_output()
        return is_sent

    async def steer(self, prompt: str | AgentTurnInputContent) -> bool:
        """Add `prompt` to the running turn. Return False if no turn is running.

        Raise `AgentProtocolValidationError` if the agent does not support steering, or this input.
        """
        steering = self._driver.steer(prompt)
        self._apply_driver_output()
        await self._wait_until(lambda: not steering.is_pending)
        return steering.is_accepted

    async def interrupt(self, interruption: AgentTurnInterruptionInput | None = None) -> None:
        """End the turn, if any, as `canceled`. With an `interruption`, only the turn it names."""
        if interruption is not None:
            interruption = parse(AgentTurnInterruptionInput, interruption)
        reader = self._reader
        if reader and (interruption is None or interruption.turn_id == reader.prompt.turn_id):
            reader.interrupt(TurnOutcome.CANCELED)
        self._driver.interrupt(interruption)
        self._apply_driver_output()

    async def configure(self, values: ConfigurationArgument) -> None:
        """Apply the settings `values` from the next turn on, also after a restart of the agent.

        Raise `AgentProtocolValidationError` if the agent does not offer a setting, or rejects it
        while no turn is running. Raise `RuntimeError` if the session is closed.
        """
        self._check_is_open()
        self._driver.configure(values)
        self._apply_driver_output()
        await self._wait_until(lambda: not self._driver.is_preparing)
        if error := self._driver.configuration_error:
            raise error

    # Opening and closing

    @property
    def _state(self) -> SessionState:
        return self._state_machine.state

    def _check_is_open(self) -> None:
        if self._state is not SessionState.OPEN:
            raise RuntimeError("this session is closed")

    async def _connect(self) -> None:
        """Wait for the first handshake. If only the agent is at fault, the first turn fails."""
        driver = self._driver
        self._start_process()
        await self._wait_until(lambda: not driver.is_preparing)
        if error := self._start_error or driver.argument_error:
            raise error
        self._check_has_no_plugins()
        if not driver.options.trust_project:
            launcher = self._launcher
            if paths := find_project_files(launcher.cwd, driver.project_files, launcher.env):
                driver.warn_of_ignored_files(paths)
                self._apply_driver_output()

    def _check_has_no_plugins(self) -> None:
        """Raise if a prompt would make the agent load code from a project that is not trusted."""
        driver = self._driver
        if driver.options.trust_project:
            return
        if paths := find_plugins(self._launcher.cwd, driver.plugin_sources, self._launcher.env):
            message = f"the agent has no way to ignore the plugins in {', '.join(paths)}"
            reject_argument(f"{message}; remove them, or trust the project", "trust_project")

    async def _close(self) -> None:
        self._state_machine.move_to(SessionState.CLOSING)
        try:
            await self.interrupt()
            await self._wait_until(lambda: self._process is None)
        finally:
            if self._process:  # This task was canceled, possibly for the second time.
                self._process.kill()
                await self._wait_until(lambda: self._process is None)

    # Reading a turn

    async def _read_turn(self, reader: TurnReader) -> AsyncGenerator[AgentEvent]:
        try:
            if reader.state is ReaderState.WAITING:
                self._cancel_abandoned_turn()
                self._start_deadline_timer(reader)
            while reader.state is not ReaderState.CLOSED:
                reader.record_current_task()
                if reader.state is ReaderState.WAITING and self._can_submit(reader):
                    self._submit(reader)
                if not self._events:
                    self._changed.clear()
                    await self._changed.wait()
                    continue
                event = self._pop_event()
                if event.type == "turn.completed" and event.turn_id == reader.prompt.turn_id:
                    self._release(reader)  # First, so that the loop's body can call `run`.
                yield event
        finally:
            self._release(reader)

    def _cancel_abandoned_turn(self) -> None:
        """Interrupt an earlier prompt's turn, or one whose request was read but not answered."""
        driver = self._driver
        has_unread_request = any(event.type == "request.opened" for event in self._events)
        if driver.has_prompt or (driver.is_waiting and not has_unread_request):
            driver.interrupt()
        self._apply_driver_output()

    def _start_deadline_timer(self, reader: TurnReader) -> None:
        def expire_turn() -> None:
            if reader.state is ReaderState.WAITING:
                reader.interrupt(TurnOutcome.EXPIRED)
            else:
                self._driver.interrupt(outcome=TurnOutcome.EXPIRED)
            self._apply_driver_output()

        self._cancel_timer(_Timer.DEADLINE)
        remaining_seconds = get_remaining_seconds(reader.prompt)
        if remaining_seconds is None:
            return
        if remaining_seconds <= 0:
            expire_turn()
        else:
            self._timers[_Timer.DEADLINE] = self._loop.call_later(remaining_seconds, expire_turn)

    def _can_submit(self, reader: TurnReader) -> bool:
        """Return whether the driver can take the prompt: for this process, a new one, or none."""
        if self._driver.is_busy:
            return False
        if reader.early_outcome is not TurnOutcome.UNDECIDED or self._process is None:
            return True
        return self._process.state in (ProcessState.STARTING, ProcessState.RUNNING)

    def _submit(self, reader: TurnReader) -> None:
        reader.start_reading()
        if reader.early_outcome is TurnOutcome.UNDECIDED:
            self._driver.send(reader.prompt)
            if self._process is None:
                self._start_process()
        else:
            self._driver.skip(reader.prompt, outcome=reader.early_outcome)
        self._apply_driver_output()

    def _release(self, reader: TurnReader) -> None:
        reader.close()
        if self._reader is reader:
            self._reader = None
            self._apply_driver_output()

    def _pop_event(self) -> AgentEvent:
        event = self._events.popleft()
        if len(self._events) == MAX_QUEUED_EVENTS // 2:
            self._apply_backpressure()
        return event

    async def _wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    # The process

    def _start_process(self) -> None:
        """Start a process, which continues the conversation where the last one stopped."""
        self._process = AgentProcess(
            self._launcher,
            self._driver.start(self._launcher.command),
            handle_line=self._driver.feed,
            handle_change=self._apply_driver_output,
            handle_exit=self._handle_exit,
        )
        self._apply_driver_output()

    def _handle_exit(self, process_exit: ProcessExit) -> None:
        self._process = None
        self._start_error = process_exit.start_error
        is_expected = self._state is not SessionState.OPEN
        self._driver.ended("" if is_expected else self._describe_exit(process_exit))
        self._apply_driver_output()

    def _describe_exit(self, process_exit: ProcessExit) -> str:
        if process_exit.start_error:
            reason = f"The agent could not be started: {process_exit.start_error}"
        elif self._driver.stop_reason:
            reason = self._driver.stop_reason
        elif process_exit.status is None:
            reason = "The agent's supervisor ended."
        else:
            reason = f"The agent ended with status {process_exit.status}."
        # Redact before truncating, which could leave half of a secret.
        stderr_tail = self._driver.redactor.redact_error(process_exit.stderr_tail)
        return f"{reason}\n{stderr_tail.strip()[-_MAX_STDERR_LENGTH:]}".strip()

    def _apply_driver_output(self) -> None:
        """Bring the process, the timers and the event queue up to date with the driver."""
        driver = self._driver
        self._events += driver.adapter.flush()
        if self._process:
            self._update_process(self._process)
        elif self._state is SessionState.CLOSING:
            self._state_machine.move_to(SessionState.CLOSED)
        start_timeout = driver.options.start_timeout
        self._update_timeout(_Timer.HANDSHAKE, start_timeout, is_pending=driver.is_preparing)
        self._update_timeout(_Timer.STEERING, start_timeout, is_pending=driver.is_steering)
        self._update_timeout(_Timer.INTERRUPTION, INTERRUPT_SECONDS, is_pending=driver.is_stopping)
        has_waiting_prompt = self._reader and self._reader.state is ReaderState.WAITING
        if not (has_waiting_prompt or driver.has_prompt):
            self._cancel_timer(_Timer.DEADLINE)
        self._changed.set()

    def _update_process(self, process: AgentProcess) -> None:
        driver = self._driver
        is_closing = self._state is SessionState.CLOSING
        if process.state is ProcessState.RUNNING:
            process.write(driver.data_to_send())
            self._apply_backpressure()
        if driver.stop_reason or (is_closing and driver.is_handshaking):
            process.terminate()
        elif is_closing and not driver.has_unsent_interruption:  # Or the turn would still run.
            process.close_stdin()

    def _apply_backpressure(self) -> None:
        # A response that has a timeout must be read, or the agent would fail for a slow consumer.
        driver = self._driver
        awaits_response = driver.is_preparing or driver.is_steering or driver.is_stopping
        if self._process:
            self._process.set_reading(awaits_response or len(self._events) < MAX_QUEUED_EVENTS)

    def _update_timeout(self, timer: _Timer, timeout_seconds: float, *, is_pending: bool) -> None:
        """Start `timer` if `is_pending`, and cancel it otherwise.

        When it expires, the driver fails and the agent's process is terminated.
        """
        if not is_pending:
            self._cancel_timer(timer)
        elif timer not in self._timers:
            reason = f"Agent {timer.value} timed out after {timeout_seconds:g} seconds."
            fail_driver = partial(self._fail_driver, reason)
            self._timers[timer] = self._loop.call_later(timeout_seconds, fail_driver)

    def _cancel_timer(self, timer: _Timer) -> None:
        if handle := self._timers.pop(timer, None):
            handle.cancel()

    def _fail_driver(self, reason: str) -> None:
        self._driver.fail(reason)
        self._apply_driver_output()
