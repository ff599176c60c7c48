"""Reading a buffer's workload, with watches that are opened when a buffer first needs them."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import Any

from capacitybuffer.controller.feeds import Feed, Feeds, Need
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.engine.reasons import Reason, Refusal
from capacitybuffer.kube.client import Client
from capacitybuffer.kube.discovery import find_scalable_kind, read_scale
from capacitybuffer.kube.informer import Scope, inform
from capacitybuffer.model.buffer import ScalableRef
from capacitybuffer.model.kinds import BUILT_IN_WORKLOADS, Kind, kind_of
from capacitybuffer.model.names import Key, is_object_name
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.workload import Workload

_DISCOVERY_SECONDS = 3.0
_FIRST_LIST_SECONDS = 5.0


@dataclass
class _Watch:
    feed: Feed
    task: asyncio.Task[None]
    users: set[Key] = field(default_factory=set)


class Workloads:
    def __init__(self, client: Client, snapshot: Snapshot, feeds: Feeds) -> None:
        self._client = client
        self._snapshot = snapshot
        self._feeds = feeds
        self._watches: dict[tuple[Kind[Workload], str], _Watch] = {}
        self._used: dict[Key, tuple[Kind[Workload], str]] = {}
        self._scaled: dict[Key, Workload] = {}
        self._discovered: dict[Kind[Workload], asyncio.Task[Kind[Workload]]] = {}

    async def get(self, key: Key, ref: ScalableRef) -> Workload | None:
        namespace, wanted = key[0], kind_of(ref)
        if self._used.get(key, (wanted, namespace)) != (wanted, namespace):
            self.release(key)
        feed = await self._feed(key, wanted)
        kind = feed.scope.kind
        if feed.denial and feed.denial.code == 404:
            self._stop((wanted, namespace))
            raise NotYet
        if feed.denial:
            group = f" in API group {kind.group}" if kind.group else ""
            scale = "" if kind in BUILT_IN_WORKLOADS else f", and get on {kind.plural}/scale"
            message = f"the operator lacks a permission: grant it get, list and watch on {kind.plural}{group}{scale}"
            raise Refusal(Reason.FORBIDDEN, message)
        workload: Workload | None = self._snapshot[kind].get((namespace, ref.name))
        if workload is None:
            await confirm_missing(self._client, kind, (namespace, ref.name))
        if workload is None or kind in BUILT_IN_WORKLOADS:
            return workload
        if key not in self._scaled or self._scaled[key].revision != workload.revision:
            self._scaled[key] = await read_scale(self._client, kind, (namespace, ref.name), workload)
        return self._scaled[key]

    def release(self, key: Key) -> None:
        self._scaled.pop(key, None)
        if (used := self._used.pop(key, None)) and (watch := self._watches.get(used)):
            watch.users.discard(key)
            if not watch.users:
                self._stop(used)

    def close(self) -> None:
        for watch in self._watches.values():
            watch.task.cancel()

    async def _feed(self, key: Key, wanted: Kind[Workload]) -> Feed:
        namespace = key[0]
        if self._feeds.find(wanted, namespace) is None:
            kind = wanted if wanted in BUILT_IN_WORKLOADS else await self._discover(wanted)
            # One namespace at a time, so that a RoleBinding there is enough.
            if self._feeds.find(wanted, namespace) is None:
                opened = self._feeds.open(Scope(kind, namespace), Need.ON_DEMAND)
                task = asyncio.create_task(inform(self._client, opened.scope, opened))
                self._watches[wanted, namespace] = _Watch(opened, task)
        feed = self._feeds.find(wanted, namespace)
        assert feed is not None
        if watch := self._watches.get((wanted, namespace)):
            watch.users.add(key)
            self._used[key] = wanted, namespace
        deadline = time.monotonic() + _FIRST_LIST_SECONDS
        while not (feed.ever_current or feed.denial):
            if time.monotonic() > deadline:
                raise NotYet
            await asyncio.sleep(0.01)
        return feed

    async def _discover(self, wanted: Kind[Workload]) -> Kind[Workload]:
        """Buffers that ask at about the same time share one answer."""
        if wanted not in self._discovered:
            self._discovered[wanted] = asyncio.create_task(find_scalable_kind(self._client, wanted))
            asyncio.get_running_loop().call_later(_DISCOVERY_SECONDS, self._discovered.pop, wanted)
        return await self._discovered[wanted]

    def _stop(self, used: tuple[Kind[Workload], str]) -> None:
        if watch := self._watches.pop(used, None):
            watch.task.cancel()
            self._feeds.close(watch.feed)


async def confirm_missing(client: Client, kind: Kind[Any], key: Key) -> None:
    """A buffer can arrive just before the object that was applied with it."""
    if is_object_name(key[1]) and await client.find(kind.path(*key)):
        raise NotYet
