"""The vehicle under a stand-in: PyBullet from rest on the ground, its sensors, and its fate."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from symtrack_ros.geometry import UP, ZERO, Vec3
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure
from symtrack_ros.vehicles.state import State

STEP = 0.0025  # s, of the physics and of every stand-in's rate loop
HARD, TIPPED = 1.5, math.radians(60.0)  # m/s and rad, at which meeting the ground is a crash
_REAL_LATENCY = 0.005  # s of the vehicle's delay that the nodes and the wire take by themselves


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
        """Under gravity, the ground is where `start` is."""
        self.vehicle, self.time, self._start = vehicle, 0.0, start.position
        quick = vehicle.model_copy(update={"delay": 0.0, "control_rate": 1.0 / STEP})
        self._world = BulletVehicle(
            quick, vehicle.action, start, start.position.z, wind, window, STEP
        )
        self.idle = [0.0] * len(vehicle.inputs())
        if vehicle.gravity:
            self._world.set_down(self.idle)
        self.state = self._world.state()
        # A trace of noise stays, as an exact repeat is what a frozen sensor sends.
        self._noise = max(noise, 1e-2) * np.array(TYPICAL_NOISE)
        self._random = np.random.default_rng(seed)
        self._in_transit: deque[tuple[float, Any]] = deque()
        self.flew = self.crashed = self._aloft = False
        self.touchdown_speed = self.most_tilt = 0.0

    @property
    def height(self) -> float:
        return float(self.state.position.z - self._start.z)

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
        tilt = math.acos(min(max((self.state.attitude.matrix() @ UP).z, -1.0), 1.0))
        self.most_tilt = max(self.most_tilt, tilt)
        if self.height > 0.1:
            self.flew = self._aloft = True
        elif self._world.touches_ground():
            if self._aloft:
                self.touchdown_speed = max(self.touchdown_speed, before.velocity.norm())
            self._aloft = False
            self.crashed |= tilt > TIPPED or self.touchdown_speed > HARD

    @property
    def landed(self) -> bool:
        return not self._aloft and self.height < 0.02

    def measured(self) -> State:
        errors = self._random.standard_normal((4, 3)) * self._noise
        return measure(self.state, Noise._make(map(Vec3._make, errors.tolist())))

    def close(self) -> None:
        self._world.close()
