"""Learns the command that holds a hover, which is all that is left when the odometry fails."""

from collections import deque

from symtrack_ros.geometry import ZERO, Vec3
from symtrack_ros.safety.phases import LANDING
from symtrack_ros.safety.situation import Situation
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.rotors import Model

MEMORY = 1.0  # s, of the thrust
TRIM_MEMORIES = 0.1, 0.7  # s, at lift-off, when little is known, and later
QUARANTINE = 0.3  # s before a step counts; a fault that spoils it is found within that time


class Hover:
    def __init__(self, vehicle: Vehicle) -> None:
        self.thrust = vehicle.weight  # N
        self.trim = ZERO  # rad/s that turn nothing, as they make up for an off-centre mass
        self._period, self._mass = vehicle.period, vehicle.mass
        gain = Model.of(vehicle).rate_gain if isinstance(vehicle, Multirotor) else Vec3(1, 1, 1)
        self._trim_per_spin = Vec3(-1.0 / gain.x, -1.0 / gain.y, 0.0)  # s
        self.rate_lag = vehicle.delay + 1.0 / gain.x  # s, from a command to the rate
        self._trim_memory = TRIM_MEMORIES[0]
        self._recent: deque[tuple[Situation, Vec3]] = deque()

    def command(self, lift: float, turn: Vec3 = ZERO) -> list[float]:
        """Return the command for that share of the hover thrust, and for that rate (rad/s)."""
        return [lift * self.thrust, *(self.trim + turn)]

    def learn(self, seen: Situation, spin: Vec3) -> None:
        """`spin` is the angular acceleration (rad/s²) that the estimator cannot explain."""
        self._recent.append((seen, spin))
        if len(self._recent) > max(QUARANTINE / self._period, 1.0):
            self._count_oldest()

    def distrust_recent(self) -> None:
        self._recent.clear()

    def trust_until(self, time: float) -> None:
        """A dropout casts no doubt on what was measured before it."""
        while len(self._recent) > 1 and self._recent[1][0].time <= time:
            self._count_oldest()
        self._recent.clear()

    def _count_oldest(self) -> None:
        (before, _), (after, spin) = self._recent.popleft(), self._recent[0]
        self._trim_memory = min(self._trim_memory + 0.5 * self._period, TRIM_MEMORIES[1])
        trim = spin.scale(self._trim_per_spin)
        if after.low_gains:  # the estimator is what could not cope, so ask the rate loop itself
            trim = (Vec3(*after.command[1:]) - after.state.rate)._replace(z=0.0)
        self.trim += (trim - self.trim) * min(self._period / self._trim_memory, 1.0)
        # The ground must not pass for a lighter vehicle. Low gains have no other integral term.
        if after.low_gains or after.phase not in LANDING:
            # What accelerated it is left out. Over the steps, the velocity's noise cancels.
            gained = after.state.velocity.z - before.state.velocity.z
            upwards = after.command[0] * after.state.attitude.matrix().z.z
            self.thrust += ((upwards - self.thrust) * self._period - self._mass * gained) / MEMORY
