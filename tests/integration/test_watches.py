"""What the watches cost the API server, and how they recover."""

import time
from collections import Counter

from aiohttp import web
from yarl import URL

from capacitybuffer.model.kinds import DEPLOYMENT
from capacitybuffer.model.names import BUFFER_LABEL
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.objects import HOLD, buffer, buffered, crd, node, shape, workload


def watches(proxy, path=""):
    urls = (URL(each) for *_, each in proxy.requests)
    return [url for url in urls if "watch" in url.query and url.path.endswith(path)]


def test_only_pods_and_nodes_are_renewed_often_and_a_closed_watch_is_no_fault(cluster, proxy):
    cluster.create(node("a"), app := workload("app", shape("1"), 0), buffer("app", kind="Deployment", replicas=9))
    # With a spare connection open, a renewal could be on its way through it as that is cut too, which is a fault.
    durations = {"ROOM_WATCH_DURATION": 1, "KEEP_ALIVE": 0.05}
    operator = cluster.operator(kubeconfig=proxy.kubeconfig(), durations=durations)
    cluster.expect("app", readyReplicas=4)
    eventually(lambda: len(watches(proxy, "/v1/pods")) > 2 and len(watches(proxy, "/nodes")) > 2)
    slow = [url for url in watches(proxy) if url.path not in ("/api/v1/pods", "/api/v1/nodes")]
    assert set(Counter(slow).values()) == {1}
    assert all(80 < int(url.query["timeoutSeconds"]) < 90 for url in slow)

    # As a load balancer does to connections that have been idle.
    proxy.cut_connections()
    cluster.patch(app, {"spec": {"template": shape("2")}})
    cluster.expect("app", readyReplicas=2, seconds=10)
    assert not [
        line
        for line in operator.log.splitlines()
        if "Cannot watch" in line and " pods" not in line and " nodes" not in line
    ]


def test_kopf_is_spared_the_deployments_of_placeholders_and_no_others(cluster, proxy):
    labelled = workload("labelled", shape("1"), 0)
    labelled["metadata"]["labels"] = {BUFFER_LABEL: "labelled", "app.kubernetes.io/managed-by": "Helm"}
    cluster.create(node("a"), labelled, buffer("labelled", kind="Deployment", replicas=1, **HOLD))
    cluster.operator(kubeconfig=proxy.kubeconfig())
    cluster.expect("labelled", readyReplicas=1)
    (selector,) = {url.query["labelSelector"] for url in watches(proxy, "/apps/v1/deployments")}
    assert cluster.holders() and not cluster.plane.api.items(DEPLOYMENT, PLACEHOLDERS, f"labelSelector={selector}")


def test_a_watch_that_dies_alone_is_noticed(cluster, proxy):
    cluster.create(node("a"), *buffered("web", shape("1"), 1))
    cluster.operator(kubeconfig=proxy.kubeconfig(), durations={"WATCH_DURATION": 2})
    cluster.expect("web", replicas=1)
    proxy.silence_watch("capacitybuffers")
    cluster.patch(buffer("web"), {"spec": {"replicas": 2}})
    cluster.expect("web", replicas=2, seconds=15)


def test_watches_that_keep_expiring_cause_one_list_a_second(cluster, proxy):
    cluster.create(*buffered("web", shape("1"), 1))
    cluster.operator(kubeconfig=proxy.kubeconfig())
    expired = '{"type": "ERROR", "object": {"code": 410}}\n'
    proxy.intercept = lambda request: web.Response(text=expired) if "watch" in request.query else None
    proxy.requests.clear()
    started = time.monotonic()
    proxy.cut_connections()
    for path in ("/api/v1/nodes?limit=500", "/api/v1/podtemplates?limit=64"):
        eventually(lambda path=path: sum(each == path for *_, each in proxy.requests) >= 3)
        assert sum(each == path for *_, each in proxy.requests) <= time.monotonic() - started + 1
    proxy.intercept = lambda _: None
    cluster.patch(buffer("web"), {"spec": {"replicas": 2}})
    cluster.expect("web", replicas=2, seconds=15)


def test_events_are_never_watched_from_an_old_version(cluster, proxy):
    """It would make etcd search everything that has been written since."""
    cluster.operator(kubeconfig=proxy.kubeconfig(), durations={"WATCH_DURATION": 2})
    cluster.create(written := node("a"))
    version = int(cluster.get(written)["metadata"]["resourceVersion"])
    for path in ("/v1/events", f"/{PLACEHOLDERS}/events"):
        eventually(lambda path=path: int(watches(proxy, path)[-1].query["resourceVersion"]) >= version)


def test_an_add_on_is_watched_once_it_is_installed_and_again_after_it_was_removed(cluster, proxy):
    definition = crd("autoscaling.k8s.io", "VerticalPodAutoscaler")
    definition["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    operator = cluster.operator(kubeconfig=proxy.kubeconfig(), durations={"ADD_ON_POLL": 0.3, "NEW_DENIAL_GRACE": 2})
    assert not watches(proxy, "/verticalpodautoscalers")
    for _ in range(2):
        eventually(lambda: cluster.create(definition) or True)
        eventually(lambda: watches(proxy, "/verticalpodautoscalers"))
        operator.wait_ready()
        cluster.kubectl("delete", "crd", definition["metadata"]["name"])
        cluster.kubectl("wait", "--for=delete", "crd", definition["metadata"]["name"])
        proxy.cut_connections()
        proxy.requests.clear()
        eventually(lambda: sum(path == "/apis" for *_, path in proxy.requests) > 2)
        proxy.requests.clear()
        operator.wait_ready()
