"""Runs each earlier release from the git history, with buffers and placeholders, and then today's in its place."""

import pprint
import signal
import time

import pytest
import yaml

from capacitybuffer.model.config.root import Config
from capacitybuffer.model.kinds import BUFFER, POD_TEMPLATE
from capacitybuffer.model.names import CONFIG_MAP, HOSTNAME, MEMORY_ANNOTATION, OPERATOR_NAMESPACE, PREFIX, ZONE
from capacitybuffer.providers.registry import provider_for
from capacitybuffer.sandbox.nodes import demo_cluster
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.integration.installs import BareCluster, Install, bare_plane
from tests.manifests import CHART, FIRST_RELEASE, LAST_RELEASE, MANIFESTS, helm, overlay, released
from tests.manual import blocks
from tests.objects import (
    HOLD,
    apart,
    buffer,
    buffered,
    daemon_set,
    node,
    on_nodes,
    pod,
    quota,
    shape,
    spread,
    term,
    workload,
)

QUIET_SECONDS = 2
CORRECTED = {
    FIRST_RELEASE: {
        # A DaemonSet has its host port on every node, so no new node would help.
        ("corrected", "Ready"),
        # These nodes' ENI figures are unknown, and that a placeholder is bound to one does not prove it an address.
        ("apart", "FitsPodDensity"),
        ("spread", "FitsPodDensity"),
        # The unit is forced to VCI, and its template now keeps an autoscaler from buying a node for it.
        ("capacitybuffer-video-pod-template", "template"),
        ("video", "podTemplateGeneration"),
    },
    LAST_RELEASE: set(),
}


def by_kustomize(plane, manifests, folder, config):
    generator = {"name": CONFIG_MAP, "namespace": OPERATOR_NAMESPACE, "behavior": "replace", "files": ["config.yaml"]}
    overlay(folder, manifests, replicas=[{"name": "capacitybuffer", "count": 0}], configMapGenerator=[generator])
    (folder / "config.yaml").write_text(config)
    plane.kubectl("apply", "-k", folder)


def by_helm(plane, manifests, _folder, config):
    where = f"--kubeconfig={plane.kubeconfig}", f"--namespace={OPERATOR_NAMESPACE}"
    if manifests == MANIFESTS:
        helm("upgrade", "cb", CHART, *where, "--reuse-values")
    else:
        values = yaml.safe_dump({"replicas": 0, "config": yaml.safe_load(config)})
        helm("install", "cb", manifests / "chart", *where, "--create-namespace", "--values=-", input=values)


def on(pool, app, cpu, **spec):
    return shape(cpu, labels={"app": app}, nodeSelector={"pool": pool}, **spec)


def annotated(name, value):
    return {"metadata": {"annotations": {f"{PREFIX}{name}": value}}}


def more_buffers(cluster):
    """Beside the examples: each way to hold room, each way to fall short, and one answer that was wrong."""
    for pool in ("spread", "apart", "full", "ports"):
        cluster.create(*(node(f"{pool}-{zone}", labels={"pool": pool, ZONE: zone}) for zone in "ab"))
    cluster.create(
        workload("spread", on("spread", "spread", "1", topologySpreadConstraints=[spread(ZONE, app="spread")]), 2),
        buffer("spread", kind="Deployment", replicas=4, **HOLD),
        *buffered("apart", on("apart", "apart", "1", affinity=apart(term(HOSTNAME, "apart"))), 2, **HOLD),
        *buffered("waiting", on("full", "waiting", "2"), 6, **HOLD),
        *buffered("large", on("full", "large", "64"), 1),
        buffer("dangling", replicas=1),
        daemon_set("agent", on("ports", "agent", "10m", port={"hostPort": 80})),
        *buffered("corrected", on("ports", "corrected", "1", port={"hostPort": 80}), 1),
    )
    rationed = buffered("rationed", on("ports", "rationed", "1"), 5)
    cluster.create(quota({"requests.cpu": "2"}), *rationed, namespace=cluster.new_namespace())


def remembered_sizes(cluster):
    """Three sizes that the cluster no longer shows, so that only the memory in their PodTemplates keeps them."""
    in_pool = on_nodes({"matchExpressions": [{"key": "pool", "operator": "In", "values": ["share"]}]})
    passing = pod("once", on("once", "once", "1"), "once"), pod("share", on("share", "share", "2"), "share")
    cluster.create(
        *(node(pool, "8", labels={"pool": pool}) for pool in ("once", "share")),
        node("small", "2", labels={"pool": "spare"}),
        *buffered("once", on("once", "once", "1"), 3, **annotated("refill", "never")),
        *buffered("share", shape("1", affinity=in_pool), 0, **annotated("pool-percentage", "100")),
        *buffered("spare", on("spare", "spare", "1"), 0, **annotated("spare-nodes", "1")),
        pod("full", on("spare", "full", "2"), "small"),
        *passing,
    )
    cluster.expect("spare", replicas=2, Ready="WaitingForCapacity")
    cluster.expect("once", replicas=2)
    cluster.expect("share", replicas=2)
    cluster.delete(*passing)
    cluster.create(node("large", "8", labels={"pool": "spare"}))
    for name in ("once", "share", "spare"):
        cluster.expect(name, replicas=2, readyReplicas=2)


def buffers_since_the_first_release(cluster):
    budgeted = cluster.new_namespace({"tier": "team"})
    cluster.create(*buffered("budgeted", on("gpu", "budgeted", "10"), 9), namespace=budgeted)
    cluster.create(
        node("warm", labels={"pool": "warm"}),
        *buffered("warm", on("warm", "warm", "1"), 2, **annotated("prepull-images", "true"), **HOLD),
        *buffered("scheduled", on("warm", "scheduled", "1"), 0, **annotated("schedule", "00:00-24:00 = 1")),
    )
    remembered_sizes(cluster)
    cluster.expect("budgeted", budgeted, replicas=5, LimitedByQuotas="BudgetAllocated")
    cluster.expect("warm", readyReplicas=2)
    cluster.expect("scheduled", replicas=1)


def snapshot(cluster):
    """All that users and autoscalers rely on, by buffer and field. Messages are prose, and may be reworded."""
    facts = {}
    for each in cluster.plane.api.items(BUFFER):
        name, status = each["metadata"]["name"], each.get("status", {})
        facts |= {(name, one["type"]): one | {"message": ""} for one in status.pop("conditions", ())}
        facts |= {(name, field): value for field, value in status.items()}
    for each in cluster.plane.api.items(POD_TEMPLATE):
        metadata = each["metadata"]
        facts[metadata["name"], "template"] = metadata["uid"], each["template"]
        facts[metadata["name"], "memory"] = metadata.get("annotations", {}).get(MEMORY_ANNOTATION)
    for each in cluster.bound(PLACEHOLDERS):
        facts[each["metadata"]["name"], "node"] = each["spec"]["nodeName"]
    return facts


def settled(cluster):
    def unchanged():
        cluster.run_kubelets()
        before = snapshot(cluster)
        time.sleep(QUIET_SECONDS)
        answered = [name for name, field in before if field == "ReadyForProvisioning"]
        return snapshot(cluster) == before and len(answered) == len(cluster.plane.api.items(BUFFER)) and before

    return eventually(unchanged, 60)


@pytest.mark.parametrize(("release", "install"), [(FIRST_RELEASE, by_kustomize), (LAST_RELEASE, by_helm)])
def test_an_upgrade_keeps_every_right_status_and_all_held_room(tmp_path, release, install):
    old = released(tmp_path, release)
    # The example in that release's manual has every key that it knew.
    (config,) = blocks("yaml", (old / "docs/configuration.md").read_text())
    with bare_plane() as plane:
        cluster = BareCluster(plane)
        install(plane, old / "manifests", tmp_path / "overlay", config)
        first = Install(cluster, OPERATOR_NAMESPACE).start(source=old / "operator")
        cluster.create(*demo_cluster(provider_for(Config())))
        plane.kubectl("apply", "-f", old / "examples")
        more_buffers(cluster)
        eventually(lambda: len(cluster.bound(PLACEHOLDERS)) == 12, 60)
        cluster.expect("waiting", readyReplicas=4)
        if release == FIRST_RELEASE:
            cluster.expect("corrected", readyReplicas=0, Ready="WaitingForCapacity")
        else:
            buffers_since_the_first_release(cluster)
        before = settled(cluster)
        assert "capacitybuffer_other_writer" not in first.get("/metrics")[1], "this is not an earlier release"

        # As in a rolling update, the new replica is ready before the old one stops.
        install(plane, MANIFESTS, tmp_path / "overlay", config)
        second = Install(cluster, OPERATOR_NAMESPACE).start()
        first.process.popen.send_signal(signal.SIGTERM)
        eventually(lambda: second.leads, 40)
        cluster.expect("corrected", readyReplicas=0, Ready="UnitTooLarge")
        after = settled(cluster)

        changes = {
            key: (before.get(key), after.get(key)) for key in before | after if before.get(key) != after.get(key)
        }
        assert changes.keys() == CORRECTED[release], pprint.pformat(changes) + second.log
        assert len(cluster.placeholders("waiting")) == 6
        eventually(lambda: second.reports_guard("enforced"))

        # The placeholders that it took over are now its own to remove.
        cluster.patch(buffer("apart"), {"spec": {"replicas": 1}})
        eventually(lambda: len(cluster.placeholders("apart")) == 1)
        assert "ERROR" not in second.log
