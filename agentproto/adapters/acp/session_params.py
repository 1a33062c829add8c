"""Builds the environment and the parameters with which an ACP agent opens a session."""

from collections.abc import Mapping
from typing import Final

from ... import __version__
from ...kit import FrozenDict, JsonObject, JsonValue, safe_parse_json, to_json
from ..calls import ArgumentError
from ..driver_options import DriverOptions, HttpMcpServer, McpServer, reject_argument
from ..json_helpers import as_object
from ..project_files import build_codex_projects
from .programs import (
    CODEX_CONFIG_VARIABLE,
    FRESH_SYSTEM_PROMPT_CLAUDE_OPTIONS,
    UNTRUSTED_PROJECT_CLAUDE_OPTIONS,
    UNTRUSTED_PROJECT_ENVIRONMENT,
    VERBATIM_PROMPT_CLAUDE_OPTIONS,
)

INITIALIZE_PARAMS: Final[JsonObject] = {
    "protocolVersion": 1,
    "clientInfo": {"name": "agentproto", "version": __version__},
    # An agent sends the optional updates only to a client that lists them.
    "clientCapabilities": {
        "fs": {"readTextFile": False, "writeTextFile": False},
        "terminal": False,
        "elicitation": {"form": {}},
        "session": {"notices": {}, "compaction": {}, "cursors": {}},
        "plan": {},
        "subagents": {},
    },
}


def build_environment(options: DriverOptions) -> Mapping[str, str]:
    """Return the variables to add to the agent's environment.

    Raise `AgentProtocolValidationError` if one must be extended, but has an invalid value.
    """
    codex_config = safe_parse_json(JsonObject, options.env.get(CODEX_CONFIG_VARIABLE) or "{}")
    if not codex_config:
        reject_argument("expected a JSON object", "env", CODEX_CONFIG_VARIABLE)
    own_projects = as_object(codex_config.data.get("projects"))
    projects = build_codex_projects(options.cwd, is_trusted=options.trust_project)
    environment = {
        "PWD": options.cwd,
        CODEX_CONFIG_VARIABLE: to_json(
            {**codex_config.data, "projects": {**own_projects, **projects}}
        ),
    }
    if not options.trust_project:
        environment |= UNTRUSTED_PROJECT_ENVIRONMENT
    return FrozenDict(environment)


def build_session_params(options: DriverOptions, agent_capabilities: JsonObject) -> JsonObject:
    """Return the parameters that all ways of opening a session share.

    Raise `ArgumentError` if `options` need something that `agent_capabilities` lack.
    """
    supports_http = as_object(agent_capabilities.get("mcpCapabilities")).get("http") is True
    for name, server in options.mcp_servers.items():
        if isinstance(server, HttpMcpServer) and not supports_http:
            raise ArgumentError("the agent does not support MCP over HTTP", ("mcp_servers", name))
    params: dict[str, JsonValue] = {
        "cwd": options.cwd,
        "mcpServers": [_build_mcp_server(*entry) for entry in options.mcp_servers.items()],
    }
    if options.instructions:
        if not has_session_capability(agent_capabilities, "systemPrompt"):
            raise ArgumentError("the agent does not support a system prompt", ("instructions",))
        content = [{"type": "text", "text": options.instructions}]
        params["systemPrompt"] = {"mode": "append", "content": content}
    claude_options: dict[str, JsonValue] = {}
    if not options.trust_project:
        claude_options |= UNTRUSTED_PROJECT_CLAUDE_OPTIONS
    if not options.expand_prompts:
        claude_options |= VERBATIM_PROMPT_CLAUDE_OPTIONS
    if options.instructions and options.opening.operation != "create":
        claude_options |= FRESH_SYSTEM_PROMPT_CLAUDE_OPTIONS
    if claude_options:
        params["_meta"] = {"claudeCode": {"options": claude_options}}
    return params


def has_session_capability(agent_capabilities: JsonObject, name: str) -> bool:
    """Return whether `agent_capabilities` list the session capability `name`."""
    return as_object(agent_capabilities.get("sessionCapabilities")).get(name) is not None


def _build_mcp_server(name: str, server: McpServer) -> JsonObject:
    if isinstance(server, HttpMcpServer):
        headers = _build_pairs(server.headers)
        return {"type": "http", "name": name, "url": server.url, "headers": headers}
    env = _build_pairs(server.env)
    return {"name": name, "command": server.command, "args": server.args or (), "env": env}


def _build_pairs(values: Mapping[str, str] | None) -> JsonValue:
    return [{"name": name, "value": value} for name, value in (values or {}).items()]
