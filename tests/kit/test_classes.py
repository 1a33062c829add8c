"""What `model` makes of a class."""

import dataclasses
import functools
import inspect
import sys
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated
from unittest.mock import ANY

import pytest

import agentproto as ap
from agentproto.kit import Codec, DeclarationError, Extra, Range, fault, model, rule

from .helpers import declare_model, format_issues

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class Job:
    size: Annotated[int, Range(1)]
    name: str = "job"
    tags: Sequence[str] = field(default_factory=tuple)


def test_the_signature():
    parameters = inspect.signature(Job).parameters.values()
    assert [each.default for each in parameters] == [inspect.Parameter.empty, "job", ...]


@pytest.mark.parametrize(("arguments", "name"), [({}, "size"), ({"size": 1, "sise": 1}, "sise")])
def test_a_wrong_call_is_pythons_own_kind_of_error(arguments, name):
    with pytest.raises(TypeError, match=f"keyword.*'{name}'") as caught:
        Job(**arguments)
    assert type(caught.value) is TypeError


def test_a_library_that_fills_a_model_itself_has_it_checked():
    job = object.__new__(Job)
    for name, value in {"size": 0, "name": "", "tags": []}.items():
        object.__setattr__(job, name, value)
    with pytest.raises(ap.AgentProtocolValidationError, match="size"):
        job.__post_init__()


def test_the_other_side_of_a_comparison_has_its_say():
    assert Job(size=1) == ANY and Job(size=1) != 1


def test_a_model_has_no_constructor_of_its_own_and_no_clutter():
    with pytest.raises(DeclarationError, match="__init__"):
        model(type("Own", (), {"__init__": lambda self: None}))
    bare = declare_model("Bare", max_size=int)
    assert bare.__doc__ == "Bare" and "__setstate__" not in vars(bare)
    namespace = {"model": model}
    exec("@model\nclass Top:\n    value: int", namespace)
    assert not hasattr(namespace["Top"], "_kit_scope")


def test_a_subclass_may_give_a_field_a_new_default_or_hide_it():
    @model
    class Night(Job):
        size: int = field(default=2, repr=False)
        name: str = "night"
        tags: Sequence[str] = field(default_factory=lambda: ["late"])

    assert (Night().size, Night().name, Night().tags) == (2, "night", ("late",))
    assert "size" not in repr(Night())


def test_a_plain_base_keeps_its_defaults():
    @dataclasses.dataclass(frozen=True)
    class Base:
        level: int = 1

    assert model(type("Derived", (Base,), {}))().level == 1


def test_none_as_a_default_makes_a_field_optional():
    assert ap.parse(declare_model(size=(int, None)), {}).size is None
    assert ap.parse(declare_model(gone=(None, None)), {}).gone is None


def test_super_in_a_decorated_property_that_calls_itself():
    def add_retries(method):
        def wrapper(self, tries=1):
            return wrapper(self, tries - 1) if tries else method(self)

        return wrapper

    @model
    class Described(Job):
        @property
        @add_retries
        def text(self):
            return super().__repr__()

    assert "size=1" in Described(size=1).text


def test_a_rule_may_be_any_generator_function():
    def check_maximum(maximum, number):
        if number > maximum:
            yield fault("is too large")

    small = rule(functools.partial(check_maximum, 1))
    assert format_issues(Annotated[int, small], 2) == ["$: is too large [custom]"]
    assert type("Owner", (), {"small": small}).small is small


def test_what_is_filled_in():
    calls = []
    rest = Annotated[ap.JsonObject, Extra()], field(default_factory=frozendict)
    fresh = int, field(default_factory=lambda: calls.append(1) or 1)
    kind = declare_model("M", {"defaults": "fill"}, size=(int, 1), fresh=fresh, rest=rest)
    assert ap.parse(kind, {"fresh": 2}).size == 1 and not calls
    assert not ap.safe_parse(kind, {"size": None, "fresh": 2})
    lenient = declare_model("M", {"nulls": "absent"}, size=(int | None, None))
    assert ap.parse(lenient, {"size": 2}).size == 2


def test_a_model_of_another_version_is_written_by_that_version():
    older = dataclasses.make_dataclass("Older", [], frozen=True)
    older._kit_shape = object()
    older._kit_thaw = lambda self: {"a": 1.5}
    assert ap.to_dict(older()) == ap.parse(ap.JsonObject, older()) == {"a": 1.5}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"__slots__": ("size",)}, "Invalid: a model takes no __slots__"),
        ({"name": field(default="")}, "Invalid.name: a field needs an annotation"),
        ({"size": []}, r"Invalid.size: the default is mutable; use field\(default_factory"),
    ],
)
def test_invalid_class_body_names_the_cause(members, message):
    cls = type("Invalid", (), {"__annotations__": {"size": int}, **members})
    with pytest.raises(DeclarationError, match=message):
        model(cls)


def test_field_that_was_never_set_raises_attribute_error():
    class Registered:
        def __init_subclass__(cls):
            """A hook, because of which a subclass stores its fields in the instance dict."""

    @model
    class RegisteredJob(Registered):
        size: int

    for cls in (Job, RegisteredJob):
        with pytest.raises(AttributeError):
            _ = cls.__new__(cls).size


def test_docstring_is_kept():
    assert (
        model(type("Documented", (), {"__doc__": "A unit of work."})).__doc__ == "A unit of work."
    )


def test_repr_omits_none_only_where_it_means_absent():
    reply_class = declare_model("Reply", result=int | None, error=(str | None, None))
    assert repr(reply_class(result=None)) == "Reply(result=None)"


def test_function_may_be_the_default_of_a_field():
    functions = {"unwrap": inspect.unwrap}
    by_name = Codec(str, read=functions.__getitem__, write=lambda function: function.__name__)
    hook_class = declare_model(callback=(Annotated[type(inspect.unwrap), by_name], inspect.unwrap))
    assert ap.to_dict(hook_class()) == {"callback": "unwrap"}


@pytest.mark.parametrize("field_count", [0, 2, 4])
def test_instance_has_the_size_and_the_attributes_of_a_slotted_class(field_count):
    values = dict.fromkeys("abcd"[:field_count], 0)
    instance = declare_model(**dict.fromkeys(values, int))(**values)
    slotted_instance = type("Slotted", (), {"__slots__": tuple(values)})()
    assert sys.getsizeof(instance) == sys.getsizeof(slotted_instance)
    assert [name for name in dir(instance) if not name.startswith("_")] == list(values)


def test_proxy_in_the_attributes_of_a_method_is_not_accessed():
    class UnboundProxy:
        def __getattr__(self, name):
            raise RuntimeError("working outside of the application context")

    @model
    class Traced:
        def run(self): ...

        run.application = UnboundProxy()

    assert type(Traced.run.application) is UnboundProxy


def test_method_from_another_class_keeps_the_scope_of_its_annotations():
    class Shape:
        Size = int

        def get_size(self) -> Size: ...

    @model
    class Square:
        get_size = Shape.get_size

    assert Square.get_size.__annotations__ == {"return": int}
