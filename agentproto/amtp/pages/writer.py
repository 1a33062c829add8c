"""The page writer, which converts a document to markdown.

Every line that contains a caller's text is either escaped, or parsed with the reader's own syntax
before it is kept. Text therefore cannot become structure, and any difference is reported as lost.
"""

import json
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import itemgetter
from typing import Any, Final, NamedTuple

from ...kit import json_size, safe_parse, to_dict, to_json
from ...kit.internal import Path, escape_surrogates, format_path, get_wire_names
from ..arguments import MAX_BODY_BYTES, WireObject, ensure_model, exceeds_size, is_array, is_object
from ..documents import Action, AMTPDocument, Form, FormField, Link, MarkdownNode
from ..errors import PageError, PageLossError
from ..guard_detection import find_session_keys, is_guard_block
from .blocks import FIELDS_BY_TAG, BlockJson
from .forms import KeyLine, parse_forms
from .lines import classify_line, escape_line, get_patterns, parse_actions, parse_image, parse_links
from .reader import MAX_PAGE_BYTES, MAX_PAGE_ITEMS, MAX_PAGE_LINES, decode_page, read_page
from .stray_guards import escape_stray_guards

_LIST_BLOCK_TAGS: Final = ("amtp-data", "amtp-permissions", "amtp-policy", "amtp-skill")
# A fenced block as this writer formats it, or else the lines up to a blank line or a fence.
_WRITTEN_CHUNK_PATTERN: Final = (
    r"(?m)^(?P<fence>`{3,}+|~{3,}+)(?P<tag>.*)\n(?P<body>(?s:.*?))(?:\n(?P=fence)(?=\r?$)|\Z)"
    r"|(?:.|\n(?!\r?$|```|~~~))++"
)
_LINE_PREFIXES: Final = {"blockquote": "> ", "list": "- ", "list_item": "- "}
_INLINE_DELIMITERS: Final = {"inline_code": "`", "bold": "**", "italic": "*"}
_DEFAULT_HEADING_LEVEL: Final = 2


def write_page(document: AMTPDocument | WireObject, *, accept_loss: bool = False) -> str:
    """Return `document` as markdown, without its path and version, which HTTP carries.

    Raise `PageLossError` if markdown cannot represent a part of `document`. With `accept_loss`,
    such a part is omitted, or joined into one line if only its line breaks are unsupported. The
    error is still raised if a guard would be lost, or if `read_page` would reject the page.
    """
    writer = _PageWriter(ensure_model(AMTPDocument, document))
    markdown = writer.write()
    if writer.lost_paths and not accept_loss:
        raise PageLossError(map(format_path, writer.lost_paths))
    _check_reader_limits(markdown)
    return markdown


def upgrade_page(markdown: str | bytes | bytearray, *, max_bytes: int = MAX_PAGE_BYTES) -> str:
    """Escape the text that an earlier version left unescaped in its page `markdown`.

    Do not pass a handwritten page: the lines in its comments would become active, and a malformed
    guard would become text. Raise `PageError` if `markdown` is not UTF-8 or exceeds `max_bytes`.
    """
    text = decode_page(markdown, max_bytes)
    return escape_stray_guards(re.sub(_WRITTEN_CHUNK_PATTERN, _upgrade_chunk, text))


def _check_reader_limits(markdown: str) -> None:
    """Raise `PageLossError` if `markdown` exceeds a size limit of `read_page`."""
    # Reading the page doubles the work, so it is skipped when no limit can be exceeded.
    delimiter_count = sum(map(markdown.count, "\n[],{"))
    may_exceed_count = delimiter_count > min(MAX_PAGE_LINES, MAX_PAGE_ITEMS)
    if not may_exceed_count and not exceeds_size(markdown, MAX_PAGE_BYTES):
        return
    try:
        read_page(markdown, "")
        return
    except PageError as error:
        reason = error.message
    raise PageLossError(["$"], reason)


def _upgrade_chunk(chunk: re.Match[str]) -> str:
    if chunk["fence"]:
        tag = chunk["tag"].strip()
        body = chunk["body"]
        if tag in FIELDS_BY_TAG:
            return chunk[0]
        if is_guard_block(tag, body):
            return _format_fence("", body)
        # The trailing space of an escaped tag is significant.
        return _format_fence(chunk["tag"].lstrip().removesuffix("\r"), body)
    lines = [
        escape_line(line) if classify_line(line.strip()) == "opener" else line
        for line in chunk[0].split("\n")
    ]
    return _join_lines(lines)


class _PendingForm(NamedTuple):
    heading: str
    position: int
    form: Form


class _PageWriter:
    """Writes one document. `lost_paths` lists the parts that the markdown does not represent."""

    def __init__(self, document: AMTPDocument) -> None:
        self.lost_paths: list[Path] = []
        self._document = document
        self._chunks: list[str] = []  # Blank lines separate the chunks in the output.
        # Forms and actions are written under the document's own headings, if it has them.
        self._pending_forms = deque(
            _PendingForm(_to_single_line(form.label or ""), position, form)
            for position, form in enumerate(document.forms)
        )
        self._has_pending_actions = bool(document.actions)
        self._has_brace_in_text = False  # Only then can the page have a stray guard.

    def write(self) -> str:
        """Return the markdown. Raise `PageLossError` if a guard is too large for a block."""
        document = self._document
        title = self._format_single_line(document.title, ("title",), default="Untitled")
        self._chunks.append(f"# {title}")
        for index, node in enumerate(document.nodes):
            self._write_node(node, ("nodes", index))
        while self._pending_forms:
            self._write_heading(_DEFAULT_HEADING_LEVEL, self._pending_forms[0].heading)
        if self._has_pending_actions:
            self._write_heading(_DEFAULT_HEADING_LEVEL, "Actions")
        self._write_lines(
            self._format_link(link, ("links", index)) for index, link in enumerate(document.links)
        )
        self._write_pagination()
        for tag in _LIST_BLOCK_TAGS:
            self._write_list_blocks(tag)
        self._write_metadata()
        markdown = "\n\n".join(filter(None, self._chunks)) + "\n"
        return escape_stray_guards(markdown) if self._has_brace_in_text else markdown

    def _write_lines(self, lines: Iterable[str]) -> None:
        """Write the non-empty items of `lines` as one chunk."""
        self._chunks.append(_join_lines(list(filter(None, lines))))

    def _format_single_line(self, text: str, path: Path, default: str = "") -> str:
        """Return `text` as one line, or `default` if it is blank, and record a change as lost."""
        line = _to_single_line(text) or default
        if line != text:
            self.lost_paths.append(path)
        return line

    def _check_block_size(self, value: object, path: Path) -> bool:
        """Return whether `value` fits in one block, and record `path` as lost if it does not.

        Raise `PageLossError` if `value` is a guard that does not fit.
        """
        result = safe_parse(BlockJson, value)
        if result and json_size(result.data) <= MAX_BODY_BYTES:
            return True
        if path[0] == "permissions" or (is_object(value) and find_session_keys(value)):
            raise PageLossError([format_path(path)], "it is too large, and it guards actions")
        self.lost_paths.append(path)
        return False

    def _write_node(self, node: MarkdownNode, path: Path) -> None:
        """Write `node` and its children, and record their unsupported fields under `path`."""
        written_keys = {"type", "metadata", "content"}
        unwritten_metadata: dict[str, Any] = dict(node.metadata or ())
        content = node.content or ""
        if "{" in content:
            self._has_brace_in_text = True
        if node.type == "heading":
            level = unwritten_metadata.get("level")
            if type(level) is int and 1 <= level <= 6:
                del unwritten_metadata["level"]
            else:
                level = _DEFAULT_HEADING_LEVEL
            self._write_heading(level, self._format_single_line(content, (*path, "content")))
        elif node.type == "code_block":
            language = ""
            if _is_safe_language(unwritten_metadata.get("language"), content):
                language = unwritten_metadata.pop("language")
            if "{" in language:
                self._has_brace_in_text = True
            self._chunks.append(_format_fence(language, content))
        elif node.type == "image":
            self._write_image(node, path)
            written_keys = set(get_wire_names(MarkdownNode)) - {"content"}
            unwritten_metadata.clear()
        elif node.type == "thematic_break" and not content:
            self._chunks.append("---")
        elif content:
            prefix = _LINE_PREFIXES.get(node.type, "")
            delimiter = _INLINE_DELIMITERS.get(node.type, "")
            lines = re.split("\r\n?|\n", delimiter + content + delimiter)
            self._chunks.append(_join_lines([escape_line(prefix + line) for line in lines]))
        wire_node = to_dict(replace(node, children=None) if node.children else node)
        for key, value in wire_node.items():
            if value and key not in written_keys:
                self.lost_paths.append((*path, key))
        for key in unwritten_metadata:
            self.lost_paths.append((*path, "metadata", key))
        for index, child in enumerate(node.children or ()):
            self._write_node(child, (*path, "children", index))

    def _write_heading(self, level: int, text: str) -> None:
        """Write the heading `text`, and the pending forms or actions that belong under it."""
        forms = []
        while self._pending_forms and self._pending_forms[0].heading == text:
            _, position, form = self._pending_forms.popleft()
            forms.append(self._format_form(form, text, ("forms", position)))
        heading = f"{'#' * level} {text}"
        if any(forms):
            heading += "\n" + "\n\n".join(forms)
        if self._has_pending_actions and get_patterns().search_actions_word(text):
            self._has_pending_actions = False
            self._write_actions(heading)
        else:
            self._chunks.append(heading)

    def _write_image(self, node: MarkdownNode, path: Path) -> None:
        title = f' "{_to_single_line(node.title)}"' if node.title else ""
        markdown = f"![{_to_single_line(node.alt or '')}]({node.url or ''}{title})"
        parsed_image = parse_image(markdown)
        if not parsed_image or parsed_image["url"] != node.url:
            self.lost_paths.append(path)
            return
        expected_values = {"alt": node.alt, "title": node.title, "mediaType": node.media_type}
        for key, expected in expected_values.items():
            if expected and expected != parsed_image.get(key):
                self.lost_paths.append((*path, key))
        metadata = to_dict(node.metadata or {})
        if node.description is not None:
            if metadata.get("description", node.description) != node.description:
                self.lost_paths.append((*path, "metadata", "description"))
            metadata["description"] = node.description
        for key in find_session_keys(metadata):  # The reader applies these keys to the page.
            if to_dict(self._document.metadata).get(key) != metadata[key]:
                self.lost_paths.append((*path, "metadata", key))
                del metadata[key]
        has_metadata = bool(metadata) or node.metadata is not None
        if has_metadata and self._check_block_size(metadata, (*path, "metadata")):
            markdown += "\n" + _format_json_block("amtp-meta", metadata)
        self._chunks.append(markdown)

    def _format_form(self, form: Form, label: str, path: Path) -> str:
        """Return the lines of `form`, or "" if its action or endpoint is unsupported."""
        patterns = get_patterns()
        if not patterns.match_form_name(form.action):
            self.lost_paths.append((*path, "action"))
            return ""
        if form.endpoint and not patterns.match_endpoint(form.endpoint):
            self.lost_paths.append((*path, "endpoint"))
            return ""
        pairs = [("ACTION", form.action), ("METHOD", form.method)]
        if form.endpoint:
            pairs.append(("ENDPOINT", form.endpoint))
        for index, field in enumerate(form.fields):
            if patterns.match_field_name(field.name):
                pairs += _get_field_pairs(field)
            else:
                self.lost_paths.append((*path, "fields", index, "name"))
        key_lines = [KeyLine(number, key, value) for number, (key, value) in enumerate(pairs)]
        parsed_forms, _ = parse_forms(key_lines, label, lambda line_number, message: None)
        self.lost_paths += _find_differences(path, to_dict(form), parsed_forms[0])
        return _join_lines([f"{key}: {value}".rstrip() for key, value in pairs])

    def _write_actions(self, heading: str) -> None:
        """Write `heading` and a line for each action, and blocks if the lines are not enough."""
        id_counts = Counter(action.id.lower() for action in self._document.actions)
        actions = []
        for index, action in enumerate(self._document.actions):
            # Every copy of a repeated id is dropped, because a kept copy might be unguarded.
            if id_counts[action.id.lower()] > 1:
                self.lost_paths.append(("actions", index, "id"))
            elif self._check_block_size([to_dict(action)], ("actions", index)):
                actions.append(action)
        lines = list(map(_format_action, actions))
        wire_actions = list(map(to_dict, actions))
        parsed_actions = [action for line in lines for action in parse_actions(line)]
        if parsed_actions != wire_actions:
            # The blocks precede the heading, because the reference uses the first copy of an
            # action, and only the copy in a block has permissions.
            self._chunks += _format_json_blocks("amtp-action", wire_actions, list)
        self._chunks.append(heading)
        self._write_lines(lines)

    def _format_link(self, link: Link, path: Path) -> str:
        """Return the line for `link`, or "" if its text or URL is unsupported."""
        text = _to_single_line(link.text)
        title = f" - {_to_single_line(link.title)}" if link.title else ""
        line = f"[{text}]({link.url}){title}"
        parsed_links, _ = parse_links(line)
        if [(parsed["text"], parsed["url"]) for parsed in parsed_links] != [(text, link.url)]:
            self.lost_paths.append(path)
            return ""
        self.lost_paths += _find_differences(path, to_dict(link), parsed_links[0])
        return line

    def _write_pagination(self) -> None:
        if not self._document.pagination:
            return
        pagination = to_dict(self._document.pagination)
        if self._check_block_size(pagination, ("pagination",)):
            self._chunks.append(_format_json_block("amtp-pagination", pagination))

    def _write_list_blocks(self, tag: str) -> None:
        field = FIELDS_BY_TAG[tag]
        models = getattr(self._document, field)
        if models is None:
            return
        items = []
        for index, item in enumerate(map(to_dict, models)):
            if self._check_block_size([item], (field, index)):
                items.append(item)
        if items and tag == "amtp-data":  # The reference reads one entry from each block.
            self._chunks += [_format_json_block(tag, item) for item in items]
        else:
            self._chunks += _format_json_blocks(tag, items, list)

    def _write_metadata(self) -> None:
        members = []
        for key, value in to_dict(self._document.metadata).items():
            if self._check_block_size({key: value}, ("metadata", key)):
                members.append((key, value))
        if not members:
            return
        blocks = _format_json_blocks("amtp-meta", members, dict)
        if len(blocks) > 1:
            # The reader could attach the first block to a preceding image, so that one is empty.
            self._chunks.append(_format_fence("amtp-meta", "{}"))
        self._chunks += blocks


def _to_single_line(text: str) -> str:
    # A lone CR is text to `read_page`, but other markdown parsers start a new line there.
    if "\n" in text or any(escape_line(line) != line.rstrip() for line in text.split("\r")[1:]):
        return " ".join(text.split())
    return text.strip()


def _join_lines(lines: Sequence[str]) -> str:
    """Join `lines`, with a blank line between two that might form structure together."""
    patterns = get_patterns()
    separated_lines = []
    for line, next_line in pairwise(lines):
        resembles_block = patterns.match_json_start(next_line) and patterns.search_stray_tag(line)
        separated_lines.append(line + "\n" if "<!--" in line or resembles_block else line)
    return "\n".join([*separated_lines, *lines[-1:]])


def _format_fence(tag: str, body: str) -> str:
    """Return a fenced block whose delimiter is longer than any in `body`."""
    # CommonMark allows no backtick in the tag of a backtick fence.
    character = "~" if "`" in tag else "`"
    max_run_length = max(map(len, re.findall(character + "{3,}", body)), default=2)
    delimiter = character * (max_run_length + 1)
    separator = " " if character == "~" else ""
    return f"{delimiter}{separator}{tag}\n{body}\n{delimiter}"


def _is_safe_language(language: object, body: str) -> bool:
    """Return whether a block with the tag `language` and `body` is read back as code."""
    if not isinstance(language, str) or language != _to_single_line(language):
        return False
    return language not in FIELDS_BY_TAG and not is_guard_block(language, body)


def _format_json_blocks(
    tag: str, items: Sequence[Any], combine: Callable[[Any], object]
) -> list[str]:
    """Return `combine(items)` as one block, or split `items` if it would exceed the size limit."""
    body = json.dumps(combine(items), indent=2, ensure_ascii=False)
    # The reference ends a block at any three backticks, so the first of them is escaped.
    body = escape_surrogates(body).replace("```", r"\u0060``")
    if not exceeds_size(body, MAX_BODY_BYTES):
        return [_format_fence(tag, body)]
    if len(items) == 1:  # A single item fits without indentation.
        return [_format_fence(tag, to_json(combine(items)))]
    middle = len(items) // 2
    return [
        *_format_json_blocks(tag, items[:middle], combine),
        *_format_json_blocks(tag, items[middle:], combine),
    ]


def _format_json_block(tag: str, value: object) -> str:
    return _format_json_blocks(tag, [value], itemgetter(0))[0]


def _format_action(action: Action) -> str:
    """Return the `[NAME]` line for `action`, or "" if its id is not a valid name."""
    token = f"[{action.id.upper()}]"
    if [parsed["id"] for parsed in parse_actions(token)] != [action.id.lower()]:
        return ""
    description = _to_single_line(action.description or "")
    return f"{token} - {description}" if description else token


def _get_field_pairs(field: FormField) -> list[tuple[str, str]]:
    """Return the key and the value of each line of `field`."""
    # An option with a comma would become two options, and a disabled one would become enabled.
    options = [
        option.value
        for option in field.options or ()
        if "," not in option.value
        and not option.disabled
        and option.value == _to_single_line(option.value)
    ]
    default = field.default
    if isinstance(default, int | float):
        default = to_json(default)
    if not isinstance(default, str) or default != _to_single_line(default):
        default = None
    values = {
        "FIELD": field.name,
        "TYPE": field.type,
        "LABEL": field.label,
        "PLACEHOLDER": field.placeholder,
        "REQUIRED": None if field.required is None else to_json(field.required),
        "DEFAULT": default,
        "OPTIONS": None if field.options is None else ", ".join(options),
        "MAX_LENGTH": None if field.max_length is None else to_json(field.max_length),
        "VALIDATION": field.validation.type if field.validation else None,
    }
    return [(key, _to_single_line(value)) for key, value in values.items() if value is not None]


def _find_differences(path: Path, expected: object, actual: object) -> Iterator[Path]:
    """Yield the paths, under `path`, at which the JSON values `expected` and `actual` differ."""
    if expected == actual:
        return
    if is_object(expected) and is_object(actual):
        for key in {**expected, **actual}:
            # The ellipsis distinguishes an absent key from null.
            yield from _find_differences((*path, key), expected.get(key, ...), actual.get(key, ...))
    elif is_array(expected) and is_array(actual) and len(expected) == len(actual):
        for index, pair in enumerate(zip(expected, actual, strict=True)):
            yield from _find_differences((*path, index), *pair)
    else:
        yield path
