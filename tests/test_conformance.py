"""The cases recorded from the V6 reference."""

import json

import pytest

import agentproto as ap

from .support import format_case_id, get_codes_and_paths, load_cases

CASES = load_cases("v6/*.jsonl*")
KINDS_WITH_JSON_LIMITS = (
    "agent_json_value",
    "agent_session_configuration",
    "agent_session_open_input",
)


def matches_recorded_issue(issues, case):
    """Return whether one of `issues`, as (code, path) pairs, matches a recorded issue of `case`.

    If the reference reports one issue for a whole value, any issue at or below its path matches.
    """
    for issue in case["issues"]:
        code = issue["code"]
        path = tuple(issue["path"])
        exceeds_json_limits = case.get("kind") in KINDS_WITH_JSON_LIMITS and (code, path) == (
            "custom",
            (),
        )
        if code == "invalid_union" or exceeds_json_limits:
            if any(issue_path[: len(path)] == path for _, issue_path in issues):
                return True
        elif (code, path) in issues:
            return True
    return False


@pytest.mark.parametrize("case", [case for case in CASES if "kind" in case], ids=format_case_id)
def test_value(case):
    result = getattr(ap, f"safe_parse_{case['kind']}")(case["input"])
    assert result.success == case["ok"]
    parse = getattr(ap, f"parse_{case['kind']}")
    if result.success:
        assert ap.to_json(result.data) == case["canonical"]
        assert ap.to_dict(result.data) == json.loads(case["canonical"])
        assert parse(json.loads(case["canonical"])) == parse(result.data) == result.data
    else:
        assert matches_recorded_issue(get_codes_and_paths(result), case)
        assert len(set(result.issues)) == len(result.issues)
        with pytest.raises(ap.AgentProtocolValidationError) as caught:
            parse(case["input"])
        assert caught.value.issues == result.issues


@pytest.mark.parametrize("case", [case for case in CASES if "function" in case], ids=format_case_id)
def test_function(case):
    function = getattr(ap, case["function"])
    if "issues" in case:
        with pytest.raises(ap.AgentProtocolValidationError) as caught:
            function(*case["args"])
        assert matches_recorded_issue(get_codes_and_paths(caught.value), case)
    elif case["function"].startswith("compare"):
        assert function(*case["args"]) == (case["returns"] > 0) - (case["returns"] < 0)
    else:
        assert ap.to_dict(function(*case["args"])) == case["returns"]
