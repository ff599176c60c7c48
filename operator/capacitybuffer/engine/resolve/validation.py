"""What makes a buffer's spec unusable, whatever the cluster looks like."""

import math
import re
from collections.abc import Mapping

from capacitybuffer.engine.reasons import Reason, Refusal
from capacitybuffer.engine.sizing.hours import parse_hours
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.names import ACTIVE_HOURS, is_object_name
from capacitybuffer.model.quantity import ONE, Quantity, exact
from capacitybuffer.model.text import quoted, suggestion

_STANDARD_RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")
_HUGE_PAGES = re.compile(r"hugepages-[0-9]+[KMGT]i")
_EXTENDED_NAME = re.compile(r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def validate(buffer: Buffer) -> None:
    try:
        _check(buffer)
    except ValueError as error:
        raise Refusal(Reason.INVALID_SPEC, str(error)) from None


def read_limits(limits: Mapping[str, Quantity]) -> dict[str, int]:
    """In thousandths, rounded down: requests are whole thousandths, so dividing by them stays exact."""
    result = {}
    for name, quantity in sorted(limits.items()):
        if not _is_resource_name(name):
            bare = name.removeprefix("requests.").removeprefix("limits.")
            hint = suggestion(bare, (*_STANDARD_RESOURCES, "nvidia.com/gpu") if "/" not in bare else [bare])
            raise ValueError(f"spec.limits: {quoted(name)} is not a resource name{hint}")
        try:
            result[name] = math.floor(exact(quantity) * ONE)
        except ValueError as error:
            raise ValueError(f"spec.limits.{name}: {error}") from None
    return result


def _is_resource_name(name: str) -> bool:
    domain, slash, rest = name.partition("/")
    if not slash:
        return name in _STANDARD_RESOURCES or _HUGE_PAGES.fullmatch(name) is not None
    quota_key = domain == "count" or domain.startswith(("requests.", "limits."))
    return not quota_key and is_object_name(domain) and _EXTENDED_NAME.fullmatch(rest) is not None


def _check(buffer: Buffer) -> None:
    spec = buffer.spec
    if buffer.malformed:
        raise ValueError(buffer.malformed)
    if (spec.pod_template_ref is None) == (spec.scalable_ref is None):
        raise ValueError("set exactly one of spec.podTemplateRef and spec.scalableRef")
    if spec.scalable_ref and (group := spec.scalable_ref.api_group) and not is_object_name(group):
        raise ValueError(
            f"spec.scalableRef.apiGroup: {quoted(group)} is not an API group such as apps, with no version"
        )
    read_limits(spec.limits)
    if spec.replicas is None and not spec.limits:
        if spec.percentage is None:
            raise ValueError("the buffer has no size: set spec.replicas, spec.percentage or spec.limits")
        if spec.pod_template_ref:
            raise ValueError("spec.percentage needs a scalableRef: set spec.replicas or spec.limits")
    if buffer.active_hours is not None:
        try:
            parse_hours(buffer.active_hours)
        except ValueError as error:
            raise ValueError(f"annotation {ACTIVE_HOURS}: {error}") from None
