"""Recounting the room in batches, in slices short enough that nothing waits behind it."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime

from capacitybuffer.controller.feeds import Feeds
from capacitybuffer.controller.metrics import Metrics
from capacitybuffer.engine.planner import Planner
from capacitybuffer.model.names import Key

_SLICE_SECONDS = 0.002
_BATCH_SECONDS = 0.05
_REST_PER_SECOND_OF_WORK = 6
_CHEAP_SECONDS = 0.004
_LONGEST_YIELD_SECONDS = 0.05


class Recounter:
    def __init__(
        self,
        planner: Planner,
        feeds: Feeds,
        metrics: Metrics,
        changed: Callable[[Key], None],
        urgent: Callable[[], bool],
    ) -> None:
        self._planner = planner
        self._feeds = feeds
        self._duration = metrics.reconcile_seconds.labels("recount")
        self._changed = changed
        self._urgent = urgent
        self._wake = asyncio.Event()
        self._recounted = asyncio.Event()
        self._sound_at_lapse = -1
        self._cost = float("inf")
        self._counting = False

    def wake(self) -> None:
        self._wake.set()

    def decide(self) -> None:
        """Sizes are cheap, so they are never left for the next batch."""
        for key in self._planner.decide(datetime.now(UTC)):
            self._changed(key)
        if self._planner.room_is_stale:
            self.wake()

    def catch_up(self) -> None:
        """In a small cluster, recount now rather than write an answer that the next batch would correct."""
        self.decide()
        if self._planner.room_is_stale and self._cost < _CHEAP_SECONDS and not self._counting:
            started = time.perf_counter()
            for key in filter(None, self._planner.recount()):
                self._changed(key)
            self._spent(time.perf_counter() - started)

    async def wait_until_sound(self) -> None:
        """Until a whole recount has run on a view that was, and still is, current."""
        while self._sound_at_lapse != self._feeds.lapses:
            self._recounted.clear()
            self.wake()
            await self._recounted.wait()

    async def run(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_BATCH_SECONDS)
            await self._feeds.in_sync.wait()
            lapses = self._feeds.lapses
            started = time.perf_counter()
            self.decide()
            worked = time.perf_counter() - started
            self._wake.clear()
            if self._planner.room_is_stale:
                worked += await self._recount()
            if self._feeds.in_sync.is_set():
                self._sound_at_lapse = lapses
            self._recounted.set()
            await asyncio.sleep(worked * _REST_PER_SECOND_OF_WORK)

    async def _recount(self) -> float:
        self._counting = True
        changed, worked, started = [], 0.0, time.perf_counter()
        for key in self._planner.recount():
            if key:
                changed.append(key)
            if (spent := time.perf_counter() - started) > _SLICE_SECONDS:
                worked += spent
                await self._give_way()
                started = time.perf_counter()
        self._counting = False
        for key in changed:
            self._changed(key)
        self._spent(worked + time.perf_counter() - started)
        return self._cost

    async def _give_way(self) -> None:
        """A real sleep, so that the loop turns many times. Bounded, so that a stream of edits cannot starve us."""
        deadline = time.perf_counter() + _LONGEST_YIELD_SECONDS
        await asyncio.sleep(0.0005)
        while self._urgent() and time.perf_counter() < deadline:
            await asyncio.sleep(0.002)

    def _spent(self, seconds: float) -> None:
        self._cost = seconds
        self._duration.observe(seconds)
