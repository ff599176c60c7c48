"""`spec.replicas`: the size by itself, and the least size beside a percentage."""

from capacitybuffer.engine.sizing.rule import Floor, Size, SizeContext, SizeRule, Term


class Replicas(SizeRule):
    def bound(self, context: SizeContext, so_far: Size | None) -> Floor | None:
        replicas = context.buffer.spec.replicas
        if replicas is None:
            return None
        step = f"raised to replicas ({replicas})" if so_far else f"replicas is {replicas}"
        return Floor(replicas, Term("replicas"), step)
