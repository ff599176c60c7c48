"""Fits one buffer's units into the free room. Where they land matters too, since it decides what younger ones find."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from capacitybuffer.engine.scheduling.caps import Level, fill
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import CPU_ROW, MEMORY_ROW, Ints, Mask, Match, Needs, NodeTable, sum_by
from capacitybuffer.engine.scheduling.topology import Topology, read_topology
from capacitybuffer.model.unit import Unit

Floats = NDArray[np.float64]

_SCORED_ROWS = slice(CPU_ROW, MEMORY_ROW + 1)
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
    count: int
    placed: Ints


def fit_units(unit: Unit, wanted: int, all_free: Ints, neighbours: Neighbours) -> Fit:
    table = neighbours.table
    match, needs = table.match(unit), table.needs(unit)
    nodes = match.usable
    free = all_free.take(nodes, axis=1)
    topology = Topology() if unit.serverless_only else read_topology(unit, match, neighbours)
    open_nodes = topology.open_nodes(len(table))[nodes]
    room_by_resource = needs.room_by_resource(free)
    room = topology.within_limits(room_by_resource.min(axis=0) * open_nodes, nodes)

    placed = np.zeros(len(room), dtype=np.int64)
    count, chosen, allowances = _worst_group(table, topology, nodes, room, wanted)
    if count:
        capacity = np.maximum(table.capacity[_SCORED_ROWS].take(nodes[chosen], axis=1), 1)
        load = 1 - free[_SCORED_ROWS].take(chosen, axis=1) / capacity
        step = needs.vector[_SCORED_ROWS] / capacity
        placed[chosen] = _place(count, room[chosen], load, step, allowances)
    return Fit(unit, wanted, match, needs, topology, free, room_by_resource, open_nodes, room, count, placed)


def _worst_group(
    table: NodeTable, topology: Topology, nodes: Ints, room: Ints, wanted: int
) -> tuple[int, Ints, list[tuple[Level, Ints]]]:
    """The count, the positions in `nodes` that it uses, and the caps' allowances there."""
    with_room = room.nonzero()[0]
    if not (wanted and len(with_room)):
        return 0, with_room, []
    groups = [with_room]
    if topology.follows_first:
        # We cannot know where the scheduler puts the first unit, so assume the place with the least room.
        labels = [table.domains(key)[0][nodes[with_room]] for key in topology.follows_first]
        group_of = np.unique(labels, axis=1, return_inverse=True)[1].ravel()
        if topology.caps:
            groups = [with_room[group_of == number] for number in range(group_of.max() + 1)]
        else:
            smallest = sum_by(group_of, room[with_room]).argmin()
            groups = [with_room[group_of == smallest]]
    if not topology.caps:
        return min(wanted, int(room[groups[0]].sum())), groups[0], []
    outcomes = [(*fill(topology.caps, nodes[group], room[group], wanted), group) for group in groups]
    # A group that cannot take the first unit is never chosen.
    count, allowances, group = min(outcomes, key=lambda outcome: outcome[0] or wanted + 1)
    return count, group, allowances


def _place(count: int, room: Ints, load: Floats, step: Floats, allowances: list[tuple[Level, Ints]]) -> Ints:
    """As the default scheduler prefers: its two resource scores add up to the lowest of a node's free fractions."""
    if not allowances and count < len(room):
        first = (load + step).max(axis=0)
        room = room * (first <= np.partition(first, count - 1)[count - 1])
    depth = min(count, _USUAL_DEPTH)
    while True:
        considered = np.minimum(room, depth)
        # One entry for each place that a unit could take: its node, and how many units that node would then have.
        node = np.arange(len(room)).repeat(considered)
        nth = np.arange(1, len(node) + 1) - (considered.cumsum() - considered)[node]
        node = node[np.lexsort((nth, (load[:, node] + step[:, node] * nth).max(axis=0)))]
        for level, allowance in allowances:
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
