"""A prompt is text, unless `expand_prompts` is true."""

from contextlib import suppress

import pytest

import agentproto as ap

from .environment import AGENTS, STEERING_AGENTS, make_turn_input, write_file
from .model import pause, text_block

PRIVATE_CONTENT = "PRIVATE_CONTENT"
# The text of the user's command `/greet`, which the model sees only if the command runs.
COMMAND_CONTENT = "COMMAND_CONTENT"


def write_private_files(environment):
    """Write a file inside the project and one outside it, and return a text that mentions both."""
    paths = [environment.home / "private.txt", environment.cwd / "private.txt"]
    for path in paths:
        write_file(path, f"{PRIVATE_CONTENT}\n")
    return f"See @{paths[0]} and @private.txt and @{paths[1]} now"


def write_user_command(environment):
    home = environment.home
    markdown = f"---\ndescription: Greet\n---\n{COMMAND_CONTENT}\n"
    write_file(home / ".claude/commands/greet.md", markdown)
    write_file(home / ".config/opencode/command/greet.md", markdown)
    write_file(home / ".gemini/commands/greet.toml", f'prompt = "{COMMAND_CONTENT}"\n')


def assert_nothing_was_expanded(environment):
    for request in environment.server.main_requests:
        assert PRIVATE_CONTENT not in request
        assert COMMAND_CONTENT not in request


@pytest.mark.parametrize("agent", AGENTS)
async def test_prompt_attaches_no_file(environment):
    text = write_private_files(environment)
    async with environment.open_session() as session:
        for prompt in (text, make_turn_input("Triage this:", text), make_turn_input(text, "Ok?")):
            assert (await environment.run_turn(session, prompt)).outcome == "completed"
    assert "@private.txt" in environment.last_request
    assert_nothing_was_expanded(environment)


@pytest.mark.parametrize("agent", AGENTS)
async def test_prompt_runs_no_slash_command(environment):
    """The prompt is either rejected, or reaches the model as it is."""
    write_user_command(environment)
    prompts = [
        ["/greet"],
        ["/init !`touch marker`"],
        [" \n/init !`touch marker`"],
        ["\ufeff/status"],
        ["/ status"],
        ["/\ufeffstatus\ufeff/etc"],
        ["$status"],
        ["$about"],
        ["/", "init !`touch marker`"],
        ["/about", "/etc"],
        ["/status", "/etc"],
        ["Hello", "/greet"],
        ["Hello", "/status"],
        ["!touch marker"],
    ]
    async with environment.open_session() as session:
        for index, parts in enumerate(prompts):
            environment.set_replies([text_block(f"Reply {index}.")])
            with suppress(ap.AgentProtocolValidationError):
                turn = await environment.run_turn(session, make_turn_input(*parts))
                assert turn.answer == f"Reply {index}.", parts
    assert not (environment.cwd / "marker").exists()
    assert_nothing_was_expanded(environment)


@pytest.mark.parametrize("agent", STEERING_AGENTS)
async def test_steering_input_is_not_expanded(environment):
    write_user_command(environment)
    async with environment.open_session() as session:
        for text in (write_private_files(environment), "/greet"):
            environment.set_replies([text_block("First."), pause(0.5)], [text_block("Steered.")])
            turn_task = await environment.start_turn(
                session, "Work", lambda: len(environment.server.main_replies) == 1
            )
            with suppress(ap.AgentProtocolValidationError):
                assert await session.steer(text)
            await turn_task
    assert "@private.txt" in environment.last_request
    assert_nothing_was_expanded(environment)


@pytest.mark.parametrize("agent", ["claude", "claude-acp", "opencode"])
async def test_expand_prompts_enables_expansion(environment):
    write_user_command(environment)
    async with environment.open_session(expand_prompts=True) as session:
        await environment.run_turn(session, "/greet")
        assert COMMAND_CONTENT in environment.last_request
        if environment.agent_name != "opencode":  # It attaches files only in a command.
            await environment.run_turn(session, write_private_files(environment))
            assert PRIVATE_CONTENT in environment.last_request
