"""Generates the serializers that convert a validated value to text, or to dicts and lists."""

from collections.abc import Callable, Iterator
from typing import Final, TypeGuard

from ..builder import JSON_VALIDATOR
from ..issues import run_validation
from ..json_encoding import encode_json, encode_with_python_floats
from ..screen import LimitValidator
from ..validators.base import RuleValidator, Validator, WireOptions
from ..validators.codecs import CodecValidator
from ..validators.containers import ArrayValidator, MappingValidator, TypeVarValidator
from ..validators.models import Field, ModelValidator
from ..validators.scalars import (
    BooleanValidator,
    FloatValidator,
    IntegerValidator,
    LiteralValidator,
    NullValidator,
    StringValidator,
)
from ..validators.unions import UnionValidator
from .function_builder import (
    MAX_INLINE_LINE_COUNT,
    FunctionBuilder,
    Operation,
    get_compiled,
    is_free_form,
    is_id,
)
from .runtime import scan_json_value
from .validator_codegen import compile_root_function

_MAX_BRANCH_COUNT: Final = 50  # Each branch nests the expression one level deeper.


class _SerializerCompiler(FunctionBuilder):
    """Builds expressions that serialize the validated value of the expression `source`."""

    native_types: tuple[type, ...] = ()  # A wire expression does not convert their instances.

    def build_text_expression(self, validator: Validator, source: str) -> str:
        """Return an expression for the canonical text of `source`."""
        match validator:
            case RuleValidator() | LimitValidator():
                return self.build_text_expression(validator.inner, source)
            case _ if self._needs_own_function(validator, source):
                return f"{self.bind_lazily(compile_text_serializer, validator)}({source})"
            case StringValidator():
                return f"_encode_string({source})"
            case IntegerValidator():
                return f"_str({source})"
            case FloatValidator():
                return f"_encode_number({source})"
            case BooleanValidator():
                return f"('true' if {source} else 'false')"
            case NullValidator():
                return "'null'"
            case LiteralValidator() if _has_distinct_options(validator):
                options = validator.options.items()
                texts = {option: encode_json(wire_value) for (_, wire_value), option in options}
                return f"{self.bind(texts)}[{source}]"
            case ArrayValidator(is_fixed=False, children=[child]):
                item = self.make_name()
                item_text = self.build_text_expression(child, item)
                return f"'[' + ','.join([{item_text} for {item} in {source}]) + ']'"
            case ArrayValidator(children=[_, *_]):
                item_texts = [
                    self.build_text_expression(child, f"{source}[{index}]")
                    for index, child in enumerate(validator.children)
                ]
                return f"'[' + ','.join([{', '.join(item_texts)}]) + ']'"
            case MappingValidator(key_validator=StringValidator()) if not is_free_form(validator):
                key = self.make_name("key")
                value = self.make_name()
                value_text = self.build_text_expression(validator.value_validator, value)
                entry = f"_encode_string({key}) + ':' + {value_text}"
                return f"'{{' + ','.join([{entry} for {key}, {value} in {source}.items()]) + '}}'"
            case CodecValidator() if _has_scalar_wire_type(validator):
                wire_value = self._build_codec_call(validator, source)
                return self.build_text_expression(validator.inner, wire_value)
            case TypeVarValidator():
                is_model = f"{self.bind(hasattr)}({source}, '_kit_write')"
                other_text = f"_encode_json({self.build_wire_expression(validator, source)})"
                return f"({source}._kit_write() if {is_model} else {other_text})"
            case ModelValidator(needs_round_trip_check=True):
                pass
            case ModelValidator() if _is_flat(validator):
                return f"({self.build_model_text(validator, source)})"
            case ModelValidator():
                return f"{self.bind_lazily(compile_text_serializer, validator.origin)}({source})"
            case UnionValidator() if _has_only_uncontested_models(validator):
                return f"{source}._kit_write()"
            case UnionValidator():
                other_text = f"_encode_json({self.bind(validator.to_wire)}({source}))"
                return self._build_dispatch(
                    validator, source, self.build_text_expression, other_text
                )
        if is_free_form(validator):
            return f"_encode_json({source})"
        return f"_encode_json({self.build_wire_expression(validator, source)})"

    def build_wire_expression(self, validator: Validator, source: str) -> str:
        """Return an expression for the wire form of `source`."""
        match validator:
            case RuleValidator() | LimitValidator():
                return self.build_wire_expression(validator.inner, source)
            case _ if self._needs_own_function(validator, source):
                return self._build_wire_call(validator, source)
            case StringValidator() | FloatValidator() | BooleanValidator():
                return source
            case LiteralValidator() if not validator.enum_types:
                return source
            case ArrayValidator(is_fixed=False, children=[child]):
                item = self.make_name()
                return f"[{self.build_wire_expression(child, item)} for {item} in {source}]"
            case ModelValidator() if _has_generated_serializer(validator):
                return self._build_wire_call(validator.origin, source)
            case CodecValidator() if issubclass(validator.cls, self.native_types):
                return source
            case CodecValidator() if _has_scalar_wire_type(validator) and not self.native_types:
                # With `native_types`, the class of each instance decides whether it is converted.
                return self._build_codec_call(validator, source)
            case MappingValidator(key_validator=StringValidator()):
                key = self.make_name("key")
                value = self.make_name()
                wire_value = self.build_wire_expression(validator.value_validator, value)
                return f"{{{key}: {wire_value} for {key}, {value} in {source}.items()}}"
            case UnionValidator() if (
                _has_only_uncontested_models(validator) and not self.native_types
            ):
                return f"{source}._kit_thaw()"
            case UnionValidator():
                other_value = self._build_interpreter_call(validator, source)
                return self._build_dispatch(
                    validator, source, self.build_wire_expression, other_value
                )
        return self._build_interpreter_call(validator, source)

    def _build_codec_call(self, validator: CodecValidator, source: str) -> str:
        """Return an expression that writes `source`, and validates the result of a user's codec."""
        call = f"{self.bind(validator.codec.write)}({source})"
        if validator.codec.is_builtin:
            return call
        return f"{self.bind_lazily(compile_root_function, validator.inner)}({call})"

    def _build_wire_call(self, validator: Validator, source: str) -> str:
        function = self.bind_lazily(compile_wire_serializer, validator, *self.native_types)
        return f"{function}({source})"

    def _build_interpreter_call(self, validator: Validator, source: str) -> str:
        return (
            f"{self.bind(validator.to_wire)}({source}, {self.bind(WireOptions(self.native_types))})"
        )

    def _needs_own_function(self, validator: Validator, source: str) -> bool:
        is_function_argument = validator is self.root_validator and source == "_value"
        return validator.is_recursive and not is_function_argument

    def _build_dispatch(
        self,
        union: UnionValidator,
        source: str,
        build_expression: Callable[[Validator, str], str],
        default_expression: str,
    ) -> str:
        """Return an expression that selects a member of `union` by the type of `source`.

        `default_expression` serves the members that only the validator can identify or check.
        """
        branches = [
            f"{build_expression(member, source)} if _type({source}) is {self.bind(cls)} else "
            for cls, member in union.members_by_result_type.items()
            if not union.needs_round_trip(member, self.native_types)
        ]
        return f"({''.join(branches[:_MAX_BRANCH_COUNT])}{default_expression})"

    def compile(self, parameters: str, fallback: Operation) -> Operation:
        # If a union rejects a value, the validators report that again, with the whole path.
        self._lines = ["    try:", *(f"    {line}" for line in self._lines)]
        self.emit("except _Exception: pass", f"return {self.bind(fallback)}({parameters})")
        return super().compile(parameters, fallback)

    def build_omission_condition(self, field: Field, source: str) -> str:
        """Return an expression for whether `field` is left out if it has the value `source`."""
        if field.is_optional:
            return f"{source} is None"
        default = self.bind(field.omitted_default)
        is_equivalent = f"{source} == {default} and {self.bind(field.is_omitted)}({source})"
        return f"({source} is {default} or {is_equivalent})"

    def build_model_text(self, validator: ModelValidator, source: str) -> str:
        """Return an expression for the text of a model that has no extra field."""
        if _always_writes_first_field(validator):
            return f"'{{' {' '.join(self._iterate_literals(validator, source, ''))} '}}'"
        # Every member starts with a comma, and the first comma is removed.
        members = " ".join(self._iterate_literals(validator, source, ","))
        return f"'{{' + ({members} '}}').lstrip(',')"

    def _iterate_literals(
        self, validator: ModelValidator, source: str, separator: str
    ) -> Iterator[str]:
        """Yield adjacent string literals for a model's members, which Python joins to one f-string.

        `separator` precedes the first member.
        """
        for key, field in validator.origin.fields_by_key.items():
            prefix = f"{separator}{encode_json(key)}:"
            yield from self._iterate_field_literals(field, prefix, f"{source}.{field.name}")
            separator = ","

    def _iterate_field_literals(self, field: Field, prefix: str, source: str) -> Iterator[str]:
        child = field.validator
        if not field.is_always_written:
            text = self.build_text_expression(child, source)
            is_omitted = self.build_omission_condition(field, source)
            yield _make_format_field(f"'' if {is_omitted} else {prefix!r} + {text}")
        elif isinstance(child, LiteralValidator) and child.is_constant:
            yield repr(prefix + encode_json(*child.wire_values))
        elif (
            _always_writes_first_field(child)
            and not child.needs_limit_check  # A recursive model cannot be inlined.
            and len(self._lines) < MAX_INLINE_LINE_COUNT
        ):
            yield repr(prefix + "{")
            yield from self._iterate_literals(child, source, "")
            yield repr("}")
        elif isinstance(child, IntegerValidator):
            yield from (repr(prefix), _make_format_field(source))
        elif isinstance(child, StringValidator) and not _needs_escapes(child):
            yield from (repr(prefix + '"'), _make_format_field(source), repr('"'))
        elif is_id(child) and field.declaration.repr:
            escaped_id = self._emit_id_escaping(source)
            yield from (repr(prefix + '"'), _make_format_field(escaped_id), repr('"'))
        else:
            yield from (repr(prefix), _make_format_field(self.build_text_expression(child, source)))

    def _emit_id_escaping(self, source: str) -> str:
        """Emit the escaping of an id, unless it is the last one, and return the result's name."""
        last_id = self.declare_last_id()
        text = self.make_name()
        # An id has no control characters, so only a quote or a backslash needs an escape.
        self.emit(
            f"if ({text} := {source}) is not {last_id}:",
            rf"""    if '"' in {text} or '\\' in {text}: {text} = _encode_string({text})[1:-1]""",
            f"    else: {last_id} = {text}",
        )
        return text


def _make_format_field(expression: str) -> str:
    return f"f'{{({expression})}}'"


def _has_distinct_options(validator: LiteralValidator) -> bool:
    """Return whether the options can be the keys of one dict, which True and 1 cannot."""
    return len(set(validator.options.values())) == len(validator.options)


def _has_scalar_wire_type(validator: CodecValidator) -> bool:
    """Return whether the codec is known to write a scalar, as each built-in one does."""
    is_string_or_integer = isinstance(validator.inner, StringValidator | IntegerValidator)
    return validator.codec.is_builtin or is_string_or_integer


def _needs_escapes(validator: StringValidator) -> bool:
    return all(string_format.needs_escapes for string_format in validator.formats)


def _has_generated_serializer(validator: Validator) -> TypeGuard[ModelValidator]:
    """Return whether `validator` is for a model that generated code can write field by field."""
    return isinstance(validator, ModelValidator) and not (
        validator.extra_field or validator.needs_round_trip_check
    )


def _always_writes_first_field(validator: Validator) -> TypeGuard[ModelValidator]:
    """Return whether `validator` is for a model whose text always starts with its first field."""
    if not _has_generated_serializer(validator):
        return False
    return not validator.fields or validator.fields[0].is_always_written


def _is_flat(validator: ModelValidator) -> bool:
    """Return whether one short expression, with no statement before it, serializes the model."""
    scalar_types = StringValidator | FloatValidator | BooleanValidator | LiteralValidator
    return _always_writes_first_field(validator) and all(
        isinstance(child, scalar_types) and not is_id(child) for child in validator.origin.children
    )


def _has_only_uncontested_models(union: UnionValidator) -> bool:
    return not union.contested_members and all(
        isinstance(member, ModelValidator) and member.is_model and not member.needs_round_trip_check
        for member in union.members
    )


def compile_text_serializer(validator: Validator) -> Operation:
    """Compile the conversion of a validated value to its canonical text."""
    compiler = _SerializerCompiler("write", validator)
    if not isinstance(validator, ModelValidator) or validator.needs_round_trip_check:
        expression = compiler.build_text_expression(validator, "_value")
    elif validator.extra_field:
        expression = f"_encode_json({compiler.build_wire_expression(validator, '_value')})"
    else:
        expression = compiler.build_model_text(validator, "_value")
    compiler.emit(f"return {expression}")
    return compiler.compile(
        "_value", lambda value: encode_json(run_validation(validator.to_wire, value))
    )


def compile_wire_serializer(validator: Validator, *native_types: type) -> Operation:
    """Compile the conversion of a validated value to new dicts and lists."""
    compiler = _SerializerCompiler("to_wire", validator)
    compiler.native_types = native_types
    if _has_generated_serializer(validator):
        compiler.emit("_members = {}")
        for key, field in validator.fields_by_key.items():
            source = f"_value.{field.name}"
            store = f"_members[{key!r}] = {compiler.build_wire_expression(field.validator, source)}"
            if not field.is_always_written:
                store = f"if not {compiler.build_omission_condition(field, source)}: {store}"
            compiler.emit(store)
        compiler.emit("return _members")
    else:
        compiler.emit(f"return {compiler.build_wire_expression(validator, '_value')}")
    options = WireOptions(native_types)
    return compiler.compile(
        "_value", lambda value: run_validation(validator.to_wire, value, options)
    )


def compile_native_serializer(validator: Validator, fallback: Operation) -> Operation:
    """Return a serializer that takes `native_types` too, and compiles a function for each."""

    def convert(validated: object, native_types: tuple[type, ...]) -> object:
        return get_compiled(compile_wire_serializer, validator, *native_types)(validated)

    return convert


def compile_validating_serializer(validator: Validator, fallback: Operation) -> Operation:
    """Return a serializer that encodes most free-form JSON directly, without freezing it first."""

    def write_json(value: object) -> object:
        _, is_canonical = scan_json_value(value)
        return encode_with_python_floats(value) if is_canonical else fallback(value)

    return write_json if validator is JSON_VALIDATOR else fallback
