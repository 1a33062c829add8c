"""The cache in which the API functions look up a type."""

import pytest

import agentproto as ap
from agentproto.kit import model
from agentproto.kit.internal import parse_decoded


@pytest.mark.parametrize(
    "call",
    [
        lambda target_type: ap.parse(target_type, {}),
        lambda target_type: ap.parse_json(target_type, "{}"),
        lambda target_type: parse_decoded(target_type, {}),
        lambda target_type: ap.to_json({}, target_type),
        lambda target_type: ap.to_dict({}, target_type),
    ],
    ids=["parse", "parse_json", "parse_decoded", "to_json", "to_dict"],
)
def test_known_type_is_found_without_hashing_it(call):
    hashed_classes = []

    class HashRecorder(type):
        def __hash__(cls):
            hashed_classes.append(cls)
            return id(cls)

    @model
    class Ping(metaclass=HashRecorder):
        pass

    call(Ping)
    hashed_classes.clear()
    call(Ping)
    assert hashed_classes == []
