"""What every monitor has."""

import abc
from typing import NamedTuple, TypeVar

from symtrack_ros.autopilots.link import Link
from symtrack_ros.geometry import Vec3
from symtrack_ros.safety.guidance import Guidance
from symtrack_ros.safety.odometry import OdometryFilter
from symtrack_ros.safety.settings import Safeguards
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles import Vehicle

Smoothed = TypeVar("Smoothed", float, Vec3)


class Watched(NamedTuple):
    """The parts of the supervisor that a monitor may read. It changes none of them."""

    vehicle: Vehicle
    safeguards: Safeguards
    link: Link
    odometer: OdometryFilter
    guidance: Guidance


class Monitor(abc.ABC):
    """It looks for one fault. Each flight has new monitors."""

    fault: str  # as the status topic names it

    def __init__(self, watched: Watched) -> None:
        self.vehicle, self.safeguards, self.link, self.odometer, self.guidance = watched

    @abc.abstractmethod
    def check(self, seen: Situation) -> bool:
        """Return whether the fault calls for its response at this step."""

    def message(self, seen: Situation) -> str:
        return self.fault

    def smoothed(self, old: Smoothed, new: Smoothed, memory: float) -> Smoothed:
        """Take one step of a low-pass filter whose time constant is `memory` seconds."""
        return old + (new - old) * min(self.vehicle.period / memory, 1.0)
