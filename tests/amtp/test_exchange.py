import json
import threading
from http.client import HTTPConnection
from wsgiref.simple_server import WSGIRequestHandler, make_server

import pytest

from agentproto import amtp, parse_json, to_dict, to_json

from .support import PAGE, catch_error, make_document, make_session

MARKDOWN = "text/amtp+markdown"
JSON = "application/json"
HTML = "text/html"


@pytest.mark.parametrize(
    ("accept", "expected"),
    [
        *(
            (text, HTML)
            for text in (None, "", "*/*", "text/*", "application/xml", "text/event-stream")
        ),
        ("text/markdown", MARKDOWN),
        ("application/amtp+markdown", MARKDOWN),
        ("TEXT/AMTP+MARKDOWN; charset=utf-8", MARKDOWN),
        ("application/json, text/markdown", JSON),
        ("text/html;q=0.5, application/json;q=0.9", JSON),
        ("application/json;q=abc, text/html;q=0.9", JSON),
        ("application/json;q=nan, text/html;q=0.9", JSON),
        ("application/json;q=0", HTML),
        ("*/*, text/markdown", MARKDOWN),
        ("*/*, text/markdown;q=0.9", HTML),
        ("application/xml, text/markdown;q=0.1", MARKDOWN),
        ("application/json;Q=0.1, text/html;q=0.5", HTML),
        ("text/html, application/json;q=5", HTML),
        ("application/*", JSON),
        ("image/*, application/json;q=0.9", JSON),
        ("text/html;q=0, */*", MARKDOWN),
        ("text/html;q=0", MARKDOWN),
        ("text/html;q=0.2, text/*;q=0.5", MARKDOWN),
        ("text/*;q=0, */*", JSON),
        ("*/*;q=0.1, application/*", JSON),
        ("application/*, application/json;q=0", HTML),
        ("*/*;q=0", HTML),
        ('application/json;x="a,b;q=1";q=0', HTML),
    ],
)
def test_negotiation(accept, expected):
    assert amtp.negotiate(accept).mime_type == expected


def test_negotiation_reports_quality_and_charset():
    negotiation = amtp.negotiate('text/markdown; Charset="utf-8"; q=0.5')
    assert to_dict(negotiation) == {"mimeType": MARKDOWN, "quality": 0.5, "charSet": "utf-8"}


def test_reading_a_request():
    headers = [
        ("X-AMTP-Capabilities", " Forms , flying"),
        ("x-amtp-capabilities", "actions"),
        ("X-SESSION-ID", "any-Format"),
        ("X-Request-ID", "7"),
    ]
    request = amtp.read_request("//shop?a=1&b=&a=%C3%A9", headers)
    assert (request.path, request.query) == ("//shop", {"a": ("1", "é"), "b": ""})
    assert (request.session_id, request.capabilities) == ("any-Format", ("forms", "actions"))
    assert request.headers.extra == {"x-request-id": "7"}
    assert catch_error(amtp.read_request, "/", {"Accept": "a\r\nb"}).status_code == 400
    assert catch_error(amtp.read_request, "/", {b"accept": b""}).status_code == 400


def test_reading_a_body():
    assert amtp.read_body(amtp.Cursor, b'{"value": "v"}') == amtp.Cursor(value="v")
    assert catch_error(amtp.read_body, amtp.Cursor, b"{}").details[0].field == "value"
    assert "larger" in catch_error(amtp.read_body, amtp.Cursor, b" " * 2**21).message


def test_page_headers():
    request = amtp.read_request("/", {"Accept": MARKDOWN})
    options = {"cacheControl": "no-store", "etag": '"1"', "sessionId": "s1", "nextAction": "go"}
    response = amtp.page_response(request, make_document(), options)
    assert (response.status_line, response.body) == ("200 OK", b"# T\n")
    assert response.headers == {
        "content-type": "text/amtp+markdown; charset=utf-8",
        "x-amtp-version": "1.0",
        "x-session-id": "s1",
        "cache-control": "no-store",
        "etag": '"1"',
        "x-amtp-next-action": "go",
        "vary": "Accept",
    }
    assert "s1" not in repr(response)
    for name in options:
        for text in ("a\rb", "a\n"):
            assert (
                catch_error(amtp.page_response, request, "# T", {name: text}).details[0].field
                == name
            )


def test_a_page_as_json_or_html():
    as_json = amtp.page_response(amtp.read_request("/", {"Accept": JSON}), "# T")
    assert parse_json(amtp.AMTPDocument, as_json.body) == make_document()
    as_html = amtp.page_response(amtp.read_request("/", {}), make_document(title="<script>"))
    assert b"<pre># &lt;script&gt;" in as_html.body


@pytest.mark.parametrize(
    ("code", "status", "retryable"),
    [
        ("INVALID_REQUEST", 400, False),
        ("VALIDATION_ERROR", 422, False),
        ("AUTH_REQUIRED", 401, False),
        ("PERMISSION_DENIED", 403, False),
        ("RESOURCE_NOT_FOUND", 404, False),
        ("CONFLICT", 409, False),
        ("INVALID_STATE", 409, False),
        ("RATE_LIMITED", 429, True),
        ("SERVER_ERROR", 500, True),
        ("SERVICE_UNAVAILABLE", 503, True),
    ],
)
def test_default_statuses(code, status, retryable):
    error = amtp.AMTPError(code, "m")
    assert (amtp.error_response(error).status, error.retryable) == (status, retryable)


def test_error_responses():
    detail = {"field": "a", "code": "CONFLICT", "message": "d"}
    error = amtp.AMTPError("CONFLICT", "m", 503, [amtp.ErrorDetail(**detail)])
    response = amtp.error_response(error, request_id="7", retry_after=30)
    assert (response.status, response.headers["retry-after"]) == (503, "30")
    assert json.loads(response.body) == {
        "status": "error",
        "error": {
            "code": "CONFLICT",
            "message": "m",
            "details": {"errors": [detail]},
            "requestId": "7",
        },
    }
    internal_error = amtp.error_response(KeyError("secret"))
    assert internal_error.status == 500
    assert json.loads(internal_error.body)["error"] == {
        "code": "SERVER_ERROR",
        "message": "internal error",
    }


def test_a_401_has_a_challenge():
    error = amtp.AMTPError("AUTH_REQUIRED", "Sign in")
    for response in (amtp.error_response(error), amtp.json_response({}, 401)):
        assert response.headers["www-authenticate"] == 'Bearer realm="amtp"'
    assert amtp.error_response(error, challenge="Basic").headers["www-authenticate"] == "Basic"
    assert catch_error(amtp.error_response, error, challenge="a\r\nb: c").details
    assert "www-authenticate" not in amtp.error_response(KeyError(), challenge="Basic").headers


def test_query_responses():
    good = amtp.query_response(make_document(), "query { document { title } }")
    assert (good.status, good.body) == (200, b'{"data":{"title":"T"}}')
    bad = amtp.query_response(make_document(), "query {")
    response_body = parse_json(amtp.AMTPQLQueryResponse, bad.body)
    assert (bad.status, response_body.data, len(response_body.errors)) == (400, None, 1)


def handle_wsgi_request(environ, start_response):
    page = amtp.read_page(PAGE, "/tools/drill").document
    sessions = {"s1": make_session(metadata={"role": "member"}), "s2": make_session()}
    headers = {k[5:].replace("_", "-"): v for k, v in environ.items() if k.startswith("HTTP_")}
    try:
        request = amtp.read_request(environ["PATH_INFO"], headers)
        if environ["REQUEST_METHOD"] == "GET":
            response = amtp.page_response(request, page)
        else:
            body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
            call = amtp.read_body(amtp.AMTPActionRequest, body)
            amtp.authorize(page, call.action, sessions.get(call.session_id))
            loan = amtp.validate_parameters(amtp.find_action(page, call.action), call.parameters)
            response = amtp.json_response(amtp.AMTPSuccessResponse(data=loan))
    except Exception as error:
        response = amtp.error_response(error)
    start_response(response.status_line, list(response.headers.items()))
    return [response.body]


class QuietHandler(WSGIRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture
def fetch():
    def fetch(*request, **options):
        connection = HTTPConnection(*server.server_address, timeout=30)
        try:
            connection.request(*request, **options)
            response = connection.getresponse()
            return response.status, response.headers.get_content_type(), response.read()
        finally:
            connection.close()

    with make_server("127.0.0.1", 0, handle_wsgi_request, handler_class=QuietHandler) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield fetch
        server.shutdown()
        thread.join()


def test_a_client_and_a_site_on_loopback(fetch):
    assert fetch("GET", "/tools/drill")[:2] == (200, HTML)
    status, content_type, body = fetch(
        "GET", "/tools/drill", headers={"Accept": f"*/*, {MARKDOWN}"}
    )
    assert (status, content_type) == (200, MARKDOWN)
    borrow = amtp.find_action(amtp.read_page(body, "/tools/drill").document, "borrow")

    def call_action(session_id, **parameters):
        request = amtp.AMTPActionRequest(
            action="borrow", session_id=session_id, parameters=parameters
        )
        status, _, body = fetch(borrow.method, borrow.endpoint, body=to_json(request).encode())
        response_body = parse_json(amtp.AMTPResponse, body)
        return (
            status,
            response_body.data if response_body.status == "success" else response_body.error.code,
        )

    assert call_action("") == (401, "AUTH_REQUIRED")
    assert call_action("s2") == (403, "PERMISSION_DENIED")
    assert call_action("s1", days=99) == (422, "VALIDATION_ERROR")
    assert call_action("s1") == (200, {"days": 7})


@pytest.mark.parametrize(
    ("page", "version"),
    [("# T\n", "1.0"), (make_document(version="2.0"), "2.0"), (to_dict(make_document()), "1.0")],
    ids=["markdown", "a model", "a dict"],
)
def test_a_page_in_any_form_is_served_in_either_format(page, version):
    def serve(accept):
        return amtp.page_response(amtp.read_request("/", {"Accept": accept}), page)

    assert serve("text/markdown").body == b"# T\n"
    assert parse_json(amtp.AMTPDocument, serve("application/json").body).title == "T"
    assert serve("text/html").headers["x-amtp-version"] == version


@pytest.mark.parametrize("accept", ["text/markdown", "application/json", "text/html"])
@pytest.mark.parametrize("surrogate", ["\ud800", "\\udc00"], ids=["raw", "escaped"])
def test_a_page_with_half_a_surrogate_pair_is_served_as_utf8(accept, surrogate):
    markdown = PAGE.replace("drill", f"drill{surrogate}")
    request = amtp.read_request("/", {"Accept": accept})
    for page in (markdown, amtp.read_page(markdown, "/").document):
        assert "drill\\" in amtp.page_response(request, page).body.decode()
