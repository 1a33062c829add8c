"""`vendor` itself. What its copies can do is tested in `tests/test_vendoring.py`."""

import errno
from pathlib import Path

import pytest

from agentproto import __version__

from ..support import ROOT

MANIFEST = "vendor-manifest.json"


def list_files(directory):
    return {
        path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()
    }


@pytest.mark.parametrize(
    ("requested", "copied"),
    [
        ("kit", "kit"),
        ("amtp speedups amtp", "kit, amtp, speedups"),
        ("pydantic", "kit, schemas, pydantic"),
        ("adapters", "kit, v6, streams, adapters"),
        ("cli", "kit, v6, streams, adapters, invoke, amtp, schemas, cli"),
    ],
)
def test_a_part_brings_what_it_needs(cli, tmp_path, requested, copied):
    if "speedups" in requested:
        pytest.importorskip("agentproto.kit.speedups")
    result = cli(f"vendor a/b {requested}")
    files = list_files(tmp_path / "a/b")
    assert result.status == 0 and {"LICENSE", "py.typed", "__init__.py"} <= files
    assert result.out == f"a/b: {copied} of agentproto {__version__}, in {len(files)} files\n"
    assert ("kit/schemas.py" in files) == ("schemas" in copied)
    assert ("events.py" in files) == ("v6" in copied)
    assert (tmp_path / "a/b/LICENSE").read_bytes() == (ROOT / "agentproto/LICENSE").read_bytes()
    assert all(name.endswith(".py") for name in files - {"LICENSE", "py.typed", MANIFEST})


@pytest.mark.parametrize("requested", ["v6", "schemas", "v6 schemas"])
def test_the_published_schemas_come_with_both_parts_that_they_need(cli, tmp_path, requested):
    assert cli(f"vendor . {requested}").status == 0
    assert (tmp_path / "json_schema.py").exists() == (requested == "v6 schemas")


@pytest.mark.parametrize("command", ["vendor", "vendor copy"])
def test_with_no_part_it_lists_them(cli, tmp_path, command):
    result = cli(command)
    heading, *rows = map(str.split, result.lines)
    size = sum(path.read_bytes().count(b"\n") for path in ROOT.glob("agentproto/cli/*.py"))
    size += (ROOT / "agentproto/__main__.py").read_bytes().count(b"\n")
    assert heading == ["component", "lines", "requires", "provides"] and rows[0][0] == "kit"
    assert " ".join(rows[-1]) == f"cli {size:,} adapters, invoke, amtp, schemas this command"
    assert result.status == 0 and not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            "new kit stream",
            "no such component: stream (did you mean 'streams'?); choose from kit, v6, ",
        ),
        (". kit", ". is not empty"),
        (".mine kit", "cannot write to .mine: "),
        (".mine/below kit", "cannot write to .mine/below: "),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(cli, tmp_path, arguments, message):
    (tmp_path / ".mine").write_text("kept")
    result = cli(f"vendor {arguments}")
    [line] = result.err.splitlines()
    assert (result.status, result.out) == (2, "") and line.startswith(f"agentproto: {message}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("destination", ["empty", "empty/a/b"])
@pytest.mark.parametrize("arguments", [(errno.ENOSPC, "Disk full"), ("Disk full",)])
def test_a_copy_that_fails_midway_is_removed(cli, tmp_path, monkeypatch, destination, arguments):
    real_open = Path.open
    remaining_writes = iter(range(9))

    def open_until_full(path, mode="r", *more, **options):
        if mode == "xb" and next(remaining_writes, None) is None:
            raise OSError(*arguments)
        return real_open(path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", open_until_full)
    (tmp_path / "empty").mkdir()
    result = cli(f"vendor {destination} v6")
    assert result.status == 2
    assert result.err == f"agentproto: cannot write to {Path(destination)}: Disk full\n"
    assert list(tmp_path.rglob("*")) == [tmp_path / "empty"]


def test_a_copy_cannot_give_a_part_that_it_lacks(cli, tmp_path, monkeypatch):
    cli("vendor small amtp")
    (tmp_path / "small/unrelated.py").touch()
    monkeypatch.setattr("agentproto.cli.components.files", lambda name: tmp_path / "small")
    assert [line.split()[0] for line in cli("vendor").lines] == ["component", "kit", "amtp"]
    assert cli("vendor new invoke").err == "agentproto: this copy lacks invoke, streams, v6\n"
