"""An existing Pod, cut down to the room that it takes."""

import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

from msgspec import Struct

from capacitybuffer.model import wire
from capacitybuffer.model.placement import Peer, read_peer
from capacitybuffer.model.quantity import Amounts, amounts, resource_list
from capacitybuffer.model.resources import Totals, declared_requests, pod_requests, raise_to

_Value = TypeVar("_Value", bound=Hashable)


class Pod(Struct, frozen=True, gc=False):
    node: str
    """Where it is bound, or where the scheduler keeps room for it after a preemption. Empty while it waits."""
    bound: bool
    requests: Amounts
    peer: Peer
    host_network: bool
    on_every_node: bool
    """A DaemonSet's or a static Pod, which a new node would get too."""
    created: str
    unschedulable: bool = False
    """The scheduler has turned it down, or a gate keeps it from looking."""


@lru_cache(maxsize=16384)
def _first_equal(value: Hashable) -> Hashable:
    return value


def _shared(value: _Value) -> _Value:
    """Replicas repeat their labels and requests, so keep one copy."""
    return cast(_Value, _first_equal(value))


def _held_requests(pod: wire.Pod) -> Totals:
    """During an in-place resize a container holds the larger of its old and its new size."""
    statuses = {s.name: s for s in pod.status.container_statuses + pod.status.init_container_statuses}
    refused = any(c.type == "PodResizePending" and c.reason == "Infeasible" for c in pod.status.conditions)

    def needs(container: wire.Container) -> Totals:
        status = statuses.get(container.name)
        if status is None or status.resources is None:
            return declared_requests(container)
        held = raise_to(resource_list(status.resources.requests), resource_list(status.allocated_resources))
        return held if refused else raise_to(held, declared_requests(container))

    return pod_requests(pod.spec, needs)


def read_pod(pod: wire.Pod) -> Pod | None:
    """None for a finished Pod, which takes nothing."""
    if pod.status.phase in ("Succeeded", "Failed"):
        return None
    metadata = pod.metadata
    return Pod(
        node=sys.intern(pod.spec.node_name or pod.status.nominated_node_name),
        bound=bool(pod.spec.node_name),
        requests=_shared(amounts(_held_requests(pod))),
        peer=_shared(read_peer(metadata, pod.spec, metadata.namespace)),
        host_network=pod.spec.host_network,
        on_every_node=any(owner.kind in ("DaemonSet", "Node") for owner in metadata.owner_references),
        created=metadata.creation_timestamp or "",
        unschedulable=any((c.type, c.status) == ("PodScheduled", "False") for c in pod.status.conditions),
    )
