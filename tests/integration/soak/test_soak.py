"""Edits, churn and faults in a seeded order. After each fault, every status must come to equal a fresh `plan`.

`make slices` runs a few faults. `make soak` runs 200, and only a run that long can show that memory is flat.
"""

import asyncio
import collections
import os
import random
import re
import statistics
import threading
import time

import pytest
from aiohttp import web

from capacitybuffer.sandbox.api import Api
from capacitybuffer.sandbox.simulation import play_kubelet
from tests.integration.cluster import eventually
from tests.integration.loopback import LoopbackServer
from tests.integration.soak.faults import Faults
from tests.integration.soak.world import World

FAULTS = int(os.environ.get("SOAK_FAULTS", "4"))
SEED = int(os.environ.get("SOAK_SEED", "0"))
PATIENCE = 60


class Webhook(LoopbackServer):
    """Allows every Pod, once it stops hanging. It is asked about the operator's dry runs alone."""

    hangs = False

    async def handle(self, request):
        review = await request.json()
        while self.hangs:
            await asyncio.sleep(0.1)
        answer = {"uid": review["request"]["uid"], "allowed": True}
        return web.json_response({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": answer})


@pytest.fixture
def webhook(cluster):
    with Webhook(cluster.plane) as webhook:
        cluster.create(webhook.pod_webhook("soak", matchConditions=[{"name": "dry", "expression": "request.dryRun"}]))
        yield webhook


@pytest.fixture
def kubelets(cluster):
    api, done = Api(cluster.plane.kubeconfig), threading.Event()

    def play():
        while not done.wait(0.3):
            play_kubelet(api)

    thread = threading.Thread(target=play)
    thread.start()
    yield
    done.set()
    thread.join()


def resident_mib(operator):
    return float(re.search(r"^process_resident_memory_bytes (\S+)", operator.get("/metrics")[1], re.M)[1]) / 2**20


def summary(seconds):
    return f"{statistics.median(seconds):.1f} s (slowest {max(seconds):.1f})"


@pytest.mark.slice
@pytest.mark.timeout(300 + FAULTS * 30)
def test_every_status_is_right_after_each_fault(cluster, proxy, webhook, kubelets, tmp_path):
    chance = random.Random(SEED)
    world, faults = World(cluster, chance, tmp_path), Faults(cluster, proxy, webhook, chance)
    cluster.expect("a-held", readyReplicas=2)
    cluster.expect("a-short", readyReplicas=2)
    world.check_untouched(eventually(world.check_settled, PATIENCE))
    recoveries, memory = collections.defaultdict(list), collections.defaultdict(list)
    for number in range(FAULTS):
        # In the second half one leader lives on, so that a leak would add up.
        fault = chance.choice(faults.passing + (faults.ending_the_leader if number < FAULTS / 2 else []))
        with fault():
            world.change()
        ended = time.monotonic()
        leader = eventually(faults.replicas.leader, PATIENCE)
        eventually(world.check_nothing_is_high, PATIENCE)
        none_high = time.monotonic() - ended
        world.check_untouched(eventually(world.check_settled, PATIENCE))
        all_right = time.monotonic() - ended
        recoveries[fault.__name__].append((none_high, all_right))
        if leader not in memory:
            # A leader takes a few MiB when it first lists all kinds again, so its memory is compared from then on.
            with faults.watches_expire():
                pass
            world.check_untouched(eventually(world.check_settled, PATIENCE))
        memory[leader].append(resident_mib(leader))
        proxy.requests.clear()
        times = f"none high after {none_high:.1f} s, right after {all_right:.1f} s"
        print(f"{number + 1} {fault.__name__}: {times}, {memory[leader][-1]:.1f} MiB", flush=True)

    for name, times in sorted(recoveries.items()):
        none_high, all_right = zip(*times, strict=True)
        print(f"{name}, {len(times)} times: none high after {summary(none_high)}, right after {summary(all_right)}")
    longest = max(memory.values(), key=len)
    print(f"MiB of the longest-lived leader, over {len(longest)} faults:", *(f"{mib:.1f}" for mib in longest[::10]))
    assert longest[-1] < longest[len(longest) // 4] * 1.05
