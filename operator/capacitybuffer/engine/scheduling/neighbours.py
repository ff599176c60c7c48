"""The Pods that a unit would meet: existing ones, and the units of older buffers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from capacitybuffer.engine.scheduling.nodes import Ints, Mask, Needs, NodeTable
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.placement import NamespaceLabels, Peer, PodTerm


@dataclass(frozen=True, eq=False)
class Share:
    """The room that one buffer has taken."""

    order: Order
    peer: Peer
    needs: Needs
    nodes: Ints
    units: Ints
    choices: Ints | None
    """Where else its units could have gone, if nothing but resources and `one_per_node` ties them down."""
    one_per_node: bool
    scattered: bool
    """Whether the scheduler had a choice of nodes for them at all."""

    @property
    def amounts(self) -> Ints:
        return self.needs.vector * self.units


class Neighbours:
    def __init__(
        self,
        table: NodeTable,
        namespace_labels: NamespaceLabels,
        pods: PeerIndex[str],
        shares: PeerIndex[Share],
        before: Order,
        ignored_namespace: str | None = None,
    ) -> None:
        self.table = table
        self.namespace_labels = namespace_labels
        self.met_older_units = False
        self._pods = pods
        self._shares = shares
        self._before = before
        self._ignored_namespace = ignored_namespace

    def existing(self, ignored_namespace: str | None = None) -> "Neighbours":
        """The same without older buffers' units, and without one namespace's Pods."""
        return Neighbours(self.table, self.namespace_labels, self._pods, PeerIndex(), self._before, ignored_namespace)

    def selected_by(self, term: PodTerm, only: Callable[[Peer], bool] = lambda _: True) -> Ints:
        """How many are on each node."""
        return self._count(lambda index: filter(only, index.selected_by(term, self.namespace_labels)))

    def holding_ports_of(self, peer: Peer) -> Ints:
        return self._count(lambda index: index.holding_ports_of(peer))

    def repelling(self, peer: Peer) -> dict[str, Ints]:
        """By topology key, those whose anti-affinity selects the peer."""
        found: dict[str, set[Peer]] = {}
        for index in (self._pods, self._shares):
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
        return self._count_peers({*find(self._pods), *find(self._shares)})

    def _count_peers(self, peers: set[Peer]) -> Ints:
        counts = np.zeros(len(self.table), dtype=np.int64)
        for peer in peers:
            if peer.namespace == self._ignored_namespace:
                continue
            for node, pods in self._pods.places.get(peer, {}).items():
                if node in self.table.index:
                    counts[self.table.index[node]] += pods
            for share in self._shares.places.get(peer, ()):
                if share.order < self._before:
                    counts[share.nodes] += share.units
                    self.met_older_units = True
        return counts
