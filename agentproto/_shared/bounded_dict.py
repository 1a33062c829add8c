"""Insertion into a mapping that has a maximum size."""

from collections import OrderedDict


def put_bounded[K, V](table: OrderedDict[K, V], key: K, value: V, max_count: int) -> V | None:
    """Set `table[key]` to `value`, and evict the oldest entry if `table` exceeds `max_count`.

    Return the evicted value, or None if no entry was evicted.
    """
    table[key] = value
    if len(table) <= max_count:
        return None
    _, evicted_value = table.popitem(last=False)
    return evicted_value
