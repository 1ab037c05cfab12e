"""A stand-in for a Crazyflie behind either of Crazyswarm2's servers."""

import math
from collections.abc import Sequence

import numpy as np

from symtrack_ros.geometry import UP
from symtrack_ros.geometry.scalar import dot
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.simulation.standins.copter import Copter, Pid
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.rotors import Model

_LEVELS_AFTER, _LOCKS_AFTER = 0.5, 2.0  # s of silence


class CrazyflieStandIn(Copter):
    """The firmware works in degrees, with roll and yaw as in FLU and the pitch negated."""

    def __init__(
        self, airframe: Airframe, described: Multirotor, backend: str, full_thrust: float
    ) -> None:
        super().__init__(airframe, described)
        self.backend = backend
        self._newtons = full_thrust / 65535  # per count, at any battery level
        self.locked, self._thrust_locked = False, True
        self._heading, self._target, self._heading_pid = 0.0, 0.0, Pid()  # °
        self._thrust_at = -math.inf
        self._least = 0.2 * described.weight / len(described.rotors) / self._newtons  # or it stops
        # Its pitch is FRD's, and its yaw FLU's.
        mix = np.sign(self.effects.T) * [0.5, 0.5, -1.0, 1.0]
        self._mix = mix.tolist()
        self.parameters = {"stabilizer.controller": 1}
        self.parameters |= {f"flightmode.stabMode{axis}": 0 for axis in ("Roll", "Pitch", "Yaw")}
        gains = self.tuned(mix, self._newtons)
        for axis, gain in zip(("roll", "pitch"), np.radians(gains).tolist(), strict=False):
            self.parameters |= {
                f"pid_rate.{axis}_{t}": k * gain for t, k in (("kp", 1), ("ki", 2), ("kd", 0.01))
            }
        # Near the stock 120 and 6 for a Crazyflie, and in proportion for another vehicle.
        self._yaw_gain = 12.0 * math.radians(gains[2])
        self.parameters["pid_attitude.yaw_kp"] = 1.25 * Model.of(described).rate_gain.z

    def cmd_vel_legacy(self, x: float, y: float, z: float, turn: float) -> None:
        self.invalid_setpoints += not (math.hypot(x, y, turn) <= 459 and 0 <= z <= 60000)
        pitch = -x  # in either server
        pitch = -pitch if self.backend == "cflib" else pitch  # and again in cflib's commander
        self.airframe.post((y, pitch, -turn, int(z)))  # the firmware negates the yaw

    def emergency(self) -> None:
        self.locked = True

    def _rate_loop(self, axis: int, wanted: float, measured: float) -> float:
        gains = [self.parameters[f"pid_rate.{('roll', 'pitch')[axis]}_k{term}"] for term in "pid"]
        return self.pids[axis](wanted, measured, gains, 33.3 * gains[1])

    def thrusts(self) -> Sequence[float]:
        now = self.airframe.time
        for setpoint in self.airframe.delivered():
            self.setpoint, self.setpoint_at = setpoint, now
            self._thrust_locked &= self.setpoint[3] != 0
        roll, pitch, yaw, thrust = self.setpoint
        silence, flying = now - self.setpoint_at, now < self._thrust_at + 2.0
        self.locked |= flying and silence > _LOCKS_AFTER
        self.armed = flying and not self.locked
        if self.locked or self._thrust_locked or thrust < 1000:
            self._target = self._heading
            for pid in *self.pids, self._heading_pid:
                pid.integral = 0.0
            return self.airframe.idle
        self._thrust_at, self.failsafe = now, self.failsafe or silence > _LEVELS_AFTER
        rolling, pitching, _ = map(math.degrees, self.gyro())
        turning = math.degrees(self.airframe.state.rate.z)
        in_angles = (
            self.parameters["flightmode.stabModeRoll"]
            or self.parameters["stabilizer.controller"] != 1
        )
        if silence > _LEVELS_AFTER or in_angles:
            up = self.airframe.state.attitude.matrix().project(UP)
            asked = (0.0, 0.0) if silence > _LEVELS_AFTER else (roll, pitch)
            roll, pitch = (
                6.0 * (a - math.degrees(math.asin(min(max(b, -1), 1))))
                for a, b in zip(asked, (up.y, up.x), strict=True)
            )
            yaw *= silence <= _LEVELS_AFTER
        self._heading, self._target = self._heading + turning * STEP, self._target + yaw * STEP
        heading_gains = self.parameters["pid_attitude.yaw_kp"], 1.0, 0.35
        yaw = self._heading_pid(self._target, self._heading, heading_gains, 360.0)
        controls = [self._rate_loop(0, roll, rolling), self._rate_loop(1, pitch, pitching)]
        controls += [self._yaw_gain * (yaw - turning), min(thrust, 60000)]
        counts = [dot(row, controls) for row in self._mix]
        excess = max(max(counts) - 65535, 0.0)  # it gives up thrust, and keeps the torques
        return [self._newtons * (each - excess) * (each - excess > self._least) for each in counts]
