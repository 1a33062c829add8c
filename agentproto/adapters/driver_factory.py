"""Creates the driver for an adapter."""

from collections.abc import Mapping
from typing import Annotated, Any

from ..kit import FrozenDict, Range
from ..sessions import AgentSessionBinding, AgentSessionOpenInput
from .adapter import Adapter
from .driver import Driver
from .driver_options import (
    START_SECONDS,
    ConfigurationArgument,
    DriverOptions,
    McpServersArgument,
    parse_argument,
    parse_mcp_servers,
    parse_opening,
)
from .prompts import Files

# Most programs run only one kind of agent.
lazy from .acp.adapter import ACP
lazy from .acp.driver import ACPDriver
lazy from .claude.adapter import ClaudeCode
lazy from .claude.driver import ClaudeDriver
lazy from .codex.adapter import Codex
lazy from .codex.driver import CodexDriver


def driver_for(
    adapter: Adapter,
    cwd: str,
    files: Files | None = None,
    *,
    env: Mapping[str, str] | None = None,
    resume: AgentSessionBinding | Mapping[str, object] | None = None,
    branch: AgentSessionBinding | Mapping[str, object] | None = None,
    mode: str | None = None,
    configuration: ConfigurationArgument | None = None,
    open_input: AgentSessionOpenInput | Mapping[str, object] | None = None,
    trust_project: bool = False,
    expand_prompts: bool = False,
    auth_method: str | None = None,
    start_timeout: float = START_SECONDS,
    instructions: str | None = None,
    mcp_servers: McpServersArgument | None = None,
) -> Driver[Any]:
    """Create the driver that produces the input for the agent whose output `adapter` reads.

    `cwd` must be absolute. Without `files`, the driver does not support images. `env` is the
    environment of the agent, whose secrets are redacted. The other arguments are those of
    `host.open_session`.

    Raise `TypeError` unless `adapter` is an instance that has not been used yet, and
    `AgentProtocolValidationError` if an argument is invalid.
    """
    options = DriverOptions(
        cwd=cwd,
        env=FrozenDict(env or {}),
        opening=parse_opening(
            resume=resume,
            branch=branch,
            configuration=configuration,
            open_input=open_input,
            mode=mode,
        ),
        # A string such as "false" must not count as true.
        trust_project=parse_argument("trust_project", bool, trust_project),
        expand_prompts=parse_argument("expand_prompts", bool, expand_prompts),
        auth_method=parse_argument("auth_method", str | None, auth_method),
        start_timeout=parse_argument("start_timeout", Annotated[float, Range(0)], start_timeout),
        instructions=parse_argument("instructions", str | None, instructions),
        mcp_servers=parse_mcp_servers(mcp_servers),
    )
    match adapter:  # Each case that is tried imports its adapter.
        case ClaudeCode():
            return ClaudeDriver(adapter, options, files)
        case Codex():
            return CodexDriver(adapter, options, files)
        case ACP():
            return ACPDriver(adapter, options, files)
        case _:
            raise TypeError("adapter: expected a new ClaudeCode(), Codex() or ACP()")
