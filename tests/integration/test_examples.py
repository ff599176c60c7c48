"""The shipped examples, on the sandbox's nodes."""

import json

import pytest
from typer.testing import CliRunner

from capacitybuffer.cli.main import app
from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import POD
from capacitybuffer.providers.registry import provider_for
from capacitybuffer.sandbox.nodes import demo_cluster, demo_pools
from capacitybuffer.sandbox.simulation import Autoscaler
from tests.integration.cluster import eventually
from tests.manual import ROOT

PROVIDER = provider_for(Config())


@pytest.fixture
def demo(cluster):
    *nodes, network_agent = demo_cluster(PROVIDER)
    cluster.create(*nodes, network_agent)
    cluster.operator()
    yield cluster
    cluster.delete(network_agent)
    cluster.call("DELETE", POD.path(network_agent["metadata"]["namespace"]), {"gracePeriodSeconds": 0})


def statuses_in(text):
    items = json.loads(text)["items"]
    return {each["metadata"]["name"]: each.get("status") for each in items if each["kind"] == "CapacityBuffer"}


def with_stale_statuses(text):
    """Leaves plan only the times of the transitions to copy, and the template that they date from."""
    dump = json.loads(text)
    for each in dump["items"]:
        if each["kind"] == "CapacityBuffer":
            conditions = [c | {"reason": "Stale", "message": ""} for c in each["status"]["conditions"]]
            each["status"] = {"conditions": conditions, "podTemplateRef": each["status"]["podTemplateRef"]}
    return json.dumps(dump)


def test_plan_on_a_dump_gives_the_statuses_that_the_operator_wrote(demo):
    def agree():
        demo.run_kubelets()
        dump = demo.kubectl("get", "-A", "-o=json", "cb,podtemplates,all,nodes,namespaces,priorityclasses,quota,limits")
        written = statuses_in(dump)
        assert all(each and "replicas" in each for each in written.values())
        for text in (with_stale_statuses(dump), demo.kubectl("get", "-A", "-o=yaml", "cb,podtemplates,all,nodes")):
            planned = CliRunner().invoke(app, ["plan", "-f", "-", "-o", "json"], input=text)
            assert (planned.exit_code, statuses_in(planned.stdout)) == (0, written)
        return written

    demo.kubectl("apply", "-f", ROOT / "examples")
    demo.expect("cart", readyReplicas=2)
    assert len(eventually(agree)) == len(list((ROOT / "examples").glob("*.yaml")))


def test_the_cycle_example_refills_its_buffer(demo):
    def simulated(check):
        def step():
            demo.run_kubelets()
            autoscaler.step()
            return check()

        return eventually(step, 40)

    def ready(kind):
        return demo.kubectl("get", kind, "shop", "-o=jsonpath={.status.readyReplicas}")

    autoscaler = Autoscaler(demo.plane.api, demo_pools(PROVIDER), boot_seconds=0)
    demo.kubectl("apply", "-f", ROOT / "examples/cycle")
    simulated(lambda: ready("cb") == "2")
    demo.kubectl("scale", "deployment", "shop", "--replicas=3")
    demo.expect("shop", readyReplicas=0)
    simulated(lambda: (ready("cb"), ready("deployment")) == ("2", "3"))
    assert demo.kubectl("get", "nodes", "--selector=pool=batch", "-o=name").split() == ["node/batch-0", "node/batch-1"]
