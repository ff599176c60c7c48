"""List and watch one kind, cutting each object down as it arrives.

This serves the kinds that have no Kopf handler. Kopf decodes whole objects and starts a worker for each, which costs
too much for Pods, and it cannot add a kind while it runs.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

import aiohttp
import msgspec

from capacitybuffer import timing
from capacitybuffer.cache.cluster import is_later
from capacitybuffer.kube.client import METADATA_ONLY, ApiError, Client
from capacitybuffer.model import wire
from capacitybuffer.model.kinds import NODE, POD, Kind, Watched
from capacitybuffer.model.names import Key

log = logging.getLogger(__name__)

_PAGE_SIZE, _LARGEST_PAGE = 500, 16 * 1024 * 1024
"""In objects and in bytes."""
_OBJECTS_BETWEEN_TURNS = 25
"""How many are read before the event loop gets a turn, in which it asks for the next page and answers probes."""


@dataclass(frozen=True)
class Scope:
    """A kind's objects: all, those in one namespace, or those of one name."""

    kind: Kind[Any]
    namespace: str = ""
    name: str = ""

    @property
    def path(self) -> str:
        return self.kind.path(self.namespace)

    @property
    def query(self) -> dict[str, str]:
        fields = f"metadata.name={self.name}" if self.name else self.kind.field_selector
        selectors = {"fieldSelector": fields, "labelSelector": self.kind.label_selector}
        return {name: selector for name, selector in selectors.items() if selector}

    def __str__(self) -> str:
        return self.kind.resource + (f" in namespace {self.namespace}" if self.namespace else "")


class Restored(ApiError):
    def __init__(self) -> None:
        super().__init__(410, "resource versions have gone backwards, as after a restore of etcd")


class Sink(Protocol):
    """Where the informer sends objects, and its reports of whether they are current."""

    def put(self, key: Key, value: Any) -> None: ...
    def keep_only(self, keys: set[Key]) -> None: ...
    def caught_up(self) -> None: ...
    def fell_behind(self, error: ApiError | None) -> None: ...


class PageSize:
    """How many objects to ask for at once. One can have 1.5 MB, and the server pages by count alone."""

    def __init__(self, most_objects: int, most_bytes: int) -> None:
        self.limit = self._most_objects = most_objects
        self._most_bytes = most_bytes

    def accepts(self, size: int) -> bool:
        """Adapts the limit to a page of that many bytes. One that is not accepted must be asked for again."""
        if size > self._most_bytes and self.limit > 1:
            self.limit = max(1, self.limit // 8)
            return False
        if size < self._most_bytes // 2:
            self.limit = min(self.limit * 2, self._most_objects)
        return True


class _ListMetadata(wire.Wire):
    resource_version: str = ""
    more: str = msgspec.field(default="", name="continue")


class _Page(wire.Wire):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


class _Event(wire.Wire):
    type: str
    object: msgspec.Raw


def project(kind: Kind[Any], raw: bytes | msgspec.Raw) -> tuple[wire.Metadata, Any]:
    """Decodes an object and cuts it down. One that cannot be read counts as absent, so that it stops no other."""
    try:
        body = msgspec.json.decode(raw, type=kind.shape)
        return body.metadata, kind.read(body)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        metadata = msgspec.json.decode(raw, type=wire.Object).metadata
        log.warning("Cannot read %s %s/%s: %s", kind.name, metadata.namespace, metadata.name, error)
        return metadata, None


async def list_objects(client: Client, scope: Scope, put: Callable[[Key, Any], None]) -> tuple[set[Key], str]:
    """Passes every object to `put`. Returns their keys, and the version to watch from."""
    keys = set()
    remaining = pages(client, scope)
    # The server prepares the next page while we read this one.
    next_page = asyncio.ensure_future(anext(remaining, None))
    try:
        while page := await next_page:
            next_page = asyncio.ensure_future(anext(remaining, None))
            version = page.metadata.resource_version
            for number, raw in enumerate(page.items or ()):
                if number % _OBJECTS_BETWEEN_TURNS == 0:
                    await asyncio.sleep(0)
                metadata, value = project(scope.kind, raw)
                key = metadata.namespace, metadata.name
                keys.add(key)
                put(key, value)
    finally:
        next_page.cancel()
    return keys, version


def keys_in_page(body: bytes) -> tuple[set[Key], bool]:
    """The keys of a page's objects, and whether it is the last page."""
    try:
        page = msgspec.json.decode(body, type=_Page)
        found = [msgspec.json.decode(raw, type=wire.Object).metadata for raw in page.items or ()]
    except msgspec.MsgspecError as error:
        raise _unreadable(error) from None
    return {(each.namespace, each.name) for each in found}, not page.metadata.more


def _unreadable(error: msgspec.MsgspecError) -> ApiError:
    return ApiError(0, f"unreadable answer: {error}")


async def pages(client: Client, scope: Scope) -> AsyncIterator[_Page]:
    query, page_size = scope.query, PageSize(_PAGE_SIZE, _LARGEST_PAGE)
    while True:
        query["limit"] = str(page_size.limit)
        async with client.stream(scope.path, query, timing.SLOW_REQUEST_TIMEOUT) as content:
            body = await (_read_until_over(content, _LARGEST_PAGE) if page_size.limit > 1 else content.read())
        if page_size.accepts(len(body)):
            page = msgspec.json.decode(body, type=_Page)
            yield page
            if not page.metadata.more:
                return
            query["continue"] = page.metadata.more


async def _read_until_over(content: aiohttp.StreamReader, most: int) -> bytearray:
    body = bytearray()
    async for chunk in content.iter_any():
        body += chunk
        if len(body) > most:
            break
    return body


async def _current_version(client: Client, scope: Scope) -> str:
    """The server's newest resource version, from a list of one object."""
    query = (scope.query if scope.name else {}) | {"limit": "1"}
    async with client.stream(scope.path, query, timing.REQUEST_TIMEOUT, METADATA_ONLY) as content:
        body = await content.read()
    try:
        return msgspec.json.decode(body, type=_Page).metadata.resource_version
    except msgspec.MsgspecError as error:
        raise _unreadable(error) from None


async def check_not_restored(client: Client, scope: Scope, version: str) -> None:
    """Raises Restored if the server is behind `version`. It would accept a watch from there, and stay silent."""
    if is_later(version, await _current_version(client, scope)):
        raise Restored


async def inform(client: Client, scope: Scope, sink: Sink, until_removed: bool = False) -> None:
    """Keeps the sink up to date. With `until_removed`, it raises once the server has stopped serving the kind."""
    watch = _watch_events if scope.kind.name == "Event" else _watch
    version, must_list, was_cut_off, tries_not_found = "", True, False, 0
    while True:
        started, began_with_a_list = client.clock.monotonic(), must_list
        try:
            if version and was_cut_off:
                await check_not_restored(client, scope, version)
            was_cut_off = False
            if must_list:
                keys, version = await list_objects(client, scope, sink.put)
                sink.keep_only(keys)
                must_list, tries_not_found = False, 0
            async for reached in watch(client, scope, version, sink):
                version = reached
        except (ApiError, msgspec.MsgspecError) as caught:
            error = caught if isinstance(caught, ApiError) else _unreadable(caught)
            # A restarting server, too, can miss a kind for a moment.
            tries_not_found += error.code == 404
            is_removed = tries_not_found * timing.WATCH_RETRY >= timing.NEW_DENIAL_GRACE
            if is_removed and until_removed:
                raise error from None
            # Load balancers close idle connections. That is worth a complaint only if the next try fails too.
            broke_off = error.code == 0 and not was_cut_off and client.clock.monotonic() > started + timing.WATCH_RETRY
            is_routine = broke_off or (error.code == 410 and not isinstance(error, Restored))
            sink.fell_behind(None if is_routine else error)
            version = "" if isinstance(error, Restored) else version
            must_list |= needs_new_list(error)
            was_cut_off |= error.code != 429
            # If even a new list's version has expired, hurrying would only flood the server with lists.
            may_hurry = is_routine and not (began_with_a_list and error.code == 410)
            pause = timing.RELIST_PAUSE if may_hurry else max(timing.WATCH_RETRY, error.retry_after)
            if is_removed and not version and scope.kind.watched is Watched.ON_DEMAND:
                pause = timing.ADD_ON_POLL  # The kind is newer than this Kubernetes.
            await client.clock.sleep(pause)


def needs_new_list(error: ApiError) -> bool:
    """Whether a watch cannot be resumed after it. Some servers answer a version from their future with 504."""
    return error.code in (404, 410, 504)


async def _watch_events(client: Client, scope: Scope, version: str, sink: Sink) -> AsyncIterator[str]:
    """Like `_watch`, with a bookmark of our own, since the server sends none for Events and keeps no cache of them.

    Without one, each renewal would make etcd read all that the cluster has written since the last Event. A watch that
    runs to its end has delivered everything up to the version that the server had a few seconds before.
    """

    async def version_near_the_end() -> str:
        await client.clock.sleep(timing.WATCH_DURATION * 0.95)
        with suppress(ApiError):
            return await _current_version(client, scope)
        return ""

    bookmark, reached = asyncio.create_task(version_near_the_end()), version
    try:
        async for reached in _watch(client, scope, version, sink):
            yield reached
        if bookmark.done() and is_later(bookmark.result(), reached):
            yield bookmark.result()
    finally:
        bookmark.cancel()


async def _watch(client: Client, scope: Scope, version: str, sink: Sink) -> AsyncIterator[str]:
    """Runs one watch to its end, and yields each version that it reaches."""
    duration = timing.ROOM_WATCH_DURATION if scope.kind in (POD, NODE) else timing.WATCH_DURATION
    query = scope.query | {
        "watch": "true",
        "resourceVersion": version,
        "allowWatchBookmarks": "true",
        "timeoutSeconds": str(duration),
    }
    async with client.stream(scope.path, query, duration + timing.WATCH_OVERRUN) as content:
        sink.caught_up()
        rest = b""
        async for chunk in content.iter_any():
            *lines, rest = (rest + chunk).split(b"\n")
            for line in filter(None, lines):
                event = msgspec.json.decode(line, type=_Event)
                if event.type == "ERROR":
                    status = msgspec.json.decode(event.object)
                    raise ApiError(status.get("code", 500), status.get("message", "the watch failed"))
                if event.type in ("BOOKMARK", "DELETED"):
                    metadata, value = msgspec.json.decode(event.object, type=wire.Object).metadata, None
                else:
                    metadata, value = project(scope.kind, event.object)
                if event.type != "BOOKMARK":
                    sink.put((metadata.namespace, metadata.name), value)
                yield metadata.resource_version
