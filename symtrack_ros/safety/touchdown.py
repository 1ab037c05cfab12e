"""Finds the ground from evidence: the vehicle stays up on thrust that could not carry it."""

import math
import statistics
from collections import deque

from symtrack_ros.autopilots.link import Link
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles.base import GRAVITY

WINDOW = 0.12  # s of heights that give the rate of climb; a reported velocity may be biased
STILL, FALLING = 0.2, 0.45  # m/s: under the 0.3 of a descent; over what rocking onto a slope gives
ABOVE = 0.03  # m above the descending reference, which a vehicle that is flying does not stay
LOW_LIFT = 0.92  # of the hover thrust; a vehicle that waits for less slides down a slope
# The speed (m/s) at which the missing thrust would have made a flying vehicle fall:
SUSPECTED = 0.15  # from here the thrust is lowered, as a test that it can recover from
CONFIRMED = 1.6  # and from here the motors may stop: `FALLING`, and 0.25 s of lag in that test


class TouchdownDetector:
    def __init__(self, link: Link, odometer: OdometryFilter, period: float) -> None:
        self._link, self._odometer, self._period = link, odometer, period
        self._heights: deque[tuple[float, float]] = deque()  # s and m, as measured
        self._shortfall = 0.0  # m/s
        self._lift = 1.0  # over the same window, as noisy odometry makes noisy commands
        self.confirmed = False

    @property
    def suspected(self) -> bool:
        return self._shortfall >= SUSPECTED

    def forget(self) -> None:
        self._heights.clear()
        self._shortfall, self.confirmed = 0.0, False

    def update(self, seen: Situation) -> None:
        """Take one step of a landing. Without odometry, evidence is neither gained nor lost."""
        if seen.jump is not None:
            self.forget()
        self._lift += (seen.lift - self._lift) * min(2.0 * self._period / WINDOW, 1.0)
        if (climb := self._measured_climb()) is None:
            return
        falling = min(climb, self._autopilots_climb(seen.time)) < -FALLING
        if self.suspected:
            supported = climb < FALLING
        else:
            goal = seen.goal
            sinking = goal and goal.velocity.z < -STILL  # the top of a climb would look the same
            above = goal and sinking and seen.state.position.z > goal.position.z + ABOVE
            supported = bool(above) and abs(climb) < STILL and self._lift < LOW_LIFT
        seconds = min(self._heights[-1][0] - self._heights[-2][0], 4.0 * self._period)
        self._shortfall += GRAVITY * max(1.0 - self._lift, 0.0) * seconds
        if falling or not supported:
            self._shortfall = 0.0
        self.confirmed = self._shortfall >= CONFIRMED

    def _measured_climb(self) -> float | None:
        """Return the slope of the latest heights, if there is a new one. It spans any gap."""
        state, time, heights = self._odometer.state, self._odometer.measured_at, self._heights
        if not state or (heights and time <= heights[-1][0]):
            return None
        heights.append((time, state.position.z))
        while len(heights) > 2 and heights[1][0] < time - WINDOW:
            heights.popleft()
        if time - heights[0][0] < WINDOW:
            return None
        ages, levels = zip(*((at - time, z) for at, z in heights), strict=True)
        return statistics.linear_regression(ages, levels).slope

    def _autopilots_climb(self, now: float) -> float:
        """A second witness, where a topic is flown on."""
        link, own = self._link, self._link.own
        if link.supplies_odometry or not (own and own.velocity) or now > link.own_at + WINDOW:
            return math.inf
        return own.velocity.z
