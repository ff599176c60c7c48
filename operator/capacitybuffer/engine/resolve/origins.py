"""Where each of a unit's requests came from, since a unit often asks for more than its author wrote."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct

from capacitybuffer.engine.resolve.resolution import Shape
from capacitybuffer.model import wire
from capacitybuffer.model.kinds import LIMIT_RANGE
from capacitybuffer.model.quantity import resource_list
from capacitybuffer.model.snapshot import Snapshot


class Origin(Struct, frozen=True):
    part: str
    resource: str
    amount: int
    source: str


def origins_of(shape: Shape, snapshot: Snapshot) -> Iterator[Origin]:
    written, admitted = (
        msgspec.json.decode(template, type=wire.UnitTemplate).spec
        for template in (shape.source.template, shape.admitted)
    )
    stated = {container.name: container.resources for container in written.init_containers + written.containers}
    range_defaults = {
        item
        for items in snapshot[LIMIT_RANGE].within(shape.unit.peer.namespace).values()
        for each in items
        for item in resource_list(each.min | each.max | each.default | each.default_request).items()
    }

    def explain(part: str, final: wire.Resources, own: wire.Resources | None) -> Iterator[Origin]:
        for name, amount in sorted(resource_list(final.requests).items()):
            if own is None:
                source = "injected by a webhook"
            elif name in own.requests:
                same = resource_list(own.requests)[name] == amount
                source = "the newest Pod" if shape.source.from_a_pod else "the template" if same else "a webhook"
            elif resource_list(own.limits).get(name) == amount:
                source = "its limit"
            else:
                source = "a LimitRange default" if (name, amount) in range_defaults else "admission"
            yield Origin(part, name, amount, source)

    for container in admitted.init_containers:
        role = "sidecar" if container.restart_policy == "Always" else "init container"
        yield from explain(f"{role} {container.name}", container.resources, stated.get(container.name))
    for container in admitted.containers:
        yield from explain(f"container {container.name}", container.resources, stated.get(container.name))
    if admitted.resources:
        yield from explain("the Pod as a whole", admitted.resources, written.resources or wire.Resources())
    for name, amount in sorted(resource_list(admitted.overhead).items()):
        yield Origin("overhead", name, amount, "the RuntimeClass")
