"""What a fresh VKE node of an ECS type would hold."""

from fractions import Fraction

from msgspec import Struct

from capacitybuffer.model.config import ECSType, Network
from capacitybuffer.model.names import HOSTNAME, INSTANCE_TYPE
from capacitybuffer.model.node import Node
from capacitybuffer.model.quantity import ONE, thousandths
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.vke.catalogue import Catalogue
from capacitybuffer.providers.vke.density import ENI_IP, density_of
from capacitybuffer.providers.vke.vci import GIB, GPU

DEFAULT_MAX_PODS = 110

# From https://docs.byteplus.com/en/docs/vke/Node-resource-reservation-policies.
# Each band is its upper end, in cores or GiB, and the percentage that is reserved of it.
_CPU_BANDS = ((4, "0"), (64, "2.5"), (128, "1.25"), (2**63, "0.5"))
_CPU_BASE = 100
_MEMORY_BANDS = ((4, "25"), (8, "20"), (16, "10"), (128, "6"), (2**63, "2"))
_EVICTION_THRESHOLD = 300 * 2**20 * ONE


class TypeFit(Struct, frozen=True, rename="camel"):
    instance_type: str
    units_per_node: int
    bound_by: str
    nodes_needed: int | None
    not_checked: tuple[str, ...]
    """Requested resources that the catalogue says nothing of."""


def _reserved(amount: int, bands: tuple[tuple[int, str], ...], scale: int) -> int:
    total, lower = Fraction(0), 0
    for upper, percent in bands:
        total += max(0, min(amount, upper * scale) - lower) * Fraction(percent) / 100
        lower = upper * scale
    return int(total)


def fresh_node(ecs: ECSType, max_pods: int = DEFAULT_MAX_PODS) -> Node:
    if ecs.cpu is None or ecs.memory is None:
        raise ValueError(f"{ecs.name} needs cpu and memory in ecsInstanceTypes")
    cpu, memory = thousandths(ecs.cpu), thousandths(ecs.memory)
    allocatable = {
        "cpu": max(0, cpu - _CPU_BASE - _reserved(cpu, _CPU_BANDS, ONE)),
        "memory": max(0, memory - _EVICTION_THRESHOLD - _reserved(memory, _MEMORY_BANDS, GIB)),
        "pods": max_pods * ONE,
        GPU: ecs.gpus * ONE,
    }
    return Node(ecs.name, {INSTANCE_TYPE: ecs.name}, allocatable)


def fit_on_type(unit: Unit, replicas: int, node: Node, model: str, network: Network, catalogue: Catalogue) -> TypeFit:
    density = density_of(node, model, network, catalogue)
    bounds = {name: node.allocatable[name] // amount for name, amount in unit.requests if name in node.allocatable}
    # Under VPC-CNI the add-on's own Pod takes one of max-pods.
    slots = density.slots - (model == "vpc-cni")
    bounds["Pod density"] = slots if unit.host_network else min(slots, density.for_user)
    if unit.peer.ports or any(t.topology_key == HOSTNAME and t.selects(unit.peer, {}) for t in unit.peer.anti_affinity):
        bounds["one per node"] = 1
    bound_by = min(bounds, key=bounds.__getitem__)
    per_node = bounds[bound_by]
    unknown = tuple(name for name, _ in unit.requests if name not in node.allocatable and name != ENI_IP)
    return TypeFit(node.name, per_node, bound_by, -(-replicas // per_node) if per_node else None, unknown)
