"""Run a coding agent as one V6 session. This is the only package that starts a process."""

import os
import sys
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import asynccontextmanager

from ..adapters import Adapter, driver_for
from ..adapters.driver_options import START_SECONDS, ConfigurationArgument, McpServersArgument
from ..sessions import AgentSessionBinding, AgentSessionOpenInput
from .files import LocalFiles, resolve_directory
from .launcher import Launcher
from .process import EXIT_SECONDS
from .session import INTERRUPT_SECONDS, MAX_QUEUED_EVENTS, Session

__all__ = [
    "EXIT_SECONDS", "INTERRUPT_SECONDS", "MAX_QUEUED_EVENTS", "START_SECONDS", "Session",
    "open_session",
]  # fmt: skip


@asynccontextmanager
async def open_session(
    adapter: Adapter,
    *,
    cwd: str | os.PathLike[str],
    command: Sequence[str | os.PathLike[str]] | None = None,
    env: Mapping[str, str] | None = None,
    resume: AgentSessionBinding | None = None,
    branch: AgentSessionBinding | None = None,
    mode: str | None = None,
    configuration: ConfigurationArgument | None = None,
    open_input: AgentSessionOpenInput | None = None,
    trust_project: bool = False,
    expand_prompts: bool = False,
    auth_method: str | None = None,
    start_timeout: float = START_SECONDS,
    instructions: str | None = None,
    mcp_servers: McpServersArgument | None = None,
) -> AsyncGenerator[Session]:
    """Run the agent that the new `adapter` reads, in `cwd`. On exit, its whole process tree ends.

    command         The program and your own options.
    env             The whole environment, as for `subprocess`.
    resume          An earlier session's `binding`, to continue that conversation from its end.
    branch          A `binding`, to start a new conversation with its history up to its anchor.
    mode            The agent's own name for a permission mode.
    configuration   Settings, such as {"model": "haiku"}. `capabilities` lists the keys.
    open_input      V6's form of `resume`, `branch` and `configuration`, with a session id.
    trust_project   Whether the agent loads hooks, MCP servers and permissions from the project.
    expand_prompts  Whether a prompt may attach files with `@path`, or run a slash command.
    auth_method     The id of an ACP agent's authentication method.
    start_timeout   The seconds allowed for the handshake, or for a change of settings.
    instructions    Text that is appended to the agent's system prompt.
    mcp_servers     {name: {"command", "args", "env"}}, or {name: {"url", "headers"}}.

    Raise `OSError` if `cwd` or the program does not exist, `ValueError` if no process can have
    `command` or `env`, `AgentProtocolValidationError` if the agent cannot honor an argument, and
    `NotImplementedError` on Windows.
    """
    if sys.platform == "win32":
        raise NotImplementedError("open_session does not support Windows; run it under WSL")
    directory = resolve_directory(cwd)
    env = dict(os.environ if env is None else env)
    driver = driver_for(
        adapter,
        directory,
        LocalFiles(),
        env=env,
        resume=resume,
        branch=branch,
        mode=mode,
        configuration=configuration,
        open_input=open_input,
        trust_project=trust_project,
        expand_prompts=expand_prompts,
        auth_method=auth_method,
        start_timeout=start_timeout,
        instructions=instructions,
        mcp_servers=mcp_servers,
    )
    if command is None:
        command = driver.default_command
    if isinstance(command, str) or not command:
        raise TypeError('command must list the program and its options, as ["gemini", "--acp"]')
    launcher = Launcher(
        command=[os.fspath(word) for word in command],
        cwd=directory,
        env={**env, **driver.environment},
    )
    async with Session.open(driver, launcher) as session:
        yield session
