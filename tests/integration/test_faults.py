"""Faults between the operator and the real API server.

The waits of 15 s are the promise: statuses are right again that soon after a fault ends.
"""

import json
import shutil
import signal
import sys
import time

import pytest
from aiohttp import web

from capacitybuffer import timing
from capacitybuffer.sandbox.control_plane import shipped
from capacitybuffer.sandbox.simulation import play_kubelet
from tests.integration.cluster import SHIPPED_WAITS, eventually
from tests.integration.proxy import failure
from tests.objects import (
    HOLD,
    buffer,
    buffered,
    limit_range,
    message,
    node,
    pod,
    quota,
    reason,
    shape,
    template,
    thing,
    workload,
)

APP = workload("app", shape("1", nodeSelector={"pool": "none"}), 2)


@pytest.fixture
def steady(cluster):
    """Buffers whose answers no fault may disturb, and `app`, which the test changes."""
    cluster.create(node("a"), pod("tenant", shape("1"), "a"), APP, buffer("app", kind="Deployment", percentage=100))
    cluster.create(workload("held", shape("1")), buffer("held", kind="Deployment", replicas=2, **HOLD))
    cluster.create(*buffered("short", shape("1"), 5), quota({"pods": "50"}))

    def is_quiet():
        cluster.forget_writes()
        time.sleep(1)
        return not cluster.writes()

    def start(*arguments, durations=None, **options):
        operator = cluster.operator(*arguments, durations=SHIPPED_WAITS | (durations or {}), **options)
        cluster.expect("held", readyReplicas=2)
        cluster.expect("short", readyReplicas=1)
        cluster.expect("app", replicas=2)
        eventually(is_quiet)
        return operator

    yield start
    # Not a single write to these means that they were never wrong and no placeholder went, even briefly.
    assert [
        e["requestURI"]
        for e in cluster.writes()
        if {"held", "short"} & set(e["objectRef"]["name"].replace(".", "-").split("-"))
    ] == []
    written = [e["requestObject"]["status"] for e in cluster.writes() if e["objectRef"].get("subresource") == "status"]
    assert all(reason(status, "ReadyForProvisioning") in ("Resolved", None) for status in written)
    assert cluster.operators[-1].process.popen.poll() is None


def scale(cluster, replicas):
    cluster.patch(APP, {"spec": {"replicas": replicas}})


def restart_api_server(plane, down_for=0):
    # Started afresh too, or their back-off would slow the tests that follow.
    for process in (plane.api_server, *plane.controllers):
        plane.stop(process)
    time.sleep(down_for)
    plane.start_api_server()
    plane.controllers = plane.start_controllers()


def test_the_api_server_is_down_for_longer_than_the_right_to_write_lasts(cluster, steady):
    operator = steady("--leader-elect", durations={"LEASE_WRITE_WINDOW": 2, "LEASE_RENEWAL": 0.5})
    restart_api_server(cluster.plane, down_for=1)
    assert operator.get("/healthz")[0] == 200
    scale(cluster, 7)
    cluster.expect("app", replicas=7, seconds=15)
    assert len(operator.log.splitlines()) < 80


def test_an_expired_watch_loses_no_deletion(cluster, proxy):
    cluster.create(node("a", "6"), node("gone"), tenant := pod("tenant", shape("5"), "a"), APP)
    cluster.create(buffer("app", kind="Deployment", replicas=1), *buffered("orphan", shape(), 1))
    cluster.create(*buffered("held", shape("1m"), 1, **HOLD), *buffered("web", shape("1"), 9))
    operator = cluster.operator(kubeconfig=proxy.kubeconfig())
    cluster.expect("held", readyReplicas=1)
    cluster.expect("web", readyReplicas=4)
    proxy.intercept = lambda _: failure(503)
    proxy.cut_connections()
    eventually(lambda: operator.get("/readyz")[0] == 503)
    cluster.delete(node("gone"), tenant, APP, template("orphan", {}), buffer("held"))
    # A new server has no history from before its start, so it really answers the old watches with 410.
    restart_api_server(cluster.plane)
    proxy.requests.clear()
    proxy.intercept = lambda _: None
    cluster.expect("app", ReadyForProvisioning="ScalableRefNotFound", seconds=15)
    cluster.expect("orphan", ReadyForProvisioning="PodTemplateNotFound", seconds=5)
    eventually(lambda: not cluster.holders(), 5)
    # Had the node's deletion been lost this would be 9, the Pod's 1, and both 5.
    cluster.expect("web", readyReplicas=6)
    assert any("/capacitybuffers?limit" in path for *_, path in proxy.requests)
    assert 'name="held"' not in operator.get("/metrics")[1]


def test_etcd_is_restored_from_a_backup(cluster, tmp_path):
    """A watch from a version in the server's future is accepted and stays silent, so no error reveals this."""
    plane = cluster.plane
    cluster.create(node("a"), *buffered("held", shape("1"), 1, **HOLD), *buffered("web", shape("1"), 9))
    operator = cluster.operator("--leader-elect")
    cluster.expect("web", readyReplicas=3)
    cluster.expect("held", readyReplicas=1)
    (placeholder,) = cluster.placeholders("held")
    plane.etcd.popen.send_signal(signal.SIGSTOP)
    shutil.copytree(plane.folder / "etcd", tmp_path / "backup")
    plane.etcd.popen.send_signal(signal.SIGCONT)

    for number in range(300):
        cluster.patch(template("web", {}), {"metadata": {"labels": {"filler": str(number)}}})
    cluster.create(node("later"), *buffered("later", shape(), 1))
    cluster.patch(buffer("web"), {"spec": {"replicas": 8}})
    cluster.expect("web", replicas=8, readyReplicas=7)

    for process in (plane.api_server, *plane.controllers, plane.etcd):
        plane.stop(process)
    shutil.rmtree(plane.folder / "etcd")
    shutil.move(tmp_path / "backup", plane.folder / "etcd")
    plane.start_etcd()
    plane.start_api_server()
    plane.controllers = plane.start_controllers()
    cluster.patch(buffer("web"), {"spec": {"replicas": 6}})
    cluster.expect("web", replicas=6, readyReplicas=3, seconds=15)
    assert "resource versions have gone backwards" in operator.log
    assert 'name="later"' not in operator.get("/metrics")[1]
    assert [each["metadata"]["uid"] for each in cluster.placeholders("held")] == [placeholder["metadata"]["uid"]]


def test_connections_hang_in_silence(cluster, steady, proxy):
    """The watch on Deployments would take 90 s to notice. It is renewed along with the one on Pods."""
    steady(kubeconfig=proxy.kubeconfig())
    proxy.silence_connections()
    scale(cluster, 7)
    cluster.expect("app", replicas=7, seconds=15)


@pytest.mark.parametrize(
    ("code", "scope"), [(409, "writes"), (500, "writes"), (503, "all"), (403, "all"), (404, "all")]
)
def test_errors_pass(cluster, steady, proxy, code, scope):
    steady(kubeconfig=proxy.kubeconfig())
    proxy.intercept = lambda request: failure(code) if scope == "all" or request.method != "GET" else None
    proxy.cut_connections()
    scale(cluster, 7)
    cluster.create(limit_range(defaultRequest={"memory": "0"}))
    time.sleep(1.5 * timing.WATCH_RETRY)
    assert cluster.status("app")["replicas"] == 2
    proxy.intercept = lambda _: None
    cluster.expect("app", replicas=7, seconds=15)


def test_a_discovery_that_breaks_off_is_repeated_without_a_restart(cluster, steady, proxy):
    broken = web.Response(body=b"{", headers={"Content-Length": "100", "Content-Type": "application/json"})
    broken.force_close()
    answers = [broken]
    proxy.intercept = lambda request: answers.pop() if answers and request.path == "/api/v1" else None
    operator = steady(kubeconfig=proxy.kubeconfig())
    assert not answers
    assert "Restarting the watches" not in operator.log


def test_the_simulated_kubelet_finishes_a_deletion_that_broke_off(cluster):
    cluster.create(node("a"), pod("left", shape("1"), "a"))
    (left,) = cluster.pods()
    left["metadata"] |= {"deletionTimestamp": left["metadata"]["creationTimestamp"], "deletionGracePeriodSeconds": 0}
    play_kubelet(cluster.plane.api, [left])
    assert cluster.pods() == []


def test_a_failed_write_is_retried_with_no_event_to_prompt_it(cluster, steady, proxy):
    steady(kubeconfig=proxy.kubeconfig())
    refusals = [failure(500) for _ in range(4)]
    proxy.intercept = lambda request: refusals.pop() if request.method == "PATCH" and refusals else None
    scale(cluster, 7)
    cluster.expect("app", replicas=7, seconds=15)
    assert not refusals


def test_a_short_denial_of_one_kind_overturns_no_status(cluster, steady, proxy):
    """The other watches recover, so only the grace periods stand between it and `Forbidden`."""
    steady(kubeconfig=proxy.kubeconfig())
    proxy.intercept = lambda request: failure(403) if request.path == "/apis/apps/v1/deployments" else None
    proxy.cut_connections()
    scale(cluster, 7)
    time.sleep(4)
    assert cluster.status("app").get("replicas") == 2
    proxy.intercept = lambda _: None
    cluster.expect("app", replicas=7, seconds=15)


def test_retry_after_is_obeyed(cluster, steady, proxy):
    steady(kubeconfig=proxy.kubeconfig())
    proxy.requests.clear()
    refusals = [failure(429, **{"Retry-After": "2"})]
    proxy.intercept = lambda request: refusals.pop() if request.method == "PATCH" and refusals else None
    scale(cluster, 7)
    eventually(lambda: not refusals)
    scale(cluster, 8)
    cluster.expect("app", replicas=8, seconds=15)
    first, second, *_ = [moment for moment, method, _ in proxy.requests if method == "PATCH"]
    assert second - first >= 2


@pytest.mark.parametrize("source", ["token file", "exec plugin"])
def test_credentials_rotate(cluster, steady, proxy, tmp_path, source):
    def issue():
        # Bound to a Secret, so that deleting the Secret really revokes it.
        secret = thing("v1", "Secret", f"bond-{time.time_ns()}", metadata={"namespace": "capacitybuffer-system"})
        cluster.create(secret)
        path = "/api/v1/namespaces/capacitybuffer-system/serviceaccounts/capacitybuffer/token"
        bond = {"apiVersion": "v1", "kind": "Secret", "name": secret["metadata"]["name"]}
        token = cluster.call("POST", path, {"spec": {"boundObjectRef": bond}})["status"]["token"]
        answer = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
        (tmp_path / "token").write_text(token if source == "token file" else json.dumps(answer))
        return secret, token

    secret, old = issue()
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "interactiveMode": "Never"}
    plugin["args"] = ["-c", f"print(open({str(tmp_path / 'token')!r}).read())"]
    steady(
        kubeconfig=proxy.kubeconfig(
            {"tokenFile": str(tmp_path / "token")} if source == "token file" else {"exec": plugin}
        )
    )
    issue()
    cluster.delete(secret)
    # The server remembers a good token for some seconds more.
    proxy.intercept = lambda request: failure(401) if old in request.headers.get("Authorization", "") else None
    proxy.cut_connections()
    scale(cluster, 7)
    cluster.expect("app", replicas=7, seconds=15)


def test_sigkill_between_two_writes_of_one_reconcile(cluster, steady, proxy):
    first = steady(kubeconfig=proxy.kubeconfig())
    proxy.intercept = lambda request: (
        (first.process.kill() or failure(500)) if request.path.endswith("/status") else None
    )
    cluster.patch(APP, {"spec": {"replicas": 7, "template": shape("2", nodeSelector={"pool": "none"})}})
    eventually(lambda: first.process.popen.poll() is not None)
    assert cluster.get(template("capacitybuffer-app-pod-template", {}))["metadata"]["generation"] == 2
    assert cluster.status("app")["podTemplateGeneration"] == 1
    cluster.operator(wait=False)
    cluster.expect("app", replicas=7, podTemplateGeneration=2, seconds=15)


def test_the_crd_may_come_and_go(cluster, reinstall):
    crd = shipped("crds") / "capacitybuffers.yaml"
    cluster.kubectl("delete", "-f", crd)
    operator = cluster.operator(wait=False)
    for _ in range(2):
        eventually(lambda: "CRD is not installed" in operator.get("/readyz")[1], 30)
        assert "apply crds/capacitybuffers.yaml" in operator.log
        cluster.plane.install()
        cluster.create(*buffered("web", shape(), 1, **HOLD))
        cluster.expect("web", replicas=1, seconds=15)
        assert len(cluster.holders()) == 1
        cluster.kubectl("delete", "-f", crd)
        eventually(lambda: not cluster.holders())
        cluster.delete(template("web", {}))


def test_missing_rbac_for_optional_kinds_is_named_and_recovers(cluster, reinstall):
    cluster.create(node("a"), workload("db", shape("1"), kind="StatefulSet"), *buffered("web", shape("1"), 5))
    cluster.create(quota({"pods": "2"}))
    cluster.create(buffer("db", kind="StatefulSet", replicas=1, **HOLD))
    first = cluster.operator()
    cluster.expect("db", readyReplicas=1)
    cluster.expect("web", replicas=1)
    first.process.kill()
    role = cluster.get(thing("rbac.authorization.k8s.io/v1", "ClusterRole", "capacitybuffer-tenant"))
    for rule in role["rules"]:
        rule["resources"] = [name for name in rule["resources"] if name not in ("statefulsets", "resourcequotas")]
    cluster.call("PUT", cluster.path(role), role)
    operator = cluster.operator(durations={"REFUSAL_GRACE": 1, "NEW_DENIAL_GRACE": 1})
    assert "statefulsets in API group apps" in message(
        cluster.expect("db", ReadyForProvisioning="Forbidden", seconds=30)
    )
    assert "resourcequotas" in message(cluster.expect("web", replicas=1), "LimitedByQuotas")
    assert "Cannot watch statefulsets.apps: grant" in operator.log
    assert len(cluster.placeholders("db")) == 1
    # With the operator's own permissions, explain keeps the last known cut as the operator does.
    as_operator = cluster.plane.write_kubeconfig("as-operator", {"token": cluster.plane.service_account_token()})
    assert "Size: 1 unit" in cluster.command("explain", "web", "-n", cluster.namespace, kubeconfig=as_operator).stdout
    cluster.plane.install()
    cluster.expect("db", readyReplicas=1, seconds=15)
    eventually(lambda: "grant" not in message(cluster.status("web"), "LimitedByQuotas"))


def test_a_buffer_whose_template_is_refused_gives_up_its_quota_and_room(cluster, proxy):
    cluster.create(node("a"), quota({"pods": "5"}), workload("a-older", shape("1")))
    cluster.create(buffer("a-older", kind="Deployment", replicas=3), *buffered("web", shape("1"), 4))
    proxy.intercept = lambda r: failure(403) if r.method != "GET" and "/podtemplates" in r.path else None
    first = cluster.operator(kubeconfig=proxy.kubeconfig())
    cluster.expect("a-older", ReadyForProvisioning="Forbidden", replicas=None)
    cluster.expect("web", replicas=4, readyReplicas=4)

    # Neither a retry nor a restart takes the share back to find out.
    cluster.forget_writes()
    first.process.kill()
    proxy.requests.clear()
    cluster.operator(kubeconfig=proxy.kubeconfig())
    eventually(lambda: sum(method == "POST" and "/podtemplates" in path for _, method, path in proxy.requests) > 3)
    assert [e["requestURI"] for e in cluster.writes() if e["objectRef"]["resource"] != "events"] == []

    proxy.intercept = lambda _: None
    cluster.expect("a-older", replicas=3, readyReplicas=3, seconds=15)
    cluster.expect("web", replicas=2, readyReplicas=1)


def test_a_broken_on_demand_watch_stops_its_own_buffers_and_shows_in_readyz(cluster, proxy):
    job = workload("job", shape("1", nodeSelector={"pool": "jobs"}), 2, kind="Job", suspend=True)
    cluster.create(job, buffer("job", kind="Job", percentage=100), *buffered("web", shape("1"), 9))
    operator = cluster.operator(kubeconfig=proxy.kubeconfig())
    cluster.expect("job", replicas=2, readyReplicas=0)
    proxy.intercept = lambda request: failure(500) if request.path.endswith("/jobs") else None
    proxy.cut_connections()
    problem = f"cannot watch jobs.batch in namespace {cluster.namespace}"
    eventually(lambda: (answer := operator.get("/readyz"))[0] == 503 and answer[1].startswith(problem))

    cluster.patch(job, {"spec": {"parallelism": 3}})
    cluster.create(node("a", labels={"pool": "jobs"}))
    cluster.expect("web", readyReplicas=2)
    time.sleep(1)
    # "2 of 2 ready" would come from a Job that we know we cannot see.
    assert (cluster.status("job")["readyReplicas"], operator.get("/readyz")[0]) == (0, 503)
    proxy.intercept = lambda _: None
    cluster.expect("job", replicas=3, readyReplicas=3, seconds=15)
    assert operator.get("/readyz")[0] == 200

    # The watch goes with the last buffer that needs it, and so does its fault.
    proxy.intercept = lambda request: failure(500) if request.path.endswith("/jobs") else None
    proxy.cut_connections()
    eventually(lambda: operator.get("/readyz")[1].startswith(problem))
    cluster.delete(buffer("job"))
    eventually(lambda: operator.get("/readyz")[0] == 200)
