import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentproto import amtp
from agentproto._shared.patterns.matcher import PatternBudget
from agentproto._shared.patterns.syntax import PatternError

from .support import catch_error, make_action


def matches(pattern, text, full_match=True):
    return PatternBudget().matches(pattern, text, full_match=full_match)


@pytest.mark.parametrize(
    ("pattern", "matching_text", "nonmatching_text"),
    [
        (r"\d{5}(-\d{4})?", "12345-6789", "１２３４５"),
        (r"(?=.*\d)(?=.*[a-z])(?=.*[^\w\s]).{8,}", "pass-word1", "password1"),
        (r"^(?!.*(.)\1\1).+$", "aabb", "abbb"),
        (r"\d{4}(?<s>[-/])\d\d\k<s>\d\d", "2024/01/02", "2024/01-02"),
        (r"[a-z0-9]+(?:-[a-z0-9]+)*", "a-long-slug-" * 100 + "x", "a--b"),
        (r"[\w.%+-]+@([\w-]+\.)+[A-Za-z]{2,}", "first.last@mail.example.org", "a@b"),
        (r"[\w-.]+", "a-b.c", "a,b"),
        (r"((25[0-5]|(2[0-4]|1\d|[1-9]|)\d)\.?\b){4}", "192.168.0.255", "192.168.0.256"),
        (r"[\p{L}\p{M} '\-]+", "Zoë O'Neil-東", "R2"),
        (r"([A-Za-z]+ ?)*", "a name of many many many words", "ab1"),
        (r"[a-z.]+(?<!\.)", "a.b", "a."),
        (r"\x41\u0042\u{1F389}[^]a{,}", "AB🎉\na{,}", "AB"),
        (r"a$", "a", "a\n"),
        (r"(?!.*\ud83d\ude00).*", "🎉", "a😀"),
        (r"[\ud83d\ude00-\ud83d\ude4f]", "😎", "🎉"),
        (r".*(?<=\1(.))", "abb", "aab"),
        (r"(?:(a)|b)+\1", "ab", "aba"),
        (r"(?:(?<y>\d\d)-|/(?<y>\d))\k<y>", "/11", "12-2"),
        (r"(?<a>a)|((?<a>b)|(?<a>c))\k<a>", "bb", "c"),
        pytest.param(r"^[^<>]*$", "a" * 2**20, "a" * 1000 + "<", id="long"),
    ],
)
def test_patterns_of_real_forms(pattern, matching_text, nonmatching_text):
    assert matches(pattern, matching_text)
    assert not matches(pattern, nonmatching_text)


@pytest.mark.parametrize(
    ("pattern", "length"),
    [
        ("(a+)+b", 50),
        ("(a|a)*b", 50),
        (".*.*.*.*.*.*.*.*b", 200),
        ("a*b", 100_000),
        ("a?" * 40 + "a" * 40 + "b", 40),
        (r"(a*)*\1b", 50),
        ("((){999999999}){999999999}", 0),
        ("(?<=(?<=(?<=b)a*)a*)", 1000),
    ],
)
def test_a_slow_pattern_is_refused(pattern, length):
    with pytest.raises(PatternError, match="too long"):
        matches(pattern, "a" * length, full_match=False)


@pytest.mark.parametrize(
    "pattern",
    ["(", ")", "[a", "*", "a**", "^*", "a{2,1}", "[b-a]", "\\", r"\A", r"\2", "(?i)a", r"\p{Han}"],
)
def test_a_pattern_that_does_not_compile(pattern):
    with pytest.raises(PatternError, match="does not compile"):
        matches(pattern, "a")


@pytest.mark.parametrize("pattern", [r"[\w--\d]", "[a-z&&[^x]]", r"\01", "(?<a>.)(?<a>.)"])
def test_a_pattern_that_javascript_reads_in_two_ways_does_not_compile(pattern):
    with pytest.raises(PatternError, match="does not compile"):
        matches(pattern, "a")


@pytest.mark.parametrize(
    "pattern",
    ["(?<a>(?<a>.))", "(?<a>.)(?:b|(?<a>.))", "(?:(?<a>.)|b)(?<a>.)", "(?<a>b|(?<a>.))"],
)
def test_groups_that_may_both_match_share_no_name(pattern):
    with pytest.raises(PatternError, match="a repeated group name"):
        matches(pattern, "a")


@pytest.mark.parametrize("pattern", ["(?i:a)", "(?-i:a)", "b(?ms-i:a)"])
def test_flags_on_a_group_are_refused_as_unsupported(pattern):
    with pytest.raises(PatternError, match=r"^sets flags on a group"):
        matches(pattern, "a")


def test_half_a_surrogate_pair_gives_no_verdict_on_a_whole_one():
    assert matches(r"[^\ud800-\udfff]*", "plain")
    with pytest.raises(PatternError, match="half"):
        matches(r"[^\ud800-\udfff]*", "😀")


def test_a_lookbehind_costs_no_more_than_it_reads():
    assert matches(r"(?<!\s)$", "a" * 10_000, full_match=False)


def test_limits_on_a_pattern():
    with pytest.raises(PatternError, match="longer"):
        matches("a" * (amtp.MAX_PATTERN_LENGTH + 1), "a")
    with pytest.raises(PatternError, match="nests"):
        matches("(" * 5000, "a")


def test_reading_a_pattern_is_charged_once():
    budget = PatternBudget()
    step_counts = []
    for _ in range(2):
        before = budget.remaining_steps
        budget.matches("a" * 100, "", full_match=True)
        step_counts.append(before - budget.remaining_steps)
    assert step_counts[0] - step_counts[1] == 200


def test_slow_patterns_share_one_budget_and_spare_a_neighbour():
    slow = [{"name": str(n), "type": "string", "pattern": "(a+)+b"} for n in range(2000)]
    declared = [slow[0], {"name": "fine", "type": "string", "pattern": "a+"}, *slow[1:]]
    values = {item["name"]: "a" * 50 for item in declared}
    details = catch_error(
        amtp.validate_parameters, make_action(parameters=declared), values
    ).details
    assert [item.field for item in details] == [item["name"] for item in slow]


atoms = st.sampled_from(["a", "b", ".", "[ab]", "[^a]", r"\w", r"\S", "()"])
quantifiers = st.sampled_from(["", "", "*", "+", "?", "{2}", "{1,2}", "*?", "{2,}?"])
patterns = st.recursive(
    st.builds(str.__add__, atoms, quantifiers) | st.sampled_from(["^", "$", r"\b", "(?<!a)"]),
    lambda inner: (
        st.builds(str.__add__, inner, inner)
        | st.builds("({}|{}){}".format, inner, inner, quantifiers)
        | st.builds("(?{}{})".format, st.sampled_from("=!:"), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=400)
@given(patterns, st.text("ab ", max_size=4))
def test_agrees_with_re(pattern, text):
    assert matches(pattern, text) == bool(re.fullmatch(pattern, text))
    assert matches(pattern, text, full_match=False) == bool(re.search(pattern, text))


def test_a_lookahead_keeps_its_groups():
    assert matches(r"(?=(a+))\1b", "aab")


@pytest.mark.parametrize("surrogate", [r"\ud800", r"\udfff"])
def test_the_first_and_last_surrogates_are_halves(surrogate):
    with pytest.raises(PatternError, match="half"):
        matches(surrogate, "😀")


def test_a_backreference_costs_the_length_of_its_text():
    def count_steps(pattern):
        budget = PatternBudget()
        assert budget.matches(pattern, "b" * 3200 + "a" * 3200, full_match=True)
        return amtp.MAX_PATTERN_STEPS - budget.remaining_steps

    assert count_steps(r"b*(a{1600})\1") == pytest.approx(count_steps("b*(a{1600})a*"), abs=25)
