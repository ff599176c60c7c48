"""One placement of all buffers' units: the full pass that makes it, and the repair that keeps it true."""

import contextlib
import functools
import heapq
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Set

import msgspec
import numpy as np

from capacitybuffer.engine import work
from capacitybuffer.engine.allocation.capacity import Capacity
from capacitybuffer.engine.allocation.changes import Changes
from capacitybuffer.engine.allocation.counted import Counted
from capacitybuffer.engine.allocation.dependents import Dependents
from capacitybuffer.engine.allocation.held import fit_to_hold, place_held, placeholders_of
from capacitybuffer.engine.allocation.placements import Placements
from capacitybuffer.engine.allocation.precedence import Precedence
from capacitybuffer.engine.allocation.request import Request, Room, Routed
from capacitybuffer.engine.allocation.sandbox_failures import with_sandbox_failures
from capacitybuffer.engine.allocation.subsets import Subsets, first_part_on_nodes
from capacitybuffer.engine.fit.fit import Fit, no_fit
from capacitybuffer.engine.fit.neighbours import Placement
from capacitybuffer.engine.placeholders.unchanged import leave_unchanged
from capacitybuffer.engine.snapshot.match import Match
from capacitybuffer.engine.snapshot.needs import Needs
from capacitybuffer.engine.snapshot.renumbering import Renumbering
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.model.buffer import FIRST, Order
from capacitybuffer.model.names import Key
from capacitybuffer.model.pod_spec.constraints import Peer
from capacitybuffer.model.reasons import Reason
from capacitybuffer.model.text import join_sentences

log = logging.getLogger(__name__)


class Allocation:
    """Where every buffer's units are, and the answer that each buffer gets from that."""

    def __init__(self, view: RoomView, requests: Mapping[Key, Request], not_applied: Set[Key]) -> None:
        """`not_applied` names the buffers that exist only in files. Their placeholders are still to be made."""
        self.capacity, self.placements = Capacity(view), Placements(view.nodes)
        self.changes = Changes()
        """What has happened since `capacity` was read."""
        self.rooms: dict[Key, Room] = {}
        self._requests, self._not_applied = dict(requests), not_applied
        self._precedence, self._subsets = Precedence(requests.values(), view), Subsets()
        self._dependents = Dependents()
        self._queue: list[Order] = []
        """The buffers that are to be placed again, as a heap."""
        self._queued: set[Order] = set()
        self._has_placed_all = False

    # The full pass

    def place_all(self) -> Iterator[None]:
        """Places every request, and pauses after each.

        First each takes unclaimed room, beginning with those that have least choice, so that a buffer that could go
        anywhere leaves the only nodes of another alone. Then those that are short take from later ones, in turn.
        """
        ranked, choice_in = [], functools.cache(self._choice_in)
        for request in self._requests.values():
            table, unit = self.capacity.table, request.unit
            choice = -1 if self._is_held(request) else choice_in(table.match(unit), table.needs(unit))
            ranked.append((choice, request.order))
            yield None
        for _, order in sorted(ranked):
            self._try_to_place(self._requests[order.key], unclaimed_only=True)
            yield None
        for request in self._drain_queue():
            self._try_to_place(request)
            yield None
        self._has_placed_all = True

    def _choice_in(self, match: Match, needs: Needs) -> int:
        """How many units with these needs the matching nodes have the resources for."""
        return int(needs.room_in(self.capacity.free[needs.rows].take(match.usable, axis=1)).min(axis=0).sum())

    # The repair

    @property
    def needs_repair(self) -> bool:
        return bool(self._queued or self.changes.are_unread)

    @property
    def on_changed_nodes(self) -> set[Order]:
        """The buffers with units on the nodes that have changed since the last repair."""
        return {order.of_whole_buffer for name in self.changes.nodes for order in self.placements.on_node(name)}

    def repair(self, freeze: Callable[[], RoomView]) -> Iterator[Key | None]:
        """Places again the buffers that the changes concern. Yields after each: its key if its answer is new."""
        self.catch_up(freeze)
        yield from map(self._place_again, self._drain_queue())

    def repair_nodes(self, freeze: Callable[[], RoomView]) -> Iterator[Key | None]:
        """Does ahead of its turn the part of a repair that concerns the units on changed nodes."""
        orders = self.on_changed_nodes
        self.catch_up(freeze)
        yield from map(self._place_again, filter(None, map(self._dequeue, sorted(orders))))

    def catch_up(self, freeze: Callable[[], RoomView]) -> None:
        """Queues the buffers that the changes concern, and moves to the present view if there are any."""
        changes = self.changes
        room_may_be_taken = self._queue_those_near_pods(changes)
        self._enqueue(self._dependents.of_placeholders(changes.lost_placeholders))
        if not (room_may_be_taken or changes.edits or changes.others or self._queued):
            return
        self._enqueue(self.on_changed_nodes)
        self.changes = Changes()
        if changes.in_cluster or any(request and request.ask for request in changes.edits.values()):
            self._move_to(freeze(), changes.nodes)
        for key, request in changes.edits.items():
            self._replace_request(key, request)

    def place_edit(self, key: Key) -> Room | None:
        """Places a new or edited request out of turn, unless that takes long. The repair then does it."""
        request, meter = self._requests[key], work.Meter(work.MOST_STEPS // work.SHARE_OUT_OF_TURN)
        room = self._place(request, meter)
        if meter.was_cut:
            del self.rooms[key]
            return None
        self._queued.discard(request.order)
        return room

    def room_by_node(self, request: Request) -> Fit:
        """The request's room node by node, as the earlier buffers leave it."""
        with work.Meter(work.MOST_STEPS), contextlib.suppress(work.OutOfSteps):
            if request.routing:
                request = first_part_on_nodes(request, request.routing)
            if request.placeholder:
                return fit_to_hold(request, self.capacity, self.placements)
            return Counted(request, self.capacity, self.placements).fit_after_earlier_buffers()
        return no_fit(request.unit, self.capacity.table)

    def _queue_those_near_pods(self, changes: Changes) -> bool:
        """Queues the buffers whose rules are about the changed Pods. Returns whether any came to a node with units.

        Whether such a Pod takes those units' room shows only in a new view.
        """
        pods, arrivals, changed = changes.read_pods()
        labels = self.capacity.view.namespace_labels
        met = [(each, self.placements[order]) for each in arrivals for order in self.placements.on_node(each.node)]
        self._enqueue(
            units.order for arrival, units in met if arrival.has_claims or units.clashes_with_pod(arrival.pod, labels)
        )
        self._enqueue(self._dependents.of_room_on(changed, self.capacity.table))
        for pod in pods:
            self._enqueue(self._dependents_of(pod))
        return bool(met)

    def _move_to(self, view: RoomView, changed_nodes: set[str]) -> None:
        old, left = self.capacity, self.capacity.free - self.placements.taken
        self.capacity = Capacity(view, old)
        self._enqueue(self._precedence.move_to(view))
        if view.nodes is not old.table:
            renumbering = Renumbering(old.table, view.nodes)
            left = renumbering.carried_over(left)
            self.placements.move(renumbering)
            self._enqueue(self._dependents.on_pooled_supplies)
            self._enqueue(self._dependents.of_nodes(changed_nodes, renumbering))
        # A node that was overdrawn already, as by a nominated Pod, matters only if it has become more so.
        overdrawn = self.capacity.free - self.placements.taken < np.minimum(left, 0)
        self._enqueue(self.placements.relying_on(overdrawn, self.capacity.free))

    def _replace_request(self, key: Key, request: Request | None) -> None:
        old = self._requests.pop(key, None)
        self.rooms.pop(key, None)
        if old:
            self._withdraw(old.order)
            self._enqueue(self._dependents_of(old.unit.peer), after=old.order)
        if request:
            self._requests[key] = request
            self._enqueue([request.order])

    def _place_again(self, request: Request) -> Key | None:
        """Places a buffer between full passes, and returns its key if its answer is new."""
        earlier, room = self.rooms.get(request.key), self._try_to_place(request)
        if earlier and room and _answer_stands(earlier, room):
            room = self.rooms[request.key] = msgspec.structs.replace(earlier, step=room.step)
        return request.key if room != earlier else None

    # Placing one buffer

    def _try_to_place(self, request: Request, unclaimed_only: bool = False) -> Room | None:
        try:
            return self._place(request, work.Meter(work.MOST_STEPS), unclaimed_only)
        except Exception:  # One buffer must not stop the others.
            log.exception("Cannot count the room for %s/%s", *request.key)
            self._withdraw(request.order)
            self.rooms.pop(request.key, None)
            return None

    def _place(self, request: Request, meter: work.Meter, unclaimed_only: bool = False) -> Room | None:
        """Replaces the buffer's placement and answer. Returns None if it is queued to be placed in its turn."""
        before = self._withdraw(request.order)
        if self._has_placed_all and self.changes.in_cluster:
            self.capacity.forget_neighbours()
        try:
            with meter:
                counted = self._count(request, unclaimed_only)
        except work.OutOfSteps:
            meter.was_cut = True
            self._withdraw(request.order)
            counted = self._not_counted(request), no_fit(request.unit, self.capacity.table)
        now = self.placements.of_buffer(request.order)
        if request.routing or [each.layout for each in before] != [each.layout for each in now]:
            self._enqueue(self._dependents_of(request.unit.peer), after=request.order)
            if not unclaimed_only or request.placeholder or request.routing:
                self._enqueue_displaced(now)
        if counted is None:
            self._enqueue([request.order])
            return None
        self._dependents.add(request, counted[1], self.capacity.table)
        if request.order in self._dependents.on_pooled_supplies:
            self._enqueue(self._dependents.on_pooled_supplies, after=request.order)
        room = with_sandbox_failures(counted[0], request.unit, self.capacity.view)
        room = self.rooms[request.key] = _with_caveat(room, meter)
        return room

    def _count(self, request: Request, unclaimed_only: bool = False) -> tuple[Room, Fit] | None:
        capacity = self.capacity
        work.spend(capacity.table.match(request.unit).steps * (2 if capacity.pools.layout.names else 1))
        if request.routing:
            neighbours = capacity.neighbours(self.placements.peers, request.order)
            return self._subsets.count(request, request.routing, neighbours, self._count_part, self._room_to_hold)
        if self._is_held(request):
            earlier = self.rooms.get(request.key) if self._has_placed_all else None
            return place_held(request, capacity, self.placements, self._precedence, earlier.step if earlier else None)
        counted = Counted(request, capacity, self.placements)
        return counted.place_in_unclaimed_room() if unclaimed_only else counted.place()

    def _is_held(self, request: Request) -> bool:
        """Whether its count comes from its placeholders. One that is not applied gets the room that they would take."""
        if request.placeholder is None:
            return False
        return request.key not in self._not_applied or bool(placeholders_of(request, self.capacity).groups)

    def _count_part(self, part: Request) -> tuple[Room, Fit]:
        self.placements.remove(part.order)
        if part.placeholder:
            self._precedence.withdraw(part.order.of_whole_buffer)
        counted = self._count(part)
        assert counted is not None
        return counted

    def _room_to_hold(self, part: Request) -> int:
        return fit_to_hold(part, self.capacity, self.placements).count

    def _not_counted(self, request: Request) -> Room:
        """The answer for a buffer whose rules take too many steps: no room, and its placeholders stay as they are."""
        step = None
        if request.placeholder:
            step = leave_unchanged(request.placeholder, placeholders_of(request, self.capacity), request.replicas)
        shortage = (Reason.WAITING_FOR_CAPACITY, work.NOT_COUNTED) if request.replicas else None
        routed = Routed(0, all_need_nodes=False) if request.routing else None
        return Room(0, None, shortage, step, self.capacity.pools.unstated_requests(request.unit), routed)

    def _withdraw(self, order: Order) -> list[Placement]:
        placements = self.placements.of_buffer(order)
        for placement in placements:
            self.placements.remove(placement.order)
        self._precedence.withdraw(order)
        self._subsets.withdraw(order)
        self._dependents.remove(order)
        return placements

    def _enqueue_displaced(self, placements: list[Placement]) -> None:
        """Queues the later buffers whose room these placements have taken, or whose units clash with theirs."""
        labels, free, taken = self.capacity.view.namespace_labels, self.capacity.free, self.placements.taken
        for placement in placements:
            nodes, order = placement.nodes, placement.order.of_whole_buffer
            later = [self.placements[each] for each in self.placements.on_nodes(nodes) if each > order]
            if later:
                overdrawn = np.zeros(free.shape, dtype=bool)
                overdrawn[:, nodes] = (free[:, nodes] < taken[:, nodes]) & (placement.amounts > 0)
                self._enqueue(self.placements.relying_on(overdrawn, free), after=order)
                self._enqueue((each.order for each in later if placement.clashes_with(each, labels)), after=order)

    def _dependents_of(self, pod: Peer) -> Iterable[Order]:
        try:
            with work.Meter(work.MOST_STEPS // work.SHARE_OUT_OF_TURN):
                return self._dependents.of_pod(pod, self.placements.peers, self.capacity.view.namespace_labels)
        except work.OutOfSteps:
            return [request.order for request in self._requests.values()]

    def _enqueue(self, orders: Iterable[Order], after: Order = FIRST) -> None:
        for part in orders:
            order = part.of_whole_buffer
            if order > after and order not in self._queued:
                self._queued.add(order)
                heapq.heappush(self._queue, order)

    def _drain_queue(self) -> Iterator[Request]:
        """The queued requests in serving order. Placing one queues only later ones, so this ends."""
        while self._queue:
            if request := self._dequeue(heapq.heappop(self._queue)):
                yield request

    def _dequeue(self, order: Order) -> Request | None:
        """Takes a buffer off the queue, and returns its request if that still waits to be placed."""
        request, is_queued = self._requests.get(order.key), order in self._queued
        self._queued.discard(order)
        return request if is_queued and request and request.order == order else None


def _answer_stands(earlier: Room, repaired: Room) -> bool:
    """Whether a buffer keeps its count and its words until the next full pass, as it does unless it has lost room.

    That pass might place the units otherwise and take a rise back. And a preempted placeholder that has free room to go
    to is mostly there by then.
    """
    starting = max(repaired.ready, repaired.would_start)
    return starting >= earlier.ready and starting + repaired.overflow >= earlier.ready + earlier.overflow


def _with_caveat(room: Room, meter: work.Meter) -> Room:
    """Adds to the cause of a shortage that the count is only a lower bound, if some work was left undone."""
    if not (meter.was_cut and room.shortage) or work.AT_LEAST in room.shortage[1]:
        return room
    reason, cause = room.shortage
    return msgspec.structs.replace(room, shortage=(reason, join_sentences(cause, work.CUT_SHORT)))
