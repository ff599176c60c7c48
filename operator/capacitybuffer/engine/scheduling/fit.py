"""Fits one buffer's units into the free room, in the worst order that the scheduler could choose."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from capacitybuffer.engine.scheduling.caps import Filled, fill
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import Ints, Mask, Match, Needs, NodeTable, sum_by
from capacitybuffer.engine.scheduling.topology import Topology, read_topology
from capacitybuffer.model.unit import Unit

_USUAL_DEPTH = 256


@dataclass(frozen=True, eq=False)
class Fit:
    """Arrays run over `match.usable`."""

    unit: Unit
    wanted: int
    match: Match
    needs: Needs
    topology: Topology
    free: Ints
    room_by_resource: Ints
    open: Mask
    room: Ints
    """What each node would take if no cap applied."""
    filled: Filled
    chosen: Ints
    """The positions that the count uses."""

    @property
    def count(self) -> int:
        return self.filled.count

    @property
    def exact(self) -> bool:
        return self.filled.exact and self.topology.exact

    @cached_property
    def placed(self) -> Ints:
        """One way for that many to land."""
        placed = np.zeros_like(self.room)
        if self.count:
            placed[self.chosen] = _place(self.filled, self.room[self.chosen])
        return placed


def fit_units(unit: Unit, wanted: int, all_free: Ints, neighbours: Neighbours) -> Fit:
    table = neighbours.table
    match, needs = table.match(unit), table.needs(unit)
    nodes = match.usable
    free = neighbours.free_for(unit, all_free).take(nodes, axis=1)
    topology = Topology() if unit.serverless_only else read_topology(unit, match, neighbours)
    open_nodes = topology.open_nodes(len(table))[nodes]
    room_by_resource = needs.room_by_resource(free)
    room = topology.within_limits(room_by_resource.min(axis=0) * open_nodes, nodes)
    most = min(wanted, topology.ceiling(room, nodes, len(table)).units)
    filled, chosen = _worst_group(table, topology, nodes, room, most)
    return Fit(unit, wanted, match, needs, topology, free, room_by_resource, open_nodes, room, filled, chosen)


def groups_of(table: NodeTable, topology: Topology, nodes: Ints, room: Ints) -> list[Ints]:
    """The positions that have room: as one group, or one for each domain where the units must stay together."""
    with_room = room.nonzero()[0]
    if not len(with_room):
        return []
    if not topology.follows_first:
        return [with_room]
    labels = [table.domains(key)[0][nodes[with_room]] for key in topology.follows_first]
    group_of = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
    ends = np.cumsum(sum_by(group_of, np.ones_like(group_of)))
    return np.split(with_room[np.argsort(group_of, kind="stable")], ends[:-1])


def _worst_group(table: NodeTable, topology: Topology, nodes: Ints, room: Ints, wanted: int) -> tuple[Filled, Ints]:
    """We cannot know where the scheduler puts the first of units that stay together, so assume the worst place."""
    if not (topology.caps or topology.follows_first):
        return Filled(min(wanted, int(room.sum())), []), np.arange(len(room))
    groups = groups_of(table, topology, nodes, room) if wanted else []
    outcomes = [(fill(topology.caps, nodes[group], room[group], wanted), group) for group in groups]
    # A group that cannot take the first unit is never chosen.
    worst, group = min(outcomes, key=lambda outcome: outcome[0].count or wanted + 1, default=(Filled(0, []), nodes[:0]))
    exact, steps = all(filled.exact for filled, _ in outcomes), sum(1 + filled.steps for filled, _ in outcomes)
    return Filled(worst.count, worst.allowances, exact, steps), group


def _place(filled: Filled, room: Ints) -> Ints:
    """As evenly as the allowances permit."""
    count = filled.count
    depth = min(count, _USUAL_DEPTH)
    while True:
        # One entry for each place that a unit could take.
        node = np.arange(len(room)).repeat(np.minimum(room, depth))
        node = node[np.argsort(rank_within(node), kind="stable")]
        for level, allowance in filled.allowances:
            domain = level.domains[node]
            rank = rank_within(domain)
            allowed = rank < allowance[domain]
            height = (np.maximum(level.counts, 0)[domain] + rank)[allowed]
            node = node[allowed][np.argsort(height, kind="stable")]
        if len(node) >= count or depth >= count:
            return np.bincount(node[:count], minlength=len(room))
        depth *= 4


def rank_within(groups: Ints) -> Ints:
    """For each entry, how many earlier entries are in the same group."""
    order = np.argsort(groups, kind="stable")
    ranks = np.empty_like(groups)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks
