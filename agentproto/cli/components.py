"""The components of this package that `vendor` can copy, and the files of each."""

from collections.abc import Iterable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Final, NamedTuple

from .. import __name__ as package_name
from ..kit.internal import format_suggestion
from .errors import CommandError


class Component(NamedTuple):
    """A part of the package that can be vendored together with the components that it `requires`.

    `paths` are files and directories. A file belongs to the component with the longest such path.
    """

    description: str
    requires: tuple[str, ...]
    paths: tuple[str, ...]


COMPONENTS: Final = {
    "kit": Component(
        "your own validated models",
        requires=(),
        paths=("kit", "__init__.py", "LICENSE", "py.typed"),
    ),
    "v6": Component(
        "Agent Protocol V6",
        requires=("kit",),
        paths=(
            "artifacts.py",
            "capabilities.py",
            "events.py",
            "foundation.py",
            "items.py",
            "requests.py",
            "sessions.py",
            "timestamps.py",
            "turns.py",
        ),
    ),
    "streams": Component(
        "V6 logs, order and turns",
        requires=("v6",),
        paths=("streams",),
    ),
    "adapters": Component(
        "reading coding agents",
        requires=("streams",),
        paths=("adapters",),
    ),
    "host": Component(
        "running coding agents",
        requires=("adapters",),
        paths=("host",),
    ),
    "invoke": Component(
        "Streamable Invoke Protocol",
        requires=("streams",),
        paths=("invoke",),
    ),
    "amtp": Component(
        "Agent Markdown Transfer Protocol",
        requires=("kit",),
        paths=("amtp",),
    ),
    "schemas": Component(
        "JSON Schema",
        requires=("kit",),
        paths=("kit/schemas.py", "kit/strict_schemas.py", "json_schema.py"),
    ),
    "pydantic": Component(
        "models inside pydantic",
        requires=("schemas",),
        paths=(
            "kit/pydantic_hooks.py",
            "kit/pydantic_unions.py",
        ),
    ),
    "speedups": Component(
        "generated fast paths",
        requires=("kit",),
        paths=("kit/speedups",),
    ),
    "cli": Component(
        "this command",
        requires=("adapters", "invoke", "amtp", "schemas"),
        paths=("cli", "__main__.py"),
    ),
}

# The helper modules, each of which is copied with any of these components. A component that gets
# a helper through its `requires` is not listed: `cli` gets `bounded_dict.py` from `adapters`.
_COMPONENTS_BY_SHARED_FILE: Final = {
    "_shared/__init__.py": ("v6", "amtp"),
    "_shared/bounded_dict.py": ("adapters",),
    "_shared/duplicates.py": ("v6", "amtp"),
    "_shared/http_headers.py": ("invoke", "amtp"),
    "_shared/patterns/__init__.py": ("adapters", "amtp"),
    "_shared/patterns/matcher.py": ("adapters", "amtp"),
    "_shared/patterns/syntax.py": ("adapters", "amtp"),
    "_shared/state_machine.py": ("adapters",),
    "_shared/bounds.py": ("adapters", "amtp"),
    "_shared/string_formats.py": ("adapters", "amtp"),
    "_shared/url.py": ("v6", "amtp"),
    "_shared/v6_fields.py": ("v6",),
    "_shared/v6_parsers.py": ("v6",),
    "sse.py": ("invoke", "amtp"),
}


class Package:
    """The source files of the running package, which may itself be a vendored copy."""

    def __init__(self) -> None:
        self._root = files(package_name)
        self._contents_by_path = dict(_read_sources(self._root, ""))
        owners = set(map(_find_owner, self._contents_by_path))
        self.component_names = [name for name in COMPONENTS if name in owners]

    def is_located_at(self, directory: Path) -> bool:
        """Return whether this package runs from `directory`."""
        return isinstance(self._root, Path) and self._root.resolve() == directory.resolve()

    def count_lines(self, component_name: str) -> int:
        """Count the lines in the files of `component_name`, excluding its dependencies."""
        contents = self._select_files([component_name]).values()
        return sum(content.count(b"\n") for content in contents)

    def get_files(self, component_names: list[str]) -> dict[str, bytes]:
        """Return the content of each file of `component_names`, by relative path.

        Raise `CommandError` if this package lacks one of the components.
        """
        missing_names = set(component_names).difference(self.component_names)
        if missing_names:
            raise CommandError(f"this copy lacks {', '.join(sorted(missing_names))}")
        contents_by_path = self._select_files(component_names)
        if "v6" not in component_names:
            contents_by_path.pop("json_schema.py", None)  # It contains the published V6 schemas.
        return contents_by_path

    def _select_files(self, component_names: list[str]) -> dict[str, bytes]:
        contents_by_path: dict[str, bytes] = {}
        for path, content in self._contents_by_path.items():
            users = _COMPONENTS_BY_SHARED_FILE.get(path) or (_find_owner(path),)
            if any(name in component_names for name in users):
                contents_by_path[path] = content
        return contents_by_path


def resolve_components(requested_names: Iterable[str]) -> list[str]:
    """Return `requested_names` and their transitive dependencies, in the order of `COMPONENTS`.

    Raise `CommandError` for an unknown name.
    """
    resolved_names: set[str] = set()
    for name in requested_names:
        if name not in COMPONENTS:
            suggestion = format_suggestion(name, COMPONENTS)
            choices = ", ".join(COMPONENTS)
            raise CommandError(f"no such component: {name}{suggestion}; choose from {choices}")
        resolved_names.add(name)
        resolved_names.update(resolve_components(COMPONENTS[name].requires))
    return [name for name in COMPONENTS if name in resolved_names]


def _find_owner(path: str) -> str | None:
    """Return the component whose `paths` has `path`, or else its nearest parent directory."""
    while path:
        for name, component in COMPONENTS.items():
            if path in component.paths:
                return name
        path = path.rpartition("/")[0]
    return None


def _read_sources(directory: Traversable, path_prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in directory.iterdir():
        if entry.name.startswith("."):  # For example, a lock file of an editor.
            continue
        if entry.is_dir():
            yield from _read_sources(entry, f"{path_prefix}{entry.name}/")
        elif entry.name.endswith((".py", "LICENSE", "py.typed")):
            yield path_prefix + entry.name, entry.read_bytes()
