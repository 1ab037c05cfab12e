"""Which fault is looked for in which phase, what is done about it, and which comes first."""

import enum
from collections.abc import Set
from typing import NamedTuple

from symtrack_ros.safety.monitors import autopilot, flight, odometry
from symtrack_ros.safety.monitors.base import Monitor, Watched
from symtrack_ros.safety.phases import COMMANDING, FLYING, LANDING, Phase
from symtrack_ros.safety.situation import Situation


class Response(enum.Enum):
    """From the gravest to the mildest."""

    STAND_DOWN = "It is disarmed"
    RELEASE = "Sends nothing more"
    SPIN_DOWN = "Spins down and disarms"
    HAND_OVER = "Hands over"
    CALM = "Hands over, or lands on low gains"
    RECOVER = "Brakes from where it is, holds, and lands"
    BRAKE = "Brakes along its path, holds, and lands"
    DROP_POLICY = "Flies on with the geometric controller"
    CARRY_ON = "Carries on"


class Rule(NamedTuple):
    monitor: type[Monitor]
    phases: Set[Phase]
    response: Response


_MISSION = {Phase.TRACKING}

# Of the faults that are found at one step, the first here is answered.
RULES = (
    Rule(autopilot.AutopilotDisarmed, COMMANDING | {Phase.SINKING}, Response.STAND_DOWN),
    Rule(autopilot.ModeChanged, COMMANDING | {Phase.DISARMING}, Response.RELEASE),
    Rule(autopilot.ArmingCalledOff, {Phase.ARMING}, Response.SPIN_DOWN),
    Rule(autopilot.ArmingRefused, {Phase.ARMING}, Response.SPIN_DOWN),
    Rule(odometry.OdometryDropout, {Phase.SPINNING_UP}, Response.SPIN_DOWN),
    Rule(flight.FailedTakeoff, {Phase.CLIMBING}, Response.SPIN_DOWN),
    Rule(autopilot.DisarmingRefused, {Phase.DISARMING}, Response.HAND_OVER),
    Rule(autopilot.LinkLost, COMMANDING, Response.HAND_OVER),
    Rule(odometry.OdometryLost, COMMANDING, Response.HAND_OVER),
    Rule(autopilot.EstimatorUnhealthy, COMMANDING, Response.HAND_OVER),
    Rule(odometry.AttitudeMismatch, FLYING, Response.HAND_OVER),
    Rule(odometry.OdometryUnresponsive, FLYING, Response.HAND_OVER),
    Rule(flight.Oscillation, FLYING - {Phase.TOUCHING_DOWN}, Response.CALM),
    Rule(odometry.OdometryJump, FLYING, Response.RECOVER),
    Rule(odometry.OdometryDropout, FLYING - LANDING, Response.RECOVER),
    Rule(flight.Runaway, FLYING, Response.HAND_OVER),
    Rule(flight.TrackingError, FLYING, Response.RECOVER),
    Rule(odometry.TwistContradiction, FLYING - LANDING, Response.BRAKE),
    Rule(autopilot.FailsafeDegraded, FLYING - LANDING, Response.BRAKE),
    Rule(flight.PlannerStopped, _MISSION, Response.BRAKE),
    Rule(flight.ReferenceOutOfBounds, {Phase.HOLDING, Phase.TRACKING}, Response.BRAKE),
    Rule(flight.GeofenceAhead, _MISSION, Response.BRAKE),
    Rule(flight.PolicyStray, _MISSION, Response.DROP_POLICY),
    Rule(odometry.OdometryDropout, LANDING, Response.CARRY_ON),
    Rule(odometry.TwistContradiction, LANDING, Response.CARRY_ON),
    Rule(flight.ReferenceMissing, {Phase.HOLDING}, Response.CARRY_ON),
)


class Monitors:
    """One flight's monitors, one of each kind."""

    def __init__(self, watched: Watched) -> None:
        monitors = {rule.monitor: rule.monitor(watched) for rule in RULES}
        self._by_phase = {
            phase: [
                (monitors[rule.monitor], rule.response) for rule in RULES if phase in rule.phases
            ]
            for phase in Phase
        }

    def check(self, seen: Situation) -> tuple[Monitor, Response] | None:
        """Step every monitor of this phase, and return the first that has found its fault."""
        found = [each for each in self._by_phase[seen.phase] if each[0].check(seen)]
        return found[0] if found else None
