"""Models inside pydantic, FastAPI and msgspec."""

import asyncio
import datetime
import json
import threading
from contextlib import contextmanager
from typing import Annotated, Literal, NewType, TypeVar

import msgspec
import pydantic
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from jsonschema import Draft202012Validator

import agentproto as ap
from agentproto import amtp, invoke
from agentproto.kit import Checked, Codec, Length, Range, Screen, model, pydantic_unions
from agentproto.streams import check_stream

from ..host.session_support import AGENT_PROCESS_COMMAND
from ..kit.test_unions import AnyRequest, Call, Err, Ok, Ping
from ..support import EXAMPLES, make_delta_event
from ..test_docs import EMBEDDING, check_types, run_examples

T = TypeVar("T")
EVENTS = [json.loads(line) for line in (EXAMPLES / "session.jsonl").read_bytes().splitlines()]
CheckedEvent = Annotated[ap.AgentEvent, Checked()]


@model
class Page[T]:
    page_items: tuple[T, ...]


def echo_client(kind):
    app = FastAPI()

    @app.post("/echo")
    def echo(body: kind) -> kind:
        return body

    return TestClient(app)


@pytest.mark.parametrize("kind", [ap.AgentEvent, CheckedEvent])
def test_events_go_in_and_out_under_wire_names(kind):
    client = echo_client(kind)
    assert [client.post("/echo", json=event).json() for event in EVENTS] == EVENTS


@pytest.mark.parametrize("kind", [ap.AgentContentDeltaEvent, ap.AgentEvent, CheckedEvent])
def test_the_422_holds_our_issues(kind):
    response = echo_client(kind).post("/echo", json=make_delta_event(turnId=""))
    assert response.status_code == 422
    issue = {"code": "too_small", "path": ["turnId"], "message": "expected at least 1 character"}
    assert response.json()["detail"][0]["ctx"]["error"]["issues"] == [issue]


@pytest.mark.parametrize(
    ("kind", "good"),
    [
        (ap.AgentEvent, EVENTS),
        (CheckedEvent, EVENTS),
        (ap.AgentSessionConfiguration, [{"revision": "r", "values": {"a": [{"b": None}]}}]),
        (amtp.MarkdownNode, [{"type": "list", "children": [{"type": "list_item"}]}]),
        (invoke.InvokeRequest, [{"message": "hi"}]),
        (Page[datetime.date], [{"pageItems": ["2026-08-03"]}]),
    ],
)
def test_openapi_describes_the_wire(kind, good):
    client = echo_client(kind)
    document = client.get("/openapi.json").json()
    operation = document["paths"]["/echo"]["post"]
    for message in (operation["requestBody"], operation["responses"]["200"]):
        validator = Draft202012Validator(
            document | message["content"]["application/json"]["schema"]
        )
        assert all(map(validator.is_valid, good))
        assert not validator.is_valid({"page_items": [], "session_id": "s"})
    assert [client.post("/echo", json=body).json() for body in good] == good


def test_a_field_of_a_pydantic_model():
    class Job(pydantic.BaseModel):
        session: ap.AgentSessionId
        events: list[ap.AgentEvent]
        error: ap.AgentError | str | None = None

    wire = {"session": "s", "events": EVENTS, "error": "none"}
    job = Job.model_validate_json(json.dumps(wire))
    assert job.events == list(map(ap.parse_agent_event, EVENTS))
    assert job.model_dump() == json.loads(job.model_dump_json()) == wire
    assert Job(session="s", events=job.events).events[0] is job.events[0]
    assert Job.model_json_schema()["properties"]["session"]["maxLength"] == 256
    for session in ("", " s", "s" * 257):
        with pytest.raises(pydantic.ValidationError):
            Job(session=session, events=[])


def test_a_union_follows_our_rules():
    assert pydantic.TypeAdapter(Ok | Err).validate_python({"error": "full"}) == Err(error="full")
    requests = pydantic.TypeAdapter(AnyRequest | Ping | Call | None)
    assert requests.validate_python({"method": "ping"}) == Ping()
    with pytest.raises(pydantic.ValidationError, match="name: expected a string"):
        requests.validate_python({"method": "call", "name": 7})
    nested = pydantic.TypeAdapter(Ok | Err | list[Err])
    assert nested.validate_python([{"error": "full"}]) == [Err(error="full")]


@pytest.mark.parametrize(
    "kind",
    [
        Page[int] | Ok | Err,
        Annotated[Ok, pydantic.Field(description="fine")] | Err,
        Annotated[Ok | Ping, "either"] | Err,
    ],
)
def test_so_does_one_with_annotated_or_generic_members(kind):
    assert pydantic.TypeAdapter(kind).validate_python({"error": "full"}) == Err(error="full")


class TheirError(pydantic.BaseModel):
    error: str


type Success = Ok
type Or[T] = T | Err
Failure = NewType("Failure", Err)


@pytest.mark.parametrize(
    ("kind", "wrap"),
    [
        (Ok | Failure, None),
        (Success | Err, None),
        (Or[Success], None),
        (Annotated[Ok, Checked()] | Err, None),
        (Annotated[Ok | Err, pydantic.Field(union_mode="left_to_right")], None),
        (Ok | TheirError, None),
        (list[Success] | list[Failure], lambda value: [value]),
        (list[Ok] | list[TheirError], lambda value: [value]),
        (dict[str, Ok] | dict[str, Err], lambda value: {"a": value}),
        (tuple[Ok, Ok] | tuple[Ok, Err], lambda value: [{}, value]),
    ],
)
@pytest.mark.parametrize("has_stack", [True, False])
def test_no_member_wins_by_dropping_a_key(kind, wrap, has_stack, monkeypatch):
    if not has_stack:
        if kind == Annotated[Ok, Checked()] | Err:
            kind = Annotated[Ok | Err, Checked()]
        monkeypatch.setattr(pydantic_unions, "_SCHEMA_METHOD_NAME", "renamed")
    client = echo_client(pydantic.create_model("Reply", value=(kind, ...)))
    for value in ({"result": "done"}, {"error": "full"}, {"error": 5}):
        body = {"value": wrap(value) if wrap else value}
        response = client.post("/echo", json=body)
        assert response.status_code == 422 if value == {"error": 5} else response.json() == body


def test_an_alias_that_is_used_twice_is_right_under_checked():
    class Reply(pydantic.BaseModel):
        last: Success
        either: Annotated[Success | Err, Checked()]

    reply = Reply(last={"error": "full"}, either={"error": "full"})
    assert (reply.last, reply.either) == (Ok(), Err(error="full"))


def test_no_member_goes_round_the_markers_of_another():
    short = Annotated[Call, Screen(characters=20)]
    adapter = pydantic.TypeAdapter(Ping | short)
    assert adapter.validate_python({"method": "call", "name": "a"}) == Call(name="a")
    with pytest.raises(pydantic.ValidationError):
        adapter.validate_python({"method": "call", "name": "a" * 20})


def test_a_discriminator_does_no_harm():
    kind = Annotated[ap.AgentEvent, pydantic.Field(discriminator="type")]
    assert echo_client(kind).post("/echo", json=make_delta_event()).json() == make_delta_event()


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Annotated[int | None, Range(1)], 1, 0),
        (Annotated[tuple[int, ...], Length(1)], [1], []),
        (Annotated[int, Codec(str, read=int, write=str)], "1", 1),
        (ap.AgentJsonValue, {"a": [1]}, {"constructor": 1}),
        (ap.JsonObject, {"a": [1]}, {"a": object()}),
    ],
)
def test_markers_hold_in_a_pydantic_field(kind, good, bad):
    adapter = pydantic.TypeAdapter(kind)
    assert json.loads(adapter.dump_json(adapter.validate_python(good))) == good
    with pytest.raises(pydantic.ValidationError):
        adapter.validate_python(bad)


def test_a_field_that_was_to_be_excluded_is_never_written():
    with pytest.raises(ValueError, match="exclude"):
        pydantic.TypeAdapter(Err).dump_json(Err(error="hush"), exclude={"error"})


def test_msgspec_cannot_build_an_invalid_model():
    @model
    class Retry:
        kind: Literal["retry"] = "retry"
        delays: tuple[Annotated[int, Range(1)], ...]

    assert msgspec.json.decode(b'{"delays": [1]}', type=Retry) == Retry(delays=(1,))
    with pytest.raises(msgspec.ValidationError, match="at least 1"):
        msgspec.json.decode(b'{"delays": [0]}', type=Retry)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert({"code": "", "message": "m", "retryable": False}, ap.AgentError)


@pytest.fixture
def page_client(monkeypatch, tmp_path):
    """Yield a client of the manual's app, whose session `s1` has a fake Claude Code."""
    page = run_examples(EMBEDDING, monkeypatch)
    page.PROJECT = tmp_path
    page.COMMAND = [*AGENT_PROCESS_COMMAND, "claude", ""]
    with TestClient(page.app) as client:
        client.put("/sessions/s1").raise_for_status()
        yield client


def make_text_content(text):
    return {"parts": [{"type": "text", "text": text}]}


def make_turn_body(script, turn_id="t1"):
    return {"turnId": turn_id, "interactionMode": "default", **make_text_content(script)}


def parse_events(sse_text):
    data_lines = [line for line in sse_text.splitlines() if line.startswith("data:")]
    return [ap.parse_json(ap.AgentEvent, line.removeprefix("data:")) for line in data_lines]


@contextmanager
def stream_turn(client, script, until):
    """Start a turn, enter the block once its stream contains `until`, and then disconnect.

    This calls the ASGI app directly, because `TestClient` returns only complete responses.
    """
    body = json.dumps(make_turn_body(script)).encode()
    incoming = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    has_expected_chunk = threading.Event()

    async def send(message):
        if until in message.get("body", b"").decode():
            has_expected_chunk.set()

    scope = {
        "type": "http",
        "method": "POST",
        "path": "/sessions/s1/turns",
        "query_string": b"",
        "headers": [(b"content-type", b"application/json")],
    }
    response_task = client.portal.start_task_soon(client.app, scope, incoming.get, send)
    assert has_expected_chunk.wait(30)
    try:
        yield
    finally:
        client.portal.call(incoming.put, {"type": "http.disconnect"})
        response_task.result(30)


def test_the_page_on_embedding(page_client, tmp_path):
    check_types([EMBEDDING], tmp_path)
    turn = make_turn_body("say Hello")
    late = {"requestKind": "approval", "requestId": "r", "decision": "approved"}
    assert page_client.post("/sessions/s0/turns", json=turn).status_code == 404
    events = parse_events(page_client.post("/sessions/s1/turns", json=turn).text)
    assert check_stream(events) is None
    assert (events[-1].turn_id, events[-1].payload.outcome) == ("t1", "completed")
    assert page_client.post("/sessions/s1/turns", json=turn).status_code == 409
    assert page_client.post("/sessions/s1/answers", json=late).status_code == 409
    assert page_client.post("/sessions/s1/interruptions").status_code == 200


def test_page_resumes_and_branches(page_client, tmp_path):
    page_client.post("/sessions/s1/turns", json=make_turn_body("say Hello"))
    binding = page_client.get("/sessions/s1").json()
    page_client.put("/sessions/s2", json=binding)
    assert page_client.get("/sessions/s2").json() == binding
    assert page_client.put("/sessions/s3?branch=true").status_code == 422
    log = tmp_path / "received.jsonl"
    assert "--fork-session" not in log.read_text()
    page_client.put("/sessions/s3?branch=true", json=binding).raise_for_status()
    assert (
        f'"--fork-session", "--resume-session-at", "{binding["historyAnchor"]}"' in log.read_text()
    )


def test_page_rejects_concurrent_turn_and_steers_running_one(page_client):
    steering = make_text_content("say Steered")
    assert page_client.post("/sessions/s1/steering", json=steering).json() is False
    with stream_turn(page_client, "wait_for_steering", until="turn.started"):
        response = page_client.post("/sessions/s1/turns", json=make_turn_body("say Hi", "t2"))
        assert response.status_code == 409
    response = page_client.post("/sessions/s1/turns", json=make_turn_body("say Hi", "t2"))
    assert response.status_code == 409
    assert page_client.post("/sessions/s1/steering", json=steering).json() is True
    events = parse_events(page_client.get("/sessions/s1/events").text)
    assert "assistant_text" in ap.to_json(events)
    assert (events[-1].turn_id, events[-1].payload.outcome) == ("t1", "completed")


def test_page_reconnects_to_open_request(page_client):
    assert page_client.get("/sessions/s1/request").json() is None
    with stream_turn(page_client, "ask ls", until="request.opened"):
        other_turn = {"turnId": "t0", "reason": "user_requested"}
        page_client.post("/sessions/s1/interruptions", json=other_turn).raise_for_status()
    request_id = page_client.get("/sessions/s1/request").json()["requestId"]
    action = page_client.get(f"/sessions/s1/actions/{request_id}").json()
    assert (action["kind"], action["command"]) == ("command", "ls")
    approval = {"requestKind": "approval", "requestId": request_id, "decision": "approved"}
    assert page_client.post("/sessions/s1/answers", json=approval).json() is True
    sse_text = page_client.get("/sessions/s1/events").text
    assert "event: turn.completed" in sse_text
    assert "1 allowed" in sse_text
    events = parse_events(sse_text)
    assert (events[0].type, events[-1].payload.outcome) == ("turn.started", "completed")
    assert check_stream(events) is None
    assert page_client.get("/sessions/s1/events").text == sse_text
