"""What a pool's next node would hold, for a pool that has no node to copy."""

from dataclasses import dataclass

from msgspec import Struct

from capacitybuffer.engine.scheduling.daemons import Daemons
from capacitybuffer.engine.scheduling.filters import FILTERS
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.new_nodes import NewNodes, count_on_new_nodes
from capacitybuffer.engine.scheduling.nodes import DENSITY, NodeTable
from capacitybuffer.engine.scheduling.peers import PeerIndex
from capacitybuffer.engine.scheduling.topology import Topology, read_topology
from capacitybuffer.engine.scheduling.usage import Usage, charge
from capacitybuffer.model.kinds import DAEMON_POD, NAMESPACE
from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.model.node import Node
from capacitybuffer.model.placement import Peer
from capacitybuffer.model.pod import Pod
from capacitybuffer.model.quantity import Amounts, divide_up
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.interface import PodNetwork, Provider


class PoolFit(Struct, frozen=True):
    units_per_node: int
    bound_by: str
    nodes_needed: int | None
    """None if no number of nodes would do."""


@dataclass(frozen=True)
class PoolCounter:
    cluster: Snapshot
    provider: Provider
    network: PodNetwork

    def fit(self, unit: Unit, units: int, new_node: Node) -> PoolFit:
        """`new_node` is the pool's next one, with all of its labels and taints."""
        table = NodeTable([new_node], FILTERS, self.provider, self.network, self.cluster)
        match = table.match(unit)
        if not len(match.matching):
            return PoolFit(0, next(each.cause for each in match.excluded if each.nodes.any()), None)
        daemons = self._daemons_on(table)
        topology = read_topology(unit, match, daemons.running)
        for cause, closed in topology.closed.items():
            if closed.any():
                return PoolFit(0, cause, None)
        new_nodes = count_on_new_nodes(unit, match, topology, daemons)
        per_node = int(new_nodes.units[0])
        if per_node == 0 or (HOSTNAME in topology.follows_first and per_node < units):
            return PoolFit(per_node, _bound_by(new_nodes, topology), None)
        return PoolFit(per_node, _bound_by(new_nodes, topology), divide_up(units, per_node))

    def _daemons_on(self, table: NodeTable) -> Daemons:
        """The table's one node with the DaemonSet Pods that it would get."""
        usage: Usage = {}
        peers: PeerIndex[str] = PeerIndex()

        def start(requests: Amounts, peer: Peer, host_network: bool) -> None:
            pod = Pod(
                node=table.nodes[0].name,
                bound=True,
                requests=requests,
                peer=peer,
                host_network=host_network,
                on_every_node=True,
                created="",
            )
            charge(usage, pod, 1)
            peers.add(peer, pod.node, 1)

        declared = self.cluster[DAEMON_POD]
        started = set()
        for key in declared.keys_in():
            daemon = declared.get(key)
            if daemon and len(table.match(daemon).matching):
                start(daemon.requests, daemon.peer, daemon.host_network)
                started.add(key)
        agent = self.network.agent
        if agent and agent not in started:
            start((), Peer(agent[0], ()), host_network=True)

        namespace_labels = {name: each.labels for name, each in self.cluster[NAMESPACE].within("").items()}
        running = Neighbours(table, namespace_labels, peers, PeerIndex(), ("", "", ""))
        return Daemons(table.capacity - table.matrix(usage.items()), running, ())


def _bound_by(new_nodes: NewNodes, topology: Topology) -> str:
    """On a tie a request is named before Pod density, and both before a rule."""
    per_node = new_nodes.units[0]
    allowed = dict(zip(new_nodes.needs.names, new_nodes.by_resource[:, 0].tolist(), strict=True))
    binding = [name for name, units in allowed.items() if units == per_node]
    if binding:
        return next((name for name in binding if name not in DENSITY), "Pod density")
    return next((limit.cause for limit in topology.limits if limit.units[0] == per_node), "one per node")
