"""The guarantees of `EventEmitter` on which each format's adapter may rely."""

import pytest

from agentproto.adapters import ACP
from agentproto.adapters.redaction import Redactor

from .acp_lines import make_rpc


@pytest.fixture
def adapter():
    return ACP()


@pytest.fixture
def emitter(adapter):
    redactor = Redactor([("DB_PASSWORD", "postgres")])
    return adapter.attach_driver(cwd="/w", first_turn_id="turn", redactor=redactor)


def test_a_request_turn_starts_before_its_request(adapter, emitter):
    emitter.ensure_request_turn()
    assert [event.type for event in adapter.flush()] == ["turn.started"]


def test_a_failure_without_a_reason_has_its_code_as_the_message(adapter, emitter):
    emitter.end_turn(error_code="turn_failed")
    error = adapter.flush()[-1].payload.error
    assert (error.code, error.message) == ("turn_failed", "turn_failed")


def test_finishing_an_item_that_is_not_open_closes_no_request(adapter, emitter):
    adapter.feed(make_rpc("elicitation/create", 1, toolCallId="c"))
    emitter.finish_item("c")
    assert adapter.flush() == []
    assert emitter.is_waiting


def test_an_item_that_is_not_open_is_not_denied(emitter):
    emitter.mark_denied("c")
    assert not emitter.is_denied("c")
