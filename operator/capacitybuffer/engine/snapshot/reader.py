"""What the engine asks of the cache. Files and watches fill the same one, so every command sees a cluster alike."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.engine.snapshot.view import RoomView
from capacitybuffer.model.kinds import CLAIM_KINDS, POD, Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.objects.placeholder_deployment import PlaceholderDeployment
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.providers.cards import card_share
from capacitybuffer.providers.interface import Provider


class Change(NamedTuple):
    """One object in the cache was added, changed or removed."""

    kind: Kind[Any]
    key: Key
    old: Any
    """The value before the change. It is None for a new object, as `new` is for one that has gone."""
    new: Any
    affects_room: bool

    @property
    def bears_on_claims(self) -> bool:
        """Whether it may alter the volumes and devices that units can have."""
        if self.kind is POD:
            return any(pod and (pod.volume_claims or card_share(pod.requests)) for pod in (self.old, self.new))
        return self.kind in CLAIM_KINDS


class Reader(Snapshot, ABC):
    """The cluster's objects as last seen, with a way to hear of changes and to freeze them."""

    @property
    @abstractmethod
    def provider(self) -> Provider:
        """The cloud that the cluster runs on, as far as its objects have shown."""

    @abstractmethod
    def subscribe(self, listener: Callable[[Change], None]) -> None:
        """Has the listener called after each change. Listeners are called in the order in which they subscribed."""

    @abstractmethod
    def placeholders_of(self, buffer: Key) -> Collection[PlaceholderDeployment]:
        """The Deployments of a buffer's placeholders."""

    @abstractmethod
    def freeze(self, asks: Sequence[Ask] = (), live_peers: bool = False) -> RoomView:
        """Returns a view that later changes do not reach. `asks` come in serving order.

        With `live_peers` they do reach its index of Pods' labels and rules, which costs most to copy.
        """
