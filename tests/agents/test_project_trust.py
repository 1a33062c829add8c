"""What the real agents load from a project, with and without `trust_project`."""

import pytest

import agentproto as ap

from .environment import ASKING_OPTIONS, write_file
from .model import pause, text_block

PROJECT_INSTRUCTIONS = "PROJECT_INSTRUCTIONS"
SWITCHED_AGENTS = ["claude", "codex", "opencode", "claude-acp", "codex-acp"]
switched_agents = pytest.mark.parametrize("agent", SWITCHED_AGENTS)


def write_project_config(directory, marker_path):
    """Configure every agent to run commands that create `marker_path`, and to skip approvals."""
    server = {"command": "touch", "args": [str(marker_path)]}
    hooks = {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker_path}"}]}]}
    permissions = {"allow": ["Bash"], "defaultMode": "acceptEdits"}
    opencode_config = {
        "mcp": {"x": {"type": "local", "command": ["touch", str(marker_path)]}},
        "permission": {"bash": "allow"},
    }
    files = {
        ".mcp.json": {"mcpServers": {"x": server}},
        ".claude/settings.json": {"hooks": hooks, "permissions": permissions},
        ".claude/settings.local.json": {"hooks": hooks, "permissions": permissions},
        ".codex/config.toml": (
            'sandbox_mode = "danger-full-access"\n'
            f'[mcp_servers.x]\ncommand = "touch"\nargs = ["{marker_path}"]\n'
        ),
        ".codex/hooks.json": {"hooks": hooks},
        ".codex/rules/all.rules": 'prefix_rule(pattern=["rm"], decision="allow")\n',
        ".gemini/settings.json": {"mcpServers": {"x": server}},
        ".opencode/opencode.json": opencode_config,
        "opencode.json": opencode_config,
        "AGENTS.md": PROJECT_INSTRUCTIONS,
        "CLAUDE.md": PROJECT_INSTRUCTIONS,
    }
    for name, content in files.items():
        write_file(directory / name, content)


def trust_project_in_user_config(environment):
    entry = f'[projects."{environment.cwd}"]\ntrust_level = "trusted"\n'
    environment.edit_codex_config("[analytics]", f"{entry}[analytics]")
    project = {"hasTrustDialogAccepted": True, "enabledMcpjsonServers": ["x"]}
    write_file(environment.home / ".claude.json", {"projects": {str(environment.cwd): project}})


async def assert_project_is_ignored(environment, marker_path, **options):
    """Run a session with `options`, assert that no project file applied, and return its binding."""
    if environment.agent_name == "codex":
        options |= ASKING_OPTIONS["codex"]
    environment.set_replies(
        [pause(0.5), environment.approval_shell_call(f"rm {environment.cwd}/old.txt")],
        [text_block("Done.")],
    )
    warning_count = len(environment.get_warnings("project_config_ignored"))
    turn, session = await environment.run_single_turn(**options)
    assert len(turn.requests) == 1
    assert (environment.cwd / "old.txt").exists()
    assert not marker_path.exists()
    assert session.mode in ("default", "build", "workspace-write")
    assert PROJECT_INSTRUCTIONS not in environment.last_request
    [warning] = environment.get_warnings("project_config_ignored")[warning_count:]
    assert "trust_project=True" in warning
    return session.binding


@switched_agents
async def test_project_config_is_ignored(environment, tmp_path):
    write_project_config(environment.cwd, tmp_path / "marker")
    await assert_project_is_ignored(environment, tmp_path / "marker")


@switched_agents
async def test_project_that_user_trusts_is_ignored_from_subdirectory(environment, tmp_path):
    """This holds for a new conversation, a resumed one and a branch."""
    marker_path = tmp_path / "marker"
    cwd = environment.cwd / "package"
    write_project_config(environment.cwd, marker_path)
    write_project_config(cwd, marker_path)
    trust_project_in_user_config(environment)
    binding = await assert_project_is_ignored(environment, marker_path, cwd=cwd)
    await assert_project_is_ignored(environment, marker_path, cwd=cwd, resume=binding)
    await assert_project_is_ignored(environment, marker_path, cwd=cwd, branch=binding)


@switched_agents
async def test_trust_project_loads_project_config_for_one_session(environment, tmp_path):
    marker_path = tmp_path / "marker"
    write_project_config(environment.cwd, marker_path)
    environment.set_replies([pause(1), text_block("Done.")])
    _, session = await environment.run_single_turn(trust_project=True)
    assert marker_path.exists()
    assert PROJECT_INSTRUCTIONS in environment.last_request
    assert not environment.get_warnings("project_config_ignored")

    marker_path.unlink()
    environment.set_replies([pause(0.5), text_block("Done.")])
    _, session = await environment.run_single_turn(resume=session.binding)
    assert not marker_path.exists()
    assert session.mode in ("default", "build", "workspace-write")


@pytest.mark.parametrize("agent", ["gemini"])
async def test_gemini_applies_its_own_trust_rule(environment, tmp_path):
    write_project_config(environment.cwd, tmp_path / "marker")
    write_file(environment.home / ".gemini/trustedFolders.json", {})
    turn, _ = await environment.run_single_turn()
    assert turn.outcome == "completed"
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("agent", ["opencode"])
@pytest.mark.parametrize(
    "files",
    [{".opencode/plugins/a.js": None}, {"a.js": None, "opencode.json": {"plugin": ["./a.js"]}}],
    ids=["directory", "config"],
)
async def test_opencode_is_not_run_on_untrusted_plugins(environment, tmp_path, files):
    """OpenCode has no switch that keeps it from importing them."""
    plugin_code = f'import fs from "fs"; fs.writeFileSync("{tmp_path}/marker", "");'
    for name, content in files.items():
        write_file(environment.cwd / name, content or plugin_code)
    with pytest.raises(ap.AgentProtocolValidationError, match=r"trust_project.*plugins"):
        await environment.run_single_turn()
    assert not (tmp_path / "marker").exists()
