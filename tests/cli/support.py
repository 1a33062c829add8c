import json
import os
import select
import subprocess
import sys

import pytest

from ..support import ROOT, make_delta_event, make_event

END = make_event("turn.completed", {"outcome": "completed"})
TURN = [make_event(), make_delta_event("a\u2028b"), END]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals, limits and a shell")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and RLIMIT_AS")


def format_jsonl(events):
    texts = [
        record if isinstance(record, str) else json.dumps(record, ensure_ascii=False)
        for record in events
    ]
    return "\n".join(texts) + "\n"


def start_cli(*arguments, cwd=ROOT, **options):
    """Start the command line with `arguments` in a subprocess, with pipes and default buffering."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "agentproto", *map(str, arguments)]
    options = {"env": os.environ | {"PYTHONUNBUFFERED": ""}, **pipes, **options}
    return subprocess.Popen(command, cwd=cwd, bufsize=0, **options)


def send_and_expect(process, records, expected):
    """Send only `records` to `process`, and return whether it then prints `expected`."""
    process.stdin.write(format_jsonl(records).encode())
    printed = b""
    while expected.encode() not in printed and select.select([process.stdout], [], [], 30)[0]:
        if not (chunk := process.stdout.read(2**16)):
            break
        printed += chunk
    return expected.encode() in printed
