"""How many units are sure to be bound under caps that their own copies push against, in any order of placement."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from capacitybuffer.engine.scheduling.filter import Cap
from capacitybuffer.engine.scheduling.nodes import UNLIMITED, Ints, sum_by

MOST_STEPS = 2000
_MOST_STATES = 20_000


@dataclass(frozen=True, eq=False)
class Level:
    """A cap, renumbered to the nodes that have room."""

    cap: Cap
    domains: Ints
    counts: Ints
    ceiling: int
    """The emptiest domain cannot rise above this, because one that holds so many has no room."""

    @staticmethod
    def of(cap: Cap, nodes: Ints) -> "Level":
        used, domains = np.unique(cap.domains[nodes], return_inverse=True)
        ceiling = 0
        if cap.contenders is not None:
            full = cap.contenders.copy()
            full[used] = False
            ceiling = int(cap.counts[full].min(initial=UNLIMITED))
        return Level(cap, domains, cap.counts[used], ceiling)

    def emptiest(self, added: Ints | int) -> int:
        return max(0, min(self.ceiling, int((self.counts + added).min())))

    def allowance(self, emptiest: int) -> Ints:
        return np.maximum(emptiest + self.cap.skew - self.counts, 0)


def fill(caps: list[Cap], nodes: Ints, room: Ints, wanted: int) -> tuple[int, list[tuple[Level, Ints]]]:
    """The sure number of units, and from the finest level to the coarsest what each domain may then hold."""
    levels = sorted((Level.of(cap, nodes) for cap in caps), key=lambda level: -len(level.counts))
    parents = _nesting(levels)
    if parents is None:
        placed = _hostile_walk(levels, room, wanted)
        total = min(int(placed.sum()), _worst_order(levels, room, int(placed.sum())))
        # The walk is a valid placement, so it serves as the allowance of a level with one node in each domain.
        each_node = Level(levels[0].cap, np.arange(len(nodes)), np.zeros_like(room), 0)
        return total, [(each_node, placed)]
    total, _, allowances = _settle(levels, parents, room, wanted)
    return min(total, wanted), list(zip(levels, allowances, strict=True))


def _nesting(levels: list[Level]) -> list[Ints] | None:
    """For each level, the domain that holds each member of the level below. None if two levels cross."""
    parents = [levels[0].domains]
    for fine, coarse in pairwise(levels):
        parent = np.zeros_like(fine.counts)
        parent[fine.domains] = coarse.domains
        if (parent[fine.domains] != coarse.domains).any():
            return None
        parents.append(parent)
    return parents


def _settle(levels: list[Level], parents: list[Ints], room: Ints, wanted: int) -> tuple[int, Ints, list[Ints]]:
    """Suppose that the finest level's emptiest domain ends at some height, and raise that while it must get more.

    Returns the sure total, what each member of `room` is sure to get, and the levels' allowances.
    """
    if not levels:
        return int(room.sum()), room, []
    level, parent = levels[0], parents[0]
    domain_room = sum_by(parent, room)
    highest = level.emptiest(domain_room)
    lowest = highest if len(levels) == 1 else level.emptiest(0)
    for height in range(lowest, min(highest, lowest + MOST_STEPS) + 1):
        allowance = level.allowance(height)
        total, sure, coarser = _settle(levels[1:], parents[1:], np.minimum(domain_room, allowance), wanted)
        if total >= wanted or level.emptiest(sure) <= height:
            break
    siblings_room = domain_room[parent] - room
    return total, np.maximum(sure[parent] - siblings_room, 0), [allowance, *coarser]


def _hostile_walk(levels: list[Level], room: Ints, wanted: int) -> Ints:
    """Place one unit at a time, always where it helps the emptiest domains least."""
    placed = np.zeros_like(room)
    added = [np.zeros_like(level.counts) for level in levels]
    for _ in range(min(wanted, MOST_STEPS)):
        allowed, fullness = placed < room, np.zeros_like(room)
        for level, more in zip(levels, added, strict=True):
            allowed &= (more < level.allowance(level.emptiest(more)))[level.domains]
            fullness += np.maximum(level.counts + more, 0)[level.domains]
        if not allowed.any():
            break
        node = np.where(allowed, fullness, -1).argmax()
        placed[node] += 1
        for level, more in zip(levels, added, strict=True):
            more[level.domains[node]] += 1
    return placed


def _worst_order(levels: list[Level], room: Ints, most: int) -> int:
    """Try every order, as far as the budget goes. Nodes that share all their domains are one cell."""
    cells, cell_of_node = np.unique([level.domains for level in levels], axis=1, return_inverse=True)
    cell_room = sum_by(cell_of_node.ravel(), room)
    budget = _MOST_STATES // len(cell_room)
    if budget < len(cell_room):
        return most
    members = [np.equal.outer(ids, np.arange(len(level.counts))) for ids, level in zip(cells, levels, strict=True)]
    states = np.zeros((1, len(cell_room)), dtype=np.int64)
    for placed in range(most):
        allowed = states < cell_room
        for ids, member, level in zip(cells, members, levels, strict=True):
            counts = level.counts + states @ member
            emptiest = counts.min(axis=1, keepdims=True).clip(0, level.ceiling)
            allowed &= (counts < emptiest + level.cap.skew)[:, ids]
        if not allowed.any(axis=1).all():
            return placed
        budget -= len(states)
        if budget < 0:
            break
        state, cell = np.nonzero(allowed)
        states = states[state]
        states[np.arange(len(cell)), cell] += 1
        states = np.unique(states, axis=0)
    return most
