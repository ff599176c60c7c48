"""A clock that moves only when a test says so."""

import asyncio
import functools
from dataclasses import dataclass
from datetime import timedelta

from capacitybuffer.clock import Clock
from tests.offline import NOW


@dataclass
class _Timer:
    due: float
    callback: object
    cancelled: bool = False

    def cancel(self):
        self.cancelled = True


class FakeClock(Clock):
    def __init__(self):
        self.seconds = 0.0
        self._timers = []

    def now(self):
        return NOW + timedelta(seconds=self.seconds)

    def monotonic(self):
        return self.seconds

    def call_later(self, seconds, callback):
        self._timers.append(timer := _Timer(self.seconds + seconds, callback))
        return timer

    async def sleep(self, seconds):
        await self.wait(asyncio.Event(), seconds)

    async def advance(self, seconds=0.0):
        """Fires each timer at its own moment, and lets the tasks run until they wait again."""
        end = self.seconds + seconds
        while True:
            for _ in range(30):
                await asyncio.sleep(0)
            self._timers = sorted((timer for timer in self._timers if not timer.cancelled), key=lambda t: t.due)
            if not self._timers or self._timers[0].due > end:
                break
            timer = self._timers.pop(0)
            self.seconds = max(self.seconds, timer.due)
            timer.callback()
        self.seconds = max(self.seconds, end)


def in_a_loop(test):
    """Runs an async test. The tasks that it leaves behind are cancelled."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        asyncio.run(test(*arguments, **keywords))

    return run
