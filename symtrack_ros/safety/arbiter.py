"""Judges the policy's commands against the geometric controller's."""

import math
from collections.abc import Sequence

from symtrack_ros.control.metadata import PolicyInfo
from symtrack_ros.geometry import Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.actions import command_range, within_max_rate

BLENDING = 1.0  # s in which the policy takes over, while its estimator settles
MEMORY = 0.3  # s, of lateness and of disagreement
MOST_LATE = 0.6  # of the steps; a busy computer misses single ones
# Two sound laws differ by under one *doubt* on average, and by more the harder that they work.
THRUST_DOUBT = 0.25  # of the weight
RATE_DOUBT, RATE_DOUBT_SHARE = 1.0, 0.2  # rad/s, and of the geometric controller's usual rate
ABSURD = 2.0  # doubts, from which a command is not sent
MOST_SCATTER = 2.5  # doubts on average, whatever their signs
_MOST_COUNTED = 6.0  # doubts, so that one wild command does not put the policy out


class Arbiter:
    def __init__(self, info: PolicyInfo) -> None:
        self._vehicle, self._of_rates = info.vehicle, info.action == "rates"
        self._ranges = command_range(info.vehicle, info.action).T.tolist()
        self._weight = info.vehicle.period / MEMORY
        self.failure = ""  # why the policy is out for the rest of the flight
        self.begin()

    def begin(self) -> None:
        self.share = 0.0  # of the command that is the policy's
        self._lateness = self._usual_rate = self._scatter = 0.0
        self._bias = [0.0] * len(self._ranges)

    def fail(self, reason: str) -> None:
        self.failure, self.share = self.failure or reason, 0.0

    def choose(self, geometric: Sequence[float], policy: Sequence[float] | None) -> Sequence[float]:
        """Return the command to send. `policy` is None if it did not answer in time."""
        self._lateness += self._weight * (float(policy is None) - self._lateness)
        if self._lateness > MOST_LATE:
            self.fail("the policy is late or silent")
        if policy is None or self.failure:
            return geometric
        if not self._is_in_range(policy):
            self.fail("the policy's command is out of range, or is not a number")
            return geometric
        # A free flyer's two laws differ widely in good health, and it drifts slowly if one fails.
        if self._of_rates and not self._agrees(geometric, policy):
            return geometric
        self.share = min(self.share + self._vehicle.period / BLENDING, 1.0)
        blend = [b + self.share * (a - b) for a, b in zip(policy, geometric, strict=True)]
        return [blend[0], *within_max_rate(Vec3(*blend[1:]))] if self._of_rates else blend

    def _is_in_range(self, command: Sequence[float]) -> bool:
        return len(command) == len(self._ranges) and all(
            low - 1e-6 <= value <= high + 1e-6
            for value, (low, high) in zip(command, self._ranges, strict=True)
        )

    def _agrees(self, geometric: Sequence[float], policy: Sequence[float]) -> bool:
        self._usual_rate += self._weight * (math.hypot(*geometric[1:]) - self._usual_rate)
        rate_doubt = RATE_DOUBT + RATE_DOUBT_SHARE * self._usual_rate
        doubts = THRUST_DOUBT * self._vehicle.weight, rate_doubt, rate_doubt, rate_doubt
        gaps = [
            clip((theirs - ours) / doubt, -_MOST_COUNTED, _MOST_COUNTED)
            for theirs, ours, doubt in zip(policy, geometric, doubts, strict=True)
        ]
        widest = max(map(abs, gaps))
        # The policy's estimator starts afresh, and has yet to find a steady torque.
        counted = max(self.share, 1.0 / ABSURD)
        pairs = zip(self._bias, gaps, strict=True)
        self._bias = [bias + self._weight * (counted * gap - bias) for bias, gap in pairs]
        self._scatter += self._weight * (widest - self._scatter)
        if max(map(abs, self._bias)) > 1.0 or self._scatter > MOST_SCATTER:
            self.fail("the policy disagrees with the geometric controller")
        return not self.failure and widest <= ABSURD
