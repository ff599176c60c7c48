"""How many Pods a VKE node really holds. Its network model can run out of addresses well before max-pods."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from capacitybuffer.model.kinds import DAEMON_SET, NODE
from capacitybuffer.model.node import Node
from capacitybuffer.model.quantity import ONE
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.providers.interface import Density
from capacitybuffer.providers.vke.catalogue import Catalogue
from capacitybuffer.providers.vke.config import Network

ENI_IP = "vke.volcengine.com/eni-ip"
BRANCH_ENI = "vke.volcengine.com/branch-eni"
TRUNK_ANNOTATION = "k8s.volcengine.com/trunk-eni"
VPC_CNI_AGENT = ("kube-system", "cello")
FLANNEL_AGENT = ("kube-flannel", "kube-flannel-ds")


def network_model(network: Network, snapshot: Snapshot) -> str:
    if network.model != "auto":
        return network.model
    if snapshot[DAEMON_SET].get(VPC_CNI_AGENT) is not None or _any_advertises_addresses(snapshot[NODE].values()):
        return "vpc-cni"
    return "other" if snapshot[DAEMON_SET].get(FLANNEL_AGENT) is None else "flannel"


def _any_advertises_addresses(nodes: Iterable[Node]) -> bool:
    return any(ENI_IP in node.allocatable for node in nodes)


def density_of(node: Node, model: str, network: Network, catalogue: Catalogue) -> Density:
    max_pods = node.allocatable.get("pods", 0) // ONE
    if model == "vpc-cni" and not node.virtual:
        return _vpc_cni(node, max_pods, network, catalogue)
    if model == "flannel" and not node.virtual:
        if limit := network.flannel_max_pods_per_node:
            return Density(min(max_pods, limit), None, f"min(max-pods {max_pods}, Flannel maximum {limit})")
        if limit := node.cidr_addresses:
            return Density(min(max_pods, limit), None, f"min(max-pods {max_pods}, {limit} addresses in podCIDR)")
    return Density(max_pods, None, f"max-pods {max_pods}")


def _vpc_cni(node: Node, max_pods: int, network: Network, catalogue: Catalogue) -> Density:
    addresses, advertised, steps = None, None, []
    advertised_branches = node.allocatable.get(BRANCH_ENI, 0) // ONE
    if ecs := catalogue.ecs.get(node.instance_type):
        annotation = node.annotations.get(TRUNK_ANNOTATION)
        trunk = annotation is not None or (network.trunk_eni and ecs.branch_enis > 0)
        reserved, branches = (2, _branch_limit(annotation or "")) if trunk else (1, 0)
        if branches is None:
            branches = advertised_branches or ecs.branch_enis
        addresses = max(0, ecs.enis - reserved) * ecs.ips_per_eni + branches
        plus_branches = f" + {branches} branches" if trunk else ""
        steps.append(
            f"({ecs.enis} ENIs - {reserved}) x {ecs.ips_per_eni} + 1{plus_branches} = {addresses + 1}, "
            f"{addresses} for the user"
        )
    if ENI_IP in node.allocatable:
        advertised = node.allocatable[ENI_IP] // ONE + advertised_branches
        steps.append(f"{advertised} addresses advertised")
    formula = "; ".join([*(steps or ["ENIs unknown"]), f"max-pods {max_pods}"])
    return Density(max_pods, addresses, formula, known=bool(steps), advertised=advertised)


class _Trunk(Struct, rename="camel"):
    branch_limit: int


def _branch_limit(annotation: str) -> int | None:
    try:
        return max(0, msgspec.json.decode(annotation, type=_Trunk, strict=False).branch_limit)
    except msgspec.MsgspecError:
        return None
