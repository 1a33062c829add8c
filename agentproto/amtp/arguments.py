"""Checks on the arguments of public functions: models, headers and text sizes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Final, TypeGuard

from .._shared.http_headers import RawHeaders, fold_headers
from ..kit import ValidationIssue, safe_parse
from ..kit.internal import call_safely, format_path
from .errors import AMTPError, make_field_detail

# Limits a request body, a JSON block of a page, a query and an event.
MAX_BODY_BYTES: Final = 2**20

# The wire form that a caller may pass in place of a model.
type WireObject = Mapping[str, object]
# A wire form that this package is building or reading.
type WireDict = dict[str, Any]


def is_object(value: object) -> TypeGuard[Mapping[str, Any]]:
    """Return whether `value` is a JSON object, frozen or not."""
    return isinstance(value, Mapping)


def is_array(value: object) -> TypeGuard[Sequence[Any]]:
    """Return whether `value` is a JSON array, frozen or not."""
    return isinstance(value, tuple | list)


def ensure_model[T](model_type: type[T], value: object) -> T:
    """Return `value` if it is a `model_type`, and otherwise parse it as one.

    Raise `AMTPError` if `value` is invalid.
    """
    if type(value) is model_type:
        return value
    result = safe_parse(model_type, value)
    if not result:
        raise make_request_error(model_type.__name__, result.issues)
    return result.data


def make_request_error(subject: str, issues: Iterable[ValidationIssue]) -> AMTPError:
    """Return the `INVALID_REQUEST` error that reports the `issues` of `subject` to a peer."""
    details = [make_field_detail(format_path(issue.path), issue.message) for issue in issues]
    return AMTPError("INVALID_REQUEST", f"invalid {subject}", details=details)


def exceeds_size(text: str | bytes | bytearray, max_bytes: int) -> bool:
    """Return whether `text` is longer than `max_bytes` in UTF-8."""
    if len(text) > max_bytes:
        return True
    if not isinstance(text, str) or text.isascii():
        return False
    return len(text.encode(errors="surrogatepass")) > max_bytes


def read_headers(headers: RawHeaders) -> dict[str, str]:
    """Return `headers` by lower-case name.

    Raise `AMTPError` if a name or a value is not a string.
    """
    result = call_safely(fold_headers, headers)
    if not result:
        raise make_request_error("headers", result.issues)
    return result.data
