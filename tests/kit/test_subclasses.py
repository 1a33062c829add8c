"""What a subclass inherits, and where an instance of one class may stand for another."""

import copy
import functools
import gc
import weakref
from dataclasses import field
from typing import Annotated

import pytest

import agentproto as ap
from agentproto import invoke
from agentproto.kit import DeclarationError, Length, fault, model, rule

from ..support import get_codes_and_paths

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class Base:
    level: str = "info"
    token: str = field(default="", repr=False)

    @rule
    def _check(self):
        if not self.level:
            yield fault("is empty", "level")

    def maximum(self):
        return 3

    @property
    def label(self):
        return self.level

    @classmethod
    def default_count(cls):
        return "info"


@model
class Holder:
    stored_value: Base


def test_a_model_of_another_class_is_not_converted():
    @model
    class Duplicate:
        level: str
        token: str

    duplicate = Duplicate(level="info", token="")
    with pytest.raises(
        ap.AgentProtocolValidationError, match="expected Base, got the model Duplicate"
    ):
        Holder(stored_value=duplicate)
    assert not ap.safe_parse(Base | Holder, duplicate)
    assert ap.parse(Base, ap.to_dict(duplicate)) == Base()


def test_a_subclass_is_kept_if_it_adds_no_field_and_refused_if_it_does():
    @model
    class Helpful(Base):
        def shout(self):
            return self.level.upper()

    @model
    class Cited(invoke.TextBlock):
        source: str

    holder = Holder(stored_value=Helpful())
    assert holder.stored_value.shout() == "INFO"
    assert ap.to_json(holder) == '{"storedValue":{"level":"info","token":""}}'
    with pytest.raises(ap.AgentProtocolValidationError):
        invoke.InvokeTurn(role="user", content=[Cited(text="a", source="b")])


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ({"level": "error"}, "annotate it"),
        ({"level": property(lambda self: "error")}, "annotate it"),
        ({"size": functools.cached_property(lambda self: 1)}, "use @property"),
    ],
)
def test_what_would_not_work_is_refused_when_declared(body, advice):
    with pytest.raises(DeclarationError, match=advice):
        model(type("Loud", (Base,), body))


def log_calls(method):
    return lambda self: method(self)


@pytest.mark.parametrize("way", ["method", "property", "classmethod", "decorated", "partial"])
def test_super_works(way):
    @model
    class Slow(Base):
        if way == "method":

            def maximum(self):
                return 2 * super().maximum()

        elif way == "property":

            @property
            def label(self):
                return 2 * super().label

        elif way == "classmethod":

            @classmethod
            def default_count(cls):
                return 2 * super().default_count()

        elif way == "partial":
            maximum = functools.partialmethod(lambda self, times: times * super().maximum(), 2)

        else:

            @log_calls
            def maximum(self):
                return 2 * super().maximum()

    assert (Slow().maximum(), Slow().label, Slow.default_count()) != (3, "info", "info")


def test_a_rule_is_not_lost_to_one_of_the_same_name():
    @model
    class Silent(Base):
        @rule
        def _check(self):
            yield from ()

    @model
    class Polite(Base):
        @rule
        def _check(self):
            yield from super()._check()

    for cls in (Silent, Polite):
        assert get_codes_and_paths(ap.safe_parse(cls, {"level": "", "token": ""})) == [
            ("custom", ("level",))
        ]


def test_a_field_that_is_annotated_again_keeps_its_default():
    @model
    class Noted(Base):
        note: str | None = None
        tag: str | None = None

    @model
    class Stricter(Noted):
        level: Annotated[str, Length(1)]
        note: Annotated[str, Length(1)] | None
        tag: str

    assert ap.to_dict(Stricter(tag="t")) == {"level": "info", "token": "", "tag": "t"}
    missing = ap.safe_parse(Stricter, {"level": "a", "token": ""})
    assert get_codes_and_paths(missing) == [("invalid_type", ("tag",))]


def test_options_come_from_every_base():
    snake = model(wire_names="snake_case")(type("Snake", (), {}))
    lenient = model(unknown_keys="drop")(type("Lenient", (), {}))
    both = model(type("Both", (snake, lenient), {"__annotations__": {"a_b": int}}))
    assert ap.parse(both, {"a_b": 1, "new": 2}).a_b == 1


def test_a_secret_stays_one():
    @model
    class Long(Base):
        token: Annotated[str, Length(4)]

    assert "hush" not in repr(copy.copy(Long(token="hush")))


def test_a_model_keeps_only_the_locals_that_it_names():
    def declare_model():
        big = type("Big", (), {})()

        @model
        class Inner:
            pass

        @model
        class Local:
            inner: tuple[Inner, ...]

        return Local, weakref.ref(big)

    local, big = declare_model()
    gc.collect()
    assert big() is None
    assert ap.to_json(local(inner=[{}])) == '{"inner":[{}]}'
