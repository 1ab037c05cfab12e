"""PX4 in Offboard mode."""

import struct
from typing import Any

import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from symtrack_ros.autopilots.frames import attitude_from, flipped, from_ned
from symtrack_ros.autopilots.link import (
    Finding,
    Sample,
    mixing,
    rate_loop_finding,
    signal_for,
    thrust_of,
)
from symtrack_ros.autopilots.mavlink import LONGEST_TIMEOUT, MavlinkLink

_AXES = "ROLL", "PITCH", "YAW"
_WORLDS = mavlink.MAV_FRAME_LOCAL_NED, mavlink.MAV_FRAME_LOCAL_FRD  # both level, with z down
_LAND_ACTION = 4  # of COM_OBL_RC_ACT
# Only the last of these says that something aids the estimate. The others outlast that by 5 s.
_HEALTHY = (
    mavlink.ESTIMATOR_ATTITUDE
    | mavlink.ESTIMATOR_VELOCITY_VERT
    | mavlink.ESTIMATOR_POS_HORIZ_REL
    | mavlink.ESTIMATOR_PRED_POS_HORIZ_REL
)


class Px4(MavlinkLink):
    name, autopilot = "PX4", mavlink.MAV_AUTOPILOT_PX4
    mode, mode_request, land_request = 6 << 16, (6,), (4, 6)  # a main mode, and a sub-mode
    streams = (mavlink.MAVLINK_MSG_ID_ODOMETRY,)
    reports = mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS, mavlink.MAVLINK_MSG_ID_GPS_RAW_INT
    wanted = (
        *("THR_MDL_FAC", "COM_OF_LOSS_T", "COM_OBL_RC_ACT", "MAV_FWDEXTSP"),
        *(f"MC_{axis}RATE_{term}" for axis in _AXES for term in "PK"),
    )

    def parameter_value(self, message: Any) -> float:
        """An integer's bytes travel in the place of a float's."""
        if message.param_type == mavlink.MAV_PARAM_TYPE_REAL32:
            return float(message.param_value)
        return float(struct.unpack("<i", struct.pack("<f", message.param_value))[0])

    def estimates(self, messages: list[Any]) -> list[Sample]:
        odometry = (each for each in messages if each.get_type() == "ODOMETRY")
        return [_sample(each) for each in odometry if each.frame_id in _WORLDS]

    def estimator_fault(self, now: float) -> str:
        """PX4 goes on sending odometry without aiding, and does not check it for body rates."""
        status = self.report(mavlink.MAVLINK_MSG_ID_ESTIMATOR_STATUS, now)
        if not status:
            return "it sends no ESTIMATOR_STATUS"
        if status.flags & _HEALTHY != _HEALTHY:
            return "it has no source of position"
        if not status.flags & mavlink.ESTIMATOR_POS_VERT_ABS:
            return "it has no source of height"
        # It claims to fuse GNSS for 7 s after the last fix.
        if status.flags & mavlink.ESTIMATOR_PRED_POS_HORIZ_ABS and not self.has_gnss_fix(now):
            return "it has no GNSS fix"
        return "it rejects its source of position" if status.pos_horiz_ratio > 1.0 else ""

    def throttle(self, share: float) -> float:
        """PX4 inverts its own idea of the curve."""
        assumed = self.parameters.get("THR_MDL_FAC", 0.0)
        return share if self.curve is None else thrust_of(signal_for(share, self.curve), assumed)

    def settings_findings(self) -> list[Finding]:
        values, timeout = self.parameters, self.parameters["COM_OF_LOSS_T"]
        gains = {f"MC_{axis}RATE_P": values[f"MC_{axis}RATE_P"] for axis in _AXES}
        factors = [values[f"MC_{axis}RATE_K"] + 1e-9 for axis in _AXES]
        return [
            self.setting(
                "THR_MDL_FAC",
                self.curve is not None or values["THR_MDL_FAC"] > 0,
                "Thrust is not linear in the command: set it to the share of the rotors' thrust "
                "that goes with the signal squared, or give that share as thrust_curve",
            ),
            self.setting(
                "COM_OF_LOSS_T",
                0.1 <= round(timeout, 3) <= LONGEST_TIMEOUT,
                f"A stale command stays in force so long: set it from 0.1 to {LONGEST_TIMEOUT}",
            ),
            self.setting(
                "COM_OBL_RC_ACT",
                values["COM_OBL_RC_ACT"] == _LAND_ACTION,
                "When commands stop, any other action hovers, flies away or stops the motors: "
                f"set it to {_LAND_ACTION}, which is Land",
            ),
            self.setting(
                "MAV_FWDEXTSP", values["MAV_FWDEXTSP"] == 1, "Set it to 1, to take commands"
            ),
            rate_loop_finding(self.vehicle, gains, (self._torque_units() * factors).tolist()),
        ]

    def _torque_units(self) -> np.ndarray:
        """rad/s² for a unit of each torque, as control allocation normalises it, about a hover."""
        inertia = np.diag(self.vehicle.inertia)
        mix = mixing(self.vehicle) / inertia[:, None]
        used = np.abs(mix[:2]) > 1e-3 * np.abs(mix[:2]).max()
        tilting = np.sqrt((mix[:2] ** 2).sum(axis=1) * 2 / used.sum(axis=1)).max()
        return self.thrust_slope() / np.array([tilting, tilting, mix[2].max()]) / inertia


def _sample(message: Any) -> Sample:
    """The velocity's frame differs between versions, and the message says which it is."""
    attitude, velocity = attitude_from(*message.q), (message.vx, message.vy, message.vz)
    in_world = None
    if message.child_frame_id == message.frame_id:
        in_world = from_ned(*velocity)
    elif message.child_frame_id == mavlink.MAV_FRAME_BODY_FRD:
        in_world = attitude.matrix() @ flipped(*velocity)
    position = from_ned(message.x, message.y, message.z)
    rate = flipped(message.rollspeed, message.pitchspeed, message.yawspeed)
    return Sample(
        1e-6 * message.time_usec, position, attitude, in_world, rate, message.reset_counter
    )
