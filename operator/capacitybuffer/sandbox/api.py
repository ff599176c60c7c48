"""Plain JSON calls through pykube-ng."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pykube

from capacitybuffer.model.kinds import Kind
from capacitybuffer.model.wire import Json


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        self._client = pykube.HTTPClient(pykube.KubeConfig.from_file(str(kubeconfig)))
        # A proxy or CA bundle in the environment is not meant for loopback.
        self._client.session.trust_env = False

    def call(self, method: str, path: str, body: object = None) -> Json:
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        response = self._client.session.request(method, self._client.url + path, json=body, headers=headers, timeout=60)
        if not response.ok:
            raise Refused(response.status_code, response.text)
        answer: Json = response.json()
        return answer

    def is_ready(self) -> bool:
        return bool(self._client.session.get(self._client.url + "/readyz", timeout=60).ok)

    def items(self, kind: Kind[Any], namespace: str = "", query: str = "") -> list[Json]:
        return list(self.call("GET", f"{kind.path(namespace)}?{query}")["items"])

    def watch(self, kind: Kind[Any], query: str, seconds: int) -> Iterator[Json]:
        """Yields the objects that match the query, and then each one that is added or changed within `seconds`."""
        # With no version, the watch can stay silent until the server's cache has caught up, at the kind's next change.
        url = f"{self._client.url}{kind.path()}?watch=true&resourceVersion=0&timeoutSeconds={seconds}&{query}"
        with self._client.session.get(url, stream=True, timeout=seconds + 60) as response:
            if not response.ok:
                raise Refused(response.status_code, response.text)
            events = map(json.loads, filter(None, response.iter_lines()))
            yield from (event["object"] for event in events if event["type"] in ("ADDED", "MODIFIED"))
