"""ArduPilot Copter in Guided mode."""

from typing import Any

import numpy as np
from pymavlink.dialects.v20 import common as mavlink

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

_GAINS = "ATC_RAT_RLL_P", "ATC_RAT_PIT_P", "ATC_RAT_YAW_P"
_THRUST_IS_THRUST, _LAND = 8, 9
_OLDEST_POSITION = 0.05  # s; it stops coming when the estimator has none
# Even the stock limits on the change of a rate command make the loop diverge. 4.7 renamed them.
_SHAPING = (
    *(f"ATC_{name}_{axis}_MAX" for name in ("ACCEL", "ACC") for axis in "RP"),
    "ACRO_RP_RATE_TC",
)


class ArduPilot(MavlinkLink):
    name, autopilot = "ArduPilot", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
    mode = mode_parameter = 4
    streams = mavlink.MAVLINK_MSG_ID_LOCAL_POSITION_NED, mavlink.MAVLINK_MSG_ID_ATTITUDE_QUATERNION
    wanted = (
        *("GUID_OPTIONS", "GUID_TIMEOUT", "ATC_ANGLE_BOOST", "ATC_RATE_FF_ENAB"),
        *("MOT_THST_EXPO", "MOT_SPIN_MIN", "MOT_SPIN_MAX", *_GAINS),
    )
    optional = _SHAPING
    _place: Any = None

    def estimates(self, messages: list[Any]) -> list[Sample]:
        """Position and attitude come apart. The position is carried on to the attitude's time."""
        latest = {message.get_type(): message for message in messages}
        place = self._place = latest.get("LOCAL_POSITION_NED", self._place)
        if not (place and (turn := latest.get("ATTITUDE_QUATERNION"))):
            return []
        if abs(age := 1e-3 * (turn.time_boot_ms - place.time_boot_ms)) > _OLDEST_POSITION:
            return []
        velocity = from_ned(place.vx, place.vy, place.vz)
        position = from_ned(place.x, place.y, place.z) + velocity * age
        attitude = attitude_from(turn.q1, turn.q2, turn.q3, turn.q4)
        rate = flipped(turn.rollspeed, turn.pitchspeed, turn.yawspeed)
        return [Sample(1e-3 * turn.time_boot_ms, position, attitude, velocity, rate)]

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
            self.set_mode(_LAND)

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
                values["GUID_TIMEOUT"] <= LONGEST_TIMEOUT,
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
        mend = "It delays rate commands, which makes the loop diverge: set it to 0"
        return findings + [self.setting(n, not values[n], mend) for n in _SHAPING if n in values]
