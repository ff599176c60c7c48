"""Shares the free room among buffers, oldest first, so that no room is counted twice."""

import bisect
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from capacitybuffer.engine.holding.census import sure_count, take_census
from capacitybuffer.engine.holding.hold import Holding, next_step
from capacitybuffer.engine.holding.pause_pod import Placeholder
from capacitybuffer.engine.holding.site import Rooms, Site
from capacitybuffer.engine.holding.stock import Stock
from capacitybuffer.engine.reasons import Finding, Reason
from capacitybuffer.engine.scheduling.daemons import Daemons
from capacitybuffer.engine.scheduling.fit import Fit, fit_units
from capacitybuffer.engine.scheduling.neighbours import Allocation, Neighbours
from capacitybuffer.engine.scheduling.nodes import Ints
from capacitybuffer.engine.scheduling.older_buffers import MOST_NODES, MOST_OLDER_BUFFERS, least_room, room_less_margin
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.engine.scheduling.shortage import judge_density, judge_shortage
from capacitybuffer.engine.scheduling.usage import usage_of
from capacitybuffer.engine.scheduling.view import RoomView
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.unit import Unit

_ALLOCATIONS_PER_CHECKPOINT = 128
# The layers of the balances: what is free, what allocations took that could have gone elsewhere, what no buffer holds.
_FREE, _SCATTERED, _NOT_HELD = range(3)
_NOT_SCHEDULED_YET = Reason.WAITING_FOR_CAPACITY, "the nodes have room for the rest, which are not scheduled yet"
_OUT_OF_REACH = (
    Reason.WAITING_FOR_CAPACITY,
    "the rest have placeholders, but real Pods are not sure to take their place",
)


class Claim(Struct, frozen=True):
    """The room that one buffer asks for."""

    order: Order
    unit: Unit
    replicas: int
    placeholder: Placeholder | None = None


class Room(Struct, frozen=True):
    """What a claim gets."""

    ready: int
    density: Finding
    shortage: Finding | None = None
    holding: Holding | None = None
    unstated_requests: tuple[str, ...] = ()


@dataclass
class _Checkpoint:
    order: Order
    balances: Ints
    """After all allocations before `order`."""


class Allocator:
    """One moment's free room, and who took what.

    Counting claims in order is the full recount. Counting one out of order gives the answer that the recount would
    give it, provided that the older allocations stand, and costs no more than a checkpoint's worth of additions.
    """

    def __init__(self, view: RoomView) -> None:
        table = self.table = view.nodes
        self._stocks = view.placeholders
        self._pods = view.pods.peers
        self._namespace_labels = view.namespace_labels
        self._unclaimed = table.capacity - table.matrix(view.pods.usage.items()) - table.in_use()
        placeholders = (each.pod for stock in view.placeholders.values() for each in stock.bound)
        self._without_placeholders = self._unclaimed + table.matrix(usage_of(placeholders).items())
        self._daemons = Daemons(
            table.capacity - table.matrix(view.daemon_pods.usage.items()),
            Neighbours(table, view.namespace_labels, view.daemon_pods.peers, PeerIndex(), ("", "", "")),
            view.daemon_sets,
        )
        self._balances = np.stack([self._unclaimed, np.zeros_like(self._unclaimed), self._without_placeholders])
        self._allocations: list[Allocation] = []
        self._checkpoints = [_Checkpoint(("", "", ""), self._balances.copy())]
        self._allocation_peers: PeerIndex[Allocation] = PeerIndex()
        self._movable_by_node: dict[int, set[Allocation]] = {}

    def count(self, claim: Claim) -> tuple[Room, Fit]:
        self.withdraw(claim.order)
        free, scattered, not_held = self._balances_before(claim.order)
        neighbours = Neighbours(self.table, self._namespace_labels, self._pods, self._allocation_peers, claim.order)
        if claim.placeholder:
            rooms = Rooms(self._unclaimed, self._without_placeholders, not_held)
            site = Site(claim.placeholder, claim.unit, rooms, neighbours, self._daemons)
            return self._hold(claim, claim.placeholder, site, free)
        fit = fit_units(claim.unit, claim.replicas, free, neighbours)
        older = [] if neighbours.met_older_units else self._movable_older(fit, claim.order)
        worst = least_room(fit, free, older) if older else None
        ready = room_less_margin(fit, scattered) if worst is None else worst
        shortage = None
        if ready < claim.replicas:
            shortage = judge_shortage(fit, claim.replicas - ready, self.table, self._daemons)
        if fit.count:
            self._record(_allocation_of(claim.order, fit))
        unstated = self.table.unstated_requests(fit.match)
        return Room(ready, judge_density(fit, self.table), shortage, unstated_requests=unstated), fit

    def _hold(self, claim: Claim, placeholder: Placeholder, site: Site, free: Ints) -> tuple[Room, Fit]:
        stock = self._stocks.get(placeholder.buffer_id, Stock())
        census = take_census(site, stock, claim.replicas)
        ready, unheld = sure_count(site, census.counted), census.missing.on_nodes.copy()
        if not placeholder.gives_way:
            beside = fit_units(claim.unit, ready, free, site.everyone)
            ready = beside.count
            unheld[beside.match.usable] += beside.placed
        fit = fit_units(claim.unit, claim.replicas, self._unclaimed + site.usage(stock.bound), site.tenants)
        shortage = None
        if ready < claim.replicas and census.counted.sum() == claim.replicas:
            shortage = _OUT_OF_REACH
        elif ready < claim.replicas and fit.count == claim.replicas:
            shortage = _NOT_SCHEDULED_YET
        elif ready < claim.replicas:
            shortage = judge_shortage(fit, claim.replicas - fit.count, self.table, self._daemons)
        holding = next_step(site, stock, census, claim.replicas)
        units = census.kept + unheld
        nodes = np.flatnonzero(units)
        if len(nodes):
            held = census.kept[nodes]
            self._record(
                Allocation(claim.order, claim.unit.peer, site.needs, nodes, units[nodes], None, False, False, held)
            )
        return Room(ready, judge_density(fit, self.table), shortage, holding), fit

    def withdraw(self, order: Order) -> None:
        position = self._position(order)
        if position < len(self._allocations) and self._allocations[position].order == order:
            self._book(self._allocations.pop(position), -1)

    def _position(self, order: Order) -> int:
        if not self._allocations or self._allocations[-1].order < order:
            return len(self._allocations)
        return bisect.bisect_left(self._allocations, order, key=lambda allocation: allocation.order)

    def _balances_before(self, order: Order) -> Ints:
        end = self._position(order)
        if end == len(self._allocations):
            return self._balances
        checkpoint = self._checkpoints[bisect.bisect_right(self._checkpoints, order, key=lambda c: c.order) - 1]
        balances = checkpoint.balances.copy()
        for allocation in self._allocations[self._position(checkpoint.order) : end]:
            _enter(balances, allocation, 1)
        return balances

    def _record(self, allocation: Allocation) -> None:
        position = self._position(allocation.order)
        youngest = position == len(self._allocations) and allocation.order > self._checkpoints[-1].order
        if youngest and position >= len(self._checkpoints) * _ALLOCATIONS_PER_CHECKPOINT:
            self._checkpoints.append(_Checkpoint(allocation.order, self._balances.copy()))
        self._allocations.insert(position, allocation)
        self._book(allocation, 1)

    def _book(self, allocation: Allocation, sign: int) -> None:
        _enter(self._balances, allocation, sign)
        for checkpoint in reversed(self._checkpoints):
            if checkpoint.order <= allocation.order:
                break
            _enter(checkpoint.balances, allocation, sign)
        self._allocation_peers.add(allocation.peer, allocation, sign)
        if allocation.choices is None:
            return
        for node in allocation.choices.tolist():
            movable = self._movable_by_node.setdefault(node, set())
            if sign > 0:
                movable.add(allocation)
            else:
                movable.discard(allocation)

    def _movable_older(self, fit: Fit, order: Order) -> list[Allocation]:
        """The older buffers whose units could land on this one's nodes. Empty if there are too many to search."""
        if not fit.count or not _searchable(fit):
            return []
        older: set[Allocation] = set()
        for node in fit.match.usable[fit.open].tolist():
            for allocation in self._movable_by_node.get(node, ()):
                if allocation.order < order:
                    older.add(allocation)
                    if len(older) > MOST_OLDER_BUFFERS:
                        return []
        return list(older)


def _enter(balances: Ints, allocation: Allocation, sign: int) -> None:
    taken = allocation.amounts * sign
    balances[_FREE][:, allocation.nodes] -= taken
    if allocation.scattered:
        balances[_SCATTERED][:, allocation.nodes] += taken
    if allocation.held is not None:
        balances[_NOT_HELD][:, allocation.nodes] -= allocation.needs.vector * allocation.held * sign


def _searchable(fit: Fit) -> bool:
    """Whether the buffer can take part in the exact search for the worst scatter, on either side."""
    topology = fit.topology
    return len(fit.match.usable) <= MOST_NODES and not (topology.caps or topology.limits or topology.follows_first)


def _allocation_of(order: Order, fit: Fit) -> Allocation:
    used = fit.placed.nonzero()[0]
    nodes, topology = fit.match.usable, fit.topology
    choices = nodes[fit.open] if _searchable(fit) else None
    scattered = np.count_nonzero(fit.room) > 1 and fit.count < fit.room.sum()
    return Allocation(
        order,
        fit.unit.peer,
        fit.needs,
        nodes[used],
        fit.placed[used],
        choices,
        bool(topology.one_per_node),
        bool(scattered),
    )
