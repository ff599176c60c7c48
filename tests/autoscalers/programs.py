"""The real autoscalers, each with its kwok provider, which makes Node objects in place of machines.

The environment says where they are:

    CLUSTER_AUTOSCALER  the program
    KARPENTER           the program from Karpenter's kwok folder, built to listen on loopback
    KARPENTER_CRDS      the folder of its CRDs
"""

import json
import os
from pathlib import Path

import pytest

from capacitybuffer.model.names import ACTIVE_CAPACITY, HOSTNAME, INSTANCE_TYPE, PLACEHOLDER_PODS, ZONE
from capacitybuffer.sandbox.processes import free_ports
from tests.autoscalers.cases import MACHINES, ZONES
from tests.autoscalers.kubelet import STARTUP_TAINT
from tests.autoscalers.upsets import TAINT
from tests.integration.lockstep import SITE
from tests.objects import thing


def _path_from(variable, what):
    path = os.environ.get(variable)
    if not path:
        pytest.fail(f"set {variable} to the path of {what}, or leave this set-up out with -k", pytrace=False)
    if not Path(path).exists():
        pytest.fail(f"{variable} should be the path of {what}, but {path} does not exist", pytrace=False)
    return Path(path).resolve()


def _apply(plane, *objects):
    plane.kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def _environment(plane, **more):
    """Nothing of ours is passed on, so the program can find no cluster but this one."""
    return {"KUBECONFIG": str(plane.kubeconfig), "HOME": str(plane.folder), **more}


class ClusterAutoscaler:
    strategy = PLACEHOLDER_PODS
    refusal = "NotTriggerScaleUp"
    flags = ()

    def __init__(self):
        self._program = _path_from("CLUSTER_AUTOSCALER", "Cluster Autoscaler's program")

    def start(self, plane, pools):
        """`pools` are by site. Returns the process."""
        groups = [self._group(site, pool, zone) for site, pool in pools.items() for zone in pool.zones]
        templates = {"apiVersion": "v1", "kind": "List", "items": groups}
        config = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "nodegroups": {"fromNodeLabelKey": "group"},
            "nodes": {"skipTaint": True},
            "configmap": {"name": "templates"},
        }
        _apply(
            plane,
            thing("v1", "ConfigMap", "kwok-provider-config", data={"config": json.dumps(config)}),
            thing("v1", "ConfigMap", "templates", data={"templates": json.dumps(templates)}),
        )
        command = [
            self._program,
            "--cloud-provider=kwok",
            f"--kubeconfig={plane.kubeconfig}",
            f"--address=127.0.0.1:{free_ports(1)[0]}",
            "--leader-elect=false",
            "--kube-client-qps=200",
            "--kube-client-burst=400",
            "--scan-interval=1s",
            # It waits this long by itself, but only while no other Pod has waited longer.
            "--new-pod-scale-up-delay=2s",
            "--scale-down-unneeded-time=8s",
            "--scale-down-delay-after-add=0s",
            "--scale-down-delay-after-delete=0s",
            "--scale-down-delay-after-failure=1s",
            "--unremovable-node-recheck-timeout=2s",
            "--node-delete-delay-after-taint=1s",
            "--max-scale-down-parallelism=100",
            "--max-drain-parallelism=10",
            # Or it would take one node's taint for its whole group's.
            f"--status-taint={TAINT['key']}",
            "--v=1",
            *self.flags,
        ]
        environment = _environment(plane, KWOK_PROVIDER_MODE="local", POD_NAMESPACE="default")
        return plane.spawn("cluster-autoscaler", command, environment)

    def _group(self, site, pool, zone):
        node = pool.machine.node(f"{site}-{zone}", zone, taints=[*pool.taints, STARTUP_TAINT])
        node["metadata"]["annotations"] = {"cluster-autoscaler.kwok.nodegroup/max-count": str(pool.most)}
        node["metadata"]["labels"] |= {SITE: site, "group": f"{site}-{zone}"}
        del node["metadata"]["labels"][HOSTNAME]
        return node


class Injection(ClusterAutoscaler):
    """It reads the buffers' statuses and makes up Pods of its own, so there are no placeholders."""

    strategy = ACTIVE_CAPACITY
    flags = ("--capacity-buffer-pod-injection-enabled=true", "--capacity-buffer-controller-enabled=false")


class Karpenter:
    strategy = PLACEHOLDER_PODS
    refusal = "FailedScheduling"

    def __init__(self):
        self._program = _path_from("KARPENTER", "Karpenter's kwok program")
        self._crds = _path_from("KARPENTER_CRDS", "the folder of Karpenter's CRDs")

    def start(self, plane, pools):
        # The folder also has a CapacityBuffer CRD, which would replace ours.
        files = [f"--filename={file}" for file in self._crds.glob("karpenter*.yaml")]
        plane.kubectl("create", *files)
        plane.kubectl("wait", "--for=condition=Established", *files)
        node_class = thing("karpenter.kwok.sh/v1alpha1", "KWOKNodeClass", "default")
        _apply(plane, node_class, *(self._node_pool(site, pool) for site, pool in pools.items()))
        types = plane.folder / "instance-types.json"
        types.write_text(json.dumps([self._instance_type(machine) for machine in MACHINES]))
        metrics, health = free_ports(2)
        command = [
            self._program,
            f"--instance-types-file-path={types}",
            f"--metrics-port={metrics}",
            f"--health-probe-port={health}",
            "--disable-leader-election",
            "--disable-cluster-state-observability",
            "--batch-max-duration=3s",
        ]
        return plane.spawn("karpenter", command, _environment(plane))

    def _node_pool(self, site, pool):
        node = {
            "nodeClassRef": {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"},
            "requirements": [_one_of(INSTANCE_TYPE, pool.machine.name), _one_of(ZONE, *pool.zones)],
            "taints": list(pool.taints),
        }
        spec = {
            "template": {"metadata": {"labels": {SITE: site}}, "spec": node},
            "limits": {"cpu": pool.most * len(pool.zones) * pool.machine.cores},
            "disruption": {"consolidateAfter": "5s", "budgets": [{"nodes": "100%"}]},
        }
        return thing("karpenter.sh/v1", "NodePool", site, spec=spec)

    def _instance_type(self, machine):
        on_demand = _one_of("karpenter.sh/capacity-type", "on-demand")
        return {
            "name": machine.name,
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": {"cpu": str(machine.cores), "memory": "16Gi", "pods": "110", **machine.more},
            "offerings": [{"Price": 1, "Requirements": [on_demand, _one_of(ZONE, zone)]} for zone in ZONES],
        }


def _one_of(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}


SET_UPS = {"cluster_autoscaler": ClusterAutoscaler, "injection": Injection, "karpenter": Karpenter}
