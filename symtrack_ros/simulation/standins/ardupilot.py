"""A stand-in for ArduPilot Copter."""

import math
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

_AXES = ("RLL", "R"), ("PIT", "P"), ("YAW", "Y")
_ARMING_DELAY, _SPOOLING = 2.0, 0.5  # s, with the motors off; of each of two stages of spooling
_VISION_TIMEOUT = 0.3  # s without data, after which it calls that sensor unhealthy


class ArduPilotStandIn(MavlinkCopter):
    kind, piloted = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, "loiter"
    coasts_for = 7.0

    def __init__(self, airframe: Airframe, described: Multirotor) -> None:
        super().__init__(airframe, described)
        self.modes = {"guided": 4, "loiter": 5, "land": 9}
        mix = np.linalg.pinv(self.effects)
        mix /= np.abs(mix).max(axis=0) * [2, 2, 2, 1]
        self._mix, self._spooled, self._armed_for = mix.tolist(), 0.0, 0.0
        self._shaped, self._behind = [0.0] * 3, [0.0] * 3  # rad/s; rad
        least = min(0.15, unsquared(0.2 * self.hover_share, CURVE))
        self.parameters = {
            **{"GUID_OPTIONS": 8, "GUID_TIMEOUT": 0.2, "ATC_ANGLE_BOOST": 0, "ATC_RATE_FF_ENAB": 1},
            **{"MOT_THST_EXPO": CURVE, "MOT_SPIN_MIN": least, "MOT_SPIN_MAX": 0.95},
            **{"ATC_ACCEL_R_MAX": 0, "ATC_ACCEL_P_MAX": 0, "ATC_ACCEL_Y_MAX": 27000},
            **{"FS_GCS_ENABLE": 5, "FS_GCS_TIMEOUT": 1.0, "MAV_GCS_SYSID": 1, "FS_OPTIONS": 16},
            **{f"ATC_ANG_{axis}_P": 4.5 for axis, _ in _AXES},
            "EK3_SRC1_POSXY": 6,
        }
        span = self._motor(1.0) - self._motor(0.0)
        for (axis, _), gain in zip(_AXES, self.tuned(mix, span), strict=True):
            self.parameters[f"ATC_RAT_{axis}_P"] = float(gain)

    def _motor(self, throttle: float) -> float:
        least, most = self.parameters["MOT_SPIN_MIN"], self.parameters["MOT_SPIN_MAX"]
        return self.newtons(
            least + (most - least) * unsquared(throttle, self.parameters["MOT_THST_EXPO"])
        )

    def send_parameter(self, name: str) -> None:
        self.parameters["EK3_SRC1_POSXY"] = 3 if self.estimator.source == "gnss" else 6
        value = self.parameters[name]  # an integer is cast, and not copied byte for byte
        kind = (
            mavlink.MAV_PARAM_TYPE_INT32
            if isinstance(value, int)
            else mavlink.MAV_PARAM_TYPE_REAL32
        )
        self.mav.param_value_send(name.encode(), float(value), kind, len(self.parameters), 0)

    def mode_asked(self, message: Any) -> str | None:
        return next((name for name, each in self.modes.items() if each == message.param2), None)

    def on_setpoint(self, message: Any) -> None:
        if self.mode == "guided" and message.type_mask == 128:
            rates = message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate
            self.setpoint, self.setpoint_at = (*rates, message.thrust), self.airframe.time

    def stream(self, number: int) -> None:
        state, stamp = self.estimator.state(), round(1e3 * (BOOTED + self.airframe.time))
        if number == mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED and self.has_position:
            place, speed = north_east_down(state.position), north_east_down(state.velocity)
            self.mav.local_position_ned_send(stamp, *place, *speed)
        elif number == mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION:
            x, y, z = state.rate
            self.mav.attitude_quaternion_send(stamp, *wxyz(state.attitude), x, -y, -z)
        elif number == mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT:
            flags = mavlink.EKF_ATTITUDE | mavlink.EKF_VELOCITY_VERT | mavlink.EKF_POS_VERT_ABS
            placed = mavlink.EKF_VELOCITY_HORIZ | mavlink.EKF_POS_HORIZ_REL
            flags |= placed if self.has_position else mavlink.EKF_CONST_POS_MODE
            self.mav.ekf_status_report_send(flags, *[0.1] * 5)
        elif number == mavlink.MAVLINK_MSG_ID_SYS_STATUS:
            vision = mavlink.MAV_SYS_STATUS_SENSOR_VISION_POSITION
            healthy = vision if self.estimator.unaided_for < _VISION_TIMEOUT else 0
            self.mav.sys_status_send(vision, vision, healthy, *[0] * 10)

    def _ground_station_is_lost(self) -> bool:
        heard_at = self.heartbeats.get(round(self.parameters["MAV_GCS_SYSID"]), math.inf)
        silent = self.airframe.time > heard_at + self.parameters["FS_GCS_TIMEOUT"]
        return silent and self.parameters["FS_GCS_ENABLE"] == 5

    def _demand(self) -> tuple[float, float, float, float]:
        if self.armed and self.mode == "guided" and self._ground_station_is_lost():
            self.mode, self.failsafe = "land", True
        if self.mode != "guided":
            return self.steadying(-SINKING * (self.mode == "land"), self.has_position)
        if self.airframe.time > self.setpoint_at + self.parameters["GUID_TIMEOUT"]:
            self.failsafe |= not self.airframe.landed
            return (0.0, 0.0, 0.0, 0.0) if self.landed_for else self.steadying(0.0, False)
        roll, pitch, yaw, thrust = self.setpoint
        if not int(self.parameters["GUID_OPTIONS"]) & 8:
            thrust = self.steadying(5.0 * (thrust - 0.5), False)[3]
        elif self.parameters["ATC_ANGLE_BOOST"]:
            thrust /= max(self.airframe.state.attitude.matrix().z.z, 0.1)
        return roll, pitch, yaw, thrust

    def thrusts(self) -> Sequence[float]:
        *rates, throttle = self._demand()
        # Only a mode that asks for a descent lets it find that it has landed.
        down = self.mode == "land" and self.airframe.landed
        self._armed_for = (self._armed_for + STEP) * self.armed
        if self.landed_for >= 1.0:
            idling = self._armed_for > _ARMING_DELAY + _SPOOLING
            rising = idling and self.mode == "guided" and throttle > 0
            self._spooled = (self._spooled + STEP) * rising
            self.landed_for = 0.0 if self._spooled >= _SPOOLING else 1.0
            self.armed &= not down
        else:
            self.landed_for = (self.landed_for + STEP) * down
        if not self.armed or self.landed_for:
            self._shaped, self._behind = [0.0] * 3, [0.0] * 3
            for pid in self.pids:
                pid.integral = 0.0
            return [self._motor(0.0) * (self._armed_for > _ARMING_DELAY)] * len(self._mix)
        torques = []
        for index, ((axis, letter), measured) in enumerate(zip(_AXES, self.gyro(), strict=True)):
            most = math.radians(self.parameters[f"ATC_ACCEL_{letter}_MAX"] / 100) * STEP or math.inf
            self._shaped[index] += min(max(rates[index] - self._shaped[index], -most), most)
            self._behind[index] += (self._shaped[index] - measured) * STEP
            wanted = self._shaped[index] * self.parameters["ATC_RATE_FF_ENAB"]
            # It also steers towards the attitude that the commanded rates add up to.
            wanted += self.parameters[f"ATC_ANG_{axis}_P"] * self._behind[index]
            p = self.parameters[f"ATC_RAT_{axis}_P"]
            # I and D are in the stock proportions.
            gains = (p, 0.1 * p, 0.0) if axis == "YAW" else (p, p, p * 0.0036 / 0.135)
            torques.append(self.pids[index](wanted, measured, gains, 0.5))
        return [self._motor(dot(row, (*torques, throttle))) for row in self._mix]
