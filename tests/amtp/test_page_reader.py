import json
import pickle

import pytest

from agentproto import amtp, to_dict

from .support import PAGE, catch_error

FORM_HEADER = "## H\nACTION: f\nMETHOD: GET\nENDPOINT: /f\n"


def read_body(body, **options):
    """Read a page whose `body` starts on line 2, and return its wire form and warning lines."""
    page = amtp.read_page(f"# T\n{body}", "/", **options)
    return to_dict(page.document), [warning.line for warning in page.warnings]


def format_block(tag, value):
    return f"```{tag}\n{json.dumps(value)}\n```\n"


def test_the_example_page():
    page = amtp.read_page(PAGE, "/tools/drill")
    borrow, watch = page.document.actions
    assert (borrow.description, borrow.permissions) == ("Reserve the drill", ("tools:borrow",))
    assert watch.endpoint == "/api/actions/watch"
    assert page.warnings == ()
    assert amtp.read_page(amtp.write_page(page.document), "/tools/drill") == page


@pytest.mark.parametrize(
    ("markdown", "line"),
    [
        ("", 1),
        ("\n\ntext\n# T", 3),
        ("## T", 1),
        ("#T", 1),
        ("# \n", 1),
        (None, 1),
        (b"# T\n\xff", 2),
        ("# T".encode("utf-16"), 1),
        ("# T\n## H\nACTION: f\nMETHOD: SEND", 4),
        ("# T\n## H\nACTION: f\nENDPOINT: f", 4),
        ("# T\n## H\nACTION: f\nENDPOINT: /a b", 4),
        ("# T\n## H\nACTION: f\nENDPOINT: javascript:go()", 4),
        ("# T\n## H\nACTION: f\n\nFIELD: a b", 5),
        (
            "# T\n"
            + format_block("amtp-action", {"id": "a"})
            + format_block("amtp-action", {"id": "A"}),
            5,
        ),
    ],
)
def test_rejected_pages(markdown, line):
    error = catch_error(amtp.read_page, markdown, "/")
    assert (type(error), error.line) == (amtp.PageError, line)


POLICY = {"id": "p", "name": "P", "permissions": []}


@pytest.mark.parametrize(
    "body",
    [
        *(f"```amtp-{tag}\nsecret\n```" for tag in ("action", "permissions", "policy", "skills")),
        '```amtp-pagination\n{"hasNextPage": true, "nextCursor": "secret",}\n```',
        format_block("amtp-pagination", {"hasNextPage": "secret"}),
        format_block("amtp-action", ["secret"]),
        format_block("amtp-action", {"id": "a", "method": "secret"}),
        format_block("amtp-action", {"id": "a", "schema": {"n": "secret"}}),
        format_block("amtp-action", {"actions": [], "permissions": ["secret"]}),
        format_block(
            "amtp-action",
            {"id": "a", "requiresAuthentication": False, "requires_authentication": True},
        ),
        *(
            format_block("amtp-action", {"id": "a", key: ["secret"]})
            for key in ("permission", "Permissions", "permisions", "requiresAuth", "auth_required")
        ),
        format_block("amtp-policy", {**POLICY, "role": ["secret"]}),
        format_block(
            "amtp-policy", {**POLICY, "conditions": [{"field": "a", "operator": "secret"}]}
        ),
        format_block(
            "amtp-policy", {**POLICY, "conditions": [{"field": "a", "operator": "eq", "v": 1}]}
        ),
    ],
)
def test_a_bad_block_that_could_guard_an_action_rejects_the_page(body):
    error = catch_error(read_body, body)
    assert error.line == 2
    assert b"secret" not in pickle.dumps(error)


@pytest.mark.parametrize("tag", ["amtp-meta", "amtp-data"])
@pytest.mark.parametrize(
    "text", ["{", "", "3", "[1]", '{"a": NaN}', "[" * 5000, '{"a":' * 101 + "1" + "}" * 101]
)
def test_other_bad_blocks_are_skipped(tag, text):
    assert read_body(f"```{tag}\n{text}\n```") == (read_body("")[0], [2])


def test_a_block_as_deep_as_the_limit_fits_in_its_document():
    depth = amtp.MAX_BLOCK_DEPTH
    document, warnings = read_body("```amtp-data\n" + '{"a":' * depth + "1" + "}" * depth + "\n```")
    assert (len(document["structured_data"]), warnings) == (1, [])


def test_action_blocks_take_the_written_spellings_and_drop_the_rest():
    schema = {"n": {"type": "integer", "minimum": 1, "maximum": 2, "format": "x"}}
    block_value = {"id": "Buy", "timeout_ms": 5, "expected_outcomes": [], "schema": schema}
    document, warnings = read_body(
        "## Actions\n[BUY] – Now\n[B]\n" + format_block("amtp-action", block_value)
    )
    assert document["actions"][0] == {
        "id": "Buy",
        "description": "Now",
        "method": "POST",
        "endpoint": "/api/actions/buy",
        "parameters": [{"name": "n", "type": "integer", "min": 1, "max": 2}],
        "timeoutMs": 5,
        "expectedOutcomes": [],
    }
    assert warnings == [5]


def test_data_and_pagination_blocks():
    document, warnings = read_body(
        format_block("amtp-data", [{"type": "Offer"}, {}])
        + format_block("amtp-pagination", {"currentPage": 1})
        + format_block(
            "amtp-pagination", {"totalCount": 9, "pageInfo": {"hasNextPage": True}, "x": 1}
        )
    )
    assert document["structured_data"] == [
        {"@type": "Offer", "type": "Offer"},
        {"@type": "Unknown"},
    ]
    flags = {"hasNextPage": True, "hasPreviousPage": False}
    assert (document["pagination"], warnings) == ({"totalItems": 9, "pageInfo": flags}, [8, 8])
    block_value = {"hasNextPage": True, "pageInfo": {"endCursor": "c"}}
    assert read_body(format_block("amtp-pagination", block_value))[0]["pagination"]["pageInfo"][
        "hasNextPage"
    ]


@pytest.mark.parametrize(
    ("body", "ids", "warnings"),
    [
        ("## Actions\n  1. [A][B-2] x\nprose\n\n* [A]", ["a", "b-2"], []),
        ("### More Actions\n[A]\n# Next\n[B]", ["a"], [5]),
        ("## Transactions\n[A]", [], [3]),
        ("## Actions\n[a]\n[A](/a)\n[" + "A" * 65 + "]\n[A", [], [6]),
        ("## Actions\n````\n```\n[A]\n````\n[B]", ["b"], []),
        ("## Actions\n  ```\n[A]\n    ```\n[B]", [], [3]),
        ("    ## Actions\n[A]", [], [3]),
        ("## Actions\n[A], [B] | [C] - [D] undoes it", ["a", "b", "c"], []),
        ("## Actions\nx\r[A]\u2028[B]\x0c[C]", [], []),
        (format_block("amtp-chart", {"id": "a"}), [], [2]),
    ],
)
def test_where_actions_count(body, ids, warnings):
    document, lines = read_body(body)
    assert ([action["id"] for action in document["actions"]], lines) == (ids, warnings)


@pytest.mark.parametrize(
    ("line", "links"),
    [
        ("[a](/w_(x_(y))) — z", [("a", "/w_(x_(y))", "internal", "z")]),
        ('[a](//h "t") z', [("a", "//h", "external", "t")]),
        ("[a [1]](httpdocs/x)", [("a [1]", "httpdocs/x", "navigation")]),
        (
            "* [a](#x) [b](HTTP://h) c",
            [("a", "#x", "navigation"), ("b", "HTTP://h", "external", "c")],
        ),
        *(
            (f"[a](/a){separator}[b](/b)", [("a", "/a", "internal"), ("b", "/b", "internal")])
            for separator in (" | ", " · ", ", ", " / ", " > ")
        ),
        ("[a](/a) - [b](/b)", [("a", "/a", "internal", "[b](/b)")]),
        *((text, []) for text in ("[a]()", "[](/a)", "[a](/b c)", "see [a](/b)", "![a](/b)")),
    ],
)
def test_links(line, links):
    assert [tuple(link.values()) for link in read_body(line)[0]["links"]] == links


@pytest.mark.parametrize(
    ("lines", "expected", "has_warning"),
    [
        ("TYPE: slider", {}, True),
        ("COLOUR: red", {}, True),
        ("REQUIRED: Yes", {"required": True}, False),
        ("REQUIRED: y", {"required": True}, False),
        ("REQUIRED: N", {"required": False}, False),
        ("REQUIRED: untrue", {"required": False}, True),
        ("REQUIRED: always", {"required": True}, True),
        ("VALUE: true\nTYPE: checkbox", {"type": "checkbox", "default": True}, False),
        ("DEFAULT: true", {"default": "true"}, False),
        *((f"MAX_LENGTH: {n}", {}, True) for n in ("0", "-1", "1.5", "²", "9" * 5000)),
        ("VALIDATION: phone", {"validation": {"type": "phone"}}, False),
        ("VALIDATION: luhn", {}, True),
        ("We never share it.\nREQUIRED: y", {"required": True}, False),
        ("\nprose\nLABEL: late", {}, False),
        ("prose\nNOTE: late", {}, False),
    ],
)
def test_field_keys(lines, expected, has_warning):
    document, warnings = read_body(f"{FORM_HEADER}FIELD: a\n{lines}")
    assert document["forms"][0]["fields"] == [{"name": "a", "type": "text", **expected}]
    assert warnings == [7] * has_warning


@pytest.mark.parametrize(
    ("body", "forms", "warnings"),
    [
        ("## H\nENDPOINT: /a.b?c#d\nMETHOD: put\nACTION: a", [("A", "PUT", "/a.b?c#d")], []),
        ("## H\nACTION: a", [("A", "POST", "")], [3, 3]),
        ("## H\nACTION: a\nMETHOD: GET\nENDPOINT: https://h/", [("A", "GET", "https://h/")], [5]),
        (f"{FORM_HEADER}ACTION: b\nMETHOD: PUT", [("F", "GET", "/f"), ("B", "PUT", "")], [6]),
        (
            f"{FORM_HEADER}FIELD: a\nMETHOD: PUT\nACTION: b",
            [("F", "GET", "/f"), ("B", "PUT", "")],
            [7],
        ),
        ("## H\nACTION: call us\nMETHOD: phone\nFIELD: a b", [], [3, 5]),
        ("ACTION: a", [], [2]),
    ],
)
def test_where_forms_start_and_end(body, forms, warnings):
    document, lines = read_body(body)
    assert [(f["id"], f["method"], f["endpoint"]) for f in document["forms"]] == forms
    assert lines == warnings


@pytest.mark.parametrize(
    ("gap", "key", "after", "is_image_metadata"),
    [
        ("", "k", "", True),
        ("\n", "description", "more", True),
        ("\n", "description", "\n", False),
        ("\n", "k", "more", False),
        ("text\n", "description", "more", False),
    ],
)
def test_whose_metadata(gap, key, after, is_image_metadata):
    document, _ = read_body(f"![a](/a)\n{gap}{format_block('amtp-meta', {key: 'v'})}{after}")
    image_and_page_metadata = document["nodes"][0].get("metadata", {}), document["metadata"]
    assert image_and_page_metadata == (({key: "v"}, {}) if is_image_metadata else ({}, {key: "v"}))


def test_nodes():
    assert read_body("# Two\n  - *a*\nNOTE: b\n\\# c\n\\d\n```py\n x\n\n```")[0]["nodes"] == [
        {"type": "heading", "content": "Two", "metadata": {"level": 1}},
        *({"type": "paragraph", "content": text} for text in ("- *a*", "NOTE: b", "# c", "\\d")),
        {"type": "code_block", "content": " x\n", "metadata": {"language": "py"}},
    ]


def test_limits():
    assert "larger than 9 bytes" in catch_error(read_body, "ééé", max_bytes=9).message
    assert "larger" in catch_error(read_body, "x" * amtp.MAX_PAGE_BYTES).message
    assert "lines" in catch_error(read_body, "\n" * amtp.MAX_PAGE_LINES).message
    for start, item in [("## Actions\n", "[A]"), ("", "[a](b)"), (FORM_HEADER + "OPTIONS: ", "a,")]:
        assert (
            "links, options"
            in catch_error(read_body, start + item * (amtp.MAX_PAGE_ITEMS + 1)).message
        )
    entries = format_block("amtp-data", [{}] * 200_000) * 6
    assert "JSON objects" in catch_error(read_body, entries).message
    large = format_block("amtp-meta", {"a": "x" * amtp.MAX_BODY_BYTES})
    assert catch_error(read_body, large).line == 2
    assert read_body(large, max_block_bytes=2 * amtp.MAX_BODY_BYTES)[1] == []


@pytest.mark.parametrize("start", ["", "[", "[a](", "![a](b ", "- ", "\\", "A"])
@pytest.mark.parametrize("unit", ["[", "(", "`", "[a](", "()", "[]", " ", '"', "\\", "A", "1"])
def test_long_pathological_lines_finish(start, unit):
    document, _ = read_body(f"## Actions\n{start}{unit * 100_000}x")
    assert document["actions"] == document["forms"] == []


def test_a_form_goes_on_through_prose_that_a_field_follows():
    body = "Help.\nFIELD: a\n\nMore help.\n[Why](/w)\nREQUIRED: true\nFIELD: b\nThanks.\nNOTE: x"
    document, warnings = read_body(f"{FORM_HEADER}{body}\n## Next\nFIELD: c")
    assert document["forms"][0]["fields"] == [
        {"name": "a", "type": "text", "required": True},
        {"name": "b", "type": "text"},
    ]
    assert [node["content"] for node in document["nodes"]] == [
        "H", "Help.", "More help.", "Thanks.", "NOTE: x", "Next", "FIELD: c",
    ]  # fmt: skip
    assert (len(document["links"]), warnings) == (1, [16])


@pytest.mark.parametrize(
    ("body", "line"),
    [
        (f"{FORM_HEADER}FIELD: a\nLABEL: one\nLABEL: two", 8),
        ("## Actions\n[A] - one\n[A] - two", 4),
        (format_block("amtp-meta", {"k": 1}) + format_block("amtp-meta", {"k": 2}), 5),
        ('```amtp-data\n{"k": 1, "k": 2}\n```', 2),
        ("[a](/a) and [b](/b)", 2),
    ],
)
def test_whatever_is_left_out_has_a_warning(body, line):
    assert read_body(body)[1] == [line]


@pytest.mark.parametrize("gap", [" \\| ", " &middot; ", "&nbsp;|&nbsp;", " :: ", " * "])
def test_a_link_bar_may_end_in_its_separator(gap):
    links = amtp.read_page(f"# T\n[A](/a){gap}[B](/b){gap}", "/").document.links
    assert [(link.text, link.title) for link in links] == [("A", None), ("B", None)]


def test_a_last_page_may_give_its_cursors_as_null():
    info = {"hasNextPage": False, "startCursor": "s", "endCursor": None}
    document, warnings = read_body(
        format_block("amtp-pagination", {"nextUrl": None, "pageInfo": info})
    )
    expected = {"hasNextPage": False, "hasPreviousPage": False, "startCursor": "s"}
    assert (document["pagination"], warnings) == ({"pageInfo": expected}, [])


def test_text_after_a_link_with_a_title_is_kept():
    assert read_body('[a](/a "t") - more')[0]["nodes"] == [{"type": "paragraph", "content": "more"}]


def test_line_ends_of_cr_alone_are_named():
    with pytest.raises(amtp.PageError, match="not in CR alone"):
        amtp.read_page("# Title\r\r## Actions\r[GO]\r", "/")


def test_a_form_keeps_the_lines_that_follow_its_blank_line():
    page = "# T\n## F\nACTION: a\n\nMETHOD: GET\nENDPOINT: /a\nACTION: b\nMETHOD: PUT\nENDPOINT: /b"
    forms = amtp.read_page(page, "/").document.forms
    assert [(form.method, form.endpoint) for form in forms] == [("GET", "/a"), ("PUT", "/b")]


def test_a_very_deep_block_is_refused():
    with pytest.raises(amtp.PageError, match="levels deep"):
        amtp.read_page(f"# T\n```amtp-action\n{'[' * 400_000}{']' * 400_000}\n```\n", "/")


COMMENT_WARNING = "lines up to 4 are in a comment, and were read as text"
REPEATED_KEY_WARNING = "the key 'k' is repeated; its last value is kept"


@pytest.mark.parametrize(
    ("body", "warnings"),
    [
        ("> ```amtp-data\n> ```", [(2, "an indented, quoted or listed block was read as text")]),
        ("> ```sh\n> ```", []),
        ("```\na", [(2, "the block seems not to be closed, and runs to line 3")]),
        ("<!--\n[a](/a)", [(2, "the comment is never closed, so <!-- was read as text")]),
        ("<!--\n[a](/a)\n-->", [(2, COMMENT_WARNING)]),
        ("<!--\na\n[a](/a) -->", [(2, COMMENT_WARNING)]),
        ("<!--\na\n-->", []),
        (f"{FORM_HEADER}COLOUR: red", [(6, "skipped the unknown form key 'COLOUR'")]),
        (
            f"{FORM_HEADER}FIELD: a\nDEFAULT: 1\nVALUE: 2",
            [(8, "'VALUE' is repeated; its last value is kept")],
        ),
        ('```amtp-meta\n{"k": 1, "k": 2}\n```', [(2, REPEATED_KEY_WARNING)]),
        ('```amtp-data\n{"sessionRequired": 1, "k": 1, "k": 2}\n```', [(2, REPEATED_KEY_WARNING)]),
        (format_block("amtp-meta", {"sessionRequired": True}) * 2, []),
        (
            format_block("amtp-meta", {"sessionRequired": True})
            + format_block("amtp-meta", {"sessionRequired": False}),
            [(5, "'sessionRequired' guards the page, so its first value is kept")],
        ),
        (
            format_block("amtp-meta", {"requiresAuth": 1}),
            [(2, "'requiresAuth' is taken to mean 'sessionRequired'")],
        ),
        (
            format_block(
                "amtp-action", {"id": "a", "rateLimit": {"requests": 1, "window": "day", "k": 1}}
            ),
            [(2, "dropped the unknown key 'k'")],
        ),
    ],
)
def test_what_a_warning_says(body, warnings):
    page = amtp.read_page(f"# T\n{body}", "/")
    assert [(warning.line, warning.message) for warning in page.warnings] == warnings


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (format_block("amtp-action", {"id": "a", "schema": []}), "expected 'schema' to map"),
        (
            format_block("amtp-action", {"id": "a", "timeoutMs": 1, "timeout_ms": 2}),
            "in two spellings",
        ),
        (
            format_block("amtp-action", {"id": "a", "parameters": [1]}),
            "[0].parameters[0]: expected",
        ),
        (format_block("amtp-policy", [1]), "[0]: expected"),
    ],
)
def test_what_is_wrong_with_a_block(body, message):
    error = catch_error(read_body, body)
    assert (error.code, message in error.message) == ("INVALID_REQUEST", True)


def test_a_data_entry_takes_only_a_name_for_its_type():
    entries = [{"@type": "A", "type": "B"}, {"type": ""}, {"type": 1}]
    document, _ = read_body(format_block("amtp-data", entries))
    assert [entry["@type"] for entry in document["structured_data"]] == ["A", "Unknown", "Unknown"]


def test_a_limit_names_the_line_that_passes_it():
    assert catch_error(read_body, "\n" * amtp.MAX_PAGE_LINES).line == amtp.MAX_PAGE_LINES + 1
    assert catch_error(read_body, "[" + "]" * (amtp.MAX_PAGE_ITEMS + 1)).line == 2


@pytest.mark.parametrize(
    ("lines", "methods"),
    [
        ("METHOD: GET\n\nACTION: a", ["POST"]),
        ("METHOD: GET\nACTION: a\nENDPOINT: /a", ["GET"]),
        ("ACTION: a\nMETHOD: GET\nACTION: b", ["GET", "POST"]),
        ("ENDPOINT: /a\nMETHOD: GET\nACTION: a\n\nENDPOINT: /b", ["GET"]),
    ],
)
def test_whose_method_comes_before_an_action_key(lines, methods):
    assert [item["method"] for item in read_body(f"## H\n{lines}")[0]["forms"]] == methods


def test_a_checkbox_has_no_default_unless_given():
    (form,) = read_body(f"{FORM_HEADER}FIELD: a\nTYPE: checkbox")[0]["forms"]
    assert form["fields"] == [{"name": "a", "type": "checkbox"}]


def test_permission_warns_about_each_name_that_matches_no_action():
    names = ["deleteUser", "delete_usr", "EXPORT", "*"]
    permission = {"id": "admin", "name": "A", "resource": "r", "actions": names}
    markdown = (
        "# T\n"
        + format_block("amtp-permissions", permission)
        + format_block("amtp-action", {"id": "export"})
        + "## Actions\n[DELETE_USER]"
    )
    assert list(map(str, amtp.read_page(markdown, "/").warnings)) == [
        "line 2: the permission 'admin' names 'delete_usr', which matches no action on the page",
        "line 2: the permission 'admin' names '*', which matches no action on the page",
    ]
