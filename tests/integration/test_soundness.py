"""If `readyReplicas` is N, then N more Pods start with no new node: on random clusters, with the real scheduler.

SOUNDNESS_SEEDS chooses the seeds, as in `7`, `7,19` or `0-299`.
"""

import os
from collections import Counter
from dataclasses import dataclass

import pytest

from capacitybuffer.model.kinds import BUFFER, NODE, POD
from capacitybuffer.model.names import ZONE
from capacitybuffer.model.quantity import thousandths
from capacitybuffer.sandbox.simulation import Autoscaler
from tests.integration.lockstep import SITE, Lockstep, Site, labels_of, name_of, node_of, steady, until
from tests.integration.upset_clusters import ADDRESSES, ANCHOR, DENSE_TYPE, STRANGERS, Scenario
from tests.objects import HOLD, buffered, pod, shape

AT_ONCE = 20
MOST_ADDED = 6
QUIET = 3
PATIENCE = 90


def chosen_seeds():
    seeds = []
    for part in os.environ.get("SOUNDNESS_SEEDS", "0-11").split(","):
        first, _, last = part.partition("-")
        seeds += range(int(first), int(last or first) + 1)
    return seeds


class Broken(Exception):
    pass


@dataclass(frozen=True)
class ZonePool:
    trial: "Trial"
    zone: str
    size: int = 0

    def node(self, number):
        return self.trial.own(self.trial.scenario.node(f"new-{self.zone}-{number}", self.zone))


class Trial(Site):
    def __init__(self, lockstep, seed):
        self.seed = seed
        self.scenario = Scenario(seed)
        super().__init__(lockstep, f"seed-{seed}", [unit.app for unit in self.scenario.units])
        pools = [ZonePool(self, zone) for zone in self.scenario.zones]
        self._autoscaler = Autoscaler(lockstep.plane.api, pools, MOST_ADDED, boot_seconds=1)
        self.was_ready = False
        self.promised = 0
        self.failure = None

    def run(self):
        try:
            yield from self._hold_upset_and_use()
        except Broken as broken:
            self.failure = f"SOUNDNESS_SEEDS={self.seed}: {broken}\n{self.describe()}\n{self.scenario}"
        namespace = self.cluster.namespace
        self.cluster.call("DELETE", BUFFER.path(namespace))
        self.cluster.call("DELETE", f"/api/v1/namespaces/{namespace}/podtemplates")
        self.cluster.call("DELETE", POD.path(namespace))
        yield from until(lambda: not self.placeholders(), PATIENCE)
        self.cluster.call("DELETE", f"{NODE.path()}?labelSelector={SITE}={self.name}")

    def _hold_upset_and_use(self):
        scenario = self.scenario
        self.create(*scenario.nodes, *scenario.pods)
        for unit in scenario.units:
            self.create(*buffered(unit.app, unit.pod, unit.replicas, **HOLD))
        if not (yield from until(lambda: all(self._ready(unit) is not None for unit in scenario.units), PATIENCE)):
            raise Broken("a buffer got no readyReplicas")
        yield from self._settle(autoscale=True)
        self.was_ready = all(self._ready(unit) == unit.replicas for unit in scenario.units)

        for upset in scenario.upsets:
            self._upset(upset)
            yield
        yield from self._settle(autoscale=scenario.autoscaler_mends)
        # Those that still wait would take the room that is promised to the next ones.
        waiting = [each for each in self.pods() if not node_of(each)]
        self._delete(*waiting)
        if scenario.fills_the_rest:
            self._fill_the_rest()

        # One at a time: the scheduler may give a Pod the other buffer's room, which that buffer must then own up to.
        for unit in scenario.random.sample(scenario.units, len(scenario.units)):
            yield from self._settle(autoscale=False)
            yield from self._use(unit)

    def _settle(self, autoscale):
        def state():
            if autoscale:
                self._autoscaler.step(self.pods() + self.placeholders())
            return self.state(), len(self._autoscaler.added)

        if not (yield from steady(state, QUIET, PATIENCE)):
            raise Broken(f"the placeholders or the status still change after {PATIENCE} s")

    def _use(self, unit):
        count, before = self._ready(unit), self.describe()
        self.promised += count
        if self.scenario.density and count > self._addresses_left():
            raise Broken(f"{unit.app} has {count} ready, but there are addresses for {self._addresses_left()}")
        names = {f"{unit.app}-next-{number}" for number in range(count)}
        self.create(*(pod(name, unit.pod) for name in sorted(names)))
        if not (yield from until(lambda: names <= set(map(name_of, self.bound())), PATIENCE / 2)):
            started = len(names & set(map(name_of, self.bound())))
            raise Broken(f"{unit.app} had {count} ready, and {started} started\nBefore:\n{before}\nAfter:")

    def _ready(self, unit):
        return self.status(unit.app).get("readyReplicas")

    def _addresses_left(self):
        """On the nodes with placeholders. The scheduler would bind a Pod that gets none, so binding proves nothing."""
        real = Counter(node_of(each) for each in self.bound() if not each["spec"].get("hostNetwork"))
        held = Counter(filter(None, map(node_of, self.placeholders())))
        return sum(max(0, min(count, ADDRESSES - real[name])) for name, count in held.items())

    def _upset(self, upset):
        pick = self.scenario.random.choice
        unit = pick(self.scenario.units)
        # Mostly where it hurts.
        holding = sorted(set(filter(None, map(node_of, self.placeholders()))))
        target = pick(holding * 3 + sorted(map(name_of, self.nodes())))
        short_name = target.removeprefix(f"{self.name}-")
        node_changes = {
            "cordon": {"spec": {"unschedulable": True}},
            "taint": {"spec": {"taints": [{"key": "maintenance", "effect": "NoSchedule"}]}},
            "move to another zone": {"metadata": {"labels": {ZONE: self._another_zone(target)}}},
            "change tier": {"metadata": {"labels": {"tier": "poor"}}},
        }
        if upset in node_changes:
            self.cluster.call("PATCH", NODE.path("", target), node_changes[upset])
        elif upset == "scale up":
            self.create(*(pod(f"{unit.app}-more-{number}", unit.pod) for number in range(pick((1, 2, 3)))))
        elif upset == "scale down":
            self._delete(*self.pods(app=unit.app)[: pick((1, 2, 3))])
        elif upset == "move anchor":
            self._delete(*self.pods(app="db"))
            self.create(pod("db-moved", ANCHOR, pick(self.scenario.nodes)["metadata"]["name"]))
        else:
            self.create(pod("stranger", pick(STRANGERS), short_name))

    def _another_zone(self, node_name):
        (zone,) = (labels_of(node)[ZONE] for node in self.nodes() if name_of(node) == node_name)
        return self.scenario.random.choice([each for each in self.scenario.zones if each != zone])

    def _fill_the_rest(self):
        """Takes all the CPU that nobody holds, so that only the held room is left."""
        free = {name_of(node): self.scenario.cores * 1000 for node in self.nodes()}
        for each in filter(node_of, self.pods() + self.placeholders()):
            requests = each["spec"]["containers"][0]["resources"].get("requests", {})
            free[node_of(each)] -= thousandths(requests.get("cpu", "0"))
        for name, cpu in free.items():
            if cpu > 0:
                # On the host network, so that it takes no address from a placeholder.
                filler = shape(f"{cpu}m", labels={"app": "filler"}, hostNetwork=True)
                self.create(pod(f"filler-{name}", filler, name.removeprefix(f"{self.name}-")))

    def _delete(self, *pods):
        for each in pods:
            self.cluster.call("DELETE", POD.path(self.cluster.namespace, name_of(each)))


@pytest.mark.slice
@pytest.mark.timeout(3600)
def test_as_many_pods_start_as_were_ready(cluster, capsys):
    lockstep = Lockstep(cluster.plane)
    trials = [Trial(lockstep, seed) for seed in chosen_seeds()]
    cluster.operator(config={"network": {"model": "vpc-cni"}, "ecsInstanceTypes": [DENSE_TYPE]})
    lockstep.run([trial.run() for trial in trials], AT_ONCE)

    failures = [trial.failure for trial in trials if trial.failure]
    were_ready = sum(trial.was_ready for trial in trials)
    promised = sum(trial.promised > 0 for trial in trials)
    with capsys.disabled():
        print(
            f"\nOf {len(trials)} seeds, {were_ready} got Ready, {promised} still had room after the upsets "
            f"({sum(trial.promised for trial in trials)} Pods in all), and {len(failures)} failed"
        )
    if failures:
        pytest.fail("\n\n".join(failures), pytrace=False)
    # A count of 0 is always sound. Some seeds ask for what cannot be had, so a handful of them proves nothing.
    if len(trials) >= 10:
        assert min(were_ready, promised) >= len(trials) / 2
