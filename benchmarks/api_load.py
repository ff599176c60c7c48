"""What two settled replicas cost the API server and etcd, while others write objects that do not concern them."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.harness import beside, environment_for
from benchmarks.peers.cluster import Cluster
from benchmarks.peers.column import progress
from benchmarks.peers.comparison import CLUSTER
from benchmarks.peers.contenders import Operator
from benchmarks.peers.proxy import CountingProxy, Request, itemised
from benchmarks.report import Options, Row, on_a_control_plane
from benchmarks.usage import cpu_seconds
from capacitybuffer.model.names import OPERATOR, OPERATOR_NAMESPACE
from capacitybuffer.sandbox.processes import Process, free_ports

WRITES_PER_SECOND = 100
BYTES_EACH = 5000
"""About the size of a Pod."""
_CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
_LEASE = f"/apis/coordination.k8s.io/v1/namespaces/{OPERATOR_NAMESPACE}/leases/{OPERATOR}"


@dataclass
class Load:
    seconds: float
    writes: int
    etcd_cpu_seconds: float
    etcd_allocated_bytes: float
    requests: Counter[Request] = field(default_factory=Counter)
    """The leader's."""

    def in_ten_minutes(self, for_the_lease: bool) -> str:
        found = (count for request, count in self.requests.items() if (request.resource == "leases") == for_the_lease)
        return f"{sum(found) * 600 / self.seconds:.0f}"


class ApiLoad(Cluster):
    async def measure(self, checkouts: dict[str, Path | None], seconds: float) -> dict[str, Load]:
        """Returns the load with each checkout's operator, and with no operator. A path of None means this checkout."""
        async with self.populated():
            await self.add_copy(Operator.label)
        await self._client.call("POST", _CONFIG_MAPS, {"metadata": {"name": "busy"}})
        loads = {title: await self._with_replicas(checkout, seconds) for title, checkout in checkouts.items()}
        return loads | {"No operator": await self._while_others_write(seconds / 3)}

    async def _with_replicas(self, checkout: Path | None, seconds: float) -> Load:
        async with contextlib.AsyncExitStack() as stack:
            leader, standby = [
                await stack.enter_async_context(CountingProxy(self.plane, Operator.label)) for _ in range(2)
            ]
            self._operator = self._start_replica(checkout, leader, self._port)
            stack.callback(self.plane.stop, self._operator)
            await self._until_answered(self.scale.buffers)
            second = self._start_replica(checkout, standby, *free_ports(1))
            stack.callback(self.plane.stop, second)
            while not standby.counts[Request("watch", "events")]:
                second.check()
                await asyncio.sleep(0.1)
            await self._until_idle()
            before = leader.counts.copy()
            load = await self._while_others_write(seconds)
            load.requests = leader.counts - before
        await self._client.call("DELETE", _LEASE)
        progress(f"In {seconds:g} s the leader asked for: {itemised(load.requests)}")
        return load

    def _start_replica(self, checkout: Path | None, proxy: CountingProxy, port: int) -> Process:
        token = self.plane.service_account_token()
        kubeconfig = self.plane.write_kubeconfig(f"via-{proxy.port}", {"token": token}, proxy.port)
        flags = f"--http-address=127.0.0.1:{port}", "--leader-elect"
        return self.plane.start_operator(*flags, kubeconfig=kubeconfig, environment=environment_for(checkout))

    async def _while_others_write(self, seconds: float) -> Load:
        self._writes = 0
        cpu, allocated = cpu_seconds(self.plane.etcd), await self._allocated_by_etcd()
        async with beside(self._write()):
            await asyncio.sleep(seconds)
        cpu, allocated = cpu_seconds(self.plane.etcd) - cpu, await self._allocated_by_etcd() - allocated
        return Load(seconds, self._writes, cpu, allocated)

    async def _write(self) -> None:
        started = time.perf_counter()
        while True:
            await asyncio.sleep(started + self._writes / WRITES_PER_SECOND - time.perf_counter())
            await self._patch(f"{_CONFIG_MAPS}/busy", {"data": {"text": str(self._writes).zfill(BYTES_EACH)}})
            self._writes += 1

    async def _allocated_by_etcd(self) -> float:
        """Bytes since its start. They include all history that it has read, and other programs' load leaves them be."""
        async with aiohttp.request("GET", f"http://127.0.0.1:{self.plane.etcd_port}/metrics") as response:
            (total,) = re.findall(r"^go_memstats_alloc_bytes_total (\S+)", await response.text(), re.MULTILINE)
        return float(total)


def rows(options: Options) -> Iterator[Row]:
    checkouts = {"This checkout": None} | ({"Baseline": options.baseline} if options.baseline else {})
    scale = CLUSTER.times(options.scale)
    columns = on_a_control_plane(
        f"the load of two settled replicas on {scale}",
        lambda plane, client: ApiLoad(plane, client, scale).measure(checkouts, options.settled_seconds),
    )
    loads = columns.values()
    yield "Measure", "Target, at most", *columns
    yield "The leader's requests in ten minutes, less its Lease", "400", *(each.in_ten_minutes(False) for each in loads)
    yield "Its requests for the Lease", "", *(each.in_ten_minutes(True) for each in loads)
    yield "Others' writes a second", "", *(f"{each.writes / each.seconds:.0f}" for each in loads)
    yield "etcd's CPU for each write", "", *(f"{each.etcd_cpu_seconds / each.writes * 1000:.2f} ms" for each in loads)
    allocated = (f"{each.etcd_allocated_bytes / each.writes / 1024:.0f} KiB" for each in loads)
    yield "Memory that etcd allocates for each write", "", *allocated
