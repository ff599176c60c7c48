"""Planning alone, from objects as the API server sends them to every status. Run as a process, for its memory."""

import json
import resource
import sys
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec

from benchmarks import objects
from capacitybuffer.cache.cluster import Cache
from capacitybuffer.controller.main import tune_garbage_collection
from capacitybuffer.engine.desired.status import status_of
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.resolution import admit_by_defaults
from capacitybuffer.engine.resolve.source import cached_target
from capacitybuffer.kube.informer import project
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import BUFFER, DEPLOYMENT, NODE, POD, Kind
from capacitybuffer.model.wire import Json


def measure(scale: objects.Scale) -> dict[str, float]:
    tune_garbage_collection()
    cache = Cache(Config())
    planner, now = Planner(Config(), cache), datetime.now(UTC)

    def take_in(kind: Kind[Any], bodies: Iterable[Json]) -> float:
        spent = 0.0
        for raw in map(msgspec.json.encode, bodies):
            started = time.process_time()
            metadata, value = project(kind, raw)
            cache.put(kind, (metadata.namespace, metadata.name), value)
            spent += time.process_time() - started
        return spent

    reading = take_in(NODE, objects.nodes(scale))
    reading += take_in(POD, (objects.pod(scale, n, with_rules=True) for n in range(scale.pods)))
    reading += take_in(DEPLOYMENT, (objects.deployment(scale, n, with_rules=True) for n in range(scale.buffers)))
    reading += take_in(BUFFER, (objects.buffer(scale, n) for n in range(scale.buffers)))
    started = time.process_time()
    buffers = list(planner.snapshot[BUFFER].values())
    planner.resolve_all(lambda buffer: cached_target(buffer, cache), admit_by_defaults, now)
    ready = sum(status_of(outcome, b, 1, now)["readyReplicas"] for b in buffers if (outcome := planner.outcome(b.key)))
    planning = time.process_time() - started
    started = time.process_time()
    list(planner.recount())
    return {
        "buffers": scale.buffers,
        "ready_units": ready,
        "cpu_seconds": reading + planning,
        "planning_seconds": planning,
        "recount_seconds": time.process_time() - started,
        "peak_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    print(json.dumps(measure(objects.Scale(*map(int, sys.argv[1:])))))
