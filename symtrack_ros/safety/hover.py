"""Learns the command that holds a hover, which is all that is left when the odometry fails."""

from collections import deque

from symtrack_ros.geometry import ZERO, Vec3
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles import Vehicle

MEMORY = 1.0  # s
QUARANTINE = 0.4  # s before a step counts; a fault that spoils it is found within that time


class Hover:
    def __init__(self, vehicle: Vehicle) -> None:
        self.thrust = vehicle.weight  # N
        self.trim = ZERO  # rad/s that turn nothing, as they make up for an off-centre mass
        self._period, self._gravity = vehicle.period, vehicle.gravity
        self._recent: deque[Situation] = deque()

    def command(self, lift: float) -> list[float]:
        """Return the command that keeps the attitude, with that share of the hover thrust."""
        return [lift * self.thrust, *self.trim]

    def learn(self, seen: Situation) -> None:
        self._recent.append(seen)
        if len(self._recent) * self._period < QUARANTINE or len(self._recent) < 2:
            return
        before, after = self._recent.popleft(), self._recent[0]
        # Summed over the steps, the velocity's noise cancels and the vehicle's acceleration stays.
        gained = (after.state.velocity.z - before.state.velocity.z) / self._gravity
        upwards = after.command[0] * after.state.attitude.matrix().z.z
        self.thrust += ((upwards - self.thrust) * self._period - gained * self.thrust) / MEMORY
        self.learn_trim(after)

    def learn_trim(self, seen: Situation) -> None:
        rate = seen.state.rate
        excess = Vec3(seen.command[1] - rate.x, seen.command[2] - rate.y, 0.0)
        self.trim += (excess - self.trim) * (self._period / MEMORY)

    def distrust_recent(self) -> None:
        self._recent.clear()
