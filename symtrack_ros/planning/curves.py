"""Smooth curves in position and yaw. Each starts and ends at rest."""

from typing import Protocol

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import ArrayLike, NDArray
from scipy.interpolate import make_interp_spline

Floats = NDArray[np.float64]
ORDERS = 5  # position to snap
_SAMPLES_PER_PIECE = 48


class Curve(Protocol):
    duration: float  # s

    def derivatives(self, times: Floats) -> Floats:
        """(ORDERS, 4, times): x, y, z and yaw and their derivatives, within [0, duration]."""

    def survey_times(self) -> Floats:
        """Times dense enough to show every peak."""


class MinimumSnap:
    """The least integral of squared snap through timed waypoints (Mellinger and Kumar, 2011).

    That minimiser is the degree-7 interpolating spline, so one banded solve finds it. Yaw
    minimises jerk, through only those waypoints at which it is not NaN.
    """

    def __init__(self, times: ArrayLike, positions: ArrayLike, yaws: ArrayLike) -> None:
        self._knots, points, headings = (np.asarray(x, float) for x in (times, positions, yaws))
        self.duration = float(self._knots[-1])
        self._origin = points[0]  # subtracted, to keep precision far from the world's origin
        given = ~np.isnan(headings)
        still = [(order, np.zeros(3)) for order in (1, 2, 3)]
        steady = [(1, 0.0), (2, 0.0)]
        self._position = make_interp_spline(
            self._knots, points - self._origin, k=7, bc_type=(still, still)
        )
        self._yaw = make_interp_spline(
            self._knots[given], headings[given], k=5, bc_type=(steady, steady)
        )

    def derivatives(self, times: Floats) -> Floats:
        result = np.array(
            [[*self._position(times, order).T, self._yaw(times, order)] for order in range(ORDERS)]
        )
        result[0, :3] += self._origin[:, None]
        return result

    def survey_times(self) -> Floats:
        return np.linspace(self._knots[:-1], self._knots[1:], _SAMPLES_PER_PIECE).T.ravel()


class Lissajous:
    """centre + amplitude × sin(frequency × s + phase), for x, y, z and yaw.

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
