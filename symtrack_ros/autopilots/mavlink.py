"""What PX4 and ArduPilot share: MAVLink 2, with the world in NED and the body in FRD."""

import abc
import math
import re
import statistics
from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar, Protocol

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from symtrack_ros.autopilots.frames import flipped
from symtrack_ros.autopilots.link import Finding, Link, Sample
from symtrack_ros.autopilots.wiring import LinkSettings, Topics
from symtrack_ros.errors import SymtrackError
from symtrack_ros.vehicles import Multirotor, Vehicle

SILENCE = 0.5  # s without any message, after which the autopilot is gone
LONGEST_TIMEOUT = 0.2  # s on a stale command; 3 rad/s for much longer would turn the vehicle over
_REPORT_PERIOD = 0.1  # s between the reports on its estimator and sensors that are asked for
_OLDEST_REPORT = 1.0  # s; some come only as often as a GNSS receiver's fixes
_FORCE = 21196  # with a disarm command, in flight too


class Port(Protocol):
    def recv(self, most: int) -> bytes:
        """What has arrived, without waiting."""

    def write(self, data: bytes) -> object: ...


def open_port(address: str) -> Port:
    """pymavlink would also take the name of a log, or of a program to run."""
    if not re.fullmatch(r"udp(in|out):[\w.-]+:\d{1,5}|/dev/[^,:]+,\d+", address):
        raise SymtrackError(
            f"the link is udpin:HOST:PORT, udpout:HOST:PORT or /dev/DEVICE,BAUD, not '{address}'"
        )
    try:
        if address.startswith("/dev/"):
            device, baud = address.split(",")
            return mavutil.mavserial(device, int(baud))
        return mavutil.mavlink_connection(address)
    except (OSError, OverflowError, ValueError) as error:
        raise SymtrackError(f"cannot open {address}: {error}") from None


class MavlinkLink(Link):
    """It speaks as the vehicle's onboard computer, under the vehicle's own system id."""

    has_pilot = can_land = supplies_odometry = True
    autopilot: ClassVar[int]  # in its heartbeat
    mode: ClassVar[int]  # that obeys us, as the heartbeat has it
    mode_request: ClassVar[tuple[int, ...]]  # the same, as it is asked for
    land_request: ClassVar[tuple[int, ...]]
    streams: ClassVar[tuple[int, ...]]  # the messages of its estimate
    reports: ClassVar[tuple[int, ...]]  # and those on that estimate's health
    wanted: ClassVar[tuple[str, ...]]  # parameters that every version has
    optional: ClassVar[tuple[str, ...]] = ()

    def __init__(self, port: Port, vehicle: Multirotor, system: int, curve: float | None) -> None:
        """`curve` is the rotors' true one; None if the autopilot's own setting is right."""
        self.vehicle, self.curve, self.parameters = vehicle, curve, dict[str, float]()
        self._port, self.system = port, system
        self._mav: Any = mavlink.MAVLink(port, system, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._mav.robust_parsing = True
        self._heard_at, self._done_at = -math.inf, dict[str, float]()
        self._trips: deque[float] = deque(maxlen=9)
        self._kind, self._others = None, set[int]()
        self.reported_at, self.reported_mode = -math.inf, -1
        self._reports: dict[int, tuple[float, Any]] = {}  # the latest of each, and its arrival
        self._land_asked_at = -math.inf

    @classmethod
    def open(cls, settings: LinkSettings, vehicle: Vehicle, topics: Topics) -> Link:
        assert isinstance(vehicle, Multirotor)
        port = open_port(settings.link)
        return cls(port, vehicle, settings.system_id, settings.thrust_curve or None)

    @abc.abstractmethod
    def estimates(self, messages: list[Any]) -> list[Sample]: ...

    @abc.abstractmethod
    def throttle(self, share: float) -> float:
        """The message's thrust, for that share of the rotors' full thrust."""

    @abc.abstractmethod
    def settings_findings(self) -> list[Finding]: ...

    def hover_share(self) -> float:
        return float(self.vehicle.hover_thrusts().mean()) / self.vehicle.max_thrust

    def thrust_slope(self) -> float:
        """N per rotor for a unit of throttle, about a hover."""
        rise = self.throttle(self.hover_share() + 1e-3) - self.throttle(self.hover_share())
        return 1e-3 * self.vehicle.max_thrust / (rise + 1e-12)

    def parameter_value(self, message: Any) -> float:
        return float(message.param_value)

    def poll(self, now: float) -> list[Sample]:
        messages: list[Any] = []
        while len(messages) < 200 and (data := self._port.recv(4096)):
            for message in self._mav.parse_buffer(data) or ():
                if message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1:
                    messages.append(message)
        self._others |= {each.get_srcSystem() for each in messages} - {self.system}
        messages = [each for each in messages if each.get_srcSystem() == self.system]
        for message in messages:
            self._read(message, now)
        self._heard_at = now if messages else self._heard_at
        self.connected = self._kind is not None and now < self._heard_at + SILENCE
        if self.due("heartbeat", now, 0.2):
            self._send_heartbeat()
        if not self.armed and self.due("requests", now, 1.0):
            self._request_streams_and_parameters()
        if self.due("mode", now, 0.1):  # PX4 refuses to stream its heartbeat any faster than 1 Hz
            self.command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_HEARTBEAT)
        if not self.armed and self.due("timesync", now, 0.2):
            self._mav.timesync_send(0, round(now * 1e9))
        samples = self.estimates(messages) if messages else []
        if samples:
            self.own, self.own_at = samples[-1], now
        return samples

    def _read(self, message: Any, now: float) -> None:
        if message.get_msgId() in self.reports:
            self._reports[message.get_msgId()] = now, message
        match message.get_type():
            case "HEARTBEAT":
                self._kind, self.listening = message.autopilot, message.custom_mode == self.mode
                self.reported_at, self.reported_mode = now, message.custom_mode
                self.armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
            case "PARAM_VALUE" if message.param_id in (*self.wanted, *self.optional):
                if math.isfinite(value := self.parameter_value(message)):
                    self.parameters[message.param_id] = value
            case "TIMESYNC" if message.tc1 and -1e-3 < now - 1e-9 * message.ts1 < 2.0:
                self._trips.append(now - 1e-9 * message.ts1)
                self.round_trip = statistics.median(self._trips)
            case "STATUSTEXT" if message.severity <= mavlink.MAV_SEVERITY_WARNING:
                self.last_words = message.text

    def report(self, number: int, now: float) -> Any:
        """Return the latest message of that kind, or None if it is not recent."""
        arrived_at, message = self._reports.get(number, (-math.inf, None))
        return message if now < arrived_at + _OLDEST_REPORT else None

    def has_gnss_fix(self, now: float) -> bool:
        receiver = self.report(mavlink.MAVLINK_MSG_ID_GPS_RAW_INT, now)
        return bool(receiver and receiver.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX)

    def _send_heartbeat(self) -> None:
        self._mav.heartbeat_send(
            mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
            mavlink.MAV_AUTOPILOT_INVALID,
            0,
            0,
            mavlink.MAV_STATE_ACTIVE,
        )

    def _request_streams_and_parameters(self) -> None:
        """Asking anew while disarmed covers a reboot, and shows a setting that has been mended."""
        for report in self.reports:
            self.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, report, 1e6 * _REPORT_PERIOD)
        for stream in self.streams:
            self.command(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, stream, 1e6 * self.vehicle.period)
        for name in *self.wanted, *self.optional:
            self._mav.param_request_read_send(self.system, 1, name.encode(), -1)

    def due(self, job: str, now: float, every: float) -> bool:
        if due := now >= self._done_at.get(job, -math.inf) + every:
            self._done_at[job] = now
        return due

    def command(self, command: int, *values: float) -> None:
        self._mav.command_long_send(self.system, 1, command, 0, *values, *[0] * (7 - len(values)))

    def set_mode(self, mode: Sequence[int]) -> None:
        self.command(mavlink.MAV_CMD_DO_SET_MODE, mavlink.MAV_MODE_FLAG_CUSTOM_MODE_ENABLED, *mode)

    def send(self, command: Sequence[float], now: float) -> None:
        share = command[0] / (self.vehicle.max_thrust * len(self.vehicle.rotors))
        self._mav.set_attitude_target_send(
            round(now * 1e3) % 2**32,
            self.system,
            1,
            mavlink.ATTITUDE_TARGET_TYPEMASK_ATTITUDE_IGNORE,
            (1.0, 0.0, 0.0, 0.0),
            *flipped(*command[1:]),
            min(max(self.throttle(share), 0.0), 1.0),
        )

    def arm(self, now: float, elapsed: float) -> None:
        """PX4 wants commands to be flowing first. Once armed, the mode is the pilot's alone."""
        self.last_words = self.last_words if elapsed > 0.5 else ""
        if elapsed > 0.5 and not self.armed and self.due("arm", now, 0.3):
            if self.listening:
                self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 1)
            else:
                self.set_mode(self.mode_request)

    def disarm(self, now: float, elapsed: float) -> None:
        if self.due("disarm", now, 0.3):
            self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 0)

    def hand_over(self, command: Sequence[float], now: float, elapsed: float) -> None:
        """It asks again only if a later heartbeat still shows our mode, so a pilot's is kept."""
        if not elapsed:
            self.send(command, now)
        if not elapsed or (self.listening and self.reported_at > self._land_asked_at + 0.1):
            self.set_mode(self.land_request)
            self._land_asked_at = now

    def kill(self, now: float) -> None:
        if self.due("kill", now, 0.05):
            self.command(mavlink.MAV_CMD_COMPONENT_ARM_DISARM, 0, _FORCE)

    def findings(self) -> list[Finding]:
        if not self.connected:
            others = f", though system {min(self._others)} is heard" if self._others else ""
            remedy = "Check the link's address or baud rate, system_id, and that it uses MAVLink 2"
            return [Finding("link", False, f"nothing from system {self.system}{others}", remedy)]
        if self._kind != self.autopilot:
            seen = f"the heartbeat is not that of {self.name}"
            return [Finding("link", False, seen, "Choose the autopilot that is on the vehicle")]
        if missing := [name for name in self.wanted if name not in self.parameters]:
            remedy = "Wait a moment; if it lasts, check that the link carries messages both ways"
            return [Finding("parameters", False, f"no answer for {', '.join(missing)}", remedy)]
        return [
            Finding("link", True, f"{self.name}, system {self.system}"),
            *self.settings_findings(),
        ]

    def setting(self, name: str, passed: bool, remedy: str) -> Finding:
        return Finding(name, passed, f"{self.parameters[name]:g}", remedy)
