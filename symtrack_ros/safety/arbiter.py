"""Judges the policy's commands against the geometric controller's."""

import math
from collections.abc import Sequence

from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.geometry import Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.actions import command_range, within_max_rate

BLENDING = 1.0  # s in which the policy takes over, while its estimator settles
_MEMORY = 0.3  # s, of lateness and of disagreement
_MOST_LATE = 0.6  # of the steps
_THRUST_DOUBT, _RATE_DOUBT = 0.25, 1.0  # of the weight; rad/s. Twice these are absurd at once


class Arbiter:
    def __init__(self, info: PolicyInfo) -> None:
        vehicle = info.vehicle
        self._of_rates = info.action == "rates"
        self._period, self._ranges = vehicle.period, command_range(vehicle, info.action).T.tolist()
        # A free flyer's two laws differ widely in good health, and it drifts slowly if one fails.
        self._doubts = [math.inf] * len(self._ranges)
        if self._of_rates:
            self._doubts = [_THRUST_DOUBT * vehicle.weight, *[_RATE_DOUBT] * 3]
        self.failure = ""  # why the policy is out for the rest of the flight
        self.begin()

    def begin(self) -> None:
        self.share = self._lateness = 0.0  # of the command that is the policy's
        self._bias, self._scatter = [0.0] * len(self._ranges), 0.0

    def fail(self, reason: str) -> None:
        self.failure, self.share = self.failure or reason, 0.0

    def choose(self, geometric: Sequence[float], policy: Sequence[float] | None) -> Sequence[float]:
        """`policy` is None if it did not answer in time."""
        weight = self._period / _MEMORY
        self._lateness += weight * ((policy is None) - self._lateness)
        if self._lateness > _MOST_LATE:
            self.fail("the policy is late or silent")
        if policy is None or self.failure:
            return geometric
        if len(policy) != len(self._ranges) or not all(
            low - 1e-6 <= value <= high + 1e-6
            for value, (low, high) in zip(policy, self._ranges, strict=True)
        ):
            self.fail("the policy's command is out of range, or is not a number")
            return geometric
        gaps = [
            (a - b) / doubt for a, b, doubt in zip(policy, geometric, self._doubts, strict=True)
        ]
        self._bias = [
            b + weight * (clip(gap, -6.0, 6.0) - b) for b, gap in zip(self._bias, gaps, strict=True)
        ]
        self._scatter += weight * (min(max(map(abs, gaps)), 6.0) - self._scatter)
        if max(map(abs, self._bias)) > 1.0 or self._scatter > 2.5:
            self.fail("the policy disagrees with the geometric controller")
        if self.failure or max(map(abs, gaps)) > 2.0:
            return geometric
        self.share = min(self.share + self._period / BLENDING, 1.0)
        blend = [b + self.share * (a - b) for a, b in zip(policy, geometric, strict=True)]
        return [blend[0], *within_max_rate(Vec3(*blend[1:]))] if self._of_rates else blend
