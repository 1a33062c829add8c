"""Derives the exact action of an ACP permission request."""

import shlex

from ...kit import JsonValue
from ..actions import (
    Action,
    CommandAction,
    ToolAction,
    build_file_change_action,
    split_mcp_tool_name,
    strip_shell_wrapper,
    to_exact_path,
)
from ..json_helpers import as_array, as_object, get_text
from .messages import Update
from .programs import MCP_SERVER_META_PATHS, MCP_TOOL_META_PATHS, Program
from .tool_calls import ToolCall


def build_action(call: ToolCall, request: Update, program: Program) -> Action:
    """Return what the permission `request` would allow. `call` already includes its fields."""
    tool_action = _build_tool_action(call, request, program)
    action: Action | None = None
    if tool_action.server is None and call.kind == "execute":
        action = _build_command_action(call, program)
    elif tool_action.server is None and call.kind in ("edit", "delete", "move"):
        paths = [get_text(entry, "path") for entry in (*call.locations, *call.diffs)]
        has_both_ends = call.kind != "move" or len(set(paths)) > 1
        action = build_file_change_action(paths) if has_both_ends else None
    return action or tool_action


def _build_tool_action(call: ToolCall, request: Update, program: Program) -> ToolAction:
    server = _find_meta_text(request.meta, MCP_SERVER_META_PATHS)
    title = call.first_title if program.is_first_title_the_name else call.title
    name = _find_meta_text(request.meta, MCP_TOOL_META_PATHS) or call.name or title or ""
    tool_input = call.raw_input
    arguments = as_object(tool_input)
    if name.startswith("mcp__"):
        server, name = split_mcp_tool_name(name, server)
    elif call.kind == "execute" and arguments.keys() == {"server", "tool", "arguments"}:
        server = get_text(arguments, "server")  # codex-acp gives an MCP call the kind `execute`.
        name = get_text(arguments, "tool") or name
        tool_input = arguments["arguments"]
    return ToolAction(server=server, name=name, input=tool_input)


def _find_meta_text(meta: JsonValue, paths: tuple[tuple[str, ...], ...]) -> str | None:
    for path in paths:
        value = meta
        for key in path:
            value = as_object(value).get(key)
        if isinstance(value, str):
            return value
    return None


def _build_command_action(call: ToolCall, program: Program) -> CommandAction | None:
    if program.command_tool_names is not None and call.name not in program.command_tool_names:
        return None
    arguments = as_object(call.raw_input)
    command = call.title if program.is_title_the_command else arguments.get("command")
    if (words := as_array(command)) and all(isinstance(word, str) for word in words):
        command = strip_shell_wrapper(shlex.join(map(str, words)))
    elif isinstance(command, str) and program.has_shell_wrapper:
        command = strip_shell_wrapper(command)
    if not (isinstance(command, str) and command):
        return None
    is_unsandboxed = arguments.get("dangerouslyDisableSandbox") not in (None, False)
    return CommandAction(
        command=command,
        cwd=_find_cwd(call, program),
        escapes_sandbox=program.commands_escape_sandbox or is_unsandboxed,
    )


def _find_cwd(call: ToolCall, program: Program) -> str | None:
    """Return the directory in which the command of `call` runs, or None unless that is certain."""
    session_cwd = call.emitter.cwd
    if program.session_cwd_description:
        expected_start = program.session_cwd_description.format(cwd=session_cwd)
        return session_cwd if (call.description or "").startswith(expected_start) else None
    if program.cwd_argument is None:
        return None
    # A request may have only the command. An earlier input with that command has every argument.
    earlier_input = call.reported_input
    is_same_call = as_object(earlier_input).get("command") == as_object(call.raw_input)["command"]
    complete_inputs = (call.raw_input, earlier_input) if is_same_call else (call.raw_input,)
    for tool_input in map(as_object, complete_inputs):
        if program.cwd_argument in tool_input:
            return to_exact_path(get_text(tool_input, program.cwd_argument), session_cwd)
    return session_cwd if is_same_call and program.is_default_cwd_the_session else None
