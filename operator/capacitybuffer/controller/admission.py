"""How `run` admits a Pod: by a dry run, which is slow, so equal templates share one and its result is kept."""

import asyncio
import random
import weakref
from dataclasses import dataclass, field

from capacitybuffer import timing
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.engine.desired.status import is_resolved
from capacitybuffer.engine.reasons import Refusal
from capacitybuffer.engine.resolve.local_admission import name_limit_range, readmit_locally, with_local_defaults
from capacitybuffer.engine.resolve.managed_template import last_admitted
from capacitybuffer.engine.resolve.source import Source
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.dry_run import QuotaIsFull, WebhookIsDown, admit
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.snapshot import Snapshot

Failure = QuotaIsFull | Refusal | ApiError


@dataclass
class DryRun:
    """The last result for one template in one namespace."""

    digest: str
    admitted: bytes | None = None
    """The last success, which outlives failures that say nothing about the template."""
    failure: Failure | None = None
    failures: int = 0
    fresh_until: float = 0.0
    expiries: int = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def expire(self) -> None:
        self.fresh_until = 0
        self.expiries += 1

    def record(self, result: bytes | Failure) -> float:
        """Returns for how long the result is good."""
        if isinstance(result, bytes):
            self.admitted, self.failure, self.failures = result, None, 0
            return random.uniform(*timing.DRY_RUN_LIFETIME)
        self.failure = result.with_traceback(None)
        self.failures += 1
        if isinstance(result, QuotaIsFull):
            return timing.FULL_QUOTA_BACK_OFF.after(self.failures)
        if isinstance(result, ApiError):
            return max(timing.FAILED_DRY_RUN_BACK_OFF.after(self.failures), result.retry_after)
        return timing.REJECTED_DRY_RUN_BACK_OFF.after(self.failures)

    def admit(self, buffer: Buffer, source: Source, snapshot: Snapshot) -> bytes:
        """Where the dry run gave no verdict on the template, this falls back on the best that is known."""
        failure = self.failure
        if source.digest != self.digest:
            raise NotYet  # The template changed during the dry run.
        if isinstance(failure, Refusal) and not isinstance(failure, WebhookIsDown):
            raise name_limit_range(failure, buffer.namespace, source.template, snapshot)
        known = self.admitted or last_admitted(buffer, source.digest, snapshot)
        if isinstance(failure, QuotaIsFull):
            return readmit_locally(buffer.namespace, source.template, known, snapshot)
        if known:
            return known
        # The status names the user's own template, so the last dry run changed nothing that matters.
        if is_resolved(buffer) and buffer.status.get("podTemplateGeneration") == source.generation:
            return with_local_defaults(buffer.namespace, source.template, snapshot)
        assert failure is not None
        raise failure.with_traceback(None)


class DryRuns:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Each lives for as long as some buffer's state refers to it.
        self._shared: weakref.WeakValueDictionary[tuple[str, str], DryRun] = weakref.WeakValueDictionary()

    def of(self, namespace: str, source: Source) -> DryRun:
        return self._shared.setdefault((namespace, source.digest), DryRun(source.digest))

    async def refresh(self, dry_run: DryRun, namespace: str, source: Source) -> None:
        clock = self._client.clock
        async with dry_run.lock:
            if clock.monotonic() < dry_run.fresh_until:
                return
            expiries = dry_run.expiries
            # A first silence is most likely a dead connection, and a second a slow webhook.
            went_unanswered = isinstance(dry_run.failure, ApiError | WebhookIsDown)
            patience = timing.SLOW_REQUEST_TIMEOUT if went_unanswered else timing.REQUEST_TIMEOUT
            try:
                lifetime = dry_run.record(await admit(self._client, namespace, source.template, patience))
            except (QuotaIsFull, Refusal, ApiError) as failure:
                lifetime = dry_run.record(failure)
            # If something changed while the request was out, the result is stale already.
            if expiries == dry_run.expiries:
                dry_run.fresh_until = clock.monotonic() + lifetime


def no_dry_run(_buffer: Buffer, _source: Source, _snapshot: Snapshot) -> bytes:
    """For a buffer that had no template to admit. If it has one now, that arrived a moment ago."""
    raise NotYet
