"""Node objects that look like VKE's. No machine stands behind them."""

from dataclasses import dataclass

from capacitybuffer.model.config import Config
from capacitybuffer.model.names import HOSTNAME, VIRTUAL_NODE
from capacitybuffer.model.quantity import show
from capacitybuffer.model.wire import Json
from capacitybuffer.providers.vke.catalogue import Catalogue
from capacitybuffer.providers.vke.density import VPC_CNI_AGENT
from capacitybuffer.providers.vke.node_types import fresh_node

ZONE = "topology.kubernetes.io/zone"
_ZONES = ("cn-beijing-a", "cn-beijing-b")
_VCI_SLOTS = "6000"


@dataclass(frozen=True)
class Pool:
    name: str
    instance_type: str
    size: int

    def node(self, number: int) -> Json:
        fresh = fresh_node(Catalogue(Config()).ecs[self.instance_type])
        allocatable = {name: show(name, amount) for name, amount in fresh.allocatable.items() if amount}
        labels = fresh.labels | {"pool": self.name, ZONE: _ZONES[number % len(_ZONES)]}
        return node_object(f"{self.name}-{number}", allocatable, labels)


POOLS = (Pool("general", "ecs.g3i.xlarge", 2), Pool("batch", "ecs.g3i.xlarge", 1), Pool("small", "ecs.g3i.large", 1))


def node_object(name: str, allocatable: dict[str, str], labels: dict[str, str], spec: Json | None = None) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name, **labels}},
        "spec": spec or {},
        "status": {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
        },
    }


def virtual_node() -> Json:
    taint = {"key": "vci.vke.volcengine.com/node-type", "value": "vci", "effect": "NoSchedule"}
    labels = {VIRTUAL_NODE[0]: VIRTUAL_NODE[1], ZONE: _ZONES[0]}
    allocatable = {"cpu": "100000", "memory": "400000Gi", "pods": _VCI_SLOTS}
    return node_object(f"vci-node1-{_ZONES[0]}", allocatable, labels, {"taints": [taint]})


def vke_cluster() -> list[Json]:
    """The nodes, and a stand-in for the VPC-CNI add-on, by which the operator tells the network model."""
    namespace, name = VPC_CNI_AGENT
    pod = {"hostNetwork": True, "containers": [{"name": name, "image": Config().placeholders.image}]}
    add_on = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"namespace": namespace, "name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    }
    return [*(pool.node(number) for pool in POOLS for number in range(pool.size)), virtual_node(), add_on]
