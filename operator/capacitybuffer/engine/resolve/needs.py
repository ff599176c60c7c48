"""The objects that a buffer's answer depends on, beside those that concern every buffer.

Naming an object here is all that it takes to have it: `run` watches its kind while some buffer needs it and wakes the
buffer when it changes, and `explain` reads it.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from capacitybuffer.engine.claims.lookup import kinds_for
from capacitybuffer.engine.reasons import Refusal
from capacitybuffer.engine.resolve.managed_template import managed_key
from capacitybuffer.engine.resolve.validation import validate
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import POD, POD_TEMPLATE, Kind, kind_of
from capacitybuffer.model.snapshot import Snapshot


class Need(NamedTuple):
    kind: Kind[Any]
    namespace: str
    """Empty for a kind that has none."""
    name: str | None = None
    """None stands for all of them."""


def needs_of(buffer: Buffer, snapshot: Snapshot) -> frozenset[Need]:
    """One object can lead to another, so callers ask again once they have read these."""
    try:
        validate(buffer)
    except Refusal:
        return frozenset()
    needs = {Need(POD_TEMPLATE, *managed_key(buffer))}
    if buffer.spec.pod_template_ref:
        needs.add(Need(POD_TEMPLATE, buffer.namespace, buffer.spec.pod_template_ref.name))
    ref = buffer.spec.scalable_ref
    if ref:
        kind = kind_of(ref)
        needs.add(Need(kind, buffer.namespace, ref.name))
        workload = snapshot[kind].get((buffer.namespace, ref.name))
        if workload and not workload.template:
            needs.add(Need(POD, buffer.namespace))
    return frozenset(needs | _for_claims(needs, snapshot))


def _for_claims(needs: set[Need], snapshot: Snapshot) -> set[Need]:
    """What a webhook or a sample Pod adds shows in the managed PodTemplate, which is among the needs."""
    found: set[Need] = set()
    for kind, namespace, name in needs:
        template = getattr(snapshot[kind].get((namespace, name or "")), "template", None)
        # One that cannot be read is refused when the buffer is resolved.
        with suppress(ValueError, TypeError, AttributeError):
            claims = read_unit(namespace, template).claims if template else None
            found.update(Need(each, "") for each in kinds_for(claims))
    return found
