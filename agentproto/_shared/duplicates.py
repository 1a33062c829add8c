"""Detection of repeated identifiers."""

from collections.abc import Iterable, Iterator

from ..kit.internal import join_surrogates


def find_duplicate_indexes(identifiers: Iterable[str]) -> Iterator[int]:
    """Yield the index of each of `identifiers` that equals an earlier one."""
    first_indexes: dict[str, int] = {}
    for index, identifier in enumerate(identifiers):
        if first_indexes.setdefault(join_surrogates(identifier), index) != index:
            yield index
