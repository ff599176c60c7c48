"""Passes requests on to the real API server, and spoils the ones that a test asks it to."""

import asyncio
import ssl
import time

import aiohttp
from aiohttp import web

from tests.integration.loopback import LoopbackServer


def failure(code, message="injected", **headers):
    return web.json_response({"kind": "Status", "code": code, "message": message}, status=code, headers=headers)


class Proxy(LoopbackServer):
    def __init__(self, plane):
        super().__init__(plane)
        self.intercept = lambda request: None
        """May return a response to give in place of the server's."""
        self.requests = []
        self.delay = 0
        """For each request but a watch."""
        self.delayed = self.most_delayed = 0
        self.expire_watches = False
        self._silent = set()
        self._newest_watch = {}

    def kubeconfig(self, user=None):
        return self.plane.write_kubeconfig(
            f"via-{self.port}", user or {"token": self.plane.service_account_token()}, self.port
        )

    def silence_connections(self):
        """Those that are open now stay open and never carry another byte. New ones work."""
        self._silent.update(connection.transport for connection in self.server.connections)

    def silence_watch(self, plural):
        self._silent.add(self._newest_watch[plural])

    def cut_connections(self):
        for connection in self.server.connections:
            if connection.transport:
                self.loop.call_soon_threadsafe(connection.transport.abort)

    async def handle(self, request):
        await self._hang_if_silent(request)
        self.requests.append((time.monotonic(), request.method, request.path_qs))
        if (response := self.intercept(request)) is not None:
            return response
        path = request.raw_path
        if "watch" in request.query:
            self._newest_watch[request.url.name] = request.transport
        if "watch" not in request.query and self.delay:
            await self._hold_back()
        elif "watch" in request.query and self.expire_watches:
            # The server itself then answers that the version is too old.
            path = str(request.rel_url.update_query(resourceVersion="1"))
        headers = {
            name: request.headers[name]
            for name in ("Authorization", "Accept", "Content-Type")
            if name in request.headers
        }
        url = f"https://127.0.0.1:{self.plane.port}{path}"
        try:
            body = await request.read() or None
            async with self._upstream.request(request.method, url, data=body, headers=headers) as real:
                response = web.StreamResponse(
                    status=real.status, headers={"Content-Type": real.headers.get("Content-Type", "")}
                )
                await response.prepare(request)
                async for chunk in real.content.iter_any():
                    await self._hang_if_silent(request)
                    await response.write(chunk)
        except (aiohttp.ClientError, OSError):
            if request.transport:
                request.transport.abort()
            return web.Response(status=502)
        await self._hang_if_silent(request)
        return response

    async def _serve(self):
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=self.plane.certificate), limit=0)
        async with aiohttp.ClientSession(connector=connector, skip_auto_headers=["Content-Type"]) as self._upstream:
            await super()._serve()

    async def _hold_back(self):
        self.delayed += 1
        self.most_delayed = max(self.most_delayed, self.delayed)
        try:
            await asyncio.sleep(self.delay)
        finally:
            self.delayed -= 1

    async def _hang_if_silent(self, request):
        if request.transport in self._silent:
            await asyncio.Event().wait()
