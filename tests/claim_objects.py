"""Short ways to write storage and device objects."""

from capacitybuffer.model.names import HOSTNAME
from tests.objects import buffer, shape, thing, workload

STORAGE, DRA = "storage.k8s.io/v1", "resource.k8s.io/v1"
DISKS, GPUS = "disks.example.com", "gpu.example.com"
ONCE, MANY, ONE_POD = "ReadWriteOnce", "ReadWriteMany", "ReadWriteOncePod"


def near(key, *values):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": key, "operator": "In", "values": list(values)}]}]}


def csi_node(name, most=None, driver=DISKS, keys=()):
    limit = {} if most is None else {"allocatable": {"count": most}}
    listed = {"name": driver, "nodeID": name, "topologyKeys": list(keys), **limit}
    return thing(STORAGE, "CSINode", name, spec={"drivers": [listed]})


def storage_class(name="disks", zones=(), provisioner=DISKS, mode="WaitForFirstConsumer", default=False, **metadata):
    allowed = [{"matchLabelExpressions": [{"key": "zone", "values": list(zones)}]}] if zones else []
    metadata["annotations"] = {"storageclass.kubernetes.io/is-default-class": str(default).lower()}
    fields = {"provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": allowed}
    return thing(STORAGE, "StorageClass", name, metadata=metadata, **fields)


def claim_spec(of="disks", mode=ONCE, size="1Gi", **more):
    named = {} if of is None else {"storageClassName": of}
    return {"accessModes": [mode], "resources": {"requests": {"storage": size}}, **named, **more}


def claim(name, metadata=None, **options):
    return thing("v1", "PersistentVolumeClaim", name, metadata=metadata or {}, spec=claim_spec(**options))


def volume(name, of="disks", mode=ONCE, size="1Gi", where=None, labels=None, **spec):
    spec |= {"storageClassName": of, "accessModes": [mode], "capacity": {"storage": size}}
    spec |= {"nodeAffinity": {"required": where}} if where else {}
    spec |= {} if "local" in spec else {"csi": {"driver": DISKS, "volumeHandle": name}}
    return thing("v1", "PersistentVolume", name, metadata={"labels": labels or {}}, spec=spec)


def local_volume(name, node, **options):
    return volume(name, of="local", where=near(HOSTNAME, node), local={"path": f"/mnt/{name}"}, **options)


def bound(name, mode=ONCE, namespace="default", **options):
    """A claim and its volume."""
    completed = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    stored = volume(name, mode=mode, claimRef={"namespace": namespace, "name": name}, **options)
    return [claim(name, completed, mode=mode, volumeName=name), stored]


def attachment(name, node):
    spec = {"attacher": DISKS, "nodeName": node, "source": {"persistentVolumeName": name}}
    return thing(STORAGE, "VolumeAttachment", f"{name}-{node}", spec=spec)


def mount(name):
    return {"name": name, "persistentVolumeClaim": {"claimName": name}}


def ephemeral(name="scratch", **options):
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(**options)}}}


def stateful_set(name, units, replicas=0, cpu="100m", spec=None, buffer_spec=None, **options):
    """With its buffer."""
    templates = [{"metadata": {"name": "data"}, "spec": claim_spec(**options)}]
    unit = shape(cpu, labels={"app": name})
    return [
        workload(name, unit, replicas, "StatefulSet", volumeClaimTemplates=templates, **(spec or {})),
        buffer(name, kind="StatefulSet", replicas=units, **(buffer_spec or {})),
    ]


def selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name="gpu"):
    return thing(DRA, "DeviceClass", name, spec={"selectors": selectors(f'device.driver == "{GPUS}"')})


def devices(pool, models, generation=1, slices=1, name=None, driver=GPUS, more=None, **where):
    """One device for each letter of `models`, on the node that is named like the pool unless `where` says otherwise."""
    listed = [
        {"name": f"d{number}", "attributes": {"model": {"string": model}}, **(more or {})}
        for number, model in enumerate(models)
    ]
    spec = {"driver": driver, "pool": {"name": pool, "generation": generation, "resourceSliceCount": slices}}
    return thing(DRA, "ResourceSlice", name or pool, spec=spec | {"devices": listed} | (where or {"nodeName": pool}))


def request(count=1, model=None, of="gpu", **more):
    wanted = {"selectors": selectors(f'device.attributes["{GPUS}"].model == "{model}"')} if model else {}
    return {"deviceClassName": of, **({"count": count} if count else {"allocationMode": "All"}), **wanted, **more}


def _device_claim_spec(requests, more):
    listed = [each if "firstAvailable" in each else {"exactly": each} for each in requests or [request()]]
    return {"devices": {"requests": [{"name": f"r{n}", **each} for n, each in enumerate(listed)], **more}}


def claim_template(name, *requests, **more):
    return thing(DRA, "ResourceClaimTemplate", name, spec={"spec": _device_claim_spec(requests, more)})


def resource_claim(name, *requests, pool=None, taken=(), admin=False, consumers=0):
    body = thing(DRA, "ResourceClaim", name, spec=_device_claim_spec(requests, {}))
    if pool:
        given = {"request": "r0", "driver": GPUS, "pool": pool, "adminAccess": admin}
        results = [given | {"device": f"d{number}"} for number in taken]
        users = [{"resource": "pods", "name": f"p{n}", "uid": str(n)} for n in range(consumers)]
        allocation = {"devices": {"results": results}, "nodeSelector": near(HOSTNAME, pool)}
        body["status"] = {"allocation": allocation, "reservedFor": users}
    return body


def with_devices(template, cpu="100m", **spec):
    return shape(cpu, resourceClaims=[{"name": "devices", "resourceClaimTemplateName": template}], **spec)
