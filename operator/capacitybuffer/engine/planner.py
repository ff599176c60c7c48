"""Sizes and room for all buffers, updated as their inputs change."""

import logging
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from capacitybuffer.engine.desired.template import additions_for
from capacitybuffer.engine.holding.inventory import Inventory
from capacitybuffer.engine.holding.pause_pod import PRIORITY, Placeholder, preemption_warning
from capacitybuffer.engine.reasons import Finding, Refusal
from capacitybuffer.engine.resolve.demand import Demand
from capacitybuffer.engine.scheduling.fit import Fit
from capacitybuffer.engine.scheduling.ledger import Claim, Ledger, Room
from capacitybuffer.engine.scheduling.node_table import TABLE_KINDS, node_table
from capacitybuffer.engine.scheduling.nodes import NodeTable
from capacitybuffer.engine.scheduling.occupancy import Occupancy
from capacitybuffer.engine.sizing.quota import Allowance, last_known_allowance
from capacitybuffer.engine.sizing.rule import Size, SizeContext
from capacitybuffer.engine.sizing.size import follows_clock, size_buffer
from capacitybuffer.model.additions import Additions
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import DAEMON_POD, NAMESPACE, NODE, POD, PRIORITY_CLASS, QUOTA, Kind
from capacitybuffer.model.names import ACTIVE_CAPACITY, PLACEHOLDER_PODS, Key, buffer_id
from capacitybuffer.model.selectors import Labels
from capacitybuffer.model.snapshot import Snapshot, Table
from capacitybuffer.providers.interface import ServerlessMatch
from capacitybuffer.providers.registry import provider_for

log = logging.getLogger(__name__)


class Decision(Struct, frozen=True):
    """All that can be said of a buffer without looking at nodes: a claim and its size, or a refusal."""

    claim: Claim | None = None
    size: Size | None = None
    refusal: Finding | None = None
    serverless: ServerlessMatch | None = None
    warning: str = ""
    quotas_unreadable: bool = False


class Plan(Struct, frozen=True):
    demand: Demand
    decision: Decision
    room: Room | None
    """None for a refused buffer, and where nodes or Pods are unknown."""

    @property
    def additions(self) -> Additions:
        if self.demand.shape is None or self.demand.buffer.strategy != ACTIVE_CAPACITY:
            return Additions()
        return additions_for(self.demand.shape.unit, self.room.unstated_requests if self.room else ())

    @property
    def has_managed_template(self) -> bool:
        return self.demand.shape is not None and (self.demand.shape.managed or bool(self.additions))


class Planner:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.provider = provider_for(config)
        self.snapshot = Snapshot()
        self.demands: Table[Demand] = Table()
        self.room_is_stale = True
        self.inventory = Inventory(config.placeholders.namespace)
        self._occupancy = Occupancy()
        self._namespace_labels: dict[str, Labels] = {}
        self._table: NodeTable | None = None
        self._ledger: Ledger | None = None
        self._undecided: dict[str, set[str]] = {}
        self._decisions: dict[Key, Decision] = {}
        self._rooms: dict[Key, Room] = {}
        """Each is for its buffer's present claim: `_store` drops it when the claim changes."""

    def observe(self, kind: Kind[Any], key: Key, value: Any) -> None:
        """Take in an object's new value, or None for one that is gone."""
        old = self.snapshot[kind].get(key)
        if kind is NODE and value:
            value = value.keeping_annotations(self.provider.node_annotations)
            if value == old:
                return
        self.snapshot[kind].put(key, value)
        self.room_is_stale |= self.inventory.observe(kind, key, old, value) or kind is DAEMON_POD
        if kind is POD:
            self.room_is_stale |= self._occupancy.replace(old, value)
        elif kind in TABLE_KINDS:
            self._table, self.room_is_stale = None, True
        elif kind == NAMESPACE:
            self._namespace_labels.pop(key[1], None)
            if value:
                self._namespace_labels[key[1]] = value.labels
            self.room_is_stale = True
            self.reconsider(key[1])
        elif kind in (QUOTA, PRIORITY_CLASS):
            self.reconsider(key[0])

    def set_demand(self, key: Key, demand: Demand | None) -> None:
        old = self.demands.get(key)
        self.demands.put(key, demand)
        # Under a quota, deciding one buffer goes over its whole namespace.
        if not (old and demand and old.asks_the_same(demand)):
            self._mark_undecided(key)

    def reconsider(self, namespace: str = "") -> None:
        """Have the next `decide` go over one namespace's buffers, or all."""
        for key in self.demands.keys_in(namespace):
            self._mark_undecided(key)

    def reconsider_active_hours(self) -> None:
        """Have the next `decide` go over the buffers whose size depends on the time."""
        for demand in self.demands.values():
            if follows_clock(demand.buffer):
                self._mark_undecided(demand.buffer.key)

    def decide(self, now: datetime) -> list[Key]:
        """Bring sizes up to date, and return the buffers whose decision changed."""
        changed = []
        while self._undecided:
            namespace, names = self._undecided.popitem()
            demands, quotas = self.demands.within(namespace), self.snapshot[QUOTA].within(namespace)
            for name in names - demands.keys():
                self._store((namespace, name), None)
            # Under a quota each buffer's size depends on the older ones.
            affected = demands.values() if quotas else [demands[name] for name in names & demands.keys()]
            allowance = Allowance(quotas.values())
            for demand in sorted(affected, key=lambda demand: demand.buffer.order):
                try:
                    if self._store(demand.buffer.key, self._decision(demand, allowance, now)):
                        changed.append(demand.buffer.key)
                except Exception:  # One buffer must not stop the others.
                    self._store(demand.buffer.key, None)
                    log.exception("Cannot size %s/%s", *demand.buffer.key)
        return changed

    def recount(self) -> Iterator[Key | None]:
        """Share out the room afresh, one buffer for each step. Yields a buffer's key if its room changed.

        Inputs may change between steps. That marks the room stale again, so that another recount follows.
        """
        self.room_is_stale = False
        ledger = self._new_ledger()
        claims = sorted((d.claim.order, key) for key, d in self._decisions.items() if d.claim)
        yield None
        for _, key in claims:
            decision = self._decisions.get(key)
            try:
                yield key if decision and decision.claim and self._count(key, decision.claim, ledger) else None
            except Exception:
                log.exception("Cannot count the room for %s/%s", *key)
        self._ledger = ledger

    def plan(self, key: Key, with_room: bool = True) -> Plan | None:
        """A claim that changed since the last recount is counted on the spot, against the older buffers' shares."""
        demand, decision = self.demands.get(key), self._decisions.get(key)
        if demand is None or decision is None:
            return None
        if decision.claim is None or not with_room:
            return Plan(demand, decision, None)
        if key not in self._rooms:
            self._count(key, decision.claim, self._last_ledger())
        return Plan(demand, decision, self._rooms[key])

    def inspect(self, claim: Claim) -> tuple[Fit, NodeTable]:
        """The node-by-node working behind a claim's room."""
        ledger = self._last_ledger()
        return ledger.count(claim)[1], ledger.table

    def holds_room(self, buffer: Buffer) -> bool:
        return buffer.strategy == PLACEHOLDER_PODS or self.config.active_capacity == "placeholder-pods"

    def _mark_undecided(self, key: Key) -> None:
        self._undecided.setdefault(key[0], set()).add(key[1])

    def _last_ledger(self) -> Ledger:
        if self._ledger is None:
            for _ in self.recount():
                pass
        assert self._ledger is not None
        return self._ledger

    def _new_ledger(self) -> Ledger:
        if self._table is None:
            self._table = node_table(self.snapshot, self.provider)
        daemon_sets = list(self.snapshot[DAEMON_POD].values())
        return Ledger(self._table, self._occupancy, self._namespace_labels, self.inventory.freeze(), daemon_sets)

    def _count(self, key: Key, claim: Claim, ledger: Ledger) -> bool:
        room = ledger.count(claim)[0]
        changed = self._rooms.get(key) != room
        self._rooms[key] = room
        return changed

    def _store(self, key: Key, decision: Decision | None) -> bool:
        old = self._decisions.pop(key, None)
        if decision:
            self._decisions[key] = decision
        old_claim, claim = old.claim if old else None, decision.claim if decision else None
        if old_claim != claim:
            self.room_is_stale = True
            self._rooms.pop(key, None)
            if old_claim and self._ledger:
                self._ledger.withdraw(old_claim.order)
        return old != decision

    def _decision(self, demand: Demand, allowance: Allowance, now: datetime) -> Decision:
        buffer, shape = demand.buffer, demand.shape
        if shape is None:
            return Decision(refusal=demand.refusal)
        unit = shape.unit
        serverless = self.provider.match_serverless(unit)
        if serverless and serverless.refusal:
            return Decision(refusal=serverless.refusal, serverless=serverless)
        unreadable = self.snapshot.is_unreadable(QUOTA, buffer.namespace)
        if unreadable and not self.snapshot[QUOTA].within(buffer.namespace):
            allowance = last_known_allowance(buffer)
        context = SizeContext(buffer, unit, shape.source.workload_replicas, now, self.config, self.snapshot, allowance)
        try:
            size = size_buffer(context)
        except Refusal as refusal:
            return Decision(refusal=refusal.finding, serverless=serverless)
        placeholder, warning = None, ""
        # On a serverless instance a placeholder would be billed and would warm nothing.
        if self.holds_room(buffer) and not unit.serverless_only:
            settings = self.config.placeholders
            priority_class = self.snapshot[PRIORITY_CLASS].get(("", settings.priority_class))
            warning = preemption_warning(unit, priority_class.value if priority_class else PRIORITY)
            labels = tuple(sorted(self._namespace_labels.get(buffer.namespace, {}).items()))
            placeholder = Placeholder(
                buffer_id(buffer.key), buffer.namespace, shape.admitted, settings, labels, gives_way=not warning
            )
        claim = Claim(buffer.order, unit, size.replicas, placeholder)
        return Decision(claim, size, serverless=serverless, warning=warning, quotas_unreadable=unreadable)
