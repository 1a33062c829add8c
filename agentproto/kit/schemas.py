"""Builds JSON Schemas from validators."""

import inspect
import re
from math import inf
from typing import Any, Final, cast

from .builder import JSON_VALIDATOR
from .json_encoding import encode_json
from .markers import CONTROL_CLASS, PLAIN_LINE, SPACE_CLASS, TRIMMED, Format
from .screen import LimitValidator, Screen
from .validators.base import RuleValidator, Validator
from .validators.codecs import CodecValidator
from .validators.containers import ArrayValidator, JsonValidator, MappingValidator
from .validators.models import Field, ModelValidator
from .validators.scalars import FloatValidator, IntegerValidator, LiteralValidator, StringValidator
from .validators.unions import UnionValidator

type Schema = dict[str, Any]
# What gets an entry in `$defs`: a model, a recursive container, or limited JSON.
type Definition = Validator | Screen

_SCHEMA_TYPE_NAMES: Final = {str: "string", int: "integer", bool: "boolean", type(None): "null"}
_LIMITED_JSON_NAME: Final = "ScreenedJson"  # The published schemas' digests depend on this name.
_PYTHON_ONLY_SYNTAX: Final = r"\(\?[aiLmsux(P#>-]|\\[AZzUN1-9]|(?<!\\)[*+?}]\+|\{,|\[\^?\]"
_LOOKAROUND_SYNTAX: Final = r"\(\?<?[=!]"
_VISIBLE_CHARACTER: Final = f"[^{SPACE_CLASS}{CONTROL_CLASS}]"
_PATTERNS_WITHOUT_LOOKAROUND: Final = {
    TRIMMED.test: rf"[^{SPACE_CLASS}](?:[\s\S]*[^{SPACE_CLASS}])?",
    PLAIN_LINE.test: rf"{_VISIBLE_CHARACTER}(?:[^{CONTROL_CLASS}]*{_VISIBLE_CHARACTER})?",
}


class SchemaBuilder:
    """Builds one schema, and collects the definitions that it refers to.

    By default a schema is for tools, which reject lookaround and a root without `"type"`. If
    `is_published`, it is exact instead, and has no docstrings, so that its digest is the same
    under `python -OO`.
    """

    def __init__(self, *, is_published: bool = False) -> None:
        self._is_published = is_published
        self._definition_names: dict[Definition, str] = {}
        self._definitions: dict[str, Schema] = {}

    def build_document(self, validator: Validator) -> Schema:
        """Build the root schema for `validator`, with its `$defs`."""
        if isinstance(validator, ModelValidator):
            schema = self._build_model(validator)
        else:
            schema = self.build_schema(validator)
        if validator.json_types == (dict,) and not self._is_published:
            schema["type"] = "object"
        if self._definitions:
            schema["$defs"] = self._definitions
        return schema

    def build_schema(self, validator: Validator) -> Schema:
        """Build the subschema for `validator`."""
        match validator:
            case StringValidator():
                return self._build_string(validator)
            case FloatValidator():
                type_name = "integer" if isinstance(validator, IntegerValidator) else "number"
                bounds = _drop_infinite(minimum=validator.minimum, maximum=validator.maximum)
                return {"type": type_name, **bounds}
            case LiteralValidator():
                return _build_literal(validator)
            case ArrayValidator(is_recursive=True):
                return self.build_reference(validator, "RecursiveArray")
            case MappingValidator(is_recursive=True):
                return self.build_reference(validator, "RecursiveObject")
            case ArrayValidator() | MappingValidator():
                return self.build_definition(validator)
            case ModelValidator():
                return self.build_reference(validator, validator.cls.__name__)
            case UnionValidator():
                return self._build_union(validator)
            case LimitValidator():
                return self._build_limited(validator)
            case RuleValidator():
                return self.build_schema(validator.inner) | _collect_rule_keywords(validator)
            case CodecValidator():
                return self.build_schema(validator.inner)
            case JsonValidator():
                return {}
        [json_type] = validator.json_types
        return {"type": _SCHEMA_TYPE_NAMES[json_type]}

    def build_reference(self, definition: Definition, name: str) -> Schema:
        """Return a `$ref` to `definition`, which is added to `$defs` under a variant of `name`."""
        if definition not in self._definition_names:
            name = re.sub("[^A-Za-z0-9_]", "_", name)
            while name in self._definitions:
                name += "_"
            self._definition_names[definition] = name
            self._definitions[name] = {}  # Reserve the name, since the definition may be recursive.
            self._definitions[name] |= self.build_definition(definition)
        return {"$ref": f"#/$defs/{self._definition_names[definition]}"}

    def build_definition(self, definition: Definition) -> Schema:
        """Build the schema for a model, a container, or free-form JSON within a `Screen`."""
        match definition:
            case ModelValidator():
                return self._build_model(definition)
            case ArrayValidator():
                return self._build_array(definition)
            case MappingValidator():
                return self._build_mapping(definition)
            case _:
                return self._build_limited_json(cast(Screen, definition))

    def _build_limited_json(self, definition: Screen) -> Schema:
        scalar_schemas = [{"type": name} for name in ("string", "number", "boolean", "null")]
        array_schema = {
            "type": "array",
            "items": self.build_reference(definition, _LIMITED_JSON_NAME),
            **_drop_infinite(maxItems=definition.entries),
        }
        value_schema = self.build_reference(definition, _LIMITED_JSON_NAME)
        object_schema = _build_limited_object(definition, value_schema)
        return {"anyOf": [*scalar_schemas, array_schema, object_schema]}

    def _build_array(self, validator: ArrayValidator) -> Schema:
        schema: Schema = {"type": "array"}
        item_schemas = [self.build_schema(child) for child in validator.children]
        if not validator.is_fixed:
            schema["items"] = item_schemas[0]
        elif item_schemas:
            schema["prefixItems"] = item_schemas
        min_length = validator.min_length or -inf
        return schema | _drop_infinite(minItems=min_length, maxItems=validator.max_length)

    def _build_mapping(self, validator: MappingValidator) -> Schema:
        key_schema = self.build_schema(validator.key_validator)
        value_schema = self.build_schema(validator.value_validator)
        schema: Schema = {"type": "object", "additionalProperties": value_schema}
        if key_schema != {"type": "string"}:
            schema["propertyNames"] = key_schema
        min_length = validator.min_length or -inf
        return schema | _drop_infinite(minProperties=min_length, maxProperties=validator.max_length)

    def _build_model(self, validator: ModelValidator) -> Schema:
        name = validator.cls.__name__
        schema: Schema = {"title": name}
        docstring = inspect.cleandoc(validator.cls.__doc__ or name)
        # The default docstring of a model is its name, and that of a dataclass its signature.
        is_default_docstring = docstring == name or docstring.startswith(f"{name}(")
        if not (self._is_published or is_default_docstring):
            schema["description"] = docstring
        additional_properties = not validator.is_closed
        if validator.extra_field:
            extra_schema = self.build_schema(validator.extra_field.validator)
            additional_properties = extra_schema["additionalProperties"]
        schema["type"] = "object"
        schema["properties"] = {
            key: self._build_field(field) for key, field in validator.fields_by_key.items()
        }
        schema["required"] = list(validator.required_fields)
        schema["additionalProperties"] = additional_properties
        return schema | _collect_rule_keywords(validator)

    def _build_field(self, field: Field) -> Schema:
        schema: Schema = self.build_schema(field.validator)
        if field.is_optional and field.null_is_absent and schema:
            schema = {"anyOf": [*schema.get("anyOf", [schema]), {"type": "null"}]}
        if field.description:
            schema["description"] = field.description
        if field.fills_default:
            default = field.get_wire_default()
            if default == field.get_wire_default():  # A factory may return a new id each time.
                schema["default"] = default
        return schema

    def _build_union(self, validator: UnionValidator) -> Schema:
        tag = validator.tag
        # A catch-all remains for every tag value, beside the member that lists the value.
        is_exclusive = (
            tag is not None
            and validator.json_types == (dict,)
            and all(len(members) == 1 for members in tag.members_by_value.values())
        )
        member_schemas = [self.build_schema(member) for member in validator.members]
        return {"oneOf" if is_exclusive else "anyOf": member_schemas}

    def _build_limited(self, validator: LimitValidator) -> Schema:
        schema = self.build_schema(validator.inner)
        if not validator.limits.applies_to_every_key:
            return schema
        limited_json = self.build_reference(validator.limits, _LIMITED_JSON_NAME)
        if validator.inner is JSON_VALIDATOR:
            return limited_json
        if schema == self.build_schema(JSON_VALIDATOR.validators_by_type[dict]):
            return _build_limited_object(validator.limits, limited_json)
        return {"allOf": [schema, limited_json]}

    def _build_string(self, validator: StringValidator) -> Schema:
        schema = {"type": "string", **_build_lengths(validator.min_length, validator.max_length)}
        for string_format in validator.formats:
            if string_format.schema_format:
                schema["format"] = string_format.schema_format
        patterns = list(filter(None, map(_get_portable_pattern, validator.formats)))
        pattern = _join_patterns(patterns) if self._is_published else _choose_pattern(patterns)
        if pattern:
            schema["pattern"] = pattern
        return schema


def _collect_rule_keywords(validator: ModelValidator | RuleValidator) -> Schema:
    return {keyword: value for rule in validator.rules for keyword, value in rule.schema.items()}


def _drop_infinite(**bounds: float) -> Schema:
    return {keyword: bound for keyword, bound in bounds.items() if abs(bound) != inf}


def _build_lengths(min_length: float, max_length: float) -> Schema:
    # A schema counts code points, and one code point can be two UTF-16 code units.
    return _drop_infinite(minLength=(min_length + 1) // 2 or -inf, maxLength=max_length)


def _join_patterns(patterns: list[str]) -> str | None:
    """Combine `patterns` into one, because code generators turn an `allOf` into an object type."""
    if not patterns:
        return None
    # Python's $ would also match before a final line feed.
    *others, last = (rf"(?:{pattern})(?![\s\S])" for pattern in patterns)
    lookaheads = "".join(f"(?={other})" for other in others)
    return f"^{lookaheads}{last}"


def _choose_pattern(patterns: list[str]) -> str | None:
    """Choose one of `patterns` that needs no lookaround, a user's before one of the kit's."""
    choices = [pattern for pattern in patterns if not re.search(_LOOKAROUND_SYNTAX, pattern)]
    choices += filter(None, map(_PATTERNS_WITHOUT_LOOKAROUND.get, patterns))
    return f"^(?:{choices[0]})$" if choices else None


def _get_portable_pattern(string_format: Format) -> str | None:
    """Return the pattern of `string_format`, if it has the same meaning in JavaScript."""
    if callable(string_format.test):
        return None
    compiled: re.Pattern[str] = cast(Any, string_format.matches).__self__
    if compiled.flags & ~re.UNICODE or re.search(_PYTHON_ONLY_SYNTAX, compiled.pattern):
        return None
    return compiled.pattern


def _build_literal(validator: LiteralValidator) -> Schema:
    # Sort, because `typing` may return a cached, equal `Literal` that lists another order.
    values = sorted(validator.wire_values, key=encode_json)
    type_names = {_SCHEMA_TYPE_NAMES[type(value)] for value in values}
    schema: Schema = {"type": type_names.pop()} if len(type_names) == 1 else {}
    return schema | ({"const": values[0]} if validator.is_constant else {"enum": values})


def _build_limited_object(limits: Screen, value_schema: Schema) -> Schema:
    key_schema: Schema = {"type": "string"}
    if limits.rejected_keys:
        key_schema["not"] = {"enum": sorted(limits.rejected_keys)}
    if limits.key_length:
        key_schema |= _build_lengths(limits.key_length.min, limits.key_length.max)
    return {
        "type": "object",
        "additionalProperties": value_schema,
        "propertyNames": key_schema,
        **_drop_infinite(maxProperties=limits.entries),
    }
