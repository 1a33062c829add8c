"""A turn's input in the form that a driver sends."""

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Protocol

from ..foundation import AgentTurnId
from ..turns import AgentImageInputSource, AgentTurnInputContent
from .driver_options import reject_argument


class Files(Protocol):
    """The file access that a driver needs for images."""

    def read(self, path: str, size: int) -> bytes:
        """Return the contents of the file at `path`, which should have `size` bytes."""
        ...


@dataclass(frozen=True)
class Image:
    """An image in a prompt."""

    media_type: str
    data: bytes = field(repr=False)

    def to_base64(self) -> str:
        """Return the data in Base64."""
        return b64encode(self.data).decode()


type Parts = Sequence[str | Image]


@dataclass(frozen=True)
class Prompt:
    """A turn's input, which has been checked against the agent's capabilities."""

    turn_id: AgentTurnId
    parts: Parts
    is_plan: bool = False
    deadline_at: str | None = None


def generate_turn_id() -> AgentTurnId:
    """Return a random turn id."""
    return AgentTurnId(f"turn_{os.urandom(6).hex()}")


def join_text_parts(parts: Parts) -> str:
    """Return the text of `parts`, without the images."""
    return "\n".join(part for part in parts if isinstance(part, str))


def load_parts(content: str | AgentTurnInputContent, files: Files | None) -> Parts:
    """Return the parts of `content`, with its images read from `files`.

    Raise `AgentProtocolValidationError` if it is a blank string, or an image file has changed.
    """
    if isinstance(content, str):
        if not content.strip():
            reject_argument("expected a prompt that is not blank")
        return [content]
    return [
        part.text if part.type == "text" else _load_image(part.source, index, files)
        for index, part in enumerate(content.parts)
    ]


def _load_image(source: AgentImageInputSource, index: int, files: Files | None) -> Image:
    if source.type == "base64":
        return Image(source.media_type, b64decode(source.data))
    if source.type == "local_file" and files:
        data = files.read(source.path, source.byte_size)
        if sha256(data).hexdigest() == source.sha256:
            return Image(source.media_type, data)
    reject_argument("expected a file of this size and digest", "parts", index, "source")
