"""What the measures on a real API server share. It reads /proc, so it needs Linux."""

import asyncio
import contextlib
import os
import random
import re
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks.bare import PATIENCE, sixteen_at_a_time
from benchmarks.usage import cpu_seconds
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.kube.informer import Scope, inform
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import BUFFER, NAMESPACE, Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.control_plane import ControlPlane
from capacitybuffer.sandbox.processes import free_ports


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

    async def until(self, condition: Callable[[], bool], seconds: float = 600) -> None:
        async with asyncio.timeout(seconds):
            while not condition():
                self.changed.clear()
                await self.changed.wait()


class Harness:
    def __init__(self, plane: ControlPlane, client: Client) -> None:
        self._plane, self._client = plane, client
        self._observer = Observer()
        self._chance = random.Random(0)
        (self._port,) = free_ports(1)

    def _observing(self) -> contextlib.AbstractAsyncContextManager[None]:
        return beside(inform(self._client, Scope(BUFFER), self._observer))

    async def _create_namespaces(self, names: Iterable[str]) -> None:
        async def create(name: str) -> None:
            await self._create(NAMESPACE, {"metadata": {"name": name}})
            await self._client.call(
                "POST", NAMESPACE.path(name=name) + "/serviceaccounts", {"metadata": {"name": "default"}}
            )

        await sixteen_at_a_time(create, names)

    def _client_as_the_operator(self) -> Client:
        """So that the server authorises and admits both alike."""
        return Client(Credentials(self._plane.write_kubeconfig("bare", {"token": self._plane.service_account_token()})))

    async def _server_count(self, series: str) -> int:
        """The sum of the API server's own series that match."""
        async with self._client.stream("/metrics", {}, PATIENCE, "text/plain") as content:
            text = (await content.read()).decode()
        return round(sum(map(float, re.findall(rf"^apiserver_{series}.* (\S+)$", text, re.MULTILINE))))

    async def _status_writes(self) -> int:
        """Refused ones too."""
        return await self._server_count(r'request_total\{.*resource="capacitybuffers".*subresource="status"')

    async def _get(self, path: str) -> str:
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}{path}") as response:
            return await response.text()

    async def _until_answered(self, buffers: int) -> None:
        async with asyncio.timeout(600):
            while True:
                self._operator.check()
                with contextlib.suppress(aiohttp.ClientError):
                    if (await self._get("/metrics")).count("capacitybuffer_desired_units{") >= buffers:
                        return
                await asyncio.sleep(1)

    async def _until_idle(self, quiet_seconds: float = 2) -> None:
        before = -1.0
        while (now := cpu_seconds(self._operator)) - before > 0.02 * quiet_seconds:
            before = now
            await asyncio.sleep(quiet_seconds)

    async def _create(self, kind: Kind[Any], body: Json) -> None:
        await self._client.call("POST", kind.path(body["metadata"].get("namespace", "")), body, patience=PATIENCE)

    def _start_operator(self, checkout: Path | None = None) -> None:
        """Starts this checkout's operator, or another's."""
        address = f"--http-address=127.0.0.1:{self._port}"
        self._operator = self._plane.start_operator(address, environment=environment_for(checkout))


def environment_for(checkout: Path | None) -> dict[str, str] | None:
    """The environment that makes the operator run from another checkout, or None to run this one."""
    return os.environ | {"PYTHONPATH": str(checkout.resolve() / "operator")} if checkout else None


@contextlib.asynccontextmanager
async def beside(work: Awaitable[None]) -> AsyncIterator[None]:
    task = asyncio.ensure_future(work)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


async def timed(work: Awaitable[object]) -> float:
    started = time.perf_counter()
    await work
    return time.perf_counter() - started


def summary(seconds: list[float]) -> dict[str, float]:
    return {
        "median": statistics.median(seconds) * 1000,
        "p99": statistics.quantiles(seconds, n=100, method="inclusive")[98] * 1000,
    }
