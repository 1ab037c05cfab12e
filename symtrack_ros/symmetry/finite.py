"""Finite groups of matrices: closure, the Cayley table, the axioms and the subgroups."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Indices

Matrices: TypeAlias = Floats  # (count, n, n)
MOST_ELEMENTS = 128
SAME = 0.04  # the most that any entry of one element's two estimates may differ


def find(matrices: Matrices, wanted: Matrices, same: float = SAME) -> Indices:
    """The index of each of `wanted`, or -1."""
    known, asked = (each.reshape(len(each), -1) for each in (matrices, wanted))
    nearest = (np.square(known).sum(axis=1) - 2 * asked @ known.T).argmin(axis=1)
    return np.where(np.abs(known[nearest] - asked).max(axis=1) <= same, nearest, -1)


class FiniteGroup(NamedTuple):
    """The identity is first."""

    matrices: Matrices
    table: Indices  # Cayley's: the index of the product of a row's and a column's element

    @staticmethod
    def of(matrices: Matrices, same: float = SAME) -> FiniteGroup:
        """It verifies the four axioms, and raises for the first that fails."""
        order, size = matrices.shape[:2]
        table = np.array([find(matrices, each @ matrices, same) for each in matrices])
        indices = np.arange(order)
        if (table < 0).any():
            raise SymtrackError("the elements are not closed under their product")
        if find(matrices, np.eye(size)[None], same)[0] or (table[0] != indices).any():
            raise SymtrackError("the first element is not the one and only identity")
        if ((table == 0).sum(axis=1) != 1).any():
            raise SymtrackError("an element has no single inverse")
        if (table[table] != table[:, table]).any():
            raise SymtrackError("the product is not associative")
        return FiniteGroup(matrices, table)

    @staticmethod
    def generated(generators: Matrices, same: float = SAME) -> FiniteGroup | None:
        """Made exact, if the generators are estimates. None if it is not finite, or too large."""
        matrices, done = np.eye(generators.shape[1])[None], 0
        while done < len(matrices) <= MOST_ELEMENTS:
            for product in matrices[done] @ generators:
                if find(matrices, product[None], same)[0] < 0:
                    matrices = np.concatenate([matrices, product[None]])
            done += 1
        if done < len(matrices):
            return None
        try:
            table = FiniteGroup.of(matrices, 2 * same).table
        except SymtrackError:
            return None
        for _ in range(4):  # Kazhdan's averaging, which converges quadratically
            matrices = (matrices[table] @ np.linalg.inv(matrices)).mean(axis=1)
        return FiniteGroup(matrices, table)

    @property
    def order(self) -> int:
        return len(self.matrices)

    def verdict(self, in_doubt: bool) -> str:
        """On a search that gave this group, and may have missed elements."""
        return "found" if self.order > 1 else "undetermined" if in_doubt else "trivial"

    def _spanned(self, elements: Iterable[int]) -> frozenset[int]:
        members = np.unique([0, *elements])
        while len(products := np.unique(self.table[np.ix_(members, members)])) > len(members):
            members = products
        return frozenset(members.tolist())

    def subgroups(self) -> list[list[int]]:
        """All of them, smallest first: each is some smaller one joined with a cyclic one."""
        cyclic = {self._spanned([element]) for element in range(self.order)}
        found, newest = set(cyclic), cyclic
        while newest:
            newest = {self._spanned(a | b) for a in newest for b in cyclic if not b <= a} - found
            found |= newest
        return sorted(map(sorted, found), key=lambda members: (len(members), members))

    def structure(self) -> dict[str, Any]:
        return {
            "abelian": bool((self.table == self.table.T).all()),
            "cayley_table": self.table.tolist(),
            "subgroups": self.subgroups(),
        }


def planar(angle: float, determinant: float = 1.0) -> Floats:
    """A turn of the plane, or a mirror whose line is at half that angle."""
    cos, sin = np.cos(angle), np.sin(angle)
    return np.array([[cos, -determinant * sin], [sin, determinant * cos]])
