"""The operator's life cycle."""

import asyncio
import contextlib
import gc
import logging
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass

from capacitybuffer.controller.feeds import Need
from capacitybuffer.controller.handlers import Handlers
from capacitybuffer.controller.http import serve_http
from capacitybuffer.controller.metrics import Metrics
from capacitybuffer.controller.reconciler import Reconciler
from capacitybuffer.kube.client import VERSION, Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.kube.discovery import check_connection
from capacitybuffer.kube.informer import Scope, inform
from capacitybuffer.kube.lease import Elector
from capacitybuffer.model import kinds
from capacitybuffer.model.config import Config
from capacitybuffer.providers.registry import provider_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    config: Config
    namespaces: list[str]
    http_address: tuple[str, int] | None
    lease_namespace: str | None
    """None runs without leader election."""


def _informed_scopes(options: Options) -> Iterator[tuple[Scope, Need]]:
    """Room is a fact of the whole cluster, so nodes and Pods are watched everywhere even for chosen namespaces."""
    yield Scope(kinds.NODE), Need.REQUIRED
    yield Scope(kinds.POD), Need.REQUIRED
    optional = [
        Scope(kinds.NAMESPACE),
        Scope(kinds.RUNTIME_CLASS),
        Scope(kinds.PRIORITY_CLASS),
        Scope(kinds.MUTATING_WEBHOOKS),
        Scope(kinds.VALIDATING_WEBHOOKS),
        Scope(kinds.BUFFER_CRD, name=kinds.BUFFER.resource),
        Scope(kinds.PLACEHOLDER_DEPLOYMENT, options.config.placeholders.namespace),
        Scope(kinds.AUTOSCALER_EVENT, options.config.placeholders.namespace),
        Scope(kinds.DAEMON_POD),
    ]
    optional += [Scope(kinds.DAEMON_SET, *agent) for agent in provider_for(options.config).watched_daemon_sets()]
    optional += [Scope(kind, each) for kind in (kinds.QUOTA, kinds.LIMIT_RANGE) for each in options.namespaces or [""]]
    yield from ((scope, Need.OPTIONAL) for scope in optional)


def tune_garbage_collection() -> None:
    """The store is many small long-lived objects, and scanning them for cycles too often stalls the loop."""
    gc.set_threshold(20_000, 20, 20)


async def run(credentials: Credentials, options: Options) -> None:
    """Until SIGINT or SIGTERM."""
    tune_garbage_collection()
    stop, elected = asyncio.Event(), asyncio.Event()

    def take_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    take_signals()
    async with contextlib.AsyncExitStack() as stack:
        client = await stack.enter_async_context(Client(credentials))
        await check_connection(client)
        metrics = Metrics()
        reconciler = Reconciler(client, options.config, metrics, options.namespaces)
        feeds = reconciler.feeds
        handlers = Handlers(client, reconciler.store, feeds, options.namespaces, take_signals)
        metrics.leader.set_function(lambda: time.monotonic() < client.may_write_until)
        metrics.in_sync.set_function(feeds.in_sync.is_set)
        if options.http_address:
            await stack.enter_async_context(serve_http(options.http_address, metrics, feeds.problems))
        log.info("capacitybuffer %s watches %s", VERSION, ", ".join(options.namespaces) or "all namespaces")

        async def lead() -> None:
            await elected.wait()
            await reconciler.run()

        work = [lead(), handlers.run()]
        work += [inform(client, scope, feeds.open(scope, need)) for scope, need in _informed_scopes(options)]
        if options.lease_namespace:
            elector = Elector(client, options.lease_namespace)
            stack.push_async_callback(elector.release)
            work.append(elector.run(elected.set))
        else:
            elected.set()
        tasks = [asyncio.create_task(each) for each in (*work, stop.wait())]
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        done.pop().result()
