"""The least room that older buffers can leave, however the scheduler scatters their units.

This is a packing problem, so it is solved only for small contests. In larger ones the ledger's own placement
stands, less a margin for the scheduler's random choice among equally good nodes.
"""

import math
from dataclasses import dataclass

import numpy as np

from capacitybuffer.engine.scheduling.fit import Fit
from capacitybuffer.engine.scheduling.neighbours import Share
from capacitybuffer.engine.scheduling.nodes import UNLIMITED, Ints

MOST_NODES = 32
MOST_RIVALS = 16
MOST_STATES = 256


@dataclass
class _Rival:
    """Buffers whose units are interchangeable."""

    vector: Ints
    choices: frozenset[int]
    one_per_node: bool
    units: int = 0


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


def least_room(fit: Fit, free: Ints, shares: list[Share]) -> int | None:
    """None if the contest is too large. `free` is what is left with `shares` where the ledger put them."""
    rivals = _merged(shares)
    shape = tuple(rival.units + 1 for rival in rivals)
    if int(fit.room.sum()) - _most_damage(fit, rivals) >= fit.count:
        return fit.count
    if math.prod(shape) > MOST_STATES:
        return None
    free = free.copy()
    for share in shares:
        free[:, share.nodes] += share.amounts

    # A state says how many units of each rival are placed. `before[mix, state]` is the state without that mix.
    mixes = np.indices(shape).reshape(len(shape), -1)
    rest = mixes[:, None, :] - mixes[:, :, None]
    before = np.where((rest >= 0).all(axis=0), np.ravel_multi_index(tuple(rest), shape, mode="clip"), -1)
    taken = np.hstack([rival.vector for rival in rivals]) @ mixes
    least = np.full(mixes.shape[1] + 1, UNLIMITED)
    least[0] = 0
    mine = set(fit.match.usable[fit.open].tolist())
    for node in mine.union(*(rival.choices for rival in rivals)):
        left = free[:, [node]] - taken
        most = [[(node in rival.choices) * (1 if rival.one_per_node else rival.units)] for rival in rivals]
        possible = ((left >= 0) | (taken == 0)).all(axis=0) & (mixes <= most).all(axis=0)
        room = fit.needs.room_by_resource(left[:, possible]).min(axis=0) * (node in mine)
        if fit.topology.one_per_node:
            room = np.minimum(room, 1)
        least[:-1] = (least[before[possible]] + room[:, None]).min(axis=0)
    return min(fit.count, int(least[-2]))


def _merged(shares: list[Share]) -> list[_Rival]:
    rivals: dict[object, _Rival] = {}
    for share in shares:
        assert share.choices is not None
        choices = frozenset(share.choices.tolist())
        key = share if share.one_per_node else (share.needs, choices)
        rivals.setdefault(key, _Rival(share.needs.vector, choices, share.one_per_node)).units += int(share.units.sum())
    return list(rivals.values())


def _most_damage(fit: Fit, rivals: list[_Rival]) -> int:
    """One rival unit costs us at most as many units as it is times larger than ours, rounded up."""
    return sum(rival.units * int((-(-rival.vector[fit.needs.rows] // fit.needs.amounts)).max()) for rival in rivals)
