"""When the planner's full passes and repairs run: in batches, and in slices so short that nothing waits behind them.

Room is shared, so one Pod can change the answer of any buffer. A reconcile cannot find that out for itself.
"""

import asyncio
import math
from collections.abc import Callable, Iterator

from capacitybuffer import timing
from capacitybuffer.clock import Clock
from capacitybuffer.controller.buffers import Buffers
from capacitybuffer.controller.telemetry.metrics import Metrics
from capacitybuffer.engine.planner import Planner
from capacitybuffer.kube.watch import Watches
from capacitybuffer.model.names import Key


class Recounter:
    """Runs the planner beside the reconciles, and queues each buffer whose size or room it changes."""

    def __init__(self, planner: Planner, buffers: Buffers, watches: Watches, metrics: Metrics, clock: Clock) -> None:
        self._planner = planner
        self._buffers = buffers
        self._watches = watches
        self._duration = metrics.reconcile_seconds.labels("recount")
        self._clock = clock
        self._woken = asyncio.Event()
        self._needs_repair = asyncio.Event()
        self._node_changed = asyncio.Event()
        self._rest_is_over = asyncio.Event()
        self._interruptions_at_last_count = -1
        self._last_cost = math.inf
        self._counting = False

    @property
    def is_current(self) -> bool:
        """Whether a whole recount has run on a cache that was current, and has been ever since."""
        return self._interruptions_at_last_count == self._watches.interruptions

    def wake(self) -> None:
        self._woken.set()
        if not self._node_changed.is_set() and self._planner.nodes_need_repair:
            self._node_changed.set()
        if self._planner.needs_repair:
            self._needs_repair.set()
        if not self.is_current:
            self._rest_is_over.set()

    def catch_up(self) -> None:
        """Before a write: sizes are always cheap enough to bring up to date, and in a small cluster so is the room."""
        self._decide()
        if self._planner.room_is_stale and self._last_cost < timing.CHEAP_RECOUNT and not self._counting:
            self._recount_at_once()
            self._decide()  # Some sizes depend on the nodes that it has measured.

    def _recount_at_once(self) -> None:
        started = self._clock.monotonic()
        for key in self._planner.recount():
            if key:
                self._buffers.queue.add(key)
            elif self._clock.monotonic() - started > timing.LONGEST_RECOUNT_AT_ONCE:
                self._planner.room_is_stale = True
                self.wake()
                break
        self._record_cost(self._clock.monotonic() - started)

    async def run(self) -> None:
        self.wake()
        while True:
            await self._woken.wait()
            await self._clock.sleep(timing.RECOUNT_BATCH)
            # It can be cleared again before this task gets its turn.
            while not self._watches.synced.is_set():
                await self._watches.synced.wait()
            interruptions = self._watches.interruptions
            started = self._clock.monotonic()
            self._decide(uses_freed_quota=True)
            worked = self._clock.monotonic() - started
            self._woken.clear()
            if self._planner.room_is_stale:
                worked += await self._recount_in_slices()
            if self._planner.has_work:
                self.wake()
            if not self.is_current:
                self._interruptions_at_last_count = interruptions
                self._wake_those_put_off()
            await self._rest(worked)

    async def repair(self) -> None:
        """Runs repairs until it is cancelled, since lost room must not wait for a slow pass or the rest after one."""
        await asyncio.gather(
            # A lost node takes much room at once, so it waits for no repair or rest that Pods have caused.
            self._keep_repairing(self._node_changed, self._planner.repair_nodes),
            self._keep_repairing(self._needs_repair, self._planner.repair),
        )

    async def _keep_repairing(self, needed: asyncio.Event, repair: Callable[[], Iterator[Key | None]]) -> None:
        while True:
            await needed.wait()
            needed.clear()
            if self.is_current and self._last_cost >= timing.CHEAP_RECOUNT:
                worked = await self._in_slices(repair(), urgent=True)
                self.wake()
                await self._clock.sleep(min(worked * timing.REPAIR_REST_PER_SECOND, timing.RECOUNT_LONGEST_REST))

    async def follow_the_clock(self) -> None:
        """Each second, sizes the buffers whose schedule, hours or override has come to a change."""
        while True:
            await self._clock.sleep(1 - self._clock.now().timestamp() % 1 + timing.PAST_THE_SECOND)
            self._planner.reconsider_due(self._clock.now())
            # Half-way through a new list there can be Pods that are gone, which a one-shot buffer would remember.
            if self._watches.synced.is_set():
                self._decide()

    async def _rest(self, worked: float) -> None:
        """Not after an interruption, since all writes then wait for the next recount."""
        self._rest_is_over.clear()
        if self.is_current:
            seconds = min(worked * timing.RECOUNT_REST_PER_SECOND, timing.RECOUNT_LONGEST_REST)
            await self._clock.wait(self._rest_is_over, seconds)

    def _decide(self, uses_freed_quota: bool = False) -> None:
        for key in self._planner.decide(self._clock.now(), uses_freed_quota):
            self._buffers.queue.add(key)
        if self._planner.room_is_stale:
            self.wake()

    async def _recount_in_slices(self) -> float:
        """Makes a full pass, and returns the time worked."""
        interruptions, self._counting = self._watches.interruptions, True
        worked = await self._in_slices(self._planner.recount(), urgent=False)
        self._counting = False
        if interruptions == self._watches.interruptions:
            self._record_cost(worked)
        else:
            self._planner.room_is_stale = True
        return worked

    async def _in_slices(self, steps: Iterator[Key | None], urgent: bool) -> float:
        """Queues the keys that the steps yield, and returns the time worked. It stops if a watch is interrupted."""
        interruptions = self._watches.interruptions
        worked, slice_started = 0.0, self._clock.monotonic()
        for key in steps:
            if key:
                self._buffers.queue.add(key, urgent)
            spent = self._clock.monotonic() - slice_started
            if spent > timing.RECOUNT_SLICE and (urgent or not key):
                worked += spent
                await (self._clock.sleep(0) if urgent else self._give_way())
                slice_started = self._clock.monotonic()
            if interruptions != self._watches.interruptions:
                break  # Its result could not be written, and it would only delay the pass that can be.
        return worked + self._clock.monotonic() - slice_started

    async def _give_way(self) -> None:
        deadline = self._clock.monotonic() + timing.RECOUNT_LONGEST_PAUSE
        await self._clock.sleep(timing.RECOUNT_SLICE_PAUSE)
        while self._buffers.queue.has_urgent_work and self._clock.monotonic() < deadline:
            await self._clock.sleep(timing.RECOUNT_SLICE)

    def _wake_those_put_off(self) -> None:
        for state in self._buffers.states.values():
            if state.awaits_recount:
                self._buffers.queue.add(state.key)

    def _record_cost(self, seconds: float) -> None:
        self._last_cost = seconds
        self._duration.observe(seconds)
