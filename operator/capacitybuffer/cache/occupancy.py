"""What existing Pods take from each node, kept up to date one Pod at a time, so that no recount goes over all Pods."""

from capacitybuffer.engine.snapshot.peers import PeerIndex
from capacitybuffer.engine.snapshot.usage import Usage, charge
from capacitybuffer.engine.snapshot.view import PodsOnNodes
from capacitybuffer.model.objects.pod import Pod


class Occupancy:
    """Running totals of what a set of Pods takes on each node, and an index of their labels and rules."""

    def __init__(self) -> None:
        self._usage: Usage = {}
        self._nominated: dict[int, Usage] = {}
        self._peers: PeerIndex[str] = PeerIndex()

    def add(self, pod: Pod, sign: int) -> None:
        """Adds a Pod to the totals, or takes it away if `sign` is -1."""
        self._peers.add(pod.peer, pod.node, sign)
        charge(self._usage, pod, sign)
        priority = pod.peer.nominated_at
        if priority is not None:
            charge(self._nominated.setdefault(priority, {}), pod, sign)
            if not self._nominated[priority]:
                del self._nominated[priority]

    def freeze(self, live_peers: bool = False) -> PodsOnNodes:
        nominated = {priority: usage.copy() for priority, usage in self._nominated.items()}
        return PodsOnNodes(self._usage.copy(), self._peers if live_peers else self._peers.freeze(), nominated)
