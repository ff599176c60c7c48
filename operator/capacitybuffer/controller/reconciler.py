"""The pipeline: a changed object, the buffers that it affects, their demands, the plan, and the writes."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from capacitybuffer.controller.admission import Admission
from capacitybuffer.controller.events import Events
from capacitybuffer.controller.feeds import ESSENTIAL_KINDS, Feed, Feeds, Need
from capacitybuffer.controller.metrics import Metrics
from capacitybuffer.controller.queue import WorkQueue
from capacitybuffer.controller.recounter import Recounter
from capacitybuffer.controller.resolver import Resolver
from capacitybuffer.controller.store import Store
from capacitybuffer.controller.workloads import Workloads
from capacitybuffer.controller.writer import Writer
from capacitybuffer.engine.desired.status import is_resolved
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.demand import resolve_without_dry_run
from capacitybuffer.kube.client import Client
from capacitybuffer.model import kinds
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import BUFFER, NAMESPACE, PLACEHOLDER_DEPLOYMENT, POD, QUOTA, Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.placeholder_deployment import PlaceholderDeployment

_SHAPE_ALL_PODS = (kinds.RUNTIME_CLASS, kinds.PRIORITY_CLASS, kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
# The API server's admission caches can hear of a change after we do. LimitRanger's may be 30 s behind.
_ECHO_SECONDS = 2.0
_LIMIT_RANGE_ECHO_SECONDS = 32.0
_STALLED_SECONDS = 2.0
_LONGEST_EVENT_WAIT_SECONDS = 0.5


class Reconciler:
    def __init__(self, client: Client, config: Config, metrics: Metrics, namespaces: Sequence[str]) -> None:
        self._namespaces = set(namespaces)
        self._planner = Planner(config)
        self._snapshot = self._planner.snapshot
        self.store = Store(self._planner, self._changed)
        self.feeds = Feeds(self.store, self._feed_changed)
        self._to_resolve = WorkQueue("resolve", metrics)
        self._to_write = WorkQueue("write", metrics)
        self._to_tell = WorkQueue("event", metrics, places=4)
        self._workloads = Workloads(client, self._snapshot, self.feeds)
        self._admission = Admission(client, self._snapshot)
        self._resolver = Resolver(client, self._snapshot, self._workloads, self._admission)
        self._recounter = Recounter(self._planner, self.feeds, metrics, self._to_write.add, self._has_urgent_work)
        self._events = Events(client, self._to_tell)
        self._writer = Writer(client, self.store, self._planner, self._events, metrics)
        self._active = False
        self._unresolved: set[Key] = set()
        self._guessed: set[Key] = set()
        self._echoes: dict[tuple[str, float], asyncio.TimerHandle] = {}

    async def run(self) -> None:
        """A standby fills the store but never calls this."""
        await self.feeds.in_sync.wait()
        self._active = True
        self._unresolved.update(self._snapshot[BUFFER].keys_in())
        self._revisit("")
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._to_resolve.serve(self._resolve, self.feeds.in_sync.wait))
                await self._first_round()
                tasks.create_task(self._recounter.run())
                tasks.create_task(self._to_write.serve(self._write, self._recounter.wait_until_sound))
                tasks.create_task(self._to_tell.serve(self._events.send, self._lull))
                tasks.create_task(self._follow_the_clock())
        finally:
            self._workloads.close()

    async def _first_round(self) -> None:
        """Buffers share quota and room, so none is written before the others are known."""
        left, deadline = None, 0.0
        while self._unresolved and (len(self._unresolved) != left or time.monotonic() < deadline):
            if len(self._unresolved) != left:
                left, deadline = len(self._unresolved), time.monotonic() + _STALLED_SECONDS
            await asyncio.sleep(0.01)
        # One that is stuck keeps its share on the strength of its last answer, and its status stays as it is.
        for buffer in self._snapshot[BUFFER].values():
            if self._planner.demands.get(buffer.key) is None and buffer.ours and is_resolved(buffer):
                guess = resolve_without_dry_run(buffer, self._snapshot, lambda _: None, trust_managed_template=True)
                self._planner.set_demand(buffer.key, guess)
                self._guessed.add(buffer.key)

    async def _resolve(self, key: Key, urgent: bool) -> None:
        buffer, demand = self._snapshot[BUFFER].get(key), None
        if buffer and self._is_closed(key[0]):
            self._resolver.forget(key)
            # An autoscaler still obeys its last status, so it keeps its share for as long as its namespace exists.
            if self._snapshot[NAMESPACE].get(("", key[0])) or self._snapshot.is_unreadable(NAMESPACE):
                demand = self._planner.demands.get(key)
        elif buffer and buffer.ours and not buffer.deleting:
            demand, again_in = await self._resolver.resolve(buffer)
            if again_in is not None:
                self._to_resolve.add_after(key, again_in)
        else:
            self._resolver.forget(key)
        self._unresolved.discard(key)
        self._guessed.discard(key)
        self._planner.set_demand(key, demand)
        self._to_write.add(key, urgent)

    async def _write(self, key: Key, _urgent: bool) -> None:
        self._recounter.catch_up()
        if self._is_closed(key[0]):
            self._writer.forget(key)
        elif key not in self._guessed:
            await self._writer.write(key)

    def _changed(self, kind: Kind[Any], key: Key, old: Any, new: Any) -> None:
        if not self._active:
            return
        if self._planner.room_is_stale or kind == QUOTA:
            self._recounter.wake()
        if kind is POD:
            for borrower in self._resolver.borrowers_of(new or old):
                self._to_resolve.add(borrower)
        elif kind == BUFFER:
            if old and new and old.intent == new.intent:
                self._to_write.add(key)
            else:
                self._to_resolve.add(key, urgent=True)
        elif kind == PLACEHOLDER_DEPLOYMENT:
            self._placeholders_changed(new or old)
        elif kind == kinds.BUFFER_CRD:
            self._write_all()
        elif kind == QUOTA:
            self._readmit(key[0], only_failures=bool(old and new and old.left.keys() == new.left.keys()))
        elif kind == kinds.LIMIT_RANGE:
            self._admission_changed(key[0], _ECHO_SECONDS, _LIMIT_RANGE_ECHO_SECONDS)
        elif kind == NAMESPACE and not new:
            self._revisit(key[1])
        elif kind == NAMESPACE and old:
            self._admission_changed(key[1], _ECHO_SECONDS)
        elif kind in _SHAPE_ALL_PODS:
            self._admission_changed("", _ECHO_SECONDS)
        else:
            # The echo of a PodTemplate that we wrote ourselves is no reason to hurry.
            urgent = not (kind == kinds.POD_TEMPLATE and new and new.source)
            for dependent in self.store.dependents(kind, key):
                self._to_resolve.add(dependent, urgent)

    def _feed_changed(self, feed: Feed) -> None:
        kind, namespace = place = feed.scope.kind, feed.scope.namespace
        if feed.need is not Need.ON_DEMAND and bool(feed.denial) != (place in self._snapshot.denied):
            self._snapshot.denied ^= {place}
            if kind in (QUOTA, PLACEHOLDER_DEPLOYMENT):
                self._planner.reconsider()
                self._write_all()
            elif kind in ESSENTIAL_KINDS and self._active:
                self._revisit(namespace)
        for key in self._snapshot[BUFFER].keys_in(namespace) if self._active else ():
            buffer = self._snapshot[BUFFER].get(key)
            if buffer and (ref := buffer.spec.scalable_ref) and kinds.kind_of(ref) == kind:
                self._to_resolve.add(key)
        self._recounter.wake()

    def _is_closed(self, namespace: str) -> bool:
        return any(self._snapshot.is_unreadable(kind, namespace) for kind in ESSENTIAL_KINDS)

    def _revisit(self, namespace: str) -> None:
        """Every buffer of one namespace or of all, and those of which only placeholders are left."""
        for key in self._snapshot[BUFFER].keys_in(namespace):
            self._to_resolve.add(key)
        for deployment in self._snapshot[PLACEHOLDER_DEPLOYMENT].values():
            if namespace in ("", self._writer.placeholders.buffer_of(deployment)[0]):
                self._placeholders_changed(deployment)

    def _placeholders_changed(self, deployment: PlaceholderDeployment) -> None:
        key = self._writer.placeholders.buffer_of(deployment)
        # Another instance may serve the other namespaces.
        if not self._namespaces or key[0] in self._namespaces:
            self._to_write.add(key)

    def _write_all(self) -> None:
        for key in self._planner.demands.keys_in():
            self._to_write.add(key)

    def _admission_changed(self, namespace: str, *echoes: float) -> None:
        def echo(delay: float) -> None:
            del self._echoes[namespace, delay]
            self._readmit(namespace)

        self._readmit(namespace)
        for delay in echoes:
            if pending := self._echoes.get((namespace, delay)):
                pending.cancel()
            self._echoes[namespace, delay] = asyncio.get_running_loop().call_later(delay, echo, delay)

    def _readmit(self, namespace: str, only_failures: bool = False) -> None:
        for key in self._admission.void(self._snapshot[BUFFER].keys_in(namespace), only_failures):
            self._to_resolve.add(key)

    def _has_urgent_work(self) -> bool:
        return self._to_resolve.has_urgent_work or self._to_write.has_urgent_work

    async def _lull(self) -> None:
        deadline = time.monotonic() + _LONGEST_EVENT_WAIT_SECONDS
        while not self._to_write.idle and time.monotonic() < deadline:
            await asyncio.sleep(0.02)

    async def _follow_the_clock(self) -> None:
        """Windows open and close on whole minutes. Waking at each also follows daylight saving and a clock step."""
        while True:
            await asyncio.sleep(60.01 - time.time() % 60)
            self._planner.reconsider_active_hours()
            self._recounter.decide()
