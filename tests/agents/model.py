"""A scripted model server on loopback, for Anthropic Messages, OpenAI Responses and Gemini.

Each request that offers tools takes the next reply. A reply is a list of blocks, or a function from
the request's JSON text to such a list. The functions below build the blocks.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .mcp_server import build_response

MCP_HEADERS = {"X-Api-Key": "made-up-header"}
SUBTASK = "SUBTASK"  # In the user's text, this marks a conversation as a sub-agent's.
# The token counts of every reply.
INPUT_TOKENS = 100
CACHED_TOKENS = 1000
OUTPUT_TOKENS = 20
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error"}
_id_counter = itertools.count(1)


@dataclass
class TextBlock:
    text: str
    hangs: bool

    @property
    def deltas(self):
        return ["".join(batch) for batch in itertools.batched(self.text, 16, strict=False)]


@dataclass
class ToolCall:
    name: str
    arguments: dict


@dataclass
class CustomToolCall:
    name: str
    text: str


@dataclass
class Pause:
    seconds: float | None


@dataclass
class HttpError:
    status: int
    message: str
    repeats: bool


def text_block(text, *, hangs=False):
    """Stream `text`. If `hangs`, the response then stalls until the server closes."""
    return TextBlock(text, hangs)


def tool_call(name, /, **arguments):
    """Call the tool `name`. For OpenAI, a dotted prefix of `name` is the tool's namespace."""
    return ToolCall(name, arguments)


def custom_tool_call(name, text):
    """Call the tool `name` with free-form `text`. Only OpenAI has such tools."""
    return CustomToolCall(name, text)


def pause(seconds):
    """Delay the next block by `seconds`, or until the server closes if `seconds` is None."""
    return Pause(seconds)


def http_error(status, message="mock error", *, repeats=False):
    """As a reply's only block, fail the request. If `repeats`, fail all later requests too."""
    return HttpError(status, message, repeats)


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.main_replies = []
        self.sub_replies = []
        self.main_requests = []  # The JSON text of each request from the main agent.
        self.last_model = None  # The model that the last of those requests named.
        self.closed_event = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.closed_event.set()
        self.shutdown()
        self.server_close()

    def take_reply(self, path, body):
        """Return the blocks with which to answer the request to `path` that has `body`."""
        has_tools = body.get("tools") or any(item.get("tools") for item in body.get("input", []))
        if not has_tools or (body.get("text") or {}).get("format"):  # Such as generating a title.
            return [text_block("Side reply.")]
        request_text = json.dumps(body)
        if SUBTASK in extract_user_text(body):
            replies = self.sub_replies
        else:
            replies = self.main_replies
            self.main_requests.append(request_text)
            self.last_model = body.get("model", path)  # Gemini has it in the path.
        match replies:
            case []:
                return [text_block("(script over)")]
            case [[HttpError(repeats=True)] as reply, *_]:
                return reply
        reply = replies.pop(0)
        return reply(request_text) if callable(reply) else reply


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):  # The agent was interrupted or killed.
            super().handle()

    def do_GET(self):
        self.send_json(405 if self.path == "/mcp" else 404, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/mcp":
            self.answer_mcp_message(body)
            return
        if "count" in self.path.lower():
            self.send_json(200, {"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
            return
        reply = self.server.take_reply(self.path, body)
        if isinstance(reply[0], HttpError):
            self.send_api_error(reply[0])
        elif ":generateContent" in self.path:
            self.send_json(200, build_gemini_chunk({"text": "{}"}, finishReason="STOP"))
        elif "/messages" in self.path and body.get("stream"):
            self.send_events(generate_anthropic_events(body, reply))
        elif "/messages" in self.path:
            texts = [block.text for block in reply if isinstance(block, TextBlock)]
            content = [{"type": "text", "text": text} for text in texts]
            self.send_json(200, build_anthropic_message(body, content, "end_turn"))
        elif "/responses" in self.path:
            self.send_events(generate_openai_events(reply))
        else:
            self.send_events(generate_gemini_events(reply))

    def answer_mcp_message(self, message):
        """Serve the tools of `mcp_server` over HTTP, to a client that has `MCP_HEADERS`."""
        if any(self.headers[name] != value for name, value in MCP_HEADERS.items()):
            self.send_json(403, {})
        elif "id" in message:
            self.send_json(200, build_response(message))
        else:
            self.send_json(202, {})

    def send_api_error(self, block):
        error = {
            "type": ERROR_TYPES.get(block.status, "api_error"),
            "message": block.message,
            "code": block.status if "models/" in self.path else None,  # Only Gemini's is a number.
        }
        self.send_json(block.status, {"type": "error", "error": error})

    def send_json(self, status, value):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def send_events(self, events):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in events:
            if not isinstance(event, Pause):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
            elif self.server.closed_event.wait(event.seconds):
                return


def extract_user_text(body):
    texts = []
    for message in body.get("messages") or body.get("input") or body.get("contents") or []:
        if message.get("role") == "user" or message.get("type") == "agent_message":
            parts = message.get("content") or message.get("parts") or []
            if isinstance(parts, str):
                texts.append(parts)
            else:
                texts += [part.get("text") or part.get("encrypted_content") or "" for part in parts]
    return "\n".join(texts)


def build_anthropic_message(body, content, stop_reason):
    return {
        "id": f"msg_{next(_id_counter)}", "type": "message", "role": "assistant",
        "model": body["model"], "content": content,
        "stop_reason": stop_reason, "stop_sequence": None,
        "usage": {
            "input_tokens": INPUT_TOKENS, "cache_read_input_tokens": CACHED_TOKENS,
            "cache_creation_input_tokens": 0, "output_tokens": 1,
        },
    }  # fmt: skip


def generate_anthropic_events(body, reply):
    yield {"type": "message_start", "message": build_anthropic_message(body, [], None)}
    stop_reason = "end_turn"
    index = 0
    for block in reply:
        match block:
            case Pause():
                yield block
                continue
            case ToolCall(name, arguments):
                stop_reason = "tool_use"
                item_id = f"toolu_{next(_id_counter)}"
                content_block = {"type": "tool_use", "id": item_id, "name": name, "input": {}}
                deltas = [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}]
            case TextBlock():
                content_block = {"type": "text", "text": ""}
                deltas = [{"type": "text_delta", "text": text} for text in block.deltas]
        yield {"type": "content_block_start", "index": index, "content_block": content_block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if isinstance(block, TextBlock) and block.hangs:
            yield Pause(None)
        yield {"type": "content_block_stop", "index": index}
        index += 1
    message_delta = {"stop_reason": stop_reason, "stop_sequence": None}
    yield {
        "type": "message_delta",
        "delta": message_delta,
        "usage": {"output_tokens": OUTPUT_TOKENS},
    }
    yield {"type": "message_stop"}


def generate_openai_events(reply):
    response = {"id": f"resp_{next(_id_counter)}"}
    yield {"type": "response.created", "response": response}
    for index, block in enumerate(reply):
        item_id = f"item_{next(_id_counter)}"
        match block:
            case Pause():
                yield block
                continue
            case ToolCall(name, arguments):
                item = {"type": "function_call", "id": item_id, "call_id": f"call_{item_id}"}
                namespace, _, tool_name = name.rpartition(".")
                item |= {"name": tool_name, "arguments": json.dumps(arguments)}
                if namespace:
                    item["namespace"] = namespace
            case CustomToolCall(name, text):
                item = {"type": "custom_tool_call", "id": item_id, "call_id": f"call_{item_id}"}
                item |= {"name": name, "input": text}
            case TextBlock(text, hangs):
                item = {"type": "message", "id": item_id, "role": "assistant", "content": []}
                yield {"type": "response.output_item.added", "output_index": index, "item": item}
                position = {"item_id": item_id, "output_index": index, "content_index": 0}
                for delta in block.deltas:
                    yield {"type": "response.output_text.delta", "delta": delta, **position}
                if hangs:
                    yield Pause(None)
                item["content"] = [{"type": "output_text", "text": text}]
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    usage = {
        "input_tokens": INPUT_TOKENS + CACHED_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": response | {"usage": usage}}


def build_gemini_chunk(part, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": [part]}, "index": 0, **fields}]}


def generate_gemini_events(reply):
    for block in reply:
        match block:
            case Pause():
                yield block
            case ToolCall(name, arguments):
                call = {"name": name, "args": arguments}
                yield build_gemini_chunk({"functionCall": call, "thoughtSignature": "c2ln"})
            case TextBlock():
                yield from (build_gemini_chunk({"text": delta}) for delta in block.deltas)
                if block.hangs:
                    yield Pause(None)
    usage = {
        "promptTokenCount": INPUT_TOKENS + CACHED_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + CACHED_TOKENS + OUTPUT_TOKENS,
    }
    yield build_gemini_chunk({"text": ""}, finishReason="STOP") | {"usageMetadata": usage}
