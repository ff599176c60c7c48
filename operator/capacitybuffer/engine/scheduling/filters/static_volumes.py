"""PersistentVolumes that were made by hand, as local ones are: each claim uses one up, where its node can reach it."""

from collections.abc import Hashable, Iterator, Sequence

from capacitybuffer.engine.claims.volumes import suits
from capacitybuffer.engine.scheduling.filter import Filter
from capacitybuffer.engine.scheduling.nodes import NodeTable
from capacitybuffer.engine.scheduling.picks import Things, picked_supplies
from capacitybuffer.engine.scheduling.supply import Ask, Supply
from capacitybuffer.model.claims import VolumeChoice
from capacitybuffer.model.kinds import VOLUME
from capacitybuffer.model.snapshot import Snapshot


class StaticVolumes(Filter):
    def supplies(self, asks: Sequence[Ask], table: NodeTable, cluster: Snapshot) -> Iterator[Supply]:
        choices = dict.fromkeys(pick.choice for ask in asks for pick in ask.claims.picks)
        found: dict[Hashable, Things] = {
            choice: _suiting(choice, cluster) for choice in choices if isinstance(choice, VolumeChoice)
        }
        return picked_supplies(found, asks, table)


def _suiting(choice: VolumeChoice, cluster: Snapshot) -> Things:
    storage_class = choice.request.storage_class
    things = Things(f"storage of class {storage_class}" if storage_class else "storage of no class")
    for name, volume in cluster[VOLUME].within("").items():
        kept = volume.claim in choice.kept
        if kept or suits(volume, choice.request):
            things.add(name, volume.node_affinity, kept or volume.available)
    return things
