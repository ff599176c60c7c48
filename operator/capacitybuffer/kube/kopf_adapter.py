"""Runs Kopf for the handlers in `controller/handlers.py`, and tells the rest of the operator how its watches stand.

Kopf tells a handler neither that a list is complete nor what vanished during a gap. It does use the HTTP session that
we give it, so a middleware learns from its requests what it has listed, when it watches and when it fails.
"""

import asyncio
import itertools
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import aiohttp
import kopf
import msgspec

from capacitybuffer import timing
from capacitybuffer.cache.cluster import Cache, is_later
from capacitybuffer.kube.client import ApiError, Client, Send, open_session
from capacitybuffer.kube.discovery import CRD_MISSING, served_buffer_kind
from capacitybuffer.kube.informer import PageSize, Scope, check_not_restored, keys_in_page, project
from capacitybuffer.kube.watch import Importance, Watch, Watches
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import BUFFER, Kind
from capacitybuffer.model.names import OPERATOR, Key

log = logging.getLogger(__name__)

Store = Callable[[Kind[Any], kopf.RawEvent], None]
"""What a handler calls to put an event's object into the cache. It leaves the object empty."""

_PAGE_SIZE, _LARGEST_PAGE = 64, 4 * 1024 * 1024
"""In objects and in bytes. Kopf decodes a whole page at once, which can take ten times its size."""


class EventOrder:
    """Drops late events. Kopf keeps order only within one UID, so a deletion can come after a namesake's creation."""

    def __init__(self) -> None:
        self._versions: dict[Key, str] = {}

    def accepts(self, key: Key, event_type: str | None, version: str) -> bool:
        """Whether the event is the newest of its key so far. An object from a list has no event type."""
        if event_type and not is_later(version, self._versions.get(key, "")):
            return False
        if event_type == "DELETED":
            self._versions.pop(key, None)
        else:
            self._versions[key] = version
        return True


class _Stream:
    """Follows Kopf's list and watch of one scope. It is current once Kopf watches and has delivered all it listed."""

    def __init__(self, watch: Watch, scope: Scope, client: Client) -> None:
        self.requested = False
        self._watch = watch
        self._scope = scope
        self._client = client
        self._order = EventOrder()
        self._page_size = PageSize(_PAGE_SIZE, _LARGEST_PAGE)
        self._listed: set[Key] = set()
        self._undelivered: set[Key] = set()
        self._is_watching = self._was_cut_off = False
        self._may_list_at = 0.0
        self._last_watch: aiohttp.ClientResponse | None = None

    def deliver(self, key: Key, event: kopf.RawEvent) -> None:
        body, event_type = event["object"], event["type"]
        self._undelivered.discard(key)
        if self._order.accepts(key, event_type, body["metadata"]["resourceVersion"]):
            gone = event_type == "DELETED"
            self._watch.put(key, None if gone else project(self._watch.scope.kind, msgspec.json.encode(body))[1])
        self._report_if_current()

    async def fetch_page(self, request: aiohttp.ClientRequest, send: Send) -> aiohttp.ClientResponse:
        if "continue" not in request.url.query:
            self.interrupt(None)
            await self._pace_lists()
            self._listed, self._undelivered, self._order = set(), set(), EventOrder()
        while True:
            request.url = request.url.update_query(self._scope.query | {"limit": str(self._page_size.limit)})
            response = await send()
            page = await response.read()
            if self._page_size.accepts(len(page)):
                break
        keys, is_last = keys_in_page(page)
        self._listed |= keys
        self._undelivered |= keys
        if is_last:
            self._watch.keep_only(self._listed)
            self._listed = set()
        return response

    async def open_watch(self, request: aiohttp.ClientRequest, send: Send) -> aiohttp.ClientResponse:
        # A cut stream keeps its error, whose traceback keeps the stream, and Kopf catches that error itself.
        if self._last_watch and (error := self._last_watch.content.exception()):
            error.__traceback__ = None
        if self._was_cut_off:
            await check_not_restored(self._client, self._scope, request.url.query["resourceVersion"])
        request.url = request.url.update_query(self._scope.query)
        response = self._last_watch = await send()
        self._is_watching, self._was_cut_off = True, False
        self._report_if_current()
        return response

    def interrupt(self, error: ApiError | None) -> None:
        self._is_watching = False
        self._was_cut_off |= bool(error and error.code != 429)
        self._watch.fell_behind(error)

    async def _pace_lists(self) -> None:
        """Kopf would list ten times a second while its watches keep expiring."""
        clock = self._client.clock
        await clock.sleep(max(0, self._may_list_at - clock.monotonic()))
        self._may_list_at = clock.monotonic() + timing.WATCH_RETRY

    def _report_if_current(self) -> None:
        if self._is_watching and not self._undelivered:
            self._watch.caught_up()


class _NoDiffs(kopf.DiffBaseStorage):
    """Stores nothing. Kopf copies and diffs every body for change handlers, even when there are none."""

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
        register: Callable[[kopf.OperatorRegistry, Cache, Store], None],
        started: Callable[[], None],
    ) -> None:
        """`started` is called after each start of Kopf, which takes SIGINT and SIGTERM for itself."""
        self._client = client
        self._cache = cache
        self._watches = watches
        self._opened = [watches.open(scope, importance) for scope, importance in scopes.items()]
        self._register = register
        self._started = started
        self._namespaces = sorted({scope.namespace for scope in scopes if scope.namespace})
        self._streams: dict[str, _Stream] = {}
        """By the path of their requests."""
        self._is_stopping = False

    async def run(self) -> None:
        """Runs Kopf, and starts it anew whenever it ends, as it does when the CRD is removed."""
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
        self._streams, self._is_stopping = {}, False
        for watch in self._opened:
            served = replace(watch.scope, kind=self._as_served(watch.scope.kind))
            self._streams[served.path] = _Stream(watch, served, self._client)
        self._register(registry, self._cache, self._store)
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
                stream.interrupt(None)

    def _as_served(self, kind: Kind[Any]) -> Kind[Any]:
        return self._cache.buffer_kind if kind is BUFFER else kind

    def _store(self, kind: Kind[Any], event: kopf.RawEvent) -> None:
        metadata = event["object"]["metadata"]
        key = metadata["namespace"], metadata["name"]
        # Most changes to a buffer are our own status writes, whose responses are in the cache already.
        if not (kind is BUFFER and event["type"] == "MODIFIED" and self._cache.has_seen(metadata)):
            self._streams[self._as_served(kind).path(key[0] if self._namespaces else "")].deliver(key, event)
        _drop_content(event["object"])

    async def _login(self, **_: Any) -> kopf.AiohttpSession:
        credentials = self._client.credentials
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=open_session(credentials, self._observe))

    async def _observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """The middleware. A request that belongs to no stream is part of Kopf's discovery."""
        stream = next((stream for path, stream in self._streams.items() if request.url.path.endswith(path)), None)
        is_watch = "watch" in request.url.query
        exchange = partial(self._client.exchange, request.url.path, partial(send, request), is_watch)
        try:
            if stream is None:
                return await exchange()
            stream.requested = True
            return await (stream.open_watch if is_watch else stream.fetch_page)(request, exchange)
        except ApiError as error:
            if stream:
                stream.interrupt(error)
                # Asking again is no use, so Kopf is restarted. It takes up only one watcher's error.
                if error.code in (404, 410) and not self._is_stopping:
                    self._is_stopping = True
                    raise
            # This error makes Kopf wait and ask again. After a 401 it would otherwise log in anew in a tight loop, and
            # after a fault in its discovery it would carry on without a kind.
            await self._client.clock.sleep(error.retry_after)
            raise aiohttp.ClientConnectionError(str(error)) from None


def _drop_content(body: Any) -> None:
    """Empties an object of all but its identity, since Kopf leaves it in a reference cycle that would keep it whole."""
    for name in ("spec", "status", "template"):
        body.pop(name, None)
    for name in ("annotations", "labels", "managedFields", "ownerReferences"):
        body["metadata"].pop(name, None)


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.process.ultimate_exiting_timeout = None
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs()
    settings.queueing.idle_timeout = timing.KOPF_IDLE_WORKER
    settings.queueing.exit_timeout = timing.SHUTDOWN
    settings.watching.server_timeout = timing.WATCH_DURATION
    settings.watching.inactivity_timeout = timing.WATCH_DURATION + timing.WATCH_OVERRUN
    settings.networking.connect_timeout = timing.REQUEST_TIMEOUT
    settings.networking.request_timeout = timing.SLOW_REQUEST_TIMEOUT
    # Without end: Kopf would otherwise stop the whole operator over one kind that is denied to it.
    settings.networking.error_backoffs = itertools.repeat(timing.WATCH_RETRY)
    return settings
