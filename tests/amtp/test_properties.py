"""Properties of any value, text or document."""

import dataclasses
import json
from contextlib import suppress
from functools import cache

from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from agentproto import amtp, kit, to_dict, to_json

from ..strategies import mutate_json, python_values, texts
from ..support import load_cases
from .support import PAGE, get_lossless_fields, make_action, make_document, make_form, make_session

MARKUP_FRAGMENTS = [
    "\n", "\n", "\n", "\r\n", "\r", " ", "    ", "\t", "\xa0", "\u2028", "\\", "a", "b", "é",
    ",", "-", "- ", "1. ", '"', "`", "```", "````", "[", "]", "(", ")", "](", "!", "#", "# ",
    "## Actions", "[GO]", "[a](/b)", "![a](/b)", "/", "ACTION: go", "METHOD: GET",
    "ENDPOINT: /e", "FIELD: f", "OPTIONS: ", "LABEL:", "DEFAULT: true", "TYPE: checkbox",
    "<!--", "- <!--", "\n\n  ", "-->", "~~~", "> ", " | ", "{", "```amtp-action", "amtp_action",
    "```amtp-meta\n", '{"description": "d"}',
    '\n```amtp-action\n{"id": "evil"}\n```\n', "amtp-policy",
    "\namtp-meta\n", '{"sessionRequired": 1}',
    '\n```amtp-permissions\n{"id": "p", "name": "", "resource": "", "actions": []}\n```\n',
]  # fmt: skip
markup = st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=5).map("".join) | texts
words = st.sampled_from(["a", "GO", "Actions", "/a"]) | markup


def make_object_strategy(required, **optional):
    return st.fixed_dictionaries(required, optional=optional)


def make_short_list_strategy(items):
    return st.lists(items, max_size=2)


options = words.map(lambda word: {"value": word, "label": word})
fields = make_object_strategy(
    {"name": words, "type": st.sampled_from(["text", "checkbox"])},
    label=words,
    default=words,
    options=make_short_list_strategy(options),
)
node_types = st.sampled_from(
    ["paragraph", "heading", "code_block", "list", "blockquote", "inline_code"]
)
nodes = make_object_strategy(
    {"type": node_types, "content": markup}, metadata=make_object_strategy({}, language=words)
)
images = make_object_strategy(
    {"type": st.just("image"), "url": words}, alt=words, title=words, description=words
)
documents = make_object_strategy(
    {},
    title=words,
    nodes=st.lists(nodes | images, max_size=4),
    actions=make_short_list_strategy(
        st.builds(
            make_action, words, description=words, permissions=make_short_list_strategy(words)
        )
    ),
    forms=make_short_list_strategy(
        st.builds(
            lambda fields, label: make_form(*fields, label=label),
            make_short_list_strategy(fields),
            words,
        )
    ),
    links=make_short_list_strategy(
        make_object_strategy(
            {"text": words, "url": words, "type": st.just("internal")}, title=words
        )
    ),
    metadata=make_object_strategy({}, description=markup, sessionRequired=st.booleans()),
    permissions=make_short_list_strategy(
        make_object_strategy(
            {
                "id": words,
                "name": markup,
                "resource": words,
                "actions": make_short_list_strategy(words),
            }
        )
    ),
    policies=make_short_list_strategy(
        make_object_strategy(
            {"id": words, "name": markup, "permissions": make_short_list_strategy(words)}
        )
    ),
).map(lambda source: make_document(**source))


@settings(max_examples=400)
@given(documents)
def test_whatever_the_text_a_page_reads_back_with_the_same_guards_and_no_new_structure(source):
    actual = amtp.read_page(amtp.write_page(source, accept_loss=True), "/").document
    ids = [item.id.lower() for item in source.actions]
    assert actual.actions == (source.actions if len(set(ids)) == len(ids) else ())
    assert {link.url for link in actual.links} <= {link.url for link in source.links}
    assert len(actual.links) <= len(source.links)
    assert len(actual.forms) == len(source.forms)
    for new, old in zip(actual.forms, source.forms, strict=True):
        assert {field.name for field in new.fields} <= {field.name for field in old.fields}
    assert (actual.metadata, actual.policies) == (source.metadata, source.policies)
    assert actual.permissions == source.permissions
    with suppress(amtp.PageLossError):
        assert get_lossless_fields(
            amtp.read_page(amtp.write_page(source), "/").document
        ) == get_lossless_fields(source)


@settings(max_examples=400)
@given(
    st.lists(
        st.sampled_from([fragment for fragment in MARKUP_FRAGMENTS if fragment != "\r"]),
        max_size=40,
    ).map("".join)
)
def test_what_was_read_is_written_without_loss(body):
    try:
        first = amtp.read_page(f"# T\n{body}", "/").document
    except amtp.PageError as error:
        assert 1 < error.line <= body.count("\n") + 2
    else:
        assert get_lossless_fields(
            amtp.read_page(amtp.write_page(first), "/").document
        ) == get_lossless_fields(first)


QUERY_FRAGMENTS = [
    *'{}()[]:,"\\#$\n',
    "document",
    "nodes",
    "children",
    "type",
    "limit",
    "-1",
    "2.5",
]


@given(st.lists(st.sampled_from(QUERY_FRAGMENTS), max_size=20).map(" ".join) | markup)
def test_any_text_is_a_query_or_our_error(text):
    try:
        result = amtp.run_query(make_document(), f"query {{ document {{ {text} }} }}")
    except amtp.AMTPError as error:
        assert error.code == "INVALID_REQUEST"
    else:
        assert kit.safe_parse(amtp.AMTPQLResult, result)


@given(st.lists(st.sampled_from([*',;="\\ ', "q", "*/*", "text/markdown", "0", ".5", "e9"])))
def test_any_accept_header_gives_a_format(fragments):
    assert 0 < amtp.negotiate("".join(fragments)).quality <= 1


@given(st.text("a1\\()[]{}|*+?^$.,-<>=!:dkpu", max_size=10), python_values)
def test_any_pattern_and_value_give_a_result_or_our_error(pattern, value):
    declared = [{"name": name, "type": "string", "pattern": pattern} for name in "ab"]
    try:
        result = amtp.validate_parameters(make_action(parameters=declared), {"a": "a1", "b": value})
    except amtp.AMTPError as error:
        assert error.code == "VALIDATION_ERROR"
    else:
        assert result["a"] == "a1"


MODELS = [value for value in vars(amtp).values() if hasattr(value, "_kit_validator")]
VALID_MESSAGES = [
    (amtp.AMTPDocument, to_dict(amtp.read_page(PAGE, "/").document)),
    *((amtp.AMTPDocument, case["document"]) for case in load_cases("amtp/ql.jsonl")[::4]),
    (amtp.Session, make_session(metadata={"role": "r"})),
    (amtp.AMTPPageRequest, {"path": "/", "headers": {"accept": "a", "b": "c"}, "query": {"q": []}}),
    (amtp.AMTPBatchRequest, {"actions": [{"requestId": "1", "action": "a"}], "options": {}}),
    (amtp.AMTPResponse, {"status": "error", "error": {"code": "c", "message": "m"}}),
]


@cache
def get_schema_validator(model_type):
    return Draft202012Validator(kit.json_schema_of(model_type))


@given(python_values)
def test_any_value_gives_a_result_for_every_type(value):
    for model_type in MODELS:
        result = kit.safe_parse(model_type, value)
        assert (
            get_schema_validator(model_type).is_valid(to_dict(result.data))
            if result
            else result.issues
        )


@settings(max_examples=200)
@given(st.sampled_from(VALID_MESSAGES), st.data())
def test_what_parses_is_stable_and_fits_its_schema(message, data):
    model_type, value = message
    if result := kit.safe_parse(model_type, data.draw(mutate_json(value))):
        text = to_json(result.data)
        assert (
            kit.parse_json(model_type, text.encode())
            == result.data
            == dataclasses.replace(result.data)
        )
        get_schema_validator(model_type).validate(json.loads(text))
