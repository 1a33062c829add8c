"""Every Python example in the manual runs. The examples of one page share a module."""

import os
import re
import shlex
import subprocess
import sys
from operator import attrgetter
from types import ModuleType

import pytest

import agentproto

from .support import ROOT, run_python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EMBEDDING = ROOT / "docs" / "embedding.md"  # Its examples need the peers, and run with their tests.
OWN_PAGES = [page for page in PAGES if page != EMBEDDING]


def find_code_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return [body for _, body in re.findall(rf"^(`{{3,}}){language}\n(.*?)^\1$", text, re.S | re.M)]


def run_examples(page, monkeypatch):
    module = ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    monkeypatch.chdir(ROOT)
    for source in find_code_blocks(page, "python"):
        exec(compile(source, str(page), "exec", optimize=0), vars(module))
    assert any("assert " in source for source in find_code_blocks(page, "python"))
    return module


def check_types(pages, directory):
    for page in pages:
        module = directory / f"example_{page.stem.lower()}.py"
        module.write_text("\n".join(find_code_blocks(page, "python")), encoding="utf-8")
    done = run_python("-m", "mypy", "--cache-dir", directory / "cache", *directory.glob("*.py"))
    assert "Success" in done.stdout


@pytest.mark.parametrize(
    "page", [p for p in OWN_PAGES if find_code_blocks(p, "python")], ids=lambda p: p.name
)
def test_python_examples(page, monkeypatch):
    run_examples(page, monkeypatch)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if find_code_blocks(p, "console")], ids=lambda p: p.name
)
@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_console_examples(page):
    python = shlex.quote(sys.executable)
    aliases = f'python3() {{ {python} "$@"; }}; agentproto() {{ {python} -m agentproto "$@"; }}'
    for block in find_code_blocks(page, "console"):
        for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
            command, _, expected = example.partition("\n")
            script = f"{aliases}; exec 2>&1; {command}"
            done = subprocess.run(script, shell=True, cwd=ROOT, capture_output=True)
            assert done.stdout.decode() == expected


def test_python_examples_pass_mypy_strict(tmp_path):
    check_types(OWN_PAGES, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^(`{3,}).*?^\1$|(`+)[^\n]+?\2", "", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        headings = re.findall("(?m)^#+ (.*)", (page.parent / (file or page)).read_text("utf-8"))
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_table_of_limits_is_true():
    text = (ROOT / "docs" / "errors.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)\| ([\d,]+)[a-z ]* \| `([\w.]+)`", text)
    assert len(rows) > 20
    for figure, name in rows:
        assert attrgetter(name)(agentproto) == int(figure.replace(",", "")), name
