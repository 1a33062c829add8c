"""The adapter and driver for Codex: `codex app-server`, `codex exec --json` and saved sessions."""
