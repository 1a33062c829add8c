"""Checked by mypy and by pyright, for both of which an ignore with no error is an error."""

from typing import Annotated, assert_never, assert_type

from host._vendor import proto
from host._vendor.proto.kit import Length, model
from host._vendor.proto.streams import LogReader, TurnWriter, read_log


@model
class Envelope:
    note: Annotated[str, Length(1, 9)]
    event: proto.AgentEvent


def results(value: object) -> None:
    assert_type(proto.parse(proto.AgentEvent, value), proto.AgentEvent)
    assert_type(proto.parse_json(Envelope, b""), Envelope)
    assert_type(proto.parse_agent_session_id(value), proto.AgentSessionId)
    assert_type(proto.parse_agent_request(value), proto.AgentRequest)
    assert_type(proto.to_dict(proto.parse_agent_error(value)), dict[str, proto.JsonValue])
    result = proto.safe_parse_agent_event(value)
    result.data  # type: ignore[union-attr]  # noqa: B018
    if result:
        assert_type(result.data, proto.AgentEvent)
    else:
        assert_type(result.issues, tuple[proto.ValidationIssue, ...])
    for line in read_log(""):
        if line:
            assert_type(line.data, proto.AgentEvent)
    assert_type(LogReader(), LogReader[proto.AgentEvent])
    assert_type(LogReader(proto.AgentRequest), LogReader[proto.AgentRequest])
    for own in read_log("", Envelope):
        if own:
            assert_type(own.data, Envelope)


def narrowing(event: proto.AgentEvent) -> None:
    if event.type == "content.delta":
        assert_type(event.payload, proto.AgentContentDeltaPayload)
    if event.type == "item.started" and event.payload.item_kind == "file_change":
        assert_type(event.payload.details, proto.AgentFileChangeDetails | None)


def exhaustive(request: proto.AgentRequest, answer: proto.AgentElicitationAnswer) -> None:
    match request:
        case proto.AgentApprovalRequest() | proto.AgentElicitationRequest():
            pass
        case _:
            assert_never(request)
    match answer.kind:
        case "text" | "choice":
            pass
        case _:
            assert_never(answer)  # type: ignore[arg-type]


def mistakes(session: proto.AgentSessionId, turn: proto.AgentTurnId, mine: Envelope) -> None:
    TurnWriter(session, turn)
    TurnWriter(turn, session)  # type: ignore[arg-type]
    proto.AgentTurnInterruptionInput(turn_id=session, reason="other")  # type: ignore[arg-type]
    proto.AgentTurnInterruptionInput(turn_id=turn, reason="bored")  # type: ignore[arg-type]
    proto.AgentTurnInterruptionInput(turnId=turn, reason="other")  # type: ignore[call-arg]
    proto.parse_agent_evnt({})  # type: ignore[attr-defined]
    mine.note = ""  # type: ignore[misc]
