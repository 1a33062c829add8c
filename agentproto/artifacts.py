"""V6 artifacts: descriptions of plans, diffs and files that are stored outside the stream."""

from typing import Annotated, Final, Literal, TypeAlias, get_args

from ._shared.v6_fields import Count, Sha256, Summary
from ._shared.v6_parsers import make_named_parsers
from .foundation import AgentArtifactId
from .kit import TRIMMED, Format, Length, model
from .kit.internal import MAX_SAFE_INTEGER

__all__ = [
    "AGENT_ARTIFACT_BYTE_SIZE_MAX", "AGENT_ARTIFACT_DISPLAY_NAME_MAX_LENGTH",
    "AGENT_ARTIFACT_KINDS", "AgentArtifactDescriptor", "AgentArtifactDigest", "AgentArtifactKind",
    "parse_agent_artifact_descriptor", "safe_parse_agent_artifact_descriptor",
]  # fmt: skip

AgentArtifactKind: TypeAlias = Literal["plan", "diff", "file", "log", "image", "report", "other"]
AGENT_ARTIFACT_KINDS: Final[tuple[AgentArtifactKind, ...]] = get_args(AgentArtifactKind)
AGENT_ARTIFACT_DISPLAY_NAME_MAX_LENGTH: Final = 200
AGENT_ARTIFACT_BYTE_SIZE_MAX: Final = MAX_SAFE_INTEGER

_TOKEN_PATTERN: Final = "[A-Za-z0-9!#$&^_.+-]+"
type _MediaType = Annotated[
    str,
    Length(1, 160),
    Format("a media type such as text/plain", f"{_TOKEN_PATTERN}/{_TOKEN_PATTERN}(?:;[ -~]+)?"),
]


@model
class AgentArtifactDigest:
    """The hash of an artifact's content, by which a host can verify it."""

    algorithm: Literal["sha256"] = "sha256"
    value: Sha256


@model
class AgentArtifactDescriptor:
    """An artifact's id and metadata. The content itself is not in the stream."""

    artifact_id: AgentArtifactId
    kind: AgentArtifactKind
    display_name: Annotated[str, Length(1, AGENT_ARTIFACT_DISPLAY_NAME_MAX_LENGTH), TRIMMED]
    media_type: _MediaType | None = None
    byte_size: Count | None = None
    digest: AgentArtifactDigest | None = None
    summary: Summary | None = None


parse_agent_artifact_descriptor, safe_parse_agent_artifact_descriptor = make_named_parsers(
    AgentArtifactDescriptor, "artifact_descriptor"
)
