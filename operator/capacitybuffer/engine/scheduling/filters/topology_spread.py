"""`DoNotSchedule` spread. Where it counts the unit's own kind, each unit placed changes what the next may do."""

from collections.abc import Iterator

import numpy as np

from capacitybuffer.engine.scheduling.filter import Cap, Closed, Filter, Restriction
from capacitybuffer.engine.scheduling.neighbours import Neighbours
from capacitybuffer.engine.scheduling.nodes import Mask, Match, sum_by
from capacitybuffer.model.placement import Spread
from capacitybuffer.model.unit import Unit


class TopologySpread(Filter):
    def restrict(self, unit: Unit, match: Match, neighbours: Neighbours) -> Iterator[Restriction]:
        if not unit.spread:
            return
        # The scheduler leaves out of every constraint a node that lacks the label of any.
        labelled = np.ones(len(neighbours.table), dtype=bool)
        for spread in unit.spread:
            labelled &= neighbours.table.domains(spread.term.topology_key)[0] >= 0
        yield Closed("a missing topology spread label", ~labelled)
        for spread in unit.spread:
            included = labelled.copy()
            if spread.honours_affinity:
                included &= match.selected
            if spread.honours_taints:
                included &= match.tolerated
            if included.any():
                yield _restriction(spread, unit, included, neighbours)


def _restriction(spread: Spread, unit: Unit, included: Mask, neighbours: Neighbours) -> Cap | Closed:
    key = spread.term.topology_key
    cause = f"topology spread over {key}"
    ids, values = neighbours.table.domains(key)
    pods = neighbours.selected_by(spread.term, lambda peer: not peer.terminating)
    counts = sum_by(ids[included], pods[included], len(values))
    contenders = np.bincount(ids[included], minlength=len(values)) > 0
    # While there are fewer domains than minDomains, the emptiest counts as 0.
    missing = max(0, spread.min_domains - int(contenders.sum()))
    if spread.term.selects(unit.peer, neighbours.namespace_labels):
        return Cap(cause, key, ids, counts, spread.max_skew, None if missing else contenders, missing)
    emptiest = 0 if missing else counts[contenders].min()
    return Closed(cause, (counts - emptiest > spread.max_skew)[ids], by_pods_on=key)
