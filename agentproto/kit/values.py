"""The Python representation of JSON: its limits, an explicit null, and built-in types."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Final, Literal

MISSING: Final = object()
MAX_SAFE_INTEGER: Final = 2**53 - 1
MAX_DEPTH: Final = 128
MAX_TEXT_DEPTH: Final = 512  # Keys that a model drops may nest deeper than MAX_DEPTH.
MAX_VALUES: Final = 5_000_000
MAX_CHARACTERS: Final = 64 * 2**20

# The exact types that JSON decodes to, and how an issue describes each.
JSON_TYPE_NAMES: Final[dict[type, str]] = {
    str: "a string",
    int: "a number",
    float: "a number",
    bool: "a boolean",
    type(None): "null",
    list: "an array",
    dict: "an object",
}

if TYPE_CHECKING:
    type JsonValue = bool | int | float | str | Sequence[JsonValue] | Mapping[str, JsonValue] | None

    # pyright 1.1.414 believes that `frozendict()` takes no arguments.
    class FrozenDict[K, V](frozendict[K, V]):
        def __init__(self, items: Mapping[K, V] | Iterable[tuple[K, V]] = (), /) -> None: ...

else:
    FrozenDict = frozendict  # Stored pickles refer to this name.

    class JsonValue:
        """Any JSON value. Once parsed, its arrays are tuples and its objects frozendicts."""


JsonObject = Mapping[str, JsonValue]


class Null(Enum):
    """A `null` on the wire, in an optional field, where `None` already means absent."""

    NULL = None

    def __bool__(self) -> Literal[False]:
        return False

    def __repr__(self) -> str:
        return "NULL"


NULL: Final = Null.NULL


def to_builtin(value: Any) -> Any:
    """Convert `value` to the exact built-in type that JSON decodes to, one level deep.

    A value that has no such form is returned unchanged, for the caller to reject.
    """
    cls = type(value)
    if cls in JSON_TYPE_NAMES:
        return value
    if hasattr(cls, "_kit_thaw"):  # A model, possibly from another copy or version of the kit.
        return value._kit_thaw()
    try:
        if issubclass(cls, (list, tuple)):
            return list(value)
        if cls is frozendict or issubclass(cls, Mapping):
            return dict(value.items())
    except Exception:  # A container that cannot be iterated is not JSON.
        return value
    # Call the base class's method, so that a subclass's override has no effect.
    for base, convert in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if issubclass(cls, base):
            return convert(value)
    return None if value is NULL else value
