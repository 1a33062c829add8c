"""Canonical JSON text, and strings as sequences of UTF-16 code units, as in JavaScript."""

import json
import re
from codecs import utf_16_le_encode
from typing import Final

JS_WHITESPACE: Final = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)
_MAX_ARRAY_INDEX: Final = 2**32 - 2
_STRING_PATTERN: Final = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_TOKEN_PATTERN: Final = rf"{_STRING_PATTERN}|(?P<float>-?[0-9]++[.e][-+.e0-9]+)|[0-9]+"
_VALUE_END_PATTERN: Final = r"(?=[,\]}]|$)"
# Python's text differs from JavaScript's only in floats that are integral or have an exponent.
# Each pattern is keyed by a substring that it requires, which is faster to search for.
_PYTHON_FLOAT_PATTERNS: Final = {
    ".0": rf"\.0{_VALUE_END_PATTERN}",
    "-": rf"-(?<=e-)[0-9]+{_VALUE_END_PATTERN}",
    "+": rf"\+[0-9]+{_VALUE_END_PATTERN}",
}

encode_with_python_floats: Final = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":")
).encode


def count_utf16_units(text: str) -> int:
    """Return the `length` that `text` has in JavaScript."""
    if text.isascii():
        return len(text)
    encoded, _ = utf_16_le_encode(text, "surrogatepass")
    return len(encoded) // 2


def has_surrogates(text: str) -> bool:
    """Return whether `text` contains a surrogate code point."""
    if text.isascii():
        return False
    try:
        utf_16_le_encode(text)  # Faster than encoding as UTF-8.
    except UnicodeEncodeError:
        return True
    return False


def join_surrogates(text: str) -> str:
    """Replace each surrogate pair in `text` with its character. Lone surrogates remain."""
    if text.isascii() or not has_surrogates(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def escape_surrogates(json_text: str) -> str:
    """Make `json_text` encodable as UTF-8: join its surrogate pairs, and escape lone surrogates."""
    if not has_surrogates(json_text):
        return json_text
    return join_surrogates(json_text).encode(errors="backslashreplace").decode()


def count_utf8_bytes(json_text: str) -> int:
    """Return the size of `json_text` once its surrogates are escaped and it is encoded."""
    if json_text.isascii():
        return len(json_text)
    return len(escape_surrogates(json_text).encode())


def move_index_keys_first[V](members: dict[str, V]) -> dict[str, V]:
    """Order `members` as JavaScript does: keys that are array indexes come first, ascending."""
    index_keys = [key for key in filter(str.isdigit, members) if _is_array_index(key)]
    if not index_keys:
        return members
    return {key: members[key] for key in sorted(index_keys, key=int)} | members


def _is_array_index(digits: str) -> bool:
    is_canonical = digits.isascii() and len(digits) <= 10 and str(int(digits)) == digits
    return is_canonical and int(digits) <= _MAX_ARRAY_INDEX


def encode_json(value: object) -> str:
    """Encode the validated JSON `value` as `JSON.stringify` does, except for lone surrogates."""
    text = encode_with_python_floats(value)
    if type(value) is str:
        return text
    for substring, pattern in _PYTHON_FLOAT_PATTERNS.items():
        if substring in text and re.search(pattern, text):
            return re.sub(_TOKEN_PATTERN, _reencode_token, text)
    return text


def _reencode_token(token: re.Match[str]) -> str:
    return encode_number(float(token["float"])) if token["float"] else token.group()


def encode_number(number: float) -> str:
    """Encode the finite `number` as JavaScript does."""
    text = repr(number)
    if "e" not in text:
        return text.removesuffix(".0") if number else "0"
    mantissa, _, exponent_text = text.partition("e")
    exponent = int(exponent_text)
    if not -7 < exponent < 21:
        return f"{mantissa}e{exponent:+}"
    sign = "-" if mantissa.startswith("-") else ""
    digits = mantissa.lstrip("-").replace(".", "")
    if exponent > 0:
        return sign + digits.ljust(exponent + 1, "0")
    return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
