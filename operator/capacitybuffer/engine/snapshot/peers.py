"""Finds Pods by their labels, their anti-affinity and their host ports, without a scan of the cluster.

A `Peer` is all that other Pods' rules can see of a Pod, so a workload's replicas share one.
"""

from collections.abc import Collection, Hashable, Iterator, Set
from enum import Enum, auto
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from capacitybuffer.engine import work
from capacitybuffer.engine.snapshot.terms import (
    LargeRules,
    Mark,
    large_rules,
    marks_of,
    namespaces_marked,
    steps_to_test,
    widened,
)
from capacitybuffer.model.pod_spec.constraints import ANY_ADDRESS, NamespaceLabels, Peer, PodTerm
from capacitybuffer.model.selectors import NOTHING

Place = TypeVar("Place", bound=Hashable)
Rule = PodTerm | LargeRules
"""What Pods repel others by."""

_NOBODY: frozenset[Any] = frozenset()


class _Under(Enum):
    """The prefix of a key in the index. A namespace, a label and a rule are keys by themselves, with no prefix."""

    PORT = auto()
    SPARING = auto()
    """Precedes a rule and a mark, for the peers whose own form of that rule spares Pods so marked."""
    AIMED_AT = auto()
    """Precedes a label, a namespace, or None for any Pod, for the rules that may select such Pods."""

    __hash__ = object.__hash__


class Repellers(NamedTuple):
    """The peers that have a rule, less those that spare the newcomer."""

    topology_key: str
    rule: Rule
    having: Set[Peer]
    sparing: Set[Peer]
    spared_for: tuple[Mark, ...] = ()
    """The newcomer's marks that those spare. Newcomers with the same marks are spared by the same peers."""


class PeerIndex(Generic[Place]):
    """How many Pods of each peer are in each place."""

    def __init__(self) -> None:
        self.places: dict[Peer, dict[Place, int]] = {}
        self._filed: dict[Hashable, set[Any]] = {}
        self._frozen: PeerIndex[Place] | None = None
        self.nominated = 0
        """How many of the Pods are not on their nodes yet. It is mostly 0, which spares the filters a second look."""

    def freeze(self) -> "PeerIndex[Place]":
        """A copy that later changes do not reach. It shares each inner table until that table next changes."""
        self._frozen = self._copy()
        return self._frozen

    def branch(self) -> "PeerIndex[Place]":
        """A copy to add to."""
        frozen = self.freeze()
        branch = frozen._copy()
        branch._frozen = frozen
        return branch

    def _copy(self) -> "PeerIndex[Place]":
        copy: PeerIndex[Place] = PeerIndex()
        copy.places, copy._filed, copy.nominated = self.places.copy(), self._filed.copy(), self.nominated
        return copy

    def add(self, peer: Peer, place: Place, change: int) -> None:
        if peer.nominated_at is not None:
            self.nominated += change
        counts = self.places.get(peer)
        if counts is None:
            counts = self.places[peer] = {}
            self._file(peer)
        elif self._frozen and self._frozen.places.get(peer) is counts:
            counts = self.places[peer] = counts.copy()
        counts[place] = counts.get(place, 0) + change
        if not counts[place]:
            del counts[place]
        if not counts:
            del self.places[peer]
            self._unfile(peer)

    def selected_by(self, term: PodTerm, namespace_labels: NamespaceLabels) -> list[Peer]:
        candidates = self.candidates(term)
        work.spend(sum(map(len, candidates)) * steps_to_test(term))
        return term.select(list(chain.from_iterable(candidates)), namespace_labels)

    def candidates(self, term: PodTerm) -> list[Collection[Peer]]:
        """Groups with no peer in common, among which are all that the term selects."""
        options: list[list[Collection[Peer]]] = [
            [self._filed.get((requirement.key, value), ()) for value in set(requirement.values)]
            for requirement in term.selector
            if requirement.operator == "In"
        ]
        if term.namespace_selector == NOTHING:
            options.append([self._filed.get(namespace, ()) for namespace in set(term.namespaces)])
        return min(options, key=lambda groups: sum(map(len, groups)), default=[self.places])

    def marked(self, marks: Collection[Mark], namespace_labels: NamespaceLabels) -> set[Peer]:
        headings: list[Hashable] = []
        for mark in marks:
            work.spend(1 + mark.of_namespace * len(namespace_labels) // 10)
            headings += namespaces_marked(mark, namespace_labels) if mark.of_namespace else [(mark.key, mark.value)]
        groups = [self._filed.get(heading, _NOBODY) for heading in headings]
        work.spend(sum(map(len, groups)) // 10)
        return set().union(*groups)

    def repelling(self, newcomer: Peer, namespace_labels: NamespaceLabels, keys: Set[str]) -> Iterator[Repellers]:
        """The peers whose anti-affinity selects the newcomer, by one of these topology keys."""
        aims = (None, newcomer.namespace, *newcomer.labels)
        rules: set[Rule] = set().union(*[self._filed.get((_Under.AIMED_AT, aim), _NOBODY) for aim in aims])
        marks = marks_of(newcomer, namespace_labels) if rules else []
        for rule in rules:
            if isinstance(rule, LargeRules):
                for key in rule.keys_that_repel(marks, keys):
                    yield Repellers(key, rule, self._filed[rule], _NOBODY)
            elif rule.topology_key in keys and rule.selects(newcomer, namespace_labels):
                spared_for = tuple(mark for mark in marks if (_Under.SPARING, rule, mark) in self._filed)
                sparing = set().union(*[self._filed[_Under.SPARING, rule, mark] for mark in spared_for])
                yield Repellers(rule.topology_key, rule, self._filed[rule], sparing, spared_for)

    def holding_ports_of(self, newcomer: Peer) -> set[Peer]:
        """The peers that use a host port which the newcomer needs."""
        found: set[Peer] = set()
        for port in newcomer.ports:
            for address in (None,) if port.address == ANY_ADDRESS else (port.address, ANY_ADDRESS):
                holders = self._filed.get((_Under.PORT, port.protocol, port.port, address), _NOBODY)
                work.spend(1 + len(holders) // 20)
                found |= holders
        return found

    def _file(self, peer: Peer) -> None:
        rules = _rules(peer)
        for rule in rules:
            if rule not in self._filed:
                for heading in _aims(rule):
                    self._editable(heading).add(rule)
        for heading in _headings(peer, rules):
            self._editable(heading).add(peer)

    def _unfile(self, peer: Peer) -> None:
        rules = _rules(peer)
        for heading in _headings(peer, rules):
            self._remove(heading, peer)
        for rule in rules:
            if rule not in self._filed:
                for heading in _aims(rule):
                    self._remove(heading, rule)

    def _remove(self, heading: Hashable, entry: Hashable) -> None:
        self._editable(heading).discard(entry)
        if not self._filed[heading]:
            del self._filed[heading]

    def _editable(self, heading: Hashable) -> set[Any]:
        entries = self._filed.setdefault(heading, set())
        if self._frozen and self._frozen._filed.get(heading) is entries:
            entries = self._filed[heading] = entries.copy()
        return entries


def _rules(peer: Peer) -> dict[Rule, frozenset[Mark]]:
    """The peer's anti-affinity rules, each with the marks of the Pods that it spares."""
    if not peer.anti_affinity:
        return {}
    large = large_rules(peer.anti_affinity)
    if large:
        return {large: _NOBODY}
    rules: dict[Rule, frozenset[Mark]] = {}
    for term in peer.anti_affinity:
        wide, spared = widened(term)
        if wide in rules:
            # Its exceptions are not the earlier term's.
            wide, spared = term, _NOBODY
        rules[wide] = spared
    return rules


def _headings(peer: Peer, rules: dict[Rule, frozenset[Mark]]) -> set[Hashable]:
    headings: set[Hashable] = {peer.namespace, *peer.labels, *rules}
    for port in peer.ports:
        headings.update((_Under.PORT, port.protocol, port.port, address) for address in (port.address, None))
    for rule, spared in rules.items():
        headings.update((_Under.SPARING, rule, mark) for mark in spared)
    return headings


def _aims(rule: Rule) -> set[Hashable]:
    """A rule is filed under labels or namespaces one of which its targets must have, if there are such."""
    aims: Collection[Hashable]
    if isinstance(rule, LargeRules):
        aims = [None] if rule.namespaces is None else rule.namespaces
    elif needed := next((each for each in rule.selector if each.operator == "In"), None):
        aims = [(needed.key, value) for value in needed.values]
    else:
        aims = rule.namespaces if rule.namespace_selector == NOTHING else [None]
    return {(_Under.AIMED_AT, aim) for aim in aims}
