"""The host's side of an agent's process: its pipes, its supervisor and the tail of its stderr."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from enum import Enum, auto
from typing import Any, Final, NamedTuple

from .._shared.state_machine import StateMachine
from ..adapters import MAX_LINE_LENGTH
from ..streams.lines import LineSplitter
from . import supervisor
from .launcher import Launcher, build_supervisor_command
from .pacing import wait_for_own_iteration

EXIT_SECONDS = 5.0  # How long an agent gets to save its session after the end of its input.
# How long the pipes may stay open after the tree has ended. A process outside it may hold them.
_DRAIN_SECONDS = 1.0
_STDIN: Final = 0
_STDOUT: Final = 1
_MAX_TAIL_BYTES: Final = 2**18  # More than any secret, so that none is cut before it is redacted.


class ProcessState(Enum):
    """The life of a process."""

    STARTING = auto()
    RUNNING = auto()
    STDIN_CLOSED = auto()  # It has EXIT_SECONDS to exit by itself.
    TERMINATING = auto()
    EXITED = auto()


_TRANSITIONS: Final = {
    ProcessState.STARTING: {ProcessState.RUNNING, ProcessState.TERMINATING, ProcessState.EXITED},
    ProcessState.RUNNING: {
        ProcessState.STDIN_CLOSED,
        ProcessState.TERMINATING,
        ProcessState.EXITED,
    },
    ProcessState.STDIN_CLOSED: {ProcessState.TERMINATING, ProcessState.EXITED},
    ProcessState.TERMINATING: {ProcessState.EXITED},
    ProcessState.EXITED: set(),
}


class ProcessExit(NamedTuple):
    """How a process ended."""

    status: int | None  # Negative for a signal, and None if it is not known.
    stderr_tail: str  # It includes the lines of stdout that were not messages.
    start_error: BaseException | None  # Why the program could not be started.


class AgentProcess(asyncio.SubprocessProtocol):
    """Starts `command` under a supervisor, and reports what happens through three callbacks.

    `handle_line` gets each line of stdout, and returns whether it was a message. `handle_change`
    is called after each batch of lines. `handle_exit` is called once the whole tree has ended.
    """

    def __init__(
        self,
        launcher: Launcher,
        command: Sequence[str],
        *,
        handle_line: Callable[[bytes], bool],
        handle_change: Callable[[], None],
        handle_exit: Callable[[ProcessExit], None],
    ) -> None:
        self._handle_line = handle_line
        self._handle_change = handle_change
        self._handle_exit = handle_exit
        self._program = command[0]
        self._loop = asyncio.get_running_loop()
        self._state_machine = StateMachine(ProcessState.STARTING, _TRANSITIONS)
        self._transport: Any = None
        self._control: socket.socket | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._reports: dict[str, int] = {}  # From the supervisor, once it has exited.
        self._line_splitter = LineSplitter(MAX_LINE_LENGTH)
        self._unfinished_line_length = 0
        self._stderr_tail = bytearray()
        self._close_task: asyncio.Task[None] | None = None
        self._start_task = self._loop.create_task(self._start(launcher, command))
        self._start_task.add_done_callback(self._handle_start_task_done)

    @property
    def state(self) -> ProcessState:
        """The state of the process."""
        return self._state_machine.state

    def write(self, data: bytes) -> None:
        """Write `data` to a running process. This never blocks, even if that is not reading."""
        stdin = self._transport.get_pipe_transport(_STDIN)
        if not stdin.is_closing():
            stdin.write(data)
        if data and stdin.is_closing():  # The agent has closed its input, and would wait forever.
            self.close_stdin()

    def set_reading(self, is_reading: bool) -> None:
        """Pause or resume the reading of stdout. A process that is ending is always read."""
        if self.state is ProcessState.RUNNING:
            stdout = self._transport.get_pipe_transport(_STDOUT)
            if is_reading:
                stdout.resume_reading()
            else:
                stdout.pause_reading()

    def close_stdin(self) -> None:
        """End the process's input, and terminate it if it has not exited after `EXIT_SECONDS`."""
        if self.state is ProcessState.STARTING:
            self.terminate()
        elif self.state is ProcessState.RUNNING:
            self.set_reading(True)
            self._state_machine.move_to(ProcessState.STDIN_CLOSED)
            self._close_task = self._loop.create_task(self._close_stdin_pipe())
            self._set_timer(EXIT_SECONDS, self.terminate)

    def terminate(self) -> None:
        """Have the supervisor send SIGTERM to the tree, and SIGKILL soon afterwards."""
        if self.state not in (ProcessState.TERMINATING, ProcessState.EXITED):
            self._begin_terminating()
            self._send_command(supervisor.TERMINATE)

    def kill(self) -> None:
        """Have the supervisor send SIGKILL to the tree."""
        self.terminate()
        self._send_command(supervisor.KILL)

    async def _start(self, launcher: Launcher, command: Sequence[str]) -> None:
        """Start the supervisor. This is a task, so that no caller's cancellation can abort it."""
        await wait_for_own_iteration()
        payload = launcher.build_payload(command)
        control, child_control = socket.socketpair()
        with ExitStack() as cleanup:
            # If `control` is closed, the supervisor exits, and ends the agent if it has started it.
            cleanup.enter_context(control)
            control.setblocking(False)
            with child_control:
                await self._loop.subprocess_exec(
                    lambda: self,
                    *build_supervisor_command(child_control.fileno(), len(payload)),
                    cwd=launcher.cwd,
                    pass_fds=[child_control.fileno()],
                    start_new_session=True,  # A signal to the host's group must not reach it.
                )
            if self.state is ProcessState.STARTING:
                with suppress(OSError):  # The supervisor has died, which `connection_lost` reports.
                    await self._loop.sock_sendall(control, payload)
            if self.state is ProcessState.STARTING:
                cleanup.pop_all()
                self._control = control
                self._state_machine.move_to(ProcessState.RUNNING)
                self._handle_change()

    def _handle_start_task_done(self, task: asyncio.Task[None]) -> None:
        """Report a start that failed, or that `asyncio.run` canceled along with every task."""
        if self._transport is None:  # Otherwise `connection_lost` reports the exit.
            self._finish(None, None if task.cancelled() else task.exception())

    async def _close_stdin_pipe(self) -> None:
        await wait_for_own_iteration()
        self._transport.get_pipe_transport(_STDIN).close()

    def _begin_terminating(self) -> None:
        self.set_reading(True)
        self._state_machine.move_to(ProcessState.TERMINATING)

    def _send_command(self, command: bytes) -> None:
        if self._control:
            with suppress(OSError):  # The supervisor has exited.
                self._control.send(command)

    def _set_timer(self, seconds: float, callback: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, callback)

    def _read_reports(self) -> dict[str, int]:
        """Return what the supervisor, which has exited, reported. Close the control socket."""
        data = b""
        if self._control:
            with self._control, suppress(OSError):
                data = self._control.recv(1024)
        return {name: int(value) for name, value in map(str.split, data.decode().splitlines())}

    def _finish(self, status: int | None, start_error: BaseException | None) -> None:
        if self.state is not ProcessState.EXITED:
            self._state_machine.move_to(ProcessState.EXITED)
            stderr_tail = self._stderr_tail.decode(errors="replace")
            self._handle_exit(ProcessExit(status, stderr_tail, start_error))

    # The callbacks of `asyncio.SubprocessProtocol`

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == _STDOUT:
            lines = self._split_lines(data)
            data = b"".join([line for line in lines if not self._handle_line(line)])
            self._handle_change()
        self._stderr_tail += data
        del self._stderr_tail[:-_MAX_TAIL_BYTES]

    def _split_lines(self, data: bytes) -> list[bytes]:
        lines = self._line_splitter.feed(data)
        _, line_feed, remainder = data.rpartition(b"\n")
        if line_feed:
            self._unfinished_line_length = 0
        self._unfinished_line_length += len(remainder)
        if self._unfinished_line_length > MAX_LINE_LENGTH:  # Its end may never come.
            lines += self._line_splitter.finish()
        return lines

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == _STDOUT:
            self.pipe_data_received(fd, b"\n")  # The last line may have no line feed.
            self.close_stdin()

    def process_exited(self) -> None:
        if self.state not in (ProcessState.TERMINATING, ProcessState.EXITED):
            self._begin_terminating()
        self._reports = self._read_reports()
        if "pid" in self._reports and "status" not in self._reports:
            with suppress(OSError):  # The supervisor was killed, so do what is possible without it.
                os.killpg(self._reports["pid"], signal.SIGKILL)
        stdin = self._transport.get_pipe_transport(_STDIN)
        if stdin.get_write_buffer_size():
            stdin.abort()
        self._set_timer(_DRAIN_SECONDS, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        self._transport.close()
        start_error = None
        if error_number := self._reports.get("errno"):
            start_error = OSError(error_number, os.strerror(error_number), self._program)
        self._finish(self._reports.get("status"), start_error)
