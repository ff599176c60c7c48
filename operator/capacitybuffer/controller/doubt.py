"""Holding back a refusal that may be no more than the API server's hiccup."""

import time

from capacitybuffer.controller.queue import NotYet
from capacitybuffer.engine.desired.status import is_resolved
from capacitybuffer.engine.reasons import Reason, Refusal
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.names import Key

_DOUBT_SECONDS = 10.0
# A restarting API server can deny permissions and whole API groups for a moment.
DOUBTFUL = (Reason.FORBIDDEN, Reason.SCALABLE_REF_UNSUPPORTED)


class Doubt:
    def __init__(self) -> None:
        self._since: dict[Key, float] = {}

    def weigh(self, buffer: Buffer, refusal: Refusal) -> None:
        """Raises while the refusal is too new to overturn a good status."""
        if refusal.reason in DOUBTFUL and is_resolved(buffer):
            now = time.monotonic()
            if now < self._since.setdefault(buffer.key, now) + _DOUBT_SECONDS:
                raise NotYet

    def clear(self, key: Key) -> None:
        self._since.pop(key, None)
