"""Conversion of an agent's file paths to the relative paths that V6 allows."""

import ntpath
import posixpath
import re
from functools import lru_cache
from types import ModuleType
from typing import Final

from ..items import DisplayPath
from ..kit import parse, safe_parse

_WINDOWS_ROOT_PATTERN: Final = r"[A-Za-z]:[/\\]|\\\\"


def to_relative_path(path: str, cwd: str | None) -> str | None:
    """Return `path` relative to `cwd`, or None if it is outside `cwd` or is not valid in V6.

    `cwd` is ignored unless it is an absolute POSIX or Windows path.
    Raise `AgentProtocolValidationError` if `path` is not a string.
    """
    return _to_relative_path(parse(str, path), cwd)


@lru_cache(maxsize=32)  # Each snapshot of an item repeats its paths.
def _to_relative_path(path: str, cwd: str | None) -> str | None:
    if not path or path.startswith(("~/", "~\\", "file://")):
        return None
    if cwd and re.match(_WINDOWS_ROOT_PATTERN, cwd):
        relative_path = _strip_cwd(
            _strip_verbatim_prefix(path), _strip_verbatim_prefix(cwd), ntpath
        )
    elif cwd and cwd.startswith("/"):
        relative_path = _strip_cwd(path, cwd, posixpath)
    else:
        relative_path = posixpath.normpath(path)
    if relative_path and safe_parse(DisplayPath, relative_path):
        return relative_path
    return None


def _strip_cwd(path: str, cwd: str, path_module: ModuleType) -> str | None:
    """Return the part of `path` below `cwd` with forward slashes, or None if it is outside."""
    separator = path_module.sep
    # The trailing separators keep `/work` from matching the prefix `/w`.
    prefix = path_module.normpath(cwd).rstrip(separator) + separator
    full_path = path_module.normpath(path_module.join(prefix, path)).rstrip(separator) + separator
    if path_module.normcase(full_path[: len(prefix)]) != path_module.normcase(prefix):
        return None
    relative_path: str = full_path[len(prefix) : -1].replace(separator, "/")
    return relative_path or "."


def _strip_verbatim_prefix(path: str) -> str:
    r"""Convert `\\?\C:\a` to `C:\a`, and `\\?\UNC\host\share` to `\\host\share`."""
    return re.sub(r"(?i)^\\\\\?\\UNC(?=\\)", r"\\", path).removeprefix("\\\\?\\")
