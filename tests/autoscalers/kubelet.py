"""Registers the nodes that a kwok provider makes, as their kubelets and the node life-cycle controller would."""

import contextlib
from datetime import UTC, datetime

from capacitybuffer.model.kinds import NODE
from capacitybuffer.model.names import HOSTNAME
from capacitybuffer.sandbox.api import Refused
from tests.integration.lockstep import name_of

STARTUP_TAINT = {"key": "startup-taint.cluster-autoscaler.kubernetes.io/kubelet", "effect": "NoSchedule"}
"""Keeps Pods off a node of Cluster Autoscaler's until it has its own host name."""

_CORDONED = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def register(api, node):
    path = NODE.path("", name_of(node))
    taints = node["spec"].get("taints", [])
    # The node may go or change at any moment. The next look tries again.
    with contextlib.suppress(Refused):
        if STARTUP_TAINT in taints:
            metadata = {"labels": {HOSTNAME: name_of(node)}, "resourceVersion": node["metadata"]["resourceVersion"]}
            spec = {"taints": [taint for taint in taints if taint != STARTUP_TAINT]}
            api.call("PATCH", path, {"metadata": metadata, "spec": spec})
        elif node["spec"].get("unschedulable") and all(taint["key"] != _CORDONED["key"] for taint in taints):
            # Karpenter knows a cordon only by this taint.
            metadata = {"resourceVersion": node["metadata"]["resourceVersion"]}
            api.call("PATCH", path, {"metadata": metadata, "spec": {"taints": [*taints, _CORDONED]}})
        if not node["status"].get("conditions"):
            # Karpenter's come with no conditions, and with their Pods' requests for a capacity.
            ready = {"type": "Ready", "status": "True", "lastTransitionTime": f"{datetime.now(UTC):%FT%TZ}"}
            status = {"conditions": [ready], "capacity": node["status"]["allocatable"]}
            api.call("PATCH", path + "/status", {"status": status})
