"""`run`, `plan` on a dump, and `explain` give one status for each buffer of a random live cluster."""

import asyncio
import json
import random

import pytest
from typer.testing import CliRunner

from capacitybuffer.cli.explain import plan_live
from capacitybuffer.cli.main import app
from capacitybuffer.engine.desired.status import status_of
from capacitybuffer.kube.client import Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.model import kinds
from capacitybuffer.model.config import Config
from tests.differential.generator import scenario
from tests.differential.scenario import AWAY
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.objects import HOLD, buffer, buffered, limit_range, quota, shape, workload

GLOBAL_KINDS = kinds.NODE, kinds.POD, kinds.NAMESPACE, kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS, kinds.DAEMON_SET
NAMESPACED_KINDS = kinds.BUFFER, kinds.POD_TEMPLATE, kinds.QUOTA, kinds.LIMIT_RANGE, *kinds.BUILT_IN_WORKLOADS
NEED_MORE_OBJECTS = "own volumes", "shared volume", "devices", "rollout", "nominated"
GOING = buffer("a-going", replicas=3, metadata={"finalizers": ["example.com/wait"]})


def populate(cluster, seed, other):
    """Returns how many of the buffers are ours to answer."""
    chance, case = random.Random(seed), scenario(seed * 5, without=NEED_MORE_OBJECTS)
    cluster.create(*case.of_kind("Node"))
    for body in case.of_kind("Pod"):
        elsewhere = body["metadata"].pop("namespace") == AWAY
        cluster.create(body, namespace=other if elsewhere else None)
    if seed % 2:
        cluster.create(quota({"pods": str(chance.randint(9, 16))}))
    if seed % 3 == 0:
        cluster.create(limit_range(defaultRequest={"memory": "300Mi"}))
    cluster.create(buffered("a-going", shape("500m"))[0], GOING)
    cluster.delete(GOING)
    cluster.create(*buffered("a-theirs", shape("500m"), 3, provisioningStrategy="example.com/theirs"))
    kind = chance.choice(["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"])
    on_ssd = shape("300m", labels={"app": "work"}, nodeSelector={"disk": "ssd"})
    cluster.create(workload("work", on_ssd, kind=kind), buffer("work", kind=kind, replicas=chance.randint(1, 3)))
    job = workload("job", shape("200m", labels={"app": "job"}), chance.randint(1, 9), kind="Job", suspend=True)
    cluster.create(job, buffer("job", kind="Job", percentage=50), namespace=other)
    cluster.create(buffer("lost", replicas=1), buffer("sizeless", "work", kind=kind, limits={"cpus": 1}))
    cluster.create(*buffered("held", shape("100m", labels={"app": "held"}), seed % 3, **HOLD), namespace=other)
    for number, each in enumerate(case.buffers):
        cluster.create(*buffered(f"z{number}", each.pod, each.size))
    return 5 + len(case.buffers)


def dump(cluster, namespaces):
    places = [(kind, "") for kind in GLOBAL_KINDS] + [(kinds.DEPLOYMENT, PLACEHOLDERS)]
    places += [(kind, namespace) for kind in NAMESPACED_KINDS for namespace in namespaces]
    return [
        item | {"apiVersion": kind.api_version, "kind": kind.name}
        for kind, namespace in places
        for item in cluster.call("GET", kind.path(namespace))["items"]
    ]


def timeless(status):
    conditions = {each["type"]: each | {"lastTransitionTime": None} for each in status["conditions"]}
    return status | {"conditions": conditions}


def answers_in(objects):
    buffers = {each["metadata"]["name"]: each for each in objects if each["kind"] == "CapacityBuffer"}
    # The one that is going keeps whatever it was told before.
    return {
        name: timeless(each["status"]) for name, each in buffers.items() if each.get("status") and name != "a-going"
    }


def by_plan(objects, folder):
    # Without their statuses, so that nothing can be copied.
    bare = [each | {"status": None} if each["kind"] == "CapacityBuffer" else each for each in objects]
    (folder / "dump.json").write_text(json.dumps(bare))
    result = CliRunner().invoke(app, ["plan", "-f", str(folder / "dump.json"), "-o", "json"])
    assert result.exit_code == 1, result.output
    return answers_in(json.loads(result.stdout)["items"])


async def by_explain(plane):
    async with Client(Credentials(plane.kubeconfig)) as client:
        planner, inputs = await plan_live(client, Config(), "")
    found = {}
    for key in planner.resolutions.keys_in():
        outcome = planner.outcome(key, inputs.sees_room)
        generation = outcome.resolution.buffer.status.get("podTemplateGeneration")
        found[key[1]] = timeless(status_of(outcome, outcome.resolution.buffer, generation, client.clock.now()))
    return found


@pytest.mark.parametrize("seed", range(12))
def test_run_plan_and_explain_agree(cluster, operator, tmp_path, seed):
    other = cluster.new_namespace({"team": "b"})
    try:
        answered = populate(cluster, seed, other)

        def agree():
            objects = dump(cluster, (cluster.namespace, other))
            by_run = answers_in(objects)
            assert len(by_run) == answered
            assert by_plan(objects, tmp_path) == by_run
            assert asyncio.run(by_explain(cluster.plane)) == by_run
            return True

        eventually(agree, 10)
    finally:
        cluster.patch(GOING, {"metadata": {"finalizers": None}})
