"""Shared test helpers: fixture paths, conformance cases and a few valid messages."""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path

import agentproto

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"
EXAMPLES = FIXTURES / "examples"


def load_cases(pattern):
    """Load the conformance cases in the files that match `pattern`. There must be some."""
    cases = []
    for path in sorted((FIXTURES / "conformance").glob(pattern)):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        cases += map(json.loads, data.splitlines())
    assert cases, pattern
    return cases


def format_case_id(case):
    return ascii(f"{case.get('kind', '')} {case['name']}".strip())[1:-1][:100]


def get_codes_and_paths(result):
    """Return the code and path of each issue of a failed result or an error."""
    return [(issue.code, issue.path) for issue in result.issues]


def make_event(kind="turn.started", payload=None, **fields):
    """Return the wire form of a V6 event. A field given as `...` is omitted."""
    wire = {
        "protocolVersion": 6,
        "sessionId": "s1",
        "occurredAt": "2026-08-03T09:00:00Z",
        "type": kind,
        "turnId": "t1",
        "payload": {} if payload is None else payload,
    }
    return {key: value for key, value in (wire | fields).items() if value is not ...}


def make_delta_event(text="hi", **fields):
    payload = {"itemId": "i1", "streamKind": "assistant_text", "delta": text}
    return make_event("content.delta", payload, **fields)


def run_python(*arguments, cwd=ROOT, **options):
    """Run a new interpreter, which must succeed."""
    command = [sys.executable, "-W", "error", *map(str, arguments)]
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def is_node_missing():
    """Return whether there is no Node.js 26 or later, which is what the references run on."""
    if not shutil.which("node"):
        return True
    version = subprocess.check_output(["node", "-p", "parseInt(process.versions.node)"])
    return int(version) < 26


def get_v6_type(kind):
    """Return the type that a case's `kind`, such as agent_event, is parsed as."""
    return getattr(agentproto, kind.title().replace("_", ""))
