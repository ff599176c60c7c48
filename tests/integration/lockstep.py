"""Many slow trials at once on one control plane.

A trial is a generator that yields whenever it waits. All of them take a step on each look at the cluster, so the API
server lists its Pods once for everybody, and there are no threads.
"""

import copy
import time
from collections import defaultdict

from capacitybuffer.model.kinds import BUFFER, NODE, POD
from capacitybuffer.model.names import BUFFER_LABEL, HOSTNAME, buffer_id
from capacitybuffer.sandbox.simulation import play_kubelet
from tests.integration.cluster import PLACEHOLDERS, Cluster
from tests.objects import message, reason

SITE = "site"
"""The node label that keeps a trial's Pods on its own nodes."""

_PAUSE_SECONDS = 0.5


def name_of(body):
    return body["metadata"]["name"]


def labels_of(body):
    return body["metadata"].get("labels", {})


def node_of(pod):
    return pod["spec"].get("nodeName")


def until(check, seconds):
    """Waits for `check` to hold on a fresh look. Returns whether it came to."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        if check():
            return True
    return False


def steady(read, quiet, seconds):
    """Waits until `read` has given one answer for `quiet` seconds and three looks. Returns whether it came to."""
    last, since, looks = None, 0, 0

    def check():
        nonlocal last, since, looks
        now = read()
        if now != last:
            last, since, looks = now, time.monotonic(), 0
        looks += 1
        return looks >= 3 and time.monotonic() > since + quiet

    return (yield from until(check, seconds))


class Lockstep:
    def __init__(self, plane):
        self.plane = plane
        self.chores = []
        """Called after each look, before the trials."""

    def run(self, trials, at_once=None):
        waiting, running = list(trials), []
        while waiting or running:
            while waiting and len(running) < (at_once or float("inf")):
                running.append(waiting.pop(0))
            self._look()
            running = [trial for trial in running if next(trial, "done") != "done"]
            time.sleep(_PAUSE_SECONDS)

    def _look(self):
        self.plane.check()
        api = self.plane.api
        self.nodes, self.pods, self.buffers = defaultdict(list), defaultdict(list), defaultdict(list)
        for node in api.items(NODE):
            self.nodes[labels_of(node).get(SITE)].append(node)
        pods = api.items(POD)
        for pod in pods:
            self.pods[pod["metadata"]["namespace"], labels_of(pod).get(BUFFER_LABEL)].append(pod)
        for buffer in api.items(BUFFER):
            self.buffers[buffer["metadata"]["namespace"]].append(buffer)
        play_kubelet(api, pods)
        for chore in self.chores:
            chore()


class Site:
    """One trial's namespace and nodes, as of the last look."""

    def __init__(self, lockstep, name, buffer_names):
        self.name = name
        self.cluster = Cluster(lockstep.plane)
        self.buffer_ids = {each: buffer_id((self.cluster.namespace, each)) for each in buffer_names}
        self._lockstep = lockstep

    def nodes(self):
        return self._lockstep.nodes[self.name]

    def pods(self, **labels):
        pods = self._lockstep.pods[self.cluster.namespace, None]
        return [pod for pod in pods if labels.items() <= labels_of(pod).items()]

    def bound(self, **labels):
        return [pod for pod in self.pods(**labels) if node_of(pod)]

    def placeholders(self):
        return [pod for each in self.buffer_ids.values() for pod in self._lockstep.pods[PLACEHOLDERS, each]]

    def status(self, name):
        buffers = self._lockstep.buffers[self.cluster.namespace]
        return next((each.get("status", {}) for each in buffers if name_of(each) == name), {})

    def node_state(self):
        return {name_of(node): (labels_of(node), node["spec"]) for node in self.nodes()}

    def pod_state(self):
        return {pod["metadata"]["uid"]: node_of(pod) for pod in self.pods() + self.placeholders()}

    def state(self):
        """All that stands still once the site has settled."""
        return self.node_state(), self.pod_state(), [message(self.status(name)) for name in self.buffer_ids]

    def describe(self):
        lines = []
        for name in self.buffer_ids:
            lines.append(f"buffer {name}: {reason(self.status(name))}: {message(self.status(name))}")
        for node in self.nodes():
            room = {key: amount for key, amount in node["status"]["allocatable"].items() if key != "memory"}
            labels = {key: value for key, value in labels_of(node).items() if "zone" in key or "/" not in key}
            closed = {key: node["spec"][key] for key in ("unschedulable", "taints") if key in node["spec"]}
            lines.append(f"node {name_of(node)} {room} {labels} {closed or ''}")
            lines.append(f"    Pods: {[name_of(pod) for pod in self.pods() if node_of(pod) == name_of(node)]}")
            for name, label in self.buffer_ids.items():
                held = [node_of(pod) for pod in self._lockstep.pods[PLACEHOLDERS, label]].count(name_of(node))
                lines += [f"    placeholders of {name}: {held}"] if held else []
        for pod in self.pods() + self.placeholders():
            if not node_of(pod):
                lines.append(f"waiting {name_of(pod)}: {message(pod['status'], 'PodScheduled')[:300]}")
                lines.append(f"    {pod['spec'].get('affinity')} {pod['status'].get('nominatedNodeName', '')}")
        return "\n".join(lines)

    def own(self, body):
        """A copy for this site alone: a node gets its name and label, and Pods may run on no other site's nodes."""
        body = copy.deepcopy(body)
        if body["kind"] == "Node":
            name = f"{self.name}-{name_of(body)}"
            body["metadata"] |= {"name": name, "labels": labels_of(body) | {SITE: self.name, HOSTNAME: name}}
        elif body["kind"] != "CapacityBuffer":
            holder = body if body["kind"] == "Pod" else body.get("template") or body["spec"]["template"]
            spec = holder["spec"]
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | {SITE: self.name}
            spec["terminationGracePeriodSeconds"] = 0
            if "nodeName" in spec:
                spec["nodeName"] = f"{self.name}-{spec['nodeName']}"
        return body

    def create(self, *bodies):
        self.cluster.create(*map(self.own, bodies))
