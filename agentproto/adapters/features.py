"""What an agent and this package can do together, as V6 capabilities."""

from dataclasses import dataclass
from typing import Final

from ..capabilities import AgentCapabilities
from ..kit import JsonObject, parse
from ..turns import AGENT_IMAGE_INPUT_MEDIA_TYPES

# Within the limits of the APIs behind these agents.
_IMAGE_INPUT: Final[JsonObject] = {
    "kind": "supported",
    "sourceKinds": ["base64", "local_file"],
    "mediaTypes": AGENT_IMAGE_INPUT_MEDIA_TYPES,
    "supportsImageOnly": False,
    "maxImages": 20,
    "maxBytesPerImage": 5 * 2**20,
    "maxTotalBytes": 20 * 2**20,
    "maxWidthPixels": 8000,
    "maxHeightPixels": 8000,
    "maxPixelsPerImage": 8000**2,
}
_UNSUPPORTED: Final[JsonObject] = {"kind": "unsupported"}


@dataclass(frozen=True, kw_only=True)
class Features:
    """The capabilities that differ between agents."""

    can_resume: bool = True
    can_branch_at_turn: bool = True
    can_steer: bool = True
    has_plan_mode: bool = True
    has_slash_commands: bool = False
    supports_images: bool = True


def build_capabilities(
    provider_key: str, features: Features, configuration: JsonObject
) -> AgentCapabilities:
    """Build the capabilities of the agent `provider_key`, with the capability `configuration`."""
    input_content = {
        "text": True,
        "images": _IMAGE_INPUT if features.supports_images else _UNSUPPORTED,
    }
    branch = {"kind": "through_turn"} if features.can_branch_at_turn else _UNSUPPORTED
    steer = {"kind": "supported", "input": input_content} if features.can_steer else _UNSUPPORTED
    interaction_modes = ["default", "plan"] if features.has_plan_mode else ["default"]
    capabilities = {
        "protocolVersion": 6,
        "providerKey": provider_key,
        "sessions": {"create": True, "resume": features.can_resume, "branch": branch},
        "turns": {"interactionModes": interaction_modes, "interrupt": True, "steer": steer},
        "requests": {"approval": True, "elicitation": {"kind": "structured"}},
        "input": input_content,
        "output": {
            "streaming": True,
            "plans": True,
            "fileChanges": "structured",
            "artifactKinds": ["plan"],
        },
        "configuration": configuration,
        "interactionExtensions": {
            "slashCommands": features.has_slash_commands,
            "mcp": True,
            "subagents": True,
            "imageGeneration": False,
        },
        "authentication": _UNSUPPORTED,
        "versionReporting": False,
    }
    return parse(AgentCapabilities, capabilities)
