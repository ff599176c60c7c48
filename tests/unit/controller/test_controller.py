"""Whom a change wakes, when the room is recounted, and what is held back. No request is made."""

import asyncio
import math

import pytest

from capacitybuffer.controller.events.recorder import describe
from capacitybuffer.controller.grace import GracePeriod
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.controller.telemetry.answer import answer_in
from capacitybuffer.engine.resolve.needs import Need
from capacitybuffer.kube.client import ApiError
from capacitybuffer.kube.dry_run import QuotaIsFull, WebhookIsDown
from capacitybuffer.model.kinds import BUFFER, POD, POD_TEMPLATE
from capacitybuffer.model.reasons import Reason, Refusal
from tests.objects import HOLD, buffer, buffered, limit_range, node, pod, quota, shape, template, workload
from tests.offline import only_status, planner_of, statuses_of
from tests.unit.controller.bench import CLUSTER, WEB, Bench, new_dry_run, slow_down_recounts
from tests.unit.fake_clock import in_a_loop


@pytest.mark.parametrize(
    ("changed", "woken", "urgent"),
    [
        (template("web", shape("2")), ["web"], True),
        (template("stranger", shape("2")), [], False),
        (workload("job", shape(), 5, kind="Job"), ["job"], True),
        (workload("job", shape(), 5), [], False),
        (buffer("web", replicas=5, metadata={"generation": 2}), ["web"], True),
        (buffer("web", replicas=4) | {"status": {"replicas": 1}}, [], False),
        (pod("calf", shape(labels={"app": "cow"})), ["herd"], False),
        (pod("stranger", shape()), [], False),
        (node("b"), [], False),
        (limit_range(default={"cpu": "1"}), ["job", "web"], False),
        (limit_range(default={"cpu": "1"}) | {"metadata": {"name": "x", "namespace": "other"}}, [], False),
        (quota({"pods": "8"}), [], False),
        (quota({"pods": "9", "cpu": "9"}), ["job", "web"], False),
    ],
)
def test_a_change_wakes_only_the_buffers_that_it_can_affect(changed, woken, urgent):
    bench = Bench(*CLUSTER)
    bench.take(changed)
    assert (bench.to_resolve, bench.buffers.queue.has_urgent_work) == (woken, urgent)


@pytest.mark.parametrize(("version", "waiting"), [("7", []), ("8", [WEB])])
def test_a_new_status_wakes_its_buffer_unless_we_wrote_it(version, waiting):
    bench = Bench(*CLUSTER)
    bench.buffers.state(WEB).written_version = "7"
    bench.take(buffer("web", replicas=4, metadata={"resourceVersion": version}))
    assert bench.buffers.queue.waiting == waiting


@in_a_loop
async def test_dry_runs_are_repeated_once_the_servers_caches_have_caught_up_with_the_last_change():
    bench = Bench(*buffered("web", shape(), 1))
    bench.serve()
    for cpu in "12":
        bench.take(limit_range(default={"cpu": cpu}))
        await bench.clock.advance(1)
    await bench.clock.advance(600)
    assert [moment for _, moment in bench.runs] == [0, 1, 3, 33]


def test_a_kind_is_needed_until_its_last_buffer_lets_go():
    dependents, needs = Bench().buffers.dependents, frozenset({Need(POD, "team", "p")})
    for name in "ab":
        dependents.replace(("team", name), frozenset(), needs)
    dependents.replace(("team", "a"), needs, frozenset())
    assert (dependents.any_need(POD, "team"), dependents.of_kind(POD, "")) == (True, {("team", "b")})
    dependents.replace(("team", "b"), needs, frozenset())
    assert not dependents.any_need(POD, "team")


@in_a_loop
async def test_a_burst_of_pods_is_one_recount_that_wakes_only_the_changed():
    bench = Bench(node("a"), *buffered("early", shape("1"), 1), *buffered("web", shape("1"), 3))
    statuses_of(bench.planner)
    bench.recount()
    await bench.clock.advance(1)
    for name in "pq":
        bench.take(pod(name, shape("1"), "a"))
        bench.recounter.wake()
        await bench.clock.advance(0.01)
    await bench.clock.advance(1)
    assert bench.runs == [("web", 1.05)]


@in_a_loop
async def test_after_an_interruption_writes_wait_for_a_recount_on_a_current_cache():
    bench = Bench(node("a"), *buffered("web", shape("1"), 1))
    statuses_of(bench.planner)
    bench.recount()
    assert not bench.recounter.is_current
    await bench.clock.advance(1)
    assert bench.recounter.is_current
    bench.watch.fell_behind(ApiError(500, ""))
    bench.buffers.state(WEB).awaits_recount = True
    bench.recounter.wake()
    await bench.clock.advance(9)
    bench.watch.caught_up()
    assert not bench.recounter.is_current
    await bench.clock.advance(1)
    assert (bench.recounter.is_current, bench.runs) == (True, [("web", 10)])


@pytest.mark.parametrize(("interrupted", "seconds"), [(True, 1), (False, 11)])
@in_a_loop
async def test_the_rest_after_a_slow_recount_is_short_and_ends_when_writes_wait(interrupted, seconds):
    bench = Bench(node("a"), *buffered("web", shape("1"), 4))
    statuses_of(bench.planner)
    bench.recount()
    await bench.clock.advance(1)
    recount = bench.planner.recount
    slow_down_recounts(bench, 8)
    bench.take(pod("first", shape("1"), "a"))
    bench.recounter.wake()
    await bench.clock.advance(9)
    assert bench.planner.outcome(WEB).room.ready == 3
    bench.planner.recount = recount
    if interrupted:
        bench.watch.fell_behind(ApiError(0, ""))
        bench.watch.caught_up()
    bench.take(pod("second", shape("1"), "a"))
    bench.recounter.wake()
    await bench.clock.advance(seconds)
    assert (bench.recounter.is_current, bench.planner.outcome(WEB).room.ready) == (True, 2)


@in_a_loop
async def test_a_cordon_does_not_wait_for_the_rest_after_a_repair_for_pods():
    bench = Bench(*(node(name, "2") for name in "ab"), *buffered("web", shape("1"), 4))
    slow_down_recounts(bench, 1)
    bench.recount()
    repair = bench.planner.repair

    def slow_repair():
        yield from repair()
        bench.clock.seconds += 1

    bench.planner.repair = slow_repair
    bench.tasks.append(asyncio.create_task(bench.recounter.repair()))
    await bench.clock.advance(2.2)
    for changed, ready in ((pod("p", shape("1"), "a"), 3), (node("b", "2", unschedulable=True), 1)):
        bench.take(changed)
        bench.recounter.wake()
        await bench.clock.advance(0.01)
        assert bench.planner.outcome(WEB).room.ready == ready


@in_a_loop
async def test_a_quota_cuts_a_buffer_at_once_and_what_is_freed_comes_with_the_next_pass():
    bench = Bench(node("a", "9"), quota({"pods": "4"}), *buffered("web", shape("1"), 4))
    slow_down_recounts(bench, 1)
    bench.recount()
    await bench.clock.advance(2)
    for used, size in (("2", 2), ("0", 2), ("1", 2), ("3", 1), ("0", 1)):
        bench.take(quota({"pods": "4"}, {"pods": used}))
        bench.planner.reconsider()  # As when its placeholders change.
        bench.recounter.wake()
        bench.recounter.catch_up()
        assert bench.planner.outcome(WEB).decision.size.replicas == size
    await bench.clock.advance(12)
    assert bench.planner.outcome(WEB).decision.size.replicas == 4


@pytest.mark.parametrize(("used", "woken"), [("9", []), ("8500m", []), ("8", ["web"])])
def test_a_refused_dry_run_is_repeated_only_if_the_quota_now_has_room_for_it(used, woken):
    bench = Bench(quota({"cpu": "9"}, {"cpu": "10"}), *buffered("web", shape("1"), 4))
    state = bench.buffers.state(WEB)
    state.resolution, state.dry_run.failure = bench.planner.resolutions.get(WEB), QuotaIsFull()
    bench.take(quota({"cpu": "9"}, {"cpu": used}))
    assert bench.to_resolve == woken


@pytest.mark.parametrize("result", [b"admitted", QuotaIsFull(), Refusal(Reason.POD_REJECTED, "")])
def test_dry_runs_back_off_however_often_events_ask_for_them(result):
    dry_run, tries = new_dry_run(), []
    for now in (fifths / 5 for fifths in range(600)):
        dry_run.expire()
        if now >= dry_run.fresh_until:
            dry_run.finish(result, now, expired_meanwhile=False)
            tries.append(now)
    assert [now for now in tries if now > 60] == pytest.approx(list(range(62, 120, 10)), abs=2)
    dry_run.finish(result, 300, expired_meanwhile=True)
    assert dry_run.fresh_until < 300.1


@pytest.mark.parametrize(("cpu", "woken"), [("1", []), ("2", ["job"])])
def test_the_template_that_we_have_just_written_wakes_nobody_unless_it_was_changed(cpu, woken):
    def managed(cpu):
        body = template("capacitybuffer-job-pod-template", shape(cpu))
        body["metadata"]["annotations"] = {"capacitybuffer.operator/source": "digest"}
        return body

    bench, sent = Bench(*CLUSTER), POD_TEMPLATE.read_json(managed("1"))
    bench.buffers.state(("default", "job")).awaited_template = sent.source, sent.template, sent.additions
    bench.take(managed(cpu))
    assert bench.to_resolve == woken


@in_a_loop
async def test_a_window_closes_on_its_minute():
    hours = {"annotations": {"capacitybuffer.operator/active-hours": "Mon-Sun 11:00-12:03"}}
    bench = Bench(node("a"), *buffered("web", shape("1"), 1, metadata=hours))
    statuses_of(bench.planner)
    bench.recount()
    await bench.clock.advance(300)
    assert (bench.runs[0], bench.planner.outcome(WEB).decision.size.replicas) == (("web", 180.01), 0)


def stored(*objects):
    return BUFFER.read_json(buffer("web", replicas=1) | {"status": only_status(*objects)})


@pytest.mark.parametrize(
    ("reason", "was_good", "held_back"),
    [(Reason.FORBIDDEN, True, True), (Reason.FORBIDDEN, False, False), (Reason.POD_REJECTED, True, False)],
)
def test_a_good_status_outlasts_a_short_denial(reason, was_good, held_back):
    before, grace = stored(*buffered("web", shape(), 1)[not was_good :]), GracePeriod()
    for start in (0, 100):
        verdicts = [grace.holds_back((reason, ""), before, start + seconds) for seconds in (0, 9.9, 10)]
        assert verdicts == [held_back, held_back, False]
        assert not grace.holds_back(None, before, start + 11)


@pytest.mark.parametrize(
    ("failure", "first", "last"),
    [(Refusal(Reason.POD_REJECTED, ""), 0.25, 10), (QuotaIsFull(), 0.25, 60), (ApiError(429, "", 3), 3, 5)],
)
def test_failed_dry_runs_back_off(failure, first, last):
    dry_run = new_dry_run()
    pauses = [dry_run.record(failure) for _ in range(20)]
    assert (pauses[0], pauses[-1]) == (first, last)
    assert dry_run.record(b"{}") == math.inf and dry_run.record(failure) == first


def test_the_last_dry_run_outlives_silence_but_not_a_rejection_or_a_new_template():
    planner = planner_of(*buffered("web", shape("1"), 1))
    resolution = planner.resolutions.get(WEB)
    arguments = resolution.buffer, resolution.shape.source, planner.snapshot
    dry_run = new_dry_run(digest=resolution.shape.source.digest)
    dry_run.record(ApiError(500, ""))
    with pytest.raises(ApiError):
        dry_run.admit(*arguments)
    for result in (b"admitted", ApiError(500, ""), WebhookIsDown(Reason.POD_REJECTED, "")):
        dry_run.record(result)
        assert dry_run.admit(*arguments) == b"admitted"
    dry_run.record(Refusal(Reason.POD_REJECTED, "no"))
    with pytest.raises(Refusal):
        dry_run.admit(*arguments)
    with pytest.raises(NotYet):
        new_dry_run(digest="of another template", admitted=b"admitted").admit(*arguments)


def test_new_numbers_are_worth_an_event_and_new_wording_is_not():
    def worth_logging(cpus, memory):
        status = only_status(node("a", cpus, memory), *buffered("web", shape("1", "1Gi"), 9))
        return answer_in(status).worth_logging, status

    (by_cpu, one), (by_memory, other) = worth_logging("4", "16Gi"), worth_logging("16", "4Gi")
    assert one != other and by_cpu == by_memory != worth_logging("5", "16Gi")[0]


def test_a_warning_is_said_once_and_users_text_cannot_raise_one():
    def event(*objects):
        return describe(planner_of(*objects).outcome(WEB), stored(*objects))

    event_type, _, message = event(node("a"), *buffered("web", shape(preemptionPolicy="Never"), 1, **HOLD))
    assert (event_type, message.count("Warning: ")) == ("Warning", 1)
    event_type, _, message = event(quota({"pods": "0"}, name="warning: x"), *buffered("web", shape(), 1))
    assert (event_type, "warning: " in message) == ("Normal", True)
