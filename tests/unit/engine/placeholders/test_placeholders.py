"""The engine's steps for placeholders, followed to their end."""

import json
import random

import pytest

from capacitybuffer.model.kinds import POD
from capacitybuffer.model.names import HOSTNAME
from tests.objects import apart, message, node, pod, reason, shape, spread, term, thing, workload
from tests.offline import apply, planner_of, statuses_of
from tests.unit.engine.placeholders.scenarios import ZONES, per_node, random_unit
from tests.unit.engine.placeholders.world import PLACEHOLDERS, World

VPC_CNI = {"network": {"model": "vpc-cni"}}
ENI_IP = "vke.volcengine.com/eni-ip"


def world(*objects, **options):
    return World(random.Random(0), *objects, **options)


def ready(cluster, name="web"):
    return cluster.settle()[name]["readyReplicas"]


@pytest.mark.parametrize("advertised", [{}, {ENI_IP: "12"}])
@pytest.mark.parametrize(("tenants", "bought"), [(0, 1), (5, 2), (12, 2)])
def test_density_is_never_exceeded_and_the_surplus_brings_a_node(advertised, tenants, bought):
    small = {"type": "ecs.g3i.large", "more": advertised}
    others = [pod(f"p{n}", shape(labels={"app": "other"}), "a") for n in range(tenants)]
    cluster = world(node("a", **small), *others, pools=[small], config=VPC_CNI)
    cluster.hold(shape("10m"), 20)
    assert (ready(cluster), len(cluster.bought)) == (20, bought)
    assert per_node(cluster)["a"] <= 12 - tenants and max(per_node(cluster).values()) <= 12
    assert all((ENI_IP in json.dumps(each)) == bool(advertised) for each in cluster.placeholders())


@pytest.mark.parametrize(
    "upset", [{"unschedulable": True}, {"taints": [{"key": "x", "effect": "NoSchedule"}]}, {"labels": {"pool": "b"}}]
)
def test_they_leave_a_node_that_no_longer_suits_and_the_rest_stay(upset):
    pool = {"labels": {"pool": "a"}}
    cluster = world(node("a", **pool), node("b", **pool), pools=[pool])
    cluster.hold(shape("1", nodeSelector={"pool": "a"}), 8)
    assert ready(cluster) == 8
    on_b = {name for name, at in cluster.where().items() if at == "b"}
    cluster.put(node("a", **pool | upset))
    assert (ready(cluster), per_node(cluster)) == (8, {"b": 4, "new0": 4})
    assert on_b < cluster.where().keys()


def test_spread_follows_the_workloads_own_pods():
    zones = "xxxxyz"
    nodes = [node(f"n{n}", "2", labels={"zone": zone}) for n, zone in enumerate(zones)]
    pods = [pod(f"p{n}", shape("1"), f"n{at}") for n, at in enumerate([0, 0, 1, 1, 2, 2, 3, 3, 4, 5])]
    cluster = world(*nodes, *pods, pools=[zone | {"cpu": "2"} for zone in ZONES])
    cluster.hold(shape("1", topologySpreadConstraints=[spread()]), 6)
    assert (ready(cluster), sorted(each.labels["zone"] for each in cluster.bought)) == (6, ["y", "z"])


def test_a_unit_that_either_zone_would_suit_goes_where_a_node_can_be_added():
    nodes = [node(zone, "1", labels={"zone": zone}) for zone in "xyz"]
    pods = [pod(zone, shape("1", labels={"app": "web" if zone == "x" else "db"}), zone) for zone in "xyz"]
    cluster = world(*nodes, *pods, pools=[ZONES[0], ZONES[2]])
    cluster.hold(shape("1", topologySpreadConstraints=[spread()]), 1)
    assert (ready(cluster), [each.labels["zone"] for each in cluster.bought]) == (1, ["z"])


@pytest.mark.parametrize("rule", [{"affinity": apart()}, {"port": {"hostPort": 80}}])
def test_one_per_node_beside_the_workload_leaves_no_placeholder_that_repels_it(rule):
    unit = shape("100m", **rule)
    cluster = world(node("a"), node("b"), pod("real", unit, "a"), pools=[{}])
    cluster.hold(unit, 3)
    assert (ready(cluster), per_node(cluster)) == (3, {"b": 1, "new0": 1, "new1": 1})
    assert '"namespaces"' not in json.dumps(cluster.placeholders())


def test_two_buffers_of_one_workload_never_hold_the_same_place():
    cluster = world(node("a"), node("b"), node("c"))
    for name in ("one", "two"):
        cluster.hold(shape("100m", affinity=apart()), 2, name)
    assert (ready(cluster, "one"), ready(cluster, "two")) == (2, 1)


@pytest.mark.parametrize("nodes", [0, 2])
def test_no_node_is_asked_for_where_a_daemon_set_has_the_port(nodes):
    unit = shape("100m", port={"hostPort": 80})
    agent = workload("agent", shape(labels={"app": "agent"}, port={}, hostNetwork=True), kind="DaemonSet")
    agent["spec"]["template"]["spec"]["containers"][0]["ports"] = [{"containerPort": 80}]
    del agent["spec"]["replicas"]
    running = shape(labels={"app": "agent"}, port={"hostPort": 80})
    pods = [pod(f"p{n}", running, f"n{n}", ownerReferences=[{"kind": "DaemonSet"}], uid="1") for n in range(nodes)]
    cluster = world(agent, *(node(f"n{n}") for n in range(nodes)), *pods, pools=[{}])
    cluster.hold(unit, 2)
    assert reason(cluster.settle()["web"]) == ("UnitTooLarge" if nodes else "NoMatchingNodes")
    assert (cluster.placeholders(), cluster.bought) == ([], [])


def test_a_daemon_set_of_one_pool_sends_them_to_another():
    unit, pools = shape("100m", port={"hostPort": 80}), [{"labels": {"pool": name}} for name in "ab"]
    running = shape(labels={"app": "agent"}, port={"hostPort": 80}, nodeSelector={"pool": "a"})
    agent = workload("agent", running, kind="DaemonSet")
    del agent["spec"]["replicas"]
    cluster = world(agent, pools=pools)
    cluster.hold(unit, 2)
    assert (ready(cluster), [each.labels["pool"] for each in cluster.bought]) == (2, ["b", "b"])


def test_a_change_of_labels_replaces_none():
    cluster = world(node("a"), node("b"))
    cluster.hold(shape("1", affinity=apart()), 2)
    cluster.settle()
    before = cluster.where()
    cluster.hold(shape("1", affinity=apart(), labels={"app": "web", "version": "2"}), 2)
    assert (ready(cluster), cluster.where()) == (2, before)


@pytest.mark.parametrize("change", ["image", "smaller", "larger", "pool"])
def test_a_new_shape_replaces_a_tenth_at_a_time_and_buys_nothing(change):
    cluster = world(node("a", "20", labels={"pool": "a"}), pools=[{}])
    cluster.hold(shape("1", nodeSelector={"pool": "a"}), 20)
    cluster.settle()
    before, cluster.fewest_bound = cluster.where(), 20
    if change == "image":
        cluster.config = {"placeholders": {"image": "mirror/pause"}}
    else:
        cluster.put(node("b", "20", labels={"pool": "b" if change == "pool" else "a"}))
        cpu = {"smaller": "500m", "larger": "2"}.get(change, "1")
        cluster.hold(shape(cpu, nodeSelector={"pool": "b" if change == "pool" else "a"}), 20)
    assert (ready(cluster), cluster.fewest_bound, cluster.bought) == (20, 18, [])
    assert not before.keys() & cluster.where().keys()
    assert len(cluster.all("Deployment")) == 1


def test_the_autoscalers_verdict_is_shown_in_a_steady_form():
    cluster = world(node("a", "1"))
    cluster.hold(shape("1"), 2)
    cluster.settle()
    (waiting,) = (name for name, at in cluster.where().items() if not at)
    messages = set()
    for causes in (
        "1 at its maximum, 2 Insufficient cpu",
        "2 Insufficient cpu, 1 at its maximum",
    ):
        fields = {"involvedObject": {"name": waiting}, "reason": "NotTriggerScaleUp", "message": f"no: {causes}"}
        cluster.put(thing("v1", "Event", "e", metadata={"namespace": PLACEHOLDERS}, **fields))
        messages.add(message(cluster.settle()["web"]))
    (only,) = messages
    assert only.endswith(
        "The autoscaler says NotTriggerScaleUp: no: 1 at its maximum, 2 Insufficient cpu. "
        "The buffer has been short since 2026-03-04T12:00:00Z."
    )


@pytest.mark.parametrize(
    ("source", "is_shown"), [("karpenter", True), ("eks-auto-mode/compute", True), ("default-scheduler", False)]
)
def test_failed_scheduling_is_a_verdict_only_from_karpenter_or_eks_auto_mode(source, is_shown):
    cluster = world(node("a", "1"))
    cluster.hold(shape("1"), 2)
    cluster.settle()
    (waiting,) = (name for name, at in cluster.where().items() if not at)
    fields = {"involvedObject": {"name": waiting}, "reason": "FailedScheduling", "source": {"component": source}}
    cluster.put(thing("v1", "Event", "e", metadata={"namespace": PLACEHOLDERS}, message="no type fits", **fields))
    assert ("FailedScheduling: no type fits" in message(cluster.settle()["web"])) == is_shown


def check_the_promises(seed):
    chance = random.Random(seed)
    unit, replicas = random_unit(chance), chance.randint(1, 8)
    nodes = [node(f"n{n}", chance.choice("124"), **chance.choice(ZONES)) for n in range(chance.randint(1, 5))]
    config = chance.choice([None, {"network": {"model": "flannel", "flannelMaxPodsPerNode": 4}}])
    cluster = World(chance, *nodes, pools=[zone | {"cpu": "2"} for zone in ZONES], config=config)
    cluster.put(pod("db", shape(labels={"app": "db"}), "n0"))
    for upset in range(3):
        for number in range(chance.randint(0, 3)):
            at = chance.choice(cluster.all("Node"))["metadata"]["name"]
            cluster.put(pod(f"p{upset}{number}", shape(labels={"app": chance.choice(["web", "web", "other"])}), at))
        if upset == 1:
            chance.choice(cluster.all("Node"))["spec"] = {"unschedulable": True}
        replicas = chance.choice([replicas, chance.randint(1, 8)])
        cluster.hold(unit, replicas)
        status = cluster.settle()["web"]
        assert cluster.real_pods_that_bind(unit, status["readyReplicas"]) == status["readyReplicas"]
        # Pods that must stay in one zone and also spread over zones are beyond any node's help.
        torn = "podAffinity" in unit["spec"]["affinity"] and '"zone"' in json.dumps(
            unit["spec"]["topologySpreadConstraints"]
        )
        assert torn or status["readyReplicas"] == replicas, message(status)
        assert len(cluster.bought) <= 3 * 8


@pytest.mark.parametrize("seed", [*range(20), 208, 314])
def test_a_buffer_settles_fills_and_is_sound_after_each_upset(seed):
    check_the_promises(seed)


def test_a_count_that_a_repair_keeps_without_its_placeholders_is_sound():
    kept = 0
    for seed in range(40):
        chance = random.Random(seed)
        unit, names = random_unit(chance), [f"n{n}" for n in range(chance.randint(2, 6))]
        cluster = World(chance, *(node(name, chance.choice("124"), **chance.choice(ZONES)) for name in names))
        cluster.put(pod("db", shape(labels={"app": "db"}), "n0"))
        cluster.hold(unit, chance.randint(1, 4))
        cluster.settle()
        planner = planner_of(*cluster.objects.values())
        statuses_of(planner)
        for name, at in cluster.where().items():
            if at and chance.random() < 0.5:
                del cluster.objects["Pod", name]
                planner.snapshot.put(POD, (PLACEHOLDERS, name), None)
                cluster.put(late := pod(f"for-{name}", shape("1", labels={"app": chance.choice(["web", "other"])}), at))
                apply(planner, late)
        list(planner.repair())
        ready = statuses_of(planner)["web"]["readyReplicas"]
        assert cluster.real_pods_that_bind(unit, ready) == ready, seed
        kept += ready > sum(map(bool, cluster.where().values()))
    assert kept >= 5


def test_two_buffers_that_wait_for_one_node_do_not_chase_each_other_off_it():
    on_hosts = spread(HOSTNAME)
    older = shape("700m", topologySpreadConstraints=[on_hosts], affinity=apart(term(app="db")))
    younger = shape("700m", topologySpreadConstraints=[spread(skew=2), on_hosts], affinity=apart())
    nodes = [node(name, "2", labels={"zone": name}) for name in "xy"]
    pods = [pod("db", shape(labels={"app": "db"}), "x"), *(pod(f"p{n}", shape(), at) for n, at in enumerate("xyy"))]
    for seed in range(2):
        cluster = World(random.Random(seed), *nodes, *pods, pools=[zone | {"cpu": "2"} for zone in ZONES])
        cluster.hold(older, 6)
        cluster.hold(younger, 3, "younger")
        assert ready(cluster) == 6


def test_no_node_is_bought_for_a_dead_end_that_none_would_cure():
    places = [{"labels": {"zone": zone, "rack": rack}} for zone, rack in ("x1", "y2", "z1")]
    cluster = world(*(node(f"n{n}", "8", **place) for n, place in enumerate(places)), pools=places)
    cluster.hold(shape("1", topologySpreadConstraints=[spread(), spread("rack")]), 8)
    assert 0 < ready(cluster) < 8
    assert cluster.bought == []
