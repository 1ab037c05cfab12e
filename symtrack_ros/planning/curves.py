"""A path in position and attitude, as polynomial pieces of degree 7."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PPoly
from scipy.special import comb

from symtrack_ros.geometry import Floats
from symtrack_ros.planning.pieces import hermite, hull, powers, sampler

ORDERS, TERMS = 5, 8  # position to snap; coefficients of a piece
LEVEL = (0.0, 0.0, 0.0, 1.0)
# Less than these is rest, and no jump, as files round their coefficients: m, m/s and m/s².
NEGLIGIBLE = np.array([[2e-3], [0.02], [0.2]])
_CHUNK = 400  # pieces sampled at once, which then stay in the processor's cache


def as_polynomial(durations: Floats, pieces: Floats) -> PPoly:
    coefficients = (pieces / powers(durations, pieces.shape[1])).swapaxes(0, 1)[::-1]
    return PPoly.construct_fast(coefficients.copy(), np.append(0.0, np.cumsum(durations)))


@dataclass(frozen=True)
class Curve:
    """Its columns are x, y, z, yaw and perhaps a quaternion of any length, after the yaw."""

    durations: Floats  # s
    pieces: Floats  # (pieces, TERMS, 4 or 8), each in its own time

    @staticmethod
    def through(times: Floats, derivatives: Floats) -> Curve:
        """From (4 or more orders, columns, times)."""
        durations, knots = np.diff(times), derivatives[:4].transpose(2, 0, 1)
        return Curve(durations, hermite(durations, knots[:-1], knots[1:]))

    @staticmethod
    def still(pose: Floats, duration: float) -> Curve:
        return Curve(
            np.array([duration]), np.pad(pose[None, None], [(0, 0), (0, TERMS - 1), (0, 0)])
        )

    @staticmethod
    def joined(curves: Sequence[Curve]) -> Curve:
        columns = max(curve.pieces.shape[2] for curve in curves)
        pieces = np.zeros((sum(len(curve.durations) for curve in curves), TERMS, columns))
        pieces[:, 0, 4:] = LEVEL[: columns - 4]
        start = 0
        for curve in curves:
            count, _, width = curve.pieces.shape
            pieces[start : start + count, :, :width] = curve.pieces
            start += count
        return Curve(np.concatenate([curve.durations for curve in curves]), pieces)

    @functools.cached_property
    def polynomial(self) -> PPoly:
        return as_polynomial(self.durations, self.pieces)

    @property
    def knots(self) -> Floats:
        return self.polynomial.x

    @property
    def duration(self) -> float:
        return float(self.knots[-1])

    def derivatives(self, times: Floats) -> Floats:
        """(ORDERS, columns, times). Before and after, the curve rests at its ends."""
        inside = np.clip(times, 0.0, self.duration)
        result = np.array([self.polynomial(inside, order).T for order in range(ORDERS)])
        result[1:, :, np.abs(inside - times) > 1e-9] = 0.0
        return result

    def motion_at(self, time: float) -> Floats:
        """(ORDERS, columns)"""
        return self.derivatives(np.array([time]))[..., 0]

    def ends(self, orders: int = 3) -> Floats:
        """(pieces, start and end, orders, columns)"""
        ends = sampler(TERMS, orders, 2).swapaxes(0, 1) @ self.pieces[:, None]
        return ends / powers(self.durations, orders)[:, None]

    def first_jump(self) -> tuple[int, str] | None:
        """The first piece that does not join the one before, and how."""
        ends = self.ends()
        jumps = np.abs(ends[1:, 0] - ends[:-1, 1])
        for piece, order, column in np.argwhere(jumps > NEGLIGIBLE):
            name = ("", "rate of ", "acceleration of ")[order] + ("x", "y", "z", "yaw")[column]
            size = jumps[piece, order, column]
            return int(piece) + 1, f"the {name} jumps by {size:.3g} from the piece before"
        return None

    def rests_at_both_ends(self) -> bool:
        motion = self.derivatives(self.knots[[0, -1]])[1:3]
        return bool((np.abs(motion) <= NEGLIGIBLE[1:, None]).all())

    def sampled(self, samples: int) -> Iterator[Floats]:
        """(ORDERS, columns, samples, pieces), at even times in each piece, in batches."""
        basis = sampler(TERMS, ORDERS, samples)[:, None]
        for start in range(0, len(self.durations), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            rates = self.durations[chunk] ** -np.arange(ORDERS, dtype=float)[:, None, None, None]
            yield basis @ np.ascontiguousarray(self.pieces[chunk].T) * rates

    def extent(self) -> Floats:
        """(2, 3): the least and the most of x, y and z."""
        points, box = hull(TERMS, 1) @ self.pieces[..., :3], np.zeros((2, 3))
        for axis, bezier in enumerate(points.transpose(2, 0, 1)):
            ends = bezier[:, [0, -1]]
            reaching = ((bezier < ends.min() - 1e-9) | (bezier > ends.max() + 1e-9)).any(axis=1)
            values = ends.ravel()
            if reaching.any():  # only those pieces can hold an extreme
                part = as_polynomial(np.ones(reaching.sum()), self.pieces[reaching][..., [axis]])
                turns = part.derivative().roots(discontinuity=False, extrapolate=False)[0]
                turns = turns[np.abs(turns - np.round(turns)) > 1e-9]
                values = np.append(values, part(turns))
            box[:, axis] = values.min(), values.max()
        return box

    def shifted(self, offset: Floats) -> Curve:
        pieces = self.pieces.copy()
        pieces[:, 0, : len(offset)] += offset
        return Curve(self.durations, pieces)

    def between(self, start: float, end: float) -> Curve:
        """That part, from time zero. Both are within the curve."""
        first = min(int(np.searchsorted(self.knots, start, "right")), len(self.durations)) - 1
        last = max(int(np.searchsorted(self.knots, end)), first + 1)
        knots, whole = self.knots[first : last + 1], self.durations[first:last]
        cut, power = np.clip(knots, start, end), np.arange(TERMS)
        lead = ((cut[:-1] - knots[:-1]) / whole)[:, None, None]
        shift = comb(power, power[:, None]) * lead ** np.maximum(power - power[:, None], 0)
        pieces = shift @ self.pieces[first:last] * powers(np.diff(cut) / whole, TERMS)
        kept = np.diff(cut) > 1e-12
        return Curve(np.diff(cut)[kept], pieces[kept])
