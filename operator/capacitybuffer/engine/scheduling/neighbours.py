"""The Pods that a unit would meet. Older buffers' units are among them, since those may become Pods first."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from capacitybuffer.engine.scheduling.nodes import Ints, Mask, Needs, NodeTable
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.placement import ABOVE_ALL, NamespaceLabels, Peer, PodTerm
from capacitybuffer.model.unit import Unit


@dataclass(frozen=True, eq=False)
class Allocation:
    """The room that one buffer has taken, on known nodes."""

    order: Order
    peer: Peer
    needs: Needs
    nodes: Ints
    units: Ints
    held: Ints | None = None
    """Those of `units` that placeholders hold, whose room is thus not free in the first place."""

    @property
    def amounts(self) -> Ints:
        """What it takes of the free room."""
        amounts = self.needs.vector * self.units
        if self.held is not None:
            # A placeholder attaches no volume and claims no device.
            requested = slice(self.needs.first_supply_row)
            amounts[requested] -= self.needs.vector[requested] * self.held
        return amounts


def yields_from(unit: Unit) -> int:
    """The lowest priority at which a nominated Pod comes before the unit. The kubelet knows of no nomination."""
    return ABOVE_ALL if unit.node_rules.pinned_to else unit.priority


@dataclass(eq=False)
class Neighbours:
    table: NodeTable
    namespace_labels: NamespaceLabels
    pods: PeerIndex[str]
    allocations: PeerIndex[Allocation]
    before: Order
    nominated_room: Mapping[int, Ints] = field(default_factory=dict)
    """By priority, what the scheduler keeps for nominated Pods."""
    ignored: Callable[[Peer], bool] | None = None
    held_units_only: bool = False
    nominated_from: int | None = None
    """If set, the Pods that count are those nominated at this priority or higher, and not those that are bound."""
    met_older_units: bool = field(default=False, init=False)
    passed_over_units: bool = field(default=False, init=False)
    """Whether `held_units_only` has made a difference."""

    def existing(self) -> "Neighbours":
        """The same without older buffers' units."""
        return replace(self, allocations=PeerIndex())

    def anchors(self) -> "Neighbours":
        """Those that satisfy affinity. A placeholder is never sent to a unit that may not become a Pod."""
        return self.existing() if self.held_units_only else self

    def ignoring(self, ignored: Callable[[Peer], bool]) -> "Neighbours":
        return replace(self, ignored=ignored)

    def with_held_units_only(self) -> "Neighbours":
        return replace(self, held_units_only=True)

    def nominated_before(self, unit: Unit) -> "Neighbours":
        """Only the Pods that are not on their nodes yet and have first claim. Each matters on that node alone."""
        return replace(self, allocations=PeerIndex(), nominated_from=yields_from(unit))

    def free_for(self, unit: Unit, free: Ints) -> Ints:
        """`free` is less all nominated Pods, but a unit may take the room of those below it."""
        for priority, kept in self.nominated_room.items():
            if priority < yields_from(unit):
                free = free + kept
        return free

    def peers(self) -> Iterable[Peer]:
        return self.pods.places.keys()

    def residents(self, nodes: Mask) -> dict[Peer, set[str]]:
        """The Pods on these nodes, each kind with the names of those that it is on. This goes over all Pods."""
        names = {self.table.nodes[node].name for node in np.flatnonzero(nodes).tolist()}
        return {
            peer: names & places.keys()
            for peer, places in self.pods.places.items()
            if peer.nominated_at != ABOVE_ALL and not names.isdisjoint(places)
        }

    def selected_by(self, term: PodTerm, only: Callable[[Peer], bool] = lambda _: True) -> Ints:
        """How many are on each node."""
        return self._count(lambda index: filter(only, index.selected_by(term, self.namespace_labels)))

    def holding_ports_of(self, peer: Peer) -> Ints:
        return self._count(lambda index: index.holding_ports_of(peer))

    def repelling(self, peer: Peer) -> dict[str, Ints]:
        """By topology key, those whose anti-affinity selects the peer."""
        found: dict[str, set[Peer]] = {}
        for index in (self.pods, self.allocations):
            for key, repeller in index.repelling(peer, self.namespace_labels):
                found.setdefault(key, set()).add(repeller)
        return {key: self._count_peers(peers) for key, peers in sorted(found.items())}

    def near(self, counts: Ints, topology_key: str) -> Mask:
        """The nodes that share a domain with one of the counted Pods."""
        ids, values = self.table.domains(topology_key)
        occupied = np.zeros(len(values) + 1, dtype=bool)
        occupied[ids[counts > 0]] = True
        occupied[-1] = False
        return occupied[ids]

    def _count(self, find: Callable[[PeerIndex[Any]], Iterable[Peer]]) -> Ints:
        return self._count_peers({*find(self.pods), *find(self.allocations)})

    def _count_peers(self, peers: set[Peer]) -> Ints:
        counts = np.zeros(len(self.table), dtype=np.int64)
        for peer in peers:
            if not self._counts(peer):
                continue
            for node, pods in self.pods.places.get(peer, {}).items():
                if node in self.table.index:
                    counts[self.table.index[node]] += pods
            for allocation in self.allocations.places.get(peer, ()):
                if allocation.order < self.before:
                    counts[allocation.nodes] += self._units_of(allocation)
        return counts

    def _counts(self, peer: Peer) -> bool:
        if self.ignored and self.ignored(peer):
            return False
        if self.nominated_from is None:
            return peer.nominated_at is None
        return peer.nominated_at is not None and peer.nominated_at >= self.nominated_from

    def _units_of(self, allocation: Allocation) -> Ints | int:
        self.met_older_units = True
        if not self.held_units_only:
            return allocation.units
        self.passed_over_units = True
        return 0 if allocation.held is None else allocation.held
