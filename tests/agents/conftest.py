import asyncio
import inspect
import time

import pytest

import agentproto as ap

from .environment import AgentEnvironment, list_processes

TEST_TIMEOUT_SECONDS = 90


def pytest_addoption(parser):
    parser.addoption(
        "--shard",
        default="0/1",
        metavar="INDEX/COUNT",
        help="run every COUNT-th test, so that several sandboxes can share the suite",
    )


def get_shard(config):
    index, count = config.getoption("shard").split("/")
    return int(index), int(count)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    index, count = get_shard(config)
    items[:] = items[index::count]


def pytest_sessionfinish(session, exitstatus):
    """Let a shard other than the first be empty, as when `-k` selects one test."""
    index, _ = get_shard(session.config)
    if index > 0 and exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
        session.exitstatus = pytest.ExitCode.OK


@pytest.fixture
def environment(tmp_path, agent):
    """Yield an `AgentEnvironment` for `agent`, then assert that the test left no process.

    The events are saved to `events.jsonl` in `tmp_path`, for `agentproto show`.
    """
    initial_processes = list_processes()
    environment = AgentEnvironment(tmp_path, agent)
    yield environment
    environment.server.close()
    lines = [f"{ap.to_json(event)}\n" for event in environment.events]
    (tmp_path / "events.jsonl").write_text("".join(lines))
    time.sleep(0.2)  # A killed process does not exit immediately.
    assert not list_processes().items() - initial_processes.items()


def pytest_pyfunc_call(pyfuncitem):
    """Run each test, all of which are async, with a timeout."""
    names = inspect.signature(pyfuncitem.obj).parameters
    coroutine = pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
    asyncio.run(asyncio.wait_for(coroutine, TEST_TIMEOUT_SECONDS))
    return True
