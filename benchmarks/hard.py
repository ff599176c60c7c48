"""The operator on a nearly full cluster that never rests, with the real scheduler and controllers."""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from benchmarks.bare import PATIENCE, sixteen_at_a_time
from benchmarks.hard_objects import HardCluster
from benchmarks.harness import Harness, beside, summary, timed
from benchmarks.objects import Scale
from benchmarks.probe_pool import PROBE_NAMESPACE, PoolWithDevices, PoolWithPolicy, PoolWithVolumes, ProbePool
from benchmarks.usage import cpu_seconds, memory_mib
from capacitybuffer import timing
from capacitybuffer.kube.client import MERGE_PATCH, ApiError, Client
from capacitybuffer.model.kinds import BUFFER, DEFINITION, DEPLOYMENT, NODE, POD, QUOTA
from capacitybuffer.model.names import PLACEHOLDER_PODS
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.control_plane import ControlPlane

PODS_REPLACED_PER_SECOND = 10
SECONDS_BETWEEN_NODES = 10
SECONDS_BETWEEN_SCRAPES = 15
_LONGEST_FILLING = 2400
_LONGEST_SETTLING = 120
_BUFFERS_AHEAD = 10


class HardLoad(Harness):
    def __init__(self, plane: ControlPlane, client: Client, scale: Scale, seconds: float, samples: int) -> None:
        """The load runs for half of `seconds` unmeasured, then for `seconds`, then for `samples` losses of room."""
        super().__init__(plane, client)
        self._cluster, self._scale, self._seconds = HardCluster(scale), scale, seconds
        self._probes = ProbePool("probe", units=2 * samples)
        few = min(samples, 10)
        self._behind_others = {
            "behind_ms": ProbePool("behind", few, _BUFFERS_AHEAD),
            "volumes_ms": PoolWithVolumes("volumes", few, _BUFFERS_AHEAD),
            "devices_ms": PoolWithDevices("devices", few, _BUFFERS_AHEAD),
            "policy_ms": PoolWithPolicy("policy", few, _BUFFERS_AHEAD),
        }
        self._pools = self._probes, *self._behind_others.values()
        self._pod_numbers = list(range(scale.pods))
        self._spare_nodes = itertools.count(scale.nodes)
        self._deleted_nodes: list[str] = []
        self._replaced = self._events = 0

    async def measure(self, with_placeholders: bool = True, baseline: Path | None = None) -> dict[str, Json]:
        """`baseline` is another checkout, whose operator then holds the same room under the same load.

        The load gets lighter the longer it has run, so this checkout runs both before and after that one.
        """
        await self._populate()
        async with self._observing(), beside(self._count_events()):
            cases = {"counted": await self._case(holds_room=False)}
            if with_placeholders:
                await self._switch_to_placeholders()
                cases["held"] = await self._case(holds_room=True)
            if with_placeholders and baseline:
                cases["held by the baseline"] = await self._case(holds_room=True, checkout=baseline)
                cases["held again"] = await self._case(holds_room=True)
        return cases

    async def _populate(self) -> None:
        cluster, pools = self._cluster, self._pools
        await self._create_namespaces([*(each["metadata"]["name"] for each in cluster.namespaces()), PROBE_NAMESPACE])
        for kind, bodies in (
            (NODE, cluster.nodes()),
            (POD, cluster.pods()),
            (DEPLOYMENT, cluster.deployments()),
            (QUOTA, cluster.quotas()),
            (BUFFER, cluster.buffers()),
        ):
            await sixteen_at_a_time(lambda body: self._create(kind, body), bodies)  # noqa: B023
        for pool in pools:
            for its_kind, body in pool.objects():
                await self._create(its_kind, body)
                await asyncio.sleep(3 if its_kind is DEFINITION else 0)  # Until the server serves the new kind.
        self._plane.start_controllers()
        while not all(each["status"].get("used") for each in (await self._client.call("GET", QUOTA.path()))["items"]):
            await asyncio.sleep(1)

    async def _switch_to_placeholders(self) -> None:
        change = {"spec": {"provisioningStrategy": PLACEHOLDER_PODS}}
        await sixteen_at_a_time(
            lambda key: self._client.call("PATCH", BUFFER.path(*key), change, MERGE_PATCH), list(self._observer.numbers)
        )
        await self._client.call("DELETE", POD.path(PROBE_NAMESPACE), {"gracePeriodSeconds": 0}, patience=PATIENCE)

    async def _case(self, holds_room: bool, checkout: Path | None = None) -> Json:
        for number in range(self._probes.units):
            await self._cordon(self._probes, number, unschedulable=False)
        await self._start_and_wait(checkout)
        await self._until_filled()
        path = DEPLOYMENT.path(*self._scale.key(0))
        result: Json = {"round_trip_ms": summary([await timed(self._client.call("GET", path)) for _ in range(200)])}
        async with self._under_load():
            await asyncio.sleep(self._seconds / 2)
            result |= await self._rates()
            nodes = range(self._probes.units)
            result["cordon_ms"] = await self._time_losses(self._cordon, self._probes, nodes[::2])
            # A placeholder gives way only to the scheduler, whose queue would be measured and not the operator.
            if not holds_room:
                result["pod_ms"] = await self._time_losses(self._occupy, self._probes, nodes[1::2])
                for name, pool in self._behind_others.items():
                    result[name] = await self._time_losses(self._occupy, pool, range(pool.units))
        result["peak_mib"] = memory_mib(self._operator, "VmHWM")
        result["restart_writes"] = await self._writes_on_a_restart(checkout)
        self._plane.stop(self._operator)
        return result

    async def _start_and_wait(self, checkout: Path | None) -> None:
        self._start_operator(checkout)
        await self._until_answered(self._scale.buffers + sum(len(pool.sizes) for pool in self._pools))

    async def _writes_on_a_restart(self, checkout: Path | None) -> int:
        await self._delete_pods_of_deleted_nodes()
        await self._until_idle(quiet_seconds=timing.RISE_BACK_OFF.longest + 1)  # Or a rise may still be owed its write.
        self._plane.stop(self._operator)
        writes = await self._status_writes()
        await self._start_and_wait(checkout)
        await self._until_idle()
        return await self._status_writes() - writes

    async def _delete_pods_of_deleted_nodes(self) -> None:
        """The garbage collector would do it up to a minute later, and so free quota amid the restart."""
        while self._deleted_nodes:
            query = f"?fieldSelector=spec.nodeName={self._deleted_nodes.pop()}"
            for pod in (await self._client.call("GET", POD.path() + query, patience=PATIENCE))["items"]:
                await self._delete_pod(pod["metadata"])

    async def _delete_pod(self, metadata: Json) -> None:
        with contextlib.suppress(ApiError):  # It may have gone with its node.
            path = POD.path(metadata["namespace"], metadata["name"])
            await self._client.call("DELETE", path, {"gracePeriodSeconds": 0}, patience=PATIENCE)

    async def _until_filled(self) -> None:
        """Placeholders take a while to be made and scheduled: many minutes in the larger cluster."""
        numbers = self._observer.numbers
        await self._observer.until(lambda: numbers[self._probes.key][1] == self._probes.units, _LONGEST_FILLING)
        before, deadline = None, time.perf_counter() + _LONGEST_SETTLING
        while numbers != before and time.perf_counter() < deadline:
            before = dict(numbers)
            await asyncio.sleep(self._seconds / 12)

    async def _rates(self) -> Json:
        async def totals() -> list[float]:
            now, writes = time.perf_counter(), await self._status_writes()
            return [now, writes, self._events, self._replaced, cpu_seconds(self._operator)]

        before = await totals()
        await asyncio.sleep(self._seconds)
        elapsed, writes, events, replaced, cpu = (new - old for new, old in zip(await totals(), before, strict=True))
        return {
            "short": sum((ready or 0) < (size or 0) for size, ready in self._observer.numbers.values()),
            "writes_per_minute": writes / elapsed * 60,
            "events_per_minute": events / elapsed * 60,
            "replaced_per_second": replaced / elapsed,
            "cores": cpu / elapsed,
        }

    async def _time_losses(
        self, take: Callable[[ProbePool, int], Awaitable[None]], pool: ProbePool, nodes: range
    ) -> dict[str, float]:
        """From sending each change to seeing fewer ready units on a watch."""
        numbers, seconds = self._observer.numbers, []
        for node in nodes:
            await asyncio.sleep(self._chance.uniform(0.2, 1))
            before, started = numbers[pool.key], time.perf_counter()
            await take(pool, node)
            await self._observer.until(lambda: numbers[pool.key] != before)  # noqa: B023
            seconds.append(time.perf_counter() - started)
        return summary(seconds)

    async def _cordon(self, pool: ProbePool, node: int, unschedulable: bool = True) -> None:
        change = {"spec": {"unschedulable": unschedulable}}
        await self._client.call("PATCH", NODE.path(name=pool.node_name(node)), change, MERGE_PATCH, PATIENCE)

    async def _occupy(self, pool: ProbePool, node: int) -> None:
        await self._create(POD, pool.pod_on(node))

    @contextlib.asynccontextmanager
    async def _under_load(self) -> AsyncIterator[None]:
        async with beside(self._replace_pods()), beside(self._churn_nodes()), beside(self._scrape()):
            yield

    async def _replace_pods(self) -> None:
        started = time.perf_counter()
        async with asyncio.TaskGroup() as replacements:
            for count in itertools.count():
                await asyncio.sleep(started + count / PODS_REPLACED_PER_SECOND - time.perf_counter())
                replacements.create_task(self._replace_pod(self._chance.randrange(self._scale.pods)))

    async def _replace_pod(self, place: int) -> None:
        """The scheduler places the new one, and the quota controller follows both."""
        old = self._cluster.pod(self._pod_numbers[place])["metadata"]
        self._pod_numbers[place] += self._scale.pods
        new = self._cluster.pod(self._pod_numbers[place])
        del new["spec"]["nodeName"]
        await self._delete_pod(old)
        with contextlib.suppress(ApiError):  # A quota that lags behind may refuse it.
            await self._create(POD, new)
            self._replaced += 1

    async def _churn_nodes(self) -> None:
        for number in self._spare_nodes:
            node = self._cluster.node(number)
            await self._create(NODE, node)
            await asyncio.sleep(SECONDS_BETWEEN_NODES)
            await self._client.call("DELETE", NODE.path(name=node["metadata"]["name"]), patience=PATIENCE)
            self._deleted_nodes.append(node["metadata"]["name"])
            await asyncio.sleep(SECONDS_BETWEEN_NODES)

    async def _scrape(self) -> None:
        while True:
            await self._get("/metrics")
            await asyncio.sleep(SECONDS_BETWEEN_SCRAPES)

    async def _count_events(self) -> None:
        """Each write counts, whether it makes an Event or raises the count of one."""
        query = {"watch": "true", "fieldSelector": f"involvedObject.kind={BUFFER.name}", "timeoutSeconds": "86400"}
        async with self._client.stream("/api/v1/events", query, silence=86400) as content:
            async for chunk in content.iter_any():
                self._events += chunk.count(b"\n")
        raise RuntimeError("the watch of Events ended, so their count is too low")
