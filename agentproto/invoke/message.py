"""The result of a turn: a finished message, or an error that contains a partial one."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Literal, TypeAlias

from ..kit import Null, Screen, ValidationIssue, model
from ..kit.internal import Path
from .content import ContentBlock, Count, InvokeModel, TextBlock
from .events import ErrorEvent, InvokeError, MessageHead, StopReason, Usage
from .limits import MAX_TURN_CHARACTERS

Why: TypeAlias = Literal["error_event", "bad_event", "order", "bad_tool_input", "cut_off"]
# Every value takes at least one character, so any accumulated turn is within this limit.
type _Content = Annotated[tuple[ContentBlock, ...], Screen(values=MAX_TURN_CHARACTERS)]


@model
class Message(MessageHead):
    """A turn that reached `message_stop`. Its `stop_reason` may still be `error`."""

    content: _Content
    stop_reason: StopReason
    stop_sequence: str | Null | None = None
    usage: Usage

    @property
    def text(self) -> str:
        """The concatenated text of the text blocks."""
        return _join_text_blocks(self.content)


@model
class PartialMessage(InvokeModel):
    """The part of a turn received so far. `open_blocks` has the indexes of unstopped blocks.

    An open `tool_use` block still has the `input` of its start event: do not run it.
    """

    id: str | None = None
    model: str | None = None
    content: _Content = ()
    open_blocks: tuple[Count, ...] = ()
    usage: Usage | None = None

    @property
    def text(self) -> str:
        """The concatenated text of the text blocks."""
        return _join_text_blocks(self.content)


def _join_text_blocks(content: Iterable[ContentBlock]) -> str:
    return "".join(block.text for block in content if isinstance(block, TextBlock))


class InvokeStreamError(ValueError):
    """A turn failed, for the reason `why`.

    The exception's text contains no data from the peer; that is in `partial` and `error`.
    `issues` has the details of `bad_event` and `bad_tool_input`. `line` is the 1-based line number
    of the offending frame's data or, for a truncated stream, of the last complete line.
    """

    def __init__(
        self,
        why: Why,
        message: str,
        partial: PartialMessage,
        error: InvokeError | None = None,
        issues: tuple[ValidationIssue, ...] = (),
    ) -> None:
        super().__init__(why, message)
        self.why = why
        self.message = message
        self.partial = partial
        self.error = error
        self.issues = issues
        self.line: int | None = None
        # Replaces `error` in `as_event` if only the operator may see `error`.
        self.for_clients: InvokeError | None = None

    def __str__(self) -> str:
        location = f"line {self.line}: " if self.line else ""
        details = [str(replace(issue, path=self._redact_path(issue.path))) for issue in self.issues]
        return "\n  ".join([f"{location}{self.message} [{self.why}]", *details])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.why, self.message, self.partial), vars(self)

    def as_event(self) -> ErrorEvent:
        """Return the `error` event with which a relay forwards this failure to its client."""
        error = self.for_clients or self.error
        return ErrorEvent(error=error or InvokeError(code="upstream_error", message=str(self)))

    def _redact_path(self, path: Path) -> Path:
        """Truncate `path` where it enters free-form JSON, whose keys come from the peer."""
        if self.why == "bad_tool_input":
            return ()
        for index, segment in enumerate(path):
            if segment in ("input", "content"):
                return path[: index + 1]
        return path
