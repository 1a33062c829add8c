"""Printing findings: on stderr for `show` and `convert`, and as text or JSON for `check`."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import Final

from .errors import CommandError
from .findings import Finding
from .terminal import escape_control_characters, print_error, print_line
from .text import format_count, format_filename

_MAX_PRINTED_REPEATS: Final = 3
# Bounds memory. A finding that would start another group is printed each time that it occurs.
_MAX_GROUP_COUNT: Final = 10_000
_POSITION_PATTERN: Final = r" at (?:line \d+, column|byte) \d+"
_CLEAR_LINE: Final = "\r\x1b[K"
_PROGRESS_DELAY_SECONDS: Final = 0.3
_PROGRESS_INTERVAL_SECONDS: Final = 0.1


class Report:
    """The totals of one command. This base class prints each finding on stderr."""

    def __init__(self) -> None:
        self._checked_counts: Counter[str] = Counter()  # By unit: event, value, stream or page.
        self._processed_file_count = 0
        self._failed_file_count = 0
        self._error_count = 0
        self._warning_count = 0
        self._is_showing_progress = False

    @property
    def exit_status(self) -> int:
        """The exit status for the results so far."""
        if self._failed_file_count:
            return 2
        return 1 if self._error_count else 0

    def count_checked(self, unit: str, count: int) -> None:
        """Add `count` to the total of `unit` in the summary."""
        self._checked_counts[unit] += count

    def count_processed_file(self) -> None:
        """Count a file that was processed to its end."""
        self._processed_file_count += 1

    def track_progress[T](self, unit: str, records: Iterable[T], filename: str) -> Iterator[T]:
        """Yield `records` and count them as `unit`, showing progress if stderr is a terminal."""
        count = 0
        next_update = monotonic() + _PROGRESS_DELAY_SECONDS
        for count, record in enumerate(records, 1):
            if count % 1024 == 0 and _is_stderr_terminal() and monotonic() > next_update:
                next_update = monotonic() + _PROGRESS_INTERVAL_SECONDS
                self._print_progress(filename, count)
            yield record
        self.count_checked(unit, count)

    def add_finding(self, filename: str, finding: Finding) -> None:
        """Print and count `finding`, which is in `filename`."""
        self._clear_progress()
        self._print_finding(filename, finding)
        if finding.is_warning:
            self._warning_count += 1
        else:
            self._error_count += 1

    def add_file_error(self, error: CommandError) -> None:
        """Print and count the `error` that stopped the processing of a file."""
        self._clear_progress()
        self._failed_file_count += 1
        print_error(f"agentproto: {error}")

    def end_file(self, filename: str) -> None:
        """Finish the output for `filename`, which has no more findings."""
        self._clear_progress()

    def print_summary(self) -> None:
        """Print the totals. `show` and `convert` have no summary."""

    def _print_finding(self, filename: str, finding: Finding) -> None:
        print_error(finding.to_text(filename))

    def _print_progress(self, filename: str, record_count: int) -> None:
        self._is_showing_progress = True
        short_filename = escape_control_characters(format_filename(filename))[-50:]
        progress = f"{short_filename}: {record_count:,} records read"
        print(_CLEAR_LINE + progress, end="", file=sys.stderr, flush=True)

    def _clear_progress(self) -> None:
        if self._is_showing_progress:
            self._is_showing_progress = False
            print(end=_CLEAR_LINE, file=sys.stderr, flush=True)


class JsonReport(Report):
    """A report that streams one JSON object, with every finding and then the totals."""

    def __init__(self) -> None:
        super().__init__()
        sys.stdout.write('{"issues": [')

    def print_summary(self) -> None:
        """Close the `issues` array, and end the object with the totals."""
        totals = {
            "ok": self.exit_status == 0,
            "files": self._processed_file_count,
            "checked": self._checked_counts.total(),
            "faults": self._error_count,
            "warnings": self._warning_count,
        }
        print(f"], {json.dumps(totals).removeprefix('{')}")

    def _print_finding(self, filename: str, finding: Finding) -> None:
        separator = ", " if self._error_count or self._warning_count else ""
        issue = {
            "file": format_filename(filename),
            "line": finding.line,
            "code": finding.code,
            "message": finding.message,
            "path": finding.path,
            "severity": "warning" if finding.is_warning else "error",
        }
        sys.stdout.write(separator + json.dumps(issue))


class _FindingGroup:
    """The findings of one file that differ only in their position."""

    def __init__(self) -> None:
        self.count = 0
        self.first_suppressed: Finding | None = None
        self.last_line_number = 0


class TextReport(Report):
    """A report with one line for each finding, which collapses many repeats into one line."""

    def __init__(self) -> None:
        super().__init__()
        self._groups: dict[Finding, _FindingGroup] = {}  # By the finding without its position.

    def end_file(self, filename: str) -> None:
        """Print one line for each group of findings in `filename` that has suppressed repeats."""
        super().end_file(filename)
        for group in self._groups.values():
            finding = group.first_suppressed
            if finding is None:
                continue
            remaining_count = group.count - _MAX_PRINTED_REPEATS - 1
            if remaining_count:
                repeats = format_count(remaining_count, "more time")
                message = f"{finding.message} (and {repeats}, up to line {group.last_line_number})"
                finding = finding._replace(message=message)
            print_line(finding.to_text(filename))
        self._groups.clear()

    def print_summary(self) -> None:
        """Print the totals, if any file was processed."""
        if not self._processed_file_count:
            return
        checked = ", ".join(
            format_count(count, unit) for unit, count in self._checked_counts.items()
        )
        files = format_count(self._processed_file_count, "file")
        result = format_count(self._error_count, "fault") if self._error_count else "no faults"
        if self._warning_count:
            result += f", {format_count(self._warning_count, 'warning')}"
        print_line(f"{checked} in {files}: {result}", "red" if self.exit_status else "green")

    def _print_finding(self, filename: str, finding: Finding) -> None:
        key = finding._replace(line=0, message=re.sub(_POSITION_PATTERN, "", finding.message))
        group = self._groups.get(key) or _FindingGroup()
        if len(self._groups) < _MAX_GROUP_COUNT:
            self._groups[key] = group
        group.count += 1
        group.last_line_number = finding.line
        if group.count <= _MAX_PRINTED_REPEATS:
            print_line(finding.to_text(filename))
        elif group.first_suppressed is None:
            group.first_suppressed = finding


def _is_stderr_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
