"""Pages that earlier versions wrote, each beside the JSON that the same version read from it."""

import json

import pytest

from agentproto import amtp, parse_json, to_dict, to_json

from ..support import FIXTURES
from .support import catch_error

STORED = FIXTURES / "stored"


def load_pages(version):
    lines = (STORED / f"amtp-{version}" / "pages.jsonl").read_text(encoding="utf-8").splitlines()
    cases = map(json.loads, lines)
    return [pytest.param(case["markdown"], case["document"], id=case["name"]) for case in cases]


def read_wire_document(markdown):
    return to_dict(amtp.read_page(markdown, "/").document)


@pytest.mark.parametrize(("markdown", "document"), load_pages("0.2.0") + load_pages("0.1.0")[:1])
def test_a_page_of_0_2_0_or_an_ordinary_older_one_reads_as_it_did(markdown, document):
    assert read_wire_document(markdown) == document


@pytest.mark.parametrize(("markdown", "document"), load_pages("0.1.0"))
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_an_upgraded_page_reads_as_it_did(markdown, document, line_ending):
    upgraded = amtp.upgrade_page(markdown.replace("\n", line_ending))
    assert read_wire_document(upgraded) == document
    assert read_wire_document(amtp.upgrade_page(upgraded)) == document


@pytest.mark.parametrize(
    ("name", "is_ordinary"),
    [("tool", True), ("open-comments", False), ("markup-as-text", False), ("stray-arrows", False)],
)
def test_a_whole_site_page_of_0_1_0(name, is_ordinary):
    markdown = (STORED / "amtp-0.1.0" / f"{name}.md").read_bytes()
    text = (STORED / "amtp-0.1.0" / f"{name}.json").read_text(encoding="utf-8")
    upgraded = amtp.upgrade_page(markdown)
    assert (upgraded.encode() == markdown) == is_ordinary
    document = amtp.read_page(upgraded, "/").document
    assert document == parse_json(amtp.AMTPDocument, text)
    assert to_json(document) == text.strip()
    assert amtp.read_page(amtp.write_page(document), "/").document == document


def test_an_upgraded_code_block_loses_a_language_that_looks_like_a_guard():
    assert amtp.upgrade_page("# T\n\n```amtp_action\n{}\n```\n") == "# T\n\n```\n{}\n```\n"


def test_upgrading_refuses_what_is_no_page():
    assert "UTF-8" in catch_error(amtp.upgrade_page, b"# T\n\xff").message
    assert "larger than 3" in catch_error(amtp.upgrade_page, "# Title", max_bytes=3).message
