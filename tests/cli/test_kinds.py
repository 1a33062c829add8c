"""How a file's format is detected, and what each command does with each format."""

import gzip
import json
import sys
from compression import zstd

import pytest

from agentproto import amtp, to_json
from agentproto.cli import format_detection

from ..support import EXAMPLES, FIXTURES, make_event, run_python
from .support import TURN, format_jsonl

PAGE = (EXAMPLES / "page.md").read_bytes()
STREAM = (EXAMPLES / "turn.sse").read_bytes()
DOCUMENT = to_json(amtp.read_page(PAGE, "/").document).encode()
SAMPLES = {
    "event": (EXAMPLES / "session.jsonl").read_bytes(),
    "claude-code": (FIXTURES / "agents/claude-code.jsonl").read_bytes(),
    "invoke-stream": STREAM,
    "amtp-page": PAGE,
    "amtp-document": DOCUMENT,
}
ENCODINGS = {
    "plain": bytes,
    "windows": lambda data: b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n"),
    "gzip": gzip.compress,
    "zstd": zstd.compress,
}


def get_checked_unit(cli, content, name="-"):
    """Return the unit in the summary of `check`, which shows the detected format."""
    return cli("check", content, name).lines[-1].split()[1].removesuffix("s")


@pytest.mark.parametrize("file_format", SAMPLES)
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_content_alone_tells_every_command_the_format(cli, file_format, encoding):
    content = ENCODINGS[encoding](SAMPLES[file_format])
    for command in ("check", "show", "convert"):
        if (command, file_format) != ("check", "claude-code"):
            detected, explicit = (
                cli(command_line, content, "-")
                for command_line in (command, f"{command} --as {file_format}")
            )
            assert (detected.status, detected.err, len(detected.out)) == (
                explicit.status,
                explicit.err,
                len(explicit.out),
            )
            assert detected.status == (2 if (command, file_format) == ("convert", "event") else 0)


@pytest.mark.parametrize(
    ("name", "expected_unit"),
    [
        ("a.sse", "stream"),
        ("A.SSE.GZ", "stream"),
        ("a.b.md.zst", "page"),
        ("a.markdown", "page"),
        ("a.md.jsonl", "event"),
        ("md", "event"),
    ],
)
def test_a_name_outranks_the_content(cli, name, expected_unit):
    assert get_checked_unit(cli, format_jsonl(TURN), name) == expected_unit


@pytest.mark.parametrize(
    ("content", "expected_unit"),
    [
        (STREAM.replace(b"\n", b"\r"), "stream"),
        (b'\xef\xbb\xbfdata:{"type":"ping"}\n\n', "stream"),
        (b"HTTP/1.1 200 OK\r\n\r\n" + STREAM, "stream"),
        (format_jsonl(["data: loading", "# Run 3", *TURN]), "event"),
        (format_jsonl(["# Run 3", *TURN]), "event"),
        (format_jsonl(["junk", "# Run 3"]), "event"),
        (b"\xef\xbb\xbf# Shop\n\n[1]\n{}\n", "page"),
        (json.dumps(json.loads(DOCUMENT), indent=2), "value"),
    ],
    ids=range(8),
)
def test_the_first_record_that_belongs_to_a_format_decides(cli, content, expected_unit):
    assert get_checked_unit(cli, content) == expected_unit


@pytest.mark.parametrize(("preceding_line_count", "expected_unit"), [(2, "stream"), (3, "event")])
def test_only_so_many_lines_are_looked_at(cli, monkeypatch, preceding_line_count, expected_unit):
    monkeypatch.setattr(format_detection, "_MAX_DETECTION_RECORDS", 3)
    assert get_checked_unit(cli, ":\n" * preceding_line_count + "data: {}\n\n") == expected_unit


@pytest.mark.parametrize(("preceding_chunk_count", "expected_unit"), [(2, "stream"), (3, "event")])
def test_only_so_many_bytes_are_looked_at(cli, monkeypatch, preceding_chunk_count, expected_unit):
    monkeypatch.setattr("agentproto.cli.input_files.MAX_CHARACTERS", 2 * 2**16)
    comment_chunk = ":" * (2**16 - 1) + "\n"
    content = comment_chunk * preceding_chunk_count + "data: {}\n\n"
    assert get_checked_unit(cli, content) == expected_unit


@pytest.mark.parametrize("key", ["protocolVersion", "occurredAt", "turnId"])
def test_a_broken_event_is_still_v6(cli, key):
    result = cli("convert", format_jsonl([{key: make_event()[key], "type": "turn.started"}]), "-")
    assert result.err == "agentproto: <stdin> already contains V6 events\n"


@pytest.mark.parametrize("command", ["show", "convert"])
def test_values_can_only_be_checked(cli, command):
    result = cli(f"{command} --as request", "{}")
    assert (result.status, result.err) == (2, "agentproto: only check takes --as request\n")


@pytest.mark.parametrize(
    ("file_format", "valid"),
    [
        ("invoke-event", {"type": "ping"}),
        ("content-block", {"type": "text", "text": "a"}),
        ("session-id", "s1"),
        ("json-value", [1, [2]]),
    ],
)
def test_as_names_the_type_of_the_values(cli, file_format, valid):
    result = cli(f"check --as {file_format}", json.dumps(valid))
    assert result.out == "1 value in 1 file: no faults\n"
    assert cli(f"check --as {file_format}", '{"a": 1e999}').status == 1


def test_a_wrong_kind_gets_the_near_miss_and_the_choices(cli):
    result = cli("check --as codx", "")
    assert result.status == 2 and "no such kind (did you mean 'codex'?); choose from" in result.err
    assert "turn-run-input" in result.err and "-for" not in result.err


def test_a_module_that_cannot_be_loaded_is_named_in_a_line(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "agentproto.amtp", None)
    monkeypatch.setattr(
        "agentproto.cli.dispatch.detect_format", lambda *_: __import__("agentproto.amtp")
    )
    result = cli("check", "")
    [line] = result.err.splitlines()
    assert result.status == 2 and "agentproto.amtp" in line


@pytest.mark.parametrize(
    ("sample", "unused_modules"),
    [("session.jsonl", "adapters amtp invoke"), ("page.md", "events"), ("turn.sse", "events amtp")],
)
def test_a_format_loads_only_what_it_needs(sample, unused_modules):
    script = f"""
import sys
from agentproto.cli import main
assert main(["show", {str(EXAMPLES / sample)!r}]) == 0
loaded_modules = [name for name in {unused_modules.split()} if "agentproto." + name in sys.modules]
sys.exit(" ".join(loaded_modules) or None)
"""
    assert run_python("-c", script).stderr == ""


@pytest.mark.parametrize(("arguments", "is_configured"), [("", True), ("sys.argv[1:]", False)])
def test_only_the_entry_point_configures_the_garbage_collector(arguments, is_configured):
    script = f"""
import atexit, gc, sys
from agentproto.cli import main
default_threshold = gc.get_threshold()
atexit.register(lambda: print(gc.get_threshold() > default_threshold, gc.get_freeze_count() > 0))
main({arguments})
"""
    result = run_python("-c", script, "check", EXAMPLES / "session.jsonl")
    assert result.stdout.splitlines()[-1] == f"{is_configured} {is_configured}"


def test_check_imports_no_slow_module_that_it_does_not_use():
    script = f"""
import sys
from agentproto.cli import main
assert main(["check", {str(EXAMPLES / "session.jsonl")!r}]) == 0
print(*sys.modules)
"""
    loaded_modules = run_python("-S", "-c", script).stdout.split()
    assert {"inspect", "shutil", "agentproto.streams.writer"}.intersection(loaded_modules) == set()
