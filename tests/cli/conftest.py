import io
import sys
from types import SimpleNamespace

import pytest

from agentproto.cli import main


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Return a function that runs `command` on a file `name` with `content`, in a new directory.

    The name `-` is standard input.
    """
    monkeypatch.chdir(tmp_path)

    def run(command, content=None, name="log.jsonl"):
        data = content.encode() if isinstance(content, str) else content
        if name == "-":
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        elif data is not None:
            (tmp_path / name).write_bytes(data)
        status = main([*command.split(), *[name] * (content is not None)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, lines=out.splitlines())

    return run


@pytest.fixture
def terminal_cli(cli, monkeypatch):
    """Return a function like `cli`, for which standard output is a color terminal."""
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")

    def run(*arguments):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        return cli(*arguments)

    return run
