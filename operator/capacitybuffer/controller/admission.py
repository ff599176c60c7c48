"""Finds out what admission does to a Pod, by a dry run. That is slow, so equal templates share one kept result."""

import asyncio
import math
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field

from capacitybuffer import timing
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.engine.resolve.local_admission import name_limit_range, readmit_locally, with_local_defaults
from capacitybuffer.engine.resolve.managed_template import was_admitted_unchanged
from capacitybuffer.engine.resolve.source import Source
from capacitybuffer.engine.sizing.limits.quota import Allowance
from capacitybuffer.engine.status.status import is_resolved
from capacitybuffer.engine.units import read_unit
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.dry_run import QuotaIsFull, WebhookIsDown, admit
from capacitybuffer.kube.seats import Lane
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import QUOTA
from capacitybuffer.model.objects.workload import PodOwner
from capacitybuffer.model.reasons import Reason, Refusal
from capacitybuffer.model.snapshot import Snapshot

Failure = QuotaIsFull | Refusal | ApiError


@dataclass
class DryRun:
    """The last result for one template in one namespace."""

    namespace: str
    source: Source
    admitted: bytes | None = None
    """The last success, which outlives failures that say nothing about the template."""
    failure: Failure | None = None
    failures: int = 0
    fresh_until: float = 0.0
    expiries: int = 0
    is_slow: bool = False
    tried_at: float = -math.inf
    same_results: int = 0
    """How many dry runs in a row gave the same result, each soon after the one before."""
    not_before: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def is_settled(self) -> bool:
        """Whether it has succeeded, and nothing has asked for it to be repeated."""
        return self.fresh_until == math.inf

    def expire(self) -> None:
        """Asks for the dry run to be repeated. Repeats back off for as long as they learn nothing new."""
        self.fresh_until = min(self.fresh_until, self.not_before)
        self.expiries += 1

    def finish(self, result: bytes | Failure, now: float, expired_meanwhile: bool) -> None:
        if isinstance(result, bytes):
            is_same = self.failure is None and result == self.admitted
        else:
            is_same = type(result) is type(self.failure)
        is_soon = now < self.tried_at + timing.EARLY_DRY_RUN_CALM
        self.same_results = self.same_results + 1 if is_same and is_soon else 0
        self.tried_at, self.fresh_until = now, now + self.record(result)
        retry_after = result.retry_after if isinstance(result, ApiError) else 0
        self.not_before = now + max(timing.EARLY_DRY_RUN_BACK_OFF.after(self.same_results + 1), retry_after)
        if expired_meanwhile:
            self.expire()

    def record(self, result: bytes | Failure) -> float:
        """Returns for how long the result is good."""
        if isinstance(result, bytes):
            self.admitted, self.failure, self.failures = result, None, 0
            return math.inf
        self.failure = result.with_traceback(None)
        self.failures += 1
        if isinstance(result, QuotaIsFull):
            return timing.FULL_QUOTA_BACK_OFF.after(self.failures)
        if isinstance(result, ApiError):
            return max(timing.FAILED_DRY_RUN_BACK_OFF.after(self.failures), result.retry_after)
        return timing.REJECTED_DRY_RUN_BACK_OFF.after(self.failures)

    def admit(self, buffer: Buffer, source: Source, snapshot: Snapshot) -> bytes:
        """Returns the admitted template. If the dry run gave no verdict, it falls back on the best that is known."""
        failure = self.failure
        if source.digest != self.source.digest:
            raise NotYet  # The template changed during the dry run.
        if isinstance(failure, Refusal) and not isinstance(failure, WebhookIsDown):
            raise name_limit_range(failure, buffer.namespace, source.template, snapshot)
        was_unchanged = is_resolved(buffer) and was_admitted_unchanged(buffer, snapshot)
        if isinstance(failure, QuotaIsFull):
            template = readmit_locally(buffer.namespace, source.template, self.admitted, snapshot)
            allowance = Allowance(snapshot[QUOTA].within(buffer.namespace).values())
            if self.admitted or was_unchanged or allowance.tightest(read_unit(buffer.namespace, template), 1):
                return template
            # The template fits the quota and the real Pod does not, so admission adds something that we cannot see.
            raise Refusal(Reason.POD_REJECTED, "its Pod, with what admission adds, exceeds a ResourceQuota: raise that")
        if self.admitted:
            return self.admitted
        if was_unchanged:
            return with_local_defaults(buffer.namespace, source.template, snapshot)
        assert failure is not None
        raise failure.with_traceback(None)


class DryRuns:
    """Makes the dry runs of all buffers, and keeps their results."""

    def __init__(self, client: Client) -> None:
        self._client = client
        # Together they leave seats for statuses, and webhooks that hang cannot take those of the quick ones for long.
        self._quick, self._slow = Lane(8, for_each_namespace=4), Lane(6, for_each_namespace=2)
        # Each lives for as long as some buffer's state refers to it.
        self._shared: weakref.WeakValueDictionary[tuple[str, str, PodOwner | None], DryRun] = (
            weakref.WeakValueDictionary()
        )

    def __iter__(self) -> Iterator[DryRun]:
        return self._shared.values()

    def of(self, namespace: str, source: Source) -> DryRun:
        # Equal PodTemplates share a dry run. Two workloads never do, since a VPA may change the Pods of only one.
        workload = source.owner if source.generation is None else None
        dry_run = self._shared.setdefault((namespace, source.digest, workload), DryRun(namespace, source))
        dry_run.source = source  # The owner that it had may be gone.
        return dry_run

    async def refresh(self, dry_run: DryRun) -> None:
        """Makes the dry run, unless its last result is still good."""
        clock, namespace, source = self._client.clock, dry_run.namespace, dry_run.source
        async with dry_run.lock:
            if clock.monotonic() < dry_run.fresh_until:
                return
            lane, patience = self._quick, timing.QUICK_DRY_RUN
            if dry_run.is_slow:
                lane, patience = self._slow, timing.SLOW_REQUEST_TIMEOUT
            async with lane.enter(namespace):
                expiries, started = dry_run.expiries, clock.monotonic()
                try:
                    result: bytes | Failure = await admit(
                        self._client, namespace, source.template, patience, source.owner
                    )
                except (QuotaIsFull, Refusal, ApiError) as failure:
                    result = failure
            dry_run.is_slow = clock.monotonic() - started > timing.QUICK_DRY_RUN - timing.POLL
            dry_run.finish(result, clock.monotonic(), expired_meanwhile=expiries != dry_run.expiries)


def no_dry_run(_buffer: Buffer, _source: Source, _snapshot: Snapshot) -> bytes:
    """Stands in for admission when a buffer had no template. If it is called, one arrived a moment ago."""
    raise NotYet
