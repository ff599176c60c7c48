"""What the tests of pulling images share. No image is pulled in them."""

import time

from capacitybuffer.model.names import PREPULL_IMAGES_ANNOTATION
from tests.integration.cluster import eventually
from tests.objects import HOLD, buffered, container, message, pod, shape


def pulling(image):
    unit = shape("1", initContainers=[container("init", fields={"image": image})])
    return buffered("web", unit, 3, metadata={"annotations": {PREPULL_IMAGES_ANNOTATION: "true"}}, **HOLD)


def says(cluster, words):
    eventually(lambda: words in message(cluster.expect("web", readyReplicas=3), "ReadyForProvisioning"), 60)


def pulled(cluster):
    volumes = (each["spec"].get("volumes", ()) for each in cluster.placeholders("web") if each["spec"].get("nodeName"))
    return [[volume["image"]["reference"] for volume in each] for each in volumes]


def try_an_image_volume(cluster, namespace):
    body = pod("probe", shape(volumes=[{"name": "v", "image": {"reference": "app"}}]))
    return cluster.call("POST", f"/api/v1/namespaces/{namespace}/pods?dryRun=All", body)


def a_restart_writes_nothing(cluster, operator):
    operator.process.kill()
    cluster.forget_writes()
    operator = cluster.operator()
    eventually(lambda: 'name="web"' in operator.get("/metrics")[1])
    time.sleep(1)
    assert [each["requestURI"] for each in cluster.writes()] == []
