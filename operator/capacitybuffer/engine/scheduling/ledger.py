"""Sharing the free room among buffers, oldest first."""

import bisect
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from capacitybuffer.engine.desired.placeholder import Placeholder
from capacitybuffer.engine.reasons import Finding, Reason
from capacitybuffer.engine.scheduling.fit import Fit, fit_units
from capacitybuffer.engine.scheduling.holding import Holding, survey_placeholders
from capacitybuffer.engine.scheduling.neighbours import Neighbours, Share
from capacitybuffer.engine.scheduling.nodes import Ints, NodeTable
from capacitybuffer.engine.scheduling.occupancy import Occupancy
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.engine.scheduling.rivals import MOST_NODES, MOST_RIVALS, least_room, room_less_margin
from capacitybuffer.engine.scheduling.shortage import judge_density, judge_shortage
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.placement import NamespaceLabels
from capacitybuffer.model.unit import Unit

_SHARES_PER_CHECKPOINT = 128


class Claim(Struct, frozen=True):
    order: Order
    unit: Unit
    replicas: int
    placeholder: Placeholder | None = None


class Room(Struct, frozen=True):
    ready: int
    density: Finding
    shortage: Finding | None = None
    holding: Holding | None = None


@dataclass
class _Checkpoint:
    order: Order
    balances: Ints
    """After all shares before `order`."""


class Ledger:
    """One moment's free room, and who took what.

    Counting claims in order is the full recount. Counting one out of order gives the answer that the recount would
    give it, provided that the older shares stand, and costs no more than a checkpoint's worth of additions.
    """

    def __init__(self, table: NodeTable, occupancy: Occupancy, namespace_labels: NamespaceLabels) -> None:
        self.table = table
        self._pods = occupancy.peers
        self._namespace_labels = namespace_labels
        self._unclaimed = table.capacity - table.matrix(occupancy.used.items())
        self._room_when_new = table.capacity - table.matrix(occupancy.used_by_daemons.items())
        # What is free, and what has been taken by shares that could have gone elsewhere.
        self._balances = np.stack([self._unclaimed, np.zeros_like(self._unclaimed)])
        self._shares: list[Share] = []
        self._checkpoints = [_Checkpoint(("", "", ""), self._balances.copy())]
        self._share_peers: PeerIndex[Share] = PeerIndex()
        self._movable_by_node: dict[int, set[Share]] = {}

    def count(self, claim: Claim) -> tuple[Room, Fit]:
        self.withdraw(claim.order)
        free, scattered = self._balances_before(claim.order)
        neighbours = Neighbours(self.table, self._namespace_labels, self._pods, self._share_peers, claim.order)
        if claim.placeholder:
            holding, avoided = survey_placeholders(claim.placeholder, claim.unit, neighbours, self._unclaimed)
            ready = min(holding.held, claim.replicas)
            fit = fit_units(claim.placeholder.unit(holding.anchored), claim.replicas - ready, free, neighbours, avoided)
            unplaced = fit.wanted - fit.count
        else:
            holding = None
            fit = fit_units(claim.unit, claim.replicas, free, neighbours)
            rivals = [] if neighbours.met_older_units else self._rivals(fit, claim.order)
            worst = least_room(fit, free, rivals) if rivals else None
            ready = room_less_margin(fit, scattered) if worst is None else worst
            unplaced = claim.replicas - ready
        shortage = None
        if unplaced:
            shortage = judge_shortage(fit, unplaced, self.table, self._room_when_new)
        elif ready < claim.replicas:
            shortage = Reason.WAITING_FOR_CAPACITY, "the nodes have room for the rest, which are not scheduled yet"
        if fit.count:
            self._record(_share_of(claim.order, fit))
        return Room(ready, judge_density(fit, self.table), shortage, holding), fit

    def withdraw(self, order: Order) -> None:
        position = self._position(order)
        if position < len(self._shares) and self._shares[position].order == order:
            self._book(self._shares.pop(position), -1)

    def _position(self, order: Order) -> int:
        if not self._shares or self._shares[-1].order < order:
            return len(self._shares)
        return bisect.bisect_left(self._shares, order, key=lambda share: share.order)

    def _balances_before(self, order: Order) -> Ints:
        end = self._position(order)
        if end == len(self._shares):
            return self._balances
        checkpoint = self._checkpoints[bisect.bisect_right(self._checkpoints, order, key=lambda c: c.order) - 1]
        balances = checkpoint.balances.copy()
        for share in self._shares[self._position(checkpoint.order) : end]:
            _enter(balances, share, 1)
        return balances

    def _record(self, share: Share) -> None:
        position = self._position(share.order)
        youngest = position == len(self._shares) and share.order > self._checkpoints[-1].order
        if youngest and position >= len(self._checkpoints) * _SHARES_PER_CHECKPOINT:
            self._checkpoints.append(_Checkpoint(share.order, self._balances.copy()))
        self._shares.insert(position, share)
        self._book(share, 1)

    def _book(self, share: Share, sign: int) -> None:
        _enter(self._balances, share, sign)
        for checkpoint in reversed(self._checkpoints):
            if checkpoint.order <= share.order:
                break
            _enter(checkpoint.balances, share, sign)
        self._share_peers.add(share.peer, share, sign)
        for node in () if share.choices is None else share.choices.tolist():
            movable = self._movable_by_node.setdefault(node, set())
            (movable.add if sign > 0 else movable.discard)(share)

    def _rivals(self, fit: Fit, order: Order) -> list[Share]:
        if not fit.count or not _searchable(fit):
            return []
        rivals: set[Share] = set()
        for node in fit.match.usable[fit.open].tolist():
            for share in self._movable_by_node.get(node, ()):
                if share.order < order:
                    rivals.add(share)
                    if len(rivals) > MOST_RIVALS:
                        return []
        return list(rivals)


def _enter(balances: Ints, share: Share, sign: int) -> None:
    taken = share.amounts * sign
    balances[0][:, share.nodes] -= taken
    if share.scattered:
        balances[1][:, share.nodes] += taken


def _searchable(fit: Fit) -> bool:
    """Whether the buffer can take part in the exact search for the worst scatter, on either side."""
    return len(fit.match.usable) <= MOST_NODES and not fit.topology.caps and not fit.topology.follows_first


def _share_of(order: Order, fit: Fit) -> Share:
    used = np.flatnonzero(fit.placed)
    nodes, topology = fit.match.usable, fit.topology
    choices = nodes[fit.open] if _searchable(fit) else None
    scattered = fit.count < fit.room.sum() and np.count_nonzero(fit.room) > 1
    return Share(
        order,
        fit.unit.peer,
        fit.needs,
        nodes[used],
        fit.placed[used],
        choices,
        bool(topology.one_per_node),
        bool(scattered),
    )
