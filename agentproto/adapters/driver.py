"""The base class of the drivers, which produce an agent's input. A driver does no I/O."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isfinite
from typing import Any, ClassVar, Final

from .._shared.state_machine import StateMachine
from ..capabilities import AgentCapabilities
from ..foundation import AgentTurnId
from ..kit import AgentProtocolValidationError, JsonValue, fault, parse, safe_parse
from ..requests import AgentRequestResolution
from ..sessions import AgentSessionBinding
from ..streams import check_steering_input, check_turn_input
from ..turns import AgentTurnInputContent, AgentTurnInterruptionInput, AgentTurnRunInput
from .adapter import Adapter
from .calls import ArgumentError, Call, Script, ScriptError
from .configuration import Configuration, get_setting_path
from .connection import Connection
from .driver_options import ConfigurationArgument, DriverOptions, parse_settings, reject_argument
from .driver_state import (
    INTERRUPTION_TRANSITIONS,
    PROMPT_TRANSITIONS,
    ConnectionState,
    InterruptionState,
    PromptState,
    SteeringState,
)
from .emitter import ItemKey, TurnOutcome
from .features import Features, build_capabilities
from .message_reader import ReadResult
from .project_files import PluginSource
from .prompts import Files, Parts, Prompt, generate_turn_id, join_text_parts, load_parts
from .redaction import Redactor
from .request_table import PendingRequest
from .requests import get_decision
from .steering import Steering

_MAX_RECENT_TURN_COUNT: Final = 100


class Driver[A: Adapter](ABC):
    """One conversation with an agent, over any number of its processes.

    After any call, write `data_to_send()` to the process and take `adapter.flush()`. Once there is
    a `stop_reason`, end the process. Whenever it has ended, call `ended`.
    """

    default_command: ClassVar[Sequence[str]] = ()

    def __init__(self, adapter: A, options: DriverOptions, files: Files | None) -> None:
        self.adapter = adapter
        self.options = options
        self.redactor = Redactor(options.iterate_variables())
        # The last error of `configure` that only the agent could detect.
        self.configuration_error: AgentProtocolValidationError | None = None
        self._files = files
        self._connection = Connection(self._build_call_message)
        self._configuration = Configuration(options.opening.settings)

        self._prompt_state = StateMachine(PromptState.NONE, PROMPT_TRANSITIONS)
        self._prompt: Prompt | None = None
        self._recent_turn_ids: deque[AgentTurnId] = deque(maxlen=_MAX_RECENT_TURN_COUNT)
        self._interruption_state = StateMachine(InterruptionState.NONE, INTERRUPTION_TRANSITIONS)
        self._interruption_outcome = TurnOutcome.CANCELED
        self._pending_steerings: list[Steering] = []
        self._steering_item_keys: list[ItemKey] = []  # Of the open turn's accepted input, in order.

        # How the next process opens the conversation. It resumes once there has been a turn.
        self._operation = options.opening.operation
        self._history_anchor: str | None = None  # Of the last completed turn.
        self._open_turn_anchor: str | None = None

        self._emitter = adapter.attach_driver(
            cwd=options.cwd, first_turn_id=generate_turn_id(), redactor=self.redactor
        )
        self._emitter.turn_start_listeners.append(self._handle_turn_start)
        self._emitter.turn_abort_listeners.append(self._retract_unread_steering)
        self._emitter.turn_end_listeners.append(self._handle_turn_end)
        self._emitter.withdrawal_listeners.append(self._decline_withdrawn_request)
        self._emitter.allow_events_between_turns(False)
        self._apply_opening()

    def _apply_opening(self) -> None:
        opening = self.options.opening
        if opening.session_id is not None:
            if self._emitter.has_fixed_id and self._emitter.session_id != opening.session_id:
                reject_argument("differs from the adapter's session_id", "open_input", "sessionId")
            self._emitter.fix_session_id(opening.session_id)
        if opening.source and opening.operation == "resume":
            self._emitter.set_agent_session_id(opening.source.conversation_id)
            self._history_anchor = opening.source.history_anchor

    # State

    @property
    def binding(self) -> AgentSessionBinding | None:
        """What a later session resumes or branches from, once the agent has named it."""
        fields = {"conversationId": self._emitter.agent_session_id}
        anchored = safe_parse(AgentSessionBinding, fields | {"historyAnchor": self._history_anchor})
        binding = anchored or safe_parse(AgentSessionBinding, fields)
        return binding.data if binding else None

    @property
    def capabilities(self) -> AgentCapabilities:
        """What the agent and this driver can do together. The handshake completes them."""
        features = self._get_features()
        if self._files is None:
            features = replace(features, supports_images=False)
        configuration = self._configuration.build_capability()
        return build_capabilities(self.adapter.name, features, configuration)

    @property
    def stop_reason(self) -> str | None:
        """Why the process must be ended, or None."""
        failure = self._connection.failure
        return self.redactor.redact_error(failure.reason) if failure else None

    @property
    def argument_error(self) -> AgentProtocolValidationError | None:
        """The error to raise if the handshake showed that an argument cannot be honored."""
        failure = self._connection.failure
        if not (failure and failure.argument_path):
            return None
        return self._make_argument_error(failure.reason, failure.argument_path)

    @property
    def is_ready(self) -> bool:
        """Whether a process has opened the conversation, and is not applying settings."""
        return self._connection.state is ConnectionState.READY

    @property
    def is_handshaking(self) -> bool:
        """Whether the process has yet to open the conversation."""
        return self._connection.state is ConnectionState.HANDSHAKING

    @property
    def is_preparing(self) -> bool:
        """Whether the process has yet to answer a call that must precede a prompt."""
        return self._connection.state in (ConnectionState.HANDSHAKING, ConnectionState.CONFIGURING)

    @property
    def is_busy(self) -> bool:
        """Whether the next prompt must wait for a turn to end."""
        return self.has_prompt or self._is_agent_working() or bool(self._pending_steerings)

    @property
    def has_prompt(self) -> bool:
        """Whether the turn of the last prompt has yet to end."""
        return self._prompt_state.state is not PromptState.NONE

    @property
    def is_waiting(self) -> bool:
        """Whether a request waits for an answer."""
        return self._emitter.is_waiting

    @property
    def is_stopping(self) -> bool:
        """Whether the turn has been interrupted, and the agent has yet to end it."""
        return self._interruption_state.state is not InterruptionState.NONE

    @property
    def has_unsent_interruption(self) -> bool:
        """Whether an interruption waits for the agent to start the turn."""
        return self._interruption_state.state is InterruptionState.REQUESTED

    @property
    def is_steering(self) -> bool:
        """Whether the agent has yet to accept or reject steering input."""
        return bool(self._pending_steerings)

    # The process

    def start(self, command: Sequence[str]) -> list[str]:
        """Begin the handshake with a new process, and return `command` with the options it needs.

        Raise `RuntimeError` if `ended` has not been called for the previous process.
        """
        if self._connection.state is not ConnectionState.DISCONNECTED:
            raise RuntimeError("call ended() for the previous process before start()")
        self._configuration.mark_all_pending()
        self._connection.open(self._run_handshake())
        return [*command, *self._build_command_options()]

    def feed(self, line: bytes) -> bool:
        """Handle a `line` that the process printed. Return False if it is not a message."""
        result = self.adapter.read_message(line)
        if result.exceeded_limit:  # It may be a request, for which the agent would wait forever.
            self._connection.fail(f"Agent output line exceeds a limit: {result.exceeded_limit}")
            return True
        if not isinstance(result.data, dict):
            return False
        if self._connection.state is not ConnectionState.FAILED:
            self._handle_message(result, result.data)
            self._advance_state()
        return True

    def data_to_send(self) -> bytes:
        """Return the bytes to write to the process now."""
        return self._connection.take_outgoing()

    def fail(self, reason: str) -> None:
        """Set `stop_reason` to `reason`, as after a timeout, unless it is set already."""
        self._connection.fail(reason)

    def ended(self, why: str) -> None:
        """Record that the process has ended. `why` fails the turn, or else is a warning."""
        failure = self._connection.failure
        last_state = failure.previous_state if failure else self._connection.state
        self._connection.close()
        for steering in list(self._pending_steerings):
            self._finish_steering(steering, is_accepted=False)
        if self.is_busy:
            if self._is_agent_working():
                self._fail_open_turn(why)
            if self.has_prompt:
                self._end_unstarted_turn(why)
        elif why and self.binding and last_state is not ConnectionState.HANDSHAKING:
            self._emitter.emit_warning("agent_exited", why)
        self.adapter.handle_process_exit()

    def warn_of_ignored_files(self, paths: Iterable[str]) -> None:
        """Emit the warning that the project's configuration files at `paths` are not loaded."""
        message = f"The agent does not load the project's {', '.join(paths)}."
        advice = "If you trust the project, pass trust_project=True."
        self._emitter.emit_warning("project_config_ignored", f"{message} {advice}")

    # Turns

    def prepare(self, prompt: str | AgentTurnRunInput) -> Prompt:
        """Check `prompt` against the capabilities, and read its images. Nothing is sent.

        Raise `AgentProtocolValidationError` if the agent cannot take it.
        """
        if isinstance(prompt, str):
            return Prompt(generate_turn_id(), self._load_parts(prompt))
        run_input = parse(AgentTurnRunInput, prompt)
        if run_input.turn_id in self._recent_turn_ids:  # As when a client repeats its request.
            reject_argument("names a turn that this session has had", "turnId")
        if violation := check_turn_input(run_input, self.capabilities):
            reject_argument(violation.message, *violation.path)
        is_plan = run_input.interaction_mode == "plan"
        return Prompt(
            run_input.turn_id, self._load_parts(run_input), is_plan, run_input.deadline_at
        )

    def send(self, prompt: Prompt) -> None:
        """Start a turn for `prompt`, which is sent as soon as a process is ready.

        Raise `RuntimeError` if the turn of the previous prompt has not ended.
        """
        self._queue_prompt(prompt)
        self._advance_state()

    def skip(self, prompt: Prompt, *, outcome: TurnOutcome = TurnOutcome.CANCELED) -> None:
        """Emit the turn of `prompt` with `outcome`, CANCELED or EXPIRED. Send nothing."""
        self._queue_prompt(prompt)
        self.interrupt(outcome=outcome)

    def steer(self, prompt: str | AgentTurnInputContent) -> Steering:
        """Add `prompt` to the running turn. The result is rejected if no turn is running.

        Raise `AgentProtocolValidationError` if the agent cannot take it.
        """
        content = prompt if isinstance(prompt, str) else parse(AgentTurnInputContent, prompt)
        if not self._get_features().can_steer:
            reject_argument("the agent does not support steering")
        if not isinstance(content, str) and (
            violation := check_steering_input(content, self.capabilities)
        ):
            reject_argument(violation.message, *violation.path)
        steering = Steering(self._load_parts(content))
        self._pending_steerings.append(steering)
        self._advance_state()
        return steering

    def answer(
        self, resolution: object, reason: str | None = None, seen_whole: bool = False
    ) -> bool:
        """Answer the open request, as `Adapter.answer` does.

        Return False, and send nothing, if the request has stopped waiting.
        """
        parsed = parse(AgentRequestResolution, resolution)
        if self._emitter.requests.was_withdrawn(parsed.request_id):
            return False
        self._connection.send_data(self.adapter.answer(parsed, reason, seen_whole))
        if get_decision(parsed) == "canceled":
            self.interrupt()
        self._advance_state()
        return True

    def interrupt(
        self,
        interruption: AgentTurnInterruptionInput | None = None,
        *,
        outcome: TurnOutcome = TurnOutcome.CANCELED,
    ) -> None:
        """End the turn with `outcome`, which is CANCELED or EXPIRED.

        With an `interruption`, do so only if it names that turn.
        """
        turn_id = self._prompt.turn_id if self._prompt else self._emitter.open_turn_id
        if interruption is not None:
            interruption = parse(AgentTurnInterruptionInput, interruption)
            if interruption.turn_id != turn_id:
                return
        if turn_id is not None and not self.is_stopping:
            self._interruption_outcome = outcome
            self._interruption_state.move_to(InterruptionState.REQUESTED)
            self._advance_state()

    def configure(self, values: ConfigurationArgument) -> None:
        """Apply the settings `values` from the next turn on, in this and any later process.

        Raise `AgentProtocolValidationError` if the agent does not offer one. If the agent rejects
        one later, that sets `configuration_error`, and fails a turn that was waiting for it.
        """
        try:
            self._configuration.request(parse_settings(values))
        except ArgumentError as error:
            raise self._make_argument_error(str(error), error.path) from None
        self.configuration_error = None
        self._advance_state()

    # What each format implements

    @property
    @abstractmethod
    def environment(self) -> Mapping[str, str]:
        """The variables to add to the environment of the process."""

    @property
    @abstractmethod
    def mode(self) -> str | None:
        """The agent's own name for its permission mode, if it is known."""

    @property
    @abstractmethod
    def project_files(self) -> Sequence[str]:
        """The files in a project that this agent ignores unless `trust_project` is true."""

    @property
    def plugin_sources(self) -> Sequence[PluginSource]:
        """The files in a project whose code this agent runs even if `trust_project` is false."""
        return ()

    @abstractmethod
    def _get_features(self) -> Features:
        """Return what the agent can do, as far as that is known."""

    @abstractmethod
    def _build_command_options(self) -> list[str]:
        """Return the command-line options of a new process."""

    @abstractmethod
    def _build_call_message(self, call_id: str, call: Call) -> JsonValue:
        """Return the message for `call`."""

    @abstractmethod
    def _open_conversation(self) -> Script:
        """Perform the handshake with a new process, and set the configuration's choices."""

    @abstractmethod
    def _apply_setting(self, key: str, value: str) -> Script:
        """Give the agent the setting `key`."""

    @abstractmethod
    def _select_interaction_mode(self, *, is_plan: bool) -> Script:
        """Enter plan mode if `is_plan`, and otherwise leave it if an earlier turn entered it."""

    @abstractmethod
    def _send_prompt(self, parts: Parts) -> None:
        """Send the prompt that has `parts`."""

    @abstractmethod
    def _send_steering(self, steering: Steering) -> None:
        """Send `steering`, and call `_finish_steering` once its result is known."""

    @abstractmethod
    def _send_interruption(self) -> None:
        """Tell the agent to end the open turn."""

    @abstractmethod
    def _handle_message(self, result: ReadResult, data: dict[str, Any]) -> None:
        """Handle the message in `result`, and have the adapter translate it if it has events.

        `data` is the decoded message, whose id is needed to reply even if it is malformed.
        """

    @abstractmethod
    def _decline_withdrawn_request(self, pending: PendingRequest) -> None:
        """Reply to the request `pending`, which will get no answer from the user."""

    def _is_agent_working(self) -> bool:
        """Return whether the agent is in a turn that it will end by itself."""
        return self._emitter.is_turn_open

    def _count_read_steerings(self) -> int:
        """Return how many steering inputs of the open turn the agent is known to have read."""
        return 0

    def _check_parts(self, parts: Parts) -> None:
        """Raise `ArgumentError` if the agent would not take `parts` as the options promise."""
        return

    # Shared steps

    def _get_source_id(self) -> str | None:
        """Return the id of the conversation that a new process resumes or branches from."""
        if source := self._get_branch_source():
            return source.conversation_id
        return self._emitter.agent_session_id if self._operation == "resume" else None

    def _get_branch_anchor(self) -> str | None:
        source = self._get_branch_source()
        return source.history_anchor if source else None

    def _get_branch_source(self) -> AgentSessionBinding | None:
        return self.options.opening.source if self._operation == "branch" else None

    def _set_choices(self, choices: Mapping[str, Sequence[str]]) -> None:
        self._configuration.set_choices(choices)
        # V6 allows events between turns only from a provider that has selectable settings.
        self._emitter.allow_events_between_turns(any(choices.values()))

    def _needs_reply(self, request_id: object) -> bool:
        """Return whether the agent's request `request_id` can be answered, but not by the user."""
        is_valid_id = isinstance(request_id, str | int) or (
            isinstance(request_id, float) and isfinite(request_id)
        )
        return is_valid_id and self._emitter.requests.find_unresolved(request_id) is None

    def _finish_steering(self, steering: Steering, *, is_accepted: bool) -> None:
        steering.move_to(SteeringState.ACCEPTED if is_accepted else SteeringState.REJECTED)
        self._pending_steerings.remove(steering)
        if is_accepted and self._emitter.is_turn_open:
            key = self._emitter.emit_text_item("user_message", join_text_parts(steering.parts))
            self._steering_item_keys.append(key)

    def _retract_unread_steering(self) -> None:
        """Cancel the user messages that the agent discards with the turn."""
        for key in self._steering_item_keys[self._count_read_steerings() :]:
            self._emitter.retract_item(key)

    def _fail_open_turn(self, reason: str) -> None:
        """End the open turn, starting it first if needed. It fails unless it was interrupted."""
        self._emitter.ensure_turn()
        if self.is_stopping:
            self._emitter.mark_interrupted(self._interruption_outcome)
        self._emitter.end_turn(reason, "agent_failed")

    # State transitions

    def _queue_prompt(self, prompt: Prompt) -> None:
        if self.has_prompt:
            raise RuntimeError("the turn of the previous prompt has not ended")
        self._prompt_state.move_to(PromptState.QUEUED)
        self._prompt = prompt
        self._recent_turn_ids.append(prompt.turn_id)
        self.adapter.end_unprompted_turn()

    def _advance_state(self) -> None:
        """Do whatever the last call or message has made due."""
        emitter = self._emitter
        if self.has_unsent_interruption:
            if emitter.is_turn_open:
                self._interruption_state.move_to(InterruptionState.SENT)
                emitter.mark_interrupted(self._interruption_outcome)
                self._send_interruption()
            elif self._prompt_state.state is PromptState.QUEUED:
                self._end_unstarted_turn("")
        if emitter.is_interrupted:
            emitter.withdraw_all_requests()
        if self._has_preparation_due():
            self._connection.configure(self._prepare_turn(), self._handle_preparation_error)
        if self._pending_steerings:
            self._advance_steerings()

    def _has_preparation_due(self) -> bool:
        if not self.is_ready or self._is_agent_working():
            return False
        if self._prompt_state.state is PromptState.QUEUED:
            # Steering that is still in flight must not reach the new turn.
            return all(each.state is not SteeringState.SENT for each in self._pending_steerings)
        return not self.has_prompt and self._configuration.has_pending_settings

    def _advance_steerings(self) -> None:
        is_starting = self._prompt_state.state in (PromptState.QUEUED, PromptState.SENT)
        is_running = self.has_prompt or self._is_agent_working()
        for steering in list(self._pending_steerings):
            if steering.state is not SteeringState.QUEUED:
                continue
            if not is_running or self.is_stopping or self._emitter.is_interrupted:
                self._finish_steering(steering, is_accepted=False)
            elif not is_starting:
                steering.move_to(SteeringState.SENT)
                self._send_steering(steering)

    def _run_handshake(self) -> Script:
        yield from self._open_conversation()
        yield from self._apply_pending_settings()

    def _apply_pending_settings(self) -> Script:
        configuration = self._configuration
        while configuration.has_pending_settings:
            key, value = configuration.get_next_pending()
            try:
                yield from self._apply_setting(*configuration.resolve(key, value))
            except ScriptError as error:
                path = get_setting_path(key)
                configuration.discard_pending()
                self.configuration_error = self._make_argument_error(str(error), path)
                raise ArgumentError(str(error), path) from None
            configuration.accept(key, value)

    def _prepare_turn(self) -> Script:
        """Apply the pending settings, and then send the queued prompt, if there is one."""
        yield from self._apply_pending_settings()
        prompt = self._prompt
        if prompt is None:
            return
        self._check_parts(prompt.parts)  # The agent may have been unknown in `prepare`.
        yield from self._select_interaction_mode(is_plan=prompt.is_plan)
        # During those calls, the prompt may have been interrupted, or the agent started a turn.
        if self._prompt is prompt and not self._is_agent_working():
            self._expect_turn(prompt)
            self._send_prompt(prompt.parts)

    def _handle_preparation_error(self, error: ScriptError) -> None:
        if self._is_agent_working():
            self._connection.fail(str(error))
        elif self.has_prompt:
            self._end_unstarted_turn(str(error))
        else:
            self._emitter.emit_warning("configuration_rejected", str(error))

    def _expect_turn(self, prompt: Prompt) -> None:
        self.adapter.end_unprompted_turn()
        self._prompt_state.move_to(PromptState.SENT)
        self._emitter.expect_turn(prompt.turn_id, join_text_parts(prompt.parts))

    def _end_unstarted_turn(self, reason: str) -> None:
        """Emit the turn of a prompt that the agent has not started, and never will."""
        operation = self._operation
        if self._prompt and self._prompt_state.state is PromptState.QUEUED:
            self._expect_turn(self._prompt)
        self._fail_open_turn(reason)
        self._operation = operation  # The agent has not stored this turn.

    def _handle_turn_start(self) -> None:
        self._open_turn_anchor = None
        if self._prompt_state.state is PromptState.SENT:
            self._prompt_state.move_to(PromptState.RUNNING)
            if self._emitter.agent_session_id is not None:
                self._operation = "resume"

    def _handle_turn_end(self, outcome: TurnOutcome) -> None:
        self._steering_item_keys.clear()
        if outcome is TurnOutcome.COMPLETED and self._open_turn_anchor:
            self._history_anchor = self._open_turn_anchor
        if self._prompt_state.state is PromptState.RUNNING:
            self._prompt_state.move_to(PromptState.NONE)
            self._prompt = None
        interruption_state = self._interruption_state
        if self.is_stopping and not self.has_prompt:
            interruption_state.move_to(InterruptionState.NONE)
        elif interruption_state.state is InterruptionState.SENT:
            interruption_state.move_to(InterruptionState.REQUESTED)

    def _load_parts(self, content: str | AgentTurnInputContent) -> Parts:
        parts = load_parts(content, self._files)
        try:
            self._check_parts(parts)
        except ArgumentError as error:
            raise self._make_argument_error(str(error), error.path) from None
        return parts

    def _make_argument_error(
        self, message: str, path: tuple[str, ...]
    ) -> AgentProtocolValidationError:
        return AgentProtocolValidationError([fault(self.redactor.redact_error(message), *path)])
