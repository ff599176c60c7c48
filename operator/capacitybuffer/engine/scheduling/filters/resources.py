"""Requests against allocatable, and Pod density, which the scheduler does not know of but which stops Pods starting."""

from functools import lru_cache

from capacitybuffer.engine.scheduling.filter import Filter
from capacitybuffer.engine.scheduling.nodes import (
    ADDRESSES,
    ADVERTISED,
    MOST_SLOTS,
    POD_SLOTS,
    UNLIMITED,
    NodeTable,
    Taken,
)
from capacitybuffer.model.node import Node
from capacitybuffer.model.quantity import Amounts, scheduler_amount
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.interface import Density
from capacitybuffer.providers.registry import PROVIDERS

_ADDRESS_RESOURCES = [name for provider in PROVIDERS for name in provider.address_resources]
_OWN_INTERFACE_RESOURCES = [name for provider in PROVIDERS for name in provider.own_interface_resources]


class Resources(Filter):
    """What existing Pods take changes often, so `Occupancy` keeps a running total of it."""

    def offers(self, node: Node, density: Density) -> dict[str, int]:
        offered = {name: scheduler_amount(name, amount) for name, amount in node.allocatable.items()}
        offered[POD_SLOTS] = min(density.slots, MOST_SLOTS)
        for name, budget in ((ADDRESSES, density.addresses), (ADVERTISED, density.advertised)):
            offered[name] = UNLIMITED if budget is None else budget
        return offered

    def takes(self, unit: Unit, table: NodeTable) -> Taken:
        if unit.serverless_only:
            # Its instance is made to measure, so it takes nothing of a virtual node but a slot.
            return ((POD_SLOTS, 1),)
        return _taken_by_new_pod(unit.requests, unit.host_network)


@lru_cache(maxsize=4096)
def _taken_by_new_pod(requests: Amounts, host_network: bool) -> Taken:
    return tuple(footprint(requests, host_network, running=False).items())


def footprint(requests: Amounts, host_network: bool, running: bool = True) -> dict[str, int]:
    """All that one Pod takes from a node, in the scheduler's units, with Pod density first."""
    requested = {name: scheduler_amount(name, amount) for name, amount in requests}
    asked = max(requested.get(name, 0) for name in _ADDRESS_RESOURCES)
    if host_network:
        # It needs no address, but what it asks for is no longer advertised to others.
        return {POD_SLOTS: 1} | requested | ({ADVERTISED: asked} if running and asked else {})
    if not asked and any(name in requested for name in _OWN_INTERFACE_RESOURCES):
        return {POD_SLOTS: 1} | requested
    # A node has already taken a running Pod that requests no address off what it advertises.
    return {POD_SLOTS: 1, ADDRESSES: 1, ADVERTISED: asked if running else max(asked, 1)} | requested
