"""Puts the filters and the nodes together. `nodes` cannot, because the filters are written against it."""

from capacitybuffer.engine.scheduling.filters import FILTERS
from capacitybuffer.engine.scheduling.nodes import NodeTable
from capacitybuffer.model.kinds import DAEMON_SET, NODE
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.providers.interface import Provider

TABLE_KINDS = frozenset({NODE, DAEMON_SET, *(kind for each in FILTERS for kind in each.reads)})
"""A table is out of date once an object of one of these has changed. DaemonSets tell the network model."""


def node_table(cluster: Snapshot, provider: Provider) -> NodeTable:
    return NodeTable(cluster[NODE].values(), FILTERS, provider, provider.network(cluster), cluster)
