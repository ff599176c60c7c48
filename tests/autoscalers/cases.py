"""What the real autoscalers are asked to do. Each case runs as a buffer, and as its twin: as many real Pods."""

from dataclasses import dataclass, field

from capacitybuffer.model.names import HOSTNAME, VIRTUAL_NODE, ZONE
from capacitybuffer.providers.vke.density import ENI_IP
from capacitybuffer.sandbox.nodes import virtual_node
from tests.autoscalers import upsets
from tests.objects import ENFORCE, apart, node, pod, shape, spread, term, together, workload

GPU = "nvidia.com/gpu"
ZONES = ("a", "b", "c")


@dataclass(frozen=True)
class Machine:
    name: str
    cores: int
    more: dict = field(default_factory=dict)
    density: int = 110

    def node(self, name, zone="a", **spec):
        """Karpenter's kwok provider keeps 100m back, so every set-up does."""
        cpu = f"{self.cores * 1000 - 100}m"
        return node(name, cpu, type=self.name, more=self.more, labels={ZONE: zone}, **spec)


PLAIN = Machine("plain", 4)
SMALL = Machine("small", 1)
"""Too small for most units, so it stands for a full node."""
TWO_GPUS = Machine("two-gpus", 4, {GPU: "2"})
# Karpenter knows one machine by each name, so the one that advertises nothing is a sibling with the same ENIs.
ADVERTISED = Machine("ecs.g3i.large", 2, {ENI_IP: "12"}, density=12)
UNADVERTISED = Machine("ecs.c3i.large", 2, density=12)
MACHINES = (PLAIN, SMALL, TWO_GPUS, ADVERTISED, UNADVERTISED)


@dataclass(frozen=True)
class Pool:
    """It starts with no node."""

    machine: Machine = PLAIN
    zones: tuple = ("a",)
    most: int = 10
    taints: tuple = ()


@dataclass(frozen=True)
class Case:
    name: str
    unit: dict
    units: int
    pool: Pool = Pool()
    given: tuple = ()
    """What is there first. These nodes belong to no pool."""
    upset: object = None
    """What happens once the room is there."""
    ready: int | None = None
    """How many units can be had, if not all."""
    reasons: tuple = ("CapacityAvailable",)
    verdict: bool = False
    """Whether the autoscaler's refusal must show on the buffer."""
    most_bought: int | None = None
    """A bound that holds whatever the twin does."""
    nodes_after_upset: int | None = None
    nodes_left: int = 0
    """The pool's size once the buffer has gone."""
    by_template: bool = False
    admitted: dict = field(default_factory=dict)
    """What a cloud's admission would add to a real Pod's spec."""
    limits: dict = field(default_factory=dict)
    """By set-up: the promises that the autoscaler cannot keep, and why."""


def running(**pods_by_node):
    """Small Pods of the workload."""
    return [pod(f"web-{name}-{n}", shape("10m"), name) for name, count in pods_by_node.items() for n in range(count)]


def other(app, cpu, replicas):
    return workload(app, shape(cpu, labels={"app": app}), replicas)


THIRD, QUARTER = "1200m", "900m"  # Of a plain node.
PORT = {"hostPort": 8080}
GPU_TAINT = {"key": GPU, "effect": "NoSchedule"}
FULL_ZONES = tuple(SMALL.node(zone, zone) for zone in ZONES)
AGENT = workload("agent", shape("10m", labels={"app": "agent"}, port=PORT), kind="DaemonSet")
del AGENT["spec"]["replicas"]
DATABASE = shape("10m", labels={"app": "db"})

NO_NODE_HELPS = {"ready": 0, "most_bought": 0, "reasons": ("UnitTooLarge", "NoMatchingNodes")}
ON_VCI = {
    "given": (virtual_node(),),
    "admitted": {"nodeSelector": dict([VIRTUAL_NODE]), "tolerations": [{"operator": "Exists"}]},
    "reasons": ("OnDemandVCI",),
    "most_bought": 0,
}
INJECTION_FEELS_NO_DENSITY = (
    "Cluster Autoscaler fits its injected Pods by what a node advertises, so all 20 fit on the one that has addresses "
    "for 12. It buys nothing for the twin either, and the buffer says 12 of 20"
)

CASES = (
    Case("pool_at_zero", shape(THIRD), 5, by_template=True),
    Case("gpus", shape("100m", limits={GPU: "1"}, tolerations=[GPU_TAINT]), 3, Pool(TWO_GPUS, taints=(GPU_TAINT,))),
    Case("one_per_node", shape("100m", affinity=apart()), 3),
    Case(
        "one_per_node_beside_workload",
        shape("100m", affinity=apart()),
        3,
        given=(PLAIN.node("a"), PLAIN.node("b"), PLAIN.node("c"), *running(a=1, b=1)),
    ),
    Case("host_port", shape("100m", port=PORT), 2),
    Case(
        "host_port_taken",
        shape("100m", port=PORT),
        2,
        given=(PLAIN.node("a"), pod("stranger", shape(labels={"app": "other"}, port=PORT), "a")),
    ),
    Case("daemonset_port", shape("100m", port=PORT), 2, given=(PLAIN.node("a"), AGENT), **NO_NODE_HELPS),
    Case("daemonset_port_at_zero", shape("100m", port=PORT), 2, given=(AGENT,), **NO_NODE_HELPS),
    Case("even_spread", shape(THIRD, topologySpreadConstraints=[spread(ZONE)]), 6, Pool(zones=ZONES), FULL_ZONES),
    Case(
        "skewed_spread",
        shape(THIRD, topologySpreadConstraints=[spread(ZONE)]),
        6,
        Pool(zones=ZONES),
        (*FULL_ZONES, *running(a=8, b=1, c=1)),
    ),
    Case(
        "zone_and_host_spread",
        shape(THIRD, topologySpreadConstraints=[spread(ZONE), spread(HOSTNAME)]),
        4,
        Pool(zones=ZONES),
        (*FULL_ZONES, *running(a=1, b=1)),
    ),
    Case(
        "anchor_moves",
        shape(THIRD, affinity=together(term(ZONE, "db"))),
        3,
        Pool(zones=ZONES),
        (*FULL_ZONES, pod("db", DATABASE, "a")),
        upsets.move("db", pod("db-2", DATABASE, "b")),
    ),
    Case("density_advertised", shape("10m"), 20, Pool(ADVERTISED), (ADVERTISED.node("a"),)),
    Case("density_requested", shape("10m", limits={ENI_IP: "1"}), 20, Pool(ADVERTISED)),
    Case(
        "density_unadvertised",
        shape("10m"),
        20,
        Pool(UNADVERTISED),
        (UNADVERTISED.node("a"),),
        limits={"injection": (("Live",), INJECTION_FEELS_NO_DENSITY)},
    ),
    Case("burst_and_refill", shape(THIRD), 3, upset=upsets.burst(3)),
    Case("cordon", shape(QUARTER), 4, upset=upsets.cordon),
    Case("taint", shape(QUARTER), 4, upset=upsets.taint),
    Case("drain", shape(QUARTER), 4, upset=upsets.drain),
    Case(
        "consolidation",
        shape(QUARTER),
        2,
        given=(other("batch", "2500m", 2),),
        upset=upsets.finish("batch"),
        nodes_after_upset=1,
    ),
    Case("scale_down_after_deletion", shape(THIRD), 6, given=(other("stays", "3500m", 1),), nodes_left=1),
    Case("pool_at_maximum", shape(THIRD), 5, Pool(most=1), ready=3, reasons=("WaitingForCapacity",), verdict=True),
    Case("vci_workload", shape("1", "2Gi", annotations=ENFORCE), 3, **ON_VCI),
    Case("vci_template", shape("1", "2Gi", annotations=ENFORCE), 3, by_template=True, **ON_VCI),
)
