"""The nodes that every buffer's units are placed on, and the room that they take there."""

import bisect
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

import numpy as np

from capacitybuffer.engine.fit.neighbours import Placement
from capacitybuffer.engine.snapshot.arrays import Ints, Mask
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.peers import PeerIndex
from capacitybuffer.engine.snapshot.renumbering import Renumbering
from capacitybuffer.model.buffer import FIRST, LAST, Order

_ORDER = attrgetter("order")


class _RunningSum:
    """What the placements before some order add up to. It moves on from the last order, so a full pass is linear."""

    def __init__(self, table: NodeTable, amounts_of: Callable[[Placement], Ints]) -> None:
        self._sum, self._until, self._amounts_of = np.zeros_like(table.capacity), FIRST, amounts_of

    def before(self, order: Order, in_order: Sequence[Placement]) -> Ints:
        if order != self._until:
            start, end = (bisect.bisect_left(in_order, each, key=_ORDER) for each in (self._until, order))
            self._until = order
            if between := in_order[min(start, end) : max(start, end)]:
                nodes = np.concatenate([each.nodes for each in between])
                amounts = np.concatenate(list(map(self._amounts_of, between)), axis=1)
                for row in np.flatnonzero(amounts.any(axis=1)):
                    np.add.at(self._sum[row], nodes, amounts[row] if start < end else -amounts[row])
        return self._sum

    def charge(self, placement: Placement, sign: int) -> None:
        if placement.order < self._until:
            self._sum[:, placement.nodes] += sign * self._amounts_of(placement)


class Placements:
    """All placements on one node table, found by serving order, by node and by their units' labels and rules."""

    def __init__(self, table: NodeTable) -> None:
        self.peers: PeerIndex[Placement] = PeerIndex()
        self._by_order: dict[Order, Placement] = {}
        self._in_order: list[Placement] = []
        self._by_node: dict[str, set[Order]] = {}
        self._table = table
        self._start_sums()

    def __getitem__(self, order: Order) -> Placement:
        return self._by_order[order]

    def add(self, placement: Placement) -> None:
        if len(placement.nodes):
            bisect.insort(self._in_order, placement, key=_ORDER)
            self._by_order[placement.order] = placement
            for name in self._names(placement.nodes):
                self._by_node.setdefault(name, set()).add(placement.order)
            self._charge(placement, 1)

    def remove(self, order: Order) -> None:
        placement = self._by_order.pop(order, None)
        if placement:
            del self._in_order[bisect.bisect_left(self._in_order, order, key=_ORDER)]
            for name in self._names(placement.nodes):
                self._by_node[name].remove(order)
            self._charge(placement, -1)

    def of_buffer(self, order: Order) -> list[Placement]:
        """A buffer's placements: one at most, unless a scheduling policy splits it."""
        start = end = bisect.bisect_left(self._in_order, order, key=_ORDER)
        while end < len(self._in_order) and self._in_order[end].order.key == order.key:
            end += 1
        return self._in_order[start:end]

    def on_node(self, name: str) -> Iterable[Order]:
        return self._by_node.get(name, ())

    def on_nodes(self, nodes: Ints) -> set[Order]:
        return set[Order]().union(*map(self.on_node, self._names(nodes)))

    def relying_on(self, overdrawn: Mask, free: Ints) -> list[Order]:
        """The placements that may lose units where these resources of these nodes are overdrawn.

        What placeholders hold is no part of the `free` room, and is lost only where that is below 0.
        """
        beside = map(self.__getitem__, self.on_nodes(np.flatnonzero(overdrawn.any(axis=0))))
        return [
            each.order
            for each in beside
            if (overdrawn[:, each.nodes] & ((each.amounts > 0) | (free[:, each.nodes] < 0))).any()
        ]

    @property
    def taken(self) -> Ints:
        """What all placements take of the free room."""
        return self._taken.before(LAST, self._in_order)

    def taken_before(self, order: Order) -> Ints:
        """What the placements before this order take of the free room."""
        return self._taken_before.before(order, self._in_order)

    def held_before(self, order: Order) -> Ints:
        """What the placeholders of the placements before this order hold."""
        return self._held_before.before(order, self._in_order)

    def move(self, renumbering: Renumbering) -> None:
        """Carries the placements over to a newer table. Units on nodes that have gone are dropped."""
        table = self._table = renumbering.new
        if table.is_numbered_like(renumbering.old):
            # The sums still hold, but for the rows of volumes and devices.
            for placement in [each for each in self._in_order if each.unit.resolved]:
                self._charge(placement, -1)
                placement.renumber(renumbering.numbers, table.needs(placement.unit))
                self._charge(placement, 1)
            return
        self._by_node = {name: orders for name, orders in self._by_node.items() if name in table.index}
        for placement in self._in_order:
            if placement.unit.resolved or not renumbering.keeps_rows:
                placement.renumber(renumbering.numbers, table.needs(placement.unit))
            else:
                placement.renumber(renumbering.numbers, None)
        self._start_sums()

    def _start_sums(self) -> None:
        table = self._table
        self._taken = _RunningSum(table, attrgetter("amounts"))
        self._taken_before = _RunningSum(table, attrgetter("amounts"))
        self._held_before = _RunningSum(table, attrgetter("held_amounts"))

    def _charge(self, placement: Placement, sign: int) -> None:
        self.peers.add(placement.unit.peer, placement, sign)
        for running_sum in (self._taken, self._taken_before, self._held_before):
            running_sum.charge(placement, sign)

    def _names(self, nodes: Ints) -> list[str]:
        return [self._table.nodes[node].name for node in nodes.tolist()]
