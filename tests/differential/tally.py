"""Judging our counts against the oracle's and the scheduler's, and adding up the verdicts."""

from collections import Counter

from tests.differential.oracle import Oracle
from tests.objects import message

_EQUAL = "order-independent and equal"
_WORST = "order-dependent and equal to the exact worst"
_BOUNDED = 'lower, and said "at least"'
_UNSEARCHED = "too large to search, and no higher than the scheduler"
_LOWER, _HIGHER, _ORACLE_WRONG = "lower", "higher", "scheduler outside the oracle's range"


class Tally:
    def __init__(self):
        self.faults = []
        self._counts = Counter()

    def judge(self, case, statuses, bound=None):
        """`bound` is what the real scheduler bound for each buffer, if it was asked."""
        reported = [status["readyReplicas"] for status in statuses]
        self._counts.update({"clusters": 1, "buffers": len(reported), "buffers with room": sum(map(bool, reported))})
        if not case.searchable:
            for buffer, ours, theirs in zip(case.buffers, reported, bound, strict=True):
                self._note(_HIGHER if ours > theirs else _UNSEARCHED, buffer, f"{reported=} {bound=}")
            return
        oracle = Oracle(case)
        ranges, promises = oracle.ranges(), oracle.promises(reported)
        figures = f"{reported=} {promises=} {bound=} {ranges=}"
        for number, buffer in enumerate(case.buffers):
            ours, exact, possible = reported[number], promises[number], ranges[number]
            if bound and not possible.worst <= bound[number] <= possible.best:
                self._note(_ORACLE_WRONG, buffer, figures)
            if ours == exact:
                verdict = _EQUAL if exact == possible.best else _WORST
            elif ours > exact:
                verdict = _HIGHER
            elif "at least" in message(statuses[number]) and _may_err_low(case):
                verdict = _BOUNDED
                self._counts["units that those were lower by"] += exact - ours
            else:
                verdict = _LOWER
            self._note(verdict, buffer, figures)

    def summary(self):
        always = "clusters", "buffers", "buffers with room", _EQUAL, _WORST, _BOUNDED, _LOWER, _HIGHER
        return "\n".join(f"{self._counts[name]:6} {name}" for name in dict.fromkeys([*always, *self._counts]))

    def _note(self, verdict, buffer, figures):
        self._counts[verdict] += 1
        if verdict in (_LOWER, _HIGHER, _ORACLE_WRONG):
            self.faults.append(f"{buffer.name} {verdict}: {figures} {sorted(buffer.rules)}")


def _may_err_low(case):
    """Nothing else in so small a cluster is beyond what the manual gives as exact."""
    return "shared volume" in case.rules or {"nominated", "reverse anti-affinity"} <= case.rules


def seeds(text):
    """From `0-99` or `7,12,40-45`."""
    spans = [part.split("-") for part in text.split(",")]
    return [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]
