"""The `model` decorator, and the methods that it gives a class."""

import dataclasses
import re
import sys
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from types import get_original_bases
from typing import Any, Final, Generic, Literal, dataclass_transform, get_args, overload
lazy import inspect

from .annotations import cache_annotations
from .api import install_serializers
from .builder import build_model_validator, get_model_validator
from .classes import create_dataclass
from .inheritance import collect_fields
from .issues import DeclarationError, run_validation
from .markers import Marker
from .validators.models import ModelOptions
from .values import MISSING, JsonValue
from .warmup import install_operation

_PYDANTIC_HOOK_NAME: Final = "__get_pydantic_core_schema__"


@overload
def model[T](cls: type[T], /) -> type[T]: ...
@overload
def model[T](
    *,
    unknown_keys: Literal["refuse", "drop", "drop_any"] = ...,
    wire_names: Literal["camelCase", "snake_case", "kebab-case"] = ...,
    nulls: Literal["refuse", "absent"] = ...,
    defaults: Literal["refuse", "fill"] = ...,
    omit_defaults: bool = ...,
    max_bytes: int | None = ...,
) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(
    kw_only_default=True, frozen_default=True, field_specifiers=(dataclasses.field,)
)
def model(cls: Any = None, /, **options: Any) -> Any:
    """Make `cls` a frozen, slotted, keyword-only dataclass whose constructor validates.

    A field whose default is `None` is optional. Any other default serves the constructor only.
    A subclass inherits fields, rules and these options:

    unknown_keys="drop"      Ignore undeclared keys instead of rejecting them, except a field's key
                             in another naming style. "drop_any" ignores that too.
    wire_names="snake_case"  Use attribute names on the wire, instead of camelCase. Or use
                             "kebab-case".
    nulls="absent"           Parse a `null` as absent, in a field that may be absent.
    defaults="fill"          Give an absent field its default.
    omit_defaults=True       With defaults="fill", do not write a field that has its default.
    max_bytes=N              Limit the size of the canonical text.
    """
    caller = sys._getframe(1)
    local_names = {} if caller.f_locals is caller.f_globals else dict(caller.f_locals)
    decorate = partial(_create_model, options=options, local_names=local_names)
    return decorate if cls is None else decorate(cls)


def _create_model(cls: Any, *, options: dict[str, Any], local_names: dict[str, object]) -> Any:
    for name, value in options.items():
        _check_option(cls, name, value)
    if "__init__" in vars(cls) or getattr(cls, "__post_init__", _post_init) is not _post_init:
        raise DeclarationError(
            f"{cls.__qualname__}: a model takes no @dataclass, __init__ or __post_init__; "
            "put checks in a @rule"
        )
    cls._kit_own_options = options
    cls._kit_options = _merge_options(cls)
    if cls._kit_options.omit_defaults and cls._kit_options.defaults != "fill":
        raise DeclarationError(f'{cls.__qualname__}: omit_defaults=True needs defaults="fill"')
    fields = collect_fields(cls)
    cls = create_dataclass(cls, fields, _select_methods(cls))
    cls._kit_validator = build_model_validator(cls)
    compared_names = (field.name for field in dataclasses.fields(cls) if field.compare)
    cls._kit_comparison_key = attrgetter("__class__", *compared_names)
    cache_annotations(cls)
    if local_names:
        # A quoted annotation or base may refer to a local variable. Keep only those variables.
        source = repr([[field.type for field in dataclasses.fields(cls)], get_original_bases(cls)])
        referenced_names = local_names.keys() & re.findall(r"\w+", source)
        cls._kit_scope = {name: local_names[name] for name in referenced_names}
    return cls


def _check_option(cls: type, name: str, value: object) -> None:
    prefix = f"{cls.__qualname__}: invalid option {name}"
    if name not in ModelOptions._fields:
        raise DeclarationError(f"{prefix}; expected one of {ModelOptions._fields}")
    if name == "max_bytes":
        if not (value is None or (type(value) is int and value > 0)):
            raise DeclarationError(f"{prefix}={value!r}; expected a positive int or None")
        return
    choices = get_args(ModelOptions.__annotations__[name])
    if not any(value is choice or (type(value) is str and value == choice) for choice in choices):
        raise DeclarationError(f"{prefix}={value!r}; expected one of {choices}")


def _merge_options(cls: type) -> ModelOptions:
    """Merge the options of `cls` and its bases. The earliest class in the MRO has priority."""
    options: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        options |= vars(base).get("_kit_own_options", ())
    return ModelOptions(**options)


def _select_methods(cls: Any) -> dict[str, object]:
    """Return the members that the model for `cls` gets."""
    members = dict(_MODEL_MEMBERS)
    for name, method in _OVERRIDABLE_METHODS.items():
        if not _has_custom_method(cls, name):
            members[name] = method
    # Python removes `__hash__` from a class whose namespace has only `__eq__`.
    members.setdefault("__hash__", cls.__hash__)
    if getattr(cls, "__parameters__", ()):
        members["__class_getitem__"] = classmethod(_class_getitem)
    return members


def _has_custom_method(cls: type, name: str) -> bool:
    """Return whether `cls` has a method `name` that is neither `object`'s nor a dataclass's.

    A generated method would know only the fields of the base that it was generated for.
    """
    method = getattr(cls, name, None)
    if method in (getattr(object, name, None), None):
        return False
    owner = next(base for base in cls.__mro__ if name in vars(base))
    code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
    is_generated = code is not None and code.co_filename == "<string>"
    is_plain_dataclass = "__dataclass_fields__" in vars(owner) and "_kit_options" not in vars(owner)
    return not (is_generated and is_plain_dataclass)


def _install_operations(cls: Any) -> None:
    """Give the model `cls` the methods that the speed-ups replace when they are hot."""
    install_operation(cls, "__init__", cls._kit_validator, _init)
    cls.__init__.__doc__ = "Validate the fields, which are keyword arguments."
    install_serializers(cls, cls._kit_validator)


class _LazyOperation:
    """A descriptor that calls `_install_operations` on first access, and returns a method.

    A program typically uses few of the models that it imports.
    """

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, cls: Any) -> object:
        owner = cls._kit_validator.cls  # Not `cls`, if that is an undecorated subclass.
        _install_operations(owner)
        return vars(owner)[self._name].__get__(instance, cls)


class _LazySignature:
    """A descriptor that builds the result of `inspect.signature` on access."""

    def __get__(self, instance: object, cls: Any) -> inspect.Signature:
        parameters = []
        for field in dataclasses.fields(cls):
            kind = inspect.Parameter.KEYWORD_ONLY
            parameter = inspect.Parameter(field.name, kind, annotation=field.type)
            if field.default_factory is not dataclasses.MISSING:
                parameter = parameter.replace(default=...)
            elif field.default is not dataclasses.MISSING:
                parameter = parameter.replace(default=field.default)
            parameters.append(parameter)
        return inspect.Signature(parameters)


def _init(self: Any, /, *arguments: object, **keywords: object) -> None:
    # This rejects an undecorated subclass, which would be serialized without its own fields.
    validator = get_model_validator(type(self))
    class_name = type(self).__qualname__
    if arguments:
        raise TypeError(
            f"{class_name}() takes only keyword arguments, but got {len(arguments)} positional"
        )
    values = {
        field.name: keywords[field.name] if field.name in keywords else field.get_default()
        for field in validator.fields
    }
    if unknown_names := sorted(keywords.keys() - values.keys()):
        raise TypeError(f"{class_name}() got unexpected keyword arguments: {unknown_names}")
    if missing_names := [name for name, value in values.items() if value is MISSING]:
        raise TypeError(f"{class_name}() is missing required keyword arguments: {missing_names}")
    for name, value in values.items():
        object.__setattr__(self, name, value)
    run_validation(validator.validate_in_place, self)


def _post_init(self: Any) -> None:
    """Validate the fields. Libraries that populate a dataclass, such as msgspec, call this."""
    run_validation(get_model_validator(type(self)).validate_in_place, self)


def _eq(self: Any, other: Any) -> Any:
    """Compare two models of the same class by their fields."""
    if type(other) is not type(self):
        return NotImplemented
    get_key = self._kit_comparison_key
    return get_key(self) == get_key(other)


def _hash(self: Any) -> int:
    """Hash the class and the fields."""
    return hash(self._kit_comparison_key(self))


def _repr(self: Any) -> str:
    """Format the class and its fields, except those that are absent or have `repr=False`."""
    arguments = []
    for field in dataclasses.fields(self):
        value = getattr(self, field.name)
        is_absent = value is None and field.default is None
        if field.repr and not is_absent:
            arguments.append(f"{field.name}={value!r}")
    return f"{type(self).__qualname__}({', '.join(arguments)})"


def _reduce(self: Any) -> tuple[object, ...]:
    """Pickle and copy through the constructor, by field name."""
    values = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
    return _construct, (type(self), values)


def _construct[T](cls: Callable[..., T], values: dict[str, object]) -> T:
    """Call `cls` with `values`. Stored pickles refer to this function by module and name."""
    return cls(**values)


def _replace(self: Any, /, **changes: object) -> Any:
    """Return a validated copy with `changes`, for `copy.replace`."""
    return dataclasses.replace(self, **changes)


def _reject_mutation(self: object, name: str, value: object = None) -> None:
    """Raise `FrozenInstanceError`. Use `dataclasses.replace` to derive a changed model."""
    raise dataclasses.FrozenInstanceError(f"cannot change {name!r}; use dataclasses.replace")


def _import_pydantic_hooks() -> Any:
    try:
        from . import pydantic_hooks  # type: ignore[attr-defined, unused-ignore]
    except ImportError as error:
        if error.name != __package__:  # Another import failed inside the component.
            raise
        raise ImportError("this copy was vendored without its `pydantic` component") from None
    return pydantic_hooks


def _get_pydantic_schema(owner: object, source: Any, handler: Any) -> Any:
    """Build the schema with which pydantic delegates a model or a marker to this kit."""
    return _import_pydantic_hooks().build_core_schema(owner, source, handler)


# The hooks depend on the whole kit, so the modules that define these classes cannot import them.
setattr(Marker, _PYDANTIC_HOOK_NAME, _get_pydantic_schema)
setattr(JsonValue, _PYDANTIC_HOOK_NAME, classmethod(_get_pydantic_schema))


class _LazyPydanticSerializer:
    """A descriptor for the serializer that pydantic uses if it knows only the instance."""

    def __get__(self, instance: object, cls: type) -> object:
        pydantic_core = sys.modules.get("pydantic_core")
        if instance is None or pydantic_core is None:
            raise AttributeError("__pydantic_serializer__")
        return _import_pydantic_hooks().get_model_serializer(pydantic_core)


def _class_getitem(cls: type, arguments: object) -> Any:
    alias = vars(Generic)["__class_getitem__"].__get__(None, cls)(arguments)
    # pydantic calls no hook for a generic dataclass, but it reads this attribute.
    alias.__pydantic_core_schema__ = _LazyPydanticSchema(alias)
    return alias


class _LazyPydanticSchema:
    """A pydantic "definitions" schema whose inner schema is built on each access."""

    def __init__(self, alias: object) -> None:
        self._alias = alias

    def __getitem__(self, key: str) -> object:
        wrapper = {"type": "definitions", "definitions": []}
        return wrapper[key] if key in wrapper else _get_pydantic_schema(None, self._alias, None)


_MODEL_MEMBERS: Final[dict[str, object]] = {
    # Without this, a vendored copy of 0.3.0 or older takes a model for a plain dataclass.
    "_kit_shape": None,
    "_kit_thaw": _LazyOperation("_kit_thaw"),
    "_kit_write": _LazyOperation("_kit_write"),
    "__init__": _LazyOperation("__init__"),
    "__reduce__": _reduce,
    "__setattr__": _reject_mutation,
    "__delattr__": _reject_mutation,
    "__post_init__": _post_init,
    "__signature__": _LazySignature(),
    "__pydantic_serializer__": _LazyPydanticSerializer(),
    _PYDANTIC_HOOK_NAME: classmethod(_get_pydantic_schema),
}
_OVERRIDABLE_METHODS: Final = {
    "__eq__": _eq,
    "__hash__": _hash,
    "__repr__": _repr,
    "__replace__": _replace,
}
