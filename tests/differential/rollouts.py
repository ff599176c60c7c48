"""Workloads for a scenario's buffers, with what their controllers would have made of them."""

import copy

from tests import objects

REVISION = "pod-template-hash"
_NUMBER = "deployment.kubernetes.io/revision"


def add_rollout(case, chance, buffer):
    """Adds a Deployment between two revisions, and returns its buffer."""
    buffer.pod["metadata"]["labels"]["workload"] = buffer.name
    template = copy.deepcopy(buffer.pod)
    old, new = chance.randint(1, 2), chance.randint(0, 2)
    deployment = objects.workload(buffer.name, template, old + new)
    deployment["metadata"] |= {"uid": buffer.name, "annotations": {_NUMBER: "2"}}
    case.add(deployment, buffer.namespace)
    before = copy.deepcopy(template)
    before["spec"]["containers"][0]["image"] = "app:before"
    _add_revision(case, chance, deployment, 1, before, old)
    buffer.pod["metadata"]["labels"][REVISION] = _add_revision(case, chance, deployment, 2, template, new)
    return [objects.buffer(buffer.name, kind="Deployment", group="apps", replicas=buffer.size)]


def _add_revision(case, chance, deployment, number, template, replicas):
    revision = f"{chance.getrandbits(32):08x}"
    name, namespace = f"{deployment['metadata']['name']}-{revision}", deployment["metadata"]["namespace"]
    template = copy.deepcopy(template)
    labels = template["metadata"]["labels"]
    labels[REVISION] = revision
    created = {"creationTimestamp": f"2026-0{number}-01T00:00:00Z"}
    replica_set = objects.workload(name, template, replicas, "ReplicaSet")
    replica_set["metadata"] |= {"uid": name, "labels": labels, "annotations": {_NUMBER: str(number)}, **created}
    replica_set["metadata"] |= _owned_by(deployment)
    case.add(replica_set, namespace)
    for index in range(replicas):
        body = objects.pod(f"{name}-{index}", template, chance.choice(case.node_names), **created)
        body["metadata"] |= _owned_by(replica_set)
        # Claims in use are drawn with the drivers.
        body["spec"] = {key: value for key, value in body["spec"].items() if key not in ("volumes", "resourceClaims")}
        case.add(body, namespace)
    return revision


def _owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")} | {"controller": True}
    return {"ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}


def stateful_set(buffer):
    """A StatefulSet whose claim templates stand for the Pod's ephemeral volumes, and its buffer."""
    template = copy.deepcopy(buffer.pod)
    volumes = template["spec"]["volumes"]
    template["spec"]["volumes"] = [each for each in volumes if "ephemeral" not in each]
    claims = [
        {"metadata": {"name": each["name"]}, **each["ephemeral"]["volumeClaimTemplate"]}
        for each in volumes
        if "ephemeral" in each
    ]
    return [
        objects.workload(buffer.name, template, kind="StatefulSet", volumeClaimTemplates=claims, serviceName="none"),
        objects.buffer(buffer.name, kind="StatefulSet", group="apps", replicas=buffer.size),
    ]
