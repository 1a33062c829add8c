"""The argument of every `check`, `show` and `convert` handler."""

import argparse
import os
from typing import BinaryIO, NamedTuple

from .report import Report


class CommandContext(NamedTuple):
    """One open input file, with the options and report of the command that is processing it."""

    filename: str
    file_format: str
    source: BinaryIO
    options: argparse.Namespace
    report: Report

    @property
    def may_be_live(self) -> bool:
        """Whether the input may be a pipe from a running program, rather than a regular file."""
        return not os.path.isfile(self.filename)
