"""Write a valid, realistic Agent Protocol V6 coding session as UTF-8 JSON lines.

    python -m tests.benchmarks.v6_session --seed 1 --events 20000 > out.jsonl

The same seed gives the same bytes. The log has exactly the requested number of events,
about 75% of them content.delta, and ends on turn.completed.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

Json = dict[str, Any]
Step = list[tuple[str, Json]]  # (event type, payload) pairs that are valid as a unit

PROSE = (
    'The failing test calls `parse_header()` with an empty value, so the "strict" branch never '
    "runs. I'll read the module first, then add a guard and a regression test.\n\n- The cache key "
    "ignores the locale — that explains why café and 設定 collide.\n- Retries back off correctly "
    "✅ but the timeout is never reset.\n\n```python\nif not value:\n    return None\n```\n\n"
    "Next I'll run the whole suite and check that nothing else depends on the old behaviour. "
    "The public API stays as it is, and the changelog gets one line under Fixed 🎉\n\n"
)
COMMAND_OUTPUT = (
    "collected 214 items\n\ntests/test_cache.py ........F...  [ 41%]\ntests/test_http.py "
    "..............  [ 87%]\n\x1b[31mFAILED\x1b[0m tests/test_cache.py::test_key - KeyError: "
    "'naïve'\n@@ -18,7 +18,9 @@\n-\treturn key\n+\treturn (key, locale)\n✓ 213 passed in 4.02s\n"
)
TASKS = ("Reproduce the failure", "Fix the cache key", "Add a regression test", "Update the docs")
COMMANDS = ("pytest -q", "ruff check .", "git diff --stat", "rg -n 'locale' src", "mypy src")
DIRECTORIES = (
    "src/app",
    "src/app/http",
    "src/app/store",
    "tests",
    "tests/unit",
    "docs",
    "docs/日本語",
)
FILE_STEMS = ("cache", "client", "config", "errors", "models", "résumé", "routes", "utils", "views")
PATHS = [
    f"{directory}/{name}.{'md' if directory.startswith('docs') else 'py'}"
    for directory in DIRECTORIES
    for name in FILE_STEMS
]
TOOL_DETAILS_BY_KIND: dict[str, Json | None] = {
    "mcp_tool_call": {"serverName": "tracker", "toolName": "get_issue", "durationMs": 412},
    "dynamic_tool_call": {"toolName": "read_file", "actionSummary": "Read src/app/cache.py"},
    "collaboration_tool_call": {"toolName": "delegate", "actionSummary": "Audit the call sites"},
    "web_search": {"querySummary": "lru_cache keyword argument order"},
    "browser_action": {"actionSummary": "Open the settings page"},
    "computer_action": {"actionSummary": "Take a screenshot"},
    "image_view": {"filePath": "docs/login.png"},
    "context_compaction": None,
    "unknown": None,
}
ELICITATION_FIELDS: list[Json] = [
    {"fieldId": "branch", "kind": "text", "label": "Branch name", "required": True},
    {
        "fieldId": "scope",
        "kind": "choice",
        "label": "Scope",
        "required": True,
        "multiple": False,
        "allowOther": True,
        "options": [{"value": name, "label": name.title()} for name in FILE_STEMS[:4]],
    },
    {"fieldId": "push", "kind": "boolean", "label": "Push when done?", "required": False},
]


class StepGenerator:
    """Generates the steps of a turn at random."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng

    def generate_id(self, prefix: str) -> str:
        return f"{prefix}_{self.rng.getrandbits(80):020x}"

    def make_item(
        self, kind: str, details: Json | None = None, stream_kind: str = "", delta_count: int = 0
    ) -> Step:
        base: Json = {"itemId": self.generate_id("item"), "itemKind": kind}
        extra = {"details": details} if details else {}
        step: Step = [("item.started", {**base, "status": "in_progress", **extra})]
        text = COMMAND_OUTPUT if stream_kind.endswith("output") else PROSE
        offset = self.rng.randrange(len(text))
        for _ in range(delta_count):
            size = self.rng.randint(1, self.rng.choice((8, 24, 60)))
            delta = (text * 2)[offset : offset + size]
            offset = (offset + size) % len(text)
            step.append(
                (
                    "content.delta",
                    {"itemId": base["itemId"], "streamKind": stream_kind, "delta": delta},
                )
            )
        if details and self.rng.random() < 0.3:
            step.append(("item.updated", {**step[0][1], "title": self.rng.choice(TASKS)}))
        if kind == "command_execution" and details:
            result = {"exitCode": 0, "durationMs": self.rng.randint(5, 9000)}
            extra = {"details": {**details, **result}}
        return [*step, ("item.completed", {**base, "status": "completed", **extra})]

    def make_request(self, kind: str, prompt: str, **fields: Any) -> Step:
        request_id = self.generate_id("req")
        request = {"requestKind": kind, "requestId": request_id, "prompt": prompt, **fields}
        return [
            ("request.opened", {"request": request}),
            ("turn.state_changed", {"state": "waiting_for_request", "requestId": request_id}),
            ("turn.state_changed", {"state": "running"}),
        ]

    def make_artifact(self, kind: str, artifact_id: str) -> Step:
        digest = {"algorithm": "sha256", "value": f"{self.rng.getrandbits(256):064x}"}
        return [
            (
                "artifact.referenced",
                {
                    "artifact": {
                        "artifactId": artifact_id,
                        "kind": kind,
                        "displayName": f"{kind}.txt",
                        "mediaType": "text/plain",
                        "byteSize": self.rng.randint(80, 90000),
                        "digest": digest,
                    }
                },
            )
        ]

    def make_random_step(self) -> Step:
        rng = self.rng
        percentile = rng.randrange(100)
        if percentile < 22:
            return self.make_item("assistant_message", None, "assistant_text", rng.randint(4, 34))
        if percentile < 37:
            stream = rng.choice(("reasoning_text", "reasoning_summary"))
            return self.make_item("reasoning", None, stream, rng.randint(3, 23))
        if percentile < 54:
            command = rng.choice(COMMANDS)
            command_step = self.make_item(
                "command_execution",
                {"commandSummary": command, "workingPath": "."},
                "command_output",
                rng.randint(1, 12),
            )
            if rng.random() < 0.2:
                subject = {"kind": "command", "title": command}
                command_step[1:1] = self.make_request(
                    "approval", f"Run `{command}`?", subject=subject
                )
            return command_step
        if percentile < 64:
            paths = sorted(rng.sample(PATHS, rng.randint(1, rng.choice((3, 8, 40)))))
            kinds = ("modified", "modified", "modified", "created", "deleted", "renamed")
            changes = [{"path": path, "changeKind": rng.choice(kinds)} for path in paths]
            edit_step = self.make_item("file_change", {"changes": changes}, "file_change_output", 2)
            return [
                *edit_step,
                (
                    "turn.diff.updated",
                    {
                        "summary": rng.choice(TASKS),
                        "fileCount": len(paths),
                        "byteSize": 640 * len(paths),
                        "additions": rng.randint(1, 400),
                        "deletions": rng.randint(0, 120),
                    },
                ),
            ]
        if percentile < 77:
            return self.make_item(*rng.choice(list(TOOL_DETAILS_BY_KIND.items())))
        if percentile < 78:
            return self.make_item(
                "review", {"phase": "entered", "target": "Uncommitted changes"}
            ) + self.make_item("review", {"phase": "exited", "report": PROSE.strip()})
        if percentile < 84:
            completed_count = rng.randrange(len(TASKS))
            states = ["completed"] * completed_count + ["in_progress"] + ["pending"] * len(TASKS)
            return [
                (
                    "turn.plan.updated",
                    {
                        "steps": [
                            {"stepId": f"step-{index}", "text": task, "status": states[index]}
                            for index, task in enumerate(TASKS)
                        ]
                    },
                )
            ]
        if percentile < 86:
            plan_id = self.generate_id("art")
            subject = {"kind": "plan", "title": rng.choice(TASKS), "artifactId": plan_id}
            request_step = self.make_request(
                "approval", "Go ahead with this plan?", subject=subject
            )
            proposal = {
                "artifactId": plan_id,
                "requestId": request_step[0][1]["request"]["requestId"],
            }
            return [
                *self.make_item("plan", None, "plan_text", rng.randint(8, 24)),
                *self.make_artifact("plan", plan_id),
                ("turn.plan.proposed", proposal),
                *request_step,
            ]
        if percentile < 88:
            return self.make_request(
                "elicitation", "A few details.", fields=ELICITATION_FIELDS[: rng.randint(1, 3)]
            )
        if percentile < 92:
            progress = {
                "progressId": self.generate_id("job"),
                "kind": rng.choice(("task", "hook", "tool")),
            }
            return [
                ("progress.updated", {**progress, "phase": phase, "current": index, "total": 2})
                for index, phase in enumerate(("started", "updated", "completed"))
            ]
        if percentile < 96:
            return self.make_artifact(
                rng.choice(("diff", "file", "log", "report")), self.generate_id("art")
            )
        diagnostic: Json = {
            "code": "rate_limited",
            "message": "The model is busy; retrying in 2 s.",
        }
        if percentile < 98:
            return [("runtime.warning", {**diagnostic, "retryable": True})]
        if percentile < 99:
            return [("provider.diagnostic", {**diagnostic, "context": {"component": "transport"}})]
        return [("runtime.error", {"error": {**diagnostic, "retryable": True}})]

    def make_turn(self, size: int) -> Step:
        """Return one complete turn of exactly `size` events (at least 2)."""
        body: Step = []
        step = self.make_item("user_message")
        while len(body) + len(step) <= size - 5:
            body += step
            step = self.make_random_step()
        remaining_count = size - 2 - len(body)
        body += self.make_item(
            "assistant_message", None, "assistant_text", max(remaining_count - 2, 0)
        )[:remaining_count]
        return [("turn.started", {}), *body, ("turn.completed", {"outcome": "completed"})]


def generate_session(seed: int, event_count: int) -> Iterator[Json]:
    """Yield `event_count` events (at least 2) of one session."""
    rng = random.Random(seed)
    generator = StepGenerator(rng)
    timestamp = datetime(2026, 8, 3, 20)
    session_id = generator.generate_id("sess")
    conversation_id = generator.generate_id("thread")
    remaining_count = event_count
    while remaining_count:
        size = rng.randint(60, 700)
        if remaining_count - size < 2:
            size = remaining_count
        remaining_count -= size
        turn_id = generator.generate_id("turn")
        refs = {"conversationId": conversation_id, "turnId": generator.generate_id("run")}
        for event_type, payload in generator.make_turn(size):
            timestamp += timedelta(milliseconds=rng.randint(1, 9))
            event = {
                "protocolVersion": 6,
                "type": event_type,
                "sessionId": session_id,
                "turnId": turn_id,
                "occurredAt": timestamp.isoformat(timespec="milliseconds") + "Z",
            }
            if event_type in ("runtime.warning", "provider.diagnostic") and rng.random() < 0.5:
                del event["turnId"]
            elif rng.random() < (0.1 if event_type == "content.delta" else 0.5):
                event["providerRefs"] = refs
            yield {**event, "payload": payload}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a V6 coding session as JSON lines.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--events", type=int, default=20000)
    args = parser.parse_args()
    if args.events < 2:
        parser.error("--events must be at least 2")
    for record in generate_session(args.seed, args.events):
        line = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
        sys.stdout.buffer.write(line.encode() + b"\n")
