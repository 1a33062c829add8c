"""A vendored copy has exact types and no errors under pyright, which most editors run."""

import json
import os
import re
import shutil
import sys

import pytest

import agentproto

from ..support import ROOT, is_node_missing, run_python

needs_node = pytest.mark.skipif(is_node_missing(), reason="pyright runs on Node.js 26")


def assert_pyright_passes(directory, *paths, **settings):
    (directory / "pyrightconfig.json").write_text(json.dumps({"include": paths, **settings}))
    offline = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # Or it looks for a new version.
    done = run_python("-m", "pyright", "--pythonpath", sys.executable, cwd=directory, env=offline)
    assert done.stdout.startswith("0 errors, 0 warnings"), done.stdout


def generate_parser_usage():
    """A module that states the exact type of every named parser."""
    lines = [
        "from collections.abc import Callable",
        "from typing import assert_type",
        "from host._vendor import proto",
    ]
    for name in agentproto.__all__:
        if found := re.fullmatch("parse_(agent_.*)(?<!_for)", name):
            kind = "proto." + found[1].title().replace("_", "")
            lines.append(f"assert_type(proto.{name}, Callable[[object], {kind}])")
            lines.append(f"assert_type(proto.safe_{name}(0), proto.SafeParseResult[{kind}])")
    return "\n".join(lines)


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "agentproto", tmp_path / "host" / "_vendor" / "proto")
    for package in ("host", "host/_vendor"):
        (tmp_path / package / "__init__.py").touch()
    (tmp_path / "named_parsers.py").write_text(generate_parser_usage())
    return tmp_path


@needs_node
def test_pyright_finds_nothing_in_a_vendored_copy(project):
    assert_pyright_passes(project, "host")


@needs_node
def test_pyright_sees_exact_types_and_each_mistake(project):
    shutil.copy(ROOT / "tests" / "typed_usage.py", project)
    assert_pyright_passes(
        project,
        "typed_usage.py",
        "named_parsers.py",
        reportUnnecessaryTypeIgnoreComment="error",
        reportUnknownMemberType="error",
        reportUnknownArgumentType="error",
    )
