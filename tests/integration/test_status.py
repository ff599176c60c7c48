"""The main job, with the operator as a process under the shipped ServiceAccount."""

import json
import threading
import time

import pytest

from capacitybuffer.model.kinds import BUFFER
from capacitybuffer.sandbox.api import Refused
from capacitybuffer.sandbox.nodes import virtual_node
from tests.integration.cluster import eventually
from tests.integration.stored_status import PROVISIONING
from tests.objects import (
    ENFORCE,
    HOLD,
    buffer,
    buffered,
    condition,
    message,
    node,
    pod,
    shape,
    template,
    thing,
    workload,
)


def mark_provisioning(cluster, name, **change):
    while True:
        current = cluster.get(buffer(name))
        others = [c for c in current["status"]["conditions"] if c["type"] != "Provisioning"]
        current["status"]["conditions"] = [*others, PROVISIONING | change]
        try:
            return cluster.call("PUT", cluster.path(current) + "/status", current)
        except Refused as refused:
            assert refused.code == 409


def test_an_idle_or_restarted_operator_writes_nothing(cluster, extra_fields_kept):
    cluster.create(node("a"), *buffered("own", shape("1"), 6), workload("app", shape("100m"), 0))
    cluster.create(buffer("app", kind="Deployment", percentage=50), buffer("lost", replicas=1))
    cluster.create(buffer("theirs", "own", replicas=1, provisioningStrategy="buffer.gke.io/standby-capacity"))
    first = cluster.operator()
    status = cluster.expect("own", replicas=6, Ready="WaitingForCapacity")
    assert message(status).startswith(("4 of 6 units fit", "3 of 6 units fit"))
    assert ("readyReplicas" in status) == (extra_fields_kept == "our CRD")
    eventually(lambda: all(cluster.events(name) for name in ("own", "app", "lost", "theirs")))
    assert sum(entry["objectRef"].get("subresource") == "status" for entry in cluster.writes()) == 3
    cluster.forget_writes()
    log = first.log
    cluster.patch(
        node("a"), {"status": {"conditions": [{"type": "Ready", "status": "True", "reason": "Beat"}]}}, "/status"
    )
    time.sleep(2)
    assert first.log == log
    first.process.kill()
    second = cluster.operator()
    eventually(lambda: second.get("/metrics")[1].count("capacitybuffer_desired_units{") == 2)
    time.sleep(1)
    assert cluster.writes() == []


def test_another_writers_condition_survives_a_race(cluster, extra_fields_kept):
    cluster.create(node("a", "1"), *buffered("web", shape("1"), 1), pod("filler", shape("1"), "a"))
    cluster.operator()
    assert "To have an autoscaler add nodes" in message(cluster.expect("web", replicas=1))
    lost = []

    def race():
        for number in range(30):
            mark_provisioning(cluster, "web", message=str(number))
            time.sleep(0.01)
            if message(cluster.status("web"), "Provisioning") != str(number):
                lost.append(number)

    racer = threading.Thread(target=race)
    racer.start()
    for replicas in range(2, 31):
        cluster.patch(buffer("web"), {"spec": {"replicas": replicas}})
        time.sleep(0.01)
    racer.join()
    status = cluster.expect("web", replicas=30)
    assert (lost, message(status, "Provisioning")) == ([], "29")
    assert "To have an autoscaler add nodes" not in message(status)


def test_every_built_in_workload_gives_a_unit_and_a_share(cluster):
    cluster.operator()
    kinds = "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"
    for kind in kinds:
        name = kind.lower()
        pod_shape, more = shape("250m", labels={"app": name}), {}
        if kind == "StatefulSet":
            pod_shape["spec"]["containers"][0] |= {
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
                "volumeDevices": [{"name": "raw", "devicePath": "/dev/raw"}],
            }
            claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
            more["volumeClaimTemplates"] = [{"metadata": {"name": each}, "spec": claim} for each in ("data", "raw")]
        group = "core" if kind == "ReplicationController" else None
        cluster.create(workload(name, pod_shape, 3, kind, **more), buffer(name, kind=kind, group=group, percentage=250))
    for name in map(str.lower, kinds):
        managed = template(f"capacitybuffer-{name}-pod-template", {})
        status = cluster.expect(name, replicas=8, podTemplateRef=managed["metadata"])
        stored = cluster.get(managed)
        assert status["podTemplateGeneration"] == stored["metadata"]["generation"]
        assert stored["metadata"]["ownerReferences"][0]["name"] == name
        assert "kube-api-access" not in json.dumps(stored["template"])
        assert not {"annotations", "finalizers"} & cluster.get(buffer(name))["metadata"].keys()
    assert "has no StorageClass" in message(cluster.status("statefulset"))
    cluster.kubectl("scale", "replicaset", "replicaset", "--replicas=0")
    cluster.expect("replicaset", replicas=1)
    cluster.patch(workload("job", shape(), kind="Job"), {"spec": {"activeDeadlineSeconds": 1}})
    eventually(lambda: "of 0 is 1" in message(cluster.status("job"), "ReadyForProvisioning"))


def test_changes_reach_the_status_with_one_event_for_each_reason(cluster):
    cluster.operator()
    own, _ = made = buffered("web", shape("1"), 3)
    cluster.create(node("a"), *made)
    first = cluster.expect("web", readyReplicas=3, podTemplateRef={"name": "web"}, podTemplateGeneration=1)
    time.sleep(1.1)
    cluster.patch(own, {"template": shape("2")})
    second = cluster.expect("web", replicas=3, readyReplicas=2, podTemplateGeneration=2)
    moved = {
        c["type"]
        for c in second["conditions"]
        if c["lastTransitionTime"] != condition(first, c["type"])["lastTransitionTime"]
    }
    assert moved == {"Ready"}
    cluster.create(pod("tenant", shape("1"), "a"))
    cluster.expect("web", readyReplicas=1)
    cluster.create(pod("harmless", shape("10m"), "a"))
    cluster.patch(pod("tenant", shape()), {"status": {"phase": "Succeeded"}}, "/status")
    cluster.kubectl("cordon", "a")
    cluster.expect("web", readyReplicas=0, Ready="WaitingForCapacity")
    cluster.delete(own)
    cluster.expect("web", replicas=None, podTemplateRef=None, FitsPodDensity=None, Ready="NotReadyForProvisioning")
    eventually(lambda: len(cluster.events("web")) == 3)
    assert [event["type"] for event in cluster.events("web")] == ["Normal", "Warning", "Warning"]
    table = cluster.kubectl("get", "cb").splitlines()
    assert table[0].split() == ["NAME", "UNITS", "READY", "PROVISIONABLE", "REASON", "AGE", "MESSAGE"]
    assert 'PodTemplate "web" was not found' in table[1]

    cluster.create(own)
    cluster.expect("web", Ready="WaitingForCapacity")
    cluster.patch(buffer("web"), {"spec": {"replicas": 7}})
    eventually(lambda: cluster.events("web")[1]["message"].startswith("7 units"))
    assert [event["count"] > 1 for event in cluster.events("web")] == [False, True, False]


def test_bad_input_is_named_and_recovers_while_others_carry_on(cluster):
    cluster.operator()
    needs_account = shape("1", serviceAccountName="later")
    cluster.create(*buffered("good", shape("1"), 2), *buffered("rejected", needs_account, 1), workload("app", shape()))
    bad = {
        "missing": (buffer("missing", replicas=1), "PodTemplateNotFound", '"missing"'),
        "gone": (buffer("gone", kind="Deployment", replicas=1), "ScalableRefNotFound", '"gone"'),
        "slash": (buffer("slash", "../secrets/x", replicas=1), "PodTemplateNotFound", "../secrets/x"),
        "misspelt": (buffer("misspelt", "good", limits={"cpi": "1"}), "InvalidSpec", 'did you mean "cpu"'),
        "absurd": (buffer("absurd", "good", limits={"cpu": "1e999999999"}), "InvalidSpec", "out of range"),
        "huge": (buffer("huge", "good", replicas=2**31 - 1), "TooManyReplicas", "2147483647"),
        "sizeless": (buffer("sizeless", "app", kind="Deployment"), "InvalidSpec", "no size"),
        "daemon": (buffer("daemon", kind="DaemonSet", group="apps", replicas=1), "ScalableRefUnsupported", "no scale"),
        "pod": (buffer("pod", "app", kind="Pod", replicas=1), "ScalableRefUnsupported", "no scale"),
        "shape": (buffer("shape", "good", kind="PodTemplate", replicas=1), "ScalableRefUnsupported", "no scale"),
        "loop": (buffer("loop", kind="CapacityBuffer", group=BUFFER.group, replicas=1), "Forbidden", "/scale"),
        "unbound": (buffer("unbound", "good", limits={"memory": "1Gi"}), "LimitsMatchNoRequest", "requests cpu"),
    }
    cluster.create(*(body for body, *_ in bad.values()))
    for name, (_, why, words) in bad.items():
        assert words in message(cluster.expect(name, ReadyForProvisioning=why, replicas=None), "ReadyForProvisioning")
    assert "later" in message(cluster.expect("rejected", ReadyForProvisioning="PodRejected"))
    cluster.expect("good", replicas=2)
    cluster.create(template("missing", shape()), workload("gone", shape()), thing("v1", "ServiceAccount", "later"))
    for name in ("missing", "gone", "rejected"):
        cluster.expect(name, ReadyForProvisioning="Resolved", replicas=1)


def test_the_crd_refuses_what_can_never_work_and_serves_both_versions(cluster):
    both = buffer("both", replicas=1, scalableRef={"kind": "Deployment", "name": "x"})
    for body in (both, buffer("sizeless"), buffer("negative", replicas=-1), buffer("words", limits={"cpu": "two"})):
        with pytest.raises(Refused, match="Invalid"):
            cluster.create(body)
    cluster.create(
        template("old", shape()), buffer("old", replicas=2) | {"apiVersion": "autoscaling.x-k8s.io/v1alpha1"}
    )
    cluster.operator()
    cluster.expect("old", replicas=2, provisioningStrategy="buffer.x-k8s.io/active-capacity")


def test_what_is_wiped_is_repaired_and_what_is_not_ours_is_left(cluster):
    managed, squatter = (template(f"capacitybuffer-{name}-pod-template", shape("7")) for name in ("app", "other"))
    cluster.create(workload("app", shape("1")), buffer("app", kind="Deployment", replicas=2), squatter)
    cluster.create(buffer("other", "app", kind="Deployment", replicas=1))
    cluster.operator()
    cluster.expect("app", replicas=2)
    cluster.patch(buffer("app"), {"status": None}, "/status")
    cluster.expect("app", replicas=2, podTemplateGeneration=1)
    cluster.patch(managed, {"template": shape("7")})
    cluster.expect("app", podTemplateGeneration=3)
    cluster.delete(managed)
    cluster.expect("app", podTemplateGeneration=1)
    assert cluster.get(managed)["template"]["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1"}
    cluster.expect("other", ReadyForProvisioning="NameTaken")
    assert cluster.get(squatter)["metadata"]["generation"] == 1
    cluster.delete(squatter)
    cluster.expect("other", replicas=1)


def test_a_buffer_handed_to_another_strategy_is_withdrawn(cluster):
    cluster.create(workload("app", shape("1")), buffer("app", kind="Deployment", replicas=2, **HOLD))
    cluster.operator()
    cluster.expect("app", replicas=2)
    mark_provisioning(cluster, "app")
    cluster.patch(buffer("app"), {"spec": {"provisioningStrategy": "buffer.gke.io/standby-capacity"}})
    crds_default = {"selector": "capacitybuffer.operator/buffer=none"}
    eventually(lambda: cluster.status("app") == {"conditions": [PROVISIONING], **crds_default})
    eventually(lambda: [e["reason"] for e in cluster.events("app")].count("UnsupportedStrategy") == 1)
    assert (cluster.kubectl("get", "podtemplates"), cluster.holders()) == ("", [])


def test_a_buffer_that_is_replaced_at_once_is_not_lost(cluster):
    cluster.create(template("web", shape("1")), buffer("web", replicas=0))
    cluster.operator()
    for replicas in range(1, 20):
        cluster.delete(buffer("web"))
        cluster.create(buffer("web", replicas=replicas))
    cluster.expect("web", replicas=19)


def test_density_and_vci_come_from_the_live_cluster(cluster):
    gpu_type = {"name": "vci.test.8c", "family": "vci.test", "cpu": 8, "memory": "32Gi", "gpus": 2}
    cluster.operator(config={"vciInstanceTypes": [gpu_type], "network": {"flannelMaxPodsPerNode": 16}})
    family = {"vci.vke.volcengine.com/preferred-instance-family": "vci.test"}
    cluster.create(node("a", type="ecs.g3i.large"), virtual_node(), *buffered("tiny", shape("1m"), 50))
    cluster.create(*buffered("gpu", shape(limits={"nvidia.com/gpu": 1}, annotations=ENFORCE | family), 3))
    cluster.expect("gpu", vciInstanceType="vci.test.8c", readyReplicas=3, Ready="OnDemandVCI", FitsPodDensity=None)
    cluster.expect("tiny", readyReplicas=50)
    cluster.create(thing("v1", "Namespace", "kube-flannel"))
    for namespace, name, ready in (("kube-flannel", "kube-flannel-ds", 16), ("kube-system", "cello", 12)):
        agent = workload(name, shape(nodeSelector={"on": "none"}), kind="DaemonSet")
        cluster.create(agent, namespace=namespace)
        cluster.expect("tiny", replicas=50, readyReplicas=ready, FitsPodDensity="NotEnoughPodSlots")
    cluster.delete(agent, namespace="kube-system")


def test_kubectl_scale_works_and_the_scale_has_a_selector(cluster):
    cluster.create(workload("app", shape("1"), 10), buffer("app", kind="Deployment", percentage=20))
    cluster.operator()
    cluster.expect("app", replicas=2)
    cluster.kubectl("scale", "cb/app", "--replicas=5")
    cluster.expect("app", replicas=5)
    scale = cluster.call("GET", BUFFER.path(cluster.namespace, "app") + "/scale")
    assert (scale["spec"]["replicas"], scale["status"]["replicas"]) == (5, 5)
    assert cluster.kubectl("get", "pods", f"--selector={scale['status']['selector']}") == ""
    cluster.kubectl("scale", "cb/app", "--replicas=0")
    assert "percentage keeps" in message(cluster.expect("app", replicas=2), "ReadyForProvisioning")


def test_the_operator_wakes_when_active_hours_begin_and_end(cluster):
    cluster.create(node("a"), template("web", shape("1")))
    for name, hours in (
        ("opens", "09:00-09:10 utc"),
        ("closes", "08:50-09:00 UTC"),
        ("bad", "Mon 8-9"),
    ):
        cluster.create(
            buffer(name, "web", replicas=2, metadata={"annotations": {"capacitybuffer.operator/active-hours": hours}})
        )
    cluster.operator(starts_at="2030-01-07T08:59:55Z")
    cluster.expect("opens", replicas=0, Ready="OutsideActiveHours")
    cluster.expect("closes", replicas=2)
    cluster.expect("bad", ReadyForProvisioning="InvalidSpec")
    cluster.patch(buffer("bad"), {"metadata": {"annotations": None}})
    cluster.expect("bad", replicas=2)
    cluster.expect("opens", replicas=2, readyReplicas=2)
    cluster.expect("closes", replicas=0)
