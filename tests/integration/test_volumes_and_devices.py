"""Counts of volumes and devices against what the real scheduler then binds. The test plays the provisioner."""

import json

from tests.claim_objects import (
    bound,
    claim,
    claim_template,
    csi_node,
    device_class,
    devices,
    mount,
    request,
    stateful_set,
    storage_class,
    with_devices,
)
from tests.integration.cluster import eventually
from tests.objects import buffered, message, node, pod, shape


def listed(cluster, plural):
    return cluster.call("GET", f"/api/v1/namespaces/{cluster.namespace}/{plural}")["items"]


def bound_and_refused(cluster):
    pods = listed(cluster, "pods")
    refused = [each for each in pods if "Unschedulable" in json.dumps(each["status"])]
    return sum("nodeName" in each["spec"] for each in pods), len(refused)


def provision(cluster, done):
    for each in listed(cluster, "persistentvolumeclaims"):
        name = each["metadata"]["name"]
        if "volume.kubernetes.io/selected-node" in each["metadata"].get("annotations", {}) and name not in done:
            done.add(name)
            completed, stored = bound(name, namespace=cluster.namespace)
            cluster.create(stored)
            cluster.patch(completed, {"metadata": completed["metadata"], "spec": {"volumeName": name}})


def test_a_stateful_set_is_as_ready_as_its_nodes_can_attach(cluster):
    operator = cluster.operator()
    nodes = [node(name, labels={"zone": zone}) for name, zone in zip("abcd", "xxyz", strict=True)]
    cluster.create(*nodes, *(csi_node(name, 2) for name in "abcd"))
    cluster.create(*stateful_set("db", 10))
    assert "was not found" in message(cluster.expect("db", readyReplicas=0))
    cluster.create(storage_class(zones="xy"))
    assert "attach capacity" in message(cluster.expect("db", readyReplicas=6))
    assert "6 of 10" in cluster.command("explain", "db", f"--namespace={cluster.namespace}").stdout

    done = set()
    for number in range(7):
        name = f"data-db-{number}"
        cluster.create(claim(name), pod(f"db-{number}", shape("100m", volumes=[mount(name)])))
    eventually(lambda: provision(cluster, done) or bound_and_refused(cluster) == (6, 1), 40)
    cluster.expect("db", readyReplicas=0)
    assert "Traceback" not in operator.log


def test_devices_are_counted_as_the_scheduler_allocates_them(cluster):
    cluster.operator()
    cluster.create(node("a"), node("b"), device_class(), claim_template("two", request(2, model="A")))
    cluster.create(*buffered("ml", with_devices("two"), 5))
    cluster.expect("ml", readyReplicas=0)
    cluster.create(devices("a", "AAAAB"), devices("b", "AAAB"))
    cluster.expect("ml", readyReplicas=3)
    cluster.create(pod("first", with_devices("two")))
    cluster.expect("ml", readyReplicas=2)
    cluster.create(*(pod(f"p{number}", with_devices("two")) for number in range(3)))
    eventually(lambda: bound_and_refused(cluster) == (3, 1))
    cluster.expect("ml", readyReplicas=0)


def test_an_extended_resource_follows_the_class_that_serves_it_and_the_pods_on_shared_cards(cluster):
    def card(percent):
        return shape(limits={"vke.volcengine.com/mgpu-core": percent})

    cards = {"vke.volcengine.com/mgpu-core": "400", "vke.volcengine.com/mgpu-memory": "96000"}
    cluster.create(node("a", more=cards), devices("a", "AAA"), *buffered("shared", card("60"), 6))
    cluster.create(*buffered("ml", shape(limits={"deviceclass.resource.kubernetes.io/gpu": "1"}), 5))
    cluster.operator()
    cluster.expect("ml", readyReplicas=0)
    cluster.expect("shared", readyReplicas=4)
    cluster.create(device_class())
    cluster.expect("ml", readyReplicas=3)
    cluster.create(pod("half", card("50"), "a"))
    cluster.expect("shared", readyReplicas=3)


def test_a_denied_kind_stops_only_the_buffers_that_attach_something(cluster):
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/capacitybuffer-cluster"
    rules = cluster.call("GET", path)["rules"]
    cluster.call("PATCH", path, {"rules": [rule for rule in rules if "csinodes" not in rule["resources"]]})
    try:
        operator = cluster.operator()
        cluster.create(node("a"), storage_class(), *stateful_set("db", 2), *buffered("web", shape("1"), 2))
        cluster.expect("web", readyReplicas=2)
        assert "csinodes.storage.k8s.io" in message(cluster.expect("db", readyReplicas=0))
        assert operator.get("/readyz")[0] == 200
    finally:
        cluster.call("PATCH", path, {"rules": rules})
    cluster.expect("db", readyReplicas=2)
