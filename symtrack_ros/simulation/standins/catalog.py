"""The multirotors' stand-ins, by the name of their autopilot."""

from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.simulation.standins.ardupilot import ArduPilotStandIn
from symtrack_ros.simulation.standins.copter import Copter
from symtrack_ros.simulation.standins.crazyflie import CrazyflieStandIn
from symtrack_ros.simulation.standins.px4 import Px4StandIn
from symtrack_ros.vehicles import Multirotor

MAVLINK_STANDINS = {"px4": Px4StandIn, "ardupilot": ArduPilotStandIn}
MULTIROTOR_AUTOPILOTS = *MAVLINK_STANDINS, "crazyflie"


def make_standin(
    autopilot: str, airframe: Airframe, described: Multirotor, backend: str, full_thrust: float
) -> Copter:
    """Return a stand-in that is tuned for the `described` vehicle. The rest is for a Crazyflie."""
    if autopilot in MAVLINK_STANDINS:
        return MAVLINK_STANDINS[autopilot](airframe, described)
    return CrazyflieStandIn(airframe, described, backend, full_thrust)
