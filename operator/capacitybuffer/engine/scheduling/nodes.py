"""The nodes as arrays, with every answer that depends on nodes alone computed once per shape."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capacitybuffer.model import wire
from capacitybuffer.model.node import CORDON, Node
from capacitybuffer.model.placement import NodeRules
from capacitybuffer.model.quantity import Amounts, scheduler_amount
from capacitybuffer.model.selectors import Requirement, Selector
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.vke.density import Density

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

POD_SLOTS = "pods"
ADDRESSES = "Pod addresses"
UNLIMITED = 2**60
SLOTS_ROW, ADDRESSES_ROW, CPU_ROW, MEMORY_ROW, _ABSENT_ROW = range(5)

_MOST_SLOTS = 2**31
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "vke.volcengine.com/node-initializing",
    "node.willDelete",
    "ToBeDeletedByClusterAutoscaler",
)


def footprint(requests: Amounts, host_network: bool) -> dict[str, int]:
    """All that one Pod takes from a node, in the scheduler's units."""
    taken = {POD_SLOTS: 1} if host_network else {POD_SLOTS: 1, ADDRESSES: 1}
    return taken | {name: scheduler_amount(name, amount) for name, amount in requests}


@dataclass(frozen=True, eq=False)
class Needs:
    names: tuple[str, ...]
    rows: Ints
    amounts: Ints
    """A column, one entry for each of `rows`."""
    vector: Ints
    """The same as a column over all of the table's rows."""

    def room_by_resource(self, free: Ints) -> Ints:
        room: Ints = free[self.rows] // self.amounts
        return np.maximum(room, 0)


@dataclass(frozen=True, eq=False)
class Match:
    selected: Mask
    tolerated: Mask
    matching: Ints
    """The nodes that are meant for the unit."""
    usable: Ints
    """Those of them that take Pods now."""
    all_known: bool


class NodeTable:
    def __init__(self, nodes: Iterable[Node], density_of: Callable[[Node], Density]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.index = {node.name: number for number, node in enumerate(self.nodes)}
        self.densities = [density_of(node) for node in self.nodes]
        self.rows = {POD_SLOTS: SLOTS_ROW, ADDRESSES: ADDRESSES_ROW, "cpu": CPU_ROW, "memory": MEMORY_ROW}
        others = sorted({name for node in self.nodes for name in node.allocatable} - self.rows.keys())
        self.rows.update((name, row) for row, name in enumerate(others, _ABSENT_ROW + 1))
        self.capacity = self.matrix(
            (node.name, _capacity(node, density)) for node, density in zip(self.nodes, self.densities, strict=True)
        )
        self.ready = self._mask(node.ready for node in self.nodes)
        self.virtual = self._mask(node.virtual for node in self.nodes)
        self.known = self._mask(density.known for density in self.densities)
        self._cordoned = self._mask(node.cordoned for node in self.nodes)
        self._taint_ids, self._taint_sets = _numbered(node.taints for node in self.nodes)
        self._kinds = _numbered((n.instance_type, d) for n, d in zip(self.nodes, self.densities, strict=True))[0]
        self._domains: dict[str, tuple[Ints, list[str]]] = {}
        self._matches: dict[tuple[NodeRules, bool, tuple[str, ...]], Match] = {}
        self._needs: dict[tuple[Amounts, bool], Needs] = {}

    def __len__(self) -> int:
        return len(self.nodes)

    def matrix(self, amounts_by_node: Iterable[tuple[str, dict[str, int]]]) -> Ints:
        """A row for each resource and a column for each node."""
        rows = [[0] * len(self.nodes) for _ in range(len(self.rows) + 1)]
        for node, amounts in amounts_by_node:
            if (column := self.index.get(node)) is not None:
                for name, amount in amounts.items():
                    if name in self.rows:
                        rows[self.rows[name]][column] = min(amount, UNLIMITED)
        return np.array(rows, dtype=np.int64)

    def domains(self, label: str) -> tuple[Ints, list[str]]:
        """Each node's number for its value of the label (-1 without it), and the values by number."""
        if label not in self._domains:
            self._domains[label] = _numbered(node.labels.get(label) for node in self.nodes)
        return self._domains[label]

    def one_of_each_kind(self, nodes: Ints) -> list[int]:
        """One node for each pair of instance type and density among them."""
        return [int(node) for node in nodes[np.unique(self._kinds[nodes], return_index=True)[1]]]

    def needs(self, unit: Unit) -> Needs:
        # A VCI instance is made to measure, so it takes nothing of a virtual node but a slot.
        key = ((), True) if unit.forced_to_vci else (unit.requests, unit.host_network)
        if key not in self._needs:
            taken = footprint(*key)
            rows = np.array([self.rows.get(name, _ABSENT_ROW) for name in taken])
            amounts = np.array([[min(amount, UNLIMITED + 1)] for amount in taken.values()])
            vector = np.zeros((len(self.capacity), 1), dtype=np.int64)
            vector[rows] = amounts
            self._needs[key] = Needs(tuple(taken), rows, amounts, vector)
        return self._needs[key]

    def match(self, unit: Unit) -> Match:
        key = unit.node_rules, unit.forced_to_vci, unit.waived_taints
        if key not in self._matches:
            self._matches[key] = self._match(unit)
        return self._matches[key]

    def _match(self, unit: Unit) -> Match:
        rules = unit.node_rules
        selected = self._selected(rules)

        def blocking(taints: tuple[wire.Taint, ...]) -> list[wire.Taint]:
            waived = unit.waived_taints
            return [taint for taint in taints if not rules.tolerates(taint) and not taint.key.startswith(waived)]

        blocked_by = [blocking(taints) for taints in self._taint_sets]
        tolerated = self._mask(not taints for taints in blocked_by)[self._taint_ids]
        for_now = self._mask(all(t.key.startswith(_PASSING_TAINTS) for t in taints) for taints in blocked_by)
        matching = selected & for_now[self._taint_ids] & (self.virtual == unit.forced_to_vci)
        usable = matching & tolerated & self.ready & (~self._cordoned | rules.tolerates(CORDON))
        all_known = bool(self.known[usable].all())
        return Match(selected, tolerated, np.flatnonzero(matching), np.flatnonzero(usable), all_known)

    def _selected(self, rules: NodeRules) -> Mask:
        selected = self._satisfy(rules.selector)
        if rules.pinned_to:
            selected &= self._named(Requirement("metadata.name", "In", (rules.pinned_to,)))
        if rules.terms is not None:
            any_term = np.zeros(len(self), dtype=bool)
            for term in rules.terms:
                if term.labels or term.fields:
                    any_term |= np.logical_and.reduce([self._satisfy(term.labels), *map(self._named, term.fields)])
            selected &= any_term
        return selected

    def _satisfy(self, selector: Selector) -> Mask:
        result = np.ones(len(self), dtype=bool)
        for requirement in selector:
            ids, values = self.domains(requirement.key)
            by_value = [requirement.matches({requirement.key: value}) for value in values]
            result &= self._mask([*by_value, requirement.matches({})])[ids]
        return result

    def _named(self, requirement: Requirement) -> Mask:
        return self._mask(requirement.matches({"metadata.name": name}) for name in self.index)

    @staticmethod
    def _mask(values: Iterable[bool]) -> Mask:
        return np.fromiter(values, dtype=bool)


def _capacity(node: Node, density: Density) -> dict[str, int]:
    capacity = {name: scheduler_amount(name, amount) for name, amount in node.allocatable.items()}
    addresses = UNLIMITED if density.addresses is None else density.addresses
    return capacity | {POD_SLOTS: min(density.slots, _MOST_SLOTS), ADDRESSES: addresses}


def _numbered(values: Iterable[Hashable]) -> tuple[Ints, list[Any]]:
    numbers: dict[Hashable, int] = {}
    ids = [-1 if value is None else numbers.setdefault(value, len(numbers)) for value in values]
    return np.array(ids, dtype=np.int64), list(numbers)


def sum_by(groups: Ints, amounts: Ints, size: int = 0) -> Ints:
    return np.bincount(groups, amounts, size).astype(np.int64)
