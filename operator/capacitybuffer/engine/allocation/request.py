"""What a buffer asks of the allocation, and what it gets."""

from msgspec import Struct

from capacitybuffer.engine.placeholders.next_step import PlaceholderStep
from capacitybuffer.engine.placeholders.pause_pod import Placeholder
from capacitybuffer.engine.snapshot.supply import Ask
from capacitybuffer.model.buffer import Order
from capacitybuffer.model.names import Key
from capacitybuffer.model.reasons import Finding
from capacitybuffer.model.unit import Unit
from capacitybuffer.providers.interface import Routing


class Request(Struct, frozen=True):
    """The room that one buffer asks for: so many copies of its unit."""

    order: Order
    unit: Unit
    replicas: int
    placeholder: Placeholder | None = None
    """The pause Pod that stands in for a unit, if the operator holds the room itself."""
    routing: Routing | None = None
    """The scheduling policy that sends the unit to subsets of the nodes, if one selects it."""

    @property
    def key(self) -> Key:
        return self.order.key

    @property
    def ask(self) -> Ask | None:
        """The volumes and devices that the node table must have rows for, if the unit has any."""
        return Ask(self.order, self.unit, self.unit.resolved, self.replicas) if self.unit.resolved else None


class Routed(Struct, frozen=True):
    """What a scheduling policy makes of a request."""

    overflow: int
    """The units that would run as serverless instances. They are not among the ready ones."""
    all_need_nodes: bool
    """Whether every unit would wait for a node if there were no room. If not, a node for each would be too many."""
    notes: tuple[str, ...] = ()


class Room(Struct, frozen=True):
    """The answer to a request: how many units are ready, and why no more are."""

    ready: int
    density: Finding | None
    """What FitsPodDensity says. None where no node was looked at."""
    shortage: Finding | None = None
    step: PlaceholderStep | None = None
    """What to do next to the buffer's placeholder Deployments."""
    unstated_requests: tuple[str, ...] = ()
    """The resources that a Pod takes on the matching nodes without requesting them."""
    routed: Routed | None = None
    would_start: int = 0
    """For a buffer that is short of placeholders, how many Pods would start by preempting its own or in free room."""

    @property
    def overflow(self) -> int:
        return self.routed.overflow if self.routed else 0
