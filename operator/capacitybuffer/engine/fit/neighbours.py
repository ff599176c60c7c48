"""The Pods that a unit would meet. Earlier buffers' units are among them, since those may become Pods first."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from msgspec.structs import replace as replace_fields

from capacitybuffer.engine import work
from capacitybuffer.engine.snapshot.arrays import Ints, Mask, sum_by
from capacitybuffer.engine.snapshot.needs import Needs
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.peers import PeerIndex
from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.engine.snapshot.terms import steps_to_test, widened
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.model.pod_spec.constraints import ABOVE_ALL, NamespaceLabels, Peer, PodTerm
from capacitybuffer.model.unit import Unit

_FEWEST_PEERS_REMEMBERED = 32
_MOST_REMEMBERED = 128
_MOST_COMPARED = 16
"""Two units with more ports and terms than this between them are taken to clash."""


@dataclass(eq=False)
class Placement:
    """One buffer's units on concrete nodes."""

    order: Order
    unit: Unit
    needs: Needs
    nodes: Ints
    units: Ints
    held: Ints | None = None
    """Those of `units` that placeholders hold, whose room is thus not free in the first place."""

    @staticmethod
    def of(order: Order, unit: Unit, needs: Needs, nodes: Ints, units: Ints) -> "Placement":
        """Makes a placement from entries that may have no unit, or name a node twice."""
        by_node = sum_by(nodes, units)
        used = by_node.nonzero()[0]
        return Placement(order, unit, needs, used, by_node[used])

    @cached_property
    def count(self) -> int:
        return int(self.units.sum())

    @cached_property
    def amounts(self) -> Ints:
        """What it takes of the free room: a row for each resource and a column for each of `nodes`."""
        amounts = self.needs.vector * self.units
        if self.held is not None:
            # A placeholder attaches no volume and claims no device.
            left_out = self.unit.resolved.dra_resources if self.unit.resolved else ()
            rows = zip(self.needs.names, self.needs.rows, strict=True)
            requested = [row for name, row in rows if row < self.needs.first_supply_row and name not in left_out]
            amounts[requested] -= self.needs.vector[requested] * self.held
        return amounts

    @cached_property
    def held_amounts(self) -> Ints:
        """What its placeholders hold, in the shape of `amounts`."""
        return self.needs.vector * (np.zeros_like(self.units) if self.held is None else self.held)

    @property
    def layout(self) -> list[list[int]]:
        """Its nodes and units, in a form that can be compared."""
        return [each.tolist() for each in (self.nodes, self.units, self.held) if each is not None]

    def clashes_with(self, other: "Placement", labels: NamespaceLabels) -> bool:
        """Whether host ports or anti-affinity may keep the two buffers' units off one node."""
        return self.order.key != other.order.key and self.clashes_with_pod(other.unit.peer, labels)

    def clashes_with_pod(self, theirs: Peer, labels: NamespaceLabels) -> bool:
        """Whether host ports or anti-affinity may keep the units off a node that has such a Pod."""
        ours = self.unit.peer
        if not (ours.ports or ours.anti_affinity or theirs.anti_affinity):
            return False
        if len(ours.ports) * len(theirs.ports) + len(ours.anti_affinity) + len(theirs.anti_affinity) > _MOST_COMPARED:
            return True
        return (
            any(term.selects(theirs, labels) for term in ours.anti_affinity)
            or any(term.selects(ours, labels) for term in theirs.anti_affinity)
            or any(port.clashes(each) for port in ours.ports for each in theirs.ports)
        )

    def renumber(self, numbers: Ints, needs: Needs | None) -> None:
        """Moves it to a table in which the old nodes have these numbers, or -1. `needs` is given if rows differ too."""
        self.nodes = numbers[self.nodes]
        if needs is None and self.nodes.min(initial=0) >= 0:
            return
        kept = self.nodes >= 0
        self.needs, self.nodes, self.units = needs or self.needs, self.nodes[kept], self.units[kept]
        self.held = None if self.held is None else self.held[kept]
        for cached in ("count", "amounts", "held_amounts"):
            vars(self).pop(cached, None)


_NO_PLACEMENTS: PeerIndex[Placement] = PeerIndex()


def yields_from(unit: Unit) -> int:
    """The lowest priority at which a nominated Pod comes before the unit. The kubelet knows of no nomination."""
    return ABOVE_ALL if unit.node_rules.pinned_to else unit.priority


@lru_cache(maxsize=8)
def _is_in(namespace: str) -> Callable[[Peer], bool]:
    return lambda peer: peer.namespace == namespace


@dataclass(eq=False)
class Neighbours:
    """Counts, for each node, the Pods and the earlier buffers' units that a rule is about."""

    table: NodeTable
    namespace_labels: NamespaceLabels
    pods: PeerIndex[str]
    placements: PeerIndex[Placement]
    before: Order
    """Only the units of buffers before this one in the serving order count."""
    nominated_room: Mapping[int, Ints] = field(default_factory=dict)
    """By priority, what the scheduler keeps for nominated Pods."""
    remembered: dict[Hashable, Ints] = field(default_factory=dict)
    """Counts of many of `pods`, which other buffers are likely to ask for too."""
    ignored: Callable[[Peer], bool] | None = None
    held_units_only: bool = False
    overlooks_clashes: bool = False
    """Whether units that only keep this one off their own node are left out, for the caller to check afterwards."""
    nominated_from: int | None = None
    """If set, the Pods that count are those nominated at this priority or higher, and not those that are bound."""
    met_earlier_units: bool = field(default=False, init=False)
    passed_over_units: bool = field(default=False, init=False)
    """Whether `held_units_only` has made a difference."""

    def existing(self) -> "Neighbours":
        """The same neighbours without other buffers' units."""
        return replace(self, placements=_NO_PLACEMENTS)

    def anchors(self) -> "Neighbours":
        """The neighbours that satisfy affinity. A placeholder is never sent to a unit that may not become a Pod."""
        return self.existing() if self.held_units_only else self

    def ignoring(self, ignored: Callable[[Peer], bool]) -> "Neighbours":
        """The same neighbours less some. Buffers that pass equal functions share their work."""
        return replace(self, ignored=ignored)

    def outside(self, namespace: str) -> "Neighbours":
        return self.ignoring(_is_in(namespace))

    def with_held_units_only(self) -> "Neighbours":
        return replace(self, held_units_only=True)

    def nominated_before(self, unit: Unit) -> "Neighbours":
        """The nominated Pods that come before the unit. Each matters on its own node alone."""
        return replace(self, placements=PeerIndex(), nominated_from=yields_from(unit))

    def free_for(self, unit: Unit, free: Ints, rows: Ints | slice = slice(None)) -> Ints:
        """The free room for this unit, which may take what is kept for nominated Pods of lower priority."""
        free = free[rows]
        for priority, kept in self.nominated_room.items():
            if priority < yields_from(unit):
                free = free + kept[rows]
        return free

    def peers(self) -> Iterable[Peer]:
        return self.pods.places.keys()

    def residents(self, nodes: Mask) -> dict[Peer, set[str]]:
        """The Pods on these nodes, each kind with the names of those that it is on. This goes over all Pods."""
        work.spend(len(self.pods.places) // 3)
        names = {self.table.nodes[node].name for node in np.flatnonzero(nodes).tolist()}
        return {
            peer: names.intersection(places)
            for peer, places in self.pods.places.items()
            if peer.nominated_at != ABOVE_ALL and not names.isdisjoint(places)
        }

    def selected_by(self, term: PodTerm, also: tuple[PodTerm, ...] = (), terminating: bool = True) -> Ints:
        """How many of the Pods that the term selects are on each node. They must match the terms in `also` too."""
        labels = self.namespace_labels
        wide, spared = widened(replace_fields(term, topology_key=""))
        work.spend(work.passes(10, len(self.table)))
        steps_each = 1 + sum(map(steps_to_test, (wide, *also)))

        def wanted(groups: Iterable[Iterable[Peer]]) -> list[Peer]:
            found = list(chain.from_iterable(groups))
            for each in (wide, *also):
                found = each.select(found, labels)
            return found if terminating else [peer for peer in found if not peer.terminating]

        candidates, question = self.pods.candidates(wide), (wide, also, terminating)
        size = sum(map(len, candidates))
        if size < _FEWEST_PEERS_REMEMBERED:
            work.spend(size * steps_each)
        else:
            work.spend_once((question, id(self.pods), self.ignored, self.nominated_from), size * steps_each)
        counts = self._remember(question, size, lambda: wanted(candidates))
        if spared:
            exceptions = self.pods.marked(spared, labels)
            work.spend(len(exceptions) * steps_each)
            counts = counts - self._remember((question, spared), len(exceptions), lambda: wanted([exceptions]))
        if not self.placements.places:
            return counts
        earlier = self.placements.candidates(term)
        work.spend(sum(map(len, earlier)) * (steps_each + 1))
        return counts + self._units_of(set(wanted(earlier)) - self.placements.marked(spared, labels))

    def avoided_by(self, term: PodTerm) -> Ints:
        """How many of the Pods that an anti-affinity term selects are on each node."""
        return (self.existing() if self.overlooks_clashes and term.topology_key == HOSTNAME else self).selected_by(term)

    def holding_ports_of(self, peer: Peer) -> Ints:
        pods, earlier = self.pods.holding_ports_of(peer), self.placements.holding_ports_of(peer)
        work.spend(len(pods) + len(earlier))
        return self._pods_of(pods) + self._units_of(earlier)

    def repelling(self, peer: Peer) -> dict[str, Ints]:
        """For each topology key, an array that is above 0 on the nodes of those whose anti-affinity selects the peer.

        This is the work of others' rules, so the unit is not charged for it.
        """
        labels, keys = self.namespace_labels, self.table.label_keys
        found: dict[str, Ints] = {}
        for key, rule, having, sparing, spared_for in self.pods.repelling(peer, labels, keys):
            counts = self._remember(rule, len(having), having.__iter__)
            spare_it = self._remember((rule, spared_for), len(sparing), sparing.__iter__)
            found[key] = found.get(key, 0) + counts - spare_it
        for key, _, having, sparing, _ in self.placements.repelling(peer, labels, keys):
            if key != HOSTNAME or not self.overlooks_clashes:
                found[key] = found.get(key, 0) + self._units_of(having - sparing)
        return dict(sorted(found.items()))

    def units_placed(self, ask: Ask) -> int:
        """How many units an earlier buffer with volumes or devices has been given."""
        placements = self.placements.places.get(ask.unit.peer, ())
        units = sum(each.count for each in placements if each.order.key == ask.order.key and each.order < self.before)
        self.met_earlier_units |= units > 0
        return units

    def near(self, counts: Ints, topology_key: str) -> Mask:
        """The nodes that share a domain with one of the counted Pods."""
        work.spend(work.passes(8, len(counts)))
        ids, values = self.table.domains(topology_key)
        occupied = np.zeros(len(values) + 1, dtype=bool)
        occupied[ids[counts > 0]] = True
        occupied[-1] = False
        return occupied[ids]

    def _remember(self, question: Hashable, size: int, peers: Callable[[], Iterable[Peer]]) -> Ints:
        """How many Pods of these peers are on each node. The result is shared, and must not be changed."""
        if size < _FEWEST_PEERS_REMEMBERED:
            return self._pods_of(peers())
        key = question, self.ignored, self.nominated_from
        counts = self.remembered.pop(key, None)
        if counts is None:
            counts = self._pods_of(peers())
        if len(self.remembered) == _MOST_REMEMBERED:
            del self.remembered[next(iter(self.remembered))]
        self.remembered[key] = counts
        return counts

    def _pods_of(self, peers: Iterable[Peer]) -> Ints:
        index, nodes, pods = self.table.index, [], []
        for peer in filter(self._counts, peers):
            for node, count in self.pods.places[peer].items():
                if node in index:
                    nodes.append(index[node])
                    pods.append(count)
        counts = np.zeros(len(self.table), dtype=np.int64)
        if nodes:
            np.add.at(counts, nodes, pods)
        return counts

    def _units_of(self, peers: Collection[Peer]) -> Ints:
        places = self.placements.places
        earlier = [each for peer in filter(self._counts, peers) for each in places[peer] if each.order < self.before]
        self.met_earlier_units |= bool(earlier)
        if self.held_units_only:
            self.passed_over_units |= bool(earlier)
            taken = [(each.nodes, each.held) for each in earlier if each.held is not None]
        else:
            taken = [(each.nodes, each.units) for each in earlier]
        if not taken:
            return np.zeros(len(self.table), dtype=np.int64)
        nodes, units = map(np.concatenate, zip(*taken, strict=True))
        return sum_by(nodes, units, len(self.table))

    def _counts(self, peer: Peer) -> bool:
        if self.ignored and self.ignored(peer):
            return False
        if self.nominated_from is None:
            return peer.nominated_at is None
        return peer.nominated_at is not None and peer.nominated_at >= self.nominated_from
