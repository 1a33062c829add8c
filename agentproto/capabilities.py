"""The capabilities that a V6 provider declares."""

from typing import Annotated, Final, Literal, TypeAlias, get_args

from ._shared.v6_fields import (
    NON_EMPTY_COLLECTION_LENGTH,
    have_same_canonical_json,
    require_ascending,
)
from ._shared.v6_parsers import make_named_parsers
from .artifacts import AGENT_ARTIFACT_KINDS, AgentArtifactKind
from .foundation import AGENT_PROTOCOL_VERSION, AgentProviderKey
from .kit import Faults, Format, Length, Range, fault, model, rule
from .kit.internal import SafeInteger
from .turns import (
    AGENT_IMAGE_INPUT_MEDIA_TYPES,
    AGENT_IMAGE_INPUT_SOURCE_KINDS,
    AGENT_TURN_INTERACTION_MODES,
    AgentImageInputMediaType,
    AgentImageInputSourceKind,
    AgentTurnInteractionMode,
)

__all__ = [
    "AGENT_AUTHENTICATION_FLOWS", "AGENT_ELICITATION_MODES", "AGENT_FILE_CHANGE_MODES",
    "AgentAuthenticationCapability", "AgentAuthenticationFlow", "AgentBranchCapability",
    "AgentCapabilities", "AgentConfigurationCapability", "AgentConfigurationFieldCapability",
    "AgentElicitationCapability", "AgentElicitationMode", "AgentExtensions", "AgentFileChangeMode",
    "AgentImageInputCapability", "AgentManagedConfigurationCapability",
    "AgentOperationInputCapability", "AgentOutput", "AgentRequests",
    "AgentSelectableConfigurationCapability", "AgentSessions",
    "AgentStructuredElicitationCapability", "AgentSupportedAuthenticationCapability",
    "AgentSupportedImageInputCapability", "AgentSupportedTurnSteeringCapability",
    "AgentTextElicitationCapability", "AgentThroughTurnBranchCapability",
    "AgentTurnSteeringCapability", "AgentTurns", "AgentUnsupportedCapability",
    "matches_agent_capabilities", "parse_agent_capabilities", "safe_parse_agent_capabilities",
]  # fmt: skip

AgentAuthenticationFlow: TypeAlias = Literal["device_code", "browser", "terminal"]
AGENT_AUTHENTICATION_FLOWS: Final[tuple[AgentAuthenticationFlow, ...]] = get_args(
    AgentAuthenticationFlow
)
AgentElicitationMode: TypeAlias = Literal["unsupported", "text", "structured"]
AGENT_ELICITATION_MODES: Final[tuple[AgentElicitationMode, ...]] = get_args(AgentElicitationMode)
AgentFileChangeMode: TypeAlias = Literal["none", "final_diff", "structured"]
AGENT_FILE_CHANGE_MODES: Final[tuple[AgentFileChangeMode, ...]] = get_args(AgentFileChangeMode)

type _Limit = Annotated[SafeInteger, Range(1)]
type _CapabilityId = Annotated[
    str,
    Length(1, 100),
    Format("a lowercase letter, then lowercase letters, digits or . _ : -", "[a-z][a-z0-9._:-]*"),
]


def _require_canonical_order(all_values: tuple[str, ...]) -> rule:
    """Return a rule that an array's items are unique and in the order of `all_values`."""
    return require_ascending(
        f"the order {', '.join(all_values)}", all_values.index, uniqueItems=True
    )


@model
class AgentUnsupportedCapability:
    """The provider does not support the feature."""

    kind: Literal["unsupported"] = "unsupported"


@model
class AgentThroughTurnBranchCapability:
    """A session can be branched after a specified turn."""

    kind: Literal["through_turn"] = "through_turn"


AgentBranchCapability: TypeAlias = AgentUnsupportedCapability | AgentThroughTurnBranchCapability


@model
class AgentSessions:
    """The operations by which the provider can open a session."""

    create: Literal[True] = True
    resume: bool
    branch: AgentBranchCapability


@model
class AgentSupportedImageInputCapability:
    """The images that the provider accepts, and its limits on them."""

    kind: Literal["supported"] = "supported"
    source_kinds: Annotated[
        tuple[AgentImageInputSourceKind, ...],
        Length(1, 3),
        _require_canonical_order(AGENT_IMAGE_INPUT_SOURCE_KINDS),
    ]
    media_types: Annotated[
        tuple[AgentImageInputMediaType, ...],
        Length(1, 3),
        _require_canonical_order(AGENT_IMAGE_INPUT_MEDIA_TYPES),
    ]
    max_images: _Limit
    max_bytes_per_image: _Limit
    max_total_bytes: _Limit
    max_width_pixels: _Limit
    max_height_pixels: _Limit
    max_pixels_per_image: _Limit
    supports_image_only: bool

    @rule
    def _check_limits_are_consistent(self) -> Faults:
        if self.max_total_bytes < self.max_bytes_per_image:
            yield fault("must be at least maxBytesPerImage", "maxTotalBytes")
        if self.max_total_bytes > self.max_bytes_per_image * self.max_images:
            yield fault("must be at most maxBytesPerImage times maxImages", "maxTotalBytes")
        if self.max_pixels_per_image > self.max_width_pixels * self.max_height_pixels:
            yield fault("must be at most maxWidthPixels times maxHeightPixels", "maxPixelsPerImage")


AgentImageInputCapability: TypeAlias = (
    AgentUnsupportedCapability | AgentSupportedImageInputCapability
)


@model
class AgentOperationInputCapability:
    """The content that an input may have: always text, and optionally images."""

    text: Literal[True] = True
    images: AgentImageInputCapability


@model
class AgentSupportedTurnSteeringCapability:
    """A running turn accepts additional input, as described by `input`."""

    kind: Literal["supported"] = "supported"
    input: AgentOperationInputCapability


AgentTurnSteeringCapability: TypeAlias = (
    AgentUnsupportedCapability | AgentSupportedTurnSteeringCapability
)


@model
class AgentTurns:
    """The modes that a turn can run in, and whether it can be interrupted or steered."""

    interaction_modes: Annotated[
        tuple[AgentTurnInteractionMode, ...],
        Length(1, 2),
        _require_canonical_order(AGENT_TURN_INTERACTION_MODES),
    ]
    interrupt: bool
    steer: AgentTurnSteeringCapability


@model
class AgentTextElicitationCapability:
    """The provider's forms have text fields only."""

    kind: Literal["text"] = "text"


@model
class AgentStructuredElicitationCapability:
    """The provider's forms may have fields of every kind."""

    kind: Literal["structured"] = "structured"


AgentElicitationCapability: TypeAlias = (
    AgentUnsupportedCapability
    | AgentTextElicitationCapability
    | AgentStructuredElicitationCapability
)


@model
class AgentRequests:
    """The requests that the provider may open."""

    approval: bool
    elicitation: AgentElicitationCapability


@model
class AgentOutput:
    """The provider's output: deltas, plans, file changes and artifact kinds."""

    streaming: bool
    plans: bool
    file_changes: AgentFileChangeMode
    artifact_kinds: Annotated[
        tuple[AgentArtifactKind, ...], Length(0, 7), _require_canonical_order(AGENT_ARTIFACT_KINDS)
    ]


@model
class AgentConfigurationFieldCapability:
    """A setting that the host may choose, with its options in sorted order."""

    key: _CapabilityId
    # Valid ids are ASCII, where code point order is the protocol's UTF-16 order.
    option_ids: Annotated[
        tuple[_CapabilityId, ...],
        NON_EMPTY_COLLECTION_LENGTH,
        require_ascending("sorted ids", str, uniqueItems=True),
    ]


@model
class AgentManagedConfigurationCapability:
    """The provider has no selectable settings."""

    kind: Literal["managed"] = "managed"


@model
class AgentSelectableConfigurationCapability:
    """The settings that the host may choose, sorted by key."""

    kind: Literal["selectable"] = "selectable"
    fields: Annotated[
        tuple[AgentConfigurationFieldCapability, ...],
        NON_EMPTY_COLLECTION_LENGTH,
        require_ascending("fields sorted by key", lambda field: field.key),
    ]


AgentConfigurationCapability: TypeAlias = (
    AgentManagedConfigurationCapability | AgentSelectableConfigurationCapability
)


@model
class AgentExtensions:
    """The optional features that the provider has."""

    slash_commands: bool
    mcp: bool
    subagents: bool
    image_generation: bool


@model
class AgentSupportedAuthenticationCapability:
    """The authentication flows that the provider supports."""

    kind: Literal["supported"] = "supported"
    flows: Annotated[
        tuple[AgentAuthenticationFlow, ...],
        Length(1, 3),
        _require_canonical_order(AGENT_AUTHENTICATION_FLOWS),
    ]


AgentAuthenticationCapability: TypeAlias = (
    AgentUnsupportedCapability | AgentSupportedAuthenticationCapability
)


@model
class AgentCapabilities:
    """All capabilities that a provider declares."""

    protocol_version: Literal[6] = AGENT_PROTOCOL_VERSION
    provider_key: AgentProviderKey
    sessions: AgentSessions
    turns: AgentTurns
    requests: AgentRequests
    input: AgentOperationInputCapability
    output: AgentOutput
    configuration: AgentConfigurationCapability
    interaction_extensions: AgentExtensions
    authentication: AgentAuthenticationCapability
    version_reporting: bool


def matches_agent_capabilities(actual: object, expected: object) -> bool:
    """Return whether `actual` and `expected` are valid capabilities and are equal."""
    return have_same_canonical_json(AgentCapabilities, actual, expected)


parse_agent_capabilities, safe_parse_agent_capabilities = make_named_parsers(
    AgentCapabilities, "capabilities"
)
