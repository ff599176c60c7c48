"""Reads a unit from a Pod template. It stands above the model because the providers read part of it."""

from functools import lru_cache

import msgspec

from capacitybuffer.model import wire
from capacitybuffer.model.names import STAND_IN_ANNOTATION
from capacitybuffer.model.placement import (
    read_node_rules,
    read_peer,
    read_spread,
    read_terms,
)
from capacitybuffer.model.quantity import amounts, thousandths
from capacitybuffer.model.resources import pod_limits, pod_requests
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.registry import PROVIDERS

_CLAIMING_VOLUMES = {"persistentVolumeClaim", "ephemeral"}


@lru_cache(maxsize=1024)
def read_unit(namespace: str, template: bytes) -> Unit:
    pod = msgspec.json.decode(template, type=wire.UnitTemplate)
    spec = pod.spec
    node_rules = read_node_rules(spec)
    serverless = [provider.read_serverless(pod, template, node_rules.only_virtual_nodes) for provider in PROVIDERS]
    hard_spread = [c for c in spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"]
    return Unit(
        requests=amounts(pod_requests(spec)),
        limits=amounts(pod_limits(spec)),
        peer=read_peer(pod.metadata, spec, namespace),
        node_rules=node_rules,
        affinity=read_terms(spec.affinity.pod_affinity.required, namespace) if spec.affinity else (),
        spread=tuple(read_spread(constraint, namespace) for constraint in hard_spread),
        host_network=spec.host_network,
        serverless=tuple(filter(None, serverless)),
        priority=spec.priority,
        priority_class=spec.priority_class_name,
        may_preempt=spec.preemption_policy != "Never",
        quota_scopes=_quota_scopes(spec),
        unmodelled=_unmodelled(pod),
    )


def _quota_scopes(spec: wire.UnitSpec) -> frozenset[str]:
    declared = [c.resources for c in spec.containers + spec.init_containers] + [spec.resources or wire.Resources()]
    sized = any(
        thousandths(quantities.get(name, 0))
        for resources in declared
        for quantities in (resources.requests, resources.limits)
        for name in ("cpu", "memory")
    )
    scopes = {
        "NotBestEffort" if sized else "BestEffort",
        "NotTerminating" if spec.active_deadline_seconds is None else "Terminating",
    }
    for rules in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        terms = rules.required + [weighted.pod_affinity_term for weighted in rules.preferred]
        if any(term.namespaces or term.namespace_selector for term in terms):
            scopes.add("CrossNamespacePodAffinity")
    return frozenset(scopes)


def _unmodelled(pod: wire.UnitTemplate) -> tuple[str, ...]:
    spec = pod.spec
    claims = STAND_IN_ANNOTATION in pod.metadata.annotations or any(_CLAIMING_VOLUMES & v.keys() for v in spec.volumes)
    uses = {
        "volume limits and volume topology": claims,
        "DRA claims": bool(spec.resource_claims),
        f"the rules of scheduler {spec.scheduler_name}": spec.scheduler_name not in ("", "default-scheduler"),
    }
    return tuple(what for what, used in uses.items() if used)
