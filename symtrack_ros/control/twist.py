"""Keeps a measured velocity or body rate consistent with the poses that come with it.

The trained estimator assumes that a twist is the derivative of its pose, apart from white noise.
It explains any lasting difference as a force or a change of thrust gain, and so destabilises the
loop. Real sources break that assumption: they leave a twist at zero, give it in the wrong frame or
unit, or let it drift away from the pose.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from symtrack_ros.geometry import ZERO, Quaternion, Scalar, Scalars, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.geometry.scalar import clip, select
from symtrack_ros.geometry.straight_line import straight_line
from symtrack_ros.vehicles.state import State, is_usable

BANDWIDTH = 70.0  # rad/s, of a twist that is derived from poses; its lag hurts more than its noise
MEMORY = 0.12  # s, over which a twist is compared with the motion
BIAS_TIME = 0.2  # s, of a second filter on that comparison; the thrust gain drifts in about 1 s
SETTLING = 2.5 * MEMORY  # s, for which the noise of the first pose would pass for a bias
CONTRADICTION_SHARE = 0.3  # of the speed, which a twist may be off on top of `Tolerances.error`


class Tolerances(NamedTuple):
    """In m/s for a velocity, and in rad/s for a body rate."""

    bias: float  # a smaller one cannot be told from noise, and is left alone
    error: float  # a twist that is further off contradicts its poses
    largest: float  # a larger one is no measurement
    jump: float  # m or rad; a pose this far from where it was expected has jumped


VELOCITY = Tolerances(bias=0.005, error=0.2, largest=200.0, jump=0.08)
RATE = Tolerances(bias=0.02, error=0.5, largest=5000.0, jump=0.25)


class _Slope(NamedTuple):
    """A critically damped filter of third order, whose rate does not lag a steady acceleration."""

    lead: Vec3 = ZERO  # the estimate less the latest measurement
    rate: Vec3 = ZERO
    acceleration: Vec3 = ZERO

    def after(self, step: Vec3, seconds: float) -> "_Slope":
        kept = math.exp(-min(BANDWIDTH * seconds, 1.0 + 3.0 * seconds))
        surprise = step - self.lead - (self.rate + self.acceleration * (0.5 * seconds)) * seconds
        gain = (1.0 - kept) ** 2 / seconds
        return _Slope(
            surprise * -(kept**3),
            self.rate + self.acceleration * seconds + surprise * (1.5 * gain * (1.0 + kept)),
            self.acceleration + surprise * (gain * (1.0 - kept) / seconds),
        )


class _Comparison(NamedTuple):
    reported: Vec3 = ZERO  # the latest
    error: Vec3 = ZERO  # the poses' rate of change less the reported twist, over `MEMORY`
    bias: Vec3 = ZERO  # the same, smoothed over `BIAS_TIME`
    duration: Scalar = 0.0  # s that have been compared


def _compare(
    tolerances: Tolerances, before: _Comparison, step: Vec3, reported: Vec3, times: Scalars
) -> tuple[_Comparison, Vec3, Scalars]:
    """Return the new comparison, the twist without its bias, and the error over its tolerance."""
    (seconds, counted), speed = times, reported.norm()
    excess = step * (1.0 / seconds) - (reported + before.reported) * 0.5
    # One step counts for only so much, so that a small jump is not taken for a wrong twist.
    most = 2.0 * speed + 0.7 * tolerances.error * MEMORY / seconds
    excess = excess * clip(most / excess.norm(), 0.0, 1.0)
    error = _smoothed(before.error, excess, counted, MEMORY)
    bias = _smoothed(
        before.bias, error, select(before.duration > SETTLING, counted, 0.0), BIAS_TIME
    )
    share = clip(bias.norm() * (1.0 / tolerances.bias) - 1.0, 0.0, 1.0)
    seen = (reported + error).norm()
    allowed = tolerances.error + CONTRADICTION_SHARE * select(speed > seen, speed, seen)
    after = _Comparison(reported, error, bias, before.duration + counted)
    return after, reported + bias * share, [error.norm() / allowed]


def _smoothed(old: Vec3, new: Vec3, seconds: Scalar, memory: float) -> Vec3:
    return old + (new - old) * (seconds / (memory + 0.5 * seconds))


def _change(before: Scalars, after: Scalars) -> tuple[Vec3, Vec3]:
    """Return the step in the world frame and the turn in the body frame, between two poses."""
    turn = (Quaternion(*before[3:]).inverse() * Quaternion(*after[3:])).normalized()
    return Vec3(*after[:3]) - Vec3(*before[:3]), turn.log()


@functools.cache
def _traced_compare(tolerances: Tolerances) -> Callable[..., Any]:
    compare = functools.partial(_compare, tolerances)
    return straight_line(compare, _Comparison(), ZERO, ZERO, [0.0] * 2)


_traced_change = straight_line(_change, [0.0] * 7, [0.0] * 7)


class TwistChannel:
    """A velocity or a body rate: as reported less its bias, or else derived from the poses.

    It is derived while the source leaves it out, and for good once it has contradicted the poses.
    """

    def __init__(self, tolerances: Tolerances) -> None:
        self.value: Sequence[float] = ZERO
        self.wrong = self.derived = False
        self._tolerances, self._compare = tolerances, _traced_compare(tolerances)
        self.restart(None)

    def restart(self, reported: Sequence[float] | None) -> None:
        """Take a sample whose pose does not follow from the last one."""
        if reported and self._is_usable(reported):
            self.value, self.derived = reported, False
        self._comparison = flatten(_Comparison(Vec3(*self.value)))
        self._slope, self._jumps = _Slope(rate=Vec3(*self.value)), 0

    def update(
        self,
        step: Sequence[float],
        seconds: float,
        reported: Sequence[float] | None,
        comparing: bool = True,
    ) -> None:
        """Take a sample whose pose has changed by `step` in so many seconds."""
        if reported and self._is_usable(reported):
            counted = seconds if comparing and not self.derived else 0.0
            self._comparison, value, (contradiction,) = self._compare(
                self._comparison, step, reported, (seconds, counted)
            )
            self.wrong = counted > 0.0 and contradiction > 1.0
            if not self.wrong:
                self.value, self.derived = value, False
                return
            self.value, self.derived = Vec3(*step) * (1.0 / seconds), False
        self._derive(Vec3(*step), seconds)

    def _derive(self, step: Vec3, seconds: float) -> None:
        if not self.derived:
            self._slope, self.derived = _Slope(rate=Vec3(*self.value)), True
        # An outlier is two jumps in a row. A third shows that the motion is real.
        jumped = (step - self._slope.rate * seconds).norm() > self._tolerances.jump
        self._jumps = self._jumps + 1 if jumped and seconds < MEMORY else 0
        if not 0 < self._jumps < 3:
            self._slope = self._slope.after(step, seconds)
        self.value = self._slope.rate

    def _is_usable(self, reported: Sequence[float]) -> bool:
        """Sources fill what they do not measure with zeros or NaN."""
        return not self.wrong and 0.0 < math.hypot(*reported) < self._tolerances.largest


class TwistFilter:
    """Both channels, for a series of states that are given as `STATE_COLUMNS`."""

    def __init__(self) -> None:
        self._velocity, self._rate = TwistChannel(VELOCITY), TwistChannel(RATE)
        self._time, self._pose = 0.0, list[float]()

    def repaired(self, time: float, state: Sequence[float]) -> Sequence[float]:
        """Return the state with a twist that suits its poses. An unusable pose passes as it is."""
        position, attitude, velocity, rate = State.from_columns(state)
        pose = [*position, *attitude]
        if not is_usable(pose):
            return state
        if not self._pose or time <= self._time:
            self._velocity.restart(velocity)
            self._rate.restart(rate)
            self._time, self._pose = time, pose
        elif pose != self._pose or time > self._time + MEMORY:  # or a slow source is being held
            step, turn = _traced_change(self._pose, pose)
            self._velocity.update(step, time - self._time, velocity)
            self._rate.update(turn, time - self._time, rate)
            self._time, self._pose = time, pose
        return [*pose, *self._velocity.value, *self._rate.value]
