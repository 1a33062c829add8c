"""No corruption of a file makes a command raise, print a control character or write invalid V6."""

import random

import pytest

from ..support import EXAMPLES, FIXTURES

SAMPLES = [*sorted((FIXTURES / "agents").glob("*.jsonl")), *sorted(EXAMPLES.iterdir())]
INSERTS = [
    b"\n",
    b"\0",
    b"\xff",
    b'"',
    b"{",
    b"[",
    b"\\u001b",
    b"\\ud83c",
    b"\\r",
    b"\\n",
    b"9" * 20,
]
ROUND_COUNT = 10


def corrupt_data(data, rng):
    for _ in range(rng.randint(1, 6)):
        offset = rng.randrange(len(data))
        data = data[:offset] + rng.choice(INSERTS) + data[offset + rng.choice([0, 0, 0, 1, 300]) :]
    return data[: rng.randrange(2 * len(data))]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_damaged_file(cli, sample):
    rng = random.Random(sample.name)
    for _ in range(ROUND_COUNT):
        content = corrupt_data(sample.read_bytes(), rng)
        for command in ("check", "show"):
            result = cli(command, content, sample.name)
            assert result.status in (0, 1)
            assert not set(result.out + result.err) & set("\0\x1b\r")
        converted = cli("convert", content, sample.name)
        if sample.suffix in (".jsonl", ".sse"):
            assert cli("check", converted.out, "converted.jsonl").status == 0
