"""The two-column layout of a transcript: a short label, and beside it text from the log."""

import sys
from typing import Final

from ..kit.internal import join_surrogates
from .terminal import apply_style, escape_control_characters, is_color_enabled

TOOL_OUTPUT_PREFIX: Final = "│ "
_LABEL_WIDTH: Final = 11
_TEXT_INDENT: Final = " " * (2 + _LABEL_WIDTH)
_MAX_CONSECUTIVE_BLANK_LINES: Final = 3


class ColumnWriter:
    """An incremental writer that indents all text, so that none can be mistaken for a label."""

    def __init__(self) -> None:
        self._is_color_enabled = is_color_enabled()
        self._is_mid_line = False
        # A label and blank lines are written only when text follows them.
        self._pending_label = ""
        self._pending_blank_line_count = 0
        # A CR or high surrogate, which the next chunk may complete to a CRLF or a surrogate pair.
        self._pending_character = ""

    def print_unindented(self, text: str, style: str = "") -> None:
        """Print `text` in `style` as a line of its own, with no indentation."""
        self.end_line()
        sys.stdout.write(self._apply_style(escape_control_characters(text), style) + "\n")

    def start_entry(self, label: str, style: str) -> None:
        """End the current line, and put `label` in `style` beside the next text."""
        self.end_line()
        padding = " " * (_LABEL_WIDTH - len(label))
        self._pending_label = f"  {self._apply_style(label, style)}{padding}"

    def print_entry(self, label: str, style: str, *texts: str | None) -> None:
        """Print `label` in `style`, and beside it each nonempty one of `texts` on a new line."""
        self.start_entry(label, style)
        for text in filter(None, texts):
            self.write(text)
            self.end_line()
        if self._pending_label:
            sys.stdout.write(self._pending_label.rstrip() + "\n")
            self._pending_label = ""

    def write(self, chunk: str, style: str = "", prefix: str = "") -> None:
        """Print the next `chunk` of a text in `style`, with `prefix` at the start of each line."""
        if self._pending_character:
            chunk = join_surrogates(self._pending_character + chunk)
            self._pending_character = ""
        if chunk.isprintable() and self._is_mid_line:  # The fast path, for most text deltas.
            sys.stdout.write(self._apply_style(chunk, style))
            return
        if chunk.endswith("\r") or "\ud800" <= chunk[-1:] <= "\udbff":
            self._pending_character = chunk[-1]
            chunk = chunk[:-1]
        *complete_lines, partial_line = chunk.replace("\r\n", "\n").split("\n")
        for line in complete_lines:
            self._append_to_line(line, style, prefix)
            if self._is_mid_line:
                self._is_mid_line = False
                sys.stdout.write("\n")
            elif not self._pending_label:
                self._pending_blank_line_count += 1
        self._append_to_line(partial_line, style, prefix)

    def end_line(self) -> None:
        """End the current text, if there is one, and drop its trailing blank lines."""
        self._append_to_line(self._pending_character.removesuffix("\r"), "", "")
        if self._is_mid_line:
            sys.stdout.write("\n")
        self._is_mid_line = False
        self._pending_blank_line_count = 0
        self._pending_character = ""

    def _append_to_line(self, text: str, style: str, prefix: str) -> None:
        """Print `text`, after any pending blank lines, the label and `prefix` on a new line."""
        if not text:
            return
        text = escape_control_characters(text)
        if self._is_mid_line:
            sys.stdout.write(self._apply_style(text, style))
            return
        if self._pending_blank_line_count:
            blank_line = (_TEXT_INDENT + self._apply_style(prefix.rstrip(), style)).rstrip()
            line_count = min(self._pending_blank_line_count, _MAX_CONSECUTIVE_BLANK_LINES)
            sys.stdout.write(f"{blank_line}\n" * line_count)
        label_column = self._pending_label or _TEXT_INDENT
        sys.stdout.write(label_column + self._apply_style(prefix + text, style))
        self._is_mid_line = True
        self._pending_label = ""
        self._pending_blank_line_count = 0

    def _apply_style(self, text: str, style: str) -> str:
        return apply_style(text, style) if self._is_color_enabled else text
