"""The mission file."""

from __future__ import annotations

import itertools
import math
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from symtrack_ros.assets import locate
from symtrack_ros.files import Number, Positive, Schema, Triple, read_yaml
from symtrack_ros.geometry import IDENTITY, Quaternion

MAX_WAYPOINTS = 10_000
MAX_DURATION = 2 * 3600.0  # s
MAX_CYCLES = 10_000  # of any one Lissajous axis, over the whole mission
Coordinate = Annotated[Number, pydantic.Field(ge=-1e8, le=1e8)]
Swing = Annotated[Number, pydantic.Field(ge=-2.5, le=2.5)]
Point = tuple[Coordinate, Coordinate, Coordinate]


class Waypoint(Schema):
    position: Point  # m
    yaw: Coordinate | None = None  # rad
    pitch: Coordinate | None = None  # rad, after the yaw
    roll: Coordinate | None = None  # rad, after the pitch
    attitude: tuple[Number, Number, Number, Number] | None = None  # a quaternion, xyzw
    time: Annotated[Number, pydantic.Field(ge=0, le=MAX_DURATION)] | None = None  # s

    @pydantic.model_validator(mode="before")
    @classmethod
    def _accept_bare_position(cls, data: Any) -> Any:
        return {"position": data} if isinstance(data, list | tuple) else data

    @pydantic.model_validator(mode="after")
    def _check_attitude(self) -> Waypoint:
        if self.attitude and (self.yaw, self.pitch, self.roll) != (None, None, None):
            raise ValueError("give either 'attitude' or yaw, pitch and roll")
        if self.attitude and not 0.95 < math.hypot(*self.attitude) < 1.05:
            raise ValueError("'attitude' must be a unit quaternion, in the order x, y, z, w")
        return self

    @property
    def tilts(self) -> bool:
        x, y, _, _ = self.quaternion() or IDENTITY
        return math.hypot(x, y) > 1e-9

    def heading(self) -> float | None:
        """The yaw of a waypoint that does not tilt; None if it is free."""
        attitude = self.quaternion()
        if attitude is None or (self.yaw is not None and not self.pitch):
            return self.yaw
        return 2 * math.atan2(attitude.z, attitude.w)

    def quaternion(self) -> Quaternion | None:
        """None if the attitude is free. Otherwise an angle that is left out is zero."""
        if self.attitude:
            return Quaternion(*self.attitude).normalized()
        if (self.yaw, self.pitch, self.roll) == (None, None, None):
            return None
        return Quaternion.from_euler(self.roll or 0.0, self.pitch or 0.0, self.yaw or 0.0)


class LissajousPath(Schema):
    center: Point = (0.0, 0.0, 1.0)  # m
    amplitude: Point  # m
    cycles: Triple  # per lap
    phase: Triple = (0.0, 0.0, 0.0)  # rad
    period: Annotated[Number, pydantic.Field(ge=0.1, le=MAX_DURATION)]  # s per lap
    laps: Annotated[Number, pydantic.Field(ge=0.01)] = 1.0
    yaw: Coordinate = 0.0  # rad
    yaw_amplitude: Coordinate = 0.0  # rad, swung once per lap
    pitch_amplitude: Swing = 0.0  # rad, likewise
    roll_amplitude: Swing = 0.0  # rad, a quarter of a lap ahead
    ramp: Annotated[Number, pydantic.Field(ge=0.1)] = 3.0  # s from rest to full speed, and back

    @pydantic.model_validator(mode="after")
    def _check_size(self) -> LissajousPath:
        if self.laps * max(1.0, *map(abs, self.cycles)) > MAX_CYCLES:
            raise ValueError(f"more than the limit of {MAX_CYCLES} cycles in all")
        return self


class Mission(Schema):
    """docs/missions.md describes each key."""

    format_version: Literal[1] = 1
    name: str = ""
    waypoints: (
        Annotated[list[Waypoint], pydantic.Field(min_length=1, max_length=MAX_WAYPOINTS)] | None
    ) = None
    lissajous: LissajousPath | None = None
    max_speed: Positive | None = None  # m/s
    max_acceleration: Positive | None = None  # m/s²

    @pydantic.model_validator(mode="after")
    def _check_path(self) -> Mission:
        if (self.waypoints is None) == (self.lissajous is None):
            raise ValueError("a mission has either 'waypoints' or 'lissajous'")
        times = [point.time for point in self.waypoints or () if point.time is not None]
        if times and len(times) != len(self.waypoints or ()):
            raise ValueError("give a time to every waypoint or to none")
        for index, (earlier, later) in enumerate(itertools.pairwise(times), 1):
            if later < earlier + 1e-3:
                raise ValueError(f"waypoints[{index}]: times must increase, by 1 ms or more")
        return self


def load_mission(name_or_path: str | Path) -> Mission:
    return read_yaml(Mission, locate("mission", name_or_path))
