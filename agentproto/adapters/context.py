"""The state that all sessions in one adapter's log share."""

import re
from collections import Counter, deque
from typing import Final
from zlib import crc32

from ..events import AgentEvent
from ..foundation import AgentRequestId
from ..streams import Cuts
from ..streams.clock import Clock
from ..streams.lines import Line
from .redaction import Redactor
from .usage_tracking import UsageTotals

_MAX_SKIPPED_LABEL_COUNT: Final = 200


class AdapterContext:
    """The options, the output queue and the counters of one adapter."""

    def __init__(
        self,
        *,
        first_session_id: str,
        first_turn_id: str | None,
        cwd: str | None,
        clock: Clock | None,
    ) -> None:
        self.first_session_id = first_session_id  # Used until the agent reports its own id.
        self.first_turn_id = first_turn_id
        self.cwd = cwd
        self.clock = clock
        self.redactor = Redactor()
        self.events: deque[AgentEvent] = deque()
        self.skipped_counts: Counter[str] = Counter()
        self.truncation_counts = Cuts()
        self.unsupported_format: str | None = None
        self.current_line: Line = ""
        self.usage = UsageTotals()
        self._request_count = 0

    def apply_host_options(self, *, cwd: str, first_turn_id: str, redactor: Redactor) -> None:
        """Set `redactor`, and use `cwd` and `first_turn_id` unless the adapter has its own."""
        self.cwd = self.cwd or cwd
        self.first_turn_id = self.first_turn_id or first_turn_id
        self.redactor = redactor

    def set_current_line(self, line: Line) -> None:
        """Record the `line` that is being translated."""
        self.current_line = line

    def set_unsupported_format(self, format_name: str) -> None:
        """Record that the log is in the format `format_name`, which is not read."""
        self.unsupported_format = format_name

    def count_skipped(self, label: str) -> None:
        """Count a message or block that produces no event under `label`.

        The agent controls `label`, so an unusual one, or one too many, is counted as "other".
        """
        counts = self.skipped_counts
        if label not in counts:
            is_safe = re.fullmatch(r"[\w $./:-]{1,80}", label, re.ASCII)
            if not is_safe or len(counts) >= _MAX_SKIPPED_LABEL_COUNT:
                label = "other"
        counts[label] += 1

    def allocate_request_id(self, hash_inputs: tuple[object, ...]) -> AgentRequestId:
        """Return a request id that is unique within this adapter.

        A checksum of `hash_inputs` distinguishes it from the ids of an earlier adapter.
        """
        self._request_count += 1
        checksum = crc32(ascii((self.first_turn_id, hash_inputs)).encode())
        return AgentRequestId(f"request_{self._request_count}_{checksum:08x}")
