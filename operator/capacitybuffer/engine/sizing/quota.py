"""What real Pods would be charged to ResourceQuotas. Buffers create none, so the API server cannot tell us."""

from collections.abc import Iterable, Iterator

from capacitybuffer.engine.reasons import Type
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.policy import Quota
from capacitybuffer.model.quantity import ONE
from capacitybuffer.model.unit import Unit


def applies(quota: Quota, unit: Unit) -> bool:
    priority_class = {"PriorityClass": unit.priority_class} if unit.priority_class else {}
    return all(
        scope.matches(priority_class) if scope.key == "PriorityClass" else scope.key in unit.quota_scopes
        for scope in quota.scopes
    )


def usage_of(unit: Unit) -> dict[str, int]:
    """What one real Pod would be charged, under each key that a quota can use for it."""
    usage = {"pods": ONE, "count/pods": ONE}
    for name, amount in unit.requests:
        usage[f"requests.{name}"] = amount
        if "/" not in name:
            usage[name] = amount
    usage.update((f"limits.{n}", amount) for n, amount in unit.limits if n in ("cpu", "memory", "ephemeral-storage"))
    return usage


class Allowance:
    """What is left of one namespace's quotas, as its buffers draw on them in turn."""

    def __init__(self, quotas: Iterable[Quota]) -> None:
        self._quotas = [(quota, dict(quota.left)) for quota in quotas]

    def tightest(self, unit: Unit) -> tuple[int, str, str] | None:
        """The units allowed, with the quota and the key that allow fewest."""
        allowed = [(max(0, left[key]) // amount, name, key) for name, left, key, amount in self._charges(unit)]
        return min(allowed, default=None)

    def draw(self, unit: Unit, units: int) -> None:
        for _, left, key, amount in self._charges(unit):
            left[key] -= amount * units

    def _charges(self, unit: Unit) -> Iterator[tuple[str, dict[str, int], str, int]]:
        for quota, left in self._quotas:
            if applies(quota, unit):
                yield from ((quota.name, left, key, amount) for key, amount in usage_of(unit).items() if key in left)


def last_known_allowance(buffer: Buffer) -> Allowance:
    """Losing sight of a quota does not lift it: a buffer that it cut stays at the size that it has."""
    if buffer.condition(Type.LIMITED_BY_QUOTAS).get("status") != "True":
        return Allowance(())
    return Allowance([Quota("as last seen", {"pods": buffer.status.get("replicas", 0) * ONE})])
