"""The filters' restrictions for one unit, sorted by kind, so that the count need not know which rule made which."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from capacitybuffer.engine.scheduling.filter import Cap, Closed, NodeLimit, OnePerNode, Restriction, Together
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import Ints, Mask, Match
from capacitybuffer.model.unit import Unit


@dataclass
class Topology:
    closed: dict[str, Mask] = field(default_factory=dict)
    """By cause, the nodes that the unit cannot use."""
    one_per_node: str = ""
    """The cause, if a node takes only one unit."""
    limits: list[NodeLimit] = field(default_factory=list)
    caps: list[Cap] = field(default_factory=list)
    follows_first: tuple[str, ...] = ()
    """The topology keys under which all units must join whichever is placed first."""
    closed_by_pods: list[tuple[str, Mask]] = field(default_factory=list)
    """The part of `closed` where Pods keep the unit out, by topology key."""
    unsuitable: list[Mask] = field(default_factory=list)
    """The rest of it, where a node lacks a label or a Pod that the unit needs."""

    def add(self, restriction: Restriction) -> None:
        match restriction:
            case Closed(cause, nodes, by_pods_on):
                self.closed[cause] = self.closed.get(cause, False) | nodes
                if by_pods_on:
                    self.closed_by_pods.append((by_pods_on, nodes))
                else:
                    self.unsuitable.append(nodes)
            case OnePerNode(cause):
                self.one_per_node = cause
            case NodeLimit():
                self.limits.append(restriction)
            case Cap():
                self.caps.append(restriction)
            case Together(topology_keys):
                self.follows_first += topology_keys

    def open_nodes(self, size: int, beside_other_pods: bool = True) -> Mask:
        result = np.ones(size, dtype=bool)
        for nodes in self.closed.values() if beside_other_pods else self.unsuitable:
            result &= ~nodes
        return result

    def within_limits(self, units: Ints, nodes: Ints | slice = slice(None)) -> Ints:
        """`units` runs over `nodes`, and comes back cut to what each of them may take."""
        if self.one_per_node:
            units = np.minimum(units, 1)
        for limit in self.limits:
            units = np.minimum(units, limit.units[nodes])
        return units


def restrictions(unit: Unit, match: Match, neighbours: Neighbours) -> Iterator[Restriction]:
    for each in neighbours.table.filters:
        yield from each.restrict(unit, match, neighbours)


def read_topology(unit: Unit, match: Match, neighbours: Neighbours) -> Topology:
    topology = Topology()
    for restriction in restrictions(unit, match, neighbours):
        topology.add(restriction)
    return topology
