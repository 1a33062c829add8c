import contextlib
import json
import pickle
from datetime import UTC, datetime
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agentproto as ap
from agentproto.kit.internal import count_utf16_units, join_surrogates
from agentproto.streams import (
    StreamOrderError,
    Transcript,
    TurnWriter,
    check_stream,
    chunk_agent_canonical_text,
)

from ..strategies import SPECIAL_CHARACTERS
from ..support import EXAMPLES

CAPABILITIES = json.loads((EXAMPLES / "capabilities.json").read_bytes())
FINAL_DIFF = CAPABILITIES | {"output": CAPABILITIES["output"] | {"fileChanges": "final_diff"}}
character_runs = st.tuples(
    st.sampled_from([*SPECIAL_CHARACTERS, "\udc00"]), st.sampled_from([1, 2, 1999, 3999, 4000])
)
long_texts = st.lists(character_runs, max_size=4).map(
    lambda runs: "".join(char * count for char, count in runs)
)
writer_calls = st.one_of(
    st.tuples(st.sampled_from(["start", "resume", "complete", "diff"]), st.none()),
    st.tuples(st.just("text"), long_texts),
    st.tuples(st.sampled_from(["ask", "open"]), st.sampled_from(["r1", "r2"])),
)


def call_writer(writer, name, argument):
    if name == "text":
        return writer.text("i", argument)
    if name == "ask":
        return writer.ask_approval(argument, "May I?", title="Go")
    if name == "open":
        subject = ap.AgentActionApprovalSubject(kind="tool", title="Go")
        request = ap.AgentApprovalRequest(request_id=argument, prompt="May I?", subject=subject)
        return writer.emit(ap.AgentRequestOpenedPayload(request=request))
    if name == "diff":
        return writer.emit(ap.AgentDiffUpdatedPayload(summary="", file_count=0, byte_size=0))
    return getattr(writer, name)()


@given(st.lists(writer_calls, max_size=12), st.sampled_from([None, CAPABILITIES, FINAL_DIFF]))
def test_what_the_writer_lets_through_is_legal_and_reads_back(script, capabilities):
    writer = TurnWriter("s", "t", capabilities=capabilities)
    log = writer.start()
    written_text = ""
    for name, argument in script:
        with contextlib.suppress(StreamOrderError):
            log += call_writer(writer, name, argument)
            written_text += argument if name == "text" else ""
    with contextlib.suppress(StreamOrderError):
        log += writer.complete("canceled")
    wire = [json.loads(ap.to_json(event).encode()) for event in log]
    assert check_stream(wire, capabilities) is None
    transcript_text = "".join(
        item.text() for turn in Transcript(wire).turns for item in turn.items.values()
    )
    assert join_surrogates(transcript_text) == join_surrogates(written_text)


@given(long_texts)
def test_chunks_are_greedy_and_keep_pairs_whole(text):
    chunks = chunk_agent_canonical_text(text)
    assert "".join(chunks) == text
    assert "".join(map(join_surrogates, chunks)) == join_surrogates(text)
    assert all(0 < count_utf16_units(chunk) <= 4000 for chunk in chunks)
    for chunk, next_chunk in pairwise(chunks):
        assert count_utf16_units(chunk + join_surrogates(next_chunk)[0]) > 4000


def test_session_turn_and_time_are_filled_in():
    refs = ap.AgentProviderRefs(turn_id="run")
    noon = datetime(2026, 8, 3, 12, tzinfo=UTC)
    [event] = TurnWriter("s", "t", provider_refs=refs, clock=lambda: noon).start()
    assert (event.session_id, event.turn_id, event.provider_refs) == ("s", "t", refs)
    assert event.occurred_at == "2026-08-03T12:00:00.000Z"


def test_whole_items():
    writer = TurnWriter("s", "t")
    log = writer.start() + writer.command("make", "oops", exit_code=2) + writer.message("Sorry")
    log += writer.file_changes({"b": "created", "a": "deleted"}) + writer.fail("broke", "It broke")
    [turn] = Transcript(log).turns
    assert [(item.snapshot.status, item.texts) for item in turn.items.values()] == [
        ("failed", {"command_output": "oops"}),
        ("completed", {"assistant_text": "Sorry"}),
        ("completed", {}),
    ]
    assert turn.completion.error.code == "broke"


def test_messy_data_is_made_to_fit_and_no_change_is_lost():
    max_length_id = "\ud800" * 256
    refs = ap.AgentProviderRefs(**dict.fromkeys(ap.AgentProviderRefs.__slots__, max_length_id * 2))
    writer = TurnWriter(max_length_id, max_length_id, provider_refs=refs)
    paths = {
        f"{n}{max_length_id * (n % 2)}{max_length_id[:240] * (n > 200)}": "created"
        for n in range(300)
    }
    log = writer.start() + writer.command("🎉" * 1500 + "\n") + writer.file_changes({})
    log += writer.file_changes(paths, item_id=max_length_id) + writer.fail("timeout", "\n")
    [turn] = Transcript(log).turns
    command, *edits = [item.snapshot.details for item in turn.items.values()]
    assert (command.command_summary, command.truncated) == ("🎉" * 999 + "…", True)
    assert [change.path for edit in edits for change in edit.changes] == sorted(paths)
    assert turn.completion.error.message == "timeout"


def test_request_ids_carry_over_to_the_next_turn():
    first = TurnWriter("s", "t1")
    first.start()
    first.ask_approval("r", "May I?", title="Go")
    first.complete()
    second = first.next_turn("t2")
    second.start()
    with pytest.raises(StreamOrderError) as caught:
        second.ask_approval("r", "May I?", title="Go")
    assert pickle.loads(pickle.dumps(caught.value)).rule == "request-id-reused"
    assert second.complete()[0].turn_id == "t2"
