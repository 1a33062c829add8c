"""Incremental printing of an Invoke stream as a readable message."""

from collections.abc import Iterable

from ..invoke import ContentBlock, InvokeEvent, Reader
from ..kit import to_json
from .layout import TOOL_OUTPUT_PREFIX, ColumnWriter


def print_message(events: Iterable[InvokeEvent], reader: Reader) -> None:
    """Print `events`, which come from `reader`, and then the stop reason or the error."""
    columns = ColumnWriter()
    current_text_index: int | None = None

    def write_text(index: int, text: str) -> None:
        nonlocal current_text_index
        if index != current_text_index:
            columns.start_entry("assistant", "cyan")
        current_text_index = index
        columns.write(text)

    for event in events:
        match event.type:
            case "message_start":
                model_suffix = f" from {event.message.model}" if event.message.model else ""
                columns.print_unindented(f"message {event.message.id}{model_suffix}", "bold")
            case "content_block_start" if event.content_block.type == "text":
                write_text(event.index, event.content_block.text)
            case "content_block_delta" if event.delta.type == "text_delta":
                write_text(event.index, event.delta.text)
            case "content_block_stop" if reader.turn.blocks[event.index].type != "text":
                _print_tool_block(columns, reader.turn.blocks[event.index], is_complete=True)
                current_text_index = None
            case _:
                pass
    for index in reader.turn.open_blocks:
        _print_tool_block(columns, reader.turn.blocks[index], is_complete=False)
    _print_outcome(columns, reader)


def _print_tool_block(columns: ColumnWriter, block: ContentBlock, *, is_complete: bool) -> None:
    """Print `block` if it is a tool call or a tool result."""
    if block.type == "tool_use":
        tool_input = to_json(block.input) if is_complete else "(unfinished)"
        columns.print_entry("tool", "cyan", f"{block.id}: {block.name} {tool_input}")
    elif block.type == "tool_result":
        if block.is_error:
            columns.print_entry("failed", "red", block.tool_use_id)
        else:
            columns.print_entry("result", "cyan", block.tool_use_id)
        text = block.content if isinstance(block.content, str) else to_json(block.content)
        columns.write(text + "\n", "dim", TOOL_OUTPUT_PREFIX)


def _print_outcome(columns: ColumnWriter, reader: Reader) -> None:
    if reader.fault:
        agent_error = reader.fault.error
        if agent_error:
            columns.print_entry("error", "red", f"{agent_error.message} [{agent_error.code}]")
        columns.print_unindented(f"failed: {reader.fault.why}", "red")
        return
    message = reader.finish()
    usage = message.usage
    tokens = f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} tokens out"
    style = "red" if message.stop_reason == "error" else "green"
    columns.print_unindented(f"{message.stop_reason}, {tokens}", style)
