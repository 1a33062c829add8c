"""The kit's core stands alone, and works in a host that restricts it."""

import ast
import graphlib
import json
import shutil

import pytest

from ..support import ROOT, make_event, run_python

KIT = ROOT / "agentproto" / "kit"
OPTIONAL_COMPONENTS = {
    "schemas.py",
    "strict_schemas.py",
    "pydantic_hooks.py",
    "pydantic_unions.py",
    "speedups",
}
CORE = [path for path in KIT.rglob("*.py") if OPTIONAL_COMPONENTS.isdisjoint(path.parts)]


def walk_source(path):
    return ast.walk(ast.parse(path.read_bytes()))


def find_imported_files(path):
    """Wherever the import stands: at the top, in a function, lazy, or for type checkers only."""
    for node in walk_source(path):
        if isinstance(node, ast.ImportFrom) and node.level:
            target = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                choices = target.with_suffix(".py"), target / f"{name.name}.py"
                yield next(filter(type(path).exists, choices), target / "__init__.py")


def test_no_import_leaves_the_kit_or_goes_in_a_circle():
    graph = {path: set(find_imported_files(path)) for path in KIT.rglob("*.py")}
    assert KIT / "schemas.py" in graph[KIT / "api.py"]
    in_order = set(graphlib.TopologicalSorter(graph).static_order())
    assert {path for path in in_order if path.exists()} == graph.keys()


def test_the_core_runs_no_source_text():
    names = {node.id for path in CORE for node in walk_source(path) if isinstance(node, ast.Name)}
    assert "isinstance" in names and names.isdisjoint({"exec", "eval", "compile", "__import__"})


def test_a_first_event_needs_neither_inspect_nor_a_part_that_may_be_absent():
    script = (
        f"import sys, agentproto\nagentproto.parse_agent_event({make_event()})\nprint(*sys.modules)"
    )
    loaded = {name.rpartition(".")[2] for name in run_python("-S", "-c", script).stdout.split()}
    assert loaded.isdisjoint({"inspect", "difflib", "speedups", "schemas", "pydantic_hooks"})


OPERATIONS = """
import copy, datetime, json, sys, typing
import agentproto as ap
from agentproto.kit import Format, model

@model(max_bytes=999)
class Note[T]:
    at: datetime.datetime
    text: typing.Annotated[str, Format("letters", "[a-zé]+")]
    data: T
    next: Note[T] | None = None

ap.parse(int, 1)  # The package loads its modules as they are asked for.
wire = {"at": "2026-08-03T09:15:00Z", "text": "é", "data": 1e-7}
jobs = [
    lambda: ap.to_json(copy.copy(ap.parse(Note[float], wire))),
    lambda: ap.to_dict(ap.parse_json(Note, json.dumps(wire))),
    lambda: ap.to_json(["\\ud800", 1e21]),
    lambda: [(i.code, i.path) for i in ap.safe_parse(Note, {"txet": ""}).issues],
    lambda: ap.safe_parse_json(Note, "[NaN]"),
]
"""
FORBID = """
def forbid(event, arguments):
    if event in ("open", "compile", "exec", "import"):
        raise PermissionError(event)

sys.addaudithook(forbid)
"""
RUN = "print(ascii([{str(job()) for _ in range(450)} for job in jobs]))"
EAGER = "import sys\nsys.set_lazy_imports_filter(lambda *arguments: False)"


@pytest.fixture(scope="module")
def default_output():
    return run_python("-S", "-c", OPERATIONS + RUN).stdout


@pytest.mark.parametrize(
    "script",
    [
        OPERATIONS + FORBID,
        OPERATIONS + "ap.parse(ap.JsonValue, [0] * 500)" + FORBID,
        EAGER + OPERATIONS,
    ],
    ids=["no new code", "no new code once the speed-ups are loaded", "no lazy imports"],
)
def test_the_same_results_in_a_strict_host(script, default_output):
    assert run_python("-S", "-c", script + RUN).stdout == default_output


def test_the_same_verdicts_on_the_small_stack_of_a_musl_thread():
    script = """
import json, threading
import agentproto as ap
from agentproto.kit import model

@model(unknown_keys="drop")
class Left:
    next: Left | Right | None = None
    key: int

@model
class Right(Left):
    key: str

def chain(depth):
    return '{"key":"a","next":' * (depth - 1) + '{"key":1}' + "}" * (depth - 1)

def dropped(depth):
    return '{"key":1,"x":' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

def run():
    for text in (dropped(512), dropped(513), chain(128), chain(129)) * 2:
        result = ap.safe_parse_json(Left | Right, text)
        verdicts.append(bool(result and ap.to_json(result.data)))

verdicts = []
ap.parse(ap.JsonValue, [0] * 500)
threading.stack_size(128 * 1024)
(thread := threading.Thread(target=run)).start()
thread.join()
print(json.dumps(verdicts))
"""
    assert json.loads(run_python("-c", script).stdout) == [True, False] * 4


HOT_PARSE = """
import vendored
try:
    print(len(vendored.parse(vendored.JsonValue, [0] * 500)))
except Exception as error:
    print(type(error).__name__)
"""


@pytest.mark.parametrize(
    ("file_name", "source", "expected"),
    [
        ("runtime.py", "def broken(:", "SyntaxError"),
        ("__init__.py", "def broken(:", "SyntaxError"),
        ("__init__.py", "raise RuntimeError", "RuntimeError"),
        ("runtime.py", "import missing_module", "ModuleNotFoundError"),
        ("runtime.py", "", "ImportError"),
    ],
)
def test_broken_speedups_raise(tmp_path, file_name, source, expected):
    pytest.importorskip("agentproto.kit.speedups")
    shutil.copytree(KIT.parent, tmp_path / "vendored")
    (tmp_path / "vendored/kit/speedups" / file_name).write_text(source)
    assert run_python("-S", "-c", HOT_PARSE, cwd=tmp_path).stdout.strip() == expected


@pytest.mark.parametrize("has_empty_directory", [False, True])
def test_absent_speedups_fall_back(tmp_path, has_empty_directory):
    shutil.copytree(KIT.parent, tmp_path / "vendored", ignore=shutil.ignore_patterns("speedups"))
    if has_empty_directory:
        (tmp_path / "vendored/kit/speedups/__pycache__").mkdir(parents=True)
    assert run_python("-S", "-c", HOT_PARSE, cwd=tmp_path).stdout.strip() == "500"
