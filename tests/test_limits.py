"""Input far above a limit is rejected, in a process with limited memory and CPU time."""

import sys

import pytest

from .support import make_delta_event, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs working resource limits")

MAX_MEMORY_BYTES = 512 * 2**20
PRELUDE = f"""
import io, pathlib, re, resource

def read_memory_bytes(name):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(name + ":(.*)kB", status)[1])

# The limit is in addition to the reserved address space, which is 1 GB on a free-threaded build.
memory_limit = read_memory_bytes("VmSize") + {MAX_MEMORY_BYTES}
resource.setrlimit(resource.RLIMIT_AS, (memory_limit, memory_limit))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from agentproto import *
from agentproto.invoke import InvokeRequest
from agentproto.streams import read_log

event = {make_delta_event()!r}

def make_shared_tree(leaf, width, depth, wrap=lambda items: items):
    for _ in range(depth):
        leaf = wrap([leaf] * width)
    return leaf

class GigabyteLine(io.RawIOBase):
    remaining_bytes = 2**30
    def readable(self): return True
    def readinto(self, buffer):
        size = min(len(buffer), self.remaining_bytes)
        buffer[:size] = b"x" * size
        self.remaining_bytes -= size
        return size
"""


def get_first_issue_code(expression):
    """Evaluate `expression` within the resource limits, and return the code of its first issue."""
    script = f"{PRELUDE}\nprint(({expression}).issues[0].code, read_memory_bytes('VmHWM'))"
    code, peak_memory = run_python("-c", script).stdout.split()
    assert int(peak_memory) < MAX_MEMORY_BYTES
    return code


@pytest.mark.parametrize(
    ("expression", "code"),
    [
        ("[*read_log(io.BufferedReader(GigabyteLine(), 2**20))][0]", "too_big"),
        ("safe_parse_json(AgentEvent, b'[' * 2**27)", "too_big"),
        ("safe_parse_agent_session_id('é' * 2**27)", "too_big"),
        (
            "safe_parse_agent_event(event | dict.fromkeys(map(str, range(10**6))))",
            "unrecognized_keys",
        ),
        ("safe_parse(AgentPlanUpdatedPayload, {'steps': [0] * 10**6})", "invalid_type"),
        (
            "safe_parse(AgentTurnInputContent, {'parts': [AgentTextInputPart(text='x')] * 10**6})",
            "too_big",
        ),
        ("safe_parse_agent_json_value([0] * 10**6)", "custom"),
        ("safe_parse_agent_json_value(make_shared_tree(0, 100, 16))", "custom"),
        ("safe_parse_agent_json_value(make_shared_tree('x' * 30_000, 40, 3))", "custom"),
        ("safe_parse(JsonValue, make_shared_tree(0, 2, 100))", "custom"),
        (
            "safe_parse(JsonValue, make_shared_tree(0, 2, 60, lambda pair: dict(zip('ab', pair))))",
            "custom",
        ),
        (
            "safe_parse(tuple[tuple[tuple[int, ...], ...], ...], make_shared_tree(0, 2000, 3))",
            "custom",
        ),
    ],
)
def test_refusal(expression, code):
    assert get_first_issue_code(expression) == code


@pytest.mark.parametrize("item", [b"[],", b'{"a":0},'])
@pytest.mark.parametrize("type_name", ["AgentEvent", "AgentRequest", "InvokeRequest", "JsonValue"])
def test_text_that_would_decode_to_gigabytes(type_name, item):
    text = f"b'[' + {item!r} * {60_000_000 // len(item)} + b'0]'"
    assert get_first_issue_code(f"safe_parse_json({type_name}, {text})") == "custom"
