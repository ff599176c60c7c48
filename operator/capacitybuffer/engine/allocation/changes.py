"""What has changed in the cluster and among the requests since an allocation last looked."""

from dataclasses import dataclass, field
from typing import NamedTuple

from capacitybuffer.engine.allocation.request import Request
from capacitybuffer.engine.snapshot.reader import Change
from capacitybuffer.model.kinds import NODE, PLACEHOLDER_DEPLOYMENT, POD
from capacitybuffer.model.names import BUFFER_LABEL, Key
from capacitybuffer.model.objects.pod import Pod
from capacitybuffer.model.pod_spec.constraints import Peer


class Arrival(NamedTuple):
    """A Pod that has come to a node, or has changed there."""

    node: str
    pod: Peer
    has_claims: bool


@dataclass
class Changes:
    """The changes, as far as a repair needs them to find the buffers that they concern."""

    edits: dict[Key, Request | None] = field(default_factory=dict)
    """Each buffer's new request, or None if it has gone."""
    nodes: set[str] = field(default_factory=set)
    """The nodes that have changed themselves."""
    lost_placeholders: set[str] = field(default_factory=set)
    """The ids of the buffers of which a placeholder no longer holds room. That room may be taken already."""
    others: bool = False
    """Whether anything but Pods and placeholders changed. Only a new view shows whom that concerns."""
    in_cluster: bool = False
    """Whether any object changed, so that the view is out of date."""
    _pods: set[Peer] = field(default_factory=set)
    _arrivals: set[Arrival] = field(default_factory=set)
    _nodes_of_pods: set[str] = field(default_factory=set)

    @property
    def are_unread(self) -> bool:
        return bool(self.edits or self.others or self._pods)

    def observe(self, change: Change) -> None:
        self.in_cluster = True
        if change.kind is NODE:
            self.nodes.add(change.key[1])
        if change.kind is POD and _holds_room(change.old) and not _holds_room(change.new):
            self.lost_placeholders.add(change.old.peer.label(BUFFER_LABEL))
        self.others |= change.kind not in (POD, PLACEHOLDER_DEPLOYMENT) or change.bears_on_claims
        for pod in filter(None, (change.old, change.new)) if change.kind is POD else ():
            self.others |= pod.on_every_node
            if pod.node:
                self._pods.add(pod.peer)
                self._nodes_of_pods.add(pod.node)
                if pod is change.new:
                    self._arrivals.add(Arrival(pod.node, pod.peer, change.bears_on_claims))

    def read_pods(self) -> tuple[set[Peer], set[Arrival], set[str]]:
        """Returns the Pods that came or went since the last call, those that came, and all their nodes."""
        unread = self._pods, self._arrivals, self._nodes_of_pods
        self._pods, self._arrivals, self._nodes_of_pods = set(), set(), set()
        return unread


def _holds_room(pod: Pod | None) -> bool:
    """Whether it is a placeholder that has a sandbox and is not leaving."""
    return bool(pod and pod.has_sandbox and not pod.peer.terminating and pod.peer.label(BUFFER_LABEL))
