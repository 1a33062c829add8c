"""Checks of a host's call against a provider's capabilities.

Each function accepts models or decoded JSON, and raises `AgentProtocolValidationError` if an
argument is not a valid value of its type.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ..capabilities import AgentCapabilities, AgentImageInputCapability
from ..kit import parse
from ..kit.internal import JS_WHITESPACE, Path
from ..sessions import AgentSessionConfiguration
from ..turns import AgentTurnInputContent, AgentTurnRunInput


@dataclass(frozen=True, slots=True)
class CallFault:
    """A violation of `rule` by the value at `path` in a call's input."""

    rule: str
    path: Path
    message: str


def check_turn_input(run_input: object, capabilities: object) -> CallFault | None:
    """Return the first violation of `capabilities` by an `AgentTurnRunInput`, or None."""
    parsed_input = parse(AgentTurnRunInput, run_input)
    parsed_capabilities = parse(AgentCapabilities, capabilities)
    if violation := _check_images(parsed_input, parsed_capabilities.input.images):
        return violation
    if parsed_input.interaction_mode not in parsed_capabilities.turns.interaction_modes:
        return CallFault("input-mode", ("interactionMode",), "not in turns.interactionModes")
    return None


def check_steering_input(content: object, capabilities: object) -> CallFault | None:
    """Return the first violation of `capabilities` by an `AgentTurnInputContent`, or None."""
    parsed_content = parse(AgentTurnInputContent, content)
    steering = parse(AgentCapabilities, capabilities).turns.steer
    if steering.kind == "unsupported":
        return CallFault("steering-unsupported", (), "the provider does not declare turns.steer")
    return _check_images(parsed_content, steering.input.images)


def check_configuration(configuration: object, capabilities: object) -> CallFault | None:
    """Return the first violation of `capabilities` by an `AgentSessionConfiguration`, or None."""
    values = parse(AgentSessionConfiguration, configuration).values
    capability = parse(AgentCapabilities, capabilities).configuration
    fields = () if capability.kind == "managed" else capability.fields
    option_ids_by_key = {field.key: field.option_ids for field in fields}
    for key, value in values.items():
        if key not in option_ids_by_key:
            return CallFault("config-key", ("values", key), "the provider declares no such key")
        if value not in option_ids_by_key[key]:
            return CallFault("config-value", ("values", key), "not one of this key's optionIds")
    return None


def _check_images(
    content: AgentTurnInputContent, capability: AgentImageInputCapability
) -> CallFault | None:
    violation = next(_find_image_violations(content, capability), None)
    return CallFault("input-images", *violation) if violation else None


def _find_image_violations(
    content: AgentTurnInputContent, capability: AgentImageInputCapability
) -> Iterator[tuple[Path, str]]:
    """Yield the path and message of each violation of `capability` by the images in `content`."""
    images = {
        index: part.source for index, part in enumerate(content.parts) if part.type == "image"
    }
    if not images:
        return
    if capability.kind == "unsupported":
        yield ("parts", min(images)), "the provider does not support images"
        return
    if len(images) > capability.max_images:
        yield ("parts",), f"the image count exceeds maxImages ({capability.max_images})"
    has_text = any(part.type == "text" and part.text.strip(JS_WHITESPACE) for part in content.parts)
    if not has_text and not capability.supports_image_only:
        yield ("parts",), "expected text that is not blank, because supportsImageOnly is false"
    for index, image in images.items():
        path = ("parts", index, "source")
        if image.type not in capability.source_kinds:
            yield (*path, "type"), "not in sourceKinds"
        if image.media_type not in capability.media_types:
            yield (*path, "mediaType"), "not in mediaTypes"
        pixel_count = image.width_pixels * image.height_pixels
        for size, limit, limit_name in (
            (image.byte_size, capability.max_bytes_per_image, "maxBytesPerImage"),
            (image.width_pixels, capability.max_width_pixels, "maxWidthPixels"),
            (image.height_pixels, capability.max_height_pixels, "maxHeightPixels"),
            (pixel_count, capability.max_pixels_per_image, "maxPixelsPerImage"),
        ):
            if size > limit:
                yield path, f"exceeds {limit_name} ({limit})"
    max_total_bytes = capability.max_total_bytes
    if sum(image.byte_size for image in images.values()) > max_total_bytes:
        yield ("parts",), f"the total image size exceeds maxTotalBytes ({max_total_bytes})"
