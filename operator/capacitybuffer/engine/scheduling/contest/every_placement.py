"""The exact worst case under any rules: place the older buffers' Pods in every way, and ask the filters each time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from capacitybuffer.engine.scheduling.contest.contenders import Contender
from capacitybuffer.engine.scheduling.fit import Fit, fit_units, groups_of
from capacitybuffer.engine.scheduling.levels import Level, every_order
from capacitybuffer.engine.scheduling.neighbours import Allocation, Neighbours
from capacitybuffer.engine.scheduling.nodes import Ints

MOST_PLACEMENTS = 2000
_MOST_STATES = 10 * MOST_PLACEMENTS


class _TooMany(Exception):
    pass


def worst_placement(fit: Fit, free: Ints, neighbours: Neighbours, older: list[Contender], at_least: int) -> int | None:
    """None if there are too many placements. `at_least` is known to hold, so finding it ends the search."""
    try:
        # Each one's choices by itself show most large contests for what they are, before any is tried.
        estimate = 1
        for contender in older:
            estimate *= len(_placements(contender, free, neighbours)[1])
            if estimate > MOST_PLACEMENTS:
                return None
        worst = fit.count
        for tried, left in enumerate(_all_placed(older, free, neighbours)):
            worst = min(worst, fit_units(fit.unit, worst, left, neighbours).count)
            if worst <= at_least:
                break
            if tried >= MOST_PLACEMENTS:
                raise _TooMany
    except _TooMany:
        return None
    return worst


def _all_placed(older: list[Contender], free: Ints, neighbours: Neighbours) -> Iterator[Ints]:
    """Yields what is left free. Until the next, `neighbours` has those Pods too."""
    if not older:
        yield free
        return
    contender = older[0]
    nodes, placements = _placements(contender, free, neighbours)
    for units in placements:
        allocation = Allocation(contender.order, contender.unit.peer, contender.needs, nodes, units)
        left = free.copy()
        left[:, nodes] -= allocation.amounts
        with _among(neighbours, allocation):
            yield from _all_placed(older[1:], left, neighbours)


@contextmanager
def _among(neighbours: Neighbours, allocation: Allocation) -> Iterator[None]:
    neighbours.allocations.add(allocation.peer, allocation, 1)
    try:
        yield
    finally:
        neighbours.allocations.add(allocation.peer, allocation, -1)


def _placements(contender: Contender, free: Ints, neighbours: Neighbours) -> tuple[Ints, Ints]:
    """Its nodes, and a row for each way to end: with what it was promised, with all it wants, or stuck."""
    fit = fit_units(contender.unit, 0, free, replace(neighbours, before=contender.order))
    nodes = fit.match.usable[fit.room > 0]
    endings = [] if len(nodes) else [np.zeros((1, 0), dtype=np.int64)]
    for group in groups_of(neighbours.table, fit.topology, fit.match.usable, fit.room):
        its_nodes = fit.match.usable[group]
        levels = [Level.of(cap, its_nodes) for cap in fit.topology.caps]
        seen = 0
        for placed, (states, stuck) in enumerate(every_order(levels, fit.room[group])):
            ends = states if placed in (contender.least, contender.most) else states[stuck]
            ending = np.zeros((len(ends), len(nodes)), dtype=np.int64)
            ending[:, np.searchsorted(nodes, its_nodes)] = ends
            endings.append(ending)
            seen += len(states)
            if seen > _MOST_STATES or len(states) > 2 * MOST_PLACEMENTS:
                raise _TooMany
            if placed == contender.most:
                break
    placements = np.unique(np.concatenate(endings), axis=0) if len(nodes) else endings[0]
    # A domain that cannot take the first Pod is not chosen while another can.
    if contender.least and placements.any():
        placements = placements[placements.any(axis=1)]
    return nodes, placements
