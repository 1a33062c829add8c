import os

import pytest

from agentproto.host import launcher, process, session

from .signal_guard import VIOLATIONS_FILE_NAME, build_guarded_code, guard_signals


@pytest.fixture
def patch_supervisor(tmp_path, monkeypatch):
    """Return a function that adds source text to the code of each later, guarded supervisor."""
    supervisor_code = launcher._load_supervisor_code()

    def add_source(extra_source):
        code = build_guarded_code(supervisor_code, tmp_path, extra_source)
        monkeypatch.setattr(launcher, "_load_supervisor_code", lambda: code)

    return add_source


@pytest.fixture
def isolated_host(tmp_path, monkeypatch, patch_supervisor):
    """Run in `tmp_path`, and fail if a signal is sent to a process outside of it.

    The timeouts are too long to expire, so a test that waits for one must shorten it.
    """
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(process, "EXIT_SECONDS", 600)
    monkeypatch.setattr(session, "INTERRUPT_SECONDS", 600)
    monkeypatch.setattr(os, "kill", guard_signals(os.kill, tmp_path))
    monkeypatch.setattr(os, "killpg", guard_signals(os.killpg, tmp_path))
    patch_supervisor("")
    yield
    assert not (tmp_path / VIOLATIONS_FILE_NAME).exists()
