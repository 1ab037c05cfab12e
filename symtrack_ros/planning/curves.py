"""Smooth curves in position and attitude. Each starts and ends at rest."""

import itertools
from typing import Protocol

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import BSpline, make_interp_spline

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
ORDERS = 5  # position to snap
_SAMPLES_PER_PIECE = 48
_SAME = 1e-6  # m or rad


class Curve(Protocol):
    duration: float  # s

    def derivatives(self, times: Floats) -> Floats:
        """(ORDERS, 4 or 8, times), within [0, duration]: x, y, z, yaw and perhaps a quaternion.

        The quaternion turns the body after the yaw, and need not have unit length.
        """

    def survey_times(self) -> Floats:
        """Times dense enough to show every peak."""


def _smoothest(times: Floats, values: Floats, stops: Flags, degree: int) -> BSpline:
    """The interpolating spline of odd `degree` that is at rest at both ends and at `stops`."""
    rest = [(order, 0.0) for order in range(1, (degree + 1) // 2)]
    ends = [0, *(1 + np.flatnonzero(stops[1:-1])), len(times) - 1]
    runs = [
        make_interp_spline(times[a : b + 1], values[a : b + 1], degree, bc_type=(rest, rest))
        for a, b in itertools.pairwise(ends)
    ]
    knots = np.concatenate([runs[0].t, *(run.t[degree + 1 :] for run in runs[1:])])
    return BSpline(knots, np.concatenate([run.c for run in runs]), degree)


def _survey(knots: Floats) -> Floats:
    """(segments, samples)"""
    return np.linspace(knots[:-1], knots[1:], _SAMPLES_PER_PIECE, axis=1)


def _within(
    times: Floats, values: Floats, stopping: Flags, degree: int, low: float, high: float
) -> BSpline:
    """`_smoothest`, at rest at both ends of each `stopping` segment and of any that would stray.

    Between two stops the spline is monotonic, so this ends.
    """
    while True:
        stops = np.append(stopping, True) | np.append(True, stopping)
        spline = _smoothest(times, values, stops, degree)
        samples = spline(_survey(times))
        excess = np.maximum(low - samples.min(axis=1), samples.max(axis=1) - high) * ~stopping
        if excess.max() <= _SAME:
            return spline
        stopping = stopping | (excess >= max(0.5 * excess.max(), _SAME))


class MinimumSnap:
    """The least integral of squared snap through timed waypoints (Mellinger and Kumar, 2011).

    That minimiser is the degree-7 interpolating spline, so one banded solve finds it. `angles`
    are a yaw for each waypoint, or rows of a yaw and a quaternion. They minimise jerk, through only
    those waypoints at which they are not NaN.

    With uneven times the minimiser can swing a hundred metres wide. So the curve holds still
    between equal waypoints, and an axis comes to rest wherever it would otherwise leave the
    waypoints' box by half that box's longest side, or go below a ground that they are above.
    """

    def __init__(self, times: ArrayLike, positions: ArrayLike, angles: ArrayLike) -> None:
        self._knots, points, turns = (np.asarray(x, float) for x in (times, positions, angles))
        self.duration = float(self._knots[-1])
        self._origin = points[0]  # subtracted, to keep precision far from the world's origin
        slack = 0.5 * np.ptp(points, axis=0).max()
        low, high = points.min(axis=0) - slack, points.max(axis=0) + slack
        if points[:, 2].min() >= 0:
            low[2] = max(low[2], 0.0)
        holds = np.linalg.norm(np.diff(points, axis=0), axis=1) < _SAME
        self._splines = [
            _within(self._knots, axis, holds, 7, *bounds)
            for axis, *bounds in zip(
                (points - self._origin).T, low - self._origin, high - self._origin, strict=True
            )
        ]
        turns = turns.reshape(len(points), -1)
        given = ~np.isnan(turns[:, 0])
        steady = np.abs(np.diff(turns[given], axis=0)).max(axis=1) < _SAME
        # A quaternion gets less room to swing than the yaw, so that it stays far from zero.
        for column, room in zip(turns[given].T, (1.0, *[0.2] * 4), strict=False):
            bounds = [column.min() - room, column.max() + room]
            self._splines.append(_within(self._knots[given], column, steady, 5, *bounds))

    def derivatives(self, times: Floats) -> Floats:
        result = np.array(
            [[axis(times, order) for axis in self._splines] for order in range(ORDERS)]
        )
        result[0, :3] += self._origin[:, None]
        return result

    def survey_times(self) -> Floats:
        return _survey(self._knots).ravel()


class Lissajous:
    """centre + amplitude × sin(frequency × s + phase), for each column of a `Curve`.

    The curve's own clock s eases up to real time over `ramp` seconds, and down again at the end,
    so the shape is flown exactly and in full. `span` is the total of s.
    """

    # s / ramp against t / ramp: its slope rises from 0 to 1 with three continuous derivatives.
    _EASE = Polynomial([0, 0, 0, 0, 35, -84, 70, -20]).integ()

    def __init__(
        self,
        centre: ArrayLike,
        amplitude: ArrayLike,
        frequency: ArrayLike,
        phase: ArrayLike,
        span: float,
        ramp: float,
    ) -> None:
        self._waves = np.array([centre, amplitude, frequency, phase], float)[..., None]
        self._ramp = min(ramp, span)
        self.duration = span + self._ramp

    def _eased(self, times: Floats) -> Floats:
        """A clock that starts at time zero and never stops, and its derivatives."""
        u = np.clip(times / self._ramp, 0.0, 1.0)
        clock = np.array([self._EASE.deriv(n)(u) * self._ramp ** (1 - n) for n in range(ORDERS)])
        clock[0] += np.maximum(times - self._ramp, 0.0)
        return clock

    def derivatives(self, times: Floats) -> Floats:
        s, s1, s2, s3, s4 = self._eased(times) - self._eased(times - self.duration + self._ramp)
        centre, amplitude, frequency, phase = self._waves
        f0, f1, f2, f3, f4 = (
            amplitude * frequency**n * np.sin(frequency * s + phase + n * np.pi / 2)
            for n in range(ORDERS)
        )
        return np.array(
            [
                centre + f0,
                f1 * s1,
                f2 * s1**2 + f1 * s2,
                f3 * s1**3 + 3 * f2 * s1 * s2 + f1 * s3,
                f4 * s1**4 + 6 * f3 * s1**2 * s2 + f2 * (3 * s2**2 + 4 * s1 * s3) + f1 * s4,
            ]
        )

    def survey_times(self) -> Floats:
        cycles = self.duration * np.abs(self._waves[2]).max() / (2 * np.pi)
        ramp = np.linspace(0.0, self._ramp, _SAMPLES_PER_PIECE)
        whole = np.linspace(0.0, self.duration, _SAMPLES_PER_PIECE * int(cycles + 1))
        return np.sort(np.concatenate([ramp, whole, self.duration - ramp]))
