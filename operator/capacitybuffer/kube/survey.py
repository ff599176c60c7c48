"""Reading a cluster once into a planner, as far as the user's permissions go. Nothing is written."""

import asyncio
from datetime import UTC, datetime
from functools import partial
from typing import Any

from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.reasons import Reason, Refusal, Type
from capacitybuffer.engine.resolve.demand import Demand, newest_pod, resolve_without_dry_run
from capacitybuffer.engine.resolve.validation import validate
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.discovery import CRD_MISSING, find_scalable_kind, read_scale, served_buffer_kind
from capacitybuffer.kube.informer import Scope, list_objects
from capacitybuffer.model import kinds
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import BUFFER, BUILT_IN_WORKLOADS, NODE, POD, Kind, kind_of
from capacitybuffer.model.names import CONFIG_MAP, OPERATOR, is_object_name
from capacitybuffer.model.wire import Json
from capacitybuffer.model.workload import Workload
from capacitybuffer.providers.config_file import parse_config

_AT_ONCE = 16


async def installed_config(client: Client, namespace: str) -> Config | None:
    """None where it is absent or denied to the user."""

    async def readable(path: str) -> Json:
        try:
            return await client.call("GET", path)
        except ApiError as error:
            if error.code in (403, 404):
                return {}
            raise

    deployment = await readable(kinds.DEPLOYMENT.path(namespace, OPERATOR))
    volumes = deployment.get("spec", {}).get("template", {}).get("spec", {}).get("volumes", ())
    name = next((v["configMap"]["name"] for v in volumes if v["name"] == "config" and "configMap" in v), CONFIG_MAP)
    text = (await readable(f"/api/v1/namespaces/{namespace}/configmaps/{name}")).get("data", {}).get("config.yaml")
    return None if text is None else parse_config(text.encode(), f"ConfigMap {namespace}/{name}")


class Survey:
    def __init__(self, client: Client, config: Config) -> None:
        self.planner = Planner(config)
        self.denied: dict[Kind[Any], set[str]] = {}
        """By kind, the namespaces where listing was refused. The empty name is the whole cluster."""
        self._client = client
        self._snapshot = self.planner.snapshot
        self._turns = asyncio.Semaphore(_AT_ONCE)

    @property
    def sees_room(self) -> bool:
        """Room takes every node, every Pod and every older buffer."""
        needed = NODE, POD, BUFFER, kinds.POD_TEMPLATE, kinds.PLACEHOLDER_DEPLOYMENT, *BUILT_IN_WORKLOADS
        return not any(kind in self.denied for kind in needed)

    async def read(self, namespace: str) -> None:
        """Reads the whole cluster, and falls back on `namespace` for each kind that is denied."""
        buffer_kind = await served_buffer_kind(self._client)
        if buffer_kind is None:
            raise ApiError(404, CRD_MISSING)
        if not await self._list(Scope(buffer_kind)):
            await list_objects(self._client, Scope(buffer_kind, namespace), partial(self.planner.observe, BUFFER))
        buffers = [buffer for buffer in self._snapshot[BUFFER].values() if buffer.ours]
        referred = {kind_of(buffer.spec.scalable_ref) for buffer in buffers if buffer.spec.scalable_ref}
        wanted: list[Kind[Any]] = [NODE, POD, kinds.NAMESPACE, kinds.RUNTIME_CLASS, kinds.PRIORITY_CLASS]
        wanted += [kinds.POD_TEMPLATE, kinds.QUOTA, kinds.LIMIT_RANGE, *referred.intersection(BUILT_IN_WORKLOADS)]

        async def list_widest(kind: Kind[Any]) -> None:
            if not await self._list(Scope(kind)) and kind.namespaced and namespace:
                await self._list(Scope(kind, namespace))

        agents = [self._list(Scope(kinds.DAEMON_SET, *agent)) for agent in self.planner.provider.watched_daemon_sets()]
        held_in = self.planner.config.placeholders.namespace
        others = [self._list(Scope(kind, held_in)) for kind in (kinds.PLACEHOLDER_DEPLOYMENT, kinds.AUTOSCALER_EVENT)]
        await asyncio.gather(*map(list_widest, wanted), *agents, *others, self._list(Scope(kinds.DAEMON_POD)))
        for demand in await asyncio.gather(*map(self._demand, buffers)):
            self.planner.set_demand(demand.buffer.key, demand)
        self.planner.decide(datetime.now(UTC))

    async def _list(self, scope: Scope) -> bool:
        try:
            await list_objects(self._client, scope, partial(self.planner.observe, scope.kind))
        except ApiError as error:
            if error.code != 403:
                raise
            self.denied.setdefault(scope.kind, set()).add(scope.namespace)
            return False
        return True

    async def _demand(self, buffer: Buffer) -> Demand:
        # Only a dry run finds these out, and we make none.
        stored = buffer.condition(Type.READY_FOR_PROVISIONING)
        current = stored.get("observedGeneration") == buffer.generation
        if current and stored.get("reason") in (Reason.POD_REJECTED, Reason.FORBIDDEN):
            return Demand(buffer, refusal=(Reason(stored["reason"]), stored["message"]))
        ref, pod = buffer.spec.scalable_ref, None
        kind: Kind[Any] = kind_of(ref) if ref else kinds.POD_TEMPLATE
        try:
            validate(buffer)
            if buffer.namespace in self.denied.get(kind, ()):
                raise ApiError(403, "")
            if ref and kind not in BUILT_IN_WORKLOADS and is_object_name(ref.name):
                async with self._turns:
                    pod = await self._read_custom(kind, buffer.namespace, ref.name)
        except Refusal as refusal:
            return Demand(buffer, refusal=refusal.finding)
        except ApiError as error:
            if error.code != 403:
                raise
            self.denied.setdefault(BUFFER, set())
            return Demand(buffer, refusal=(Reason.FORBIDDEN, f"you may not read this buffer's {kind.name}"))
        return resolve_without_dry_run(buffer, self._snapshot, lambda _: pod, trust_managed_template=True)

    async def _read_custom(self, wanted: Kind[Workload], namespace: str, name: str) -> Json | None:
        """Returns the Pod that lends the workload its shape, if one does."""
        kind = await find_scalable_kind(self._client, wanted)
        body = await self._client.find(kind.path(namespace, name))
        if body is None or (workload := kind.read_json(body)) is None:
            return None
        workload = await read_scale(self._client, kind, (namespace, name), workload)
        self.planner.observe(kind, (namespace, name), workload)
        lender = newest_pod(namespace, workload, self._snapshot)
        return await self._client.find(POD.path(*lender)) if lender else None
