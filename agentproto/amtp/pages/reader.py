"""The page reader, which converts markdown to a document in linear time."""

import re
from dataclasses import dataclass
from itertools import chain, compress
from operator import attrgetter
from typing import Annotated, Final

from ...kit import AgentProtocolValidationError, JsonValue, Screen, parse, to_dict
from ...kit.internal import describe_type, format_path, quote_name
from ..arguments import MAX_BODY_BYTES, WireDict, exceeds_size, is_object
from ..documents import Action, AMTPDocument, DocumentMetadata, Permission
from ..errors import PageError, PageWarning
from ..guard_detection import find_session_keys, mentions_session_key, normalize_action_id
from .blocks import (
    FIELDS_BY_TAG,
    BlockError,
    BlockJson,
    decode_block,
    parse_items,
    parse_pagination,
)
from .fences import Fence, FenceScanner
from .forms import FIELD_KEYS, FORM_ONLY_KEYS, KeyLine, parse_forms
from .lines import get_patterns, parse_actions, parse_image, parse_links, unescape_line
from .stray_guards import ActionIndex, StrayGuard, find_stray_guards

MAX_PAGE_BYTES: Final = 16 * 2**20
MAX_PAGE_LINES: Final = 1_000_000
MAX_PAGE_ITEMS: Final = 1_000_000  # Actions, links, options, JSON objects and arrays.

# Skipping a block for any other field could leave an action unguarded, or hide the next page.
_SKIPPABLE_FIELDS: Final = ("metadata", "structured_data")
# All headings of one level share a dict.
_HEADING_METADATA: Final = {level: {"level": level} for level in range(1, 7)}

# A page within the limits above may exceed the kit's default size limits.
type _UnlimitedDocument = Annotated[AMTPDocument, Screen(values=2**40, characters=2**40)]


@dataclass(frozen=True, slots=True)
class Page:
    """The result of `read_page`. The warnings are in line order."""

    document: AMTPDocument
    warnings: tuple[PageWarning, ...]


def read_page(
    markdown: str | bytes | bytearray,
    path: str,
    *,
    max_bytes: int = MAX_PAGE_BYTES,
    max_block_bytes: int = MAX_BODY_BYTES,
) -> Page:
    """Parse `markdown`, the page that was served at `path`. Bytes are decoded as UTF-8.

    Raise `PageError` if the page is invalid or exceeds `max_bytes`, or if a JSON block exceeds
    `max_block_bytes`.
    """
    text = decode_page(markdown, max_bytes).removeprefix("\ufeff")
    if text.count("\n") > MAX_PAGE_LINES:
        raise PageError(MAX_PAGE_LINES + 1, f"the page has more than {MAX_PAGE_LINES} lines")
    if "\n" not in text and "\r" in text.rstrip():  # The entire page would become the title.
        raise PageError(1, "lines must end in LF or CRLF, not in CR alone")
    # The garbage collector would traverse a long list repeatedly, but it untracks this tuple.
    lines = tuple(text.replace("\r\n", "\n").removesuffix("\n").split("\n"))
    return _PageReader(lines, max_block_bytes).read(path)


def decode_page(markdown: object, max_bytes: int) -> str:
    """Return `markdown` as a string.

    Raise `PageError` if it is neither a string nor UTF-8, or if it exceeds `max_bytes`.
    """
    if not isinstance(markdown, str | bytes | bytearray):
        raise PageError(1, f"expected a page as str or bytes, got {describe_type(markdown)}")
    if exceeds_size(markdown, max_bytes):
        raise PageError(1, f"the page is larger than {max_bytes} bytes")
    if isinstance(markdown, str):
        return markdown
    try:
        return markdown.decode()
    except UnicodeDecodeError as error:
        line_number = markdown.count(b"\n", 0, error.start) + 1
    # Inside the handler, `__context__` would keep the decoder's error, which has the entire page.
    raise PageError(line_number, "the page is not UTF-8")


def _format_first_issue(error: AgentProtocolValidationError) -> str:
    issue = error.issues[0]
    return f"{format_path(issue.path)}: {issue.message}" if issue.path else issue.message


class _PageReader:
    """Reads the lines of one page."""

    def __init__(self, lines: tuple[str, ...], max_block_bytes: int) -> None:
        self._lines = lines
        self._stripped_lines = tuple(map(str.strip, lines))
        self._max_block_bytes = max_block_bytes
        # The kind of each line, or None if the line is blank or already consumed.
        self._line_kinds: list[str | None] = [
            match.lastgroup if match else None
            for match in map(get_patterns().match_page_line, lines)
        ]
        self._fences: dict[int, Fence] = {}  # By the index of their first line.

        # Line numbers count from 1, so a line's number is also the index of the next line.
        self._line_number = 0
        self._image_line_number = 0  # Of the last image, until an `amtp-meta` block follows.
        self._heading: str | None = None
        self._is_in_actions_section = False
        self._has_read_section_forms = False

        self._warnings: list[PageWarning] = []
        self._nodes: list[WireDict] = []
        self._metadata: dict[str, JsonValue] = {}
        # Both are keyed by lower-case action id. Actions are in the order of their first mention.
        self._actions: dict[str, WireDict] = {}
        self._action_block_lines: dict[str, int] = {}
        self._permission_lines: list[tuple[int, Permission]] = []
        self._other_fields: WireDict = {"forms": [], "links": []}  # Blocks add more fields.

    def read(self, path: str) -> Page:
        """Return the page, with `path` as its document's path. Raise `PageError`."""
        title = self._read_title()
        regions = self._mark_fences_and_comments()
        self._check_size_limits()
        stray_guards = list(find_stray_guards(self._lines, self._stripped_lines, regions))
        regions.clear()  # `_read_body` releases each fence after reading it.
        self._read_body()
        self._check_stray_guards(stray_guards)
        self._check_permission_actions()
        wire_document = {
            "type": "document",
            "version": "1.0",
            "title": title,
            "path": path,
            "nodes": self._nodes,
            "actions": list(self._actions.values()),
            "metadata": self._metadata,
            **self._other_fields,
        }
        try:
            document = parse(_UnlimitedDocument, wire_document)
            return Page(document, tuple(sorted(self._warnings, key=attrgetter("line"))))
        except AgentProtocolValidationError as error:
            message = _format_first_issue(error)
        raise PageError(1, message)

    def _add_warning(self, line_number: int, message: str) -> None:
        self._warnings.append(PageWarning(line_number, message))

    def _warn(self, message: str) -> None:
        """Add a warning with `message` for the current line."""
        self._add_warning(self._line_number, message)

    def _find_nonblank_line(self, start: int) -> int | None:
        """Return the index of the first line from `start` that is not blank, if there is one."""
        texts = self._stripped_lines
        return next((index for index in range(start, len(texts)) if texts[index]), None)

    def _read_title(self) -> str:
        index = self._find_nonblank_line(0) or 0
        text = self._stripped_lines[index]
        if self._line_kinds[index] != "heading" or not text.startswith(("# ", "#\t")):
            raise PageError(index + 1, "expected the page to start with '# ' and its title")
        self._line_kinds[index] = None
        return text[1:].lstrip()

    def _mark_fences_and_comments(self) -> list[Fence | range]:
        """Set the kind of each line in a fence or a comment, and return those regions."""
        scanner = FenceScanner(self._lines, self._stripped_lines, self._add_warning)
        scanner.scan()
        self._fences = scanner.fences
        kinds = self._line_kinds
        for index in chain.from_iterable(scanner.text_ranges):
            if kinds[index]:
                kinds[index] = "text"
        for start, fence in self._fences.items():
            kinds[start : fence.stop] = ["fence"] + [None] * (fence.stop - start - 1)
        return [*self._fences.values(), *scanner.text_ranges]

    def _check_size_limits(self) -> None:
        """Raise `PageError` if a block is too large, or the page exceeds `MAX_PAGE_ITEMS`.

        Items are counted by their punctuation, so that the check precedes their allocation.
        """
        texts = self._stripped_lines
        item_count = 0
        for index, kind in compress(enumerate(self._line_kinds), self._line_kinds):
            if kind == "bracket":
                item_count += texts[index].count("]")
            elif kind == "key" and texts[index].startswith("OPTIONS"):
                item_count += texts[index].count(",") + 1
            elif kind == "fence" and self._fences[index].tag in FIELDS_BY_TAG:
                fence = self._fences[index]
                if exceeds_size(fence.body, self._max_block_bytes):
                    message = f"the {fence.tag} block is larger than {self._max_block_bytes} bytes"
                    raise PageError(index + 1, message)
                item_count += fence.body.count("{") + fence.body.count("[")
            if item_count > MAX_PAGE_ITEMS:
                items = "actions, links, options, JSON objects and arrays"
                raise PageError(index + 1, f"the page has more than {MAX_PAGE_ITEMS} {items}")

    def _read_body(self) -> None:
        # `compress` is lazy, so it also skips the lines that a form consumes during the loop.
        for index, kind in compress(enumerate(self._line_kinds), self._line_kinds):
            self._line_number = index + 1
            text = self._stripped_lines[index]
            if kind == "text":
                self._add_paragraph(unescape_line(self._lines[index]) if text[0] == "\\" else text)
            elif kind == "bracket":
                self._read_actions_or_links(text, text.index("["))
            elif kind == "heading":
                self._read_heading(text)
            elif kind == "key":
                self._read_key_line(text)
            elif kind == "image":
                self._read_image(text)
            else:
                self._read_fence(self._fences.pop(index))

    def _add_paragraph(self, text: str) -> None:
        self._nodes.append({"type": "paragraph", "content": text})

    def _read_heading(self, text: str) -> None:
        content = text.lstrip("#")
        metadata = _HEADING_METADATA[len(text) - len(content)]
        self._heading = content.lstrip()
        self._is_in_actions_section = bool(get_patterns().search_actions_word(content))
        self._has_read_section_forms = False
        self._nodes.append({"type": "heading", "content": self._heading, "metadata": metadata})

    def _read_image(self, text: str) -> None:
        if image := parse_image(text):
            self._image_line_number = self._line_number
            self._nodes.append(image)
        else:
            self._add_paragraph(text)

    def _read_actions_or_links(self, text: str, position: int) -> None:
        """Read the line `text`, whose first `[` is at `position`."""
        if get_patterns().match_action_token(text, position):
            if self._is_in_actions_section:
                for action in parse_actions(text, position):
                    self._add_action(action, is_from_block=False)
                return
            self._warn("an action outside an Actions section was read as text")
        elif "](" in text or "]" not in text:
            links, remainder = parse_links(text, position)
            if links:
                self._other_fields["links"] += links
                if text.count("](") > len(links):
                    self._warn("a link that follows text or a dash was read as text")
                text = remainder
            else:
                self._warn("a malformed link or an unclosed bracket was read as text")
        if text:
            self._add_paragraph(text)

    def _add_action(self, action: WireDict, *, is_from_block: bool) -> None:
        """Add `action`, or merge it with an earlier one. A block takes precedence over a line."""
        action_id = action["id"].lower()
        earlier_action = self._actions.setdefault(action_id, action)
        if earlier_action is action:
            return
        primary = action if is_from_block else earlier_action
        secondary = earlier_action if is_from_block else action
        self._actions[action_id] = primary
        if "description" in secondary:
            primary.setdefault("description", secondary["description"])
            if primary["description"].split() != secondary["description"].split():
                self._warn(f"the action {quote_name(action_id)} has two descriptions; one is kept")

    def _read_key_line(self, text: str) -> None:
        """Read the `KEY: value` line `text`. The first in a section reads all of its forms."""
        if self._heading is not None and not self._has_read_section_forms:
            forms, consumed_lines = parse_forms(
                self._collect_key_lines(), self._heading, self._add_warning
            )
            self._other_fields["forms"] += forms
            self._has_read_section_forms = True
            for line in consumed_lines:
                self._line_kinds[line.number - 1] = None
        if not self._line_kinds[self._line_number - 1]:  # A form consumed this line.
            return
        key = text.partition(":")[0]
        if key == "ACTION" and self._heading is None:
            self._warn("a form needs a heading after the title; this was read as text")
        elif key in FORM_ONLY_KEYS:
            self._warn(f"{key} is in no form, and was read as text")
        self._add_paragraph(text)

    def _collect_key_lines(self) -> list[KeyLine]:
        """Return the `KEY: value` lines from the current line to the next heading."""
        key_lines: list[KeyLine] = []
        follows_prose = False
        for index in range(self._line_number - 1, len(self._line_kinds)):
            kind = self._line_kinds[index]
            if kind == "heading":
                break
            if kind == "key":
                key, _, value = self._stripped_lines[index].partition(":")
                if follows_prose and key in FIELD_KEYS and key_lines:
                    # Help text between a field's lines ends the field only with a blank line.
                    follows_prose = "" in self._stripped_lines[key_lines[-1].number : index]
                key_lines.append(KeyLine(index + 1, key, value.lstrip(), follows_prose))
            if kind:
                follows_prose = kind != "key"
        return key_lines

    def _read_fence(self, fence: Fence) -> None:
        field = FIELDS_BY_TAG.get(fence.tag)
        if field is None:
            self._add_code_block(fence)
            return
        try:
            self._read_json_block(fence, field)
            return
        except AgentProtocolValidationError as error:
            cause = _format_first_issue(error)
        except BlockError as error:
            cause = str(error)
        if field not in _SKIPPABLE_FIELDS or mentions_session_key(fence.body):
            raise PageError(self._line_number, f"bad {fence.tag} block: {cause}")
        self._warn(f"skipped a bad {fence.tag} block: {cause}")

    def _add_code_block(self, fence: Fence) -> None:
        if re.search(r"(?i)amtp[-_ ]", fence.tag):
            self._warn(f"the unknown block {quote_name(fence.tag)} was read as code")
        node: WireDict = {"type": "code_block", "content": fence.body}
        language = fence.tag[1:] if fence.is_escaped else fence.tag
        if language:
            node["metadata"] = {"language": language}
        self._nodes.append(node)

    def _read_json_block(self, fence: Fence, field: str) -> None:
        """Add the JSON in `fence` to the document's `field`."""
        value, repeated_key = decode_block(fence.body)
        if repeated_key is not None:
            cause = f"the key {quote_name(repeated_key)} is repeated"
            may_be_guard = field == "metadata" and mentions_session_key(repeated_key + fence.body)
            if field not in _SKIPPABLE_FIELDS or may_be_guard:
                raise PageError(self._line_number, f"bad {fence.tag} block: {cause}")
            self._warn(f"{cause}; its last value is kept")
        if field == "metadata":
            self._add_metadata(fence, parse(BlockJson, value))
        elif field == "pagination":
            if field in self._other_fields:
                self._warn("this block replaces the earlier amtp-pagination block")
            self._other_fields[field] = parse_pagination(value, self._warn)
        elif field == "actions":
            for action in parse_items(field, value, self._warn):
                self._add_block_action(action)
        else:
            items = parse_items(field, value, self._warn)
            self._other_fields.setdefault(field, []).extend(items)
            if field == "permissions":
                self._permission_lines += [(self._line_number, item) for item in items]

    def _check_stray_guards(self, guards: list[StrayGuard]) -> None:
        """Raise `PageError` if one of `guards` might restrict an action, and otherwise warn.

        Versions up to 0.3.0 wrote users' text in these forms, so a harmless one must stay readable.
        """
        if not guards:
            return
        action_index = ActionIndex(
            self._actions,
            self._action_block_lines.keys(),
            requires_session=bool(find_session_keys(self._metadata)),
        )
        cause = "this JSON follows a guard's tag, but is not in a well-formed block"
        for guard in guards:
            if action_index.is_restricted_by(guard):
                advice = "put ``` and the tag alone on the line before it"
                raise PageError(guard.start + 1, f"{cause}; {advice}")
            self._add_warning(guard.start + 1, f"{cause}, and was read as text")

    def _check_permission_actions(self) -> None:
        """Warn about each name in a permission that matches no action, and so guards nothing."""
        if not self._permission_lines:
            return
        action_ids = set(map(normalize_action_id, self._actions))
        for line_number, permission in self._permission_lines:
            for name in permission.actions:
                if normalize_action_id(name) not in action_ids:
                    subject = f"the permission {quote_name(permission.id)} names {quote_name(name)}"
                    self._add_warning(
                        line_number, f"{subject}, which matches no action on the page"
                    )

    def _add_block_action(self, action: Action) -> None:
        action_id = action.id.lower()
        if action_id in self._action_block_lines:
            first_line_number = self._action_block_lines[action_id]
            message = f"an action is defined twice, first at line {first_line_number}"
            raise PageError(self._line_number, message)
        self._action_block_lines[action_id] = self._line_number
        self._add_action(to_dict(action), is_from_block=True)

    def _add_metadata(self, fence: Fence, value: object) -> None:
        """Add `value`, the JSON in `fence`, to the preceding image or to the page's metadata."""
        if is_object(value):
            is_image_metadata = self._is_image_metadata(fence, "description" in value)
            self._image_line_number = 0
            if is_image_metadata:
                self._nodes[-1]["metadata"] = value
                if isinstance(value.get("description"), str):
                    self._nodes[-1]["description"] = value["description"]
                # An image cannot require a session, so such keys apply to the page.
                value = {key: value[key] for key in find_session_keys(value)}
        for key, member in to_dict(parse(DocumentMetadata, value)).items():
            self._set_page_metadata(key, member)

    def _is_image_metadata(self, fence: Fence, has_description: bool) -> bool:
        """Return whether the `amtp-meta` block `fence` belongs to the image before it."""
        index_after_image = self._image_line_number
        if not index_after_image or self._find_nonblank_line(index_after_image) != fence.start:
            return False
        # The reference writes the page's metadata last, even when an image precedes it.
        is_last = self._find_nonblank_line(fence.stop) is None
        return fence.start == index_after_image or (has_description and not is_last)

    def _set_page_metadata(self, key: str, value: JsonValue) -> None:
        previous_value = self._metadata.get(key, value)
        if previous_value != value:
            if find_session_keys({key: previous_value}):
                self._warn(f"{quote_name(key)} guards the page, so its first value is kept")
                return
            self._warn(f"{quote_name(key)} replaces the value in an earlier block")
        self._metadata[key] = value
        if key != "sessionRequired" and find_session_keys({key: value}):
            self._warn(f"{quote_name(key)} is taken to mean 'sessionRequired'")
