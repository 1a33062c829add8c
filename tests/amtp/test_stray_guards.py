"""A guard's tag and JSON outside a well-formed block never leave an action open."""

import json
import random

import pytest

from agentproto import amtp

from .support import catch_error, make_action, make_document, make_session

PAGE = "# Admin\n\n## Actions\n\n[WIPE]\n\n"  # What follows starts on line 7.
PERMISSION = {"id": "admin", "name": "A", "resource": "*", "actions": ["other"]}
GUARDS = [
    ("amtp-action", {"id": "wipe", "permissions": ["admin"]}),
    ("amtp-action", [{"id": "other"}, {"id": "Wipe", "requiresAuthentication": True}]),
    ("amtp-actions", {"actions": [{"id": "wipe", "requires_authentication": True}]}),
    ("amtp-permissions", [PERMISSION, PERMISSION | {"actions": ["WIPE"]}]),
    ("amtp-meta", {"pageId": "p", "sessionRequired": True}),
]
GUARD_JSON = json.dumps(GUARDS[0][1])
MALFORMED_BLOCKS = [
    "```\n{tag}\n{json}\n```",
    "~~~\n\n{tag}\n\n{json}\n~~~",
    "```json\n{tag}\n{json}\n```",
    "{tag}\n```\n{json}\n```",
    "``{tag}\n\n{json}\n``",
    "Guard: ```{tag}\n\n{json}\n```",
    "Guard: ```{tag} {json}```",
    "Guard of /users/{{id}}: ```{tag}\n\n{json}\n```",
    "`{tag}`\n{json}",
    "{tag}\n{json}",
]
WORDS = ["a", "json", "Guard:", "example", "TODO", "authorization", "été", "v2"]


def is_allowed(markdown, session=None):
    try:
        amtp.authorize(amtp.read_page(markdown, "/").document, "wipe", session)
    except amtp.AMTPError:
        return False
    return True


def make_typo(generator, text):
    """Delete one character of `text`, or insert a space, a line break or a word."""
    word = generator.choice(WORDS)
    insertion = generator.choice([None, " ", "\n", word, f"{word} ", f" {word}", f" {word} "])
    if insertion is None:
        index = generator.randrange(len(text))
        return text[:index] + text[index + 1 :]
    index = generator.randrange(len(text) + 1)
    return text[:index] + insertion + text[index:]


@pytest.mark.parametrize(("tag", "guard"), GUARDS)
def test_one_typo_in_fence_never_allows_action(tag, guard):
    generator = random.Random(0)
    for _ in range(1000):
        delimiter = generator.choice(["```", "~~~", "````"])
        padding = generator.choice(["", "\n"])
        body = json.dumps(guard, indent=generator.choice([None, 2]))
        opening = f"\n{delimiter}{tag}\n"
        closing = f"\n{delimiter}\n"
        if generator.random() < 0.8:
            opening = make_typo(generator, opening)
        else:
            closing = make_typo(generator, closing)
        before = generator.choice(["", "\n", "\nText", "\n\n```sh\nls\n```"])
        after = generator.choice(["", "Text\n", "\n```sh\nls\n```\n", "```amtp-data\n{}\n```\n"])
        markdown = PAGE.rstrip() + before + opening + padding + body + closing + after
        assert not is_allowed(markdown), markdown


@pytest.mark.parametrize("template", MALFORMED_BLOCKS)
@pytest.mark.parametrize(("tag", "guard"), GUARDS)
@pytest.mark.parametrize("indent", [None, 2])
def test_stray_guard_rejects_page(template, tag, guard, indent):
    block = template.format(tag=tag, json=json.dumps(guard, indent=indent))
    error = catch_error(amtp.read_page, PAGE + block, "/")
    assert type(error) is amtp.PageError


@pytest.mark.parametrize("tag", ["AMTP_Action", "amtp-actoin", "atmp-action", "amtp-action json"])
def test_stray_guard_may_have_misspelled_tag(tag):
    assert not is_allowed(f"{PAGE}``{tag}\n\n{GUARD_JSON}\n``")


@pytest.mark.parametrize("block", ["```sh\nls\n```", "```json\n{}\n```", "<!-- note -->"])
def test_stray_guard_on_line_after_block_rejects_page(block):
    error = catch_error(amtp.read_page, f"{PAGE}{block}\namtp-action {GUARD_JSON}", "/")
    assert error.line == 7 + len(block.splitlines())


def test_stray_guard_in_code_block_includes_lines_that_are_not_json():
    body = '{"id": "wipe",\n// Only for administrators.\n"permissions": ["admin"]}'
    assert catch_error(amtp.read_page, f"{PAGE}```\namtp-action\n{body}\n```", "/").line == 9


def test_tag_after_brace_on_escaped_line_counts():
    markdown = f"{PAGE}\\Guard of /users/{{id}}: amtp-action\n{GUARD_JSON}"
    assert catch_error(amtp.read_page, markdown, "/").line == 8


def test_rejection_names_line_and_remedy():
    error = catch_error(amtp.read_page, f"{PAGE}``amtp-action\n\n{GUARD_JSON}\n``", "/")
    assert str(error) == (
        "line 9: this JSON follows a guard's tag, but is not in a well-formed block; "
        "put ``` and the tag alone on the line before it"
    )


def test_action_id_may_have_json_escapes():
    action = json.dumps({"id": "löschen"})
    permission = json.dumps(PERMISSION | {"actions": ["löschen"]})
    markdown = f"# T\n```amtp-action\n{action}\n```\n```\namtp-permissions\n{permission}\n```"
    assert catch_error(amtp.read_page, markdown, "/").line == 7


def test_stray_constraints_reject_page():
    permission = json.dumps(PERMISSION | {"constraints": {"max": 1}})
    markdown = f"{PAGE}```amtp-action\n{GUARD_JSON}\n```\n```\namtp-permissions\n{permission}\n```"
    assert not is_allowed(markdown, make_session(permissions=["admin"]))


def test_stray_constraints_are_text_on_page_without_actions():
    permission = json.dumps(PERMISSION | {"constraints": {"max": 1}})
    page = amtp.read_page(f"# T\n\namtp-permissions\n{permission}", "/")
    assert [warning.line for warning in page.warnings] == [4]


def test_tag_inside_json_of_stray_guard_has_no_warning_of_its_own():
    page = amtp.read_page('# T\n\namtp-policy\n{\n"amtp-policy": {"permissions": []}\n}', "/")
    assert [warning.line for warning in page.warnings] == [4]


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("amtp-action", {"id": "other", "permissions": ["admin"]}),
        ("amtp-permissions", PERMISSION),
        ("amtp-policy", {"id": "p", "name": "wipe", "permissions": ["admin"]}),
        ("amtp-pagination", {"hasNextPage": True}),
    ],
)
def test_stray_guard_that_restricts_no_action_is_text_with_warning(tag, value):
    """Versions up to 0.3.0 wrote users' text in this form."""
    page = amtp.read_page(f"{PAGE}``{tag}\n\n{json.dumps(value)}\n``", "/")
    assert [node.content for node in page.document.nodes[1:]] == [
        f"``{tag}",
        json.dumps(value),
        "``",
    ]
    assert [warning.line for warning in page.warnings] == [9]


@pytest.mark.parametrize(("tag", "guard"), GUARDS)
def test_stray_guard_is_text_if_action_lists_its_own_permissions(tag, guard):
    markdown = f"{PAGE}```amtp-action\n{GUARD_JSON}\n```\n```\n{tag}\n{json.dumps(guard)}\n```"
    assert is_allowed(markdown, make_session(permissions=["admin"]))


@pytest.mark.parametrize(
    "fields",
    [
        {"actions": [make_action("wipe")], "metadata": {"sessionRequired": True}},
        {"actions": [make_action("wipe")], "metadata": {"requiresAuth": True}},
        {"actions": [make_action("wipe", requiresAuthentication=True)]},
    ],
)
def test_stray_metadata_is_text_if_every_action_requires_session(fields):
    markdown = amtp.write_page(make_document(**fields)) + '\namtp-meta\n{"sessionRequired": true}\n'
    assert is_allowed(markdown, make_session())
    assert not is_allowed(markdown)


@pytest.mark.parametrize(
    "fields",
    [
        {"actions": [make_action("wipe")], "metadata": {"sessionRequired": False}},
        {"actions": [make_action("wipe"), make_action("other", requiresAuthentication=True)]},
    ],
)
def test_stray_metadata_rejects_page_if_one_action_requires_no_session(fields):
    markdown = amtp.write_page(make_document(**fields)) + '\namtp-meta\n{"sessionRequired": true}\n'
    assert type(catch_error(amtp.read_page, markdown, "/")) is amtp.PageError


def test_stray_action_is_text_if_block_defines_action():
    markdown = amtp.write_page(make_document(actions=[make_action("wipe")]))
    assert is_allowed(f"{markdown}\namtp-action\n{GUARD_JSON}\n")


@pytest.mark.parametrize(
    "text",
    [
        f"\\```amtp-action\n{GUARD_JSON}\n\\```",
        f"<!-- amtp-action {GUARD_JSON} -->",
        f"<!--\namtp-action\n{GUARD_JSON}\n-->",
        f"<!--\namtp-action\n-->\n{GUARD_JSON}",
        f"```amtp-action\n[]\n```\n{GUARD_JSON}",
        f"An amtp-action block:\n```json\n{GUARD_JSON}\n```",
        'Set `amtp-meta` to {"sessionRequired": true}.',
        f"amtp-action\n[{GUARD_JSON}](/url)",
        f"## amtp-action {GUARD_JSON}",
        'amtp-action\n{"id": "wipe"}\nIt needs no permissions.',
        'amtp-action\n{"id": "wipe"}\n- ```json\n  {"permissions": []}\n  ```',
        'amtp-meta\n{"author": "wipe"}',
    ],
)
def test_text_that_is_no_stray_guard_has_no_warning(text):
    assert amtp.read_page(PAGE + text, "/").warnings == ()


def make_page_with_nodes(*nodes):
    heading = {"type": "heading", "content": "Actions", "metadata": {"level": 2}}
    action = make_action("wipe", label="WIPE", endpoint="/api/actions/wipe")
    return make_document(nodes=[heading, *nodes], actions=[action])


@pytest.mark.parametrize("template", MALFORMED_BLOCKS)
@pytest.mark.parametrize(("tag", "guard"), GUARDS)
@pytest.mark.parametrize("indent", [None, 2])
def test_text_that_resembles_guard_round_trips(template, tag, guard, indent):
    text = template.format(tag=tag, json=json.dumps(guard, indent=indent))
    lines = [line.strip() for line in text.splitlines() if line]
    for document in (
        make_page_with_nodes(*({"type": "paragraph", "content": line} for line in lines)),
        make_page_with_nodes({"type": "code_block", "content": text}),
        *(
            make_page_with_nodes(
                {"type": "code_block", "content": text, "metadata": {"language": language}}
            )
            for language in ("json", "\\tex", "`sh`")
        ),
    ):
        markdown = amtp.write_page(document)
        assert amtp.read_page(markdown, "/") == amtp.Page(document, ())
        assert amtp.upgrade_page(markdown) == markdown


@pytest.mark.parametrize(
    ("text", "contents"),
    [
        (f"```\namtp-action\n{GUARD_JSON}\n```", [f"amtp-action\n{GUARD_JSON}"]),
        (f"``amtp-action\n\n{GUARD_JSON}\n``", ["``amtp-action", GUARD_JSON, "``"]),
    ],
)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_upgrade_escapes_text_that_is_identical_to_typo(text, contents, line_ending):
    """Version 0.3.0 wrote these pages, which cannot be distinguished from a malformed guard."""
    markdown = f"{PAGE}{text}\n".replace("\n", line_ending)
    page = amtp.read_page(amtp.upgrade_page(markdown), "/")
    assert [node.content for node in page.document.nodes[1:]] == contents
    assert page.warnings == ()


@pytest.mark.parametrize(
    "unit", ["{\n", "amtp-action {\n", '{"amtp-action": {"role"\n', "\n", "```\n{\n```\n", '"\\']
)
def test_many_stray_guards_finish(unit):
    assert is_allowed(f'{PAGE}amtp-action\n{{"role"{unit * 20_000}')
