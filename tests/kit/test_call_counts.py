"""A user's rules and codecs are not called when their result cannot matter."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Literal

import pytest

import agentproto as ap
from agentproto.kit import Codec, Null, model, rule

from .helpers import declare_model, make_wrapper_model

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
Point = declare_model("Point", x=int)
PlanePoint = declare_model("PlanePoint", x=int, y=int)
Ping = declare_model("Ping", method=Literal["ping"])
AnyRequest = declare_model("AnyRequest", method=str)


class RuleRecorder:
    """Has a rule that accepts every value, and records it in `values`."""

    def __init__(self):
        self.values = []
        self.rule = rule(self.record_value)

    def record_value(self, value):
        self.values.append(value)
        yield from ()


@pytest.fixture
def recorder():
    return RuleRecorder()


def test_union_does_not_try_a_member_that_fits_less_closely_than_the_winner(recorder):
    assert ap.parse(int | Annotated[float, recorder.rule], 1) == 1
    assert recorder.values == []


def test_union_does_not_format_the_result_of_its_only_winner():
    class Token:
        def __repr__(self):
            pytest.fail("__repr__ was called")

    token = Token()
    union = Annotated[Token, Codec(str, read=lambda _: token, write=lambda _: "a")] | str
    assert ap.parse(union, "a") is token


@pytest.mark.parametrize("native_types", [(), (date,)])
@pytest.mark.parametrize(
    ("member", "other_member", "wire"),
    [
        pytest.param(int, float, 1, id="scalar"),
        pytest.param(Sequence[int], str, [1], id="only array"),
        pytest.param(ap.JsonValue, Null, [1], id="only null is shared"),
        pytest.param(Ping, AnyRequest, {"method": "ping"}, id="tag"),
        pytest.param(
            declare_model(x=Literal[1, 2]), Mapping[str, int], {"x": 1}, id="more literals"
        ),
        pytest.param(Point, PlanePoint, {"x": 1}, id="fewer keys"),
        pytest.param(PlanePoint, Point, {"x": 1, "y": 2}, id="more keys"),
    ],
)
def test_member_that_no_other_can_replace_is_written_without_parsing(
    recorder, member, other_member, wire, native_types
):
    box = make_wrapper_model(Annotated[member, recorder.rule] | other_member)
    instance = ap.parse(box, {"value": wire})
    recorder.values.clear()
    assert ap.to_dict(instance, native_types=native_types) == {"value": wire}
    assert recorder.values == []


def test_catch_all_with_an_unlisted_tag_is_written_without_parsing(recorder):
    box = make_wrapper_model(Annotated[AnyRequest, recorder.rule] | Ping)
    instance = box(value=AnyRequest(method="other"))
    recorder.values.clear()
    assert ap.to_dict(instance) == {"value": {"method": "other"}}
    assert recorder.values == []


def test_model_is_not_parsed_to_check_a_union_in_one_field(recorder):
    cls = declare_model(size=Annotated[int, recorder.rule], items=Sequence[int] | Sequence[str])
    instance = cls(size=1, items=[2])
    recorder.values.clear()
    assert ap.to_dict(instance) == {"size": 1, "items": [2]}
    assert recorder.values == []


def test_generic_model_without_overlapping_unions_is_written_without_parsing(recorder):
    @model
    class Cell[T]:
        value: T

    instance = make_wrapper_model(Cell[Annotated[int, recorder.rule]])(value=Cell(value=1))
    recorder.values.clear()
    assert ap.to_dict(instance) == {"value": {"value": 1}}
    assert recorder.values == []


@pytest.mark.parametrize(
    ("count", "expected_wire", "expected_numbers"), [(1, {}, []), (2, {"count": "2"}, [2])]
)
def test_omit_defaults_calls_a_codec_only_for_a_written_value(
    count, expected_wire, expected_numbers
):
    written_numbers = []

    def write_number(number):
        written_numbers.append(number)
        return str(number)

    @model(defaults="fill", omit_defaults=True)
    class Counter:
        count: Annotated[int, Codec(str, read=int, write=write_number)] = 1

    instance = Counter(count=count)
    written_numbers.clear()
    assert ap.to_dict(instance) == expected_wire
    assert written_numbers == expected_numbers
