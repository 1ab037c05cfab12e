"""The MAVLink side of the PX4 and ArduPilot stand-ins."""

import abc
import math
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink

from symtrack_ros.geometry import Mat3, Quaternion, Vec3
from symtrack_ros.simulation.standins.airframe import Airframe
from symtrack_ros.simulation.standins.copter import Copter
from symtrack_ros.simulation.standins.estimator import Estimator
from symtrack_ros.vehicles import Multirotor

BOOTED = 37.0  # s before the start
CURVE = 0.65  # the share of a rotor's thrust that truly goes with its signal squared


def north_east_down(vector: Vec3) -> tuple[float, float, float]:
    east, north, up = vector
    return north, east, -up


def wxyz(attitude: Quaternion) -> tuple[float, float, float, float]:
    """From where the nose, the right side and the belly point, in NED."""
    nose, left, top = attitude.matrix()
    axes = (Vec3(*north_east_down(axis)) for axis in (nose, left * -1.0, top * -1.0))
    x, y, z, w = Quaternion.from_matrix(Mat3(*axes))
    return w, x, y, z


def unsquared(thrust: float, curve: float) -> float:
    """The signal, 0 to 1, that gives this share of thrust on that curve."""
    thrust = min(max(thrust, 0.0), 1.0)
    if not curve:
        return thrust
    return (curve - 1.0 + math.sqrt((1.0 - curve) ** 2 + 4.0 * curve * thrust)) / (2.0 * curve)


class MavlinkCopter(Copter):
    """Bytes go in by `receive`, and come out of `outbox`."""

    kind: int
    modes: dict[str, int]  # as in the heartbeat
    piloted: str
    coasts_for: float  # s of dead reckoning, after which it has no position to brake by
    answers_polls = True  # for its heartbeat

    def __init__(self, airframe: Airframe, described: Multirotor) -> None:
        super().__init__(airframe, described)
        self.outbox: list[bytes] = []
        self.mav: Any = mavlink.MAVLink(self, 1, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self.mode, self.intervals = self.piloted, {mavlink.MAVLINK_MSG_ID_HEARTBEAT: 1.0}
        self._next: dict[int, float] = {}
        self.landed_for = 0.0  # s for which its detector has found it on the ground
        self.estimator = Estimator(airframe)
        self.heartbeats: dict[int, float] = {}  # when each system's latest arrived

    @property
    def is_piloted(self) -> bool:
        return self.mode == self.piloted

    @property
    def has_position(self) -> bool:
        return self.estimator.unaided_for < self.coasts_for

    def write(self, data: bytes) -> None:
        self.outbox.append(data)

    @abc.abstractmethod
    def on_setpoint(self, message: Any) -> None: ...

    @abc.abstractmethod
    def stream(self, number: int) -> None: ...

    @abc.abstractmethod
    def mode_asked(self, message: Any) -> str | None: ...

    @abc.abstractmethod
    def send_parameter(self, name: str) -> None: ...

    def arming_refusal(self) -> str:
        return ""

    def pilot_takes_over(self) -> None:
        self.mode = self.piloted

    def receive(self, data: bytes) -> None:
        for message in self.mav.parse_buffer(data) or ():
            if getattr(message, "target_system", 0) not in (0, 1):
                continue
            match message.get_type():
                case "SET_ATTITUDE_TARGET":
                    rates = message.body_roll_rate, message.body_pitch_rate, message.body_yaw_rate
                    sound = math.hypot(*rates) <= 8.01 and 0.0 <= message.thrust <= 1.0
                    self.invalid_setpoints += not sound
                    self.airframe.post(message)
                case "HEARTBEAT":
                    self.heartbeats[message.get_srcSystem()] = self.airframe.time
                case "COMMAND_LONG":
                    self.mav.command_ack_send(message.command, 0 if self._obey(message) else 1)
                case "PARAM_REQUEST_READ" if message.param_id in self.parameters:
                    self.send_parameter(message.param_id)
                case "TIMESYNC" if message.tc1 == 0:
                    self.mav.timesync_send(round(1e9 * (BOOTED + self.airframe.time)), message.ts1)

    def _obey(self, message: Any) -> bool:
        match message.command:
            case mavlink.MAV_CMD_REQUEST_MESSAGE if message.param1 == 0 and self.answers_polls:
                self._heartbeat()
            case mavlink.MAV_CMD_SET_MESSAGE_INTERVAL if message.param1:  # never the heartbeat's
                self.intervals[round(message.param1)] = 1e-6 * message.param2
            case mavlink.MAV_CMD_DO_SET_MODE if mode := self.mode_asked(message):
                self.mode = mode
                self.failsafe |= mode == "land" and self.airframe.aloft
            case mavlink.MAV_CMD_COMPONENT_ARM_DISARM if message.param1 == 1:
                if refusal := self.arming_refusal():
                    self.mav.statustext_send(mavlink.MAV_SEVERITY_CRITICAL, refusal.encode())
                    return False
                self.armed, self.landed_for = True, 1.0
            case mavlink.MAV_CMD_COMPONENT_ARM_DISARM if (
                self.landed_for >= 1.0 or message.param2 == 21196
            ):
                self.armed = False
            case _:
                return False
        return True

    def step(self) -> None:
        for message in self.airframe.delivered():
            self.on_setpoint(message)
        super().step()
        now = self.airframe.time + 1e-9
        for number, interval in self.intervals.items():
            if now < (due := self._next.get(number, now)):
                continue
            self._next[number] = due + interval if now < due + interval else now + interval
            if number == mavlink.MAVLINK_MSG_ID_HEARTBEAT:
                self._heartbeat()
            elif number == mavlink.MAVLINK_MSG_ID_GPS_RAW_INT:
                fixed = self.estimator.source == "gnss" and not self.estimator.unaided_for
                self.mav.gps_raw_int_send(0, 3 if fixed else 1, *[0] * 8)
            else:
                self.stream(number)

    def _heartbeat(self) -> None:
        flags = mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED + 128 * self.armed
        self.mav.heartbeat_send(
            mavlink.MAV_TYPE_QUADROTOR, self.kind, flags, self.modes[self.mode], 4
        )

    def newtons(self, signal: float) -> float:
        return self.described.max_thrust * (CURVE * signal**2 + (1.0 - CURVE) * signal)
