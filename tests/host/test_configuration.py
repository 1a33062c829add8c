"""`configuration`, `configure` and the capabilities that describe them."""

import asyncio

import pytest

import agentproto as ap
from agentproto.adapters.configuration import to_capability_id

from ..adapters.support import get_notices, get_outcomes
from .session_support import (
    async_test,
    have_all_exited,
    open_fake_session,
    read_agent_log,
    run_turn,
    uses_processes,
)
from .support import (
    DriverHarness,
    connect_driver,
    for_each_agent,
    get_last_error_message,
    list_calls,
    raises_validation_error,
    start_driver_turn,
)

# Codex gets its settings with each prompt, so it has no reply to a setting.
for_each_replying_agent = pytest.mark.parametrize("agent_name", ["claude", "acp"])
# The call that carries the setting, and the value's path in its parameters.
SETTING_LOCATIONS = {
    ("claude", "model"): ("set_model", "model"),
    ("claude", "effort"): ("apply_flag_settings", "settings", "effortLevel"),
    ("codex", "model"): ("turn/start", "model"),
    ("codex", "effort"): ("turn/start", "effort"),
    ("acp", "model"): ("session/set_config_option", "value"),
    ("acp", "effort"): ("session/set_config_option", "value"),
}


def get_sent_setting(harness, key):
    """Return the last value for `key` that the current process has got, or None."""
    value = dict(list_calls(harness.sent))
    for name in SETTING_LOCATIONS[harness.agent_name, key]:
        value = value and value.get(name)
    return value


def get_options(harness):
    fields = harness.driver.capabilities.configuration.fields
    return {field.key: field.option_ids for field in fields}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("acceptEdits", "accept-edits"),
        ("openai/GPT-5.5", "openai:gpt-5.5"),
        ("opus[1m]", "opus-1m-"),
        ("4o", "v4o"),
        ("x" * 200, "x" * 100),
    ],
)
def test_capability_id(name, expected):
    assert to_capability_id(name) == expected


@pytest.mark.parametrize(
    ("agent_name", "interaction_modes", "keys"),
    [
        ("claude", ["default", "plan"], ["effort", "mode", "model"]),
        ("codex", ["default"], ["approval-policy", "effort", "mode", "model"]),
        ("acp", ["default", "plan"], ["effort", "mode", "model"]),
    ],
)
def test_capabilities(agent_name, interaction_modes, keys):
    harness = connect_driver(agent_name)
    harness.run_turn()
    capabilities = ap.to_dict(harness.driver.capabilities)
    assert capabilities["providerKey"] == harness.driver.adapter.name
    assert capabilities["sessions"]["resume"]
    assert capabilities["sessions"]["branch"] == {"kind": "through_turn"}
    assert capabilities["turns"]["interactionModes"] == interaction_modes
    assert capabilities["turns"]["steer"]["kind"] == "supported"
    assert capabilities["requests"] == {"approval": True, "elicitation": {"kind": "structured"}}
    assert not capabilities["interactionExtensions"]["slashCommands"]
    assert list(get_options(harness)) == keys


@for_each_agent
def test_each_advertised_option_is_accepted(agent_name):
    harness = connect_driver(agent_name)
    for key, option_ids in get_options(harness).items():
        for option_id in option_ids:
            harness.configure(**{key: option_id})
            assert harness.driver.configuration_error is None
            harness.run_turn()
            assert connect_driver(agent_name, configuration={key: option_id}).driver.is_ready
    assert set(get_outcomes(harness.events)) == {"completed"}
    assert not get_notices(harness.events)
    harness.assert_valid_stream()


@pytest.mark.parametrize(
    ("agent_name", "option_id", "expected"),
    [("claude", "opus-1m-", "opus[1m]"), ("acp", "vendor:large", "vendor/Large")],
)
def test_agent_gets_own_spelling(agent_name, option_id, expected):
    harness = connect_driver(agent_name, configuration={"model": option_id})
    assert get_sent_setting(harness, "model") == expected


@for_each_agent
@pytest.mark.parametrize(("key", "value"), [("model", "unlisted"), ("effort", "high")])
def test_initial_setting_reaches_agent(agent_name, key, value):
    configuration = ap.AgentSessionConfiguration(revision="1", values={key: value})
    harness = connect_driver(agent_name, configuration=configuration)
    harness.start_turn()
    assert get_sent_setting(harness, key) == value


@for_each_agent
def test_setting_applies_from_next_turn_and_after_restart(agent_name):
    harness = start_driver_turn(agent_name)
    assert harness.configure(effort="high") == []
    harness.end_turn()
    harness.run_turn()
    assert get_sent_setting(harness, "effort") == "high"
    harness.restart()
    harness.run_turn()
    assert get_sent_setting(harness, "effort") == "high"


def test_setting_waits_for_end_of_unprompted_turn():
    harness = connect_driver("claude")
    harness.agent.start_turn()
    harness.exchange()
    assert harness.configure(model="haiku") == []
    assert list_calls(harness.end_turn()) == [("set_model", {"model": "haiku"})]


def test_setting_waits_for_turn_whose_prompt_was_sent():
    harness = connect_driver("claude")
    harness.exchange(harness.send())
    assert harness.configure(model="haiku") == []


def test_configuration_is_managed_until_agent_lists_settings():
    capabilities = DriverHarness("acp").driver.capabilities
    assert ap.to_dict(capabilities.configuration) == {"kind": "managed"}


@for_each_agent
def test_unanswered_setting_survives_restart(agent_name):
    harness = connect_driver(agent_name)
    harness.driver.configure({"effort": "high"})
    harness.restart()
    harness.run_turn()
    assert get_sent_setting(harness, "effort") == "high"


@for_each_agent
def test_later_value_replaces_unanswered_one(agent_name):
    harness = connect_driver(agent_name)
    harness.driver.configure({"model": "first"})
    harness.configure(model="second")
    harness.run_turn()
    assert get_sent_setting(harness, "model") == "second"


def test_later_value_replaces_other_spelling():
    harness = connect_driver("codex", configuration={"approval-policy": "untrusted"})
    for key, value in [("approvalPolicy", "never"), ("approval-policy", "on-request")]:
        harness.configure(**{key: value})
        harness.restart()
        harness.run_turn()
        assert harness.get_call_params("turn/start")["approvalPolicy"] == value


def test_later_value_replaces_each_spelling_from_before_the_handshake():
    choices = {"fastMode": ["off", "on", "auto"]}
    harness = DriverHarness("acp", configuration={"fastMode": "off", "fast-mode": "on"})
    harness.connect(choices=choices, settings={"fastMode": "off"})
    harness.configure(fastMode="auto")
    harness.driver.ended("")
    harness.connect(choices=choices, settings={"fastMode": "off"})
    assert harness.agent.settings == {"fastMode": "auto"}


def test_model_is_applied_first():
    sent = connect_driver("claude").configure(effort="high", model="haiku")
    assert [method for method, _ in list_calls(sent)] == ["set_model", "apply_flag_settings"]


def test_codex_mode_and_approval_policy():
    harness = connect_driver("codex", configuration={"approvalPolicy": "untrusted"})
    assert harness.get_call_params("thread/start")["approvalPolicy"] == "untrusted"
    harness.configure(**{"mode": "workspace-write", "approval-policy": "on-request"})
    harness.run_turn()
    params = harness.get_call_params("turn/start")
    assert params["sandboxPolicy"]["type"] == "workspaceWrite"
    assert params["approvalPolicy"] == "on-request"
    harness.restart()
    params = harness.get_call_params("thread/resume")
    assert (params["sandbox"], params["approvalPolicy"]) == ("workspace-write", "on-request")


@for_each_agent
@pytest.mark.parametrize(
    ("values", "pattern"),
    [
        ({"color": "red"}, "configuration.color: the agent has no such setting"),
        ({"model": "valid", "effort": "max"}, "configuration.effort: the agent has no such value"),
        ({"effort": 3}, "configuration.effort: expected"),
    ],
)
def test_unoffered_setting_changes_nothing(agent_name, values, pattern):
    harness = start_driver_turn(agent_name)
    with raises_validation_error(pattern):
        harness.driver.configure(values)
    harness.end_turn()
    harness.run_turn()
    assert get_sent_setting(harness, "model") is None


def test_agent_without_settings_rejects_them_during_turn():
    harness = DriverHarness("acp")
    harness.connect(choices={})
    harness.start_turn()
    with raises_validation_error("no such setting; it offers: none"):
        harness.driver.configure({"model": "any"})


@for_each_replying_agent
def test_rejected_setting_keeps_previous_value(agent_name):
    harness = connect_driver(agent_name, configuration={"model": "first"})
    harness.configure(model="rejected", effort="high")
    assert harness.driver.configuration_error.issues[0].path == ("configuration", "model")
    harness.restart()
    assert harness.driver.is_ready
    assert get_sent_setting(harness, "model") == "first"
    assert "high" not in str(harness.sent)


@for_each_replying_agent
def test_rejected_setting_fails_waiting_prompt(agent_name):
    harness = connect_driver(agent_name)
    harness.driver.configure({"model": "rejected"})
    harness.exchange(harness.send())
    assert harness.agent.queued_prompts == []
    assert get_last_error_message(harness.events).endswith("Invalid value")
    harness.run_turn()
    assert get_outcomes(harness.events) == ["failed", "completed"]


@for_each_replying_agent
def test_setting_rejected_after_turn_is_warning(agent_name):
    harness = start_driver_turn(agent_name)
    harness.configure(model="rejected")
    harness.end_turn()
    assert [code for code, _ in get_notices(harness.events)] == ["configuration_rejected"]
    harness.assert_valid_stream()


def test_setting_rejected_during_unprompted_turn_stops_process():
    harness = connect_driver("claude")
    harness.driver.configure({"model": "rejected"})
    harness.agent.start_turn()
    harness.exchange()
    assert harness.driver.stop_reason.endswith("Invalid value")


@for_each_replying_agent
def test_setting_rejected_by_next_process_is_dropped(agent_name):
    harness = connect_driver(agent_name)
    harness.driver.ended("")
    harness.driver.configure({"model": "rejected"})
    harness.connect()
    assert harness.driver.stop_reason.endswith("Invalid value")
    harness.restart()
    assert harness.driver.is_ready


@uses_processes
@for_each_agent
@async_test
async def test_session_rejects_initial_setting(agent_name):
    with raises_validation_error("configuration.effort: the agent has no such value"):
        await open_fake_session(agent_name, configuration={"effort": "max"}).__aenter__()
    assert have_all_exited()


@uses_processes
@for_each_replying_agent
@async_test
async def test_session_configure_waits_for_agent(agent_name):
    async with open_fake_session(agent_name) as session:
        await session.configure({"mode": "accept-edits"})
        assert session.mode == "acceptEdits"
        with raises_validation_error("configuration.model: The agent rejected"):
            await session.configure({"model": "rejected"})
        await asyncio.gather(*(session.configure({"model": name}) for name in ("first", "second")))
        assert "second" in str(read_agent_log()[-1])
        assert get_outcomes(await run_turn(session, "say Done")) == ["completed"]
