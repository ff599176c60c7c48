"""The operator on a real API server, beside the bare client."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from benchmarks import objects
from benchmarks.bare import PATIENCE, bare_client, sixteen_at_a_time
from benchmarks.harness import Harness, beside, summary, timed
from benchmarks.usage import cpu_seconds, memory_mib
from capacitybuffer import timing
from capacitybuffer.kube.client import MERGE_PATCH, Client
from capacitybuffer.model.kinds import BUFFER, DEPLOYMENT, NODE, POD, POD_TEMPLATE
from capacitybuffer.model.names import managed_template_name
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.control_plane import ControlPlane

CHURN_PER_SECOND = 100


class Run(Harness):
    def __init__(self, plane: ControlPlane, client: Client, scale: objects.Scale, baseline: Path | None = None) -> None:
        """`baseline` is another checkout, whose start-up is measured too."""
        super().__init__(plane, client)
        self._scale = scale
        self._baseline = baseline
        self._pod_numbers = itertools.count(scale.pods)

    async def measure(self, samples: int, churn_seconds: float, start_ups: int = 1) -> Json:
        """With no samples, only the start-up."""
        await self._populate()
        async with self._observing():
            runs = [await self._start_up(again=number > 0) for number in range(start_ups)]
            ratios = sorted(run["operator_seconds"] / run["bare_seconds"] for run in runs)
            result = {name: statistics.median_low(run[name] for run in runs) for name in runs[0]}
            result["start_up_ratios"] = ratios
            if samples:
                result |= await self._steady(samples, churn_seconds)
                result |= await self._huge_buffer(samples)
                result |= await self._restart(quiet_seconds=min(churn_seconds, timing.RECOUNT_LONGEST_REST))
        return result

    async def _populate(self) -> None:
        scale = self._scale
        await self._create_namespaces(scale.key(number)[0] for number in range(scale.namespaces))
        await sixteen_at_a_time(lambda body: self._create(NODE, body), objects.nodes(scale))
        await sixteen_at_a_time(lambda n: self._create(POD, objects.pod(scale, n)), range(scale.pods))
        await sixteen_at_a_time(lambda n: self._create(DEPLOYMENT, objects.deployment(scale, n)), range(scale.buffers))
        await sixteen_at_a_time(lambda n: self._create(BUFFER, objects.buffer(scale, n)), range(scale.buffers))

    async def _start_up(self, again: bool) -> Json:
        if again:
            self._plane.stop(self._operator)
            await self._undo(managed_template_name)
        started = time.perf_counter()
        async with self._client_as_the_operator() as client:
            await bare_client(client, self._scale)
        await self._all_have((2, 2))
        bare_seconds = time.perf_counter() - started
        await self._undo(lambda name: name)
        baseline = await self._start_up_of(self._baseline) if self._baseline else {}

        writes, started = await self._status_writes(), time.perf_counter()
        self._start_operator()
        await self._all_have((2, 2))
        seconds, cpu = time.perf_counter() - started, cpu_seconds(self._operator)
        await self._until_idle()
        sample = await self._client.call("GET", POD.path(self._scale.key(0)[0], "pod-0"))
        return {
            "buffers": self._scale.buffers,
            "pod_bytes": len(msgspec.json.encode(sample)),
            "bare_seconds": bare_seconds,
            "operator_seconds": seconds,
            "cpu_seconds": cpu,
            "start_up_writes": await self._status_writes() - writes,
            "start_up_mib": memory_mib(self._operator, "VmHWM"),
            **baseline,
        }

    async def _start_up_of(self, baseline: Path) -> Json:
        started = time.perf_counter()
        self._start_operator(baseline)
        await self._all_have((2, 2))
        seconds = time.perf_counter() - started
        await self._until_idle()
        figures = {"baseline_seconds": seconds, "baseline_mib": memory_mib(self._operator, "VmHWM")}
        self._plane.stop(self._operator)
        await self._undo(managed_template_name)
        return figures

    async def _steady(self, samples: int, churn_seconds: float) -> Json:
        path = DEPLOYMENT.path(*self._scale.key(0))
        reads = [await timed(self._client.call("GET", path)) for _ in range(samples)]
        quiet = [await self._scale_a_workload() for _ in range(samples)]
        await self._until_idle()
        self._churned = 0
        async with beside(self._churn()):
            writes, cpu, started = await self._status_writes(), cpu_seconds(self._operator), time.perf_counter()
            memory = []
            for _ in range(20):
                await asyncio.sleep(churn_seconds / 20)
                memory.append(memory_mib(self._operator, "VmRSS"))
            elapsed = time.perf_counter() - started
            result: Json = {
                "churn_per_second": self._churned / elapsed,
                "churn_cores": (cpu_seconds(self._operator) - cpu) / elapsed,
                "churn_writes": await self._status_writes() - writes,
                "churn_mib": memory,
            }
            busy = [await self._scale_a_workload() for _ in range(samples)]
        return result | {
            "round_trip_ms": summary(reads),
            "quiet_ms": summary(quiet),
            "churn_ms": summary(busy),
            "peak_mib": memory_mib(self._operator, "VmHWM"),
        }

    async def _huge_buffer(self, samples: int) -> Json:
        """Its units are small enough to take every Pod slot that is left, and each recount places them all again."""
        key = self._scale.key(0)[0], "huge"
        unit = objects.pod_template(0)
        unit["spec"] = {"containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1m"}}}]}
        metadata = {"namespace": key[0], "name": key[1]}
        huge = objects.buffer(self._scale, 0) | {"metadata": metadata}
        huge["spec"] = {"podTemplateRef": {"name": "huge"}, "replicas": 100_000}
        probes: list[float] = []
        async with beside(self._probe(probes)):
            await self._create(POD_TEMPLATE, {"metadata": metadata, "template": unit})
            await self._create(BUFFER, huge)
            await self._observer.until(lambda: self._observer.numbers.get(key, (0,))[0] == 100_000)
            others = [await self._scale_a_workload() for _ in range(samples)]
        return {"beside_huge_ms": summary(others), "slowest_probe_ms": max(probes) * 1000}

    async def _restart(self, quiet_seconds: float) -> Json:
        # Longer than the rest between two recounts, or the last edit would still be owed its write.
        await self._until_idle(quiet_seconds)
        self._plane.stop(self._operator)
        writes = await self._status_writes()
        self._start_operator()
        await self._until_idle()
        answered = (await self._get("/metrics")).count("capacitybuffer_desired_units{")
        assert answered > self._scale.buffers, "the restarted operator has not gone through every buffer"
        return {"restart_writes": await self._status_writes() - writes}

    async def _scale_a_workload(self) -> float:
        """From sending the change to seeing the buffer's new size on a watch."""
        await asyncio.sleep(self._chance.uniform(0.02, 0.08))
        key = self._scale.key(self._chance.randrange(self._scale.buffers))
        size = 5 - (self._observer.numbers[key][0] or 0)
        started = time.perf_counter()
        change = {"spec": {"replicas": size * 100 // objects.PERCENTAGE}}
        await self._client.call("PATCH", DEPLOYMENT.path(*key) + "/scale", change, MERGE_PATCH)
        await self._observer.until(lambda: self._observer.numbers[key][0] == size)
        return time.perf_counter() - started

    async def _churn(self) -> None:
        """Bound Pods come and go, so that every change really moves the free room."""

        async def come_and_go() -> None:
            body = objects.pod(self._scale, next(self._pod_numbers))
            await self._create(POD, body)
            self._churned += 1
            await asyncio.sleep(1)
            path = POD.path(body["metadata"]["namespace"], body["metadata"]["name"])
            await self._client.call("DELETE", path, {"gracePeriodSeconds": 0}, patience=PATIENCE)
            self._churned += 1

        started = time.perf_counter()
        async with asyncio.TaskGroup() as pods:
            for number in itertools.count():
                await asyncio.sleep(started + number * 2 / CHURN_PER_SECOND - time.perf_counter())
                pods.create_task(come_and_go())

    async def _probe(self, times: list[float]) -> None:
        while True:
            times.append(await timed(self._get("/healthz")))
            await asyncio.sleep(0.02)

    async def _all_have(self, numbers: tuple[int | None, int | None]) -> None:
        for number in range(self._scale.buffers):
            key = self._scale.key(number)
            await self._observer.until(lambda: self._observer.numbers.get(key) == numbers)  # noqa: B023

    async def _undo(self, template_name: Callable[[str], str]) -> None:
        async def undo(number: int) -> None:
            namespace, name = self._scale.key(number)
            await self._client.call("DELETE", POD_TEMPLATE.path(namespace, template_name(name)), patience=PATIENCE)
            path = BUFFER.path(namespace, name) + "/status"
            await self._client.call("PATCH", path, {"status": None}, MERGE_PATCH, PATIENCE)

        await sixteen_at_a_time(undo, range(self._scale.buffers))
        await self._all_have((None, None))
