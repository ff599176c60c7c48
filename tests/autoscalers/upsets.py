"""What may happen to a trial once its room is there.

A running Pod stays where it is when its place stops suiting it. So wherever placeholders have to move, the twin's Pods
start again, and ask the autoscaler for what as many new Pods would.
"""

from capacitybuffer.model.kinds import DEPLOYMENT, NODE, POD
from tests.integration.lockstep import name_of

TAINT = {"key": "maintenance", "effect": "NoSchedule"}


def cordon(trial):
    _patch_pool(trial, {"unschedulable": True})
    trial.restart_real_pods()


def taint(trial):
    _patch_pool(trial, {"taints": [TAINT]})
    trial.restart_real_pods()


def drain(trial):
    for node in trial.pool_nodes():
        trial.cluster.plane.kubectl("drain", name_of(node), "--timeout=20s")


def burst(pods):
    def upset(trial):
        trial.cluster.call("PATCH", DEPLOYMENT.path(trial.cluster.namespace, "web"), {"spec": {"replicas": pods}})

    return upset


def finish(deployment):
    def upset(trial):
        trial.cluster.call("DELETE", DEPLOYMENT.path(trial.cluster.namespace, deployment))

    return upset


def move(old_pod, new_pod):
    def upset(trial):
        trial.create(new_pod)
        trial.cluster.call("DELETE", POD.path(trial.cluster.namespace, old_pod))
        trial.restart_real_pods()

    return upset


def _patch_pool(trial, spec):
    for node in trial.pool_nodes():
        trial.cluster.call("PATCH", NODE.path("", name_of(node)), {"spec": spec})
