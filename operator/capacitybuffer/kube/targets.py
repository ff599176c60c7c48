"""Completing a buffer's target with the two things that no watch delivers: a scale, and a whole sample Pod."""

from capacitybuffer.engine.reasons import Refusal
from capacitybuffer.engine.resolve.source import Target, sample_pod_key
from capacitybuffer.kube.client import Client
from capacitybuffer.kube.discovery import read_scale
from capacitybuffer.model.kinds import BUILT_IN_WORKLOADS, POD, Kind
from capacitybuffer.model.names import Key
from capacitybuffer.model.snapshot import Snapshot
from capacitybuffer.model.workload import Workload


async def fetch_target(
    client: Client, snapshot: Snapshot, kind: Kind[Workload], key: Key, earlier: Workload | None = None
) -> Target:
    """`kind` is as discovery gave it. An `earlier` scale is used again if the workload has not changed since."""
    workload = snapshot[kind].get(key)
    if workload and kind not in BUILT_IN_WORKLOADS:
        if earlier and earlier.revision == workload.revision:
            workload = earlier
        else:
            try:
                workload = await read_scale(client, kind, key, workload)
            except Refusal as refusal:
                return Target(refusal=refusal.finding)
    sample = sample_pod_key(key[0], workload, snapshot)
    return Target(workload, await client.find(POD.path(*sample)) if sample else None)
