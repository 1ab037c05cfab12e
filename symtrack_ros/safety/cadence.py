"""Control steps at the policy's rate, each on the sample that comes nearest to it."""

import math

from symtrack_ros.safety.odometry import OdometryFilter


class Cadence:
    def __init__(self, period: float) -> None:
        self._period, self._due = period, -math.inf

    def step(self, now: float, odometer: OdometryFilter) -> float | None:
        """The time of the step that is to be taken now, if one is."""
        due, period, arrived = self._due, self._period, odometer.arrived_at
        timely = arrived >= due - 0.5 * min(period, odometer.interval)
        awaited = due - period < arrived + odometer.interval < due + 0.5 * period
        if not (timely or now >= due + 0.5 * period * awaited):
            return None
        due = due if now < due + period else now  # after a stall, it does not catch up
        self._due = due + period + 0.1 * timely * min(max(arrived - due, -period), period)
        return due
