"""Reads the files of a file change, which each of Codex's formats represents differently."""

import re
from collections.abc import Iterable
from typing import Final, NamedTuple
lazy from urllib.parse import unquote

from ...items import AgentFileChangeKind
from ..json_helpers import as_object, as_text, format_diff, get_text
from .messages import FileChange, Item

_CHANGE_KINDS: Final[dict[str, AgentFileChangeKind]] = {
    "add": "created",
    "update": "modified",
    "delete": "deleted",
}
_PATCH_SECTION_PATTERN: Final = (
    r"^\*\*\* (?P<type>Add|Update|Delete) File: (?P<path>.+)\n"
    r"(?:\*\*\* Move to: (?P<move_path>.+)\n)?"
    r"(?P<body>(?:(?!\*\*\* ).*\n)*+)"
)


class ChangedFile(NamedTuple):
    """The change to one file."""

    path: str
    change_type: str
    move_path: str | None  # Set only if the file is renamed.
    # The diff of an update, or the content of an added or deleted file. `codex exec` has neither.
    text: str | None


def list_changed_files(item: Item) -> list[ChangedFile]:
    """Return the files that the file change `item` touches."""
    if isinstance(item.changes, tuple):
        return [_read_listed_change(change) for change in item.changes]
    return [
        ChangedFile(
            path,
            as_text(change.type),
            change.move_path,
            change.unified_diff or change.content or "",
        )
        for path, change in item.changes.items()
    ]


def classify_changes(files: Iterable[ChangedFile]) -> dict[str, AgentFileChangeKind]:
    """Return the V6 change kind of each path in `files`."""
    changes: dict[str, AgentFileChangeKind] = {}
    for file in files:
        if file.move_path:  # A V6 change has one path, so a rename takes two changes.
            changes[file.path] = "deleted"
            changes[file.move_path] = "renamed"
        else:
            changes[file.path] = _CHANGE_KINDS.get(file.change_type, "unknown")
    return changes


def format_diffs(files: Iterable[ChangedFile]) -> str:
    """Return the path and the diff of each of `files` that has one."""
    return "".join(f"{file.path}\n{_format_diff(file)}" for file in files if file.text is not None)


def to_path(path_or_url: str | None) -> str | None:
    """Convert a `file:` or `env:` URL to a path, without the slash before a drive letter."""
    if not path_or_url:
        return path_or_url
    prefix = re.match(r"(?:file://|env://[^/]*)(/(?=\w:))?", path_or_url)
    return unquote(path_or_url[prefix.end() :]) if prefix else path_or_url


def parse_patch(patch: str) -> dict[str, FileChange]:
    """Return the changes of `patch`, the input of the `apply_patch` tool, by path."""
    changes: dict[str, FileChange] = {}
    for match in re.finditer(_PATCH_SECTION_PATTERN, patch, re.MULTILINE):
        change_type = match["type"].lower()
        text = match["body"]
        if change_type == "add":
            text = re.sub(r"(?m)^\+", "", text)
        changes[match["path"]] = FileChange(
            type=change_type, move_path=match["move_path"], content=text
        )
    return changes


def _read_listed_change(change: FileChange) -> ChangedFile:
    change_type = get_text(change.kind, "type") or as_text(change.kind)
    move_path = as_text(as_object(change.kind).get("move_path")) or to_path(change.move_path_uri)
    return ChangedFile(change.path, change_type, move_path, change.diff)


def _format_diff(file: ChangedFile) -> str:
    if file.change_type == "add":
        return format_diff(None, file.text)
    if file.change_type == "delete":
        return format_diff(file.text, None)
    return file.text.removesuffix("\n") + "\n" if file.text else ""
