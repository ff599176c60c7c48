"""A Node without its heartbeats, so that equal values mean that nothing changed for us."""

import ipaddress
import re
import sys
from collections.abc import Collection

import msgspec
from msgspec import Struct

from capacitybuffer.model import wire
from capacitybuffer.model.names import INSTANCE_TYPE, VIRTUAL_NODE
from capacitybuffer.model.quantity import resource_list

CORDON = wire.Taint("node.kubernetes.io/unschedulable", "NoSchedule")
DEFAULT_MAX_PODS = 110
OS_LABEL = "kubernetes.io/os"
ARCH_LABEL = "kubernetes.io/arch"
_PRESSURE_TAINTS = {
    "DiskPressure": "node.kubernetes.io/disk-pressure",
    "PIDPressure": "node.kubernetes.io/pid-pressure",
}
_WITHOUT_IMAGE_VOLUMES = re.compile(r"containerd://v?(1\.|2\.0\.)|cri-o://1\.([12]\d|30)\.|docker://")


class Node(Struct, frozen=True):
    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    taints: tuple[wire.Taint, ...] = ()
    """The taints that keep Pods off, which leaves out PreferNoSchedule."""
    ready: bool = True
    cordoned: bool = False
    under_pressure: bool = False
    """Whether it is short of disk or of process IDs, so that its kubelet refuses new Pods."""
    cidr_addresses: int | None = None
    """The size of its podCIDR, or of the smaller one if it has two."""
    cloud: str = ""
    """The scheme of its providerID, such as `azure`."""
    capacity_to_come: dict[str, int] = {}
    """Its capacity of each extended resource that is not all allocatable yet, as while a driver installs."""
    mounts_images: bool = True
    """Whether its container runtime can mount an image volume. containerd can from 2.1, and CRI-O from 1.31."""
    annotations: dict[str, str] = {}
    declared_features: frozenset[str] | None = None
    """The features that its kubelet declares. None for a node that does not exist yet."""

    @property
    def instance_type(self) -> str:
        return self.labels.get(INSTANCE_TYPE, "")

    @property
    def virtual(self) -> bool:
        return self.labels.get(VIRTUAL_NODE[0]) == VIRTUAL_NODE[1]

    @property
    def without_state(self) -> "Node":
        """The node without its taints, readiness, cordon and pressure."""
        return msgspec.structs.replace(self, taints=(), ready=True, cordoned=False, under_pressure=False)

    def keeping_annotations(self, names: Collection[str]) -> "Node":
        """Drops all other annotations. Agents write reports into them, which must not make the node look changed."""
        kept = {name: value for name, value in self.annotations.items() if name in names}
        return msgspec.structs.replace(self, annotations=kept)


def _is_under_pressure(node: wire.Node) -> bool:
    """Reads both the conditions and the taints, since the taint comes a moment later."""
    by_condition = any(c.type in _PRESSURE_TAINTS and c.status == "True" for c in node.status.conditions)
    return by_condition or any(taint.key in _PRESSURE_TAINTS.values() for taint in node.spec.taints)


def read_node(node: wire.Node) -> Node:
    cidrs = [ipaddress.ip_network(cidr, strict=False) for cidr in (node.spec.pod_cidr, *node.spec.pod_cidrs) if cidr]
    allocatable = resource_list(node.status.allocatable or node.status.capacity)
    extended = resource_list({name: amount for name, amount in node.status.capacity.items() if "/" in name})
    return Node(
        name=node.metadata.name,
        labels={sys.intern(key): sys.intern(value) for key, value in node.metadata.labels.items()},
        allocatable=allocatable,
        taints=tuple(taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"),
        ready=all(c.status == "True" for c in node.status.conditions if c.type == "Ready"),
        cordoned=node.spec.unschedulable,
        under_pressure=_is_under_pressure(node),
        cidr_addresses=min((cidr.num_addresses for cidr in cidrs), default=None),
        cloud=node.spec.provider_id.rpartition("://")[0],
        capacity_to_come={name: amount for name, amount in extended.items() if amount > allocatable.get(name, 0)},
        mounts_images=not _WITHOUT_IMAGE_VOLUMES.match(node.status.node_info.container_runtime_version),
        annotations=node.metadata.annotations,
        declared_features=frozenset(map(sys.intern, node.status.declared_features)),
    )
