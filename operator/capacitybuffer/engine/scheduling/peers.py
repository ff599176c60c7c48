"""Finding Pods by their labels, their anti-affinity and their host ports, without a scan of the cluster."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from capacitybuffer.model.placement import NamespaceLabels, Peer, PodTerm
from capacitybuffer.model.selectors import NOTHING

Place = TypeVar("Place", bound=Hashable)


class PeerIndex(Generic[Place]):
    """How many Pods of each peer are in each place."""

    def __init__(self) -> None:
        self.places: dict[Peer, dict[Place, int]] = {}
        self._filed: dict[Hashable, set[Peer]] = {}
        self._frozen: PeerIndex[Place] | None = None
        self.nominated = 0
        """How many of the Pods are not on their nodes yet. Mostly none, which spares the filters a second look."""

    def freeze(self) -> "PeerIndex[Place]":
        """A copy that later changes do not reach. It shares each inner table until that table next changes."""
        frozen = self._frozen = PeerIndex()
        frozen.places, frozen._filed = self.places.copy(), self._filed.copy()
        frozen.nominated = self.nominated
        return frozen

    def branch(self) -> "PeerIndex[Place]":
        """A copy of a frozen index, to add to."""
        branch: PeerIndex[Place] = PeerIndex()
        branch.places, branch._filed = self.places.copy(), self._filed.copy()
        branch.nominated, branch._frozen = self.nominated, self
        return branch

    def add(self, peer: Peer, place: Place, change: int) -> None:
        if peer.nominated_at is not None:
            self.nominated += change
        counts = self.places.get(peer)
        if counts is None:
            counts = self.places[peer] = {}
            for heading in _headings(peer):
                self._editable(heading).add(peer)
        elif self._frozen and self._frozen.places.get(peer) is counts:
            counts = self.places[peer] = counts.copy()
        counts[place] = counts.get(place, 0) + change
        if not counts[place]:
            del counts[place]
        if not counts:
            del self.places[peer]
            for heading in _headings(peer):
                self._editable(heading).discard(peer)
                if not self._filed[heading]:
                    del self._filed[heading]

    def _editable(self, heading: Hashable) -> set[Peer]:
        peers = self._filed.setdefault(heading, set())
        if self._frozen and self._frozen._filed.get(heading) is peers:
            peers = self._filed[heading] = peers.copy()
        return peers

    def selected_by(self, term: PodTerm, namespace_labels: NamespaceLabels) -> list[Peer]:
        options = [
            [self._filed.get((requirement.key, value), ()) for value in set(requirement.values)]
            for requirement in term.selector
            if requirement.operator == "In"
        ]
        if term.namespace_selector == NOTHING:
            options.append([self._filed.get(namespace, ()) for namespace in set(term.namespaces)])
        if not options:
            return [peer for peer in self.places if term.selects(peer, namespace_labels)]
        fewest = min(options, key=lambda groups: sum(map(len, groups)))
        return [peer for group in fewest for peer in group if term.selects(peer, namespace_labels)]

    def repelling(self, newcomer: Peer, namespace_labels: NamespaceLabels) -> Iterator[tuple[str, Peer]]:
        """Each peer whose anti-affinity selects the newcomer, after the topology key of that term."""
        for label in (None, *newcomer.labels):
            for peer in self._filed.get((_REPELS, label), ()):
                for term in peer.anti_affinity:
                    if term.selects(newcomer, namespace_labels):
                        yield term.topology_key, peer

    def holding_ports_of(self, newcomer: Peer) -> Iterator[Peer]:
        for port in newcomer.ports:
            yield from (peer for peer in self._filed.get(port.port, ()) if any(map(port.clashes, peer.ports)))


_REPELS = object()


def _headings(peer: Peer) -> set[Hashable]:
    headings: set[Hashable] = {peer.namespace, *peer.labels, *(port.port for port in peer.ports)}
    for term in peer.anti_affinity:
        # A term is filed under labels one of which its targets must have, or under None if there are no such.
        needed = next((requirement for requirement in term.selector if requirement.operator == "In"), None)
        labels = [(needed.key, value) for value in needed.values] if needed else [None]
        headings.update((_REPELS, label) for label in labels)
    return headings
