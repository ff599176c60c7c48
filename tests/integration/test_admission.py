"""The unit as admitted, and quota."""

import asyncio
import base64
import json
import time
import uuid

import pytest
from aiohttp import web

from capacitybuffer.engine.resolve.local_admission import admit_locally
from capacitybuffer.engine.sizing.limits.quota import Allowance
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model.kinds import QUOTA
from capacitybuffer.model.pod_spec.template import freeze, template_of_admitted
from capacitybuffer.model.reasons import Refusal
from capacitybuffer.sandbox.api import Refused
from capacitybuffer.sandbox.nodes import virtual_node
from tests.integration.cluster import eventually
from tests.integration.loopback import LoopbackServer
from tests.objects import (
    ENFORCE,
    apart,
    buffer,
    buffered,
    container,
    limit_range,
    message,
    node,
    pod,
    quota,
    runtime_class,
    shape,
    spread,
    term,
    thing,
)
from tests.offline import planner_of

FAMILY = "vci.vke.volcengine.com/preferred-instance-family"


class Injector(LoopbackServer):
    sidecar_cpu = "100m"
    delay = 0
    down = False

    async def handle(self, request):
        review = await request.json()
        await asyncio.sleep(self.delay)
        if self.down:
            return web.Response(status=503)
        patch = [
            {"op": "add", "path": "/spec/containers/-", "value": container("sidecar", cpu=self.sidecar_cpu)},
            {
                "op": "add",
                "path": "/metadata/annotations",
                "value": ENFORCE | {FAMILY: "vci.n3i", "stamp": uuid.uuid4().hex},
            },
        ]
        answer = {"uid": review["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
        answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": answer})

    def configuration(self, namespace):
        return self.pod_webhook("inject", namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": namespace}})


@pytest.fixture
def injector(plane):
    with Injector(plane) as server:
        yield server


def test_a_webhooks_sidecar_and_vci_family_show_in_the_result(cluster, injector):
    cluster.create(virtual_node(), *buffered("web", shape("500m"), limits={"cpu": 3}))
    cluster.operator()
    cluster.expect("web", replicas=6, podTemplateRef={"name": "web"})
    cluster.create(hook := injector.configuration(cluster.namespace))
    managed = {"name": "capacitybuffer-web-pod-template"}
    cluster.expect("web", replicas=5, vciInstanceType="vci.n3i.1c-2gi", Ready="OnDemandVCI", podTemplateRef=managed)
    explained = cluster.command("explain", "web", "-n", cluster.namespace).stdout
    assert "injected by a webhook" in explained
    injector.sidecar_cpu = "500m"
    cluster.patch(hook, {"webhooks": [hook["webhooks"][0] | {"timeoutSeconds": 29}]})
    cluster.expect("web", replicas=3, podTemplateGeneration=2)
    cluster.delete(hook)
    cluster.expect("web", replicas=6, podTemplateRef={"name": "web"}, FitsVCI=None)
    eventually(lambda: managed["name"] not in cluster.kubectl("get", "podtemplates"))


def test_a_webhook_that_changes_its_answer_unannounced_is_noticed(cluster, injector):
    cluster.create(injector.configuration(cluster.namespace), *buffered("web", shape("500m"), limits={"cpu": 3}))
    cluster.create(*buffered("small", shape("100m"), limits={"cpu": 3}))
    cluster.operator(durations={"OLD_DRY_RUN": 0.2, "ADMISSION_SAMPLE_GAP": 0.2})
    cluster.expect("web", replicas=5)
    cluster.expect("small", replicas=15)
    injector.sidecar_cpu = "500m"
    cluster.expect("web", replicas=3)
    cluster.expect("small", replicas=5)


def test_a_webhook_that_is_down_or_a_full_quota_keeps_the_last_shape_across_a_restart(cluster, injector):
    cluster.create(injector.configuration(cluster.namespace), *buffered("web", shape("500m"), limits={"cpu": 3}))
    first = cluster.operator()
    cluster.expect("web", replicas=5)
    eventually(lambda: cluster.events("web"))
    first.process.kill()
    injector.down = True
    cluster.forget_writes()
    cluster.create(*buffered("young", shape("1"), 1))
    second = cluster.operator()
    assert "inject.example.com" in message(cluster.expect("young", ReadyForProvisioning="PodRejected"))
    injector.down = False
    cluster.expect("young", replicas=1)
    assert not [entry for entry in cluster.writes() if "web" in entry["objectRef"]["name"]]
    second.process.kill()
    cluster.create(full := quota({"pods": "0"}))
    eventually(lambda: cluster.get(full)["status"].get("hard"))
    cluster.operator()
    cluster.expect("web", replicas=0, vciInstanceType="vci.n3i.1c-2gi", podTemplateGeneration=1)


def test_a_slow_webhook_holds_up_no_other_namespace(cluster, injector):
    slow = cluster.new_namespace()
    injector.delay = 25
    cluster.create(injector.configuration(slow))
    for number in range(20):
        cluster.create(*buffered(f"b{number}", shape(f"{number + 1}m"), 1), namespace=slow)
    cluster.create(*buffered("web", shape("1"), 2))
    cluster.operator()
    cluster.expect("web", replicas=2)
    assert cluster.status("b0", slow) == {}


def test_limit_ranges_and_runtime_classes_reach_the_units_that_they_shape(cluster):
    defaults, sandboxed = limit_range(defaultRequest={"cpu": "250m"}), runtime_class("sandboxed", "250m")
    cluster.create(
        defaults, sandboxed, *buffered("bare", shape(containers=[container("a"), container("b")]), limits={"cpu": 2})
    )
    cluster.create(*buffered("kata", shape("1", runtimeClassName="sandboxed"), limits={"cpu": 5}))
    cluster.create(*buffered("gpu", shape(limits={"nvidia.com/gpu": 1}), limits={"nvidia.com/gpu": 4}))
    cluster.operator()
    for name in ("bare", "kata", "gpu"):
        cluster.expect(name, replicas=4, podTemplateRef={"name": f"capacitybuffer-{name}-pod-template"})
    cluster.patch(defaults, limit_range(defaultRequest={"cpu": "500m"}))
    cluster.expect("bare", replicas=2, seconds=40)
    cluster.patch(sandboxed, runtime_class("sandboxed", "1"))
    cluster.expect("kata", replicas=2)
    cluster.delete(sandboxed)
    cluster.expect("kata", ReadyForProvisioning="PodRejected")


def test_quota_shrinks_buffers_oldest_first_and_follows_usage(cluster):
    cluster.create(node("a", "64"), limit := quota({"requests.cpu": "10"}))
    eventually(lambda: cluster.get(limit)["status"].get("hard"))
    cluster.create(pod("used", shape("4"), "a"), *buffered("z-older", shape("1"), 4))
    time.sleep(1.1)
    cluster.create(*buffered("newer", shape("1"), 5))
    cluster.operator()
    cluster.expect("z-older", replicas=4, LimitedByQuotas="WithinQuotas")
    cluster.expect("newer", replicas=2, LimitedByQuotas="ResourceQuotasAllocated")
    assert cluster.get(limit)["status"]["used"] == {"requests.cpu": "4"}
    cluster.create(rest := pod("rest", shape("6"), "a"), *buffered("late", shape("2"), 1))
    for name in ("z-older", "newer", "late"):
        cluster.expect(name, replicas=0, ReadyForProvisioning="Resolved", LimitedByQuotas="ResourceQuotasAllocated")
    cluster.delete(rest, buffer("z-older"))
    cluster.delete(buffer("late"))
    cluster.expect("newer", replicas=5)
    cluster.create(*buffered("unstated", shape(), 1))
    assert "must specify" in message(cluster.expect("unstated", ReadyForProvisioning="PodRejected"))


def test_every_quota_scope_lets_in_as_many_pods_as_we_say(cluster):
    cluster.create(thing("scheduling.k8s.io/v1", "PriorityClass", "gold", value=5))

    def selecting(scope, operator, *values):
        return {
            "scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": list(values)}]}
        }

    scopes = [{"scopes": [name]} for name in ("BestEffort", "NotBestEffort", "Terminating", "NotTerminating")]
    scopes += [selecting("PriorityClass", operator, "gold") for operator in ("In", "NotIn")]
    scopes += [selecting("PriorityClass", "Exists"), selecting("PriorityClass", "DoesNotExist")]
    scopes += [selecting("CrossNamespacePodAffinity", "Exists")]
    shapes = [shape(), shape("1", activeDeadlineSeconds=5), shape("1", priorityClassName="gold")]
    shapes += [shape(affinity=apart(term(namespaces=["other"])))]
    for scope in scopes:
        namespace = cluster.new_namespace()
        cluster.create(limit := quota({"pods": "0"}, **scope), namespace=namespace)
        eventually(lambda: cluster.call("GET", cluster.path(limit, namespace))["status"].get("hard"))  # noqa: B023
        time.sleep(0.2)
        (stored,) = planner_of(limit).snapshot[QUOTA].values()
        for pod_shape in shapes:
            limited = Allowance([stored]).tightest(read_unit(namespace, freeze(pod_shape))) is not None
            assert limited == (dry_run(cluster, namespace, pod_shape) is None), (scope, pod_shape)


def dry_run(cluster, namespace, pod_shape):
    try:
        return cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod("probe", pod_shape))
    except Refused:
        return None


def test_local_defaults_give_the_unit_that_the_server_admits(cluster):
    scheduling = {"nodeSelector": {"runtime": "kata"}, "tolerations": [{"key": "kata", "operator": "Exists"}]}
    classes = [
        runtime_class("kata", "250m", scheduling=scheduling),
        thing("scheduling.k8s.io/v1", "PriorityClass", "gold", value=5),
    ]
    cluster.create(*classes)
    sidecar = container("proxy", cpu="100m", fields={"restartPolicy": "Always"})
    shapes = [
        shape(),
        shape("3"),
        shape(limits={"cpu": "0.0005", "nvidia.com/gpu": 1}),
        shape("1", runtimeClassName="kata", priorityClassName="gold"),
        shape(runtimeClassName="kata", nodeSelector={"runtime": "runc"}),
        shape("200m", initContainers=[sidecar, container("setup", limits={"cpu": "1", "memory": "1Gi"})]),
        shape("200m", resources={"limits": {"cpu": "2", "memory": "2Gi"}}),
        shape(hostNetwork=True, port={"protocol": "UDP"}),
        shape(affinity=apart(term(matchLabelKeys=["v"])), labels={"app": "web", "v": "1"}),
        shape(topologySpreadConstraints=[spread(matchLabelKeys=["v"])], labels={"app": "web", "v": "1"}),
        shape(containers=[container(requests={"nvidia.com/gpu": 1})]),
    ]
    ranges = [None, limit_range(max={"cpu": "2"}), limit_range(min={"memory": "64Mi"}, default={"cpu": "500m"})]
    ranges += [limit_range(defaultRequest={"cpu": "100m"}, default={"cpu": "1"}, maxLimitRequestRatio={"cpu": "4"})]
    for limits in ranges:
        namespace = cluster.new_namespace()
        stated = [limits] if limits else []
        cluster.create(*stated, namespace=namespace)
        snapshot = planner_of(*classes, *stated, namespace=namespace).snapshot
        for pod_shape in shapes:
            admitted = dry_run(cluster, namespace, pod_shape)
            try:
                local = read_unit(namespace, admit_locally(namespace, freeze(pod_shape), snapshot))
            except Refusal:
                local = None
            assert local == (admitted and read_unit(namespace, template_of_admitted(admitted))), (limits, pod_shape)
