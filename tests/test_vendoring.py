"""The package works wherever it is copied or installed, and types come with it."""

import ast
import modulefinder
import os
import shutil
import sys
import zipfile
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

import pytest

import agentproto
from agentproto import kit
from agentproto.cli import main
from agentproto.kit import internal
from agentproto.kit.issues import ValidationFailure

from .support import EXAMPLES, ROOT, make_delta_event, run_python

PACKAGE = ROOT / "agentproto"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def get_module_name(path, root=ROOT):
    return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")


@cache
def find_import_nodes(path):
    nodes = ast.walk(ast.parse(path.read_bytes()))
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def iter_from_imports(path):
    """Yield the absolute module name and the imported names of each `from` import in `path`."""
    package = get_module_name(path.with_name("__init__.py"))
    for node in find_import_nodes(path):
        if isinstance(node, ast.ImportFrom):
            module_name = resolve_name("." * node.level + (node.module or ""), package)
            yield module_name, {alias.name for alias in node.names}


def iter_distinct_modules(vendored_tree):
    """Yield the name of each vendored module, unless it is equivalent to one in an earlier copy.

    Two copies of a module are equivalent if the same ones of their imports are present.
    """
    seen_variants = set()
    for copy_name in [*(f"only_{component}" for component in SCRIPTS_BY_COMPONENT), "proto"]:
        copy = vendored_tree / "host/_vendor" / copy_name
        paths = [path.relative_to(copy) for path in copy.rglob("*.py")]
        present_modules = {get_module_name(PACKAGE / path) for path in paths}
        for path in paths:
            imported_names = set()
            for module_name, names in iter_from_imports(PACKAGE / path):
                imported_names.add(module_name)
                imported_names.update(f"{module_name}.{name}" for name in names)
            variant = (path, frozenset(imported_names & present_modules))
            if variant not in seen_variants:
                seen_variants.add(variant)
                yield get_module_name(copy / path, vendored_tree)


OWN_MODEL = """
@copy.kit.model
class Note:
    text: str
assert {copy.to_json(copy.parse(Note, {"text": "a"})) for _ in range(2000)} == {'{"text":"a"}'}
"""
# A script for each component, to run in a copy that has only that component and its dependencies.
SCRIPTS_BY_COMPONENT = {
    "kit": """
assert "parse" in dir(copy) and not hasattr(copy, "AgentEvent") and not hasattr(copy, "amtp")
assert "lacks v6" in get_error_message(lambda: copy.AgentEvent)
assert "schemas" in get_error_message(lambda: copy.json_schema_of(Note))
assert "pydantic" in get_error_message(lambda: Note.__get_pydantic_core_schema__(Note, None))
""",
    "v6": """
assert copy.parse_agent_event(EVENT).payload.delta == "hi" and "AgentEvent" in dir(copy)
assert "schemas" in get_error_message(lambda: copy.json_schema)
""",
    "streams": "assert copy.streams.check_stream([EVENT]).rule == 'turn-not-started'",
    "adapters": """assert copy.adapters.Codex().feed('{"type": "turn.started"}')""",
    "host": "assert copy.host.open_session(copy.adapters.Codex(), cwd='.')",
    "invoke": "assert copy.invoke.read_message([(EXAMPLES / 'turn.sse').read_bytes()]).content",
    "amtp": "assert copy.amtp.read_page('# Shop', '/').document.title == 'Shop'",
    "schemas": """
assert copy.json_schema_of(Note)["required"] == ["text"]
assert "v6" in get_error_message(lambda: copy.json_schema)
""",
    "pydantic": "from host._vendor.only_pydantic.kit import pydantic_hooks",  # Used in tests/peers.
    "speedups": "assert copy.__name__ + '.kit.speedups' in sys.modules",
    "cli": "assert copy.cli.main(['check', *map(str, EXAMPLES.glob('*.jsonl'))]) == 0",
}


@pytest.fixture(scope="module")
def vendored_tree(tmp_path_factory):
    """Build a package that vendors each component alone, and all of them as `proto`."""
    pytest.importorskip("agentproto.kit.speedups", reason="needs every component")
    root = tmp_path_factory.mktemp("tree")
    directory = root / "host" / "_vendor"
    for component in SCRIPTS_BY_COMPONENT:
        assert main(["vendor", str(directory / f"only_{component}"), component]) == 0
    assert main(["vendor", str(directory / "proto"), *SCRIPTS_BY_COMPONENT]) == 0
    for package in (directory, directory.parent):
        (package / "__init__.py").touch()
    return root


@pytest.mark.parametrize("component", SCRIPTS_BY_COMPONENT)
def test_a_part_works_alone(vendored_tree, component):
    script = f"""
import importlib, pathlib, pkgutil, pydoc, sys
from host._vendor import only_{component} as copy
from host._vendor.only_{component} import *

EVENT = {make_delta_event()!r}
EXAMPLES = pathlib.Path({str(EXAMPLES)!r})

def get_error_message(function):
    try:
        function()
    except Exception as error:
        return str(error)
{OWN_MODEL}
{SCRIPTS_BY_COMPONENT[component]}
assert parse is copy.parse and "safe_parse_json" in pydoc.render_doc(copy)
for module in pkgutil.walk_packages(copy.__path__, copy.__name__ + "."):
    importlib.import_module(module.name)
assert "agentproto" not in sys.modules
print(copy.__version__)
"""
    result = run_python("-S", "-c", script, cwd=vendored_tree)
    assert result.stdout.split()[-1] == agentproto.__version__


def test_every_copy_and_its_users_pass_mypy_strict(vendored_tree):
    shutil.copy(Path(__file__).with_name("typed_usage.py"), vendored_tree)
    # With `ignore_errors`, mypy skips a module's function bodies, which halves its time.
    (vendored_tree / "mypy.ini").write_text(f"""
[mypy]
cache_dir = {os.devnull}
[mypy-host.*]
ignore_errors = True
[mypy-{",".join(iter_distinct_modules(vendored_tree))}]
ignore_errors = False
""")
    result = run_python("-m", "mypy", "--strict", "host", "typed_usage.py", cwd=vendored_tree)
    assert "Success" in result.stdout


def test_all_the_parts_are_the_whole_package(vendored_tree):
    def read_files(directory):
        files = (path for path in directory.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(directory): path.read_bytes() for path in files if path.is_file()}

    vendored_files = read_files(vendored_tree / "host/_vendor/proto")
    del vendored_files[Path("vendor-manifest.json")]
    assert vendored_files == read_files(PACKAGE)


def test_two_copies_run_from_a_zip(vendored_tree, tmp_path):
    with zipfile.ZipFile(tmp_path / "host.zip", "w") as archive:
        for copy in ("only_v6", "only_cli"):
            for path in (vendored_tree / "host/_vendor" / copy).rglob("*"):
                archive.write(path, path.relative_to(vendored_tree / "host/_vendor"))
    script = f"""
import pickle, sys
sys.path.insert(0, "host.zip")
import only_cli as large, only_v6 as small

wire = {make_delta_event()!r}
large_event, small_event = (copy.parse_agent_event(wire) for copy in (large, small))
# Enough calls to pass the warm-up.
assert all(small.parse_agent_event(large_event) == small_event for _ in range(100))
assert large_event != small_event and large.parse_agent_event(small_event) == large_event
assert pickle.loads(pickle.dumps(large_event)) == large_event
assert large.cli.main(["vendor", "again", "kit"]) == 0
assert large.cli.main(["vendor", "fast", "speedups"]) == 2
"""
    result = run_python("-I", "-S", "-c", script, cwd=tmp_path)
    assert result.stderr == "agentproto: this copy lacks speedups\n"
    assert (tmp_path / "again/LICENSE").read_bytes() == (PACKAGE / "LICENSE").read_bytes()


def test_an_older_python_is_told_which_it_needs():
    source = (PACKAGE / "__init__.py").read_bytes()
    code = compile(ast.parse(source, feature_version=(3, 8)), "__init__.py", "exec")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 14, 9))
        with pytest.raises(ImportError, match=r"needs Python 3\.15"):
            exec(code, {})


@pytest.mark.parametrize(
    ("module", "name", "component"),
    [("amtp", "amtp", "amtp"), ("turns", "turns", "v6"), ("events", "AgentEvent", "v6")],
)
def test_asking_for_an_absent_part_names_it(monkeypatch, module, name, component):
    monkeypatch.setitem(sys.modules, f"agentproto.{module}", None)
    with pytest.raises(AttributeError, match=f"attribute '{name}'; .*{component}"):
        agentproto.__getattr__(name)


def test_an_error_within_a_part_is_not_taken_for_its_absence(monkeypatch):
    monkeypatch.setattr(agentproto, "sse", agentproto.sse)
    monkeypatch.delitem(sys.modules, "agentproto.sse")
    monkeypatch.setitem(sys.modules, "typing", None)
    with pytest.raises(ModuleNotFoundError, match="typing"):
        agentproto.__getattr__("sse")


def test_a_wrong_name_blames_no_part():
    with pytest.raises(AttributeError, match=r"no attribute 'AgentEvnt'$"):
        agentproto.__getattr__("AgentEvnt")


def test_importing_the_package_loads_nothing_else():
    script = """
import sys
before = set(sys.modules)
import agentproto
assert not hasattr(agentproto, "__wrapped__")
print(*set(sys.modules) - before)
"""
    assert run_python("-S", "-c", script).stdout == "agentproto\n"


@pytest.mark.parametrize("path", SOURCES, ids=get_module_name)
def test_imports_are_relative_or_standard(path):
    absolute_names = set()
    for node in find_import_nodes(path):
        if isinstance(node, ast.Import):
            absolute_names.update(alias.name for alias in node.names)
        elif not node.level:
            absolute_names.add(node.module)
    assert {name.split(".")[0] for name in absolute_names} <= sys.stdlib_module_names


@pytest.mark.parametrize(
    "path", [path for path in SOURCES if PACKAGE / "kit" not in path.parents], ids=get_module_name
)
def test_the_kit_is_used_through_its_two_front_doors(path):
    exports = {"agentproto.kit": [*kit.__all__, "internal"]}
    exports["agentproto.kit.internal"] = internal.__all__
    for module_name, names in iter_from_imports(path):
        if module_name.startswith("agentproto.kit"):
            assert names <= set(exports.get(module_name, ())), module_name


def test_the_checkers_own_exception_stays_in_the_kit():
    assert not any(
        value is ValidationFailure for module in (kit, internal) for value in vars(module).values()
    )


def test_import_statements_lead_to_every_module():
    """PyInstaller and Nuitka bundle only the modules that they find in this way."""
    finder = modulefinder.ModuleFinder(path=[str(ROOT)])
    finder.import_hook("agentproto")
    assert set(map(get_module_name, SOURCES)) - set(finder.modules) == {"agentproto.__main__"}


@pytest.mark.parametrize(
    "path", [path for path in SOURCES if "._" not in get_module_name(path)], ids=get_module_name
)
def test_public_classes_and_functions_have_docstrings(path):
    definitions = ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef
    # Of a function's overloads, the last one has the body and the docstring.
    documented = {
        node.name: ast.get_docstring(node)
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, definitions) and not node.name.startswith("_")
    }
    assert [name for name, docstring in documented.items() if not docstring] == []


def test_the_wheel_is_whole_and_needs_nothing(tmp_path):
    build = f"from flit_core.buildapi import build_wheel; print(build_wheel({str(tmp_path)!r}))"
    wheel = tmp_path / run_python("-c", build).stdout.strip()
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("METADATA")))
    assert {"agentproto/py.typed", "agentproto/LICENSE"} <= set(names)
    assert b"Requires-Dist" not in metadata
    command = ("-S", "-m", "agentproto", "check", EXAMPLES / "session.jsonl")
    result = run_python(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(wheel)})
    assert "no faults" in result.stdout
