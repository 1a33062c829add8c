"""URL validation by the WHATWG URL Standard. After the scheme, only host and port can fail."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Final
lazy from ipaddress import IPv6Address
lazy from urllib.parse import unquote

from ..kit.internal import join_surrogates

_DOMAIN_SCHEMES: Final = ("http", "https", "ws", "wss", "ftp")
_MAX_PORT: Final = 65535
_CONTROLS_AND_SPACE: Final = "".join(map(chr, range(0x21)))
_FORBIDDEN_IN_HOST: Final = frozenset("\0 #/:<>?@[\\]^|")
_FORBIDDEN_IN_DOMAIN: Final = _FORBIDDEN_IN_HOST.union(_CONTROLS_AND_SPACE, "%\x7f")
# The pattern and radix of each notation for a number in an IPv4 address.
_IPV4_NUMBER_FORMATS: Final = (("0x[0-9a-f]*", 16), ("0[0-7]*", 8), ("[1-9][0-9]{0,9}", 10))
# A `str.translate` table that deletes the code points that UTS #46 ignores.
_IGNORED_CODE_POINTS: Final = dict.fromkeys(
    [0xAD, 0x34F, 0x200B, 0x2060, *range(0xFE00, 0xFE10), 0xFEFF]
)
_NON_JOINER: Final = "\u200c"
_JOINER: Final = "\u200d"
_HAMZA: Final = "\u0621"
_VIRAMA_COMBINING_CLASS: Final = 9
# The Arabic letters that do not join to the next letter. `unicodedata` has no joining types.
_NO_FORWARD_JOIN_PATTERN: Final = (
    r"[\u0621-\u0625\u0627\u0629\u062f-\u0632\u0648\u0671-\u0677\u0688-\u0699"
    r"\u06c0\u06c3-\u06cb\u06cd\u06cf\u06d2\u06d3\u06d5\u06ee\u06ef]"
)


def is_url(text: str) -> bool:
    """Return whether `text` is an absolute URL, with any scheme."""
    text = re.sub("[\t\n\r]", "", text.strip(_CONTROLS_AND_SPACE))
    scheme, colon, remainder = text.partition(":")
    if not colon or not re.fullmatch("[A-Za-z][A-Za-z0-9+.-]*", scheme):
        return False
    scheme = scheme.lower()
    if scheme == "file":
        match = re.match(r"[/\\]{2}([^/\\?#]+)", remainder)
        if match is None:
            return True
        is_drive_letter = re.fullmatch("[A-Za-z][:|]", match[1]) is not None
        return is_drive_letter or _is_host(match[1], is_domain=True)
    if scheme in _DOMAIN_SCHEMES:
        match = re.match(r"[^/\\?#]+", remainder.lstrip("/\\"))
        return match is not None and _is_authority(match[0], is_domain=True)
    match = re.match("//([^/?#]+)", remainder)
    return match is None or _is_authority(match[1], is_domain=False)


def _is_authority(authority: str, *, is_domain: bool) -> bool:
    _, _, host_and_port = authority.rpartition("@")
    match = re.fullmatch(r"(\[[^\]]*\]|[^:]+)(?::0*([0-9]{0,5}))?", host_and_port)
    if match is None:
        return False
    host, port = match.groups()
    return int(port or 0) <= _MAX_PORT and _is_host(host, is_domain=is_domain)


def _is_host(host: str, *, is_domain: bool) -> bool:
    """Return whether `host` is valid. Unless `is_domain`, a name is an opaque host."""
    if host.startswith("["):
        return host.endswith("]") and _is_ipv6(host[1:-1])
    return _is_domain(host) if is_domain else _FORBIDDEN_IN_HOST.isdisjoint(host)


def _is_ipv6(address: str) -> bool:
    try:
        return IPv6Address(address).scope_id is None
    except ValueError:
        return False


def _is_domain(host: str) -> bool:
    decoded_host = unquote(join_surrogates(host))
    domain = _normalize_domain(decoded_host)
    if not domain or not _FORBIDDEN_IN_DOMAIN.isdisjoint(domain):
        return False
    labels = domain.split(".")
    # The labels of an ASCII host are not checked, even if an xn-- label is invalid Punycode.
    if not decoded_host.isascii() and not all(map(_is_label, labels)):
        return False
    if not labels[-1]:
        labels.pop()
    ends_in_number = re.fullmatch("[0-9]+|0x[0-9a-f]*", labels[-1]) is not None
    return not ends_in_number or _is_ipv4(labels)


def _is_ipv4(labels: list[str]) -> bool:
    numbers = [
        int(label.removeprefix("0x") or "0", radix)
        for label in labels
        for pattern, radix in _IPV4_NUMBER_FORMATS
        if re.fullmatch(pattern, label)
    ]
    if len(numbers) != len(labels) or len(numbers) > 4:
        return False
    # Each leading number is one byte of the address, and the last fills the remaining bytes.
    *leading_numbers, last_number = numbers
    remaining_bits = 8 * (4 - len(leading_numbers))
    return max(leading_numbers, default=0) <= 255 and last_number.bit_length() <= remaining_bits


def _normalize_domain(domain: str) -> str:
    """Apply the UTS #46 mapping to `domain`, as far as the standard library's tables allow."""
    normalized = unicodedata.normalize("NFKC", domain.translate(_IGNORED_CODE_POINTS))
    return normalized.lower().replace("\u3002", ".")


def _is_label(label: str) -> bool:
    if not label.startswith("xn--"):
        return label.isascii() or _is_unicode_label(label)
    try:
        decoded = label.removeprefix("xn--").encode("ascii").decode("punycode")
    except UnicodeError:
        return False
    return bool(decoded) and _normalize_domain(decoded) == decoded and _is_unicode_label(decoded)


def _is_unicode_label(label: str) -> bool:
    for index, char in enumerate(label):
        if char in (_JOINER, _NON_JOINER) and not _is_joiner_allowed(label, index):
            return False
    label = label.replace(_JOINER, "").replace(_NON_JOINER, "")
    categories = {unicodedata.category(char)[0] for char in label if not char.isascii()}
    if categories & {"C", "Z"} or "\ufffc" in label or "\ufffd" in label:
        return False
    if unicodedata.category(label[0]).startswith("M"):
        return False
    bidi_classes = [unicodedata.bidirectional(char) for char in label]
    if {"R", "AL", "AN"}.isdisjoint(bidi_classes):
        return True
    return bidi_classes[0] in ("R", "AL") and "L" not in bidi_classes


def _is_joiner_allowed(label: str, index: int) -> bool:
    """Apply RFC 5892, A.1 and A.2, to the joiner or non-joiner at `label[index]`.

    Both may follow a virama. A non-joiner may also separate two letters that would join.
    """
    if index > 0 and unicodedata.combining(label[index - 1]) == _VIRAMA_COMBINING_CLASS:
        return True
    if label[index] != _NON_JOINER:
        return False
    previous_letter = _find_arabic_letter(reversed(label[:index]))
    next_letter = _find_arabic_letter(label[index + 1 :])
    if previous_letter is None or next_letter is None:
        return False
    return next_letter != _HAMZA and not re.match(_NO_FORWARD_JOIN_PATTERN, previous_letter)


def _find_arabic_letter(chars: Iterable[str]) -> str | None:
    """Return the first non-mark in `chars` if it is a letter of a script that joins like Arabic."""
    for char in chars:
        if unicodedata.category(char) != "Mn":
            return char if char.isalpha() and unicodedata.bidirectional(char) == "AL" else None
    return None
