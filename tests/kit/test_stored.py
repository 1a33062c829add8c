"""What 0.2.0 wrote and pickled still opens."""

import json
import pickle

import pytest

import agentproto as ap

from ..support import FIXTURES

pytestmark = pytest.mark.usefixtures("with_and_without_speedups")
STORED = FIXTURES / "stored" / "models-0.2.0"


def load_pickle(name):
    return pickle.loads((STORED / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ["reading", "event", "configuration", "turn", "page"])
def test_a_model(name):
    stored_value = load_pickle(name)
    text = (STORED / f"{name}.json").read_text(encoding="utf-8").strip()
    assert ap.parse_json(type(stored_value), text) == stored_value
    assert ap.to_json(stored_value) == text
    assert ap.to_dict(stored_value).keys() == json.loads(text).keys()


def test_a_float_that_was_held_as_an_int():
    assert repr(load_pickle("reading").whole) == "1.0"


def test_results_errors_and_parsers():
    success, failure, error, parser = load_pickle("results")
    assert success == ap.safe_parse(ap.JsonObject, {"a": [1]}) and type(success.data) is frozendict
    assert failure == ap.safe_parse(ap.AgentSessionId, "") and error.issues == failure.issues
    assert parser is ap.parse_agent_event
