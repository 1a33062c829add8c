"""Class hierarchies: each one works, or raises a `DeclarationError` that names the cause."""

import abc
import copy
import dataclasses
import gc
import inspect
import pickle
from typing import Annotated, ClassVar, Protocol

import pytest

import agentproto as ap
from agentproto.kit import DeclarationError, Range, model

from .helpers import format_issues, parse_with_round_trips

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")


@model
class Owned:
    owner: str


@model
class Versioned:
    revision: Annotated[int, Range(1)] = 1


@model
class Note(Owned, Versioned):
    text: str


def test_diamond_uses_the_override_that_is_first_in_the_mro():
    @model
    class Job:
        retry_count: int = 1
        token: str = ""

    @model
    class Capped(Job):
        retry_count: Annotated[int, Range(0, 3)] = 2
        token: str = dataclasses.field(default="", repr=False)

    @model
    class Queued(Job):
        pass

    for bases in [(Queued, Capped), (Capped, Queued)]:
        nightly_class = model(type("Nightly", bases, {}))
        assert not ap.safe_parse(nightly_class, {"retryCount": 99, "token": ""})
        assert repr(nightly_class(token="secret")) == "Nightly(retry_count=2)"


def test_field_stays_out_of_repr_if_any_base_hides_it():
    @model
    class Visible:
        token: str

    @model
    class Hidden:
        token: str = dataclasses.field(repr=False)

    for bases in [(Visible, Hidden), (Hidden, Visible)]:
        assert repr(model(type("Login", bases, {}))(token="secret")) == "Login()"


def test_two_bases_with_fields_are_combined():
    note = parse_with_round_trips(Note, {"owner": "ci", "revision": 2, "text": "hi"})
    assert dataclasses.asdict(note) == {"revision": 2, "owner": "ci", "text": "hi"}
    assert (note.owner, note.revision, note.text) == ("ci", 2, "hi")
    assert pickle.loads(pickle.dumps(note)) == note
    assert copy.replace(note, revision=3).revision == 3
    assert not ap.safe_parse(Note, {"owner": "ci", "revision": 0, "text": "hi"})
    assert not hasattr(note, "__dict__")


def test_subclass_instance_is_not_written_with_the_layout_of_a_base():
    @model
    class Both(Owned, Versioned):
        pass

    both = Both(owner="ci", revision=7)
    assert ap.to_json(both) == '{"revision":7,"owner":"ci"}'
    assert format_issues(Owned, both)
    assert format_issues(Versioned, both)


def test_annotation_of_an_undecorated_mixin_raises():
    class Visibility:
        private: bool = False

    with pytest.raises(DeclarationError, match=r"Visibility\.private is not a field; decorate"):

        @model
        class Page(Visibility):
            text: str


def test_mixin_may_have_class_variables_and_a_protocol_may_have_members():
    class Routed:
        topic: ClassVar[str] = "pages"

    class HasText(Protocol):
        text: str

    @model
    class Page(Routed, HasText):
        text: str

    assert (Page(text="hi").topic, ap.to_dict(Page(text="hi"))) == ("pages", {"text": "hi"})


def test_annotation_of_a_mixin_may_be_private_or_implemented_by_an_attribute():
    class HasTitle(Protocol):
        title: str
        _cache_key: str

    @model
    class Page(HasTitle):
        text: str

        @property
        def title(self):
            return self.text.title()

    assert Page(text="hi").title == "Hi"


def test_attribute_of_a_mixin_is_the_default_of_a_field():
    class Defaults:
        retry_count = 3

    @model
    class Job(Defaults):
        retry_count: int

    assert Job().retry_count == 3


def test_attribute_without_annotation_cannot_override_a_field():
    with pytest.raises(DeclarationError, match=r"Draft\.revision: annotate it"):

        @model
        class Draft(Versioned):
            revision = 2


def test_class_keyword_reaches_the_hook_of_a_model():
    @model
    class Message:
        def __init_subclass__(cls, *, topic):
            cls.topic = topic

    @model
    class Shipped(Message, topic="orders"):
        order_id: str

    assert Shipped(order_id="o1").topic == "orders"


def test_hook_of_an_undecorated_base_runs_once_with_its_keywords():
    classes_by_topic = {}

    class Registered:
        def __init_subclass__(cls, topic="general"):
            classes_by_topic[topic] = cls

    @model
    class Shipped(Registered, Owned, Versioned, topic="orders"):
        carrier: str = "post"

    assert classes_by_topic == {"orders": Shipped}
    wire = {"revision": 2, "owner": "ci", "carrier": "air"}
    shipped = parse_with_round_trips(Shipped, wire)
    assert (ap.to_dict(shipped), Shipped(owner="ci").carrier) == (wire, "post")
    assert not ap.safe_parse(Shipped, wire | {"revision": 0})
    assert not hasattr(object.__new__(Shipped), "carrier")  # As with an empty slot.
    with pytest.raises(dataclasses.FrozenInstanceError):
        shipped.carrier = "sea"


def test_class_keyword_reaches_a_metaclass():
    class TableMeta(type):
        def __new__(cls, name, bases, namespace, table="default"):
            return super().__new__(cls, name, bases, namespace | {"table": table})

    @model
    class User(metaclass=TableMeta, table="users"):
        name: str

    assert ap.parse(User, {"name": "ci"}).table == "users"


def test_field_read_through_super_is_not_another_field():
    @model
    class Credentials:
        token: str

    @model
    class Named:
        name: str

    @model
    class User(Named, Credentials):
        def get_fields(self):
            return super().name, super().token

    assert User(name="ci", token="secret").get_fields() == ("ci", "secret")
    assert parse_with_round_trips(Named, {"name": "ci"}).name == Named(name="ci").name == "ci"


def test_methods_generated_for_a_dataclass_base_are_not_inherited():
    @dataclasses.dataclass(frozen=True)
    class Account:
        token: str

    @model
    class Login(Account):
        token: str = dataclasses.field(repr=False)
        attempt: int

    assert len({Login(token="secret", attempt=1), Login(token="secret", attempt=2)}) == 2
    assert repr(Login(token="secret", attempt=1)).endswith("Login(attempt=1)")
    assert Login.__match_args__ == ("token",)


@pytest.mark.parametrize(
    ("decorate", "file_name"),
    [
        (dataclasses.dataclass(frozen=True), "module.py"),
        # As under `python -c`. Generated methods have the same file name.
        (model, "<string>"),
        (lambda cls: cls, "<string>"),
    ],
    ids=["dataclass", "model", "undecorated"],
)
def test_custom_method_of_a_base_is_inherited(decorate, file_name):
    get_text = eval(compile("lambda self: 'redacted'", file_name, "eval"))
    base = decorate(type("Base", (), {"__repr__": get_text}))
    assert repr(model(type("Derived", (base,), {}))()) == "redacted"


def test_custom_method_may_be_any_callable():
    label_class = model(type("Label", (), {"__repr__": "redacted".upper}))
    assert repr(label_class()) == "REDACTED"


def test_hash_of_a_mixin_is_inherited_without_its_own_eq():
    class HashedByOwner:
        def __hash__(self):
            return hash(self.owner)

    @model
    class Lock(HashedByOwner):
        owner: str

    assert Lock(owner="ci") == Lock(owner="ci")
    assert hash(Lock(owner="ci")) == hash("ci")


class CustomMeta(abc.ABCMeta):
    """A metaclass, because of which `model` changes a class instead of creating it again."""


@pytest.mark.parametrize("metaclass", [abc.ABCMeta, CustomMeta])
def test_field_implements_an_abstract_property_and_abstract_model_is_not_parsed(metaclass):
    @model
    class Shape(metaclass=metaclass):
        @property
        @abc.abstractmethod
        def name(self): ...

    @model
    class Square(Shape):
        name: str
        register: int  # Also a method of the metaclass.

    assert ap.parse(Square, {"name": "a", "register": 1}).name == "a"
    with pytest.raises(DeclarationError, match="Shape is abstract"):
        ap.parse(Shape, {})


@pytest.mark.parametrize("base", [Exception, dict])
def test_built_in_base_raises(base):
    with pytest.raises(DeclarationError, match=f"cannot inherit from {base.__name__}"):
        model(type("Failure", (base,), {}))


def test_undecorated_class_does_not_remain_a_subclass():
    @model
    class Base:
        def describe(self):
            return "base"

    @model
    class Derived(Base):
        name: str

        def describe(self):
            return f"{super().describe()}, {self.name}"

    gc.collect()
    assert Base.__subclasses__() == [Derived]
    assert Derived(name="derived").describe() == "base, derived"


def test_positional_argument_error_names_the_model_on_every_call():
    for _ in range(300):
        with pytest.raises(TypeError, match=r"^Owned\(\) takes only keyword arguments"):
            Owned("ci")


def test_declaration_error_is_the_same_on_every_call():
    namespace = {"__name__": __name__, "Annotated": Annotated, "Range": Range, "model": model}
    exec(  # The model `Range` shadows the marker before the alias is evaluated.
        "type LineNumber = Annotated[int, Range(0, 9)]\n"
        "@model\nclass Position:\n    line: LineNumber\n"
        "@model\nclass Range:\n    start: Position\n",
        namespace,
    )
    messages = set()
    for _ in range(300):
        with pytest.raises(DeclarationError) as caught:
            ap.parse(namespace["Position"], {"line": 1})
        messages.add(str(caught.value))
    assert messages == {"Position.line: Range() takes only keyword arguments, but got 2 positional"}


def test_an_inherited_field_follows_the_options_of_each_subclass():
    @model
    class Base:
        full_name: str

    @model(wire_names="kebab-case")
    class Kebab(Base):
        pass

    @model
    class Camel(Base):
        pass

    assert ap.to_dict(Camel(full_name="a")) == {"fullName": "a"}
    assert ap.to_dict(Kebab(full_name="a")) == {"full-name": "a"}
    assert Camel._kit_validator.fields == Base._kit_validator.fields


@model
class Box[T]:
    value: T


@model
class Labeled[T](Box[T]):
    label: str


@model
class IntegerBox(Box[int]):
    pass


@pytest.mark.parametrize("bases", [(Labeled, IntegerBox), (IntegerBox, Labeled)])
def test_a_bare_generic_base_does_not_hide_the_type_argument_of_another(bases):
    both_class = model(type("Both", bases, {}))
    assert both_class(label="a", value=1).value == 1
    assert ap.safe_parse(both_class, {"label": "a", "value": "1"}).issues[0].path == ("value",)


def test_a_bare_generic_base_does_not_hide_the_bound_of_a_type_parameter():
    @model
    class Sealed[T](Box[T]):
        pass

    @model
    class Both[T](Sealed[T], Labeled):
        pass

    @model
    class Counter[N: int](Both[N]):
        pass

    assert Counter(label="a", value=1).value == 1
    assert ap.safe_parse(Counter, {"label": "a", "value": "1"}).issues[0].path == ("value",)


def test_a_bare_generic_base_does_not_hide_the_bound_of_the_class_itself():
    @model
    class Sealed[T](Box[T]):
        pass

    @model
    class BoundFirst[N: int](Sealed[N], Labeled):
        pass

    @model
    class BoundLast[N: int](Labeled, Sealed[N]):
        pass

    for cls in (BoundFirst, BoundLast):
        assert cls(label="a", value=1).value == 1
        assert ap.safe_parse(cls, {"label": "a", "value": "1"}).issues[0].path == ("value",)


def test_mutable_dataclass_base_is_rejected():
    @dataclasses.dataclass
    class Mutable:
        size: int

    with pytest.raises(DeclarationError, match="Mutable"):

        @model
        class Derived(Mutable):
            name: str


def test_base_with_its_own_slots_keeps_all_fields():
    @dataclasses.dataclass(frozen=True, slots=True, kw_only=True)
    class Slotted:
        size: int

    @model
    class Derived(Slotted):
        name: str

    derived = ap.parse(Derived, {"size": 1, "name": "a"})
    assert (derived.size, derived.name) == (1, "a")
    assert not hasattr(derived, "__dict__")
    assert inspect.ismemberdescriptor(Slotted.size)


def test_single_inheritance_leaves_the_slots_of_the_base():
    @model
    class Base:
        size: int

    @model
    class Derived(Base):
        name: str

    assert inspect.ismemberdescriptor(Base.size)
