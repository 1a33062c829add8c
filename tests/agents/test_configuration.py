"""The settings, instructions, MCP servers and authentication of the real agents."""

import json

import pytest

import agentproto as ap

from .environment import (
    AGENTS,
    API_KEY,
    MCP_SERVERS,
    deny_request,
    kill_agent,
    make_turn_input,
    update_json_file,
    write_file,
)
from .model import MCP_HEADERS, pause, text_block

# A model other than the default one, as `configure` takes it, and as the model server receives it.
OTHER_MODELS = {
    "claude": ("haiku", "haiku"),
    "codex": ("gpt-5.4", "gpt-5.4"),
    "gemini": ("gemini-3.5-flash-lite", "gemini-3.5-flash-lite"),
    "opencode": ("anthropic/claude-sonnet-5-5", "claude-sonnet-5-5"),
    "claude-acp": ("haiku", "haiku"),
    "codex-acp": ("gpt-6-sol", "gpt-6-sol"),
}
# A mode in which the agent edits without approval, and one in which it does not.
EDITING_MODES = {
    "claude": ("acceptEdits", "default"),
    "codex": ("workspace-write", "read-only"),
    "gemini": ("autoEdit", "default"),
    "claude-acp": ("acceptEdits", "default"),
    "codex-acp": ("workspace-write", "read-only"),
}


def get_options(session, key):
    fields = session.capabilities.configuration.fields
    return next(field.option_ids for field in fields if field.key == key)


def get_effort(environment):
    request = json.loads(environment.last_request)
    return (request.get("output_config") or request["reasoning"])["effort"]


async def try_edit(environment, session, name):
    """Have the agent create the file `name`, deny any request, and return whether it exists."""
    environment.set_replies([environment.write_call(environment.cwd / name)], [text_block("Done.")])
    await environment.run_turn(session, "Edit", deny_request)
    return (environment.cwd / name).exists()


@pytest.mark.parametrize("agent", AGENTS)
async def test_configured_model_applies_and_survives_restart(environment):
    model_name, expected_name = OTHER_MODELS[environment.agent_name]
    async with environment.open_session() as session:
        await environment.run_turn(session, "Remember heron")
        assert expected_name not in environment.server.last_model
        assert get_options(session, "model")
        await session.configure({"model": model_name})
        await environment.run_turn(session, "Continue")
        assert expected_name in environment.server.last_model
        await kill_agent(environment, session)
        assert (await environment.run_turn(session, "Continue")).outcome == "completed"
    assert expected_name in environment.server.last_model
    assert "Remember heron" in environment.last_request


@pytest.mark.parametrize("agent", ["claude", "codex", "claude-acp", "codex-acp"])
async def test_configured_effort_applies_and_survives_restart(environment):
    async with environment.open_session(configuration={"effort": "high"}) as session:
        await environment.run_turn(session, "Go")
        assert get_effort(environment) == "high"
        assert "low" in get_options(session, "effort")
        await session.configure({"effort": "low"})
        await environment.run_turn(session, "Continue")
        assert get_effort(environment) == "low"
        await kill_agent(environment, session)
        assert (await environment.run_turn(session, "Continue")).outcome == "completed"
    assert get_effort(environment) == "low"


@pytest.mark.parametrize("agent", EDITING_MODES)
async def test_configured_mode_applies_and_survives_restart(environment):
    editing_mode, restricted_mode = EDITING_MODES[environment.agent_name]
    async with environment.open_session(mode=restricted_mode) as session:
        assert not await try_edit(environment, session, "first.txt")
        await session.configure({"mode": editing_mode})
        assert await try_edit(environment, session, "second.txt")
        await kill_agent(environment, session)
        assert await try_edit(environment, session, "third.txt")
        await session.configure({"mode": restricted_mode})
        assert not await try_edit(environment, session, "fourth.txt")
        assert session.mode == restricted_mode


@pytest.mark.parametrize("agent", ["codex"])
async def test_codex_asks_by_approval_policy_and_continues_after_denial(environment):
    async def run_command(command):
        environment.set_replies([environment.shell_call(command)], [text_block("Continued.")])
        turn = await environment.run_turn(session, "Go", deny_request)
        assert (turn.outcome, turn.answer) == ("completed", "Continued.")
        return turn

    async with environment.open_session() as session:
        assert not (await run_command("touch made.txt")).requests
        assert "untrusted" in get_options(session, "approval-policy")
        await session.configure({"approval-policy": "untrusted"})
        assert (await run_command("rm old.txt")).requests
        await kill_agent(environment, session)
        assert (await run_command("rm old.txt")).requests
    assert (environment.cwd / "made.txt").exists()
    assert (environment.cwd / "old.txt").exists()


@pytest.mark.parametrize("agent", AGENTS)
async def test_unknown_setting_raises_before_any_prompt(environment):
    with pytest.raises(ap.AgentProtocolValidationError, match="no such value"):
        await environment.run_single_turn(mode="careless")
    assert not environment.server.main_requests


@pytest.mark.parametrize("agent", ["claude", "claude-acp"])
@pytest.mark.parametrize("user_mode", ["acceptEdits", "plan"])
async def test_mode_from_user_settings_applies_after_resume(environment, user_mode):
    """An ACP agent that offers `default` is put in it instead."""
    expected_mode = user_mode if environment.agent_name == "claude" else "default"
    write_file(
        environment.home / ".claude/settings.json", {"permissions": {"defaultMode": user_mode}}
    )
    async with environment.open_session() as session:
        assert session.mode == expected_mode
        await environment.run_turn(session, make_turn_input("Think first", mode="plan"))
    _, session = await environment.run_single_turn(resume=session.binding)
    assert session.mode == expected_mode


@pytest.mark.parametrize("agent", ["claude", "claude-acp", "gemini"])
async def test_mode_is_not_inherited_on_resume(environment):
    editing_mode, default_mode = EDITING_MODES[environment.agent_name]
    _, session = await environment.run_single_turn(mode=editing_mode)
    async with environment.open_session(resume=session.binding) as session:
        assert not await try_edit(environment, session, "new.txt")
        assert session.mode == default_mode


@pytest.mark.parametrize(
    ("agent", "user_mode", "expected_mode"),
    [
        ("codex", None, "read-only"),
        ("codex", "danger-full-access", "danger-full-access"),
        ("codex-acp", None, "workspace-write"),
        ("codex-acp", "read-only", "read-only"),
    ],
)
async def test_codex_mode_follows_user_settings(environment, user_mode, expected_mode):
    setting = f'sandbox_mode = "{user_mode}"' if user_mode else ""
    environment.edit_codex_config('sandbox_mode = "workspace-write"', setting)
    async with environment.open_session() as session:
        assert session.mode == expected_mode


@pytest.mark.parametrize("agent", ["opencode"])
async def test_opencode_resumes_in_default_agent_of_user(environment):
    update_json_file(environment.home / ".config/opencode/opencode.json", default_agent="plan")
    _, session = await environment.run_single_turn(mode="build")
    async with environment.open_session(resume=session.binding) as session:
        assert session.mode == "plan"


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_codex_acp_takes_instructions_only_for_new_conversation(environment):
    _, session = await environment.run_single_turn(instructions="Answer in Latin.")
    await environment.run_single_turn(resume=session.binding)
    assert "Answer in Latin." in environment.last_request
    with pytest.raises(ap.AgentProtocolValidationError, match="only for a new conversation"):
        await environment.run_single_turn(branch=session.binding, instructions="Answer in Greek.")


@pytest.mark.parametrize("agent", ["claude", "codex", "claude-acp"])
async def test_instructions_apply_on_create_resume_and_branch(environment):
    _, session = await environment.run_single_turn(instructions="Answer in Latin.")
    assert "Answer in Latin." in environment.last_request
    await environment.run_single_turn(resume=session.binding, instructions="Answer in Greek.")
    assert "Answer in Greek." in environment.last_request
    await environment.run_single_turn(branch=session.binding, instructions="Answer in Welsh.")
    assert "Answer in Welsh." in environment.last_request


@pytest.mark.parametrize("agent", ["gemini", "opencode"])
async def test_unsupported_instructions_raise(environment):
    with pytest.raises(ap.AgentProtocolValidationError, match="instructions"):
        await environment.run_single_turn(instructions="Answer in Latin.")


@pytest.mark.parametrize("agent", AGENTS)
async def test_mcp_servers_are_added_to_those_of_user(environment):
    """The user's own servers apply although the project is not trusted."""
    server = MCP_SERVERS["bugdesk"]
    home = environment.home
    update_json_file(home / ".claude.json", mcpServers={"userdesk": server})
    update_json_file(home / ".gemini/settings.json", mcpServers={"userdesk": server})
    local_server = {"type": "local", "command": [server["command"], *server["args"]]}
    update_json_file(home / ".config/opencode/opencode.json", mcp={"userdesk": local_server})
    toml_lines = [f"{key} = {json.dumps(value)}" for key, value in server.items()]
    toml_table = "\n".join(["[mcp_servers.userdesk]", *toml_lines, "[analytics]"])
    environment.edit_codex_config("[analytics]", toml_table)
    environment.set_replies([pause(1), text_block("One.")])  # A server may connect late.
    http_server = {"url": f"{environment.server.url}/mcp", "headers": MCP_HEADERS}
    servers = MCP_SERVERS | {"webdesk": http_server}
    async with environment.open_session(mcp_servers=servers) as session:
        await environment.run_turn(session, "Go")
        await environment.run_turn(session, "Continue")
    assert "bugdesk" in environment.last_request
    assert "webdesk" in environment.last_request
    assert "userdesk" in environment.last_request


@pytest.mark.parametrize("agent", ["codex-acp"])
async def test_authentication_needs_auth_method(environment):
    environment.edit_codex_config('env_key = "MOCK_API_KEY"', "requires_openai_auth = true")
    environment.env["OPENAI_API_KEY"] = API_KEY
    turn, _ = await environment.run_single_turn()
    assert turn.outcome == "failed"
    assert "auth_method" in turn.completion.error.message
    assert "api-key" in turn.completion.error.message
    turn, _ = await environment.run_single_turn(auth_method="api-key")
    assert turn.outcome == "completed"
