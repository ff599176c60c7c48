"""Many calls at once to the API server of a control plane that the test has started."""

import asyncio
import json
import ssl

import aiohttp
import yaml

from capacitybuffer.sandbox.api import Refused

_AT_ONCE = 12


def path_of(body, named=True):
    version, kind, metadata = body["apiVersion"], body["kind"].lower(), body["metadata"]
    scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
    collection = f"/{'apis' if '/' in version else 'api'}/{version}{scope}/{kind}{'es' if kind.endswith('s') else 's'}"
    return f"{collection}/{metadata['name']}" if named else collection


class Server:
    def __init__(self, plane):
        token = yaml.safe_load(plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.certificate), limit=_AT_ONCE)
        headers = {"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"}
        self.session = aiohttp.ClientSession(f"https://127.0.0.1:{plane.port}", connector=connector, headers=headers)
        self._collections = {}

    async def call(self, method, path, body=None):
        headers = {"Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json"}
        data = None if body is None else json.dumps(body)
        async with self.session.request(method, path, data=data, headers=headers) as response:
            if not response.ok:
                raise Refused(response.status, f"{method} {path}: {await response.text()}")
            return await response.json()

    async def items(self, path):
        return (await self.call("GET", path))["items"]

    async def create(self, body):
        collection = path_of(body, named=False)
        self._collections[collection] = body["kind"]
        return await self.call("POST", collection, body)

    async def delete_all(self, *kinds):
        """Empties each collection that `create` has added to: of these kinds, or of all."""
        chosen = [path for path, kind in self._collections.items() if kind in kinds or not kinds]
        await each(lambda path: self.call("DELETE", path, {"gracePeriodSeconds": 0}), chosen)
        for path in chosen:
            del self._collections[path]


async def each(action, things):
    return await asyncio.gather(*map(action, things))
