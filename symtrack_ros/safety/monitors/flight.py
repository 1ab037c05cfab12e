"""Faults that show in how the vehicle flies, or in the reference that it is given."""

import math

from symtrack_ros.geometry import ZERO
from symtrack_ros.safety.guidance import CLEARANCE, LEAST_HORIZON
from symtrack_ros.safety.monitors.base import Monitor
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.situation import Situation


class FailedTakeoff(Monitor):
    """It is still at its pad, and has either fallen far behind its climb or is tipping over."""

    fault = "it did not lift off level: check the rotors, their order and the thrust"
    BEHIND = 0.4  # m, by when the controller is asking for all the thrust that it may
    TILT = 0.8  # rad; a vehicle that is stopped here falls back onto its feet
    _lifted_off = False

    def check(self, seen: Situation) -> bool:
        self._lifted_off |= seen.climbed > CLEARANCE and not seen.blind
        if self._lifted_off or seen.blind:
            return False
        lag = seen.goal.position.z - seen.state.position.z if seen.goal else 0.0
        behind = lag > min(self.BEHIND, 0.7 * self.safeguards.takeoff_height)
        return behind or seen.state.attitude.matrix().z.z < math.cos(self.TILT)


class Oscillation(Monitor):
    """A loop that has gone unstable shows in the rates long before it does in the position."""

    fault = "it was oscillating"
    RATE = 1.8  # rad/s RMS off the reference in roll and pitch; a sound flight stays under 1.4
    MEMORY = 0.5  # s, a few periods, so that one jolt does not count
    LIFT_OFF = 0.8  # s of the climb, in which it rights itself from a slope or an imbalance
    SMOOTHING = 0.025  # s, which takes out the noise of derived rates and leaves a rocking of 3 Hz
    _error, _mean_square = ZERO, 0.0

    def check(self, seen: Situation) -> bool:
        if not (self.vehicle.gravity and seen.goal) or seen.low_gains:
            return False
        if seen.phase is Phase.CLIMBING and seen.elapsed < self.LIFT_OFF:
            return False
        self._error = self.smoothed(self._error, seen.state.rate - seen.goal.rate, self.SMOOTHING)
        square = math.hypot(*self._error[:2]) ** 2
        self._mean_square = self.smoothed(self._mean_square, square, self.MEMORY)
        return self._mean_square > self.RATE**2


class TrackingError(Monitor):
    fault = "it was over max_error off its reference"

    def check(self, seen: Situation) -> bool:
        return seen.error > self.safeguards.max_error and seen.jump is None


class Runaway(TrackingError):
    """Braking after an earlier fault has not worked either, and the autopilot may do better."""

    fault = "it could not be brought to rest"

    def check(self, seen: Situation) -> bool:
        return self.link.can_land and seen.faulted and super().check(seen)


class PlannerStopped(Monitor):
    fault = "the planner stopped"

    def check(self, seen: Situation) -> bool:
        return not (seen.goal and self.guidance.schedule.at(seen.time + LEAST_HORIZON))


class ReferenceOutOfBounds(Monitor):
    fault = "the reference leaves the geofence, or nears the ground"

    def check(self, seen: Situation) -> bool:
        return self.guidance.refused


class GeofenceAhead(Monitor):
    fault = "it was about to leave the geofence"

    def check(self, seen: Situation) -> bool:
        return not self.safeguards.inside(self.guidance.reach(seen.time, seen.state))


class PolicyStray(Monitor):
    fault = "the policy let the vehicle stray"
    SHARE = 0.3  # of `max_error`, which leaves the geometric controller room to recover
    MISALIGNMENT = 0.6  # rad; tracking in gusts takes under half of it

    def check(self, seen: Situation) -> bool:
        return seen.error > self.SHARE * self.safeguards.max_error or bool(
            seen.goal and self.guidance.misalignment(seen.state, seen.goal) > self.MISALIGNMENT
        )


class ReferenceMissing(Monitor):
    fault = "no reference came that begins where the vehicle is"

    def check(self, seen: Situation) -> bool:
        return seen.time > self.guidance.join_by
