import json

from agentproto.streams import Transcript, read_log

from ..benchmarks.v6_session import generate_session
from ..support import EXAMPLES, load_cases, make_delta_event, make_event

END = make_event("turn.completed", {"outcome": "completed"})
WARNING = make_event("runtime.warning", {"code": "slow", "message": "Busy"}, turnId=...)


def test_the_example_session():
    [turn] = Transcript(
        line.data for line in read_log((EXAMPLES / "session.jsonl").read_bytes())
    ).turns
    assert turn.items["item_4"].text() == "The key ignored the locale. It is fixed, with a test 🎉"
    assert turn.items["item_2"].snapshot.status == "failed"
    assert [step.status for step in turn.plan.steps] == ["completed", "completed"]
    assert (turn.diff.file_count, turn.requests[0].request_id, turn.outcome) == (
        2,
        "req_1",
        "completed",
    )


def test_a_pair_split_over_deltas_of_an_item_never_started():
    transcript = Transcript([make_event(), make_delta_event("a\ud83c")])
    item = transcript.turns[0].items["i1"]
    assert (item.snapshot, item.text()) == (None, "a\ud83c")
    transcript.add(make_delta_event("\udf89"))
    assert item.texts == {"assistant_text": "a🎉"}
    assert transcript.turns[0].outcome is None


def test_sessions_interleave_and_turn_ids_come_again():
    other = {"sessionId": "s2"}
    log = [
        make_event(),
        make_event(**other),
        make_delta_event("a"),
        make_delta_event("b", **other),
        END,
        make_event(),
        make_delta_event("c"),
    ]
    turns = Transcript(log).turns
    assert [(t.session_id, t.items["i1"].text()) for t in turns] == [
        ("s1", "a"),
        ("s2", "b"),
        ("s1", "c"),
    ]


def test_an_event_with_no_turn_id_joins_the_open_turn():
    transcript = Transcript([WARNING, make_event(), WARNING, END, WARNING])
    assert len(transcript.turns[0].diagnostics) == 1
    assert len(transcript.outside_turns["s1"]) == 2


def test_no_text_is_lost_from_any_log_legal_or_not():
    for log in [
        list(generate_session(3, 2000)),
        *(case["events"] for case in load_cases("v6-streams.jsonl")),
    ]:
        sent_length = sum(len(wire_event["payload"].get("delta", "")) for wire_event in log)
        items = [item for turn in Transcript(log).turns for item in turn.items.values()]
        assert sum(len(text) for item in items for text in item.texts.values()) == sent_length


def test_reading_from_another_thread_loses_no_delta(monkeypatch):
    transcript = Transcript([make_event(), make_delta_event("a")])
    item = transcript.turns[0].items["i1"]

    def add_delta_during_read(text):
        transcript.add(make_delta_event("b"))
        return text

    with monkeypatch.context() as patch:
        patch.setattr("agentproto.streams.transcript.join_surrogates", add_delta_during_read)
        assert item.text() == "a"
    assert item.text() == "ab"


def test_the_answer_leaves_out_what_was_taken_back():
    def make_delta(item_id, text, kind="assistant_text"):
        return make_event("content.delta", {"itemId": item_id, "streamKind": kind, "delta": text})

    retracted_item = {"itemId": "b", "itemKind": "assistant_message", "status": "canceled"}
    log = [
        make_delta("a", "One."),
        make_delta("b", "No."),
        make_delta("c", "Hm.", "reasoning_text"),
        make_delta("d", "Two."),
    ]
    [turn] = Transcript([*log, make_event("item.completed", retracted_item)]).turns
    assert (turn.answer, turn.outcome) == ("One.\n\nTwo.", None)
    assert turn.entries == list(turn.items.values())


def test_the_results_of_reading_a_log_keep_its_bad_lines():
    transcript = Transcript(read_log(f"{json.dumps(make_event())}\nnot JSON\n"))
    assert (len(transcript.turns), len(transcript.bad_lines)) == (1, 1)


def test_only_a_start_after_its_end_makes_a_turn_anew():
    [turn] = Transcript([make_event(), make_event(), END, make_delta_event("Late")]).turns
    assert turn.answer == "Late"


def test_an_artifact_outside_any_turn():
    artifact = {"artifactId": "a", "kind": "plan", "displayName": "Plan"}
    transcript = Transcript([make_event("artifact.referenced", {"artifact": artifact}, turnId=...)])
    assert [entry.artifact_id for entry in transcript.outside_turns["s1"]] == ["a"]
