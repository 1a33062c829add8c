"""Adapters that translate the output of Claude Code, Codex and ACP agents into V6 events."""

from ..kit import AgentProtocolValidationError
from ..kit.internal import decode_json
from .actions import Action, CommandAction, FileChangeAction, ToolAction
from .adapter import Adapter
from .message_reader import MAX_LINE_LENGTH, strip_leading_escapes
from .usage import Usage

# Most programs use only one format, and many only read logs and never need a driver.
lazy from .acp.adapter import ACP
lazy from .claude.adapter import ClaudeCode
lazy from .codex.adapter import Codex
lazy from .driver import Driver
lazy from .driver_factory import driver_for
lazy from .prompts import Files

__all__ = [
    "ACP", "MAX_LINE_LENGTH", "Action", "Adapter", "ClaudeCode", "Codex", "CommandAction", "Driver",
    "FileChangeAction", "Files", "ToolAction", "Usage", "detect", "driver_for",
]  # fmt: skip


def detect(line: str | bytes) -> type[Adapter] | None:
    """Return the adapter class for a log that contains `line`, or None if `line` is ambiguous."""
    try:
        message = decode_json(strip_leading_escapes(line) or line)
    except AgentProtocolValidationError:
        return None
    if not isinstance(message, dict) or "protocolVersion" in message:
        return None
    for adapter_class in (Codex, ACP, ClaudeCode):
        if adapter_class.matches_format(message):
            return adapter_class
    return None
