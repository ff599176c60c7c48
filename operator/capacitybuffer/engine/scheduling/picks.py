"""Rows for things that come one by one, as devices and ready-made volumes do.

Each choice of things gets a row. Where two choices overlap, a unit of either may take just what the other needs, so
it is charged to both.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from capacitybuffer.engine.scheduling.nodes import Ints, Mask, NodeTable
from capacitybuffer.engine.scheduling.supply import FOR_ALL_UNITS, Ask, Supply
from capacitybuffer.model.claims import Pick, ResolvedClaims
from capacitybuffer.model.devices import Reach


@dataclass
class Things:
    """Those that suit one choice."""

    name: str
    obstacle: str = ""
    existing: Counter[Reach] = field(default_factory=Counter)
    free: dict[Hashable, Reach] = field(default_factory=dict)

    def add(self, identity: Hashable, reach: Reach, is_free: bool) -> None:
        self.existing[reach] += 1
        if is_free:
            self.free[identity] = reach


def picked_supplies(found: Mapping[Hashable, Things], asks: Sequence[Ask], table: NodeTable) -> Iterator[Supply]:
    """`found` has the things for each choice."""
    existing = {choice: _on_nodes(things.existing, table)[0] for choice, things in found.items()}
    picks = {ask.claims: [pick for pick in ask.claims.picks if pick.choice in found] for ask in asks}

    def most_taken(pick: Pick) -> int:
        return pick.count or int(existing[pick.choice].max(initial=1))

    for choice, things in found.items():
        free, pooled = _on_nodes(Counter(things.free.values()), table)
        overlapping = {other for other in found if not found[other].free.keys().isdisjoint(things.free)} | {choice}
        rivals = {claims: [pick for pick in own if pick.choice in overlapping] for claims, own in picks.items()}
        # Picks that differ only in their count share a row.
        rows: dict[Pick, dict[ResolvedClaims, Pick]] = {}
        for claims, own in rivals.items():
            for pick in own:
                if pick.choice == choice and not pick.fallback:
                    rows.setdefault(Pick(pick.choice) if pick.count and not pick.once else pick, {})[claims] = pick
        for kind, takers in rows.items():
            scale = FOR_ALL_UNITS if kind.once else 1
            needed = {}
            for claims, pick in takers.items():
                others = sum(most_taken(each) for each in rivals[claims] if not each.fallback) - most_taken(pick)
                needed[claims] = others * scale + (1 if kind.once else pick.count or 1)
            also_taken = {claims: sum(map(most_taken, own)) * scale for claims, own in rivals.items() if own}
            capacity, left = _amounts(kind, existing[choice], free)
            yield Supply(
                things.name,
                capacity * scale,
                (capacity - left) * scale,
                needed,
                also_taken,
                pooled=pooled if pooled.any() else None,
                cause=f"nodes share {things.name}, and no more is sure to be free",
                obstacle=things.obstacle,
            )


def _amounts(kind: Pick, existing: Ints, free: Ints) -> tuple[Ints, Ints]:
    """What each node offers to such a pick, in all and now."""
    if kind.count is None:
        return existing.clip(max=1), existing.clip(max=1) * (free == existing)
    if kind.once:
        return (existing - kind.count + 1).clip(min=0), (free - kind.count + 1).clip(min=0)
    return existing, free


def _on_nodes(by_reach: Counter[Reach], table: NodeTable) -> tuple[Ints, Mask]:
    """How many each node can use, and the nodes that can use one that another can too."""
    counts, pooled = np.zeros(len(table), dtype=np.int64), np.zeros(len(table), dtype=bool)
    for reach, count in by_reach.items():
        nodes = table.within(reach)
        counts[nodes] += count
        pooled[nodes] |= len(nodes) > 1
    return counts, pooled
