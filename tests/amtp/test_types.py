import asyncio
import copy
import pickle

import pytest

from agentproto import amtp, parse, safe_parse, to_dict

from ..support import get_codes_and_paths
from .support import make_form, make_session

SECRET = "hunter2"
SUBSCRIPTION = {"id": "w", "url": "/", "events": [], "createdAt": "", "active": True}
RESPONSE_HEADERS = {"content-type": "text/html", "x-amtp-version": "1.1"}
LOGIN = {"userId": "u", "username": "u", "expiresAt": "", "capabilities": []}


@pytest.mark.parametrize(
    ("model_type", "wire"),
    [
        (amtp.Session, make_session(sessionId=SECRET)),
        (amtp.LoginRequest, {"username": "u", "password": SECRET}),
        (amtp.LoginResponse, {"sessionId": SECRET, **LOGIN}),
        (
            amtp.Form,
            make_form({"name": "t", "type": "hidden", "default": SECRET}, csrfToken=SECRET),
        ),
        (amtp.FormSubmission, {"formId": "F", "values": {"p": SECRET}, "sessionId": SECRET}),
        (amtp.AMTPActionRequest, {"action": "a", "parameters": {"p": SECRET}, "sessionId": SECRET}),
        (amtp.AMTPBatchRequest, {"actions": [], "sessionId": SECRET}),
        (
            amtp.AMTPRequestHeaders,
            dict.fromkeys(["authorization", "x-session-id", "cookie"], SECRET),
        ),
        (amtp.AMTPResponseHeaders, {**RESPONSE_HEADERS, "x-session-id": SECRET, "a": SECRET}),
        (amtp.AMTPPageRequest, {"path": "/", "headers": {}, "sessionId": SECRET}),
        (amtp.AMTPResponse, {"status": "success", "data": {"sessionId": SECRET}}),
        (amtp.PageRequestOptions, {"sessionId": SECRET, "headers": {"authorization": SECRET}}),
        (amtp.PageResponseOptions, {"sessionId": SECRET}),
        (amtp.RegisterWebhookRequest, {"url": "/", "events": ["*"], "secret": SECRET}),
        (
            amtp.RegisterWebhookResponse,
            {"subscription": {**SUBSCRIPTION, "secret": SECRET}, "testCommand": SECRET},
        ),
    ],
)
def test_credentials_are_kept_but_not_shown(model_type, wire):
    model = parse(model_type, wire)
    assert to_dict(model) == to_dict(wire)
    assert SECRET not in repr(model)


@pytest.mark.parametrize(
    ("model_type", "wire"),
    [
        (amtp.DocumentMetadata, {"pageId": "p", "extra": [None], "__proto__": 1}),
        (amtp.StructuredData, {"@type": "Recipe", "@id": "#r", "type": "soup"}),
        (amtp.FieldValidation, {"type": "custom", "rule": "luhn"}),
        (amtp.ActionParameter, {"name": "n", "type": "string", "default": None}),
        (amtp.AMTPActionRequest, {"action": "a", "sessionId": ""}),
        (amtp.ActionResult, {"actionId": "a", "status": "success", "requestId": "1"}),
        (amtp.AMTPResponse, {"status": "error", "error": {"code": "OWN", "message": ""}}),
        (amtp.NotificationEvent, {"id": "1", "type": "own.kind", "timestamp": "", "data": {}}),
    ],
)
def test_what_the_wire_allows_is_kept(model_type, wire):
    assert to_dict(parse(model_type, wire)) == wire


@pytest.mark.parametrize(
    ("model_type", "wire", "expected_issue"),
    [
        (amtp.Cursor, {"value": "v", "more": 1}, ("unrecognized_keys", ())),
        (amtp.Cursor, {"value": "v", "direction": None}, ("invalid_enum_value", ("direction",))),
        (amtp.StructuredData, {"@type": ""}, ("too_small", ("@type",))),
        (amtp.AMTPRequestHeaders, {"x-own": 1}, ("invalid_type", ("x-own",))),
        (
            amtp.AMTPResponseHeaders,
            {**RESPONSE_HEADERS, "a\r\nb": ""},
            ("invalid_key", ("a\r\nb",)),
        ),
        (amtp.PageRequestOptions, {"headers": {"a\nb": ""}}, ("invalid_key", ("headers", "a\nb"))),
    ],
)
def test_refusals(model_type, wire, expected_issue):
    assert get_codes_and_paths(safe_parse(model_type, wire)) == [expected_issue]


@pytest.mark.parametrize(
    "error",
    [
        amtp.AMTPError("CONFLICT", "m", 400, [amtp.ErrorDetail(code="CONFLICT", message="d")]),
        amtp.PageError(3, "m"),
        amtp.PageLossError(["title"]),
    ],
)
def test_errors_pickle_and_copy(error):
    for duplicate in (pickle.loads(pickle.dumps(error)), copy.copy(error), copy.deepcopy(error)):
        assert (type(duplicate), str(duplicate), vars(duplicate)) == (
            type(error),
            str(error),
            vars(error),
        )


def test_a_response_is_generic_over_its_data():
    wire = {"status": "success", "data": {"value": "v"}}
    typed = parse(amtp.AMTPResponse[amtp.Cursor], wire)
    assert typed == amtp.AMTPSuccessResponse(data=amtp.Cursor(value="v"))
    assert to_dict(typed) == to_dict(parse(amtp.AMTPResponse, wire)) == wire
    assert get_codes_and_paths(safe_parse(amtp.AMTPResponse[int], wire)) == [
        ("invalid_type", ("data",))
    ]
    for wire in ({"status": "success"}, {"status": "success", "data": None}):
        assert to_dict(parse(amtp.AMTPResponse, wire)) == wire


def test_middleware_shares_a_mutable_context():
    context = amtp.AMTPContext(request=amtp.read_request("/a", {}))

    async def handle():
        context.response.body = f"# {context.state['who']}"

    async def middleware(context, call_next):
        context.state["who"] = "Ada"
        await call_next()

    asyncio.run(middleware(context, handle))
    assert (context.response.status_code, context.response.body) == (200, "# Ada")
    assert to_dict(context.response.headers) == {
        "content-type": "text/amtp+markdown",
        "x-amtp-version": "1.0",
    }
