"""Why a buffer is short, in words. No figure here moves with Pod churn unless the answer does."""

from collections import Counter

import numpy as np

from capacitybuffer.engine.reasons import Finding, Reason
from capacitybuffer.engine.scheduling.contest.contest import Share
from capacitybuffer.engine.scheduling.daemons import Daemons
from capacitybuffer.engine.scheduling.fit import Fit
from capacitybuffer.engine.scheduling.growth import nodes_needed
from capacitybuffer.engine.scheduling.new_nodes import count_on_new_nodes
from capacitybuffer.engine.scheduling.nodes import DENSITY, Exclusion, Ints, NodeTable
from capacitybuffer.model.quantity import ONE, show
from capacitybuffer.model.text import counted

_ENOUGH_SLOTS = Reason.ENOUGH_POD_SLOTS, "matching nodes have enough free Pod slots"
_MOST_TYPES_NAMED = 3


def resource_label(name: str) -> str:
    return "Pod slots" if name in DENSITY else name


def judge_density(fit: Fit, table: NodeTable, slots_taken: int = 0) -> Finding:
    """`slots_taken` is what older buffers may take beyond what `fit` knows of."""
    if not len(fit.match.matching):
        return _no_matching_nodes(fit, table)
    if fit.count >= fit.wanted and not slots_taken and fit.match.all_known:
        return _ENOUGH_SLOTS
    slots = fit.room_by_resource[: fit.needs.slot_rows].min(axis=0)
    known = table.known[fit.match.usable]
    if slots[known].sum() - slots_taken >= fit.wanted:
        return _ENOUGH_SLOTS
    if slots.sum() - slots_taken < fit.wanted:
        holds = _holds(fit, table)
        return Reason.NOT_ENOUGH_POD_SLOTS, f"matching nodes have too few free Pod slots for the buffer ({holds})"
    types = {
        table.nodes[node].instance_type or "nodes with no instance-type label" for node in fit.match.usable[~known]
    }
    return Reason.UNKNOWN_INSTANCE_TYPE, table.provider.unknown_density.format(types=_some(types))


def judge_shortage(fit: Fit, share: Share, table: NodeTable, daemons: Daemons) -> Finding:
    matching, room_when_new = fit.match.matching, daemons.room_when_new
    if not len(matching):
        return _no_matching_nodes(fit, table)
    ceiling = fit.topology.ceiling(fit.room, fit.match.usable, len(table))
    if ceiling.units <= fit.count:
        return Reason.WAITING_FOR_CAPACITY, ceiling.cause
    if fit.unit.serverless_only:
        return Reason.WAITING_FOR_CAPACITY, _causes(fit, share, table)
    new_nodes = count_on_new_nodes(fit.unit, fit.match, fit.topology, daemons)
    if not new_nodes.by_resource.min(axis=0).any():
        return Reason.UNIT_TOO_LARGE, _too_large(fit, table, room_when_new)
    if not new_nodes.units.any() and new_nodes.obstruction:
        cause = f"a DaemonSet keeps the unit off every matching node by {new_nodes.obstruction.cause}"
        return Reason.UNIT_TOO_LARGE, f"{cause}, and would on a new one too"
    estimate = nodes_needed(fit, fit.wanted - share.count, table, new_nodes.units)
    return Reason.WAITING_FOR_CAPACITY, f"{_causes(fit, share, table)}{_kept_for_daemons(fit, daemons)}; {estimate}"


def scarcest_resource(fit: Fit, positions: Ints | slice = slice(None)) -> str:
    """The resource that alone would allow the fewest units."""
    totals = np.minimum(fit.room_by_resource[:, positions], 2**31).sum(axis=1)
    return fit.needs.names[int(totals.argmin())]


def binding_rule(fit: Fit, positions: Ints | slice = slice(None)) -> str:
    """The placement rule that leaves free resources unused, if there is one."""
    topology, nodes, room = fit.topology, fit.match.usable[positions], fit.room[positions]
    caps = [cap.cause for cap in topology.caps] + topology.together
    if caps and fit.count < fit.wanted and fit.placed[positions].sum() < room.sum():
        return " and ".join(dict.fromkeys(caps))
    unused = fit.room_by_resource[:, positions].min(axis=0) - room
    lost = Counter({cause: int(unused[closed[nodes]].sum()) for cause, closed in topology.closed.items()})
    on_open_nodes = fit.open[positions]
    if topology.one_per_node:
        lost[topology.one_per_node] += int(unused[on_open_nodes].sum())
    for limit in topology.limits:
        lost[limit.cause] += int(unused[on_open_nodes & (room == limit.units[nodes])].sum())
    return lost.most_common(1)[0][0] if unused.any() else ""


def _causes(fit: Fit, share: Share, table: NodeTable) -> str:
    causes = [_cause(fit, table)] if fit.count < fit.wanted or not share.rules else []
    if share.count < fit.count:
        causes.append("older buffers come first" + (f", also by {' and '.join(share.rules)}" if share.rules else ""))
    if not share.exact:
        causes.append("at least that many fit, but there are too many cases to find the exact number")
    return "; ".join(causes)


def _cause(fit: Fit, table: NodeTable) -> str:
    if not len(fit.match.usable):
        return "every matching node is cordoned or not ready"
    rule = binding_rule(fit)
    if not rule:
        return _running_out(scarcest_resource(fit), "first", fit, table)
    by_resources = fit.room_by_resource.min(axis=0)
    exhausted = np.flatnonzero(fit.open & (by_resources == (0 if fit.topology.one_per_node else fit.placed)))
    ruled_out = f"no more are allowed by {rule}"
    if not len(exhausted):
        return ruled_out
    return (
        f"{_running_out(scarcest_resource(fit, exhausted), 'on some nodes', fit, table)}, and on the rest {ruled_out}"
    )


def _kept_for_daemons(fit: Fit, daemons: Daemons) -> str:
    names = {name for name, nodes in daemons.awaited.items() if nodes[fit.match.usable].any()}
    return f"; room is kept for DaemonSet Pods that are not on their nodes yet ({_some(names)})" if names else ""


def _running_out(resource: str, where: str, fit: Fit, table: NodeTable) -> str:
    if resource in DENSITY:
        return f"Pod slots run out {where} ({_holds(fit, table)})"
    return f"{resource} runs out {where}"


def _holds(fit: Fit, table: NodeTable) -> str:
    def holds(node: int) -> str:
        density = table.densities[node]
        slots = density.slots if fit.unit.host_network else density.for_user
        return f"{table.nodes[node].instance_type or 'a node'} holds {slots}"

    return _some(set(map(holds, table.one_of_each_kind(fit.match.matching))))


def _some(items: set[str]) -> str:
    more = len(items) - _MOST_TYPES_NAMED
    return ", ".join(sorted(items)[:_MOST_TYPES_NAMED]) + (f" and {more} more" if more > 0 else "")


def _no_matching_nodes(fit: Fit, table: NodeTable) -> Finding:
    unit, match = fit.unit, fit.match
    noun = "virtual node" if unit.serverless_only else "node"
    of_kind = table.virtual == unit.serverless_only
    selected = np.flatnonzero(of_kind & match.selected)
    if not of_kind.any():
        message = f"the cluster has no {noun}s"
        if len(table) and not unit.serverless_only:
            message += " but virtual ones"
    elif not len(selected):
        wanted = [each.cause for each in match.excluded if each.why is Exclusion.NOT_SELECTED]
        message = f"no {noun} matches {' and '.join(wanted)}"
    elif not match.tolerated[selected].any():
        taints = {t.key for node in selected for t in table.nodes[node].taints if not unit.node_rules.tolerates(t)}
        message = f"the unit does not tolerate the taints of any {noun} that it selects ({_some(taints)})"
    else:
        tolerated = selected[match.tolerated[selected]]
        causes = [
            each.cause for each in match.excluded if each.why is Exclusion.UNSUITABLE and each.nodes[tolerated].any()
        ]
        message = f"no {noun} that the unit selects and tolerates matches {' and '.join(causes)}"
    return Reason.NO_MATCHING_NODES, message


def _too_large(fit: Fit, table: NodeTable, room_when_new: Ints) -> str:
    matching = fit.match.matching
    when_empty = np.maximum(table.capacity, room_when_new)
    for capacity, state in ((when_empty, "even when empty"), (room_when_new, "beside its DaemonSet Pods")):
        most = capacity[fit.needs.rows][:, matching].max(axis=1)
        for name, has, needs in zip(fit.needs.names, most.tolist(), fit.needs.amounts.ravel().tolist(), strict=True):
            if has < needs:
                if name in DENSITY:
                    return f"no matching node has a Pod slot, {state}"
                requests = dict(fit.unit.requests)
                if name not in requests:
                    return f"the unit takes {needs} {name}, but no matching node has more than {max(0, has)}, {state}"
                wanted = show(name, requests[name])
                largest = show(name, max(0, has) * (1 if name == "cpu" else ONE))
                return f"the unit requests {wanted} {name}, but no matching node has more than {largest}, {state}"
    resources = " and ".join(name for name, _ in fit.unit.requests)
    return f"none of the {counted(len(matching), 'matching node')} has enough {resources} at once, even when empty"
