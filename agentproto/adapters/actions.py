"""What an approval would allow, in one form for every agent.

A policy decides by these models, so an adapter reports a command or a file change only if it is
certain of it. Anything else is a `ToolAction`.
"""

import re
import shlex
from collections.abc import Iterable
from typing import Final, Literal, TypeAlias

from ..kit import JsonValue, model

_ABSOLUTE_PATH_PATTERN: Final = r"/|[A-Za-z]:[\\/]|\\\\"
# Only a system directory: the model may choose the shell, and `./bash` could be any program.
_SHELL_PATH_PATTERN: Final = r"(?:/usr|/usr/local|/opt/homebrew)?/bin/(?:ba|z|da)?sh"


@model
class CommandAction:
    """Running `command`, the input of a shell, in the directory `cwd`, which is None if unknown."""

    kind: Literal["command"] = "command"
    command: str
    cwd: str | None = None
    escapes_sandbox: bool = False


@model
class FileChangeAction:
    """Creating, editing, deleting or renaming the absolute `paths`. A rename has both ends."""

    kind: Literal["file_change"] = "file_change"
    paths: tuple[str, ...]


@model
class ToolAction:
    """Calling the tool `name` of the MCP `server`, which is None for a built-in tool."""

    kind: Literal["tool"] = "tool"
    server: str | None = None
    name: str
    input: JsonValue


Action: TypeAlias = CommandAction | FileChangeAction | ToolAction


def to_exact_path(path: str | None, base_directory: str | None = None) -> str | None:
    """Return `path` as an absolute path, or None if it does not identify one location for certain.

    A relative `path` needs a `base_directory`. A `..` segment is ambiguous: some agents remove it
    before they follow symbolic links, and a policy would remove it afterwards.
    """
    if not path or "\0" in path or ".." in re.split(r"[\\/]", path):
        return None
    if re.match(_ABSOLUTE_PATH_PATTERN, path):
        return path
    if base_directory is None or path.startswith("~"):
        return None
    segments = [segment for segment in path.split("/") if segment not in ("", ".")]
    return to_exact_path("/".join([base_directory.rstrip("/"), *segments]) or "/")


def build_file_change_action(paths: Iterable[str | None]) -> FileChangeAction | None:
    """Return the action that changes `paths`, or None unless they are all exact and absolute."""
    exact_paths = dict.fromkeys(map(to_exact_path, paths))
    if not exact_paths or None in exact_paths:
        return None
    return FileChangeAction(paths=tuple(filter(None, exact_paths)))


def split_mcp_tool_name(name: str, exact_server: str | None) -> tuple[str, str]:
    """Return the server and the tool in `name`, which has the form `mcp__SERVER__TOOL`.

    SERVER is normalized and may contain `__`, so `exact_server` takes precedence if it is known.
    """
    server, _, tool = name.removeprefix("mcp__").partition("__")
    if not exact_server:
        return server, tool
    return exact_server, name.partition(f"mcp__{exact_server}__")[2] or tool


def strip_shell_wrapper(command_line: str) -> str:
    """Return SCRIPT if `command_line` is `/bin/bash -lc SCRIPT`, and `command_line` otherwise.

    `command_line` must be an argument list that an agent has joined with shell quoting.
    """
    try:
        arguments = shlex.split(command_line)
    except ValueError:
        return command_line
    match arguments:
        case [shell, "-c" | "-lc", script] if re.fullmatch(_SHELL_PATH_PATTERN, shell):
            return script
        case _:
            return command_line
