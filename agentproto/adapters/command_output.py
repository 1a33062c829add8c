"""A command's output, which agents send repeatedly as it grows, and truncate when it is long."""

import re
from typing import Final

TRUNCATION_NOTICE: Final = "The agent cut this output."
_TRUNCATION_MARKER_PATTERN: Final = (
    r"\n\.\.\. .{,60}(omitted|truncated).{,60} \.\.\.\n"
    r"|…\d+ (tokens|chars) truncated…"  # Codex's, in the output that its model receives.
)
_OVERLAP_LENGTH: Final = 200  # Enough characters to locate the emitted text in a later snapshot.
_MAX_RETAINED_LENGTH: Final = 2**16


class OutputDeduplicator:
    """Converts cumulative snapshots of an output into deltas, so V6 receives each part once."""

    def __init__(self) -> None:
        self._emitted = ""

    def extract_delta(self, snapshot: str) -> str:
        """Return the part of `snapshot` that no earlier call has returned."""
        emitted = self._emitted
        if snapshot.startswith(emitted):
            self._emitted = snapshot
            return snapshot[len(emitted) :]
        delta = "" if emitted.startswith(snapshot) else _remove_overlap(emitted, snapshot)
        self._emitted = emitted[-_MAX_RETAINED_LENGTH:] + delta
        return delta


def _remove_overlap(emitted: str, snapshot: str) -> str:
    """Return the new part of a `snapshot` that does not start with `emitted`.

    Agents send only the tail of a long output, and may insert a notice before it.
    """
    tail = emitted[-_OVERLAP_LENGTH:]
    before, overlap, after = snapshot.rpartition(tail)
    if overlap:
        return before + after if tail == emitted else after
    # The snapshot may start at any later line of the tail.
    tail = tail.partition("\n")[2]
    while tail:
        if snapshot.startswith(tail):
            return snapshot.removeprefix(tail)
        tail = tail.partition("\n")[2]
    return snapshot if emitted.endswith("\n") else f"\n{snapshot}"


def detect_truncation(output: str, full_output_path: str | None = None) -> str | None:
    """Return a notice for the user if the agent truncated `output`, and None otherwise.

    The output is truncated if there is a `full_output_path`, or if it contains an agent's marker.
    """
    if not full_output_path:
        path_match = re.search(r"Full output saved to: (.+)", output[:1000])
        full_output_path = path_match[1] if path_match else None
    if full_output_path:
        return f"{TRUNCATION_NOTICE} All of it is in {full_output_path}"
    # A substring test spares most outputs the much slower search.
    may_have_marker = "truncated" in output or "omitted" in output
    if may_have_marker and re.search(_TRUNCATION_MARKER_PATTERN, output):
        return TRUNCATION_NOTICE
    return None


def parse_exit_code(output: str) -> int | None:
    """Return the exit code at the start of `output`, the only place where Claude Code gives it."""
    match = re.match(r"Exit code (\d{1,10})\b", output)
    return int(match[1]) if match else None
