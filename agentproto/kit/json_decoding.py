"""Decoding of JSON text. All text in the package is decoded here, within the limits."""

import json
import re
from collections.abc import Callable
from itertools import accumulate
from typing import Any, Final, NoReturn

from .issues import AgentProtocolValidationError, IssueCode, ValidationIssue, describe_type
from .values import MAX_CHARACTERS, MAX_DEPTH, MAX_TEXT_DEPTH, MAX_VALUES, to_builtin

type PairsHook = Callable[[list[tuple[str, object]]], object]

LONG_TEXT_LENGTH: Final = 2**20
# Maps each bracket to the change in depth, as a signed byte.
_DEPTH_CHANGES: Final = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NON_STRUCTURAL_BYTES: Final = bytes(range(256)).translate(None, b'"[{]}')


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _parse_integer(digits: str) -> float:
    # Python rejects thousands of digits. In JavaScript they are infinity.
    return int(digits) if len(digits) < 400 else float(digits)


# The scanner behind `json.loads`, whose wrappers add more than 50% for a short text.
_scan: Final = json.JSONDecoder(parse_constant=_reject_constant).scan_once  # type: ignore[attr-defined]


def decode_json(
    text: str | bytes | bytearray,
    object_pairs_hook: PairsHook | None = None,
    get_max_value_count: Callable[[], float] = lambda: MAX_VALUES,
) -> object:
    """Decode `text` to unvalidated built-in values, or raise `AgentProtocolValidationError`.

    `get_max_value_count` is called only for a long text, because it may be slow.
    """
    if type(text) is not str:
        text = _to_str(text)
    length = len(text)
    if length > MAX_TEXT_DEPTH:
        if length > LONG_TEXT_LENGTH:
            _check_length(text)
            check_value_count(text, get_max_value_count())
        # Only the size of the C stack would stop the scanner, and that differs between threads.
        if exceeds_depth(text, MAX_TEXT_DEPTH):
            raise _make_error("custom", f"nested more than {MAX_DEPTH} levels deep")
    if not object_pairs_hook:
        try:
            value, end = _scan(text, 0)
            if end == length or not text[end:].strip(" \t\r\n"):
                return value
        except StopIteration, ValueError, RecursionError:
            pass
    return _decode_with_diagnostics(text.removeprefix("\ufeff"), object_pairs_hook)


def _make_error(code: IssueCode, message: str) -> AgentProtocolValidationError:
    return AgentProtocolValidationError([ValidationIssue(code, (), message)])


def _check_length(text: str | bytes | bytearray) -> None:
    if len(text) > MAX_CHARACTERS:
        raise _make_error("too_big", f"expected at most {MAX_CHARACTERS} characters of JSON text")


def _to_str(data: Any) -> str:
    if not issubclass(type(data), (bytes, bytearray)):
        text = to_builtin(data)
        if type(text) is str:
            return text
        message = f"expected JSON text as str or bytes, got {describe_type(text)}"
        raise _make_error("invalid_type", message)
    _check_length(data)
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError as error:
        position = error.start + 1
    # Raise outside the `except` block, so that no exception that refers to the text is chained.
    raise _make_error("invalid_json", f"the text is not UTF-8 at byte {position}")


def _decode_with_diagnostics(text: str, object_pairs_hook: PairsHook | None) -> object:
    """Decode `text` with the full decoder, which reports the location and cause of an error."""

    def reject_constant(name: str) -> NoReturn:
        # The decoder does not give the position, but no other token contains N or I.
        tokens = re.finditer('"[^"]*"|[NI]', _mask_escapes(text))
        position = next(token.start() for token in tokens if token.group().isalpha())
        raise json.JSONDecodeError("NaN and Infinity are not JSON", text, position)

    decoder = json.JSONDecoder(
        parse_constant=reject_constant,
        parse_int=_parse_integer,
        object_pairs_hook=object_pairs_hook,
    )
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        location = f"line {error.lineno}, column {error.colno}"
        if error.pos >= len(text) or cause.startswith("Unterminated"):
            cause = f"the text ends early: {cause}"
    except RecursionError:  # This thread has less than 128 KB of stack.
        raise _make_error("custom", "nested too deeply for this thread's stack") from None
    raise _make_error("invalid_json", f"not JSON: {cause} at {location}")


def _mask_escapes(text: str) -> str:
    """Return a text of the same length in which every quote opens or closes a string."""
    return text.replace("\\\\", "__").replace('\\"', "__")


def check_value_count(text: str, max_count: float) -> None:
    """Raise `AgentProtocolValidationError` if `text` has more than `max_count` nested values.

    Decoded values take up to thirty times the memory of their text.
    """
    if len(text) <= 2 * max_count or sum(map(text.count, ",[{")) <= max_count:
        return
    text = _mask_escapes(text)
    quote_count = 0
    value_count = 0
    last_character = ""
    for start in range(0, len(text), LONG_TEXT_LENGTH):
        segments = text[start : start + LONG_TEXT_LENGTH].split('"')
        # The chunk without whitespace, and with a 0 for each string.
        structure = "".join("0".join(segments[quote_count % 2 :: 2]).split())
        quote_count += len(segments) - 1
        if quote_count % 2:  # The chunk ends inside a string.
            structure += "0"
        # A value follows each comma, and each opening bracket that is not closed at once. The last
        # character is counted with the next chunk, which may close it.
        structure = last_character + structure
        last_character = structure[-1:]
        value_count += sum(structure.count(character, 0, -1) for character in ",[{")
        value_count -= structure.count("[]") + structure.count("{}")
        if value_count > max_count:
            raise _make_error("custom", f"expected at most {max_count} values in all")


def exceeds_depth(text: str, max_depth: int) -> bool:
    """Return whether `text` has more than `max_depth` levels of arrays and objects."""
    if text.rfind("[") < max_depth and text.rfind("{") < max_depth:  # As with one long string.
        return False
    data = text.encode("ascii", "ignore")
    # Most texts have few brackets, and `bytes.replace` finds those ten times as fast as `count`.
    without_brackets = data.replace(b"[", b"", max_depth + 1).replace(b"{", b"", max_depth + 1)
    if len(data) - len(without_brackets) <= max_depth:
        return False
    if b"\\" in data:
        data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = data.translate(_DEPTH_CHANGES, _NON_STRUCTURAL_BYTES)
    structure = structure.replace(b'"' * 16, b"").replace(b'""', b"")
    depth_changes = b"".join(structure.split(b'"')[::2])  # Without the brackets inside strings.
    return max(accumulate(memoryview(depth_changes).cast("b")), default=0) > max_depth
