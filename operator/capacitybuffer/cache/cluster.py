"""The one place where objects enter, so that the tables and their indexes can never disagree."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from capacitybuffer.cache.daemon_sets import DaemonSets
from capacitybuffer.cache.inventory import Inventory
from capacitybuffer.cache.kubelets import Kubelets
from capacitybuffer.cache.occupancy import Occupancy
from capacitybuffer.engine import work
from capacitybuffer.engine.fit.node_table import TABLE_KINDS, pool_table
from capacitybuffer.engine.snapshot.awaited_daemons import with_awaited_daemon_pods
from capacitybuffer.engine.snapshot.nodes import NodeTable
from capacitybuffer.engine.snapshot.pool_table import PoolTable
from capacitybuffer.engine.snapshot.reader import Change, Reader
from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import BUFFER, NAMESPACE, NODE, POD, SANDBOX_FAILURE, Kind
from capacitybuffer.model.names import Key, buffer_id
from capacitybuffer.model.objects.placeholder_deployment import PlaceholderDeployment
from capacitybuffer.providers.detection import Detector
from capacitybuffer.providers.interface import Provider
from capacitybuffer.providers.registry import NODE_ANNOTATIONS


def is_later(version: str, other: str) -> bool:
    """Compares two resource versions of one kind, which are decimal numbers."""
    return (len(version), version) > (len(other), other)


class Cache(Reader):
    """The cluster's objects as slim values, and the indexes over them."""

    def __init__(self, config: Config) -> None:
        super().__init__(config.workload_kinds)
        self.buffer_kind: Kind[Buffer] = BUFFER
        """The kind CapacityBuffer, in the version that the cluster serves."""
        self._kubelets = Kubelets(config.placeholders.namespace)
        self.inventory = Inventory(config.placeholders.namespace, self._kubelets)
        self._detector = Detector(config)
        self._pods = Occupancy()
        self._daemon_sets = DaemonSets(self)
        self._nodes: PoolTable | None = None
        self._same_nodes: NodeTable | None = None
        """The last node table, for as long as only the nodes' states change."""
        self._supplied: NodeTable | None = None
        """The node table with rows for the volumes and devices that were last asked for."""
        self._listeners: list[Callable[[Change], None]] = []

    @property
    def provider(self) -> Provider:
        return self._detector.provider

    def subscribe(self, listener: Callable[[Change], None]) -> None:
        self._listeners.append(listener)

    def put(self, kind: Kind[Any], key: Key, value: Any) -> None:
        """Takes in an object's new value, or None for one that is gone."""
        if kind is NODE and value:
            value = value.keeping_annotations(NODE_ANNOTATIONS)
        table = self[kind]
        old = table.get(key)
        if old == value:
            return
        table.put(key, value)
        self._detector.observe(kind, key, old, value)
        change = Change(kind, key, old, value, self._update_indexes(kind, key, old, value))
        if kind in TABLE_KINDS or change.bears_on_claims:
            self._supplied = None
        for listener in self._listeners:
            listener(change)

    def set_denied(self, kind: Kind[Any], namespace: str, denied: bool) -> bool:
        """Notes whether a kind is denied to us in a namespace, and returns whether that is news."""
        place = kind, namespace
        if denied == (place in self.denied):
            return False
        self.denied ^= {place}
        return True

    def freeze(self, asks: Sequence[Ask] = (), live_peers: bool = False) -> RoomView:
        with work.Meter():  # The view is every buffer's, even if one of them asks for it.
            return self._freeze(asks, live_peers)

    def _freeze(self, asks: Sequence[Ask], live_peers: bool) -> RoomView:
        if self._nodes is None:
            self._nodes = pool_table(self, self.provider, self._same_nodes)
            self._same_nodes = self._nodes.existing
        if asks and (self._supplied is None or self._supplied.asks != asks):
            self._supplied = self._nodes.existing.with_supplies(asks, self)
        placeholder_sets = self.inventory.freeze()
        view = RoomView(
            nodes=self._supplied if asks and self._supplied is not None else self._nodes.existing,
            pools=self._nodes,
            pods=self._pods.freeze(live_peers),
            daemon_pods=self._daemon_sets.running_pods(),
            daemon_sets=self._daemon_sets.expected_pods(),
            placeholders=placeholder_sets.by_buffer,
            used_by_placeholders=placeholder_sets.usage,
            used_by_provisional=placeholder_sets.provisional_usage,
            namespace_labels={name: namespace.labels for name, namespace in self[NAMESPACE].within("").items()},
            kubelets=self._kubelets.freeze(),
        )
        return with_awaited_daemon_pods(view, self._daemon_sets.turned_down)

    def has_seen(self, metadata: Mapping[str, Any]) -> bool:
        """Whether the cache has this version of a buffer or a later one, as it does after our own write."""
        known = self[BUFFER].get((metadata["namespace"], metadata["name"]))
        if known is None or known.uid != metadata["uid"]:
            return False
        return not is_later(metadata["resourceVersion"], known.resource_version)

    def put_written(self, buffer: Buffer) -> None:
        """Takes in the answer to our write. It adds no buffer, since the watch may have reported its deletion."""
        known = self[BUFFER].get(buffer.key)
        if known and known.uid == buffer.uid and is_later(buffer.resource_version, known.resource_version):
            self.put(BUFFER, buffer.key, buffer)

    def placeholders_of(self, buffer: Key) -> Collection[PlaceholderDeployment]:
        return self.inventory.deployments_of(buffer_id(buffer)).values()

    def buffer_of(self, deployment: PlaceholderDeployment) -> Key:
        """The key of a Deployment's buffer. The name is empty if it has lost its annotation and matches none."""
        if deployment.buffer:
            return deployment.buffer
        for key in self[BUFFER].keys_in(deployment.tenant):
            if buffer_id(key) == deployment.buffer_id:
                return key
        return deployment.tenant, ""

    def _update_indexes(self, kind: Kind[Any], key: Key, old: Any, new: Any) -> bool:
        """Brings the indexes up to date, and returns whether the next frozen view will differ."""
        affects_room = self.inventory.observe(kind, key, old, new)
        affects_room |= self._daemon_sets.observe(kind, key, old, new)
        if kind is SANDBOX_FAILURE:
            affects_room |= self._kubelets.event_changed(key, old, new)
        if kind is POD:
            affects_room |= self._kubelets.pod_changed(key, old, new)
            if old and new and replace(old, has_sandbox=new.has_sandbox, uid=new.uid) == new:
                return affects_room  # It has only started, in the room that it had.
            for pod, sign in ((new, 1), (old, -1)):
                if pod and pod.node:
                    affects_room = True
                    self._pods.add(pod, sign)
            return affects_room
        if kind in TABLE_KINDS:
            self._nodes = None
            if not (kind is NODE and old and new and old.without_state == new.without_state):
                self._same_nodes = None
        return affects_room or kind in (*TABLE_KINDS, NAMESPACE)
