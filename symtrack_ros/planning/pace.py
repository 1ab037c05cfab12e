"""Rules of thumb for how fast a route can be flown. `weights` are an envelope's sensitivity."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from symtrack_ros.geometry import Floats

if TYPE_CHECKING:
    from symtrack_ros.planning.route import Route

_ORDERS = np.arange(1.0, 5.0)[:, None]


def ramp_time(weights: Floats) -> float:
    """From rest to full speed, at the peak acceleration, jerk and snap of a quintic step."""
    speed, *others = weights[:, :3].max(axis=1)
    peaks = np.array([1.875, 5.77, 60.0]) * others / speed
    return float((peaks ** (1.0 / _ORDERS[:3, 0])).max())


def run_up(weights: Floats) -> float:
    """The distance in which to reach full speed, or to turn at it."""
    return 0.55 * ramp_time(weights) / float(weights[0, :3].max())


def first_guess(route: Route, weights: Floats) -> Floats:
    """Durations at a pace that grows with the run-up: the distance from a stop or a tight turn."""
    path, angles, linear = route.path, route.angles, weights[:, :3].max(axis=1, keepdims=True)

    def time_from_rest(distance: Floats) -> Floats:
        """A soft maximum of the times that each derivative's limit alone would allow."""
        times = (np.array([[1.0], [3.0], [12.0], [100.0]]) * linear * distance) ** (1.0 / _ORDERS)
        return (times**4).sum(axis=0) ** 0.25

    knots, given = np.arange(len(path.values)), angles.given[:, 0, 0]
    turns = [np.interp(knots, knots[given], column) for column in angles.values[given, 0].T]
    # An angle counts as the distance that is as hard to accelerate over.
    arms = (weights[:2, 3 : 3 + len(turns)] / linear[:2].clip(1e-9)).min(axis=0)
    chords = np.diff(np.column_stack([path.values[:, 0], np.transpose(turns) * arms]), axis=0)
    lengths = np.linalg.norm(chords, axis=1) + 1e-9
    directions = chords / lengths[:, None]
    difference, total = directions[1:] - directions[:-1], directions[1:] + directions[:-1]
    apart, alike = np.linalg.norm(difference, axis=1), np.linalg.norm(total, axis=1)
    run_ups = np.zeros(len(knots))
    run_ups[1:-1] = 0.5 * np.minimum(lengths[1:], lengths[:-1]) * alike / (apart + 1e-9)
    stated, grid = path.given[:, 1].all(axis=1), np.geomspace(1e-9, 1e6, 60)
    speeds = np.linalg.norm(path.values[stated, 1], axis=1)
    run_ups[stated] = np.interp(
        speeds, 1e-3 * grid / (time_from_rest(1.001 * grid) - time_from_rest(grid)), grid, 0.0
    )
    run_ups[1:][route.cruise] = run_ups[:-1][route.cruise] = 1e9
    distances = np.append(0.0, np.cumsum(lengths))
    run_ups = np.minimum(
        np.minimum.accumulate(run_ups - distances) + distances,
        np.minimum.accumulate((run_ups + distances)[::-1])[::-1] - distances,
    ).clip(0.0)

    peaks = time_from_rest(0.5 * (run_ups[:-1] + run_ups[1:] + lengths))
    ends = time_from_rest(run_ups)
    durations = np.maximum(2.0 * peaks - ends[:-1] - ends[1:], lengths * linear[0])
    # A stated velocity that points the wrong way takes time to turn round.
    velocities = path.values[:, 1] * linear[0]
    for beside in velocities[:-1], velocities[1:]:
        astray = np.linalg.norm(beside, axis=1) - np.sum(beside * directions[:, :3], axis=1)
        durations += 1.1 * ramp_time(weights) * np.sqrt(astray.clip(0.0))
    return durations
