"""A buffer with a node for each of its units, which the load leaves alone, so that each loss of room can be timed."""

from collections.abc import Iterator

from capacitybuffer.model.kinds import BUFFER
from capacitybuffer.model.wire import Json
from capacitybuffer.sandbox.nodes import node_object

PROBE_NAMESPACE = "team-probe"


class ProbePool:
    def __init__(self, name: str, units: int, older_units: int = 0) -> None:
        """With `older_units`, an older buffer has that many more nodes of the same pool."""
        self.key, self.units = (PROBE_NAMESPACE, name), units
        self._name, self._older_units = name, older_units
        self._pod_spec = {
            "nodeSelector": {"pool": name},
            "tolerations": [{"key": "probe", "operator": "Exists"}],
            "containers": [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "1"}}}],
        }

    def node_name(self, number: int) -> str:
        return f"{self._name}-{number}"

    def nodes(self) -> Iterator[Json]:
        allocatable = {"cpu": "1", "memory": "1Gi", "pods": "110"}
        for number in range(self.units + self._older_units):
            node = node_object(self.node_name(number), allocatable, {"pool": self._name})
            yield node | {"spec": {"taints": [{"key": "probe", "effect": "NoSchedule"}]}}

    def template(self) -> Json:
        return {"metadata": _named(self._name), "template": {"spec": self._pod_spec}}

    def buffers(self) -> Iterator[Json]:
        """Oldest first, and so named, since names settle a tie."""
        for name, units in ((f"ahead-of-{self._name}", self._older_units), (self._name, self.units)):
            if units:
                spec = {"podTemplateRef": {"name": self._name}, "replicas": units}
                yield {"apiVersion": BUFFER.api_version, "kind": BUFFER.name, "metadata": _named(name), "spec": spec}

    def pod_on(self, number: int) -> Json:
        name = self.node_name(number)
        return {"metadata": _named(name), "spec": self._pod_spec | {"nodeName": name}}


def _named(name: str) -> Json:
    return {"namespace": PROBE_NAMESPACE, "name": name}
