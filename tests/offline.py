"""Planning straight from objects, with no cluster."""

from datetime import UTC, datetime

from capacitybuffer.cache.cluster import Cache
from capacitybuffer.engine.allocation.allocation import Allocation
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.resolution import admit_by_defaults
from capacitybuffer.engine.status.status import status_of
from capacitybuffer.loader.config_file import read_config
from capacitybuffer.loader.inputs import Inputs

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)


def planner_of(*objects, config=None, namespace="default", now=NOW):
    settings = read_config(config or {})
    cache = Cache(settings)
    planner, inputs = Planner(settings, cache), Inputs(cache, namespace)
    for body in objects:
        inputs.take(body)
    planner.resolve_all(inputs.target_of, admit_by_defaults, now)
    return planner


def statuses_of(planner):
    buffers = [resolution.buffer for resolution in planner.resolutions.values()]
    return {buffer.name: status_of(planner.outcome(buffer.key), buffer, 1, NOW) for buffer in buffers}


def statuses(*objects, **options):
    return statuses_of(planner_of(*objects, **options))


def only_status(*objects, **options):
    (status,) = statuses(*objects, **options).values()
    return status


def apply(planner, *objects):
    inputs = Inputs(planner.snapshot, "default")
    inputs.take(list(objects))
    planner.resolve_all(inputs.target_of, admit_by_defaults, NOW)


def requests_of(planner):
    decisions = [planner.outcome(key, with_room=False).decision for key in planner.resolutions.keys_in()]
    return {each.request.key: each.request for each in decisions if each.request}


def freeze(planner, live_peers=False):
    asks = [request.ask for request in requests_of(planner).values() if request.ask]
    return planner.snapshot.freeze(sorted(asks, key=lambda ask: ask.order), live_peers)


def full_pass(planner):
    """A new allocation of the planner's requests."""
    allocation = Allocation(freeze(planner), requests_of(planner), not_applied=set())
    list(allocation.place_all())
    return allocation


def placements_of(planner, allocation=None):
    """For each buffer's name, how many of its units are on each node."""
    allocation, found = allocation or full_pass(planner), {}
    for (_, name), request in requests_of(planner).items():
        found[name] = {
            allocation.capacity.table.nodes[node].name: units
            for placement in allocation.placements.of_buffer(request.order)
            for node, units in zip(placement.nodes.tolist(), placement.units.tolist(), strict=True)
        }
    return found
