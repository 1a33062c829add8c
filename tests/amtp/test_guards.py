"""A guard is read or rejects its page, and nothing in a fence or a comment is active."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentproto import amtp

from .support import catch_error, make_session

PAGE = "# Admin\n## Actions\n[WIPE]\n\n"  # What follows starts on line 5.
GUARD_BODIES = {
    "amtp-action": {"id": "wipe", "permissions": ["admin"]},
    "amtp-permissions": {"id": "admin", "name": "A", "resource": "*", "actions": ["wipe"]},
    "amtp-meta": {"sessionRequired": True},
}


def format_block(tag, value, fence="```"):
    return f"{fence}{tag}\n{value if isinstance(value, str) else json.dumps(value)}\n{fence}\n"


def prefix_lines(prefix, text):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


GUARD = format_block("amtp-action", GUARD_BODIES["amtp-action"])
POLICY = format_block("amtp-policy", {"id": "p", "name": "p", "permissions": ["admin"]})
LIST_COMMENT = "- <!--\n\n  a\n"  # A comment that starts a list item, with another paragraph.


def get_access(markdown, session=None):
    try:
        amtp.authorize(amtp.read_page(markdown, "/").document, "wipe", session)
    except amtp.PageError:
        return "rejected"
    except amtp.AMTPError:
        return "guarded"
    return "open"


@pytest.mark.parametrize(
    "body",
    [
        GUARD.replace("```", "~~~"),
        GUARD.replace("```", "`````"),
        GUARD.replace("```amtp", "``` amtp"),
        GUARD.removesuffix("```\n"),
        prefix_lines("   ", GUARD),
        "```rm``` runs first.\n\n" + GUARD,
        "- ```sh\n  ls\n  ```\n" + GUARD,
        "> ```sh\n" + GUARD,
        "<!--\n```\n-->\n" + GUARD,
        "Write <!-- first,\n\n" + GUARD + "\nand --> last.",
        "![a](/a)\n" + format_block("amtp-meta", {"sessionRequired": True}),
        format_block("amtp-meta", {"session_required": "yes"}),
        *(
            format_block("amtp-meta", {key: first}) + format_block("amtp-meta", {key: not first})
            for key in ("sessionRequired", "requiresAuth")
            for first in (True, False)
        ),
        "<!--\n```\n" + GUARD.replace("```", "~~~") + "-->\n" + GUARD,
    ],
)
def test_guards_that_are_read(body):
    assert (get_access(PAGE), get_access(PAGE + body)) == ("open", "guarded")


MISSPELLED_TAGS = [
    "amtp_action", "AMTP-ACTION", "json amtp-action", "amtp-action json", "{.amtp-action}",
    "amtp-actoin", "atmp-action", "amtp–action", "amtp action", "amtp", "amtp-action-v2",
    'amtp-action title="a"', "amtp-permission", "amtp-premisions", "amtp-policies",
    "amtp-paginaton", "amtp-action`", " `amtp-action`", "amtp`action", "amtp-action`\n",
    "amtp-actoin with more words",
]  # fmt: skip


@pytest.mark.parametrize(
    ("body", "line"),
    [
        *((GUARD.replace("amtp-action", tag), 5) for tag in MISSPELLED_TAGS),
        *((GUARD.replace("permissions", key), 5) for key in ("roles", "permssions", "colour")),
        *(
            (prefix_lines(prefix, GUARD), 5)
            for prefix in ("    ", "\t", "> ", "> > ", "- ", "\xa0")
        ),
        *((GUARD.replace("```", fence), 5) for fence in ("``", "`", "~~", "'''", ":::")),
        ("-" + GUARD, 5),
        ("1. " + prefix_lines("   ", GUARD).lstrip(), 5),
        ("[OTHER] - no line break" + GUARD, 5),
        ("<!-- note -->" + GUARD, 5),
        (GUARD.replace("\n", " "), 5),
        ("text\r" + GUARD.replace("\n", "\r"), 5),
        ("```sh\nls\n\n" + GUARD, 8),
        ("~~~\nls\n\n" + GUARD, 8),
        ("```sh\n" + GUARD.replace("```", "~~~") + format_block("amtp-meta", {}), 6),
        ("```amtp-data\n{}\n" + GUARD, 7),
        ("<!-- to do\n" + GUARD + "<!-- done -->", 6),
        (GUARD.replace("]}", '], "permissions": []}'), 5),
        (POLICY.replace("]}", '], "roles": ["a"], "roles": []}'), 5),
        (format_block("amtp-action", {"id": "wipe", "options": {"permissions": ["admin"]}}), 5),
        (format_block("amtp-meta", '{"sessionRequired": true, "sessionRequired": false}'), 5),
        (format_block("amtp-meta", '{"sessionRequired": true,}'), 5),
        (format_block("amtp-meta", {"sessionRequired": "true"}), 5),
        (format_block("amtp-meta", {"sessionRequired": True, "pageId": 7}), 5),
        (format_block("amtp-metadata", {"sessionRequired": True}), 5),
        ("<!--\n~~~\n-->\n" + GUARD + "~~~\n-->", 8),
        ("<!-- never closed\n" + GUARD, 6),
        ("<!--\n" + GUARD + format_block("amtp-meta", {"arrow": "-->"}), 6),
        ("<!--\n\n" + POLICY, 7),
        ("<!--\n" + GUARD + "<!-- again\n-->", 6),
        ("<!--\n" + GUARD + "<!-- a --> b -->", 6),
        ("<!--\n``` -->\n" + GUARD, 7),
        ("<!--\n" + GUARD + "\n[a --> b](/c)", 6),
        ("  <!--\n- ```\n  -->\n" + POLICY, 8),
        ("<!--\n- ```\n  -->\n" + POLICY, 8),
        ("<!--\n```\n-->\na <!--\n" + POLICY.replace("```", "~~~").replace('"p"', '"-->"'), 9),
        ("a <!--\n\n" + POLICY + "```\n-->", 7),
        ("a <!--\n" + GUARD.replace("```", "`") + "-->", 6),
        ("<!--\n-->" + GUARD, 6),
        ("<!--\n-->" + GUARD.replace("```", "`"), 6),
        ("    <!--\n\n    a\n" + POLICY, 8),
        (LIST_COMMENT + POLICY + "More text", 8),
        (LIST_COMMENT + POLICY + format_block("", "code"), 8),
        (LIST_COMMENT + POLICY + "a\n" + format_block("amtp-meta", {}), 8),
        (LIST_COMMENT + format_block("", "-->") + format_block("", GUARD, "~~~"), 12),
        (LIST_COMMENT + format_block("", "code") + "-->\n" + POLICY, 12),
        (LIST_COMMENT + GUARD.replace("```", "`") + "-->", 8),
        ("Retired: <!--\n" + POLICY + "-->", 6),
        (format_block("amtp-action", {"id": "wipe", "metadata": {"roles": ["admin"]}}), 5),
        (format_block("amtp-meta", '{"requiresAuth": true,}'), 5),
        ('```amtp-meta\n{"sessionRe', 5),
        # CommonMark hides each of these policies, or shows each of these guards.
        ("<!--\n" + POLICY, 6),
        ("<!--\n\n" + POLICY + "More text", 7),
        ("<!--\n\n" + POLICY + format_block("", "-->"), 7),
        ("<!--\n" + format_block("", "-->") + "-->\n" + POLICY, 10),
        ("- <!--\n\n" + prefix_lines("  ", POLICY), 7),
        ("    ```\n  <!--\n" + POLICY + "-->", 7),
        ("- a\n  ```\n```\n" + POLICY, 8),
        ("<!--\n~~~\n-->\n" + GUARD + "~~~", 8),
        ("<!--\n--> <!--\n" + GUARD + "-->", 7),
        ("<!-- a --> <!--\n" + GUARD + "-->", 6),
        ("> <!--\n- ```\n  -->\n" + prefix_lines("  ", POLICY), 8),
        ("- a\n  <!--\n" + GUARD + "-->", 7),
    ],
)
def test_guards_that_reject_the_page_with_their_line(body, line):
    error = catch_error(amtp.read_page, PAGE + body, "/")
    assert (type(error), error.line) == (amtp.PageError, line)


@pytest.mark.parametrize(
    "body",
    [
        *(GUARD.replace("amtp-action", tag) for tag in ("amtp-example", "amtp-section", "json")),
        format_block("amtp-action-log", {"id": "wipe"}),
        format_block("amtp", "# A sample page"),
        format_block("amtp_meta", {"pageId": "p"}),
        format_block("markdown", GUARD, "````"),
        format_block("", GUARD, "~~~"),
        format_block("markdown", prefix_lines("    ", GUARD)),
        prefix_lines("> ", format_block("markdown", GUARD, "````")),
        f"<!--\n{GUARD}-->\n",
        format_block(
            "amtp-action", {"id": "wipe", "schema": {"n": {"type": "string", "scope": "a"}}}
        ),
        "Open it with ```amtp-action\nand write JSON. ```amtp-policy``` is another.\n",
        f"<!--\n{GUARD}[A] -->\n<!-- b -->",
        f"- a\n{prefix_lines('  ', f'<!--\n{GUARD}-->')}\n[A]",
    ],
)
def test_what_is_no_guard(body):
    assert get_access(PAGE + body) == "open"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("<!--\n", "-->\n"),
        ("  <!-- old\n\n", "\nend -->\n"),
        ("<!--\n", "```\n-->\n"),
        ("<!--\n\n", "[OLD] - retired -->\n"),
        ("~~~markdown\n", "~~~\n"),
        ("````\n```\n", "````\n"),
    ],
)
def test_nothing_in_a_comment_or_a_fence_is_live(before, after):
    assert get_access(PAGE + GUARD + POLICY, make_session()) == "open"
    hidden = f"{POLICY}[HIDDEN]\n[a](/a)\n## Form\nACTION: f\n"
    markdown = PAGE + GUARD + before + hidden + after + "[SHOWN]"
    document = amtp.read_page(markdown, "/").document
    assert (document.policies, document.links, document.forms) == (None, (), ())
    assert [action.id for action in document.actions] == ["wipe", "shown"]


@pytest.mark.parametrize(
    "body",
    [
        "- ~~~\n  [HIDDEN]\n  ~~~",
        "    ```\n    [HIDDEN]\n    ```",
        "Not yet: <!--\n[HIDDEN]\n-->",
        "- <!--\n\n  [HIDDEN]\n  -->",
        "- <!--\n\n  [HIDDEN]\n  --> <!--\n",
        "- <!--\n\n  [HIDDEN]\n  --> <!--",
        "- <!--\n\n  [HIDDEN]\n  --> <!--\n[TOO] --> a",
        "- <!--\n\n  [HIDDEN]\n  --> <!--\n\n[TOO]\n-->",
    ],
)
def test_a_nested_fence_or_an_inline_comment_is_text(body):
    document = amtp.read_page(f"{PAGE}{body}\n[SHOWN]", "/").document
    assert [action.id for action in document.actions] == ["wipe", "shown"]
    assert document.nodes[2].content == "[HIDDEN]"


@pytest.mark.parametrize(
    "before",
    [
        "  ```sh\nls\n```\n",
        "- a\n  ```sh\n  ls\n  ```\n",
        "a <!--\n\n<!--\n-->\n",
        "<!--\n" + GUARD + "-->\n",
        "Write <!-- to open a comment.\n",
        "`<!--` or \\<!--\n\n",
        "- <!--\n\nText\n",
        LIST_COMMENT,
    ],
)
def test_a_policy_after_plain_markdown_is_live(before):
    assert get_access(PAGE + GUARD + before + POLICY, make_session()) == "open"


@pytest.mark.parametrize("value", [False, "False", "no", 0])
def test_exists_never_holds_when_its_value_says_no(value):
    condition = {"field": "sessionId", "operator": "exists", "value": value}
    policy = POLICY.replace("]}", f'], "conditions": {json.dumps([condition])}}}')
    assert get_access(PAGE + GUARD + policy, make_session()) == "guarded"


def test_a_comment_that_the_title_opens_may_hide_a_policy():
    assert catch_error(amtp.read_page, f"# T <!--\n{POLICY}-->", "/").line == 2


AMBIGUOUS_PREFIXES = [
    "<!--\n",
    "<!--\n```\n-->\n```\n",
    "<!--\n\n## Before --> after\n",
    "<!--\n--> <!--\n",
    "<!--\n\n<!-- a -->\n",
    "a <!--\n- <!-- b -->\n",
    "- a\n  <!--\n  ```\n  ```\n-->\n",
    "- <!--\n  a\n",
    "- a\n  ```\nb\n  ```\n",
    "a <!--\n\nb <!--\nc -->\n",
    "<!--\n<!-- a\n-->\n",
    "    <!--\n\n",
    "a <!--\n[b](/c) -->\n",
    "<!--\n```\n-->\n<!-- a -->\n",
    "<!--\n> ```\n-->\n<!-- a -->\n",
    LIST_COMMENT + "> ```\n-->\n",
    LIST_COMMENT + "```\n```\n-->\n<!--\n-->\n",
]


@pytest.mark.parametrize("before", AMBIGUOUS_PREFIXES)
@pytest.mark.parametrize("line", ["- [GO]", "ACTION: go", "METHOD: GET", "~~~ amtp-skill"])
def test_nothing_to_act_on_may_follow_an_unclear_end(before, line):
    error = catch_error(amtp.read_page, PAGE + before + line, "/")
    assert error.line == 5 + before.count("\n")
    assert "unclear where the fence or comment at line" in error.message


@pytest.mark.parametrize("before", AMBIGUOUS_PREFIXES)
def test_an_unclear_end_does_not_reject_a_page_on_which_it_cannot_matter(before):
    document = amtp.read_page(f"{PAGE}{GUARD}{before}NOTE: text", "/").document
    assert document.actions[0].permissions == ("admin",)


@pytest.mark.parametrize(
    ("tag", "value", "allowed"),
    [
        ("amtp-action", {"id": "wipe", "odd": 1}, "id, label, description, method, endpoint, "),
        ("amtp-action", {"actions": [], "odd": 1}, "actions"),
        (
            "amtp-permissions",
            GUARD_BODIES["amtp-permissions"] | {"odd": 1},
            "id, name, description, res",
        ),
        ("amtp-policy", {"odd": 1}, "id, name, description, permissions, roles, conditions, "),
        ("amtp-policy", {"conditions": [{"odd": 1}]}, "field, operator, value"),
    ],
)
def test_an_unknown_key_rejects_the_page_and_the_allowed_ones_are_named(tag, value, allowed):
    error = catch_error(amtp.read_page, PAGE + format_block(tag, value), "/")
    assert f"bad {tag} block: unknown key 'odd'; the allowed keys are {allowed}" in error.message


@pytest.mark.parametrize(
    "misplaced_keys", [{"roles": []}, {"more": {"requires_authentication": True}}]
)
def test_a_misplaced_guard_is_not_dropped(misplaced_keys):
    limit = {"requests": 1, "window": "day"} | misplaced_keys
    assert (
        get_access(PAGE + format_block("amtp-action", {"id": "wipe", "rateLimit": limit}))
        == "rejected"
    )
    assert get_access(PAGE + format_block("amtp-pagination", misplaced_keys)) == "rejected"
    skill = {"id": "s", "name": "S", "actions": []} | misplaced_keys
    assert get_access(PAGE + format_block("amtp-skill", skill)) == "open"


@st.composite
def malformed_guards(draw):
    tag = draw(st.sampled_from(list(GUARD_BODIES)))
    body = json.dumps(GUARD_BODIES[tag], indent=draw(st.sampled_from([None, 2])))
    index = draw(st.integers(0, len(tag) - 2))
    head = tag[:index]
    first, second = tag[index : index + 2]
    tail = tag[index + 2 :]
    tags = [
        tag, tag.upper(), tag.replace("-", "_"), tag.replace("-", ""), f"json {tag}", f"{tag} json",
        f" {tag} ", f"{{{tag}}}", f"{tag}s",
        head + second + tail, head + "x" + second + tail, head + second + first + tail,
    ]  # fmt: skip
    fences = st.sampled_from(["```", "````", "~~~", "~~~~~", "``"])
    block = f"{draw(fences)}{draw(st.sampled_from(tags))}\n{body}\n{draw(fences)}\n"
    # Metadata that is truncated before it names its guard is just broken metadata.
    min_length = block.index(body) + (body.index("Required") + 3 if tag == "amtp-meta" else 1)
    block = block[: draw(st.just(len(block)) | st.integers(min_length, len(block)))]
    prefix = draw(st.sampled_from(["", " ", "   ", "    ", "\t", "> ", ">", "  > ", "- ", "\xa0"]))
    before = draw(
        st.sampled_from(["", "Text\n", "```sh\nls\n", "~~~\n", "<!--\n", "`a` ```b```\n"])
    )
    # A fence that is closed around a block makes it an example.
    if before in ("```sh\nls\n", "~~~\n") and not block.startswith(before[:3]):
        block = block.replace("\n" + before[:3], "\n")
    return before + prefix_lines(prefix, block)


@settings(max_examples=1500)
@given(malformed_guards(), st.sampled_from(["\n", "\r\n"]))
def test_however_a_guard_is_spoilt_its_action_is_not_open(block, line_ending):
    assert get_access((PAGE + block).replace("\n", line_ending)) != "open"


@pytest.mark.parametrize("tag", ["amtp-action", "amtp-permissions"])
def test_a_page_that_is_cut_inside_a_guard(tag):
    block = format_block(tag, GUARD_BODIES[tag])
    assert "open" not in {
        get_access(PAGE + block[:end]) for end in range(len("```amtp"), len(block))
    }


@pytest.mark.parametrize(
    "unit",
    [
        *("<!--\n", "a <!--\n", "<!--\n```\n-->\n", "> ```a\n", "``amtp\n{a\n", "- ```\n"),
        *("<!--\n\n[a -->](/b)\n", ":::amtp-x\n{\n", "- <!--\n  a\n", "  ```\na\n```\n"),
        *(LIST_COMMENT, "<!--\n```a\n-->\n"),
    ],
)
@pytest.mark.parametrize("end", ['\n```\n"-->"\n```\n', "\n-->"])
def test_many_fences_and_comments_finish(unit, end):
    assert get_access(PAGE + unit * 5000 + end) in ("open", "rejected")


def test_a_comment_in_a_list_ends_at_its_first_arrow():
    document = amtp.read_page(f"{PAGE}{LIST_COMMENT}-->\n[SHOWN]\n-->", "/").document
    assert [action.id for action in document.actions] == ["wipe", "shown"]


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("a <!--\n" + POLICY + "-->", "the comment opened on line 5 may hide this policy"),
        (LIST_COMMENT + format_block("", "-->\n" + GUARD, "~~~"), "close the comment of line 5"),
        ("```sh\n" + GUARD, "close the fence of line 5 first"),
        ("<!--\n" + GUARD, "it is unclear where the fence or comment at line 5 ends"),
    ],
)
def test_a_rejection_names_the_line_to_mend(body, advice):
    assert advice in catch_error(amtp.read_page, PAGE + body, "/").message


def test_an_escaped_line_opens_no_comment():
    document = amtp.read_page(f"{PAGE}\\[A] <!--\n[SHOWN]\n-->", "/").document
    assert [action.id for action in document.actions] == ["wipe", "shown"]


def test_a_comment_is_warned_of_once():
    page = amtp.read_page(f"{PAGE}<!--\n[A]\n[B]\n-->", "/")
    assert [warning.line for warning in page.warnings] == [5]
