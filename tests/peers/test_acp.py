"""The ACP adapter and the host, against an agent built on the official ACP package."""

import asyncio
import json
import sys
from subprocess import PIPE, Popen

from agentproto.adapters import ACP
from agentproto.host import open_session
from agentproto.streams import Transcript, check_stream

from ..adapters.support import get_opened_requests, make_approval_resolution, summarize_items
from . import acp_agent


def run_turn(agent, cwd):
    """Return the events of one turn, approving commands and denying all other requests."""
    adapter = ACP()
    events = []

    def call_method(method, **params):
        sent = {"jsonrpc": "2.0", "id": method, "method": method, "params": params}
        agent.stdin.write(json.dumps(sent).encode() + b"\n")
        events.extend(adapter.feed(sent))
        while True:
            agent.stdin.flush()
            message = json.loads(agent.stdout.readline())
            events.extend(new_events := adapter.feed(message))
            for request in get_opened_requests(new_events):
                decision = "approved" if request.subject.kind == "command" else "denied"
                agent.stdin.write(adapter.answer(make_approval_resolution(request, decision)))
            if message.get("id") == method:
                return message["result"]

    call_method("initialize", protocolVersion=1)
    session = call_method("session/new", cwd=cwd, mcpServers=[])
    text = {"type": "text", "text": "Fix the test"}
    call_method("session/prompt", sessionId=session["sessionId"], prompt=[text])
    return events


def test_one_request_is_approved_and_another_denied(tmp_path):
    with Popen([sys.executable, acp_agent.__file__], stdin=PIPE, stdout=PIPE) as agent:
        [turn] = Transcript(run_turn(agent, str(tmp_path))).turns
    assert (turn.session_id, turn.outcome) == ("peer_session", "completed")
    assert summarize_items(turn) == [
        ("user_message", "completed", "Fix the test"),
        ("reasoning", "completed", "Asked to: Fix the test"),
        ("command_execution", "completed", acp_agent.LONG_OUTPUT),
        ("file_change", "failed", "-old\n+new\nRejected"),
        ("assistant_message", "completed", "test: allow_once. edit: reject_once. "),
    ]
    assert [request.subject.kind for request in turn.requests] == ["command", "file_change"]
    [change] = turn.items["edit"].snapshot.details.changes
    assert (change.path, change.change_kind) == ("src/cache.py", "modified")


def test_host_runs_agent(tmp_path):
    async def run_session():
        events = []
        command = [sys.executable, acp_agent.__file__]
        mcp_servers = {"tickets": {"command": "serve", "env": {"REGION": "eu"}}}
        async with (
            asyncio.timeout(60),
            open_session(ACP(), cwd=tmp_path, command=command, mcp_servers=mcp_servers) as session,
        ):
            async for event in session.run("Fix the test"):
                events.append(event)
                if event.type == "request.opened":
                    request = event.payload.request
                    is_command = session.get_action(request.request_id).kind == "command"
                    decision = "approved" if is_command else "denied"
                    await session.answer(make_approval_resolution(request, decision))
        return events, session.capabilities

    events, capabilities = asyncio.run(run_session())
    [turn] = Transcript(events).turns
    assert turn.answer == "test: allow_once. edit: reject_once. "
    assert check_stream(events, capabilities) is None
