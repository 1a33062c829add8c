"""Compiles the replacements for `parse` and for a model's constructor."""

import dataclasses
import sys
from contextlib import suppress
from functools import partial
from types import MemberDescriptorType
from typing import Any

from ..issues import run_validation
from ..screen import DEFAULT_LIMITS, check_limits
from ..validators.base import Validator
from ..validators.models import Field
from ..validators.unions import Tag, UnionValidator
from ..values import MISSING
from .function_builder import Operation, get_compiled, register_lazily
from .invalid_values import build_partly_compiled
from .model_codegen import emit_argument, emit_model_checks
from .runtime import INITIAL_SIZE, get_initial_size, scan_json_value
from .validator_codegen import ValidatorCompiler, compile_root_function, has_argument_codec


def compile_parser(
    validator: Validator, fallback: Operation, *, is_decoded: bool = False
) -> Operation:
    """Compile `parse` for `validator`. `fallback` gets the values that generated code does not.

    If `is_decoded`, each value comes from JSON text.
    """
    compiler = ValidatorCompiler("parse", validator)
    with compiler.open_block("try:"):
        if (
            isinstance(validator, UnionValidator)
            and validator.tag
            and not has_argument_codec(validator)
        ):
            _emit_root_dispatch(compiler, validator, validator.tag, is_decoded)
        else:
            compiler.emit(
                "_validated = _value", f"_size = {get_initial_size(validator, is_decoded)}"
            )
            compiler.emit_validation(validator, "_validated")
            compiler.flush_size(checks_budget=True)
            compiler.emit("return _validated")
    parse_large_value = compiler.bind(_make_large_value_parser(validator, fallback))
    parse_invalid_value = compiler.bind(_make_invalid_value_parser(validator, fallback))
    # Retry outside the `except` blocks, so that no exception that refers to the input is chained.
    compiler.emit(
        f"except _OverBudget: _retry = {parse_large_value}",
        f"except _Exception: _retry = {parse_invalid_value}",
        "return _retry(_value)",
    )
    return compiler.compile("_value", fallback)


def _emit_root_dispatch(
    compiler: ValidatorCompiler, validator: UnionValidator, tag: Tag, is_decoded: bool
) -> None:
    functions: dict[object, Operation] = {}
    for (_, tag_value), union in validator.narrowed_unions.items():
        register_lazily(functions, tag_value, compile_root_function, union, is_decoded)
    table = compiler.bind(functions)
    has_string_tag = f"_type(_value) is _dict and _type(_tag := _value.get({tag.key!r})) is _str"
    with compiler.open_block(f"if {has_string_tag}:"):
        if tag.catch_alls:
            compiler.emit(f"if _tag not in {table}: _tag = _MISSING")
        compiler.emit(f"return {table}[_tag](_value)")
    validate = compiler.bind_lazily(compile_root_function, validator, is_decoded)
    compiler.emit(f"return {validate}(_value)")


def _make_large_value_parser(validator: Validator, fallback: Operation) -> Operation:
    """Return a parser that checks the default limits first, and then needs no budget."""
    if not validator.needs_limit_check:
        return fallback

    def parse_large_value(value: object) -> object:
        with suppress(Exception):
            is_within_limits, _ = scan_json_value(value)
            if not is_within_limits:
                check_limits(DEFAULT_LIMITS, value, validator)
            return get_compiled(compile_root_function, validator)(value, -sys.maxsize)
        return fallback(value)

    return parse_large_value


def _make_invalid_value_parser(validator: Validator, fallback: Operation) -> Operation:
    """Return a parser for a value that generated code has not accepted."""
    parse_within_limits = partial(run_validation, build_partly_compiled(validator).validate)
    if not validator.needs_limit_check:
        return parse_within_limits

    def parse_invalid_value(value: object) -> object:
        is_within_limits, _ = scan_json_value(value)
        return parse_within_limits(value) if is_within_limits else fallback(value)

    return parse_invalid_value


def compile_constructor(validator: Any, fallback: Operation) -> Operation:
    """Compile a model's `__init__`, which has the fields as keyword-only parameters."""
    if validator.extra_field:  # Only the validator checks that no extra key is a field's key.
        return fallback
    cls = validator.cls
    compiler = ValidatorCompiler("init", validator, caches_ids=False)
    parameters = [_declare_parameter(compiler, field) for field in validator.fields]
    values = {field: compiler.make_name() for field in validator.fields}
    compiler.emit(f"_size = {INITIAL_SIZE}")
    with compiler.open_block("try:"):
        # The fallback also reports a wrong call, so that the message does not change when hot.
        compiler.emit_requirement(
            f"_type(_self) is {compiler.bind(cls)} and not (_args or _keywords)"
        )
        with emit_model_checks(compiler, validator, "_self"):
            for field, value in values.items():
                compiler.emit(f"{value} = {field.name}")
                emit_argument(compiler, field, value)
            for field, value in values.items():
                _emit_assignment(compiler, cls, field.name, value)
        compiler.flush_size(checks_budget=True)
        compiler.emit("return")
    keywords = "".join(f", {field.name}={field.name}" for field in values)
    compiler.emit(
        "except _Exception: pass",
        f"{compiler.bind(fallback)}(_self, *_args{keywords}, **_keywords)",
    )
    signature = ", ".join(["_self", "/", "*_args", *parameters, "**_keywords"])
    constructor = compiler.compile(signature, fallback)
    if constructor is not fallback:
        constructor.__name__ = "__init__"
        constructor.__qualname__ = f"{cls.__qualname__}.__init__"
    return constructor


def _emit_assignment(compiler: ValidatorCompiler, cls: type, name: str, value: str) -> None:
    """Emit the assignment of `value` to the field `name` of `_self`, a frozen instance of `cls`."""
    descriptor = vars(cls).get(name)
    if isinstance(descriptor, MemberDescriptorType):
        compiler.emit(f"{compiler.bind(descriptor.__set__)}(_self, {value})")
    else:
        compiler.emit(f"{compiler.bind(object.__setattr__)}(_self, {name!r}, {value})")


def _declare_parameter(compiler: ValidatorCompiler, field: Field) -> str:
    """Return the parameter for `field`, and emit the call to its default factory if it has one."""
    if field.declaration.default_factory is not dataclasses.MISSING:
        factory = compiler.bind(field.get_default)
        compiler.emit(f"if {field.name} is _MISSING: {field.name} = {factory}()")
        return f"{field.name}={compiler.bind(MISSING)}"
    if field.declaration.default is not dataclasses.MISSING:
        return f"{field.name}={compiler.bind(field.declaration.default)}"
    return f"{field.name}={compiler.bind(MISSING)}"
