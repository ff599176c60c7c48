"""Every kind that the project reads: how its objects are cut down to slim values, and when and where it is watched.

A constant here is all that a new kind takes. `run` watches it, `explain` lists it and `plan` reads it from files, and a
test names the rule that `manifests/base/roles.yaml` needs for it.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum, auto
from typing import Any, Generic, TypeVar

import msgspec

from capacitybuffer.model import wire
from capacitybuffer.model.buffer import ScalableRef, read_buffer
from capacitybuffer.model.names import GROUP, MANAGED_BY, VERSIONS
from capacitybuffer.model.objects import devices, volumes
from capacitybuffer.model.objects.custom_kind import CustomBody, read_custom_object, read_definition
from capacitybuffer.model.objects.daemon_set import read_daemon_pod
from capacitybuffer.model.objects.karpenter_pool import NodePoolBody, read_karpenter_pool
from capacitybuffer.model.objects.kubelet_failures import FailedPod, read_failed_placeholder, read_sandbox_failure
from capacitybuffer.model.objects.network_agent import AgentBody, read_network_agent
from capacitybuffer.model.objects.node import read_node
from capacitybuffer.model.objects.placeholder_deployment import read_placeholder_deployment
from capacitybuffer.model.objects.pod import read_pod
from capacitybuffer.model.objects.policy import read_limit_range, read_namespace, read_quota
from capacitybuffer.model.objects.revision import read_revision
from capacitybuffer.model.objects.scaler import read_hpa, read_scaled_object
from capacitybuffer.model.objects.verdict import Event, read_autoscaler_event
from capacitybuffer.model.objects.vertical_scaler import read_vertical_scaler
from capacitybuffer.model.objects.workload import Workload, read_job, read_pod_template, read_workload

Value = TypeVar("Value")


class Watched(Enum):
    """When and where the operator watches a kind."""

    ACROSS_CLUSTER = auto()
    """Always, whichever namespaces are served."""
    IN_SERVED_NAMESPACES = auto()
    IN_PLACEHOLDER_NAMESPACE = auto()
    BY_NAME = auto()
    """Always, but only the few objects that `controller/watches/scopes.py` names."""
    WHILE_INSTALLED = auto()
    """While the cluster serves the kind, and in the served namespaces if it has any. Without it, its table is empty."""
    ON_DEMAND = auto()
    """While `engine/resolve/needs.py` names it for some buffer, and only in the namespace that is named there."""
    NEVER = auto()
    """It is read from files only."""


@dataclass(frozen=True)
class Kind(Generic[Value]):
    """A kind of object and our reading of it. Kinds that differ only in the version that is served are equal."""

    group: str
    name: str
    plural: str = field(compare=False)
    shape: type[wire.Object] = field(compare=False)
    """The fields that are decoded."""
    read: Callable[[Any], Value | None] = field(compare=False)
    """Turns a decoded object into the value that is cached, or into None if it is of no interest."""
    watched: Watched = field(default=Watched.ON_DEMAND, compare=False)
    _: KW_ONLY
    namespaced: bool = field(default=True, compare=False)
    version: str = field(default="v1", compare=False)
    purpose: str = ""
    """Sets apart a second reading of the same objects, which is declared after the first."""
    field_selector: str = field(default="", compare=False)
    label_selector: str = field(default="", compare=False)
    required: bool = field(default=False, compare=False)
    """Whether nothing is written while the kind is denied to us. Otherwise the operator carries on without it."""
    operator_only: bool = field(default=False, compare=False)
    """Whether `plan` and `explain` leave it out."""
    supporting: bool = field(default=False, compare=False)
    """Whether it only says more about a workload, so that a fault in its file is worth a note and no more."""
    scalable: bool = field(default=True, compare=False)
    """False for a custom kind in which discovery found no scale subresource."""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    @property
    def resource(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @property
    def is_custom_workload(self) -> bool:
        return self.purpose == "scalableRef"

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{root}{scope}/{self.plural}/{name}".rstrip("/")

    def read_json(self, body: wire.Json) -> Value | None:
        return self.read(msgspec.convert(body, self.shape))


def _generation(body: wire.Object) -> int:
    return body.metadata.generation


def _runtime_class(body: wire.RuntimeClass) -> wire.RuntimeClass:
    return msgspec.structs.replace(body, metadata=wire.Metadata(name=body.metadata.name))


def _priority_class(body: wire.PriorityClass) -> wire.PriorityClass:
    return msgspec.structs.replace(body, metadata=wire.Metadata(name=body.metadata.name))


_NOT_MANAGED_BY_US = ",".join(f"{name}!={value}" for name, value in MANAGED_BY.items())


def _read_unless_managed_by_us(deployment: wire.Loose) -> Workload | None:
    return None if MANAGED_BY.items() <= deployment.metadata.labels.items() else read_workload(deployment)


def _status_fields(crd: wire.Loose) -> frozenset[str]:
    stored = next(version for version in crd.spec["versions"] if version.get("storage"))
    return frozenset(stored["schema"]["openAPIV3Schema"].get("properties", {}).get("status", {}).get("properties", ()))


_CLUSTER, _SERVED, _PLACEHOLDERS = (
    Watched.ACROSS_CLUSTER,
    Watched.IN_SERVED_NAMESPACES,
    Watched.IN_PLACEHOLDER_NAMESPACE,
)

# Buffers, and what they refer to

BUFFER = Kind(
    GROUP, "CapacityBuffer", "capacitybuffers", wire.Loose, read_buffer, _SERVED, version=VERSIONS[0], required=True
)
POD_TEMPLATE = Kind("", "PodTemplate", "podtemplates", wire.PodTemplate, read_pod_template, _SERVED, required=True)
DEPLOYMENT = Kind(
    "apps",
    "Deployment",
    "deployments",
    wire.Loose,
    _read_unless_managed_by_us,
    _SERVED,
    label_selector=_NOT_MANAGED_BY_US,
)
"""Users' Deployments. Those that the operator makes for placeholders change often, and are a kind of their own."""
STATEFUL_SET = Kind("apps", "StatefulSet", "statefulsets", wire.Loose, read_workload, _SERVED)
REPLICA_SET = Kind("apps", "ReplicaSet", "replicasets", wire.Loose, read_workload)
REPLICATION_CONTROLLER = Kind("", "ReplicationController", "replicationcontrollers", wire.Loose, read_workload)
JOB = Kind("batch", "Job", "jobs", wire.Loose, read_job)
BUILT_IN_WORKLOADS = (DEPLOYMENT, STATEFUL_SET, REPLICA_SET, REPLICATION_CONTROLLER, JOB)

REVISION = Kind("apps", "ReplicaSet", "replicasets", wire.Loose, read_revision, purpose="revisions")
HPA = Kind(
    "autoscaling",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    wire.Loose,
    read_hpa,
    version="v2",
    supporting=True,
)
# In a cluster KEDA makes an HPA, and the API server applies a CRD's scale paths and defaults.
SCALED_OBJECT = Kind(
    "keda.sh",
    "ScaledObject",
    "scaledobjects",
    wire.Loose,
    read_scaled_object,
    Watched.NEVER,
    version="v1alpha1",
    supporting=True,
)
_CRDS = "apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions"
DEFINITION = Kind(
    *_CRDS, wire.Loose, read_definition, Watched.NEVER, namespaced=False, purpose="layouts", supporting=True
)
BUFFER_CRD = Kind(*_CRDS, wire.Loose, _status_fields, Watched.BY_NAME, namespaced=False, operator_only=True)

# Room, which is a fact of the whole cluster

NODE = Kind("", "Node", "nodes", wire.Node, read_node, _CLUSTER, namespaced=False, required=True)
POD = Kind(
    "",
    "Pod",
    "pods",
    wire.Pod,
    read_pod,
    _CLUSTER,
    field_selector="status.phase!=Succeeded,status.phase!=Failed",
    required=True,
)
NAMESPACE = Kind("", "Namespace", "namespaces", wire.Object, read_namespace, _CLUSTER, namespaced=False)
DAEMON_SET = Kind("apps", "DaemonSet", "daemonsets", AgentBody, read_network_agent, Watched.BY_NAME)
DAEMON_POD = Kind("apps", "DaemonSet", "daemonsets", wire.Loose, read_daemon_pod, _CLUSTER, purpose="new nodes")
NODE_POOL = Kind(
    "karpenter.sh",
    "NodePool",
    "nodepools",
    NodePoolBody,
    read_karpenter_pool,
    Watched.WHILE_INSTALLED,
    namespaced=False,
    supporting=True,
)

# Admission

QUOTA = Kind("", "ResourceQuota", "resourcequotas", wire.Loose, read_quota, _SERVED)
LIMIT_RANGE = Kind("", "LimitRange", "limitranges", wire.Loose, read_limit_range, _SERVED)
RUNTIME_CLASS = Kind(
    "node.k8s.io", "RuntimeClass", "runtimeclasses", wire.RuntimeClass, _runtime_class, _CLUSTER, namespaced=False
)
PRIORITY_CLASS = Kind(
    "scheduling.k8s.io",
    "PriorityClass",
    "priorityclasses",
    wire.PriorityClass,
    _priority_class,
    _CLUSTER,
    namespaced=False,
)
VERTICAL_POD_AUTOSCALER = Kind(
    "autoscaling.k8s.io",
    "VerticalPodAutoscaler",
    "verticalpodautoscalers",
    wire.Loose,
    read_vertical_scaler,
    Watched.WHILE_INSTALLED,
    supporting=True,
)
_ADMISSION = "admissionregistration.k8s.io"
MUTATING_WEBHOOKS = Kind(
    _ADMISSION,
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
    wire.Object,
    _generation,
    _CLUSTER,
    namespaced=False,
    operator_only=True,
)
VALIDATING_WEBHOOKS = Kind(
    _ADMISSION,
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    wire.Object,
    _generation,
    _CLUSTER,
    namespaced=False,
    operator_only=True,
)

# Placeholders

PLACEHOLDER_DEPLOYMENT = Kind(
    "apps", "Deployment", "deployments", wire.Loose, read_placeholder_deployment, _PLACEHOLDERS, purpose="placeholders"
)
AUTOSCALER_EVENT = Kind(
    "",
    "Event",
    "events",
    Event,
    read_autoscaler_event,
    _PLACEHOLDERS,
    purpose="verdicts",
    field_selector="involvedObject.kind=Pod,source!=kubelet,reportingComponent!=default-scheduler",
)
SANDBOX_FAILURE = Kind(
    "",
    "Event",
    "events",
    Event,
    read_sandbox_failure,
    _CLUSTER,
    purpose="sandbox failures",
    field_selector="involvedObject.kind=Pod,reason=FailedCreatePodSandBox",
)
FAILED_PLACEHOLDER = Kind(
    "",
    "Pod",
    "pods",
    FailedPod,
    read_failed_placeholder,
    _PLACEHOLDERS,
    purpose="failed placeholders",
    field_selector="status.phase=Failed",
)

# Volumes and devices, which are watched across the cluster while some unit claims one

_STORAGE, _DRA = "storage.k8s.io", "resource.k8s.io"
VOLUME_CLAIM = Kind("", "PersistentVolumeClaim", "persistentvolumeclaims", volumes.ClaimBody, volumes.read_claim)
VOLUME = Kind("", "PersistentVolume", "persistentvolumes", wire.Loose, volumes.read_volume, namespaced=False)
STORAGE_CLASS = Kind(
    _STORAGE, "StorageClass", "storageclasses", volumes.StorageClassBody, volumes.read_storage_class, namespaced=False
)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", wire.Loose, volumes.read_csi_node, namespaced=False)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", wire.Loose, volumes.read_csi_driver, namespaced=False)
ATTACHMENT = Kind(
    _STORAGE, "VolumeAttachment", "volumeattachments", wire.Loose, volumes.read_attachment, namespaced=False
)
STORAGE_CAPACITY = Kind(
    _STORAGE, "CSIStorageCapacity", "csistoragecapacities", volumes.StorageCapacityBody, volumes.read_storage_capacity
)
VOLUME_KINDS: tuple[Kind[Any], ...] = (
    VOLUME_CLAIM,
    VOLUME,
    STORAGE_CLASS,
    CSI_NODE,
    CSI_DRIVER,
    ATTACHMENT,
    STORAGE_CAPACITY,
)

DEVICE_CLASS = Kind(_DRA, "DeviceClass", "deviceclasses", wire.Loose, devices.read_device_class, namespaced=False)
RESOURCE_SLICE = Kind(
    _DRA, "ResourceSlice", "resourceslices", wire.Loose, devices.read_resource_slice, namespaced=False
)
RESOURCE_CLAIM = Kind(_DRA, "ResourceClaim", "resourceclaims", wire.Loose, devices.read_resource_claim)
RESOURCE_CLAIM_TEMPLATE = Kind(
    _DRA, "ResourceClaimTemplate", "resourceclaimtemplates", wire.Loose, devices.read_claim_template
)
DEVICE_KINDS: tuple[Kind[Any], ...] = (DEVICE_CLASS, RESOURCE_SLICE, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE)
DEVICE_TAINT_RULE = Kind(
    _DRA,
    "DeviceTaintRule",
    "devicetaintrules",
    wire.Loose,
    devices.read_taint_rule,
    Watched.WHILE_INSTALLED,
    namespaced=False,
)
CLAIM_KINDS: tuple[Kind[Any], ...] = (*VOLUME_KINDS, *DEVICE_KINDS, DEVICE_TAINT_RULE)

DECLARED: tuple[Kind[Any], ...] = tuple(each for each in globals().values() if isinstance(each, Kind))
"""Every kind above. A provider declares its own, in `add_on_kinds`."""


def custom_kind(group: str, name: str, plural: str = "", version: str = "", scalable: bool = True) -> Kind[Any]:
    """A workload kind that is not built in. It never equals a declared kind, even if a buffer refers to a Pod."""
    return Kind(
        group, name, plural, CustomBody, read_custom_object, version=version, purpose="scalableRef", scalable=scalable
    )


ROLLOUT = custom_kind("argoproj.io", "Rollout")


def kind_of(ref: ScalableRef) -> Kind[Any]:
    """The kind that a scalableRef names. A custom one has no plural or version yet, since those take discovery."""
    group = "" if ref.api_group == "core" else ref.api_group
    for kind in BUILT_IN_WORKLOADS:
        if kind.name == ref.kind and group in ("", kind.group):
            return kind
    # A CronJob is read like a custom workload, but as a built-in kind it needs no group.
    return custom_kind(JOB.group if ref.kind == "CronJob" and not group else group, ref.kind)
