"""The turn writers of the adapters. One of them redacts each text before it is truncated."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Unpack, cast

from ..events import AgentContentStreamKind, AgentEvent, AgentProviderDiagnosticEvent
from ..foundation import AgentErrorContext, AgentSessionId, AgentTurnId
from ..items import AgentItemKind, AgentItemStatus
from ..kit import parse, to_dict
from ..streams import ItemFields, TurnWriter, chunk_agent_canonical_text
from ..streams.snapshots import Step
from .redaction import Redactor


class AdapterWriter(TurnWriter):
    """A `TurnWriter` that can also emit a text item of any kind, and diagnostics outside a turn."""

    def emit_text_item(
        self, kind: AgentItemKind, item_id: str, status: AgentItemStatus, text: str
    ) -> list[AgentEvent]:
        """Emit a complete item of `kind` that has only `text`."""
        return self._emit_complete_item(kind, item_id, status, {}, text)

    def emit_diagnostics(self, code: str, text: str) -> list[AgentEvent]:
        """Emit all of `text` as diagnostics with `code`, inside or outside a turn."""
        events: list[AgentEvent] = []
        for chunk in chunk_agent_canonical_text(text.strip()):
            # Outside a turn the base class builds only warnings, which have the same fields.
            [warning] = super().warn(code, chunk)
            diagnostic = to_dict(warning) | {"type": "provider.diagnostic"}
            events.append(parse(AgentProviderDiagnosticEvent, diagnostic))
        return events


class RedactingWriter(AdapterWriter):
    """A writer that applies `redactor`. It has the other arguments of its base class.

    A request or a payload that the caller builds must have its texts redacted by the caller, who
    also truncates them.
    """

    def __init__(
        self, session_id: AgentSessionId, turn_id: AgentTurnId, redactor: Redactor, **options: Any
    ) -> None:
        super().__init__(session_id, turn_id, **options)
        self._redactor = redactor
        # By item id and stream kind, the end of a text that may be the start of a secret.
        self._buffered_texts: dict[str, dict[AgentContentStreamKind | None, str]] = {}

    def complete(
        self,
        outcome: Literal["completed", "canceled", "expired"] = "completed",
        reason: str | None = None,
    ) -> list[AgentEvent]:
        return self._flush_all_texts() + super().complete(outcome, self._redact(reason))

    def fail(
        self,
        code: str,
        message: str,
        *,
        retryable: bool = False,
        context: AgentErrorContext | None = None,
    ) -> list[AgentEvent]:
        events = self._flush_all_texts()
        message = self._redactor.redact_error(message)
        return events + super().fail(
            self._redact(code), message, retryable=retryable, context=context
        )

    def warn(self, code: str, message: str) -> list[AgentEvent]:
        return super().warn(self._redact(code), self._redactor.redact_error(message))

    def emit_diagnostics(self, code: str, text: str) -> list[AgentEvent]:
        return super().emit_diagnostics(code, self._redact(text))

    def progress(
        self,
        progress_id: str,
        phase: Literal["started", "updated", "completed"] = "updated",
        *,
        kind: Literal["task", "hook", "tool", "unknown"] = "task",
        title: str | None = None,
        message: str | None = None,
    ) -> list[AgentEvent]:
        title = self._redact(title)
        message = self._redact(message)
        return super().progress(progress_id, phase, kind=kind, title=title, message=message)

    def plan(self, steps: Iterable[Step], explanation: str | None = None) -> list[AgentEvent]:
        return super().plan(self._redact(tuple(steps)), self._redact(explanation))

    def begin(
        self, kind: AgentItemKind, item_id: str, **fields: Unpack[ItemFields]
    ) -> list[AgentEvent]:
        return super().begin(kind, item_id, **self._redact(fields))

    def update(self, item_id: str, **fields: Unpack[ItemFields]) -> list[AgentEvent]:
        return super().update(item_id, **self._redact(fields))

    def finish(
        self, item_id: str, status: AgentItemStatus | None = None, **fields: Unpack[ItemFields]
    ) -> list[AgentEvent]:
        return self._flush_texts(item_id) + super().finish(item_id, status, **self._redact(fields))

    def emit_text_item(
        self, kind: AgentItemKind, item_id: str, status: AgentItemStatus, text: str
    ) -> list[AgentEvent]:
        return super().emit_text_item(kind, item_id, status, self._redact(text))

    def text(
        self, item_id: str, text: str, kind: AgentContentStreamKind | None = None
    ) -> list[AgentEvent]:
        if self._redactor.has_long_secrets:
            buffered_texts = self._buffered_texts.setdefault(item_id, {})
            text = buffered_texts.get(kind, "") + text
            text, buffered_texts[kind] = self._redactor.redact_chunk(text)
        return super().text(item_id, text, kind)

    def _flush_texts(self, item_id: str) -> list[AgentEvent]:
        events: list[AgentEvent] = []
        for kind, text in self._buffered_texts.pop(item_id, {}).items():
            events += super().text(item_id, self._redact(text), kind)
        return events

    def _flush_all_texts(self) -> list[AgentEvent]:
        return [
            event for item_id in list(self._buffered_texts) for event in self._flush_texts(item_id)
        ]

    def _redact[T](self, value: T) -> T:
        """Redact the strings in `value`, which may be nested in mappings and tuples."""
        if not self._redactor.has_long_secrets:
            return value
        if isinstance(value, str):
            return cast(T, self._redactor.redact(value))
        if isinstance(value, Mapping):
            return cast(T, dict(map(self._redact, value.items())))
        if isinstance(value, tuple):
            return cast(T, tuple(map(self._redact, value)))
        return value
