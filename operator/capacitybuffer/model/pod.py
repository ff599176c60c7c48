"""An existing Pod, cut down to the room that it takes."""

import sys
from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

from msgspec import Struct

from capacitybuffer.model import wire
from capacitybuffer.model.placement import ABOVE_ALL, Peer, read_peer
from capacitybuffer.model.quantity import Amounts, amounts
from capacitybuffer.model.resources import held_requests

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
    meant_for: str = ""
    """While it is not bound, the node that its affinity names. That is how a DaemonSet places its Pods."""
    volume_claims: tuple[str, ...] = ()


@lru_cache(maxsize=16384)
def _first_equal(value: Hashable) -> Hashable:
    return value


def _shared(value: _Value) -> _Value:
    """Replicas repeat their labels and requests, so keep one copy."""
    return cast(_Value, _first_equal(value))


def _nominated_at(pod: wire.Pod) -> int | None:
    if pod.spec.node_name or not pod.status.nominated_node_name:
        return None
    if pod.spec.priority is None:
        # Only a manifest that no API server has seen names a class without its value.
        return ABOVE_ALL - 1 if pod.spec.priority_class_name else 0
    return pod.spec.priority


def _meant_for(spec: wire.PodSpec) -> str:
    required = spec.affinity.node_affinity.required if spec.affinity and not spec.node_name else None
    for term in required.node_selector_terms if required else ():
        for field in term.match_fields:
            if field.operator == "In" and field.values:
                return field.values[0]
    return ""


def _volume_claims(pod: wire.Pod) -> tuple[str, ...]:
    names = []
    for volume in pod.spec.volumes:
        if volume.persistent_volume_claim is not None:
            names.append(volume.persistent_volume_claim.claim_name)
        elif volume.ephemeral is not None:
            names.append(f"{pod.metadata.name}-{volume.name}")
    return tuple(names)


def read_pod(pod: wire.Pod) -> Pod | None:
    """None for a finished Pod, which takes nothing."""
    if pod.status.phase in ("Succeeded", "Failed"):
        return None
    metadata = pod.metadata
    return Pod(
        node=sys.intern(pod.spec.node_name or pod.status.nominated_node_name),
        bound=bool(pod.spec.node_name),
        requests=_shared(amounts(held_requests(pod))),
        peer=_shared(read_peer(metadata, pod.spec, metadata.namespace, _nominated_at(pod))),
        host_network=pod.spec.host_network,
        on_every_node=any(owner.kind in ("DaemonSet", "Node") for owner in metadata.owner_references),
        created=metadata.creation_timestamp or "",
        unschedulable=any((c.type, c.status) == ("PodScheduled", "False") for c in pod.status.conditions),
        meant_for=_meant_for(pod.spec),
        volume_claims=_volume_claims(pod),
    )
