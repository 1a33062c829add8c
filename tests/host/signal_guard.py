"""Blocks and records any signal to a process that does not run in the test's directory.

The supervisor sends most signals, so this module's source is also added to the supervisor's code.
"""

import os

VIOLATIONS_FILE_NAME = "foreign_pids"


def guard_signals(send_signal, directory):
    """Wrap `send_signal`, so that it reaches only other processes whose cwd is in `directory`."""

    def send_guarded(pid, signal_number):
        try:
            is_allowed = f"{os.readlink(f'/proc/{abs(pid)}/cwd')}/".startswith(f"{directory}/")
        except FileNotFoundError:  # The process has exited, or the system has no /proc.
            is_allowed = pid != 0
        except PermissionError:  # It is exiting, or belongs to another user.
            return
        if is_allowed and abs(pid) not in (1, os.getpid(), os.getppid()):
            send_signal(pid, signal_number)
        else:
            with open(f"{directory}/{VIOLATIONS_FILE_NAME}", "a") as file:
                print(pid, file=file)

    return send_guarded


def build_guarded_code(supervisor_code, directory, extra_source=""):
    """Return code that runs `supervisor_code`, guards its signals, and runs `extra_source`."""
    import marshal

    with open(__file__) as file:
        guard_source = file.read()
    lines = [
        guard_source,
        f"exec(marshal.loads({marshal.dumps(supervisor_code)!r}))",
        f"os.kill = guard_signals(os.kill, {str(directory)!r})",
        extra_source,
    ]
    return compile("\n".join(lines), "<guarded supervisor>", "exec")
