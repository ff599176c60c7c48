"""Falls in ready units that are certain before the next recount, which on a large cluster is seconds away.

No buffer gets more than it would with the cluster to itself. So when nodes that it could not spare lose room, it is
counted alone, and a lower count stands at once. What older buffers then take from it is left to the recount.
"""

from collections.abc import Callable
from functools import cached_property

import msgspec
import numpy as np

from capacitybuffer.engine.holding.stock import Stock
from capacitybuffer.engine.scheduling.allocator import Allocator, Claim, Room
from capacitybuffer.engine.scheduling.view import RoomView


class Alone:
    """Counts on the cluster as it is when it is first asked."""

    def __init__(self, freeze: Callable[[], RoomView]) -> None:
        self._freeze = freeze

    def fall_from(self, claim: Claim, room: Room) -> Room | None:
        """None if it may have as much as that, or if the count would take long."""
        if claim.placeholder and self._placeholders_in_reach(claim) >= room.ready:
            return None  # This quick look spares most counts.
        counted = self._allocator.count_if_quick(claim)
        self._allocator.withdraw(claim.order)
        return counted[0] if counted and counted[0].ready < room.ready else None

    def _placeholders_in_reach(self, claim: Claim) -> int:
        assert claim.placeholder is not None
        stock, table = self._view.placeholders.get(claim.placeholder.buffer_id, Stock()), self._view.nodes
        nodes = [table.index.get(each.pod.node, -1) for each in stock.bound]
        return int(np.isin(nodes, table.match(claim.unit).usable).sum())

    @cached_property
    def _view(self) -> RoomView:
        return self._freeze()

    @cached_property
    def _allocator(self) -> Allocator:
        return Allocator(self._view)


def no_more_than(alone: Room, room: Room) -> Room:
    """Its placeholders' next step stays, since that must heed the other buffers."""
    return msgspec.structs.replace(alone, holding=room.holding) if alone.ready < room.ready else room
