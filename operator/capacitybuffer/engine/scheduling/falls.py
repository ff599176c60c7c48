"""Falls in ready units that are certain before the next recount, which on a large cluster is seconds away.

When nodes that a buffer could not spare lose room, it is counted behind its few older rivals, and a lower count stands
at once. Where they are many it is counted alone, which is the most that it can get, and the recount does the rest.
"""

import logging
from collections.abc import Callable, Iterable
from functools import cached_property

import msgspec
import numpy as np

from capacitybuffer.engine.holding.stock import Stock
from capacitybuffer.engine.scheduling.allocator import Allocator, Claim, Room
from capacitybuffer.engine.scheduling.view import RoomView

log = logging.getLogger(__name__)


class SpotCheck:
    """Counts on the cluster as it is when it is first asked."""

    def __init__(self, freeze: Callable[[], RoomView]) -> None:
        self._freeze = freeze

    def fall_from(self, claim: Claim, room: Room, rivals: Iterable[Claim]) -> Room | None:
        """None if it may have as much as that, or if the count would take long."""
        try:
            if claim.placeholder and self._placeholders_in_reach(claim) >= room.ready:
                return None  # This quick look spares most counts.
            counted = self._count_behind(rivals, claim)
        except Exception:  # One buffer must not stop the others.
            log.exception("Cannot look for lost room of %s/%s", *claim.key)
            return None
        return counted if counted and counted.ready < room.ready else None

    def _count_behind(self, rivals: Iterable[Claim], claim: Claim) -> Room | None:
        older = [each for each in rivals if each.order < claim.order and not each.needs_a_recount]
        try:
            for each in older:
                self._allocator.count_if_quick(each)
            counted = self._allocator.count_if_quick(claim)
        finally:
            for each in (*older, claim):
                self._allocator.withdraw(each.order)
        return counted[0] if counted else None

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


def no_more_than(fall: Room, room: Room) -> Room:
    """Its placeholders' next step stays, since that must heed the other buffers."""
    return msgspec.structs.replace(fall, holding=room.holding) if fall.ready < room.ready else room
