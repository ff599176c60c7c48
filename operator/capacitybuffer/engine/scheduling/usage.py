"""What Pods take from their nodes, in the form that the node table turns into a matrix."""

from collections.abc import Iterable

from capacitybuffer.engine.scheduling.filters.resources import footprint
from capacitybuffer.engine.scheduling.nodes import POD_SLOTS
from capacitybuffer.model.pod import Pod

Usage = dict[str, dict[str, int]]
"""By node, then by resource."""


def usage_of(pods: Iterable[Pod]) -> Usage:
    usage: Usage = {}
    charge_all(usage, pods, 1)
    return usage


def charge_all(usage: Usage, pods: Iterable[Pod], sign: int) -> None:
    """Pods that are alike are added up first, since a buffer may have thousands."""
    alike: dict[tuple[str, int, bool, bool], list[Pod]] = {}
    for pod in pods:
        alike.setdefault((pod.node, id(pod.requests), pod.host_network, pod.bound), []).append(pod)
    for group in alike.values():
        charge(usage, group[0], sign * len(group))


def charge(usage: Usage, pod: Pod, sign: int) -> None:
    """A node's totals are replaced and never changed, so a shallow copy of `usage` stays as it was."""
    used = dict(usage.get(pod.node, {}))
    for name, amount in footprint(pod.requests, pod.host_network, running=pod.bound).items():
        used[name] = used.get(name, 0) + sign * amount
    if used[POD_SLOTS]:
        usage[pod.node] = used
    else:
        del usage[pod.node]
