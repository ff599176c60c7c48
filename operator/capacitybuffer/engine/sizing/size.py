"""From a spec to a number of units, in whole-number arithmetic."""

from datetime import datetime

from msgspec import Struct

from capacitybuffer.engine.reasons import Reason, Refusal
from capacitybuffer.engine.resolve.validation import read_limits
from capacitybuffer.engine.sizing.hours import is_active
from capacitybuffer.engine.sizing.quota import Allowance
from capacitybuffer.model.buffer import Buffer, BufferSpec
from capacitybuffer.model.quantity import ONE, show
from capacitybuffer.model.unit import Unit


class Size(Struct, frozen=True):
    replicas: int
    steps: tuple[str, ...]
    set_by: str
    notes: tuple[str, ...] = ()
    quota_cut: str = ""
    """Which quota made it smaller, if one did."""
    active: bool = True


def size_buffer(
    buffer: Buffer, unit: Unit, workload_replicas: int | None, allowance: Allowance, now: datetime, max_replicas: int
) -> Size:
    """Draws the result from `allowance`, which leaves less for the namespace's younger buffers."""
    asked = _within_limits(buffer.spec, unit, _asked_for(buffer.spec, workload_replicas))
    size = asked
    if (tightest := allowance.tightest(unit)) and tightest[0] < asked.replicas:
        allowed, quota, key = tightest
        cut = f"ResourceQuota {quota} leaves {key} for {allowed} of {asked.replicas} units"
        steps = (*asked.steps, f"cut to {allowed} by ResourceQuota {quota} ({key})")
        size = Size(allowed, steps, f"quota {key}", asked.notes, cut)
    if size.replicas > max_replicas:
        message = f"{size.replicas} units ({', '.join(size.steps)}) is above the operator's maxReplicas, {max_replicas}"
        raise Refusal(Reason.TOO_MANY_REPLICAS, message)
    if not is_active(buffer.active_hours, now):
        return Size(0, (*asked.steps, "none outside the active hours"), "active hours", asked.notes, active=False)
    allowance.draw(unit, size.replicas)
    return size


def share_of(workload_replicas: int, percentage: int) -> int:
    return max(1, -(-workload_replicas * percentage // 100)) if percentage else 0


def _asked_for(spec: BufferSpec, workload_replicas: int | None) -> Size | None:
    if spec.percentage is None or workload_replicas is None:
        return None if spec.replicas is None else Size(spec.replicas, (f"replicas is {spec.replicas}",), "replicas")
    share = share_of(workload_replicas, spec.percentage)
    rounding = "" if share * 100 == workload_replicas * spec.percentage else " (rounded up)"
    step = f"{spec.percentage}% of {workload_replicas} is {share}{rounding if workload_replicas else ''}"
    if share and not workload_replicas:
        step += " (the minimum)"
    if spec.replicas is not None and spec.replicas > share:
        return Size(spec.replicas, (step, f"raised to replicas ({spec.replicas})"), "replicas")
    notes = ("the percentage keeps the buffer above its replicas of 0",) if spec.replicas == 0 and share else ()
    return Size(share, (step,), "percentage", notes)


def _within_limits(spec: BufferSpec, unit: Unit, asked: Size | None) -> Size:
    notes = asked.notes if asked else ()
    if spec.percentage is not None and spec.pod_template_ref:
        notes += ("percentage is ignored with a podTemplateRef",)
    requests = {**dict(unit.requests), "pods": ONE}
    limits = read_limits(spec.limits)
    binding = [(limit // requests[name], name) for name, limit in limits.items() if name in requests]
    if asked and (not binding or min(binding)[0] >= asked.replicas):
        return Size(asked.replicas, asked.steps, asked.set_by, notes)
    if not binding:
        requested = ", ".join(name for name, _ in unit.requests) or "nothing"
        message = f"spec.limits alone sets the size and names {', '.join(limits)}, but the unit requests {requested}"
        raise Refusal(Reason.LIMITS_MATCH_NO_REQUEST, message)
    units, name = min(binding)
    division = f"limits.{name} ({show(name, limits[name])} / {show(name, requests[name])})"
    steps = (*asked.steps, f"capped by {division}") if asked else (f"as many as fit in {division}",)
    return Size(units, steps, f"limits.{name}", notes)
