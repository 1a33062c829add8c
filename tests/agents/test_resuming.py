"""Resuming and branching the conversations of the real agents."""

import subprocess

import pytest

import agentproto as ap

from .environment import approve_request
from .model import text_block

ANCHORED_AGENTS = ["claude", "codex", "claude-acp", "codex-acp"]


def make_repository(directory):
    subprocess.run(["git", "init", "-q", directory], check=True)
    return directory


async def run_two_turns(environment):
    """Run two turns in a new session, and return its binding as stored after the first."""
    async with environment.open_session() as session:
        await environment.run_turn(session, "Remember heron")
        stored_binding = ap.to_json(session.binding)
        await environment.run_turn(session, "Remember walrus")
    return ap.parse_json(ap.AgentSessionBinding, stored_binding)


@pytest.mark.parametrize("agent", ANCHORED_AGENTS)
async def test_branch_excludes_later_turns_and_leaves_source_unchanged(environment):
    binding = await run_two_turns(environment)
    async with environment.open_session(branch=binding) as session:
        assert session.capabilities.sessions.branch.kind == "through_turn"
        await environment.run_turn(session, "Which words?")
        assert session.binding.conversation_id != binding.conversation_id
    assert "Remember heron" in environment.last_request
    assert "Remember walrus" not in environment.last_request
    await environment.run_single_turn("Continue", resume=binding)
    assert "Remember walrus" in environment.last_request
    assert "Which words?" not in environment.last_request


@pytest.mark.parametrize("agent", [*ANCHORED_AGENTS, "opencode"])
async def test_branch_without_anchor_has_whole_history(environment):
    conversation_id = (await run_two_turns(environment)).conversation_id
    binding = ap.AgentSessionBinding(conversation_id=conversation_id)
    environment.set_replies([text_block("Both.")])
    turn, session = await environment.run_single_turn("Which words?", branch=binding)
    assert turn.answer == "Both."
    assert session.binding.conversation_id != conversation_id
    assert "Remember heron" in environment.last_request
    assert "Remember walrus" in environment.last_request


@pytest.mark.parametrize("agent", ANCHORED_AGENTS)
async def test_branch_at_unknown_anchor_sends_no_prompt(environment):
    _, session = await environment.run_single_turn()
    binding = ap.AgentSessionBinding(
        conversation_id=session.binding.conversation_id,
        history_anchor="0b1e5c0e-5d0c-4c53-9d3e-3f6a1f0c7a11",
    )
    turn, _ = await environment.run_single_turn(branch=binding)
    assert turn.outcome == "failed"
    assert len(environment.server.main_requests) == 1


@pytest.mark.parametrize("agent", ["gemini", "opencode"])
async def test_unsupported_branch_raises(environment):
    binding = ap.AgentSessionBinding(conversation_id="c1", history_anchor="a1")
    with pytest.raises(ap.AgentProtocolValidationError, match="branch"):
        await environment.run_single_turn(branch=binding)


@pytest.mark.parametrize("agent", ["claude", "codex", "claude-acp", "codex-acp"])
async def test_resumed_agent_works_in_new_directory(environment, tmp_path):
    _, session = await environment.run_single_turn()
    new_directory = make_repository(tmp_path / "second")
    environment.set_replies([environment.shell_call("touch made.txt")], [text_block("Done.")])
    await environment.run_single_turn(
        decide=approve_request, cwd=new_directory, resume=session.binding
    )
    assert (new_directory / "made.txt").exists()
    assert not (environment.cwd / "made.txt").exists()


@pytest.mark.parametrize("agent", ["gemini", "opencode"])
async def test_resume_in_another_directory_fails(environment, tmp_path):
    """OpenCode would hang if the driver asked it to resume."""
    _, session = await environment.run_single_turn()
    new_directory = make_repository(tmp_path / "second")
    turn, _ = await environment.run_single_turn(cwd=new_directory, resume=session.binding)
    assert turn.outcome == "failed"
    assert len(environment.server.main_requests) == 1


@pytest.mark.parametrize("agent", ["codex", "codex-acp"])
@pytest.mark.parametrize("operation", ["resume", "branch"])
async def test_codex_does_not_inherit_sandbox(environment, operation):
    """The user's sandbox, workspace-write, makes .git read-only."""
    mode = "danger-full-access" if environment.agent_name == "codex" else "agent-full-access"
    _, session = await environment.run_single_turn(mode=mode)
    environment.set_replies([environment.shell_call("touch .git/marker")], [text_block("Done.")])
    _, session = await environment.run_single_turn(**{operation: session.binding})
    assert session.mode == "workspace-write"
    assert not (environment.cwd / ".git/marker").exists()
