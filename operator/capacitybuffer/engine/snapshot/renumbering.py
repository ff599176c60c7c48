"""Translates from one node table to the next, in which nodes and resources may have other numbers."""

import numpy as np

from capacitybuffer.engine.snapshot.arrays import Ints
from capacitybuffer.engine.snapshot.nodes import NodeTable


class Renumbering:
    """Where an old table's columns and rows are in a new one."""

    def __init__(self, old: NodeTable, new: NodeTable) -> None:
        self.old, self.new = old, new
        self.numbers: Ints = np.array([new.index.get(name, -1) for name in old.index], dtype=np.int64)
        """Each old node's new number, or -1 if it has gone."""
        self.keeps_rows = new.rows == old.rows and len(new.supplies) == len(old.supplies)
        """Whether the resources have the same rows. The supplies' rows may still stand for other things."""

    def carried_over(self, matrix: Ints) -> Ints:
        """An array of the old table in the shape of the new. New nodes and resources get 0, and so do supplies."""
        carried, kept = np.zeros_like(self.new.capacity), self.numbers >= 0
        for name in self.new.rows.keys() & self.old.rows.keys():
            carried[self.new.rows[name], self.numbers[kept]] = matrix[self.old.rows[name], kept]
        return carried

    def has_same_labels(self, node: str) -> bool:
        """Whether the node is in both tables, and in the same topology domains."""
        old, new = self.old.index.get(node), self.new.index.get(node)
        return old is not None and new is not None and self.old.nodes[old].labels == self.new.nodes[new].labels
