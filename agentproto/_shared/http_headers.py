"""Normalization of HTTP headers from any web framework."""

from collections.abc import Iterable
from typing import Protocol, runtime_checkable

from ..kit import AgentProtocolValidationError, ValidationIssue


@runtime_checkable
class _SupportsItems(Protocol):
    """A mapping, or `http.client.HTTPMessage`, which has `items` but is not a `Mapping`."""

    def items(self) -> Iterable[tuple[str, str]]: ...


type RawHeaders = _SupportsItems | Iterable[tuple[str, str]]


def fold_headers(headers: RawHeaders) -> dict[str, str]:
    """Return `headers` by lowercase name, with repeated values joined by commas (RFC 9110).

    Raise `AgentProtocolValidationError` if a name or value is not a `str`.
    """
    pairs = headers.items() if isinstance(headers, _SupportsItems) else headers
    values_by_name: dict[str, list[str]] = {}
    for name, value in pairs:
        if not (isinstance(name, str) and isinstance(value, str)):
            message = "expected header names and values as str"
            raise AgentProtocolValidationError([ValidationIssue("invalid_type", (), message)])
        values_by_name.setdefault(name.lower(), []).append(value.strip(" \t"))
    return {name: ", ".join(values) for name, values in values_by_name.items()}
