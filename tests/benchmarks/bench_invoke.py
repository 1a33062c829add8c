"""SSE and Invoke, in 4 KB chunks, beside httpx-sse and the anthropic SDK where installed."""

import asyncio
import json
import random
from collections import deque
from contextlib import suppress
from functools import partial
from importlib.util import find_spec

from agentproto import invoke, sse
from agentproto.invoke.bridge import to_v6
from agentproto.kit import parse_json, to_json
from agentproto.streams import TurnWriter

from ..invoke import support as wire
from .harness import make_batch_run, time_interleaved

ASCII_WORDS = ["the", "parser", "reads", "a", "stream", "of", "events", "and", '"quotes"', "end.\n"]
NON_ASCII_WORDS = ["解析器", "读取", "поток", "événements", "😀", "Zürich", "ストリーム"]
# The fields that the SDK requires in message_start, so that every library reads the same bytes.
SDK_MESSAGE_FIELDS = {"model": "m", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
MESSAGE_START = wire.START | {"message": wire.START["message"] | SDK_MESSAGE_FIELDS}


def make_chunks(block, deltas):
    events = [
        MESSAGE_START,
        block,
        *deltas,
        wire.make_block_stop(0),
        wire.make_message_delta(),
        wire.STOP,
    ]
    frames = [sse.encode(to_json(event), event=event["type"]) for event in events]
    return wire.split_chunks(b"".join(frames), 4096)


def make_text_turn(texts):
    return make_chunks(wire.make_text_start(0), [wire.make_text_delta(0, text) for text in texts])


def make_tool_turn(tool_input):
    fragments = wire.split_chunks(json.dumps(tool_input), 20)
    return make_chunks(
        wire.make_tool_start(0), [wire.make_input_delta(0, fragment) for fragment in fragments]
    )


def count_frames(chunks):
    decoder = sse.Decoder()
    return sum(len(decoder.feed(chunk)) for chunk in chunks)


def count_frames_with_httpx_sse(chunks):
    import httpx
    from httpx_sse import EventSource

    response = httpx.Response(200, headers=dict(invoke.STREAM_HEADERS), content=iter(chunks))
    return sum(1 for _ in EventSource(response).iter_sse())


def read_with_sdk(chunks):
    """Read `chunks` with the SDK's decoder and accumulator, without its HTTP client."""
    from anthropic._streaming import SSEDecoder
    from anthropic.lib.streaming._messages import accumulate_event

    message = None
    buffers = {}
    for frame in SSEDecoder().iter_bytes(iter(chunks)):
        event = frame.json()
        message = accumulate_event(event=event, current_snapshot=message, json_bufs=buffers)
    return message


def measure_framing(label, chunks):
    runs = {"agentproto": partial(count_frames, chunks)}
    if find_spec("httpx_sse"):
        runs["httpx-sse"] = partial(count_frames_with_httpx_sse, chunks)
        assert count_frames_with_httpx_sse(chunks) == count_frames(chunks)
    return time_interleaved(f"Framing, {label}", runs, unit="ms", round_count=5)


def measure_reading(label, chunks, read=invoke.read_message, round_count=2):
    runs = {"agentproto": partial(read, chunks)}
    if find_spec("anthropic"):
        runs["anthropic"] = partial(read_with_sdk, chunks)
        sdk_block = read_with_sdk(chunks).content[0].to_dict()
        assert json.loads(to_json(read(chunks).content[0])).items() <= sdk_block.items()
    return time_interleaved(label, runs, unit="ms", round_count=round_count)


def read_anthropic(chunks):
    reader = invoke.AnthropicReader()
    deque(reader.read(chunks), maxlen=0)
    return reader.finish()


def read_async(chunks):
    async def aiter_chunks():
        for chunk in chunks:
            yield chunk

    return asyncio.run(invoke.aread_message(aiter_chunks()))


def write_turn(texts):
    writer = invoke.Writer()
    return [writer.start("m"), *map(writer.text, texts), writer.finish()]


def read_invalid_stream(chunks):
    with suppress(invoke.InvokeStreamError):
        invoke.read_message(chunks)


def measure_without_peer(label, run, *arguments, **options):
    return time_interleaved(label, {"agentproto": partial(run, *arguments)}, **options)


def run_benchmarks(seed):
    choices = random.Random(seed).choices
    texts = [" ".join(choices(ASCII_WORDS, k=3)) for _ in range(5000)]
    text_turn = make_text_turn(texts)
    non_ascii_turn = make_text_turn([" ".join(choices(NON_ASCII_WORDS, k=3)) for _ in range(5000)])
    document = " ".join(choices(ASCII_WORDS, k=50_000))[:190_000]
    tool_turn = make_tool_turn({"path": "notes.md", "content": document})
    table_turn = make_tool_turn(
        {"rows": [{"n": index, "text": texts[index]} for index in range(1000)]}
    )

    yield measure_framing("5,000 frames", text_turn)
    yield measure_framing("5,000 non-ASCII frames", non_ascii_turn)
    long_line_chunks = wire.split_chunks(sse.encode("x" * 10**6), 16)
    yield measure_framing("a 1 MB line in 16-byte chunks", long_line_chunks)
    yield measure_without_peer(
        "SSE encode, a frame", make_batch_run(sse.encode, texts), operation_count=len(texts)
    )

    yield measure_reading("Read 20 text deltas", make_text_turn(texts[:20]), round_count=5)
    yield measure_reading("Read 5,000 text deltas", text_turn)
    yield measure_reading("Read 5,000 non-ASCII text deltas", non_ascii_turn)
    yield measure_reading("Read 5,000 text deltas, async", text_turn, read_async)
    yield measure_without_peer(
        "Read 50,000 text deltas",
        invoke.read_message,
        make_text_turn(texts * 10),
        unit="ms",
        round_count=2,
    )
    yield measure_reading("Read 200 KB of tool input in 20-byte chunks", tool_turn, round_count=1)
    yield measure_reading("Read 1,000 rows of tool input in 20-byte chunks", table_turn)
    yield measure_reading("Anthropic adapter, 5,000 text deltas", text_turn, read_anthropic)
    yield measure_reading(
        "Anthropic adapter, 200 KB of tool input", tool_turn, read_anthropic, round_count=1
    )

    yield measure_without_peer("Write a text delta", write_turn, texts, operation_count=len(texts))
    yield measure_without_peer(
        "Bridge a text delta",
        lambda: list(to_v6(text_turn, TurnWriter("s", "t"))),
        operation_count=5000,
    )
    turns = [
        invoke.InvokeTurn(role="user", content=[invoke.TextBlock(text=text)]) for text in texts[:50]
    ]
    request = invoke.InvokeRequest(message="next", history=turns)
    yield measure_without_peer(
        "Parse a request of 50 turns", parse_json, invoke.InvokeRequest, to_json(request)
    )
    yield measure_without_peer("Write a request of 50 turns", to_json, request)
    yield measure_without_peer(
        "Reject an invalid event",
        make_batch_run(read_invalid_stream, [wire.encode_stream(wire.make_block_stop(-1))] * 100),
        operation_count=100,
    )
    yield measure_without_peer(
        "Reject a 1 GB line", read_invalid_stream, [b"x" * 2**16] * 2**14, unit="ms", round_count=3
    )
