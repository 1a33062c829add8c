"""`vendor`: list the components of this package, copy some, or check or update such a copy."""

import argparse
from collections.abc import Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Final

from .. import __version__
from .components import COMPONENTS, Package, resolve_components
from .directories import apply_changes, is_empty, iter_files
from .errors import CommandError
from .manifest import (
    MANIFEST_FILENAME,
    Manifest,
    compute_digest,
    encode_manifest,
    is_older_version,
    read_manifest,
)
from .terminal import print_line
from .text import format_count

# The digest of a symbolic link or a special file, which matches no entry of a manifest.
_NO_DIGEST: Final = ""
_MAX_PATHS_IN_ERROR: Final = 3


def run_command(options: argparse.Namespace) -> int:
    """Run the form of `vendor` that `options` selects, and return the exit status."""
    if options.check or options.update:
        if options.destination is None or options.components:
            option_name = "--check" if options.check else "--update"
            raise CommandError(f"vendor {option_name} takes DEST and no PART")
        if options.check:
            return _check_copy(Path(options.destination))
        _update_copy(Path(options.destination))
    elif options.components:
        _create_copy(Path(options.destination), options.components)
    else:
        _list_components()
    return 0


def _list_components() -> None:
    package = Package()
    print_line(f"{'component':<9} {'lines':>6}  {'requires':<33} provides")
    for name in package.component_names:
        component = COMPONENTS[name]
        requires = ", ".join(component.requires)
        line_count = package.count_lines(name)
        print_line(f"{name:<9} {line_count:>6,}  {requires:<33} {component.description}")


def _create_copy(destination: Path, requested_names: list[str]) -> None:
    manifest, contents_by_path = _build_copy(Package(), requested_names)
    contents_by_path[MANIFEST_FILENAME] = encode_manifest(manifest)
    with _convert_os_error(f"cannot write to {destination}"):
        if (destination / MANIFEST_FILENAME).exists():
            raise CommandError(f"{destination} is not empty; use --update to upgrade that copy")
        if destination.exists() and not is_empty(destination):
            raise CommandError(f"{destination} is not empty")
        apply_changes(destination, contents_by_path)
    file_count = format_count(len(contents_by_path), "file")
    print_line(f"{destination}: {_describe_copy(manifest)}, in {file_count}")


def _check_copy(destination: Path) -> int:
    """Print the local changes and the version of the copy, and return the exit status."""
    manifest, digests_by_path = _read_copy(destination)
    changes_by_path = _find_changes(manifest.files, digests_by_path)
    for path, change in changes_by_path.items():
        print_line(f"{destination / path}: {change}")

    change_count = len(changes_by_path)
    result = format_count(change_count, "changed file") if change_count else "no changed files"
    is_outdated = is_older_version(manifest.version, __version__)
    if is_outdated:
        result += f", older than the running version {__version__}"
    elif is_older_version(__version__, manifest.version):
        result += f", newer than the running version {__version__}"
    elif not changes_by_path:
        # Two commits of the repository can have the same version.
        outdated_count = _count_outdated_files(manifest)
        if outdated_count:
            is_outdated = True
            outdated_files = format_count(outdated_count, "file")
            result += f", but the running {__version__} differs in {outdated_files}"
    print_line(f"{destination}: {_describe_copy(manifest)}: {result}")
    return 1 if changes_by_path or is_outdated else 0


def _count_outdated_files(manifest: Manifest) -> int:
    """Count the files that an update of the copy with `manifest` would write or delete."""
    try:
        new_manifest, _ = _build_copy(Package(), manifest.components)
    except CommandError:  # The running package lacks a component, so it cannot update the copy.
        return 0
    return len(_find_changes(manifest.files, new_manifest.files))


def _update_copy(destination: Path) -> None:
    """Replace the copy with the same components of the running version.

    Raise `CommandError`, and write nothing, if the copy is newer or has local changes.
    """
    old_manifest, digests_by_path = _read_copy(destination)
    if is_older_version(__version__, old_manifest.version):
        raise CommandError(
            f"{destination} has agentproto {old_manifest.version}, which is newer than the "
            f"running version {__version__}; upgrade agentproto first"
        )
    package = Package()
    new_manifest, contents_by_path = _build_copy(package, old_manifest.components)
    pending_changes = _find_changes(new_manifest.files, digests_by_path)

    local_changes = _find_changes(old_manifest.files, digests_by_path)
    if not package.is_located_at(destination):
        # A file that already matches the source is no conflict, so that an update can resume after
        # its process was killed. In a copy that is its own source, every file would match.
        local_changes = {
            path: change for path, change in local_changes.items() if path in pending_changes
        }
    if local_changes:
        raise CommandError(
            f"{destination} has local changes, so nothing was written: "
            f"{_summarize_changes(local_changes)}; revert them, update, then apply them again"
        )
    if new_manifest == old_manifest:
        print_line(f"{destination}: {_describe_copy(new_manifest)}, already up to date")
        return

    obsolete_paths = [path for path in pending_changes if path not in contents_by_path]
    new_contents = {
        path: contents_by_path[path] for path in pending_changes if path in contents_by_path
    }
    new_contents[MANIFEST_FILENAME] = encode_manifest(new_manifest)  # Written last.
    with _convert_os_error(f"cannot write to {destination}"):
        apply_changes(destination, new_contents, obsolete_paths)
    print_line(
        f"{destination}: {_describe_copy(new_manifest)}, updated from {old_manifest.version}: "
        f"{format_count(len(new_contents), 'file')} written, {len(obsolete_paths)} deleted"
    )


def _build_copy(
    package: Package, requested_names: Iterable[str]
) -> tuple[Manifest, dict[str, bytes]]:
    """Return the manifest and the files of a copy of `requested_names` and their dependencies."""
    component_names = resolve_components(requested_names)
    contents_by_path = package.get_files(component_names)
    manifest = Manifest(
        version=__version__,
        components=tuple(component_names),
        files={path: compute_digest(content) for path, content in contents_by_path.items()},
    )
    return manifest, contents_by_path


def _read_copy(destination: Path) -> tuple[Manifest, dict[str, str]]:
    """Return the manifest in `destination`, and the current digest of each other file there.

    Hidden files are skipped: they belong to tools such as git, and cannot be imported.
    """
    with _convert_os_error(f"cannot read {destination}"):
        manifest = read_manifest(destination)
        digests_by_path: dict[str, str] = {}
        for path in iter_files(destination, include_hidden=False):
            is_regular_file = path.is_file(follow_symlinks=False)
            digest = compute_digest(path.read_bytes()) if is_regular_file else _NO_DIGEST
            digests_by_path[path.relative_to(destination).as_posix()] = digest
    digests_by_path.pop(MANIFEST_FILENAME, None)
    return manifest, digests_by_path


def _find_changes(
    expected_digests: Mapping[str, str], actual_digests: Mapping[str, str]
) -> dict[str, str]:
    """Return how `actual_digests` differs from `expected_digests`, by path in sorted order."""
    changes_by_path: dict[str, str] = {}
    for path in sorted({*expected_digests, *actual_digests}):
        if path not in expected_digests:
            changes_by_path[path] = "added"
        elif path not in actual_digests:
            changes_by_path[path] = "deleted"
        elif actual_digests[path] == _NO_DIGEST:
            changes_by_path[path] = "not a regular file"
        elif actual_digests[path] != expected_digests[path]:
            changes_by_path[path] = "modified"
    return changes_by_path


def _summarize_changes(changes_by_path: dict[str, str]) -> str:
    descriptions = [f"{path} ({change})" for path, change in changes_by_path.items()]
    summary = ", ".join(descriptions[:_MAX_PATHS_IN_ERROR])
    if len(descriptions) > _MAX_PATHS_IN_ERROR:
        summary += f" and {len(descriptions) - _MAX_PATHS_IN_ERROR} more, which --check lists"
    return summary


def _describe_copy(manifest: Manifest) -> str:
    return f"{', '.join(manifest.components)} of agentproto {manifest.version}"


@contextmanager
def _convert_os_error(message: str) -> Generator[None]:
    """Raise an `OSError` in the block as a `CommandError` that starts with `message`."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"{message}: {error.strerror or error}") from None
