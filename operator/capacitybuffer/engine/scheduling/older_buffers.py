"""The least room that older buffers can leave, however the scheduler scatters their units.

This is a packing problem, so it is solved only for small contests. In larger ones the allocator's own placement
stands, less a margin for the scheduler's random choice among equally good nodes.
"""

import math
from dataclasses import dataclass

import numpy as np

from capacitybuffer.engine.scheduling.fit import Fit
from capacitybuffer.engine.scheduling.neighbours import Allocation
from capacitybuffer.engine.scheduling.nodes import UNLIMITED, Ints

MOST_NODES = 32
MOST_OLDER_BUFFERS = 16
MOST_STATES = 256


@dataclass
class _OlderUnits:
    """Of one or more older buffers, if their units are interchangeable."""

    vector: Ints
    choices: frozenset[int]
    one_per_node: bool
    units: int = 0

    def most_on(self, node: int) -> int:
        if node not in self.choices:
            return 0
        return 1 if self.one_per_node else self.units


def room_less_margin(fit: Fit, scattered: Ints) -> int:
    """`scattered` is what older buffers took where they had a choice. Its errors add up as independent ones do."""
    total = int(fit.room.sum())
    if total - _margin(len(fit.room)) >= fit.count:
        return fit.count
    binding = fit.room_by_resource.argmin(axis=0)
    # Whole multiples of our unit cost us the same wherever they land.
    remainders = scattered[fit.needs.rows[binding], fit.match.usable] % fit.needs.amounts[binding, 0]
    return max(0, min(fit.count, total - _margin(np.count_nonzero(remainders[fit.open]))))


def _margin(uncertain_nodes: int | np.intp) -> int:
    return math.ceil(math.sqrt(uncertain_nodes))


def least_room(fit: Fit, free: Ints, allocations: list[Allocation]) -> int | None:
    """None if the contest is too large. `free` is what is left with `allocations` where the allocator put them."""
    older = _merged(allocations)
    shape = tuple(kind.units + 1 for kind in older)
    if int(fit.room.sum()) - _most_damage(fit, older) >= fit.count:
        return fit.count
    if math.prod(shape) > MOST_STATES:
        return None
    free = free.copy()
    for allocation in allocations:
        free[:, allocation.nodes] += allocation.amounts

    # A state says how many units of each kind are placed. `before[mix, state]` is the state without that mix.
    mixes = np.indices(shape).reshape(len(shape), -1)
    rest = mixes[:, None, :] - mixes[:, :, None]
    before = np.where((rest >= 0).all(axis=0), np.ravel_multi_index(tuple(rest), shape, mode="clip"), -1)
    taken = np.hstack([kind.vector for kind in older]) @ mixes
    # For each state, the least room that it leaves us on the nodes gone over so far. The last entry is "no such state".
    least = np.full(mixes.shape[1] + 1, UNLIMITED)
    least[0] = 0
    mine = set(fit.match.usable[fit.open].tolist())
    for node in mine.union(*(kind.choices for kind in older)):
        left = free[:, [node]] - taken
        has_room = ((left >= 0) | (taken == 0)).all(axis=0)
        allowed = (mixes <= [[kind.most_on(node)] for kind in older]).all(axis=0)
        possible = has_room & allowed
        room = fit.needs.room_by_resource(left[:, possible]).min(axis=0) * (node in mine)
        if fit.topology.one_per_node:
            room = np.minimum(room, 1)
        least[:-1] = (least[before[possible]] + room[:, None]).min(axis=0)
    return min(fit.count, int(least[-2]))


def _merged(allocations: list[Allocation]) -> list[_OlderUnits]:
    older: dict[object, _OlderUnits] = {}
    for allocation in allocations:
        assert allocation.choices is not None
        choices = frozenset(allocation.choices.tolist())
        key = allocation if allocation.one_per_node else (allocation.needs, choices)
        older.setdefault(key, _OlderUnits(allocation.needs.vector, choices, allocation.one_per_node)).units += int(
            allocation.units.sum()
        )
    return list(older.values())


def _most_damage(fit: Fit, older: list[_OlderUnits]) -> int:
    """One older unit costs us at most as many units as it is times larger than ours, rounded up."""
    damage = 0
    for kind in older:
        times_larger = -(-kind.vector[fit.needs.rows] // fit.needs.amounts)
        damage += kind.units * int(times_larger.max())
    return damage
