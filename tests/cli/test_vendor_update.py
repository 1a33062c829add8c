"""`vendor --check` and `vendor --update`, on copies of a small package that changes version."""

import errno
import hashlib
import json
import os
import shutil
from itertools import count
from pathlib import Path

import pytest

from .support import posix_only

MANIFEST = "vendor-manifest.json"
OLD_FILES = {
    "__init__.py": "version = 1\n",
    "kit/same.py": "a = 1\nb = 2\n",
    "kit/legacy/deep/obsolete.py": "c = 3\n",
    "kit/schemas.py": "d = 4\n",
    "amtp/page.py": "e = 5\n",
}
NEW_FILES = {
    "__init__.py": "version = 2\n",
    "kit/same.py": "a = 1\nb = 2\n",
    "kit/validators/new.py": "c = 3\n",
    "kit/schemas.py": "d = 44\n",
    "amtp/page.py": "e = 55\n",
}


def write_files(directory, texts_by_path):
    for relative_path, text in texts_by_path.items():
        path = directory / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def read_tree(directory):
    """Return the bytes of each file under `directory`, and None for each other entry."""
    return {
        path.relative_to(directory).as_posix(): path.read_bytes() if path.is_file() else None
        for path in directory.rglob("*")
    }


def edit_manifest(copy, **fields):
    path = copy / MANIFEST
    path.write_text(json.dumps(json.loads(path.read_bytes()) | fields))


def assert_update_is_rejected(cli, tmp_path, message):
    tree = read_tree(tmp_path)
    result = cli("vendor --update copy")
    [line] = result.err.splitlines()
    assert (result.status, result.out) == (2, "")
    assert message in line
    assert read_tree(tmp_path) == tree


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that replaces the running package with `texts_by_path` at `version`."""

    def install_version(version, texts_by_path=NEW_FILES):
        package = tmp_path / "installed" / version
        write_files(package, texts_by_path)
        monkeypatch.setattr("agentproto.cli.components.files", lambda name: package)
        monkeypatch.setattr("agentproto.cli.vendor.__version__", version)

    return install_version


@pytest.fixture
def copy(cli, tmp_path, install):
    """Vendor `kit` and `schemas` of version 0.9.0, and return the directory."""
    install("0.9.0", OLD_FILES)
    assert cli("vendor copy schemas").status == 0
    return tmp_path / "copy"


def test_manifest_lists_version_components_and_digests(copy):
    assert json.loads((copy / MANIFEST).read_bytes()) == {
        "version": "0.9.0",
        "components": ["kit", "schemas"],
        "files": {
            path: hashlib.sha256(text.encode()).hexdigest()
            for path, text in OLD_FILES.items()
            if not path.startswith("amtp")
        },
    }


def test_copy_of_the_real_package_is_unchanged_and_up_to_date(cli):
    assert cli("vendor copy cli host").status == 0
    assert cli("vendor --check copy").status == 0
    assert cli("vendor --update copy").out.endswith(", already up to date\n")


def test_stray_files_in_the_package_give_a_valid_copy(cli, install):
    install("0.9.0", OLD_FILES | {"kit/._same.py": "", "kit/same copy.py": ""})
    assert cli("vendor copy kit").status == 0
    assert cli("vendor --check copy").status == 0


def test_check_lists_every_change(cli, copy):
    write_files(copy, {"kit/same.py": "a = 2\n", "kit/patch.py": ""})
    (copy / "kit/schemas.py").unlink()
    result = cli("vendor --check copy")
    assert result.status == 1
    assert result.out.replace(os.sep, "/").splitlines() == [
        "copy/kit/patch.py: added",
        "copy/kit/same.py: modified",
        "copy/kit/schemas.py: deleted",
        "copy: kit, schemas of agentproto 0.9.0: 3 changed files",
    ]


@pytest.mark.parametrize(
    ("copy_version", "running_version", "status", "suffix"),
    [
        ("0.9.0", "0.9.0", 0, ""),
        ("0.9.0", "0.10.0", 1, ", older than the running version 0.10.0"),
        ("1.0.0rc1", "1.0.0", 1, ", older than the running version 1.0.0"),
        ("0.10.0", "0.9.1", 0, ", newer than the running version 0.9.1"),
    ],
)
def test_check_compares_versions(cli, copy, install, copy_version, running_version, status, suffix):
    edit_manifest(copy, version=copy_version, laterKey=1)
    install(running_version, OLD_FILES)
    result = cli("vendor --check copy")
    assert result.status == status
    assert result.out.endswith(f"agentproto {copy_version}: no changed files{suffix}\n")


def test_check_reports_other_source_of_the_same_version(cli, tmp_path, copy, install):
    shutil.rmtree(tmp_path / "installed")
    install("0.9.0")
    result = cli("vendor --check copy")
    assert result.status == 1
    assert result.out.endswith(": no changed files, but the running 0.9.0 differs in 4 files\n")


def test_check_ignores_source_of_components_that_the_copy_lacks(cli, copy, install):
    install("0.9.0", {"amtp/page.py": "e = 55\n"})
    assert cli("vendor --check copy").status == 0


def test_check_needs_no_source_of_the_components(cli, tmp_path, copy):
    (tmp_path / "installed/0.9.0/kit/schemas.py").unlink()
    assert cli("vendor --check copy").status == 0


@pytest.mark.parametrize("version", ["0.10.0", "0.9.0"])
def test_update_gives_the_same_tree_as_a_new_copy(cli, tmp_path, copy, install, version):
    write_files(copy, {"kit/legacy/__pycache__/old.pyc": ""})
    shutil.rmtree(tmp_path / "installed")
    install(version)
    assert cli("vendor --update copy").out == (
        f"copy: kit, schemas of agentproto {version}, updated from 0.9.0: "
        "4 files written, 1 deleted\n"
    )
    assert cli("vendor fresh schemas").status == 0
    assert read_tree(copy) == read_tree(tmp_path / "fresh")
    assert cli("vendor --check copy").status == 0


def test_update_adds_new_dependencies(cli, copy):
    edit_manifest(copy, components=["schemas"])
    assert cli("vendor --update copy").out.startswith("copy: kit, schemas of ")


def test_converted_line_endings_are_not_changes(cli, copy, install):
    for path in filter(Path.is_file, copy.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("vendor --check copy").status == 0
    install("0.10.0")
    assert cli("vendor --update copy").status == 0
    assert cli("vendor --check copy").status == 0
    assert (copy / "kit/same.py").read_bytes() == b"a = 1\r\nb = 2\r\n"


def test_caches_and_hidden_files_are_ignored_and_kept(cli, copy, install):
    paths = ["kit/__pycache__/same.pyc", ".gitattributes", ".git/HEAD", "kit/legacy/.notes"]
    write_files(copy, dict.fromkeys(paths, "kept"))
    assert cli("vendor --check copy").status == 0
    install("0.10.0")
    assert cli("vendor --update copy").status == 0
    assert [(copy / path).read_text() for path in paths] == ["kept"] * 4


@pytest.mark.parametrize("version", ["0.9.0", "0.10.0"])
@pytest.mark.parametrize(
    ("path", "change"),
    [
        ("kit/same.py", "modified"),
        ("kit/legacy/deep/obsolete.py", "modified"),
        ("kit/validators/new.py", "added"),
        ("README.md", "added"),
        ("kit/schemas.py", "deleted"),
    ],
)
def test_update_rejects_local_changes(cli, tmp_path, copy, install, version, path, change):
    write_files(copy, {path: "# A local patch.\n"})
    if change == "deleted":
        (copy / path).unlink()
    install(version)
    assert_update_is_rejected(cli, tmp_path, f"nothing was written: {path} ({change});")


@pytest.mark.parametrize(
    ("paths", "suffix"), [("abc", ""), ("abcde", " and 2 more, which --check lists")]
)
def test_update_names_only_the_first_local_changes(cli, tmp_path, copy, paths, suffix):
    write_files(copy, dict.fromkeys(paths, ""))
    assert_update_is_rejected(cli, tmp_path, f": a (added), b (added), c (added){suffix};")


def test_edited_copy_cannot_update_itself(cli, tmp_path, copy, monkeypatch):
    write_files(copy, {"kit/same.py": "# A local patch.\n"})
    monkeypatch.setattr("agentproto.cli.components.files", lambda name: copy)
    assert_update_is_rejected(cli, tmp_path, "kit/same.py (modified)")


def test_update_never_downgrades(cli, tmp_path, copy, install):
    install("0.8.9")
    assert_update_is_rejected(cli, tmp_path, "0.9.0, which is newer than the running version 0.8.9")


def test_update_rejects_an_unknown_component(cli, tmp_path, copy):
    edit_manifest(copy, components=["kit", "removed"])
    assert_update_is_rejected(cli, tmp_path, "no such component: removed")


def test_copy_without_a_manifest_gets_the_upgrade_steps(cli, tmp_path, copy):
    (copy / MANIFEST).unlink()
    assert cli("vendor --check copy").status == 2
    assert_update_is_rejected(cli, tmp_path, "0.3.0 or earlier, save any local changes, delete it")


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", "<<<<<<< HEAD\n{}", "[" * 100_000], ids=len)
def test_corrupt_manifest_is_rejected(cli, tmp_path, copy, text):
    (copy / MANIFEST).write_text(text)
    assert cli("vendor --check copy").status == 2
    assert_update_is_rejected(cli, tmp_path, f"{MANIFEST} is invalid: ")


@pytest.mark.parametrize(
    "fields",
    [{"version": "latest"}, {"version": 1}, {"components": []}, {"files": {"a.py": ""}}],
    ids=str,
)
def test_invalid_manifest_field_is_named(cli, tmp_path, copy, fields):
    edit_manifest(copy, **fields)
    assert_update_is_rejected(cli, tmp_path, f"is invalid: {next(iter(fields))}")


@pytest.mark.parametrize(
    "path", ["../outside.py", "kit/../../outside.py", "{root}/outside.py", "..\\outside.py", "C:a"]
)
def test_manifest_path_outside_the_copy_is_rejected(cli, tmp_path, copy, install, path):
    write_files(tmp_path, {"outside.py": ""})
    digests = json.loads((copy / MANIFEST).read_bytes())["files"]
    digests[path.format(root=tmp_path)] = hashlib.sha256(b"").hexdigest()
    edit_manifest(copy, files=digests)
    install("0.10.0")
    assert cli("vendor --check copy").status == 2
    assert_update_is_rejected(cli, tmp_path, "is not a relative path inside copy")


@posix_only
@pytest.mark.parametrize(
    ("path", "change"), [("kit/schemas.py", "not a regular file"), ("kit", "added")]
)
def test_symbolic_link_is_a_change_and_is_not_followed(cli, tmp_path, copy, install, path, change):
    (copy / path).symlink_to((copy / path).rename(tmp_path / "outside"))
    assert f"copy/{path}: {change}" in cli("vendor --check copy").lines
    install("0.10.0")
    assert_update_is_rejected(cli, tmp_path, f"{path} ({change})")


@posix_only
def test_destination_may_be_a_symbolic_link(cli, tmp_path, copy, install):
    (tmp_path / "link").symlink_to(copy)
    install("0.10.0")
    assert cli("vendor --update link").status == 0
    assert cli("vendor --check copy").status == 0


@pytest.mark.parametrize("method_name", ["open", "mkdir", "replace"])
@pytest.mark.parametrize(
    ("error", "status"), [(OSError(errno.EIO, "I/O error"), 2), (KeyboardInterrupt(), 130)]
)
def test_failure_at_any_step_restores_the_copy(cli, copy, install, method_name, error, status):
    install("0.10.0")
    tree = read_tree(copy)
    real_method = getattr(Path, method_name)
    for failing_call_index in count():
        call_indexes = count(-failing_call_index)

        def fail_once(path, *arguments, call_indexes=call_indexes, **options):
            if "installed" not in path.parts and next(call_indexes) == 0:
                raise error
            return real_method(path, *arguments, **options)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Path, method_name, fail_once)
            result = cli("vendor --update copy")
        if result.status == 0:
            break
        assert result.status == status
        assert read_tree(copy) == tree
    assert failing_call_index >= 2


@pytest.mark.parametrize("version", ["0.10.0", "0.9.0"])
def test_killed_upgrade_can_resume_from_any_step(cli, tmp_path, copy, install, version):
    shutil.rmtree(tmp_path / "installed")
    install(version)
    snapshots = []
    real_replace = Path.replace

    def snapshot_and_replace(path, target):
        snapshots.append(shutil.copytree(copy, tmp_path / f"snapshot{len(snapshots)}"))
        return real_replace(path, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", snapshot_and_replace)
        assert cli("vendor --update copy").status == 0
    assert len(snapshots) == 5
    for snapshot in snapshots:
        assert cli(f"vendor --check {snapshot.name}").status == 1
        assert cli(f"vendor --update {snapshot.name}").status == 0
        assert cli(f"vendor --check {snapshot.name}").status == 0


def test_directory_with_only_bytecode_caches_counts_as_empty(cli, tmp_path, install):
    install("0.9.0")
    write_files(tmp_path / "copy", {"__pycache__/a.pyc": "", "kit/__pycache__/b.pyc": ""})
    assert cli("vendor copy kit").status == 0
    assert cli("vendor --check copy").status == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--check", "vendor --check takes DEST and no PART"),
        ("--update copy amtp", "vendor --update takes DEST and no PART"),
        ("--check --update copy", "not allowed with argument --check"),
        ("--update absent", "absent is not a directory"),
        ("copy kit", "copy is not empty; use --update"),
    ],
)
def test_usage_errors(cli, copy, arguments, message):
    result = cli(f"vendor {arguments}")
    assert (result.status, result.out) == (2, "")
    assert message in result.err
