"""Seeded random sequences of the caller's and the agent's actions."""

import asyncio
import os
import signal
from collections import Counter, deque
from contextlib import suppress
from random import Random

import pytest

from agentproto.adapters.emitter import TurnOutcome
from agentproto.streams import check_stream

from ..adapters.support import make_approval_resolution
from .session_support import (
    async_test,
    collect_events,
    get_process_starts,
    have_all_exited,
    is_running,
    make_deadline,
    open_fake_session,
    uses_processes,
    yield_to_loop,
)
from .support import DriverHarness, for_each_agent, make_binding, make_interruption, make_turn_input

DRIVER_SEQUENCE_COUNT = 150
SESSION_SEQUENCE_COUNT = 3
SECRET = "sk-0123456789abcdef"
DECISIONS = ["approved", "approved", "denied", "canceled"]
SETTINGS = [{"model": "first"}, {"model": "second", "effort": "high"}, {"effort": "low"}]


def assert_one_turn_per_prompt(events, turn_ids):
    for event_type in ("turn.started", "turn.completed"):
        counts = Counter(event.turn_id for event in events if event.type == event_type)
        assert [counts[turn_id] for turn_id in turn_ids] == [1] * len(turn_ids)
    assert {event.turn_id for event in events if event.type == "turn.started"} == set(counts)


def assert_steering_results(events, steerings):
    """Assert that exactly the accepted ones of `steerings` are user messages."""
    deltas = {event.payload.delta for event in events if event.type == "content.delta"}
    for text, steering in steerings.items():
        assert not steering.is_pending
        assert steering.is_accepted == (text in deltas)


class DriverSimulation:
    """A host and a fake agent, whose messages are delayed by random amounts in each direction."""

    def __init__(self, agent_name, random):
        self.random = random
        opening = random.choice([{}, {"resume": make_binding("c")}, {"branch": make_binding("c")}])
        self.harness = DriverHarness(agent_name, env={"API_KEY": SECRET}, **opening)
        self.driver = self.harness.driver
        self.agent_input = deque()
        self.is_process_running = False
        self.process_count = 0
        self.turn_ids = []
        self.steerings = {}  # By text.
        self.trace = []

    def run_random_action(self):
        weights = {
            self.send_prompt: 5,
            self.answer_request: 3,
            self.steer_turn: 2,
            self.configure_session: 1,
            self.interrupt_turn: 1,
            self.deliver_input: 12,
            self.deliver_output: 12,
            self.advance_agent: 8,
            self.start_unprompted_turn: 0.3,
            self.expire_timeout: 0.1,
            self.end_process: 0.3,
        }
        [action] = self.random.choices(list(weights), list(weights.values()))
        self.trace.append(action.__name__)
        action()

    def run_until_idle(self):
        """Let the agent finish its work, with no timeout and no further input from the caller."""
        for _ in range(200):
            agent = self.harness.agent
            if self.driver.stop_reason:
                self.end_process()
            self.answer_request()
            self.deliver_input()
            self.deliver_output()
            if self.is_process_running and agent.is_turn_running:
                agent.end_turn()
            elif self.is_process_running and agent.queued_prompts:
                self.advance_agent()
            elif not (self.driver.is_busy or self.driver.is_preparing or self.driver.is_stopping):
                return
        pytest.fail("the driver never became idle")

    # The caller's actions

    def send_prompt(self):
        # Unlike a session, a caller's own loop may send a prompt during an unprompted turn.
        if self.driver.has_prompt:
            return
        modes = self.driver.capabilities.turns.interaction_modes
        prompt = self.driver.prepare(make_turn_input(interactionMode=self.random.choice(modes)))
        self.turn_ids.append(prompt.turn_id)
        if self.random.random() < 0.1:
            self.driver.skip(prompt)
            return
        self.driver.send(prompt)
        if not self.is_process_running:
            self.process_count += 1
            self.is_process_running = True
            self.agent_input += self.harness.start(f"s{self.process_count}")

    def answer_request(self):
        if request := self.driver.adapter.pending_request:
            decision = self.random.choice(DECISIONS)
            assert self.driver.answer(make_approval_resolution(request, decision))

    def steer_turn(self):
        if self.driver.capabilities.turns.steer.kind == "supported":
            text = f"Steering {len(self.steerings)}"
            self.steerings[text] = self.driver.steer(text)

    def configure_session(self):
        self.driver.configure(self.random.choice([*SETTINGS, {"model": "rejected"}]))

    def interrupt_turn(self):
        interruption = self.random.choice([None, *map(make_interruption, self.turn_ids[-2:])])
        outcome = TurnOutcome.EXPIRED if self.random.random() < 0.2 else TurnOutcome.CANCELED
        self.driver.interrupt(interruption, outcome=outcome)

    def expire_timeout(self):
        self.driver.fail("Timed out.")

    # The pipes and the agent

    def deliver_input(self):
        self.agent_input += self.harness.drain_sent()
        for _ in range(min(len(self.agent_input), self.random.randint(1, 3))):
            self.harness.agent.receive_message(self.agent_input.popleft())
        if self.is_process_running:  # Steering must never start a turn of its own.
            assert self.driver.is_busy or not self.harness.agent.queued_prompts

    def deliver_output(self):
        output = self.harness.agent_output
        for _ in range(min(len(output), self.random.randint(1, 3))):
            self.agent_input += self.harness.receive(output.pop(0))

    def advance_agent(self):
        agent = self.harness.agent
        if not self.is_process_running:
            return
        if not agent.is_turn_running:
            if agent.queued_prompts:
                agent.queued_prompts.pop(0)
                agent.start_turn()
            return
        match self.random.choice(["say", "say", "request", "end"]):
            case "say":
                agent.say(f"Text {SECRET[: self.random.choice([0, 5, 99])]}")
            case "request":
                agent.request(f"command{len(self.trace)}")
            case "end":
                agent.end_turn()

    def start_unprompted_turn(self):
        # No format says whose turn it is, so this does not happen while a prompt is in flight.
        agent = self.harness.agent
        is_idle = self.driver.is_ready and not (self.driver.is_busy or self.harness.agent_output)
        if is_idle and not (agent.is_turn_running or agent.queued_prompts):
            agent.start_turn()
            agent.say("Unprompted")
            self.harness.exchange(self.agent_input)
            self.agent_input.clear()

    def end_process(self):
        if self.is_process_running:
            self.is_process_running = False
            self.agent_input.clear()
            self.harness.agent_output.clear()
            self.driver.ended("Gone.")


@for_each_agent
def test_driver_sequences(agent_name):
    for seed in range(DRIVER_SEQUENCE_COUNT):
        random = Random(seed)
        simulation = DriverSimulation(agent_name, random)
        try:
            for _ in range(random.randint(5, 150)):
                simulation.run_random_action()
            if random.random() < 0.7:
                simulation.run_until_idle()
            simulation.end_process()
            harness = simulation.harness
            assert not harness.driver.is_busy
            assert not harness.driver.is_stopping
            assert_steering_results(harness.events, simulation.steerings)
            assert_one_turn_per_prompt(harness.events, simulation.turn_ids)
            harness.assert_valid_stream()
        except BaseException as error:
            error.add_note(f"seed {seed}: {simulation.trace}")
            raise


class SessionExercise:
    """Acts on a real `session` from inside and outside the loops that read its turns."""

    SCRIPTS = (
        "say Done",
        "ask a b",
        "wait",
        "wait_for_steering",
        "say_numbers 30",
        "request a; exit 1",
        "end_turn; exit 0",
        "end_turn; start_turn; say Unprompted",
    )

    def __init__(self, session, random):
        self.session = session
        self.random = random
        self.events = []
        self.turn_ids = []

    async def run_turn(self):
        random = self.random
        deadline = {"deadlineAt": make_deadline(random.choice([-1, 0.01, 999, 999, 999]))}
        prompt = make_turn_input(random.choice(self.SCRIPTS), **deadline)
        task = asyncio.create_task(self.read_turn(prompt))
        await yield_to_loop(2)
        # Some scripts wait forever, so the actions continue until one of them ends the turn.
        while not task.done():
            await self.run_random_action()
            await asyncio.sleep(random.choice([0, 0.001, 0.01]))
        await task

    async def read_turn(self, prompt):
        async for event in self.session.run(prompt):
            self.events.append(event)
            if event.type == "turn.started" and event.turn_id == prompt.turn_id:
                self.turn_ids.append(prompt.turn_id)
            if self.random.random() < 0.2:
                await self.run_random_action()
            if prompt.turn_id in self.turn_ids and self.random.random() < 0.05:
                return
        assert event.turn_id == prompt.turn_id

    async def run_random_action(self):
        random = self.random
        session = self.session
        actions = ["answer", "steer", "configure", "interrupt", "kill"]
        match random.choices(actions, [20, 6, 3, 2, 0.5])[0]:
            case "answer" if request := session.pending_request:
                await session.answer(make_approval_resolution(request, random.choice(DECISIONS)))
            case "steer":
                await session.steer("say Steered")
            case "configure":
                await session.configure(random.choice(SETTINGS))
            case "interrupt":
                await session.interrupt()
            case "kill" if is_running(pid := get_process_starts()[-1]["pid"]):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


@uses_processes
@for_each_agent
@pytest.mark.parametrize("seed", range(SESSION_SEQUENCE_COUNT))
@async_test
async def test_session_sequences(agent_name, seed):
    async with open_fake_session(agent_name) as session:
        exercise = SessionExercise(session, Random(seed))
        for _ in range(10):
            await exercise.run_turn()
        last_prompt = make_turn_input("wait")
        last_turn = asyncio.create_task(collect_events(session.run(last_prompt)))
        await yield_to_loop(exercise.random.randrange(20))
    events = exercise.events + await last_turn + await collect_events(session.events())
    assert_one_turn_per_prompt(events, [*exercise.turn_ids, last_prompt.turn_id])
    assert check_stream(events, session.capabilities) is None
    assert have_all_exited()
