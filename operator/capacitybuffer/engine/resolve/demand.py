"""From a buffer's reference to its unit. The steps that need a server are the caller's."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from capacitybuffer.engine.reasons import Finding, Reason, Refusal
from capacitybuffer.engine.resolve.local_admission import DEFAULT_TOLERATIONS, admit_locally
from capacitybuffer.engine.resolve.validation import validate
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model import wire
from capacitybuffer.model.additions import Additions
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import POD, POD_TEMPLATE, kind_of
from capacitybuffer.model.names import Key, digest, managed_template_name
from capacitybuffer.model.selectors import matches
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.template import template_of_running
from capacitybuffer.model.text import quoted
from capacitybuffer.model.unit import Unit
from capacitybuffer.model.workload import PodTemplate, Workload


class Source(Struct, frozen=True):
    """What the reference gives, before admission."""

    template: bytes
    digest: str
    workload_replicas: int | None = None
    generation: int | None = None
    """Of the user's PodTemplate."""
    from_a_pod: bool = False
    """Taken from a real Pod. Admitting it again would inject its sidecars twice."""


class Shape(Struct, frozen=True):
    source: Source
    admitted: bytes
    unit: Unit
    managed: bool
    """Whether the status names a PodTemplate of ours rather than the user's own."""


class Demand(Struct, frozen=True):
    """A buffer with either its shape or the reason why it has none."""

    buffer: Buffer
    shape: Shape | None = None
    refusal: Finding | None = None

    def asks_the_same(self, other: "Demand") -> bool:
        """A new status alone, such as the one that we have just written, changes nothing."""
        mine, theirs = ((each.buffer.intent, each.buffer.spec, each.shape, each.refusal) for each in (self, other))
        return mine == theirs


def managed_key(buffer: Buffer) -> Key:
    return buffer.namespace, managed_template_name(buffer.name)


def owned_template(buffer: Buffer, snapshot: Snapshot) -> PodTemplate | None:
    template = snapshot[POD_TEMPLATE].get(managed_key(buffer))
    return template if template and buffer.uid in template.owners else None


def newest_pod(namespace: str, workload: Workload | None, snapshot: Snapshot) -> Key | None:
    """The Pod that lends its shape to a workload without a template. An empty selector would match strangers."""
    if workload is None or workload.template or not workload.selector:
        return None
    candidates = (
        (pod.created, name)
        for name, pod in snapshot[POD].within(namespace).items()
        if not pod.peer.terminating and matches(workload.selector, dict(pod.peer.labels))
    )
    newest = max(candidates, default=None)
    return (namespace, newest[1]) if newest else None


def find_source(buffer: Buffer, snapshot: Snapshot, workload: Workload | None, pod: wire.Json | None) -> Source:
    where = f"in namespace {buffer.namespace}"
    if own := buffer.spec.pod_template_ref:
        template = snapshot[POD_TEMPLATE].get((buffer.namespace, own.name))
        if template is None:
            raise Refusal(Reason.POD_TEMPLATE_NOT_FOUND, f"PodTemplate {quoted(own.name)} was not found {where}")
        return Source(template.template, digest(template.template), generation=template.generation)
    ref = buffer.spec.scalable_ref
    assert ref is not None
    if workload is None:
        raise Refusal(Reason.SCALABLE_REF_NOT_FOUND, f"{ref.kind} {quoted(ref.name)} was not found {where}")
    if workload.template:
        return Source(workload.template, digest(workload.template), workload.replicas)
    origin = digest(f"{ref.api_group}/{ref}")
    if lent := template_of_running(pod) if pod else last_admitted(buffer, origin, snapshot):
        return Source(lent, origin, workload.replicas, from_a_pod=True)
    lack = "no Pod matches its selector yet" if workload.selector else "its scale has no selector to find a Pod by"
    raise Refusal(Reason.SCALABLE_REF_UNSUPPORTED, f"{ref.kind} {quoted(ref.name)} has no spec.template, and {lack}")


def last_admitted(buffer: Buffer, source_digest: str, snapshot: Snapshot) -> bytes | None:
    """The managed PodTemplate doubles as the memory of the last dry run, across restarts."""
    template = owned_template(buffer, snapshot)
    return template.template if template and template.source == source_digest else None


def shape_of(buffer: Buffer, source: Source, admitted: bytes, snapshot: Snapshot) -> Shape:
    unit = read_unit(buffer.namespace, admitted)
    managed = source.generation is None or _footprint(unit) != _footprint(read_unit(buffer.namespace, source.template))
    if managed and snapshot[POD_TEMPLATE].get(managed_key(buffer)) and not owned_template(buffer, snapshot):
        raise name_taken(buffer)
    return Shape(source, admitted, unit, managed)


def name_taken(buffer: Buffer) -> Refusal:
    name = managed_key(buffer)[1]
    message = f"PodTemplate {name} exists and does not belong to this buffer: delete it or rename the buffer"
    return Refusal(Reason.NAME_TAKEN, message)


def _footprint(unit: Unit) -> tuple[object, ...]:
    """All that an autoscaler would get wrong by reading a template that admission changes."""
    rules = msgspec.structs.replace(unit.node_rules, tolerations=unit.node_rules.tolerations - {*DEFAULT_TOLERATIONS})
    serverless = [(request.enforced, request.types, request.families) for request in unit.serverless]
    return unit.requests, rules, unit.peer, unit.affinity, unit.spread, unit.host_network, serverless


def resolve_without_dry_run(
    buffer: Buffer, snapshot: Snapshot, pod_body: Callable[[Key], wire.Json | None], trust_managed_template: bool
) -> Demand:
    try:
        validate(buffer)
        ref = buffer.spec.scalable_ref
        workload = snapshot[kind_of(ref)].get((buffer.namespace, ref.name)) if ref else None
        lender = newest_pod(buffer.namespace, workload, snapshot)
        source = find_source(buffer, snapshot, workload, pod_body(lender) if lender else None)
        remembered = last_admitted(buffer, source.digest, snapshot) if trust_managed_template else None
        if source.from_a_pod:
            admitted = source.template
        else:
            admitted = remembered or admit_locally(buffer.namespace, source.template, snapshot)
        return Demand(buffer, shape_of(buffer, source, admitted, snapshot))
    except Refusal as refusal:
        return Demand(buffer, refusal=refusal.finding)


def template_is_current(template: PodTemplate, buffer: Buffer, shape: Shape, additions: Additions) -> bool:
    """Compared as units, because a webhook may stamp each dry run with something new that changes nothing."""
    return (template.source, template.additions) == (shape.source.digest, additions) and (
        template.template == shape.admitted or read_unit(buffer.namespace, template.template) == shape.unit
    )
