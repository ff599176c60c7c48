"""A Deployment of placeholders as it is stored. A buffer has one for each way in which its placeholders are steered."""

import msgspec
from msgspec import Struct

from capacitybuffer.model import names, wire
from capacitybuffer.model.names import Key
from capacitybuffer.model.quantity import Amounts, amounts
from capacitybuffer.model.resources import pod_requests
from capacitybuffer.model.template import freeze


class PlaceholderDeployment(Struct, frozen=True):
    buffer_id: str
    """From the selector, which no edit can change."""
    buffer: Key | None
    """None if the annotation that names it was lost."""
    tenant: str
    """The namespace that owns it, if one does."""
    uid: str
    generation: int
    replicas: int
    paused: bool
    template: bytes
    shape: str
    placement: str
    provisional: str
    """For one whose Pods only ask for new nodes: the digest of what they ask for."""
    failure: str
    """Why its Pods cannot be created, if they cannot."""


def shape_digest(requests: Amounts, image: str) -> str:
    """All that makes a bound placeholder worth replacing although it is in a good place."""
    return names.digest(repr((requests, image)))


def deployment_name(buffer_id: str, group: str) -> str:
    return f"{buffer_id}-{group}" if group else buffer_id


def read_placeholder_deployment(body: wire.Loose) -> PlaceholderDeployment | None:
    metadata = body.metadata
    selector = body.spec.get("selector", {}).get("matchLabels", {})
    buffer_id, group = selector.get(names.BUFFER_LABEL, ""), selector.get(names.GROUP_LABEL, "")
    if metadata.name != deployment_name(buffer_id, group):
        return None
    namespace, _, name = metadata.annotations.get(names.BUFFER_ANNOTATION, "").partition("/")
    template = body.spec["template"]
    labels = template["metadata"].get("labels", {})
    shape = labels.get(names.SHAPE_LABEL, "")
    if not group:
        # Format 1 had no groups, and its label covered more than the shape.
        requests = amounts(pod_requests(msgspec.convert(template["spec"], wire.PodSpec)))
        shape = shape_digest(requests, template["spec"]["containers"][0].get("image", ""))
    return PlaceholderDeployment(
        buffer_id=buffer_id,
        buffer=(namespace, name) if names.buffer_id((namespace, name)) == buffer_id else None,
        tenant=next((owner.name for owner in metadata.owner_references if owner.kind == "Namespace"), ""),
        uid=metadata.uid,
        generation=metadata.generation,
        replicas=body.spec.get("replicas", 1),
        paused=body.spec.get("paused", False),
        template=freeze(template),
        shape=shape,
        placement=labels.get(names.PLACEMENT_LABEL, ""),
        provisional=labels.get(names.PROVISIONAL_LABEL, ""),
        failure=_failure(body.status),
    )


def _failure(status: wire.Json) -> str:
    for condition in status.get("conditions", ()):
        if (condition["type"], condition["status"]) == ("ReplicaFailure", "True"):
            # The message starts with a Pod's random name.
            return str(condition.get("message", "")).split("is forbidden: ")[-1]
    return ""
