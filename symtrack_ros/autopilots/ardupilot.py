"""ArduPilot Copter in Guided mode."""

import math
from collections.abc import Sequence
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
from symtrack_ros.geometry import ZERO, Vec3
from symtrack_ros.vehicles.actions import within_max_rate

_GAINS = "ATC_RAT_RLL_P", "ATC_RAT_PIT_P", "ATC_RAT_YAW_P"
_ANGLE_GAINS = "ATC_ANG_RLL_P", "ATC_ANG_PIT_P"
_THRUST_IS_THRUST, _LAND = 8, 9
_OLDEST_POSITION = 0.05  # s; it stops coming when the estimator has none
# Even the stock limits on the change of a rate command make the loop diverge. 4.7 renamed them.
_SHAPING = (
    *(f"ATC_{name}_{axis}_MAX" for name in ("ACCEL", "ACC") for axis in "RP"),
    "ACRO_RP_RATE_TC",
)
_GROUND_STATION = "MAV_GCS_SYSID", "SYSID_MYGCS"  # from 4.7, and before
_ALWAYS_LAND, _SPARE_THE_PILOT = 5, 16  # of FS_GCS_ENABLE; a bit of FS_OPTIONS
_GNSS, _VISION = 3, 6  # of EK3_SRC1_POSXY
_HEALTHY = (
    mavlink.EKF_ATTITUDE
    | mavlink.EKF_VELOCITY_VERT
    | mavlink.EKF_POS_HORIZ_REL
    | mavlink.EKF_POS_VERT_ABS
)
_IDLE_AFTER = 2.6  # s from arming: its motors stay off for 2 s, and then take 0.5 s to reach idle
_NOWHERE = Vec3(math.nan, math.nan, math.nan)


class ArduPilot(MavlinkLink):
    name, autopilot = "ArduPilot", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    mode, mode_request, land_request = 4, (4,), (_LAND,)
    streams = mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION
    reports = (
        mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT,
        mavlink.MAVLINK_MSG_ID_SYS_STATUS,
        mavlink.MAVLINK_MSG_ID_GPS_RAW_INT,
    )
    wanted = (
        *("FS_GCS_ENABLE", "FS_GCS_TIMEOUT", "FS_OPTIONS"),
        *("GUID_OPTIONS", "GUID_TIMEOUT", "ATC_ANGLE_BOOST", "ATC_RATE_FF_ENAB"),
        *("MOT_THST_EXPO", "MOT_SPIN_MIN", "MOT_SPIN_MAX", *_GAINS, *_ANGLE_GAINS),
    )
    optional = *_SHAPING, *_GROUND_STATION, "EK3_SRC1_POSXY"
    _place: Any = None
    _disarmed_at = -math.inf  # s, the last time that it was seen so while arming
    _behind = ZERO  # rad, by which the vehicle trails its attitude target

    def estimates(self, messages: list[Any]) -> list[Sample]:
        """Position and attitude come apart. The position is carried on to the attitude's time."""
        latest = {message.get_type(): message for message in messages}
        place = self._place = latest.get("LOCAL_POSITION_NED", self._place)
        if not (turn := latest.get("ATTITUDE_QUATERNION")):
            return []
        position, velocity = _NOWHERE, None
        age = 1e-3 * (turn.time_boot_ms - place.time_boot_ms) if place else math.inf
        if abs(age) <= _OLDEST_POSITION:
            velocity = from_ned(place.vx, place.vy, place.vz)
            position = from_ned(place.x, place.y, place.z) + velocity * age
        attitude = attitude_from(turn.q1, turn.q2, turn.q3, turn.q4)
        rate = flipped(turn.rollspeed, turn.pitchspeed, turn.yawspeed)
        return [Sample(1e-3 * turn.time_boot_ms, position, attitude, velocity, rate)]

    def estimator_fault(self, now: float) -> str:
        """Its flags outlast their source by 7 to 10 s, so the source's own health is read too."""
        status = self.report(mavlink.MAVLINK_MSG_ID_EKF_STATUS_REPORT, now)
        sensors = self.report(mavlink.MAVLINK_MSG_ID_SYS_STATUS, now)
        if not (status and sensors):
            return "it sends no EKF_STATUS_REPORT or no SYS_STATUS"
        if status.flags & _HEALTHY != _HEALTHY:
            return "it has no source of position"
        source = self.parameters.get("EK3_SRC1_POSXY")
        if source == _GNSS and not self.has_gnss_fix(now):
            return "it has no GNSS fix"
        seeing = (
            sensors.onboard_control_sensors_health & mavlink.MAV_SYS_STATUS_SENSOR_VISION_POSITION
        )
        if source == _VISION and not seeing:
            return "its external position has stopped"
        return "it rejects its source of position" if status.pos_horiz_variance > 1.0 else ""

    def send(self, command: Sequence[float], now: float) -> None:
        """Take out of roll and pitch what its attitude controller will add to them.

        It sums our rates into an attitude target, and steers towards that too. To a policy that is
        a strong integral term, behind which a vehicle with slow rotors rocks.
        """
        thrust, roll, pitch, yaw = command
        rate = self.own.rate if self.own and now < self.own_at + _OLDEST_POSITION else None
        if not (thrust and rate and math.isfinite(rate.norm())):
            self._behind = rate = ZERO
        gains = Vec3._make([*(self.parameters.get(name, 0.0) for name in _ANGLE_GAINS), 0.0])
        rates = within_max_rate(Vec3(roll, pitch, yaw) - self._behind.scale(gains))
        self._behind += (rates - rate) * self.vehicle.period
        super().send([thrust, *rates], now)

    def ready(self, now: float) -> bool:
        self._disarmed_at = self._disarmed_at if self.armed else now
        return super().ready(now) and now > self._disarmed_at + _IDLE_AFTER

    def throttle(self, share: float) -> float:
        """It linearises only the range between the least and the most spin."""
        expo, least, most = (
            self.parameters[f"MOT_{n}"] for n in ("THST_EXPO", "SPIN_MIN", "SPIN_MAX")
        )
        signal = signal_for(share, expo if self.curve is None else self.curve)
        return thrust_of(max(signal - least, 0.0) / max(most - least, 0.1), expo)

    def disarm(self, now: float, elapsed: float) -> None:
        """Under raw thrust it may never find that it has landed; in Land mode it does."""
        super().disarm(now, elapsed)
        if self.armed and self.listening and self.due("land", now, 1.0):
            self.set_mode(self.land_request)

    def parked(self) -> bool:
        return self.reported_mode == _LAND

    def settings_findings(self) -> list[Finding]:
        values, options = self.parameters, int(self.parameters["GUID_OPTIONS"])
        # The mixer's largest factor on each axis is a half.
        per_unit = self.thrust_slope() * 0.5 / np.abs(mixing(self.vehicle)).max(axis=1)
        findings = [
            self.setting(
                "GUID_OPTIONS",
                bool(options & _THRUST_IS_THRUST),
                f"Thrust would mean a rate of climb: set it to {options | _THRUST_IS_THRUST}",
            ),
            self.setting(
                "GUID_TIMEOUT",
                round(values["GUID_TIMEOUT"], 3) <= LONGEST_TIMEOUT,
                f"A stale command stays in force so long: set it from 0.1 to {LONGEST_TIMEOUT}",
            ),
            self.setting(
                "ATC_ANGLE_BOOST",
                not values["ATC_ANGLE_BOOST"],
                "Tilt would be made up for twice: set it to 0",
            ),
            self.setting(
                "ATC_RATE_FF_ENAB", bool(values["ATC_RATE_FF_ENAB"]), "Rates would lag: set it to 1"
            ),
            self.setting(
                "MOT_SPIN_MIN",
                thrust_of(values["MOT_SPIN_MIN"], self.curve or values["MOT_THST_EXPO"])
                < 0.4 * self.hover_share(),
                "That spin carries over 40% of the weight, so it could not land: lower it",
            ),
            rate_loop_finding(
                self.vehicle, {name: values[name] for name in _GAINS}, per_unit.tolist()
            ),
        ]
        remedy = "It delays rate commands, which makes the loop diverge: set it to 0"
        findings += [self.setting(n, not values[n], remedy) for n in _SHAPING if n in values]
        return findings + self._failsafe_findings()

    def _failsafe_findings(self) -> list[Finding]:
        """Guided's own time-out only levels it. The ground station's failsafe can land it."""
        values, options = self.parameters, int(self.parameters["FS_OPTIONS"])
        drifts = "If the supervisor stopped, the vehicle would drift"
        station = next((name for name in _GROUND_STATION if name in values), _GROUND_STATION[0])
        return [
            Finding(
                station,
                values.get(station) == self.system,
                f"{values[station]:g}" if station in values else "no answer",
                f"{drifts}: set it to {self.system}, so that ArduPilot watches our heartbeat",
            ),
            self.setting(
                "FS_GCS_ENABLE",
                values["FS_GCS_ENABLE"] == _ALWAYS_LAND,
                f"{drifts} or fly away: set it to {_ALWAYS_LAND}, which is Land",
            ),
            self.setting(
                "FS_GCS_TIMEOUT",
                1.0 <= values["FS_GCS_TIMEOUT"] <= 2.0,
                f"{drifts} for so long: set it from 1 to 2",
            ),
            self.setting(
                "FS_OPTIONS",
                bool(options & _SPARE_THE_PILOT),
                f"That failsafe would overrule a pilot: set it to {options | _SPARE_THE_PILOT}",
            ),
        ]
