"""Making the cluster agree with a buffer's plan, with only the writes that differ."""

import logging
from datetime import UTC, datetime

import msgspec

from capacitybuffer.controller.doubt import Doubt
from capacitybuffer.controller.events import Events
from capacitybuffer.controller.metrics import Answer, Metrics
from capacitybuffer.controller.placeholders import Placeholders
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.controller.store import Store
from capacitybuffer.controller.templates import ensure_template, remove_template
from capacitybuffer.engine.desired.erasure import as_we_left_it, only_erased
from capacitybuffer.engine.desired.status import EXTRA_FIELDS, status_of, withdrawn
from capacitybuffer.engine.planner import Decision, Plan, Planner
from capacitybuffer.engine.reasons import OUR_TYPES, Reason, Refusal
from capacitybuffer.kube.client import MERGE_PATCH, ApiError, Client
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import BUFFER, BUFFER_CRD
from capacitybuffer.model.names import Key
from capacitybuffer.model.wire import Json

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, client: Client, store: Store, planner: Planner, events: Events, metrics: Metrics) -> None:
        self._client = client
        self._store = store
        self._snapshot = store.snapshot
        self._planner = planner
        self._events = events
        self._metrics = metrics
        self.placeholders = Placeholders(client, store.snapshot, planner.inventory, planner.config.placeholders)
        self._last_answers: dict[Key, Json] = {}
        self._doubt = Doubt()

    async def write(self, key: Key) -> None:
        buffer = self._snapshot[BUFFER].get(key)
        if buffer and buffer.ours and not buffer.deleting:
            plan = self._planner.plan(key)
            # A plan for an earlier spec is about to be replaced.
            if plan and plan.demand.buffer.intent == buffer.intent:
                await self._carry_out(plan)
            return
        self.forget(key)
        if buffer is None:
            self._events.forget(key)
            await self.placeholders.remove_orphan(key, self._store.buffer_kind.path(*key))
            return
        await self.placeholders.remove(key)
        if not buffer.deleting:
            await self._patch_status(buffer, withdrawn(buffer))
            await remove_template(self._client, self._snapshot, buffer)
            self._events.foreign_strategy(self._store.buffer_kind, buffer)

    def forget(self, key: Key) -> None:
        self._metrics.answers.pop(key, None)
        self._doubt.clear(key)
        self._last_answers.pop(key, None)

    async def _carry_out(self, plan: Plan) -> None:
        buffer, shape = plan.demand.buffer, plan.demand.shape
        generation, failure = None, ""
        # The status is written even when one of the other writes fails, and the whole is tried again afterwards.
        unfinished: Exception | None = None
        try:
            if shape and plan.has_managed_template and plan.decision.claim:
                kind = self._store.buffer_kind
                generation = await ensure_template(self._client, self._snapshot, kind, buffer, shape, plan.additions)
            self._doubt.clear(buffer.key)
        except Refusal as refusal:
            self._doubt.weigh(self._snapshot[BUFFER].get(buffer.key) or buffer, refusal)
            plan, unfinished = Plan(plan.demand, Decision(refusal=refusal.finding), None), NotYet()
        try:
            if failure := await self._hold(plan):
                unfinished = NotYet()
        except ApiError as error:
            unfinished = error

        stored = self._snapshot[BUFFER].get(buffer.key)
        if stored is None or stored.intent != buffer.intent:
            return
        last_answer = self._last_answers.get(buffer.key)
        unerased = msgspec.json.encode(as_we_left_it(stored.status, last_answer))
        before = msgspec.structs.replace(stored, stored_status=unerased)
        status = status_of(plan, before, generation, datetime.now(UTC), failure)
        written = None
        if not only_erased(stored.status, status, last_answer):
            written = await self._patch_status(stored, status)
        self._last_answers[buffer.key] = status
        if written and (message := self._events.answer_changed(self._store.buffer_kind, before, written)):
            log.info("%s/%s: %s", *buffer.key, message)
        conditions = tuple(
            (c["type"], c["status"], c["reason"]) for c in status["conditions"] if c["type"] in OUR_TYPES
        )
        requests = shape.unit.requests if shape else ()
        answer = Answer(conditions, status.get("replicas"), status.get("readyReplicas"), requests)
        self._metrics.answers[buffer.key] = answer
        if shape and not plan.has_managed_template and plan.decision.claim:
            await remove_template(self._client, self._snapshot, buffer)
        if unfinished:
            raise unfinished

    async def _hold(self, plan: Plan) -> str:
        key, claim, refusal = plan.demand.buffer.key, plan.decision.claim, plan.decision.refusal
        if claim and plan.room and plan.room.holding:
            return await self.placeholders.ensure(key, plan.room.holding)
        # That we may not look at a workload is no sign that its room is no longer wanted.
        if not (refusal and refusal[0] is Reason.FORBIDDEN and self._planner.holds_room(plan.demand.buffer)):
            await self.placeholders.remove(key)
        return ""

    async def _patch_status(self, stored: Buffer, wanted: Json) -> Buffer | None:
        """Returns the buffer as written, or None if there was nothing to write."""
        old = stored.status
        changes = {name: wanted.get(name) for name in (old.keys() | wanted.keys()) if old.get(name) != wanted.get(name)}
        if not changes.keys() - self._pruned_fields(old):
            return None
        kind = self._store.buffer_kind
        # The version makes this a compare-and-swap, so that another writer's new condition is never lost.
        patch = {"metadata": {"resourceVersion": stored.resource_version}, "status": changes}
        try:
            answer = await self._client.write("PATCH", kind.path(*stored.key) + "/status", patch, MERGE_PATCH)
        except ApiError as error:
            if error.code == 404:
                raise NotYet from None
            raise
        return self._store.take_response(answer)

    def _pruned_fields(self, stored_status: Json) -> frozenset[str]:
        """Where we may not read the CRD, a status without the one field that we always write shows that it prunes."""
        if kept := self._snapshot[BUFFER_CRD].get(("", BUFFER.resource)):
            return EXTRA_FIELDS - kept
        return frozenset() if "observedGeneration" in stored_status else EXTRA_FIELDS
