"""Each buffer's worst and best count, found by trying every order of placement.

Buffers take turns, oldest first. Each places Pods until it has its size or no node takes one. A layout says where the
Pods went: for each buffer so far, the sorted numbers of its Pods' nodes.
"""

from dataclasses import dataclass

from tests.differential.pods import Pod
from tests.differential.scheduler import Scheduler


@dataclass
class Range:
    worst: int
    best: int


class Oracle:
    def __init__(self, case):
        self._scheduler = Scheduler(case)
        self._sizes = [buffer.size for buffer in case.buffers]
        self._pods = [Pod(buffer.pod, buffer.namespace) for buffer in case.buffers]
        self._suitable = [self._scheduler.suitable_nodes(pod) for pod in self._pods]
        self._turns = {}

    def ranges(self):
        """What the scheduler may bind for each buffer."""
        layouts, ranges = {()}, []
        for _ in self._pods:
            layouts = {end for layout in layouts for end in self._turn(layout)[1]}
            counts = [len(layout[-1]) for layout in layouts]
            ranges.append(Range(min(counts), max(counts)))
        return ranges

    def promises(self, reported):
        """The most that each buffer may report, given what the older ones did.

        Its Pods must start whatever the others do. So an older buffer may also stop at the count that it reported,
        and it may be that no older buffer has any Pod.
        """
        layouts, promises = {()}, []
        for number, stop in enumerate(reported):
            alone = ((),) * number
            ends = {end for layout in layouts | {alone} for end in self._turn(layout)[1]}
            if self._pods[number].shared_volumes:
                ends |= {end for layout in layouts | {alone} for end in self._turn(layout, must_mount=True)[1]}
            promises.append(min(len(end[-1]) for end in ends))
            turns = [self._turn(layout) for layout in layouts]
            layouts = {end for _, ends in turns for end in ends}
            layouts |= {step for steps, _ in turns for step in steps if len(step[-1]) == stop}
        return promises

    def _turn(self, layout, must_mount=False):
        """Every layout that the next buffer can pass through, and those at which it ends."""
        if (layout, must_mount) not in self._turns:
            steps, ends = set(), set()
            pending = {(*layout, ())}
            while pending:
                step = pending.pop()
                steps.add(step)
                following = self._following(step, must_mount)
                pending |= following - steps
                if not following:
                    ends.add(step)
            self._turns[layout, must_mount] = steps, ends
        return self._turns[layout, must_mount]

    def _following(self, layout, must_mount):
        number, nodes = len(layout) - 1, self._scheduler.nodes
        pod = self._pods[number]
        if len(layout[-1]) == self._sizes[number]:
            return set()
        placed = self._scheduler.running + [(self._pods[n], nodes[at]) for n, own in enumerate(layout) for at in own]
        following = set()
        for node in self._suitable[number]:
            if must_mount and not self._scheduler.mounts(pod, node, placed):
                continue
            if self._scheduler.takes(pod, node, placed):
                following.add((*layout[:-1], tuple(sorted((*layout[-1], nodes.index(node))))))
                if number == len(self._pods) - 1 and _minds_only_its_node(pod):
                    break  # Every order gives one count, and no later buffer cares where the Pods went.
        return following


def _minds_only_its_node(pod):
    return not (pod.affinity or pod.anti_affinity or pod.spreads or pod.shared_volumes)
