"""A ResourcePolicy on a real API server. Its CRD is a stand-in, and nothing here schedules by it."""

import json

from typer.testing import CliRunner

from capacitybuffer.cli.main import app
from capacitybuffer.providers.vke.resource_policy import RESOURCE_POLICY
from capacitybuffer.sandbox.nodes import virtual_node
from tests.integration.cluster import eventually
from tests.objects import HOLD, buffered, crd, message, node, shape
from tests.resource_policies import VCI, policy, pool


def test_run_plan_and_explain_agree_on_overflow_and_the_watch_ends_with_the_crd(cluster):
    definition = crd(RESOURCE_POLICY.group, RESOURCE_POLICY.name)
    definition["metadata"]["name"] = RESOURCE_POLICY.resource
    definition["spec"]["names"]["plural"] = RESOURCE_POLICY.plural
    definition["spec"]["versions"][0]["name"] = RESOURCE_POLICY.version
    nodes = [node("a", "16", "64Gi", labels={"pool": "a"}), node("b", "16", "64Gi"), virtual_node()]
    cluster.create(definition, *nodes, *buffered("web", shape("1", "2Gi"), 30, **HOLD))
    path = RESOURCE_POLICY.path(cluster.namespace)
    eventually(lambda: cluster.call("POST", path, policy(pool("a", 8), VCI)))
    operator = cluster.operator(durations={"REFUSAL_GRACE": 1, "NEW_DENIAL_GRACE": 1})
    status = cluster.expect("web", readyReplicas=8, Ready="OnDemandVCI")
    assert "8 on nodes, 22 overflow to VCI as vci.u1.1c-2gi" in message(status)
    assert [each["spec"]["nodeName"] for each in cluster.placeholders("web")] == ["a"] * 8

    explained = cluster.command("explain", "web", "-n", cluster.namespace)
    assert "8 on nodes, 22 overflow to VCI" in " ".join(explained.stdout.split()), explained.stderr
    dump = cluster.plane.kubectl("get", "-A", "-o=json", "cb,podtemplates,pods,deployments,nodes,resourcepolicies")
    planned = CliRunner().invoke(app, ["plan", "-f", "-", "-o", "json"], input=dump)
    assert json.loads(planned.stdout)["items"][0]["status"] == cluster.status("web")

    cluster.call("PATCH", f"{path}/web", policy(pool("a", 3), VCI))
    cluster.expect("web", readyReplicas=3)
    eventually(lambda: len(cluster.placeholders("web")) == 3)
    cluster.delete(definition)
    cluster.expect("web", readyReplicas=30, Ready="CapacityAvailable")
    operator.wait_ready()
