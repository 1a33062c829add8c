"""The configuration that agents load from a project, unless `trust_project` is false."""

from pathlib import PurePosixPath
from typing import Final, NamedTuple

from ..kit import JsonObject

# Relative to the session's directory, or to a parent of it in the same repository.
CLAUDE_PROJECT_FILES: Final = (
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/agents",
    ".claude/commands",
    ".claude/rules",
    ".claude/skills",
    ".claude/CLAUDE.md",
    ".mcp.json",
    "CLAUDE.md",
    "CLAUDE.local.md",
)
CODEX_PROJECT_FILES: Final = (
    ".codex/config.toml",
    ".codex/hooks.json",
    ".codex/rules",
    "AGENTS.md",
    "AGENTS.override.md",
)
OPENCODE_PROJECT_FILES: Final = (
    "opencode.json",
    "opencode.jsonc",
    ".opencode",
    "AGENTS.md",
    "CLAUDE.md",
    "CONTEXT.md",
)


class PluginSource(NamedTuple):
    """A path in a project from which an agent loads code, whatever its switches say."""

    path: str
    content_pattern: bytes | None = None  # If given, only a file that matches it loads code.


# The key is `plugin` or `plugins`, which JSON can also spell with escapes.
_PLUGIN_KEY_PATTERN: Final = rb'"plugins?"|\\u00[67]'
# OpenCode imports these at the first prompt, in spite of OPENCODE_DISABLE_PROJECT_CONFIG.
OPENCODE_PLUGIN_SOURCES: Final = (
    PluginSource(".opencode/plugin"),
    PluginSource(".opencode/plugins"),
    PluginSource(".opencode/opencode.json", _PLUGIN_KEY_PATTERN),
    PluginSource(".opencode/opencode.jsonc", _PLUGIN_KEY_PATTERN),
    PluginSource("opencode.json", _PLUGIN_KEY_PATTERN),
    PluginSource("opencode.jsonc", _PLUGIN_KEY_PATTERN),
)


def build_codex_projects(cwd: str, *, is_trusted: bool) -> JsonObject:
    """Return the `projects` table of Codex's configuration for a session in `cwd`.

    Without an entry, Codex trusts the directory and saves that in the user's configuration. It
    also loads the configuration of parent directories, each under its own entry.
    """
    path = PurePosixPath(cwd)
    entry = {"trust_level": "trusted" if is_trusted else "untrusted"}
    return {str(directory): entry for directory in (path, *path.parents)}
