"""The vehicle under a stand-in: PyBullet from rest on the ground, its sensors, and its fate."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from symtrack_ros.geometry import IDENTITY, ZERO, Quaternion, Vec3
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure
from symtrack_ros.vehicles.state import State

STEP = 0.0025  # s, of the physics and of every stand-in's rate loop
HARD, TIPPED = 1.5, math.radians(60.0)  # m/s and rad, at which meeting the ground is a crash
_REAL_LATENCY = 0.005  # s of the vehicle's delay that the nodes and the wire take by themselves
_ALOFT = 0.1  # m above the ground; a fall from there ends at 1.4 m/s
_CLEAR = 0.3  # m above the ground, from which the ground can be moved without touching it


class Ground(NamedTuple):
    level: float  # m, the z at which the vehicle's centre of mass would stand on it
    slope: Quaternion = IDENTITY


class Airframe:
    def __init__(
        self,
        vehicle: Vehicle,
        start: State,
        wind: Vec3 = ZERO,
        noise: float = 1.0,
        seed: int = 0,
        window: bool = False,
    ) -> None:
        """Under gravity, it stands on the ground at `start`, whose tilt is the ground's."""
        self.vehicle, self.time = vehicle, 0.0
        self.landing_site: Ground | None = None  # what it finds below itself after taking off
        self._stand, self._normal = start.position, start.attitude.matrix().z
        quick = vehicle.model_copy(update={"delay": 0.0, "control_rate": 1.0 / STEP})
        self._world = BulletVehicle(
            quick, vehicle.action, start, start.position.z, wind, window, STEP
        )
        self.idle = [0.0] * len(vehicle.inputs())
        self._clearance = self._world.set_down(self.idle) if vehicle.gravity else 0.0
        self.state = self._world.state()
        # A trace of noise stays, as an exact repeat is what a frozen sensor sends.
        self.noise = max(noise, 1e-2) * np.array(TYPICAL_NOISE)
        self._random = np.random.default_rng(seed)
        self._in_transit: deque[tuple[float, Any]] = deque()
        self.flew = self.aloft = False
        self.crashed_at = math.inf
        self.touchdown_speed = self.most_tilt = 0.0

    @property
    def height(self) -> float:
        """In m above where it would stand on the ground."""
        return float((self.state.position - self._stand).dot(self._normal))

    @property
    def crashed(self) -> bool:
        return self.crashed_at < math.inf

    def set_wind(self, wind: Vec3) -> None:
        self._world.wind = wind

    def post(self, setpoint: Any) -> None:
        self._in_transit.append((self.time + self.vehicle.delay - _REAL_LATENCY, setpoint))

    def delivered(self) -> list[Any]:
        arrived = []
        while self._in_transit and self._in_transit[0][0] <= self.time + 1e-9:
            arrived.append(self._in_transit.popleft()[1])
        return arrived

    def step(self, action: Sequence[float]) -> None:
        before = self.state
        self.state = self._world.step(action)
        self.time += STEP
        if not self.vehicle.gravity:
            return
        tilt = math.acos(min(max(self.state.attitude.matrix().z.z, -1.0), 1.0))
        self.most_tilt = max(self.most_tilt, tilt)
        if self._world.touches_ground():
            if self.aloft:
                self.touchdown_speed = max(self.touchdown_speed, before.velocity.norm())
            self.aloft = False
            if tilt > TIPPED or self.touchdown_speed > HARD:
                self.crashed_at = min(self.crashed_at, self.time)
        elif self.height > _ALOFT:
            self.flew = self.aloft = True
            site = self.landing_site
            if site and min(self.height, self.state.position.z - site.level) > _CLEAR:
                self._put_below(site)

    def _put_below(self, ground: Ground) -> None:
        self._stand = self.state.position._replace(z=ground.level)
        self._normal = ground.slope.matrix().z
        self._world.move_floor(self._stand - self._normal * self._clearance, ground.slope)

    @property
    def landed(self) -> bool:
        return not self.aloft and self.height < 0.02

    def measured(self) -> State:
        errors = self._random.standard_normal((4, 3)) * self.noise
        return measure(self.state, Noise._make(map(Vec3._make, errors.tolist())))

    def close(self) -> None:
        self._world.close()
