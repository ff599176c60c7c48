"""Keeps each buffer's resolution up to date, by making the API requests that the engine's `resolve` needs first.

They can be slow, so they run as a task beside the reconcile, and the buffer's room stays up to date meanwhile.
"""

import asyncio
import math
from collections.abc import Callable
from typing import Any

import msgspec

from capacitybuffer import timing
from capacitybuffer.controller.admission import DryRuns, no_dry_run
from capacitybuffer.controller.admission_samples import sample_admission
from capacitybuffer.controller.buffers import Buffers
from capacitybuffer.controller.grace import PASSING_REASONS
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.controller.state import BufferState
from capacitybuffer.controller.telemetry.metrics import Metrics
from capacitybuffer.controller.watches.on_demand import OnDemandWatches
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.managed_template import certainly_admitted, managed_key, owned_template
from capacitybuffer.engine.resolve.needs import Need, needs_of
from capacitybuffer.engine.resolve.resolution import (
    Resolution,
    resolve,
    source_to_admit,
    stored_refusal,
    template_is_current,
)
from capacitybuffer.engine.resolve.source import Target, sample_pod_key
from capacitybuffer.engine.resolve.workload_refs import referenced_kind
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.dry_run import forbidden
from capacitybuffer.kube.informer import project
from capacitybuffer.kube.targets import fetch_target, reads_scale
from capacitybuffer.kube.watch import Watches
from capacitybuffer.model.buffer import Buffer, ScalableRef
from capacitybuffer.model.kinds import POD_TEMPLATE, Kind, kind_of
from capacitybuffer.model.names import Key, is_object_name
from capacitybuffer.model.reasons import Reason, Refusal


class Resolver:
    """Fetches a buffer's workload, dry-runs its Pod, and gives the result to the planner."""

    def __init__(
        self,
        client: Client,
        planner: Planner,
        buffers: Buffers,
        watches: Watches,
        metrics: Metrics,
        submitted: Callable[[], None],
    ) -> None:
        """`submitted` is called whenever the planner has been told something new."""
        self.on_demand = OnDemandWatches(client, watches, buffers.dependents)
        self._client = client
        self._clock = client.clock
        self._planner = planner
        self._snapshot = planner.snapshot
        self._buffers = buffers
        self._watches = watches
        self._metrics = metrics
        self._submitted = submitted
        self._dry_runs = DryRuns(client)

    async def refresh(self, state: BufferState, buffer: Buffer) -> Exception | None:
        """Resolves the buffer if that is due. It returns a failure, as the last resolution can still be written."""
        if state.resolving is None and self._clock.monotonic() >= state.resolve_at:
            state.resolve_at = math.inf
            finished = asyncio.Event()
            state.resolving = asyncio.create_task(self._try_to_resolve(state, buffer))
            state.resolving.add_done_callback(lambda _: finished.set())
            await self._clock.wait(finished, timing.RESOLVE_WAIT)
            if not state.resolving.done():
                state.resolving.add_done_callback(lambda _: self._buffers.queue.add(state.key))
        if state.resolving is None or not state.resolving.done():
            return None
        failure = state.resolving.result()
        state.resolving = None
        return failure

    async def sample_admission(self) -> None:
        """Looks for unannounced changes of admission, until it is cancelled."""
        await sample_admission(self._dry_runs, self._clock, self._buffers.repeat_dry_runs)

    def seconds_until_due(self, state: BufferState) -> float:
        if state.resolving:
            return math.inf  # Its end wakes the buffer.
        return max(0.0, state.resolve_at - self._clock.monotonic())

    def submit(self, state: BufferState) -> None:
        """Gives the planner the resolution. A buffer whose PodTemplate is refused gives up its quota and room."""
        resolution = state.resolution
        if resolution and resolution.shape and state.template_refusal:
            resolution = msgspec.structs.replace(resolution, refusal=state.template_refusal)
        self._planner.set_resolution(state.key, resolution)
        self._submitted()

    def stop(self, state: BufferState) -> None:
        """Ends all that runs on the buffer's behalf."""
        if state.resolving:
            state.resolving.cancel()
            state.resolving = None
        self.on_demand.set_needs(state, frozenset())

    async def see_managed_template(self, state: BufferState, buffer: Buffer) -> None:
        """Watches the managed PodTemplate of a buffer that is not served, and so is never resolved."""
        self.on_demand.set_needs(state, frozenset({Need(POD_TEMPLATE, *managed_key(buffer))}))
        await self.on_demand.open_for(state)

    async def _try_to_resolve(self, state: BufferState, buffer: Buffer) -> Exception | None:
        try:
            with self._metrics.stage("resolve"):
                resolution = await self._resolve(state, buffer)
                if state.resolve_grace.holds_back(resolution.refusal, buffer, self._clock.monotonic()):
                    raise NotYet
        except Exception as failure:
            state.resolve_at = 0
            return failure
        if state.resolution is None:
            self._recall_template_refusal(state, resolution)
        state.resolution = resolution
        self.submit(state)
        # No watch reports the end of these.
        if state.dry_run:
            state.resolve_at = min(state.resolve_at, state.dry_run.fresh_until)
        elif resolution.refusal and resolution.refusal[0] in PASSING_REASONS:
            state.resolve_at = min(state.resolve_at, self._clock.monotonic() + timing.REFUSAL_RETRY)
        return None

    async def _resolve(self, state: BufferState, buffer: Buffer) -> Resolution:
        # The needs are recorded before anything is read, so that no change can slip in between.
        needs = needs_of(buffer, self._snapshot, state.workload)
        while True:
            self.on_demand.set_needs(state, needs)
            target = await self._target(state, buffer) if needs else Target()
            state.workload = target.workload
            needs = needs_of(buffer, self._snapshot, state.workload)
            if needs == state.needs:
                break
        source = source_to_admit(buffer, target, self._snapshot)
        if source is None:
            state.dry_run = None
            return resolve(buffer, target, self._snapshot, no_dry_run)
        state.dry_run = self._dry_runs.of(buffer.namespace, source)
        if state.resolution is None and state.dry_run.admitted is None:
            # Only after a start. From then on we know better than a template that the tenant can edit.
            state.dry_run.admitted = certainly_admitted(buffer, source.digest, self._snapshot)
        await self._dry_runs.refresh(state.dry_run)
        return resolve(buffer, target, self._snapshot, state.dry_run.admit)

    async def _target(self, state: BufferState, buffer: Buffer) -> Target:
        try:
            await self.on_demand.open_for(state)
            if buffer.spec.scalable_ref:
                return await self._workload_target(state, buffer.namespace, buffer.spec.scalable_ref)
            assert buffer.spec.pod_template_ref is not None
            template_key = buffer.namespace, buffer.spec.pod_template_ref.name
            if self._snapshot[POD_TEMPLATE].get(template_key) is None:
                await self._confirm_missing(POD_TEMPLATE, template_key)
            return Target()
        except Refusal as refusal:
            return Target(refusal=refusal.finding)
        except ApiError as error:
            if error.code == 403 and not error.passing:
                return Target(refusal=forbidden(error).finding)
            raise

    async def _workload_target(self, state: BufferState, namespace: str, ref: ScalableRef) -> Target:
        watch = self._watches.find(kind_of(ref), namespace)
        if watch is None or (watch.denial and watch.denial.code == 404):
            raise NotYet
        kind, key = watch.scope.kind, (namespace, ref.name)
        if watch.denial:
            raise _may_not_watch(kind, reads_scale(kind, self._snapshot))
        target = await fetch_target(self._client, self._snapshot, kind, key, state.workload)
        if target.workload is None:
            await self._confirm_missing(kind, key)
        elif target.workload.template_ref:
            await self._confirm_reference(namespace, target.workload.template_ref)
        if target.sample_pod is None and sample_pod_key(namespace, target.workload, self._snapshot):
            raise NotYet  # The Pod has just gone.
        return target

    async def _confirm_reference(self, namespace: str, ref: ScalableRef) -> None:
        kind, key = referenced_kind(ref), (namespace, ref.name)
        if kind and self._snapshot[kind].get(key) is None:
            await self._confirm_missing(kind, key)

    async def _confirm_missing(self, kind: Kind[Any], key: Key) -> None:
        """Asks the server whether an object is really missing, since a buffer can arrive just before it."""
        found = await self._client.find(kind.path(*key)) if is_object_name(key[1]) else None
        if found and project(kind, msgspec.json.encode(found))[1]:
            raise NotYet

    def _recall_template_refusal(self, state: BufferState, resolution: Resolution) -> None:
        """After a restart, a buffer whose PodTemplate is still unwritten must not take its share back to find out."""
        buffer, shape = resolution.buffer, resolution.shape
        if shape and shape.managed:
            existing = owned_template(buffer, self._snapshot)
            if existing is None or not template_is_current(existing, buffer, shape, existing.additions):
                state.template_refusal = stored_refusal(buffer)


def _may_not_watch(kind: Kind[Any], with_scale: bool) -> Refusal:
    group = f" in API group {kind.group}" if kind.group else ""
    scale = f", and get on {kind.plural}/scale" if with_scale else ""
    message = f"the operator lacks a permission: grant it get, list and watch on {kind.plural}{group}{scale}"
    return Refusal(Reason.FORBIDDEN, message)
