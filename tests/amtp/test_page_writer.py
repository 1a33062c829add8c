import pytest

from agentproto import amtp

from .support import catch_error, get_lossless_fields, make_action, make_document, make_form

LINK = {"text": "a", "url": "/a", "type": "internal"}
FIELD = {"name": "a", "type": "select"}


def round_trip(source, **options):
    return amtp.read_page(amtp.write_page(source, **options), "/").document


def test_the_layout_is_one_that_the_reference_reads():
    source = make_document(
        nodes=[{"type": "image", "url": "/i", "alt": "I", "description": "D"}],
        forms=[make_form({"name": "a", "type": "text"}, label="Ask")],
        actions=[make_action(description="Run", permissions=[])],
        links=[{**LINK, "title": "More"}],
        metadata={"k": "```"},
    )
    assert amtp.write_page(source).replace("\n  ", "").replace("  ", "").split("\n\n") == [
        "# T",
        '![I](/i)\n```amtp-meta\n{"description": "D"\n}\n```',
        "## Ask\nACTION: F\nMETHOD: POST\nENDPOINT: /f\nFIELD: a\nTYPE: text",
        '```amtp-action\n[{"id": "go","description": "Run","method": "POST","endpoint": "/go",'
        '"permissions": []}\n]\n```',
        "## Actions",
        "[GO] - Run",
        "[a](/a) - More",
        '```amtp-meta\n{"k": "\\u0060``"\n}\n```\n',
    ]


def test_every_kind_of_text_node_is_written():
    nodes = [
        {"type": "list", "content": "a\nb", "children": [{"type": "list_item", "content": "c"}]},
        {"type": "thematic_break"},
        *(
            {"type": node_type, "content": "d"}
            for node_type in ("blockquote", "inline_code", "heading")
        ),
        {"type": "code_block", "content": "```"},
    ]
    assert amtp.write_page(make_document(nodes=nodes)).split("\n\n")[1:] == [
        "- a\n- b", "- c", "---", "> d", "`d`", "## d", "````\n```\n````\n",
    ]  # fmt: skip


@pytest.mark.parametrize(
    "text",
    [
        "# h",
        "```",
        "[GO]",
        "- [a](/b)",
        "ACTION: a",
        "![a](/b)",
        "\\# h",
        "\\\\",
        "~~~",
        "<!--",
        "> ```",
    ],
)
def test_text_that_looks_like_structure_comes_back_as_text(text):
    heading = {"type": "heading", "content": "Actions", "metadata": {"level": 2}}
    source = make_document(nodes=[heading, {"type": "paragraph", "content": text}])
    assert round_trip(source) == source


@pytest.mark.parametrize(
    ("source", "lost_path"),
    [
        ({"title": "a\n## Actions"}, "title"),
        ({"title": "a\r## Actions"}, "title"),
        ({"title": ""}, "title"),
        ({"links": [{**LINK, "method": "POST"}]}, "links[0].method"),
        ({"links": [{**LINK, "type": "action"}]}, "links[0].type"),
        ({"links": [LINK, {**LINK, "text": "a](/evil) [b"}]}, "links[1]"),
        ({"forms": [make_form(csrfToken="secret")]}, "forms[0].csrfToken"),
        ({"forms": [make_form(id="other")]}, "forms[0].id"),
        ({"forms": [make_form(endpoint="/a\nFIELD: b")]}, "forms[0].endpoint"),
        ({"forms": [make_form({**FIELD, "minLength": 1})]}, "forms[0].fields[0].minLength"),
        ({"forms": [make_form({**FIELD, "label": "a\nFIELD: b"})]}, "forms[0].fields[0].label"),
        (
            {"forms": [make_form({**FIELD, "options": [{"value": "a", "label": "A"}]})]},
            "forms[0].fields[0].options[0].label",
        ),
        ({"pagination": {"nextCursor": "c" * amtp.MAX_BODY_BYTES}}, "pagination"),
        (
            {"nodes": [{"type": "code_block", "metadata": {"language": "AMTP_action"}}]},
            "nodes[0].metadata.language",
        ),
        (
            {"nodes": [{"type": "image", "url": "/i", "metadata": {"sessionRequired": True}}]},
            "nodes[0].metadata.sessionRequired",
        ),
        ({"nodes": [{"type": "video", "url": "/v"}]}, "nodes[0].url"),
        (
            {"nodes": [{"type": "code_block", "metadata": {"language": "amtp-policy"}}]},
            "nodes[0].metadata.language",
        ),
    ],
)
def test_loss_is_refused_by_name_unless_accepted(source, lost_path):
    error = catch_error(amtp.write_page, make_document(**source))
    assert (type(error), error.parts) == (amtp.PageLossError, (lost_path,))
    assert lost_path in str(error)
    assert round_trip(make_document(**source), accept_loss=True).actions == ()


@pytest.mark.parametrize(
    ("tag", "expected_language"),
    [
        ("-->", "-->"),
        ("mermaid a --> b", "mermaid a --> b"),
        ("\\json ", "json"),
        # The writer escapes none of these, so the backslash is literal.
        ("\\ json ", "\\ json"),
        ("\\\tjson ", "\\\tjson"),
        ("\\amtp-data ", "\\amtp-data"),
        ("\\amtp-meta ", "\\amtp-meta"),
        ("\\amtp-skill ", "\\amtp-skill"),
    ],
)
def test_parsed_code_block_language_round_trips(tag, expected_language):
    document = amtp.read_page(f"# T\n```{tag}\ncode\n```\n", "/").document
    assert document.nodes[0].metadata == {"language": expected_language}
    assert round_trip(document) == document


@pytest.mark.parametrize("text", ["<!--", "a <!--", "- <!--\n\n  a", "> <!--"])
def test_comment_end_in_language_hides_no_guard(text):
    source = make_document(
        nodes=[
            {"type": "paragraph", "content": text},
            {"type": "heading", "content": "Actions", "metadata": {"level": 2}},
            {"type": "code_block", "content": "code", "metadata": {"language": "-->"}},
        ],
        actions=[make_action("go", permissions=["p"])],
    )
    actual = round_trip(source)
    assert (actual.actions, actual.nodes[-1]) == (source.actions, source.nodes[-1])


def test_a_comment_or_nested_fence_keeps_the_backslashes_that_it_had():
    lines = [slashes + text for slashes in ("", "\\", "\\\\") for text in ("<!-- a", "> ```sh")]
    markdown = amtp.write_page(
        make_document(nodes=[{"type": "paragraph", "content": "\n".join(lines)}])
    )
    assert [node.content for node in amtp.read_page(markdown, "/").document.nodes] == lines
    assert "\n<!--" not in markdown


def test_accepted_loss_never_offers_more_than_the_document_did():
    options = [{"value": "a,b", "label": "a,b"}, {"value": "c", "label": "c", "disabled": True}]
    source = make_document(
        actions=[make_action("go"), make_action("GO", permissions=["p"])],
        forms=[make_form({**FIELD, "options": options})],
    )
    actual = round_trip(source, accept_loss=True)
    assert (actual.actions, actual.forms[0].fields[0].options) == ((), ())


@pytest.mark.parametrize(
    "source",
    [
        {"nodes": [{"type": "paragraph", "content": "x" * amtp.MAX_PAGE_BYTES}]},
        {"nodes": [{"type": "code_block", "content": "\n" * amtp.MAX_PAGE_LINES}]},
        {"actions": [make_action(description="]" * amtp.MAX_PAGE_ITEMS)]},
        {"permissions": [{"id": "p", "name": "x" * 2**20, "resource": "", "actions": ["go"]}]},
    ],
    ids=["bytes", "lines", "items", "a guard"],
)
def test_no_loss_is_accepted_that_a_reader_refuses_or_that_opens_an_action(source):
    error = catch_error(amtp.write_page, make_document(**source), accept_loss=True)
    assert type(error) is amtp.PageLossError


def test_parts_too_large_for_one_block_are_split():
    text = "x" * (amtp.MAX_BODY_BYTES // 2)
    source = make_document(
        nodes=[{"type": "image", "url": "/i"}], metadata=dict.fromkeys(["description", "b"], text)
    )
    assert get_lossless_fields(round_trip(source)) == get_lossless_fields(source)
    source = make_document(actions=[make_action(name, description=text) for name in "abc"])
    assert get_lossless_fields(round_trip(source)) == get_lossless_fields(source)


def test_an_images_metadata_too_large_for_a_block_is_refused_by_name():
    image = {"type": "image", "url": "/i", "metadata": {"k": "x" * amtp.MAX_BODY_BYTES}}
    assert catch_error(amtp.write_page, make_document(nodes=[image])).parts == (
        "nodes[0].metadata",
    )


def test_a_value_too_large_for_any_block_is_refused_by_name():
    document = amtp.AMTPDocument(title="a\rb", path="/", metadata={"k": "x" * amtp.MAX_BODY_BYTES})
    with pytest.raises(amtp.PageLossError, match=r"metadata\.k"):
        amtp.write_page(document)
    assert amtp.read_page(amtp.write_page(document, accept_loss=True), "/").document.title == "a\rb"


@pytest.mark.parametrize(
    ("source", "lost_path"),
    [
        ({"forms": [make_form(action="no name")]}, "forms[0].action"),
        ({"forms": [make_form({**FIELD, "default": "a\nb"})]}, "forms[0].fields[0].default"),
        ({"forms": [make_form({**FIELD, "default": {"a": 1}})]}, "forms[0].fields[0].default"),
        (
            {"forms": [make_form({**FIELD, "validation": {"type": "custom"}})]},
            "forms[0].fields[0].validation",
        ),
    ],
)
def test_what_a_form_cannot_carry_is_left_out_whole(source, lost_path):
    error = catch_error(amtp.write_page, make_document(**source))
    assert (error.code, error.message) == ("SERVER_ERROR", f"markdown cannot carry {lost_path}")
    forms = round_trip(make_document(**source), accept_loss=True).forms
    assert [field.default for item in forms for field in item.fields] in ([], [None])


def test_a_checkbox_keeps_its_default():
    source = make_document(forms=[make_form({"name": "a", "type": "checkbox", "default": True})])
    assert round_trip(source).forms == source.forms


def test_an_image_has_one_description():
    image = {"type": "image", "url": "/i", "description": "a", "metadata": {"description": "b"}}
    error = catch_error(amtp.write_page, make_document(nodes=[image]))
    assert error.parts == ("nodes[0].metadata.description",)


def test_a_part_that_fits_only_without_indentation_is_written_so():
    source = make_document(metadata={"k": ["x" * 8] * 90_000})
    assert round_trip(source).metadata == source.metadata


def test_a_part_that_is_too_large_is_left_out_unless_it_asks_for_a_session():
    large = "x" * amtp.MAX_BODY_BYTES
    assert (
        round_trip(make_document(actions=[make_action(label=large)]), accept_loss=True).actions
        == ()
    )
    error = catch_error(
        amtp.write_page, make_document(metadata={"requiresAuth": large}), accept_loss=True
    )
    assert error.message.endswith("metadata.requiresAuth: it is too large, and it guards actions")


IMAGE = {"type": "image", "url": "/i"}


@pytest.mark.parametrize(
    ("fields", "lost_path", "retained_fields"),
    [
        ({"alt": "a\nb"}, "nodes[0].alt", {"alt": "a b"}),
        ({"title": "a\nb"}, "nodes[0].title", {"title": "a b"}),
        ({"mediaType": "video"}, "nodes[0].mediaType", {}),
        ({"content": "a"}, "nodes[0].content", {}),
        (
            {"description": "a", "metadata": {"description": "b"}},
            "nodes[0].metadata.description",
            {"description": "a", "metadata": {"description": "a"}},
        ),
        (
            {"metadata": {"requiresAuth": True, "width": 1}},
            "nodes[0].metadata.requiresAuth",
            {"metadata": {"width": 1}},
        ),
        ({"metadata": {"k": "x" * amtp.MAX_BODY_BYTES}}, "nodes[0].metadata", {}),
        ({"description": "x" * amtp.MAX_BODY_BYTES}, "nodes[0].metadata", {}),
    ],
)
def test_lost_image_field_is_reported(fields, lost_path, retained_fields):
    document = make_document(nodes=[IMAGE | fields])
    assert catch_error(amtp.write_page, document).parts == (lost_path,)
    expected_image = IMAGE | {"alt": "", "mediaType": "image"} | retained_fields
    assert round_trip(document, accept_loss=True) == make_document(nodes=[expected_image])


@pytest.mark.parametrize(
    "fields", [{"url": ""}, {"url": "/a b"}, {"url": '/a "b"'}, {"alt": "a]"}, {"title": 'a"b'}]
)
def test_unwritable_image_is_reported(fields):
    document = make_document(nodes=[IMAGE | fields])
    assert catch_error(amtp.write_page, document).parts == ("nodes[0]",)
    assert round_trip(document, accept_loss=True).nodes == ()


def test_image_keeps_session_key_that_page_also_has():
    metadata = {"sessionRequired": True}
    document = make_document(nodes=[IMAGE | {"metadata": metadata}], metadata=metadata)
    assert round_trip(document).nodes[0].metadata == metadata


@pytest.mark.parametrize(
    ("fields", "lost_paths"),
    [
        ({"nodes": [{"type": "heading", "content": "a\nb"}]}, ("nodes[0].content",)),
        ({"nodes": [{"type": "heading", "metadata": {"level": 7}}]}, ("nodes[0].metadata.level",)),
        (
            {"nodes": [{"type": "list", "children": [{"type": "link", "url": "/a"}]}]},
            ("nodes[0].children[0].url",),
        ),
        ({"actions": [make_action("go"), make_action("GO")]}, ("actions[0].id", "actions[1].id")),
        (
            {"forms": [make_form({**FIELD, "name": "a b"})]},
            ("forms[0].fields[0].name", "forms[0].fields"),
        ),
    ],
)
def test_lost_node_action_or_field_is_reported(fields, lost_paths):
    assert catch_error(amtp.write_page, make_document(**fields)).parts == lost_paths
