"""From odometry as it really comes to a state on our own clock, and to doubts about it."""

import math
from collections import deque
from typing import NamedTuple

from symtrack_ros.autopilots.link import Sample
from symtrack_ros.control.stamps import CONVINCING, LONGEST_STEP, StampFilter
from symtrack_ros.control.twist import RATE, VELOCITY, TwistChannel
from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.vehicles.state import LARGEST, State

STALE = 0.1  # s later than the quickest that a sample has come
_DRIFT = 2e-3  # the most that the source's clock may lose on ours, per second
_LONGEST_GAP = 0.45  # s, across which the last state says where the next can be
_STEADY = 0.08  # s of samples, in which a derived twist settles


class Arrival(NamedTuple):
    time: float
    lateness: float  # s, beyond the least
    state: State


class OdometryFilter:
    def __init__(self, weightless: bool) -> None:
        self.state: State | None = None
        self.measured_at = self.arrived_at = -math.inf  # s on our clock, less the least latency
        self.interval = 0.01  # s between samples
        self.arrivals: deque[Arrival] = deque(maxlen=2000)
        self.jump: Vec3 | None = None  # m, of resets that the supervisor has not yet dealt with
        self.rejected, self.comparing = 0, True  # whether the twist is checked against the poses
        self.velocity, self.rate = TwistChannel(VELOCITY), TwistChannel(RATE)
        self._weightless, self._stamps, self._offset = weightless, StampFilter(), math.inf
        self._previous: Sample | None = None
        self._world_turn = self._body_turn = IDENTITY  # that undo a jump in heading
        self._outliers: list[Vec3] = []
        self._resets, self._unbroken_since = 0, -math.inf

    @property
    def twist_is_wrong(self) -> bool:
        return self.velocity.wrong or self.rate.wrong

    def is_steady(self, now: float) -> bool:
        """Whether samples have been coming for long enough to give a twist."""
        return now - STALE < self.measured_at > self._unbroken_since + _STEADY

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
        assert self.state
        self.arrivals.append(Arrival(now, now - time, self.state))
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
        _, position, attitude, velocity, rate, resets = sample
        attitude = (self._world_turn * attitude * self._body_turn).normalized()
        announced = resets != self._resets  # the source says that its estimate has stepped
        seconds = max(time - self.measured_at, 0.3 * self.interval)
        if seconds > STALE:
            self._unbroken_since = time
        if self.state and seconds < _LONGEST_GAP:
            step = position - self.state.position
            turn = (self.state.attitude.inverse() * attitude).log()
            surprise = step - self.state.velocity * seconds
            reach = VELOCITY.jump + seconds * (0.5 + 5.0 * seconds)  # as far as it can have gone
            swing = RATE.jump + seconds * (self.state.rate.norm() + 3.0)
            jumped = surprise.norm() >= reach or (turn - self.state.rate * seconds).norm() >= swing
            if not (jumped or announced):
                comparing = self.comparing and seconds < 2.5 * self.interval
                self.velocity.update(step, seconds, velocity, comparing)
                self.rate.update(turn, seconds, rate, comparing)
                self.interval += 0.05 * (min(seconds, 3.0 * self.interval) - self.interval)
                return self._accept(position, attitude, time)
            if not announced:
                agreeing = (other for other in self._outliers if math.dist(other, surprise) < reach)
                self._outliers = [*agreeing, surprise]
                if len(self._outliers) < CONVINCING:
                    return False
            if airborne and not announced:
                expected, moved = self.state.coasted(seconds).attitude, surprise.norm() >= reach
                if not (reset := self._after_reset(attitude, expected, moved)):
                    return False
                attitude = reset
            if jumped:
                self.jump = surprise + (self.jump or ZERO)
        self._resets = resets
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
        if min(tilts) > RATE.jump:
            return None
        if moved:
            self.velocity.value = in_world.matrix().project(Vec3(*self.velocity.value))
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
        self.state = State(position, attitude, Vec3(*self.velocity.value), Vec3(*self.rate.value))
        self.measured_at, self._outliers = time, []
        return True

    def state_at(self, time: float) -> State:
        """The latest state, carried on for a moment."""
        assert self.state
        return self.state.coasted(min(time - self.measured_at, STALE))
