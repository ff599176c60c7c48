"""Deletes the placeholders that a kubelet has refused or evicted. Their ReplicaSet replaces them, but leaves them.

While a failed placeholder exists, its buffer adds none on that node. So the wait before it is deleted is also the
back-off between tries of the node. It doubles while the node goes on failing them.
"""

import logging
from dataclasses import dataclass

from capacitybuffer import timing
from capacitybuffer.cache.cluster import Cache
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.model.kinds import FAILED_PLACEHOLDER

log = logging.getLogger(__name__)


@dataclass
class _Node:
    """A node that has lately failed placeholders."""

    rounds: int = 0
    """How many times they have been deleted there."""
    delete_at: float | None = None
    forget_at: float = 0.0


class FailedPlaceholders:
    """The failed placeholders, and how long each node's are kept."""

    def __init__(self, client: Client, cache: Cache) -> None:
        self._client = client
        self._cache = cache
        self._namespace = cache.inventory.namespace
        self._nodes: dict[str, _Node] = {}

    async def run(self) -> None:
        while True:
            await self._client.clock.sleep(timing.FAILED_PLACEHOLDER_BACK_OFF.first)
            for path in self.due(self._client.clock.monotonic()):
                try:
                    await self._client.write("DELETE", path, {"gracePeriodSeconds": 0})
                except ApiError as error:
                    if error.code != 404:
                        log.warning("Cannot delete a failed placeholder: %s", error)
                        break

    def due(self, now: float) -> list[str]:
        """The paths of the failed placeholders that are to be deleted now."""
        by_node: dict[str, list[str]] = {}
        for name, failed in self._cache[FAILED_PLACEHOLDER].within(self._namespace).items():
            by_node.setdefault(failed.node, []).append(FAILED_PLACEHOLDER.path(self._namespace, name))
        self._nodes = {name: node for name, node in self._nodes.items() if name in by_node or now < node.forget_at}
        paths, back_off = [], timing.FAILED_PLACEHOLDER_BACK_OFF
        for name, on_node in by_node.items():
            node = self._nodes.setdefault(name, _Node())
            if node.delete_at is None:
                node.delete_at = now + back_off.after(node.rounds + 1)
            elif now >= node.delete_at:
                self._nodes[name] = _Node(node.rounds + 1, forget_at=now + back_off.longest)
                paths += on_node
        return paths
