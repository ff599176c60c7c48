"""The scheduler's rules, one to a file. Messages name them in this order."""

from capacitybuffer.engine.scheduling.filter import Filter
from capacitybuffer.engine.scheduling.filters.claim_topology import ClaimTopology
from capacitybuffer.engine.scheduling.filters.declared_features import DeclaredFeatures
from capacitybuffer.engine.scheduling.filters.devices import Devices
from capacitybuffer.engine.scheduling.filters.host_ports import HostPorts
from capacitybuffer.engine.scheduling.filters.node_affinity import NodeAffinity
from capacitybuffer.engine.scheduling.filters.node_name import NodeName
from capacitybuffer.engine.scheduling.filters.pod_affinity import PodAffinity
from capacitybuffer.engine.scheduling.filters.pod_anti_affinity import PodAntiAffinity
from capacitybuffer.engine.scheduling.filters.resources import Resources
from capacitybuffer.engine.scheduling.filters.shared_claims import SharedClaims
from capacitybuffer.engine.scheduling.filters.static_volumes import StaticVolumes
from capacitybuffer.engine.scheduling.filters.taints import Taints
from capacitybuffer.engine.scheduling.filters.topology_spread import TopologySpread
from capacitybuffer.engine.scheduling.filters.unschedulable import Unschedulable
from capacitybuffer.engine.scheduling.filters.virtual_nodes import VirtualNodes
from capacitybuffer.engine.scheduling.filters.volume_limits import VolumeLimits

FILTERS: tuple[Filter, ...] = (
    # First, since `Needs` expects Pod density before all else that a unit takes.
    Resources(),
    VirtualNodes(),
    NodeAffinity(),
    NodeName(),
    Taints(),
    Unschedulable(),
    DeclaredFeatures(),
    HostPorts(),
    PodAntiAffinity(),
    PodAffinity(),
    TopologySpread(),
    ClaimTopology(),
    VolumeLimits(),
    StaticVolumes(),
    Devices(),
    SharedClaims(),
)
