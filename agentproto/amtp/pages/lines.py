"""The syntax of a page's individual lines.

The writer checks its own lines with these parsers and compares wire forms, so they return dicts
instead of models.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Final, NamedTuple

from ..arguments import WireDict
from ..enums import LinkType

# Receives the line number and the message of a warning.
type WarningCallback = Callable[[int, str], None]

LIST_ITEM_PATTERN: Final = r"\s*(?:[-+*]|[0-9]+[.)])(?:\s|$)"
# Fragments of the regular expressions in `_Patterns`.
_BULLET: Final = r"(?:(?:[-*]|[0-9]{1,9}\.)[ \t]+)?"
_INLINE_STRUCTURE: Final = rf"(?P<bracket>{_BULLET}\[)|(?P<key>[A-Z][A-Z0-9_]*:)|(?P<image>!\[)"
_ACTION_TOKEN: Final = r"\[([A-Z][A-Z0-9_-]{0,63})\](?!\()"
# Indentation, and the markers of block quotes and list items.
_MARGIN: Final = r"[> \t]*(?:(?:[-+*]|[0-9]{1,9}[.)])[ \t][> \t]*){0,20}"


class _Patterns:
    """The bound `match`, `search` and `fullmatch` methods of the compiled line patterns."""

    def __init__(self) -> None:
        # `lastgroup` is the kind of a stripped line. A line that does not match needs no escape.
        # An `opener` starts a comment, or a fence in a block quote or a list item.
        self.match_structure = re.compile(
            rf"{_INLINE_STRUCTURE}|(?P<heading>#{{1,6}})(?![^ \t])"
            r"|(?P<text>\\|```|~~~)"
            rf"|(?P<opener>{_MARGIN}(?:<!--|```|~~~)|{LIST_ITEM_PATTERN}\s*<!--)"
        ).match
        # `lastgroup` is the kind of an unstripped line outside fences and comments. A blank line
        # does not match.
        self.match_page_line = re.compile(
            rf" {{0,3}}(?P<heading>#{{1,6}})(?:[ \t]|\s*$)|\s*(?:{_INLINE_STRUCTURE}|(?P<text>\S))"
        ).match
        self.match_fence = re.compile(
            rf"(?P<margin>{_MARGIN})(?P<delimiter>`{{3,}}(?=[^`]*$)|~{{3,}})(?P<tag>.*)"
        ).match

        # Malformed fences: a backtick in the tag, JSON on the opening line, and a tag that follows
        # anything other than a fence.
        self.match_backtick_tag = re.compile(rf"{_MARGIN}`{{3,}}+(?!.*```)(?P<tag>.*)").match
        self.search_one_line_block = re.compile(
            rf"(?:^|\r){_MARGIN}(?:`{{3,}}|~{{3,}})(?P<tag>[^`~\[{{]{{1,60}})(?=[\[{{])"
        ).search
        self.search_stray_tag = re.compile(
            r"(?:[`~]|''|^[^\w\s]{3,9}(?=amtp-\w+$))(?P<tag>[^`~']{1,60})(?:```|~~~)?$"
        ).search
        self.match_json_start = re.compile(r"[^A-Za-z\\]*?(?:\{|\[$)").match
        self.search_block_end = re.compile(r"```|~~~|[`~'][^`~'\"]{0,60}$|^\W{3,9}amtp-\w+$").search

        # A line that starts a block or an action, or on which a form depends.
        self.match_directive = re.compile(
            rf"(?:`{{3,}}|~{{3,}})\s*amtp-|{_BULLET}{_ACTION_TOKEN}"
            r"|(?:ACTION|METHOD|ENDPOINT|FIELD):"
        ).match
        self.match_action_token = re.compile(_ACTION_TOKEN).match
        self.search_actions_word = re.compile(r"\bActions\b").search
        # The text between two actions or links. A dash is excluded: it starts a description.
        self.match_separator = re.compile(
            r"[\s|｜,;:*/>·•»›→]*(?:(?:\\\||&#?\w+;)[\s|]*){0,9}"
        ).match

        self.match_simple_link = re.compile(r"\[([^\[\]]*)\]\(([^\s()]+)\)").match
        self.search_link_text_delimiter = re.compile(r"(?P<open>\[)|(?P<close>\])").search
        self.search_url_delimiter = re.compile(r"(?P<open>\()|(?P<close>\))|\s").search
        self.match_link_end = re.compile(r'(?:[ \t]+"(?P<title>[^"]*)")?\)').match

        self.match_form_name = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}").fullmatch
        self.match_field_name = re.compile(r"[A-Za-z0-9_.-]{1,64}").fullmatch
        self.match_endpoint = re.compile(r"(?:/|https?://)\S*").fullmatch


class _InlineLink(NamedTuple):
    text: str
    url: str
    title: str
    end: int


@cache
def get_patterns() -> _Patterns:
    """Return the line patterns, which are compiled on first use."""
    return _Patterns()


def is_top_level(margin: str) -> bool:
    """Return whether `margin` is at most three spaces, as CommonMark allows before a fence."""
    return margin in ("", " ", "  ", "   ")


def classify_line(text: str) -> str:
    """Return the kind of the stripped line `text`.

    The kinds are `bracket`, `key`, `heading`, `image`, `opener` and `text`.
    """
    match = get_patterns().match_structure(text)
    return (match and match.lastgroup) or "text"


def escape_line(line: str) -> str:
    """Prefix `line` with a backslash if it would otherwise be read as structure.

    An escaped comment or nested fence also gets a trailing space. The space distinguishes it from
    text with a literal backslash, which 0.1.0 wrote unchanged.
    """
    text = line.strip()
    if classify_line(text) == "opener":
        return f"\\{text} "
    bare_text = text.lstrip("\\").lstrip()
    if get_patterns().match_structure(bare_text) and classify_line(bare_text) != "opener":
        return f"\\{text}"
    return line.rstrip()


def unescape_line(line: str) -> str:
    """Return the stripped text of `line`, which starts with a backslash.

    This reverses `escape_line` and `escape_stray_guards`.
    """
    text = line.strip()
    bare_text = text[1:].lstrip()
    is_opener = classify_line(bare_text) == "opener"
    if line.endswith(" ") and (is_opener or "{" in bare_text):
        return bare_text
    if is_opener:
        return text
    return text if escape_line(text) == text else bare_text


def get_default_endpoint(action_id: str) -> str:
    """Return the endpoint of the action `action_id`, for when no block declares one."""
    return f"/api/actions/{action_id.lower()}"


def parse_actions(text: str, position: int = 0) -> list[WireDict]:
    """Parse the `[NAME]` tokens that start at `position` in `text`.

    The rest of the line is the description of the last action.
    """
    actions: list[WireDict] = []
    end = position
    while match := get_patterns().match_action_token(text, position):
        name = match[1]
        endpoint = get_default_endpoint(name)
        actions.append({"id": name.lower(), "label": name, "method": "POST", "endpoint": endpoint})
        end = match.end()
        position = _skip_separator(text, end)
    if actions and position < len(text):
        description = _strip_leading_dash(text[end:])
        if description:
            actions[-1]["description"] = description
    return actions


def parse_links(text: str, position: int = 0) -> tuple[list[WireDict], str]:
    """Parse the links that start at `position` in `text`, and return them with the unused text.

    The rest of the line is the title of the last link, unless that link has one already.
    """
    links: list[WireDict] = []
    end = position
    while (link := _parse_inline_link(text, position)) and link.text:
        links.append({"text": link.text, "url": link.url, "type": _classify_url(link.url)})
        if link.title:
            links[-1]["title"] = link.title
        end = link.end
        position = _skip_separator(text, end)
        if position == len(text):
            return links, ""
    remainder = _strip_leading_dash(text[end:])
    if links and remainder and "title" not in links[-1]:
        links[-1]["title"] = remainder
        return links, ""
    return links, remainder


def parse_image(text: str) -> WireDict | None:
    """Return the image node if `text` is exactly one image, and otherwise None."""
    link = _parse_inline_link(text, 1)
    if not link or link.end < len(text):
        return None
    image = {"type": "image", "url": link.url, "alt": link.text, "mediaType": "image"}
    if link.title:
        image["title"] = link.title
    return image


def has_host(url: str) -> bool:
    """Return whether `url` may lead to another site. Browsers read a backslash as a slash."""
    return url[:8].lower().startswith(("http://", "https://", "//", "/\\"))


def _classify_url(url: str) -> LinkType:
    if has_host(url):
        return "external"
    return "internal" if url[0] == "/" else "navigation"


def _skip_separator(text: str, position: int) -> int:
    match = get_patterns().match_separator(text, position)
    return match.end() if match else position


def _strip_leading_dash(text: str) -> str:
    text = text.lstrip()
    return text[1:].lstrip() if text.startswith(("-", "\N{EN DASH}", "\N{EM DASH}")) else text


def _parse_inline_link(text: str, position: int) -> _InlineLink | None:
    """Parse the `[text](url "title")` that starts at `position` in `text`, if there is one."""
    if not text.startswith("[", position):
        return None
    patterns = get_patterns()
    # Fast path: nearly all links have no title and no nested brackets.
    if simple_link := patterns.match_simple_link(text, position):
        return _InlineLink(simple_link[1].strip(), simple_link[2], "", simple_link.end())
    text_end = _find_unbalanced_delimiter(text, position + 1, patterns.search_link_text_delimiter)
    if not text.startswith("](", text_end):
        return None
    url_start = text_end + len("](")
    url_end = _find_unbalanced_delimiter(text, url_start, patterns.search_url_delimiter)
    link_end = patterns.match_link_end(text, url_end)
    if url_end == url_start or not link_end:
        return None
    return _InlineLink(
        text=text[position + 1 : text_end].strip(),
        url=text[url_start:url_end],
        title=(link_end["title"] or "").strip(),
        end=link_end.end(),
    )


def _find_unbalanced_delimiter(
    text: str, position: int, search_delimiter: Callable[[str, int], re.Match[str] | None]
) -> int:
    """Return the index of the first delimiter from `position` that is outside every bracket pair.

    `search_delimiter` matches brackets in the groups `open` and `close`. The result is the length
    of `text` if there is no such delimiter, or if a pair contains any other delimiter.
    """
    depth = 0
    while delimiter := search_delimiter(text, position):
        if delimiter[1]:  # The group `open`, whose lookup by number is faster.
            depth += 1
        elif not depth:
            return delimiter.start()
        elif delimiter[2]:  # The group `close`.
            depth -= 1
        else:
            break
        position = delimiter.end()
    return len(text)
