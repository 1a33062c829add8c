"""The adapter and driver for Claude Code: its stream-json output, and saved conversations."""
