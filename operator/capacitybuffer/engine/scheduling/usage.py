"""What Pods take from their nodes, in the form that the node table turns into a matrix."""

from collections.abc import Iterable

from capacitybuffer.engine.scheduling.filters.resources import footprint
from capacitybuffer.engine.scheduling.nodes import POD_SLOTS
from capacitybuffer.model.pod import Pod

Usage = dict[str, dict[str, int]]
"""By node, then by resource."""


def usage_of(pods: Iterable[Pod]) -> Usage:
    usage: Usage = {}
    for pod in pods:
        charge(usage, pod, 1)
    return usage


def charge(usage: Usage, pod: Pod, sign: int) -> None:
    """A node's totals are replaced and never changed, so a shallow copy of `usage` stays as it was."""
    used = dict(usage.get(pod.node, {}))
    for name, amount in footprint(pod.requests, pod.host_network, running=pod.bound).items():
        used[name] = used.get(name, 0) + sign * amount
    if used[POD_SLOTS]:
        usage[pod.node] = used
    else:
        del usage[pod.node]
