import json

import pytest

from agentproto.amtp.pages.reader import MAX_PAGE_BYTES

from ..support import EXAMPLES

PAGE = (EXAMPLES / "page.md").read_text(encoding="utf-8")


def test_check(cli):
    assert cli("check", PAGE, "a.md").out == "1 page in 1 file: no faults\n"
    warning_result = cli("check", "# T\n\n[a](/b\n", "a.md")
    assert (warning_result.status, warning_result.out[:19]) == (0, "a.md:3: $: warning:")
    rejected = cli("check", "\nno title", "a.md")
    assert (rejected.status, rejected.out[:7]) == (1, "a.md:2:")


def test_show_passes_no_escape(cli):
    result = cli("show", "# T\x1b[2J\n## Actions\n[GO] - \x9b1m\n", "a.md")
    assert result.lines[0] == "T\\x1b[2J"
    assert result.lines[-2:] == ["  action go: POST /api/actions/go", "    \\x9b1m"]


def test_convert_there_and_back(cli):
    as_json = cli("convert --path /notes", PAGE, "a.md").out
    assert json.loads(as_json)["path"] == "/notes"
    page = cli("convert", as_json, "a.json").out
    assert cli("convert --path /notes", page, "b.md").out == as_json


def test_convert_names_everything_that_it_leaves_out(cli):
    document = json.loads(cli("convert --path /notes", PAGE, "a.md").out)
    document["version"] = "2.0"
    document["links"] = [{"text": "a", "url": "/a", "type": "internal", "method": "PUT"}] * 30
    result = cli("convert --accept-loss", json.dumps(document), "a.json")
    assert result.status == 0
    assert all(part in result.err for part in ("links[29].method", "its path", "its version"))
    result = cli("convert", '# T\n```amtp-pagination\n{"colour": 1}\n```\n', "b.md")
    assert result.status == 0 and "'colour'" in result.err


def test_convert_loses_nothing_unless_told_to(cli):
    document = json.loads(cli("convert", PAGE, "a.md").out)
    document["forms"][0]["csrfToken"] = "hush"
    rejected = cli("convert", json.dumps(document), "a.json")
    assert (rejected.status, rejected.out) == (1, "")
    accepted = cli("convert --accept-loss a.json")
    assert accepted.status == 0 and accepted.out.startswith("# ")
    assert all("forms[0].csrfToken" in conversion.err for conversion in (rejected, accepted))


def test_show_prints_all_that_an_agent_would_find(cli):
    assert cli("show", PAGE, "a.md").lines == [
        "Tool library: cordless drill",
        "    An 18 V drill with two batteries. Members may keep it for up to two weeks.",
        "    image: The drill in its case /img/drill.jpg",
        "    Ask a question",
        "    Actions",
        "    See also",
        "  action borrow: POST /tools/drill/loans",
        "    Reserve the drill",
        "    needs tools:borrow",
        "    - days (integer)",
        "  action watch: POST /api/actions/watch",
        "    Hear when it comes back",
        "  form ASK: POST /tools/drill/questions",
        "    - email (email, required)",
        "    - topic (select)",
        "    - question (textarea, required)",
        "  link All power tools: /tools?kind=power",
        "  link Maker's manual: https://maker.example/drill.pdf",
        "  pagination",
        '    {"hasNextPage":true,"nextCursor":"tool/18"}',
        "  policies",
        '    [{"id":"members","name":"Paid-up members","permissions":["tools:borrow"],'
        '"roles":["member"]}]',
        "  metadata",
        '    {"pageType":"tool","shelf":"B4"}',
    ]
    assert cli("show", cli("convert a.md").out, "a.json").out == cli("show a.md").out


def make_document(**parts):
    empty = {"nodes": [], "actions": [], "forms": [], "links": [], "metadata": {}}
    return json.dumps(
        {"type": "document", "version": "1.0", "title": "T", "path": "/"} | empty | parts
    )


def test_show_indents_every_line_of_a_text(cli):
    texts = [{"type": "paragraph", "content": text} for text in ("\na\r\n\nb\n", " \n")]
    image = {"type": "image", "url": "/a.png"}
    shown = cli("show", make_document(nodes=[*texts, image]))
    assert shown.lines == ["T", "    a", "", "    b", "    image: /a.png"]


def test_show_says_that_an_action_needs_a_session(cli):
    page = '# T\n```amtp-action\n{"id": "a", "requiresAuthentication": true}\n```\n'
    assert cli("show", page, "a.md").lines[-1] == "    needs a session"


def test_headings_are_bold_on_a_terminal(terminal_cli):
    shown = terminal_cli("show", "# T\n## Part\ntext\n", "a.md")
    assert shown.lines == ["\x1b[1mT\x1b[0m", "\x1b[1m    Part\x1b[0m", "    text"]


@pytest.mark.parametrize("command", ["show", "convert"])
@pytest.mark.parametrize(
    ("content", "name", "location"),
    [("no title", "a.md", "a.md:1: $: "), (make_document(title=5), "a.json", "a.json:1: title: ")],
    ids=["page", "document"],
)
def test_a_bad_page_prints_only_its_fault(cli, command, content, name, location):
    result = cli(command, content, name)
    assert (result.status, result.out) == (1, "") and result.err.startswith(location)


def test_a_page_past_the_limit_is_refused_and_not_cut(cli):
    result = cli("check", b"# T\n".ljust(MAX_PAGE_BYTES + 1), "a.md")
    assert result.status == 1 and result.lines[0].endswith("[bad_page]")


def test_half_a_surrogate_pair_is_one_line(cli):
    result = cli("convert", make_document(nodes=[{"type": "paragraph", "content": "cut \ud83d"}]))
    message = "agentproto: the text has a lone surrogate, which UTF-8 cannot encode\n"
    assert (result.status, result.out, result.err) == (2, "", message)


def test_convert_says_what_it_would_take_to_go_on(cli):
    links = [{"text": "a", "url": "/a", "type": "internal", "method": "PUT"}]
    loss = "markdown cannot carry links[0].method"
    assert cli("convert", make_document(links=links), "a.json").err == (
        f"a.json:1: $: {loss}; --accept-loss writes the rest [loss]\n"
    )
    assert cli("convert --accept-loss a.json").err == f"a.json:1: $: warning: {loss} [loss]\n"
    assert cli("convert", make_document()).err == ""
