"""The operator on a real API server, beside the bare client. Reads /proc, so it needs Linux."""

import asyncio
import contextlib
import itertools
import os
import random
import re
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import aiohttp
import msgspec

from benchmarks import objects
from benchmarks.bare import PATIENCE, bare_client, sixteen_at_a_time
from capacitybuffer.kube.client import MERGE_PATCH, ApiError, Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.kube.informer import Scope, inform
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import BUFFER, DEPLOYMENT, NAMESPACE, NODE, POD, POD_TEMPLATE, Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.control_plane import ControlPlane
from capacitybuffer.sandbox.processes import Process, free_ports

CHURN_PER_SECOND = 100
_STATUS_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="capacitybuffers".*subresource="status".*\} (\S+)$', re.M
)


class Observer:
    """Watches the buffers' numbers, as a user's tools would."""

    def __init__(self) -> None:
        self.numbers: dict[Key, tuple[int | None, int | None]] = {}
        self.changed = asyncio.Event()

    def put(self, key: Key, value: Buffer | None) -> None:
        status = value.status if value else {}
        self.numbers[key] = status.get("replicas"), status.get("readyReplicas")
        self.changed.set()

    def keep_only(self, keys: set[Key]) -> None: ...
    def caught_up(self) -> None: ...
    def fell_behind(self, error: ApiError | None) -> None: ...

    async def until(self, condition: Callable[[], bool]) -> None:
        async with asyncio.timeout(600):
            while not condition():
                self.changed.clear()
                await self.changed.wait()


class Run:
    def __init__(self, plane: ControlPlane, client: Client, scale: objects.Scale) -> None:
        self._plane, self._client, self._scale = plane, client, scale
        self._observer = Observer()
        self._chance = random.Random(0)
        self._pod_numbers = itertools.count(scale.pods)
        (self._port,) = free_ports(1)

    async def measure(self, samples: int, churn_seconds: float) -> Json:
        """With no samples, only the start-up."""
        await self._populate()
        async with _beside(inform(self._client, Scope(BUFFER), self._observer)):
            result = await self._start_up()
            if samples:
                result |= await self._steady(samples, churn_seconds)
                result |= await self._huge_buffer(samples)
                result |= await self._restart()
        return result

    async def _populate(self) -> None:
        scale = self._scale
        namespaces = [{"metadata": {"name": scale.key(number)[0]}} for number in range(scale.namespaces)]
        await sixteen_at_a_time(lambda body: self._create(NAMESPACE, body), namespaces)
        for namespace in namespaces:
            path = NAMESPACE.path(name=namespace["metadata"]["name"]) + "/serviceaccounts"
            await self._client.call("POST", path, {"metadata": {"name": "default"}})
        await sixteen_at_a_time(lambda body: self._create(NODE, body), objects.nodes(scale))
        await sixteen_at_a_time(lambda n: self._create(POD, objects.pod(scale, n)), range(scale.pods))
        await sixteen_at_a_time(lambda n: self._create(DEPLOYMENT, objects.deployment(scale, n)), range(scale.buffers))
        await sixteen_at_a_time(lambda n: self._create(BUFFER, objects.buffer(scale, n)), range(scale.buffers))

    async def _start_up(self) -> Json:
        # Under the operator's ServiceAccount, so that the server authorises and admits both alike.
        kubeconfig = self._plane.write_kubeconfig("bare", {"token": self._plane.service_account_token()})
        started = time.perf_counter()
        async with Client(Credentials(kubeconfig)) as client:
            await bare_client(client, self._scale)
        await self._all_have((2, 2))
        bare_seconds = time.perf_counter() - started
        await sixteen_at_a_time(self._undo_bare_client, range(self._scale.buffers))
        await self._all_have((None, None))

        writes, started = await self._status_writes(), time.perf_counter()
        self._operator = self._start_operator()
        await self._all_have((2, 2))
        seconds, cpu = time.perf_counter() - started, self._cpu_seconds()
        await self._until_idle()
        sample = await self._client.call("GET", POD.path(self._scale.key(0)[0], "pod-0"))
        return {
            "buffers": self._scale.buffers,
            "pod_bytes": len(msgspec.json.encode(sample)),
            "bare_seconds": bare_seconds,
            "operator_seconds": seconds,
            "cpu_seconds": cpu,
            "start_up_writes": await self._status_writes() - writes,
            "peak_mib": self._memory_mib("VmHWM"),
        }

    async def _steady(self, samples: int, churn_seconds: float) -> Json:
        path = DEPLOYMENT.path(*self._scale.key(0))
        reads = [await _timed(self._client.call("GET", path)) for _ in range(samples)]
        quiet = [await self._scale_a_workload() for _ in range(samples)]
        await self._until_idle()
        self._churned = 0
        async with _beside(self._churn()):
            writes, cpu, started, memory = await self._status_writes(), self._cpu_seconds(), time.perf_counter(), []
            for _ in range(20):
                await asyncio.sleep(churn_seconds / 20)
                memory.append(self._memory_mib("VmRSS"))
            elapsed = time.perf_counter() - started
            result: Json = {
                "churn_per_second": self._churned / elapsed,
                "churn_cores": (self._cpu_seconds() - cpu) / elapsed,
                "churn_writes": await self._status_writes() - writes,
                "churn_mib": memory,
            }
            busy = [await self._scale_a_workload() for _ in range(samples)]
        return result | {
            "round_trip_ms": _summary(reads),
            "quiet_ms": _summary(quiet),
            "churn_ms": _summary(busy),
            "peak_mib": self._memory_mib("VmHWM"),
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
        async with _beside(self._probe(probes)):
            await self._create(POD_TEMPLATE, {"metadata": metadata, "template": unit})
            await self._create(BUFFER, huge)
            await self._observer.until(lambda: self._observer.numbers.get(key, (0,))[0] == 100_000)
            others = [await self._scale_a_workload() for _ in range(samples)]
        return {"beside_huge_ms": _summary(others), "slowest_probe_ms": max(probes) * 1000}

    async def _restart(self) -> Json:
        # Longer than the rest between two recounts, or the last edit would still be owed its write.
        await self._until_idle(quiet_seconds=10)
        self._plane.stop(self._operator)
        writes = await self._status_writes()
        self._operator = self._start_operator()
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
            times.append(await _timed(self._get("/healthz")))
            await asyncio.sleep(0.02)

    async def _get(self, path: str) -> str:
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}{path}") as response:
            return await response.text()

    async def _all_have(self, numbers: tuple[int | None, int | None]) -> None:
        for number in range(self._scale.buffers):
            key = self._scale.key(number)
            await self._observer.until(lambda: self._observer.numbers.get(key) == numbers)  # noqa: B023

    async def _until_idle(self, quiet_seconds: float = 2) -> None:
        before = -1.0
        while (now := self._cpu_seconds()) - before > 0.02 * quiet_seconds:
            before = now
            await asyncio.sleep(quiet_seconds)

    async def _create(self, kind: Kind[Any], body: Json) -> None:
        await self._client.call("POST", kind.path(body["metadata"].get("namespace", "")), body, patience=PATIENCE)

    async def _undo_bare_client(self, number: int) -> None:
        key = self._scale.key(number)
        await self._client.call("DELETE", POD_TEMPLATE.path(*key), patience=PATIENCE)
        await self._client.call("PATCH", BUFFER.path(*key) + "/status", {"status": None}, MERGE_PATCH, PATIENCE)

    async def _status_writes(self) -> int:
        """As the API server counts them, refused ones too."""
        async with self._client.stream("/metrics", {}, PATIENCE, "text/plain") as content:
            return round(sum(map(float, _STATUS_WRITES.findall((await content.read()).decode()))))

    def _start_operator(self) -> Process:
        return self._plane.start_operator(f"--http-address=127.0.0.1:{self._port}")

    def _cpu_seconds(self) -> float:
        self._operator.check()
        fields = Path(f"/proc/{self._operator.popen.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _memory_mib(self, field: str) -> float:
        status = Path(f"/proc/{self._operator.popen.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024


@contextlib.asynccontextmanager
async def _beside(work: Awaitable[None]) -> AsyncIterator[None]:
    task = asyncio.ensure_future(work)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def _timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


def _summary(seconds: list[float]) -> dict[str, float]:
    return {
        "median": statistics.median(seconds) * 1000,
        "p99": statistics.quantiles(seconds, n=100, method="inclusive")[98] * 1000,
    }
