"""The ACP driver, without a process."""

import pytest

import agentproto as ap
from agentproto.adapters.emitter import TurnOutcome
from agentproto.streams import Transcript

from ..adapters.acp_lines import (
    make_chunk,
    make_error_response,
    make_permission_request,
    make_response,
    make_rpc,
    make_stop_response,
    make_tool_call,
    make_update,
)
from ..adapters.support import (
    get_notices,
    get_opened_requests,
    get_outcomes,
    make_approval_resolution,
    make_elicitation_resolution,
    summarize_items,
)
from .support import (
    DriverHarness,
    get_last_answer,
    get_last_error_message,
    get_user_messages,
    make_binding,
    make_inline_image,
    make_plan_input,
    make_turn_input,
    raises_validation_error,
)

LOAD_CAPABILITY = {"loadSession": True}
AUTH_METHODS = [{"id": "api-key"}, {"id": "browser"}]
INITIALIZE_ERROR = "The agent rejected initialize."
CANCELED_PERMISSION = {"outcome": {"outcome": "cancelled"}}
CANCELED_FORM = {"action": "cancel"}


def make_modes(current, *others):
    offered = [{"id": name} for name in (current, *others)]
    return {"modes": {"currentModeId": current, "availableModes": offered}}


def make_config_option(category, current, *others):
    offered = [{"value": name} for name in (current, *others)]
    return {"id": f"{category}!", "category": category, "currentValue": current, "options": offered}


def make_client_response(rpc_id, **body):
    return {"jsonrpc": "2.0", "id": rpc_id, **body}


def respond_to(harness, sent, /, **result):
    [call] = sent
    return harness.receive(make_response(call["id"], **result))


def respond_with_null(harness, sent):
    [call] = sent
    return harness.receive(make_client_response(call["id"], result=None))


def summarize_call(sent):
    """Return the method of the one call in `sent`, and its arguments except the session id."""
    [call] = sent
    params = dict(call["params"])
    assert params.pop("sessionId") == "s"
    return call["method"], *params.values()


def get_method(sent):
    return summarize_call(sent)[0]


def initialize_agent(harness, capabilities=LOAD_CAPABILITY, **result):
    sent = harness.start()
    return respond_to(harness, sent, protocolVersion=1, agentCapabilities=capabilities, **result)


def open_ready_session(capabilities=LOAD_CAPABILITY, mode=None, **session):
    harness = DriverHarness("acp", mode=mode)
    sent = initialize_agent(harness, capabilities)
    assert respond_to(harness, sent, sessionId="s", **session) == []
    assert harness.driver.is_ready
    return harness


def finish_turn(harness, sent):
    assert get_method(sent) == "session/prompt"
    assert respond_to(harness, sent, stopReason="end_turn") == []


# The handshake


def test_initialize_describes_client():
    [call] = DriverHarness("acp").start()
    assert call["params"] == {
        "protocolVersion": 1,
        "clientInfo": {"name": "agentproto", "version": ap.__version__},
        "clientCapabilities": {
            "fs": {"readTextFile": False, "writeTextFile": False},
            "terminal": False,
            "elicitation": {"form": {}},
            "session": {"notices": {}, "compaction": {}, "cursors": {}},
            "plan": {},
            "subagents": {},
        },
    }


def test_new_session():
    harness = DriverHarness("acp", trust_project=True, expand_prompts=True)
    [call] = initialize_agent(harness)
    assert (call["method"], call["params"]) == ("session/new", {"cwd": "/w", "mcpServers": []})
    assert harness.driver.is_preparing
    respond_to(harness, [call], sessionId="s", models={"currentModelId": "m"})
    assert harness.driver.is_ready
    assert harness.driver.binding == make_binding("s")
    assert harness.driver.adapter.model == "m"


def test_stdio_mcp_server_needs_no_capability():
    harness = DriverHarness("acp", mcp_servers={"db": {"command": "serve"}})
    [call] = initialize_agent(harness, {})
    assert call["params"]["mcpServers"] == [
        {"name": "db", "command": "serve", "args": [], "env": []}
    ]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ({"result": {"protocolVersion": 2}}, "The agent speaks a version of ACP other than 1."),
        ({"result": None}, "The agent speaks a version of ACP other than 1."),
        (
            {"error": {"message": "Log in", "data": {"details": "No key"}}},
            f"{INITIALIZE_ERROR}\nLog in\nNo key",
        ),
        ({"result": None, "error": {"message": "Log in"}}, f"{INITIALIZE_ERROR}\nLog in"),
        ({}, INITIALIZE_ERROR),
    ],
)
def test_failed_handshake_has_reason(body, reason):
    harness = DriverHarness("acp")
    [call] = harness.start()
    assert harness.receive(make_client_response(call["id"], **body)) == []
    assert harness.driver.stop_reason == reason
    assert not harness.driver.is_preparing


@pytest.mark.parametrize("respond", [respond_to, respond_with_null])
def test_session_without_id_fails_handshake(respond):
    harness = DriverHarness("acp")
    respond(harness, initialize_agent(harness))
    assert harness.driver.stop_reason == "The agent gave its session no id."
    assert harness.driver.argument_error is None


@pytest.mark.parametrize(
    ("options", "capabilities", "path"),
    [
        ({"resume": make_binding("s")}, {}, ("resume",)),
        ({"branch": make_binding("s")}, LOAD_CAPABILITY, ("branch",)),
        (
            {"branch": make_binding("s", "anchor")},
            {"sessionCapabilities": {"fork": {}}},
            ("branch", "historyAnchor"),
        ),
        ({"instructions": "Be brief."}, {}, ("instructions",)),
        ({"mcp_servers": {"web": {"url": "https://mcp.test/"}}}, {}, ("mcp_servers", "web")),
        ({"auth_method": "api-key"}, {}, ("auth_method",)),
    ],
)
def test_unsupported_argument_fails_handshake(options, capabilities, path):
    harness = DriverHarness("acp", **options)
    assert initialize_agent(harness, capabilities, agentInfo={"name": "gemini-cli"}) == []
    assert [issue.path for issue in harness.driver.argument_error.issues] == [path]
    assert not harness.driver.is_preparing


def test_auth_method_precedes_session():
    harness = DriverHarness("acp", auth_method="api-key")
    [call] = initialize_agent(harness, authMethods=AUTH_METHODS)
    assert (call["method"], call["params"]) == ("authenticate", {"methodId": "api-key"})
    assert respond_to(harness, [call])[0]["method"] == "session/new"


@pytest.mark.parametrize(
    ("auth_methods", "offered"), [(AUTH_METHODS, "'api-key', 'browser'"), ([], "none")]
)
def test_unknown_auth_method_lists_methods(auth_methods, offered):
    harness = DriverHarness("acp", auth_method="password")
    initialize_agent(harness, authMethods=auth_methods)
    assert harness.driver.stop_reason == f"the agent has no such method; it offers: {offered}"


def test_authentication_error_lists_methods():
    harness = DriverHarness("acp")
    [call] = initialize_agent(harness, authMethods=AUTH_METHODS)
    assert harness.receive(make_error_response(call["id"], -32000)) == []
    assert harness.driver.stop_reason.endswith("Pass auth_method, as one of: 'api-key', 'browser'.")


@pytest.mark.parametrize(("code", "auth_methods"), [(-32603, AUTH_METHODS), (-32000, [])])
def test_other_session_error_suggests_no_auth_method(code, auth_methods):
    harness = DriverHarness("acp")
    [call] = initialize_agent(harness, authMethods=auth_methods)
    harness.receive(make_error_response(call["id"], code))
    assert "auth_method" not in harness.driver.stop_reason


def test_request_during_handshake_is_declined():
    harness = DriverHarness("acp")
    harness.start()
    login = make_rpc("elicitation/create", 1, session=None, message="Log in")
    assert harness.receive(login) == [make_client_response(1, result=CANCELED_FORM)]
    harness.driver.ended("Gone.")
    assert not harness.driver.is_preparing
    assert not harness.events


@pytest.mark.parametrize(
    ("resume", "expected"), [(None, [("notice", "Slow")]), (make_binding("s"), [])]
)
def test_notice_during_handshake_is_kept_unless_replayed(resume, expected):
    harness = DriverHarness("acp", resume=resume)
    sent = initialize_agent(harness)
    harness.receive(make_update("notice", session=None, title="Slow"))
    respond_to(harness, sent, sessionId="s")
    finish_turn(harness, harness.send())
    assert get_notices(harness.events) == expected


def test_minimal_agent_has_minimal_capabilities():
    capabilities = open_ready_session({}).driver.capabilities
    assert not capabilities.sessions.resume
    assert capabilities.sessions.branch.kind == "unsupported"
    assert capabilities.input.images.kind == "unsupported"
    assert capabilities.turns.steer.kind == "unsupported"
    assert capabilities.turns.interaction_modes == ("default",)
    assert capabilities.configuration.kind == "managed"


def test_image_prompt():
    harness = open_ready_session({"promptCapabilities": {"image": True}})
    image = {"type": "image", "mimeType": "image/png", "data": "UE5H"}
    sent = harness.send(make_turn_input("See", make_inline_image()))
    assert summarize_call(sent) == ("session/prompt", [{"type": "text", "text": "See"}, image])
    finish_turn(harness, sent)
    [turn] = Transcript(harness.events).turns
    assert summarize_items(turn) == [("user_message", "completed", "See")]


# Resuming


@pytest.mark.parametrize(
    ("capabilities", "method"),
    [
        (LOAD_CAPABILITY, "session/load"),
        (LOAD_CAPABILITY | {"sessionCapabilities": {"resume": {}}}, "session/resume"),
    ],
)
def test_replayed_history_is_skipped(capabilities, method):
    harness = DriverHarness("acp", resume=make_binding("s"))
    sent = initialize_agent(harness, capabilities)
    assert get_method(sent) == method
    harness.receive(make_chunk("Old", role="user"), make_chunk("Old"))
    respond_to(harness, sent)
    harness.receive(make_chunk("Late"))
    assert not harness.events
    sent = harness.send()
    harness.receive(make_chunk("New"))
    finish_turn(harness, sent)
    assert get_last_answer(harness.events) == "New"
    harness.assert_valid_stream()


def test_session_id_may_start_with_hyphen():
    harness = DriverHarness("acp", resume=make_binding("-a1"))
    assert initialize_agent(harness)[0]["params"]["sessionId"] == "-a1"


@pytest.mark.parametrize(
    ("last_page", "is_listed"),
    [
        ({"sessions": [{"sessionId": "s", "cwd": "/w"}]}, True),
        ({"sessions": [{"sessionId": "s", "cwd": "/other"}]}, False),
        ({"sessions": [{"sessionId": "other", "cwd": "/w"}]}, False),
        (None, False),
    ],
)
def test_opencode_resumes_only_in_original_cwd(last_page, is_listed):
    harness = DriverHarness("acp", resume=make_binding("s"))
    sent = initialize_agent(harness, agentInfo={"name": "OpenCode"})
    [call] = respond_to(harness, sent, sessions=[], nextCursor="page2")
    assert call["params"] == {"cwd": "/w", "cursor": "page2"}
    sent = harness.receive(make_client_response(call["id"], result=last_page))
    if is_listed:
        assert get_method(sent) == "session/load"
    else:
        assert "no such conversation in this directory" in harness.driver.stop_reason


@pytest.mark.parametrize(
    ("fields", "expected_anchor"),
    [
        ({"anchor": {"position": "after"}}, "second"),
        ({"anchor": {"position": "before"}}, "first"),
        ({"capabilities": {}}, "first"),
        ({"cursorId": None}, "first"),
    ],
)
def test_anchor_is_last_fork_point_after_message(fields, expected_anchor):
    harness = open_ready_session()
    sent = harness.send()
    cursor = {"cursorId": "first", "capabilities": {"fork": {}}}
    harness.receive(make_update("cursor_update", **cursor))
    harness.receive(make_update("cursor_update", **cursor | {"cursorId": "second"} | fields))
    finish_turn(harness, sent)
    assert harness.driver.binding == make_binding("s", expected_anchor)


# Modes

GROUPED_MODE_OPTION = make_config_option("mode", "yolo") | {
    "options": [make_config_option("", "yolo"), make_config_option("", "default")]
}
OPTION_WITHOUT_CATEGORY = make_config_option(None, "yolo", "ask") | {"id": "mode"}
SECOND_MODE_OPTION = make_config_option("mode", "terse", "default") | {"id": "persona"}


@pytest.mark.parametrize(
    ("session", "mode", "call"),
    [
        (make_modes("yolo", "default"), None, ("session/set_mode", "default")),
        (make_modes("default", "edit"), "edit", ("session/set_mode", "edit")),
        (
            make_modes("agent", "read-only", "workspace-write"),
            None,
            ("session/set_mode", "workspace-write"),
        ),
        (
            make_modes("a", "default") | {"configOptions": [GROUPED_MODE_OPTION]},
            None,
            ("session/set_config_option", "mode!", "default"),
        ),
        (
            {"configOptions": [GROUPED_MODE_OPTION, SECOND_MODE_OPTION]},
            None,
            ("session/set_config_option", "mode!", "default"),
        ),
        (
            {"configOptions": [OPTION_WITHOUT_CATEGORY]},
            "ask",
            ("session/set_config_option", "mode", "ask"),
        ),
    ],
)
def test_mode_is_set_before_prompt(session, mode, call):
    harness = DriverHarness("acp", mode=mode)
    harness.send()
    sent = respond_to(harness, initialize_agent(harness), sessionId="s", **session)
    assert summarize_call(sent) == call
    assert not harness.driver.is_ready
    finish_turn(harness, respond_to(harness, sent))
    assert harness.driver.mode == call[-1]


@pytest.mark.parametrize(("session", "offered"), [(make_modes("a", "b"), "'a', 'b'"), ({}, "none")])
def test_unknown_mode_fails_handshake(session, offered):
    harness = DriverHarness("acp", mode="x")
    assert respond_to(harness, initialize_agent(harness), sessionId="s", **session) == []
    [issue] = harness.driver.argument_error.issues
    assert issue.path == ("mode",)
    assert issue.message.endswith(f"it offers: {offered}")


def test_reply_is_complete_state():
    options = [make_config_option("mode", "yolo", "ask")]
    harness = DriverHarness("acp", mode="ask")
    sent = respond_to(harness, initialize_agent(harness), sessionId="s", configOptions=options)
    respond_to(harness, sent, configOptions=options)
    assert harness.driver.mode == "yolo"
    assert "did not apply" in str(harness.driver.argument_error)


def test_null_reply_confirms_mode():
    harness = open_ready_session(**make_modes("ask", "edit"))
    harness.driver.configure({"mode": "edit"})
    respond_with_null(harness, harness.drain_sent())
    assert harness.driver.mode == "edit"


def test_agent_may_expand_model_alias():
    harness = open_ready_session(configOptions=[make_config_option("model", "small-1")])
    harness.driver.configure({"model": "large"})
    options = [make_config_option("model", "large-2")]
    respond_to(harness, harness.drain_sent(), configOptions=options)
    assert harness.driver.configuration_error is None
    assert harness.driver.adapter.model == "large-2"


def test_option_update_replaces_choices():
    harness = open_ready_session(configOptions=[make_config_option("thought_level", "low")])
    options = [make_config_option("thought_level", "low", "high")]
    harness.receive(make_update("config_option_update", configOptions=options))
    harness.driver.configure({"effort": "high"})
    call = summarize_call(harness.drain_sent())
    assert call == ("session/set_config_option", "thought_level!", "high")


@pytest.mark.parametrize("fields", [{"id": None}, {"currentValue": True}])
def test_option_without_id_or_text_value_is_no_setting(fields):
    harness = open_ready_session(configOptions=[make_config_option("mode", "ask") | fields])
    assert harness.driver.mode is None
    assert harness.driver.capabilities.configuration.kind == "managed"


def test_mode_update_of_own_session_is_tracked():
    harness = open_ready_session(**make_modes("build", "plan"))
    assert harness.driver.mode == "build"
    harness.receive(make_update("current_mode_update", currentModeId="plan"))
    harness.receive(make_update("current_mode_update", session="other", currentModeId="yolo"))
    assert harness.driver.mode == "plan"


def test_legacy_model_selector():
    models = {"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "b"}]}
    harness = open_ready_session(models=models)
    harness.driver.configure({"model": "b"})
    assert summarize_call(harness.drain_sent()) == ("session/set_model", "b")


def test_plan_turn_restores_previous_mode():
    harness = open_ready_session(mode="edit", **make_modes("edit", "default", "plan"))
    sent = harness.send(make_plan_input())
    assert summarize_call(sent) == ("session/set_mode", "plan")
    assert harness.receive(make_chunk("The mode is now plan."), make_response("unknown")) == []
    finish_turn(harness, respond_to(harness, sent))
    finish_turn(harness, harness.send(make_plan_input()))
    assert harness.driver.mode == "plan"
    sent = harness.send()
    assert summarize_call(sent) == ("session/set_mode", "edit")
    finish_turn(harness, respond_to(harness, sent))
    harness.receive(make_update("current_mode_update", currentModeId="default"))
    finish_turn(harness, harness.send())
    assert get_outcomes(harness.events) == ["completed"] * 4
    harness.assert_valid_stream()


def test_mode_configured_after_plan_turn_stays():
    harness = open_ready_session(**make_modes("default", "edit", "plan"))
    finish_turn(harness, respond_to(harness, harness.send(make_plan_input())))
    harness.driver.configure({"mode": "edit"})
    respond_to(harness, harness.drain_sent())
    finish_turn(harness, harness.send())
    assert harness.driver.mode == "edit"


def test_plan_mode_ends_with_its_process():
    harness = open_ready_session(**make_modes("build", "plan"))
    respond_to(harness, harness.send(make_plan_input()))
    harness.driver.ended("Gone.")
    harness.send()
    sent = respond_to(harness, initialize_agent(harness), **make_modes("plan", "build"))
    assert summarize_call(sent) == ("session/set_mode", "build")


def test_restart_in_plan_mode_returns_to_the_mode_before_it():
    def make_options(collaboration_mode):
        choices = {"default", "pair", "plan"} - {collaboration_mode}
        return [
            make_config_option("mode", "ask"),
            make_config_option("collaboration_mode", collaboration_mode, *sorted(choices)),
        ]

    harness = open_ready_session(configOptions=make_options("pair"))
    respond_to(harness, harness.send(make_plan_input()))
    harness.driver.ended("Gone.")
    harness.send()
    sent = respond_to(harness, initialize_agent(harness), configOptions=make_options("plan"))
    assert summarize_call(sent) == ("session/set_config_option", "collaboration_mode!", "pair")


@pytest.mark.parametrize(
    ("resume", "mode", "other_choice", "method"),
    [
        (make_binding("s"), None, "default", "session/set_config_option"),
        (make_binding("s"), None, "anything_goes", "session/prompt"),
        (make_binding("s"), "plan", "default", "session/prompt"),
        (None, None, "default", "session/prompt"),
    ],
)
def test_resumed_plan_mode_is_left_only_for_default(resume, mode, other_choice, method):
    harness = DriverHarness("acp", resume=resume, mode=mode)
    options = [
        make_config_option("mode", "plan"),
        make_config_option("collaboration_mode", "plan", other_choice),
    ]
    respond_to(harness, initialize_agent(harness), sessionId="s", configOptions=options)
    assert get_method(harness.send()) == method


def test_resumed_collaboration_mode_other_than_plan_stays():
    harness = DriverHarness("acp", resume=make_binding("s"))
    options = [make_config_option("collaboration_mode", "pair", "default", "plan")]
    respond_to(harness, initialize_agent(harness), configOptions=options)
    assert get_method(harness.send()) == "session/prompt"


def test_option_update_of_own_session_is_tracked():
    plan_option = make_config_option("collaboration_mode", "default", "plan")
    options = [make_config_option("mode", "ask", "edit"), plan_option]
    harness = open_ready_session(configOptions=options, **make_modes("ask", "edit"))
    finish_turn(harness, respond_to(harness, harness.send(make_plan_input())))
    changed = [None, make_config_option("mode", "edit"), plan_option]
    harness.receive(make_update("config_option_update", configOptions=changed))
    harness.receive(make_update("config_option_update", session="other", configOptions=options))
    assert harness.driver.mode == "edit"
    call = summarize_call(harness.send(make_plan_input()))
    assert call == ("session/set_config_option", "collaboration_mode!", "plan")


def test_interruption_during_mode_change_drops_prompt():
    harness = open_ready_session(**make_modes("default", "plan"))
    sent = harness.send(make_plan_input())
    assert harness.interrupt(outcome=TurnOutcome.EXPIRED) == []
    assert respond_to(harness, sent) == []
    assert get_outcomes(harness.events) == ["expired"]
    harness.assert_valid_stream()


# The agent's requests


@pytest.mark.parametrize("method", ["fs/read_text_file", "terminal/create", "session/prompt", 3])
@pytest.mark.parametrize("rpc_id", [0, "call_3"])
def test_unknown_method_gets_error(method, rpc_id):
    harness = open_ready_session()
    sent = harness.send()
    error = {"code": -32601, "message": "Method not found"}
    replies = harness.receive(make_rpc(method, rpc_id), make_rpc(method))
    assert replies == [make_client_response(rpc_id, error=error)]
    finish_turn(harness, sent)
    assert get_outcomes(harness.events) == ["completed"]
    assert harness.driver.adapter.left_out[str(method)] == 2


def test_url_elicitation_gets_invalid_params():
    harness = open_ready_session()
    harness.send()
    [reply] = harness.receive(make_rpc("elicitation/create", 1, mode="url", url="https://a.test/"))
    assert reply["error"]["code"] == -32602
    assert not harness.driver.is_waiting
    assert harness.driver.adapter.left_out["elicitation/create"] == 1


def test_mode_parameter_of_permission_request_is_ignored():
    harness = open_ready_session()
    harness.send()
    assert harness.receive(make_rpc("session/request_permission", 1, mode="edit")) == []
    assert harness.driver.is_waiting


def test_form_answer_is_validated():
    harness = open_ready_session()
    harness.send()
    schema = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 18}}}
    harness.receive(make_rpc("elicitation/create", 1, message="Age?", requestedSchema=schema))
    [request] = get_opened_requests(harness.events)
    answer = {"fieldId": "age", "kind": "text"}
    with pytest.raises(ap.AgentProtocolValidationError):
        harness.driver.answer(make_elicitation_resolution(request, answer | {"value": "17"}))
    assert harness.driver.answer(make_elicitation_resolution(request, answer | {"value": "18"}))
    assert harness.drain_sent()[0]["result"]["content"] == {"age": 18}


def test_interruption_cancels_open_requests():
    harness = open_ready_session()
    [prompt] = harness.send()
    form = make_rpc("elicitation/create", 2, message="Name?")
    harness.receive(make_permission_request(1, "allow_once"), form)
    cancellation, *replies = harness.interrupt()
    assert summarize_call([cancellation]) == ("session/cancel",)
    assert {reply["id"]: reply["result"] for reply in replies} == {
        1: CANCELED_PERMISSION,
        2: CANCELED_FORM,
    }
    assert harness.driver.is_busy
    harness.receive(make_stop_response(prompt["id"]))
    assert get_outcomes(harness.events) == ["canceled"]
    harness.assert_valid_stream()


def test_agent_withdraws_request():
    harness = open_ready_session()
    harness.send()
    harness.receive(make_permission_request(1, "allow_once"))
    replies = harness.receive(make_rpc("$/cancel_request", requestId=1))
    assert replies == [make_client_response(1, result=CANCELED_PERMISSION)]
    [request] = get_opened_requests(harness.events)
    assert not harness.driver.answer(make_approval_resolution(request, "approved"))


@pytest.mark.parametrize(
    "message",
    [
        make_permission_request(1, session="other"),
        make_permission_request(1, session=[]),
        make_permission_request(1) | {"params": 3},
    ],
)
def test_foreign_or_malformed_request_is_canceled(message):
    harness = open_ready_session()
    sent = harness.send()
    harness.receive(make_chunk("Foreign", session="other"), make_chunk("Own"))
    replies = harness.receive(message) or harness.interrupt()[1:]
    assert replies == [make_client_response(1, result=CANCELED_PERMISSION)]
    finish_turn(harness, sent)
    assert get_last_answer(harness.events) == "Own"
    harness.assert_valid_stream()


def test_sub_agent_request_opens():
    harness = open_ready_session()
    harness.send()
    harness.receive(make_update("subagent_update", sessionId="sub"))
    assert harness.receive(make_permission_request(1, session="sub")) == []
    assert get_opened_requests(harness.events)


def test_request_between_turns_blocks_prompt():
    harness = DriverHarness("acp", resume=make_binding("s"))
    respond_to(harness, initialize_agent(harness))
    assert harness.receive(make_permission_request(1, "allow_once")) == []
    assert harness.driver.is_busy
    [request] = get_opened_requests(harness.events)
    harness.driver.answer(make_approval_resolution(request, "approved"))
    assert not harness.driver.is_busy


# Turns


@pytest.mark.parametrize(
    ("end_turn", "expected"),
    [
        (lambda harness: finish_turn(harness, harness.send()), ["completed", "completed"]),
        (
            lambda harness: harness.driver.skip(harness.driver.prepare("Go")),
            ["completed", "canceled"],
        ),
        (DriverHarness.interrupt, ["canceled"]),
        (lambda harness: harness.driver.ended(""), ["completed"]),
    ],
)
def test_unprompted_output_is_own_turn(end_turn, expected):
    harness = open_ready_session()
    harness.receive(make_chunk("Note", role="user"), make_chunk("Unprompted"))
    end_turn(harness)
    assert get_outcomes(harness.events) == expected
    assert not harness.driver.is_busy
    harness.assert_valid_stream()


def test_only_reply_to_prompt_ends_turn():
    harness = open_ready_session()
    [first] = harness.send()
    harness.receive(make_error_response(first["id"]), make_stop_response(first["id"]))
    assert get_last_error_message(harness.events) == "Broken"
    [second] = harness.send()
    harness.receive(
        make_stop_response(first["id"]),
        make_stop_response(None),
        make_error_response(9),
        make_error_response(None),
        {},
    )
    assert harness.driver.is_busy
    assert get_notices(harness.events) == [("call_failed", "Broken")]
    harness.receive(make_response(second["id"]))
    assert get_last_error_message(harness.events).endswith("reply to the prompt cannot be read.")
    assert get_outcomes(harness.events) == ["failed"] * 2
    assert harness.driver.adapter.left_out["reply"] == 8
    harness.assert_valid_stream()


def test_stop_response_without_id_starts_no_turn():
    harness = open_ready_session()
    harness.receive(make_stop_response(None))
    assert harness.events == []


def test_warning_of_agent_without_settings_waits_for_next_turn():
    harness = open_ready_session()
    harness.driver.ended("Gone.")
    assert harness.events == []
    respond_to(harness, initialize_agent(harness), sessionId="s")
    finish_turn(harness, harness.send())
    assert get_notices(harness.events) == [("agent_exited", "Gone.")]
    harness.assert_valid_stream()


def test_call_id_of_failed_turn_starts_new_item():
    harness = open_ready_session()
    [prompt] = harness.send()
    harness.receive(make_tool_call(), make_response(prompt["id"]))
    sent = harness.send()
    harness.receive(make_tool_call(status="completed"))
    finish_turn(harness, sent)
    statuses = [turn.items["c"].snapshot.status for turn in Transcript(harness.events).turns]
    assert statuses == ["canceled", "completed"]


# Steering


def start_steering():
    """Return a harness, and its calls that send a prompt and then steering input."""
    harness = DriverHarness("acp")
    sent = initialize_agent(harness, _meta={"steering": {"supported": True}})
    respond_to(harness, sent, sessionId="s")
    prompt_calls = harness.send()
    harness.driver.steer("More")
    return harness, prompt_calls, harness.drain_sent()


def test_steering_error_leaves_turn_running():
    harness, prompt_calls, [steering_call] = start_steering()
    harness.receive(make_error_response(steering_call["id"]))
    assert not harness.driver.is_steering
    finish_turn(harness, prompt_calls)
    assert get_user_messages(harness.events) == ["Go"]


def test_canceled_turn_cancels_its_steering():
    harness, prompt_calls, steering_calls = start_steering()
    respond_to(harness, steering_calls, outcome="injected")
    respond_to(harness, prompt_calls, stopReason="cancelled")
    [turn] = Transcript(harness.events).turns
    assert summarize_items(turn)[-1] == ("user_message", "canceled", "More")


def test_turn_started_by_steering_is_not_reported():
    harness, prompt_calls, steering_calls = start_steering()
    finish_turn(harness, prompt_calls)
    respond_to(harness, steering_calls, outcome="startedNewTurn")
    assert get_outcomes(harness.events) == ["completed"]


def test_steering_needs_capability():
    harness = open_ready_session()
    harness.send()
    with raises_validation_error("does not support steering"):
        harness.driver.steer("More")
