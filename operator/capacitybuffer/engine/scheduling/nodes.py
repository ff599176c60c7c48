"""The nodes as arrays, with every answer that depends on nodes alone computed once per shape."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from capacitybuffer.model import wire
from capacitybuffer.model.node import CORDON, Node
from capacitybuffer.model.placement import NodeRules
from capacitybuffer.model.quantity import ONE, Amounts, scheduler_amount
from capacitybuffer.model.selectors import Requirement, Selector
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.vke.density import BRANCH_ENI, ENI_IP, Density

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

POD_SLOTS = "pods"
ADDRESSES = "Pod addresses"
ADVERTISED = "advertised addresses"
DENSITY = (POD_SLOTS, ADDRESSES, ADVERTISED)
UNLIMITED = 2**60
SLOTS_ROW, ADDRESSES_ROW, ADVERTISED_ROW, CPU_ROW, MEMORY_ROW, _ABSENT_ROW = range(6)

_MOST_SLOTS = 2**31
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "vke.volcengine.com/node-initializing",
    "node.willDelete",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupted",
    "karpenter.sh/unregistered",
    "readiness.k8s.io/",
)


def footprint(requests: Amounts, host_network: bool, running: bool = True) -> dict[str, int]:
    """All that one Pod takes from a node, in the scheduler's units, with Pod density first."""
    requested = {name: scheduler_amount(name, amount) for name, amount in requests}
    if host_network:
        return {POD_SLOTS: 1} | requested
    # A node has already taken a running Pod that requests no address off what it advertises.
    advertised = max(requested.get(ENI_IP, 0) + requested.get(BRANCH_ENI, 0), 0 if running else 1)
    return {POD_SLOTS: 1, ADDRESSES: 1, ADVERTISED: advertised} | requested


@dataclass(frozen=True, eq=False)
class Needs:
    names: tuple[str, ...]
    rows: Ints
    amounts: Ints
    """A column, one entry for each of `rows`."""
    vector: Ints
    """The same as a column over all of the table's rows."""

    @property
    def slot_rows(self) -> int:
        """How many of the first rows stand for Pod density."""
        return len(DENSITY) if ADDRESSES in self.names else 1

    def room_by_resource(self, free: Ints) -> Ints:
        room: Ints = free[self.rows] // self.amounts
        return np.maximum(room, 0)


@dataclass(frozen=True, eq=False)
class Match:
    selected: Mask
    tolerated: Mask
    schedulable: Mask
    """Where the scheduler would bind it, which may be a node that is down or virtual."""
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
        self.rows = {name: row for row, name in enumerate((*DENSITY, "cpu", "memory"))}
        others = sorted({name for node in self.nodes for name in node.allocatable} - self.rows.keys())
        self.rows.update((name, row) for row, name in enumerate(others, _ABSENT_ROW + 1))
        self.capacity = self.matrix(
            (node.name, _capacity(node, density)) for node, density in zip(self.nodes, self.densities, strict=True)
        )
        self.ready = self._mask(node.ready for node in self.nodes)
        self.virtual = self._mask(node.virtual for node in self.nodes)
        self.known = self._mask(density.known for density in self.densities)
        max_pods = np.array([min(node.allocatable.get("pods", 0) // ONE, _MOST_SLOTS) for node in self.nodes], np.int64)
        self.slots_beyond_density: Ints = max_pods - self.capacity[SLOTS_ROW]
        self.limits_density = any(
            density.for_user < most for density, most in zip(self.densities, max_pods.tolist(), strict=True)
        )
        self._advertising = self._mask(density.advertised is not None for density in self.densities)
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
        rows, columns, values = [], [], []
        for node, amounts in amounts_by_node:
            if (column := self.index.get(node)) is not None:
                for name, amount in amounts.items():
                    if name in self.rows:
                        rows.append(self.rows[name])
                        columns.append(column)
                        values.append(min(amount, UNLIMITED))
        matrix = np.zeros((len(self.rows) + 1, len(self.nodes)), dtype=np.int64)
        matrix[rows, columns] = values
        return matrix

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
            taken = footprint(*key, running=False)
            rows = np.array([self.rows.get(name, _ABSENT_ROW) for name in taken])
            amounts = np.array([[min(amount, UNLIMITED + 1)] for amount in taken.values()])
            vector = np.zeros((len(self.capacity), 1), dtype=np.int64)
            vector[rows] = amounts
            self._needs[key] = Needs(tuple(taken), rows, amounts, vector)
        return self._needs[key]

    def unstated_requests(self, match: Match) -> tuple[str, ...]:
        """What each Pod on these nodes takes whether it asks or not. One that asks makes the scheduler feel it."""
        return (ENI_IP,) if self._advertising[match.matching].any() else ()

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
        schedulable = selected & tolerated & (~self._cordoned | rules.tolerates(CORDON))
        usable = matching & schedulable & self.ready
        all_known = bool(self.known[usable].all())
        return Match(selected, tolerated, schedulable, np.flatnonzero(matching), np.flatnonzero(usable), all_known)

    def _selected(self, rules: NodeRules) -> Mask:
        selected = self.satisfy(rules.selector)
        if rules.pinned_to:
            selected &= self._named(Requirement("metadata.name", "In", (rules.pinned_to,)))
        if rules.terms is not None:
            any_term = np.zeros(len(self), dtype=bool)
            for term in rules.terms:
                if term.labels or term.fields:
                    any_term |= np.logical_and.reduce([self.satisfy(term.labels), *map(self._named, term.fields)])
            selected &= any_term
        return selected

    def satisfy(self, selector: Selector) -> Mask:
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
    for name, budget in ((ADDRESSES, density.addresses), (ADVERTISED, density.advertised)):
        capacity[name] = UNLIMITED if budget is None else budget
    return capacity | {POD_SLOTS: min(density.slots, _MOST_SLOTS)}


def _numbered(values: Iterable[Hashable]) -> tuple[Ints, list[Any]]:
    numbers: dict[Hashable, int] = {}
    ids = [-1 if value is None else numbers.setdefault(value, len(numbers)) for value in values]
    return np.array(ids, dtype=np.int64), list(numbers)


def sum_by(groups: Ints, amounts: Ints, size: int = 0) -> Ints:
    return np.bincount(groups, amounts, size).astype(np.int64)
