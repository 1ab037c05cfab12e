"""From odometry as it really comes to a state on our own clock, and to doubts about it."""

import math
from collections import deque
from typing import NamedTuple

from symtrack_ros.autopilots.link import Sample
from symtrack_ros.control.stamps import CONVINCING, LONGEST_STEP, StampFilter
from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.vehicles.state import LARGEST, State

STALE = 0.1  # s later than the quickest that a sample has come
JUMP_DISTANCE, JUMP_ANGLE = 0.08, 0.25  # m and rad, from where it was expected
_DRIFT = 2e-3  # the most that the source's clock may lose on ours, per second
_BANDWIDTH = 70.0  # rad/s, of rates that are derived from poses; their lag hurts more than noise
_MEMORY = 0.12  # s, over which a twist is compared with the motion


class Arrival(NamedTuple):
    time: float
    lateness: float  # s, beyond the least
    position: Vec3


class _Slope(NamedTuple):
    """A critically damped filter of third order, whose rate does not lag a steady acceleration."""

    lead: Vec3 = ZERO  # the estimate less the latest measurement
    rate: Vec3 = ZERO
    acceleration: Vec3 = ZERO

    def after(self, step: Vec3, seconds: float) -> "_Slope":
        kept = math.exp(-min(_BANDWIDTH * seconds, 1.0 + 3.0 * seconds))
        surprise = step - self.lead - (self.rate + self.acceleration * (0.5 * seconds)) * seconds
        gain = (1.0 - kept) ** 2 / seconds
        return _Slope(
            surprise * -(kept**3),
            self.rate + self.acceleration * seconds + surprise * (1.5 * gain * (1.0 + kept)),
            self.acceleration + surprise * (gain * (1.0 - kept) / seconds),
        )


class _Channel:
    """A velocity or a body rate: as reported while that agrees with the poses, or else derived."""

    def __init__(self, slack: float) -> None:
        self.value, self.wrong, self.derived = ZERO, False, False
        self._slack, self._slope, self._drift = slack, _Slope(), ZERO

    def restart(self, reported: Vec3 | None) -> None:
        self.value = reported if reported and not self.wrong else self.value
        self._slope, self._drift = _Slope(rate=self.value), ZERO

    def update(self, step: Vec3, seconds: float, reported: Vec3 | None, judging: bool) -> None:
        self._slope = self._slope.after(step, seconds)
        if reported and judging and not self.wrong:
            speed = max(reported.norm(), self._slope.rate.norm())
            # One step counts for only so much, so that a small jump is not taken for a wrong frame.
            excess = step - (reported + self.value) * (0.5 * seconds)
            excess = excess.bounded(seconds * (2.0 * reported.norm() + 3.0 * self._slack))
            self._drift = self._drift * math.exp(-seconds / _MEMORY) + excess
            self.wrong = self._drift.norm() > _MEMORY * (self._slack + 0.3 * speed)
        self.derived = self.wrong or not reported
        self.value = reported if reported and not self.wrong else self._slope.rate


def _given(vector: Vec3 | None, most: float) -> Vec3 | None:
    """Sources fill what they do not measure with zeros or NaN."""
    return vector if vector and 0.0 < math.hypot(*vector) < most else None


class Odometer:
    def __init__(self, weightless: bool) -> None:
        self.state: State | None = None
        self.measured_at = self.arrived_at = -math.inf  # s on our clock, less the least latency
        self.interval = 0.01  # s between samples
        self.arrivals: deque[Arrival] = deque(maxlen=2000)
        self.jump: Vec3 | None = None  # m, of resets that the supervisor has not yet dealt with
        self.rejected, self.judging = 0, True  # whether the twist is checked against the poses
        self.velocity, self.rate = _Channel(0.2), _Channel(0.5)
        self._weightless, self._stamps, self._offset = weightless, StampFilter(), math.inf
        self._previous: Sample | None = None
        self._world_turn = self._body_turn = IDENTITY  # that undo a jump in heading
        self._outliers: list[Vec3] = []

    def add(self, sample: Sample, now: float, airborne: bool) -> None:
        previous, self._previous = self._previous, sample
        sound = math.hypot(*sample.position) < LARGEST and 0.9 < math.hypot(*sample.attitude) < 1.1
        # No sensor repeats itself to the last bit: motion capture does, when it has lost the body.
        frozen = airborne and previous and sample.position == previous.position
        time = self._time_of(sample.stamp, now) if sound and not frozen else None
        if not airborne:
            self._world_turn = self._body_turn = IDENTITY
        if time is None or not self._take(sample, time, airborne):
            self.rejected += 1
            return
        self.arrivals.append(Arrival(now, now - time, sample.position))
        self.arrived_at = now

    def _time_of(self, stamp: float, now: float) -> float | None:
        """The source's clock may be any, and may step. Only its intervals are trusted."""
        before = self._stamps.latest
        if not self._stamps.accept(stamp):
            return None
        step = stamp - before
        allowed = self._offset + _DRIFT * step if 0 < step <= LONGEST_STEP else math.inf
        self._offset = min(allowed, now - stamp)
        return stamp + self._offset if now - stamp - self._offset <= STALE else None

    def _take(self, sample: Sample, time: float, airborne: bool) -> bool:
        _, position, attitude, velocity, rate = sample
        attitude = (self._world_turn * attitude * self._body_turn).normalized()
        velocity, rate = _given(velocity, 200.0), _given(rate, 5000.0)
        seconds = max(time - self.measured_at, 0.3 * self.interval)
        if self.state and seconds < 1.0:
            step = position - self.state.position
            turn = (self.state.attitude.inverse() * attitude).log()
            surprise = step - self.state.velocity * seconds
            reach = JUMP_DISTANCE + seconds * (0.5 + 5.0 * seconds)  # as far as it can have gone
            swing = JUMP_ANGLE + seconds * (self.state.rate.norm() + 3.0)
            if surprise.norm() < reach and (turn - self.state.rate * seconds).norm() < swing:
                judging = self.judging and seconds < 2.5 * self.interval
                self.velocity.update(step, seconds, velocity, judging)
                self.rate.update(turn, seconds, rate, judging)
                self.interval += 0.05 * (min(seconds, 3.0 * self.interval) - self.interval)
                return self._accept(position, attitude, time)
            agreeing = (other for other in self._outliers if math.dist(other, surprise) < reach)
            self._outliers = [*agreeing, surprise]
            if len(self._outliers) < CONVINCING:
                return False
            if airborne:
                expected, moved = self.state.coasted(seconds).attitude, surprise.norm() >= reach
                if not (reset := self._after_reset(attitude, expected, moved)):
                    return False
                attitude = reset
            self.jump = surprise + (self.jump or ZERO)
        self.velocity.restart(velocity)
        self.rate.restart(rate)
        return self._accept(position, attitude, time)

    def _after_reset(
        self, given: Quaternion, expected: Quaternion, moved: bool
    ) -> Quaternion | None:
        """The attitude to fly on; None if the tilt has changed, which no reset can do.

        If the position jumped too, the frame is a new one. If not, the old heading has been
        flying the vehicle and the new one is wrong, as when symmetric markers swap places.
        """
        in_world, in_body = expected * given.inverse(), given.inverse() * expected
        tilts = [
            math.hypot(turn.x, turn.y) * (not self._weightless) for turn in (in_body, in_world)
        ]
        if min(tilts) > JUMP_ANGLE:
            return None
        if moved:
            self.velocity.value = in_world.matrix().project(self.velocity.value)
            return given
        self.velocity.wrong = self.rate.wrong = True  # they may or may not have turned with it
        if self._weightless:
            self._body_turn *= in_body
            return expected
        turn = (in_body, in_world)[tilts[1] < tilts[0]]._replace(x=0.0, y=0.0).normalized()
        if tilts[1] < tilts[0]:
            self._world_turn = turn * self._world_turn
            return turn * given
        self._body_turn *= turn
        return given * turn

    def _accept(self, position: Vec3, attitude: Quaternion, time: float) -> bool:
        self.state = State(position, attitude, self.velocity.value, self.rate.value)
        self.measured_at, self._outliers = time, []
        return True

    def state_at(self, time: float) -> State:
        """The latest state, carried on for a moment."""
        assert self.state
        return self.state.coasted(min(time - self.measured_at, STALE))
