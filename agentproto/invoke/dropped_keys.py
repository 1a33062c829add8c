"""Detection of the unknown keys that parsing dropped."""

from collections.abc import Iterator
from typing import NamedTuple


class DroppedKey(NamedTuple):
    """A key and its value, in the object at `parent_path`."""

    parent_path: tuple[str, ...]
    key: str
    value: object


def find_dropped_keys(
    raw_value: object, serialized_model: object, parent_path: tuple[str, ...] = ()
) -> Iterator[DroppedKey]:
    """Yield each key that `raw_value` has and `serialized_model` lacks.

    `raw_value` is decoded JSON, and `serialized_model` is the `to_dict` of the model parsed from
    it. Nested objects are searched, but arrays are not.
    """
    if not isinstance(raw_value, dict) or not isinstance(serialized_model, dict):
        return
    if raw_value == serialized_model:
        return
    for key, value in raw_value.items():
        if key in serialized_model:
            yield from find_dropped_keys(value, serialized_model[key], (*parent_path, key))
        else:
            yield DroppedKey(parent_path, key, value)
