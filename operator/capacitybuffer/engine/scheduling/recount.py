"""Shares out the room oldest first, and counts again only the buffers that a change since the last time can reach.

Every other buffer keeps its answer, and its units are booked as they were. So the allocator is at each step just as it
would be after counting all of them.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from capacitybuffer.engine.scheduling.allocator import Allocator, Booking, Claim, Room
from capacitybuffer.engine.scheduling.disturbance import Disturbance
from capacitybuffer.engine.scheduling.reliance import ON_NOTHING, Reliance, reliance_of
from capacitybuffer.engine.scheduling.view import RoomView
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.unit import Unit


@dataclass(frozen=True, eq=False, slots=True)
class _Count:
    claim: Claim
    room: Room | None
    """None if the count failed."""
    bookings: Sequence[Booking]
    consulted: Sequence[Unit] | None
    reliance: Reliance


class Recount:
    def __init__(self, view: RoomView, claims: Collection[Claim], last: "Recount | None" = None) -> None:
        """`last` must have been finished."""
        self.allocator = Allocator(view, claims)
        self._counts: dict[Order, _Count] = {}
        self._disturbance = Disturbance.between(last.allocator, self.allocator) if last else None
        self._earlier = last._counts if last and self._disturbance else {}
        self._earlier_stocks = last.allocator.view.placeholders if last else {}
        self._some_give_way = self.allocator.some_give_way or bool(last and last.allocator.some_give_way)
        self._gone = sorted(self._earlier.keys() - {claim.order for claim in claims}, reverse=True)

    def room_for(self, claim: Claim) -> Room:
        """To be called for each of the claims, oldest first."""
        while self._disturbance and self._gone and self._gone[-1] < claim.order:
            self._disturbance.add(self._earlier[self._gone.pop()].bookings)
        earlier = self._earlier.get(claim.order)
        if earlier and earlier.room and self._still_holds(earlier, claim):
            self.allocator.book_again(earlier.bookings)
            self._counts[claim.order] = earlier
            return earlier.room
        room, reliance = None, ON_NOTHING
        try:
            room, fit = self.allocator.count(claim)
            reliance = reliance_of(claim, room, fit, self.allocator.view)
            return room
        finally:
            bookings = self.allocator.bookings_of(claim.order)
            count = _Count(claim, room, bookings, self.allocator.consulted, reliance)
            self._counts[claim.order] = count
            before = earlier.bookings if earlier else ()
            if self._disturbance and not _alike(before, count.bookings):
                self._disturbance.add((*before, *count.bookings))

    def finish(self) -> None:
        """Lets go of the last recount."""
        self._disturbance, self._earlier, self._earlier_stocks = None, {}, {}

    def reliance(self, claim: Claim) -> Reliance:
        return self._counts[claim.order].reliance

    def _still_holds(self, count: _Count, claim: Claim) -> bool:
        if self._disturbance is None or count.consulted is None or count.claim != claim:
            return False
        if claim.placeholder:
            stocks, buffer_id = self.allocator.view.placeholders, claim.placeholder.buffer_id
            if self._some_give_way or stocks.get(buffer_id) is not self._earlier_stocks.get(buffer_id):
                return False
        return not self._disturbance.reaches(count.consulted, holds_room=claim.placeholder is not None)


def _alike(these: Sequence[Booking], those: Sequence[Booking]) -> bool:
    return len(these) == len(those) and all(one.is_like(other) for one, other in zip(these, those, strict=True))
