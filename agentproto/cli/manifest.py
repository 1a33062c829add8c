"""The manifest of a vendored copy: its version, its components and the digest of each file."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Final

from ..kit import Format, Length, model, safe_parse_json, to_dict
from ..kit.internal import quote_name
from .errors import CommandError

MANIFEST_FILENAME: Final = "vendor-manifest.json"

_VERSION_PATTERN: Final = r"([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})([a-z.+][a-z0-9.+]*)?"
# A segment has no leading dot, backslash or colon, so a path cannot leave the copy's directory.
_PATH_SEGMENT_PATTERN: Final = r"[^.\\:][^\\:]*"


@model(unknown_keys="drop_any")  # A later version may add keys.
class Manifest:
    """The state of a copy when `vendor` wrote it. `files` maps each relative path to its digest."""

    version: Annotated[str, Format("a version such as 1.2.3", _VERSION_PATTERN)]
    components: Annotated[tuple[str, ...], Length(1)]
    files: Mapping[str, Annotated[str, Format("a SHA-256 digest in hex", "[0-9a-f]{64}")]]


def compute_digest(content: bytes) -> str:
    """Return the SHA-256 of `content` with LF line endings, which a git checkout may convert."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def encode_manifest(manifest: Manifest) -> bytes:
    """Serialize `manifest` with one file to a line, so that its diffs are readable."""
    return json.dumps(to_dict(manifest), indent=2, sort_keys=True).encode() + b"\n"


def read_manifest(directory: Path) -> Manifest:
    """Read the manifest of the copy in `directory`.

    Raise `CommandError` if the manifest is missing or invalid, and `OSError` if it is unreadable.
    """
    if not directory.is_dir():
        raise CommandError(f"{directory} is not a directory")
    manifest_path = directory / MANIFEST_FILENAME
    if not manifest_path.is_file():
        raise CommandError(
            f"{directory} has no {MANIFEST_FILENAME}; if it is a copy of agentproto 0.3.0 or "
            "earlier, save any local changes, delete it and vendor it again"
        )
    advice = "restore it from version control"
    result = safe_parse_json(Manifest, manifest_path.read_bytes())
    if not result:
        raise CommandError(f"{manifest_path} is invalid: {result.issues[0]}; {advice}")
    for path in result.data.files:
        if not all(re.fullmatch(_PATH_SEGMENT_PATTERN, segment) for segment in path.split("/")):
            problem = f"files: {quote_name(path)} is not a relative path inside {directory}"
            raise CommandError(f"{manifest_path} is invalid: {problem}; {advice}")
    return result.data


def is_older_version(version: str, other_version: str) -> bool:
    """Return whether `version` precedes `other_version`. A suffix marks a pre-release."""
    return _make_sort_key(version) < _make_sort_key(other_version)


def _make_sort_key(version: str) -> tuple[int, int, int, bool]:
    major, minor, patch, suffix = re.findall(_VERSION_PATTERN, version)[0]
    return int(major), int(minor), int(patch), not suffix
