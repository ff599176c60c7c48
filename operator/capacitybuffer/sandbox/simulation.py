"""Stand-ins for the kubelets and for an autoscaler. They start no container and no machine."""

import contextlib
import time

from capacitybuffer.engine.scheduling.nodes import NodeTable
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model.kinds import NODE, POD
from capacitybuffer.model.template import freeze
from capacitybuffer.model.wire import Json
from capacitybuffer.providers.vke.density import Density
from capacitybuffer.sandbox.api import Api, Refused
from capacitybuffer.sandbox.nodes import Pool

MOST_ADDED_NODES = 20
_BOOT_SECONDS = 3.0
_RUNNING = {"phase": "Running", "conditions": [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]}


def play_kubelet(api: Api) -> bool:
    """Mark bound Pods as running and finish the terminating. Returns whether there was anything to do."""
    busy = False
    for pod in api.items(POD):
        metadata = pod["metadata"]
        path = POD.path(metadata["namespace"], metadata["name"])
        # The Pod may go at any moment.
        with contextlib.suppress(Refused):
            if metadata.get("deletionGracePeriodSeconds"):
                api.call("DELETE", path, {"gracePeriodSeconds": 0})
                busy = True
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                number = int(metadata["uid"][:4], 16)
                address = f"10.244.{number // 256}.{number % 256}"
                api.call("PATCH", path + "/status", {"status": _RUNNING | {"podIP": address}})
                busy = True
    return busy


class Autoscaler:
    """Adds one node at a time to the first pool whose nodes would take an unschedulable Pod. It removes none."""

    def __init__(self, api: Api, pools: list[Pool]) -> None:
        self._api = api
        self._sizes = {pool: pool.size for pool in pools}
        self._needed_since: float | None = None
        self.added: list[str] = []

    def step(self) -> bool:
        """Returns whether a node is on its way or has just been added."""
        waiting = [pod for pod in self._api.items(POD, query="fieldSelector=spec.nodeName=") if _unschedulable(pod)]
        pool = next((pool for pod in waiting for pool in self._sizes if self._would_take(pool, pod)), None)
        if pool is None or len(self.added) >= MOST_ADDED_NODES:
            self._needed_since = None
            return False
        self._needed_since = self._needed_since or time.monotonic()
        if time.monotonic() > self._needed_since + _BOOT_SECONDS:
            node = self._api.call("POST", NODE.path(), pool.node(self._sizes[pool]))
            self._sizes[pool] += 1
            self._needed_since = None
            self.added.append(node["metadata"]["name"])
        return True

    def _would_take(self, pool: Pool, pod: Json) -> bool:
        node = NODE.read_json(pool.node(self._sizes[pool]))
        table = NodeTable([node] if node else [], lambda _: Density(1, None, ""))
        unit = read_unit(pod["metadata"]["namespace"], freeze(pod))
        return len(table.match(unit).usable) > 0 and bool(table.needs(unit).room_by_resource(table.capacity).all())


def _unschedulable(pod: Json) -> bool:
    refused = any(condition.get("reason") == "Unschedulable" for condition in pod["status"].get("conditions", ()))
    return refused and not pod["status"].get("nominatedNodeName")
