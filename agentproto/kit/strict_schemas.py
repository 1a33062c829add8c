"""Builds the schemas that the strict tools of both OpenAI and Anthropic accept.

In their common subset of JSON Schema, the root is an object, every object is closed and requires
all of its properties, and nothing is recursive. Bounds and patterns are not in the subset, so they
go into descriptions. The parser still checks them.
"""

from typing import Final, NoReturn

from .issues import DeclarationError
from .json_encoding import encode_json
from .schemas import Definition, Schema, SchemaBuilder
from .screen import LimitValidator
from .validators.base import Validator
from .validators.containers import ArrayValidator, JsonValidator, MappingValidator
from .validators.models import Field, ModelValidator
from .validators.scalars import LiteralValidator, StringValidator

_SUPPORTED_KEYWORDS: Final = {
    "$ref", "additionalProperties", "anyOf", "const", "description", "enum", "format", "items",
    "properties", "required", "title", "type",
}  # fmt: skip


class StrictSchemaBuilder(SchemaBuilder):
    """Raises `DeclarationError` for a type that the subset cannot express."""

    def __init__(self) -> None:
        super().__init__()
        self._enclosing_models: list[ModelValidator] = []
        self._location = ""

    def build_document(self, validator: Validator) -> Schema:
        if not isinstance(validator.unwrapped, ModelValidator):
            raise DeclarationError(
                "the root of a strict schema must be one model; "
                "make the type a field of a model, or give each member of a union its own tool"
            )
        return super().build_document(validator.unwrapped)

    def build_schema(self, validator: Validator) -> Schema:
        match validator:
            case LimitValidator():
                return self.build_schema(validator.inner)
            case MappingValidator():
                self._reject("a mapping", "use a sequence of models that have a key and a value")
            case JsonValidator():
                self._reject("free-form JSON", "declare its type, or use a string")
            case ArrayValidator(is_fixed=True):
                self._reject("a tuple of fixed types", "use a model, or tuple[T, ...]")
            case ArrayValidator(is_recursive=True):
                self._reject("a recursive alias", "declare a fixed number of levels")
            case LiteralValidator() if len(set(map(type, validator.wire_values))) > 1:
                # Every schema must have one `type`.
                constants = (LiteralValidator([value]) for value in validator.wire_values)
                return {"anyOf": [self.build_schema(constant) for constant in constants]}
        schema = super().build_schema(validator)
        if isinstance(validator, StringValidator) and validator.formats:
            schema.pop("pattern", None)
            expectations = (string_format.expected for string_format in validator.formats)
            schema["description"] = f"Expected {'; '.join(expectations)}."
        if "oneOf" in schema:
            schema["anyOf"] = schema.pop("oneOf")
        return _move_constraints_to_description(schema)

    def build_reference(self, definition: Definition, name: str) -> Schema:
        if definition in self._enclosing_models:
            self._reject("a recursive model", "declare a fixed number of levels")
        return super().build_reference(definition, name)

    def _build_model(self, validator: ModelValidator) -> Schema:
        if validator.extra_field:
            self._location = f"{validator.cls.__qualname__}.{validator.extra_field.name}"
            self._reject("undeclared keys", "declare each key as a field")
        self._enclosing_models.append(validator)
        schema = super()._build_model(validator)
        self._enclosing_models.pop()
        schema["required"] = list(validator.fields_by_key)
        schema["additionalProperties"] = False
        return _move_constraints_to_description(schema)

    def _build_field(self, field: Field) -> Schema:
        outer_location = self._location
        self._location = f"{self._enclosing_models[-1].cls.__qualname__}.{field.name}"
        schema = self.build_schema(field.validator)
        # Every property is required, so null is the only way to leave one out.
        if field.null_is_absent or (field.is_optional and field.defaults_on_error):
            schema = _add_alternative(schema, {"type": "null"})
        elif field.is_optional and type(None) not in field.validator.json_types:
            remedy = 'give the model nulls="absent", or add `| Null` to the field'
            self._reject("an optional field that rejects null", remedy)
        self._location = outer_location
        if field.description:
            schema = _add_description(schema, field.description)
        return schema

    def _reject(self, subject: str, remedy: str) -> NoReturn:
        raise DeclarationError(
            f"{self._location}: a strict schema cannot express {subject}; {remedy}"
        )


def _add_alternative(schema: Schema, alternative: Schema) -> Schema:
    if schema.keys() == {"anyOf"}:
        return {"anyOf": [*schema["anyOf"], alternative]}
    return {"anyOf": [schema, alternative]}


def _add_description(schema: Schema, text: str) -> Schema:
    """Return `schema` with `text` at the start of its description."""
    if "$ref" in schema:  # A reference may have no other keyword.
        schema = {"anyOf": [schema]}
    return schema | {"description": f"{text}\n\n{schema.get('description', '')}".strip()}


def _move_constraints_to_description(schema: Schema) -> Schema:
    supported = {key: value for key, value in schema.items() if key in _SUPPORTED_KEYWORDS}
    constraints = [f"{key}: {encode_json(schema[key])}" for key in schema if key not in supported]
    if not constraints:
        return schema
    text = f"{supported.pop('description', '')}\n\n{', '.join(constraints)}".strip()
    return _add_description(supported, text)
