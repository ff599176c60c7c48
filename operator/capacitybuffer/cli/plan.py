"""`capacitybuffer plan`: the statuses that the operator would write, from files alone, for review and for CI."""

import json
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import yaml
from rich.console import Console

from capacitybuffer.cache.cluster import Cache
from capacitybuffer.cli.inputs import InputError, Inputs
from capacitybuffer.cli.render import console, headline, plain, print_table, reason_of, resources
from capacitybuffer.engine.desired.status import status_of
from capacitybuffer.engine.outcome import Outcome
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.reasons import Type
from capacitybuffer.engine.resolve.managed_template import owned_template
from capacitybuffer.engine.resolve.resolution import admit_by_defaults, template_is_current
from capacitybuffer.engine.scheduling.node_pools import PoolCounter
from capacitybuffer.engine.scheduling.node_types import TypeFit, fit_on_type
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import BUFFER, NODE, POD
from capacitybuffer.model.names import Key
from capacitybuffer.model.node import Node
from capacitybuffer.model.quantity import show
from capacitybuffer.model.text import printable
from capacitybuffer.model.wire import Json

NODE_TYPES_ANNOTATION = "capacitybuffer.operator/node-types"


def run_plan(
    paths: list[Path], config: Config, output: str, namespace: str, node_types: list[str], max_pods: int
) -> bool:
    """Returns whether all of our buffers are ready for provisioning."""
    cache, now = Cache(config), datetime.now(UTC)
    planner, inputs = Planner(config, cache), Inputs(cache, namespace)
    candidates = [_candidate(planner, name, max_pods) for name in node_types]
    for path in paths:
        inputs.read(path)
    planner.resolve_all(inputs.target_of, admit_by_defaults, now)
    outcomes: dict[Key, Outcome] = {}
    for key in sorted(inputs.buffers):
        outcome = planner.outcome(key, with_room=len(cache[NODE]) > 0)
        if outcome:
            outcomes[key] = outcome
    statuses = {
        key: status_of(outcome, outcome.resolution.buffer, _managed_generation(outcome, planner), now)
        for key, outcome in outcomes.items()
    }
    network = planner.provider.network(cache, assume_usual=True)
    pools = PoolCounter(cache, planner.provider, network)
    fits = {
        key: [fit_on_type(claim.unit, claim.replicas, n, pools) for n in candidates]
        for key, outcome in outcomes.items()
        if candidates and (claim := outcome.decision.claim) and not claim.unit.serverless_only
    }
    notes = list(_notes(inputs, planner, outcomes))
    if fits:
        notes.append(
            f"node types assume {network.name}, max-pods {max_pods}, nominal memory, and only the input's DaemonSets"
        )

    if output == "table":
        out = console()
        _print_tables(out, planner, outcomes, statuses, fits)
        for note in notes:
            out.print(plain(f"Note: {note}.", "dim"), soft_wrap=True)
    else:
        _print_list(inputs.buffers, statuses, fits, output)
        for note in notes:
            print(f"Note: {printable(note)}.", file=sys.stderr)
    return not any(outcome.decision.refusal for outcome in outcomes.values())


def _candidate(planner: Planner, name: str, max_pods: int) -> Node:
    try:
        return planner.provider.new_node(name, max_pods)
    except ValueError as error:
        raise InputError(f"--node-type {error}") from None


def _managed_generation(outcome: Outcome, planner: Planner) -> int:
    buffer, shape = outcome.resolution.buffer, outcome.resolution.shape
    existing = owned_template(buffer, planner.snapshot)
    if existing is None or shape is None:
        return 1
    return existing.generation + (not template_is_current(existing, buffer, shape, outcome.additions))


def _notes(inputs: Inputs, planner: Planner, outcomes: dict[Key, Outcome]) -> Iterator[str]:
    yield from inputs.notes
    if not inputs.buffers:
        yield "the input has no CapacityBuffer"
    for key in sorted(inputs.buffers.keys() - outcomes.keys()):
        buffer = planner.snapshot[BUFFER].get(key)
        if buffer and buffer.deleting:
            yield f"{'/'.join(key)} is being deleted, so it takes no quota and no room"
        else:
            yield f"{'/'.join(key)} has a strategy that is left to another controller"
    if outcomes:
        yield "the API server's defaults were applied locally; webhooks were not run"
        if not planner.snapshot[NODE]:
            yield "the input has no Nodes, so the room is unknown"
        elif not planner.snapshot[POD]:
            yield "the input has no Pods, so the nodes count as empty"


def _print_list(
    bodies: dict[Key, Json], statuses: dict[Key, Json], fits: dict[Key, list[TypeFit]], output: str
) -> None:
    items = []
    for key, body in sorted(bodies.items()):
        if key in fits:
            body["metadata"].setdefault("annotations", {})[NODE_TYPES_ANNOTATION] = msgspec.json.encode(
                fits[key]
            ).decode()
        items.append(body | {"status": statuses[key]} if key in statuses else body)
    result = {"apiVersion": "v1", "kind": "List", "items": items}
    print(json.dumps(result, indent=2) if output == "json" else yaml.safe_dump(result, sort_keys=False).rstrip())


def _print_tables(
    out: Console,
    planner: Planner,
    outcomes: dict[Key, Outcome],
    statuses: dict[Key, Json],
    fits: dict[Key, list[TypeFit]],
) -> None:
    sizes: list[tuple[object, ...]] = []
    details, bills = [], []
    for key, outcome in outcomes.items():
        name, decision, condition = "/".join(key), outcome.decision, headline(statuses[key])
        if decision.claim and decision.size:
            units = decision.size.replicas
            room = f"{outcome.room.ready} of {units}" if outcome.room else "unknown"
            total = resources(decision.claim.unit.requests, units)
            sizes.append((name, units, decision.size.set_by, total, room, reason_of(condition)))
            if bill := planner.provider.bill(decision.claim.unit, units):
                adds = f"cpu {show('cpu', bill.added_cpu)}, memory {show('memory', bill.added_memory)}"
                adds += f", GPUs {bill.added_gpus}" if bill.added_gpus else ""
                price = planner.provider.no_rate if bill.hourly is None else f"{float(bill.hourly):.4f} {bill.currency}"
                bills.append((name, bill.instance_type, adds, price, bill.as_of or None))
        else:
            sizes.append((name, None, None, None, None, reason_of(condition)))
        details += [(name, c["message"]) for c in statuses[key]["conditions"] if _worth_showing(c, condition, outcome)]
    comparisons = [
        (
            "/".join(key),
            fit.instance_type,
            fit.units_per_node,
            fit.bound_by + (f" (not checked: {', '.join(fit.not_checked)})" if fit.not_checked else ""),
            "does not fit" if fit.nodes_needed is None else fit.nodes_needed,
        )
        for key, each in fits.items()
        for fit in each
    ]
    for headings, rows in (
        (("BUFFER", "UNITS", "SET BY", "TOTAL REQUESTS", "ROOM", "REASON"), sizes),
        (("BUFFER", "WHY"), details),
        (
            (
                "BUFFER",
                f"{planner.provider.serverless_name} TYPE",
                "ROUNDING ADDS PER UNIT",
                "FILLED, PER HOUR",
                "RATES OF",
            ),
            bills,
        ),
        (("BUFFER", "NODE TYPE", "UNITS PER NODE", "BOUND BY", "NODES NEEDED"), comparisons),
    ):
        if rows:
            print_table(out, headings, rows)
            out.print()


def _worth_showing(condition: Json, headline: Json, outcome: Outcome) -> bool:
    claim, serverless = outcome.decision.claim, outcome.decision.serverless
    if condition["type"] == Type.READY:
        unchecked = claim is not None and claim.replicas > 0 and bool(claim.unit.unmodelled)
        return condition is headline and (condition["status"] != "True" or unchecked)
    if serverless and condition["type"] == serverless.condition and headline["type"] != Type.READY_FOR_PROVISIONING:
        return condition["status"] != "True" or serverless.has_notes
    return bool(condition["type"] == Type.READY_FOR_PROVISIONING or condition["status"] == "Unknown")
