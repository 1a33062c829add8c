"""A scripted agent on the official ACP package. It reports the outcome of each request."""

import asyncio
from pathlib import Path

import acp
from acp import schema

OPTIONS = [
    schema.PermissionOption(option_id=kind, name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]
LONG_OUTPUT = "✓ passed\n" * 20_000  # Its line is longer than asyncio's limit of 64 KB.


def make_text_block(text):
    return schema.TextContentBlock(text=text)


class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        return acp.InitializeResponse(protocol_version=protocol_version)

    async def new_session(self, cwd, **_):
        self.cwd = Path(cwd)
        return acp.NewSessionResponse(session_id="peer_session")

    async def prompt(self, session_id, prompt, **_):
        async def send_update(update):
            await self.client.session_update(session_id=session_id, update=update)

        async def request_permission(call_id, title, output, **call_fields):
            await send_update(
                schema.ToolCallStart(tool_call_id=call_id, title=title, **call_fields)
            )
            reply = await self.client.request_permission(
                session_id=session_id,
                tool_call=schema.ToolCallUpdate(tool_call_id=call_id),
                options=OPTIONS,
            )
            return call_id, reply.outcome.option_id, output

        await send_update(
            schema.AgentThoughtChunk(content=make_text_block(f"Asked to: {prompt[0].text}"))
        )
        diff = schema.FileEditToolCallContent(
            path=str(self.cwd / "src" / "cache.py"), old_text="old", new_text="new"
        )
        # Both requests are sent at once, and the agent prints nothing until both are answered.
        calls = await asyncio.gather(
            request_permission(
                "test", "Test", LONG_OUTPUT, kind="execute", raw_input={"command": "pytest"}
            ),
            request_permission("edit", "Edit", "Edited", kind="edit", content=[diff]),
        )
        for call_id, option, output in calls:
            is_allowed = option.startswith("allow")
            content = [
                schema.ContentToolCallContent(
                    content=make_text_block(output if is_allowed else "Rejected")
                )
            ]
            status = "completed" if is_allowed else "failed"
            await send_update(
                schema.ToolCallProgress(tool_call_id=call_id, status=status, content=content)
            )
        for call_id, option, _ in calls:
            await send_update(
                schema.AgentMessageChunk(content=make_text_block(f"{call_id}: {option}. "))
            )
        return acp.PromptResponse(stop_reason="end_turn")


if __name__ == "__main__":
    asyncio.run(acp.run_agent(Agent()))
