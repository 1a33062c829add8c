"""Detection and escaping of stray guards: a guard's tag, then its JSON, outside a valid block.

Only the letters before the JSON are compared with the tag. The rule is therefore the same whatever
happened to the fence: missing backticks, text before it, a line break in it, or a blank line after.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from operator import attrgetter
from typing import Final

from ...kit.internal import call_safely, decode_json
from ..arguments import WireDict
from ..guard_detection import (
    find_trailing_guard_tag,
    is_guard_json,
    normalize_action_id,
)
from .blocks import FIELDS_BY_TAG
from .fences import Fence, FenceScanner
from .lines import classify_line, get_patterns, parse_links

# The tag is searched for in this many characters before the JSON.
_MAX_PREFIX_LENGTH: Final = 100
# A stripped line that can continue a JSON text, possibly in a block quote.
_JSON_CONTINUATION_PATTERN: Final = r'[>\s]*+(?:[\[\]{}",:0-9-]|true|false|null|$)'
_JSON_STRING_PATTERN: Final = r'"(?:[^"\\\n]|\\.)*+"?'


@dataclass(slots=True)
class StrayGuard:
    """A guard that would be read as text, or as the code block `fence`.

    `tag` has only the tag's letters. `start` and `stop` are the line indexes of `json_text`.
    """

    tag: str
    start: int
    stop: int
    json_text: str
    fence: Fence | None


def find_stray_guards(
    lines: Sequence[str], stripped_lines: Sequence[str], regions: Sequence[Fence | range]
) -> Iterator[StrayGuard]:
    """Yield the stray guards in `lines`, in linear time.

    `regions` are the page's fences, and the ranges of its comments and nested fences.
    """
    regions = sorted(regions, key=attrgetter("start"))
    region_starts = [region.start for region in regions]
    next_index = 0
    for index in [index for index, text in enumerate(stripped_lines) if "{" in text]:
        if index < next_index:
            continue
        previous_region_index = bisect_right(region_starts, index) - 1
        fence = None
        if previous_region_index >= 0 and index < regions[previous_region_index].stop:
            region = regions[previous_region_index]  # The line is inside this region.
            previous_region_index -= 1
            next_index = region.stop
            if isinstance(region, range) or not _may_hide_guard(lines, region, index):
                continue
            fence = region
        elif not _has_json_as_text(stripped_lines[index]):
            continue
        min_index = regions[previous_region_index].stop if previous_region_index >= 0 else 0
        tag = find_trailing_guard_tag(_get_prefix(stripped_lines, min_index, index))
        if tag is None:
            continue
        next_index = fence.stop if fence else _find_json_stop(stripped_lines, index)
        text = "\n".join(stripped_lines[index:next_index])
        json_text = text[text.index("{") :]
        if is_guard_json(tag, json_text):
            yield StrayGuard(tag, index, next_index, json_text, fence)


class ActionIndex:
    """The actions of a page that a stray guard could have restricted.

    The keys of `actions` and the items of `block_action_ids` are lower-case ids, the latter of the
    actions that a well-formed block defines. `requires_session` comes from the page's metadata.
    """

    def __init__(
        self, actions: Mapping[str, WireDict], block_action_ids: Set[str], *, requires_session: bool
    ) -> None:
        self._has_actions = bool(actions)
        # An action's own `permissions` override any permission that names it, and need a session.
        unrestricted_ids = {key for key, action in actions.items() if not action.get("permissions")}
        self._unrestricted_ids = set(map(normalize_action_id, unrestricted_ids))
        self._has_public_action = not requires_session and any(
            not actions[key].get("requiresAuthentication") for key in unrestricted_ids
        )
        # An action can have only one block.
        self._definable_ids = set(map(normalize_action_id, actions.keys() - block_action_ids))

    def is_restricted_by(self, guard: StrayGuard) -> bool:
        """Return whether `guard` might restrict an action if its block were well-formed."""
        if guard.tag == "amtpmeta":
            return self._has_public_action
        names = set(map(normalize_action_id, _find_strings(guard.json_text)))
        if guard.tag.startswith("amtpaction"):
            return not self._definable_ids.isdisjoint(names)
        if guard.tag.startswith("amtpperm"):
            has_constraints = self._has_actions and "constraints" in names
            return has_constraints or not self._unrestricted_ids.isdisjoint(names)
        return False  # A policy only grants access, and pagination does not affect it.


def escape_stray_guards(markdown: str) -> str:
    """Mark each stray guard in the written page `markdown` as text.

    A code block gets a backslash before its tag, and a line of text gets one at its start. Both
    also get a trailing space, which distinguishes the escape from a literal backslash.
    """
    lines = markdown.split("\n")
    stripped_lines = list(map(str.strip, lines))
    scanner = FenceScanner(lines, stripped_lines, lambda line_number, message: None)
    scanner.find_fences()
    for guard in list(find_stray_guards(lines, stripped_lines, list(scanner.fences.values()))):
        fence = guard.fence
        if fence:
            delimiter = stripped_lines[fence.start].removesuffix(fence.tag)
            lines[fence.start] = f"{delimiter}\\{fence.tag} "
            continue
        for index in range(guard.start, guard.stop):
            if _has_json_as_text(stripped_lines[index]):
                lines[index] = f"\\{stripped_lines[index]} "
    return "\n".join(lines)


def _may_hide_guard(lines: Sequence[str], fence: Fence, json_index: int) -> bool:
    """Return whether `fence`, with a `{` at `json_index`, is code that is not marked as such."""
    if fence.tag in FIELDS_BY_TAG or fence.is_escaped:
        return False
    # A fence inside a longer fence is an example.
    return not any(map(get_patterns().match_fence, lines[fence.start + 1 : json_index + 1]))


def _has_json_as_text(text: str) -> bool:
    """Return whether the stripped line `text` has a `{` in unescaped text outside a comment."""
    prefix, brace, _ = text.partition("{")
    if not brace or text.startswith("\\") or prefix.rfind("<!--") > prefix.rfind("-->"):
        return False
    if prefix.rstrip() == "[":
        links, _ = parse_links(text)
        return not links
    return classify_line(text) in ("text", "opener")


def _get_prefix(stripped_lines: Sequence[str], min_index: int, json_index: int) -> str:
    """Return the text before the first `{` of the line at `json_index`.

    The text starts after the previous `{` or escaped line, and at `min_index` at the earliest.
    """
    prefix = stripped_lines[json_index].partition("{")[0]
    for index in reversed(range(min_index, json_index)):
        text = stripped_lines[index]
        # A line with a `{` counts even if it is escaped, so that escaping one stray guard does
        # not change how the later lines are read.
        _, brace, tail = text.rpartition("{")
        if text.startswith("\\") and not brace:
            break
        if tail:
            prefix = f"{tail} {prefix}"
        if brace or len(prefix) >= _MAX_PREFIX_LENGTH:
            break
    return prefix[-_MAX_PREFIX_LENGTH:]


def _find_json_stop(stripped_lines: Sequence[str], start: int) -> int:
    """Return the index of the first line after `start` that cannot continue a JSON text."""
    for index in range(start + 1, len(stripped_lines)):
        text = stripped_lines[index]
        if not re.match(_JSON_CONTINUATION_PATTERN, text) or get_patterns().match_fence(text):
            return index
    return len(stripped_lines)


def _find_strings(json_text: str) -> Iterator[str]:
    """Yield the keys and string values in `json_text`, which may be invalid JSON."""
    for literal in re.findall(_JSON_STRING_PATTERN, json_text):
        result = call_safely(decode_json, literal)
        yield str(result.data) if result else literal
