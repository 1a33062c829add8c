"""Builders for turn inputs, and a harness that runs a driver without a process."""

import json
from base64 import b64encode
from hashlib import sha256
from itertools import count

import pytest

import agentproto as ap
from agentproto.adapters import ACP, ClaudeCode, Codex, driver_for
from agentproto.streams import Transcript, check_stream

from ..adapters.support import get_payloads, summarize_items
from .fake_agents import FAKE_AGENTS

ADAPTERS = {"claude": ClaudeCode, "codex": Codex, "acp": ACP}
for_each_agent = pytest.mark.parametrize("agent_name", ADAPTERS)

_turn_numbers = count()
_IMAGE_METADATA = {"mediaType": "image/png", "byteSize": 3, "widthPixels": 1, "heightPixels": 1}


def make_inline_image(**fields):
    source = _IMAGE_METADATA | {"type": "base64", "data": b64encode(b"PNG").decode()}
    return {"type": "image", "source": source | fields}


def make_file_image(path):
    source = {"type": "local_file", "path": str(path), "sha256": sha256(b"PNG").hexdigest()}
    return {"type": "image", "source": _IMAGE_METADATA | source}


def make_turn_input(text="Go", *extra_parts, **fields):
    parts = [{"type": "text", "text": text}, *extra_parts]
    wire = {"turnId": f"turn{next(_turn_numbers)}", "interactionMode": "default", "parts": parts}
    return ap.parse_agent_turn_run_input(wire | fields)


def make_plan_input():
    return make_turn_input(interactionMode="plan")


def make_binding(conversation_id, history_anchor=None):
    return ap.AgentSessionBinding(conversation_id=conversation_id, history_anchor=history_anchor)


def make_interruption(turn_id):
    return ap.parse(ap.AgentTurnInterruptionInput, {"turnId": turn_id, "reason": "user_requested"})


def raises_validation_error(pattern):
    return pytest.raises(ap.AgentProtocolValidationError, match=pattern)


def get_user_messages(events):
    items = summarize_items(Transcript(events).turns[-1])
    return [text for kind, _, text in items if kind == "user_message"]


def get_last_answer(events):
    return Transcript(events).turns[-1].answer


def get_last_error_message(events):
    return get_payloads(events, "turn.completed")[-1].error.message


def list_calls(messages):
    """Return the (method, params) of each call among `messages`, in any format."""
    calls = []
    for message in messages:
        if "method" in message:
            calls.append((message["method"], message.get("params")))
        elif "request" in message:
            params = dict(message["request"])
            calls.append((params.pop("subtype"), params))
    return calls


class FakeFiles:
    """An in-memory `Files`, in which only `/a.png` exists."""

    def read(self, path, size):
        return b"PNG" if (path, size) == ("/a.png", 3) else b""


class DriverHarness:
    """Runs a driver without a process. Each action returns the messages that the driver sends.

    A test either passes the agent's messages to `receive`, or has a fake agent produce them.
    """

    def __init__(self, agent_name, adapter=None, **options):
        self.agent_name = agent_name
        self.driver = driver_for(adapter or ADAPTERS[agent_name](), "/w", FakeFiles(), **options)
        self.agent = None
        self.agent_output = []  # What the fake agent has printed, and the driver has not read.
        self.sent = []  # All messages to the current process.
        self._events = []

    @property
    def events(self):
        self._events += self.driver.adapter.flush()
        return self._events

    def assert_valid_stream(self):
        assert check_stream(self.events, self.driver.capabilities) is None

    def drain_sent(self):
        messages = [json.loads(line) for line in self.driver.data_to_send().splitlines()]
        self.sent += messages
        return messages

    def get_call_params(self, method):
        """Return the parameters of the last call of `method` to the current process."""
        return dict(list_calls(self.sent))[method]

    def start(self, session_id="s", **agent_attributes):
        """Start a process, whose fake agent has `agent_attributes`. Deliver nothing to it yet."""
        self.command = self.driver.start(["agent"])
        self.sent = []
        self.agent_output.clear()
        self.agent = FAKE_AGENTS[self.agent_name](
            lambda **message: self.agent_output.append(message), session_id, self.command
        )
        vars(self.agent).update(agent_attributes)
        return self.drain_sent()

    def send(self, prompt="Go"):
        self.driver.send(self.driver.prepare(prompt))
        return self.drain_sent()

    def receive(self, *messages):
        for message in messages:
            assert self.driver.feed(json.dumps(message).encode() + b"\n")
        return self.drain_sent()

    def interrupt(self, *arguments, **options):
        self.driver.interrupt(*arguments, **options)
        return self.drain_sent()

    # With the fake agent

    def exchange(self, undelivered=()):
        """Deliver `undelivered`, and then all messages in both directions until there are none."""
        delivered = []
        messages = [*undelivered, *self.drain_sent()]
        while messages or self.agent_output:
            delivered += messages
            for message in messages:
                self.agent.receive_message(message)
            output = list(self.agent_output)
            self.agent_output.clear()
            messages = self.receive(*output)
        return delivered

    def connect(self, session_id="s", **agent_attributes):
        return self.exchange(self.start(session_id, **agent_attributes))

    def restart(self):
        self.driver.ended("Gone.")
        return self.connect()

    def start_turn(self, prompt="Go"):
        sent = self.exchange(self.send(prompt))
        self.agent.queued_prompts.pop()
        self.agent.start_turn()
        self.exchange()
        return sent

    def end_turn(self):
        self.agent.end_turn()
        return self.exchange()

    def run_turn(self, prompt="Go", answer="Done"):
        sent = self.start_turn(prompt)
        self.agent.say(answer)
        self.end_turn()
        return sent

    def configure(self, **values):
        self.driver.configure(values)
        return self.exchange()


def connect_driver(agent_name, **options):
    """Return a harness whose driver has completed its handshake with a fake agent."""
    harness = DriverHarness(agent_name, **options)
    harness.connect()
    assert harness.driver.is_ready, harness.driver.stop_reason
    return harness


def start_driver_turn(agent_name, **options):
    """Return a harness whose fake agent has started a turn."""
    harness = connect_driver(agent_name, **options)
    harness.start_turn()
    return harness
