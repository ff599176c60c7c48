"""From a live buffer to its demand: the steps of resolution that need the API server."""

from capacitybuffer.controller.admission import Admission
from capacitybuffer.controller.doubt import DOUBTFUL, Doubt
from capacitybuffer.controller.queue import NotYet
from capacitybuffer.controller.workloads import Workloads, confirm_missing
from capacitybuffer.engine.reasons import Refusal
from capacitybuffer.engine.resolve.demand import Demand, Source, find_source, newest_pod, shape_of
from capacitybuffer.engine.resolve.validation import validate
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.dry_run import forbidden
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import POD, POD_TEMPLATE
from capacitybuffer.model.names import Key
from capacitybuffer.model.pod import Pod
from capacitybuffer.model.selectors import Selector, matches
from capacitybuffer.model.snapshot import Snapshot, Table

_RETRY_SECONDS = 5.0


class Resolver:
    def __init__(self, client: Client, snapshot: Snapshot, workloads: Workloads, admission: Admission) -> None:
        self._client = client
        self._snapshot = snapshot
        self._workloads = workloads
        self._admission = admission
        self._doubt = Doubt()
        self._borrowers: Table[Selector] = Table()

    async def resolve(self, buffer: Buffer) -> tuple[Demand, float | None]:
        """Also returns when to look again, for causes whose passing no watch reports."""
        dry_run = False
        try:
            validate(buffer)
            source = await self._source(buffer)
            dry_run = not source.from_a_pod
            admitted = await self._admission.admitted(buffer, source) if dry_run else source.template
            demand = Demand(buffer, shape_of(buffer, source, admitted, self._snapshot))
            self._doubt.clear(buffer.key)
        except Refusal as refusal:
            self._doubt.weigh(buffer, refusal)
            demand = Demand(buffer, refusal=refusal.finding)
        if dry_run:
            return demand, self._admission.seconds_until_due(buffer.key)
        self._admission.forget(buffer.key)
        return demand, _RETRY_SECONDS if demand.refusal and demand.refusal[0] in DOUBTFUL else None

    def forget(self, key: Key) -> None:
        self._workloads.release(key)
        self._admission.forget(key)
        self._doubt.clear(key)
        self._borrowers.put(key, None)

    def borrowers_of(self, pod: Pod) -> list[Key]:
        """The buffers whose shape this Pod may lend."""
        namespace = pod.peer.namespace
        selectors = self._borrowers.within(namespace).items()
        return [(namespace, name) for name, selector in selectors if matches(selector, dict(pod.peer.labels))]

    async def _source(self, buffer: Buffer) -> Source:
        workload = pod = None
        try:
            if ref := buffer.spec.scalable_ref:
                workload = await self._workloads.get(buffer.key, ref)
            elif own := buffer.spec.pod_template_ref:
                self._workloads.release(buffer.key)
                if self._snapshot[POD_TEMPLATE].get((buffer.namespace, own.name)) is None:
                    await confirm_missing(self._client, POD_TEMPLATE, (buffer.namespace, own.name))
            self._borrowers.put(buffer.key, workload.selector or None if workload and not workload.template else None)
            lender = newest_pod(buffer.namespace, workload, self._snapshot)
            if lender and (pod := await self._client.find(POD.path(*lender))) is None:
                raise NotYet
        except ApiError as error:
            if error.code == 403 and not error.passing:
                raise forbidden(error) from None
            raise
        return find_source(buffer, self._snapshot, workload, pod)
