"""The inputs with which a host runs or interrupts a V6 turn."""

from typing import Annotated, Final, Literal, TypeAlias, get_args

from ._shared.url import is_url
from ._shared.v6_fields import NON_EMPTY_COLLECTION_LENGTH, Sha256, Summary
from ._shared.v6_parsers import make_named_parsers
from .foundation import (
    AGENT_PROTOCOL_INLINE_IMAGE_BASE64_MAX_LENGTH,
    AGENT_PROTOCOL_TURN_INPUT_CONTENT_BYTES_LIMIT,
    AgentIsoDateTime,
    AgentTurnId,
)
from .kit import PLAIN_LINE, Faults, Format, Length, Range, Strip, fault, json_size, model, rule
from .kit.internal import JS_WHITESPACE, add_fast_path_hints

__all__ = [
    "AGENT_IMAGE_INPUT_MEDIA_TYPES", "AGENT_IMAGE_INPUT_SOURCE_KINDS",
    "AGENT_TURN_INTERACTION_MODES", "AgentBase64ImageInputSource", "AgentImageInputMediaType",
    "AgentImageInputPart", "AgentImageInputSource", "AgentImageInputSourceKind",
    "AgentLocalFileImageInputSource", "AgentTextInputPart", "AgentTurnInputContent",
    "AgentTurnInputPart", "AgentTurnInteractionMode", "AgentTurnInterruptionInput",
    "AgentTurnRunInput", "AgentUrlImageInputSource", "parse_agent_turn_input_content",
    "parse_agent_turn_interruption_input", "parse_agent_turn_run_input",
    "safe_parse_agent_turn_input_content", "safe_parse_agent_turn_interruption_input",
    "safe_parse_agent_turn_run_input",
]  # fmt: skip

AgentTurnInteractionMode: TypeAlias = Literal["default", "plan"]
AGENT_TURN_INTERACTION_MODES: Final[tuple[AgentTurnInteractionMode, ...]] = get_args(
    AgentTurnInteractionMode
)
AgentImageInputMediaType: TypeAlias = Literal["image/png", "image/jpeg", "image/webp"]
AGENT_IMAGE_INPUT_MEDIA_TYPES: Final[tuple[AgentImageInputMediaType, ...]] = get_args(
    AgentImageInputMediaType
)
AgentImageInputSourceKind: TypeAlias = Literal["url", "base64", "local_file"]
AGENT_IMAGE_INPUT_SOURCE_KINDS: Final[tuple[AgentImageInputSourceKind, ...]] = get_args(
    AgentImageInputSourceKind
)

type _ImageBytes = Annotated[int, Range(1, 100 * 2**20)]
type _Pixels = Annotated[int, Range(1, 100_000)]
type _Url = Annotated[str, Strip(JS_WHITESPACE), Length(0, 2048), Format("an absolute URL", is_url)]
type _Base64 = Annotated[
    str,
    Length(1, AGENT_PROTOCOL_INLINE_IMAGE_BASE64_MAX_LENGTH),
    add_fast_path_hints(Format("base64", "[A-Za-z0-9+/]*={0,2}"), needs_escapes=False),
    Format("base64 padded to a multiple of 4 characters", lambda data: len(data) % 4 == 0),
]
type _LocalPath = Annotated[
    str,
    Length(2, 4096),
    Format("an absolute path: / and then " + PLAIN_LINE.expected, f"/{PLAIN_LINE.test}"),
    Format("a path with no .. segment", r"(?![\s\S]*/\.\.(?![^/]))[\s\S]*"),
]


@model
class AgentUrlImageInputSource:
    """An image at a URL."""

    type: Literal["url"] = "url"
    url: _Url
    media_type: AgentImageInputMediaType
    byte_size: _ImageBytes
    width_pixels: _Pixels
    height_pixels: _Pixels


@model
class AgentBase64ImageInputSource:
    """An image carried in the message as base64. `byte_size` is its decoded size."""

    type: Literal["base64"] = "base64"
    media_type: AgentImageInputMediaType
    byte_size: _ImageBytes
    width_pixels: _Pixels
    height_pixels: _Pixels
    data: _Base64

    @rule
    def _check_byte_size(self) -> Faults:
        if len(self.data) % 4 != 0:  # The format of `data` already reports missing padding.
            return
        padding_length = self.data[-2:].count("=")
        decoded_size = len(self.data) // 4 * 3 - padding_length
        if self.byte_size != decoded_size:
            yield fault("must be the decoded size of data", "byteSize")


@model
class AgentLocalFileImageInputSource:
    """An image in a local file, named by its absolute path and its hash."""

    type: Literal["local_file"] = "local_file"
    path: _LocalPath
    sha256: Sha256
    media_type: AgentImageInputMediaType
    byte_size: _ImageBytes
    width_pixels: _Pixels
    height_pixels: _Pixels


AgentImageInputSource: TypeAlias = (
    AgentUrlImageInputSource | AgentBase64ImageInputSource | AgentLocalFileImageInputSource
)


@model
class AgentTextInputPart:
    """Text in a turn's input."""

    type: Literal["text"] = "text"
    text: Annotated[str, Length(1, 64_000)]


@model
class AgentImageInputPart:
    """An image in a turn's input."""

    type: Literal["image"] = "image"
    source: AgentImageInputSource


AgentTurnInputPart: TypeAlias = AgentTextInputPart | AgentImageInputPart


@model
class AgentTurnInputContent:
    """The user's input to the agent: text and images, in order."""

    parts: Annotated[tuple[AgentTurnInputPart, ...], NON_EMPTY_COLLECTION_LENGTH]
    summary: Summary | None = None

    @rule
    def _check_content_size(self) -> Faults:
        # `max_bytes` would also count the fields of the subclass, which this limit excludes.
        limit = AGENT_PROTOCOL_TURN_INPUT_CONTENT_BYTES_LIMIT
        comma_count = len(self.parts) - 1
        size = len('{"parts":[]}') + sum(map(json_size, self.parts)) + comma_count
        if self.summary is not None:
            size += len(',"summary":') + json_size(self.summary)
        if size > limit:
            yield fault(f"expected at most {limit} bytes of canonical JSON in parts and summary")


@model
class AgentTurnRunInput(AgentTurnInputContent):
    """The input that runs a turn on this content."""

    turn_id: AgentTurnId
    interaction_mode: AgentTurnInteractionMode
    deadline_at: AgentIsoDateTime | None = None


@model
class AgentTurnInterruptionInput:
    """The input that interrupts a turn, with the reason."""

    turn_id: AgentTurnId
    reason: Literal["user_requested", "timeout", "shutdown", "superseded", "other"]
    requested_at: AgentIsoDateTime | None = None


parse_agent_turn_input_content, safe_parse_agent_turn_input_content = make_named_parsers(
    AgentTurnInputContent, "turn_input_content"
)
parse_agent_turn_run_input, safe_parse_agent_turn_run_input = make_named_parsers(
    AgentTurnRunInput, "turn_run_input"
)
parse_agent_turn_interruption_input, safe_parse_agent_turn_interruption_input = make_named_parsers(
    AgentTurnInterruptionInput, "turn_interruption_input"
)
