"""Finds the room of a buffer that has placeholders: what those hold, and what to do about the missing ones."""

import math

import numpy as np

from capacitybuffer.engine import work
from capacitybuffer.engine.allocation.capacity import Capacity
from capacitybuffer.engine.allocation.placements import Placements
from capacitybuffer.engine.allocation.precedence import Precedence
from capacitybuffer.engine.allocation.request import Request, Room
from capacitybuffer.engine.fit.fit import Fit, fit_units
from capacitybuffer.engine.fit.neighbours import Placement
from capacitybuffer.engine.fit.place import place_units
from capacitybuffer.engine.placeholders.context import Context, FreeResources
from capacitybuffer.engine.placeholders.next_step import PlaceholderStep, next_step
from capacitybuffer.engine.placeholders.refused_images import without_refused_images
from capacitybuffer.engine.placeholders.review import Review, review_placeholders, sure_count
from capacitybuffer.engine.placeholders.unchanged import leave_unchanged
from capacitybuffer.engine.scale_up.shortage import judge_density, judge_shortage
from capacitybuffer.engine.snapshot.arrays import Ints, sum_by
from capacitybuffer.engine.snapshot.placeholder_set import PlaceholderSet
from capacitybuffer.engine.snapshot.usage import usage_of
from capacitybuffer.model.reasons import Finding, Reason

_NOT_SCHEDULED_YET = Reason.WAITING_FOR_CAPACITY, "the nodes have room for the rest, which are not scheduled yet"
_NOT_STARTED_YET = Reason.WAITING_FOR_CAPACITY, "the other placeholders are on their nodes and still starting"
_OUT_OF_REACH = (
    Reason.WAITING_FOR_CAPACITY,
    "the rest have placeholders, but real Pods are not sure to take their place",
)


def place_held(
    request: Request, capacity: Capacity, placements: Placements, precedence: Precedence, step: PlaceholderStep | None
) -> tuple[Room, Fit]:
    """Places the request's units where its placeholders are, and where the missing ones are to go.

    A repair gives the last `step`, which stands unless a real Pod waits for a placeholder to leave. Most changes are
    undone within a moment, as when a Pod is replaced, and every move of a placeholder costs the cluster a dozen writes.
    """
    owned, order = placeholders_of(request, capacity), request.order.of_whole_buffer
    context = _context(request, owned, capacity, placements)
    replicas = min(request.replicas, context.topology.total.units)
    review = review_placeholders(context, owned, replicas, precedence.reserved_against(order))
    precedence.reserve(order, context, owned, review)

    ready, unheld = _count_ready(request, context, review, capacity, placements)
    if context.topology.total.is_guess:
        step = leave_unchanged(context.placeholder, owned, request.replicas)
    elif step is None or any(capacity.kubelet_needs_room(each.pod.node) for each in owned.bound):
        step = next_step(context, owned, review, replicas)

    with_its_own = context.resources.free + context.usage(owned.bound)
    topology = None if context.meets_expected_pods else context.topology
    fit = fit_units(request.unit, request.replicas, with_its_own, context.tenants, topology)
    shortage, would_start = None, 0
    if ready < request.replicas:
        shortage = _why_unused(fit, review) or _why_no_room(
            fit, context, with_its_own, placements.held_before(request.order)
        )
        if _holds_all_it_needs(context):
            unclaimed = with_its_own - placements.taken_before(request.order)
            would_start = fit_units(request.unit, fit.count, unclaimed, context.tenants, fit.topology).count
    units = review.kept + unheld
    nodes = np.flatnonzero(units)
    placements.add(Placement(request.order, request.unit, context.needs, nodes, units[nodes], review.kept[nodes]))
    density = judge_density(fit, capacity.table, capacity.pools)
    return Room(ready, density, shortage, step, would_start=would_start), fit


def _holds_all_it_needs(context: Context) -> bool:
    """Whether a real Pod needs nothing but a placeholder's place: it can preempt, and has no volumes or devices."""
    return context.placeholder.gives_way and not context.unit.resolved


def _count_ready(
    request: Request, context: Context, review: Review, capacity: Capacity, placements: Placements
) -> tuple[int, Ints]:
    """Returns how many units are ready, and for each node the units that take free room there."""
    ready, unheld = sure_count(context, review.started), review.missing.on_nodes.copy()
    if _holds_all_it_needs(context):
        return ready, unheld
    free = capacity.free - placements.taken_before(request.order)
    if request.unit.resolved:
        # Placeholders hold no volumes or devices, so earlier buffers without placeholders may have been given those.
        ready = min(ready, int(np.minimum(review.started, context.supplied_room(free)).sum()))
    if not context.placeholder.gives_way:
        # Real Pods cannot preempt these placeholders, and need room beside them.
        beside = fit_units(request.unit, ready, free, context.everyone)
        ready = beside.count
        unheld[beside.match.usable] += beside.placed
    elif context.topology.ties:
        ready, in_free_room = _follow_ties(context, review.started, free, ready)
        unheld = np.maximum(unheld, in_free_room)
    return ready, unheld


def _why_unused(fit: Fit, review: Review) -> Finding | None:
    """Says why a buffer is short although it has all its placeholders, or the room for them. None if it has neither."""
    kept_out_by_volumes = bool(fit.topology.bounds) and fit.count < fit.wanted
    if review.counted.sum() == fit.wanted and not kept_out_by_volumes:
        return _OUT_OF_REACH if review.started.sum() == fit.wanted else _NOT_STARTED_YET
    return _NOT_SCHEDULED_YET if fit.count == fit.wanted else None


def _why_no_room(fit: Fit, context: Context, free: Ints, held_by_earlier: Ints) -> Finding:
    """Says why the `free` room is too little, and how many units would fit without the earlier buffers."""
    alone = fit
    if held_by_earlier[:, fit.match.usable].any():
        alone = fit_units(fit.unit, fit.wanted, free + held_by_earlier, context.tenants, fit.topology)
    return judge_shortage(fit, fit.count, context.daemons, context.pools, alone.count)


def _follow_ties(context: Context, held: Ints, free: Ints, ready: int) -> tuple[int, Ints]:
    """Places units where their retained claims are. Returns how many start, and those that take free room.

    Placeholders are all alike, so they may be in other zones than the claims.
    """
    nodes = context.match.usable
    room = context.table.needs(context.unit).room_by_resource(free).min(axis=0)
    entries = np.concatenate([held[nodes], context.for_the_unit(room, context.topology)[nodes]]).clip(0, ready)
    units = place_units(context.table, context.topology, np.tile(nodes, 2), entries, ready, preferred=len(nodes))
    return int(units.sum()), sum_by(nodes, units[len(nodes) :], len(context.table))


def fit_to_hold(request: Request, capacity: Capacity, placements: Placements) -> Fit:
    """How many of the request's placeholders the nodes have room for, with those that it has."""
    assert request.placeholder is not None
    own = capacity.table.matrix(usage_of(each.pod for each in placeholders_of(request, capacity).bound).items())
    free = capacity.free - placements.taken_before(request.order) + own
    tenants = capacity.neighbours(placements.peers, request.order).outside(request.placeholder.settings.namespace)
    return fit_units(request.unit, request.replicas, free, tenants)


def placeholders_of(request: Request, capacity: Capacity) -> PlaceholderSet:
    assert request.placeholder is not None
    return capacity.view.placeholders.get(request.placeholder.buffer_id, PlaceholderSet())


def _context(request: Request, owned: PlaceholderSet, capacity: Capacity, placements: Placements) -> Context:
    assert request.placeholder is not None
    unit, table = request.unit, capacity.table
    # A placeholder has a node affinity term for each way to pick one of every place's.
    work.spend((table.match(unit).steps + 20) * math.prod(len(place.terms) or 1 for place in unit.places))
    not_held = capacity.without_placeholders - placements.held_before(request.order)
    resources = FreeResources(capacity.without_provisional, capacity.without_placeholders, not_held)
    placeholder = without_refused_images(request.placeholder, owned)
    neighbours = capacity.neighbours(placements.peers, request.order)
    context = Context(
        placeholder, unit, resources, neighbours, capacity.daemons, capacity.pools, capacity.view.kubelets
    )
    work.spend(table.match(context.pause.unit).steps)
    return context
