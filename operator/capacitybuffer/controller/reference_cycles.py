"""When Python looks for reference cycles, which Kopf leaves with each event and aiohttp with each lost connection."""

import ctypes
import gc

from capacitybuffer import timing
from capacitybuffer.clock import Clock


def tune_garbage_collection() -> None:
    """Makes old objects' collections rare. The cache is many small long-lived objects, and a scan stalls the loop."""
    gc.set_threshold(2_000, 200, 20)  # The youngest stay frequent, since they include the cycles of Kopf's events.
    gc.freeze()  # The imported modules stay for good.


async def collect_cycles(clock: Clock) -> None:
    """Collects on a timer too. A small cluster takes hours to reach the thresholds, and would grow until then."""
    # glibc keeps the pages that are freed amid its heap, as after each new list. Only it has this function.
    give_back_free_pages = getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)
    worked = 0.0
    while True:
        await clock.sleep(max(timing.COLLECTION_SHORTEST_REST, worked * timing.COLLECTION_REST_PER_SECOND))
        started = clock.monotonic()
        gc.collect()
        give_back_free_pages(0)
        worked = clock.monotonic() - started
