"""Loading the images of a prompt."""

import pytest

from agentproto.adapters.prompts import Image, load_parts

from .support import FakeFiles, make_file_image, make_turn_input, raises_validation_error

FILE_IMAGE = make_file_image("/a.png")
URL_SOURCE = {
    "type": "url",
    "url": "https://images.test/a.png",
    "mediaType": "image/png",
    "byteSize": 3,
    "widthPixels": 1,
    "heightPixels": 1,
}


def test_image_file_is_loaded():
    parts = load_parts(make_turn_input("See", FILE_IMAGE), FakeFiles())
    assert parts == ["See", Image("image/png", b"PNG")]


@pytest.mark.parametrize(
    ("image", "files"),
    [(FILE_IMAGE, None), ({"type": "image", "source": URL_SOURCE}, FakeFiles())],
    ids=["no file access", "url"],
)
def test_image_that_cannot_be_loaded_is_rejected(image, files):
    with raises_validation_error("expected a file") as raised:
        load_parts(make_turn_input("See", image), files)
    assert [issue.path for issue in raised.value.issues] == [("parts", 1, "source")]
