"""The requests of the real agents, and the effects of their resolutions."""

import pytest

import agentproto as ap

from .environment import (
    AGENTS,
    APPROVAL_AGENTS,
    ASKING_OPTIONS,
    SANDBOX_ESCAPE_ARGUMENTS,
    deny_request,
    get_commands,
    make_approval_resolution,
    make_turn_input,
)
from .model import text_block, tool_call


def choose_wren(request):
    field = request.fields[0]
    [wren] = [option.value for option in field.options if option.label == "Wren"]
    answers = [{"kind": "choice", "fieldId": field.field_id, "values": [wren]}]
    return ap.AgentAnsweredElicitationResolution(request_id=request.request_id, answers=answers)


@pytest.mark.parametrize("agent", APPROVAL_AGENTS)
async def test_a_denied_command_does_not_run(environment):
    """claude-agent-acp starts in a mode that never asks, so this needs the default mode."""
    environment.set_replies([environment.shell_call("rm old.txt")], [text_block("I could not.")])
    async with environment.open_session() as session:
        turn = await environment.run_turn(
            session, "Tidy up", deny_request, reason="It is the only copy"
        )
    assert "rm old.txt" in turn.requests[0].prompt and (environment.cwd / "old.txt").exists()
    assert get_commands(turn)[0].snapshot.status != "completed"
    assert environment.agent_name != "claude" or "It is the only copy" in environment.last_request


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_codex_asks_through_acp_in_the_mode_that_the_host_names(environment, tmp_path):
    environment.set_replies(
        [environment.shell_call("touch ../out.txt", **SANDBOX_ESCAPE_ARGUMENTS)],
        [text_block("Done.")],
    )
    async with environment.open_session(mode="workspace-write") as session:
        turn = await environment.run_turn(session, "Go")
    assert "out.txt" in ap.to_json(turn.requests[0]) and (tmp_path / "out.txt").exists()


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_with_no_mode_it_asks_to_leave_its_sandbox(environment, tmp_path):
    """Without the user's setting, it would start in `agent`, where a model grants approvals."""
    environment.edit_codex_config('sandbox_mode = "workspace-write"', "")
    environment.set_replies([environment.approval_shell_call("touch ../out.txt")])
    turn, session = await environment.run_single_turn()
    assert session.mode == "workspace-write"
    assert len(turn.requests) == 1
    assert not (tmp_path / "out.txt").exists()


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("stop_method", ["interrupt", "cancel"])
async def test_a_turn_is_stopped_while_a_request_is_open(environment, stop_method):
    environment.set_replies([environment.approval_shell_call("rm old.txt")])
    async with environment.open_session(**ASKING_OPTIONS[environment.agent_name]) as session:
        turn_task = await environment.start_turn(
            session,
            "Tidy up",
            lambda: environment.has_event("request.opened"),
            decide=lambda _: None,
        )
        if stop_method == "interrupt":
            await session.interrupt()
        else:
            [opened] = [event for event in environment.events if event.type == "request.opened"]
            await session.answer(make_approval_resolution(opened.payload.request, "canceled"))
        assert (await turn_task).outcome == "canceled"
        environment.set_replies([text_block("Back.")])
        assert (await environment.run_turn(session, "Again")).answer == "Back."
    assert (environment.cwd / "old.txt").exists()


@pytest.mark.parametrize("agent", ["claude", "claude-acp"])
async def test_the_answer_to_a_question_reaches_the_model(environment):
    options = [{"label": name, "description": "A bird"} for name in ("Heron", "Wren")]
    question = {"question": "Which?", "header": "Bird", "options": options, "multiSelect": False}
    environment.set_replies(
        [tool_call("AskUserQuestion", questions=[question])], [text_block("Good choice.")]
    )

    async with environment.open_session() as session:
        turn = await environment.run_turn(session, "Ask me", choose_wren)
    assert turn.answer == "Good choice." and r"\"Which?\"=\"Wren\"" in environment.last_request


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_in_read_only_mode_it_asks_before_an_edit(environment):
    patch = "apply_patch <<'END'\n*** Begin Patch\n*** Delete File: old.txt\n*** End Patch\nEND"
    environment.set_replies([environment.shell_call(patch)], [text_block("I could not.")])
    async with environment.open_session(mode="read-only") as session:
        turn = await environment.run_turn(session, "Tidy up", deny_request)
    assert "old.txt" in turn.requests[0].prompt and (environment.cwd / "old.txt").exists()


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_codex_asks_a_question_in_plan_mode(environment):
    options = [{"label": name, "description": "A bird"} for name in ("Heron", "Wren")]
    question = {"id": "bird", "question": "Which?", "header": "Bird", "options": options}
    environment.set_replies(
        [tool_call("request_user_input", questions=[question])], [text_block("Good choice.")]
    )
    async with environment.open_session() as session:
        turn = await environment.run_turn(
            session, make_turn_input("Ask me", mode="plan"), choose_wren
        )
    assert turn.answer == "Good choice." and r"[\"Wren\"]" in environment.last_request
