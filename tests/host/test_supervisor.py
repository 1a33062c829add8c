"""The supervisor's decisions, with a fake process table. `test_process_tree.py` has real trees."""

import os
import signal
import socket
import sys

import pytest

from agentproto.host import supervisor
from agentproto.host.supervisor import KILL, TERMINATE, ProcessTree

from .session_support import needs_proc

AGENT_PID = 100
AGENT_ENTRY = (AGENT_PID, os.getpid(), AGENT_PID, "start")


@pytest.fixture
def process_table(monkeypatch):
    entries = []
    monkeypatch.setattr(supervisor, "list_processes_from_proc", lambda: entries)
    monkeypatch.setattr(supervisor, "list_processes_from_ps", list)
    return entries


@pytest.fixture
def signaled_pids(monkeypatch):
    pids = []
    monkeypatch.setattr(os, "kill", lambda pid, signal_number: pids.append(pid))
    return pids


@needs_proc
def test_proc_lists_this_process():
    identities = [entry[:3] for entry in supervisor.list_processes_from_proc()]
    assert (os.getpid(), os.getppid(), os.getpgrp()) in identities


def test_proc_of_another_system_is_not_read(monkeypatch):
    monkeypatch.setattr(os.path, "exists", lambda path: False)
    assert supervisor.list_processes_from_proc() == []


def test_only_linux_has_subreapers(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert not supervisor.become_subreaper()


def test_tree_has_descendants_and_orphans_in_agents_group(process_table):
    child = (101, AGENT_PID, 101, "start")
    orphan_in_group = (102, 1, AGENT_PID, "start")
    unrelated_process = (103, 1, 103, "start")
    process_table += [AGENT_ENTRY, child, orphan_in_group, unrelated_process]
    assert ProcessTree(AGENT_PID, is_subreaper=False).find_pids() == {AGENT_PID, 101, 102}


@pytest.mark.parametrize(("start_time", "expected"), [("start", {101}), ("later", set())])
def test_known_orphan_stays_in_tree_unless_its_pid_is_reused(start_time, expected, process_table):
    tree = ProcessTree(AGENT_PID, is_subreaper=False)
    process_table[:] = [AGENT_ENTRY, (101, AGENT_PID, 101, "start")]
    tree.find_pids()
    process_table[:] = [(101, 1, 101, start_time)]
    assert tree.find_pids() == expected


@pytest.mark.parametrize(
    ("entries", "agent_status", "expected_pids"),
    [([AGENT_ENTRY], None, [AGENT_PID]), ([], None, [-AGENT_PID]), ([], 0, [])],
    ids=["listed", "not listed", "exited"],
)
def test_group_is_signaled_only_for_a_live_agent_that_is_not_listed(
    entries, agent_status, expected_pids, process_table, signaled_pids
):
    process_table += entries
    tree = ProcessTree(AGENT_PID, is_subreaper=False)
    tree.agent_status = agent_status
    assert tree.send_signal(signal.SIGTERM) == bool(expected_pids)
    assert signaled_pids == expected_pids


def test_subreaper_without_children_signals_nothing(process_table, signaled_pids, monkeypatch):
    process_table.append((101, 1, AGENT_PID, "later"))  # The id of the group has been reused.
    monkeypatch.setattr(ProcessTree, "reap_children", lambda tree: False)
    ProcessTree(AGENT_PID, is_subreaper=True).kill()
    assert signaled_pids == []


class FakeTree:
    """Records the calls of `wait_for_agent`. Its agent exits when it has been reaped five times."""

    def __init__(self, *, is_subreaper=True):
        self.is_subreaper = is_subreaper
        self.agent_status = None
        self.calls = []

    def send_signal(self, signal_number):
        self.calls.append(signal_number)

    def find_pids(self):
        self.calls.append("sample")

    def reap_children(self):
        self.calls.append("reap")
        if self.calls.count("reap") == 5:
            self.agent_status = 0


@pytest.fixture
def wait_for_agent(monkeypatch):
    """Return a function that waits for a tree, while the host sends each of `commands`."""
    monkeypatch.setattr(supervisor, "_SAMPLE_SECONDS", 0.001)
    host_socket, control_socket = socket.socketpair(type=socket.SOCK_DGRAM)
    signal_fd, wakeup_fd = os.pipe()

    def wait(tree, *commands):
        for command in commands:
            host_socket.send(command)
        supervisor.wait_for_agent(tree, control_socket.fileno(), signal_fd, os.getppid())
        return tree.calls

    with host_socket, control_socket:
        yield wait
    os.close(signal_fd)
    os.close(wakeup_fd)


def test_sigterm_is_sent_once_and_agent_gets_time_to_exit(wait_for_agent, monkeypatch):
    monkeypatch.setattr(supervisor, "TERMINATE_SECONDS", 600)
    calls = wait_for_agent(FakeTree(is_subreaper=False), TERMINATE, TERMINATE, KILL)
    assert calls == [signal.SIGTERM, "reap", "reap"]


def test_wait_ends_when_time_to_exit_has_passed(wait_for_agent, monkeypatch):
    monkeypatch.setattr(supervisor, "TERMINATE_SECONDS", 0)
    assert wait_for_agent(FakeTree(), TERMINATE) == [signal.SIGTERM, "reap"]


def test_closed_socket_is_not_read_again(wait_for_agent, monkeypatch):
    monkeypatch.setattr(supervisor, "TERMINATE_SECONDS", 0.02)
    calls = wait_for_agent(FakeTree(), *[b""] * 5)  # A closed socket is always readable.
    assert calls[0] == signal.SIGTERM
    assert calls.count("reap") < 5


@pytest.mark.parametrize(("is_subreaper", "expected_count"), [(True, 0), (False, 5)])
def test_tree_is_sampled_only_without_subreaper(is_subreaper, expected_count, wait_for_agent):
    assert wait_for_agent(FakeTree(is_subreaper=is_subreaper)).count("sample") == expected_count
