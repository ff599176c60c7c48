"""Notices a webhook that changes its answer although no object has changed.

To repeat every dry run for that would cost requests for each buffer, in a cluster where nothing happens. So namespaces
take turns to have their oldest dry run repeated, and a new result has all others of that namespace repeated too.
"""

import asyncio
import math
from collections.abc import Callable

from capacitybuffer import timing
from capacitybuffer.clock import Clock
from capacitybuffer.controller.admission import DryRuns


async def sample_admission(dry_runs: DryRuns, clock: Clock, repeat_all_in: Callable[[str], None]) -> None:
    """Repeats one dry run after another, until it is cancelled."""
    last_turn: dict[str, float] = {}

    async def take_a_turn() -> None:
        now = clock.monotonic()
        old = (each for each in dry_runs if each.is_settled and now >= each.tried_at + timing.OLD_DRY_RUN)
        dry_run = min(old, key=lambda each: (last_turn.get(each.namespace, -math.inf), each.tried_at), default=None)
        if dry_run is None:
            return
        last_turn[dry_run.namespace], admitted = now, dry_run.admitted
        dry_run.expire()
        await dry_runs.refresh(dry_run)
        if dry_run.failure or dry_run.admitted != admitted:
            repeat_all_in(dry_run.namespace)

    async with asyncio.TaskGroup() as turns:
        while True:
            last_turn = {each.namespace: last_turn.get(each.namespace, -math.inf) for each in dry_runs}
            turns.create_task(take_a_turn())  # A slow webhook delays no other namespace's turn.
            await clock.sleep(min(timing.ADMISSION_SAMPLE_GAP, timing.LONGEST_ROUND_OF_SAMPLES / (len(last_turn) or 1)))
