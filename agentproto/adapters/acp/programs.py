"""What is particular to each known ACP program. The driver and the adapter have no such branch.

A program is identified by the `agentInfo.name` in its reply to `initialize`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final, Literal

from ...kit import FrozenDict, JsonObject
from ..project_files import (
    CLAUDE_PROJECT_FILES,
    CODEX_PROJECT_FILES,
    OPENCODE_PLUGIN_SOURCES,
    OPENCODE_PROJECT_FILES,
    PluginSource,
)


@dataclass(frozen=True, kw_only=True)
class Program:
    """The behavior of one program. The defaults describe a program that is not known."""

    # The files that the switches below make it ignore. Without any, it applies its own trust rule.
    project_files: tuple[str, ...] = ()
    plugin_sources: tuple[PluginSource, ...] = ()  # What it loads in spite of those switches.
    # What it takes for a slash command at the start of a prompt. None if a switch turns those off.
    slash_command_pattern: str | None = r"/\s*[^\s/]+(?:\s|$)"
    # Whether `session/fork` obeys `cursorId`. None if only a `cursor_update` can show that.
    has_cursors: bool | None = None
    # Whether it hangs when it is given a session from another directory.
    requires_original_cwd: bool = False
    # Whether it accepts, but ignores, `systemPrompt` when it resumes or forks a session.
    ignores_later_instructions: bool = False
    # Where to find the mode that the user's settings select, if it restores a session's last mode.
    default_mode_source: Literal["first_choice", "new_session"] | None = None

    # If not None, a `tool_call` with only these arguments is a placeholder. The real arguments
    # follow in a `tool_call_update`, which the call's permission request may overtake.
    placeholder_arguments: frozenset[str] | None = None
    is_first_title_the_name: bool = False  # Later titles are text that the model chooses.

    # How a permission request describes a shell command.
    command_tool_names: tuple[str, ...] | None = None  # None if any tool of kind `execute` is one.
    is_title_the_command: bool = False
    has_shell_wrapper: bool = False  # The command is an argument list, as in `bash -lc SCRIPT`.
    cwd_argument: str | None = "cwd"
    is_default_cwd_the_session: bool = False  # If that argument is absent.
    session_cwd_description: str | None = None  # The start of a description that means the same.
    commands_escape_sandbox: bool = False


UNKNOWN_PROGRAM: Final = Program()
PROGRAMS: Final[Mapping[str | None, Program]] = {
    "@agentclientprotocol/claude-agent-acp": Program(
        project_files=CLAUDE_PROJECT_FILES,
        slash_command_pattern=None,
        has_cursors=True,
        command_tool_names=("Bash",),
        cwd_argument=None,  # Its shell keeps the directory of an earlier `cd`.
    ),
    "@agentclientprotocol/codex-acp": Program(
        project_files=CODEX_PROJECT_FILES,
        has_cursors=True,
        ignores_later_instructions=True,
        default_mode_source="new_session",
        has_shell_wrapper=True,
        commands_escape_sandbox=True,  # Its request does not show whether a command escapes.
    ),
    "OpenCode": Program(
        project_files=OPENCODE_PROJECT_FILES,
        plugin_sources=OPENCODE_PLUGIN_SOURCES,
        slash_command_pattern="/",  # Its command names may contain slashes.
        has_cursors=False,
        requires_original_cwd=True,
        default_mode_source="first_choice",
        placeholder_arguments=frozenset({"cwd"}),
        is_first_title_the_name=True,
        cwd_argument="workdir",
        is_default_cwd_the_session=True,
    ),
    "gemini-cli": Program(
        slash_command_pattern=r"(?:/\s*[^\s/]+|\$\s*[a-z][^\s/]*)(?:\s|$)",  # Also `$init`.
        has_cursors=False,
        is_title_the_command=True,
        cwd_argument=None,
        session_cwd_description="[current working directory {cwd}]",
    ),
}

# The modes in which a model grants approvals, and for each the modes that ask, by preference.
ASKING_MODES: Final[Mapping[str | None, tuple[str, ...]]] = {
    "agent": ("workspace-write", "read-only"),  # codex-acp
}

# The switches for `trust_project=False` and `expand_prompts=False`. A program is not known before
# it starts, and may be renamed, so every program gets all of them and ignores those of the others.
UNTRUSTED_PROJECT_ENVIRONMENT: Final = FrozenDict({"OPENCODE_DISABLE_PROJECT_CONFIG": "1"})
CODEX_CONFIG_VARIABLE: Final = "CODEX_CONFIG"  # JSON, which gets Codex's `projects` table.
UNTRUSTED_PROJECT_CLAUDE_OPTIONS: Final[JsonObject] = {"settingSources": ["user"]}
VERBATIM_PROMPT_CLAUDE_OPTIONS: Final[JsonObject] = {"verbatimPrompts": True}
# Without this, Claude Code reuses the system prompt that it recorded when the conversation began.
FRESH_SYSTEM_PROMPT_CLAUDE_OPTIONS: Final[JsonObject] = {
    "extraArgs": {"system-prompt-snapshot": "off"}
}

# Where a program names an MCP call's server and tool, as paths in the call's `_meta`.
MCP_SERVER_META_PATHS: Final = (
    ("claudeCode", "mcpServer", "name"),
    ("gemini-cli", "mcp", "server_name"),
)
MCP_TOOL_META_PATHS: Final = (("gemini-cli", "mcp", "tool_name"),)
