"""Separates what the user typed from the markup that Claude Code writes in the user role."""

import re
from typing import Final

INTERRUPTION_PREFIX: Final = "[Request interrupted by user"
TASK_NOTIFICATION_TAG: Final = "<task-notification>"
COMMAND_TAGS: Final = ("<command-name>", "<command-message>", "<bash-input>")
OUTPUT_TAGS: Final = ("<local-command-", "<bash-stdout>", "<bash-stderr>")
# The origins of messages that reach the agent as prompts, but that no person wrote.
MACHINE_ORIGINS: Final = (
    "task-notification",
    "peer",
    "coordinator",
    "observer",
    "observer-activity",
    "auto-continuation",
)


def strip_injected_text(text: str) -> str:
    """Remove from the prompt block `text` what the editor or Claude Code inserted at its start."""
    if text.startswith(INTERRUPTION_PREFIX):
        return ""
    if "<" not in text:
        return text
    return re.sub(r"(?s)\A(?:\s*<(ide_\w+|system-reminder)>.*?</\1>\s*)++", "", text)


def reconstruct_command(markup: str) -> str:
    """Return the slash command or shell command that is saved as `markup`, as it was typed."""
    if shell_command := get_tag_text(markup, "bash-input"):
        return f"!{shell_command}"
    name = get_tag_text(markup, "command-name") or get_tag_text(markup, "command-message")
    arguments = get_tag_text(markup, "command-args")
    return f"/{name.removeprefix('/')} {arguments}".rstrip()


def strip_output_tags(markup: str) -> str:
    """Return the output of a slash command or shell command that is saved as `markup`."""
    return re.sub(r"</?(local-command|bash)-std(out|err)>", "\n", markup)


def get_tag_text(markup: str, tag: str) -> str:
    """Return the text of the first `tag` element in `markup`. Claude Code does not escape it."""
    return markup.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()
