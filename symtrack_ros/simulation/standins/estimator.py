"""What a stand-in believes of its own state: the truth with noise, unless its aiding is lost."""

import math

from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.vehicles.state import State


class Estimator:
    """It is aided by a GNSS receiver or by vision, as `source` says."""

    def __init__(self, airframe: Airframe) -> None:
        self.source = "vision"
        self.resets = 0
        self._airframe, self._lost_at, self._drift = airframe, math.inf, ZERO
        self._shift, self._turn = ZERO, IDENTITY

    @property
    def unaided_for(self) -> float:
        """The seconds for which it has been dead reckoning."""
        return max(self._airframe.time - self._lost_at, 0.0)

    def lose_aiding(self, drift: Vec3 = ZERO, since: float | None = None) -> None:
        """From now on, or `since` an earlier time, its error accelerates at `drift` (m/s²)."""
        self._lost_at, self._drift = self._airframe.time if since is None else since, drift

    def reset(self, shift: Vec3, turn: Quaternion = IDENTITY) -> None:
        """Move its position and turn its heading, and count that as a reset."""
        self._shift, self._turn = self._shift + shift, turn * self._turn
        self.resets += 1

    def state(self) -> State:
        position, attitude, velocity, rate = self._airframe.measured()
        error = self._drift * self.unaided_for
        position += self._shift + error * (0.5 * self.unaided_for)
        return State(position, self._turn * attitude, velocity + error, rate)
