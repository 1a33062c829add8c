"""Support for models inside pydantic and FastAPI. The hooks use dicts, so neither is imported.

pydantic validates each member of a union separately, and takes the first that succeeds. So a model
finds the other members, with `pydantic_unions`, and lets the kit's union rule choose. It also
reports how many fields it set, which is how pydantic chooses between it and a foreign member.
"""

import typing
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from types import NoneType
from typing import Annotated, Any, cast

from .annotations import iterate_union_members, split_generic, unwrap_hint
from .api import parse, to_dict
from .builder import build_validator, get_model_validator
from .issues import (
    AgentProtocolValidationError,
    DeclarationError,
    ValidationIssue,
    quote_name,
    run_validation,
)
from .markers import Codec, Marker
from .pydantic_unions import (
    DELEGATING_MARKER_TYPES,
    UnionContext,
    find_union_contexts,
    is_kit_model,
    iterate_types_at_path,
)
from .schemas import Definition, Schema, SchemaBuilder
from .validators.containers import MappingValidator
from .validators.models import Field, ModelValidator
from .values import JsonValue


class _DelegatedType:
    """Collects the markers of `source` while pydantic passes it from each annotation to the next.

    A hook gets the type without its annotations, the outermost first. The schema is built after the
    innermost, so that it has every marker, and pydantic still applies its own constraints to it.
    """

    def __init__(self, source: Any, *markers: Marker) -> None:
        self._source = source
        self._markers = markers

    def add_inner_marker(self, marker: Marker) -> _DelegatedType:
        return _DelegatedType(self._source, marker, *self._markers)

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Schema:
        target_type: Any = Annotated[self._source, *self._markers]
        contexts = find_union_contexts(self._source)
        validate = partial(_validate_each_use, _validate_checked, target_type, contexts)
        return _build_delegating_schema(target_type, validate)


def build_core_schema(owner: object, source: Any, handler: Any) -> Schema:
    """Build the pydantic schema for the type `source`. `owner` is the marker on it, if any."""
    if not isinstance(owner, Marker):
        validate = partial(
            _validate_each_use, _validate_member, source, find_union_contexts(source)
        )
        return _build_delegating_schema(source, validate)
    if isinstance(source, _DelegatedType):
        return cast(Schema, handler(source.add_inner_marker(owner)))
    if isinstance(owner, DELEGATING_MARKER_TYPES):
        return cast(Schema, handler(_DelegatedType(source, owner)))
    target_type: Any = Annotated[source, owner]
    validator = build_validator(target_type)

    def validate_result(value: object) -> object:
        validated = parse(target_type, value)
        # pydantic cannot serialize a `frozendict` as the mapping that it has built.
        return value if isinstance(validator, MappingValidator) else validated

    def build_json_schema(core_schema: Schema, handler: Any) -> Schema:
        return {**handler(core_schema), **_PydanticSchemaBuilder(handler).build_schema(validator)}

    return {
        "type": "function-after",
        "schema": handler(source),
        "function": {"type": "no-info", "function": validate_result},
        "metadata": {"pydantic_js_annotation_functions": [build_json_schema]},
    }


def _build_delegating_schema(target_type: Any, validate: object) -> Schema:
    """Build a schema in which the kit validates, serializes and describes `target_type`."""
    get_validator = cache(partial(build_validator, target_type))  # Its names may not exist yet.

    def serialize(validated: object, info: Any) -> object:
        _check_is_unfiltered(info)
        validator = get_validator()
        if isinstance(validator, ModelValidator):
            return to_dict(validated)
        return run_validation(validator.to_wire, validated)

    def build_json_schema(core_schema: Schema, handler: Any) -> Schema:
        return _PydanticSchemaBuilder(handler).build_schema(get_validator())

    fields = _build_field_schemas(target_type)
    return {
        "type": "function-wrap",
        "function": {"type": "no-info", "function": validate},
        "schema": {"type": "typed-dict", "fields": fields, "extra_behavior": "ignore"},
        "serialization": {"type": "function-plain", "function": serialize, "info_arg": True},
        "metadata": {"pydantic_js_annotation_functions": [build_json_schema]},
    }


def _check_is_unfiltered(info: Any) -> None:
    if info.include is not None or info.exclude:
        raise ValueError("a checked value is written whole; it takes no include or exclude")


@cache
def get_model_serializer(pydantic_core: Any) -> object:
    """Return the serializer for a model in an `Any` field, or under `serialize_as_any=True`."""

    def serialize(instance: object, info: Any) -> object:
        _check_is_unfiltered(info)
        return to_dict(instance)

    serialization = {"type": "function-plain", "function": serialize, "info_arg": True}
    return pydantic_core.SchemaSerializer({"type": "any", "serialization": serialization})


def _build_field_schemas(target_type: Any) -> Schema:
    """Describe a model's fields, for pydantic to count, and its tags, for a `discriminator`."""
    if not is_kit_model(target_type):
        return {}
    try:
        validator = build_validator(target_type)
        fields = validator.fields_by_key.values()
    except DeclarationError:  # An annotation may name a class that is defined later.
        return {}
    return {field.name: _build_field_schema(field, validator.literals_by_key) for field in fields}


def _build_field_schema(field: Field, literals_by_key: Mapping[str, Any]) -> Schema:
    schema: Schema = {"type": "any"}
    if field.key in literals_by_key:
        schema = {"type": "literal", "expected": literals_by_key[field.key].wire_values}
    return {
        "type": "typed-dict-field",
        "validation_alias": field.key,
        "required": False,
        "schema": schema,
    }


def _validate_each_use(
    validate: Callable[..., object],
    target_type: Any,
    contexts: list[UnionContext] | None,
    value: object,
    count_fields: Any,
) -> object:
    """Call `validate` in each of `contexts`, since it is not known which one `value` is in.

    If they disagree, reject `value`. In a union, another member then gets it.
    """
    results = []
    errors = []
    possible_contexts: list[UnionContext | None] = [*contexts] if contexts else [None]
    for context in possible_contexts:
        try:
            results.append(validate(target_type, context, value, count_fields))
        except AgentProtocolValidationError as error:
            errors.append(error)
    if results and errors:
        raise _make_union_error(
            "the result depends on which use of an alias this is, which pydantic does not tell; "
            "annotate each union that contains the alias with Checked()"
        )
    if errors:
        raise errors[0]
    return results[0]


def _validate_checked(
    target_type: Any, context: UnionContext | None, value: object, count_fields: Any
) -> object:
    """Validate a type that is delegated to the kit, but may be in a union that is not."""
    validated = parse(target_type, value)
    cls = type(validated)
    if not (context and is_kit_model(cls)):
        return validated
    source, _ = unwrap_hint(target_type)
    own_members = list(iterate_types_at_path(target_type, []))
    # A model with a `Codec` has another wire form, so it does not compete by its keys.
    selected_members = [
        member
        for member, metadata in iterate_union_members(target_type)
        if split_generic(member)[0] is cls and not any(isinstance(each, Codec) for each in metadata)
    ]
    other_candidates = [
        each for each in context.candidates if each not in own_members and each != source
    ]
    if selected_members and other_candidates:
        candidates = [*selected_members, *other_candidates]
        _validate_member(cls, UnionContext(candidates, [cls]), value, count_fields)
    return validated


def _validate_member(
    target_type: Any, context: UnionContext | None, value: object, count_fields: Any
) -> object:
    """Validate `value` as `target_type`, and reject it if another candidate fits better."""
    if not is_kit_model(target_type):
        return parse(target_type, value)
    candidates, substitutes = context or ([target_type], [target_type])
    validated: Any = parse(cast(Any, typing.Union)[*filter(is_kit_model, candidates)], value)
    class_name = type(validated).__name__
    classes = tuple(split_generic(each)[0] for each in filter(is_kit_model, substitutes))
    if not isinstance(validated, classes):
        raise _make_union_error(f"it is a {class_name}, not a {target_type.__name__}")
    foreign_types = [each for each in candidates if not (is_kit_model(each) or each is NoneType)]
    if type(value) is not dict or (context and not foreign_types):
        return validated
    wire_value = to_dict(validated)
    if context:
        lost_keys = _find_keys_of_foreign_types(value, type(validated), foreign_types)
    else:  # Without the stack, any dropped key may belong to another candidate.
        lost_keys = list(_iterate_dropped_keys(value, wire_value))
    if lost_keys:
        raise _make_union_error(f"{class_name} would drop {quote_name(str(lost_keys[0]))}")
    count_fields(wire_value)
    return validated


def _find_keys_of_foreign_types(
    data: dict[object, object], cls: type, foreign_types: list[Any]
) -> list[object]:
    """Return the keys of `data` that the model `cls` drops and one of `foreign_types` keeps."""
    validator = get_model_validator(cls)
    if validator.literals_by_key or validator.extra_field:  # A matching tag decides the union.
        return []
    return [
        key
        for key in data
        if key not in validator.fields_by_key and _is_kept_by_any(key, foreign_types)
    ]


def _iterate_dropped_keys(raw_value: Any, wire_value: Any) -> Iterator[object]:
    """Yield the keys, at any depth, that are not null in `raw_value` and absent in `wire_value`."""
    if type(raw_value) is dict and type(wire_value) is dict:
        for key, member in raw_value.items():
            if key in wire_value:
                yield from _iterate_dropped_keys(member, wire_value[key])
            elif member is not None:
                yield key
    elif type(raw_value) is list and type(wire_value) is list:
        for raw_item, wire_item in zip(raw_value, wire_value, strict=False):
            yield from _iterate_dropped_keys(raw_item, wire_item)


def _is_kept_by_any(key: object, foreign_types: list[Any]) -> bool:
    """Return whether one of `foreign_types` declares `key`, or accepts any key."""
    for cls, _ in map(split_generic, foreign_types):
        fields = getattr(cls, "__pydantic_fields__", None) or getattr(cls, "__annotations__", {})
        aliases = [getattr(field, "alias", None) for field in fields.values()]
        if key in fields or key in aliases or cls in (dict, Mapping, JsonValue):
            return True
    return False


def _make_union_error(message: str) -> AgentProtocolValidationError:
    return AgentProtocolValidationError([ValidationIssue("invalid_union", (), message)])


class _PydanticSchemaBuilder(SchemaBuilder):
    """Stores its definitions among pydantic's, which is where OpenAPI looks for them."""

    def __init__(self, handler: Any) -> None:
        super().__init__()
        self._handler = handler

    def build_reference(self, definition: Definition, name: str) -> Schema:
        module = definition.cls.__module__ if isinstance(definition, ModelValidator) else __name__
        key = f"{module}.{name}:{id(definition)}"
        reference: Schema = self._handler(
            {
                "type": "definitions",
                "definitions": [{"type": "any", "ref": key}],
                "schema": {"type": "definition-ref", "schema_ref": key},
            }
        )
        schema = self._handler.resolve_ref_schema(reference)
        if not schema:
            schema["title"] = name  # Mark it as built first, since it may be recursive.
            schema |= self.build_definition(definition)
        return reference
