"""The nodes as arrays, so that a rule is judged for all of them at once."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Protocol

import numpy as np
from msgspec.structs import replace

from capacitybuffer.engine import work
from capacitybuffer.engine.snapshot.arrays import UNLIMITED, Ints, Mask, combined, numbered
from capacitybuffer.engine.snapshot.match import Excluded, Exclusion, Match
from capacitybuffer.engine.snapshot.needs import DENSITY, Needs, Taken
from capacitybuffer.engine.snapshot.passing_taints import PassingTaints
from capacitybuffer.engine.snapshot.supply import Ask, Supply
from capacitybuffer.model.objects.devices import Reach
from capacitybuffer.model.objects.node import Node
from capacitybuffer.model.pod_spec.constraints import NodeRules, NodeTerm
from capacitybuffer.model.quantity import ONE
from capacitybuffer.model.selectors import Requirement, Selector, matches
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.unit import Unit
from capacitybuffer.model.wire import Taint, Toleration
from capacitybuffer.providers.interface import Density, PodNetwork, Provider

SLOTS_ROW, ADDRESSES_ROW, ADVERTISED_ROW, CPU_ROW, MEMORY_ROW, _ABSENT_ROW = range(6)

MOST_SLOTS = 2**31
_MOST_STEPS_TO_MATCH = 100_000
_MOST_TRIED_ONE_BY_ONE = 8
_NAME = "metadata.name"


class NodeFilter(Protocol):
    """What the table asks of a scheduler rule. `fit/filter.py` explains each method."""

    def shape(self, unit: Unit) -> Hashable: ...
    def exclude(self, unit: Unit, table: "NodeTable") -> Iterable[Excluded]: ...
    def offers(self, node: Node, density: Density) -> dict[str, int]: ...
    def takes(self, unit: Unit, table: "NodeTable") -> Taken: ...
    def supplies(self, asks: Sequence[Ask], table: "NodeTable", cluster: Snapshot) -> Iterable[Supply]: ...


class NodeTable:
    """The nodes in order of name. `capacity` has a row for each resource and a column for each node."""

    def __init__(
        self,
        nodes: Iterable[Node],
        filters: Sequence[NodeFilter],
        provider: Provider,
        network: PodNetwork,
        passing_taints: PassingTaints,
    ) -> None:
        self.filters, self.provider, self.network, self.passing_taints = filters, provider, network, passing_taints
        self.nodes = sorted(nodes, key=lambda node: node.name)
        self.index = {node.name: number for number, node in enumerate(self.nodes)}
        self.densities = [network.density_of(node) for node in self.nodes]
        offered = {
            node.name: self._offered(node, density) for node, density in zip(self.nodes, self.densities, strict=True)
        }
        self.rows = {name: row for row, name in enumerate((*DENSITY, "cpu", "memory"))}
        others = sorted({name for amounts in offered.values() for name in amounts} - self.rows.keys())
        self.rows.update((name, row) for row, name in enumerate(others, _ABSENT_ROW + 1))
        self.first_supply_row = len(self.rows) + 1
        self.asks: Sequence[Ask] = ()
        self.supplies: list[Supply] = []
        self.capacity = self.matrix(offered.items())
        self.virtual = self.where(node.virtual for node in self.nodes)
        self.known = self.where(density.known for density in self.densities)
        max_pods = np.array([min(node.allocatable.get("pods", 0) // ONE, MOST_SLOTS) for node in self.nodes], np.int64)
        self.slots_beyond_density: Ints = max_pods - self.capacity[SLOTS_ROW]
        self.limits_density = any(
            density.for_user < most for density, most in zip(self.densities, max_pods.tolist(), strict=True)
        )
        self.advertising = {
            resource: self.where(density.advertised_as == resource for density in self.densities)
            for resource in sorted({density.advertised_as for density in self.densities} - {""})
        }
        self._kinds = numbered((n.instance_type, d) for n, d in zip(self.nodes, self.densities, strict=True))[0]
        self._domains: dict[str, tuple[Ints, list[str]]] = {}
        self._by_label: dict[str, dict[str | None, list[int]]] = {}
        self._value_numbers: dict[str, dict[str, int]] = {}
        self._within: dict[Reach, Ints] = {}
        self._needs: dict[Hashable, Needs] = {}
        self._read_states()

    def _read_states(self) -> None:
        """Reads what `Node.without_state` leaves out."""
        self.ready = self.where(node.ready for node in self.nodes)
        self.cordoned = self.where(node.cordoned for node in self.nodes)
        self.under_pressure = self.where(node.under_pressure for node in self.nodes)
        self.taint_set_of, taint_sets = numbered((n.taints, self.passing_taints.lasting_on(n)) for n in self.nodes)
        self.taint_sets: list[tuple[Taint, ...]] = [taints for taints, _ in taint_sets]
        self.lasting_taints: list[frozenset[Taint]] = [lasting for _, lasting in taint_sets]
        """For each of `taint_sets`, the taints that stay once the node has started."""
        self._matches: dict[Hashable, Match] = {}
        self._last_match: tuple[Unit, Match] | None = None
        """The last answer of `match`, since one count asks for it many times."""

    def __len__(self) -> int:
        return len(self.nodes)

    def with_states_of(self, nodes: Mapping[str, Node]) -> "NodeTable":
        """Returns a copy for the same nodes in other states, as after a cordon. That is quicker than a new table."""
        table = copy.copy(self)
        table.nodes = [nodes[name] for name in self.index]
        table._read_states()
        return table

    def with_supplies(self, asks: Sequence[Ask], cluster: Snapshot) -> "NodeTable":
        """Returns a copy with rows for the volumes and devices that these units ask for."""
        if not asks:
            return self
        table = copy.copy(self)
        table.asks, table._needs = asks, {}
        table.supplies = [supply for each in self.filters for supply in each.supplies(asks, self, cluster)]
        table.capacity = np.vstack([self.capacity, *(supply.capacity for supply in table.supplies)])
        # A node that does not advertise such a resource serves it through DRA, which has a row of its own.
        for name in {name for ask in asks for name in ask.claims.dra_resources} & self.rows.keys():
            advertised = table.capacity[self.rows[name]]
            advertised[advertised == 0] = UNLIMITED
        return table

    def is_numbered_like(self, other: "NodeTable") -> bool:
        """Whether both are copies of one table and have as many supplies, so that `matrix` gives the same on both."""
        return self.index is other.index and len(self.supplies) == len(other.supplies)

    def matrix(self, amounts_by_node: Iterable[tuple[str, dict[str, int]]]) -> Ints:
        """Turns amounts by node and name into an array with a row for each resource and a column for each node."""
        columns, amounts = [], []
        for node, by_name in amounts_by_node:
            if node in self.index:
                columns.append(self.index[node])
                amounts.append(by_name)
        matrix = np.zeros((self.first_supply_row + len(self.supplies), len(self.nodes)), dtype=np.int64)
        nodes = np.array(columns, dtype=np.int64)
        for name in self.rows.keys() & set().union(*amounts):
            row = [each.get(name, 0) for each in amounts]
            # Pods' requests can add up to more than an array holds.
            matrix[self.rows[name], nodes] = row if max(row) <= UNLIMITED else [min(each, UNLIMITED) for each in row]
        return matrix

    def domains(self, label: str) -> tuple[Ints, list[str]]:
        """Each node's number for its value of the label (-1 without it), and the values by number."""
        if label not in self.label_keys:
            # So that made-up keys take neither time nor memory.
            label = ""
        if label not in self._domains:
            self._domains[label] = numbered(node.labels.get(label) for node in self.nodes)
        return self._domains[label]

    @cached_property
    def label_keys(self) -> set[str]:
        return {key for node in self.nodes for key in node.labels}

    def one_of_each_kind(self, nodes: Ints) -> list[int]:
        """One node for each pair of instance type and density among them."""
        return [int(node) for node in nodes[np.unique(self._kinds[nodes], return_index=True)[1]]]

    def in_use(self) -> Ints:
        """What existing Pods take of the supplies."""
        total = np.zeros_like(self.capacity)
        for row, supply in enumerate(self.supplies, self.first_supply_row):
            total[row] = supply.in_use
        return total

    def needs(self, unit: Unit) -> Needs:
        key = tuple([each.takes(unit, self) for each in self.filters]), unit.resolved
        if key not in self._needs:
            self._needs[key] = self._needs_of(dict(chain.from_iterable(key[0])), unit)
        return self._needs[key]

    def _needs_of(self, taken: dict[str, int], unit: Unit) -> Needs:
        claims = unit.resolved
        if claims:
            taken = {name: n for name, n in taken.items() if name in self.rows or name not in claims.dra_resources}
        entries = [(name, self.rows.get(name, _ABSENT_ROW), amount) for name, amount in taken.items()]
        vector = np.zeros((len(self.capacity), 1), dtype=np.int64)
        if claims:
            for row, supply in enumerate(self.supplies, self.first_supply_row):
                vector[row] = min(supply.taken_by(claims), UNLIMITED)
                needed = supply.needed.get(claims)
                if needed:
                    entries.append((supply.name, row, needed))
        rows = np.array([row for _, row, _ in entries])
        amounts = np.array([[min(amount, UNLIMITED + 1)] for _, _, amount in entries])
        required = np.zeros_like(vector)
        vector[rows] = required[rows] = amounts
        return Needs(tuple(name for name, _, _ in entries), rows, amounts, vector, required, self.first_supply_row)

    def unstated_requests(self, match: Match) -> tuple[str, ...]:
        """The resources that each Pod on these nodes takes, though the scheduler counts them only if the Pod asks."""
        # A Pod that asked for two would fit on neither kind of node.
        return match.advertised_as if len(match.advertised_as) == 1 else ()

    def match(self, unit: Unit) -> Match:
        if self._last_match and self._last_match[0] is unit:
            return self._last_match[1]
        key = unit.node_rules, *[each.shape(unit) for each in self.filters]
        match = self._matches.get(key)
        if match is None:
            match = self._matches[key] = self._bounded_match(unit)
        self._last_match = unit, match
        return match

    def _bounded_match(self, unit: Unit) -> Match:
        """Matches under a meter of its own, since a match is also asked for outside its buffer's count."""
        try:
            with work.Meter(_MOST_STEPS_TO_MATCH) as meter:
                return dataclasses.replace(self._match(unit), steps=meter.spent)
        except work.OutOfSteps:
            anywhere = NodeRules(tolerations=frozenset({Toleration(operator="Exists")}))
            relaxed = replace(unit, node_rules=anywhere, resolved=None, subset=None)
            with work.Meter():
                return dataclasses.replace(self._match(relaxed), steps=UNLIMITED)

    def _match(self, unit: Unit) -> Match:
        excluded = tuple(found for each in self.filters for found in each.exclude(unit, self))
        passes = {why: np.ones(len(self), dtype=bool) for why in Exclusion}
        for found in excluded:
            passes[found.why] &= ~found.nodes
        selected, tolerated = passes[Exclusion.NOT_SELECTED], passes[Exclusion.NOT_TOLERATED]
        matching = selected & passes[Exclusion.UNSUITABLE]
        schedulable = selected & tolerated & passes[Exclusion.CORDONED]
        usable = matching & schedulable & passes[Exclusion.NOT_READY] & passes[Exclusion.REFUSED]
        return Match(
            excluded,
            selected,
            tolerated,
            schedulable,
            refused=~passes[Exclusion.REFUSED],
            matching=np.flatnonzero(matching),
            usable=np.flatnonzero(usable),
            all_known=bool(self.known[usable].all()),
            advertised_as=tuple(resource for resource, nodes in self.advertising.items() if nodes[matching].any()),
        )

    def satisfy(self, selector: Selector) -> Mask:
        """The nodes whose labels match the selector."""
        result = np.ones(len(self), dtype=bool)
        for requirement in selector:
            work.spend(work.passes(6, len(self)) + len(requirement.values) // 5)
            result &= self._accepted_by(requirement)[self.domains(requirement.key)[0]]
        return result

    def named_by(self, field: Requirement) -> Mask:
        """The nodes that meet a requirement of `matchFields`, whose only field is the name."""
        if field.key != _NAME or field.operator not in ("In", "NotIn"):
            work.spend(len(self) * 2)
            return self.where(field.matches({_NAME: node.name}) for node in self.nodes)
        work.spend(work.passes(3, len(self)) + len(field.values) // 5)
        return _listed(field, self.index, len(self))

    def _accepted_by(self, requirement: Requirement) -> Mask:
        """Whether the requirement accepts each value of its label. The last entry is for a node without the label."""
        values = self.domains(requirement.key)[1]
        if requirement.operator in ("In", "NotIn"):
            if values and requirement.key not in self._value_numbers:
                self._value_numbers[requirement.key] = {value: number for number, value in enumerate(values)}
            return _listed(requirement, self._value_numbers.get(requirement.key, {}), len(values) + 1)
        if requirement.operator in ("Exists", "DoesNotExist"):
            return np.append(np.full(len(values), requirement.accepts("")), requirement.accepts(None))
        work.spend(len(values) * 2)
        return self.where(map(requirement.accepts, [*values, None]))

    def cells(self, keys: Iterable[str], nodes: Ints | slice = slice(None)) -> Ints:
        """For each of the nodes, a number that it shares with those that are in the same domain by every key."""
        return combined([self.domains(key)[0][nodes] for key in dict.fromkeys(keys)])

    def within(self, reach: Reach) -> Ints:
        """The numbers of the nodes from which a volume or a device can be used."""
        if reach not in self._within:
            if reach is None:
                nodes = list(range(len(self)))
            elif isinstance(reach, str):
                nodes = [self.index[reach]] if reach in self.index else []
            else:
                nodes = sorted({node for term in reach for node in self._meeting(term)})
            self._within[reach] = np.array(nodes, dtype=np.int64)
        return self._within[reach]

    def _meeting(self, term: NodeTerm) -> list[int]:
        """The nodes that meet a term. It avoids a pass over all, since local volumes bring a term for each node."""
        if not (term.labels or term.fields):
            return []
        named = next((each for each in term.fields if each.operator == "In"), None)
        listed = next((each for each in term.labels if each.operator == "In" and len(each.values) == 1), None)
        candidates: list[int] = []
        if named:
            candidates = [self.index[name] for name in named.values if name in self.index]
        elif listed:
            candidates = self.labelled(listed.key).get(listed.values[0], [])
        if not (named or listed) or len(candidates) > _MOST_TRIED_ONE_BY_ONE:
            with work.Meter():  # The answer is remembered, so the caller pays, each time.
                masks = [self.satisfy(term.labels), *map(self.named_by, term.fields)]
            return [int(node) for node in np.flatnonzero(np.logical_and.reduce(masks))]
        return [
            number
            for number in candidates
            if matches(term.labels, self.nodes[number].labels)
            and matches(term.fields, {_NAME: self.nodes[number].name})
        ]

    def labelled(self, key: str) -> dict[str | None, list[int]]:
        """The nodes by their value of the label."""
        if key in self.label_keys and key not in self._by_label:
            self._by_label[key] = {}
            for number, node in enumerate(self.nodes):
                self._by_label[key].setdefault(node.labels.get(key), []).append(number)
        return self._by_label.get(key, {})

    def _offered(self, node: Node, density: Density) -> dict[str, int]:
        offered: dict[str, int] = {}
        for each in self.filters:
            offered |= each.offers(node, density)
        return offered

    @staticmethod
    def where(values: Iterable[bool]) -> Mask:
        return np.fromiter(values, dtype=bool)


def _listed(requirement: Requirement, numbers: dict[str, int], size: int) -> Mask:
    """Which of the numbered values an `In` or `NotIn` requirement accepts."""
    listed = np.zeros(size, dtype=bool)
    listed[[numbers[value] for value in requirement.values if value in numbers]] = True
    return listed if requirement.operator == "In" else ~listed
