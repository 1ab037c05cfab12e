"""Vehicle files, states and dynamics."""

from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.free_flyer import FreeFlyer, Particle
from symtrack_ros.vehicles.multirotor import Multirotor

__all__ = ["FreeFlyer", "Multirotor", "Particle", "Vehicle"]
