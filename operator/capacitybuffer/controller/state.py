"""All that the controller remembers of one buffer, in one record, so that dropping the record forgets everything.

None of it must survive a restart: the cluster is the only lasting memory.
"""

import asyncio
from dataclasses import dataclass, field

from capacitybuffer.controller.admission import DryRun
from capacitybuffer.controller.events.series import EventHistory
from capacitybuffer.controller.grace import GracePeriod
from capacitybuffer.controller.telemetry.answer import Answer
from capacitybuffer.controller.writers.status_pace import StatusPace
from capacitybuffer.engine.placeholders.next_step import PlaceholderStep
from capacitybuffer.engine.resolve.needs import Need
from capacitybuffer.engine.resolve.resolution import Resolution
from capacitybuffer.model.names import Key
from capacitybuffer.model.objects.workload import Workload
from capacitybuffer.model.pod_spec.additions import Additions
from capacitybuffer.model.reasons import Finding
from capacitybuffer.model.selectors import Selector


@dataclass(slots=True)
class PlaceholderProgress:
    """What the operator has last written to one buffer's placeholder Deployments."""

    done: PlaceholderStep | None = None
    written: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each Deployment's UID and generation after our last write to it."""


@dataclass(slots=True)
class BufferState:
    """What the operator remembers of one buffer between reconciles."""

    key: Key

    resolve_at: float = 0.0
    """When it is to be resolved next, on the monotonic clock. A change to one of its inputs makes that now."""
    resolving: asyncio.Task[Exception | None] | None = None
    resolution: Resolution | None = None
    needs: frozenset[Need] = frozenset()
    workload: Workload | None = None
    """The workload with its scale, as last fetched."""
    dry_run: DryRun | None = None
    """The last dry run, which buffers with the same template share."""
    resolve_grace: GracePeriod = field(default_factory=GracePeriod)

    awaits_recount: bool = False
    """Whether its writes were put off until the room has been counted on a current view."""
    template_refusal: Finding | None = None
    """Why the API server will not take its PodTemplate."""
    template_grace: GracePeriod = field(default_factory=GracePeriod)
    awaited_template: tuple[str, bytes, Additions] | None = None
    """The source digest, template and additions that we have sent, until the watch shows them."""
    written_version: str = ""
    """The resource version that our last status write gave it."""
    last_status: bytes = b""
    """All that we last wanted it to say, as JSON. It tells an autoscaler's erasure from a real difference."""
    answer: Answer | None = None
    """The latest answer, for the metrics. Unlike the status, it is never held back."""
    pace: StatusPace = field(default_factory=StatusPace)
    placeholders: PlaceholderProgress | None = None
    """Our last writes to its placeholders. None until this process has held room for it."""
    placeholder_refusal: str = ""
    """Why the last of those writes was refused, if it was."""

    events: EventHistory = field(default_factory=EventHistory)

    @property
    def pods_of_interest(self) -> Selector:
        """Selects the Pods that show the workload's newest revision, or among which its sample Pod is."""
        shape = self.resolution.shape if self.resolution else None
        is_sampled = self.workload and self.workload.may_add_containers and self.workload.selector
        if shape and not (shape.source.from_a_pod or is_sampled):
            return shape.source.witnesses
        return self.workload.selector if self.workload else ()

    def without_answer(self) -> "BufferState":
        """A record with just enough to clean up after the buffer."""
        return BufferState(self.key, placeholders=self.placeholders, events=self.events)
