"""`check`, `show` and `convert` for an AMTP page, and `show` and `convert` for its JSON form."""

import json
from typing import BinaryIO, Final

from ..amtp import AMTPDocument, PageError, PageLossError, read_page, write_page
from ..amtp.pages.reader import MAX_PAGE_BYTES
from ..kit import to_dict, to_json
from ..kit.internal import escape_surrogates
from .context import CommandContext
from .findings import Finding, make_findings
from .terminal import print_indented, print_line, write_data
from .text import join_nonempty
lazy from .records import read_single_record  # `records` loads V6, which a page does not need.

_KEYS_SHOWN_AS_JSON: Final = (
    "pagination",
    "structured_data",
    "permissions",
    "policies",
    "skills",
    "metadata",
)


def check_page(context: CommandContext) -> list[Finding]:
    """Return the page's error, or else its warnings."""
    context.report.count_checked("page", 1)
    _, findings = _read_document(context.source)
    return findings


def show_page(context: CommandContext) -> list[Finding]:
    """Print the page's content and actions, and return the same findings as `check_page`."""
    document, findings = _read_document(context.source)
    if document:
        _print_document(document)
    return findings


def convert_page(context: CommandContext) -> list[Finding]:
    """Write the page as a JSON document, and return a warning for anything that is dropped."""
    document, findings = _read_document(context.source, context.options.path)
    if document:
        text = json.dumps(to_dict(document), indent=2, ensure_ascii=False)
        write_data(escape_surrogates(text) + "\n")
    return findings


def show_document(context: CommandContext) -> list[Finding]:
    """Print a JSON document as `show_page` prints a page, or return its validation issues."""
    record = read_single_record(context.source, AMTPDocument)
    if not record:
        return make_findings(record)
    _print_document(record.data)
    return []


def convert_document(context: CommandContext) -> list[Finding]:
    """Write a JSON document as a page, and return a finding for each field that a page would lose.

    If a field would be lost, nothing is written unless `--accept-loss` is set.
    """
    record = read_single_record(context.source, AMTPDocument)
    if not record:
        return make_findings(record)
    document = record.data
    try:
        markdown, lost_fields = _serialize_page(document)
    except PageLossError as error:
        return [Finding(record.line, "loss", str(error))]
    messages = [f"markdown cannot carry {field}" for field in lost_fields]
    if lost_fields and not context.options.accept_loss:
        advice = "--accept-loss writes the rest"
        return [Finding(record.line, "loss", f"{message}; {advice}") for message in messages]
    write_data(markdown)
    if document.path != "/":
        messages.append("a page does not store its path; pass --path to convert it back")
    if document.version != "1.0":
        messages.append("a page does not store its version, and is read back as 1.0")
    return [Finding(record.line, "loss", message, is_warning=True) for message in messages]


def _serialize_page(document: AMTPDocument) -> tuple[str, tuple[str, ...]]:
    """Return `document` as markdown, and the paths of the fields that the markdown lacks.

    Raise `PageLossError` if `write_page` rejects the loss even with `accept_loss`.
    """
    try:
        return write_page(document), ()
    except PageLossError as error:
        return write_page(document, accept_loss=True), error.parts


def _read_document(source: BinaryIO, path: str = "/") -> tuple[AMTPDocument | None, list[Finding]]:
    """Parse the page in `source`. Return its document and warnings, or None and its error."""
    try:
        page = read_page(source.read(MAX_PAGE_BYTES + 1), path)
    except PageError as error:
        return None, [Finding(error.line, "bad_page", error.message)]
    warnings = [
        Finding(warning.line, "page", warning.message, is_warning=True) for warning in page.warnings
    ]
    return page.document, warnings


def _print_document(document: AMTPDocument) -> None:
    print_line(document.title, "bold")
    for node in document.nodes:
        text = join_nonempty("image:", node.alt, node.url) if node.type == "image" else node.content
        print_indented(text, "bold" if node.type == "heading" else "")
    for action in document.actions:
        print_line(f"  action {action.id}: {action.method} {action.endpoint}", "cyan")
        print_indented(action.description)
        requirements = ["a session"] if action.requires_authentication else []
        requirements += action.permissions or ()
        if requirements:
            print_indented(f"needs {', '.join(requirements)}")
        for parameter in action.parameters or ():
            _print_input(parameter.name, parameter.type, parameter.required)
    for form in document.forms:
        print_line(f"  form {form.id}: {form.method} {form.endpoint}", "cyan")
        for field in form.fields:
            _print_input(field.name, field.type, field.required)
    for link in document.links:
        print_line(f"  link {link.text}: {link.url}", "cyan")
    wire_document = to_dict(document)
    for key in _KEYS_SHOWN_AS_JSON:
        if wire_document.get(key):
            print_line(f"  {key.replace('_', ' ')}", "cyan")
            print_indented(to_json(wire_document[key]), "dim")


def _print_input(name: str, input_type: str, is_required: bool | None) -> None:
    details = f"{input_type}, required" if is_required else input_type
    print_indented(f"- {name} ({details})")
