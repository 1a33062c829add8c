"""Replaces the secrets in an agent's environment with the names of their variables.

A secret is the value of a variable whose name ends in KEY, TOKEN, SECRET or PASSWORD, the
credentials of an Authorization header, or the password in a variable's URL. A long secret is
replaced everywhere. A short one may be an ordinary word, so it is replaced only in errors and
warnings, and only as a whole word.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Final
lazy from urllib.parse import unquote

_SECRET_NAME_SUFFIXES: Final = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_URL_PASSWORD_PATTERN: Final = r"://[^:/\s]*:([^/\s]+)@"
_MIN_LONG_SECRET_LENGTH: Final = 16


class Redactor:
    """Redacts the secrets among `variables`, which are (name, value) pairs."""

    def __init__(self, variables: Iterable[tuple[str, str]] = ()) -> None:
        self._replacements: dict[str, str] = {}
        long_secrets: list[str] = []
        short_secrets: list[str] = []
        for name, value in variables:
            for secret in _find_secrets(name, value):
                is_long = len(secret) >= _MIN_LONG_SECRET_LENGTH
                # A tool's arguments are shown as JSON, where a secret may have escapes.
                for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
                    if spelling not in self._replacements:
                        self._replacements[spelling] = f"${name}"
                        (long_secrets if is_long else short_secrets).append(spelling)
        self._long_secrets = long_secrets
        self.has_secrets = bool(self._replacements)
        self.has_long_secrets = bool(long_secrets)
        self._text_pattern = _join_alternatives(long_secrets)
        self._error_pattern = (
            rf"{self._text_pattern}|(?<!\w)(?:{_join_alternatives(short_secrets)})(?!\w)"
        )

    def redact(self, text: str) -> str:
        """Return `text` without long secrets."""
        return (
            re.sub(self._text_pattern, self._get_replacement, text) if self._long_secrets else text
        )

    def redact_error(self, text: str) -> str:
        """Return the error or warning `text` without long or short secrets."""
        return (
            re.sub(self._error_pattern, self._get_replacement, text) if self._replacements else text
        )

    def redact_chunk(self, text: str) -> tuple[str, str]:
        """Return the redacted start of the streamed `text`, and the end that may begin a secret.

        The caller must put that end before the next chunk, or redact it when the stream ends.
        """
        split_index = self._find_partial_secret(text, 0)
        for match in re.finditer(self._text_pattern, text):
            if match.start() < split_index < match.end():
                split_index = self._find_partial_secret(text, match.end())
        return self.redact(text[:split_index]), text[split_index:]

    def _find_partial_secret(self, text: str, start: int) -> int:
        """Return the first index from `start` at which the rest of `text` only begins a secret."""
        first_index = len(text)
        for secret in self._long_secrets:
            index = text.find(secret[0], max(start, len(text) - len(secret) + 1))
            while 0 <= index < first_index:
                if secret.startswith(text[index:]):
                    first_index = index
                index = text.find(secret[0], index + 1)
        return first_index

    def _get_replacement(self, match: re.Match[str]) -> str:
        return self._replacements[match.group()]


def _find_secrets(name: str, value: str) -> Iterator[str]:
    if value.strip() and name.upper().endswith(_SECRET_NAME_SUFFIXES):
        yield value
        yield value.strip()  # A value that was read from a file often ends with a line feed.
    if value.strip() and name.upper().endswith("AUTHORIZATION"):
        yield value.split()[-1]  # The credentials follow a scheme, such as "Bearer".
    for password in re.findall(_URL_PASSWORD_PATTERN, value):
        yield password
        yield unquote(password)


def _join_alternatives(secrets: list[str]) -> str:
    """Return a pattern that matches the longest of `secrets`, or nothing if there are none."""
    return "|".join(map(re.escape, sorted(secrets, key=len, reverse=True))) or "(?!)"
