"""Terminal escapes before a message, as a shell's startup file prints them, are skipped."""

import pytest

from .support import LOGS, convert_log, detect_adapter_class, fixed_clock, get_notices

ESCAPES = {
    "title": b"\x1b]0;agent {1}\x07",
    "title with string terminator": b"\x1b]2;agent\x1b\\",
    "color": b"\x1b[1;32m",
    "several": b"\x1b[?25l \x1b(B\x1b[0m",
}
for_each_log = pytest.mark.parametrize("name", ["claude-code", "acp"])


def convert_lines(name, lines):
    return convert_log(detect_adapter_class(LOGS[name])(clock=fixed_clock), lines)


@for_each_log
@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
@pytest.mark.parametrize("is_text", [False, True], ids=["bytes", "str"])
def test_escapes_change_no_event(name, escape, is_text):
    lines = LOGS[name].splitlines()
    escaped_lines = [escape, *(escape + line for line in lines)]
    if is_text:
        escaped_lines = [line.decode() for line in escaped_lines]
    assert convert_lines(name, escaped_lines) == convert_lines(name, lines)


@for_each_log
@pytest.mark.parametrize("prefix", [b"\x1b[31merror: ", b"error\x1b[0m"])
def test_other_text_before_a_message_makes_the_line_unreadable(name, prefix):
    events = convert_lines(name, [prefix + LOGS[name].splitlines()[0]])
    assert [code for code, _ in get_notices(events)] == ["unreadable_line"]


@for_each_log
def test_a_log_is_detected_despite_escapes(name):
    escaped_log = b"\n".join(ESCAPES["title"] + line for line in LOGS[name].splitlines())
    assert detect_adapter_class(escaped_log).name == name
