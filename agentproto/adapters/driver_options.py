"""The options of a live session, and their validation. They are the same for every agent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Final, Literal, NoReturn, TypeForm

from ..foundation import AgentSessionId
from ..kit import (
    NOT_BLANK,
    AgentProtocolValidationError,
    Format,
    FrozenDict,
    ValidationIssue,
    fault,
    model,
    parse,
)
from ..sessions import AgentSessionBinding, AgentSessionConfiguration, AgentSessionOpenInput

START_SECONDS: Final = 60  # The default timeout for a handshake, or for a change of settings.

type Settings = Mapping[str, str]
type ConfigurationArgument = Mapping[str, str] | AgentSessionConfiguration
type McpServersArgument = Mapping[str, Mapping[str, object]]

# What all three formats accept, and what a tool's name can contain without being rewritten.
type _ServerName = Annotated[str, Format("letters, digits, _ or -", "[A-Za-z0-9_-]+")]


@model
class StdioMcpServer:
    """An MCP server that the agent starts."""

    command: Annotated[str, NOT_BLANK]
    args: Sequence[str] | None = field(default=None, repr=False)
    env: Mapping[str, str] | None = field(default=None, repr=False)


@model
class HttpMcpServer:
    """An MCP server that the agent connects to."""

    url: Annotated[str, NOT_BLANK] = field(repr=False)
    headers: Mapping[str, str] | None = field(default=None, repr=False)


type McpServer = StdioMcpServer | HttpMcpServer


@dataclass(frozen=True, kw_only=True)
class Opening:
    """How the conversation is opened."""

    operation: Literal["create", "resume", "branch"]
    source: AgentSessionBinding | None  # The conversation to resume, or to branch from.
    session_id: AgentSessionId | None
    settings: Settings


@dataclass(frozen=True, kw_only=True)
class DriverOptions:
    """The validated arguments of `driver_for`."""

    cwd: str
    env: Mapping[str, str] = field(repr=False)
    opening: Opening
    trust_project: bool
    expand_prompts: bool
    auth_method: str | None
    start_timeout: float
    instructions: str | None
    mcp_servers: Mapping[str, McpServer]

    def iterate_variables(self) -> Iterator[tuple[str, str]]:
        """Yield each (name, value) that is passed to the agent, and so may be a secret."""
        yield from self.env.items()
        for server in self.mcp_servers.values():
            if isinstance(server, StdioMcpServer):
                yield from (server.env or {}).items()
            else:
                yield "MCP_URL", server.url
                yield from (server.headers or {}).items()


def reject_argument(message: str, *path: str | int) -> NoReturn:
    """Raise `AgentProtocolValidationError` with `message`, for the argument at `path`."""
    raise AgentProtocolValidationError([fault(message, *path)])


def parse_argument[T](name: str, target_type: TypeForm[T], value: object) -> T:
    """Parse the argument `name`, and start the path of any issue with that name."""
    try:
        return parse(target_type, value)
    except AgentProtocolValidationError as error:
        issues = error.issues
    raise AgentProtocolValidationError(
        ValidationIssue(issue.code, (name, *issue.path), issue.message) for issue in issues
    )


def parse_mcp_servers(mcp_servers: McpServersArgument | None) -> Mapping[str, McpServer]:
    """Validate the argument `mcp_servers`."""
    return parse_argument("mcp_servers", Mapping[_ServerName, McpServer], mcp_servers or {})


def parse_settings(configuration: ConfigurationArgument | None) -> Settings:
    """Validate the argument `configuration`, and return its values."""
    if isinstance(configuration, AgentSessionConfiguration):
        return parse_argument("configuration", Mapping[str, str], configuration.values)
    return parse_argument("configuration", Mapping[str, str], configuration or {})


def parse_opening(
    *,
    resume: object,
    branch: object,
    configuration: ConfigurationArgument | None,
    open_input: object,
    mode: str | None,
) -> Opening:
    """Combine the arguments of `driver_for` that say which conversation to open, and how."""
    if resume is not None and branch is not None:
        reject_argument("cannot be combined with resume", "branch")
    operation: Literal["create", "resume", "branch"] = "create"
    source = None
    session_id = None
    if open_input is not None:
        if any(argument is not None for argument in (resume, branch, configuration)):
            reject_argument("cannot be combined with resume, branch or configuration", "open_input")
        parsed = parse_argument("open_input", AgentSessionOpenInput, open_input)
        operation = parsed.operation
        source = _get_source(parsed)
        session_id = parsed.session_id
        configuration = parsed.configuration
    elif resume is not None:
        operation = "resume"
        source = parse_argument("resume", AgentSessionBinding, resume)
    elif branch is not None:
        operation = "branch"
        source = parse_argument("branch", AgentSessionBinding, branch)
    settings = dict(parse_settings(configuration))
    if mode is not None and settings.setdefault("mode", parse_argument("mode", str, mode)) != mode:
        reject_argument("differs from the mode in the configuration", "mode")
    return Opening(
        operation=operation, source=source, session_id=session_id, settings=FrozenDict(settings)
    )


def _get_source(open_input: AgentSessionOpenInput) -> AgentSessionBinding | None:
    if open_input.operation == "branch":
        return AgentSessionBinding(
            conversation_id=open_input.source.binding.conversation_id,
            history_anchor=open_input.source.through_turn.history_anchor,
        )
    return open_input.binding if open_input.operation == "resume" else None
