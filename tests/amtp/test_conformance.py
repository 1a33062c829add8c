import pytest

from agentproto import amtp, parse, to_dict, to_json

from ..support import format_case_id, load_cases
from .support import catch_error, get_lossless_fields


def parametrize_cases(name):
    return pytest.mark.parametrize("case", load_cases(f"amtp/{name}.jsonl"), ids=format_case_id)


def select_expected_keys(actual, expected):
    """Return `actual` without the keys that `expected` does not mention."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {
            key: select_expected_keys(actual[key], expected[key])
            for key in expected
            if key in actual
        }
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(select_expected_keys, actual, expected, strict=False))
    return actual


@parametrize_cases("documents")
def test_documents(case):
    document = amtp.read_page(case["markdown"], case["path"]).document
    assert to_json(select_expected_keys(to_dict(document), case["expect"])) == to_json(
        case["expect"]
    )
    assert (document.path, document.version) == (case["path"], "1.0")
    assert get_lossless_fields(
        amtp.read_page(amtp.write_page(document), "/").document
    ) == get_lossless_fields(document)


@parametrize_cases("documents")
def test_documents_as_windows_saves_them(case):
    unix_text = case["markdown"].replace("\r\n", "\n")
    windows_bytes = ("\n\n" + unix_text.rstrip("\n")).replace("\n", "\r\n").encode("utf-8-sig")
    assert amtp.read_page(windows_bytes, "/").document == amtp.read_page(unix_text, "/").document


@parametrize_cases("ql")
def test_queries(case):
    arguments = case["document"], case["query"], case["variables"]
    if case["ok"]:
        assert amtp.run_query(*arguments) == case["data"]
        assert to_dict(parse(amtp.AMTPQLResult, case["data"])) == case["data"]
    else:
        assert catch_error(amtp.run_query, *arguments).status_code == 400


@parametrize_cases("permissions")
def test_permissions(case):
    arguments = case["document"], case["action"], case["session"]
    if case["allowed"]:
        assert isinstance(amtp.authorize(*arguments), amtp.Policy | None)
    else:
        assert catch_error(amtp.authorize, *arguments).status_code in (401, 403)


@parametrize_cases("webhooks")
def test_webhooks(case):
    timestamp = int(case["timestamp"])
    body = case["body"].encode()
    assert amtp.sign_webhook(case["secret"], timestamp, body) == case["signature"]
