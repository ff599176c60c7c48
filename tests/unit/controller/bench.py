"""The controller's parts on a fake clock, with no API server."""

import asyncio

from capacitybuffer.controller.admission import DryRun
from capacitybuffer.controller.buffers import Buffers
from capacitybuffer.controller.queue import Result
from capacitybuffer.controller.recounter import Recounter
from capacitybuffer.controller.telemetry.metrics import Metrics
from capacitybuffer.controller.watches.table import wake_for
from capacitybuffer.engine.resolve.needs import needs_of
from capacitybuffer.engine.resolve.source import Source, cached_target
from capacitybuffer.kube.informer import Scope
from capacitybuffer.kube.watch import Importance, Watches
from capacitybuffer.loader.inputs import Inputs
from capacitybuffer.model.kinds import BUFFER, NODE
from tests.objects import buffer, buffered, node, quota, shape, thing, workload
from tests.offline import planner_of
from tests.unit.fake_clock import FakeClock

WEB = "default", "web"

HERD = thing("example.com/v1", "Herd", "herd", spec={"replicas": 4}, status={"selector": "app=cow"})

CLUSTER = (
    *(node("a"), quota({"pods": "9"}), *buffered("web", shape("1"), 4)),
    *(workload("job", shape(), 1, kind="Job"), buffer("job", kind="Job", replicas=1)),
    *(HERD, buffer("herd", kind="Herd", group="example.com", replicas=1)),
)


def new_dry_run(namespace="default", digest="", **fields):
    return DryRun(namespace, Source(b"", digest), **fields)


class Bench:
    """Buffers that are resolved and settled."""

    def __init__(self, *objects):
        self.clock, self.planner = FakeClock(), planner_of(*objects)
        self.cache = self.planner.snapshot
        self.buffers = Buffers(self.cache, self.clock)
        for each in self.cache[BUFFER].values():
            state = self.buffers.state(each.key)
            state.resolve_at, state.workload = 999, cached_target(each, self.cache).workload
            state.dry_run = None if each.name == "herd" else new_dry_run(fresh_until=999)
            self.buffers.dependents.replace(each.key, frozenset(), needs_of(each, self.cache))
        self.cache.subscribe(lambda change: wake_for(self.buffers, change))
        self.take, self.runs = Inputs(self.cache, "default").take, []

    @property
    def to_resolve(self):
        return sorted(key[1] for key in self.buffers.queue.waiting if self.buffers.state(key).resolve_at == 0)

    def serve(self):
        async def note(key):
            self.runs.append((key[1], round(self.clock.seconds, 2)))
            return Result()

        self.serving = asyncio.create_task(self.buffers.queue.serve(note, lambda: asyncio.sleep(0)))

    def recount(self):
        self.watches = Watches(self.cache, self.clock)
        self.watch = self.watches.open(Scope(NODE), Importance.REQUIRED)
        self.watches.set_obstacle("")
        self.watch.caught_up()
        self.recounter = Recounter(self.planner, self.buffers, self.watches, Metrics(self.clock), self.clock)
        self.tasks = [asyncio.create_task(each) for each in (self.recounter.run(), self.recounter.follow_the_clock())]
        self.serve()


def slow_down_recounts(bench, seconds):
    recount = bench.planner.recount

    def slow():
        steps = recount()
        yield next(steps)
        bench.clock.seconds += seconds
        yield from steps

    bench.planner.recount = slow
