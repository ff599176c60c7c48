"""Follows the manual from an empty cluster and back, with its commands exactly as they are written."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capacitybuffer.model.names import OPERATOR_NAMESPACE
from capacitybuffer.sandbox.binaries import fetch
from tests.integration.cluster import PLACEHOLDERS, eventually
from tests.integration.installs import BareCluster, Install, bare_plane
from tests.manual import ROOT, blocks, section
from tests.objects import node, shape, thing, workload

PLATFORMS = "platforms/cluster-autoscaler.md", "platforms/eks-karpenter.md", "platforms/vke.md"


class Reader:
    """Types commands in a copy of the checkout."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        for name in ("crds", "manifests", "docs/samples"):
            shutil.copytree(ROOT / name, folder / name)
        programs = Path(sys.executable).parent, cluster.plane.binaries, fetch(["kubernetes-helm"]), os.environ["PATH"]
        self.environment = os.environ | {
            "PATH": os.pathsep.join(map(str, programs)),
            "KUBECONFIG": str(cluster.plane.kubeconfig),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def follow(self, page, heading, only=slice(None)):
        """Runs a section's commands while the kubelets work, and returns what they print."""
        script = "".join(blocks("sh", section(page, heading))[only])
        assert script, (page, heading)
        with (printed := self.folder / "printed").open("w") as out:
            command = "sh", "-ec", script
            with subprocess.Popen(command, cwd=self.folder, env=self.environment, stdout=out, stderr=out) as shell:
                deadline = time.monotonic() + 60
                while shell.poll() is None and time.monotonic() < deadline:
                    self.cluster.run_kubelets()
                    time.sleep(0.1)
                shell.kill()
        assert shell.returncode == 0, script + printed.read_text()
        return printed.read_text()


def everything(plane):
    """Every object in the cluster but Events, which expire by themselves, and the control plane's own Leases."""
    kinds = plane.kubectl("api-resources", "--verbs=list,delete", "--output=name").split()
    lasting = ",".join(kind for kind in kinds if not kind.startswith("events"))
    columns = "--output=custom-columns=KIND:.kind,NAMESPACE:.metadata.namespace,NAME:.metadata.name"
    rows = {tuple(line.split()) for line in plane.kubectl("get", lasting, "--all-namespaces", columns).splitlines()}
    return {row for row in rows if row[:2] != ("Lease", "kube-system")}


def hold_room_for_one_workload(reader):
    for page in PLATFORMS:
        reader.follow(page, "From nothing to a Ready buffer", only=slice(1, None))
        assert len(reader.cluster.bound(PLACEHOLDERS)) == 5


def share_a_buffer(reader):
    reader.follow("sharing.md", "3. Apply it")
    assert len(reader.cluster.placeholders("shared", "shop")) == reader.cluster.status("shared", "shop")["replicas"] > 0


def find_out_why_a_buffer_is_short(reader):
    reader.follow("runbook.md", "Get more room for a while")
    reader.cluster.expect("web", "default", replicas=200, Ready="WaitingForCapacity")
    shown = " ".join(reader.follow("runbook.md", "Find out why a buffer is short").split())
    assert "WaitingForCapacity" in shown and "of 200" in shown and "cpu" in shown


def turn_everything_off(reader):
    reader.follow("runbook.md", "Turn every buffer off", only=slice(1))
    eventually(lambda: not reader.cluster.pods(PLACEHOLDERS))
    reader.follow("runbook.md", "Turn every buffer off", only=slice(1, None))
    reader.cluster.expect("web", "default", replicas=5, readyReplicas=5)


@pytest.fixture(scope="module")
def cluster():
    """One for both tools, since neither may leave anything behind."""
    with bare_plane() as plane:
        cluster = BareCluster(plane)
        cluster.create(node("a", "200", "800Gi"), thing("v1", "Namespace", "shop"))
        cluster.create(workload("web", shape("10"), 1), namespace="default")
        eventually(lambda: cluster.bound("default"))
        yield cluster


@pytest.mark.parametrize(
    ("tool", "tasks"),
    [
        ("Helm", (hold_room_for_one_workload, share_a_buffer, find_out_why_a_buffer_is_short, turn_everything_off)),
        ("Kustomize", (hold_room_for_one_workload,)),
    ],
    ids=["Helm", "Kustomize"],
)
def test_a_reader_can_install_it_use_it_and_leave_nothing_behind(cluster, tmp_path, tool, tasks):
    plane = cluster.plane
    reader, before = Reader(cluster, tmp_path), everything(plane)

    (tmp_path / "kustomization.yaml").write_text(*blocks("yaml", section("install.md", "Install with Kustomize")))
    reader.follow("install.md", f"Install with {tool}")
    operator = Install(cluster, OPERATOR_NAMESPACE).start()
    for task in tasks:
        task(reader)
    assert cluster.bound(PLACEHOLDERS) and "ERROR" not in operator.log

    # The process stands in for the Deployment's Pods, and would outlive them.
    plane.stop(operator.process)
    reader.follow("install.md", f"Uninstall with {tool}")
    readers_own = {("PodTemplate", "shop", "shared")} if share_a_buffer in tasks else set()
    assert everything(plane) == before | readers_own
