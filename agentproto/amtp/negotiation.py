"""Content negotiation: a page's format depends on the `Accept` header alone."""

import re
from collections.abc import Iterator
from operator import attrgetter
from typing import Final, NamedTuple

from .enums import MIMEType
from .messages import ContentNegotiation

# An earlier format wins a tie.
_FORMATS: Final[tuple[MIMEType, ...]] = ("text/html", "text/amtp+markdown", "application/json")
_MARKDOWN_ALIASES: Final = ("application/amtp+markdown", "text/markdown")
_DECIMAL_PATTERN: Final = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)"


class _MediaRangePreference(NamedTuple):
    """The preference that one media range states. Tuple comparison ranks two of them."""

    quality: float
    specificity: int  # Minus the number of wildcards.
    negated_position: int  # An earlier range ranks higher.
    char_set: str


def negotiate(accept: str | None) -> ContentNegotiation:
    """Choose AMTP markdown, JSON or HTML for the header value `accept`, by RFC 9110.

    The result is HTML if `accept` is absent, is `*/*` or matches no format.
    """
    preferences = _parse_accept(accept or "")
    acceptable_types: list[MIMEType] = [
        mime_type
        for mime_type in _FORMATS
        if mime_type in preferences and preferences[mime_type].quality > 0
    ]
    if acceptable_types:
        best_type = max(acceptable_types, key=preferences.__getitem__)
        preference = preferences[best_type]
        char_set = preference.char_set.lower() or None
        return ContentNegotiation(
            mime_type=best_type, quality=preference.quality, char_set=char_set
        )
    for mime_type in _FORMATS:
        if mime_type not in preferences:  # The header did not exclude it with `q=0`.
            return ContentNegotiation(mime_type=mime_type, quality=1)
    return ContentNegotiation(mime_type="text/html", quality=1)


def _parse_accept(accept: str) -> dict[MIMEType, _MediaRangePreference]:
    """Return the preference for each format that a media range in `accept` matches."""
    preferences: dict[MIMEType, _MediaRangePreference] = {}
    for position, media_range in enumerate(_split_outside_quotes(accept, ",")):
        name, _, parameter_text = media_range.partition(";")
        name = name.strip().lower()
        if name in _MARKDOWN_ALIASES:
            name = "text/amtp+markdown"
        for mime_type in _FORMATS:
            if name not in (mime_type, mime_type.partition("/")[0] + "/*", "*/*"):
                continue
            parameters = _parse_parameters(parameter_text)
            quality_text = parameters.get("q", "")
            quality = (
                min(float(quality_text), 1) if re.fullmatch(_DECIMAL_PATTERN, quality_text) else 1
            )
            preference = _MediaRangePreference(
                quality, -name.count("*"), -position, parameters.get("charset", "")
            )
            # The most specific range decides, so `*/*` does not override a `q=0`.
            previous = preferences.get(mime_type, preference)
            preferences[mime_type] = max(
                previous, preference, key=attrgetter("specificity", "quality")
            )
    return preferences


def _parse_parameters(text: str) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for parameter in _split_outside_quotes(text, ";"):
        name, _, value = parameter.partition("=")
        parameters[name.strip().lower()] = value.strip().strip('"')
    return parameters


def _split_outside_quotes(text: str, separator: str) -> Iterator[str]:
    matches = re.finditer(rf'(?s)(?:[^"{separator}]+|"(?:[^"\\]+|\\.?)*"?)+', text)
    return (match[0] for match in matches)
