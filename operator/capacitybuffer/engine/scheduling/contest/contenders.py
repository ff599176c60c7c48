"""The buffers whose units have a choice of nodes, kept so that a younger one can weigh them all in one step."""

import bisect
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from capacitybuffer.engine.scheduling.nodes import Ints, Mask, Needs, NodeTable
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.placement import NamespaceLabels, Peer
from capacitybuffer.model.unit import Unit


@dataclass(frozen=True, eq=False)
class Contender:
    order: Order
    unit: Unit
    needs: Needs
    node_bits: bytes
    """Where its Pods could be bound, packed."""
    least: int
    """What it was promised."""
    most: int
    """What it could get with luck."""
    one_per_node: bool
    plain: bool
    """Whether nothing but resources and `one_per_node` limits it."""

    @property
    def nodes(self) -> Ints:
        return np.unpackbits(np.frombuffer(self.node_bits, dtype=np.uint8)).nonzero()[0]


@dataclass
class Ties:
    """The older buffers that reach a unit by a rule, and not only by taking resources."""

    closing: list[tuple[str, str, set[Contender]]] = field(default_factory=list)
    """Each Pod of theirs can close one domain: the cause, the topology key (empty for one node), and who."""
    crowding: set[Contender] = field(default_factory=set)
    """Their Pods count in its spread."""
    anchoring: set[Contender] = field(default_factory=set)
    """Their Pods satisfy its affinity."""
    may_open_nodes: bool = False

    @property
    def everyone(self) -> set[Contender]:
        return self.crowding.union(self.anchoring, *(who for _, _, who in self.closing))

    def __bool__(self) -> bool:
        return bool(self.closing or self.crowding or self.anchoring)


class Contenders:
    """Those with the same nodes and the same needs are one class."""

    def __init__(self, table: NodeTable, namespace_labels: NamespaceLabels) -> None:
        self._namespace_labels = namespace_labels
        self._all: list[Contender] = []
        self._peers: PeerIndex[Contender] = PeerIndex()
        self._classes: dict[tuple[bytes, Needs], int] = {}
        self._class_and_units = np.zeros((16, 2), dtype=np.int64)
        self._vectors = np.zeros((16, len(table.capacity)), dtype=np.int64)
        self._node_bits = np.zeros((16, -(-len(table) // 8)), dtype=np.uint8)

    def add(self, contender: Contender) -> None:
        key = contender.node_bits, contender.needs
        if key not in self._classes:
            number = self._classes[key] = len(self._classes)
            self._vectors, self._node_bits = _with_row(self._vectors, number), _with_row(self._node_bits, number)
            self._vectors[number] = contender.needs.vector.ravel()
            self._node_bits[number] = np.frombuffer(contender.node_bits, dtype=np.uint8)
        position, end = self._position(contender.order), len(self._all)
        rows = self._class_and_units = _with_row(self._class_and_units, end)
        rows[position + 1 : end + 1] = rows[position:end]
        rows[position] = self._classes[key], contender.most
        self._all.insert(position, contender)
        self._peers.add(contender.unit.peer, contender, 1)

    def withdraw(self, order: Order) -> None:
        position, end = self._position(order), len(self._all)
        if position < end and self._all[position].order == order:
            self._class_and_units[position : end - 1] = self._class_and_units[position + 1 : end]
            contender = self._all.pop(position)
            self._peers.add(contender.unit.peer, contender, -1)

    def before(self, order: Order) -> "Older":
        end, classes = self._position(order), len(self._classes)
        return Older(self._all, self._class_and_units[:end], self._vectors[:classes], self._node_bits[:classes])

    def ties(self, unit: Unit, order: Order) -> Ties:
        index, labels, ties = self._peers, self._namespace_labels, Ties()

        def older(peers: list[Peer]) -> set[Contender]:
            return {each for peer in peers for each in index.places[peer] if each.order < order}

        closing = [("host ports", "", older(list(index.holding_ports_of(unit.peer))))] if unit.peer.ports else []
        apart: dict[str, list[Peer]] = {}
        for term in unit.peer.anti_affinity:
            apart.setdefault(term.topology_key, []).extend(index.selected_by(term, labels))
        for key, peer in index.repelling(unit.peer, labels):
            apart.setdefault(key, []).append(peer)
        if unit.node_rules.pinned_to:
            # It skips the scheduler, which alone checks anti-affinity.
            apart = {}
        closing += [(f"Pod anti-affinity on {key}", key, older(peers)) for key, peers in sorted(apart.items())]
        for spread in unit.spread:
            key, counted = spread.term.topology_key, older(index.selected_by(spread.term, labels))
            if spread.term.selects(unit.peer, labels):
                ties.crowding |= counted
            elif counted:
                closing.append((f"topology spread over {key}", key, counted))
                ties.may_open_nodes = True
        if unit.affinity:
            wanted = index.selected_by(unit.affinity[0], labels)
            ties.anchoring = older([peer for peer in wanted if all(t.selects(peer, labels) for t in unit.affinity)])
        ties.closing = [each for each in closing if each[2]]
        ties.may_open_nodes |= bool(ties.anchoring)
        return ties

    def _position(self, order: Order) -> int:
        if not self._all or self._all[-1].order < order:
            return len(self._all)
        return bisect.bisect_left(self._all, order, key=lambda contender: contender.order)


@dataclass(frozen=True, eq=False)
class Older:
    """The contenders before some buffer. It is good until the next change to them."""

    contenders: list[Contender]
    """May go on past the older ones."""
    class_and_units: Ints
    vectors: Ints
    """A row for each class, as is the next."""
    node_bits: np.ndarray

    @cached_property
    def units(self) -> Ints:
        """For each class."""
        classes, units = self.class_and_units.T
        return np.bincount(classes, units, len(self.vectors)).astype(np.int64)

    def classes_on(self, node_bits: bytes) -> Mask:
        overlap: Mask = (self.node_bits & np.frombuffer(node_bits, dtype=np.uint8)).any(axis=1)
        return overlap & (self.units > 0)

    def members(self, classes: Mask, most: int) -> list[Contender] | None:
        """None if there are more than `most`."""
        positions = classes[self.class_and_units[:, 0]].nonzero()[0]
        return None if len(positions) > most else [self.contenders[position] for position in positions.tolist()]


def packed(nodes: Ints, size: int) -> bytes:
    mask = np.zeros(size, dtype=bool)
    mask[nodes] = True
    return np.packbits(mask).tobytes()


def _with_row(array: np.ndarray, row: int) -> np.ndarray:
    return array if row < len(array) else np.concatenate([array, np.zeros_like(array)])
