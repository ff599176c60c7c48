"""Which buffer is to be sized next, and what the earlier ones have left for it.

Buffers share quotas and budgets in serving order, so one's size can change a later one's, in any namespace. Sizing them
all again would make each edit cost the whole cluster. The ledger checks the later ones' arithmetic instead, and
gives a turn only to those whose cut comes out different.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from capacitybuffer.engine.sizing.limits.account import Account
from capacitybuffer.engine.sizing.limits.balance import Balance
from capacitybuffer.engine.sizing.limits.quota import Allowance
from capacitybuffer.engine.sizing.limits.shares import BudgetShare, selects
from capacitybuffer.model.buffer import FIRST, Order
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import QUOTA
from capacitybuffer.model.names import Key
from capacitybuffer.model.objects.policy import Quota
from capacitybuffer.model.quantity import ONE
from capacitybuffer.model.snapshot import Snapshot


class AccountId(NamedTuple):
    kind: str
    namespace: str
    name: str = ""
    resources: tuple[str, ...] = ()
    """So that a quota which gains or loses one is a new account."""


class _Task(NamedTuple):
    order: Order
    check: tuple[AccountId, ...] = ()
    """Empty to size the buffer, which so comes first. Else the account to check, from that buffer on."""


@dataclass
class Turn:
    """All that one buffer may draw on."""

    allowance: Allowance
    budgets: list[BudgetShare] = field(default_factory=list)
    placeholders: Balance | None = None
    accounts: dict[AccountId, tuple[dict[str, int], Balance]] = field(default_factory=dict)
    """The limit and the balance behind each of those."""


class Ledger:
    def __init__(self, config: Config, cluster: Snapshot) -> None:
        self._cluster = cluster
        self._most_placeholders = config.placeholders.max_per_namespace
        self._budgets = [(budget, budget.selector, budget.limits) for budget in config.budgets]
        self._accounts: dict[AccountId, Account] = {}
        self._entries: dict[Key, tuple[Order, tuple[AccountId, ...]]] = {}
        self._tasks: list[_Task] = []
        self._queued: set[_Task] = set()
        self._least_left: dict[AccountId, dict[str, int]] = {}
        """For each quota that has been freed, the least that it has had left since it was last handed out."""

    @property
    def has_work(self) -> bool:
        return bool(self._tasks or self._least_left)

    def give_turn(self, order: Order) -> None:
        earlier = self._entries.get(order.key)
        if earlier and earlier[0] != order:
            self.withdraw(order.key)  # Its priority has changed, or a namesake has replaced it.
        self._queue(_Task(order))

    def turns(self) -> Iterator[Key]:
        """Yields the buffers to size, in serving order. Closing one's turn may give later ones a turn too."""
        while self._tasks:
            task = heapq.heappop(self._tasks)
            self._queued.remove(task)
            if task.check:
                self._check(task.check[0], task.order)
            else:
                yield task.order.key

    def open(self, order: Order, holds_room: bool) -> Turn:
        namespace, accounts = order.namespace, {}

        def balance(account_id: AccountId, limit: dict[str, int]) -> Balance:
            account, limit = self._accounts.get(account_id), self._least_left.get(account_id, limit)
            if account:
                account.limit = limit
            opened = Balance(account.left_for(order) if account else dict(limit))
            accounts[account_id] = limit, opened
            return opened

        quotas = self._cluster[QUOTA].within(namespace).values()
        turn = Turn(Allowance(quotas, lambda quota: balance(_account_of(namespace, quota), quota.left)))
        for budget, selector, limits in self._budgets:
            selected = selects(selector, namespace, self._cluster)
            if selected is not False:
                balances = {
                    scope: balance(AccountId(scope, "" if scope == "total" else namespace, budget.name), limit)
                    for scope, limit in limits.items()
                }
                turn.budgets.append(BudgetShare(budget, balances, presumed=selected is None))
        if holds_room:
            turn.placeholders = balance(AccountId("placeholders", namespace), {"pods": self._most_placeholders * ONE})
        turn.accounts = accounts
        return turn

    def close(self, order: Order, turn: Turn) -> None:
        """Its earlier turn must have been withdrawn."""
        drawn_on = tuple(account_id for account_id, (_, each) in turn.accounts.items() if each.per_unit or each.excess)
        for account_id in drawn_on:
            limit, balance = turn.accounts[account_id]
            if account_id not in self._accounts:
                self._accounts[account_id] = Account(limit)
            self._accounts[account_id].enter(order, balance)
            self._queue(_Task(order, (account_id,)))
        if drawn_on:
            self._entries[order.key] = order, drawn_on

    def withdraw(self, key: Key) -> None:
        order, account_ids = self._entries.pop(key, (FIRST, ()))
        for account_id in account_ids:
            account = self._accounts[account_id]
            account.withdraw(order)
            if account.is_empty:
                del self._accounts[account_id]
            else:
                self._queue(_Task(order, (account_id,)))

    def amounts_changed(self, namespace: str, old: Quota, new: Quota) -> None:
        """Takes in a quota's new amounts. Less counts at once, and more when it is handed out."""
        account_id = _account_of(namespace, new)
        before = self._least_left.pop(account_id, old.left)
        least = {resource: min(left, before[resource]) for resource, left in new.left.items()}
        if least != new.left:
            self._least_left[account_id] = least
        if least != before:
            self._set_limit(account_id, least)

    def hand_out_freed_quota(self) -> None:
        while self._least_left:
            account_id, _ = self._least_left.popitem()
            if quota := self._cluster[QUOTA].get((account_id.namespace, account_id.name)):
                self._set_limit(_account_of(account_id.namespace, quota), quota.left)

    def _set_limit(self, account_id: AccountId, limit: dict[str, int]) -> None:
        if account := self._accounts.get(account_id):
            account.limit = limit
            if not account.is_ample:
                self._queue(_Task(FIRST, (account_id,)))

    def _check(self, account_id: AccountId, order: Order) -> None:
        """It goes no further than the next task, since that may change what is left."""
        account = self._accounts.get(account_id)
        if account is None or account.is_ample:
            return
        if account.is_outdated(order):
            self._queue(_Task(order))  # Closing its turn goes on with the check.
            return
        following = account.first_outdated(order, self._tasks[0].order if self._tasks else None)
        if following:
            self._queue(_Task(following, (account_id,)))

    def _queue(self, task: _Task) -> None:
        if task not in self._queued:
            self._queued.add(task)
            heapq.heappush(self._tasks, task)


def _account_of(namespace: str, quota: Quota) -> AccountId:
    return AccountId("quota", namespace, quota.name, tuple(sorted(quota.left)))
