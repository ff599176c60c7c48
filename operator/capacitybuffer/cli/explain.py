"""`capacitybuffer explain`: the working behind a live buffer's status, which is too long for a condition."""

import asyncio
from datetime import datetime

from rich.console import Console
from rich.text import Text

from capacitybuffer.cache.cluster import Cache
from capacitybuffer.cli.live_inputs import LiveInputs, installed_config
from capacitybuffer.cli.render import console, plain, print_table, reason_of, resources
from capacitybuffer.cli.waiting import verdicts_on_buffers, waiting_lines
from capacitybuffer.engine.desired.conditions import conditions_of
from capacitybuffer.engine.outcome import Outcome
from capacitybuffer.engine.planner import Planner
from capacitybuffer.engine.resolve.origins import origins_of
from capacitybuffer.engine.resolve.resolution import admit_as_last_time
from capacitybuffer.engine.scheduling.groups import node_groups
from capacitybuffer.kube.client import ApiError, Client
from capacitybuffer.kube.credentials import Credentials
from capacitybuffer.kube.discovery import check_connection
from capacitybuffer.model.buffer import Buffer
from capacitybuffer.model.config import Config
from capacitybuffer.model.kinds import BUFFER
from capacitybuffer.model.names import Key
from capacitybuffer.model.quantity import show
from capacitybuffer.model.text import counted, quoted
from capacitybuffer.model.verdict import Verdict

_BAR_WIDTH = 30


async def plan_live(client: Client, config: Config, namespace: str) -> tuple[Planner, LiveInputs]:
    cache = Cache(config)
    planner, inputs = Planner(config, cache), LiveInputs(client, cache, config, namespace)
    await inputs.read()
    planner.resolve_all(inputs.target_of, admit_as_last_time, client.clock.now())
    return planner, inputs


def run_explain(
    credentials: Credentials, namespace: str, name: str | None, config: Config | None, operator_namespace: str
) -> None:
    notes: list[str] = []

    async def read() -> tuple[Planner, LiveInputs, dict[Key, Verdict], datetime]:
        async with Client(credentials) as client:
            await check_connection(client)
            chosen = config or await installed_config(client, operator_namespace)
            if chosen is None:
                notes.append("the operator's configuration could not be read, so the defaults were used")
            planner, inputs = await plan_live(client, chosen or Config(), namespace)
            return planner, inputs, await verdicts_on_buffers(client, namespace), client.clock.now()

    planner, inputs, verdicts, now = asyncio.run(read())
    table = planner.snapshot[BUFFER]
    wanted = [key for key in sorted(table.keys_in(namespace)) if name in (None, key[1])]
    buffers = list(filter(None, map(table.get, wanted)))
    where = f"namespace {namespace}" if namespace else "any namespace"
    if name and not buffers:
        raise ApiError(404, f"there is no CapacityBuffer {quoted(name)} in {where}")
    if not buffers:
        notes.append(f"there is no CapacityBuffer in {where}")
    denied = sorted({kind.plural for kind in inputs.denied})
    if denied:
        notes.append(f"you may not list {', '.join(denied)} everywhere, so they count only as far as you see them")
    out = console()
    for buffer in buffers:
        _explain(out, planner, buffer, inputs.sees_room, verdicts.get(buffer.key), now)
        out.print()
    for note in notes:
        out.print(plain(f"Note: {note}.", "dim"), soft_wrap=True)


def _explain(
    out: Console, planner: Planner, buffer: Buffer, sees_room: bool, verdict: Verdict | None, now: datetime
) -> None:
    spec = buffer.spec
    reference = f"PodTemplate {spec.pod_template_ref.name}" if spec.pod_template_ref else spec.scalable_ref
    out.print(plain("/".join(buffer.key), "bold"), plain(f"({reference or 'no reference'}, {buffer.strategy})"))
    outcome = planner.outcome(buffer.key, sees_room)
    if outcome is None:
        out.print("  It is being deleted." if buffer.deleting else "  This strategy is left to another controller.")
        return
    size, shape = outcome.decision.size, outcome.resolution.shape
    if size and shape:
        _heading(out, f"Size: {counted(size.replicas, 'unit')}")
        steps = (*size.steps, *size.notes, *outcome.assumptions)
        print_table(out, ("", ""), [(f"{n}.", step) for n, step in enumerate(steps, 1)], indent=2)
        _heading(out, f"One unit requests: {resources(shape.unit.requests)}")
        origins = origins_of(shape, planner.snapshot)
        print_table(
            out, ("",) * 3, [(o.part, f"{o.resource} {show(o.resource, o.amount)}", o.source) for o in origins], 2
        )
        _room(out, planner, outcome, size.replicas)
        for line in waiting_lines(outcome, verdict, now):
            out.print(plain(f"  {line}"), soft_wrap=True)
    _conditions(out, outcome)


def _room(out: Console, planner: Planner, outcome: Outcome, wanted: int) -> None:
    ready = outcome.room.ready if outcome.room else outcome.resolution.buffer.status.get("readyReplicas")
    if ready is None:
        _heading(out, "Room: you may not list all Nodes, Pods and buffers; see Ready below")
        return
    filled = min(_BAR_WIDTH, _BAR_WIDTH * ready // wanted) if wanted else 0
    full, empty = ("#", "-") if out.options.ascii_only else ("█", "░")
    bar = Text.assemble(
        (full * filled, "green" if ready >= wanted else "yellow"), (empty * (_BAR_WIDTH - filled), "dim")
    )
    source = "" if outcome.room else " (from the status: you may not list all Nodes, Pods and buffers)"
    out.print(Text.assemble("\n", ("Room: ", "bold"), bar, f" {ready} of {wanted} ready{source}"))
    claim = outcome.decision.claim
    groups = node_groups(*planner.inspect(claim)) if outcome.room and claim else []
    if groups:
        rows = [
            (
                g.instance_type,
                g.nodes if g.usable == g.nodes else f"{g.usable} of {g.nodes}",
                g.room,
                g.blocked_by,
                g.formula,
            )
            for g in groups
        ]
        print_table(out, ("NODE TYPE", "NODES", "FREE ROOM", "THEN BLOCKED BY", "POD DENSITY"), rows, indent=2)


def _conditions(out: Console, outcome: Outcome) -> None:
    """The operator's own, and ours beside them where they differ, as when it is down or lagging."""
    buffer = outcome.resolution.buffer
    stored = buffer.status.get("conditions", ())
    _heading(out, "Conditions" if stored else "Conditions: the operator has written none yet")
    rows = [(condition["type"], reason_of(condition), condition.get("message")) for condition in stored]
    for kind, (reason, message) in conditions_of(outcome, bool(buffer.condition("Provisioning"))).items():
        if buffer.condition(kind).get("reason") != reason:
            rows.append(
                (f"{kind} (as seen from here)", reason_of({"reason": reason, "status": reason.status}), message)
            )
    print_table(out, ("",) * 3, rows, indent=2)


def _heading(out: Console, text: str) -> None:
    out.print()
    out.print(plain(text, "bold"))
