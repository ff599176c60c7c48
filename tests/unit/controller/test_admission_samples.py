"""Which dry runs are repeated when nothing asks for it."""

import asyncio
import itertools

import pytest

from capacitybuffer.controller.admission_samples import sample_admission
from capacitybuffer.model.reasons import Reason, Refusal
from tests.unit.controller.bench import new_dry_run
from tests.unit.fake_clock import FakeClock, in_a_loop


class Sampled(list):
    """Dry runs that all succeeded at the start, with so many in each namespace."""

    def __init__(self, *counts):
        self.extend(new_dry_run(f"team-{team}") for team, count in enumerate(counts) for _ in range(count))
        self.clock, self.answer, self.repeats, self.changed = FakeClock(), b"admitted", [], []
        for each in self:
            each.finish(self.answer, 0, expired_meanwhile=False)
        self.task = asyncio.create_task(sample_admission(self, self.clock, self.changed.append))

    async def refresh(self, dry_run):
        self.repeats.append((self.clock.seconds, dry_run))
        dry_run.finish(self.answer, self.clock.seconds, expired_meanwhile=False)

    def longest_gap(self, chosen):
        times = [time for time, each in self.repeats if chosen(each)]
        return max(later - time for time, later in itertools.pairwise([*times, self.clock.seconds]))


@pytest.mark.parametrize(("counts", "minutes"), [([1], 10), ([30], 15), ([1] * 30, 15), ([10] * 20, 100)])
@in_a_loop
async def test_every_dry_run_is_repeated_and_no_more_than_two_a_minute(counts, minutes):
    sampled = Sampled(*counts)
    await sampled.clock.advance(4 * 3600)
    assert max(sampled.longest_gap(lambda each, one=one: each is one) for one in sampled) == minutes * 60
    assert len(sampled.repeats) <= 4 * 60 * 2 and sampled.changed == []


@pytest.mark.parametrize("counts", [[500, 1], [3] * 100])
@in_a_loop
async def test_every_namespace_has_its_turn_within_a_quarter_of_an_hour(counts):
    sampled = Sampled(*counts)
    await sampled.clock.advance(3600)
    for namespace in {each.namespace for each in sampled}:
        assert sampled.longest_gap(lambda each, namespace=namespace: each.namespace == namespace) <= 900


@pytest.mark.parametrize("answer", [b"with a sidecar", Refusal(Reason.POD_REJECTED, "no")])
@in_a_loop
async def test_a_new_answer_has_its_whole_namespace_repeated(answer):
    sampled = Sampled(5, 5)
    sampled.answer = answer
    await sampled.clock.advance(640)
    assert sampled.changed == ["team-0", "team-1"]
