"""The operator's readyReplicas against an oracle, and both against what the real kube-scheduler binds.

DIFFERENTIAL_SEEDS=0-2999 runs more clusters.
"""

import asyncio
import os

import pytest

from capacitybuffer.model.kinds import POD
from capacitybuffer.sandbox.api import Refused
from capacitybuffer.sandbox.binaries import control_plane_binaries
from capacitybuffer.sandbox.control_plane import ControlPlane
from capacitybuffer.sandbox.processes import free_ports
from tests.differential.batch import Batch
from tests.differential.claims import DRA
from tests.differential.generator import is_large, scenario
from tests.differential.scenario import AWAY, HOME, SHARED_OBJECTS
from tests.differential.server import Server, path_of
from tests.differential.tally import Tally, seeds
from tests.integration.cluster import Operator
from tests.objects import apart, pod, shape, term, thing

# A share of a few large clusters' total would be chance, so the slice has thirty of them.
_SLICE = [*range(100), *filter(is_large, range(100, 1500))]
SEEDS = seeds(os.environ["DIFFERENTIAL_SEEDS"]) if "DIFFERENTIAL_SEEDS" in os.environ else _SLICE
BATCH_SIZE = 150
# With no controller manager, nothing would ever take the protecting finalizers off volumes.
NO_FINALIZERS = "--disable-admission-plugins=StorageObjectInUseProtection"
FOR_SPEED = "--delete-collection-workers=8", "--enable-priority-and-fairness=false"


@pytest.fixture
def bare_plane(monkeypatch):
    """The API server, the scheduler and the operator, and no controller that would change a scenario."""
    monkeypatch.setenv("GOGC", "400")
    monkeypatch.setenv("ETCD_UNSAFE_NO_FSYNC", "true")
    with ControlPlane(control_plane_binaries(), (NO_FINALIZERS, *FOR_SPEED)) as plane:
        plane.install()
        accounts = [thing("v1", "ServiceAccount", "default", metadata={"namespace": each}) for each in (HOME, AWAY)]
        for body in SHARED_OBJECTS + [each | {"automountServiceAccountToken": False} for each in accounts]:
            plane.api.call("POST", path_of(body, named=False), body)
        _, controller_manager = plane.start_controllers()
        plane.stop(controller_manager)
        (port,) = free_ports(1)
        operator = Operator(plane.start_operator(f"--http-address=127.0.0.1:{port}"), port).wait_ready()
        yield plane
        assert "Traceback" not in operator.log, operator.log


def rules_lacking(api):
    """A server drops the fields of a feature that it does not have."""
    asking = shape("1", resources={"requests": {"cpu": "1"}}, affinity=apart(term(matchLabelKeys=["v"])))
    kept = api.call("POST", POD.path(HOME) + "?dryRun=All", pod("probe", asking))["spec"]
    lacking = set()
    if "resources" not in kept:
        lacking.add("pod-level resources")
    if "matchLabelKeys" not in str(kept["affinity"]):
        lacking.add("affinity label keys")
    try:
        api.call("GET", f"/apis/{DRA}")
    except Refused:
        lacking.add("devices")
    return lacking


def batches(cases):
    sociable = [case for case in cases if not case.sees_every_node]
    together = [sociable[start : start + BATCH_SIZE] for start in range(0, len(sociable), BATCH_SIZE)]
    return together + [[case] for case in cases if case.sees_every_node]


async def compare(plane, cases, tally):
    server = Server(plane)
    async with server.session:
        for members in batches(cases):
            batch = Batch(server, members)
            await batch.build()
            statuses = await batch.reported()
            alone, together = await batch.bound_alone(statuses), await batch.bound_together(statuses)
            await batch.clear()
            plane.check()
            for case in members:
                names = [buffer.name for buffer in case.buffers]
                found = ([each[name] for name in names if name in each] for each in (statuses, alone, together))
                tally.judge(case, *found)


@pytest.mark.slice
@pytest.mark.timeout(300 + len(SEEDS))
def test_the_scheduler_binds_what_we_report(bare_plane):
    lacking, tally = rules_lacking(bare_plane.api), Tally()
    try:
        asyncio.run(compare(bare_plane, [scenario(seed, lacking) for seed in SEEDS], tally))
    finally:
        version = bare_plane.api.call("GET", "/version")["gitVersion"]
        print("", *tally.faults, f"Kubernetes {version}, lacking {sorted(lacking)}", tally.summary(), sep="\n")
    assert not tally.faults
