"""scalableRef to kinds that the operator has never heard of."""

import json
import time

from tests.integration.cluster import eventually
from tests.objects import buffer, buffered, container, message, node, pod, shape, template, thing

GROUP = "example.com"


def install(cluster, kind):
    scale = {
        "specReplicasPath": ".spec.size",
        "statusReplicasPath": ".status.size",
        "labelSelectorPath": ".status.pods",
    }
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v2", "served": True, "storage": True, "schema": schema, "subresources": {"scale": scale}}
    plural = kind.lower() + "s"
    spec = {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
    cluster.create(crd := thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.{GROUP}", spec=spec))
    eventually(lambda: cluster.call("GET", f"/apis/{GROUP}/v2/{plural}"))
    return crd


def grant(cluster, *resources):
    labels = {"labels": {"capacitybuffer.operator/aggregate-to-operator": "true"}}
    rules = [{"apiGroups": [GROUP], "resources": resources, "verbs": ["get", "list", "watch"]}]
    name = resources[0].replace("/", "-")
    cluster.create(thing("rbac.authorization.k8s.io/v1", "ClusterRole", name, metadata=labels, rules=rules))


def test_a_kind_installed_later_is_found_forbidden_granted_and_followed(cluster):
    cluster.operator(durations={"REFUSAL_GRACE": 1})
    cluster.create(buffer("fleet", kind="Fleet", group=GROUP, percentage=50), *buffered("other", shape(), 1))
    cluster.expect("fleet", ReadyForProvisioning="ScalableRefUnsupported")
    crd = install(cluster, "Fleet")
    cluster.create(fleet := thing(f"{GROUP}/v2", "Fleet", "fleet", spec={"size": 0, "template": shape("1")}))
    denied = cluster.expect("fleet", ReadyForProvisioning="Forbidden", seconds=30)
    assert "get, list and watch on fleets in API group example.com" in message(denied)
    cluster.expect("other", replicas=1)
    grant(cluster, "fleets")
    eventually(lambda: "grant it get on fleets/scale" in message(cluster.status("fleet")))
    grant(cluster, "fleets/scale")
    cluster.expect("fleet", replicas=1)
    cluster.patch(fleet, {"spec": {"size": 9}})
    cluster.expect("fleet", replicas=5)
    assert "50% of 9" in cluster.command("explain", "-n", cluster.namespace).stdout
    cluster.delete(crd)
    cluster.expect("fleet", ReadyForProvisioning="ScalableRefUnsupported", seconds=30)


def test_a_kind_without_a_template_borrows_its_newest_pod_and_no_strangers(cluster):
    install(cluster, "Herd")
    grant(cluster, "herds", "herds/scale")
    herd = thing(f"{GROUP}/v2", "Herd", "herd", spec={"size": 2}, status={"pods": ""})
    cluster.create(node("a"), herd, pod("stranger", shape("3", labels={"app": "other"})))
    cluster.create(buffer("herd", kind="Herd", group=GROUP, limits={"cpu": 4}))
    first = cluster.operator()
    eventually(lambda: "no selector" in message(cluster.status("herd")))
    cluster.patch(herd, {"status": {"pods": "app in (web,api),!canary"}})
    eventually(lambda: "no Pod matches" in message(cluster.status("herd")))
    claim = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-old"}}]
    cluster.create(old := pod("old", shape("1", volumes=claim), "a"))
    cluster.expect("herd", replicas=4)
    lent = json.dumps(cluster.get(template("capacitybuffer-herd-pod-template", {}))["template"])
    assert "nodeName" not in lent and "data-old" not in lent
    time.sleep(1.1)
    cluster.create(new := pod("new", shape("2")))
    cluster.expect("herd", replicas=2)
    first.process.kill()
    cluster.delete(old, new)
    cluster.patch(buffer("herd"), {"spec": {"limits": {"cpu": 6}}})
    cluster.operator()
    cluster.expect("herd", replicas=3)


def test_a_container_that_only_the_pods_have_counts_and_outlasts_them(cluster):
    install(cluster, "Function")
    grant(cluster, "functions", "functions/scale")
    spec = {"size": 1, "template": shape("1")}
    cluster.create(node("a", "8"), thing(f"{GROUP}/v2", "Function", "web", spec=spec, status={"pods": "app=web"}))
    cluster.create(buffer("web", kind="Function", group=GROUP, replicas=9))
    cluster.operator()
    cluster.expect("web", readyReplicas=8, seconds=30)
    cluster.create(only := pod("p", shape(containers=[container(cpu="1"), container("proxy", cpu="1")]), "a"))
    cluster.expect("web", readyReplicas=3)
    cluster.delete(only)
    cluster.expect("web", readyReplicas=4)
