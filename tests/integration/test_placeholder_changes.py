"""What a change does to placeholders that exist: an edit to the buffer, to their Deployment, or of the release."""

import json
import time
from pathlib import Path

import pytest
import yaml

from capacitybuffer.model.names import BUFFER_ANNOTATION, BUFFER_LABEL, buffer_id
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.objects import HOLD, buffer, buffered, message, node, shape, thing, workload

FORMAT_1 = Path(__file__).with_name("format-1-placeholders.yaml")


def uids(cluster, name="web"):
    return {pod["metadata"]["uid"] for pod in cluster.placeholders(name)}


def only_deployment(cluster):
    (deployment,) = eventually(lambda: len(cluster.holders()) == 1 and cluster.holders())
    return deployment | {"apiVersion": "apps/v1", "kind": "Deployment"}


def fewest_bound_until_replaced(cluster, old, size):
    fewest, deadline = size, time.monotonic() + 40
    while True:
        bound = {pod["metadata"]["uid"] for pod in cluster.placeholders("web") if pod["spec"].get("nodeName")}
        fewest = min(fewest, len(bound))
        assert len(bound) <= size and time.monotonic() < deadline
        if len(bound - old) == size:
            return fewest


def install_format_1(cluster):
    text = FORMAT_1.read_text().replace("BUFFER_ID", buffer_id((cluster.namespace, "web")))
    cluster.create(yaml.safe_load(text.replace("TENANT", cluster.namespace)))
    eventually(lambda: len(cluster.bound(PLACEHOLDERS)) == 10)


def test_placeholders_of_format_1_are_taken_over_and_only_the_useless_move(cluster):
    own, _ = made = buffered("web", shape("1"), 10, **HOLD)
    cluster.create(node("a", "5"), node("b", "5"), *made)
    install_format_1(cluster)
    old = uids(cluster)
    cluster.operator()
    cluster.expect("web", readyReplicas=10)
    cluster.patch(own, {"template": {"metadata": {"labels": {"version": "2"}}}})
    cluster.expect("web", podTemplateGeneration=2, readyReplicas=10)
    time.sleep(1)
    assert uids(cluster) == old
    # The only write marks the Deployment as this install's.
    (patch,) = (e["requestObject"] for e in cluster.writes() if e["objectRef"].get("namespace") == PLACEHOLDERS)
    assert [each["path"].rpartition("/")[0] for each in patch if each["op"] != "test"] == ["/metadata/annotations"]

    on_b = {pod["metadata"]["uid"] for pod in cluster.placeholders("web") if pod["spec"]["nodeName"] == "b"}
    cluster.kubectl("cordon", "a")
    cluster.expect("web", readyReplicas=5)
    cluster.create(node("c", "5"))
    cluster.expect("web", readyReplicas=10)
    assert uids(cluster) & old == on_b


def test_a_new_image_replaces_them_a_few_at_a_time_even_on_a_full_node(cluster):
    cluster.create(node("a", "10"), *buffered("web", shape("1"), 10, **HOLD))
    install_format_1(cluster)
    old = uids(cluster)
    cluster.operator(config={"placeholders": {"image": "mirror/pause"}}, wait=False)
    assert fewest_bound_until_replaced(cluster, old, 10) == 9
    cluster.expect("web", readyReplicas=10)
    assert "mirror/pause" in json.dumps(only_deployment(cluster))


def test_edits_to_the_deployment_are_repaired(cluster):
    cluster.create(node("a"), *buffered("web", shape("1"), 3, **HOLD))
    operator = cluster.operator()
    cluster.expect("web", readyReplicas=3)
    deployment = only_deployment(cluster)
    wanted = deployment["spec"], deployment["metadata"]["annotations"][BUFFER_ANNOTATION]
    for edit in (
        {"spec": {"paused": True}},
        {"spec": {"template": {"spec": {"schedulingGates": [{"name": "example.com/gate"}]}}}},
        {"spec": {"template": {"spec": {"containers": [{"name": "pause", "image": "other"}]}}}},
        {"metadata": {"annotations": None}},
    ):
        cluster.patch(deployment, edit)

        def repaired():
            now = cluster.get(deployment)
            return (now["spec"], now["metadata"].get("annotations", {}).get(BUFFER_ANNOTATION)) == wanted

        eventually(repaired)
        eventually(lambda: len(cluster.bound(PLACEHOLDERS)) == len(cluster.pods(PLACEHOLDERS)) == 3)
        cluster.expect("web", readyReplicas=3)

    operator.process.kill()
    cluster.patch(deployment, {"metadata": {"annotations": None, "labels": {BUFFER_LABEL: None}}})
    cluster.delete(buffer("web"))
    cluster.operator()
    eventually(lambda: not cluster.holders())


@pytest.mark.parametrize("advertised", [{}, {"vke.volcengine.com/eni-ip": "12"}])
def test_the_surplus_over_a_nodes_density_waits_and_the_autoscalers_word_shows(cluster, advertised):
    small = {"type": "ecs.g3i.large", "more": advertised}
    cluster.create(node("a", **small), *buffered("web", shape("10m"), 20, **HOLD))
    cluster.operator(config={"network": {"model": "vpc-cni"}})
    cluster.expect("web", readyReplicas=12)
    eventually(lambda: len(cluster.placeholders("web")) == 20)
    waiting = [pod for pod in cluster.placeholders("web") if not pod["spec"].get("nodeName")]
    assert len(waiting) == 8 and "nodeAffinity" not in json.dumps([pod["spec"] for pod in waiting])

    about = {"kind": "Pod", "namespace": PLACEHOLDERS, "name": waiting[0]["metadata"]["name"]}
    said = {"reason": "NotTriggerScaleUp", "message": "pod didn't trigger scale-up: 1 max node group size reached"}
    cluster.create(thing("v1", "Event", f"e-{time.time_ns()}", involvedObject=about, **said), namespace=PLACEHOLDERS)
    eventually(
        lambda: (
            f"NotTriggerScaleUp: {said['message']}. The buffer has been short since" in message(cluster.status("web"))
        )
    )
    shown = " ".join(cluster.command("explain", "web", "-n", cluster.namespace).stdout.split())
    assert said["message"] in shown and "Short for " in shown

    cluster.create(node("b", **small))
    assert "autoscaler" not in message(cluster.expect("web", readyReplicas=20))


def test_moving_from_a_pause_pod_chart_leaves_no_gap(cluster):
    def priority_class(name, value, **fields):
        return thing("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)

    def held():
        return {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in cluster.placeholders("web")}

    classes = priority_class("overprovisioning", -1), priority_class("default", 0, globalDefault=True)
    theirs = workload("pause", shape("1", labels={"app": "pause"}, priorityClassName="overprovisioning"), 3)
    cluster.create(node("a", "3"), *classes, theirs)
    eventually(lambda: len(cluster.bound()) == 3)
    cluster.create(workload("web", shape("1"), 0), buffer("web", kind="Deployment", replicas=3, **HOLD))
    cluster.operator()
    eventually(lambda: len(held()) == 3)
    cluster.expect("web", readyReplicas=0, Ready="WaitingForCapacity")

    # The pool grows by two places, and the third is handed over.
    cluster.create(node("b", "2"))
    cluster.expect("web", readyReplicas=2)
    assert len(cluster.bound()) == 3
    cluster.patch(theirs, {"spec": {"replicas": 2}})
    eventually(lambda: cluster.run_kubelets() or cluster.status("web")["readyReplicas"] == 3)
    before, generation = held(), cluster.status("web")["podTemplateGeneration"]

    cluster.delete(theirs, *classes)
    # Its Pods are now admitted with no class.
    eventually(lambda: cluster.status("web")["podTemplateGeneration"] > generation)
    cluster.expect("web", readyReplicas=3)
    assert held() == before
