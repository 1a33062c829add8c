"""Detection of a page's fenced blocks and HTML comments, whose lines are not active markdown.

Unambiguous input is read as in CommonMark. If the end of a fence or comment is ambiguous, the
scanner does not guess: any later block, action or form rejects the page.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Final

from ...kit.internal import quote_name
from ..errors import PageError
from ..guard_detection import is_guard_block
from .blocks import FIELDS_BY_TAG
from .lines import LIST_ITEM_PATTERN, WarningCallback, classify_line, get_patterns, is_top_level

_FENCE_ADVICE: Final = "open it with ``` on a line of its own, not indented, quoted or listed"
_GUARD_TAG_LIST: Final = "amtp-action, amtp-permissions, amtp-policy, amtp-meta or amtp-pagination"


@dataclass(slots=True)
class Fence:
    """A fenced block. `start` and `stop` are line indexes, as in a `range`."""

    start: int
    stop: int
    margin: str
    tag: str
    body: str
    # False if there is no closing line, or if that line seems to belong to a later block.
    is_closed: bool
    # True if a backslash before the tag and a space after it mark the block as code.
    is_escaped: bool


class FenceScanner:
    """Finds the fences and comments in `lines`, in linear time.

    `stripped_lines` are the same lines without surrounding whitespace. `scan` fills `fences`, the
    active blocks by the index of their first line, and `text_ranges`, the lines to read as text.
    """

    def __init__(
        self, lines: Sequence[str], stripped_lines: Sequence[str], warn: WarningCallback
    ) -> None:
        self.fences: dict[int, Fence] = {}
        self.text_ranges: list[range] = []
        self._lines = lines
        self._stripped_lines = stripped_lines
        self._line_count = len(lines)
        self._warn = warn
        # The few lines on which a fence, a comment or a malformed guard may start or end.
        self._candidate_indexes = [
            index
            for index, text in enumerate(stripped_lines)
            if "`" in text or "~" in text or "--" in text or "''" in text or "amtp" in text
        ]
        # The lines outside fences that contain `-->`.
        self._comment_ends: list[int] = []
        # The last line that contains `-->`, even inside a fence.
        self._last_comment_end = max(
            (index for index in self._candidate_indexes if "-->" in stripped_lines[index]),
            default=0,
        )
        # The first line with an inline `<!--` that is not closed in its paragraph.
        self._first_unclosed_comment = self._line_count
        # A policy before this index is rejected, because such a comment may be meant to hide it.
        self._policy_rejection_stop = 0
        self._is_ambiguous = False
        # `_scan_list_item_comment` explains these two flags, which exist for pages of 0.2.0.
        self._has_unclosed_list_comment = False
        self._rejects_example_guards = False

    def scan(self) -> None:
        """Fill `fences` and `text_ranges`.

        Raise `PageError` if a guard would be ignored, or a directive follows an ambiguous end.
        """
        self.find_fences()
        next_index = 0
        for index in self._candidate_indexes:
            if index in self.fences:
                fence = self.fences[index]
                self._check_fence(fence)
                next_index = fence.stop
            elif index >= next_index and not self._stripped_lines[index].startswith("\\"):
                self._reject_if_guard(index, _FENCE_ADVICE)
                if _opens_comment(self._lines[index]):
                    next_index = self._scan_comment(index)

    def find_fences(self) -> None:
        """Fill `fences` without any checks.

        This includes the fences in comments, because a `-->` in a fence may close nothing.
        """
        next_index = 0
        is_in_comment = False
        for index in self._candidate_indexes:
            if index < next_index:
                continue
            line = self._lines[index]
            if opening := get_patterns().match_fence(line):
                fence = self._parse_fence(index, opening)
                is_unclosed_in_comment = is_in_comment and not fence.is_closed and not fence.margin
                if is_unclosed_in_comment and index < self._last_comment_end < fence.stop:
                    fence.stop = self._last_comment_end  # The comment has no other possible end.
                self.fences[index] = fence
                next_index = fence.stop
            elif "-->" in line:
                self._comment_ends.append(index)
                is_in_comment = False
            elif line.startswith("<!--"):
                is_in_comment = True

    def _parse_fence(self, start: int, opening: re.Match[str]) -> Fence:
        """Return the fence whose `opening` line is at `start`.

        A fence in an indented block, a block quote or a list item also ends with that container.
        """
        lines = self._lines
        margin = opening["margin"]
        is_nested = not is_top_level(margin)
        container_prefix = r"\s*>" if ">" in margin else r"  | ?\t|\s*$"
        indexes = (
            range(start + 1, self._line_count)
            if is_nested
            else _iter_after(self._candidate_indexes, start)
        )
        body_stop = self._line_count
        stop = self._line_count
        is_closed = False
        has_inner_opening = False
        for index in indexes:
            if is_nested and not re.match(container_prefix, lines[index]):
                body_stop = index
                stop = index
                break
            closing = get_patterns().match_fence(lines[index])
            if closing and closing["delimiter"].startswith(opening["delimiter"]):
                has_tag = bool(closing["tag"].strip())
                if not has_tag and (is_nested or is_top_level(closing["margin"])):
                    body_stop = index
                    stop = index + 1
                    is_closed = not has_inner_opening
                    break
                has_inner_opening = has_tag
        body = "\n".join(lines[start + 1 : body_stop])
        if margin and not is_nested:
            body = re.sub(f"(?m)^ {{1,{len(margin)}}}", "", body)
        tag = opening["tag"].strip()
        is_escaped = _is_escaped_tag(opening["tag"])
        return Fence(start, stop, margin, tag, body, is_closed, is_escaped)

    def _check_fence(self, fence: Fence) -> None:
        """Raise `PageError` if `fence` may hide a guard. A nested fence becomes a text range."""
        start = fence.start
        stop = fence.stop
        tag = fence.tag
        if self._has_unclosed_list_comment and "-->" in tag + fence.body:
            self._rejects_example_guards = True
        if self._rejects_example_guards:
            advice = f"close the comment of line {self._first_unclosed_comment + 1}"
            self._reject_guards_between(start, stop, advice)
        if not fence.is_closed:
            self._reject_guards_between(start, stop, f"close the fence of line {start + 1} first")
        may_end_comment = self._first_unclosed_comment < start and not fence.is_closed
        if may_end_comment or self._is_under_indented(start, stop, fence.margin):
            self._mark_ambiguous(start)
        if not is_top_level(fence.margin):
            self._reject_if_guard(start, _FENCE_ADVICE)
            if "amtp" in tag.lower():
                self._warn(start + 1, "an indented, quoted or listed block was read as text")
            del self.fences[start]
            self.text_ranges.append(range(start, stop))
            return
        if not fence.is_closed:
            self._warn(start + 1, f"the block seems not to be closed, and runs to line {stop}")
        if tag not in FIELDS_BY_TAG and is_guard_block(tag, fence.body):
            message = f"the tag {quote_name(tag)} resembles a guard's; expected {_GUARD_TAG_LIST}"
            raise PageError(start + 1, message)
        if tag == "amtp-policy" and start < self._policy_rejection_stop:
            comment_line = self._first_unclosed_comment + 1
            message = f"the comment opened on line {comment_line} may hide this policy"
            raise PageError(start + 1, f"{message}; put <!-- at the start of a line")

    def _scan_comment(self, start: int) -> int:
        """Scan the comment that opens at `start`, and return the index of the next line to scan."""
        margin = self._lines[start].partition("<!--")[0]
        is_block = is_top_level(margin)
        end = self._find_next(self._comment_ends, start)
        if not is_block and self._find_next(self._paragraph_breaks, start - 1) <= end:
            # In CommonMark, an inline comment cannot continue past its paragraph.
            self._first_unclosed_comment = min(self._first_unclosed_comment, start)
            if self._comment_ends:
                self._reject_policies_before(self._comment_ends[-1])
            return self._scan_list_item_comment(start)
        if end == self._line_count:
            self._mark_ambiguous(start)
            self._warn(start + 1, "the comment is never closed, so <!-- was read as text")
            return start
        if self._rejects_example_guards or not self._is_unambiguous_comment(start, end, margin):
            self._mark_ambiguous(start)
        self._add_comment(start, end, is_block=is_block)
        return end + 1

    def _is_unambiguous_comment(self, start: int, end: int, margin: str) -> bool:
        """Return whether the comment that opens at `start`, after `margin`, must end at `end`."""
        texts = self._stripped_lines
        if not _closes_comment(texts[end]):
            return False
        if any("-->" in texts[index] or "<!--" in texts[index + 1] for index in range(start, end)):
            return False
        if not is_top_level(margin):
            follows_unclosed_comment = start >= self._first_unclosed_comment
            if follows_unclosed_comment or get_patterns().match_structure(texts[end]):
                return False
        return not (self._has_fence(start, end) and self._is_under_indented(start, end + 1, margin))

    def _scan_list_item_comment(self, start: int) -> int:
        """Scan the unclosed inline comment at `start`, and return the next index to scan.

        A `<!--` at the start of a list item with more paragraphs may be meant to cover them. That
        is ambiguous, but 0.2.0 wrote it before a blank line, and those pages must be read as
        before: as a comment if a `-->` closes it, and otherwise as text. What 0.2.0 rejected after
        such a line is still rejected: policies, and guards in example blocks.
        """
        lines = self._lines
        texts = self._stripped_lines
        if texts[start].startswith("<!--"):
            self._mark_ambiguous(start)
            return start
        later_indexes = range(start + 1, self._line_count)
        next_line = next((lines[index] for index in later_indexes if texts[index]), "")
        starts_list_item = re.match(rf"{LIST_ITEM_PATTERN}\s*<!--", lines[start])
        if not (starts_list_item and next_line[:1].isspace()):
            return start
        if texts[start + 1]:
            self._mark_ambiguous(start)
            return start
        end = self._find_list_comment_end(start)
        if end is None:
            if not self._has_unclosed_list_comment:
                self._has_unclosed_list_comment = True
                self._reject_policies_before(self._find_trailing_blocks_start())
            return start
        while _opens_comment(texts[end]):
            later_end = self._find_list_comment_end(end)
            if later_end is None:
                break
            end = later_end
        if self._has_fence(start, end):
            self._rejects_example_guards = True
            self._reject_policies_before(self._line_count)
        self._add_comment(start, end, is_block=False)
        return end + 1

    def _find_list_comment_end(self, start: int) -> int | None:
        """Return the index of the first `-->` after `start`.

        The result is None if every later `-->` is ordinary text in a later paragraph.
        """
        end = self._find_next(self._comment_ends, start)
        is_in_same_paragraph = end < self._line_count and all(
            self._stripped_lines[index] for index in range(start, end)
        )
        return end if is_in_same_paragraph or start < self._last_closing_line else None

    def _find_trailing_blocks_start(self) -> int:
        """Return the index of the first `amtp-*` block of those that end a written page."""
        start = self._line_count
        for fence in reversed(self.fences.values()):
            is_amtp_block = fence.tag in FIELDS_BY_TAG and self._lines[fence.start].startswith("`")
            if not is_amtp_block or any(self._stripped_lines[fence.stop : start]):
                break
            start = fence.start
        return start

    def _add_comment(self, start: int, end: int, *, is_block: bool) -> None:
        """Record the lines from `start` to `end`, inclusive, as text, and remove their fences."""
        fences = [self.fences.pop(index) for index in range(start, end) if index in self.fences]
        is_only_possible_end = is_block and end == self._last_comment_end
        if not is_only_possible_end and not all(fence.is_closed for fence in fences):
            self._mark_ambiguous(start)
        # A block comment may disable a guard, but not one that starts on its closing line.
        self._reject_guards_between(end - 1 if is_block else start, end + 1, _FENCE_ADVICE)
        if any(map(get_patterns().match_structure, self._stripped_lines[start + 1 : end + 1])):
            self._warn(start + 1, f"lines up to {end + 1} are in a comment, and were read as text")
        self.text_ranges.append(range(start, end + 1))

    def _reject_policies_before(self, stop: int) -> None:
        self._policy_rejection_stop = max(self._policy_rejection_stop, stop)

    def _mark_ambiguous(self, start: int) -> None:
        """Record that the end of the fence or comment at `start` is ambiguous.

        Raise `PageError` if a guard or a directive follows, because the end then matters.
        """
        if self._is_ambiguous:
            return
        self._is_ambiguous = True
        start = min(start, self._first_unclosed_comment)
        advice = f"it is unclear where the fence or comment at line {start + 1} ends"
        self._reject_guards_between(start, self._line_count, advice)
        for index in range(start, self._line_count):
            if get_patterns().match_directive(self._stripped_lines[index]):
                raise PageError(index + 1, f"this line may or may not be active; {advice}")

    def _reject_if_guard(self, index: int, advice: str) -> None:
        """Raise `PageError` with `advice` if the inactive line at `index` seems to open a guard."""
        patterns = get_patterns()
        texts = self._stripped_lines
        text = texts[index]
        opening = (
            patterns.match_fence(text)
            or patterns.search_one_line_block(text)
            or patterns.match_backtick_tag(text)
        )
        has_next_line = index + 1 < self._line_count
        if not opening and has_next_line and patterns.match_json_start(texts[index + 1]):
            opening = patterns.search_stray_tag(text)
        if not opening or not opening["tag"] or text.startswith("\\"):
            return
        later_indexes = _iter_after(self._candidate_indexes, index)
        body_stop = next(
            (later for later in later_indexes if patterns.search_block_end(texts[later])), None
        )
        body = "\n".join([text[opening.end() :], *texts[index + 1 : body_stop]])
        if is_guard_block(opening["tag"], body):
            raise PageError(index + 1, f"this block would not be read; {advice}")

    def _reject_guards_between(self, start: int, stop: int, advice: str) -> None:
        """Call `_reject_if_guard` for the lines between `start` and `stop`, excluding both."""
        for index in _iter_after(self._candidate_indexes, start):
            if index >= stop:
                break
            self._reject_if_guard(index, advice)

    def _has_fence(self, start: int, stop: int) -> bool:
        return any(index in self.fences for index in range(start, stop))

    def _is_under_indented(self, start: int, stop: int, margin: str) -> bool:
        """Return whether a line between `start` and `stop` is indented less than `margin`.

        Such a line would end an enclosing list item or indented code block.
        """
        if not margin or ">" in margin:
            return False
        indentation = " " * len(margin.expandtabs(4))
        lines = (line.expandtabs(4) for line in self._lines[start + 1 : stop] if line.strip())
        if all(line.startswith(indentation) for line in lines):
            return False
        return not is_top_level(margin) or self._first_list_item < start

    def _find_next(self, indexes: Sequence[int], index: int) -> int:
        """Return the first of the sorted `indexes` after `index`, or else the line count."""
        return next(_iter_after(indexes, index), self._line_count)

    @cached_property
    def _last_closing_line(self) -> int:
        """The index of the last line whose `-->` can close an earlier line's comment."""
        texts = self._stripped_lines
        return max(
            (index for index in self._comment_ends if _closes_comment(texts[index])), default=0
        )

    @cached_property
    def _paragraph_breaks(self) -> list[int]:
        """The indexes of blank lines, headings and fences."""
        return [
            index
            for index, text in enumerate(self._stripped_lines)
            if text[:1] in ("", "#") or get_patterns().match_fence(text)
        ]

    @cached_property
    def _first_list_item(self) -> int:
        """The index of the first list item, or the line count if there is none."""
        indexes = (
            index for index, line in enumerate(self._lines) if re.match(LIST_ITEM_PATTERN, line)
        )
        return next(indexes, self._line_count)


def _is_escaped_tag(raw_tag: str) -> bool:
    """Return whether the unstripped `raw_tag` is a language that the writer has escaped."""
    tag = raw_tag.strip()
    if not tag.startswith("\\") or not raw_tag.endswith(" "):
        return False
    # The writer never outputs a language with leading whitespace, or one that is an AMTP block's
    # tag. Before such text, the backslash is literal.
    language = tag[1:]
    return language == language.lstrip() and language not in FIELDS_BY_TAG


def _opens_comment(line: str) -> bool:
    """Return whether `line` has an unclosed `<!--` that is not escaped or in inline code."""
    position = line.find("<!--", max(0, line.rfind("-->") - 1))
    if position < 0:
        return False
    is_in_inline_code = line.count("`", 0, position) % 2 == 1
    return not is_in_inline_code and not line.endswith("\\", 0, position)


def _closes_comment(text: str) -> bool:
    """Return whether the `-->` in the stripped line `text` can close an earlier line's comment.

    It cannot if it closes a `<!--` in `text`, or if it is inside structure such as a link.
    """
    if "<!--" in text.partition("-->")[0]:
        return text.count("-->") > text.count("<!--")
    return classify_line(text) in ("text", "opener") or text.endswith("-->")


def _iter_after(indexes: Sequence[int], index: int) -> Iterator[int]:
    """Iterate over the sorted `indexes` that are greater than `index`, without copying them."""
    return map(indexes.__getitem__, range(bisect_right(indexes, index), len(indexes)))
