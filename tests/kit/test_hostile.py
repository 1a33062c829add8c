"""Inputs that have crashed, fooled or leaked through other validators."""

import copy
import dataclasses
import enum
import pickle
import traceback
from collections import OrderedDict, defaultdict
from unittest.mock import MagicMock

import pytest

import agentproto as ap
from agentproto.kit.screen import MAX_DEPTH

from ..support import get_codes_and_paths, make_delta_event, make_event, run_python

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


def make_diff_event(count):
    return make_event("turn.diff.updated", {"summary": "", "fileCount": count, "byteSize": 0})


def make_nested_value(depth, wrap=lambda inner: [inner]):
    value = 0
    for _ in range(depth):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    ("count", "code"),
    [
        (True, "invalid_type"),
        ("1", "invalid_type"),
        (1.5, "invalid_type"),
        (float("nan"), "invalid_type"),
        (float("inf"), "not_finite"),
        pytest.param(10**5000, "not_finite", id="5000 digits"),
        (2**53, "too_big"),
        (1e21, "too_big"),
        (-1, "too_small"),
    ],
)
def test_what_is_no_count(count, code):
    assert get_codes_and_paths(ap.safe_parse_agent_event(make_diff_event(count))) == [
        (code, ("payload", "fileCount"))
    ]


def test_whole_floats_are_integers():
    parsed = ap.parse_agent_event(make_diff_event(3.0) | {"protocolVersion": 6.0})
    assert (type(parsed.protocol_version), type(parsed.payload.file_count)) == (int, int)


def test_one_is_not_true():
    details = {"actionSummary": "x", "truncated": 1}
    result = ap.safe_parse(ap.AgentBrowserActionDetails, details)
    assert get_codes_and_paths(result) == [("invalid_literal", ("truncated",))]


def test_null_is_not_absent():
    result = ap.safe_parse_agent_event(make_event(payload={"message": None}))
    assert get_codes_and_paths(result) == [("invalid_type", ("payload", "message"))]


@pytest.mark.parametrize(
    "tag", [[], {}, ["turn.started"], None, 1, make_nested_value(100_000, lambda x: (x,))], ids=type
)
def test_a_tag_of_any_type(tag):
    result = ap.safe_parse_agent_event(make_event(type=tag))
    assert get_codes_and_paths(result) == [("invalid_union_discriminator", ("type",))]


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ('{"a": NaN}', "line 1, column 7"),
        ('["N\\"I\\\\",\n Infinity]', "line 2, column 2"),
        ('{"a": 1,\n"b" 2}', "line 2, column 5"),
        ("", "line 1, column 1"),
        ("1 2", "line 1, column 3"),
        (b'"\xe9"', "not UTF-8 at byte 2"),
        ("[]".encode("utf-16"), "not UTF-8"),
    ],
)
def test_broken_text_says_where(text, location):
    [issue] = ap.safe_parse_json(ap.JsonValue, text).issues
    assert issue.code == "invalid_json"
    assert location in issue.message


@pytest.mark.parametrize("text", ["\ufeff[1]", b"\xef\xbb\xbf [1]\r\n", bytearray(b"\n[1]")])
def test_text_as_people_save_it(text):
    assert ap.parse_json(ap.JsonValue, text) == (1,)


def test_a_number_of_5000_digits_in_text():
    assert get_codes_and_paths(ap.safe_parse_json(ap.AgentJsonValue, f"[{'9' * 5000}]")) == [
        ("not_finite", (0,))
    ]


@pytest.mark.parametrize("kind", [ap.AgentEvent, ap.AgentJsonValue, ap.JsonValue])
def test_100000_nested_brackets(kind):
    assert not ap.safe_parse_json(kind, "[" * 100_000 + "]" * 100_000).success
    assert not ap.safe_parse_json(kind, '{"a":' * 100_000).success
    assert not ap.safe_parse(kind, make_nested_value(100_000)).success


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {"k": inner}])
def test_the_deepest_value_is_usable(wrap):
    value = ap.parse(ap.JsonValue, make_nested_value(MAX_DEPTH, wrap))
    assert ap.parse_json(ap.JsonValue, ap.to_json(value)) == value == copy.deepcopy(value)
    assert hash(pickle.loads(pickle.dumps(value))) == hash(value)
    assert ap.to_dict(value) == make_nested_value(MAX_DEPTH, wrap)
    assert repr(value)
    assert not ap.safe_parse(ap.JsonValue, wrap(value)).success
    assert not ap.safe_parse_json(ap.JsonValue, f"[{ap.to_json(value)}]").success


def test_a_value_that_contains_itself():
    loop = {}
    loop["again"] = [loop]
    [issue] = ap.safe_parse_agent_json_value(loop).issues
    assert "contains itself" in issue.message
    with pytest.raises(TypeError):
        ap.agent_protocol_serialized_json_bytes(loop)


def test_lone_surrogates_in_values_and_keys():
    value = ap.parse_agent_json_value({"\ud800": "\udc00x"})
    assert ap.to_json(value) == '{"\\ud800":"\\udc00x"}'
    [issue] = ap.safe_parse_agent_event(make_event(**{"\ud800": 1})).issues
    assert str(issue).isascii()


def test_two_halves_of_a_pair_are_written_as_javascript_sees_them():
    assert ap.to_json("\ud83c" + "\udf89") == '"🎉"'
    assert ap.compare_strings_by_unicode_code_point("\ud83c" + "\udf89", "\uffff") > 0


SECRET = "hunter2" * 2


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: ap.parse_agent_event(make_event(type=SECRET)),
        lambda: ap.parse_agent_event(
            make_event(sessionId=f" {SECRET}", occurredAt=SECRET, x=SECRET)
        ),
        lambda: ap.parse_json(ap.AgentEvent, f'{{"token": "{SECRET}",}}'),
        lambda: ap.parse_json(ap.AgentEvent, SECRET.encode() + b"\xff"),
        lambda: ap.AgentError(code="x", message=f"{SECRET} ", retryable=SECRET),
        lambda: ap.to_json([SECRET.encode()]),
    ],
)
def test_errors_hold_no_value(attempt):
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        attempt()
    error = caught.value
    assert error.__context__ is None and error.__cause__ is None
    assert SECRET not in "".join([repr(error), *traceback.format_exception(error)])
    assert SECRET.encode() not in pickle.dumps(error)


def test_the_error_is_a_value():
    with pytest.raises(ValueError) as caught:
        ap.parse_agent_session_id("")
    error = caught.value
    assert isinstance(error, TypeError)
    assert len({error, copy.copy(error), pickle.loads(pickle.dumps(error))}) == 1
    assert str(error) == "$: expected at least 1 character [too_small]"
    match error:
        case ap.AgentProtocolValidationError([ap.ValidationIssue(code, path)]):
            matched = code, path
    assert matched == ("too_small", ())


def test_models_with_free_form_json_are_values():
    source = {"tags": ["a", {"b": None}]}
    model = ap.AgentSessionConfiguration(revision="r", values=source)
    copies = [copy.copy(model), copy.deepcopy(model)]
    copies += [pickle.loads(pickle.dumps(model, protocol)) for protocol in range(2, 6)]
    assert len({model, *copies}) == 1
    source["tags"][1]["b"] = 1
    ap.to_dict(model)["values"]["tags"].clear()
    assert model.values == {"tags": ("a", {"b": None})}
    with pytest.raises(TypeError):
        model.values["tags"] = 1


def test_parsers_pickle():
    for parser in (ap.parse_agent_event, ap.safe_parse_agent_event):
        assert pickle.loads(pickle.dumps(parser)) is parser


def test_replace_and_assignment_cannot_make_a_model_invalid():
    parsed = ap.parse_agent_event(make_delta_event())
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        dataclasses.replace(parsed, turn_id=" t")
    assert caught.value.issues == ap.safe_parse_agent_event(make_delta_event(turnId=" t")).issues
    for name in ("turn_id", "other"):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(parsed, name, "")
    assert type(parsed) is ap.AgentContentDeltaEvent and not hasattr(parsed, "__dict__")


def test_subclasses_are_taken_as_their_plain_values():
    class Kind(enum.StrEnum):
        STARTED = "turn.started"

    class Version(enum.IntEnum):
        SIX = 6

    source = OrderedDict(
        make_event(Kind.STARTED, sessionId=Kind.STARTED, protocolVersion=Version.SIX)
    )
    parsed = ap.parse_agent_event(source)
    assert parsed == ap.parse_agent_event(make_event(sessionId="turn.started"))
    assert type(parsed.session_id) is str


def test_a_defaultdict_gains_no_keys():
    source = defaultdict(str)
    assert not ap.safe_parse_agent_event(source).success
    assert source == {}


class Unreadable(dict):
    def items(self):
        raise KeyError


@pytest.mark.parametrize(
    "value",
    [MagicMock(spec=str), Unreadable(), ap.AgentError, {1: 2}, {1}, b"x", iter([])],
    ids=type,
)
def test_what_is_not_json(value):
    for kind in (ap.JsonValue, ap.AgentEvent, ap.AgentSessionId):
        assert not ap.safe_parse(kind, value).success
        assert not ap.safe_parse_json(kind, value).success


@pytest.mark.parametrize("write", [ap.to_json, ap.to_dict])
def test_a_class_is_not_a_value(write):
    with pytest.raises(ap.AgentProtocolValidationError):
        write(ap.AgentError)


@pytest.mark.parametrize("with_and_without_speedups", ["plain"], indirect=True)
def test_16_threads_parse_their_first_event_at_once():
    script = f"""
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import agentproto

sys.setswitchinterval(1e-6)
barrier = threading.Barrier(16)

def first(n):
    barrier.wait()
    if n % 2:
        agentproto.safe_parse(agentproto.invoke.InvokeEvent, {{}})
    event = agentproto.parse_agent_event({make_delta_event()!r})
    return event, agentproto.to_json(event)

print(len(set(ThreadPoolExecutor(16).map(first, range(16)))))
"""
    assert run_python("-c", script, timeout=120).stdout == "1\n"


def test_a_stack_too_small_for_the_text_gives_an_issue():
    script = """
import threading, agentproto as ap
text = '{"a":' * 512 + "0" + "}" * 512
ap.safe_parse_json(ap.JsonValue, text)
threading.stack_size(96 * 1024)
run = lambda: print(ap.safe_parse_json(ap.JsonValue, text).issues[0].code)
threading.Thread(target=run).start()
"""
    assert run_python("-c", script).stdout == "custom\n"
