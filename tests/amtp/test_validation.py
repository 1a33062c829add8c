import pytest

from agentproto import amtp

from .support import catch_error, make_action, make_form

OPTIONS = [{"value": "a", "label": "A"}, {"value": "b", "label": "B", "disabled": True}]


def validate_parameter(value, **declared):
    return amtp.validate_parameters(
        make_action(parameters=[{"name": "p", **declared}]), {"p": value}
    )


def validate_field(value, **declared):
    submission = {"formId": "F", "values": {"p": value}}
    return amtp.validate_form(make_form({"name": "p", **declared}), submission)


@pytest.mark.parametrize(
    ("check", "declared", "valid_values", "invalid_values"),
    [
        (validate_parameter, {"type": "string"}, ["", "a"], [1, [], b"a"]),
        (validate_parameter, {"type": "boolean"}, [False], [0, "true"]),
        (validate_parameter, {"type": "object"}, [{"a": [1]}], [[], {"a": object()}]),
        (validate_parameter, {"type": "array"}, [[]], [{}, "a"]),
        (validate_parameter, {"type": "number"}, [0, 1.5], [True, "1", float("nan"), float("inf")]),
        (validate_parameter, {"type": "integer"}, [2.0, 1e300], [2.5, True]),
        (
            validate_parameter,
            {"type": "email"},
            ["a@b.c", "é@b.c"],
            ["a@b", "a@@b.c", "a@.b", "a@b.", "@b.c", "a @b.c", "a@b.c\n", "a" * 251 + "@b.c"],
        ),
        (
            validate_parameter,
            {"type": "url"},
            ["http://h", "HTTPS://[::1]:8/a?b"],
            ["/a", "ftp://h", "http://", "http://[", "http://h:x", "ht\ntp://h", "http://a b"],
        ),
        (
            validate_parameter,
            {"type": "url"},
            [
                "https://نامه\u200cای.com/",
                "https://xn--mgba3gch31f060k.com/",
                "http://h/" + "a" * 9999,
            ],
            ["http://a^b", "http://1.2.3.256", "http://a%zz", "http:h", "http://" + "é" * 9999],
        ),
        (
            validate_parameter,
            {"type": "date"},
            ["2024-02-29"],
            ["2023-02-29", "20240229", "２024-02-29"],
        ),
        (
            validate_parameter,
            {"type": "datetime"},
            ["2024-02-29T10:00:00Z", "2016-12-31t23:59:60.5-03:30"],
            ["2024-02-29T10:00Z", "2024-02-29T10:00:00", "2024-02-29T24:00:00Z", "2024-02-29"],
        ),
        (
            validate_field,
            {"type": "datetime"},
            ["2024-02-29T10:00"],
            ["2024-02-29", "2024-02-30T10:00"],
        ),
        (validate_field, {"type": "time"}, ["09:30", "23:59:59"], ["24:00", "9:30", "09:30:61"]),
        (
            validate_parameter,
            {"type": "phone"},
            ["+1 (555) 010-99.88", "1234567"],
            ["123456", "1" * 16, "1234567x", "12+34567"],
        ),
        (validate_parameter, {"type": "enum", "enum": ["a", "1"]}, ["a"], ["A", 1, ["a"]]),
        (validate_parameter, {"type": "enum"}, [], ["a"]),
        (validate_parameter, {"type": "string", "enum": ["a"]}, ["a"], ["b"]),
        (validate_parameter, {"type": "integer", "enum": ["1"]}, [1], [2, "1"]),
        (validate_parameter, {"type": "array", "enum": ["a"]}, [["a"]], [["a", "b"]]),
        *(
            (validate_field, {"type": t, "options": OPTIONS}, ["a"], ["A", "b", ["a"]])
            for t in ("select", "radio")
        ),
        (
            validate_field,
            {"type": "select", "options": OPTIONS, "multiple": True},
            [["a"], []],
            ["a", ["b"], [[]]],
        ),
        *(
            (validate_field, {"type": t}, ["a"], [1])
            for t in ("text", "textarea", "password", "hidden")
        ),
        (validate_field, {"type": "checkbox"}, [True, False], [1, "on"]),
        (validate_field, {"type": "checkbox", "required": True}, [True], [False, "false", None]),
        (validate_field, {"type": "file", "required": True}, ["a", {"size": 1}], [None, ""]),
        (validate_parameter, {"type": "file", "required": True}, [0], [None]),
        (validate_parameter, {"type": "number", "min": 1, "max": 2}, [1, 2], [0.5, 3]),
        (validate_parameter, {"type": "string", "min": 1, "max": 2}, ["a", "🎉🎉"], ["", "abc"]),
        (validate_parameter, {"type": "array", "min": 1, "max": 1}, [[0]], [[], [0, 0]]),
        (validate_field, {"type": "text", "minLength": 2, "maxLength": 2}, ["🎉🎉"], ["a", "abc"]),
        (validate_parameter, {"type": "string", "pattern": "b+"}, ["abc"], ["a"]),
        (validate_field, {"type": "text", "pattern": "a|b+"}, ["bb"], ["ab", "b\n"]),
        (validate_field, {"type": "number", "pattern": "[0-9]{1,2}"}, [12], [-99999, "100", 1.5]),
        (validate_field, {"type": "number", "maxLength": 2}, [12], [123, "123"]),
        (validate_parameter, {"type": "integer", "pattern": "^1"}, [12], [21]),
        (validate_parameter, {"type": "array", "pattern": "^a"}, [["ab"], []], [["ab", "b"]]),
        (validate_parameter, {"type": "string", "validation": {"pattern": "^a"}}, ["a"], ["b"]),
        (
            validate_field,
            {"type": "select", "options": OPTIONS, "multiple": True, "pattern": "b"},
            [[]],
            [["a"]],
        ),
        (
            validate_field,
            {"type": "text", "validation": {"type": "email", "pattern": ".*org"}},
            ["a@b.org"],
            ["a@b.com", "org"],
        ),
        (validate_field, {"type": "text", "pattern": "("}, [], ["("]),
        (
            validate_field,
            {"type": "number"},
            [1.5],
            ["a", "nan", "1e999", "1_0", " 1", True, "9" * 5000],
        ),
        (validate_field, {"type": "text", "validation": {"type": "url"}}, ["http://h"], ["h"]),
        (
            validate_field,
            {"type": "text", "validation": {"type": "pattern", "pattern": "a"}},
            ["a"],
            ["aa"],
        ),
        (validate_field, {"type": "text", "validation": {"type": "custom"}}, ["a"], []),
    ],
)
def test_what_each_declaration_accepts(check, declared, valid_values, invalid_values):
    for value in valid_values:
        assert check(value, **declared) == {"p": value}
    for value in invalid_values:
        (detail,) = catch_error(check, value, **declared).details
        assert (detail.field, detail.code) == ("p", "VALIDATION_ERROR")


def test_absent_values_take_their_default():
    assert validate_parameter(None, type="integer", required=True, default=0) == {"p": 0}
    assert validate_parameter(None, type="integer", default=None) == {}
    assert validate_field("", type="text", required=True, default="d") == {"p": "d"}
    assert validate_field("", type="email") == {}


def test_form_text_is_converted():
    assert validate_field("false", type="checkbox")["p"] is False
    assert validate_field("-1.5e1", type="number") == {"p": -15}
    assert validate_field("9007199254740993", type="number") == {"p": 9007199254740993}
    assert validate_field(None, type="number", default="2") == {"p": 2}


def test_all_faults_come_at_once_and_hold_no_value():
    declared = [
        {"name": "colour", "type": "string", "required": True},
        {"name": "code", "type": "string", "max": 2, "pattern": "^x"},
    ]
    values = {"color": "secret", "code": "secret", "\x1b" + "k" * 500: 1}
    error = catch_error(amtp.validate_parameters, make_action(parameters=declared), values)
    assert [item.field for item in error.details[:4]] == ["colour", "code", "code", "color"]
    assert error.details[3].suggestion == "did you mean 'colour'?"
    assert (error.code, error.status_code) == ("VALIDATION_ERROR", 422)
    assert "secret" not in repr(error)
    assert "\x1b" not in str(error)
    assert len(str(error)) < 300


def test_a_form_has_its_own_message_and_id():
    validation = {"type": "email", "message": "Try again"}
    error = catch_error(validate_field, "a", type="text", minLength=2, validation=validation)
    assert [item.message for item in error.details] == ["Try again"]
    error = catch_error(amtp.validate_form, make_form(), {"formId": "f", "values": {}})
    assert [item.field for item in error.details] == ["formId"]


def test_undeclared_names_are_reported_up_to_a_limit():
    values = dict.fromkeys(map(str, range(10_000)), 1)
    assert len(catch_error(amtp.validate_parameters, make_action(), values).details) == 100


def get_form_messages(value, **declared):
    form = make_form({"name": "a", **declared})
    try:
        amtp.validate_form(form, {"formId": "F", "values": {"a": value}})
    except amtp.AMTPError as error:
        return [detail.message for detail in error.details]
    return []


@pytest.mark.parametrize(
    ("value", "declared", "messages"),
    [
        ("a@b.c".rjust(254, "a"), {"type": "email"}, []),
        ("a@b.c".rjust(255, "a"), {"type": "email"}, ["expected an email address"]),
        ("2030-01-01T00:00", {"type": "date"}, ["expected a date as YYYY-MM-DD"]),
        ("true", {"type": "text"}, []),
        ("a", {"type": "select"}, ["expected one of the enabled options"]),
        ([], {"type": "select", "required": True, "multiple": True}, ["is required"]),
        (["a"], {"type": "select", "required": True, "multiple": True, "options": OPTIONS}, []),
        ([], {"type": "text", "required": True}, ["expected a string"]),
    ],
)
def test_the_faults_of_a_form_value(value, declared, messages):
    assert get_form_messages(value, **declared) == messages


def test_parameters_come_as_an_object_and_a_near_name_is_suggested():
    declared = make_action(parameters=[{"name": "colour", "type": "string"}])
    error = catch_error(amtp.validate_parameters, declared, ["colour"])
    assert error.message == "expected an object, got an array"
    similar, unrelated = catch_error(
        amtp.validate_parameters, declared, {"color": "", "zzz": ""}
    ).details
    assert "'colour'" in similar.suggestion
    assert unrelated.suggestion is None
