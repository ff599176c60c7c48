"""The Pod template that a buffer's reference leads to, before admission changes it."""

from collections.abc import Callable

from msgspec import Struct

from capacitybuffer.engine.reasons import Finding, Reason, Refusal
from capacitybuffer.engine.resolve.managed_template import last_admitted
from capacitybuffer.model.buffer import Buffer, ScalableRef
from capacitybuffer.model.kinds import POD, POD_TEMPLATE, kind_of
from capacitybuffer.model.names import Key, digest
from capacitybuffer.model.selectors import matches
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.template import template_of_running
from capacitybuffer.model.text import quoted
from capacitybuffer.model.volumes import OrdinalClaims
from capacitybuffer.model.wire import Json
from capacitybuffer.model.workload import Workload


class Target(Struct, frozen=True):
    """What a scalableRef points to. No watch delivers a scale or a whole Pod, so the caller brings them."""

    workload: Workload | None = None
    sample_pod: Json | None = None
    """For a workload with no template."""
    refusal: Finding | None = None
    """Why the caller could not look."""


class Source(Struct, frozen=True):
    template: bytes
    digest: str
    workload_replicas: int | None = None
    generation: int | None = None
    """Of the user's PodTemplate."""
    from_a_pod: bool = False
    """Taken from a real Pod. Admitting it again would inject its sidecars twice."""
    ordinal_claims: OrdinalClaims | None = None


def cached_target(buffer: Buffer, snapshot: Snapshot, pod_body: Callable[[Key], Json | None] | None = None) -> Target:
    """The target as far as it is known without asking a server."""
    ref = buffer.spec.scalable_ref
    if ref is None:
        return Target()
    workload = snapshot[kind_of(ref)].get((buffer.namespace, ref.name))
    sample = sample_pod_key(buffer.namespace, workload, snapshot)
    return Target(workload, pod_body(sample) if sample and pod_body else None)


def sample_pod_key(namespace: str, workload: Workload | None, snapshot: Snapshot) -> Key | None:
    """The newest Pod of a workload that has no template. An empty selector would match strangers."""
    if workload is None or workload.template or not workload.selector:
        return None
    candidates = [
        (pod.created, name)
        for name, pod in snapshot[POD].within(namespace).items()
        if not pod.peer.terminating and matches(workload.selector, dict(pod.peer.labels))
    ]
    return (namespace, max(candidates)[1]) if candidates else None


def find_source(buffer: Buffer, target: Target, snapshot: Snapshot) -> Source:
    """For a valid buffer."""
    if target.refusal:
        raise Refusal(*target.refusal)
    if buffer.spec.scalable_ref:
        return _from_workload(buffer, buffer.spec.scalable_ref, target, snapshot)
    assert buffer.spec.pod_template_ref is not None
    name = buffer.spec.pod_template_ref.name
    template = snapshot[POD_TEMPLATE].get((buffer.namespace, name))
    if template is None:
        message = f"PodTemplate {quoted(name)} was not found in namespace {buffer.namespace}"
        raise Refusal(Reason.POD_TEMPLATE_NOT_FOUND, message)
    return Source(template.template, digest(template.template), generation=template.generation)


def _from_workload(buffer: Buffer, ref: ScalableRef, target: Target, snapshot: Snapshot) -> Source:
    workload = target.workload
    if workload is None:
        message = f"{ref.kind} {quoted(ref.name)} was not found in namespace {buffer.namespace}"
        raise Refusal(Reason.SCALABLE_REF_NOT_FOUND, message)
    if workload.template:
        return Source(
            workload.template, digest(workload.template), workload.replicas, ordinal_claims=workload.ordinal_claims
        )
    origin = digest(f"{ref.api_group}/{ref}")
    # A workload that is scaled to zero keeps the shape of its last Pod.
    sample = template_of_running(target.sample_pod) if target.sample_pod else last_admitted(buffer, origin, snapshot)
    if sample:
        return Source(sample, origin, workload.replicas, from_a_pod=True)
    lack = "no Pod matches its selector yet" if workload.selector else "its scale has no selector to find a Pod by"
    raise Refusal(Reason.SCALABLE_REF_UNSUPPORTED, f"{ref.kind} {quoted(ref.name)} has no spec.template, and {lack}")
