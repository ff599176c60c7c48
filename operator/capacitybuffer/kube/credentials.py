"""Who we are to the API server: a kubeconfig, its exec plugin, or a Pod's rotating token.

Tokens expire while the operator runs, so every request passes through here to get the current one.
"""

import asyncio
import os
import ssl
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes import config
from kubernetes.client.configuration import Configuration

from capacitybuffer import timing
from capacitybuffer.clock import SYSTEM_CLOCK, Clock


class CredentialsError(Exception):
    pass


class Credentials:
    def __init__(self, kubeconfig: Path | None = None, context: str | None = None, clock: Clock = SYSTEM_CLOCK) -> None:
        self.clock = clock
        self._kubeconfig = str(kubeconfig) if kubeconfig else os.environ.get("KUBECONFIG") or None
        self._context = context
        self._in_cluster = not (self._kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        self._lock = asyncio.Lock()
        self._reloaded_at = 0.0
        try:
            self._settings = self._load()
            self.ssl = ssl.create_default_context(cafile=self._settings.ssl_ca_cert)
            # Python 3.13 turns this on, and it refuses the certificates of many clusters that kubectl accepts.
            self.ssl.verify_flags &= ~ssl.VERIFY_X509_STRICT
            self._renew()
        except Exception as error:  # The loader raises whatever a malformed file happens to cause.
            origin = "the Pod's service account" if self._in_cluster else self._kubeconfig or "~/.kube/config"
            raise CredentialsError(f"cannot use {origin}: {' '.join(str(error).split())}") from None
        if not self._settings.verify_ssl:
            self.ssl.check_hostname, self.ssl.verify_mode = False, ssl.CERT_NONE
        self.server: str = self._settings.host
        self.proxy: str | None = self._settings.proxy

    def default_namespace(self) -> str:
        if self._in_cluster:
            return "default"
        contexts, current = config.list_kube_config_contexts(self._kubeconfig)
        chosen = next((each for each in contexts if each["name"] == self._context), current)
        return str(chosen["context"].get("namespace") or "default")

    async def authenticate(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> Any:
        """An aiohttp middleware. A 401 is answered by reading the credentials afresh and trying once more."""
        request.server_hostname = self._settings.tls_server_name
        if self.clock.monotonic() > self._checked_at + timing.CREDENTIALS_CHECK:
            await self._refresh(reload=False)
        for last_try in (False, True):
            if self._authorization:
                request.headers["Authorization"] = self._authorization
            response = await send(request)
            if response.status != 401 or last_try:
                break
            response.close()
            await self._refresh(reload=True)
        return response

    async def _refresh(self, reload: bool) -> None:
        async with self._lock:
            last = self._reloaded_at if reload else self._checked_at
            if self.clock.monotonic() < last + timing.CREDENTIALS_RELOAD_PAUSE:
                return
            try:
                if reload:
                    self._settings = await asyncio.to_thread(self._load)
                    self._reloaded_at = self.clock.monotonic()
                await asyncio.to_thread(self._renew)
            except Exception as error:
                raise aiohttp.ClientConnectionError(f"cannot renew the credentials: {error}") from error

    def _load(self) -> Any:
        settings = Configuration()
        if self._in_cluster:
            config.load_incluster_config(settings)
        else:
            config.load_kube_config(self._kubeconfig, self._context, settings, persist_config=False)
        return settings

    def _renew(self) -> None:
        self._authorization: str = (self._settings.get_api_key_with_prefix("BearerToken") or "").strip()
        if self._settings.cert_file:
            self.ssl.load_cert_chain(self._settings.cert_file, self._settings.key_file)
        self._checked_at = self.clock.monotonic()
