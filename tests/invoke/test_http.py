import json
import threading
from contextlib import closing
from http.client import HTTPConnection, IncompleteRead
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from agentproto import invoke
from agentproto.kit import AgentProtocolValidationError, parse_json, to_dict, to_json

from ..support import get_codes_and_paths
from .support import read_error


class AgentHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.close_connection = True
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = parse_json(invoke.InvokeRequest, body)
        if invoke.read_request_headers(self.headers).token != "key":
            status, headers, body = invoke.error_reply("unauthorized", "who are you?")
            self.send_head(status, headers)
            self.wfile.write(body)
            return
        self.chunked = request.message != "drop unchunked"
        framing = {"Transfer-Encoding": "chunked"} if self.chunked else {}
        self.send_head(200, {**invoke.STREAM_HEADERS, **framing})
        writer = invoke.Writer()
        self.send_chunk(writer.start("m1") + writer.text(f"{len(request.history or ())} before; "))
        if request.message == "wait":
            self.server.client_has_text.wait(30)
        if not request.message.startswith("drop"):
            self.send_chunk(
                writer.text(request.message) + writer.tool_use("c1", "look", {"at": "é"})
            )
            self.send_chunk(writer.finish("tool_use"))
            self.send_chunk(b"")

    def send_head(self, status, headers):
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if self.chunked else data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), AgentHandler) as server:
        server.client_has_text = threading.Event()
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def post_request(server):
    responses = []

    def post_request(request, token="key"):
        headers = invoke.request_headers("app", token=token)
        connection.close()
        connection.request("POST", invoke.invoke_url("/"), to_json(request).encode(), headers)
        responses.append(connection.getresponse())
        return responses[-1]

    with closing(HTTPConnection(*server.server_address, timeout=20)) as connection:
        yield post_request
        for response in responses:
            response.close()


def test_two_turns(post_request):
    first = invoke.InvokeRequest(message="hé\n\ndata: x")
    reply = invoke.read_message(post_request(first))
    assert (reply.text, reply.content[1].input) == ("0 before; hé\n\ndata: x", {"at": "é"})
    second = invoke.InvokeRequest(message="more", history=invoke.next_history(first, reply))
    assert invoke.read_message(post_request(second)).text == "2 before; more"


def test_events_arrive_before_the_turn_is_over(post_request, server):
    reader = invoke.Reader()
    for event in reader.read(post_request(invoke.InvokeRequest(message="wait"))):
        if event.type == "content_block_delta":
            server.client_has_text.set()
    assert reader.finish().text == "0 before; wait"


@pytest.mark.parametrize(
    ("message", "cause"), [("drop", IncompleteRead), ("drop unchunked", type(None))]
)
def test_a_connection_dropped_mid_turn(post_request, message, cause):
    error = read_error(post_request(invoke.InvokeRequest(message=message)))
    assert (error.why, error.partial.text) == ("cut_off", "0 before; ")
    assert type(error.__cause__) is cause


def test_a_refusal(post_request):
    response = post_request(invoke.InvokeRequest(message=""), token="wrong")
    error = invoke.read_error_reply(response.status, response.read())
    assert (response.status, error.code, error.message) == (401, "unauthorized", "who are you?")


def test_the_url_loses_one_slash():
    assert [invoke.invoke_url(base) for base in ("a", "a/", "a//")] == [
        "a/invoke",
        "a/invoke",
        "a//invoke",
    ]


@pytest.mark.parametrize("rest", ["?key=a/", "#top", "?a=1#b?c"])
def test_the_url_keeps_what_follows_its_path(rest):
    assert invoke.invoke_url(f"https://a.example/x/{rest}") == f"https://a.example/x/invoke{rest}"


def test_headers_may_be_padded_pairs():
    sent = invoke.request_headers("app", token="one").items()
    read = invoke.read_request_headers([(name, f" {value}\t") for name, value in sent])
    assert (read.app_id, read.token) == ("app", "one")


@pytest.mark.parametrize("name", ["authorization", "X-Ggui-Protocol-Version"])
@pytest.mark.parametrize("value", ["Bearer two", ""])
def test_a_second_token_or_version_is_refused(name, value):
    sent = invoke.request_headers("app", session_id="s", token="one").items()
    with pytest.raises(AgentProtocolValidationError) as caught:
        invoke.read_request_headers([*sent, (name, value)])
    assert [path.lower() for _, (path,) in get_codes_and_paths(caught.value)] == [name.lower()]


def test_a_second_id_does_not_pass_for_either():
    sent = [*invoke.request_headers("app").items(), ("x-ggui-app-id", "other")]
    assert invoke.read_request_headers(sent).app_id == "app, other"


def test_request_headers():
    fixed_headers = {
        "Content-Type": "application/json",
        "Accept": "text/event-stream",
        "X-Ggui-Protocol-Version": "1",
        "X-Ggui-App-Id": "app",
    }
    assert invoke.request_headers("app") == fixed_headers
    headers = invoke.request_headers("app", session_id="s", token="hunter2")
    assert headers == fixed_headers | {
        "X-Ggui-Host-Session-Id": "s",
        "Authorization": "Bearer hunter2",
    }
    read = invoke.read_request_headers({name.lower(): value for name, value in headers.items()})
    assert (read.app_id, read.session_id, read.token) == ("app", "s", "hunter2")
    assert "hunter2" not in repr(read)


@pytest.mark.parametrize("name", ["app_id", "session_id", "token"])
@pytest.mark.parametrize("value", ["hunter2\r\nX: y", "hunter2\n", "hunter2 ", "hunter2é", "", 7])
def test_no_value_forges_a_header(name, value):
    with pytest.raises(AgentProtocolValidationError) as caught:
        invoke.request_headers(**{"app_id": "app", name: value})
    assert "hunter2" not in repr(caught.value)


def test_a_server_sees_each_bad_header():
    with pytest.raises(AgentProtocolValidationError) as caught:
        invoke.read_request_headers({"X-Ggui-Protocol-Version": "2", "Authorization": "Basic x"})
    assert [path for _, (path,) in get_codes_and_paths(caught.value)] == [
        "X-Ggui-Protocol-Version",
        "X-Ggui-App-Id",
        "Authorization",
    ]


def test_error_reply():
    assert invoke.error_reply("invoke_in_progress", "").status == 409
    status, headers, body = invoke.error_reply("rate_limited", "wait", retry_after_ms=1001)
    error = {"code": "rate_limited", "message": "wait", "retryAfterMs": 1001}
    assert (status, headers["Retry-After"], json.loads(body)) == (429, "2", {"error": error})
    assert to_dict(invoke.read_error_reply(status, body)) == error


@pytest.mark.parametrize(
    ("body", "code", "message"),
    [
        (b"<html>\xff", "transport_error", "HTTP 502"),
        (b'{"error": "x"}', "transport_error", "HTTP 502"),
        (b'{"error": {"message": "m", "code": 7}}', "transport_error", "m"),
        (b'{"error": {"code": "new", "retryAfterMs": -1}}', "new", "HTTP 502"),
    ],
)
def test_any_error_body_can_be_read(body, code, message):
    assert invoke.read_error_reply(502, body) == invoke.ReplyError(code=code, message=message)


def test_a_request_may_have_no_token():
    assert invoke.read_request_headers(invoke.request_headers("app")).token is None


def test_only_a_refusal_of_the_token_says_how_to_authenticate():
    assert invoke.error_reply("unauthorized", "").headers["WWW-Authenticate"] == "Bearer"
    assert invoke.error_reply("internal", "").headers == {"Content-Type": "application/json"}
