"""The interface and the guarantees that all adapters share."""

import asyncio
import gc
import json
from pathlib import PurePosixPath
from random import Random
from types import MappingProxyType

import pytest

import agentproto as ap
from agentproto import adapters
from agentproto.adapters import ACP, ClaudeCode, Codex, Usage, detect
from agentproto.kit.internal import MAX_TEXT_DEPTH
from agentproto.streams import Transcript

from ..support import EXAMPLES
from .claude_lines import make_permission_request
from .support import (
    LOGS,
    convert_log,
    corrupt_log,
    detect_adapter_class,
    feed_lines,
    fixed_clock,
    get_notices,
    get_opened_requests,
    get_payloads,
    load_messages,
    make_approval_resolution,
    read_turns,
)

for_each_log = pytest.mark.parametrize("name", LOGS)


def read_events(name, log=None):
    return list(detect_adapter_class(LOGS[name])(clock=fixed_clock).read(log or LOGS[name]))


@for_each_log
def test_a_log_is_known_by_its_first_line_and_no_line_misleads(name):
    first, *others = map(detect, LOGS[name].splitlines())
    assert name.startswith(first.name)
    assert set(others) <= {first, None}


def test_other_lines_do_not_tell():
    lines = [*(EXAMPLES / "session.jsonl").read_bytes().splitlines(), "", "[]", "{", '{"type":[]}']
    assert set(map(detect, lines)) == {None}


@for_each_log
def test_every_way_of_reading_gives_the_same_events(name):
    async def chunks():
        for start in range(0, len(LOGS[name]), 7):
            yield LOGS[name][start : start + 7]

    async def read():
        return [event async for event in adapter(clock=fixed_clock).aread(chunks())]

    adapter = detect_adapter_class(LOGS[name])
    expected = read_events(name)
    assert asyncio.run(read()) == expected
    assert convert_log(adapter(clock=fixed_clock), load_messages(name)) == expected
    as_saved = "\ufeff" + LOGS[name].decode().rstrip().replace("\n", "\r\n\r\n")
    assert read_events(name, as_saved) == expected


@for_each_log
def test_a_cut_anywhere_fails_the_turn_or_leaves_it_waiting(name):
    log = LOGS[name]
    whole = Transcript(read_events(name)).turns
    for cut in range(0, len(log), 251):
        read = Transcript(convert_log(detect_adapter_class(log)(), log[:cut].splitlines())).turns
        for turn, untruncated in zip(read, whole, strict=False):
            error = turn.completion and turn.completion.error
            is_truncated = error and error.code == "cut_off"
            # A saved turn looks finished wherever the agent has just said something.
            assert (
                is_truncated
                or turn.waiting_for
                or turn.outcome == untruncated.outcome
                or "saved" in name
            )


@for_each_log
@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_log_gives_a_legal_stream(name, seed):
    random = Random(seed)
    for _ in range(40):
        events = convert_log(detect_adapter_class(LOGS[name])(), corrupt_log(LOGS[name], random))
        for turn in Transcript(events).turns:
            statuses = {item.snapshot.status for item in turn.items.values()}
            assert turn.waiting_for or (turn.outcome and "in_progress" not in statuses)


@for_each_log
def test_noise_is_counted_and_never_copied(name, monkeypatch):
    monkeypatch.setattr(adapters.message_reader, "MAX_LINE_LENGTH", 5000)
    unknown = {"type": "account", "method": "account", "params": {"email": "secret"}}
    noise = ["secret", b"\xff", "[]", '"secret' + "x" * 5000, json.dumps(unknown)]
    first, *rest = LOGS[name].splitlines()
    adapter = detect_adapter_class(LOGS[name])(clock=fixed_clock)
    events = convert_log(adapter, [first, *noise, b"\0" * 40 + rest[0], *rest[1:]])
    warnings = [e for e in events if getattr(e.payload, "code", "") == "unreadable_line"]
    assert [event for event in events if event not in warnings] == read_events(name)
    assert [warning.payload.message.split(".")[0] for warning in warnings] == [
        "Line 2 is not JSON",
        "Line 4 is malformed",
        "Line 5 is too long",
    ]
    assert (adapter.unreadable, adapter.left_out["account"]) == (5, 1)
    assert "secret" not in "".join(map(ap.to_json, events))


def test_the_names_of_unknown_types_are_plain_and_few():
    adapter = Codex()
    convert_log(adapter, [{"type": "\x1b[2J"}, *({"type": f"t{n}"} for n in range(999))])
    assert (len(adapter.left_out), adapter.left_out.total()) == (200, 1000)
    assert all(map(str.isprintable, adapter.left_out))


def test_a_value_of_the_wrong_kind_costs_only_itself():
    adapter = Codex()
    usage = {"input_tokens": "many", "output_tokens": 7}
    events = convert_log(
        adapter, [{"type": "turn.started"}, {"type": "turn.completed", "usage": usage}]
    )
    assert (events[-1].payload.outcome, adapter.usage.output_tokens) == ("completed", 7)
    assert adapter.unreadable == 1


@for_each_log
def test_a_given_session_id_keeps_the_agents_own_as_a_reference(name):
    own = read_events(name)[0].session_id
    events = list(detect_adapter_class(LOGS[name])(session_id="mine").read(LOGS[name]))
    assert {(e.session_id, e.provider_refs.conversation_id) for e in events} == {("mine", own)}


def test_an_answer_from_another_task_wakes_the_reader():
    async def host():
        stream = asyncio.StreamReader()
        adapter = ClaudeCode()
        seen = asyncio.Queue()
        asks = [line for line in LOGS["claude-code-requests"].splitlines(True) if b'"r3"' in line]
        stream.feed_data(asks[0] + asks[0].replace(b"r3", b"r4"))

        async def answer():
            replies = []
            for _ in range(2):
                request = await seen.get()
                await asyncio.sleep(0.01)
                replies.append(
                    json.loads(adapter.answer(make_approval_resolution(request, "approved")))
                )
            stream.feed_eof()
            return [reply["response"]["request_id"] for reply in replies]

        answering = asyncio.create_task(answer())
        async for event in adapter.aread(stream):
            for request in get_opened_requests([event]):
                seen.put_nowait(request)
        return await answering

    assert asyncio.run(asyncio.wait_for(host(), 5)) == ["r3", "r4"]


@pytest.mark.parametrize("adapter", [ACP, ClaudeCode, Codex])
def test_nothing_in_gives_nothing_out(adapter):
    reader = adapter()
    assert (list(reader.read(b"")), reader.usage, reader.model) == ([], Usage(), None)
    stray = {"requestKind": "approval", "requestId": "r", "decision": "approved"}
    with pytest.raises(ap.AgentProtocolValidationError, match="no request that is open"):
        reader.answer(stray)


def test_a_host_names_the_turns():
    events = ClaudeCode(turn_id="job").read(LOGS["claude-code-saved"])
    assert [turn.turn_id for turn in Transcript(events).turns][:2] == ["job", "job_2"]


def test_a_waiting_turn_can_be_abandoned():
    adapter = ClaudeCode()
    for message in load_messages("claude-code-requests"):
        if any(event.type == "request.opened" for event in adapter.feed(message)):
            break
    assert adapter.finish() == []
    *_, last = adapter.abandon()
    assert last.payload.error.code == "cut_off"


def test_a_path_is_not_taken_for_a_log():
    with pytest.raises(TypeError, match="open the file"):
        list(Codex().read(EXAMPLES / "session.jsonl"))


def make_nested_list(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def make_circular_list():
    value = []
    value += [value, value]
    return value


@pytest.mark.parametrize("adapter", [ACP, ClaudeCode, Codex])
@pytest.mark.parametrize(
    "make", [lambda: make_nested_list(200_000), make_circular_list, object, lambda: 10**5000]
)
def test_a_decoded_message_that_is_not_json_is_unreadable(adapter, make):
    reader = adapter()
    assert get_notices(convert_log(reader, [{"extra": make()}]))[0][0] == "unreadable_line"
    assert (reader.unreadable, reader.left_out) == (1, {"not JSON": 1})


def test_a_decoded_message_may_be_any_mapping():
    events = Codex().feed(MappingProxyType({"type": "turn.started", "extra": make_nested_list(50)}))
    assert [event.type for event in events] == ["turn.started"]


def test_a_line_may_be_as_long_as_the_limit(monkeypatch):
    line = '{"type": "turn.started"}'
    monkeypatch.setattr(adapters.message_reader, "MAX_LINE_LENGTH", len(line))
    assert (len(Codex().feed(line)), Codex().feed(line + " ")) == (1, [])


def test_what_waits_for_a_turn_is_bounded(monkeypatch):
    monkeypatch.setattr(adapters.emitter, "MAX_BUFFERED_COUNT", 2)
    adapter = ClaudeCode()
    early = [{"type": "system", "subtype": name} for name in ("api_error", "hook_started")]
    init = {"type": "system", "subtype": "init"}
    events = convert_log(adapter, [*early * 3, init, init])
    assert (len(get_notices(events)), len(get_payloads(events, "progress.updated"))) == (2, 2)
    assert adapter.left_out == {"warning": 1, "progress outside a turn": 1}


def test_a_warning_waits_only_for_the_sessions_id():
    warning = {"type": "error"}
    named = {"type": "thread.started", "thread_id": "t"}
    assert feed_lines(Codex(), warning) == []
    assert feed_lines(Codex(), named, warning)[0].session_id == "t"
    assert feed_lines(Codex(session_id="mine"), warning)[0].session_id == "mine"
    assert convert_log(Codex(), [warning, named])[0].session_id == "t"


@pytest.mark.parametrize(
    ("name", "reference"),
    [("a#1", "a#1"), ("x" * 9000, None), (None, None)],
    ids=["hash", "long", "none"],
)
def test_an_id_that_v6_cannot_use_is_not_the_sessions(name, reference):
    [event] = feed_lines(
        Codex(), {"type": "thread.started", "thread_id": name}, {"type": "turn.started"}
    )
    assert (event.session_id, event.provider_refs and event.provider_refs.conversation_id) == (
        "codex",
        reference,
    )


def test_each_item_has_an_id_of_its_own():
    def call(key):
        return {"type": "assistant", "message": {"content": [{"type": "tool_use", "id": key}]}}

    [turn] = read_turns(ClaudeCode(), map(call, ["item_2", "", "x" * 9000, "own"]))
    assert list(turn.items) == ["item_1", "item_2", "item_3", "own"]


def test_a_given_directory_outranks_the_agents():
    [turn] = Transcript(ClaudeCode(cwd=PurePosixPath("/home/dev")).read(LOGS["claude-code"])).turns
    assert list(turn.items.values())[1].snapshot.details.changes[0].path == "shop/src/cache.py"


def test_cuts_are_counted():
    adapter = Codex()
    feed_lines(
        adapter, {"type": "item.completed", "item": {"type": "web_search", "query": "x" * 2001}}
    )
    assert adapter.cuts == {"query": 1}


@pytest.mark.parametrize("name", [name for name in LOGS if name != "claude-code-saved"])
def test_nothing_of_a_turn_is_kept_after_it(name):
    def measure_size_after(times):
        feed_lines(adapter, *LOGS[name].splitlines() * times)
        seen = set()
        pending = [adapter]
        while pending:
            each = pending.pop()
            if (
                id(each) not in seen
                and not callable(each)
                and not isinstance(each, (str, int, float))
            ):
                seen.add(id(each))
                pending += gc.get_referents(each)
        return len(seen)

    adapter = detect_adapter_class(LOGS[name])()
    assert measure_size_after(2) == measure_size_after(5)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"type": "user", "message": {}}, ClaudeCode),
        ({"type": "user", "sessionId": "s"}, None),
        ({"type": "result", "subtype": "success"}, ClaudeCode),
        ({"type": "system", "sessionId": "s"}, None),
        ({"type": "novel", "parentUuid": None}, ClaudeCode),
        ({"type": "novel", "sessionId": "s"}, None),
        ({"type": "init", "session_id": "s"}, None),
        ({"type": "permission-mode", "sessionId": "s"}, ClaudeCode),
        ({"type": "mode"}, None),
        ({"jsonrpc": "2.0", "method": "initialize", "params": {"protocolVersion": 1}}, ACP),
        ({"jsonrpc": "2.0", "result": {"protocolVersion": "2025-06-18"}}, None),
        ({"jsonrpc": "2.0", "result": {"stopReason": "end_turn"}}, ACP),
        ({"jsonrpc": "2.0", "result": {"stopReason": "endTurn"}}, None),
        ({"jsonrpc": "2.0", "method": "textDocument/hover"}, None),
        ({"type": "turn.novel", "sessionId": "s"}, None),
        ({"sessionId": "s"}, None),
        ({"type": "turn.started", "protocolVersion": 6}, None),
        ({"type": "item.started", "item": {"id": "a"}}, Codex),
        ({"type": "item.started", "item": {"id": "a"}, "protocolVersion": 6}, None),
        ({"method": "session/update"}, ACP),
    ],
)
def test_what_one_line_tells(message, expected):
    assert detect(json.dumps(message)) is expected


@pytest.mark.parametrize("adapter", [ACP, ClaudeCode, Codex])
def test_a_warning_comes_at_the_end_if_the_session_never_got_an_id(adapter):
    assert [code for code, _ in get_notices(convert_log(adapter(), ["[1]"]))] == ["unreadable_line"]


def test_a_value_that_v6_refuses_costs_only_its_line(monkeypatch):
    adapter = Codex()
    monkeypatch.setattr(adapter, "_translate_message", lambda message: ap.parse(int, "x"))
    assert (adapter.feed({}), adapter.left_out) == ([], {"malformed": 1})


def test_finishing_twice_counts_nothing_twice():
    adapter = ClaudeCode()
    convert_log(adapter, [{"type": "system", "subtype": "hook_started"}])
    assert (adapter.finish(), adapter.left_out.total()) == ([], 1)


def test_events_refer_to_the_agents_id_only_if_it_is_not_theirs():
    assert {event.provider_refs for event in read_events("codex")} == {None}
    named = [{"type": "thread.started", "thread_id": name} for name in ("t", None)]
    [event] = feed_lines(Codex(session_id="mine"), *named, {"type": "turn.started"})
    assert event.provider_refs.conversation_id == "t"


def test_a_warning_belongs_to_the_open_turn():
    _, warning = feed_lines(Codex(), {"type": "turn.started"}, {"type": "error"})
    assert warning.turn_id == "turn_1"


def test_an_async_source_needs_no_asyncio():
    async def lines():
        for line in LOGS["claude-code-sub-agent"].splitlines(True):
            yield line

    async def read():
        return [event async for event in ClaudeCode(clock=fixed_clock).aread(lines())]

    with pytest.raises(StopIteration) as stopped:
        read().send(None)
    assert stopped.value.value == read_events("claude-code-sub-agent")


def test_a_source_runs_in_the_readers_task_while_no_request_waits():
    tasks = set()

    async def iterate_lines():
        for line in LOGS["codex"].splitlines(True):
            tasks.add(asyncio.current_task())
            yield line

    async def read_log():
        async for _ in Codex().aread(iterate_lines()):
            tasks.add(asyncio.current_task())

    asyncio.run(read_log())
    assert len(tasks) == 1


def test_a_reader_that_is_closed_while_it_waits_stops_reading():
    async def host():
        stream = asyncio.StreamReader()
        adapter = ClaudeCode()
        [first] = get_opened_requests(
            feed_lines(
                adapter, make_permission_request("A", "a"), make_permission_request("B", "b")
            )
        )
        reader = adapter.aread(stream)
        waiting = asyncio.ensure_future(anext(reader))
        await asyncio.sleep(0)
        adapter.answer(make_approval_resolution(first, "denied"))
        second = adapter.flush()[1].payload.request
        adapter.answer(make_approval_resolution(second, "denied"))
        await waiting
        await reader.aclose()
        await asyncio.sleep(0)
        return len(asyncio.all_tasks())

    assert asyncio.run(host()) == 1


@pytest.mark.parametrize(("extra", "unreadable"), [(0, 0), (1, 1)])
def test_a_decoded_message_may_nest_as_deep_as_a_line(extra, unreadable):
    adapter = Codex()
    message = {"extra": make_nested_list(MAX_TEXT_DEPTH - 2 + extra)}
    feed_lines(adapter, message, json.dumps(message))
    assert adapter.unreadable == 2 * unreadable
