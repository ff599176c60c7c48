"""Planning straight from objects, with no cluster."""

from datetime import UTC, datetime

from capacitybuffer.cli.inputs import Inputs
from capacitybuffer.engine.desired.status import status_of
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.demand import resolve_without_dry_run
from capacitybuffer.model.kinds import BUFFER
from capacitybuffer.providers.config_file import read_config

NOW = datetime(2026, 3, 4, 12, tzinfo=UTC)


def planner_of(*objects, config=None, namespace="default", now=NOW):
    planner = Planner(read_config(config or {}))
    inputs = Inputs(planner, namespace)
    for body in objects:
        inputs.take(body)
    for buffer in planner.snapshot[BUFFER].values():
        planner.set_demand(buffer.key, resolve_without_dry_run(buffer, planner.snapshot, inputs.pod_body, False))
    planner.decide(now)
    return planner


def statuses_of(planner):
    buffers = planner.snapshot[BUFFER].values()
    return {buffer.name: status_of(planner.plan(buffer.key), buffer, 1, NOW) for buffer in buffers}


def statuses(*objects, **options):
    return statuses_of(planner_of(*objects, **options))


def only_status(*objects, **options):
    (status,) = statuses(*objects, **options).values()
    return status
