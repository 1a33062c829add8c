"""Shortens a rejection: only the fields and items that generated code rejects are interpreted.

The validators still find and word every issue. Nothing here checks the default limits.
"""

import copy
from functools import cached_property
from typing import Any

from ..validators.base import UnionCache, Validator, WrapperValidator, find_reachable
from ..validators.containers import ArrayValidator, MappingValidator
from ..validators.models import Field, ModelValidator
from ..validators.unions import Tag, UnionValidator
from .function_builder import Operation, get_compiled, register_lazily
from .model_codegen import emit_field
from .runtime import INITIAL_SIZE
from .validator_codegen import ValidatorCompiler, compile_root_function


def build_partly_compiled(validator: Validator) -> Validator:
    """Return a validator that has the results of `validator`, and is faster on an invalid value."""
    if any(validator in find_reachable(child) for child in validator.children):
        return validator  # Each level of a recursive type would validate the deeper ones again.
    match validator:
        case ModelValidator():
            return _PartlyCompiledModel(validator)
        case UnionValidator(tag=Tag() as tag):
            return _PartlyCompiledUnion(validator, tag)
        case ArrayValidator() | MappingValidator():
            container = copy.copy(validator)
            container.children = [
                _CompiledItem(child) if child.children else child for child in validator.children
            ]
            return container
        case _:
            return validator


class _PartlyCompiledModel(WrapperValidator):
    """Interprets only the invalid fields of a dict."""

    @cached_property
    def validate(self) -> Operation:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The generated function, which has the method's signature and saves a call."""
        function: Operation = get_compiled(_compile_model_validation, self.inner)
        return function


class _PartlyCompiledUnion(WrapperValidator):
    """Interprets only the invalid fields of a dict whose `tag` selects one model."""

    def __init__(self, inner: UnionValidator, tag: Tag) -> None:
        super().__init__(inner)
        self._tag_key = tag.key
        self._functions_by_tag: dict[object, Operation] = {}
        for (_, tag_value), union in inner.narrowed_unions.items():
            [member, *other_members] = union.members
            if type(tag_value) is str and type(member) is ModelValidator and not other_members:
                register_lazily(
                    self._functions_by_tag, tag_value, _compile_model_validation, member
                )

    def validate(self, value: Any, union_cache: UnionCache = None) -> Any:
        if type(value) is dict:
            tag_value = value.get(self._tag_key)
            if type(tag_value) is str and tag_value in self._functions_by_tag:
                return self._functions_by_tag[tag_value](value)
        return self.inner.validate(value, union_cache)


class _CompiledItem(WrapperValidator):
    """Validates an item of a container with generated code first, since most items are valid."""

    def __init__(self, inner: Validator) -> None:
        super().__init__(inner)
        self._partly_compiled = build_partly_compiled(inner)

    @cached_property
    def _validate_valid_item(self) -> Operation:
        function: Operation = get_compiled(compile_root_function, self.inner)
        return function

    def validate(self, value: Any, union_cache: UnionCache = None) -> Any:
        try:
            return self._validate_valid_item(value)
        except Exception:
            return self._partly_compiled.validate(value, union_cache)


def _compile_model_validation(validator: ModelValidator) -> Operation:
    """Compile `validator.validate` so that it interprets only the invalid fields of a dict."""
    compiler = ValidatorCompiler("validate_fields", validator)
    validate = compiler.bind(validator.validate)
    compiler.emit(
        f"if _type(_value) is not _dict: return {validate}(_value, _union_cache)",
        "_values = {}",
        "_remaining_fields = []",
    )
    for field in validator.fields:
        remaining_field = _wrap_field(field)
        add_remaining = f"_remaining_fields.append({compiler.bind(remaining_field)})"
        if field.is_extra:
            compiler.emit(add_remaining)
            continue
        compiler.emit(f"_member = _value.get({field.key!r})")
        may_be_valid = "_member is not None"
        if field is validator.fields[-1] and remaining_field is not field:
            # If every earlier field is valid, this one has presumably failed already.
            may_be_valid += " and _remaining_fields"
        with compiler.open_block(f"if {may_be_valid}:"):
            with compiler.open_block("try:"):
                emit_field(compiler, field, field.validator, "_member")
                compiler.emit(f"_values[{field.name!r}] = _member")
            compiler.emit(f"except _Exception: {add_remaining}")
        if field.is_optional:
            compiler.emit(f"elif {field.key!r} not in _value: _values[{field.name!r}] = None")
        compiler.emit(f"else: {add_remaining}")
    validate_fields = compiler.bind(validator.validate_fields)
    compiler.emit(f"return {validate_fields}(_value, _remaining_fields, _values, _union_cache)")
    parameters = f"_value, _union_cache=None, _size={INITIAL_SIZE}"
    return compiler.compile(parameters, validator.validate)


def _wrap_field(field: Field) -> Field:
    """Return `field`, or a copy whose validator is partly compiled."""
    validator = build_partly_compiled(field.validator)
    if validator is field.validator:
        return field
    wrapped_field = copy.copy(field)
    wrapped_field.validator = validator
    return wrapped_field
