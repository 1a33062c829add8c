"""Decoding and writing JSON text, and the limits on it."""

import pytest

import agentproto as ap
from agentproto.kit import json_decoding
from agentproto.kit.internal import (
    MAX_TEXT_DEPTH,
    check_value_count,
    count_utf8_bytes,
    count_utf16_units,
    decode_json,
    encode_json,
    exceeds_depth,
    has_surrogates,
    join_surrogates,
)

from .helpers import declare_model


def get_error_message(run, *arguments):
    with pytest.raises(ap.AgentProtocolValidationError) as caught:
        run(*arguments)
    return str(caught.value).removeprefix("$: ")


def test_a_key_that_is_dropped_may_nest_as_deep_as_any_text():
    lenient = declare_model("M", {"unknown_keys": "drop"})
    inner = "[" * (MAX_TEXT_DEPTH - 1) + "]" * (MAX_TEXT_DEPTH - 1)
    assert ap.parse_json(lenient, f'{{"x":{inner},"y":[]}}') == lenient()
    assert get_error_message(ap.parse_json, lenient, f'{{"x":[{inner}]}}').startswith(
        "nested more than"
    )
    assert get_error_message(decode_json, "[" * (MAX_TEXT_DEPTH + 1)).startswith("nested more than")


@pytest.mark.parametrize(
    ("text", "levels"),
    [
        ("[[1],[2],{}]", 2),
        ('["[[[", "", "]]]", [{}]]', 3),
        (r'["\"[[[", "\\", [[]], "é\ud800"]', 3),
        ("[[[", 3),
    ],
)
def test_only_brackets_outside_strings_nest(text, levels):
    assert exceeds_depth(text, levels - 1) and not exceeds_depth(text, levels)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 2", "the text ends early: Expecting ',' delimiter at line 1, column 6"),
        ('["a', "the text ends early: Unterminated string starting at line 1, column 2"),
        ("[1 2]", "Expecting ',' delimiter at line 1, column 4"),
    ],
)
def test_a_text_that_is_cut_says_so(text, cause):
    assert get_error_message(decode_json, text) == f"not JSON: {cause} [invalid_json]"


def test_what_is_given_as_text():
    assert decode_json(type("Text", (str,), {})("[1]")) == [1]
    assert get_error_message(decode_json, 1).startswith(
        "expected JSON text as str or bytes, got a number"
    )
    assert decode_json('{"a":1,"a":2}', list) == [("a", 1), ("a", 2)]
    assert decode_json(f" {10**308}") == 10**308


def test_the_limits_on_a_long_text(monkeypatch):
    monkeypatch.setattr(json_decoding, "LONG_TEXT_LENGTH", 600)
    monkeypatch.setattr(json_decoding, "MAX_CHARACTERS", 1000)
    for max_length_text in (" " * 999 + "1", b" " * 999 + b"1"):
        assert decode_json(max_length_text) == 1
        assert "at most 1000 characters" in get_error_message(
            decode_json, max_length_text + max_length_text[-1:]
        )
    assert "at most 1000 characters" in get_error_message(
        decode_json, ('"' + "é" * 500 + '"').encode()
    )
    assert "at most 9 values" in get_error_message(decode_json, f"[{'0,' * 400}0]", None, lambda: 9)


@pytest.mark.parametrize("piece", [1000, 7, 4])
@pytest.mark.parametrize(
    "text", ['[1,"a,b,,,,,[{",[],{ },"\\",,,",[2]]', '{"a":[""],"b":[1,2,3,4]}']
)
def test_values_are_counted_outside_strings_exactly(text, piece, monkeypatch):
    monkeypatch.setattr(json_decoding, "LONG_TEXT_LENGTH", piece)
    check_value_count(text, 7)
    assert (
        get_error_message(check_value_count, text, 6) == "expected at most 6 values in all [custom]"
    )
    assert "values" in get_error_message(check_value_count, f"[{text},{'0,' * 50}0]", 20)


def test_a_size_limit_bounds_the_values_in_a_text_unless_keys_may_be_dropped():
    def message(kind):
        return get_error_message(ap.parse_json, kind, f'{{"x":[{"0," * 200}0]{" " * 2**20}}}')

    small, smaller = (declare_model("M", {"max_bytes": size}, a=int) for size in (100, 50))
    assert message(small).startswith("expected at most 100 values")
    assert message(small | smaller).startswith("expected at most 100 values")
    for kind in (
        small | None,
        declare_model(a=int),
        declare_model("M", {"max_bytes": 100, "unknown_keys": "drop"}, a=int),
    ):
        assert message(kind).startswith("a: missing")


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (-0.0, "0"),
        (100.0, "100"),
        (-1.5e20, "-150000000000000000000"),
        (1e21, "1e+21"),
        (-1.5e-6, "-0.0000015"),
        (1e-7, "1e-7"),
        (10**25, str(10**25)),
    ],
)
def test_numbers_are_written_as_javascript_writes_them(number, text):
    assert encode_json(number) == text
    assert encode_json([number, "1.0]", 2.0]) == f'[{text},"1.0]",2]'


@pytest.mark.parametrize(
    ("text", "joined", "units", "size"),
    [
        ("a", "a", 1, 1),
        ("é🎉", "é🎉", 3, 6),
        ("\ud83c" + "\udf89", "🎉", 2, 4),
        ("\ud83c", "\ud83c", 1, 6),
    ],
    ids=ascii,
)
def test_strings_are_utf_16(text, joined, units, size):
    assert (join_surrogates(text), count_utf16_units(text), count_utf8_bytes(text)) == (
        joined,
        units,
        size,
    )
    assert has_surrogates(text) == ("\ud83c" in text)


def test_values_are_counted_only_in_a_text_past_the_size_for_that(monkeypatch):
    monkeypatch.setattr(json_decoding, "LONG_TEXT_LENGTH", 600)
    assert decode_json("[1,2,3,4]".ljust(600), None, lambda: 1) == [1, 2, 3, 4]
    assert exceeds_depth("{{{", 2)
