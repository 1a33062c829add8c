"""The flat JSON Schemas with which MCP and ACP request input, and the validation of answers."""

from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Final

from .._shared import string_formats, url
from ..kit import JsonValue, Wire, model
from .json_helpers import CamelCaseModel, as_array, as_object, get_text
lazy from .._shared.bounds import find_bound_violations
lazy from .._shared.patterns.matcher import PatternBudget
lazy from .._shared.patterns.syntax import PatternError

_FORMAT_TESTS: Final[dict[str | None, Callable[[str], bool]]] = {
    "date": lambda text: string_formats.is_date(text),
    "date-time": lambda text: string_formats.is_datetime(text),
    "email": lambda text: string_formats.is_email(text),
    "uri": lambda text: url.is_url(text),
}


@model
class OptionSchema(CamelCaseModel):
    """The JSON Schema of one choice. `const` is the value that the agent expects for it."""

    const: JsonValue = None
    title: str | None = None
    description: str | None = None


@model
class FieldSchema(CamelCaseModel):
    """The JSON Schema of one field of a form."""

    type: JsonValue = None
    title: str | None = None
    description: str | None = None
    enum: tuple[JsonValue, ...] = ()
    one_of: tuple[OptionSchema, ...] = ()
    any_of: tuple[OptionSchema, ...] = ()
    item_schema: Annotated[FieldSchema | None, Wire("items")] = None
    minimum: int | float | None = None
    maximum: int | float | None = None
    min_length: int | None = None
    max_length: int | None = None
    min_items: int | None = None
    max_items: int | None = None
    pattern: str | None = None
    format: str | None = None


@model
class FormSchema(CamelCaseModel):
    """The JSON Schema of a form."""

    properties: Mapping[str, FieldSchema] | None = None
    required: tuple[str, ...] = ()


def read_question_options(question: JsonValue) -> tuple[OptionSchema, ...]:
    """Return the options of a `question` from Claude Code or Codex. An answer is a label."""
    return tuple(
        OptionSchema(const=get_text(option, "label"), description=get_text(option, "description"))
        for option in as_array(as_object(question).get("options"))
    )


def find_violations(schema: FieldSchema, value: JsonValue) -> Iterator[str]:
    """Yield a message for each constraint of `schema` that the answer `value` violates."""
    if isinstance(value, str):
        yield from find_bound_violations(
            len(value), schema.min_length, schema.max_length, " characters"
        )
        if schema.format in _FORMAT_TESTS and not _FORMAT_TESTS[schema.format](value):
            yield f"expected the format {schema.format}"
        if schema.pattern and not _may_match(schema.pattern, value):
            yield "expected text that matches the field's pattern"
    elif isinstance(value, tuple):
        yield from find_bound_violations(len(value), schema.min_items, schema.max_items, " items")
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield from find_bound_violations(value, schema.minimum, schema.maximum, "")


def _may_match(pattern: str, text: str) -> bool:
    try:
        return PatternBudget().matches(pattern, text, full_match=False)
    except PatternError:  # The pattern is invalid or too slow, so the agent must judge the answer.
        return True
