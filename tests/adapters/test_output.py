"""Command output, which an agent resends as it grows, and truncates when it is long."""

import pytest

from agentproto.adapters.command_output import OutputDeduplicator, detect_truncation


def make_numbered_lines(start, stop):
    return "".join(f"{n}\n" for n in range(start, stop))


@pytest.mark.parametrize(
    ("snapshots", "expected"),
    [
        (["a", "ab", "ab", "a", "", "abc"], "abc"),
        (["y\n" * 40_000, "y\n" * 50_000], "y\n" * 50_000),
        (["1\n2\n3\n", "2\n3\n4\n", "4\n5\n"], "1\n2\n3\n4\n5\n"),
        (
            [
                make_numbered_lines(0, 900),
                "...\n" + make_numbered_lines(500, 1500),
                "Cut\n" + make_numbered_lines(9, 1600),
            ],
            make_numbered_lines(0, 1600),
        ),
        (["bad\n", "Exit code 3\nbad\nend"], "bad\nExit code 3\nend"),
        (["10%", "20%", "20%", "20%\nDone"], "10%\n20%\nDone"),
        (["a\n", "b\n", "a\nb\nc\n"], "a\nb\nc\n"),
    ],
    ids=["grows", "repeats", "short window", "long window", "notice", "replaced", "pieces"],
)
def test_each_part_is_sent_once(snapshots, expected):
    assert "".join(map(OutputDeduplicator().extract_delta, snapshots)) == expected


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("a\n... 12 lines omitted ...\nz", "The agent cut this output."),
        ("a…12 tokens truncated…z", "The agent cut this output."),
        ("3 tables truncated, 2 omitted\n", None),
    ],
)
def test_only_a_marker_shows_truncation(output, expected):
    assert detect_truncation(output) == expected
