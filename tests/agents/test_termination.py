"""Turns of the real agents that are interrupted, expire or fail."""

import asyncio
import json
import os
import re
import signal
import sys
from datetime import UTC, datetime, timedelta

import pytest

import agentproto as ap

from .environment import (
    AGENTS,
    API_KEY,
    find_agent_pid,
    list_processes,
    make_turn_input,
    wait_until,
)
from .model import http_error, text_block

pytestmark = pytest.mark.parametrize("agent", AGENTS)

BLOCKING_COMMAND = "tail -f old.txt"
HANGING_TEXT = text_block("Half a sentence, and no", hangs=True)
HOST_PROGRAM = """
import asyncio, json, sys
from agentproto import adapters
from agentproto.host import open_session

async def run_turn(adapter_name, options):
    async with open_session(getattr(adapters, adapter_name)(), **options) as session:
        async for event in session.run("Go"):
            if request := session.pending_request:
                approval = {"requestKind": "approval", "decision": "approved"}
                await session.answer(approval | {"requestId": request.request_id})

asyncio.run(run_turn(*json.loads(sys.argv[1])))
"""


async def start_hanging_reply(environment, session):
    environment.set_replies([HANGING_TEXT])
    previous_count = len(environment.server.main_requests)
    turn_task = await environment.start_turn(
        session, "Talk", lambda: len(environment.server.main_requests) > previous_count
    )
    await asyncio.sleep(0.3)  # For the first chunk to reach the agent.
    return turn_task


async def start_blocking_command(environment, session):
    environment.set_replies([environment.shell_call(BLOCKING_COMMAND)], [HANGING_TEXT])
    return await environment.start_turn(
        session, "Watch the file", lambda: BLOCKING_COMMAND in list_processes().values()
    )


async def assert_session_continues(environment, session):
    environment.set_replies([text_block("Back.")])
    turn = await environment.run_turn(session, "Again")
    assert (turn.outcome, turn.answer) == ("completed", "Back.")


async def test_an_interruption_and_a_deadline_end_only_their_turns(environment):
    async with environment.open_session() as session:
        turn_task = await start_hanging_reply(environment, session)
        await session.interrupt()
        assert (await turn_task).outcome == "canceled"

        environment.set_replies([HANGING_TEXT])
        deadline_at = ap.to_agent_iso_date_time(datetime.now(UTC) + timedelta(seconds=3))
        turn = await environment.run_turn(session, make_turn_input("More", deadline_at=deadline_at))
        assert turn.outcome == "expired"
        await assert_session_continues(environment, session)


async def test_an_interruption_ends_the_command(environment):
    async with environment.open_session() as session:
        turn_task = await start_blocking_command(environment, session)
        await session.interrupt()
        assert (await turn_task).outcome == "canceled"
        await assert_session_continues(environment, session)
        # codex-acp may keep it as a background command, until the session is closed.
        assert (
            environment.agent_name == "codex-acp"
            or BLOCKING_COMMAND not in list_processes().values()
        )


async def test_leaving_in_the_middle_of_a_command_cancels_the_turn(environment):
    async with environment.open_session() as session:
        turn_task = await start_blocking_command(environment, session)
    assert (await turn_task).outcome == "canceled"


async def test_a_killed_agent_fails_its_turn_and_the_session_goes_on(environment):
    async with environment.open_session() as session:
        environment.set_replies([text_block("Noted.")])
        await environment.run_turn(session, "Remember the word heron")
        turn_task = await start_blocking_command(environment, session)
        os.kill(find_agent_pid(), signal.SIGKILL)
        turn = await turn_task
        assert turn.outcome == "failed" and "status -9" in turn.completion.error.message
        await assert_session_continues(environment, session)
        assert (
            "heron" in environment.last_request
            and BLOCKING_COMMAND not in list_processes().values()
        )


async def test_a_refused_key_fails_the_turn_and_is_in_no_event(environment):
    environment.env["CLAUDE_CODE_MAX_RETRIES"] = "1"  # Otherwise it retries for minutes.
    environment.set_replies(
        [http_error(401, f"Incorrect API key provided: {API_KEY}", repeats=True)]
    )
    async with environment.open_session() as session:
        turn = await environment.run_turn(session, "Hello")
    assert API_KEY not in ap.to_json(environment.events)
    assert turn.outcome == "failed"
    assert re.search("API key|Authentication required", turn.completion.error.message)


async def test_the_session_goes_on_after_its_first_turn_is_stopped_at_once(environment):
    async with environment.open_session() as session:
        environment.set_replies([HANGING_TEXT])
        turn_task = await environment.start_turn(
            session, "Talk", lambda: environment.has_event("turn.started")
        )
        await session.interrupt()
        assert (await turn_task).outcome == "canceled"
        await assert_session_continues(environment, session)


async def test_agent_stops_when_host_is_killed(environment):
    spec = environment.spec
    environment.set_replies([environment.shell_call(BLOCKING_COMMAND)])
    options = {"cwd": str(environment.cwd), "env": environment.env, "command": spec.command}
    arguments = json.dumps([spec.adapter_class.__name__, options])
    initial_processes = list_processes()
    host = await asyncio.create_subprocess_exec(sys.executable, "-c", HOST_PROGRAM, arguments)
    await wait_until(lambda: BLOCKING_COMMAND in list_processes().values())
    host.kill()
    await host.wait()
    async with asyncio.timeout(5):
        await wait_until(lambda: list_processes() == initial_processes)
