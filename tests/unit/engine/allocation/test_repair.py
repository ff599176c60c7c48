"""Between full passes, a repair shows every loss of room and keeps all counts fitting together.

REPAIR_SEEDS=0-2999 runs more.
"""

import copy
import os
import random
from functools import partial

import pytest

from capacitybuffer.engine.allocation.allocation import Allocation
from capacitybuffer.loader.inputs import Inputs
from capacitybuffer.model.kinds import NODE, POD
from capacitybuffer.model.names import ZONE
from tests import claim_objects as claims
from tests.differential.generator import scenario
from tests.differential.oracle import Oracle
from tests.differential.scenario import SHARED_OBJECTS
from tests.differential.tally import seeds
from tests.objects import HOLD, apart, buffered, message, node, pod, shape, spread, term, together
from tests.offline import apply, freeze, full_pass, placements_of, planner_of, statuses_of
from tests.resource_policies import GOES_ON, policy, pool
from tests.unit.engine.placeholders.kubelets import NO_SANDBOX, WorldWithKubelets, sandbox_failure
from tests.unit.engine.placeholders.world import PLACEHOLDERS, RUNNING, World

SEEDS = seeds(os.environ.get("REPAIR_SEEDS", "0-79"))


def ready_after_repair(planner):
    list(planner.repair())
    return {name: status["readyReplicas"] for name, status in statuses_of(planner).items()}


def settled(*objects):
    planner = planner_of(*objects)
    statuses_of(planner)
    return planner


def upset(case, planner, chance, number):
    """Changes one Pod or node, in the scenario and in the cache alike."""
    nodes, pods = case.of_kind("Node"), case.of_kind("Pod")
    target, like = chance.choice(nodes), chance.choice(case.buffers)
    name, what = target["metadata"]["name"], chance.randrange(7)
    bystanders = [each for each in pods if "ownerReferences" not in each["metadata"] and "volumes" not in each["spec"]]
    if what == 0 and bystanders:
        case.objects.remove(gone := chance.choice(bystanders))
        planner.snapshot.put(POD, (gone["metadata"]["namespace"], gone["metadata"]["name"]), None)
        return
    if what == 1:
        changed = target
        target["spec"]["taints"] = [{"key": "broken", "effect": "NoSchedule"}]
    elif what == 2 and not case.rules & {"own volumes", "shared volume", "devices"}:
        changed = case.add(copy.deepcopy(target))
        changed["metadata"]["name"] = joined = f"{name}-{number}"
        labels = changed["metadata"]["labels"]
        labels |= {key: joined for key, value in labels.items() if value == name}
    else:
        # A Pod with a workload's labels and anti-affinity, which its own and others' rules may count.
        avoids = {k: v for k, v in like.pod["spec"].get("affinity", {}).items() if k == "podAntiAffinity"}
        labels = {k: v for k, v in like.pod["metadata"]["labels"].items() if k != "pod-template-hash"}
        affinity = avoids if "LabelKeys" not in str(avoids) else {}
        body = shape(chance.choice(["100m", "1", "2"]), labels=labels, affinity=affinity)
        changed = case.add(pod(case.own(f"late{number}"), body, name), like.namespace)
    Inputs(planner.snapshot, "default").take(copy.deepcopy(changed))


@pytest.mark.timeout(300 + len(SEEDS))
def test_after_any_change_no_count_is_too_high_and_the_first_is_as_high_as_it_may_be():
    falls = 0
    for seed in SEEDS:
        case, chance = scenario(seed, without=["rollout"]), random.Random(seed)
        if not case.searchable:
            continue
        planner = planner_of(*copy.deepcopy(SHARED_OBJECTS + case.objects))
        allocation = full_pass(planner)
        planner.snapshot.subscribe(lambda change, allocation=allocation: allocation.changes.observe(change))
        keys = [(buffer.namespace, buffer.name) for buffer in case.buffers]
        for step in range(3):
            first = allocation.rooms[keys[0]].ready
            upset(case, planner, chance, step)
            falls += sum(map(bool, allocation.repair(partial(freeze, planner, live_peers=True))))
            oracle, by_name = Oracle(case), placements_of(planner, allocation)
            placements = [by_name[name] for _, name in keys]
            for number, key in enumerate(keys):
                ready = allocation.rooms[key].ready
                assert ready <= min(oracle.sure(number), sum(placements[number].values())), (seed, step, key)
                assert oracle.can_be_bound(placements[: number + 1]), (seed, step, key)
            assert allocation.rooms[keys[0]].ready == min(first, full_pass(planner).rooms[keys[0]].ready), (seed, step)
    assert falls > len(SEEDS) / 4


@pytest.mark.timeout(300 + len(SEEDS))
def test_changes_amid_a_repair_leave_no_count_too_high_after_the_next():
    interrupted = 0
    for seed in SEEDS:
        case, chance = scenario(seed, without=["rollout"]), random.Random(seed)
        if not case.searchable:
            continue
        planner = settled(*copy.deepcopy(SHARED_OBJECTS + case.objects))
        for number in range(3):
            upset(case, planner, chance, number)
        for number, _ in zip(range(3, 6), repair := planner.repair(), strict=False):
            upset(case, planner, chance, number)
            interrupted += 1
        list(planner.repair_nodes())
        list(repair)
        counts, oracle = ready_after_repair(planner), Oracle(case)
        assert all(counts[each.name] <= oracle.sure(number) for number, each in enumerate(case.buffers)), seed
    assert interrupted > len(SEEDS) / 2


@pytest.mark.parametrize("lost", [0, 17, 39])
def test_a_loss_behind_many_buffers_falls_on_the_last_and_places_few_again(lost):
    names = [f"b{number:02}" for number in range(40)]
    nodes = [node(f"n{number:02}", "1") for number in range(40)]
    planner = settled(*nodes, *(each for name in names for each in buffered(name, shape("1"), 1)))
    apply(planner, pod("p", shape("1"), f"n{lost:02}"))
    steps = list(planner.repair())
    assert list(filter(None, steps)) == [("default", "b39")] and len(steps) <= 2
    assert ready_after_repair(planner) == dict.fromkeys(names, 1) | {"b39": 0}


def test_units_move_to_unclaimed_room_before_any_buffer_loses():
    planner = settled(
        *(node(name, "1") for name in "abc"), *buffered("x", shape("1"), 1), *buffered("y", shape("1"), 1)
    )
    apply(planner, pod("p", shape("1"), "a"))
    assert not any(planner.repair())


def test_a_pod_that_leaves_the_units_their_room_has_no_buffer_placed_again():
    planner = settled(node("a", "4"), *buffered("x", shape("1"), 1), *buffered("y", shape("1"), 1))
    apply(planner, pod("p", shape("2"), "a"))
    assert list(planner.repair()) == []


def test_a_pod_whose_port_clashes_takes_the_units_place_though_it_takes_no_room():
    planner = settled(node("a", "4"), *buffered("web", shape("1", port={"hostPort": 80}), 1))
    apply(planner, pod("p", shape(port={"hostPort": 80}), "a"))
    assert ready_after_repair(planner) == {"web": 0}


def test_a_pod_and_a_new_node_together_still_show_the_loss():
    planner = settled(node("b", "1", labels={"pool": "x"}), *buffered("web", shape("1", nodeSelector={"pool": "x"}), 1))
    apply(planner, node("a", "1", more={"example.com/gpu": "1"}), pod("p", shape("1"), "b"))
    assert ready_after_repair(planner) == {"web": 0}


def test_a_rise_waits_for_the_full_pass():
    planner = settled(node("a", "2"), node("b", "1"), pod("p", shape("1"), "b"), *buffered("web", shape("1"), 3))
    planner.snapshot.put(POD, ("default", "p"), None)
    apply(planner, pod("tiny", shape(), "a"))
    assert ready_after_repair(planner) == {"web": 2}
    assert list(filter(None, planner.recount())) == [("default", "web")]
    assert ready_after_repair(planner) == {"web": 3}


def test_an_earlier_buffer_that_grows_takes_room_from_a_later_one():
    planner = settled(node("n"), *buffered("a", shape("1"), 1), *buffered("b", shape("1"), 3))
    apply(planner, *buffered("a", shape("1"), 3))
    assert planner.outcome(("default", "a")).room.ready == 3
    assert ready_after_repair(planner) == {"a": 3, "b": 1}
    assert "3 would fit alone" in message(statuses_of(planner)["b"])


ZONED = [node(name, "2", labels={ZONE: zone}) for name, zone in ("ax", "by")]
ELSEWHERE = node("full", "0", labels={ZONE: "x"})
DB = shape(labels={"app": "db"})


@pytest.mark.parametrize(
    ("rules", "arrives", "ready"),
    [
        ({"affinity": apart(term(ZONE, "db"))}, DB, 2),
        ({}, shape(labels={"app": "db"}, affinity=apart(term(ZONE))), 2),
        ({"topologySpreadConstraints": [spread(ZONE, app="db")]}, DB, 2),
    ],
)
def test_a_pod_on_a_node_with_no_unit_reaches_those_that_its_zone_matters_to(rules, arrives, ready):
    planner = settled(*ZONED, ELSEWHERE, *buffered("web", shape("1", **rules), 4))
    apply(planner, pod("p", arrives, "full"), pod("q", arrives, "full"))
    assert ready_after_repair(planner) == {"web": ready}


def test_an_anchor_that_leaves_takes_the_room_beside_it_along():
    unit = shape("1", affinity=together(term(ZONE, "db")))
    planner = settled(*ZONED, ELSEWHERE, pod("db", DB, "full"), *buffered("web", unit, 4))
    planner.snapshot.put(POD, ("default", "db"), None)
    assert ready_after_repair(planner) == {"web": 0}


def test_a_full_node_in_a_new_zone_holds_a_spread_back():
    planner = settled(*ZONED, *buffered("web", shape("1", topologySpreadConstraints=[spread(ZONE)]), 4))
    apply(planner, node("c", "0", labels={ZONE: "z"}))
    assert ready_after_repair(planner) == {"web": 2}


@pytest.mark.parametrize(("policy", "placed_again"), [("Ignore", 0), ("Honor", 1)])
def test_a_cordon_of_a_node_with_no_unit_concerns_only_a_spread_that_honours_taints(policy, placed_again):
    unit = shape("1", topologySpreadConstraints=[spread(ZONE, nodeTaintsPolicy=policy)])
    planner = settled(*ZONED, ELSEWHERE, *buffered("web", unit, 4))
    apply(planner, node("full", "0", labels={ZONE: "x"}, unschedulable=True))
    assert len(list(planner.repair())) == placed_again


@pytest.mark.parametrize(
    "changed",
    [
        node("a", "2", unschedulable=True),
        node("a", "2", ready=False),
        node("a", "2", taints=[{"key": "broken", "effect": "NoSchedule"}]),
        node("a", "2", taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}]),
        node("a", "0", unschedulable=False),
    ],
)
def test_a_node_that_stops_taking_pods_and_recovers_is_read_as_a_new_planner_reads_it(changed):
    others = node("b", "1"), *buffered("web", shape("1"), 3)
    planner = settled(node("a", "2"), *others)
    for each, ready in ((changed, 1), (node("a", "2"), 3)):
        apply(planner, each)
        list(planner.recount())
        assert statuses_of(planner) == statuses_of(planner_of(each, *others))
        assert statuses_of(planner)["web"]["readyReplicas"] == ready


def test_a_full_node_that_moves_to_a_new_zone_holds_a_spread_back():
    planner = settled(*ZONED, ELSEWHERE, *buffered("web", shape("1", topologySpreadConstraints=[spread(ZONE)]), 4))
    apply(planner, node("full", "0", labels={ZONE: "z"}))
    assert ready_after_repair(planner) == {"web": 2}


def test_a_node_that_goes_takes_its_units_along():
    planner = settled(*ZONED, *buffered("a", shape("1"), 2), *buffered("b", shape("1"), 2))
    planner.snapshot.put(NODE, ("", "a"), None)
    assert ready_after_repair(planner) == {"a": 2, "b": 0}


def test_a_loss_of_devices_shows_behind_another_buffer():
    objects = node("n"), claims.device_class(), claims.devices("n", "aaaa"), claims.claim_template("gpus")
    unit = claims.with_devices("gpus")
    planner = settled(*objects, *buffered("a", unit, 2), *buffered("b", unit, 2))
    apply(planner, claims.devices("n", "aaa"))
    assert ready_after_repair(planner) == {"a": 2, "b": 1}


def test_a_loss_under_a_policy_shows_behind_another_buffer():
    nodes = [node(name, "2", labels={"pool": name}) for name in "ab"]
    subsets = policy(pool("a", 2, **GOES_ON), pool("b", 2))
    planner = settled(*nodes, subsets, *buffered("x", shape("1"), 2), *buffered("y", shape("1"), 2))
    assert ready_after_repair(planner) == {"x": 2, "y": 2}
    apply(planner, pod("p", shape("1", labels={"app": "other"}), "b"))
    assert ready_after_repair(planner) == {"x": 2, "y": 1}


def leaving(planner):
    return [name for scale in planner.outcome(("default", "web")).room.step.scales for name in scale.leaving]


def test_a_cordon_under_placeholders_shows_at_once_and_the_next_pass_moves_them():
    planner, placeholders = held_on_a()
    apply(planner, node("a", "2", unschedulable=True))
    assert (ready_after_repair(planner), leaving(planner)) == ({"web": 0}, [])
    list(planner.recount())
    assert sorted(leaving(planner)) == sorted(placeholders)


def test_a_repair_moves_a_placeholder_whose_address_a_real_pod_needs():
    world = WorldWithKubelets(random.Random(0), node("a"), addresses={"a": 3})
    world.hold(shape("10m"), 3)
    world.settle()
    planner, real = settled(*world.objects.values()), pod("real", shape("10m"), "a", uid="1") | {"status": NO_SANDBOX}
    apply(planner, real, sandbox_failure(real))
    assert (ready_after_repair(planner), len(leaving(planner))) == ({"web": 2}, 1)


def test_a_repair_moves_a_placeholder_whose_room_a_deferred_resize_needs():
    planner, _ = held_on_a(pod("real", shape("0"), "a"))
    grown = pod("real", shape("1"), "a")
    now = {"name": grown["spec"]["containers"][0]["name"], "resources": {"requests": {"cpu": "0"}}}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]
    apply(planner, grown | {"status": RUNNING | {"conditions": conditions, "containerStatuses": [now]}})
    assert (ready_after_repair(planner), len(leaving(planner))) == ({"web": 1}, 1)


def test_a_changed_node_is_repaired_ahead_of_what_pods_have_changed():
    nodes = [node(name, "1", labels={"pool": name}) for name in "ab"]
    planner = settled(*nodes, *(x for name in "ab" for x in buffered(name, shape("1", nodeSelector={"pool": name}), 1)))
    apply(planner, pod("p", shape("1"), "a"), node("new"))
    assert not planner.nodes_need_repair
    apply(planner, node("b", "1", labels={"pool": "b"}, unschedulable=True))
    assert planner.nodes_need_repair and list(planner.repair_nodes()) == [("default", "b")]
    assert planner.needs_repair and list(planner.repair()) == [("default", "a")]


def held_on_a(*objects):
    """A planner with two placeholders of `web`, which fill node a, and their names."""
    world = World(random.Random(0), node("a", "2"), *buffered("web", shape("1"), 2, **HOLD))
    world.settle()
    return settled(*world.objects.values(), *objects), list(world.where())


@pytest.mark.parametrize(
    ("elsewhere", "ready"),
    [([], 1), ([node("b", "1")], 2), ([node("b", "1"), *buffered("earlier", shape("1"), 1)], 1)],
    ids=["no free room", "free room", "free room that an earlier buffer has"],
)
def test_a_preempted_placeholder_counts_until_the_next_pass_only_if_there_is_room_for_it(elsewhere, ready):
    planner, (victim, _) = held_on_a(*elsewhere)
    planner.snapshot.put(POD, (PLACEHOLDERS, victim), None)
    apply(planner, pod("p", shape("1", labels={"app": "other"}), "a"))
    assert ready_after_repair(planner)["web"] == ready
    list(planner.recount())
    assert ready_after_repair(planner)["web"] == 1


@pytest.mark.parametrize("victim_has_gone", [False, True])
def test_a_repair_shows_a_placeholders_loss_to_a_pod(victim_has_gone):
    planner, (victim, _) = held_on_a()
    if victim_has_gone:
        planner.snapshot.put(POD, (PLACEHOLDERS, victim), None)
    apply(planner, pod("p", shape("1", labels={"app": "other"}), "a"))
    assert list(planner.repair()) == [("default", "web")]
    assert statuses_of(planner)["web"]["readyReplicas"] == 1


def test_a_placeholder_that_loses_its_sandbox_has_its_buffer_placed_again_and_one_that_starts_waits_for_the_pass():
    world = World(random.Random(0), node("a", "2"), *buffered("web", shape("1"), 2, **HOLD))
    world.settle()
    planner, running = settled(*world.objects.values()), world.placeholders()[0]
    apply(planner, running | {"status": {"phase": "Pending"}})
    assert len(list(planner.repair())) == 1
    list(planner.recount())
    apply(planner, running)
    assert ready_after_repair(planner) == {"web": 1}
    list(planner.recount())
    assert ready_after_repair(planner) == {"web": 2}


def test_a_pod_that_takes_only_free_room_has_no_buffer_with_all_its_placeholders_placed_again():
    world = World(random.Random(0), node("a", "3"), *buffered("web", shape("1"), 2, **HOLD))
    world.settle()
    planner = settled(*world.objects.values(), *buffered("counted", shape("1"), 1))
    apply(planner, pod("p", shape("1", labels={"app": "other"}), "a"))
    assert list(planner.repair()) == [("default", "counted")]


def test_a_pod_that_concerns_no_buffer_costs_no_new_view():
    allocation: Allocation = full_pass(planner := planner_of(*ZONED, ELSEWHERE, *buffered("web", shape("1"), 1)))
    planner.snapshot.subscribe(allocation.changes.observe)
    apply(planner, pod("p", DB, "full"))
    assert list(allocation.repair(lambda: pytest.fail("a view was frozen"))) == []
