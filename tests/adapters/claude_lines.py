"""Builders for Claude Code's records."""

import json

from agentproto.adapters import ClaudeCode

from .support import feed_lines, get_opened_requests

INIT = {"type": "system", "subtype": "init", "cwd": "/w", "session_id": "s"}


def make_system(subtype, **fields):
    return {"type": "system", "subtype": subtype, **fields}


def make_assistant(*blocks, **fields):
    return {"type": "assistant", "message": {"content": blocks}, **fields}


def make_text_block(text):
    return {"type": "text", "text": text}


def make_assistant_text(text, **fields):
    return make_assistant(make_text_block(text), **fields)


def make_tool_call(name, /, **tool_input):
    return make_assistant({"type": "tool_use", "id": name, "name": name, "input": tool_input})


def make_tool_result(name, content="", is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": name, "content": content, "is_error": is_error}
    return {"type": "user", "message": {"content": [block]}, **fields}


def make_result(text="", **fields):
    return {"type": "result", "subtype": "success", "result": text, **fields}


def make_stream_event(kind, **fields):
    return {"type": "stream_event", "event": {"type": kind, **fields}}


def make_delta(text, index=0, kind="text"):
    return make_stream_event(
        "content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: text}
    )


def make_control_request(request_id="r", **request):
    return {"type": "control_request", "request_id": request_id, "request": request}


def make_permission_request(name, request_id="r", fields=(), /, **tool_input):
    request = {
        "subtype": "can_use_tool",
        "tool_name": name,
        "tool_use_id": name,
        "input": tool_input,
    }
    return make_control_request(request_id, **request | dict(fields))


def make_control_response(request_id, **response):
    return {
        "type": "control_response",
        "response": {"request_id": request_id, "response": response},
    }


def make_saved_record(content, role="user", body=(), **fields):
    return {"type": role, "message": {"content": content, **dict(body)}, "sessionId": "s", **fields}


def open_requests(*log):
    """Feed `log` to a new adapter, and return the adapter and the requests that it opened."""
    adapter = ClaudeCode()
    return adapter, get_opened_requests(feed_lines(adapter, *log))


def parse_control_response(line):
    assert line.endswith(b"}\n")
    return json.loads(line)["response"]["response"]
