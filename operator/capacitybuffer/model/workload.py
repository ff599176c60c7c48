"""The objects that give a buffer its shape: PodTemplates and workloads."""

import msgspec
from msgspec import Struct

from capacitybuffer.model import wire
from capacitybuffer.model.additions import Additions, without_additions
from capacitybuffer.model.buffer import Count
from capacitybuffer.model.names import ADDITIONS_ANNOTATION, SOURCE_ANNOTATION
from capacitybuffer.model.selectors import Selector, parse_selector, read_selector
from capacitybuffer.model.template import freeze, with_stand_in_volumes
from capacitybuffer.model.volumes import OrdinalClaims, read_ordinal_claims


class PodTemplate(Struct, frozen=True):
    template: bytes
    generation: int
    uid: str
    resource_version: str
    owners: tuple[str, ...]
    source: str
    """On a template that we manage: the digest of the template that was admitted to make it."""
    additions: Additions
    """What we added to it, which `template` is without."""


class Workload(Struct, frozen=True):
    template: bytes | None
    replicas: int
    selector: Selector = ()
    revision: str = ""
    """For a custom kind, whose scale can sit in any field: changes whenever the object does."""
    ordinal_claims: OrdinalClaims | None = None


def read_pod_template(body: wire.PodTemplate) -> PodTemplate:
    metadata = body.metadata
    template, additions = without_additions(freeze(body.template), metadata.annotations.get(ADDITIONS_ANNOTATION, ""))
    return PodTemplate(
        template,
        metadata.generation,
        metadata.uid,
        metadata.resource_version,
        tuple(owner.uid for owner in metadata.owner_references),
        metadata.annotations.get(SOURCE_ANNOTATION, ""),
        additions,
    )


def _inline_template(spec: wire.Json) -> bytes | None:
    template = spec.get("template")
    if not (isinstance(template, dict) and isinstance(template.get("spec"), dict) and "containers" in template["spec"]):
        return None
    claims = [claim.get("metadata", {}).get("name") for claim in spec.get("volumeClaimTemplates") or ()]
    return freeze(with_stand_in_volumes(template, [name for name in claims if name]))


def read_workload(body: wire.Loose) -> Workload:
    replicas = msgspec.convert(body.spec.get("replicas", 1), Count)
    return Workload(
        _inline_template(body.spec), replicas, ordinal_claims=read_ordinal_claims(body.metadata.name, body.spec)
    )


def read_job(body: wire.Loose) -> Workload:
    conditions = body.status.get("conditions", ())
    finished = any(c["type"] in ("Complete", "Failed") and c["status"] == "True" for c in conditions)
    parallelism = msgspec.convert(body.spec.get("parallelism", 1), Count)
    return Workload(_inline_template(body.spec), 0 if finished else parallelism)


def read_custom_workload(body: wire.Loose) -> Workload:
    """Replicas and selector come from their usual fields here; with a cluster, `with_scale` overrides both."""
    replicas = body.spec.get("replicas")
    stated = body.status.get("selector") or body.spec.get("selector")
    try:
        if isinstance(stated, str):
            selector = parse_selector(stated)
        else:
            selector = read_selector(msgspec.convert(stated or {}, wire.LabelSelector))
    except ValueError:
        selector = ()
    return Workload(
        _inline_template(body.spec),
        replicas if isinstance(replicas, int) else 0,
        selector,
        body.metadata.resource_version,
    )


def with_scale(workload: Workload, scale: wire.Json) -> Workload:
    try:
        selector = parse_selector(scale.get("status", {}).get("selector", ""))
    except ValueError:
        selector = ()
    return Workload(workload.template, scale.get("spec", {}).get("replicas", 0), selector, workload.revision)
