"""The host's access to the file system, which drivers do not have."""

import errno
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..adapters.project_files import PluginSource


class LocalFiles:
    """Reads the images of a prompt."""

    def read(self, path: str, size: int) -> bytes:
        """Return the contents of the regular file at `path` if it has `size` bytes."""
        file = Path(path)  # A pipe would never end, and a larger file need not be read.
        return file.read_bytes() if file.is_file() and file.stat().st_size == size else b""


def resolve_directory(cwd: str | os.PathLike[str]) -> str:
    """Return the real path of `cwd`, or raise `OSError` if it is not a directory."""
    directory = os.path.realpath(cwd)
    if not os.path.isdir(directory):
        error_number = errno.ENOTDIR if os.path.exists(directory) else errno.ENOENT
        raise OSError(error_number, os.strerror(error_number), os.fspath(cwd))
    return directory


def find_project_files(cwd: str, names: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return those of `names` that exist from `cwd` up to its repository's root, relative to `cwd`.

    The files in the home directory of `env` are the user's own, and are not included.
    """
    directories = [Path(cwd), *Path(cwd).parents]
    is_root = (os.path.lexists(directory / ".git") for directory in directories)
    root_index = next((index for index, found in enumerate(is_root) if found), 0)
    home = os.path.realpath(env["HOME"]) if env.get("HOME") else None
    return [
        os.path.relpath(directory / name, cwd)
        for directory in directories[: root_index + 1]
        if str(directory) != home
        for name in names
        if os.path.lexists(directory / name)
    ]


def find_plugins(cwd: str, sources: Sequence[PluginSource], env: Mapping[str, str]) -> list[str]:
    """Return the paths, as `find_project_files` does, of those `sources` that would load code."""
    return [
        path
        for source in sources
        for path in find_project_files(cwd, [source.path], env)
        if source.content_pattern is None or _file_matches(Path(cwd, path), source.content_pattern)
    ]


def _file_matches(file: Path, pattern: bytes) -> bool:
    """Return whether `file` matches `pattern`. One that cannot be read counts as a match."""
    try:
        return not file.is_file() or re.search(pattern, file.read_bytes()) is not None
    except OSError:
        return True
