"""Reads a flight from a table: with the columns of `symtrack plan`, or any others by a mapping."""

import math
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from symtrack_ros import headings, tables
from symtrack_ros.assets import locate, shipped
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import ANY_CASE, Positive, Schema, read_yaml
from symtrack_ros.geometry import Quaternion
from symtrack_ros.logs import flight
from symtrack_ros.logs.flight import FlightLog, Floats, Series
from symtrack_ros.vehicles.state import STATE_COLUMNS

_EULER, _RATE_COMMAND = ("roll", "pitch", "yaw"), ("thrust", "roll_rate", "pitch_rate", "yaw_rate")
_INPUTS = tuple(f"u{index + 1}" for index in range(32))
_STATE_UNITS = {
    **dict.fromkeys(STATE_COLUMNS[flight.POSITION], headings.LENGTHS),
    **{key: {} for key in STATE_COLUMNS[flight.ATTITUDE]},
    **dict.fromkeys(STATE_COLUMNS[flight.VELOCITY], headings.per_second(headings.LENGTHS)),
    **dict.fromkeys(STATE_COLUMNS[flight.RATE], headings.per_second(headings.ANGLES)),
    **dict.fromkeys(_EULER, headings.ANGLES),
}
_UNITS = {
    "t": headings.SECONDS,
    **{prefix + key: units for prefix in ("", "ref_") for key, units in _STATE_UNITS.items()},
    **{key: {"n": 1.0, "nm": 1.0} for key in (*_INPUTS, _RATE_COMMAND[0])},
    **dict.fromkeys(_RATE_COMMAND[1:], headings.per_second(headings.ANGLES)),
}
_ALIASES = {"time": "t", "timestamp": "t", "px": "x", "py": "y", "pz": "z"}


class ColumnMapping(Schema):
    columns: dict[str, str] = Field(default_factory=dict)  # our heading: the file's
    frame: Annotated[Literal["enu", "ned"], ANY_CASE] = "enu"
    full_signal: Positive | None = None  # u1, u2, … are motor outputs, from 0 to this

    def theirs(self) -> set[str]:
        return {_same(name.removeprefix("-")) for name in self.columns.values()}


def _same(name: str) -> str:
    return " ".join(name.lower().split())


def _mapping_for(table: tables.Table, given: str | None) -> tuple[ColumnMapping, list[str]]:
    """The given one, or a shipped one that fits; and a note if that was not asked for."""
    if given:
        return read_yaml(ColumnMapping, locate("mapping", given)), []
    for name, path in shipped("mapping").items():
        mapping = read_yaml(ColumnMapping, path)
        if any(mapping.theirs() <= set(map(_same, header)) for header in table.headers):
            return mapping, [f"Its columns were read by the shipped mapping '{name}'"]
    return ColumnMapping(), []


def _columns(
    table: tables.Table, header: list[str], mapping: ColumnMapping
) -> dict[str, tuple[int, float | None]]:
    """For each key that the table has: its column, and the factor to SI if a unit is named."""
    found, places = {}, list(map(_same, header))
    for ours, theirs in mapping.columns.items():
        if not (meaning := headings.meaning(ours, _UNITS, _ALIASES)):
            raise SymtrackError(
                f"the mapping's key {ours!r:.40} is unknown, or its unit is: the keys are t, "
                f"{', '.join(_STATE_UNITS)}, those after ref_, u1 and so on, "
                f"and {', '.join(_RATE_COMMAND)}"
            )
        if places.count(name := _same(theirs.removeprefix("-"))) != 1:
            raise SymtrackError(
                f"{table.path} has {places.count(name)} columns called {name!r:.60}, which the "
                f"mapping names; it has {', '.join(header):.2000}"
            )
        factor = -(meaning[1] or 1.0) if theirs.startswith("-") else meaning[1]
        found[meaning[0]] = places.index(name), factor
    taken = {column for column, _ in found.values()}
    for aliases in {}, _ALIASES:
        settled = set(found)
        for column, name in enumerate(header):
            meaning = None if column in taken else headings.meaning(name, _UNITS, aliases)
            if meaning and meaning[0] not in settled:
                if meaning[0] in found:
                    raise SymtrackError(
                        f"{table.path}: both {header[found[meaning[0]][0]]!r:.40} and "
                        f"{name!r:.40} could be {meaning[0]}: choose one with --columns"
                    )
                found[meaning[0]] = column, meaning[1]
    return found


def read_csv_log(path: Path, columns: str | None, needed: str) -> FlightLog:
    table = tables.read_head(path)
    mapping, notes = _mapping_for(table, columns)
    named = mapping.theirs()

    def fit(header: list[str]) -> int:
        return sum(_same(n) in named or bool(headings.meaning(n, _UNITS, _ALIASES)) for n in header)

    header = max(table.headers, key=fit, default=[])
    found = _columns(table, header, mapping)
    inputs = [key for key in _INPUTS if key in found]
    by_rates = not inputs and set(_RATE_COMMAND) <= found.keys()
    channels = list(_RATE_COMMAND) if by_rates else list(_INPUTS[: len(inputs)])
    required = ["t", *"xyz", *channels]
    required += ["ref_x", "ref_y", "ref_z"] if needed == "reference" else channels or ["u1"]
    for part in flight.ATTITUDE, flight.VELOCITY, flight.RATE:
        for group in ([prefix + key for key in STATE_COLUMNS[part]] for prefix in ("", "ref_")):
            required += group * any(key in found for key in group)
    if missing := [key for key in dict.fromkeys(required) if key not in found]:
        raise SymtrackError(
            f"{path} lacks the columns {', '.join(missing)}; it has "
            f"{', '.join(header) or 'no header':.2000}. Name them in a mapping, with --columns"
        )

    parts, cut = tables.read_body(table, [c for c, _ in found.values()], flight.MOST_SAMPLES)
    values, last_use = {}, {column: key for key, (column, _) in found.items()}
    for key, (column, factor) in found.items():
        numbers = parts.pop(column) if last_use[column] == key else parts[column]
        values[key] = np.frombuffer(numbers) * (factor or 1.0)
        if factor is None and key.removeprefix("ref_") in _EULER:
            headings.require_radians(path, key, values[key])
    times = values.pop("t")
    has_unit = found["t"][1] is not None
    if not has_unit and (step := Series(np.unique(times[np.isfinite(times)]), times).period()) >= 1:
        raise SymtrackError(
            f"{path}: t goes in steps of {step:g}, which may not be seconds: "
            "head the column t_s, t_ms, t_us or t_ns"
        )

    def series(keys: list[str]) -> Series:
        rows = np.empty((len(keys), len(times)))
        for row, key in zip(rows, keys, strict=True):
            row[:] = values.pop(key, math.nan)  # so that a long log is never held twice
        return Series.in_order(times, rows, str(path))

    heading_only = "ref_yaw" in values and not {"ref_qw", "ref_roll", "ref_pitch"} & values.keys()
    states = []
    for prefix, name in ("", "the state"), ("ref_", "the reference"):
        _add_quaternion(values, prefix, len(times))
        states.append(series([prefix + key for key in STATE_COLUMNS]))
        if mapping.frame == "ned":
            flight.from_ned_and_frd(states[-1].values)
        notes += flight.settle_conventions(states[-1], False, name)
    commands = series(channels)
    log = FlightLog(str(path), states[0], states[1], commands, channels, heading_only=heading_only)
    log.commands = commands.where(flight.known(commands.values)) if channels else Series.empty()
    if channels and not len(log.commands.times):
        notes.append(f"No row has all of {', '.join(channels)}, so the commands were left out")
    if by_rates and mapping.frame == "ned":
        log.commands.values[2:] *= -1.0
    if mapping.full_signal and not by_rates:
        log.commands.values[:] /= mapping.full_signal
        log.signals, log.ranges = True, np.array([[0.0], [1.0]]).repeat(len(channels), axis=1)
    log.notes = notes + [f"{path.name} was cut short; its last line was left out"] * cut
    log.cut_short = cut
    return log


def _add_quaternion(values: dict[str, Floats], prefix: str, count: int) -> None:
    """From angles, where there is none. Only a reference may be a heading alone."""
    given = [prefix + key in values for key in _EULER]
    if prefix + "qw" not in values and (all(given) or (prefix and given == [False, False, True])):
        attitude = Quaternion.from_euler(*(values.pop(prefix + k, np.zeros(count)) for k in _EULER))
        keys = (prefix + key for key in STATE_COLUMNS[flight.ATTITUDE])
        values.update(zip(keys, attitude, strict=True))
