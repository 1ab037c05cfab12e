"""Faults of the autopilot, and of the link to it."""

from symtrack_ros.safety.monitors.base import Monitor
from symtrack_ros.safety.phases import Phase
from symtrack_ros.safety.situation import Situation


class AutopilotDisarmed(Monitor):
    fault = "the autopilot disarmed"

    def check(self, seen: Situation) -> bool:
        return not self.link.armed


class ModeChanged(Monitor):
    fault = "the pilot, or the autopilot's failsafe, changed the mode"

    def check(self, seen: Situation) -> bool:
        ours = self.link.listening or (seen.phase is Phase.DISARMING and self.link.parked())
        return self.link.armed and not ours


class LinkLost(Monitor):
    fault = "the link was lost"

    def check(self, seen: Situation) -> bool:
        return not self.link.connected


class EstimatorUnhealthy(Monitor):
    """The autopilot's estimate is being flown on, and has become dead reckoning."""

    fault = "the autopilot's estimator failed"
    PATIENCE = 0.3  # s, for one late report; dead reckoning drifts by centimetres in that time
    _unhealthy_for = 0.0

    def check(self, seen: Situation) -> bool:
        return self.link.supplies_odometry and self.has_failed(seen)

    def has_failed(self, seen: Situation) -> bool:
        unhealthy = self.link.estimator_fault(seen.time)
        self._unhealthy_for = self._unhealthy_for + self.vehicle.period if unhealthy else 0.0
        return self._unhealthy_for > self.PATIENCE

    def message(self, seen: Situation) -> str:
        return f"{self.fault}: {self.link.estimator_fault(seen.time)}"


class FailsafeDegraded(EstimatorUnhealthy):
    """A topic is being flown on, and the autopilot has lost the position that it had.

    Its failsafe could no longer stop the vehicle. The topic may also be that same estimate.
    """

    fault = "the autopilot lost its own position"
    _had_position = False

    def check(self, seen: Situation) -> bool:
        if self.link.supplies_odometry:
            return False
        self._had_position |= not self.link.estimator_fault(seen.time)
        if lost := self._had_position and self.has_failed(seen):
            self._had_position = False
        return lost


class ArmingCalledOff(Monitor):
    fault = "the pilot changed the mode while it was arming"
    SETTLING = 0.5  # s, before which the mode may be one that an earlier flight left
    _had_our_mode = False

    def check(self, seen: Situation) -> bool:
        self._had_our_mode |= self.link.listening and seen.elapsed > self.SETTLING
        return self._had_our_mode and not self.link.listening


class ArmingRefused(Monitor):
    fault = "the autopilot did not arm"
    PATIENCE = 4.0  # s: ten requests, or three of the slowest heartbeats

    def check(self, seen: Situation) -> bool:
        return seen.elapsed > self.PATIENCE and not self.link.armed

    def message(self, seen: Situation) -> str:
        return f"{self.fault}. {self.link.last_words}".strip()


class DisarmingRefused(Monitor):
    fault = "the autopilot did not disarm"
    PATIENCE = 6.0  # s; the autopilots' own land detectors take 1 to 4 s

    def check(self, seen: Situation) -> bool:
        return seen.elapsed > self.PATIENCE and self.link.armed
