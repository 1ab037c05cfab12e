"""Mellinger and Kumar's trajectories from plain arrays, with no vehicle."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PPoly

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.allocation import Spans, smoothest_durations
from symtrack_ros.planning.corridors import Confined, Region
from symtrack_ros.planning.curves import as_polynomial
from symtrack_ros.planning.spline import Spline
from symtrack_ros.threads import on_one_thread

MAX_POINTS = 200_000


@on_one_thread()
def minimum_snap(
    points: ArrayLike,
    times: ArrayLike,
    *,
    velocities: ArrayLike = np.nan,
    accelerations: ArrayLike = np.nan,
    jerks: ArrayLike = np.nan,
    free_ends: bool = False,
    closed: bool = False,
    corridor: ArrayLike = np.nan,
    bounds: ArrayLike | None = None,
    order: int = 4,
) -> PPoly:
    """The path through (n, axes) points with the least integral of snap squared.

    docs/plan.md describes each argument. NaN or None leaves an entry free.
    """
    if len(np.atleast_1d(points)) > MAX_POINTS:
        raise SymtrackError(f"over the limit of {MAX_POINTS} points")
    points = np.array(points, float)
    if points.ndim != 2 or len(points) < 2 or not np.isfinite(points).all():
        raise SymtrackError("points must be two or more rows of finite coordinates")
    if order not in (2, 3, 4):
        raise SymtrackError("order must be 4 (snap), 3 (jerk) or 2 (acceleration)")
    rates = {"velocities": velocities, "accelerations": accelerations, "jerks": jerks}
    conditions = np.stack(
        [points, *(_shaped(x, points.shape, k) for k, x in rates.items())], axis=1
    )
    if not np.isnan(conditions[:, order:]).all():
        raise SymtrackError(f"with order {order}, only derivatives below that can be stated")
    conditions = conditions[np.arange(len(points) + closed) % len(points), :order]
    if not (closed or free_ends):
        conditions[[0, -1]] = np.nan_to_num(conditions[[0, -1]])
    elif not closed and (~np.isnan(conditions)).sum(axis=(0, 1)).min() < order:
        raise SymtrackError(f"with free ends, each axis needs {order} or more conditions")

    spline, points = Spline(conditions, closed), conditions[:, 0]
    times = _times(times, len(points))
    durations, spans = np.diff(times), Spans.between(times)
    if np.isnan(durations).any():
        lengths = np.linalg.norm(np.diff(points, axis=0), axis=1)
        guess = np.sqrt(lengths + 1e-3 * lengths.mean() + 1e-12)
        durations = smoothest_durations(spline, guess, spans)

    radii = _shaped(corridor, durations.shape, "corridor")
    if bounds is None and np.isnan(radii).all():
        pieces, _ = spline.solve(durations)
    else:
        pieces = Confined(spline, _region(points, radii, bounds)).solve(durations)
    if not np.isfinite(pieces).all():
        raise SymtrackError("these conditions do not determine a path")
    path = as_polynomial(durations, pieces)
    path.x[:] = np.where(np.isnan(times), path.x + times[0], times)
    path.extrapolate = "periodic" if closed else False
    return path


def _shaped(values: ArrayLike, shape: tuple[int, ...], name: str) -> Floats:
    try:
        shaped = np.broadcast_to(np.array(values, float), shape)
    except ValueError:
        raise SymtrackError(f"{name} must be numbers in the shape {shape}") from None
    return shaped


def _times(times: ArrayLike, count: int) -> Floats:
    """A single number is the whole duration."""
    if np.ndim(times) == 0:
        times = np.concatenate([[0.0], np.full(count - 2, np.nan), np.array([times], float)])
    times = _shaped(times, (count,), "times")
    steps = np.diff(times[~np.isnan(times)])
    if not (np.isfinite(times[[0, -1]]).all() and (steps > 0).all() and np.isfinite(steps).all()):
        raise SymtrackError("times must increase, and include the first and the last")
    return times


def _region(points: Floats, radii: Floats, bounds: ArrayLike | None) -> Region:
    low, high = _shaped(
        [[-np.inf], [np.inf]] if bounds is None else bounds, (2, points.shape[1]), "bounds"
    )
    if (outside := ((points < low) | (points > high)).any(axis=1)).any():
        raise SymtrackError(f"point {outside.argmax() + 1} is outside the bounds")
    if (radii <= 0).any():
        raise SymtrackError("a corridor's radius must be positive")
    low, high = np.fmax(low, -np.inf), np.fmin(high, np.inf)
    return Region.box(len(radii), low, high).with_corridors(points, radii)
