import pytest

from agentproto import amtp, to_dict

from .support import catch_error, make_action, make_document, make_form


def query_document(fields, **document_fields):
    return amtp.run_query(make_document(**document_fields), f"query {{ document {{ {fields} }} }}")


def test_values():
    text = r'query { a(s: "#\n\"\t", n: [-1 2.50,], o: {k: null, t: true}, w: table) {} }'
    arguments = {"s": '#\n"t', "n": [-1, 2.5], "o": {"k": None, "t": True}, "w": "table"}
    assert to_dict(amtp.parse_query(text)) == {
        "selections": [{"field": "a", "arguments": arguments}]
    }


def test_selections():
    nodes = [{"type": "list", "children": [{"type": "bold", "url": "/u"}]}]
    assert query_document("nodes(type: null, limit: null) { children }", nodes=nodes) == {
        "nodes": [{"children": [{"type": "bold"}]}]
    }
    assert query_document("nodes(type: [])", nodes=nodes) == {"nodes": []}
    assert query_document("forms { name }", forms=[make_form()]) == {"forms": [{"name": "F"}]}
    assert query_document("title { any } skills { any }") == {"title": "T", "skills": []}
    assert query_document("", actions=[make_action()]) == {"title": "T", "actions": [make_action()]}
    assert amtp.run_query(make_document(), amtp.AMTPQLQuery(raw="query {}")) == {}


@pytest.mark.parametrize(
    "fields",
    [
        "Title",
        "actions { endpoint }",
        "links { name } links",
        "structured_data { name }",
        "nodes { children { colour } }",
        *(f"nodes(limit: {limit})" for limit in ("1.5", "true", '"1"', "9" * 5000)),
        *(f"nodes(type: {kind})" for kind in ("1", "[a, null]", "{}", '"open')),
        "links(type: external)",
        "actions(limit: 1) { id }",
        "nodes(typ: heading)",
        "nodes(limit: 1, limit: 2)",
        "nodes { children(limit: 1) }",
        "metadata { nodes(limit: 1) }",
        "title } document(id: 1) {",
        "title,, path",
        "t: title",
        "title } document(path: 1) {",
        'title } document(path: "/other") {',
    ],
)
def test_errors_even_where_the_document_is_empty(fields):
    assert catch_error(query_document, fields).code == "INVALID_REQUEST"


def test_an_error_gives_the_place_and_not_the_value():
    message = catch_error(amtp.parse_query, 'query {\n  a(k: 1) "secret" }').message
    assert message == "expected a name or '}' at line 2, column 11"


def test_limits():
    assert query_document("metadata { a { b { c {} } } }") == {"metadata": {}}
    assert "5 levels" in catch_error(query_document, "metadata { a { b { c { d } } } }").message
    assert "5 levels" in catch_error(query_document, "a {" * 100_000).message
    assert "32 levels" in catch_error(query_document, "title(a: " + "[" * 100_000).message
    assert "larger" in catch_error(query_document, " " * amtp.MAX_BODY_BYTES).message


def test_a_repeated_field_is_worked_out_once():
    nodes = [{"type": "paragraph"}] * 5000
    assert query_document("nodes " * 20_000, nodes=nodes) == {"nodes": nodes}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "expected a query as a string, got null"),
        ("{ document }", "expected 'query' at line 1, column 1"),
        ("query { a(b 1) }", "expected ':' at line 1, column 13"),
        (
            "query { a(b: $) }",
            "expected a value (variables are not supported) at line 1, column 14",
        ),
    ],
)
def test_a_syntax_error_names_its_cause(text, message):
    assert catch_error(amtp.parse_query, text).message == message


def parse_argument(text):
    return amtp.parse_query(f"query {{ a(b: {text}) }}").selections[0].arguments["b"]


@pytest.mark.parametrize(("opening_bracket", "closing_bracket"), [("[", "]"), ("{k:", "}")])
def test_an_argument_may_be_as_deep_as_the_limit(opening_bracket, closing_bracket):
    depth = amtp.MAX_ARGUMENT_DEPTH - 1
    deepest = opening_bracket * depth + "1" + closing_bracket * depth
    assert parse_argument(deepest)
    error = catch_error(parse_argument, opening_bracket + deepest + closing_bracket)
    assert "nested more than" in error.message


def test_a_whole_number_keeps_every_digit_and_may_have_many_zeros():
    assert parse_argument(2**63 + 1) == 2**63 + 1
    assert parse_argument("0" * 5000 + "1") == 1


def test_a_query_may_come_in_either_model():
    text = "query { document { title } }"
    for query in (amtp.AMTPQLQuery(raw=text), amtp.AMTPQLQueryRequest(query=text)):
        assert amtp.run_query(make_document(), query) == {"title": "T"}
