"""Lenient models, accessors and formatters for the loosely typed parts of agents' messages."""

import shlex
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Final

from ..kit import JsonObject, JsonValue, model, to_json
from ..streams.snapshots import StepStatus

_STEP_STATUSES: Final[dict[str | None, StepStatus]] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "completed": "completed",
    "cancelled": "canceled",
}
_OFFSET_PRECISION: Final = timedelta(minutes=1)


@model(unknown_keys="drop_any", nulls="absent", defaults="fill")
class CamelCaseModel:
    """The base of a message with camelCase keys. It tolerates unknown, missing and null keys."""


@model(wire_names="snake_case")
class SnakeCaseModel(CamelCaseModel):
    """Like `CamelCaseModel`, with snake_case keys."""


def is_app_server_method(method: object) -> bool:
    """Return whether the JSON-RPC `method` belongs to Codex's app-server protocol, not to ACP."""
    return isinstance(method, str) and method.startswith(("thread/", "turn/", "item/"))


def build_rpc_response(rpc_id: int | str, result: JsonValue) -> JsonValue:
    """Return the JSON-RPC response with `result` to the request `rpc_id`."""
    return {"jsonrpc": "2.0", "id": rpc_id, "result": result}


def as_object(value: JsonValue) -> JsonObject:
    """Return `value` if it is a JSON object, and an empty object otherwise."""
    return value if isinstance(value, frozendict) else {}


def as_array(value: JsonValue) -> tuple[JsonValue, ...]:
    """Return `value` if it is a JSON array, and an empty array otherwise."""
    return value if isinstance(value, tuple) else ()


def as_text(value: JsonValue) -> str:
    """Return `value` if it is a string, "" if it is falsy, and its JSON text otherwise."""
    if isinstance(value, str):
        return value
    return to_json(value) if value else ""


def get_text(value: JsonValue, *keys: str) -> str | None:
    """Return the first non-empty string that the object `value` has under one of `keys`."""
    if isinstance(value, frozendict):
        for key in keys:
            text = value.get(key)
            if text and isinstance(text, str):
                return text
    return None


def parse_timestamp(value: JsonValue) -> datetime | None:
    """Return `value` as a `datetime` if it is an ISO 8601 time with a UTC offset, or else None."""
    if not isinstance(value, str):
        return None
    try:
        timestamp = datetime.fromisoformat(value.upper())
    except ValueError:
        return None
    offset = timestamp.utcoffset()
    return None if offset is None or offset % _OFFSET_PRECISION else timestamp


def get_step_status(step: JsonValue, default: StepStatus = "pending") -> StepStatus:
    """Return the V6 status of the plan `step`, or `default` if it has no known status."""
    return _STEP_STATUSES.get(get_text(step, "status"), default)


def join_text_blocks(content: JsonValue, count_skipped: Callable[[str], None]) -> str:
    """Join the text of the blocks in `content`, which all three formats structure alike.

    Call `count_skipped` with a label for each block that has no text.
    """
    if not isinstance(content, tuple):
        return as_text(content)
    texts: list[str] = []
    for block in content:
        text = as_object(block).get("text", block)
        if isinstance(text, str):
            texts.append(text)
        else:
            count_skipped(f"content/{get_text(block, 'type')}")
    return "\n".join(texts)


def format_command(command: JsonValue) -> str:
    """Return `command`, a string or an array of arguments, as a shell command line."""
    return shlex.join(map(as_text, command)) if isinstance(command, tuple) else as_text(command)


def format_diff(old_text: str | None, new_text: str | None) -> str:
    """Return a diff from `old_text` to `new_text`, without their common first and last lines.

    The diff is not minimal, because computing a minimal diff takes quadratic time.
    """
    old_lines = _split_text(old_text)
    new_lines = _split_text(new_text)
    prefix_length = _count_common_prefix(old_lines, new_lines)
    del old_lines[:prefix_length], new_lines[:prefix_length]
    suffix_length = _count_common_prefix(reversed(old_lines), reversed(new_lines))
    removed = old_lines[: len(old_lines) - suffix_length]
    added = new_lines[: len(new_lines) - suffix_length]
    return _prefix_lines("-", removed) + _prefix_lines("+", added)


def _split_text(text: str | None) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _count_common_prefix(left_lines: Iterable[str], right_lines: Iterable[str]) -> int:
    line_count = 0
    for left, right in zip(left_lines, right_lines, strict=False):
        if left != right:
            break
        line_count += 1
    return line_count


def _prefix_lines(prefix: str, lines: list[str]) -> str:
    return prefix + f"\n{prefix}".join(lines) + "\n" if lines else ""
