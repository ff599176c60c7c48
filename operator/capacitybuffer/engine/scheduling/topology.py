"""Host ports, Pod affinity and spread, turned into closed nodes and into caps on the unit's own copies."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import UNLIMITED, Ints, Mask, Match, sum_by
from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.model.placement import PodTerm, Spread
from capacitybuffer.model.unit import Unit

HOST_PORTS = "host ports"


@dataclass(frozen=True, eq=False)
class Cap:
    """No domain may get ahead of the emptiest by more than `skew`. Anti-affinity is a skew of 1 over a fixed 0."""

    cause: str
    topology_key: str
    domains: Ints
    """For each node."""
    counts: Ints
    """For each domain."""
    skew: int
    contenders: Mask | None
    """The domains among which the emptiest is sought. None if it stands at 0 for good."""
    missing_domains: int = 0

    @property
    def is_spread(self) -> bool:
        return self.contenders is not None or self.missing_domains > 0


@dataclass
class Topology:
    closed: dict[str, Mask] = field(default_factory=dict)
    """By cause, the nodes that the unit cannot use."""
    one_per_node: str = ""
    """The cause, if a node takes only one unit."""
    caps: list[Cap] = field(default_factory=list)
    follows_first: tuple[str, ...] = ()
    """The topology keys under which all units must join whichever is placed first."""
    closed_by_pods: list[tuple[str, Mask]] = field(default_factory=list)
    """The part of `closed` where Pods keep the unit out, by topology key."""
    unsuitable: list[Mask] = field(default_factory=list)
    """The rest of it, where a node lacks a label or a Pod that the unit needs."""

    def close(self, cause: str, nodes: Mask, by_pods_on: str = "") -> None:
        self.closed[cause] = self.closed[cause] | nodes if cause in self.closed else nodes
        if by_pods_on:
            self.closed_by_pods.append((by_pods_on, nodes))
        else:
            self.unsuitable.append(nodes)

    def open_nodes(self, size: int, beside_other_pods: bool = True) -> Mask:
        result = np.ones(size, dtype=bool)
        for nodes in self.closed.values() if beside_other_pods else self.unsuitable:
            result &= ~nodes
        return result


def read_topology(unit: Unit, match: Match, neighbours: Neighbours) -> Topology:
    topology = Topology(one_per_node=HOST_PORTS if unit.peer.ports else "")
    for cause, key, nodes in conflicts(unit, neighbours):
        topology.close(cause, nodes, key)
    for term in unit.peer.anti_affinity:
        if term.selects(unit.peer, neighbours.namespace_labels):
            _one_per_domain(term, neighbours, topology)
    if unit.affinity:
        _affinity(unit, neighbours, topology)
    if unit.spread:
        labelled = np.logical_and.reduce([neighbours.table.domains(s.term.topology_key)[0] >= 0 for s in unit.spread])
        topology.close("a missing topology spread label", ~labelled)
        for spread in unit.spread:
            _spread(spread, unit, match, labelled, neighbours, topology)
    return topology


def conflicts(unit: Unit, neighbours: Neighbours) -> Iterator[tuple[str, str, Mask]]:
    """The cause, the topology key and the nodes of each way in which other Pods keep the unit out."""
    if unit.peer.ports:
        yield HOST_PORTS, HOSTNAME, neighbours.holding_ports_of(unit.peer) > 0
    for term in unit.peer.anti_affinity:
        key = term.topology_key
        yield _anti_affinity_on(key), key, neighbours.near(neighbours.selected_by(term), key)
    for key, counts in neighbours.repelling(unit.peer).items():
        yield _anti_affinity_on(key), key, neighbours.near(counts, key)


def anchors(unit: Unit, neighbours: Neighbours) -> list[Mask] | None:
    """For each affinity term, the nodes that satisfy it. None if the unit may start a group of its own."""
    labels = neighbours.namespace_labels
    # The scheduler counts only Pods that match all of the terms at once.
    counts = neighbours.selected_by(unit.affinity[0], lambda peer: all(t.selects(peer, labels) for t in unit.affinity))
    near = [neighbours.near(counts, term.topology_key) for term in unit.affinity]
    if not any(nodes.any() for nodes in near) and all(term.selects(unit.peer, labels) for term in unit.affinity):
        return None
    return near


def _anti_affinity_on(key: str) -> str:
    return f"Pod anti-affinity on {key}"


def _one_per_domain(term: PodTerm, neighbours: Neighbours, topology: Topology) -> None:
    cause = _anti_affinity_on(term.topology_key)
    ids, values = neighbours.table.domains(term.topology_key)
    if term.topology_key == HOSTNAME and len(values) == len(ids):
        topology.one_per_node = cause
        return
    # A node without the label is in no domain, so it gets one of its own that never fills.
    unlabelled = ids < 0
    domains = np.where(unlabelled, len(values) + np.cumsum(unlabelled) - 1, ids)
    counts = np.array([0] * len(values) + [-UNLIMITED] * int(unlabelled.sum()), dtype=np.int64)
    topology.caps.append(Cap(cause, term.topology_key, domains, counts, 1, None))


def _affinity(unit: Unit, neighbours: Neighbours, topology: Topology) -> None:
    keys = tuple(term.topology_key for term in unit.affinity)
    # An older buffer's unit is no Pod to be near.
    allowed = anchors(unit, neighbours.existing())
    if allowed is None:
        topology.follows_first = keys
        allowed = [neighbours.table.domains(key)[0] >= 0 for key in keys]
    for key, nodes in zip(keys, allowed, strict=True):
        topology.close(f"Pod affinity on {key}", ~nodes)


def _spread(
    spread: Spread, unit: Unit, match: Match, labelled: Mask, neighbours: Neighbours, topology: Topology
) -> None:
    key = spread.term.topology_key
    ids, values = neighbours.table.domains(key)
    included = labelled & (match.selected | (not spread.honours_affinity))
    included &= match.tolerated | (not spread.honours_taints)
    if not included.any():
        return
    pods = neighbours.selected_by(spread.term, lambda peer: not peer.terminating)
    counts = sum_by(ids[included], pods[included], len(values))
    contenders = np.bincount(ids[included], minlength=len(values)) > 0
    missing = max(0, spread.min_domains - int(contenders.sum()))
    cause = f"topology spread over {key}"
    if spread.term.selects(unit.peer, neighbours.namespace_labels):
        topology.caps.append(Cap(cause, key, ids, counts, spread.max_skew, None if missing else contenders, missing))
    else:
        emptiest = 0 if missing else counts[contenders].min()
        topology.close(cause, (counts - emptiest > spread.max_skew)[ids], key)
