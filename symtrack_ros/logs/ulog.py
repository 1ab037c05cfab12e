"""Reads a flight from a PX4 ULog file."""

import contextlib
import io
import mmap
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from pyulog import ULog

from symtrack_ros.autopilots.frames import flipped
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Flags, Floats, Quaternion
from symtrack_ros.logs import flight, phases
from symtrack_ros.logs.flight import Event, FlightLog, Series
from symtrack_ros.vehicles.state import ATTITUDE, POSITION, RATE, VELOCITY


def _each(name: str, indices: Any) -> list[str]:
    return [f"{name}[{index}]" for index in indices]


_XYZW, _MOTION = (1, 2, 3, 0), ["x", "y", "z", "vx", "vy", "vz"]
# Position and velocity, attitude, and body rate: the first topic of each that the log has.
_STATE = (
    {"vehicle_local_position": _MOTION},
    {"vehicle_attitude": _each("q", _XYZW)},
    {
        "vehicle_angular_velocity": _each("xyz", range(3)),
        "vehicle_attitude": ["rollspeed", "pitchspeed", "yawspeed"],  # before PX4 1.10
    },
)
_REFERENCE = (
    {
        "vehicle_local_position_setpoint": _MOTION,
        "trajectory_setpoint": _each("position", range(3)) + _each("velocity", range(3)),
    },
    {"vehicle_attitude_setpoint": _each("q_d", _XYZW)},
    {"vehicle_rates_setpoint": ["roll", "pitch", "yaw"]},
)
_MOTORS, _LANDED, _STATUS = "actuator_motors", "vehicle_land_detected", "vehicle_status"
_TOPICS = [_MOTORS, _LANDED, _STATUS, *(topic for part in _STATE + _REFERENCE for topic in part)]
_NAMES = {topic.encode() for topic in _TOPICS}
_HEADER = 16  # bytes
_RECORD, _DATA, _SUBSCRIPTION = struct.Struct("<HBH"), ord("D"), ord("A")
_COLOURS = re.compile(r"\x1b\[\d+m")


class _File(io.BufferedReader):
    """Keeps pyulog from looping for ever on damage, and notes whether it gave up early."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))
        self._size, self.unread = path.stat().st_size, False
        self._rewinds: set[int] = set()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        # It steps back by a damaged record's stated size, though the file ended before that.
        if whence == io.SEEK_CUR and self.tell() == self._size:
            if offset in self._rewinds:
                return self._size
            self._rewinds.add(offset)
        return super().seek(offset, whence)

    def close(self) -> None:
        self.unread |= not self.closed and self.tell() < self._size
        super().close()


class _Topics:
    def __init__(self, path: Path) -> None:
        self._path = path
        with _File(path) as file, contextlib.redirect_stdout(io.StringIO()):
            try:
                self.log = ULog(file, _TOPICS)
            except Exception as error:  # damage surfaces as whichever error the parser meets first
                raise SymtrackError(
                    f"{path} is damaged or is not a ULog file: {error!s:.200}"
                ) from None
        self.damaged = self.log.file_corruption or file.unread
        self.data = {each.name: each.data for each in self.log.data_list if not each.multi_id}
        for data in self.data.values():  # `_survey` cannot count past damage, as pyulog can
            flight.require_few(len(data.get("timestamp", ())))

    def series(self, options: dict[str, list[str]]) -> Series:
        for topic, fields in options.items():
            if {"timestamp", *fields} <= (data := self.data.get(topic, {})).keys():
                # An estimate holds when it was sampled; a command, when it was published.
                sampled = data.get("timestamp_sample", data["timestamp"])
                stamps = data["timestamp"] if topic == _MOTORS or not sampled.all() else sampled
                with np.errstate(invalid="ignore"):  # a signalling NaN
                    values = np.array([data[field] for field in fields], float)
                return Series.in_order(1e-6 * stamps, values, f"{self._path}, {topic}")
        return Series.empty()

    def states(self, parts: tuple[dict[str, list[str]], ...]) -> Series:
        """At the times of the position, which is logged least often."""
        motion, attitude, rate = map(self.series, parts)
        values = np.full((13, len(motion.times)), np.nan)
        if len(motion.times):
            values[POSITION], values[VELOCITY] = np.split(motion.values, 2)
        if len(attitude.times):
            attitude.values[:] = Quaternion(*attitude.values).continuous()
        for columns, series in (ATTITUDE, attitude), (RATE, rate):
            if len(series.times):
                values[columns] = series.sampled(motion.times)
        flight.from_ned_and_frd(values)
        return Series(motion.times, values)


def read_ulog(path: Path) -> FlightLog:
    torn, topics = _survey(path), _Topics(path)
    state, reference = topics.states(_STATE), topics.states(_REFERENCE)
    if not len(state.times):
        raise SymtrackError(f"{path} has no vehicle_local_position, so no flight to measure")
    for flag, name in ("xy_valid", "horizontal position"), ("z_valid", "height"):
        valid = topics.series({"vehicle_local_position": [flag]}).values.ravel() > 0
        if len(valid) and not valid.any():
            raise SymtrackError(
                f"{path}: the {name} is never valid (vehicle_local_position.{flag}), "
                "so there is no path to measure"
            )
        state.values[:, np.flatnonzero(~valid)] = np.nan

    log = FlightLog(str(path), state, reference, Series.empty(), [], signals=True)
    flight.settle_conventions(state, False, "the estimate")
    flight.settle_conventions(reference, False, "the setpoint")
    landed = topics.series({_LANDED: ["landed"]})

    def standing(times: Floats) -> Flags:
        return np.append(0, landed.values)[np.searchsorted(landed.times, times, "right")] > 0

    reference.values[:, standing(reference.times)] = np.nan  # it is then below the ground
    log.phases = phases.infer(log, standing if len(landed.times) else None)
    failsafe = topics.series({_STATUS: ["failsafe"]})
    if len(failsafe.times) and (failsafe.values[0] > 0)[~standing(failsafe.times)].any():
        log.unfinished = "PX4's failsafe took over in the air"
    elif len(landed.times) and not landed.values[0, -1]:
        log.unfinished = "the log ends in the air"
    _add_motors(log, topics)
    log.events = [
        Event(1e-6 * each.timestamp, _COLOURS.sub("", each.message).strip())
        for each in topics.log.logged_messages
        if each.log_level <= ord("4") or "[commander]" in each.message  # warnings and worse
    ]
    if topics.damaged:
        log.cut_short = True
        log.notes.append(f"{path.name} has damaged stretches, which were left out")
    elif not topics.log.has_data_appended and torn:
        log.cut_short = True
        log.notes.append(f"{path.name} was cut short; everything up to the cut was read")
    if lost := sum(dropout.duration for dropout in topics.log.dropouts):
        log.notes.append(f"The logger dropped {lost} ms of data")
    facts = {key: str(value) for key, value in topics.log.msg_info_dict.items()}
    log.setup = {"PX4": {"parameters": facts}}
    return log


def _survey(path: Path) -> bool:
    """Whether it ends inside a record, where pyulog stops without a word.

    It also refuses too long a log, in a fraction of pyulog's time and none of its memory.
    A record is a size, a type and at least two bytes, which in data are the subscription's key.
    """
    if (size := path.stat().st_size) < _HEADER:
        return True
    at, counts, wanted = _HEADER, [0] * (1 << 16), set[int]()
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        while at + _RECORD.size <= size:
            length, kind, key = _RECORD.unpack_from(content, at)
            if kind == _DATA:
                counts[key] += 1
            elif kind == _SUBSCRIPTION and content[at + 6 : at + 3 + length] in _NAMES:
                wanted.add(int.from_bytes(content[at + 4 : at + 6], "little"))
            at += 3 + length
    flight.require_few(max((counts[key] for key in wanted), default=0))
    return at != size


def _add_motors(log: FlightLog, topics: _Topics) -> None:
    data, initial = topics.data.get(_MOTORS, {}), topics.log.initial_parameters
    parameters = {name: x for name, x in initial.items() if isinstance(x, int | float)}
    count = parameters.get("CA_ROTOR_COUNT")
    fields = [f for f in _each("control", range(12)) if np.isfinite(data.get(f, np.nan)).any()]
    if "timestamp" in data and (fields := fields[: count if isinstance(count, int) else None]):
        times, values = topics.series({_MOTORS: fields})
        log.commands = Series(times, np.nan_to_num(values))  # NaN stops a motor
        log.channels = [f"motor_{index + 1}" for index in range(len(fields))]
        log.ranges = np.array([[0.0], [1.0]]).repeat(len(fields), axis=1)
        places = [
            flipped(*(parameters.get(f"CA_ROTOR{index}_P{axis}", np.nan) for axis in "XYZ"))[:2]
            for index in range(len(fields))
        ]
        log.rotor_positions = np.array(places) if np.isfinite(places).all() else None
