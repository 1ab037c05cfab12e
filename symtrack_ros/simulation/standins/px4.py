"""A stand-in for PX4's multicopter."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from symtrack_ros.geometry.scalar import dot
from symtrack_ros.simulation.standins.airframe import STEP, Airframe
from symtrack_ros.simulation.standins.copter import SINKING
from symtrack_ros.simulation.standins.mavlink import (
    BOOTED,
    CURVE,
    MavlinkCopter,
    north_east_down,
    unsquared,
    wxyz,
)
from symtrack_ros.vehicles import Multirotor

_AXES = "ROLL", "PITCH", "YAW"
_INTEGERS = "COM_OBL_RC_ACT", "MAV_FWDEXTSP"
_FUSION_TIMEOUTS = {"vision": 0.4, "gnss": 7.0}  # s without data, for which it claims to be aided


class Px4StandIn(MavlinkCopter):
    kind, piloted = mavlink.MAV_AUTOPILOT_PX4, "position"
    coasts_for = 5.0

    def __init__(self, airframe: Airframe, described: Multirotor) -> None:
        super().__init__(airframe, described)
        self.modes = {"position": 3 << 16, "offboard": 6 << 16, "land": 4 << 16 | 6 << 24}
        self.intervals[mavlink.MAVLINK_MSG_ID_ODOMETRY] = 1 / 30
        self.body_velocity = False  # as older versions send it
        mix = np.linalg.pinv(self.effects)
        pairs = (np.abs(mix[:, :2]) > 1e-3).sum(axis=0) / 2
        mix[:, :2] /= (np.linalg.norm(mix[:, :2], axis=0) / np.sqrt(pairs)).max()
        mix[:, 2:] /= mix[:, 2].max(), mix[:, 3].mean()
        self._mix, self._yaw_torque = mix.tolist(), 0.0
        self.parameters = {
            "THR_MDL_FAC": CURVE,
            "COM_OF_LOSS_T": 0.2,
            "COM_OBL_RC_ACT": 4,
            "MAV_FWDEXTSP": 1,
        }
        for axis, gain in zip(_AXES, self.tuned(mix, described.max_thrust), strict=True):
            self.parameters |= {f"MC_{axis}RATE_P": float(gain), f"MC_{axis}RATE_K": 1.0}

    def send_parameter(self, name: str) -> None:
        value, kind = self.parameters[name], mavlink.MAV_PARAM_TYPE_REAL32
        if name in _INTEGERS:
            (value,) = struct.unpack("<f", int(value).to_bytes(4, "little"))
            kind = mavlink.MAV_PARAM_TYPE_INT32
        self.mav.param_value_send(name.encode(), value, kind, len(self.parameters), 0)

    def mode_asked(self, message: Any) -> str | None:
        number = round(message.param2) << 16 | round(message.param3) << 24
        mode = next((name for name, each in self.modes.items() if each == number), None)
        return None if mode == "offboard" and self.armed and self._signal_lost() else mode

    def _signal_lost(self) -> bool:
        return self.airframe.time > self.setpoint_at + self.parameters["COM_OF_LOSS_T"]

    def arming_refusal(self) -> str:
        return (
            "Arming denied: no offboard signal"
            if self.mode == "offboard" and self._signal_lost()
            else ""
        )

    def on_setpoint(self, message: Any) -> None:
        if self.parameters["MAV_FWDEXTSP"] and message.type_mask == 128:
            self.setpoint_at = self.airframe.time
            if self.mode == "offboard":
                rates = message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate
                self.setpoint = *rates, message.thrust

    def stream(self, number: int) -> None:
        if number == mavlink.MAVLINK_MSG_ID_ODOMETRY:
            self._send_odometry()
        elif number == mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS:
            self._send_estimator_status()

    def _send_estimator_status(self) -> None:
        flags = mavlink.ESTIMATOR_ATTITUDE | mavlink.ESTIMATOR_VELOCITY_VERT
        flags |= mavlink.ESTIMATOR_POS_VERT_ABS
        if self.has_position:
            flags |= mavlink.ESTIMATOR_VELOCITY_HORIZ | mavlink.ESTIMATOR_POS_HORIZ_REL
        if self.estimator.unaided_for < _FUSION_TIMEOUTS[self.estimator.source]:
            flags |= mavlink.ESTIMATOR_PRED_POS_HORIZ_REL
            if self.estimator.source == "gnss":
                flags |= mavlink.ESTIMATOR_PRED_POS_HORIZ_ABS
        self.mav.estimator_status_send(0, flags, *[0.1] * 8)

    def _send_odometry(self) -> None:
        """It goes on without aiding, as the firmware's does."""
        state = self.estimator.state()
        frame, velocity = mavlink.MAV_FRAME_LOCAL_NED, north_east_down(state.velocity)
        if self.body_velocity:
            forward, left, up = state.body_velocity()
            frame, velocity = mavlink.MAV_FRAME_BODY_FRD, (forward, -left, -up)
        self.mav.odometry_send(
            round(1e6 * (BOOTED + self.airframe.time)),
            mavlink.MAV_FRAME_LOCAL_NED,
            frame,
            *north_east_down(state.position),
            wxyz(state.attitude),
            *velocity,
            state.rate.x,
            -state.rate.y,
            -state.rate.z,
            *[[float("nan")] * 21] * 2,
            self.estimator.resets % 256,
        )

    def thrusts(self) -> Sequence[float]:
        if not self.armed:
            for pid in self.pids:
                pid.integral = 0.0
            return self.airframe.idle
        if self.mode == "offboard" and self._signal_lost():
            self.mode = "land" if self.parameters["COM_OBL_RC_ACT"] == 4 else "position"
            self.failsafe = True
        *rates, thrust = self.setpoint
        if self.mode != "offboard":
            *rates, thrust = self.steadying(-SINKING * (self.mode == "land"), self.has_position)
            thrust *= not self.airframe.landed
        self.landed_for = (self.landed_for + STEP) * (self.airframe.landed and thrust <= 0.09)
        if self.landed_for > (3.0 if self.airframe.flew else 11.0):
            self.armed = False
        torques = []
        for axis, pid, wanted, measured in zip(_AXES, self.pids, rates, self.gyro(), strict=True):
            p = self.parameters[f"MC_{axis}RATE_P"] * self.parameters[f"MC_{axis}RATE_K"]
            # I and D are in the stock proportions.
            gains = (p, 0.5 * p, 0.0) if axis == "YAW" else (p, p * 0.2 / 0.15, p * 0.003 / 0.15)
            torques.append(pid(wanted, measured, gains, 0.3 * (self.landed_for == 0)))
        self._yaw_torque += (torques[2] - self._yaw_torque) * STEP / (STEP + 0.08)  # 2 Hz
        controls, factor = (*torques[:2], self._yaw_torque, thrust), self.parameters["THR_MDL_FAC"]
        return [self.newtons(unsquared(dot(row, controls), factor)) for row in self._mix]
