"""Finds the buffers whose count depends on more than the nodes that their units are placed on."""

from collections.abc import Iterable, Set

from msgspec.structs import replace

from capacitybuffer.engine.allocation.request import Request
from capacitybuffer.engine.fit.fit import Fit
from capacitybuffer.engine.fit.neighbours import Placement
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.peers import PeerIndex
from capacitybuffer.engine.snapshot.renumbering import Renumbering
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.model.pod_spec.constraints import NamespaceLabels, Peer
from capacitybuffer.model.unit import Unit


class Dependents:
    """An index from a changed Pod, node or placeholder to the buffers that it can affect from afar."""

    def __init__(self) -> None:
        self.on_pooled_supplies: set[Order] = set()
        """Those whose volumes or devices several nodes share."""
        self._peers: PeerIndex[Order] = PeerIndex()
        self._filed_as: dict[Order, Peer] = {}
        self._with_spread: dict[Order, Unit] = {}
        self._on_every_node: dict[Order, Unit] = {}
        """Those for which the scheduler's unluckiest order can change with the room on any of their nodes."""
        self._buffer_ids: dict[Order, str] = {}
        """What each buffer's placeholders are labelled with."""

    def add(self, request: Request, fit: Fit, table: NodeTable) -> None:
        order, unit = request.order, request.unit
        if request.placeholder:
            self._buffer_ids[order] = request.placeholder.buffer_id
        terms = [term for term in unit.peer.anti_affinity if term.topology_key != HOSTNAME]
        terms += [*unit.affinity, *(spread.term for spread in unit.spread)]
        terms += [request.routing.policy.pods] if request.routing else []
        if terms:
            # The index finds the peers whose anti-affinity selects a Pod, so all of these terms are filed as that.
            as_rules = tuple(replace(term, topology_key=HOSTNAME) for term in terms)
            self._filed_as[order] = replace(unit.peer, labels=(), anti_affinity=as_rules, ports=())
            self._peers.add(self._filed_as[order], order, 1)
        if unit.spread:
            self._with_spread[order] = unit
        if fit.topology.depends_on_order:
            self._on_every_node[order] = unit
        if unit.resolved and any(each.pooled is not None and each.taken_by(unit.resolved) for each in table.supplies):
            self.on_pooled_supplies.add(order)

    def remove(self, order: Order) -> None:
        if order in self._filed_as:
            self._peers.add(self._filed_as.pop(order), order, -1)
        self._buffer_ids.pop(order, None)
        self._with_spread.pop(order, None)
        self._on_every_node.pop(order, None)
        self.on_pooled_supplies.discard(order)

    def of_pod(self, pod: Peer, placed: PeerIndex[Placement], labels: NamespaceLabels) -> set[Order]:
        """The buffers that count such a Pod in a rule, or that it keeps out of a domain wider than its node."""
        orders: set[Order] = set()
        for found in self._peers.repelling(pod, labels, {HOSTNAME}):
            orders.update(*(self._peers.places[peer] for peer in found.having - found.sparing))
        for term in pod.anti_affinity:
            if term.topology_key != HOSTNAME:
                orders.update(each.order for peer in placed.selected_by(term, labels) for each in placed.places[peer])
        return orders

    def of_placeholders(self, buffer_ids: Set[str]) -> list[Order]:
        """The buffers whose placeholders are labelled with these ids."""
        return [order for order, each in self._buffer_ids.items() if each in buffer_ids] if buffer_ids else []

    def of_room_on(self, names: Iterable[str], table: NodeTable) -> list[Order]:
        """The buffers that any change in the room on these nodes can affect."""
        return _selecting(self._on_every_node, names, table)

    def of_nodes(self, names: Set[str], renumbering: Renumbering) -> set[Order]:
        """The buffers that these nodes' changes can affect, through their room or through a spread's domains."""
        # A cordon or a taint leaves a node in its domains, unless the spread honours taints.
        domains_differ = not all(map(renumbering.has_same_labels, names))
        spreading = {
            order: unit
            for order, unit in (self._with_spread.items() if names else ())
            if domains_differ or any(each.honours_taints for each in unit.spread)
        }
        orders = {order for order, unit in spreading.items() if not all(each.honours_affinity for each in unit.spread)}
        for table in (renumbering.old, renumbering.new):
            orders.update(_selecting(spreading | self._on_every_node, names, table))
        return orders


def _selecting(units: dict[Order, Unit], names: Iterable[str], table: NodeTable) -> list[Order]:
    nodes = [table.index[name] for name in names if name in table.index]
    return [order for order, unit in units.items() if table.match(unit).selected[nodes].any()] if nodes else []
