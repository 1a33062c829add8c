"""A driver's connection to one process at a time: its state, outgoing buffer and pending calls."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._shared.state_machine import StateMachine
from ..kit import JsonValue, to_json
from .calls import ArgumentError, Call, CallError, Script, ScriptError
from .driver_state import CONNECTION_TRANSITIONS, ConnectionState

# Receives the result of a call, or its error.
type ResponseHandler = Callable[[Any, CallError | None], None]


class Failure(NamedTuple):
    """Why the process must be ended."""

    reason: str
    previous_state: ConnectionState
    argument_path: tuple[str, ...] = ()  # The caller's argument that is the cause, if one is.


class Connection:
    """Sends messages and runs scripts. `build_call_message` encodes a call with its id."""

    def __init__(self, build_call_message: Callable[[str, Call], JsonValue]) -> None:
        self._build_call_message = build_call_message
        self._state_machine = StateMachine(ConnectionState.DISCONNECTED, CONNECTION_TRANSITIONS)
        self.failure: Failure | None = None  # It remains until the next process starts.
        self._outgoing = bytearray()
        self._call_count = 0
        self._pending_calls: dict[object, tuple[str, ResponseHandler]] = {}

    @property
    def state(self) -> ConnectionState:
        """The state of the connection."""
        return self._state_machine.state

    def open(self, handshake: Script) -> None:
        """Run `handshake` with a new process. If it raises `ScriptError`, the connection fails."""

        def fail_handshake(error: ScriptError) -> None:
            self.fail(str(error), error.path if isinstance(error, ArgumentError) else ())

        self._state_machine.move_to(ConnectionState.HANDSHAKING)
        self.failure = None
        self._run_script(handshake, fail_handshake)

    def configure(self, script: Script, handle_error: Callable[[ScriptError], None]) -> None:
        """Run `script` on a ready connection. A `ScriptError` goes to `handle_error`."""

        def recover(error: ScriptError) -> None:
            self._state_machine.move_to(ConnectionState.READY)
            handle_error(error)

        self._state_machine.move_to(ConnectionState.CONFIGURING)
        self._run_script(script, recover)

    def fail(self, reason: str, argument_path: tuple[str, ...] = ()) -> None:
        """Record that the process must be ended, unless that is known or there is no process."""
        if self.state not in (ConnectionState.FAILED, ConnectionState.DISCONNECTED):
            self.failure = Failure(reason, self.state, argument_path)
            self._state_machine.move_to(ConnectionState.FAILED)

    def close(self) -> None:
        """Record that the process has ended."""
        if self.state is not ConnectionState.DISCONNECTED:
            self._state_machine.move_to(ConnectionState.DISCONNECTED)
        self._pending_calls.clear()
        self._outgoing.clear()

    def send_data(self, data: bytes) -> None:
        """Append `data` to the outgoing buffer, unless there is no process to receive it."""
        if self.state is not ConnectionState.DISCONNECTED:
            self._outgoing += data

    def send_message(self, message: JsonValue) -> None:
        """Append `message` to the outgoing buffer, as one line."""
        self.send_data(to_json(message).encode() + b"\n")

    def send_call(self, call: Call, handle_response: ResponseHandler | None = None) -> str:
        """Send `call`, and return its id. Its response goes to `handle_response`, if any."""
        self._call_count += 1
        call_id = f"call_{self._call_count}"  # An agent's own ids are mostly numbers.
        if handle_response:
            self._pending_calls[call_id] = (call.method, handle_response)
        self.send_message(self._build_call_message(call_id, call))
        return call_id

    def is_pending_call(self, call_id: object) -> bool:
        """Return whether a handler awaits the response to `call_id`."""
        return isinstance(call_id, str) and call_id in self._pending_calls

    def receive_result(self, call_id: object, result: object) -> None:
        """Pass `result` to the handler of the pending call `call_id`."""
        _, handle_response = self._pending_calls.pop(call_id)
        handle_response(result, None)

    def receive_error(self, call_id: object, message: str, code: object = None) -> None:
        """Pass the agent's error `message` to the handler of the pending call `call_id`."""
        method, handle_response = self._pending_calls.pop(call_id)
        handle_response(None, CallError(f"The agent rejected {method}.\n{message}".strip(), code))

    def take_outgoing(self) -> bytes:
        """Return and clear the outgoing buffer."""
        data = bytes(self._outgoing)
        self._outgoing.clear()
        return data

    def _run_script(self, script: Script, handle_error: Callable[[ScriptError], None]) -> None:
        def resume_script(result: object, error: CallError | None) -> None:
            try:
                call = script.throw(error) if error else script.send(result)
            except StopIteration:
                self._state_machine.move_to(ConnectionState.READY)
            except ScriptError as script_error:
                handle_error(script_error)
            else:
                self.send_call(call, resume_script)

        resume_script(None, None)
