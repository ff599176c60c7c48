"""The Deployment of pause Pods that holds a buffer's room."""

from capacitybuffer.controller.queue import NotYet
from capacitybuffer.engine.scheduling.holding import Holding
from capacitybuffer.engine.scheduling.ledger import Claim
from capacitybuffer.engine.units import read_unit
from capacitybuffer.kube.client import JSON_PATCH, ApiError, Client
from capacitybuffer.model import names
from capacitybuffer.model.config import Placeholders as Settings
from capacitybuffer.model.holder import Holder, Steering
from capacitybuffer.model.kinds import HOLDER, NAMESPACE
from capacitybuffer.model.names import Key
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.template import freeze
from capacitybuffer.model.wire import Json


class Placeholders:
    def __init__(self, client: Client, snapshot: Snapshot, settings: Settings) -> None:
        self._client = client
        self._snapshot = snapshot
        self._settings = settings
        self._served: set[Key] = set()
        self._written: dict[Key, tuple[str, int, bytes, int]] = {}

    def holder_of(self, key: Key) -> Holder | None:
        holder = self._snapshot[HOLDER].get((self._settings.namespace, names.buffer_id(key)))
        return holder if holder and holder.buffer == key else None

    async def ensure(self, key: Key, claim: Claim, holding: Holding) -> str:
        """Returns why placeholders cannot be created, if something lasting prevents it."""
        namespace, name = self._settings.namespace, names.buffer_id(key)
        holder = self.holder_of(key)
        self._served.add(key)
        if self._snapshot.is_unreadable(HOLDER, namespace):
            return f"grant the operator access to deployments in namespace {namespace}"
        if holder is None and self._snapshot[HOLDER].get((namespace, name)):
            return f"Deployment {namespace}/{name} exists and does not belong to this buffer"
        try:
            await self._write(key, claim, holding, holder)
        except ApiError as error:
            if error.passing or (holder and error.code == 404):
                raise
            return str(error)
        return holder.failure if holder else ""

    async def remove(self, key: Key) -> None:
        self._written.pop(key, None)
        if holder := self.holder_of(key):
            await self._client.delete(HOLDER.path(self._settings.namespace, names.buffer_id(key)), holder.uid)
        self._served.discard(key)

    async def remove_orphan(self, key: Key, buffer_path: str) -> None:
        """For a buffer that we never saw, only on the server's word that it is gone: a proxy can say 404 too."""
        if self.holder_of(key) and key not in self._served:
            try:
                await self._client.call("GET", buffer_path)
                raise NotYet
            except ApiError as error:
                if error.code != 404 or error.about != key[1]:
                    raise
        await self.remove(key)

    async def _write(self, key: Key, claim: Claim, holding: Holding, holder: Holder | None) -> None:
        assert claim.placeholder is not None
        namespace, name = claim.placeholder.namespace, claim.placeholder.name
        steering = _steering(claim, holding, holder)
        template = claim.placeholder.template(holding.anchored, steering)
        frozen, steering_note = freeze(template), ",".join(sorted({label for label, _ in steering}))
        if holder is None:
            body = self._deployment(key, claim.replicas, template, steering_note)
            written = await self._client.write("POST", HOLDER.path(namespace), body)
        else:
            # What we wrote last stands, even if a webhook changed it or its watch event is still on its way.
            uid, generation, *wanted = self._written.get(key, ("", 0))
            if uid == holder.uid and holder.generation <= generation and wanted == [frozen, claim.replicas]:
                return
            same_pods = read_unit(namespace, holder.template) == read_unit(namespace, frozen)
            same_pods &= f'"{self._settings.image}"'.encode() in holder.template
            if same_pods and holder.replicas == claim.replicas:
                return
            changes: Json = {"/spec/replicas": claim.replicas}
            if not same_pods:
                annotation = names.STEERING_ANNOTATION.replace("/", "~1")
                changes |= {"/spec/template": template, f"/metadata/annotations/{annotation}": steering_note}
            patch = [{"op": "test", "path": "/metadata/uid", "value": holder.uid}]
            patch += [{"op": "add", "path": path, "value": value} for path, value in changes.items()]
            written = await self._client.write("PATCH", HOLDER.path(namespace, name), patch, JSON_PATCH)
        self._written[key] = written["metadata"]["uid"], written["metadata"]["generation"], frozen, claim.replicas

    def _deployment(self, key: Key, replicas: int, template: Json, steering_note: str) -> Json:
        name = names.buffer_id(key)
        metadata: Json = {
            "name": name,
            "labels": {**names.MANAGED_BY, names.BUFFER_LABEL: name},
            "annotations": {names.BUFFER_ANNOTATION: "/".join(key), names.STEERING_ANNOTATION: steering_note},
        }
        # A buffer cannot own an object in another namespace, but its namespace can.
        if tenant := self._snapshot[NAMESPACE].get(("", key[0])):
            metadata["ownerReferences"] = [{"apiVersion": "v1", "kind": "Namespace", "name": key[0], "uid": tenant.uid}]
        spec = {
            "replicas": replicas,
            "revisionHistoryLimit": 0,
            "selector": {"matchLabels": {names.BUFFER_LABEL: name}},
            # Old Pods go first. Waiting for new ones would stall as soon as one of them has no node.
            "strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}},
            "template": template,
        }
        return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec}


def _steering(claim: Claim, holding: Holding, holder: Holder | None) -> Steering:
    """New steering replaces every placeholder, so the old stays for as long as it does no harm."""
    if holder is None or holding.misplaced:
        return holding.steering
    needlessly_strict = holding.held < claim.replicas and not set(holder.steering) <= set(holding.steering)
    return holding.steering if needlessly_strict else holder.steering
