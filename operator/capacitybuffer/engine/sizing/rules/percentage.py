"""`spec.percentage`: lets a buffer grow and shrink with its workload."""

from capacitybuffer.engine.sizing.rule import Floor, Size, SizeContext, SizeRule, Term
from capacitybuffer.model.quantity import divide_up


class Percentage(SizeRule):
    def bound(self, context: SizeContext, so_far: Size | None) -> Floor | None:
        percentage, workload_replicas = context.buffer.spec.percentage, context.workload_replicas
        if percentage is None or workload_replicas is None:
            return None
        units = percent_of(workload_replicas, percentage)
        step = f"{percentage}% of {workload_replicas} is {units}"
        if units * 100 != workload_replicas * percentage:
            step += " (rounded up)" if workload_replicas else " (the minimum)"
        return Floor(units, Term("percentage"), step)

    def notes(self, context: SizeContext) -> tuple[str, ...]:
        spec = context.buffer.spec
        if spec.percentage is not None and spec.pod_template_ref:
            return ("percentage is ignored with a podTemplateRef",)
        if spec.percentage and spec.replicas == 0:
            return ("the percentage keeps the buffer above its replicas of 0",)
        return ()


def percent_of(workload_replicas: int, percentage: int) -> int:
    """Rounded up, and at least 1 for any percentage above 0, so that a workload at zero still has room to wake in."""
    if percentage == 0:
        return 0
    return max(1, divide_up(workload_replicas * percentage, 100))
