"""Does all that happens to one buffer, from its inputs to its writes. Start reading at `reconcile`."""

import asyncio
import logging
from collections.abc import Sequence

from capacitybuffer import timing
from capacitybuffer.cache.cluster import Cache
from capacitybuffer.controller.buffers import Buffers
from capacitybuffer.controller.events.recorder import Events
from capacitybuffer.controller.installs import Install
from capacitybuffer.controller.queue import Result
from capacitybuffer.controller.recounter import Recounter
from capacitybuffer.controller.resolver import Resolver
from capacitybuffer.controller.state import BufferState
from capacitybuffer.controller.telemetry.metrics import Metrics
from capacitybuffer.controller.telemetry.pay_off import PayOff
from capacitybuffer.controller.watches.table import wake_for
from capacitybuffer.controller.writers.failed_placeholders import FailedPlaceholders
from capacitybuffer.controller.writers.writer import Writer
from capacitybuffer.engine.allocation.decision import Decision, holds_room
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.resolution import Resolution, admit_as_last_time, is_served, resolve
from capacitybuffer.engine.resolve.source import cached_target
from capacitybuffer.engine.snapshot.reader import Change
from capacitybuffer.engine.status.outcome import Outcome
from capacitybuffer.engine.status.status import is_resolved
from capacitybuffer.engine.units import read_unit
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.watch import Importance, Watch, Watches
from capacitybuffer.model.buffer import Buffer, BufferSpec
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import BUFFER, NAMESPACE, POD_TEMPLATE
from capacitybuffer.model.names import PLACEHOLDER_PODS, Key, buffer_id
from capacitybuffer.model.reasons import Reason

log = logging.getLogger(__name__)


class Reconciler:
    """Serves the queue of buffers."""

    def __init__(
        self,
        client: Client,
        cache: Cache,
        watches: Watches,
        config: Config,
        metrics: Metrics,
        served: Sequence[str],
        lease_namespace: str | None = None,
    ) -> None:
        self._client = client
        self._clock = client.clock
        self._cache = cache
        self._watches = watches
        self._metrics = metrics
        self._planner = Planner(config, cache)
        self._install = Install(served, lease_namespace or "")
        self._buffers = Buffers(cache, self._clock, self._install)
        self._recounter = Recounter(self._planner, self._buffers, watches, metrics, self._clock)
        self._resolver = Resolver(client, self._planner, self._buffers, watches, metrics, self._recounter.wake)
        self._events = Events(client, cache, self._buffers, metrics)
        self._writer = Writer(client, cache, config, self._events, self._install.mark)
        self._failed_placeholders = FailedPlaceholders(client, cache)
        self._pay_off = PayOff(self._clock)
        metrics.follow(self._buffers, self._events.queue)
        metrics.registry.register(self._pay_off)

    async def reconcile(self, key: Key) -> Result:
        started, buffer = self._clock.monotonic(), self._cache[BUFFER].get(key)
        state = self._state_of(key, buffer)
        if not self._install.serves(key[0]):
            return await self._abandon(state)
        if self._is_out_of_reach(key[0]):
            return await self._charge_what_it_has(state, buffer)
        if buffer is None or not is_served(buffer):
            return await self._clean_up(state, buffer)

        failure = await self._resolver.refresh(state, buffer)
        all_written = True
        if state.resolution and self._may_write(state):
            with self._metrics.stage("write"):
                all_written = await self._write(state)
        if failure:
            is_uncharged = self._has_more_than_it_is_charged(state, buffer) or (
                isinstance(failure, ApiError) and self._names_a_template_that_grew(state, buffer)
            )
            if is_uncharged and self._may_write(state):
                state.resolution = None
                self._resolver.submit(state)
                await self._writer.withdraw(state, self._cache[BUFFER].get(key))
            raise failure
        again_in = min(self._resolver.seconds_until_due(state), state.pace.seconds_until_due(started))
        return Result(again_in, back_off=not all_written)

    async def _write(self, state: BufferState) -> bool:
        """Writes the outcome. The PodTemplate goes first: the status names it, and its refusal changes the outcome."""
        outcome = self._outcome(state.key)
        if outcome is None:
            return True
        generation, refusal = await self._writer.write_template(state, outcome)
        if refusal != state.template_refusal:
            state.template_refusal = refusal
            self._resolver.submit(state)
            outcome = self._outcome(state.key)
            if outcome is None:
                return True
        self._pay_off.note_outcome(outcome, state.workload)
        all_held = await self._writer.write_placeholders_and_status(state, outcome, generation)
        return all_held and not refusal

    def _outcome(self, key: Key) -> Outcome | None:
        """The buffer's outcome, or None while a resolution or a count that will change it is on its way."""
        self._recounter.catch_up()
        outcome, buffer = self._planner.outcome(key), self._cache[BUFFER].get(key)
        if outcome and buffer and outcome.resolution.buffer.intent == buffer.intent:
            return outcome
        return None

    def _may_write(self, state: BufferState) -> bool:
        """Whether the cache is current. If it is not, catching up wakes the buffer."""
        state.awaits_recount = not self._recounter.is_current
        return not state.awaits_recount and not self._resolver.on_demand.stop_writes_of(state)

    async def _clean_up(self, state: BufferState, buffer: Buffer | None) -> Result:
        """Cleans up after a buffer that is gone, is being deleted, or has another controller's strategy."""
        self._resolver.submit(state)
        if self._may_write(state):
            with self._metrics.stage("write"):
                if buffer:
                    await self._resolver.see_managed_template(state, buffer)
                await self._writer.clean_up(state, buffer)
            if buffer is None:
                self._forget(state)
        return Result()

    async def _abandon(self, state: BufferState) -> Result:
        """Removes the placeholders that this install made in a namespace that it no longer serves."""
        stored = self._cache.inventory.deployments_of(buffer_id(state.key)).values()
        if stored and all(self._install.made(each.install) for each in stored):
            if not self._may_write(state):
                return Result()
            await self._writer.abandon(state)
        elif any(not each.install for each in stored):
            advice = "delete their Deployments unless another install serves it"
            log.warning("%s/%s has placeholders, but its namespace is not served: %s", *state.key, advice)
        self._forget(state)
        return Result()

    def _has_more_than_it_is_charged(self, state: BufferState, buffer: Buffer) -> bool:
        """Whether an edited buffer that cannot be resolved still shows a size that the limits no longer cover."""
        is_edited = state.resolution.buffer.intent != buffer.intent if state.resolution else not is_resolved(buffer)
        if not (is_edited and buffer.status.get("replicas")):
            return False
        charged = self._decision(state.key).size
        return bool(buffer.status["replicas"] > (charged.replicas if charged else 0))

    def _names_a_template_that_grew(self, state: BufferState, buffer: Buffer) -> bool:
        """Whether an autoscaler now reads a larger unit from the user's own template than the buffer is charged for."""
        shape, name = state.resolution and state.resolution.shape, buffer.status.get("podTemplateRef", {}).get("name")
        template = self._cache[POD_TEMPLATE].get((buffer.namespace, name or ""))
        if not (shape and template) or shape.managed or holds_room(buffer, self._planner.config):
            return False
        charged = dict(shape.unit.requests)
        requests = read_unit(buffer.namespace, template.template).requests
        return any(amount > charged.get(resource, 0) for resource, amount in requests)

    def _decision(self, key: Key) -> Decision:
        self._recounter.catch_up()
        outcome = self._planner.outcome(key, with_room=False)
        return outcome.decision if outcome else Decision()

    def _state_of(self, key: Key, buffer: Buffer | None) -> BufferState:
        """The buffer's record. Its answer is dropped once it is not served, or a namesake has replaced it."""
        state = self._buffers.state(key)
        replaced = buffer and state.resolution and state.resolution.buffer.uid != buffer.uid
        if buffer is None or not is_served(buffer) or replaced:
            self._resolver.stop(state)
            self._pay_off.forget(key)
            state = self._buffers.states[key] = state.without_answer()
        return state

    def _is_out_of_reach(self, namespace: str) -> bool:
        return self._cache.is_unreadable(BUFFER, namespace) or self._cache.is_unreadable(POD_TEMPLATE, namespace)

    async def _charge_what_it_has(self, state: BufferState, buffer: Buffer | None) -> Result:
        """Keeps charging a buffer that we may no longer read: an autoscaler still obeys its last status."""
        key = state.key
        self._forget(state)
        namespace_exists = self._cache[NAMESPACE].get(("", key[0])) or self._cache.is_unreadable(NAMESPACE)
        if namespace_exists and self._cache.inventory.deployments_of(buffer_id(key)):
            # After a restart its placeholders are all that we know of it.
            last_seen = buffer or Buffer(*key, BufferSpec(PLACEHOLDER_PODS))
            self._planner.set_resolution(key, Resolution(last_seen, refusal=(Reason.FORBIDDEN, "")))
            if not self._decision(key).keeps_placeholders:
                await self._writer.withdraw(state, None)
        elif not (buffer and namespace_exists):
            self._planner.set_resolution(key, None)
        self._recounter.wake()
        return Result()

    def _forget(self, state: BufferState) -> None:
        self._resolver.stop(state)
        self._pay_off.forget(state.key)
        del self._buffers.states[state.key]

    async def run(self) -> None:
        """Serves buffers until it is cancelled. A standby fills the cache but never calls this."""
        await self._watches.synced.wait()
        self._cache.subscribe(self._object_changed)
        self._watches.listeners.append(self._watch_changed)
        self._pay_off.follow(self._planner)
        self._buffers.revisit()
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._buffers.queue.serve(self.reconcile, self._may_start))
                await self._wait_for_first_resolutions()
                tasks.create_task(self._recounter.run())
                tasks.create_task(self._recounter.repair())
                tasks.create_task(self._recounter.follow_the_clock())
                tasks.create_task(self._resolver.sample_admission())
                tasks.create_task(self._events.run())
                tasks.create_task(self._failed_placeholders.run())
                tasks.create_task(self._pay_off.refresh_prices())
        finally:
            for state in self._buffers.states.values():
                if state.resolving:
                    state.resolving.cancel()
            self._resolver.on_demand.close_all()

    async def _may_start(self) -> None:
        await self._client.wait_for_no_queue()
        await self._watches.synced.wait()

    async def _wait_for_first_resolutions(self) -> None:
        """Buffers share quota and room, so none is written before the others are known."""
        resolutions = self._planner.resolutions
        unresolved = [buffer.key for buffer in self._cache[BUFFER].values() if is_served(buffer)]
        resolved, deadline = -1, 0.0
        while unresolved and (len(resolutions) != resolved or self._clock.monotonic() < deadline):
            if len(resolutions) != resolved:
                resolved, deadline = len(resolutions), self._clock.monotonic() + timing.FIRST_ROUND_STALL
            await self._clock.sleep(timing.POLL)
            while unresolved and resolutions.get(unresolved[-1]):
                unresolved.pop()
        # One that is stuck keeps its share on the strength of its last answer, and its status stays as it is.
        for buffer in self._cache[BUFFER].values():
            if resolutions.get(buffer.key) is None and is_served(buffer) and is_resolved(buffer):
                guess = resolve(buffer, cached_target(buffer, self._cache), self._cache, admit_as_last_time)
                self._planner.set_resolution(buffer.key, guess)

    def _object_changed(self, change: Change) -> None:
        wake_for(self._buffers, change)
        if self._planner.has_work:
            self._recounter.wake()

    def _watch_changed(self, watch: Watch, access_changed: bool) -> None:
        scope = watch.scope

        def wake_dependents() -> None:
            for key in self._buffers.dependents.of_kind(scope.kind, scope.namespace):
                self._buffers.resolve_again(key)

        if watch.importance is Importance.ON_DEMAND:
            self._clock.call_later(timing.WATCH_REPLAY, wake_dependents)
            if access_changed:
                self._planner.reconsider(scope.namespace)
        elif access_changed:
            self._planner.reconsider()
            self._buffers.revisit()
        self._recounter.wake()
