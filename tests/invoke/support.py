"""Builders and Hypothesis strategies for Invoke's wire events and streams."""

import asyncio
import json

import pytest
from hypothesis import strategies as st

from agentproto.invoke import InvokeStreamError, read_message

START = {"type": "message_start", "message": {"id": "m1", "role": "assistant"}}
STOP = {"type": "message_stop"}
PING = {"type": "ping"}
ERROR = {"type": "error", "error": {"code": "rate_limited", "message": "slow", "retryAfterMs": 5}}


def make_block_start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def make_text_start(index, initial_text=""):
    return make_block_start(index, type="text", text=initial_text)


def make_tool_start(index, id="call", name="look", input=None):
    return make_block_start(index, type="tool_use", id=id, name=name, input=input or {})


def make_result_start(index, id="call", content="ok", **fields):
    return make_block_start(index, type="tool_result", tool_use_id=id, content=content, **fields)


def make_delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


def make_text_delta(index, chunk):
    return make_delta(index, type="text_delta", text=chunk)


def make_input_delta(index, chunk):
    return make_delta(index, type="input_json_delta", partial_json=chunk)


def make_block_stop(index):
    return {"type": "content_block_stop", "index": index}


def make_message_delta(reason="end_turn", usage=None, **fields):
    usage = usage or {"input_tokens": 3, "output_tokens": 4}
    return {"type": "message_delta", "delta": {"stop_reason": reason, **fields}, "usage": usage}


def encode_stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def split_chunks(data, size):
    return [data[offset : offset + size] for offset in range(0, len(data), size)]


def read_error(chunks):
    with pytest.raises(InvokeStreamError) as caught:
        read_message(chunks)
    return caught.value


async def aiter_chunks(chunks):
    for chunk in chunks:
        await asyncio.sleep(0)
        yield chunk


def collect_async(events):
    async def run():
        return [event async for event in events]

    return asyncio.run(run())


def yield_then_disconnect(data):
    yield data
    raise ConnectionResetError


texts = st.text(' a\n\r"\\\0é😀\ud83d\u2028', max_size=6) | st.just("😀" * 2500)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
json_objects = st.dictionaries(texts, json_values, max_size=3)
_ids = st.sampled_from(["a", "b", "block_0", "block_1", "", " a"])


@st.composite
def valid_turns(draw):
    """Draw the events of a finished turn, with its blocks interleaved."""
    blocks = []
    block_types = st.sampled_from(["text", "tool_use", "tool_result"])
    for index, block_type in enumerate(draw(st.lists(block_types, max_size=4))):
        if block_type == "text":
            events = [make_text_start(index, draw(texts))]
            events += [make_text_delta(index, chunk) for chunk in draw(st.lists(texts, max_size=3))]
        elif block_type == "tool_use":
            events = [make_tool_start(index, draw(_ids), draw(texts))]
            input_json = json.dumps(draw(json_objects))
            events += [
                make_input_delta(index, chunk)
                for chunk in split_chunks(input_json, len(input_json) // 3 + 1)
            ]
        else:
            events = [make_result_start(index, draw(_ids), draw(json_values))]
        blocks.append([*events, make_block_stop(index)])
    turn = [START]
    started_count = 0
    while ready := [index for index, rest in enumerate(blocks[: started_count + 1]) if rest]:
        index = draw(st.sampled_from(ready))
        started_count = max(started_count, index + 1)
        turn.append(blocks[index].pop(0))
    reason = draw(st.sampled_from(["end_turn", "max_tokens", "tool_use", "error"]))
    return [*turn, make_message_delta(reason), STOP]


@st.composite
def mutated_turns(draw):
    """Draw a valid turn with up to two events deleted, repeated or replaced."""
    turn = draw(valid_turns())
    for _ in range(draw(st.integers(0, 2))):
        index = draw(st.integers(0, len(turn)))
        others = st.sampled_from([*turn, ERROR, PING]) | json_values
        turn[index : index + draw(st.integers(0, 1))] = draw(st.lists(others, max_size=1))
    return turn
