"""Holding room, with the real scheduler and controller manager."""

import json
import time

import pytest

from capacitybuffer.sandbox.nodes import virtual_node
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.objects import (
    ENFORCE,
    HOLD,
    apart,
    buffer,
    buffered,
    message,
    node,
    pod,
    quota,
    reason,
    runtime_class,
    shape,
    spread,
    template,
    term,
    thing,
    together,
    workload,
)


def nodes_of(pods):
    return sorted(pod["spec"].get("nodeName", "") for pod in pods)


def unschedulable(pods):
    return [pod for pod in pods if reason(pod["status"], "PodScheduled") == "Unschedulable"]


def test_the_whole_cycle(cluster):
    cluster.create(node("a"), *buffered("web", shape("1"), 4))
    cluster.operator(config={"activeCapacity": "placeholder-pods"})
    cluster.expect("web", readyReplicas=4, Ready="CapacityAvailable")
    assert nodes_of(cluster.placeholders("web")) == ["a"] * 4
    cluster.create(pod("real", shape("2")))
    eventually(lambda: nodes_of(cluster.pods()) == ["a"])
    cluster.expect("web", replicas=4, readyReplicas=2, Ready="WaitingForCapacity")
    eventually(lambda: len(unschedulable(cluster.placeholders("web"))) == 2)
    cluster.create(node("b"))
    cluster.expect("web", readyReplicas=4)
    cluster.patch(node("b"), {"status": node("b", ready=False)["status"]}, "/status")
    cluster.expect("web", readyReplicas=2)


def test_a_fall_is_written_before_the_placeholders_move(cluster):
    cluster.create(node("a", "1"), node("b", "1"), *buffered("web", shape("1"), 2, **HOLD))
    cluster.operator()
    cluster.expect("web", readyReplicas=2)
    cluster.forget_writes()
    cluster.kubectl("cordon", "a")
    eventually(lambda: nodes_of(cluster.placeholders("web")) == ["", "b"])
    first, *_ = (each for each in cluster.writes() if each["objectRef"]["resource"] != "events")
    assert first["requestObject"]["status"]["readyReplicas"] == 1


def test_the_tenant_sees_nothing_of_them_and_a_node_drains(cluster):
    private = shape("500m", annotations={"private": "note"}, serviceAccountName="default")
    private["spec"]["containers"][0] |= {"image": "private/image", "command": ["private"], "env": [{"name": "private"}]}
    private["spec"]["volumes"] = [{"name": "private", "secret": {"secretName": "private"}}]
    limit = quota({"requests.cpu": "10", "pods": "10"})
    budget = thing("policy/v1", "PodDisruptionBudget", "web", spec={"minAvailable": 1, "selector": {}})
    service = thing("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    cluster.create(node("a"), node("b"), limit, budget, service, workload("web", private, 2))

    def tenant_view():
        cluster.run_kubelets()
        slices = json.loads(cluster.kubectl("get", "endpointslices", "-o=json"))["items"]
        counts = cluster.get(budget)["status"]
        endpoints = sum(len(each["endpoints"] or ()) for each in slices)
        return cluster.get(limit)["status"].get("used"), counts["currentHealthy"], counts["expectedPods"], endpoints

    before = {"pods": "2", "requests.cpu": "1"}, 2, 2, 2
    eventually(lambda: tenant_view() == before)
    cluster.create(buffer("web", kind="Deployment", replicas=4, **HOLD))
    cluster.operator()
    cluster.expect("web", readyReplicas=4)
    cluster.run_kubelets()
    time.sleep(1)
    assert tenant_view() == before
    held = cluster.placeholders("web")
    assert "private" not in json.dumps(held)
    spec = held[0]["spec"]
    assert (spec["priority"], spec["preemptionPolicy"], spec["terminationGracePeriodSeconds"]) == (-10, "Never", 0)
    cluster.kubectl("drain", "a", "--pod-selector=capacitybuffer.operator/buffer", "--timeout=30s")
    eventually(lambda: nodes_of(cluster.placeholders("web")) == ["b"] * 4)


GPU = {"nvidia.com/gpu": "1"}
UNITS = {
    "one per node": (shape("100m", affinity=apart()), 4, ["a", "b", "c", "d"]),
    "one per zone": (shape("100m", affinity=apart(term("zone"))), 2, None),
    "zone spread": (shape("2", topologySpreadConstraints=[spread()]), 5, None),
    "host port": (shape("100m", port={"hostPort": 8080}), 4, ["a", "b", "c", "d"]),
    "gpu": (shape(limits=GPU), 2, ["a", "a"]),
    "runtime class": (shape("1500m", runtimeClassName="kata"), 2, ["d", "d"]),
    "self-affinity": (shape("2", affinity=together(term())), 2, None),
}


@pytest.mark.parametrize("unit", UNITS)
def test_a_unit_holds_the_right_room_and_never_blocks_its_workload(cluster, unit):
    pod_shape, fits, where = UNITS[unit]
    cluster.create(node("a", labels={"zone": "x"}, more={"nvidia.com/gpu": "2"}), node("b", labels={"zone": "x"}))
    cluster.create(node("c", labels={"zone": "x"}), node("d", labels={"zone": "y", "runtime": "kata"}))
    cluster.create(runtime_class("kata", "500m", scheduling={"nodeSelector": {"runtime": "kata"}}))
    cluster.create(app := workload("web", pod_shape), buffer("web", kind="Deployment", replicas=6, **HOLD))
    cluster.operator()
    eventually(lambda: len(unschedulable(cluster.placeholders("web"))) == 6 - fits)
    cluster.expect("web", readyReplicas=fits, Ready="WaitingForCapacity")
    assert where in (None, list(filter(None, nodes_of(cluster.placeholders("web")))))
    cluster.patch(app, {"spec": {"replicas": fits}})
    eventually(lambda: len(cluster.bound()) == fits, 40)
    if unit != "zone spread":
        cluster.expect("web", readyReplicas=0)
        cluster.patch(app, {"spec": {"replicas": 0}})
        eventually(lambda: cluster.run_kubelets() or not cluster.pods())
        cluster.expect("web", readyReplicas=fits)


def test_placeholders_leave_the_places_that_other_pods_close_to_the_unit(cluster):
    unit = shape("1", affinity=apart(term("zone", app="db")), port={"hostPort": 80})
    cluster.create(*(node(name, labels={"zone": zone}) for name, zone in ("ax", "bx", "cy", "dy")))
    cluster.create(*buffered("web", unit, 4, **HOLD))
    cluster.operator()
    cluster.expect("web", readyReplicas=4)
    cluster.create(db := pod("db", shape(labels={"app": "db"}, nodeSelector={"zone": "x"})))
    cluster.create(pod("stranger", shape(labels={"app": "other"}, port={"hostPort": 80}), "c"))
    eventually(lambda: len(cluster.bound()) == 2)
    eventually(lambda: nodes_of(cluster.placeholders("web")) == ["", "", "", "d"])
    cluster.expect("web", readyReplicas=1)
    cluster.delete(db)
    cluster.expect("web", readyReplicas=3)


def test_placeholders_stay_off_virtual_nodes_and_within_density(cluster):
    cluster.create(node("a", type="ecs.g3i.large", pods="14"), virtual_node())
    cluster.create(*buffered("web", shape("10m", tolerations=[{"operator": "Exists"}]), 15, **HOLD))
    cluster.operator(config={"network": {"model": "vpc-cni"}})
    eventually(lambda: nodes_of(cluster.placeholders("web")) == [""] * 3 + ["a"] * 12)
    cluster.expect("web", readyReplicas=12, FitsPodDensity="NotEnoughPodSlots")


def test_a_new_shape_rolls_without_doubling_and_edits_are_undone(cluster):
    own, _ = made = buffered("web", shape("1"), 3, **HOLD)
    cluster.create(node("a", "16"), *made)
    cluster.operator()
    cluster.expect("web", readyReplicas=3)
    cluster.patch(own, {"template": shape("2")})
    deadline = time.monotonic() + 20
    while True:
        sizes = [p["spec"]["containers"][0]["resources"]["requests"]["cpu"] for p in cluster.placeholders("web")]
        assert len(sizes) <= 3 and time.monotonic() < deadline
        if sizes == ["2"] * 3:
            break
    cluster.expect("web", readyReplicas=3)
    eventually(lambda: len(cluster.holders()) == 1)
    holder = cluster.holders()[0] | {"apiVersion": "apps/v1", "kind": "Deployment"}
    cluster.patch(holder, {"spec": {"replicas": 9}})
    eventually(lambda: cluster.get(holder)["spec"]["replicas"] == 3)
    cluster.delete(holder)
    eventually(lambda: cluster.get(holder)["metadata"]["uid"] != holder["metadata"]["uid"])


def test_placeholders_go_with_their_buffer_even_while_the_operator_is_down(cluster):
    longest, other, doomed = "a" * 252, cluster.new_namespace(), cluster.new_namespace()
    names = "stays", "live", "deleted", "broken", "switched", longest + "a", longest + "b"
    cluster.create(node("a"), template("broken", shape("10m")), workload("app", shape("10m")))
    for name in names:
        reference = {} if name == "broken" else {"of": "app", "kind": "Deployment"}
        cluster.create(buffer(name, replicas=1, **reference, **HOLD))
    for namespace in (other, doomed):
        cluster.create(*buffered("stays", shape("10m"), 2, **HOLD), namespace=namespace)
    first = cluster.operator()
    for name in names:
        cluster.expect(name, readyReplicas=1)
    cluster.expect("stays", other, readyReplicas=2)
    assert len({cluster.status(name)["podTemplateRef"]["name"] for name in names}) == len(names)
    cluster.delete(buffer("live"))
    eventually(lambda: len(cluster.holders()) == 8)
    kept = [pod["metadata"]["uid"] for pod in cluster.placeholders("stays")]
    first.process.kill()
    cluster.delete(buffer("deleted"), template("broken", {}), thing("v1", "Namespace", doomed))
    cluster.patch(buffer("switched"), {"spec": {"provisioningStrategy": "buffer.x-k8s.io/active-capacity"}})
    eventually(lambda: not cluster.placeholders("stays", doomed), 60)
    cluster.operator()
    eventually(lambda: (len(cluster.holders()), len(cluster.pods(PLACEHOLDERS))) == (4, 5))
    assert [pod["metadata"]["uid"] for pod in cluster.placeholders("stays")] == kept


def test_a_workload_that_cannot_preempt_is_warned_and_vci_gets_no_placeholders(cluster):
    cluster.create(node("a"), thing("scheduling.k8s.io/v1", "PriorityClass", "low", value=-10))
    cluster.create(thing("scheduling.k8s.io/v1", "PriorityClass", "polite", value=9, preemptionPolicy="Never"))
    cluster.create(*buffered("vci", shape("1", annotations=ENFORCE), 1, **HOLD))
    for name in ("low", "polite"):
        cluster.create(*buffered(name, shape("1", priorityClassName=name), 1, **HOLD))
    cluster.operator()
    assert "priority, -10, is not above" in message(cluster.expect("low", readyReplicas=1))
    assert "preemptionPolicy Never" in message(cluster.expect("polite", readyReplicas=1))
    cluster.expect("vci", replicas=1)
    assert len(cluster.holders()) == 2


@pytest.mark.parametrize("setting", ["namespace", "priorityClass"])
def test_placeholders_that_cannot_be_created_say_why(cluster, setting):
    cluster.create(node("a"), *buffered("web", shape("1"), 1, **HOLD))
    cluster.operator(config={"placeholders": {setting: "absent"}})
    eventually(lambda: "Placeholders cannot be created" in message(cluster.status("web")))
    assert "absent" in message(cluster.expect("web", replicas=1, readyReplicas=0))
