"""Kopf's part: a thin event handler for CapacityBuffers.

Kopf tells a handler neither that a list is complete nor what vanished during a gap. It does use the HTTP session that
we give it, so a middleware learns from its requests when it lists, when it watches and when it fails.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import aiohttp
import kopf
import msgspec

from capacitybuffer import timing
from capacitybuffer.cache.cluster import Cache, is_later
from capacitybuffer.kube import informer
from capacitybuffer.kube.client import ApiError, Client, error_of, no_answer, open_session
from capacitybuffer.kube.discovery import CRD_MISSING, served_buffer_kind
from capacitybuffer.kube.informer import Scope
from capacitybuffer.kube.watch import Importance, Watch, Watches
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import Kind
from capacitybuffer.model.names import OPERATOR, Key

log = logging.getLogger(__name__)

_PAGE_SIZE = 100
"""Kopf holds a page several times over, and a tenant can make each buffer large."""


class EventOrder:
    """Kopf keeps order only within one UID, so an object's last events can come after its namesake's first."""

    def __init__(self) -> None:
        self._versions: dict[Key, str] = {}

    def accepts(self, key: Key, event_type: str | None, version: str) -> bool:
        """An object from a list has no event type."""
        if event_type and not is_later(version, self._versions.get(key, "")):
            return False
        if event_type == "DELETED":
            self._versions.pop(key, None)
        else:
            self._versions[key] = version
        return True


class _Stream:
    """Follows Kopf's list and watch of one scope."""

    def __init__(self, watch: Watch, client: Client) -> None:
        self.watch = watch
        self.requested = False
        self.order = EventOrder()
        self._was_cut_off = False
        self._client = client
        self._delivered: set[Key] | None = None
        """Since the last list began, until that list has been verified."""
        self._verifying: asyncio.Task[None] | None = None

    def deliver(self, key: Key, value: Any) -> None:
        if self._delivered is not None:
            self._delivered.add(key)
        self.watch.put(key, value)

    def listing(self) -> None:
        self.interrupted(None)
        self._delivered, self.order = set(), EventOrder()

    def watching(self, version: str) -> None:
        if self._verifying:
            return
        if self._delivered is not None:
            self._verifying = asyncio.create_task(self._verify(self._delivered))
        elif self._was_cut_off:
            self._verifying = asyncio.create_task(self._resume(version))
        else:
            self.watch.caught_up()

    def interrupted(self, error: ApiError | None) -> None:
        if self._verifying:
            self._verifying.cancel()
            self._verifying = None
        self._was_cut_off |= bool(error and error.code != 429)
        self.watch.fell_behind(error)

    async def _resume(self, version: str) -> None:
        while self._was_cut_off:
            try:
                await informer.check_not_restored(self._client, self.watch.scope, version)
                self._was_cut_off = False
            except (ApiError, msgspec.MsgspecError) as error:
                self.watch.fell_behind(error if isinstance(error, ApiError) else None)
                await self._client.clock.sleep(timing.WATCH_RETRY)
        self._verifying = None
        self.watch.caught_up()

    async def _verify(self, delivered: set[Key]) -> None:
        """Prune what Kopf did not list, once it has delivered all that a metadata-only list says is there."""
        while True:
            try:
                existing = await informer.list_keys(self._client, self.watch.scope)
            except (ApiError, msgspec.MsgspecError):
                await self._client.clock.sleep(timing.WATCH_RETRY)
                continue
            for _ in range(round(timing.KOPF_DELIVERY / timing.POLL)):
                existing -= delivered
                if not existing:
                    self.watch.keep_only(delivered)
                    self._delivered = self._verifying = None
                    self._was_cut_off = False
                    self.watch.caught_up()
                    return
                await self._client.clock.sleep(timing.POLL)


class _NoDiffs(kopf.DiffBaseStorage):
    """Kopf copies and diffs every body for change handlers, even when there are none."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        raise AssertionError("only event handlers are registered")


class KopfAdapter:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        watches: Watches,
        scopes: Mapping[Scope, Importance],
        started: Callable[[], None],
    ) -> None:
        """`started` is called after each start of Kopf, which takes SIGINT and SIGTERM for itself."""
        self._client = client
        self._cache = cache
        self._watches = watches
        self._scopes = scopes
        self._started = started
        self._namespaces = sorted({scope.namespace for scope in scopes if scope.namespace})
        self._streams: dict[str, _Stream] = {}

    async def run(self) -> None:
        """Kopf ends when a watch fails in a way that it does not expect, as when the CRD is removed: start it anew."""
        while True:
            self._cache.buffer_kind = await self._wait_for_crd()
            try:
                await self._run_kopf()
            except Exception as error:
                log.warning("Restarting the watches: %s", error)
            self._watches.set_obstacle("restarting the watches")
            await self._client.clock.sleep(timing.WATCH_RETRY)

    async def _wait_for_crd(self) -> Kind[Buffer]:
        while True:
            try:
                if kind := await served_buffer_kind(self._client):
                    return kind
                obstacle = CRD_MISSING
            except ApiError as error:
                obstacle = f"API discovery failed: {error}"
            if obstacle != self._watches.obstacle:
                log.warning("Waiting, because %s", obstacle)
                self._watches.set_obstacle(obstacle)
            await self._client.clock.sleep(timing.WATCH_RETRY)

    async def _run_kopf(self) -> None:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._login)
        self._streams = {}
        for scope, importance in self._scopes.items():
            served = Scope(self._cache.buffer_kind, scope.namespace)
            self._streams[served.path] = _Stream(self._watches.open(served, importance), self._client)
        self._register(self._cache.buffer_kind, registry)
        self._watches.set_obstacle("")
        # Not kopf.operator(), which on its way out cancels every task that it did not start.
        tasks = await kopf.spawn_tasks(
            registry=registry,
            settings=_settings(),
            identity=OPERATOR,  # type: ignore[arg-type]
            standalone=True,
            clusterwide=not self._namespaces,
            namespaces=self._namespaces,
        )
        self._started()
        try:
            done, _ = await asyncio.wait(tasks, timeout=timing.KOPF_START, return_when=asyncio.FIRST_COMPLETED)
            if not done and all(stream.requested for stream in self._streams.values()):
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for stream in self._streams.values():
                stream.interrupted(None)

    def _register(self, kind: Kind[Any], registry: kopf.OperatorRegistry) -> None:
        async def on_event(event: kopf.RawEvent, **_: Any) -> None:
            body, event_type = event["object"], event["type"]
            metadata = body["metadata"]
            key = metadata["namespace"], metadata["name"]
            stream = self._streams[kind.path(key[0] if self._namespaces else "")]
            if not stream.order.accepts(key, event_type, metadata["resourceVersion"]):
                return
            if event_type == "DELETED":
                stream.deliver(key, None)
            # Most changes to a buffer are our own writes, whose responses are in the cache already.
            elif not (event_type == "MODIFIED" and self._cache.has_seen(metadata)):
                stream.deliver(key, informer.project(kind, msgspec.json.encode(body))[1])

        kopf.on.event(kind.group, kind.version, kind.plural, id=kind.plural, registry=registry)(on_event)

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        credentials = self._client.credentials
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(credentials, self._observe))

    async def _observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        stream = next((stream for path, stream in self._streams.items() if request.url.path.endswith(path)), None)
        watching = "watch" in request.url.query
        if stream:
            stream.requested = True
            if not watching and "continue" not in request.url.query:
                stream.listing()
        try:
            response, error = await self._send_in_turn(request, send, urgent=watching)
            if stream is None and not watching:
                await _read_whole(response)
        except (aiohttp.ClientError, OSError) as failure:
            if stream:
                stream.interrupted(no_answer(failure))
            raise
        if stream and error:
            stream.interrupted(error)
        elif stream and watching:
            stream.watching(request.url.query.get("resourceVersion", ""))
        if error and (error.code == 401 or stream is None):
            # This makes Kopf wait and ask again. It would otherwise log in anew in a tight loop, although the
            # credentials renew themselves, or carry on without a kind that its discovery missed.
            raise aiohttp.ClientConnectionError(str(error))
        return response

    async def _send_in_turn(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType, urgent: bool
    ) -> tuple[aiohttp.ClientResponse, ApiError | None]:
        try:
            async with self._client.turn(request.url.path, urgent):
                response = await send(request)
                if not response.ok:
                    raise await error_of(response)
        except ApiError as error:
            return response, error
        return response, None


async def _read_whole(response: aiohttp.ClientResponse) -> None:
    """Kopf asks again after a failed request. An answer that breaks off would end its discovery, with a traceback."""
    try:
        await response.read()
    except aiohttp.ClientPayloadError as error:
        raise aiohttp.ClientConnectionError(str(error)) from None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = timing.KOPF_IDLE_WORKER
    settings.queueing.exit_timeout = timing.SHUTDOWN
    settings.watching.chunk_size = _PAGE_SIZE
    settings.watching.server_timeout = timing.WATCH_DURATION
    settings.watching.inactivity_timeout = timing.WATCH_SILENCE
    settings.networking.connect_timeout = timing.REQUEST_TIMEOUT
    settings.networking.request_timeout = timing.SLOW_REQUEST_TIMEOUT
    # Without end: Kopf would otherwise stop the whole operator over one kind that is denied to it.
    settings.networking.error_backoffs = itertools.repeat(timing.WATCH_RETRY)
    return settings
