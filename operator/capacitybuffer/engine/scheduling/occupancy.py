"""What existing Pods take from each node, kept up to date one Pod at a time."""

from collections.abc import Iterable

from capacitybuffer.engine.scheduling.filters.resources import footprint
from capacitybuffer.engine.scheduling.nodes import POD_SLOTS
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.model.pod import Pod

_Usage = dict[str, dict[str, int]]


class Occupancy:
    def __init__(self) -> None:
        self.used: _Usage = {}
        self.used_by_daemons: _Usage = {}
        self.peers: PeerIndex[str] = PeerIndex()
        self.daemon_peers: PeerIndex[str] = PeerIndex()

    def replace(self, old: Pod | None, new: Pod | None) -> bool:
        """Whether any node is affected."""
        changes = [(pod, sign) for pod, sign in ((new, 1), (old, -1)) if pod and pod.node]
        for pod, sign in changes:
            self.peers.add(pod.peer, pod.node, sign)
            _charge(self.used, pod, sign)
            if pod.on_every_node:
                self.daemon_peers.add(pod.peer, pod.node, sign)
                _charge(self.used_by_daemons, pod, sign)
        return bool(changes)


def usage_of(pods: Iterable[Pod]) -> _Usage:
    usage: _Usage = {}
    for pod in pods:
        _charge(usage, pod, 1)
    return usage


def _charge(usage: _Usage, pod: Pod, sign: int) -> None:
    used = usage.setdefault(pod.node, {})
    for name, amount in footprint(pod.requests, pod.host_network).items():
        used[name] = used.get(name, 0) + sign * amount
    if not used[POD_SLOTS]:
        del usage[pod.node]
