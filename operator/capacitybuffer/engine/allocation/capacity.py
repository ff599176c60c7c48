"""What the nodes have free in one view of the cluster, before any buffer's units are placed."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np

from capacitybuffer.engine.fit.neighbours import Neighbours, Placement
from capacitybuffer.engine.scale_up.daemons import Daemons
from capacitybuffer.engine.scale_up.node_pools import Pools
from capacitybuffer.engine.snapshot.arrays import Ints
from capacitybuffer.engine.snapshot.needs import DENSITY
from capacitybuffer.engine.snapshot.nodes import ADDRESSES_ROW
from capacitybuffer.engine.snapshot.peers import PeerIndex
from capacitybuffer.engine.snapshot.usage import Usage
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.model.buffer import Order


class Capacity:
    """The free resources of all nodes. Each array has a row for each resource and a column for each node."""

    def __init__(self, view: RoomView, earlier: "Capacity | None" = None) -> None:
        """With an `earlier` one, only the nodes whose Pods have changed since are read again."""
        self.view, self.table, self.pools = view, view.nodes, Pools(view)
        self._last_read: dict[str, tuple[Usage, Ints]] = {}
        if earlier and earlier.table.is_numbered_like(self.table):
            self._last_read = earlier._last_read
        self._used = self._matrix("all Pods", view.pods.usage)
        self.free = self.table.capacity - self._used - self.table.in_use()
        for name, shortage in view.kubelets.shortages.items():
            if name in self.table.index:
                addresses = ADDRESSES_ROW, self.table.index[name]
                self.free[addresses] = min(self.free[addresses], shortage.addresses - self._used[addresses])
        self._nominated = {priority: self.table.matrix(used.items()) for priority, used in view.pods.nominated.items()}
        self._remembered: dict[Hashable, Ints] = {}

    @cached_property
    def without_placeholders(self) -> Ints:
        """What a real Pod can have if it preempts placeholders."""
        return self.free + self._matrix("placeholders", self.view.used_by_placeholders)

    @cached_property
    def without_provisional(self) -> Ints:
        """What is free once the placeholders that only asked for a new node have gone."""
        return self.free + self.table.matrix(self.view.used_by_provisional.items())

    @cached_property
    def daemons(self) -> Daemons:
        return Daemons.of(self.view, self._used)

    def kubelet_needs_room(self, node: str) -> bool:
        """Whether a Pod on the node lacks what the scheduler does not preempt for: an address, or room to resize."""
        if node in self.view.kubelets.shortages or node in self.view.kubelets.resizing:
            return True
        return node in self.table.index and bool(self.free[: len(DENSITY), self.table.index[node]].min() < 0)

    def forget_neighbours(self) -> None:
        """Drops the counts of Pods that buffers share. They go stale if the view's peers are live."""
        self._remembered.clear()

    def neighbours(self, placed: PeerIndex[Placement], order: Order, overlooks_clashes: bool = False) -> Neighbours:
        """The Pods that a buffer's units would meet, together with the units that are placed before it."""
        labels, pods = self.view.namespace_labels, self.view.pods.peers
        return Neighbours(
            self.table,
            labels,
            pods,
            placed,
            order,
            self._nominated,
            self._remembered,
            overlooks_clashes=overlooks_clashes,
        )

    def _matrix(self, whose: str, usage: Usage) -> Ints:
        """Turns usage into an array, and reads only the nodes whose totals were replaced since the last call."""
        old, matrix = self._last_read.get(whose) or ({}, np.zeros_like(self.table.capacity))
        changed = [(node, amounts) for node, amounts in usage.items() if old.get(node) is not amounts]
        names = (*(node for node, _ in changed), *(old.keys() - usage.keys()))
        matrix = matrix.copy()
        matrix[:, [self.table.index[name] for name in names if name in self.table.index]] = 0
        matrix += self.table.matrix(changed)
        self._last_read[whose] = usage, matrix
        return matrix
