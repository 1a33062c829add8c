"""Files as they are found: compressed, padded by a crash, or far too large."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tracemalloc
import zipfile
from compression import zstd
from types import SimpleNamespace

import pytest

from agentproto.cli import input_files, records
from agentproto.kit.internal import MAX_TEXT_DEPTH

from ..support import make_delta_event
from .support import TURN, format_jsonl, linux_only, start_cli

LOG = format_jsonl(TURN).encode()


def compress_zip(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as files:
        files.writestr("log.jsonl", data)
    return archive.getvalue()


def compress_zstd(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: True})


COMPRESSIONS = {"gzip": gzip.compress, "zstd": compress_zstd}
SKIPPED_FRAME = b"\x50\x2a\x4d\x18\1\0\0\0?"


@pytest.mark.parametrize(
    ("name", "before"), [("gzip", b""), ("zstd", b""), ("zstd", SKIPPED_FRAME)]
)
def test_a_compressed_file_is_read_whatever_its_name(cli, name, before):
    compress = COMPRESSIONS[name]
    two_frames = before + compress(LOG[:50]) + compress(LOG[50:])
    assert cli("check", two_frames).out == "3 events in 1 file: no faults\n"


@pytest.mark.parametrize("name", COMPRESSIONS)
@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data[:-3],
        lambda data: data[:-4] + b"1234",
        lambda data: data[:10] + b"\xff" * 99,
    ],
    ids=["cut", "wrong checksum", "garbled"],
)
def test_a_damaged_file_is_shown_as_far_as_it_goes(cli, name, corrupt):
    compress = COMPRESSIONS[name]
    result = cli("show", compress(LOG) + corrupt(compress(LOG)))
    assert (result.status, result.lines[2]) == (2, "completed in 0.0 s")
    cause = f"its {name} data is corrupt or truncated"
    assert result.err == f"agentproto: cannot read log.jsonl: {cause}\n"


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_the_limits_hold_for_what_is_decompressed(cli, monkeypatch, name):
    monkeypatch.setattr(records, "MAX_CHARACTERS", 1000)
    result = cli("check", COMPRESSIONS[name](b"[\n" + b" " * 2**20))
    assert result.lines[0].endswith("1000 bytes; JSON Lines may be of any length [too_big]")


def test_what_was_read_to_tell_the_format_is_let_go(cli):
    log = format_jsonl([make_delta_event("x" * 4000)] * 4000).encode()
    cli("check --no-order", LOG)
    tracemalloc.start()
    status = cli("check --no-order", log).status
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert status == 0 and peak < len(log) / 2


@pytest.mark.parametrize(
    ("name", "compress"), [("bzip2", bz2.compress), ("xz", lzma.compress), ("zip", compress_zip)]
)
def test_other_compressions_are_named(cli, name, compress):
    result = cli("check", compress(LOG))
    assert (result.status, result.out) == (2, "")
    assert f"log.jsonl is compressed with {name};" in result.err


@pytest.mark.parametrize("size", [1, 2, 3, 4096, 9 * 2**20])
@pytest.mark.parametrize("line", [1, 2, 4])
def test_nul_padding_is_one_bad_line(cli, size, line):
    parts = LOG.splitlines(keepends=True)
    parts.insert(line - 1, b"\0" * size + b"\n")
    error_line, summary = cli("check", b"".join(parts)).lines
    assert error_line.startswith(f"log.jsonl:{line}:") and "not UTF-8" not in error_line
    assert summary == "4 events in 1 file: 1 fault"


def test_what_cannot_be_read(cli, monkeypatch):
    assert "cannot read .: " in cli("show .").err
    monkeypatch.setattr(sys, "stdin", None)
    assert cli("check", LOG).status == 0
    assert cli("check -").err == "agentproto: standard input is closed\n"


@linux_only
@pytest.mark.parametrize(
    ("before", "chunk", "after"),
    [(b"[", b"[],", b"0]"), (b'{"a":[', b"[],", b"0]}"), (b'{\n"a":[', b"[],", b"0]}")],
    ids=["array", "line", "indented"],
)
def test_too_many_values_are_refused_before_they_are_decoded(before, chunk, after):
    import resource

    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))

    with start_cli("check", "-", preexec_fn=limit_memory) as process:
        printed = b"".join(process.communicate(before + chunk * 10_000_000 + after))
    assert process.returncode == 1 and b"[too_big]" in printed


@linux_only
def test_an_endless_first_line_is_refused(cli):
    assert cli("check /dev/zero").lines[0].endswith("at most 67108864 bytes [too_big]")


def test_an_event_that_follows_padding_on_its_line_is_kept(cli):
    result = cli("show", b"\0" * 300 + LOG)
    assert result.lines[0] == "turn t1 of session s1, 2026-08-03T09:00:00Z"
    assert result.err.startswith("log.jsonl:1: $: not JSON: the line has NUL bytes")


def test_a_large_indented_object_is_too_big_for_an_event_only(cli):
    request = json.dumps({"message": "x" * 9 * 2**20}, indent=1)
    assert cli("check", request).lines[0].endswith("an event of at most 8388608 bytes [too_big]")
    assert cli("check --as invoke-request", request).out == "1 value in 1 file: no faults\n"


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("MAX_CHARACTERS", format_jsonl(TURN[:1]), "expected a line of at most"),
        ("MAX_CHARACTERS", json.dumps(TURN, indent=1), "JSON Lines may be of any length"),
        ("MAX_CHARACTERS", json.dumps(TURN[0], indent=1), "JSON Lines may be of any length"),
        ("MAX_LINE_LENGTH", json.dumps(TURN[0], indent=1), "expected an event of at most"),
    ],
    ids=["line", "array", "object", "event"],
)
def test_a_size_limit_is_exact(cli, monkeypatch, limit, content, message):
    monkeypatch.setattr(records, limit, len(content))
    assert cli("check --no-order", "\n" + content).status == 0
    monkeypatch.setattr(records, limit, len(content) - 1)
    error_line, _ = cli("check --no-order log.jsonl").lines
    assert error_line.startswith("log.jsonl:2: ") and message in error_line


def test_a_blank_line_past_the_limit_is_refused_too(cli, monkeypatch):
    monkeypatch.setattr(records, "MAX_CHARACTERS", 200)
    assert cli("check", " " * 199 + "\n[\n]").status == 0
    assert "expected a line of at most 200 bytes" in cli("check", " " * 200 + "\n").out


def test_a_single_value_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr(records, "MAX_CHARACTERS", 1)
    monkeypatch.setattr(records, "parse_record", lambda target_type, text, line: text)
    assert (
        records.read_single_record(io.BytesIO(b"123"), int) == b"12"
    )  # Enough for the kit to reject.


def test_too_many_values_in_a_file_that_is_read_whole(cli, monkeypatch):
    monkeypatch.setattr(records, "MAX_VALUES", 5)
    error_line, _ = cli("check", json.dumps(TURN)).lines
    assert error_line.endswith("at most 5 values in all; JSON Lines have no limit [too_big]")


@pytest.mark.parametrize("prefix", ["[", '{"a":', '{\n"a":'], ids=["array", "line", "indented"])
def test_deep_nesting_is_refused_before_it_is_decoded(cli, prefix):
    error_line, _ = cli("check", prefix + "[" * 500_000).lines
    assert "log.jsonl:1: $: nested more than " in error_line


def test_all_output_is_written_before_a_wait_for_input(cli, monkeypatch):
    written = io.BytesIO()
    seen = []

    def read1(size):
        seen.append(written.getvalue())
        return b"" if seen[1:] else LOG

    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read1=read1)))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written))
    assert cli("show -").status == 0 and seen[1].endswith(b"completed in 0.0 s\n")


def test_a_chunk_can_be_read_in_smaller_pieces():
    raw = input_files._ChunkStream(iter([b"abc", b"d"]))
    assert [raw.read(2) for _ in range(4)] == [b"ab", b"c", b"d", b""]


@pytest.mark.parametrize("layout", ["%s", "[%s]"], ids=["line", "array"])
def test_a_record_may_nest_as_deeply_in_an_array_as_on_a_line(cli, layout):
    def make_nested_ping(levels):
        return layout % f'{{"type": "ping", "dropped": {"[" * (levels - 1)}{"]" * (levels - 1)}}}'

    assert cli("check --as invoke-event", make_nested_ping(MAX_TEXT_DEPTH)).status == 0
    assert (
        "nested more than"
        in cli("check --as invoke-event", make_nested_ping(MAX_TEXT_DEPTH + 1)).out
    )
