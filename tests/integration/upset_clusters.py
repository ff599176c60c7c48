"""Small random clusters with buffers that hold room, and what then goes wrong in them. A seed decides everything."""

import random
from dataclasses import dataclass

from capacitybuffer.model.names import HOSTNAME, ZONE
from capacitybuffer.providers.vke.density import ENI_IP
from tests.objects import apart, node, pod, shape, spread, term, together

ADDRESSES = 4
DENSE_TYPE = {"name": "ecs.test.dense", "enis": 2, "ipsPerENI": ADDRESSES}
"""Made up, so that a few Pods reach its density."""

UPSETS = ("cordon", "taint", "move to another zone", "change tier", "scale up", "scale down", "move anchor", "stranger")
PORT = {"hostPort": 8080}
ANCHOR = shape(labels={"app": "db"})
STRANGERS = (
    shape(labels={"app": "stranger"}, port=PORT),
    shape(labels={"app": "stranger"}, affinity=apart(term(HOSTNAME, "web"))),
    shape(labels={"app": "stranger"}, affinity=apart(term(ZONE, "web"))),
    shape(labels={"app": "noisy"}),
)


@dataclass(frozen=True)
class Unit:
    app: str
    pod: dict
    replicas: int
    rules: list


class Scenario:
    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.random.choice
        self.zones = [f"{zone}{seed}" for zone in "abc"[: pick((2, 3, 3))]]
        self.density = pick((None, None, None, "advertised", "unadvertised"))
        self.cores = pick((2, 4))
        zones = self.zones + [pick(self.zones) for _ in range(pick((0, 0, 1, 2)))]
        self.nodes = [self.node(f"n{number}", zone) for number, zone in enumerate(zones)]
        self.units = [self._unit(app) for app in ("web", "api")[: pick((1, 1, 2))]]
        self.pods = [pod("db", ANCHOR, pick(self.nodes)["metadata"]["name"])]
        for unit in self.units:
            self.pods += self._running(unit)
        self.upsets = self.random.sample(UPSETS, pick((1, 2, 2, 3)))
        self.autoscaler_mends = self.random.random() < 0.6
        self.fills_the_rest = self.random.random() < 0.8

    def node(self, name, zone):
        kind = DENSE_TYPE["name"] if self.density else None
        more = {ENI_IP: str(ADDRESSES)} if self.density == "advertised" else {}
        return node(name, str(self.cores), type=kind, more=more, labels={ZONE: zone, "tier": "good"})

    def __str__(self):
        lines = [f"{len(self.nodes)} nodes of {self.cores} CPU in {self.zones}; density: {self.density}"]
        for unit in self.units:
            resources = unit.pod["spec"]["containers"][0]["resources"]
            lines.append(f"{unit.app}: {unit.replicas} of {resources}, with {unit.rules}")
        lines.append(f"{self.upsets}; autoscaler mends: {self.autoscaler_mends}; rest filled: {self.fills_the_rest}")
        return "\n".join(lines)

    def _unit(self, app):
        pick = self.random.choice
        rules = []

        def has(rule, share):
            if self.random.random() < share:
                rules.append(rule)
            return rule in rules

        spreads, repelled, affinity = [], [], {}
        for key, share in ((ZONE, 0.5), (HOSTNAME, 0.25)):
            skew = pick((1, 1, 2))
            if has(f"spread over {key} by {skew}", share):
                spreads.append(spread(key, skew, app))
        if has("one per node", 0.2):
            repelled.append(term(HOSTNAME, app))
        if has("not beside noisy", 0.15):
            repelled.append(term(HOSTNAME, "noisy"))
        if repelled:
            affinity |= apart(*repelled)
        if has("in the zone of db", 0.15):
            affinity |= together(term(ZONE, "db"))
        elif has("all in one zone", 0.08):
            affinity |= together(term(ZONE, app))
        spec = {"affinity": affinity, "topologySpreadConstraints": spreads}
        if has("host port", 0.15):
            spec["port"] = PORT
        if has("good tier only", 0.5):
            spec["nodeSelector"] = {"tier": "good"}
        if self.density == "advertised" and has("requests an address", 0.5):
            spec["limits"] = {ENI_IP: "1"}
        cpu = pick(("10m", "100m")) if self.density else pick(("500m", "900m", "1500m"))
        return Unit(app, shape(cpu, labels={"app": app}, **spec), self.random.randint(2, 6), rules)

    def _running(self, unit):
        """The workload's Pods so far, mostly on one node so that its spread is skewed."""
        names = [each["metadata"]["name"] for each in self.nodes]
        crowded = self.random.choice(names)
        places = [self.random.choice((crowded, crowded, *names)) for _ in range(self.random.choice((0, 1, 2, 4)))]
        if {"one per node", "host port"} & set(unit.rules):
            places = sorted(set(places))
        small = shape("10m", labels={"app": unit.app}, port=PORT if "host port" in unit.rules else None)
        small["spec"]["affinity"] = apart(term(HOSTNAME, unit.app)) if "one per node" in unit.rules else {}
        return [pod(f"{unit.app}-old-{number}", small, place) for number, place in enumerate(places)]
