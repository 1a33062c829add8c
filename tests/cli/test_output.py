"""Output is written completely, or the exit status reports the failure."""

import errno
import io
import json
import os
import signal
import subprocess
import sys

import pytest

from agentproto import __version__
from agentproto.json_schema import AGENT_TURN_RUN_INPUT_JSON_SCHEMA

from ..support import EXAMPLES, ROOT, run_python
from .support import TURN, format_jsonl, linux_only, posix_only, start_cli


def run_shell(line, unbuffered=""):
    script = f'agentproto() {{ "$0" -B -m agentproto "$@"; }}; {line}'
    env = os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": unbuffered}
    command = ["sh", "-c", script, sys.executable]
    return subprocess.run(command, cwd=EXAMPLES, env=env, capture_output=True)


def assert_write_error(result):
    assert result.returncode == 2
    [line] = result.stderr.decode().splitlines()
    assert line.startswith("agentproto: cannot write the output: ")


@linux_only
@pytest.mark.parametrize(
    ("command", "unbuffered"),
    [("--help", "1"), ("--version", ""), ("show session.jsonl", ""), ("convert turn.sse", "1")],
)
def test_a_full_disk(command, unbuffered):
    assert_write_error(run_shell(f"agentproto {command} >/dev/full", unbuffered))


def test_a_closed_output(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", None)
    message = "agentproto: cannot write the output: standard output is closed\n"
    assert cli("--help").err == message


@linux_only
@pytest.mark.parametrize("buffering", [0, -1])
def test_output_that_cannot_be_written_is_not_tried_again(cli, monkeypatch, buffering):
    with io.TextIOWrapper(open("/dev/full", "wb", buffering)) as full:
        monkeypatch.setattr(sys, "stdout", full)
        result = cli("schema")
        assert sys.stdout is full
    message = f"agentproto: cannot write the output: {os.strerror(errno.ENOSPC)}\n"
    assert (result.status, result.err) == (2, message)


@posix_only
def test_unbuffered_output_that_falls_short_is_not_lost_silently(cli, monkeypatch):
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)  # A full pipe then takes only part of a write.
    with open(read_fd, "rb"), io.TextIOWrapper(open(write_fd, "wb", 0)) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert cli("convert", "# T\n" + "text\n\n" * 3000, "a.md").status == 2


def test_output_is_utf_8_whatever_the_locale(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert cli("show", "# Café", "a.md").status == 0
    assert sys.stdout.buffer.getvalue().decode().split() == ["Café"]


def test_a_fault_is_told_after_the_output_before_it(cli, monkeypatch):
    combined_output = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(combined_output))
    monkeypatch.setattr(sys, "stderr", io.TextIOWrapper(combined_output))
    cli("show", format_jsonl([*TURN[:2], "junk", TURN[2]]))
    starts = [line.split()[0] for line in combined_output.getvalue().decode().splitlines()]
    assert starts == ["turn", "assistant", "log.jsonl:3:", "completed"]


def test_data_on_a_terminal_is_inert(cli, terminal_cli):
    assert "\x9b" in cli("convert", "# a\x9b2J", "a.md").out
    assert '  "title": "a\\x9b2J",' in terminal_cli("convert a.md").lines


@pytest.mark.parametrize(
    ("name", "function_name"), [("a.md", "pages.read_page"), ("a.sse", "sse_files.decode_json")]
)
def test_running_out_of_memory_is_one_line(cli, monkeypatch, name, function_name):
    monkeypatch.setattr(f"agentproto.cli.{function_name}", lambda *_: bytes(sys.maxsize // 2))
    result = cli("check", 'data: {"type": "ping"}\n\n', name)
    assert (result.status, result.out, result.err) == (2, "", "agentproto: out of memory\n")


@posix_only
def test_a_write_that_falls_short(tmp_path):
    assert_write_error(run_shell(f"ulimit -f 8; agentproto schema event >{tmp_path}/out"))


@linux_only
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "full"])
def test_a_fault_that_cannot_be_told_is_not_mixed_into_the_output(cli, monkeypatch, is_closed):
    with open("/dev/full", "w") as full:
        monkeypatch.setattr(sys, "stderr", None if is_closed else full)
        assert cli("check", format_jsonl(TURN)).status == 0
        result = cli("show", "junk\n")
    assert (result.status, result.out) == (2, "")


def test_a_wrong_argument_is_one_inert_line(cli):
    result = cli("show a \x1b[2J")
    assert result.status == 2
    assert result.err == "agentproto: unrecognized arguments: \\x1b[2J; see agentproto --help\n"


def test_schema(cli):
    assert len(cli("schema").lines) == 10
    assert json.loads(cli("schema turn-run-input").out) == AGENT_TURN_RUN_INPUT_JSON_SCHEMA.schema
    assert cli("schema agent-protocol.AgentEvent").out == cli("schema event").out != ""
    rejected = cli("schema evnt")
    assert rejected.status == 2 and "(did you mean 'event'?); choose from " in rejected.err


def test_help_names_each_command_and_the_version(cli, capsys):
    for option, expected_words in [
        ("--help", "check show convert schema vendor"),
        ("--version", __version__),
    ]:
        with pytest.raises(SystemExit, match="0"):
            cli(option)
        assert set(expected_words.split()) <= set(capsys.readouterr().out.split())


def test_as_a_module():
    assert (
        "no faults" in run_python("-m", "agentproto", "check", "-", input=format_jsonl(TURN)).stdout
    )


@posix_only
def test_a_closed_pipe_ends_quietly():
    with start_cli("check", "-") as process:
        process.stdout.close()
        process.stdin.write(b"x\n" * 100)
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@posix_only
def test_ctrl_c_ends_quietly():
    with start_cli(
        "check", "-", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        process.stdin.write(format_jsonl([TURN[0], "x"]).encode())
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


@pytest.mark.parametrize("command", ["--help", "check --help"])
def test_help_is_wrapped_to_the_terminal(cli, capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    with pytest.raises(SystemExit):
        cli(command)
    assert max(map(len, capsys.readouterr().out.splitlines())) > 100


@pytest.mark.parametrize("error_number", [errno.EPIPE, errno.EINVAL], ids=["POSIX", "Windows"])
@pytest.mark.parametrize("command", ["check", "show", "convert"])
def test_write_to_a_closed_pipe_ends_quietly(cli, monkeypatch, tmp_path, command, error_number):
    class ClosedPipe(io.FileIO):
        has_failed = False

        def write(self, data):
            if self.has_failed:
                return super().write(data)
            self.has_failed = True
            raise OSError(error_number, os.strerror(error_number))

    with io.TextIOWrapper(io.BufferedWriter(ClosedPipe(tmp_path / "stdout", "w"))) as stdout:
        monkeypatch.setattr(sys, "stdout", stdout)
        result = cli(command, (EXAMPLES / "turn.sse").read_bytes(), "a.sse")
    assert result.status == 141
    assert "agentproto:" not in result.err
