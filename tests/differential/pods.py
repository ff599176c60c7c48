"""The oracle's reading of a Pod: what it requests, and which nodes and Pods its selectors mean."""

import math
import re
from collections import Counter
from fractions import Fraction

from tests.differential.scenario import NAMESPACE_LABELS, PRIORITIES

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_SUFFIXES = {"": 1, "m": Fraction(1, 1000), "Mi": 2**20, "Gi": 2**30}


def amount(resource, text):
    """The scheduler counts CPU in thousandths and all else in whole numbers, rounded up."""
    digits, suffix = re.fullmatch(r"(\d+)(\D*)", text).groups()
    return math.ceil(int(digits) * _SUFFIXES[suffix] * (1000 if resource == "cpu" else 1))


def _stated(holder):
    resources = holder.get("resources", {})
    stated = resources.get("limits", {}) | resources.get("requests", {})
    return Counter({resource: amount(resource, text) for resource, text in stated.items()})


def _requests(spec):
    sidecars, peak = Counter(), Counter()
    for each in spec.get("initContainers", ()):
        peak |= sidecars + _stated(each)
        if each.get("restartPolicy") == "Always":
            sidecars += _stated(each)
    running = sum(map(_stated, spec["containers"]), sidecars)
    return {**(running | peak), **_stated(spec), "pods": 1}


def _holds(requirement, labels):
    value, values = labels.get(requirement["key"]), requirement.get("values")
    match requirement.get("operator", "In"):
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt":
            return value is not None and int(value) > int(values[0])
        case "Lt":
            return value is not None and int(value) < int(values[0])


def meets_a_term(node, terms):
    return any(
        all(_holds(each, node.labels) for each in term.get("matchExpressions", term.get("matchLabelExpressions", ())))
        and all(_holds(each, {"metadata.name": node.name}) for each in term.get("matchFields", ()))
        for term in terms
    )


def _has(labels, wanted):
    return wanted.items() <= labels.items()


class Term:
    """A Pod affinity term or a spread constraint."""

    def __init__(self, owner, body):
        self.body, self.key = body, body["topologyKey"]
        same = {key: owner.labels[key] for key in body.get("matchLabelKeys", ()) if key in owner.labels}
        self._wanted = body["labelSelector"]["matchLabels"] | same
        self._unwanted = {key: owner.labels[key] for key in body.get("mismatchLabelKeys", ()) if key in owner.labels}
        self._namespaces = set(body.get("namespaces", ()))
        if "namespaceSelector" in body:
            wanted = body["namespaceSelector"].get("matchLabels", {})
            self._namespaces |= {name for name, labels in NAMESPACE_LABELS.items() if _has(labels, wanted)}
        elif not self._namespaces:
            self._namespaces = {owner.namespace}

    def selects(self, pod):
        return (
            pod.namespace in self._namespaces
            and _has(pod.labels, self._wanted)
            and self._unwanted.items().isdisjoint(pod.labels.items())
        )


class Pod:
    def __init__(self, body, namespace):
        spec = self.spec = body["spec"]
        self.namespace, self.labels = namespace, body["metadata"]["labels"]
        self.terminating = "deletionTimestamp" in body["metadata"]
        self.priority = PRIORITIES.get(spec.get("priorityClassName"), 0)
        self.requests = _requests(spec)
        self.ports = [port for each in spec["containers"] for port in each.get("ports", ())]
        affinity = spec.get("affinity", {})
        self.affinity = [Term(self, each) for each in affinity.get("podAffinity", {}).get(_REQUIRED, ())]
        self.anti_affinity = [Term(self, each) for each in affinity.get("podAntiAffinity", {}).get(_REQUIRED, ())]
        self.spreads = [Term(self, each) for each in spec.get("topologySpreadConstraints", ())]
        self._node_terms = affinity.get("nodeAffinity", {}).get(_REQUIRED, {}).get("nodeSelectorTerms")
        volumes = spec.get("volumes", ())
        self.own_volumes = [each["ephemeral"]["volumeClaimTemplate"]["spec"] for each in volumes if "ephemeral" in each]
        self.shared_volumes = {
            each["persistentVolumeClaim"]["claimName"] for each in volumes if "ephemeral" not in each
        }

    def selects(self, node):
        if self._node_terms and not meets_a_term(node, self._node_terms):
            return False
        return _has(node.labels, self.spec.get("nodeSelector", {}))

    def tolerates(self, node):
        hard = [taint for taint in node.taints if taint["effect"] != "PreferNoSchedule"]
        return all(any(_tolerates(each, taint) for each in self.spec.get("tolerations", ())) for taint in hard)


def _tolerates(toleration, taint):
    if any(toleration.get(field) not in (None, "", taint[field]) for field in ("key", "effect")):
        return False
    return toleration.get("operator") == "Exists" or toleration["value"] == taint.get("value")
