"""Listing the directory of a vendored copy, and changing its files in one transaction."""

import shutil
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Final

_BYTECODE_CACHE_NAME: Final = "__pycache__"


def iter_files(directory: Path, *, include_hidden: bool) -> Iterator[Path]:
    """Yield each entry under `directory` that is not a directory, except bytecode caches.

    A symbolic link is yielded, and never followed. Names that start with a dot are skipped unless
    `include_hidden` is true.
    """
    for path in directory.iterdir():
        if path.name == _BYTECODE_CACHE_NAME or (path.name.startswith(".") and not include_hidden):
            continue
        if path.is_dir(follow_symlinks=False):
            yield from iter_files(path, include_hidden=include_hidden)
        else:
            yield path


def is_empty(directory: Path) -> bool:
    """Return whether `directory` has no files except bytecode caches, which `git rm` leaves."""
    return next(iter_files(directory, include_hidden=True), None) is None


def apply_changes(
    directory: Path, contents_by_path: Mapping[str, bytes], obsolete_paths: Collection[str] = ()
) -> None:
    """Delete `obsolete_paths`, then write `contents_by_path` in order, relative to `directory`.

    On any exception, every change is rolled back. Each file is replaced atomically, so even a
    killed process leaves no partial file.
    """
    # The staging directory is inside `directory`, because a rename cannot cross filesystems.
    staging_directory = directory / f".vendor-{uuid.uuid4().hex}"
    with ExitStack() as rollback:
        _create_directories(directory, rollback)
        staging_directory.mkdir()
        rollback.callback(shutil.rmtree, staging_directory)
        # Everything that needs disk space is written before the first file changes.
        for index, (relative_path, content) in enumerate(contents_by_path.items()):
            with (staging_directory / f"{index}.new").open("xb") as file:
                file.write(content)
            if (directory / relative_path).exists():
                backup_path = staging_directory / f"{index}.backup"
                shutil.copy2(directory / relative_path, backup_path, follow_symlinks=False)

        for index, relative_path in enumerate(obsolete_paths):
            path = directory / relative_path
            backup_path = path.replace(staging_directory / f"{index}.obsolete")
            rollback.callback(backup_path.replace, path)
        for index, relative_path in enumerate(contents_by_path):
            path = directory / relative_path
            _create_directories(path.parent, rollback)
            has_backup = path.exists()
            (staging_directory / f"{index}.new").replace(path)
            if has_backup:
                rollback.callback((staging_directory / f"{index}.backup").replace, path)
            else:
                rollback.callback(path.unlink)
        rollback.pop_all()

    # The changes are complete, so a failure to clean up is not an error.
    shutil.rmtree(staging_directory, ignore_errors=True)
    for relative_path in obsolete_paths:
        with suppress(OSError):
            _remove_empty_parents(directory, relative_path)


def _create_directories(directory: Path, rollback: ExitStack) -> None:
    """Create `directory` and its missing parents, and register their removal with `rollback`."""
    for path in (*reversed(directory.parents), directory):
        if not path.exists():
            path.mkdir()
            rollback.callback(path.rmdir)


def _remove_empty_parents(directory: Path, relative_path: str) -> None:
    """Remove the empty parents of `relative_path`, which would import as namespace packages."""
    for relative_parent in Path(relative_path).parents[:-1]:
        if is_empty(directory / relative_parent):
            shutil.rmtree(directory / relative_parent)
