"""One Event for each change of answer, sent when statuses are not waiting."""

import time
from collections import deque
from datetime import UTC, datetime

from capacitybuffer.controller.queue import WorkQueue
from capacitybuffer.engine.desired.status import timestamp
from capacitybuffer.engine.reasons import OUR_TYPES, Type
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.model import names
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.kinds import Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.text import printable, quoted
from capacitybuffer.model.wire import Json

_MOST_IN_WAIT = 5
_FOREIGN = "UnsupportedStrategy"


class Events:
    def __init__(self, client: Client, queue: WorkQueue) -> None:
        self._client = client
        self._queue = queue
        self._waiting: dict[Key, deque[Json]] = {}
        self._told_foreign: dict[Key, str] = {}

    def answer_changed(self, kind: Kind[Buffer], before: Buffer, after: Buffer) -> str:
        """Returns the Event's message, or nothing if the answer is in essence the same."""
        self._told_foreign.pop(after.key, None)
        if _essence(before) == _essence(after):
            return ""
        resolved, ready = after.condition(Type.READY_FOR_PROVISIONING), after.condition(Type.READY)
        if resolved["status"] == "True":
            reason, message = (
                ready["reason"],
                "; ".join(dict.fromkeys(f"{resolved['message']}; {ready['message']}".split("; "))),
            )
        else:
            reason, message = resolved["reason"], resolved["message"]
        warning = ready["status"] != "True" or "warning: " in message
        self._add(kind, after, f"{time.time_ns():x}", "Warning" if warning else "Normal", reason, message)
        return f"{reason}: {message}"

    def foreign_strategy(self, kind: Kind[Buffer], buffer: Buffer) -> None:
        # The name is fixed, so that a restart finds the Event and does not repeat it.
        suffix = names.digest(buffer.uid + buffer.strategy)
        if self._told_foreign.get(buffer.key) != suffix:
            self._told_foreign[buffer.key] = suffix
            message = f"strategy {quoted(buffer.strategy)} is left to another controller; ours are "
            self._add(kind, buffer, suffix, "Normal", _FOREIGN, message + " and ".join(names.OUR_STRATEGIES))

    def forget(self, key: Key) -> None:
        self._told_foreign.pop(key, None)

    async def send(self, key: Key, _urgent: bool) -> None:
        path = f"/api/v1/namespaces/{key[0]}/events"
        waiting = self._waiting.get(key, deque())
        while waiting:
            event = waiting[0]
            try:
                if event["reason"] != _FOREIGN or not await self._client.find(f"{path}/{event['metadata']['name']}"):
                    await self._client.write("POST", path, event)
            except ApiError as error:
                # A namespace that is going away refuses Events, and a conflict means that this one is there.
                if error.passing and error.code != 409:
                    raise
                if error.missing_permission:
                    self._waiting.pop(key)
                    raise
            if waiting and waiting[0] is event:
                waiting.popleft()
        self._waiting.pop(key, None)

    def _add(self, kind: Kind[Buffer], buffer: Buffer, suffix: str, event_type: str, reason: str, message: str) -> None:
        now = timestamp(datetime.now(UTC))
        event = {
            "metadata": {"name": f"{buffer.name[:200].rstrip('-.')}.{suffix}"},
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": buffer.namespace,
                "name": buffer.name,
                "uid": buffer.uid,
            },
            "type": event_type,
            "reason": reason,
            "message": printable(message, 1000),
            "source": {"component": names.OPERATOR},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        self._waiting.setdefault(buffer.key, deque(maxlen=_MOST_IN_WAIT)).append(event)
        self._queue.add(buffer.key)


def _essence(buffer: Buffer) -> tuple[object, ...]:
    status = buffer.status
    ours = {c["type"]: c for c in status.get("conditions", ()) if c["type"] in OUR_TYPES}
    # The first clause has the tally, also where the CRD prunes readyReplicas.
    tally = ours.get(Type.READY, {}).get("message", "").partition(";")[0]
    return status.get("replicas"), status.get("vciInstanceType"), tally, {k: c["reason"] for k, c in ours.items()}
