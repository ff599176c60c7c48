"""What a new node of one instance type would hold."""

from msgspec import Struct

from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.model.node import Node
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.interface import PodNetwork
from capacitybuffer.providers.vke.density import ENI_IP


class TypeFit(Struct, frozen=True, rename="camel"):
    instance_type: str
    units_per_node: int
    bound_by: str
    nodes_needed: int | None
    not_checked: tuple[str, ...]
    """Requested resources that the catalogue says nothing of."""


def fit_on_type(unit: Unit, replicas: int, node: Node, network: PodNetwork) -> TypeFit:
    density = network.density_of(node)
    bounds = {name: node.allocatable[name] // amount for name, amount in unit.requests if name in node.allocatable}
    # Under VPC-CNI the add-on's own Pod takes one of max-pods.
    slots = density.slots - network.agent_pods
    bounds["Pod density"] = slots if unit.host_network else min(slots, density.for_user)
    if unit.peer.ports or any(t.topology_key == HOSTNAME and t.selects(unit.peer, {}) for t in unit.peer.anti_affinity):
        bounds["one per node"] = 1
    bound_by = min(bounds, key=bounds.__getitem__)
    per_node = bounds[bound_by]
    unknown = tuple(name for name, _ in unit.requests if name not in node.allocatable and name != ENI_IP)
    return TypeFit(node.name, per_node, bound_by, -(-replicas // per_node) if per_node else None, unknown)
