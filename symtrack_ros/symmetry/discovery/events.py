"""Endings and sparse rewards, which a polynomial cannot see, are judged by nearest neighbours."""

import numpy as np
from scipy.spatial import KDTree

from symtrack_ros.geometry import Floats

_MOST, _NEIGHBOURS = 1000, 12  # events that are looked up; and samples near each


class Events:
    """The samples of most `rarity`. One is missed if none of the samples near it has its value."""

    def __init__(self, points: Floats, values: Floats, rarity: Floats) -> None:
        chosen = np.flatnonzero(rarity > 0)
        chosen = chosen[np.argsort(-rarity[chosen], kind="stable")[:_MOST]]
        self._points, self._values, self._known = points[chosen], values[chosen], values
        self._tree, self._own = KDTree(points), chosen
        self._misses = self._missed(self._points)

    def _missed(self, points: Floats) -> Floats:
        near = self._tree.query(points, _NEIGHBOURS)[1]
        squares = np.square(self._known[near] - self._values[:, None])
        return np.where(near == self._own[:, None], np.inf, squares).min(axis=1)

    @property
    def are_predictable(self) -> bool:
        return bool(self._misses.sum() < 0.6 * np.square(self._values).sum())

    def break_under(self, matrix: Floats) -> bool:
        """Whether their images' neighbours are surely less like them than their own are."""
        if len(self._points) < 5:
            return False
        excess = self._missed(self._points @ matrix.T) - self._misses
        return bool(excess.mean() > 3 * excess.std(ddof=1) / np.sqrt(len(excess)) + 1e-9)
