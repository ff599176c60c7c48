"""A DaemonSet, cut down to the Pod that it would put on a new node."""

import msgspec

from capacitybuffer.model import wire
from capacitybuffer.model.template import all_containers, freeze, thaw
from capacitybuffer.model.unit import Unit, read_plain_unit


def read_daemon_pod(body: wire.Loose) -> Unit:
    pod = thaw(freeze(body.spec.get("template", {})))
    # The API server applies these two defaults to Pods, and not to templates.
    for container in all_containers(pod["spec"]):
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        for port in container.get("ports", ()) if pod["spec"].get("hostNetwork") else ():
            port.setdefault("hostPort", port.get("containerPort", 0))
    return read_plain_unit(body.metadata.namespace, msgspec.convert(pod, wire.UnitTemplate))
