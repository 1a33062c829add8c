"""The supervisor: a small process between the host and an agent, which ends the agent's tree.

The host cannot do that itself if it is killed. So it starts a Python interpreter that runs this
module's code, which therefore imports nothing from its package, and as little as it can.

The two communicate over a socket. The host sends TERMINATE or KILL, and the end of its data means
TERMINATE. The supervisor sends lines: "pid N" or "errno N", and later "status N".

On Linux the supervisor is a child subreaper, so every orphan becomes its child, even a daemon.
Elsewhere it samples the tree periodically, and misses a daemon that detaches between two samples.
"""

import os
import select
import signal
import sys
import time

TERMINATE = b"T"  # SIGTERM, and SIGKILL after TERMINATE_SECONDS.
KILL = b"K"
TERMINATE_SECONDS = 1.0

_SAMPLE_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36

# A process as (pid, parent pid, process group, start time). The start time detects a reused pid.
type ProcessEntry = tuple[int, int, int, str]


def list_processes_from_proc() -> list[ProcessEntry]:
    """List the live processes from /proc. The list is empty if that is not Linux's."""
    entries = []
    for name in os.listdir("/proc") if os.path.exists("/proc/self/stat") else ():
        if not name.isdigit():
            continue
        try:
            with open(f"/proc/{name}/stat", "rb") as file:
                # The fields after the command name, from field 3 of proc_pid_stat(5).
                fields = file.read().rpartition(b")")[2].split()
        except OSError:  # The process has exited.
            continue
        if fields:
            entries.append((int(name), int(fields[1]), int(fields[2]), fields[19].decode()))
    return entries


def list_processes_from_ps() -> list[ProcessEntry]:
    """List the processes with `ps`. The list is empty if that cannot be run."""
    import subprocess  # Slow to import, and not needed where there is /proc.

    command = ["ps", "-A", "-o", "pid=,ppid=,pgid=,lstart="]
    environment = {"PATH": f"{os.environ.get('PATH', '')}:/bin:/usr/bin".lstrip(":"), "LC_ALL": "C"}
    try:
        # In "/", so that a relative entry in PATH cannot select a program from the project.
        process = subprocess.run(command, capture_output=True, text=True, cwd="/", env=environment)
    except OSError:
        return []
    rows = (line.split(maxsplit=3) for line in process.stdout.splitlines())
    return [(int(pid), int(parent), int(group), start) for pid, parent, group, start in rows]


def become_subreaper() -> bool:
    """Make orphaned descendants become children of this process. Return whether that worked."""
    if sys.platform != "linux":
        return False
    try:
        import ctypes  # An optional part of the standard library.

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    except ImportError, OSError, AttributeError:
        return False


class ProcessTree:
    """The agent `agent_pid` and its descendants."""

    def __init__(self, agent_pid: int, *, is_subreaper: bool) -> None:
        self.agent_status: int | None = None
        self.is_subreaper = is_subreaper
        self._agent_pid = agent_pid
        self._known_processes: set[tuple[int, str]] = set()

    def reap_children(self) -> bool:
        """Collect the children that have exited. Return whether any child remains."""
        while True:
            try:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._agent_pid:
                self.agent_status = os.waitstatus_to_exitcode(wait_status)

    def find_pids(self) -> set[int]:
        """Return the pids in the tree, and remember them in case they become orphans."""
        entries = list_processes_from_proc() or list_processes_from_ps()
        children: dict[int, list[tuple[int, str]]] = {}
        members = []
        for pid, parent_pid, group_id, start_time in entries:
            children.setdefault(parent_pid, []).append((pid, start_time))
            if group_id == self._agent_pid or (pid, start_time) in self._known_processes:
                members.append((pid, start_time))
        members += children.pop(os.getpid(), ())
        for pid, _ in members:  # The list grows during the iteration.
            members += children.pop(pid, ())
        self._known_processes = set(members)
        return {pid for pid, _ in members}

    def send_signal(self, signal_number: int) -> bool:
        """Send `signal_number` to the tree. Return whether any process received it."""
        pids = self.find_pids()
        if not pids and self.agent_status is None:  # Processes cannot be listed.
            pids = {-self._agent_pid}
        received_count = 0
        for pid in pids:
            try:
                os.kill(pid, signal_number)
                received_count += 1
            except OSError:  # It has exited, or belongs to another user.
                continue
        return received_count > 0

    def kill(self) -> None:
        """Kill the tree. A process that is being killed may still start another, so repeat."""
        deadline = time.monotonic() + TERMINATE_SECONDS
        while time.monotonic() < deadline:
            has_children = self.reap_children()
            if self.is_subreaper and not has_children:
                return
            if not self.send_signal(signal.SIGKILL):
                return
            time.sleep(0.005)


def wait_for_agent(tree: ProcessTree, control_fd: int, signal_fd: int, host_pid: int) -> None:
    """Return when the agent has exited, or must be killed."""
    watched_fds = [control_fd, signal_fd]
    kill_time = None
    while tree.agent_status is None:
        timeout = _SAMPLE_SECONDS if kill_time is None else kill_time - time.monotonic()
        if timeout <= 0:
            return
        ready_fds, _, _ = select.select(watched_fds, [], [], timeout)
        # A forked copy of the host would keep the socket open after the host's death.
        must_terminate = os.getppid() != host_pid
        if signal_fd in ready_fds:
            must_terminate |= any(number != signal.SIGCHLD for number in os.read(signal_fd, 1024))
        if control_fd in ready_fds:
            commands = read_commands(control_fd)
            if KILL in commands:
                return
            if not commands:
                watched_fds.remove(control_fd)
            must_terminate = True
        if must_terminate and kill_time is None:
            tree.send_signal(signal.SIGTERM)
            kill_time = time.monotonic() + TERMINATE_SECONDS
        elif not (ready_fds or tree.is_subreaper):
            tree.find_pids()
        tree.reap_children()


def read_commands(control_fd: int) -> bytes:
    """Read from the host. The result is empty if the host has closed the socket, or has died."""
    try:
        return os.read(control_fd, 1024)
    except OSError:
        return b""


def report(control_fd: int, name: str, value: int) -> None:
    """Send a line to the host, if that is still alive."""
    try:
        os.write(control_fd, f"{name} {value}\n".encode())
    except OSError:
        return


def supervise(
    control_fd: int, host_pid: int, executable: bytes, command: list[bytes], env: dict[bytes, bytes]
) -> None:
    """Run `command` with `env`, and end its whole tree when it exits or the host asks or dies."""
    # `select` takes only low descriptors, and the agent must not inherit this one.
    inherited_fd = control_fd
    control_fd = os.dup(inherited_fd)
    os.close(inherited_fd)
    signal_fd, wakeup_fd = os.pipe()
    os.set_blocking(wakeup_fd, False)
    signal.set_wakeup_fd(wakeup_fd, warn_on_full_buffer=False)
    for signal_number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, lambda number, frame: None)
    is_subreaper = become_subreaper()
    try:
        # Python ignores these two signals, which the agent would inherit.
        restored_signals = (signal.SIGPIPE, signal.SIGXFSZ)
        agent_pid = os.posix_spawn(
            executable, command, env, setpgroup=0, setsigdef=restored_signals
        )
    except OSError as error:
        report(control_fd, "errno", error.errno or 0)
        return
    tree = ProcessTree(agent_pid, is_subreaper=is_subreaper)
    try:
        report(control_fd, "pid", agent_pid)
        # Release the agent's pipes, so that each side sees when the other closes one.
        null_fd = os.open(os.devnull, os.O_RDWR)
        for standard_fd in (0, 1):
            os.dup2(null_fd, standard_fd)
        wait_for_agent(tree, control_fd, signal_fd, host_pid)
    finally:
        tree.kill()
    if tree.agent_status is not None:
        report(control_fd, "status", tree.agent_status)
