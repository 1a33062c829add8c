import json

import pytest

from agentproto.streams import check_configuration, check_steering_input, check_turn_input

from ..support import EXAMPLES

TEXT_CAPABILITIES = json.loads((EXAMPLES / "capabilities.json").read_bytes())
IMAGE_SUPPORT = {
    "kind": "supported", "sourceKinds": ["url"], "mediaTypes": ["image/png"], "maxImages": 2,
    "maxBytesPerImage": 100, "maxTotalBytes": 150, "maxWidthPixels": 10, "maxHeightPixels": 20,
    "maxPixelsPerImage": 100, "supportsImageOnly": False,
}  # fmt: skip
IMAGE_CAPABILITIES = TEXT_CAPABILITIES | {"input": {"text": True, "images": IMAGE_SUPPORT}}
TEXT_PART = {"type": "text", "text": "Look"}


def make_image_part(**overrides):
    source = {"type": "url", "url": "https://example.com/a.png", "mediaType": "image/png"}
    source |= {"byteSize": 75, "widthPixels": 10, "heightPixels": 10} | overrides
    source = {key: value for key, value in source.items() if value is not None}
    return {"type": "image", "source": source}


def make_run_input(*parts, mode="default"):
    return {"parts": parts, "turnId": "t", "interactionMode": mode}


@pytest.mark.parametrize(
    ("parts", "expected_text"),
    [
        ([TEXT_PART, make_image_part(), make_image_part(), make_image_part()], "maxImages"),
        ([make_image_part()], "not blank"),
        ([TEXT_PART | {"text": "\ufeff "}, make_image_part()], "not blank"),
        (
            [TEXT_PART, make_image_part(type="base64", url=None, data="AAAA", byteSize=3)],
            "sourceKinds",
        ),
        ([TEXT_PART, make_image_part(mediaType="image/webp")], "mediaTypes"),
        ([TEXT_PART, make_image_part(byteSize=101)], "maxBytesPerImage"),
        ([TEXT_PART, make_image_part(widthPixels=11)], "maxWidthPixels"),
        ([TEXT_PART, make_image_part(heightPixels=21)], "maxHeightPixels"),
        ([TEXT_PART, make_image_part(heightPixels=11)], "maxPixelsPerImage"),
        ([TEXT_PART, make_image_part(), make_image_part(byteSize=76)], "maxTotalBytes"),
    ],
)
def test_images_are_checked_before_the_mode(parts, expected_text):
    violation = check_turn_input(make_run_input(*parts, mode="plan"), IMAGE_CAPABILITIES)
    assert violation.rule == "input-images"
    assert expected_text in violation.message


def test_turn_input():
    assert (
        check_turn_input(
            make_run_input(TEXT_PART | {"text": "\x85"}, make_image_part(), make_image_part()),
            IMAGE_CAPABILITIES,
        )
        is None
    )
    assert check_turn_input(make_run_input(TEXT_PART), TEXT_CAPABILITIES) is None
    assert check_turn_input(
        make_run_input(TEXT_PART, make_image_part()), TEXT_CAPABILITIES
    ).path == ("parts", 1)
    assert (
        check_turn_input(make_run_input(TEXT_PART, mode="plan"), TEXT_CAPABILITIES).rule
        == "input-mode"
    )


def test_steering_has_its_own_limits():
    content = {"parts": [TEXT_PART, make_image_part()]}
    assert check_steering_input(content, IMAGE_CAPABILITIES).rule == "steering-unsupported"
    for capabilities, rule in ((IMAGE_CAPABILITIES, None), (TEXT_CAPABILITIES, "input-images")):
        turns = TEXT_CAPABILITIES["turns"] | {
            "steer": {"kind": "supported", "input": capabilities["input"]}
        }
        violation = check_steering_input(content, IMAGE_CAPABILITIES | {"turns": turns})
        assert (violation and violation.rule) == rule


@pytest.mark.parametrize(
    ("values", "selectable", "managed"),
    [
        ({}, None, None),
        ({"effort": "low"}, None, "config-key"),
        ({"effort": ["low"], "model": "x"}, "config-value", "config-key"),
        ({"model": "x", "effort": "odd"}, "config-key", "config-key"),
    ],
)
def test_configuration(values, selectable, managed):
    for capabilities, rule in (
        (TEXT_CAPABILITIES, selectable),
        (TEXT_CAPABILITIES | {"configuration": {"kind": "managed"}}, managed),
    ):
        violation = check_configuration({"revision": "r", "values": values}, capabilities)
        assert (violation and violation.rule) == rule


def test_an_image_may_come_alone_if_the_provider_says_so():
    capabilities = TEXT_CAPABILITIES | {
        "input": {"text": True, "images": IMAGE_SUPPORT | {"supportsImageOnly": True}}
    }
    assert check_turn_input(make_run_input(make_image_part()), capabilities) is None
