"""The one place where watched objects enter, and the index from each to the buffers that depend on it."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.demand import managed_key
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import BUFFER, POD_TEMPLATE, Kind, kind_of
from capacitybuffer.model.names import Key
from capacitybuffer.model.wire import Json

Listener = Callable[[Kind[Any], Key, Any, Any], None]
"""Called with the kind, the key, and the old and the new value."""


def is_later(version: str, other: str) -> bool:
    """Resource versions of one kind are decimal numbers."""
    return (len(version), version) > (len(other), other)


class Store:
    def __init__(self, planner: Planner, listener: Listener) -> None:
        self.snapshot = planner.snapshot
        self.buffer_kind: Kind[Buffer] = BUFFER
        """In the version that the cluster serves."""
        self._planner = planner
        self._listener = listener
        self._dependents: dict[Hashable, set[Key]] = {}

    def put(self, kind: Kind[Any], key: Key, value: Any) -> None:
        old = self.snapshot[kind].get(key)
        if old == value:
            return
        self._planner.observe(kind, key, value)
        if kind == BUFFER and not (old and value and old.spec == value.spec):
            for reference in _references(old):
                self._dependents[reference].discard(key)
                if not self._dependents[reference]:
                    del self._dependents[reference]
            for reference in _references(value):
                self._dependents.setdefault(reference, set()).add(key)
        self._listener(kind, key, old, value)

    def has_seen(self, metadata: Mapping[str, Any]) -> bool:
        """Our own writes to a buffer reach the store before their watch events do, which must not turn it back."""
        known = self.snapshot[BUFFER].get((metadata["namespace"], metadata["name"]))
        if known is None or known.uid != metadata["uid"]:
            return False
        return not is_later(metadata["resourceVersion"], known.resource_version)

    def take_response(self, body: Json) -> Buffer:
        """Only the watch may add a buffer: it may have reported this one's deletion already."""
        buffer = BUFFER.read_json(body)
        assert buffer is not None
        known = self.snapshot[BUFFER].get(buffer.key)
        if known and known.uid == buffer.uid and not self.has_seen(body["metadata"]):
            self.put(BUFFER, buffer.key, buffer)
        return buffer

    def dependents(self, kind: Kind[Any], key: Key) -> set[Key]:
        return self._dependents.get((kind, key), set())


def _references(buffer: Buffer | None) -> set[Hashable]:
    if buffer is None:
        return set()
    references: set[Hashable] = {(POD_TEMPLATE, managed_key(buffer))}
    if template := buffer.spec.pod_template_ref:
        references.add((POD_TEMPLATE, (buffer.namespace, template.name)))
    if workload := buffer.spec.scalable_ref:
        references.add((kind_of(workload), (buffer.namespace, workload.name)))
    return references
