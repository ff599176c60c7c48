"""The room that the scheduler keeps for a nominated Pod, which a unit of higher priority may take all the same."""

from capacitybuffer.engine.scheduling.neighbours import yields_from
from capacitybuffer.engine.scheduling.nodes import Ints
from capacitybuffer.engine.scheduling.view import RoomView
from capacitybuffer.model.unit import Unit


class Nominations:
    def __init__(self, view: RoomView) -> None:
        self._kept = {priority: view.nodes.matrix(usage.items()) for priority, usage in view.pods.nominated.items()}

    def free_for(self, unit: Unit, free: Ints) -> Ints:
        """`free` is less all nominated Pods."""
        for priority, kept in self._kept.items():
            if priority < yields_from(unit):
                free = free + kept
        return free
