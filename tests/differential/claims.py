"""A scenario's storage and devices: the drivers, what is in use already, and what a unit claims."""

from tests.differential.scenario import HOME
from tests.objects import pod, shape, thing

STORAGE, DRA = "storage.k8s.io/v1", "resource.k8s.io/v1"
BOUND = {"pv.kubernetes.io/bind-completed": "yes"}
_SIZE = {"storage": "1Gi"}


def driver_of(case):
    return case.own("driver.example.com")


def add_drivers(case, chance):
    if case.rules & {"own volumes", "shared volume"}:
        _add_storage(case, chance)
    if "devices" in case.rules:
        _add_devices(case, chance)


def add_claims(case, chance, buffer):
    spec, volumes = buffer.pod["spec"], []
    if "own volumes" in buffer.rules:
        for number in range(chance.choice([1, 1, 2])):
            claim = _claim_spec(case.own(chance.choice(["anywhere", "zonal"])), "ReadWriteOnce")
            volumes.append({"name": f"own{number}", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}})
    if "shared volume" in buffer.rules:
        name = case.own(f"shared-{buffer.namespace}")
        if not case.find("PersistentVolumeClaim", name):
            mode = chance.choice(["ReadWriteMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"])
            _add_bound_claim(case, chance, name, buffer.namespace, mode, in_use=chance.random() < 0.4)
        volumes.append(_mount(name))
    if volumes:
        spec["volumes"] = volumes
    if "devices" in buffer.rules:
        request = {"deviceClassName": case.own(chance.choice(["any", "large"])), "count": chance.choice([1, 1, 2])}
        if chance.random() < 0.3:
            request["selectors"] = _selectors(case, "model", '== "a"', lambda model: model == {"string": "a"})
        template = thing(DRA, "ResourceClaimTemplate", buffer.name, spec={"spec": _device_claim_spec(request)})
        case.add(template, buffer.namespace)
        spec["resourceClaims"] = [{"name": "devices", "resourceClaimTemplateName": buffer.name}]


def persistent_volume(driver, claim, **more):
    name, wanted = claim["metadata"]["name"], claim["spec"]
    spec = {key: wanted[key] for key in ("accessModes", "storageClassName")}
    spec |= {"capacity": _SIZE, "csi": {"driver": driver, "volumeHandle": name}}
    spec["claimRef"] = {"namespace": claim["metadata"]["namespace"], "name": name}
    return thing("v1", "PersistentVolume", name, spec=spec | more)


def _add_storage(case, chance):
    driver, zone = driver_of(case), case.own("zone")
    for name in case.node_names:
        limit = {"allocatable": {"count": chance.randint(1, 4)}} if chance.random() < 0.85 else {}
        case.add(thing(STORAGE, "CSINode", name, spec={"drivers": [{"name": driver, "nodeID": name, **limit}]}))
    late = {"provisioner": driver, "volumeBindingMode": "WaitForFirstConsumer"}
    zones = [{"matchLabelExpressions": [{"key": zone, "values": chance.sample("xyz", 2)}]}]
    case.add(thing(STORAGE, "StorageClass", case.own("anywhere"), **late))
    case.add(thing(STORAGE, "StorageClass", case.own("zonal"), allowedTopologies=zones, **late))
    for number in range(chance.randint(0, 2)):
        _add_bound_claim(case, chance, case.own(f"used{number}"), HOME, "ReadWriteOnce", in_use=True)


def _add_bound_claim(case, chance, name, namespace, mode, in_use):
    spec = _claim_spec(case.own("anywhere"), mode) | {"volumeName": name}
    claim = thing("v1", "PersistentVolumeClaim", name, metadata={"annotations": BOUND}, spec=spec)
    claim["status"] = {"phase": "Bound"}
    case.add(claim, namespace)
    node, more = chance.choice(case.of_kind("Node"))["metadata"], {}
    key = case.own(chance.choice(["zone", "zone", "host", "nowhere"]))
    if key in node["labels"]:
        near = {"matchExpressions": [{"key": key, "operator": "In", "values": [node["labels"][key]]}]}
        more["nodeAffinity"] = {"required": {"nodeSelectorTerms": [near]}}
    case.add(persistent_volume(driver_of(case), claim, **more))
    if in_use:
        user = shape("100m", labels={"app": case.own("store")}, volumes=[_mount(name)])
        case.add(pod(name, user, node["name"]), namespace)


def _claim_spec(storage_class, mode):
    return {"storageClassName": storage_class, "accessModes": [mode], "resources": {"requests": _SIZE}}


def _mount(claim_name):
    return {"name": "shared", "persistentVolumeClaim": {"claimName": claim_name}}


def _add_devices(case, chance):
    driver = driver_of(case)
    ours = f'device.driver == "{driver}"'
    case.meanings[ours] = lambda device: True
    anything = [{"cel": {"expression": ours}}]
    large = anything + _selectors(case, "cores", ">= 8", lambda cores: cores["int"] >= 8)
    case.add(thing(DRA, "DeviceClass", case.own("any"), spec={"selectors": anything}))
    case.add(thing(DRA, "DeviceClass", case.own("large"), spec={"selectors": large}))
    for name in case.node_names:
        devices = [_device(chance, f"d{number}") for number in range(chance.randint(0, 4))]
        if not devices:
            continue
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": driver, "nodeName": name, "pool": pool, "devices": devices}
        case.add(thing(DRA, "ResourceSlice", name, spec=spec))
        if chance.random() < 0.3:
            taken = {"request": "main", "driver": driver, "pool": name, "device": chance.choice(devices)["name"]}
            claim = thing(DRA, "ResourceClaim", name, spec=_device_claim_spec({"deviceClassName": case.own("any")}))
            case.add(claim | {"status": {"allocation": {"devices": {"results": [taken]}}}}, HOME)


def _device(chance, name):
    attributes = {"model": {"string": chance.choice("aab")}, "cores": {"int": chance.choice([4, 8, 16])}}
    return {"name": name, "attributes": attributes}


def _selectors(case, attribute, comparison, meaning):
    expression = f'device.attributes["{driver_of(case)}"].{attribute} {comparison}'
    case.meanings[expression] = lambda device: meaning(device["attributes"][attribute])
    return [{"cel": {"expression": expression}}]


def _device_claim_spec(request):
    return {"devices": {"requests": [{"name": "main", "exactly": request}]}}
