"""What the multirotor stand-ins share: a rate loop, a mixer, and ways to fly by themselves."""

import abc
import math
from collections.abc import Sequence

import numpy as np

from symtrack_ros.geometry import UP, ZERO, Vec3
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.rotors import Model

SINKING = 0.5  # m/s, in a landing of its own
_CUT_THRUST, _CUT_TIME = 0.25, 0.1  # of the weight; s. No controller asks for under 0.3 of it


class Pid:
    """Its derivative is of the measurement, as in all three firmwares."""

    def __init__(self) -> None:
        self.integral = self._last = 0.0

    def __call__(
        self, wanted: float, measured: float, gains: Sequence[float], most: float
    ) -> float:
        """`gains` are P, I and D, and `most` bounds the integral's term."""
        error, slope, self._last = wanted - measured, (measured - self._last) / STEP, measured
        self.integral = min(max(self.integral + gains[1] * error * STEP, -most), most)
        return gains[0] * error + self.integral - gains[2] * slope


class Copter(abc.ABC):
    """`parameters` start as a lab that has passed the preflight checks would have them."""

    def __init__(self, airframe: Airframe, described: Multirotor) -> None:
        """The `described` vehicle is the one that it was tuned for."""
        self.airframe, self.armed, self.mode, self.described = airframe, False, "", described
        self.parameters: dict[str, float] = {}
        self.pids = [Pid() for _ in range(3)]
        self.setpoint, self.setpoint_at = (0.0, 0.0, 0.0, 0.0), -math.inf
        self.invalid_setpoints = 0
        self.failsafe = False  # whether it has ever had to fly by itself
        self.cut_in_the_air, self._powered_at = False, 0.0
        self.hover_share = described.weight / (described.max_thrust * len(described.rotors))
        self._climb = Pid()
        # In FRD: the left rolls right, the front pitches up, and anticlockwise yaws right.
        self.effects = np.array(
            [
                [
                    rotor.position[1],
                    rotor.position[0],
                    described.torque_per_thrust * (1 if rotor.spin == "ccw" else -1),
                    1.0,
                ]
                for rotor in described.rotors
            ]
        ).T

    @property
    def is_piloted(self) -> bool:
        return False

    @abc.abstractmethod
    def thrusts(self) -> Sequence[float]:
        """One step of the firmware: what each rotor is asked for, in N."""

    def step(self) -> None:
        airframe, thrusts = self.airframe, self.thrusts()
        airframe.step(thrusts)
        if not airframe.aloft or sum(thrusts) > _CUT_THRUST * self.described.weight:
            self._powered_at = airframe.time
        self.cut_in_the_air |= airframe.time > self._powered_at + _CUT_TIME

    def tuned(self, mix: np.ndarray, newtons: float) -> list[float]:
        """P gains, per rad/s, that give the vehicle file's rate loop through this mixer."""
        response = self.effects[:3] @ mix[:, :3]
        torques = abs(response.diagonal()) * newtons
        return list(
            np.array(Model.of(self.described).rate_gain) * np.diag(self.described.inertia) / torques
        )

    def gyro(self) -> tuple[float, float, float]:
        """FRD."""
        x, y, z = self.airframe.state.rate
        return x, -y, -z

    def steadying(self, climb: float, braking: bool) -> tuple[float, float, float, float]:
        """FRD rates and a share of full thrust that level it, or stop it, at that rate of climb."""
        _, attitude, velocity, rate = self.airframe.state
        lean = Vec3(velocity.x, velocity.y, 0.0).bounded(2.0) * -0.15 if braking else ZERO
        x, y, _ = attitude.matrix().project((UP + lean).unit())
        lift = self._climb(climb, velocity.z, (0.5, 0.5, 0.0), 0.4)
        share = (
            self.hover_share * (1.0 + min(max(lift, -0.6), 0.5)) / max(attitude.matrix().z.z, 0.5)
        )
        return -4.0 * y - 0.3 * rate.x, -4.0 * x + 0.3 * rate.y, 0.0, min(share, 1.0)
