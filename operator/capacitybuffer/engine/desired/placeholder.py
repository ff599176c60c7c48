"""The pause Pod that stands in for a unit, from another namespace and with nothing else of the tenant's."""

from functools import lru_cache
from itertools import groupby

import msgspec
from msgspec import Struct

from capacitybuffer.engine.units import read_unit
from capacitybuffer.model import names
from capacitybuffer.model.config import Placeholders
from capacitybuffer.model.holder import Steering
from capacitybuffer.model.names import HOSTNAME, Key
from capacitybuffer.model.placement import PodTerm, read_spread
from capacitybuffer.model.quantity import show
from capacitybuffer.model.resources import needs_equal_limit
from capacitybuffer.model.selectors import selector_of
from capacitybuffer.model.template import PREFERRED, REQUIRED, freeze, thaw
from capacitybuffer.model.unit import Unit
from capacitybuffer.model.wire import Json, SpreadConstraint

PRIORITY = -10

_EVICTABLE = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}
_NOBODY = 65535


class Placeholder(Struct, frozen=True):
    namespace: str
    name: str
    shape: str
    anchored_template: bytes
    unanchored_template: bytes
    """For a unit with affinity to its own kind while none exists: the placeholders then gather by themselves."""

    @property
    def own_pods(self) -> PodTerm:
        """Those of the present shape. An earlier shape's Pods hold the wrong room."""
        labels = {names.BUFFER_LABEL: self.name, names.SHAPE_LABEL: self.shape}
        return PodTerm(HOSTNAME, selector_of(labels), (self.namespace,))

    def unit(self, anchored: bool) -> Unit:
        return read_unit(self.namespace, self.anchored_template if anchored else self.unanchored_template)

    def template(self, anchored: bool, steering: Steering) -> Json:
        pod = thaw(self.anchored_template if anchored else self.unanchored_template)
        away = [
            {"key": key, "operator": "NotIn", "values": [value for _, value in labels]}
            for key, labels in groupby(steering, key=lambda label: label[0])
        ]
        if away:
            _require_of_nodes(pod["spec"], "matchExpressions", away)
        return pod


@lru_cache(maxsize=4096)
def placeholder_for(
    key: Key, admitted: bytes, settings: Placeholders, namespace_labels: tuple[tuple[str, str], ...]
) -> Placeholder:
    """`namespace_labels` are the tenant's: they decide whether a term selects the unit itself."""
    namespace = key[0]
    unit = read_unit(namespace, admitted)
    source = thaw(admitted)["spec"]
    peers = {names.PEERS_LABEL: names.digest(repr((namespace, unit.peer.labels)))}
    ports = {f"{names.PORT_LABEL_PREFIX}{port.protocol.lower()}-{port.port}": "held" for port in unit.peer.ports}

    def selects_itself(term: PodTerm) -> bool:
        return term.selects(unit.peer, {namespace: dict(namespace_labels)})

    # Placeholders repel only each other. A term against the tenant's Pods would work both ways and lock them out:
    # preemption cannot clear a zone, and even on one node kube-scheduler 1.34 leaves the preemptor waiting for
    # minutes. Steering keeps placeholders out of the places that are closed to the unit instead.
    apart = [_term(peers, term.topology_key) for term in unit.peer.anti_affinity if selects_itself(term)]
    # Restricted Pod Security forbids host ports, so anti-affinity takes their place.
    apart += [_term({label: value}, HOSTNAME) for label, value in ports.items()]

    def spec_with(together: list[Json]) -> Json:
        spec = _pause_spec(unit, settings) | _node_placement(thaw(admitted)["spec"])
        for kind, terms in (("podAffinity", together), ("podAntiAffinity", apart)):
            if terms:
                spec.setdefault("affinity", {})[kind] = {REQUIRED: terms}
        if spread := _own_spread(source, unit, peers):
            spec["topologySpreadConstraints"] = spread
        return spec

    affinity = source.get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ())
    anchored = spec_with([_aimed_at(namespace, term) for term in affinity])
    unanchored = spec_with([_term(peers, term.topology_key) for term in unit.affinity])
    name, shape = names.buffer_id(key), names.digest(freeze({"spec": anchored}))
    labels = {**names.MANAGED_BY, names.BUFFER_LABEL: name, names.SHAPE_LABEL: shape, **peers, **ports}
    metadata = {"labels": labels, "annotations": _EVICTABLE}
    return Placeholder(
        settings.namespace, name, shape, *(freeze({"metadata": metadata, "spec": s}) for s in (anchored, unanchored))
    )


def preemption_warning(unit: Unit, placeholder_priority: int) -> str:
    if not unit.may_preempt:
        return "warning: the workload has preemptionPolicy Never, so it cannot preempt the placeholders"
    if unit.priority <= placeholder_priority:
        return (
            f"warning: the workload's priority, {unit.priority}, is not above the placeholders' "
            f"{placeholder_priority}, so it cannot preempt them"
        )
    return ""


def _pause_spec(unit: Unit, settings: Placeholders) -> Json:
    """The requests already include any RuntimeClass overhead, so the class itself is left out."""
    requests = {name: show(name, amount) for name, amount in unit.requests}
    limits = {name: amount for name, amount in requests.items() if needs_equal_limit(name)}
    return {
        "priorityClassName": settings.priority_class,
        "preemptionPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "securityContext": {"runAsNonRoot": True, "runAsUser": _NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "pause",
                "image": settings.image,
                "resources": {part: value for part, value in (("requests", requests), ("limits", limits)) if value},
                "securityContext": {
                    "allowPrivilegeEscalation": False,
                    "readOnlyRootFilesystem": True,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    }


def _node_placement(source: Json) -> Json:
    spec = {field: source[field] for field in ("nodeSelector", "tolerations", "schedulerName") if source.get(field)}
    node_affinity = source.get("affinity", {}).get("nodeAffinity", {})
    if node_affinity.get(REQUIRED) or node_affinity.get(PREFERRED):
        spec["affinity"] = {"nodeAffinity": node_affinity}
    if node := source.get("nodeName"):
        _require_of_nodes(spec, "matchFields", [{"key": "metadata.name", "operator": "In", "values": [node]}])
    return spec


def _require_of_nodes(spec: Json, field: str, requirements: list[Json]) -> None:
    node_affinity = spec.setdefault("affinity", {}).setdefault("nodeAffinity", {})
    if REQUIRED not in node_affinity:
        node_affinity[REQUIRED] = {"nodeSelectorTerms": [{field: requirements}]}
        return
    # An empty term matches no node, and must stay that way.
    for term in filter(None, node_affinity[REQUIRED]["nodeSelectorTerms"]):
        term[field] = term.get(field, []) + requirements


def _own_spread(source: Json, unit: Unit, peers: dict[str, str]) -> list[Json]:
    """Spread counts Pods in one namespace only, so placeholders can spread among themselves and no others."""
    kept = []
    for constraint in source.get("topologySpreadConstraints", ()):
        term = read_spread(msgspec.convert(constraint, SpreadConstraint), unit.peer.namespace).term
        # One that counts other Pods still asks for the node label, which this keeps.
        counted = peers if term.selects(unit.peer, {}) else {names.PEERS_LABEL: "none"}
        kept.append(constraint | {"labelSelector": {"matchLabels": counted}})
    return kept


def _term(labels: dict[str, str], topology_key: str) -> Json:
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": topology_key}


def _aimed_at(namespace: str, term: Json) -> Json:
    """A term that names no namespace means the Pod's own, which for a placeholder would be the wrong one."""
    return term if term.get("namespaces") or "namespaceSelector" in term else term | {"namespaces": [namespace]}
