"""What the API server's built-in admission does to a Pod, for when it cannot be asked."""

from collections.abc import Iterator, Mapping

import msgspec

from capacitybuffer.engine.reasons import Reason, Refusal
from capacitybuffer.engine.sizing.quota import applies
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model import wire
from capacitybuffer.model.kinds import LIMIT_RANGE, PRIORITY_CLASS, QUOTA, RUNTIME_CLASS
from capacitybuffer.model.policy import LimitRangeItem
from capacitybuffer.model.quantity import ONE, resource_list, show, thousandths
from capacitybuffer.model.resources import (
    container_peak,
    declared_requests,
    needs_equal_limit,
    pod_limits,
    pod_requests,
)
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.template import all_containers, freeze, template_of_admitted, thaw
from capacitybuffer.model.text import quoted

DEFAULT_TOLERATIONS = tuple(
    wire.Toleration(f"node.kubernetes.io/{key}", "Exists", effect="NoExecute") for key in ("not-ready", "unreachable")
)
_MUST_BE_STATED = ("cpu", "memory", "requests.cpu", "requests.memory", "limits.cpu", "limits.memory")


def rejection(cause: str) -> Refusal:
    return Refusal(Reason.POD_REJECTED, f"a Pod from this template would be rejected: {cause}")


def admit_locally(namespace: str, template: bytes, snapshot: Snapshot) -> bytes:
    pod = thaw(template)
    spec = pod["spec"]
    ranges = [item for _, items in sorted(snapshot[LIMIT_RANGE].within(namespace).items()) for item in items]
    _apply_api_defaults(spec)
    _apply_limit_ranges(spec, ranges)
    _apply_default_tolerations(spec)
    _apply_runtime_class(spec, snapshot)
    _apply_priority_class(spec, snapshot)
    admitted = template_of_admitted(pod)
    typed = msgspec.convert(spec, wire.PodSpec)
    faults = [*_invalid(typed), *_out_of_range(typed, ranges), *_unstated(typed, namespace, admitted, snapshot)]
    if faults:
        raise rejection(faults[0])
    return admitted


def readmit_locally(namespace: str, template: bytes, last_admitted: bytes | None, snapshot: Snapshot) -> bytes:
    """For when a full quota fails the dry run: today's defaults, on top of what webhooks added last time."""
    if last_admitted is None:
        return admit_locally(namespace, template, snapshot)
    fresh, last = thaw(admit_locally(namespace, template, snapshot))["spec"], thaw(last_admitted)
    stated = {container["name"]: container.get("resources", {}) for container in all_containers(thaw(template)["spec"])}
    defaulted = {container["name"]: container["resources"] for container in all_containers(fresh)}
    for container in all_containers(last["spec"]):
        for part, quantities in defaulted.get(container["name"], {}).items():
            if part in ("requests", "limits"):
                own = stated[container["name"]]
                left_open = quantities.keys() - own.get(part, {}).keys() - own.get("limits", {}).keys()
                container.setdefault("resources", {}).setdefault(part, {}).update({n: quantities[n] for n in left_open})
    if "overhead" in fresh:
        last["spec"]["overhead"] = fresh["overhead"]
    updated = freeze(last)
    return last_admitted if read_unit(namespace, updated) == read_unit(namespace, last_admitted) else updated


def _apply_api_defaults(spec: wire.Json) -> None:
    for container in all_containers(spec):
        resources = container.setdefault("resources", {})
        resources["requests"] = resources.get("limits", {}) | resources.get("requests", {})
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port.get("containerPort", 0)
    if limits := spec.get("resources", {}).get("limits"):
        summed = container_peak(msgspec.convert(spec, wire.PodSpec), declared_requests)
        from_containers = {name: show(name, summed[name]) for name in ("cpu", "memory") if name in summed}
        spec["resources"]["requests"] = limits | from_containers | spec["resources"].get("requests", {})


def _apply_limit_ranges(spec: wire.Json, ranges: list[LimitRangeItem]) -> None:
    for item in ranges:
        if item.type == "Container":
            limits = item.max | item.default
            requests = item.min | limits | item.default_request
            for container in all_containers(spec):
                resources = container["resources"]
                resources["limits"] = limits | resources.get("limits", {})
                resources["requests"] = requests | resources["requests"]


def _apply_default_tolerations(spec: wire.Json) -> None:
    stated = spec.setdefault("tolerations", [])
    for default in DEFAULT_TOLERATIONS:
        if not any(t.get("key", "") in ("", default.key) and t.get("effect", "") in ("", "NoExecute") for t in stated):
            stated.append({"key": default.key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})


def _apply_runtime_class(spec: wire.Json, snapshot: Snapshot) -> None:
    name = spec.get("runtimeClassName")
    if not name:
        return
    runtime_class = snapshot[RUNTIME_CLASS].get(("", name))
    if runtime_class is None:
        raise rejection(f"RuntimeClass {quoted(name)} was not found, so its overhead is unknown")
    scheduling = runtime_class.scheduling
    if runtime_class.overhead.pod_fixed:
        spec["overhead"] = runtime_class.overhead.pod_fixed
    for key, value in scheduling.node_selector.items():
        if spec.setdefault("nodeSelector", {}).setdefault(key, value) != value:
            raise rejection(f"its nodeSelector for {key} conflicts with RuntimeClass {quoted(name)}")
    if scheduling.tolerations:
        spec["tolerations"] = spec.get("tolerations", []) + scheduling.tolerations


def _apply_priority_class(spec: wire.Json, snapshot: Snapshot) -> None:
    classes = snapshot[PRIORITY_CLASS]
    if name := spec.get("priorityClassName"):
        chosen = classes.get(("", name))
    else:
        chosen = min((each for each in classes.values() if each.global_default), key=lambda c: c.value, default=None)
    if chosen:
        spec.update(
            priorityClassName=chosen.metadata.name, priority=chosen.value, preemptionPolicy=chosen.preemption_policy
        )


def _invalid(spec: wire.PodSpec) -> Iterator[str]:
    if not spec.containers:
        yield "it has no containers"
    for container in spec.init_containers + spec.containers:
        limits = resource_list(container.resources.limits)
        for name, request in declared_requests(container).items():
            if request > limits.get(name, request):
                yield f"container {container.name} requests more {name} than its limit"
            elif needs_equal_limit(name) and limits.get(name) != request:
                yield f"container {container.name} needs a {name} limit equal to its request"


def _out_of_range(spec: wire.PodSpec, ranges: list[LimitRangeItem]) -> Iterator[str]:
    for item in ranges:
        if item.type == "Pod":
            bare = msgspec.structs.replace(spec, overhead={})
            yield from _breaches(item, "the Pod", pod_requests(bare), pod_limits(bare))
        elif item.type == "Container":
            for container in spec.init_containers + spec.containers:
                limits = resource_list(container.resources.limits)
                yield from _breaches(item, f"container {container.name}", declared_requests(container), limits)


def _breaches(item: LimitRangeItem, who: str, requests: Mapping[str, int], limits: Mapping[str, int]) -> Iterator[str]:
    for name, least in item.min.items():
        if requests.get(name, 0) < thousandths(least):
            yield f"{who} requests less {name} than the LimitRange minimum, {least}"
    for name, most in item.max.items():
        if name not in limits or limits[name] > thousandths(most):
            yield f"{who} needs a {name} limit within the LimitRange maximum, {most}"
    for name, ratio in item.max_limit_request_ratio.items():
        if not limits.get(name) or limits[name] * ONE > requests.get(name, 0) * thousandths(ratio):
            yield f"{who} needs a {name} limit of at most {ratio} times its request, by LimitRange"


def _unstated(spec: wire.PodSpec, namespace: str, admitted: bytes, snapshot: Snapshot) -> Iterator[str]:
    """A quota on CPU or memory refuses containers that leave the amount open, unless the Pod states its own."""
    if spec.resources and (spec.resources.requests or spec.resources.limits):
        return
    for _, quota in sorted(snapshot[QUOTA].within(namespace).items()):
        if applies(quota, read_unit(namespace, admitted)):
            for key in filter(quota.left.__contains__, _MUST_BE_STATED):
                for container in spec.init_containers + spec.containers:
                    stated = container.resources.limits if key.startswith("limits.") else container.resources.requests
                    if key.rpartition(".")[2] not in stated:
                        yield f"ResourceQuota {quota.name} needs container {container.name} to specify {key}"
