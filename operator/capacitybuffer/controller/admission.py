"""Dry runs, cached by namespace and template, and repeated when something that shapes Pods changes."""

import asyncio
import random
import time
import weakref
from dataclasses import dataclass, field

from capacitybuffer.engine.desired.status import is_resolved
from capacitybuffer.engine.reasons import Refusal
from capacitybuffer.engine.resolve.demand import Source, last_admitted
from capacitybuffer.engine.resolve.local_admission import admit_locally, readmit_locally
from capacitybuffer.kube.client import PATIENCE_SECONDS, SLOW_CALL_SECONDS, ApiError, Client
from capacitybuffer.kube.dry_run import QuotaIsFull, WebhookIsDown, admit
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.names import Key
from capacitybuffer.model.snapshot import Snapshot

# A webhook can change its mind without any object changing.
_RECHECK_SECONDS = (600.0, 900.0)
_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 10.0
_QUOTA_RETRY_SECONDS = 60.0


@dataclass
class _Entry:
    admitted: bytes | None = None
    """The last success, which outlives failures that say nothing about the template."""
    failure: QuotaIsFull | Refusal | ApiError | None = None
    failures: int = 0
    fresh_until: float = 0.0
    voided: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Admission:
    def __init__(self, client: Client, snapshot: Snapshot) -> None:
        self._client = client
        self._snapshot = snapshot
        self._in_use: dict[Key, _Entry] = {}
        self._shared: weakref.WeakValueDictionary[tuple[str, str], _Entry] = weakref.WeakValueDictionary()

    async def admitted(self, buffer: Buffer, source: Source) -> bytes:
        entry = self._in_use[buffer.key] = self._shared.setdefault((buffer.namespace, source.digest), _Entry())
        async with entry.lock:
            if time.monotonic() >= entry.fresh_until:
                await self._dry_run(entry, buffer.namespace, source.template)
        failure = entry.failure
        if isinstance(failure, Refusal) and not isinstance(failure, WebhookIsDown):
            raise Refusal(*failure.finding)
        if failure is None and entry.admitted:
            return entry.admitted
        known = entry.admitted or last_admitted(buffer, source.digest, self._snapshot)
        if isinstance(failure, QuotaIsFull):
            return readmit_locally(buffer.namespace, source.template, known, self._snapshot)
        if known:
            return known
        if is_resolved(buffer) and buffer.status.get("podTemplateGeneration") == source.generation:
            return admit_locally(buffer.namespace, source.template, self._snapshot)
        assert failure is not None
        raise failure.with_traceback(None)

    def seconds_until_due(self, key: Key) -> float | None:
        entry = self._in_use.get(key)
        return None if entry is None else max(0.0, entry.fresh_until - time.monotonic())

    def forget(self, key: Key) -> None:
        self._in_use.pop(key, None)

    def void(self, keys: list[Key], only_failures: bool = False) -> list[Key]:
        """Returns the buffers that now need a new dry run."""
        affected = [key for key in keys if key in self._in_use and (self._in_use[key].failure or not only_failures)]
        for key in affected:
            self._in_use[key].fresh_until = 0
            self._in_use[key].voided += 1
        return affected

    async def _dry_run(self, entry: _Entry, namespace: str, template: bytes) -> None:
        voided = entry.voided
        # A first silence is most likely a dead connection, and a second a slow webhook.
        patience = SLOW_CALL_SECONDS if isinstance(entry.failure, ApiError | WebhookIsDown) else PATIENCE_SECONDS
        try:
            entry.admitted = await admit(self._client, namespace, template, patience)
            entry.failure, entry.failures = None, 0
            lasts = random.uniform(*_RECHECK_SECONDS)
        except (QuotaIsFull, Refusal, ApiError) as failure:
            longest = _QUOTA_RETRY_SECONDS if isinstance(failure, QuotaIsFull) else _LONGEST_RETRY_SECONDS
            lasts = min(_FIRST_RETRY_SECONDS * 2 ** min(entry.failures, 10), longest)
            if isinstance(failure, ApiError):
                lasts = max(lasts / 2, failure.retry_after)
            entry.failure, entry.failures = failure.with_traceback(None), entry.failures + 1
        if voided == entry.voided:
            entry.fresh_until = time.monotonic() + lasts
