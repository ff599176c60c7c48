"""Filling a cache from manifests and cluster dumps. No API server has checked them, so mistakes are reported here."""

import io
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from capacitybuffer.cache.cluster import Cache
from capacitybuffer.cli.fields import check_fields, line_of
from capacitybuffer.engine.resolve.local_admission import apply_api_defaults
from capacitybuffer.engine.resolve.source import Target, cached_target
from capacitybuffer.engine.units import read_unit
from capacitybuffer.model import kinds
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.documents import UNREADABLE, DocumentError, read_documents, without_nulls
from capacitybuffer.model.kinds import BUFFER, POD, Kind
from capacitybuffer.model.names import GROUP, VERSIONS, Key
from capacitybuffer.model.placement import Peer
from capacitybuffer.model.revision import fingerprint
from capacitybuffer.model.template import freeze, merge_label_keys, thaw
from capacitybuffer.model.text import quoted, suggestion
from capacitybuffer.model.wire import Json
from capacitybuffer.model.workload import Workload

MAX_FILE_BYTES = 2 * 2**30

_SUFFIXES = (".yaml", ".yml", ".json")
_READ: tuple[Kind[Any], ...] = (
    *(BUFFER, kinds.POD_TEMPLATE, kinds.NODE, POD, kinds.NAMESPACE, kinds.DAEMON_SET, kinds.AUTOSCALER_EVENT),
    *(kinds.QUOTA, kinds.LIMIT_RANGE, kinds.RUNTIME_CLASS, kinds.PRIORITY_CLASS, *kinds.BUILT_IN_WORKLOADS),
    *kinds.CLAIM_KINDS,
)
_BY_NAME = {kind.name: kind for kind in _READ}
_SUPPORTING: dict[tuple[str, str], Kind[Any]] = {
    (kind.group, kind.name): kind for kind in (kinds.HPA, kinds.SCALED_OBJECT, kinds.DEFINITION)
}
"""These only say more about a workload, so a fault in one is worth a note and no more."""
_ALSO_READ_AS: dict[Kind[Any], Kind[Any]] = {
    kinds.REPLICA_SET: kinds.REVISION,
    kinds.DAEMON_SET: kinds.DAEMON_POD,
    kinds.DEPLOYMENT: kinds.PLACEHOLDER_DEPLOYMENT,
}
_KEPT_BY_APPLY = ("uid", "creationTimestamp")
_RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
"""`kubectl rollout restart` puts it on a template, and applying a manifest leaves it there."""


class InputError(Exception):
    pass


class _Bounded(io.RawIOBase):
    """A pipe has no size to check beforehand."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._left = stream, MAX_FILE_BYTES

    def read(self, size: int = -1, /) -> bytes:
        data = self._stream.read(self._left + 1 if size < 0 else size)
        self._left -= len(data)
        _check_size(MAX_FILE_BYTES - self._left)
        return data


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DocumentError(0, f"larger than {MAX_FILE_BYTES // 2**30} GiB")


class Inputs:
    def __init__(self, cache: Cache, default_namespace: str) -> None:
        self.buffers: dict[Key, Json] = {}
        self.notes: list[str] = []
        self._cache = cache
        self._default_namespace = default_namespace
        self._newest_of_peer: dict[Peer, tuple[tuple[str, str], bytes]] = {}

    def read(self, path: Path) -> None:
        if str(path) == "-" or not path.is_dir():
            self._read_file(path, named=True)
            return
        for file in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in file.relative_to(path).parts)
            if file.suffix.lower() in _SUFFIXES and not hidden and not file.is_dir():
                self._read_file(file, named=False)

    def target_of(self, buffer: Buffer) -> Target:
        return cached_target(buffer, self._cache, self._pod_body)

    def _pod_body(self, key: Key) -> Json | None:
        """Only the newest of each set of like Pods is kept whole, since only it can be a sample."""
        pod = self._cache[POD].get(key)
        return json.loads(self._newest_of_peer[pod.peer][1]) if pod else None

    def _read_file(self, path: Path, named: bool) -> None:
        origin = "stdin" if str(path) == "-" else str(path)
        try:
            for document in _documents(path):
                self.take(document, origin, named)
        except OSError as error:
            raise InputError(f"{origin}: {error.strerror}") from None
        except json.JSONDecodeError as error:
            raise InputError(f"{origin}: line {error.lineno}: {error.msg}") from None
        except RecursionError:
            raise InputError(f"{origin}: nested too deeply") from None
        except ValueError as error:
            raise InputError(f"{origin}: {error}") from None

    def take(self, document: Any, origin: str = "", named: bool = True) -> None:
        line = line_of(document)
        if isinstance(document, list):
            for item in document:
                self.take(item, origin, named)
        elif not isinstance(document, dict) or not document.keys() & {"kind", "metadata", "spec", "items"}:
            # A folder may hold values files and the like. A file that was named is meant to be read.
            if named and document != {}:
                pasted = "; it has no-break spaces, which YAML takes as text" if "\\xa0" in repr(document) else ""
                raise DocumentError(line, "this is not a Kubernetes object: it has no apiVersion and kind" + pasted)
        elif document.get("kind") in ("Kustomization", "Component"):
            return
        elif missing := [name for name in ("apiVersion", "kind") if not isinstance(document.get(name), str)]:
            near = suggestion(missing[0], document.keys() - set(missing)).replace("did you mean", "is it misspelt as")
            raise DocumentError(line, f"the object has no {missing[0]}{near}")
        elif document["kind"].endswith("List") and isinstance(document.get("items"), list):
            # The API server's own lists leave the type off their items.
            implied = {"apiVersion": document["apiVersion"], "kind": document["kind"].removesuffix("List") or None}
            for item in document["items"]:
                if isinstance(item, dict):
                    item.update(implied | item)
                self.take(item, origin, named)
        elif kind := _kind_of(document, self._cache):
            self._take_object(kind, document, origin)

    def _take_object(self, kind: Kind[Any], document: Json, origin: str) -> None:
        known = kind in _READ
        metadata = document.get("metadata")
        from_a_server = isinstance(metadata, dict) and "uid" in metadata
        if known and not (from_a_server and kind in (POD, kinds.NODE)):
            try:
                check_fields(document, kind.name, tolerate_new_fields=from_a_server and kind != BUFFER)
            except DocumentError as error:
                name = metadata.get("name", "") if isinstance(metadata, dict) else ""
                raise DocumentError(0, f"{error}, in {kind.name} {quoted(name)}") from None
        body, name = without_nulls(document), None
        try:
            metadata = body.setdefault("metadata", {})
            name = metadata.get("name") or metadata.get("generateName")
            if not name:
                raise ValueError("metadata.name is missing")
            namespace = (metadata.get("namespace") or self._default_namespace) if kind.namespaced else ""
            metadata.update(name=name, namespace=namespace)
            if kind == BUFFER:
                self._note_buffer((namespace, name), body, origin)
            if kind is POD and not from_a_server:
                apply_api_defaults(body.setdefault("spec", {}))
                merge_label_keys(body["spec"], metadata.get("labels", {}))
            value = kind.read_json(body)
            _check_value(value, namespace)
            also = _ALSO_READ_AS.get(kind)
            if also:
                self._cache.put(also, (namespace, name), also.read_json(body))
        except UNREADABLE as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).replace("`$.", "`")
            fault = f"{kind.name} {quoted(name or '')}: {cause}"
            if known:
                raise DocumentError(line_of(document), fault) from None
            if kind in _SUPPORTING.values():
                self.notes.append(f"left out {fault}")
            return
        self._cache.put(kind, (namespace, name), _applied_over(self._cache[kind].get((namespace, name)), value))
        if kind is POD and value and (value.created, name) >= self._newest_of_peer.get(value.peer, ((),))[0]:
            kept = {"metadata": metadata | {"managedFields": None}, "spec": body.get("spec", {})}
            self._newest_of_peer[value.peer] = (value.created, name), json.dumps(kept).encode()

    def _note_buffer(self, key: Key, body: Json, origin: str) -> None:
        if earlier := self.buffers.get(key):
            self.notes.append(f"{'/'.join(key)} is given twice; the later one, in {origin}, counts")
            body["metadata"] = {n: v for n, v in earlier["metadata"].items() if n in _KEPT_BY_APPLY} | body["metadata"]
        for resource, amount in body.get("spec", {}).get("limits", {}).items():
            if isinstance(amount, float) and not amount.is_integer():
                self.notes.append(f"{'/'.join(key)}: the API server will want limits.{resource} in quotes")
        self.buffers[key] = body


def _documents(path: Path) -> Iterator[Any]:
    if str(path) == "-":
        yield from read_documents(_Bounded(sys.stdin.buffer))  # type: ignore[arg-type]
        return
    _check_size(path.stat().st_size)
    with path.open("rb") as file:
        if path.suffix.lower() == ".json":
            yield json.loads(_Bounded(file).read() or b"{}")
        else:
            yield from read_documents(_Bounded(file))  # type: ignore[arg-type]


def _kind_of(document: Json, cache: Cache) -> Kind[Any] | None:
    """Any other kind with a spec may be the target of a scalableRef."""
    group, _, version = document["apiVersion"].rpartition("/")
    name, kind = document["kind"], _BY_NAME.get(document["kind"])
    if kind == BUFFER and (group != GROUP or version not in VERSIONS):
        problem = f"{quoted(document['apiVersion'])} does not serve CapacityBuffer; use {BUFFER.api_version}"
        raise DocumentError(line_of(document, "apiVersion"), problem)
    if kind and kind.group == group:
        return kind
    if (group, name) in _SUPPORTING:
        return _SUPPORTING[group, name]
    if (group, name) in cache.workload_kinds:
        return kinds.custom_kind(group, name)
    if kind is None:
        hint = suggestion(name, [each.name for each in _READ if each.group == group], closeness=0.85)
        if hint:
            raise DocumentError(line_of(document, "kind"), f"unknown kind {quoted(name)}{hint}")
    return kinds.custom_kind(group, name) if "." in group and isinstance(document.get("spec"), dict) else None


def _applied_over(earlier: object, later: object) -> object:
    """A workload's manifest that follows a dump is of the dump's revision, unless it changes the template."""
    if not (isinstance(earlier, Workload) and isinstance(later, Workload) and earlier.template and later.template):
        return later
    pod = thaw(later.template)
    restarted = thaw(earlier.template)["metadata"].get("annotations", {}).get(_RESTARTED_AT)
    if restarted:
        pod["metadata"].setdefault("annotations", {}).setdefault(_RESTARTED_AT, restarted)
    template, reported = freeze(pod), later.reported or earlier.reported
    if reported and not later.reported and fingerprint(earlier.template) != fingerprint(template):
        reported = replace(reported, is_current=False)
    return replace(later, template=template, reported=reported)


def _check_value(value: Any, namespace: str) -> None:
    """Find now, while the place is known, what would otherwise fail during planning."""
    if malformed := getattr(value, "malformed", ""):
        raise ValueError(malformed)
    if template := getattr(value, "template", None):
        read_unit(namespace, template)
