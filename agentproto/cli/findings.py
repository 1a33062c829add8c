"""Errors and warnings about the content of a file, in the form that every command prints."""

from typing import NamedTuple

from ..kit.internal import Path, format_issue
from .text import format_filename
lazy from ..streams import InvalidLine


class Finding(NamedTuple):
    """An error or a warning, and its location in a file."""

    line: int
    code: str
    message: str
    path: Path = ()
    is_warning: bool = False

    def to_text(self, filename: str) -> str:
        """Format this finding as `filename:line: path: message [code]`."""
        message = f"warning: {self.message}" if self.is_warning else self.message
        issue = format_issue(self.code, self.path, message)
        return f"{format_filename(filename)}:{self.line}: {issue}"


def make_findings(record: InvalidLine) -> list[Finding]:
    """Return a finding for each issue of `record`."""
    return [Finding(record.line, issue.code, issue.message, issue.path) for issue in record.issues]
