"""Faults of the odometry. `OdometryFilter` has already set unusable samples aside."""

import math

from symtrack_ros.geometry import UP, ZERO, Vec3
from symtrack_ros.safety.guidance import CLEARANCE
from symtrack_ros.safety.monitors.base import Monitor
from symtrack_ros.safety.phases import LANDING, Phase
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles.state import State


class OdometryLost(Monitor):
    fault = "the odometry was lost"
    LONGEST = 0.45  # s: `BLIND`, and the 0.3 s that levelling takes; the prediction is then poor

    def check(self, seen: Situation) -> bool:
        return seen.age >= self.LONGEST


class OdometryDropout(Monitor):
    """It fires when the vehicle goes blind, and again when it sees, as it will have drifted."""

    fault = "the odometry dropped out"
    _was_blind = False

    def check(self, seen: Situation) -> bool:
        was_blind, self._was_blind = self._was_blind, seen.blind
        return seen.blind != was_blind


class OdometryJump(Monitor):
    fault = "the odometry jumped"

    def check(self, seen: Situation) -> bool:
        return seen.jump is not None


class TwistContradiction(Monitor):
    """It fires once. From then on the twist is derived from the poses."""

    fault = "the odometry's twist contradicts its poses"
    _fired = False

    def check(self, seen: Situation) -> bool:
        fired, self._fired = self._fired, self.odometer.twist_is_wrong
        return self._fired and not fired


class AttitudeMismatch(Monitor):
    """A topic's odometry tilts or turns otherwise than the autopilot's inertial sensors say."""

    fault = "the odometry disagrees with the autopilot's attitude"
    TILT = math.radians(20.0)  # preflight allows 6°, and an unaided filter errs by 10° in a turn
    RATE = 1.2  # rad/s; a latency of 30 ms gives 0.75 at the planner's 25 rad/s²
    SKEW = 0.03  # s, by which the two may be apart in time
    MEMORY = 0.06  # s, which averages out noise and vibration
    OLDEST = 0.1  # s, of either
    _tilt, _rate = 0.0, ZERO

    def check(self, seen: Situation) -> bool:
        own, state = self.link.own, seen.state
        age = max(seen.age, seen.time - self.link.own_at)
        if self.link.supplies_odometry or not (own and own.rate) or age > self.OLDEST:
            return False
        ups = (each.attitude.matrix().project(UP) for each in (own, state))
        tilt = math.dist(*ups) - self.SKEW * math.hypot(*state.rate[:2])
        rate = own.rate - state.rate
        if not math.isfinite(tilt + rate.norm()):
            return False
        self._tilt = self.smoothed(self._tilt, tilt, self.MEMORY)
        self._rate = self.smoothed(self._rate, rate, self.MEMORY)
        jolted = seen.phase in LANDING  # a gyro and the poses see a touchdown very differently
        return self._tilt > self.TILT or (self._rate.norm() > self.RATE and not jolted)


class OdometryUnresponsive(Monitor):
    """The odometry stands still under commands that must have moved the vehicle.

    Motion capture does that when it has latched onto another body. This needs no second sensor.
    A vehicle on the ground stands still too, so a landing is exempt, unless the odometry has not
    been seen to move since it jumped.
    """

    fault = "the odometry does not follow the vehicle"
    MOVED, TURNED = 0.04, 0.07  # m and rad, which no noise that passes preflight reaches
    SPED = 0.2  # m/s of change in the climb, as at the top of a leap, where it hardly moves
    TURN = 0.25  # rad that the commands should have given: over three times `TURNED`
    SPEED = 0.5  # m/s, likewise, which would have covered `MOVED` within 0.1 s
    LAG = 0.08  # s, of a slow rate loop and again of slow rotors
    MEMORY = 0.5  # s, so that a lasting trim does not add up
    _anchor: State | None = None  # where it was last seen to move
    _jumped_to: Vec3 | None = None  # where it jumped to, until it has been seen to leave
    _moved_at = 0.0
    _climb = _anchors_climb = 0.0  # m/s, smoothed
    # Each holds the rates of roll and pitch and the vertical acceleration, or their integrals.
    _arriving = _lagged = _trim = _expected = ZERO

    def check(self, seen: Situation) -> bool:
        measured = self.odometer.state
        if not (self.vehicle.gravity and measured) or seen.blind:
            return False
        asked = Vec3(seen.command[1], seen.command[2], self.vehicle.gravity * (seen.lift - 1.0))
        self._arriving = self.smoothed(self._arriving, asked, self.LAG)
        self._lagged = self.smoothed(self._lagged, self._arriving, self.LAG)
        self._trim = self.smoothed(self._trim, self._lagged, self.MEMORY)
        self._expected += (self._lagged - self._trim) * self.vehicle.period
        self._climb = self.smoothed(self._climb, measured.velocity.z, self.LAG)
        if seen.jump is not None:
            self._jumped_to = measured.position
        elif self._jumped_to and math.dist(measured.position, self._jumped_to) > self.MOVED:
            self._jumped_to = None
        if seen.jump is not None or self._has_moved(measured):
            self._anchor, self._expected = measured, ZERO
            self._moved_at, self._anchors_climb = seen.time, self._climb
        in_a_gap = seen.age > 2.5 * self.odometer.interval
        if in_a_gap or seen.time < self._moved_at + 2.0 * self.LAG:
            return False
        at_the_ground = seen.phase in LANDING or (
            seen.phase is Phase.CLIMBING and seen.climbed < CLEARANCE
        )
        if at_the_ground and not self._jumped_to:
            return False
        return math.hypot(*self._expected[:2]) > self.TURN or abs(self._expected.z) > self.SPEED

    def _has_moved(self, state: State) -> bool:
        return (
            self._anchor is None
            or abs(self._climb - self._anchors_climb) > self.SPED
            or math.dist(state.position, self._anchor.position) > self.MOVED
            or (self._anchor.attitude.inverse() * state.attitude).chord().norm() > self.TURNED
        )
