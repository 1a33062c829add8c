"""The actions of the real agents' approvals, and the manual's policy on them."""

import os

import pytest

from agentproto.adapters import CommandAction, FileChangeAction, ToolAction

from ..support import ROOT
from ..test_docs import run_examples
from .environment import (
    AGENTS,
    ASKING_OPTIONS,
    MCP_SERVERS,
    SANDBOX_ESCAPE_ARGUMENTS,
    approve_request,
    build_patch_call,
    update_json_file,
    write_file,
)
from .model import text_block, tool_call

RENAME_PATCH = "*** Update File: old.txt\n*** Move to: src/new.txt\n@@\n-old\n+new"
MCP_TOOL_NAMES = {
    "claude": "mcp__bugdesk__get_ticket",
    "codex": "mcp__bugdesk.get_ticket",
    "gemini": "mcp_bugdesk_get_ticket",
    "opencode": "bugdesk_get_ticket",
    "claude-acp": "mcp__bugdesk__get_ticket",
    "codex-acp": "mcp__bugdesk.get_ticket",
}
OPENCODE_CONFIG = ".config/opencode/opencode.json"


def build_rename_call(environment):
    """Return a reply block that renames old.txt to src/new.txt, in the agent's own way."""
    if "claude" in environment.agent_name:  # It has no tool for this.
        return environment.shell_call("mv old.txt src/new.txt")
    if environment.agent_name != "opencode":
        return build_patch_call(RENAME_PATCH)
    return tool_call("apply_patch", patchText=f"*** Begin Patch\n{RENAME_PATCH}\n*** End Patch")


def enable_opencode_patches(environment):
    """Give OpenCode's model a GPT name, which replaces its editing tools with `apply_patch`."""
    provider = {"options": {"baseURL": f"{environment.server.url}/v1"}, "models": {"gpt-5": {}}}
    update_json_file(
        environment.home / OPENCODE_CONFIG,
        provider={"anthropic": provider},
        model="anthropic/gpt-5",
    )


def build_subdirectory_calls(environment, command):
    """Return the reply blocks that run `command` in the project's directory `vendor`."""
    (environment.cwd / "vendor").mkdir(exist_ok=True)
    if "claude" in environment.agent_name:
        return [environment.shell_call("cd vendor"), environment.shell_call(command)]
    argument = "dir_path" if environment.agent_name == "gemini" else "workdir"
    return [environment.approval_shell_call(command, **{argument: "vendor"})]


@pytest.mark.parametrize("agent", AGENTS)
async def test_command_and_edit_actions(environment):
    agent_name = environment.agent_name
    cwd = environment.cwd
    actions = await environment.collect_actions(
        environment.approval_shell_call("rm 'old.txt'"),
        environment.write_call(cwd / "src/new.txt"),
        environment.write_call("src/new.txt"),
        *build_subdirectory_calls(environment, "pytest"),
    )
    # claude-agent-acp reports no directory, and Gemini CLI only the session's.
    root = None if agent_name == "claude-acp" else str(cwd)
    subdirectory = None if agent_name in ("claude-acp", "gemini") else str(cwd / "vendor")
    escapes_sandbox = agent_name == "codex-acp"
    assert actions == [
        CommandAction(command="rm 'old.txt'", cwd=root, escapes_sandbox=escapes_sandbox),
        *[FileChangeAction(paths=(str(cwd / "src/new.txt"),))] * 2,
        CommandAction(command="pytest", cwd=subdirectory, escapes_sandbox=escapes_sandbox),
    ]


@pytest.mark.parametrize("agent", ["claude", "codex", "claude-acp"])
async def test_command_that_leaves_sandbox_is_marked(environment):
    variants = [{"dangerouslyDisableSandbox": True}]
    if environment.agent_name == "codex":
        variants = [SANDBOX_ESCAPE_ARGUMENTS, {"sandbox_permissions": "require_escalated"}]
    calls = [environment.shell_call("pytest", **arguments) for arguments in variants]
    actions = await environment.collect_actions(*calls)
    assert [action.escapes_sandbox for action in actions] == [True] * len(calls)


@pytest.mark.parametrize("agent", ["codex"])
async def test_codex_retry_outside_sandbox_is_marked(environment):
    """The workspace-write sandbox makes .git read-only."""
    call = environment.shell_call("touch .git/marker")
    actions = await environment.collect_actions(call, decide=approve_request)
    # On a busy machine, Codex may not detect the sandbox's denial, and then does not retry.
    has_escaped = (environment.cwd / ".git/marker").exists()
    expected = [False, True] if has_escaped else [False]
    assert [action.escapes_sandbox for action in actions] == expected


@pytest.mark.parametrize("agent", ["codex"])
async def test_resumed_codex_marks_every_command_as_escaping(environment):
    """Only a new thread reports the model's raw calls, which show a request to escape."""
    _, session = await environment.run_single_turn()
    call = environment.shell_call("pytest")
    [action] = await environment.collect_actions(call, resume=session.binding)
    assert action.escapes_sandbox


@pytest.mark.parametrize("agent", ["codex", "codex-acp", "opencode"])
async def test_rename_action_has_both_paths(environment):
    enable_opencode_patches(environment)
    [action] = await environment.collect_actions(build_rename_call(environment))
    expected_paths = (str(environment.cwd / "old.txt"), str(environment.cwd / "src/new.txt"))
    assert action == FileChangeAction(paths=expected_paths)


@pytest.mark.parametrize("agent", AGENTS)
async def test_mcp_call_with_command_argument_is_tool_action(environment):
    update_json_file(environment.home / OPENCODE_CONFIG, permission={"*": "ask"})
    arguments = {"id": "7", "command": "pytest"}
    call = tool_call(MCP_TOOL_NAMES[environment.agent_name], **arguments)
    [action] = await environment.collect_actions(call, mcp_servers=MCP_SERVERS)
    match environment.agent_name:
        case "opencode":  # It does not say which part of the name is the server's.
            assert action == ToolAction(name="bugdesk_get_ticket", input=arguments)
        case "gemini":  # It does not send the arguments.
            assert action == ToolAction(server="bugdesk", name="get_ticket", input=None)
        case _:
            assert action == ToolAction(server="bugdesk", name="get_ticket", input=arguments)


@pytest.mark.parametrize("agent", ["opencode"])
async def test_opencode_external_directory_is_tool_action(environment, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    actions = await environment.collect_actions(
        environment.shell_call("true", workdir=str(outside)),
        environment.write_call(outside / "new.txt"),
        decide=approve_request,
    )
    directory_for_command, command, directory_for_edit, edit = actions
    assert (directory_for_command.kind, directory_for_command.name) == ("tool", "bash")
    assert directory_for_command.input["directories"] == (str(outside),)
    assert command == CommandAction(command="true", cwd=str(outside))
    assert (directory_for_edit.kind, directory_for_edit.name) == ("tool", "write")
    assert edit == FileChangeAction(paths=(str(outside / "new.txt"),))


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
async def test_policy_in_manual(environment, tmp_path, monkeypatch):
    """The example runs unchanged, except for its arguments to `open_session`."""
    cwd = environment.cwd
    page = run_examples(ROOT / "docs" / "host.md", monkeypatch)
    options = ASKING_OPTIONS[environment.agent_name]
    page.open_session = lambda _, cwd: environment.open_session(cwd=cwd, **options)
    write_file(tmp_path / "bin/pytest", "#!/bin/sh\ntouch pytest-ran\n")
    (tmp_path / "bin/pytest").chmod(0o755)
    environment.env["PATH"] = f"{tmp_path}/bin{os.pathsep}{environment.env['PATH']}"
    write_file(environment.home / ".bash_profile", f"PATH={environment.env['PATH']}\n")
    (cwd / "src").mkdir()
    (cwd / "scripts").mkdir()
    (cwd / "src/link").symlink_to(cwd / "scripts")

    async def run_bot(*calls):
        # OpenCode ends its turn at a denial, so a call that is denied comes last.
        environment.set_replies(*([call] for call in calls), [text_block("Done.")])
        await page.fix_tests(cwd)
        assert len(environment.server.main_replies) <= 1

    await run_bot(
        environment.write_call(cwd / "src/fix.py"),
        environment.shell_call("pytest"),
        environment.write_call(cwd / "src/link/hook.sh"),
    )
    assert (cwd / "src/fix.py").exists()
    assert (cwd / "pytest-ran").exists()
    assert not (cwd / "scripts/hook.sh").exists()

    await run_bot(*build_subdirectory_calls(environment, "pytest"))
    assert not (cwd / "vendor/pytest-ran").exists()

    enable_opencode_patches(environment)
    await run_bot(build_rename_call(environment))
    assert (cwd / "old.txt").exists()
    assert not (cwd / "src/new.txt").exists()
