"""Keeps every buffer's decision up to date, and makes again only those that a change can alter."""

import logging
from collections.abc import Iterator
from datetime import datetime

from capacitybuffer.engine.allocation.decision import Decision, decide, holds_room
from capacitybuffer.engine.fit.node_table import TABLE_KINDS
from capacitybuffer.engine.placeholders.pause_pod import PRIORITY
from capacitybuffer.engine.resolve.managed_template import owned_template
from capacitybuffer.engine.resolve.resolution import Resolution
from capacitybuffer.engine.sizing.calendar.expiries import Expiries
from capacitybuffer.engine.sizing.demand import Demand
from capacitybuffer.engine.sizing.limits.ledger import Ledger
from capacitybuffer.engine.sizing.measured_view import MeasuredView
from capacitybuffer.engine.sizing.memory import Memory, read_memory
from capacitybuffer.engine.sizing.rules.one_shot import is_one_shot
from capacitybuffer.engine.sizing.sharing.consumers import consumers_of
from capacitybuffer.engine.sizing.sharing.tally import Subject, Tallies
from capacitybuffer.engine.sizing.size import measure_nodes
from capacitybuffer.engine.snapshot.reader import Change, Reader
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import (
    DAEMON_POD,
    HPA,
    NAMESPACE,
    PLACEHOLDER_DEPLOYMENT,
    POD,
    PRIORITY_CLASS,
    QUOTA,
    SCALED_OBJECT,
)
from capacitybuffer.model.names import Key
from capacitybuffer.model.objects.policy import Quota
from capacitybuffer.model.snapshot import Snapshot, Table
from capacitybuffer.providers.interface import Provider
from capacitybuffer.providers.registry import ADD_ON_KINDS

log = logging.getLogger(__name__)


class Sizer:
    """Changes mark buffers as undecided, and `decisions` sizes those in serving order.

    The ledger adds the later buffers whose share of a quota or budget has changed because of them.
    """

    def __init__(self, config: Config, snapshot: Reader, resolutions: Table[Resolution]) -> None:
        self._snapshot = snapshot
        self._resolutions = resolutions
        self._undecided: set[Key] = set()
        self._ledger = Ledger(config, snapshot)
        self._expiries = Expiries()
        self._tallies = Tallies(snapshot, config.placeholders.namespace)
        self._memories: dict[Key, Memory] = {}
        self._demand = Demand(snapshot, config.placeholders.namespace)
        self._nodes = MeasuredView(snapshot.freeze, self._demand, self._tallies)
        self._sized_by_nodes: dict[Key, Decision] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._undecided) or self._ledger.has_work

    def reconsider_one(self, key: Key) -> None:
        self._undecided.add(key)

    def reconsider(self, namespace: str = "") -> None:
        self._undecided.update(self._resolutions.keys_in(namespace))

    def reconsider_due(self, now: datetime) -> None:
        self._undecided.update(self._expiries.due(now))

    def reconsider_freed_quotas(self) -> None:
        self._ledger.hand_out_freed_quota()

    def observe(self, change: Change) -> None:
        kind, namespace = change.kind, change.key[0]
        if kind is POD:
            self._demand.observe(change.old, change.new)
            self._undecided.update(self._tallies.pod_changed(change.old, change.new))
        elif kind in TABLE_KINDS or kind is DAEMON_POD:
            self._nodes = MeasuredView(self._snapshot.freeze, self._demand, self._tallies)
        elif kind is NAMESPACE:
            self.reconsider(change.key[1])
            self._undecided.update(self._tallies.namespace_changed(change.key[1], change.old, change.new))
        elif kind is QUOTA and _differ_only_in_amounts(change.old, change.new):
            self._ledger.amounts_changed(namespace, change.old, change.new)
        elif kind in (QUOTA, HPA, SCALED_OBJECT, PRIORITY_CLASS, *ADD_ON_KINDS):
            self.reconsider(namespace)
        elif kind is PLACEHOLDER_DEPLOYMENT and (key := (change.new or change.old).buffer):
            self._undecided.add(key)  # It is charged for what its placeholders hold beyond its units.

    def measure_again(self, view: RoomView | None = None) -> Iterator[None]:
        """Finds the buffers whose nodes now give another size. Yields after each that it has measured."""
        nodes = self._nodes = MeasuredView(self._snapshot.freeze, self._demand, self._tallies, view)
        if not self._sized_by_nodes:
            self._demand.stop()
        for key in list(self._sized_by_nodes):
            resolution, decision = self._resolutions.get(key), self._sized_by_nodes.get(key)
            if key in self._undecided or not (resolution and resolution.shape and decision):
                continue
            unit = decision.request.unit if decision.request else resolution.shape.unit
            try:
                if measure_nodes(resolution.buffer, unit, nodes) != decision.measured:
                    self._undecided.add(key)
            except Exception:
                log.exception("Cannot measure the nodes for %s/%s", *key)
            yield None

    def decisions(self, config: Config, provider: Provider, now: datetime) -> Iterator[tuple[Key, Decision | None]]:
        """Yields the decisions that had to be made again. A buffer that has gone or cannot be sized gets None."""
        while self._undecided:
            key = self._undecided.pop()
            resolution = self._resolutions.get(key)
            if resolution:
                self._ledger.give_turn(resolution.order)
            else:
                self._forget(key)
                self._memories.pop(key, None)
                self._tallies.follow(key, None)
                yield key, None
        for key in self._ledger.turns():
            try:
                decision = self._decide(key, config, provider, now)
            except Exception:  # One buffer must not stop the others.
                log.exception("Cannot size %s/%s", *key)
                self._forget(key)
                decision = None
            yield key, decision

    def _decide(self, key: Key, config: Config, provider: Provider, now: datetime) -> Decision:
        resolution = self._resolutions.get(key)
        assert resolution is not None
        buffer = resolution.buffer
        turn, memory = self._ledger.open(resolution.order, holds_room(buffer, config)), self._memory_of(buffer)
        self._tallies.follow(key, subject_of(resolution, config, self._snapshot))
        decision = decide(resolution, turn, memory, self._nodes, self._snapshot, config, provider, now)
        self._forget(key)
        self._ledger.close(resolution.order, turn)
        self._expiries.record(key, now, decision.holds_until)
        if decision.measured:
            self._sized_by_nodes[key] = decision
        if memory:
            self._memories[key] = memory
        else:
            self._memories.pop(key, None)
        return decision

    def _memory_of(self, buffer: Buffer) -> Memory:
        """Returns what the size rules remember. This process's copy is newer than the one in the cluster."""
        if buffer.key in self._memories:
            return self._memories[buffer.key]
        template = owned_template(buffer, self._snapshot)
        return read_memory(template.memory if template else "")

    def _forget(self, key: Key) -> None:
        self._ledger.withdraw(key)
        self._expiries.forget(key)
        self._sized_by_nodes.pop(key, None)


def subject_of(resolution: Resolution, config: Config, cluster: Snapshot) -> Subject | None:
    """Returns what a buffer's consumers are counted and judged by, if it is shared or one-shot."""
    buffer, shape = resolution.buffer, resolution.shape
    consumers = consumers_of(buffer, config, shape.source.consumers) if shape else None
    if shape is None or consumers is None:
        return None
    placeholder_priority = None
    if holds_room(buffer, config) and not shape.unit.serverless_only:
        priority_class = cluster[PRIORITY_CLASS].get(("", config.placeholders.priority_class))
        placeholder_priority = priority_class.value if priority_class else PRIORITY
    return Subject(consumers, shape.unit, placeholder_priority, buffer.created if is_one_shot(buffer) else None)


def _differ_only_in_amounts(old: Quota | None, new: Quota | None) -> bool:
    return old is not None and new is not None and (old.left.keys(), old.scopes) == (new.left.keys(), new.scopes)
