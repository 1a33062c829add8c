"""Generates the validation of models and plain dataclasses."""

import dataclasses
from collections.abc import Collection, Generator
from contextlib import contextmanager
from typing import Any

from ..validators.base import RuleValidator, Validator, find_reachable
from ..validators.codecs import CodecValidator
from ..validators.models import Field, ModelValidator
from ..validators.scalars import BooleanValidator, LiteralValidator, StringValidator
from .function_builder import get_compiled
from .runtime import INITIAL_SIZE, MAX_BYTES_PER_CHARACTER, SIZE_PER_VALUE
from .validation_builder import ValidationBuilder


class _MutableMixin:
    """Makes a subclass of a model mutable, and hides it from the model's `__init_subclass__`."""

    __slots__ = ()
    __setattr__ = object.__setattr__
    __delattr__ = object.__delattr__

    def __init_subclass__(cls) -> None:
        pass


def _create_mutable_subclass(validator: ModelValidator) -> Any:
    """Create the class in which generated code stores the fields, before it sets `__class__`.

    That is much faster than bypassing a frozen `__setattr__` for each field.
    """
    cls = validator.cls
    # Bypass the metaclass, which may keep a registry.
    return type.__new__(type(cls), cls.__name__, (_MutableMixin, cls), {"__slots__": ()})


def emit_model(builder: ValidationBuilder, validator: ModelValidator, variable: str) -> None:
    """Emit the validation of the dict or instance in `variable`."""
    cls = builder.bind(validator.cls)
    # An instance can be read as a dict only if the parser and the constructor agree on each field.
    is_simple_dataclass = not (validator.is_model or validator.extra_field) and all(
        field.argument_validator is field.validator and not field.defaults_on_error
        for field in validator.fields
    )
    if is_simple_dataclass:
        with builder.open_block(f"if _type({variable}) is {cls}:"):
            _emit_dataclass_instance(builder, validator, variable)
            builder.pop_constant_size()  # It equals that of a dict, which is always added.
    with builder.open_block(f"if _type({variable}) is _dict:"):
        emit_construction(builder, validator, variable)
        constant_size = builder.pop_constant_size()
    builder.add_size(constant_size)
    if validator.trusts_instances:
        builder.emit(f"elif _type({variable}) is not {cls}: raise _Fallback")
        _emit_instance_size(builder, validator, variable)
        return
    header = f"elif _type({variable}) is not {cls}:" if is_simple_dataclass else "else:"
    with builder.open_block(header):
        builder.emit_interpreter_call(validator, variable)


def _emit_instance_size(
    builder: ValidationBuilder, validator: ModelValidator, variable: str
) -> None:
    """Emit the `else` branch that counts the size of an existing model, if a limit needs that."""
    statement = build_model_size_statement(builder, variable)
    if statement is None:
        return
    flat_types = StringValidator | BooleanValidator | LiteralValidator
    if not all(isinstance(child, flat_types) for child in validator.children):
        builder.emit(f"else: {statement}")
        return
    with builder.open_block("else:"):  # Adding up such fields is faster than serializing them.
        for field in validator.fields:
            builder.add_size(SIZE_PER_VALUE + len(field.key))
            if isinstance(field.validator, StringValidator):
                builder.add_size(f"_len({variable}.{field.name} or '')")
            else:
                builder.add_size(len(field.validator.expected))


def build_model_size_statement(builder: ValidationBuilder, variable: str) -> str | None:
    """Return the statement that counts the existing model in `variable`, if a limit needs that."""
    if builder.tracks_size and (builder.depth or builder.is_nested):
        return f"_size = _add_model_size({variable}, _size, {builder.depth_expression})"
    return None


def _emit_dataclass_instance(
    builder: ValidationBuilder, validator: ModelValidator, variable: str
) -> None:
    """Keep a plain dataclass whose fields are in validated form, or convert it to a dict."""
    convert_to_dict = f"{variable} = {builder.bind(validator.get_present_values)}({variable})"
    is_flat = not any(child.children or dict in child.json_types for child in validator.children)
    if validator.rules or not is_flat:
        if len(validator.required_fields) == len(validator.fields):
            entries = (f"{field.key!r}: {variable}.{field.name}" for field in validator.fields)
            builder.emit(f"{variable} = {{{', '.join(entries)}}}")
        else:
            builder.emit(convert_to_dict)
        return
    change_conditions = []
    with builder.restrict_id_caching(False):
        for field in validator.fields:
            value = builder.make_name()
            builder.emit(f"{value} = {variable}.{field.name}")
            emit_argument(builder, field, value)
            child = field.validator
            if not isinstance(child, StringValidator) or child.strip_characters:
                change_conditions.append(f"{value} is not {variable}.{field.name}")
    if change_conditions:
        builder.emit(f"if {' or '.join(change_conditions)}: {convert_to_dict}")


def emit_argument(builder: ValidationBuilder, field: Field, variable: str) -> None:
    """Emit the validation of a constructor argument, which is `None` if `field` is absent."""
    if field.is_optional:
        with builder.open_block(f"if {variable} is not None:"):
            emit_field(builder, field, field.argument_validator, variable)
    else:
        emit_field(builder, field, field.argument_validator, variable)


def emit_field(
    builder: ValidationBuilder, field: Field, validator: Validator, variable: str
) -> None:
    """Emit the validation of the value of `field` in `variable`."""
    builder.add_size(len(field.key))
    builder.emit_child(validator, variable, caches_ids=field.declaration.repr)


def emit_construction(
    builder: ValidationBuilder,
    validator: ModelValidator,
    variable: str,
    matched_keys: Collection[str] = (),
) -> None:
    """Emit the conversion of the dict in `variable` to an instance.

    `matched_keys` are the tags that an enclosing union has already compared.
    """
    values = {field: builder.make_name() for field in validator.fields}
    key_counter = None  # The variable that counts the keys that no field has consumed yet.
    if validator.is_closed and len(validator.required_fields) == len(values):
        builder.emit(f"if _len({variable}) != {len(values)}: raise _Fallback")
    elif validator.is_closed and not validator.extra_field:
        key_counter = builder.make_name("remaining")
        builder.emit(f"{key_counter} = _len({variable}) - {len(validator.required_fields)}")
    with emit_model_checks(builder, validator, variable):
        for field, value in values.items():
            child = field.validator
            if field.is_extra:
                builder.emit(f"{value} = {builder.bind(validator.get_extras)}({variable})")
                emit_field(builder, field, child, value)
            elif field.key not in validator.required_fields:
                _emit_omissible_field(builder, field, variable, value, key_counter)
            elif (
                field.key in matched_keys
                and isinstance(child, LiteralValidator)
                and child.is_constant
            ):
                values[field] = builder.bind(*child.options.values())
                builder.add_size(SIZE_PER_VALUE + len(field.key) + len(str(*child.wire_values)))
            else:
                builder.emit(f"{value} = {variable}[{field.key!r}]")
                emit_field(builder, field, child, value)
        if key_counter:
            builder.emit(f"if {key_counter}: raise _Fallback")
        for misspelled_key, key in validator.misspelled_keys.items():
            if key not in validator.required_fields:
                builder.emit_requirement(
                    f"{misspelled_key!r} not in {variable} or {key!r} in {variable}"
                )
        if validator.extra_field:  # Stripping may have turned an extra key into a field's key.
            fields = builder.bind(validator.fields_by_key)
            builder.emit_requirement(f"{fields}.keys().isdisjoint({values[validator.extra_field]})")
        mutable_cls = builder.bind(get_compiled(_create_mutable_subclass, validator.origin))
        builder.emit(f"{variable} = _new({mutable_cls})")
        for field, value in values.items():
            builder.emit(f"{variable}.{field.name} = {value}")
        builder.emit(f"{variable}.__class__ = {builder.bind(validator.cls)}")


def _emit_omissible_field(
    builder: ValidationBuilder, field: Field, data: str, value: str, key_counter: str | None
) -> None:
    """Emit the lookup and validation of a `field` that is optional or has a default to fill."""
    has_key = f"{field.key!r} in {data}"
    lookup_lines = []
    if field.null_is_absent:
        if key_counter:
            builder.emit(f"if {has_key}: {key_counter} -= 1")
        builder.emit(f"{value} = {data}.get({field.key!r})")
        is_present = f"{value} is not None"
    elif key_counter:
        is_present = f"{key_counter} and {has_key}"
        lookup_lines = [f"{key_counter} -= 1", f"{value} = {data}[{field.key!r}]"]
    else:
        is_present = has_key
        lookup_lines = [f"{value} = {data}[{field.key!r}]"]
    with builder.open_block(f"if {is_present}:"):
        builder.emit(*lookup_lines)
        if field.defaults_on_error:
            _emit_tolerant_field(builder, field, value)
        elif field.is_optional:
            emit_field(builder, field, field.validator, value)
    if field.fills_default and field.defaults_on_error:
        with builder.open_block("else:"):
            _emit_absent_value(builder, field, value)
    elif field.fills_default:
        builder.emit(f"else: {value} = {_build_default_expression(builder, field)}")
        emit_field(builder, field, field.validator, value)
    elif not field.null_is_absent:
        builder.emit(f"else: {value} = None")


def _emit_tolerant_field(builder: ValidationBuilder, field: Field, value: str) -> None:
    builder.add_size(len(field.key))
    builder.emit_tolerant_child(field.validator, value, caches_ids=field.declaration.repr)
    with builder.open_block(f"if {value} is _MISSING:"):
        _emit_absent_value(builder, field, value)


def _emit_absent_value(builder: ValidationBuilder, field: Field, value: str) -> None:
    if field.is_optional:
        builder.emit(f"{value} = None")
    else:
        builder.emit(f"{value} = {_build_default_expression(builder, field)}")
        emit_field(builder, field, field.validator, value)


def _build_default_expression(builder: ValidationBuilder, field: Field) -> str:
    """Return an expression for the wire form of the default of `field`."""
    if field.declaration.default_factory is dataclasses.MISSING:
        return builder.bind(field.get_wire_default())
    return f"{builder.bind(field.get_wire_default)}()"


@contextmanager
def emit_model_checks(
    builder: ValidationBuilder, validator: ModelValidator, variable: str
) -> Generator[None]:
    """Emit the rules and the `max_bytes` check of a model that the `with` block populates."""
    max_bytes = validator.options.max_bytes
    size_before = str(INITIAL_SIZE)
    if max_bytes and (builder.depth or builder.tracks_size):
        builder.flush_size()
        size_before = builder.make_name("before")
        builder.emit(f"{size_before} = _size")
    with builder.require_size_tracking(bool(max_bytes)):
        with builder.enter(validator):
            yield
        emit_rules(builder, validator, variable)
        if not max_bytes:
            return
        builder.flush_size()
        fits = f"_count_utf8_bytes({variable}._kit_write()) <= {max_bytes}"
        # `_size` is no upper bound if there is a codec, whose output may be longer than its input.
        if not any(isinstance(each, CodecValidator) for each in find_reachable(validator)):
            fits = f"_size < {size_before} + {max_bytes // MAX_BYTES_PER_CHARACTER} or {fits}"
        builder.emit_requirement(fits)


def emit_rules(
    builder: ValidationBuilder, validator: RuleValidator | ModelValidator, variable: str
) -> None:
    """Emit the rules of `validator` for the validated value in `variable`."""
    for rule in validator.rules:
        if rule.sufficient_fields:
            are_absent = (f"{variable}.{name} is None" for name in rule.sufficient_fields)
            builder.emit(f"if {' and '.join(are_absent)}: raise _Fallback")
        else:
            builder.emit(f"for _ in {builder.bind(rule.test)}({variable}): raise _Fallback")
