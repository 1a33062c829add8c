"""The generic API functions, which parse, serialize and describe any supported type."""

from collections.abc import Callable, Mapping
from functools import cache, cached_property, lru_cache, partial
from math import inf
from typing import Annotated, Any, ClassVar, Final, Protocol, TypeForm, TypeVar, cast, overload

from .annotations import convert_to_declaration_error
from .builder import build_validator
from .issues import AgentProtocolValidationError, SafeParseResult, call_safely, run_validation
from .json_decoding import LONG_TEXT_LENGTH, decode_json
from .json_encoding import count_utf8_bytes, encode_json, escape_surrogates
from .markers import JavaScript
from .screen import DEFAULT_LIMITS, LimitValidator, check_limits
from .validators.base import Validator, WireOptions, find_reachable
from .validators.models import ModelValidator
from .validators.unions import UnionValidator
from .values import MAX_VALUES, JsonValue
from .warmup import Operation, install_operation

JSON_SCHEMA_DIALECT: Final = "https://json-schema.org/draft/2020-12/schema"
_MAX_CACHED_TYPE_COUNT: Final = 512


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _TypeAdapter:
    """The operations on one type. Each replaces itself with compiled code once it is hot."""

    parse: Operation
    parse_decoded: Operation  # `parse`, for a value that contains no object twice.
    validate_and_write: Operation
    convert_natively: Operation  # Converts a validated value, except instances of given types.
    # The serializers of a validated value, which have the same names on a model class.
    _kit_thaw: Operation
    _kit_write: Operation

    def __init__(self, target_type: object, validator: Validator) -> None:
        self.target_type = target_type  # This reference prevents the reuse of the type's id.
        self.validator = validator
        self.get_max_value_count = cache(partial(_compute_max_value_count, validator))
        interpret = partial(run_validation, _validate_root, validator)
        install_operation(self, "parse", validator, interpret)
        install_operation(self, "parse_decoded", validator, interpret)
        install_operation(self, "validate_and_write", validator, self._validate_and_write)
        install_operation(self, "convert_natively", validator, self._convert_natively)
        install_serializers(self, validator)

    @cached_property
    def for_arguments(self) -> _TypeAdapter:
        """The adapter for Python values, which a codec takes as results, not as wire values."""
        with convert_to_declaration_error():
            validator = build_validator(self.target_type, is_argument=True)
        return self if validator is self.validator else _TypeAdapter(self.target_type, validator)

    def _validate_and_write(self, value: object) -> Any:
        return self._kit_write(self.parse(value))

    def validate_and_convert(self, value: object, native_types: tuple[type, ...] = ()) -> Any:
        """Validate `value`, and return its wire form, in which `native_types` are not converted."""
        if native_types:
            return self.convert_natively(self.parse(value), native_types)
        return self._kit_thaw(self.parse(value))

    def _convert_natively(self, validated: object, native_types: tuple[type, ...]) -> Any:
        return run_validation(self.validator.to_wire, validated, WireOptions(native_types))


def install_serializers(owner: object, validator: Validator) -> None:
    """Give `owner` the functions that convert a validated value to its wire form and to text.

    Vendored copies of every version recognize each other's models by the name `_kit_thaw`.
    """

    def convert(validated: object) -> Any:
        return run_validation(validator.to_wire, validated)

    install_operation(owner, "_kit_thaw", validator, convert)
    install_operation(owner, "_kit_write", validator, lambda value: encode_json(convert(value)))


def _validate_root(validator: Validator, value: object) -> object:
    """Check the default limits on `value`, and validate it."""
    # Selecting a union's member first spares a new process the building of all the others.
    candidates = validator.get_candidates(value)
    if len(candidates) == 1:
        validator = candidates[0]
    is_validated_model = getattr(type(value), "_kit_validator", None) is validator
    if not is_validated_model and validator.needs_limit_check:
        check_limits(DEFAULT_LIMITS, value, validator)
    return validator.validate(value)


def _compute_max_value_count(root: Validator) -> float:
    """Return an upper bound on the number of values in a text that `root` accepts."""
    validators = find_reachable(root)
    own_limits = [each.limits.values for each in validators if isinstance(each, LimitValidator)]
    max_count = max([MAX_VALUES, *own_limits])
    if any(isinstance(each, ModelValidator) and not each.is_closed for each in validators):
        return max_count
    # No key is dropped, so a text has no more values than its canonical form has bytes.
    members = root.members if isinstance(root, UnionValidator) else [root]
    return min(max_count, max(map(_get_max_bytes, members)))


def _get_max_bytes(validator: Validator) -> float:
    if isinstance(validator, ModelValidator) and validator.options.max_bytes:
        return validator.options.max_bytes
    return inf


# Hashing a large union costs more than parsing a small event, hence the second cache.
_ADAPTERS_BY_TYPE: Final[dict[object, _TypeAdapter]] = {}
_ADAPTERS_BY_ID: Final[dict[int, _TypeAdapter]] = {}
_ANY_SERIALIZABLE: Final[Any] = Annotated[TypeVar("T"), JavaScript()]


def _get_adapter(target_type: Any) -> _TypeAdapter:
    with convert_to_declaration_error():
        if type(target_type).__hash__ is None:
            raise TypeError("the first argument must be the type, and the value the second")
        cache_key = _get_cache_key(target_type)
        adapter = _ADAPTERS_BY_TYPE.get(cache_key)
        if adapter is None:
            adapter = _TypeAdapter(target_type, build_validator(target_type))
    if adapter.target_type is target_type:
        if len(_ADAPTERS_BY_TYPE) >= _MAX_CACHED_TYPE_COUNT:
            _ADAPTERS_BY_TYPE.clear()
            _ADAPTERS_BY_ID.clear()
        _ADAPTERS_BY_TYPE[cache_key] = adapter
        _ADAPTERS_BY_ID[id(target_type)] = adapter
    return adapter


def _get_cache_key(target_type: object) -> object:
    try:
        hash(target_type)
    except TypeError:  # `Annotated` may have any metadata.
        return id(target_type)
    return target_type


def parse[T](kind: TypeForm[T], value: object) -> T:
    """Validate `value`, which is decoded JSON or a model, as the type `kind`.

    Raise `AgentProtocolValidationError` if it is invalid.
    """
    adapter = _ADAPTERS_BY_ID.get(id(kind)) or _get_adapter(kind)
    return adapter.parse(value)  # type: ignore[no-any-return]


def parse_json[T](kind: TypeForm[T], text: str | bytes | bytearray) -> T:
    """Decode the JSON `text`, and validate it as the type `kind`.

    Bytes are UTF-8, and a leading BOM is skipped. Raise `AgentProtocolValidationError` if the text
    is invalid.
    """
    adapter = _ADAPTERS_BY_ID.get(id(kind)) or _get_adapter(kind)
    value = decode_json(text, None, adapter.get_max_value_count)
    if len(text) > LONG_TEXT_LENGTH:
        return adapter.parse_decoded(value)  # type: ignore[no-any-return]
    return adapter.parse(value)  # type: ignore[no-any-return]


def parse_decoded[T](target_type: TypeForm[T], value: object) -> T:
    """Call `parse` on a result of `decode_json`. This is faster if `value` is large."""
    adapter = _ADAPTERS_BY_ID.get(id(target_type)) or _get_adapter(target_type)
    return adapter.parse_decoded(value)  # type: ignore[no-any-return]


def safe_parse[T](kind: TypeForm[T], value: object) -> SafeParseResult[T]:
    """Call `parse`. Return a truthy result with `data`, or a falsy one with `issues`."""
    return call_safely(parse, kind, value)


def safe_parse_json[T](kind: TypeForm[T], text: str | bytes | bytearray) -> SafeParseResult[T]:
    """Call `parse_json`. Return a truthy result with `data`, or a falsy one with `issues`."""
    return call_safely(parse_json, kind, text)


def make_parser[T](target_type: TypeForm[T]) -> Callable[[object], T]:
    """Return `parse` for `target_type`, as a function that skips the cache lookup when hot."""
    parse_value: Operation

    def parse_until_compiled(value: object) -> Any:
        nonlocal parse_value
        adapter = _ADAPTERS_BY_ID.get(id(target_type)) or _get_adapter(target_type)
        parse_value = adapter.validator.compiled.get("parse", parse_until_compiled)
        return adapter.parse(value)

    parse_value = parse_until_compiled

    def parse_target(value: object) -> T:
        return parse_value(value)  # type: ignore[no-any-return]

    return parse_target


@lru_cache(maxsize=_MAX_CACHED_TYPE_COUNT)
def _get_instance_adapter(cls: Any) -> _TypeAdapter:
    if not hasattr(cls, "__dataclass_fields__"):
        return _get_adapter(JsonValue)
    # Leave the type parameters unbound, since their defaults may not apply to the instance.
    parameters = getattr(cls, "__parameters__", ())
    return _get_adapter(cls[parameters] if parameters else cls)


def _serialize_unvalidated(method_name: str, value: object) -> Any:
    """Serialize a `value` that is not a model with the adapter method that validates it first."""
    adapter = _get_instance_adapter(cast(Any, type(value)))
    try:
        return getattr(adapter, method_name)(value)
    except AgentProtocolValidationError:
        if adapter.target_type is not JsonValue:
            raise
    # The value may contain enums, dates and UUIDs.
    return getattr(_get_adapter(_ANY_SERIALIZABLE), method_name)(value)


_write_unvalidated: Final = partial(_serialize_unvalidated, "validate_and_write")
_convert_unvalidated: Final = partial(_serialize_unvalidated, "validate_and_convert")


def to_json(value: object, target_type: TypeForm[Any] | None = None) -> str:
    """Return the canonical text of `value`, a model or any JSON value. It encodes as UTF-8.

    With a `target_type`, validate `value` as that type, and apply its codecs. Raise
    `AgentProtocolValidationError` if `value` is invalid, or its text could not be parsed.
    """
    if target_type is None:
        text: str = getattr(type(value), "_kit_write", _write_unvalidated)(value)
    else:
        adapter = _ADAPTERS_BY_ID.get(id(target_type)) or _get_adapter(target_type)
        text = adapter.for_arguments.validate_and_write(value)
    return text if text.isascii() else escape_surrogates(text)


@overload
def to_dict(
    value: _Dataclass | Mapping[str, object], target_type: None = None
) -> dict[str, JsonValue]: ...
@overload
def to_dict(value: object, target_type: TypeForm[Any] | None = None) -> JsonValue: ...
@overload
def to_dict(
    value: _Dataclass | Mapping[str, object],
    target_type: None = None,
    *,
    native_types: tuple[type, ...],
) -> dict[str, object]: ...
@overload
def to_dict(
    value: object, target_type: TypeForm[Any] | None = None, *, native_types: tuple[type, ...]
) -> object: ...
def to_dict(
    value: object, target_type: TypeForm[Any] | None = None, *, native_types: tuple[type, ...] = ()
) -> Any:
    """Convert `value`, a model or any JSON value, to new dicts and lists with wire names.

    `target_type` and the errors are as for `to_json`. Instances of `native_types`, such as
    `datetime`, are not converted, for a writer of TOML or YAML.
    """
    if target_type is not None:
        adapter = _ADAPTERS_BY_ID.get(id(target_type)) or _get_adapter(target_type)
        return adapter.for_arguments.validate_and_convert(value, tuple(native_types))
    if native_types:
        adapter = _get_instance_adapter(cast(Any, type(value)))
        if adapter.target_type is JsonValue:  # That type would convert the nested models.
            adapter = _get_adapter(_ANY_SERIALIZABLE)
        return adapter.validate_and_convert(value, tuple(native_types))
    return getattr(type(value), "_kit_thaw", _convert_unvalidated)(value)


def json_size(value: object) -> int:
    """Return the number of UTF-8 bytes in the canonical text of `value`."""
    return count_utf8_bytes(to_json(value))


def json_schema_of[T](kind: TypeForm[T], *, strict: bool = False) -> dict[str, JsonValue]:
    """Return a JSON Schema that accepts the canonical form of every valid value of `kind`.

    If `strict`, return one for the strict tools of OpenAI and Anthropic instead, or raise
    `DeclarationError` if their subset of JSON Schema cannot express `kind`.
    """
    return build_schema_document(kind, published=False, strict=strict)


def build_schema_document(
    target_type: object, *, published: bool, strict: bool = False
) -> dict[str, JsonValue]:
    """Build the schema for `target_type`. The digest of a `published` schema never changes."""
    try:
        from .schemas import SchemaBuilder  # type: ignore[import-not-found, unused-ignore]
        from .strict_schemas import StrictSchemaBuilder  # type: ignore[import-not-found, unused-ignore]
    except ModuleNotFoundError:
        raise ImportError("this copy was vendored without its `schemas` component") from None
    builder = StrictSchemaBuilder() if strict else SchemaBuilder(is_published=published)
    body = run_validation(builder.build_document, _get_adapter(target_type).validator)
    return body if strict else {"$schema": JSON_SCHEMA_DIALECT, **body}  # type: ignore[no-any-return, unused-ignore]
