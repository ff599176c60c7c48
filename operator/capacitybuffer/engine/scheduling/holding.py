"""How much room a buffer's placeholders hold, and where they must not be."""

import numpy as np
from msgspec import Struct

from capacitybuffer.engine.desired.placeholder import Placeholder
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import ADDRESSES_ROW, SLOTS_ROW, Ints, Mask
from capacitybuffer.engine.scheduling.topology import anchors, conflicts
from capacitybuffer.model.holder import Steering
from capacitybuffer.model.names import VIRTUAL_NODE
from capacitybuffer.model.unit import Unit


class Holding(Struct, frozen=True):
    held: int
    anchored: bool
    """False while no Pod exists for the unit's affinity to itself to follow."""
    steering: Steering
    misplaced: bool
    """Some placeholder sits where the real unit could not replace it."""


def survey_placeholders(placeholder: Placeholder, unit: Unit, everyone: Neighbours, free: Ints) -> tuple[Holding, Mask]:
    """Also returns the nodes that are closed to the real unit."""
    table = everyone.table
    # Placeholders give way to the real unit, so only other Pods can keep it out.
    tenants = everyone.existing(ignored_namespace=placeholder.namespace)
    anchored = not unit.affinity or anchors(unit, tenants) is not None
    match = table.match(unit)
    # On a virtual node a placeholder would be billed as a VCI instance, and hold nothing.
    closed = table.virtual.copy()
    steering = {VIRTUAL_NODE} if (closed & match.selected & match.tolerated).any() else set()
    for _, key, nodes in conflicts(unit, tenants):
        closed |= nodes
        ids, values = table.domains(key)
        steering.update((key, values[number]) for number in ids[nodes & match.selected].tolist() if number >= 0)

    bound = everyone.existing().selected_by(placeholder.own_pods, lambda peer: not peer.terminating)
    # The scheduler knows nothing of Pod density, so it can bind more than the node will ever start.
    overflow = np.maximum(-np.minimum(free[SLOTS_ROW], free[ADDRESSES_ROW]), 0)
    held = int(np.maximum(bound - overflow, 0)[table.ready & ~closed].sum())
    return Holding(held, anchored, tuple(sorted(steering)), bool(bound[closed].any())), closed
