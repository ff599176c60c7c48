"""The unit: one Pod's worth of a buffer, cut down to what sizing and scheduling read. Equal units share work."""

from msgspec import Struct

from capacitybuffer.model.placement import (
    NodeRules,
    Peer,
    PodTerm,
    Spread,
)
from capacitybuffer.model.quantity import Amounts


class ServerlessRequest(Struct, frozen=True):
    """What a Pod asks of a cloud's serverless instances. A provider's subclass adds what sizes one."""

    enforced: bool
    """The cloud sends the Pod to a virtual node, whatever its node rules say."""
    waived_taints: tuple[str, ...]
    """Prefixes of the taints for which the cloud adds the toleration itself."""
    types: tuple[str, ...]
    families: tuple[str, ...]


class Unit(Struct, frozen=True, cache_hash=True):
    requests: Amounts
    limits: Amounts
    peer: Peer
    node_rules: NodeRules
    affinity: tuple[PodTerm, ...]
    spread: tuple[Spread, ...]
    host_network: bool
    serverless: tuple[ServerlessRequest, ...]
    """One for each provider that the Pod has something to say to."""
    priority: int
    priority_class: str
    may_preempt: bool
    quota_scopes: frozenset[str]
    unmodelled: tuple[str, ...]

    @property
    def forced_to_vci(self) -> bool:
        return any(request.enforced for request in self.serverless) or self.node_rules.only_virtual_nodes

    @property
    def waived_taints(self) -> tuple[str, ...]:
        return tuple(prefix for request in self.serverless for prefix in request.waived_taints)
