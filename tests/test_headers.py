from http.client import parse_headers
from io import BytesIO

import pytest

from agentproto import AgentProtocolValidationError
from agentproto._shared.http_headers import fold_headers


def test_names_lose_their_case_and_values_their_padding():
    assert fold_headers({"X-App": " \tone two\t "}) == {"x-app": "one two"}


def test_a_line_break_is_not_padding():
    assert fold_headers({"a": "b\r\n"}) == {"a": "b\r\n"}


@pytest.mark.parametrize(
    "headers",
    [
        [("Accept", "a"), ("ACCEPT", "b")],
        {"Accept": "a", "accept": "b"},
        parse_headers(BytesIO(b"Accept: a\r\nAccept: b\r\n\r\n")),
    ],
    ids=["pairs", "mapping", "HTTPMessage"],
)
def test_a_repeated_header_keeps_every_value(headers):
    assert fold_headers(headers) == {"accept": "a, b"}


@pytest.mark.parametrize("headers", [{b"a": "secret"}, {"a": b"secret"}, {"a": None}])
def test_only_text_is_taken(headers):
    with pytest.raises(AgentProtocolValidationError, match="as str") as caught:
        fold_headers(headers)
    assert "secret" not in str(caught.value)
