"""Finds the programs that a session needs, and builds the supervisor's command and input."""

import errno
import marshal
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any, Final, cast

from . import supervisor

# The code and the arguments arrive on the control socket, so the package may be in a zip file, and
# no secret is on a command line. An unbuffered read leaves the host's commands in the socket.
_BOOTSTRAP: Final = """
import marshal, os, sys
fd, size = map(int, sys.argv[1:])
data = b""
while len(data) < size:
    data += os.read(fd, size - len(data)) or sys.exit()
code, arguments = marshal.loads(data)
exec(code)
supervise(fd, *arguments)
os._exit(0)
"""


@dataclass(frozen=True, kw_only=True)
class Launcher:
    """Describes how to start the agent's `command` in `cwd` with `env`, under a supervisor."""

    command: Sequence[str]
    cwd: str
    env: Mapping[str, str] = field(repr=False)

    def find_executable(self) -> str:
        """Return the absolute path of the agent's program, or raise `FileNotFoundError`."""
        program = self.command[0]
        name = os.path.join(self.cwd, program) if os.sep in program else program
        path = shutil.which(name, path=os.pathsep.join(os.get_exec_path(self.env)))
        if path is None:
            raise FileNotFoundError(errno.ENOENT, "No such program", program)
        return str(Path(path).absolute())

    def build_payload(self, full_command: Sequence[str]) -> bytes:
        """Return the supervisor's input, for `command` with the driver's options.

        Raise `ValueError` if the command or the environment cannot be passed to a process.
        """
        command = [_encode_text(word, "command") for word in full_command]
        env = {}
        for name, value in self.env.items():
            if not name or "=" in name:
                raise ValueError(f"env: {name!r} is not a valid variable name")
            env[_encode_text(name, "env")] = _encode_text(value, f"env[{name!r}]")
        arguments = (os.getpid(), os.fsencode(self.find_executable()), command, env)
        return marshal.dumps((_load_supervisor_code(), arguments))


def build_supervisor_command(control_fd: int, payload_size: int) -> list[str]:
    """Return the command of a supervisor that reads `payload_size` bytes from `control_fd`."""
    # Isolated mode keeps the project's directory, which is the supervisor's too, out of `sys.path`.
    return [_find_interpreter(), "-I", "-S", "-c", _BOOTSTRAP, str(control_fd), str(payload_size)]


def _encode_text(text: str, location: str) -> bytes:
    if "\0" in text:
        raise ValueError(f"{location}: must not contain a NUL character")
    return os.fsencode(text)


def _find_interpreter() -> str:
    """Return a Python of this version. In a frozen or embedded program, `sys.executable` is not."""
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        return sys.executable
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    path = shutil.which(name)
    if path is None:
        raise FileNotFoundError(errno.ENOENT, "The agent's supervisor needs this program", name)
    return os.path.abspath(path)


@cache
def _load_supervisor_code() -> CodeType:
    code: CodeType = cast(Any, supervisor.__spec__).loader.get_code(supervisor.__name__)
    return code
