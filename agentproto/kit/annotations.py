"""Evaluation of annotations: when and in which scope, with aliases and type parameters."""

import dataclasses
import sys
import typing
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from types import CellType, FunctionType, NoneType, SimpleNamespace
from typing import Annotated, Any, Final, ForwardRef, Literal, NewType, TypeAliasType, TypeVar

from .issues import DeclarationError
from .slots import FieldStorage

type TypeBindings = Mapping[object, object]  # The type argument of each type parameter.

_UNPACKING_MESSAGE: Final = "unpacking with * is not supported; use tuple[A, B] or tuple[T, ...]"
# A key in the metadata of a copied dataclass field, for the field that has its annotation.
ORIGINAL_FIELD: Final = "original field"
_VALUE_FORMAT: Final = 1  # `annotationlib.Format.VALUE`


@contextmanager
def convert_to_declaration_error(prefix: str = "") -> Generator[None]:
    """Raise any exception in the block as a `DeclarationError` whose message has `prefix`."""
    try:
        yield
    except RecursionError:
        raise DeclarationError(
            f"{prefix}an alias may refer to itself only inside a container"
        ) from None
    except Exception as error:  # Evaluating an annotation runs arbitrary code.
        raise DeclarationError(f"{prefix}{error}") from None


def split_generic(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return the origin and the arguments of `hint`. A non-generic hint is its own origin."""
    origin = typing.get_origin(hint)
    return (hint, ()) if origin is None else (origin, typing.get_args(hint))


def unwrap_hint(hint: Any) -> tuple[Any, list[object]]:
    """Return the type behind aliases, `NewType`, `Final` and `Annotated`, and its metadata."""
    if type(hint) is type:
        return hint, []
    origin, arguments = split_generic(hint)
    if origin is typing.Unpack or getattr(hint, "__unpacked__", False):
        raise DeclarationError(_UNPACKING_MESSAGE)
    markers: list[object] = []
    if arguments and (origin is Annotated or origin is Final):
        inner_hint, *markers = arguments
    elif isinstance(origin, NewType):
        inner_hint = resolve_forward_references(origin.__supertype__, origin)
    elif isinstance(origin, TypeAliasType):
        # Substitution in `Sequence[Alias]` passes the alias its own parameters.
        if arguments == origin.__type_params__:
            arguments = ()
        value = resolve_forward_references(origin.__value__, origin)
        inner_hint = _substitute_type_variables(value, bind_type_arguments(origin, arguments))
    else:
        return hint, markers
    inner_hint, inner_markers = unwrap_hint(inner_hint)
    return inner_hint, inner_markers + markers


def pop_markers[M](markers: list[object], marker_type: type[M]) -> list[M]:
    """Remove the instances of `marker_type` from `markers`, and return them."""
    matches = [marker for marker in markers if isinstance(marker, marker_type)]
    if matches:
        markers[:] = [marker for marker in markers if not isinstance(marker, marker_type)]
    return matches


def iterate_union_members(hint: Any) -> Iterator[tuple[Any, list[object]]]:
    """Yield each non-union type in `hint`, with its metadata and that of the unions around it."""
    hint, metadata = unwrap_hint(hint)
    if typing.get_origin(hint) is not typing.Union:
        yield (NoneType if hint is None else hint), metadata
        return
    for argument in typing.get_args(hint):
        for member, member_metadata in iterate_union_members(argument):
            yield member, member_metadata + metadata


def bind_type_arguments(generic: Any, arguments: Sequence[object]) -> TypeBindings:
    """Bind the parameters of the class or alias `generic` to `arguments`, or to their defaults."""
    bindings: dict[object, object] = {}
    for index, parameter in enumerate(getattr(generic, "__parameters__", ())):
        if not isinstance(parameter, TypeVar):
            raise DeclarationError(_UNPACKING_MESSAGE)
        # `typing` fills in defaults, but does not substitute the earlier parameters in them.
        if index < len(arguments) and arguments[index] is not parameter.__default__:
            bindings[parameter] = arguments[index]
        elif parameter.has_default():
            default = resolve_forward_references(parameter.__default__, generic)
            bindings[parameter] = _substitute_type_variables(default, bindings)
        else:
            bindings[parameter] = parameter
    return bindings


def _substitute_type_variables(hint: Any, bindings: TypeBindings) -> Any:
    if isinstance(hint, TypeVar):
        return bindings.get(hint, hint)
    parameters = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    if bindings.keys().isdisjoint(parameters):  # type: ignore[arg-type, unused-ignore]
        return hint
    return hint[tuple(bindings.get(parameter, parameter) for parameter in parameters)]


def _bind_base_classes(cls: type, bindings: TypeBindings) -> dict[type, TypeBindings]:
    """Return the bindings of `cls` and of each of its base classes."""
    own_variables = [*bindings.values(), *getattr(cls, "__parameters__", ())]

    def rank_argument(argument: object) -> int:
        """Return how specific `argument` is. A base without type arguments gives rank 0."""
        if not isinstance(argument, TypeVar):
            return 2
        return 1 if argument in own_variables else 0

    bindings_by_class = {cls: bindings}
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin, arguments = split_generic(base)
        if origin.__module__ == FieldStorage.__module__:
            continue
        base_arguments = [
            _substitute_type_variables(resolve_forward_references(argument, cls), bindings)
            for argument in arguments
        ]
        base_bindings = bind_type_arguments(origin, base_arguments)
        for ancestor, new_bindings in _bind_base_classes(origin, base_bindings).items():
            # In a diamond, the most specific argument wins, and in a tie the first base's.
            earlier_bindings = bindings_by_class.get(ancestor, new_bindings)
            bindings_by_class[ancestor] = {
                parameter: max(earlier_bindings[parameter], argument, key=rank_argument)
                for parameter, argument in new_bindings.items()
            }
    return bindings_by_class


def find_field_owner(cls: type, field: dataclasses.Field[Any]) -> Any:
    """Return the class in the MRO of `cls` that has the annotation of `field`."""
    field = field.metadata.get(ORIGINAL_FIELD, field)
    return next(
        base
        for base in reversed(cls.__mro__)
        if vars(base).get("__dataclass_fields__", {}).get(field.name) is field
    )


def get_field_hint(cls: type, owner: Any, name: str, arguments: Sequence[object]) -> object:
    """Evaluate the annotation of the field `name`, which `cls` has from `owner`.

    Without `arguments`, the type parameters of `cls` remain.
    """
    # Never use `Field.type`: it has placeholders for later names, and those pass every test.
    annotations = vars(owner).get("_kit_annotations") or _evaluate_annotations(owner)
    hint = resolve_forward_references(annotations[name], owner)
    if not getattr(owner, "__parameters__", ()):
        return hint
    bindings = bind_type_arguments(cls, arguments) if arguments else {}
    return _substitute_type_variables(hint, _bind_base_classes(cls, bindings)[owner])


def cache_annotations(cls: Any) -> None:
    """Evaluate the annotations of the new class `cls`, if they use only existing, outer names.

    Otherwise they are evaluated at first use, which also reports any error.
    """
    if cls.__name__ not in _get_referenced_names(cls):
        with suppress(Exception):
            cls._kit_annotations = _evaluate_annotations(cls)


def _get_referenced_names(cls: Any) -> set[str]:
    code = getattr(cls.__annotate__, "__code__", None)
    return {*code.co_names, *code.co_freevars} if code else set()


def _evaluate_annotations(cls: Any) -> Any:
    names = _get_referenced_names(cls)
    if cls.__name__ not in names and vars(cls).keys().isdisjoint(names):
        return cls.__annotations__
    # Python would resolve such a name to an earlier class of the same name, or to a field's
    # default. So run a copy of the annotate function with another class namespace.
    annotate = cls.__annotate__
    cells: Any = dict(zip(annotate.__code__.co_freevars, annotate.__closure__, strict=True))
    cells["__classdict__"] = CellType(_build_local_namespace(cls))
    annotate_copy = FunctionType(
        annotate.__code__, annotate.__globals__, closure=(*cells.values(),)
    )
    return annotate_copy(_VALUE_FORMAT)


def _get_attribute_names(cls: Any) -> set[str]:
    """Return the field and property names of `cls`, which hide no outer name in annotations."""
    property_names = {name for name, member in vars(cls).items() if isinstance(member, property)}
    return property_names | {field.name for field in dataclasses.fields(cls)}


def _build_local_namespace(owner: Any) -> dict[str, object]:
    """Return the names, besides globals, that an annotation in the class or alias can use."""
    namespace = {
        parameter.__name__: parameter for parameter in getattr(owner, "__type_params__", ())
    }
    if hasattr(owner, "__dataclass_fields__"):
        visible_names = vars(owner).keys() - _get_attribute_names(owner)
        namespace |= {name: vars(owner)[name] for name in visible_names}
    namespace[owner.__name__] = owner
    return namespace


def resolve_forward_references(hint: Any, owner: Any) -> Any:
    """Evaluate the strings in `hint` in the scope where `owner` was defined."""
    if not _has_forward_references(hint):
        return hint
    global_names = getattr(sys.modules.get(owner.__module__), "__dict__", {})
    # Pass a function's locals as globals, or a lambda in the annotation would not see them.
    if enclosing_names := getattr(owner, "_kit_scope", None):
        global_names = global_names | enclosing_names
    holder = SimpleNamespace(__annotations__={"hint": hint})
    local_names = _build_local_namespace(owner)
    return typing.get_type_hints(holder, global_names, local_names, include_extras=True)["hint"]


def _has_forward_references(hint: Any) -> bool:
    if isinstance(hint, str | ForwardRef):
        return True
    origin = getattr(hint, "__origin__", None)
    if origin is None or origin is Literal:  # The strings in a `Literal` are values.
        return False
    return any(map(_has_forward_references, hint.__args__))
