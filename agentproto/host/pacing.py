"""Spreads the starts and exits of many processes over the iterations of the event loop.

Each takes CPU time from the loop, so hundreds in one iteration would stall every other task.
"""

import asyncio
from typing import Final
from weakref import WeakValueDictionary

# An entry exists only while a task waits.
_LOCKS: Final[WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Lock]] = WeakValueDictionary()


async def wait_for_own_iteration() -> None:
    """Return in an iteration of the running loop in which no other caller returns."""
    async with _LOCKS.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)
