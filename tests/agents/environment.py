"""A temporary home, a temporary project and a scripted model for one real agent, in `sandbox`."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import agentproto as ap
from agentproto.adapters import ACP, ClaudeCode, Codex
from agentproto.host import open_session
from agentproto.streams import Transcript, check_stream

from .model import ModelServer, custom_tool_call, text_block, tool_call

if [name for _, name in socket.if_nameindex()] != ["lo"]:
    raise RuntimeError("real agents run only inside tests/agents/sandbox: use `make test-agents`")


@dataclass
class AgentSpec:
    adapter_class: type
    command: list[str] | None  # None selects the driver's default command.
    shell_tool: str
    shell_argument: str = "command"


AGENTS = {
    "claude": AgentSpec(ClaudeCode, None, "Bash"),
    "codex": AgentSpec(Codex, None, "exec_command", "cmd"),
    "gemini": AgentSpec(ACP, ["gemini", "--acp"], "run_shell_command"),
    "opencode": AgentSpec(ACP, ["opencode", "acp"], "bash"),
    "claude-acp": AgentSpec(ACP, ["claude-agent-acp"], "Bash"),
    "codex-acp": AgentSpec(ACP, ["codex-acp"], "exec_command", "cmd"),
}
# The agents that request approval for `rm old.txt` with default options.
APPROVAL_AGENTS = ["claude", "gemini", "opencode", "claude-acp"]
STEERING_AGENTS = ["claude", "codex", "claude-acp", "codex-acp"]
# The options with which each agent requests approval for edits, and for as many commands as it can.
ASKING_OPTIONS = {name: {} for name in AGENTS} | {
    "codex": {"configuration": {"approvalPolicy": "untrusted"}},
    "codex-acp": {"mode": "read-only"},
}
SANDBOX_ESCAPE_ARGUMENTS = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
MCP_SERVER_PATH = str(Path(__file__).with_name("mcp_server.py"))
MCP_SERVERS = {"bugdesk": {"command": sys.executable, "args": [MCP_SERVER_PATH]}}
# Relative to the home directory. No session may change these.
USER_CONFIG_FILES = [
    ".claude/settings.json",
    ".codex/config.toml",
    ".config/opencode/opencode.json",
    ".gemini/settings.json",
    ".gemini/trustedFolders.json",
]
API_KEY = "made-up-key-0123456789"
ENABLED_FLAGS = [
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY", "NO_COLOR", "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS", "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_SHARE",
]  # fmt: skip
CODEX_SETTINGS = """\
model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
sandbox_mode = "workspace-write"
[analytics]
enabled = false
[feedback]
enabled = false
[model_providers.mock]
name = "mock"
base_url = "{url}/v1"
env_key = "MOCK_API_KEY"
wire_api = "responses"
"""
GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "telemetry": {"enabled": False},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"name": "gemini-2.5-pro"},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
OPENCODE_SETTINGS = {
    "$schema": "https://opencode.ai/config.json",  # OpenCode adds this key to a file that lacks it.
    "autoupdate": False,
    "share": "disabled",
    "permission": {"bash": "ask", "edit": "ask"},
    "model": "anthropic/claude-sonnet-4-5",
    "enabled_providers": ["anthropic"],
}


def write_file(path, content):
    """Write `content` to `path`, as JSON unless it is a string."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def update_json_file(path, **fields):
    """Add `fields` to the JSON object in the file at `path`, which need not exist."""
    write_file(path, (json.loads(path.read_text()) if path.exists() else {}) | fields)


def approve_request(request):
    return "approved"


def deny_request(request):
    return "denied"


def make_approval_resolution(request, decision):
    return ap.AgentApprovalResolution(request_id=request.request_id, decision=decision)


class AgentEnvironment:
    """Configures the agent `agent_name` under `directory`, and records its sessions' events."""

    def __init__(self, directory, agent_name):
        self.agent_name = agent_name
        self.spec = AGENTS[agent_name]
        self.server = ModelServer()
        self.home = directory / "home"
        self.cwd = directory / "project"
        self.events = []
        self._session_start_index = 0  # In `events`.
        url = self.server.url
        write_file(self.cwd / "old.txt", "old\n")
        subprocess.run(["git", "init", "-q"], cwd=self.cwd, check=True)
        write_file(self.home / ".codex/config.toml", CODEX_SETTINGS.format(url=url))
        write_file(self.home / ".gemini/trustedFolders.json", {str(self.cwd): "TRUST_FOLDER"})
        write_file(self.home / ".gemini/settings.json", GEMINI_SETTINGS)
        provider = {"provider": {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}}
        write_file(self.home / ".config/opencode/opencode.json", OPENCODE_SETTINGS | provider)
        self.env = {
            **dict.fromkeys(ENABLED_FLAGS, "1"),
            **dict.fromkeys(["ANTHROPIC_API_KEY", "MOCK_API_KEY", "GEMINI_API_KEY"], API_KEY),
            **dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url),
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "npm_config_offline": "true",
        }

    @property
    def last_request(self):
        """The JSON text of the main agent's last request to the model."""
        return self.server.main_requests[-1]

    def set_replies(self, *main, sub=()):
        """Set the model's replies, in order, to the `main` agent and to its `sub`-agents."""
        self.server.main_replies = list(main)
        self.server.sub_replies = list(sub)

    def shell_call(self, command, **arguments):
        """Return a reply block that runs `command` with the agent's shell tool."""
        return tool_call(self.spec.shell_tool, **{self.spec.shell_argument: command}, **arguments)

    def approval_shell_call(self, command, **arguments):
        """Return a `shell_call` for which the agent requests approval, given `ASKING_OPTIONS`."""
        if self.agent_name == "codex-acp":  # In its sandbox, it may run a command unasked.
            arguments |= SANDBOX_ESCAPE_ARGUMENTS
        return self.shell_call(command, **arguments)

    def write_call(self, path):
        """Return a reply block that creates the file at `path` with the agent's editing tool."""
        match self.agent_name:
            case "claude" | "claude-acp":
                return tool_call("Write", file_path=str(path), content="new\n")
            case "codex" | "codex-acp":
                return build_patch_call(f"*** Add File: {path}\n+new")
            case "gemini":
                return tool_call("write_file", file_path=str(path), content="new\n")
            case "opencode":
                return tool_call("write", filePath=str(path), content="new\n")

    def edit_codex_config(self, old_text, new_text):
        """Replace `old_text` with `new_text` in the user's configuration for Codex."""
        path = self.home / ".codex/config.toml"
        assert old_text in path.read_text()
        path.write_text(path.read_text().replace(old_text, new_text))

    @asynccontextmanager
    async def open_session(self, **options):
        """Open a session, and assert afterwards that the user's configuration is unchanged."""
        defaults = {"command": self.spec.command, "cwd": self.cwd, "env": self.env}
        initial_config = self._read_user_config()
        self._session_start_index = len(self.events)
        async with open_session(self.spec.adapter_class(), **defaults | options) as session:
            yield session
        assert self._read_user_config() == initial_config

    def _read_user_config(self):
        paths = [self.home / name for name in USER_CONFIG_FILES]
        return {path: path.read_text() for path in paths if path.exists()}

    async def run_turn(self, session, prompt, decide=approve_request, delay=0, **answer_options):
        """Run a turn, and return its transcript.

        `decide` maps each request to a decision or a resolution, which is sent after `delay`
        seconds, or to None to leave the request open.
        """
        start_index = len(self.events)
        async for event in session.run(prompt):
            self.events.append(event)
            if event.type != "request.opened":
                continue
            resolution = decide(event.payload.request)
            if isinstance(resolution, str):
                resolution = make_approval_resolution(event.payload.request, resolution)
            if resolution:
                await asyncio.sleep(delay)
                await session.answer(resolution, **answer_options)
        session_events = self.events[self._session_start_index :]
        assert check_stream(session_events, capabilities=session.capabilities) is None
        return Transcript(self.events[start_index:]).turns[-1]

    async def run_single_turn(self, prompt="Go", decide=deny_request, **options):
        """Run one turn in a session with `options`. Return the transcript and the session."""
        async with self.open_session(**options) as session:
            return await self.run_turn(session, prompt, decide), session

    async def collect_actions(self, *blocks, decide=deny_request, **options):
        """Run a turn for each reply block in `blocks`, and return the action of each request.

        The session has `ASKING_OPTIONS` and `options`.
        """
        actions = []
        async with self.open_session(**ASKING_OPTIONS[self.agent_name] | options) as session:

            def record_action(request):
                assert session.pending_request == request
                actions.append(session.get_action(request.request_id))
                return decide(request)

            for block in blocks:
                self.set_replies([block], [text_block("Done.")])
                await self.run_turn(session, "Go", record_action)
        return actions

    async def start_turn(self, session, prompt, condition, **options):
        """Start `run_turn` in a task, and return the task once `condition()` is true."""
        task = asyncio.create_task(self.run_turn(session, prompt, **options))
        await wait_until(lambda: task.done() or condition())
        assert condition(), task.result()
        return task

    def has_event(self, event_type):
        return any(event.type == event_type for event in self.events)

    def get_warnings(self, code):
        """Return the message of each warning that has `code`."""
        warnings = [event.payload for event in self.events if event.type == "runtime.warning"]
        return [warning.message for warning in warnings if warning.code == code]


async def wait_until(condition):
    while not condition():
        await asyncio.sleep(0.05)


async def kill_agent(environment, session):
    """Kill the idle agent of `session`, and wait until the session has reported that."""
    os.kill(find_agent_pid(), signal.SIGKILL)
    async for event in session.events():
        environment.events.append(event)
        if event.type == "runtime.warning" and event.payload.code == "agent_exited":
            return


def find_agent_pid():
    """Return the id of the agent's process: the first child of this process's supervisor."""
    supervisor_pid = int(subprocess.check_output(["pgrep", "--oldest", "-P", str(os.getpid())]))
    return int(subprocess.check_output(["pgrep", "--oldest", "-P", str(supervisor_pid)]))


def list_processes():
    """Return the command line of each live process by id, except for init, pytest and ps."""
    with subprocess.Popen(["ps", "-e", "-o", "pid=,stat=,args="], stdout=subprocess.PIPE) as ps:
        rows = [line.decode().split(maxsplit=2) for line in ps.stdout]
    excluded_pids = {1, os.getpid(), ps.pid}
    return {
        int(pid): command.strip()
        for pid, state, command in rows
        if int(pid) not in excluded_pids and not state.startswith("Z")
    }


def get_commands(turn):
    """Return the items of `turn` that are commands."""
    return [item for item in turn.items.values() if item.snapshot.item_kind == "command_execution"]


def make_turn_input(*parts, mode="default", **fields):
    parts = [ap.AgentTextInputPart(text=part) if isinstance(part, str) else part for part in parts]
    turn_id = f"turn_{os.urandom(4).hex()}"
    return ap.AgentTurnRunInput(turn_id=turn_id, parts=parts, interaction_mode=mode, **fields)


def build_patch_call(body):
    """Return a reply block that calls Codex's `apply_patch` tool with the patch `body`."""
    return custom_tool_call("apply_patch", f"*** Begin Patch\n{body}\n*** End Patch\n")
