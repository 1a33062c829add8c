"""Conversations with the real agents: more turns, resuming, images and plan mode."""

import os
import re
import struct
import zlib
from base64 import b64encode
from hashlib import sha256

import pytest

import agentproto as ap

from .environment import AGENTS, get_commands, make_turn_input, write_file
from .model import SUBTASK, http_error, pause, text_block, tool_call

UNKNOWN_ID = "0b1e5c0e-5d0c-4c53-9d3e-3f6a1f0c7a11"
# The text with which each agent announces plan mode to its model.
PLAN_NOTICES = {
    "claude": "plan mode is active",
    "gemini": "active approval mode: plan",
    "opencode": "plan mode",
    "claude-acp": "plan mode is active",
    "codex-acp": "# plan mode",
}


def make_png(shade):
    """Return a 32 by 32 PNG image in the gray level `shade`."""

    def build_chunk(kind, data):
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    header = build_chunk(b"IHDR", struct.pack(">IIB4x", 32, 32, 8))
    pixels = build_chunk(b"IDAT", zlib.compress(bytes([0, *[shade] * 32]) * 32))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + build_chunk(b"IEND", b"")


def make_image_part(source_class, image_bytes, **source_fields):
    metadata = {"media_type": "image/png", "width_pixels": 32, "height_pixels": 32}
    return ap.AgentImageInputPart(
        source=source_class(byte_size=len(image_bytes), **metadata, **source_fields)
    )


@pytest.mark.parametrize("agent", AGENTS)
async def test_one_conversation_lasts_over_turns_and_processes(environment):
    environment.set_replies(
        [environment.shell_call("touch made.txt")],
        [text_block("One.")],
        [text_block("Two.")],
        [text_block("Three.")],
    )
    async with environment.open_session() as session:
        first = await environment.run_turn(session, "Remember the word heron")
        second = await environment.run_turn(session, "Go on")
        stored = ap.to_json(session.binding)
    assert (first.outcome, first.answer) == ("completed", "One.")
    assert (second.outcome, second.answer) == ("completed", "Two.")
    assert len(get_commands(first)) == 1 and (environment.cwd / "made.txt").exists()
    assert "heron" in environment.last_request

    previous_count = len(environment.events)
    async with environment.open_session(
        resume=ap.parse_json(ap.AgentSessionBinding, stored)
    ) as session:
        third = await environment.run_turn(session, "Which bird?")
        assert session.binding.conversation_id in stored
    assert (third.outcome, third.answer, get_commands(third)) == ("completed", "Three.", [])
    assert "heron" not in ap.to_json(environment.events[previous_count:])
    assert environment.last_request.count("Remember the word heron") == 1


@pytest.mark.parametrize("agent", AGENTS)
async def test_an_unknown_conversation_is_not_replaced_by_a_new_one(environment):
    async with environment.open_session(
        resume=ap.AgentSessionBinding(conversation_id=UNKNOWN_ID)
    ) as session:
        turn = await environment.run_turn(session, "Which bird?")
    assert turn.outcome == "failed" and not environment.server.main_requests
    assert re.search(f"(?i)session|conversation|{UNKNOWN_ID}", turn.completion.error.message)


@pytest.mark.parametrize("agent", AGENTS)
async def test_images_reach_the_model(environment, tmp_path):
    dark = make_png(40)
    light = make_png(200)
    file = tmp_path / "a, b.png"
    file.write_bytes(light)
    inline = make_image_part(ap.AgentBase64ImageInputSource, dark, data=b64encode(dark).decode())
    source_fields = {"path": str(file), "sha256": sha256(light).hexdigest()}
    local = make_image_part(ap.AgentLocalFileImageInputSource, light, **source_fields)
    environment.set_replies([text_block("Dark.")], [text_block("Light.")])
    async with environment.open_session() as session:
        for part, image_bytes in ((inline, dark), (local, light)):
            turn = await environment.run_turn(session, make_turn_input("What is this?", part))
            assert turn.outcome == "completed"
            assert b64encode(image_bytes).decode() in environment.last_request


@pytest.mark.parametrize("agent", PLAN_NOTICES)
async def test_plan_mode_lasts_for_one_turn(environment):
    environment.set_replies(
        [text_block("A plan.")], [environment.shell_call("touch made.txt")], [text_block("Done.")]
    )
    async with environment.open_session() as session:
        planned = await environment.run_turn(session, make_turn_input("Think first", mode="plan"))
        assert PLAN_NOTICES[environment.agent_name] in environment.last_request.lower()
        done = await environment.run_turn(session, "Do it")
        assert session.mode != "plan"
    assert (planned.outcome, planned.answer, done.answer) == ("completed", "A plan.", "Done.")
    assert (environment.cwd / "made.txt").exists()


@pytest.mark.parametrize("agent", ["claude"])
async def test_a_turn_lasts_until_its_background_sub_agent_is_done(environment):
    task = {"description": "Look", "prompt": f"{SUBTASK}: look", "subagent_type": "general-purpose"}
    sub = [[environment.shell_call("touch sub.txt")], [text_block("Its report.")]]
    environment.set_replies(
        [tool_call("Agent", **task)],
        [pause(1.5), text_block("Started.")],
        [text_block("All done.")],
        sub=sub,
    )
    async with environment.open_session() as session:
        turn = await environment.run_turn(
            session, "Delegate", delay=4
        )  # Long after the first `result`.
    assert (environment.cwd / "sub.txt").exists() and get_commands(turn)[
        0
    ].snapshot.status == "completed"
    assert (turn.outcome, turn.answer) == ("completed", "Started.\n\nAll done.")


@pytest.mark.parametrize("agent", ["claude", "claude-acp"])
async def test_a_background_command_ends_between_turns(environment):
    background_call = environment.shell_call(
        "until test -e go; do sleep 0.1; done", run_in_background=True
    )
    environment.set_replies(
        [background_call],
        [text_block("Started.")],
        [text_block("It ended.")],
        [text_block("Next.")],
    )
    async with environment.open_session() as session:
        assert (await environment.run_turn(session, "Wait for it")).answer == "Started."
        (environment.cwd / "go").touch()
        async for event in session.events():
            environment.events.append(event)
            if "It ended." in ap.to_json(event):
                break
        assert (await environment.run_turn(session, "Go on")).answer == "Next."


@pytest.mark.parametrize("agent", PLAN_NOTICES)
async def test_a_conversation_that_was_left_in_plan_mode_is_not_resumed_in_it(environment):
    environment.set_replies(
        [text_block("A plan.")], [environment.shell_call("touch made.txt")], [text_block("Done.")]
    )
    async with environment.open_session() as session:
        initial_mode = session.mode
        await environment.run_turn(session, make_turn_input("Think first", mode="plan"))
    async with environment.open_session(resume=session.binding) as session:
        await environment.run_turn(session, "Do it")
        assert session.mode == initial_mode
    assert (environment.cwd / "made.txt").exists()


@pytest.mark.parametrize("agent", ["claude", "claude-acp"])
async def test_an_approved_plan_does_not_widen_permissions(environment):
    def write_plan(request):
        path = re.search(rf"{environment.home}/\.claude/plans/[\w-]+\.md", request).group()
        return [tool_call("Write", file_path=path, content="Make a file.")]

    edit = tool_call("Write", file_path=str(environment.cwd / "new.txt"), content="x")
    environment.set_replies(write_plan, [tool_call("ExitPlanMode")], [edit], [text_block("Done.")])
    async with environment.open_session() as session:
        turn = await environment.run_turn(session, make_turn_input("Think first", mode="plan"))
        assert session.mode == "default"
    assert len(turn.requests) == 2 and (environment.cwd / "new.txt").exists()


@pytest.mark.parametrize("agent", ["gemini"])
async def test_a_long_history_that_the_agent_replays_is_not_given_again(environment):
    async with environment.open_session() as session:
        for number in range(30):
            environment.set_replies(
                [tool_call("read_file", file_path="old.txt")], [text_block(os.urandom(2000).hex())]
            )
            await environment.run_turn(session, f"Look, for time {number}")
    environment.set_replies([text_block("New.")])
    previous_count = len(environment.events)
    async with environment.open_session(resume=session.binding) as session:
        assert (await environment.run_turn(session, "Go on")).answer == "New."
    assert "old.txt" not in ap.to_json(environment.events[previous_count:])


@pytest.mark.parametrize("agent", ["codex"])
async def test_codex_runs_through_launcher_with_exec_argument(environment, tmp_path):
    """The launcher has the arguments of `docker exec CONTAINER codex`."""
    launcher_path = tmp_path / "launcher"
    write_file(launcher_path, '#!/bin/sh\nshift 2\nexec "$@"\n')
    launcher_path.chmod(0o755)
    turn, _ = await environment.run_single_turn(command=[launcher_path, "exec", "box", "codex"])
    assert turn.outcome == "completed"


@pytest.mark.parametrize("agent", AGENTS)
async def test_only_secrets_are_redacted(environment):
    token = "sk-fictional-0123456789abcdefghij"
    environment.env |= {
        "DEPLOY_TOKEN": token,
        "POSTGRES_PASSWORD": "postgres",
        "NODE_ENV": "production",
    }
    write_file(environment.cwd / "token.txt", token)
    environment.set_replies(
        [environment.shell_call("cat token.txt")],
        [text_block(f"Use postgresql with {token}.")],
        [http_error(400, "No reproduction", repeats=True)],
    )
    async with environment.open_session() as session:
        turn = await environment.run_turn(session, "Go")
        failed_turn = await environment.run_turn(session, "Continue")
    assert turn.answer == "Use postgresql with $DEPLOY_TOKEN."
    assert token not in ap.to_json(environment.events)
    # codex-acp puts the error in its answer.
    assert "No reproduction" in failed_turn.completion.error.message + failed_turn.answer
