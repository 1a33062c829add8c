"""Helpers that convert agents' logs, inspect the events, and corrupt logs at random."""

import json
from datetime import UTC, datetime

import agentproto as ap
from agentproto.adapters import detect
from agentproto.streams import Transcript, check_stream

from ..support import FIXTURES

LOGS = {path.stem: path.read_bytes() for path in sorted((FIXTURES / "agents").glob("*.jsonl"))}
EDGE_CASE_VALUES = [
    *(None, True, 0, -1, 1.5, 2**70, 1e308, [], {}, [None], [[]], [{}], {"type": 7}),
    *("", " ", "\n", "\0", "\ud800", "..", "/", "C:\\", "item_1", "🎉" * 2500, "\x01" * 5000),
    ["x"] * 150,
]


def fixed_clock():
    return datetime(2026, 8, 3, 12, tzinfo=UTC)


def load_messages(name):
    return [json.loads(line) for line in LOGS[name].splitlines()]


def detect_adapter_class(log):
    return next(filter(None, map(detect, log.splitlines())))


def convert_log(adapter, log):
    """Return all events of `log`, and assert that their JSON is a valid stream."""
    events = feed_lines(adapter, *log) + adapter.finish()
    assert check_stream(json.loads(ap.to_json(event).encode()) for event in events) is None
    return events


def feed_lines(adapter, *log):
    """Return the events of the lines `log`, without finishing `adapter`."""
    return [event for line in log for event in adapter.feed(line)]


def get_payloads(events, event_type):
    return [event.payload for event in events if event.type == event_type]


def get_outcomes(events):
    return [payload.outcome for payload in get_payloads(events, "turn.completed")]


def get_notices(events):
    """Return the code and message of each warning and diagnostic in `events`."""
    event_types = ("runtime.warning", "provider.diagnostic")
    return [
        (event.payload.code, event.payload.message) for event in events if event.type in event_types
    ]


def read_turns(adapter, log):
    return Transcript(convert_log(adapter, log)).turns


def summarize_items(turn):
    """Return the kind, status and full text of each item of `turn`."""
    return [
        (item.snapshot.item_kind, item.snapshot.status, "".join(item.texts.values()))
        for item in turn.items.values()
    ]


def get_item_texts(turn):
    return [item.text() for item in turn.items.values() if item.text()]


def get_opened_requests(events):
    return [payload.request for payload in get_payloads(events, "request.opened")]


def make_approval_resolution(request, decision):
    return ap.AgentApprovalResolution(request_id=request.request_id, decision=decision)


def make_elicitation_resolution(request, *answers):
    resolution = {"requestKind": "elicitation", "requestId": request.request_id}
    return resolution | {"disposition": "answered", "answers": answers}


def iter_container_keys(value):
    """Yield `(container, key)` for every value that is nested in `value`."""
    if isinstance(value, (dict, list)):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_container_keys(value[key])


def mutate_line(line, other_line, random):
    """Remove one value of `line`, or replace it with an edge case or a value of `other_line`."""
    try:
        message = json.loads(line)
        donor = json.loads(other_line)
        container, key = random.choice(list(iter_container_keys(message)))
        source, source_key = random.choice(list(iter_container_keys(donor)))
    except ValueError, IndexError:
        return line
    container[key] = random.choice([random.choice(EDGE_CASE_VALUES), source[source_key]])
    if random.random() < 0.2:
        del container[key]
    return json.dumps(message).encode()


def corrupt_log(log, random):
    """Return the lines of `log`, with some dropped, repeated, moved, truncated or altered."""
    lines = log.splitlines()
    for _ in range(random.randint(1, 8)):
        index = random.randrange(len(lines))
        other_index = random.randrange(len(lines))
        line = lines[index]
        offset = random.randint(0, len(line))
        match random.choice(["drop", "repeat", "move", "truncate", "set_byte", *["mutate"] * 5]):
            case "drop":
                lines[index] = b""
            case "repeat":
                lines.insert(other_index, line)
            case "move":
                lines.insert(other_index, lines.pop(index))
            case "truncate":
                lines[index] = line[:offset]
            case "set_byte":
                lines[index] = line[:offset] + random.randbytes(1) + line[offset + 1 :]
            case "mutate":
                lines[index] = mutate_line(line, lines[other_index], random)
    return lines[: random.choice([None, random.randint(1, len(lines))])]
