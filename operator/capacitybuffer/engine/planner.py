"""The outcomes of all buffers, which depend on each other because they share quota and room.

The planner is mutable: it remembers decisions and the allocation, so that an edit costs one buffer's work and not the
cluster's. It does no I/O and reads no clock, and after a full pass nothing that it remembers changes an answer, apart
from `sizing.memory`.
"""

from collections.abc import Callable, Iterator
from datetime import datetime

from capacitybuffer.engine.allocation.allocation import Allocation
from capacitybuffer.engine.allocation.decision import Decision
from capacitybuffer.engine.allocation.request import Request, Room
from capacitybuffer.engine.allocation.sizer import Sizer
from capacitybuffer.engine.fit.fit import Fit
from capacitybuffer.engine.fit.node_table import prepare_supplies
from capacitybuffer.engine.resolve.resolution import Admit, Resolution, is_served, resolve
from capacitybuffer.engine.resolve.source import Target
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.reader import Change, Reader
from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.engine.status.outcome import Outcome
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import BUFFER, DEVICE_CLASS
from capacitybuffer.model.names import Key
from capacitybuffer.model.snapshot import Table


class Planner:
    """Takes buffers' resolutions and the cluster's changes, and gives each buffer's outcome."""

    def __init__(self, config: Config, snapshot: Reader) -> None:
        self.config = config
        self.provider = snapshot.provider
        self.snapshot = snapshot
        self.resolutions: Table[Resolution] = Table()
        self.room_is_stale = True
        """Whether anything has changed since the last full pass began."""
        self.not_applied: set[Key] = set()
        """The buffers that exist only in files, so that none of their placeholders can exist yet."""
        self._sizer = Sizer(config, snapshot, self.resolutions)
        self._decisions: dict[Key, Decision] = {}
        self._requests: dict[Key, Request] = {}
        self._asks: dict[Key, Ask] = {}
        """The volumes and devices of the requests that have any."""
        self._allocation: Allocation | None = None
        """The one that answers: the last full pass, as it has been repaired since."""
        self._next_allocation: Allocation | None = None
        """The one that a full pass is making."""
        snapshot.subscribe(self._changed)

    @property
    def has_work(self) -> bool:
        return self.room_is_stale or self._sizer.has_work

    @property
    def needs_repair(self) -> bool:
        return self._allocation is not None and self._allocation.needs_repair

    @property
    def nodes_need_repair(self) -> bool:
        """Whether a node that has units has itself changed since the last repair."""
        return self._allocation is not None and bool(self._allocation.on_changed_nodes)

    def resolve_all(self, target_of: Callable[[Buffer], Target], admit: Admit, now: datetime) -> None:
        """Resolves and sizes every served buffer of a cluster that was read once."""
        for buffer in self.snapshot[BUFFER].values():
            if is_served(buffer):
                self.set_resolution(buffer.key, resolve(buffer, target_of(buffer), self.snapshot, admit))
        for _ in self._sizer.measure_again():
            pass
        self.decide(now)

    def set_resolution(self, key: Key, resolution: Resolution | None) -> None:
        old = self.resolutions.get(key)
        self.resolutions.put(key, resolution)
        unchanged = old.asks_the_same(resolution) if old and resolution else old is resolution
        if not unchanged:
            self._sizer.reconsider_one(key)

    def reconsider(self, namespace: str = "") -> None:
        """Has the next `decide` go over one namespace's buffers, or all."""
        self._sizer.reconsider(namespace)

    def reconsider_due(self, now: datetime) -> None:
        """Has the next `decide` go over the buffers whose size the time may have changed."""
        self._sizer.reconsider_due(now)

    def decide(self, now: datetime, uses_freed_quota: bool = True) -> list[Key]:
        """Brings sizes up to date, and returns the buffers whose decision changed.

        A caller that comes often leaves freed quota for later. A Pod's successor mostly takes it back within a moment,
        and a buffer that grew meanwhile would have to shrink again.
        """
        if uses_freed_quota:
            self._sizer.reconsider_freed_quotas()
        changed = []
        for key, decision in self._sizer.decisions(self.config, self.provider, now):
            if self._store(key, decision) and decision:
                changed.append(key)
        return changed

    def recount(self) -> Iterator[Key | None]:
        """Makes a full pass. Yields None after each step, and at its end the keys whose room changed.

        It works on the cluster as it was at the start, and nothing shows until the end. What changes meanwhile is
        repaired before then, and marks the room stale, so that another pass follows.
        """
        yield from prepare_supplies(list(self._asks.values()), self.snapshot)
        self.room_is_stale = False
        view = self.snapshot.freeze(self._sorted_asks())
        allocation = self._next_allocation = Allocation(view, self._requests, self.not_applied)
        yield from self._sizer.measure_again(view)
        yield from allocation.place_all()
        for _ in self._repair(allocation):
            yield None
        if allocation is not self._next_allocation:
            return  # A later pass has begun.
        # With no pause this time, so that nothing more can change.
        for _ in self._repair(allocation):
            pass
        shown = {key: self._room_of(key) for key in self._requests}
        self._allocation, self._next_allocation = allocation, None
        yield from [key for key, room in shown.items() if allocation.rooms.get(key) != room]

    def repair(self) -> Iterator[Key | None]:
        """Updates the allocation between full passes. Yields after each buffer: its key if its room changed."""
        if self._allocation:
            yield from self._repair(self._allocation)

    def repair_nodes(self) -> Iterator[Key | None]:
        """Repairs only the buffers with units on changed nodes, and leaves the others to the next repair."""
        yield from prepare_supplies(list(self._asks.values()), self.snapshot)
        if self._allocation:
            yield from self._allocation.repair_nodes(self._view_for_repair)

    def outcome(self, key: Key, with_room: bool = True) -> Outcome | None:
        """The buffer's outcome. None if it is not served or not sized yet, or if its room awaits the next repair."""
        resolution, decision = self.resolutions.get(key), self._decisions.get(key)
        if resolution is None or decision is None:
            return None
        if resolution.shape is None or not with_room:
            return Outcome(resolution, decision)
        allocation = self._current_allocation()
        if decision.request is None:
            unstated = allocation.capacity.pools.unstated_requests(resolution.shape.unit)
            return Outcome(resolution, decision, None, unstated)
        room = self._room_of(key) or self._place_edit(key, allocation)
        return Outcome(resolution, decision, room, room.unstated_requests) if room else None

    def inspect(self, request: Request) -> tuple[Fit, NodeTable]:
        """A request's room on each node, as `explain` shows it, and the table of those nodes."""
        allocation = self._current_allocation()
        return allocation.room_by_node(request), allocation.capacity.table

    def buffers_ahead_of(self, request: Request) -> list[Key]:
        """The earlier buffers whose units are on nodes that this request could use, in serving order."""
        allocation = self._current_allocation()
        orders = allocation.placements.on_nodes(allocation.capacity.table.match(request.unit).usable)
        return list(dict.fromkeys(order.key for order in sorted(orders) if order < request.order))

    def _changed(self, change: Change) -> None:
        self._sizer.observe(change)
        if self.provider is not self.snapshot.provider:
            self.provider = self.snapshot.provider
            self.reconsider()
        bears_on_asks = bool(self._asks) and change.bears_on_claims
        if change.affects_room or bears_on_asks:
            self.room_is_stale = True
            for allocation in filter(None, (self._allocation, self._next_allocation)):
                allocation.changes.observe(change)
        if change.kind is DEVICE_CLASS:
            # A class can turn any unit's extended resource into a request for a device.
            self._sizer.reconsider()
        elif bears_on_asks:
            for key in self._asks:
                if change.key[0] in ("", key[0]):
                    self._sizer.reconsider_one(key)

    def _store(self, key: Key, decision: Decision | None) -> bool:
        """Keeps a buffer's decision, and returns whether it differs from the last."""
        old = self._decisions.pop(key, None)
        if decision:
            self._decisions[key] = decision
        request = decision.request if decision else None
        if request != self._requests.get(key):
            self.room_is_stale = True
            self._requests.pop(key, None)
            self._asks.pop(key, None)
            if request:
                self._requests[key] = request
            if request and request.ask:
                self._asks[key] = request.ask
            for allocation in filter(None, (self._allocation, self._next_allocation)):
                allocation.changes.edits[key] = request
        return old != decision

    def _current_allocation(self) -> Allocation:
        if self._allocation is None:
            for _ in self.recount():
                pass
        assert self._allocation is not None
        return self._allocation

    def _room_of(self, key: Key) -> Room | None:
        allocation = self._allocation
        return allocation.rooms.get(key) if allocation and key not in allocation.changes.edits else None

    def _place_edit(self, key: Key, allocation: Allocation) -> Room | None:
        if self._asks and (allocation.changes.others or self._sorted_asks() != allocation.capacity.table.asks):
            return None  # Looking up volumes and devices can take long, and only a repair can pause.
        allocation.catch_up(self._view_for_repair)
        return allocation.place_edit(key)

    def _repair(self, allocation: Allocation) -> Iterator[Key | None]:
        if allocation.changes.others or allocation.changes.edits:
            yield from prepare_supplies(list(self._asks.values()), self.snapshot)
        yield from allocation.repair(self._view_for_repair)

    def _view_for_repair(self) -> RoomView:
        """A repair may see a Pod's labels before its requests, since the next one reads that Pod's change anyway."""
        return self.snapshot.freeze(self._sorted_asks(), live_peers=True)

    def _sorted_asks(self) -> list[Ask]:
        return sorted(self._asks.values(), key=lambda ask: ask.order)
