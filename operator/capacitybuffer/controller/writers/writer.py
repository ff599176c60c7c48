"""Makes the cluster agree with a buffer's outcome, and writes only what differs."""

import contextlib
import logging

import msgspec

from capacitybuffer.cache.cluster import Cache
from capacitybuffer.controller.events.recorder import Events, describe
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.controller.state import BufferState
from capacitybuffer.controller.telemetry.answer import Answer, answer_in
from capacitybuffer.controller.writers.placeholders import Placeholders
from capacitybuffer.controller.writers.templates import ensure_template, remove_template
from capacitybuffer.engine.resolve.managed_template import owned_template
from capacitybuffer.engine.status.erasure import as_we_left_it, only_erased
from capacitybuffer.engine.status.outcome import Outcome
from capacitybuffer.engine.status.status import EXTRA_FIELDS, status_of, withdrawn
from capacitybuffer.kube.client import MERGE_PATCH, ApiError, Client
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import BUFFER, BUFFER_CRD
from capacitybuffer.model.reasons import Finding, Refusal
from capacitybuffer.model.wire import Json

log = logging.getLogger(__name__)


class Writer:
    """Writes buffers' managed PodTemplates, placeholders and statuses, and removes them again."""

    def __init__(self, client: Client, cache: Cache, config: Config, events: Events, install: str) -> None:
        self._client = client
        self._clock = client.clock
        self._cache = cache
        self._events = events
        self._placeholders = Placeholders(client, cache, config.placeholders, install)

    async def write_template(self, state: BufferState, outcome: Outcome) -> tuple[int | None, Finding | None]:
        """Returns the managed PodTemplate's generation, or why it cannot be written. Neither, if none is wanted."""
        buffer, shape = outcome.resolution.buffer, outcome.resolution.shape
        generation, refusal, state.awaited_template = None, None, None
        # A buffer that was refused here has no request for that very reason, and must be tried again.
        if shape and outcome.has_managed_template and (outcome.decision.request or state.template_refusal):
            kind = self._cache.buffer_kind
            # Volume claims that a webhook adds are found only in the stored template, so it must wake the buffer.
            if not shape.unit.claims:
                state.awaited_template = shape.source.digest, shape.admitted, outcome.additions
            try:
                generation = await ensure_template(
                    self._client, self._cache, kind, buffer, shape, outcome.additions, outcome.decision.memory
                )
            except Refusal as error:
                refusal = error.finding
            cached = owned_template(buffer, self._cache)
            if refusal or (cached and cached.generation == generation):
                state.awaited_template = None
        stored = self._cache[BUFFER].get(buffer.key) or buffer
        if state.template_grace.holds_back(refusal, stored, self._clock.monotonic()):
            raise NotYet
        return generation, refusal

    async def write_placeholders_and_status(self, state: BufferState, outcome: Outcome, generation: int | None) -> bool:
        """Returns whether the placeholders were accepted. The status is written even if they fail."""
        buffer, room, failure = outcome.resolution.buffer, outcome.room, None
        if room and room.step and state.answer and room.ready < (state.answer.ready or 0):
            # A fall does not wait for the placeholders' writes. If it fails, it is tried again after them.
            with contextlib.suppress(ApiError, NotYet):
                await self._write_status(state, outcome, generation)
        try:
            state.placeholder_refusal = await self._write_placeholders(state, outcome)
        except ApiError as error:
            state.placeholder_refusal, failure = "", error
        if not await self._write_status(state, outcome, generation):
            return True
        # Only now, when the status no longer names it.
        if outcome.decision.request and not outcome.has_managed_template:
            await remove_template(self._client, self._cache, buffer)
        if failure:
            raise failure
        return not state.placeholder_refusal

    async def clean_up(self, state: BufferState, buffer: Buffer | None) -> None:
        """Takes away what we made for a buffer that is gone, is being deleted, or has another's strategy."""
        if buffer is None:
            await self._placeholders.remove_orphan(state)
            return
        await self.withdraw(state, buffer)
        if not buffer.deleting:
            await remove_template(self._client, self._cache, buffer)
            self._events.foreign_strategy(state, buffer)

    async def withdraw(self, state: BufferState, buffer: Buffer | None) -> None:
        """Removes the buffer's placeholders and our part of its status, which an autoscaler would go on obeying."""
        await self._placeholders.remove(state)
        if buffer:
            await self._patch_status(state, buffer, withdrawn(buffer))

    async def abandon(self, state: BufferState) -> None:
        """Withdraws a buffer whose namespace is no longer served. We may have lost the right to its status."""
        try:
            found = await self._client.find(self._cache.buffer_kind.path(*state.key))
            buffer = BUFFER.read_json(found) if found else None
            # The status goes first, since the placeholders are all that reminds us of it.
            if buffer:
                await self._patch_status(state, buffer, withdrawn(buffer))
        except ApiError as error:
            if error.code != 403:
                raise
            log.warning("%s/%s: its status is out of date, and we may not write it", *state.key)
        await self._placeholders.remove(state)
        log.info("%s/%s: its placeholders are removed, because its namespace is no longer served", *state.key)

    async def _write_placeholders(self, state: BufferState, outcome: Outcome) -> str:
        if outcome.room and outcome.room.step:
            return await self._placeholders.ensure(state, outcome.room.step)
        if not outcome.decision.keeps_placeholders:
            await self._placeholders.remove(state)
        return ""

    async def _write_status(self, state: BufferState, outcome: Outcome, generation: int | None) -> bool:
        """Returns False if the buffer has been edited or deleted meanwhile. That change has woken it."""
        stored = self._cache[BUFFER].get(state.key)
        if stored is None or stored.intent != outcome.resolution.buffer.intent:
            return False
        stored_status = stored.status
        last_status = msgspec.json.decode(state.last_status) if state.last_status else None
        unerased = as_we_left_it(stored_status, last_status)
        before = msgspec.structs.replace(stored, stored_status=msgspec.json.encode(unerased))
        status = status_of(outcome, before, generation, self._clock.now(), state.placeholder_refusal)
        shape = outcome.resolution.shape
        state.answer = answer_in(status, shape.unit.requests if shape else ())
        # The upstream CRD prunes our own fields, so only we know what they were.
        shown = {name: value for name, value in (last_status or {}).items() if name in EXTRA_FIELDS} | unerased
        if state.pace.holds_back(shown, status, self._clock.monotonic()):
            return True
        written = None
        if not only_erased(stored_status, status, last_status):
            await self._events.check_for_other_writer(state, stored, shown, last_status)
            written = await self._patch_status(state, stored, status)
        state.last_status = msgspec.json.encode(status)
        state.pace.caught_up(shown, status, self._clock.monotonic())
        if written:
            edited = shown.get("observedGeneration") != stored.generation
            self._announce(state, outcome, written, answer_in(shown), edited)
        return True

    def _announce(self, state: BufferState, outcome: Outcome, written: Buffer, last: Answer, edited: bool) -> None:
        assert state.answer is not None
        if state.answer.worth_logging != last.worth_logging:
            log.info("%s/%s: %s: %s", *state.key, *describe(outcome, written)[1:])
        if state.answer.worth_an_event != last.worth_an_event:
            self._events.answer_changed(state, written, outcome, edited)

    async def _patch_status(self, state: BufferState, stored: Buffer, wanted: Json) -> Buffer | None:
        """Returns the buffer as written, or None if there was nothing to write."""
        old = stored.status
        changes = {name: wanted.get(name) for name in (old.keys() | wanted.keys()) if old.get(name) != wanted.get(name)}
        if not changes.keys() - self._pruned_fields(old):
            return None
        path = self._cache.buffer_kind.path(*stored.key) + "/status"
        # The version makes this a compare-and-swap, so that another writer's new condition is never lost.
        patch = {"metadata": {"resourceVersion": stored.resource_version}, "status": changes}
        try:
            written = BUFFER.read_json(await self._client.write("PATCH", path, patch, MERGE_PATCH))
        except ApiError as error:
            if error.code == 404:
                raise NotYet from None
            raise
        assert written is not None
        state.written_version = written.resource_version
        self._cache.put_written(written)
        return written

    def _pruned_fields(self, stored_status: Json) -> frozenset[str]:
        """Our fields that the CRD drops. If we may not read it, a status that lacks observedGeneration shows that."""
        kept = self._cache[BUFFER_CRD].get(("", BUFFER.resource))
        if kept:
            return EXTRA_FIELDS - kept
        return frozenset() if "observedGeneration" in stored_status else EXTRA_FIELDS
