"""Keeps a spline inside corridors and boxes, at the least cost in smoothness.

Mellinger and Kumar constrain a few samples of each piece. Here the constraints are on Bézier
points, whose hull holds the piece, so they also hold between any samples.
"""

from typing import NamedTuple

import numpy as np
import piqp
from scipy import sparse
from scipy.ndimage import maximum_filter1d

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Flags, Floats
from symtrack_ros.planning.pieces import energy, from_ends, hull, powers
from symtrack_ros.planning.spline import Spline

TOLERANCE = 1e-7  # m or rad beyond a bound: the rounding of a coordinate at its limit
_MARGIN = 1e-5  # that the solver aims inside each bound
_PARTS = 3  # of a piece, each with its own hull; more would be less cautious, and slower
_REACH = 12  # knots that may move on either side of a constraint; each halves its influence
_ROUNDS = 20  # of adding the constraints that the last solution broke
_CLOSE = 0.02  # of a slab's width, or of the bend: a point so near a bound is posed as well
_SIDES = 8  # of the prism that stands for a corridor's cylinder, inside it


class Strays(SymtrackError):
    def __init__(self, piece: int) -> None:
        super().__init__(
            f"segment {piece + 1} cannot stay within its corridor and bounds, "
            "given the derivatives stated at its ends"
        )
        self.piece = piece


class Region(NamedTuple):
    """For each piece, slabs: low ≤ normal · point ≤ high."""

    normals: Floats  # (pieces, columns, slabs)
    low: Floats  # (pieces, 1, slabs)
    high: Floats

    @staticmethod
    def box(pieces: int, low: Floats, high: Floats) -> "Region":
        size = len(low)
        bounds = (np.broadcast_to(bound, (pieces, 1, size)) for bound in (low, high))
        return Region(np.broadcast_to(np.eye(size), (pieces, size, size)), *bounds)

    def with_corridors(self, points: Floats, radii: Floats) -> "Region":
        """Also within each radius (NaN for none) of the line between points, and of its ends."""
        if np.isnan(radii).all():
            return self
        chords, radii = np.diff(points, axis=0), np.nan_to_num(radii, nan=np.inf)[:, None, None]
        along, *across = np.linalg.qr(chords[..., None], "complete")[0].transpose(2, 0, 1)
        if len(across) == 2:
            turns = 2 * np.pi * np.arange(_SIDES // 2) / _SIDES
            across = [across[0] * np.cos(turn) + across[1] * np.sin(turn) for turn in turns]
            radii = radii * np.cos(np.pi / _SIDES)
        normals = np.stack([along, *across], axis=2)
        ends = np.stack([points[:-1], points[1:]], axis=1) @ normals
        low, high = ends.min(axis=1, keepdims=True), ends.max(axis=1, keepdims=True)
        pairs = zip(self, (normals, low - radii, high + radii), strict=True)
        return Region(*(np.concatenate(pair, axis=2) for pair in pairs))

    def heights(self, pieces: Floats) -> Floats:
        """(pieces, Bézier points, slabs)"""
        return hull(pieces.shape[1], _PARTS) @ (pieces @ self.normals)

    def excess(self, heights: Floats) -> Floats:
        return np.maximum(self.low - heights, heights - self.high)


class Confined:
    """A spline in a region. Where it may not `bend`, or cannot, it stops on either side."""

    def __init__(self, spline: Spline, region: Region, bend: bool = True) -> None:
        self._spline, self._region, self._bend = spline, region, bend
        self._binding: Flags | bool = False  # the last solution's constraints, to begin the next

    def solve(self, durations: Floats) -> Floats:
        spline, region = self._spline, self._region
        while True:
            pieces, _ = spline.solve(durations)
            excess = region.excess(region.heights(pieces))
            if self._bend and excess.max() > TOLERANCE:
                pieces, excess = self._bent(spline, durations, pieces)
            if excess.max() <= TOLERANCE:
                return pieces
            spline = _stopped(spline, excess.max(axis=(1, 2)))

    def _bent(self, spline: Spline, durations: Floats, pieces: Floats) -> tuple[Floats, Floats]:
        """The best pieces found, and their excess. Few constraints bind, so few are posed."""
        region, bent = self._region, pieces
        heights = region.heights(pieces)
        ends, excess = heights[:, [0, -1]], region.excess(heights)
        low = np.minimum(region.low + _MARGIN, ends.min(axis=1, keepdims=True)) - heights
        high = np.maximum(region.high - _MARGIN, ends.max(axis=1, keepdims=True)) - heights
        posed, close = np.zeros(heights.shape, bool), np.zeros(1)
        for attempt in range(_ROUNDS):
            broken = (excess > TOLERANCE) & ~posed
            if not broken.any():
                break
            if attempt == 0 and (self._binding & broken).any():
                posed |= self._binding
            elif attempt == 0:
                posed |= broken & (excess >= maximum_filter1d(excess, 3, axis=1))
            else:
                posed |= broken | (excess > -close)
            change = _least_change(spline, durations, region.normals, posed, low, high)
            if change is None:
                break
            bent = pieces + change
            excess = region.excess(region.heights(bent))
            bends = np.abs(change).max(axis=(1, 2), keepdims=True)
            close = _CLOSE * np.minimum(region.high - region.low, bends)
        self._binding = excess > -close
        return bent, excess


def _stopped(spline: Spline, excess: Floats) -> Spline:
    """At rest around each piece that strays. From rest to rest, a spline is a straight line."""
    anchors = np.flatnonzero(spline.given[:, 0].all(axis=1))
    after = np.searchsorted(anchors, np.flatnonzero(~(excess <= TOLERANCE)), "right")
    stops = np.zeros_like(spline.given)
    stops[anchors[after - 1]] = stops[anchors[after]] = True
    if spline.closed:
        stops[[0, -1]] = stops[0] | stops[-1]
    if not (stops & ~spline.given).any():
        raise Strays(int(excess.argmax()))
    return Spline(np.where(stops | spline.given, spline.values, np.nan), spline.closed)


def _least_change(
    spline: Spline, durations: Floats, normals: Floats, posed: Flags, low: Floats, high: Floats
) -> Floats | None:
    """The quadratic program, in changes to the knots' free derivatives. None if it fails.

    The unbent spline is the optimum, so the cost of a change has no linear term.
    """
    order, (piece, point, slab) = spline.order, np.nonzero(posed)
    low, high = low[posed], high[posed]
    touched = (np.max(posed, axis=1, keepdims=True) & (normals != 0)).any(axis=2)
    near = maximum_filter1d(touched, 2 * _REACH - 1, axis=0, mode="wrap")
    free = ~spline.given & (np.vstack([near, near[:1]]) | np.vstack([near[-1:], near]))[:, None]
    free[-1] &= not spline.closed
    size = max(low.max(), -high.min())
    if not (free.any() and size > 0):
        return None
    # A variable is a derivative times that power of the shorter duration beside its knot.
    after, before = np.append(durations, durations[-1]), np.append(durations[0], durations)
    units = np.minimum(after, before)
    numbers = np.where(free, np.cumsum(free).reshape(free.shape) - 1, -1)
    if spline.closed:
        numbers[-1], units[-1] = numbers[0], units[0]
    numbers = np.concatenate([numbers[:-1], numbers[1:]], axis=1)  # (pieces, ends, columns)
    scales = np.concatenate([powers(durations / u, order) for u in (units[:-1], units[1:])], axis=1)
    count, to_powers = int(free.sum()), from_ends(order)

    def matrix(values: Floats, rows: Floats, columns: Floats, height: int) -> sparse.csc_matrix:
        values, rows, columns = np.broadcast_arrays(values, rows, columns)
        kept = (rows >= 0) & (columns >= 0) & (values != 0)
        return sparse.csc_matrix((values[kept], (rows[kept], columns[kept])), (height, count))

    weights = (durations / np.median(durations[piece])) ** (1 - 2 * order)
    blocks = to_powers.T @ energy(order) @ to_powers * scales * scales.swapaxes(1, 2)
    blocks *= (weights / blocks[0, order - 1, order - 1] * scales[0, order - 1] ** 2)[:, None, None]
    cost = matrix(blocks[..., None], numbers[:, :, None], numbers[:, None], count)
    lifts = (hull(2 * order, _PARTS) @ to_powers)[point, :, None] * scales[piece]
    lifts = np.where(np.abs(lifts) < 1e-12, 0.0, lifts) * normals[piece, None, :, slab]
    rows = matrix(lifts, np.arange(len(piece))[:, None, None], numbers[piece], len(piece))

    solver = piqp.SparseSolver()
    solver.settings.max_iter, solver.settings.eps_abs = 60, 1e-9
    solver.settings.kkt_solver = piqp.KKTSolver.sparse_ldlt_ineq_cond
    solver.setup(cost, np.zeros(count), None, None, rows, low / size, high / size)
    if solver.solve() != piqp.Status.PIQP_SOLVED:
        return None
    return to_powers @ (np.append(solver.result.x * size, 0.0)[numbers] * scales)
