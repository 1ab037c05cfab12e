"""The mission file."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic

from symtrack_ros.assets import locate, user_path
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import (
    ANY_CASE,
    Number,
    Positive,
    Schema,
    Triple,
    parse_yaml,
    read_at_most,
    validate,
    validate_keys,
)
from symtrack_ros.geometry import IDENTITY, UP, Quaternion, Scalars

MAX_WAYPOINTS = 20_000  # in a whole mission, laps included; a polynomial piece counts as one
MAX_STEPS = 200
MAX_DURATION = 24 * 3600.0  # s
MAX_CYCLES = 10_000  # of any one Lissajous axis, over the whole mission
MAX_MISSION_BYTES = 4 << 20
MAX_MISSION_VALUES = 40 * MAX_WAYPOINTS  # a waypoint with every key has 37
Coordinate = Annotated[Number, pydantic.Field(ge=-1e8, le=1e8)]
Swing = Annotated[Number, pydantic.Field(ge=-2.5, le=2.5)]
Point = tuple[Coordinate, Coordinate, Coordinate]
Rate = Annotated[Number, pydantic.Field(ge=-1e4, le=1e4)] | None
Rates = tuple[Rate, Rate, Rate] | None  # an axis that is None is free
Seconds = Annotated[Number, pydantic.Field(ge=0, le=MAX_DURATION)]
Length = Annotated[Number, pydantic.Field(ge=1e-3, le=1e6)]


def _short_for(key: str) -> pydantic.BeforeValidator:
    """A bare value stands for that key, and `true` for no keys."""
    return pydantic.BeforeValidator(
        lambda x: {} if x is True else x if isinstance(x, dict | Schema) else {key: x}
    )


class Waypoint(Schema):
    position: Point  # m
    yaw: Coordinate | None = None  # rad
    pitch: Coordinate | None = None  # rad, after the yaw
    roll: Coordinate | None = None  # rad, after the pitch
    attitude: tuple[Number, Number, Number, Number] | None = None  # a quaternion, xyzw
    time: Seconds | None = None  # of arrival
    velocity: Rates = None  # m/s
    acceleration: Rates = None  # m/s²
    jerk: Rates = None  # m/s³
    yaw_rate: Rate = None  # rad/s
    hold: Seconds | None = None  # at rest here; 0 only stops
    corridor: Length | None = None  # m from the straight line, on the way here

    @staticmethod
    def at(pose: Scalars) -> Waypoint:
        """From x, y, z, yaw and perhaps a quaternion that follows the yaw."""
        x, y, z, yaw, *turn = map(float, pose)
        if not turn:
            return Waypoint(position=(x, y, z), yaw=yaw)
        attitude = Quaternion.exp(UP * yaw) * Quaternion(*turn).normalized()
        return Waypoint(position=(x, y, z), attitude=attitude)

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
        if self.hold is not None and (
            self.yaw_rate
            or any(any(x or ()) for x in (self.velocity, self.acceleration, self.jerk))
        ):
            raise ValueError("a waypoint with 'hold' is at rest, so its derivatives are zero")
        return self

    @property
    def tilts(self) -> bool:
        if not (self.attitude or self.pitch or self.roll):
            return False
        x, y, _, _ = self.quaternion() or IDENTITY
        return math.hypot(x, y) > 1e-9

    def heading(self) -> float | None:
        """The yaw of a waypoint that does not tilt; None if it is free."""
        if self.yaw is not None and not self.pitch:
            return self.yaw
        attitude = self.quaternion()
        return None if attitude is None else 2 * math.atan2(attitude.z, attitude.w)

    def quaternion(self) -> Quaternion | None:
        """None if the attitude is free. Otherwise an angle that is left out is zero."""
        if self.attitude:
            return Quaternion(*self.attitude).normalized()
        if (self.yaw, self.pitch, self.roll) == (None, None, None):
            return None
        return Quaternion.from_euler(self.roll or 0.0, self.pitch or 0.0, self.yaw or 0.0)


class Figure(Schema):
    """A periodic path, entered and left along itself."""

    center: Point = (0.0, 0.0, 1.0)  # m
    period: Annotated[Number, pydantic.Field(ge=0.1, le=MAX_DURATION)] | None = None  # s per lap
    laps: Annotated[Number, pydantic.Field(ge=0.01, le=MAX_CYCLES)] = 1.0
    yaw: Coordinate | None = None  # rad
    ramp: Annotated[Number, pydantic.Field(ge=0.1)] = 3.0  # s from rest to full speed, and back


class LissajousPath(Figure):
    amplitude: Point  # m
    cycles: Triple  # per lap
    phase: Triple = (0.0, 0.0, 0.0)  # rad
    yaw_amplitude: Coordinate = 0.0  # rad, swung once per lap
    pitch_amplitude: Swing = 0.0  # rad, likewise
    roll_amplitude: Swing = 0.0  # rad, a quarter of a lap ahead


class Circle(Figure):
    radius: Length = 1.0  # m
    clockwise: bool = False  # as seen from above
    facing: Annotated[Literal["fixed", "forward", "center"], ANY_CASE] = "fixed"


class FigureEight(Figure):
    length: Length = 2.0  # m, along x
    width: Length | None = None  # m, along y; by default half the length


class Takeoff(Schema):
    height: Length = 1.0  # m above where it begins
    speed: Positive = 0.5  # m/s at most


class Landing(Schema):
    ground: Coordinate | None = None  # m; by default where it took off, or else the floor
    speed: Positive = 0.4  # m/s at most


def _check_name(path: str) -> str:
    if "\0" in path or len(path) > 2000:
        raise ValueError("no file can have this name")
    return path


class PathFile(Schema):
    path: Annotated[str, pydantic.Field(min_length=1), pydantic.AfterValidator(_check_name)]
    relative: bool = False  # moved so that it begins where the vehicle is
    timescale: Annotated[Number, pydantic.Field(ge=1e-3, le=1e6)] = (
        1.0  # of polynomials; 2 is slower
    )


class Box(Schema):
    min: Point  # m
    max: Point

    @pydantic.model_validator(mode="after")
    def _check_order(self) -> Box:
        if any(low > high for low, high in zip(self.min, self.max, strict=True)):
            raise ValueError("'min' must not exceed 'max' in any of x, y and z")
        return self


KINDS = ("waypoints", "file", "lissajous", "circle", "figure_eight", "takeoff", "land", "hold")
_Waypoints = Annotated[list[Waypoint], pydantic.Field(min_length=1, max_length=MAX_WAYPOINTS)]


def require_increasing(waypoints: list[Waypoint]) -> None:
    """A first waypoint with no time is at zero."""
    timed = [(0, waypoints[0].time or 0.0)]
    timed += [(index, w.time) for index, w in enumerate(waypoints) if index and w.time is not None]
    for (_, earlier), (index, later) in itertools.pairwise(timed):
        if later < earlier + 0.999e-3:
            raise ValueError(f"waypoint {index + 1}: times must increase, by 1 ms or more")


class Step(Schema):
    """One of `KINDS`, from rest to rest."""

    waypoints: _Waypoints | None = None
    file: Annotated[PathFile, _short_for("path")] | None = None
    lissajous: LissajousPath | None = None
    circle: Annotated[Circle, _short_for("radius")] | None = None
    figure_eight: Annotated[FigureEight, _short_for("length")] | None = None
    takeoff: Annotated[Takeoff, _short_for("height")] | None = None
    land: Annotated[Landing, _short_for("ground")] | None = None
    hold: Annotated[Seconds, pydantic.Field(ge=1e-3)] | None = None

    closed: bool = False  # these three are for waypoints
    laps: Annotated[int, pydantic.Field(ge=1, le=MAX_WAYPOINTS)] = 1
    corridor: Length | None = None  # m
    max_speed: Positive | None = None  # m/s
    max_acceleration: Positive | None = None  # m/s²

    @pydantic.model_validator(mode="before")
    @classmethod
    def _accept_bare_kind(cls, data: Any) -> Any:
        """`land`, or `land:` with nothing after it, takes the defaults."""
        data = cls.respelt({data: None} if isinstance(data, str) else data)
        if not isinstance(data, dict) or data.keys() >= set(KINDS):  # as a dump has them all
            return data
        return data | {kind: {} for kind in KINDS[3:-1] if data.get(kind, ...) is None}

    @pydantic.model_validator(mode="after")
    def _check_kind(self) -> Step:
        kinds = [kind for kind in (*KINDS, "steps") if kind in type(self).model_fields]
        if len(given := [kind for kind in kinds if getattr(self, kind) is not None]) != 1:
            hint = f", not {' and '.join(given)}: list several under 'steps'" if given else ""
            raise ValueError(f"give exactly one of {', '.join(kinds)}{hint}")
        if (self.closed or self.laps > 1) and not (self.waypoints or self.file):
            raise ValueError(f"'closed' and 'laps' are for waypoints, and not beside '{given[0]}'")
        if self.waypoints:
            require_increasing(self.waypoints)
        return self

    @property
    def figure(self) -> Figure | None:
        return self.lissajous or self.circle or self.figure_eight

    @property
    def begins_anywhere(self) -> bool:
        return bool(self.takeoff or self.land or self.hold or (self.file and self.file.relative))

    def found_from(self, folder: Path) -> Any:
        """With its file's path taken from that folder."""
        if not self.file:
            return self
        path = str(folder / user_path(self.file.path))
        return self.model_copy(update={"file": self.file.model_copy(update={"path": path})})


class Mission(Step):
    """docs/plan.md describes each key."""

    format_version: Literal[1] = 1
    name: str = ""
    steps: Annotated[list[Step], pydantic.Field(min_length=1, max_length=MAX_STEPS)] | None = None
    start: Waypoint | None = None
    floor: Coordinate | None = None  # m
    geofence: Box | None = None
    max_rate: Positive | None = None  # rad/s
    max_angular_acceleration: Positive | None = None  # rad/s²
    max_tilt: Annotated[Number, pydantic.Field(gt=0, le=2.6)] | None = None  # rad
    feedback_margin: Annotated[Number, pydantic.Field(ge=0, le=0.95)] = 0.4

    def with_options(self, keys: dict[str, Any]) -> Mission:
        """With these keys in place of its own, and of its steps'."""

        def changed(step: Step) -> dict[str, Any]:
            data = dict(step) | {
                key: x for key, x in keys.items() if key in type(step).model_fields
            }
            if step.figure and "laps" in keys:
                kind = next(kind for kind in KINDS if data[kind] is not None)
                data |= {"laps": 1, kind: dict(step.figure) | {"laps": keys["laps"]}}
            if step.file and "timescale" in keys:
                data["file"] = dict(step.file) | {"timescale": keys["timescale"]}
            return data

        if "timescale" in keys and not any(step.file for step in self.each_step()):
            raise SymtrackError("--timescale is for a file of polynomials")
        steps = [changed(step) for step in self.steps or ()] or None
        return validate(Mission, changed(self) | {"steps": steps}, "options")

    def airborne(self) -> Mission:
        """Without its opening take-off and its closing landing, which a supervisor flies."""
        steps = self.each_step()
        kept = steps[bool(steps[0].takeoff) : len(steps) - bool(steps[-1].land)]
        if len(kept) == len(steps):
            return self
        keys = {"takeoff": None, "land": None, "steps": kept or [Step(hold=1e-3)]}
        return self.model_copy(update=keys | {"start": None if steps[0].takeoff else self.start})

    def each_step(self) -> list[Step]:
        return self.steps or [self]


def _least_waypoints(text: bytes) -> int:
    """Counted without parsing, which would take many seconds to reach the limit."""
    dashes = Counter(map(len, re.findall(rb"^ *- ", text, re.MULTILINE)))
    outermost = dashes[min(dashes, default=0)]
    return max(outermost, len(re.findall(rb"\],\s*\[|position\W?:", text)))


def load_mission(name_or_path: str | Path) -> Mission:
    """A shipped mission, a YAML file, or a table of waypoints or of polynomials."""
    path = locate("mission", name_or_path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return Mission(file=PathFile(path=str(path)))
    content = read_at_most(path, MAX_MISSION_BYTES)
    if _least_waypoints(content) > MAX_WAYPOINTS + 1:
        raise SymtrackError(f"{path}: over the limit of {MAX_WAYPOINTS} waypoints")
    try:
        mission = validate_keys(Mission, parse_yaml(content, path, MAX_MISSION_VALUES), path)
    except SymtrackError as error:
        if path.suffix.lower() not in (".txt", ".xlsx", ".xls", ".ods"):
            raise
        raise SymtrackError(f"{error}. If it is a table, save it as .csv or .tsv") from None
    mission = mission.found_from(path.parent)
    steps = mission.steps and [step.found_from(path.parent) for step in mission.steps]
    return mission.model_copy(update={"steps": steps})
