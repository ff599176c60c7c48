"""Builds the tables of a cluster's nodes and pools. `snapshot` cannot, because it does not know the filters."""

from collections.abc import Iterator, Sequence

from capacitybuffer.engine.fit import filters
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.passing_taints import PassingTaints
from capacitybuffer.engine.snapshot.pool_table import Pool, PoolTable
from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.model.kinds import DAEMON_SET, NODE, NODE_POOL
from capacitybuffer.model.selectors import selector_of
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.providers.interface import Provider
from capacitybuffer.providers.pool_nodes import pool_node

TABLE_KINDS = frozenset({NODE, DAEMON_SET, NODE_POOL})
"""The kinds whose changes make a table out of date. DaemonSets are among them since they tell the network model."""


def node_table(cluster: Snapshot, provider: Provider) -> NodeTable:
    nodes = list(cluster[NODE].values())
    # With no node to show the network model, a pool's first one gets the usual.
    network = provider.network(cluster, assume_usual=all(node.virtual for node in nodes))
    passing = PassingTaints(provider.config.passing_taints, cluster[NODE_POOL].values())
    return NodeTable(nodes, filters.FILTERS, provider, network, passing)


def pool_table(cluster: Snapshot, provider: Provider, same_nodes: NodeTable | None = None) -> PoolTable:
    """Builds the table of nodes and pools. `same_nodes` is an earlier one, if only nodes' states changed since."""
    if same_nodes and same_nodes.provider is provider:  # A taint can reveal the provider.
        existing = same_nodes.with_states_of(cluster[NODE].within(""))
    else:
        existing = node_table(cluster, provider)
    declared = [
        Pool(pool_node(pool, provider), pool.zones, selector_of(pool.labels)) for pool in provider.config.node_pools
    ]
    return PoolTable(existing, declared, list(cluster[NODE_POOL].values()))


def prepare_supplies(asks: Sequence[Ask], cluster: Snapshot) -> Iterator[None]:
    """Does the slow part of finding volumes and devices in small pieces, since freezing a view cannot pause."""
    for each in filters.FILTERS:
        yield from each.prepare(asks, cluster)
