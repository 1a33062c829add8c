"""Parsing of forms from a page's `KEY: value` lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Final, get_args

from ...kit.internal import quote_name
from ..arguments import WireDict
from ..enums import FormFieldType, HTTPMethod
from ..errors import PageError
from .lines import WarningCallback, get_patterns, has_host

# These keys are rare in prose, so a line that has one outside a form gets a warning.
FORM_ONLY_KEYS: Final = ("ENDPOINT", "FIELD", "REQUIRED", "OPTIONS", "MAX_LENGTH", "VALIDATION")
FIELD_KEYS: Final = (*FORM_ONLY_KEYS, "TYPE", "LABEL", "PLACEHOLDER", "DEFAULT", "VALUE")
_METHODS: Final = get_args(HTTPMethod)
_FIELD_TYPES: Final = get_args(FormFieldType)
_BOOLEAN_WORDS: Final = ("true", "yes", "y", "1", "false", "no", "n", "0")
# The prefixes of negative values, such as `optional` or `not yet`.
_NEGATIVE_PREFIXES: Final = ("f", "n", "0", "un", "opt", "off")


@dataclass(slots=True)
class KeyLine:
    """A `KEY: value` line. `follows_prose` is true if text separates it from the previous one."""

    number: int
    key: str
    value: str
    follows_prose: bool = False


def parse_forms(
    lines: Sequence[KeyLine], label: str, warn: WarningCallback
) -> tuple[list[WireDict], list[KeyLine]]:
    """Parse the `lines` under the heading `label`, and return the forms and the consumed lines.

    Raise `PageError` for an invalid `METHOD`, `ENDPOINT` or `FIELD`.
    """
    action_lines_by_start = {
        _find_form_start(lines, index): line
        for index, line in enumerate(lines)
        if line.key == "ACTION"
    }
    forms: list[WireDict] = []
    consumed_lines: list[KeyLine] = []
    for start, end in pairwise([*action_lines_by_start, len(lines)]):
        action_line = action_lines_by_start[start]
        if get_patterns().match_form_name(action_line.value):
            form_lines = _drop_trailing_lines(lines[start:end])
            forms.append(_parse_form(action_line.value.upper(), label, form_lines, warn))
            consumed_lines += form_lines
        else:
            requirement = "ACTION takes a letter, then up to 63 letters, digits or _"
            warn(action_line.number, f"not a form: {requirement}")
    return forms, consumed_lines


def _find_form_start(lines: Sequence[KeyLine], action_index: int) -> int:
    """Return the index of the first line of the form whose ACTION line is at `action_index`.

    METHOD and ENDPOINT may come directly before ACTION. They belong to the previous form if they
    directly follow its ACTION, or if the line after this ACTION repeats one of their keys.
    """
    start = action_index
    while start and lines[start - 1].number == lines[start].number - 1:
        if lines[start - 1].key == "ACTION":
            return action_index
        if lines[start - 1].key not in ("METHOD", "ENDPOINT"):
            break
        start -= 1
    if start < action_index < len(lines) - 1:
        preceding_keys = {line.key for line in lines[start:action_index]}
        next_line = lines[action_index + 1]
        if next_line.number == lines[action_index].number + 1 and next_line.key in preceding_keys:
            return action_index
    return start


def _drop_trailing_lines(lines: Sequence[KeyLine]) -> Sequence[KeyLine]:
    """Truncate `lines` at the first prose after the last FIELD, which ends the form."""
    end = len(lines)
    for index in range(end - 1, 0, -1):
        if lines[index].key == "FIELD":
            break
        if lines[index].follows_prose:
            end = index
    return lines[:end]


def _parse_form(name: str, label: str, lines: Sequence[KeyLine], warn: WarningCallback) -> WireDict:
    method = ""
    endpoint = ""
    fields: list[WireDict] = []
    seen_values: dict[str, str] = {}  # By key, since the start of the form or of its last field.
    for line in lines:
        number = line.number
        key = line.key
        value = line.value
        if seen_values.setdefault("DEFAULT" if key == "VALUE" else key, value) != value:
            warn(number, f"{quote_name(key)} is repeated; its last value is kept")
        if key == "FIELD":
            seen_values.clear()
            if not get_patterns().match_field_name(value):
                raise PageError(number, "FIELD takes 1 to 64 letters, digits, _, . or -")
            fields.append({"name": value, "type": "text"})
        elif key == "ACTION":
            continue
        elif fields:
            warning = _set_field_property(fields[-1], key, value)
            if warning:
                warn(number, warning)
        elif key == "METHOD":
            method = value.upper()
            if method not in _METHODS:
                raise PageError(number, f"METHOD takes one of {', '.join(_METHODS)}")
        elif key == "ENDPOINT":
            endpoint = value
            if not get_patterns().match_endpoint(value):
                raise PageError(number, "ENDPOINT takes a path or an http(s) URL, with no spaces")
            if has_host(value):
                warn(number, "the form's endpoint names a host, which may be another site")
        else:
            warn(number, f"skipped the unknown form key {quote_name(key)}")
    if not method:
        warn(lines[0].number, "the form has no METHOD; POST is assumed")
    if not endpoint:
        warn(lines[0].number, "the form has no ENDPOINT")
    for field in fields:
        if field["type"] == "checkbox" and field.get("default") in ("true", "false"):
            field["default"] = field["default"] == "true"
    form: WireDict = {"id": name, "action": name, "method": method or "POST", "endpoint": endpoint}
    if label:
        form["label"] = label
    form["fields"] = fields
    return form


def _set_field_property(field: WireDict, key: str, value: str) -> str | None:
    """Set the property `key` of `field` to `value`, and return a warning if either is invalid."""
    if key == "TYPE":
        field["type"] = value.lower()
        if field["type"] not in _FIELD_TYPES:
            field["type"] = "text"
            return "unknown TYPE; text is assumed"
    elif key in ("LABEL", "PLACEHOLDER"):
        field[key.lower()] = value
    elif key == "REQUIRED":
        # An unrecognized value counts as true, which is the safer assumption.
        field["required"] = not value.lower().startswith(_NEGATIVE_PREFIXES)
        if value.lower() not in _BOOLEAN_WORDS:
            return f"REQUIRED takes true or false; {str(field['required']).lower()} is assumed"
    elif key in ("DEFAULT", "VALUE"):
        field["default"] = value
    elif key == "OPTIONS":
        options = map(str.strip, value.split(","))
        field["options"] = [{"value": option, "label": option} for option in options if option]
    elif key == "MAX_LENGTH":
        if not re.fullmatch("[0-9]{1,15}", value) or not int(value):
            return "skipped a MAX_LENGTH that is not a positive integer of up to 15 digits"
        field["maxLength"] = int(value)
    elif key == "VALIDATION":
        if value.lower() not in ("email", "url", "phone"):
            return "skipped a VALIDATION that is not email, url or phone"
        field["validation"] = {"type": value.lower()}
    else:
        return f"skipped the unknown field key {quote_name(key)}"
    return None
