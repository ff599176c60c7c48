"""A buffer with a node for each of its units, which the load leaves alone, so that each loss of room can be timed."""

from collections.abc import Iterator, Sequence

from capacitybuffer.model.kinds import BUFFER
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.nodes import node_object

PROBE_NAMESPACE = "team-probe"


class ProbePool:
    def __init__(self, name: str, units: int, older: Sequence[int] = ()) -> None:
        """`older` has the units of each older buffer on the same pool, which has a node for each of those too."""
        self.key, self.units = (PROBE_NAMESPACE, name), units
        self._name = name
        # Their names come first, which settles a tie in age.
        self._sizes = {f"ahead-of-{name}-{number}": size for number, size in enumerate(older)} | {name: units}
        self._pod_spec = {
            "nodeSelector": {"pool": name},
            "tolerations": [{"key": "probe", "operator": "Exists"}],
            "containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}}],
        }

    def node_name(self, number: int) -> str:
        return f"{self._name}-{number}"

    def nodes(self) -> Iterator[Json]:
        allocatable = {"cpu": "1", "memory": "1Gi", "pods": "110"}
        for number in range(sum(self._sizes.values())):
            node = node_object(self.node_name(number), allocatable, {"pool": self._name})
            yield node | {"spec": {"taints": [{"key": "probe", "effect": "NoSchedule"}]}}

    def template(self) -> Json:
        return {"metadata": _named(self._name), "template": {"spec": self._pod_spec}}

    def buffers(self) -> Iterator[Json]:
        """Oldest first."""
        for name, units in self._sizes.items():
            spec = {"podTemplateRef": {"name": self._name}, "replicas": units}
            yield {"apiVersion": BUFFER.api_version, "kind": BUFFER.name, "metadata": _named(name), "spec": spec}

    def pod_on(self, number: int) -> Json:
        name = self.node_name(number)
        return {"metadata": _named(name), "spec": self._pod_spec | {"nodeName": name}}


def _named(name: str) -> Json:
    return {"namespace": PROBE_NAMESPACE, "name": name}
