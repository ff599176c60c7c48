"""Tenants and a server that are at their limits. These count requests; the benchmark has the times and the memory."""

import re
import time

from benchmarks.throttled import three_seats
from capacitybuffer.kube.seats import MOST_SEATS
from capacitybuffer.model.kinds import BUFFER
from tests.integration.cluster import eventually
from tests.objects import buffer, buffered, container, node, quota, shape, template, workload


def answered(cluster):
    return sum("status" in each for each in cluster.plane.api.items(BUFFER))


def test_three_seats_cost_few_refusals(cluster):
    for body in three_seats():
        cluster.create(body)
    for number in range(100):
        cluster.create(*buffered(f"b{number}", shape(f"{number + 1}m"), 1))
    cluster.operator()
    eventually(lambda: answered(cluster) == 100, 40)
    metrics = cluster.plane.kubectl("get", "--raw=/metrics")

    def total(name):
        return sum(map(int, re.findall(rf'flowcontrol_{name}{{.*priority_level="three-seats".*}} (\d+)', metrics)))

    assert total("nominal_limit_seats") == 3
    assert total("dispatched_requests_total") > 200 and total("rejected_requests_total") < 40


def test_a_slow_server_gets_no_more_requests_at_once(cluster, proxy):
    namespaces = [cluster.new_namespace() for _ in range(8)]
    cluster.operator(kubeconfig=proxy.kubeconfig())
    proxy.delay = 1.2
    for number in range(64):
        cluster.create(*buffered(f"b{number}", shape(), 1), namespace=namespaces[number % 8])
    eventually(lambda: answered(cluster) > 32)
    assert 8 <= proxy.most_delayed <= MOST_SEATS


def test_a_full_quota_whose_usage_keeps_changing_causes_no_dry_runs(cluster, proxy):
    cluster.create(full := quota({"pods": "0", "configmaps": "99"}))
    eventually(lambda: cluster.get(full)["status"].get("hard"))
    for number in range(10):
        cluster.create(*buffered(f"b{number}", shape(f"{number + 1}m"), 1))
    cluster.operator(kubeconfig=proxy.kubeconfig())
    eventually(lambda: answered(cluster) == 10)
    proxy.requests.clear()
    for number in range(20):
        cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": f"c{number}"}})
        time.sleep(0.1)
    # The back-off alone allows each buffer up to five in its first eight seconds.
    assert sum("dryRun" in path for *_, path in proxy.requests) <= 50
    cluster.patch(full, {"spec": {"hard": {"pods": "99"}}})
    cluster.expect("b9", replicas=1)


def test_large_objects_that_no_buffer_used_are_found_when_one_does(cluster, proxy):
    def large(cpu):
        return shape(containers=[container(cpu=cpu, fields={"env": [{"name": "A", "value": "x" * 800_000}]})])

    cluster.create(node("a"), template("large", large("2")))
    cluster.create(*(workload(f"w{number}", large("1"), paused=True) for number in range(8)))
    cluster.operator(kubeconfig=proxy.kubeconfig())
    # Kopf's first page was too large to decode, so it was asked for again in smaller ones.
    assert any(re.search(r"/apps/v1/deployments\?.*limit=1$", path) for *_, path in proxy.requests)

    cluster.create(buffer("web", "w7", kind="Deployment", limits={"cpu": 4}))
    cluster.expect("web", replicas=4, readyReplicas=4)
    cluster.patch(workload("w7", shape()), {"spec": {"template": large("500m")}})
    cluster.expect("web", replicas=8)
    cluster.patch(buffer("web"), {"spec": {"scalableRef": None, "podTemplateRef": {"name": "large"}}})
    cluster.expect("web", replicas=2)
    cluster.patch(
        buffer("web"), {"spec": {"scalableRef": {"kind": "Deployment", "name": "w7"}, "podTemplateRef": None}}
    )
    cluster.expect("web", replicas=8)
    cluster.patch(buffer("web"), {"spec": {"provisioningStrategy": "example.com/theirs"}})
    eventually(lambda: "capacitybuffer-web" not in cluster.kubectl("get", "podtemplates", "-o=name"))
