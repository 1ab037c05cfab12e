"""Reads a flight from a table: with the columns of `symtrack plan`, or any others by a mapping."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from symtrack_ros import headings, tables
from symtrack_ros.assets import locate, shipped
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import ANY_CASE, Positive, Schema, read_yaml
from symtrack_ros.geometry import Floats, Quaternion
from symtrack_ros.logs import flight
from symtrack_ros.logs.flight import FlightLog, Series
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


class _Column(NamedTuple):
    place: int
    factor: float | None  # to SI, if a unit is named
    sign: float = 1.0


def _same(name: str) -> str:
    return " ".join(name.lower().split())


def _places(table: tables.Table, header: list[str]) -> dict[str, list[int]]:
    """The columns of each name, which a mapping may give without what a row of units adds."""
    places: dict[str, list[int]] = {}
    for place, (name, unit) in enumerate(zip_longest(header, table.units, fillvalue="")):
        for each in {_same(name), _same(name.removesuffix(unit))}:
            places.setdefault(each, []).append(place)
    return places


def _mapping_for(table: tables.Table, given: str | None) -> tuple[ColumnMapping, list[str]]:
    """The given one, or a shipped one that fits; and a note if that was not asked for."""
    if given:
        return read_yaml(ColumnMapping, locate("mapping", given)), []
    for name, path in shipped("mapping").items():
        mapping = read_yaml(ColumnMapping, path)
        if any(mapping.theirs() <= _places(table, header).keys() for header in table.headers):
            return mapping, [f"Its columns were read by the shipped mapping '{name}'"]
    return ColumnMapping(), []


def _columns(table: tables.Table, header: list[str], mapping: ColumnMapping) -> dict[str, _Column]:
    """For each key that the table has."""
    found, places = {}, _places(table, header)
    for ours, theirs in mapping.columns.items():
        if not (meaning := headings.meaning(ours, _UNITS, _ALIASES)):
            raise SymtrackError(
                f"the mapping's key {ours!r:.40} is unknown, or its unit is: the keys are t, "
                f"{', '.join(_STATE_UNITS)}, those after ref_, u1 and so on, "
                f"and {', '.join(_RATE_COMMAND)}"
            )
        key, name = meaning[0], _same(theirs.removeprefix("-"))
        if key in found:
            raise SymtrackError(f"the mapping gives {key} twice, the second time as {ours!r:.40}")
        if len(called := places.get(name, [])) != 1:
            raise SymtrackError(
                f"{table.path} has {len(called)} columns called {name!r:.60}, which the "
                f"mapping names; it has {', '.join(header):.2000}"
            )
        factor = meaning[1] or headings.unit_in(header[called[0]], _UNITS[key])
        found[key] = _Column(called[0], factor, -1.0 if theirs.startswith("-") else 1.0)
    taken = {column.place for column in found.values()}
    for aliases in {}, _ALIASES:
        settled = set(found)
        for column, name in enumerate(header):
            meaning = None if column in taken else headings.meaning(name, _UNITS, aliases)
            if meaning and meaning[0] not in settled:
                if meaning[0] in found:
                    raise SymtrackError(
                        f"{table.path}: both {header[found[meaning[0]].place]!r:.40} and "
                        f"{name!r:.40} could be {meaning[0]}: choose one with --columns"
                    )
                found[meaning[0]] = _Column(column, meaning[1])
    return found


def _require_aligned(table: tables.Table, header: list[str], used: set[int]) -> None:
    """A delimiter within headings or numbers would put each column under another's name."""
    widest = max(map(len, table.rows))
    after_a_strange_word = max(used) >= len(used)
    if table.delimiter == " " and len(header) > widest and after_a_strange_word:
        raise SymtrackError(
            f"{table.path} has {len(header)} words in its header and {widest} cells in a row: "
            "where spaces part the cells, a heading cannot have one"
        )
    points = any("." in cell or "," in cell for row in table.rows for cell in row)
    extra = [i for i, row in enumerate(table.rows) if row[len(header) :] and row[-1].isdecimal()]
    if table.delimiter == "," and extra and not points:
        raise table.error(
            extra[0], "it has more numbers than headings: between commas, use a decimal point"
        )


def read_csv_log(path: Path, columns: str | None, needed: str) -> FlightLog:
    table = tables.read_head(path)
    mapping, notes = _mapping_for(table, columns)
    named = mapping.theirs()

    def fit(header: list[str]) -> int:
        mapped = {place for n, at in _places(table, header).items() if n in named for place in at}
        known = {i for i, name in enumerate(header) if headings.meaning(name, _UNITS, _ALIASES)}
        return len(mapped | known)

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

    last_use = {column.place: key for key, column in found.items()}
    _require_aligned(table, header, set(last_use))
    parts, loss = tables.read_body(table, list(last_use), flight.MOST_SAMPLES)
    values = {}
    for key, (place, factor, sign) in found.items():
        numbers = parts.pop(place) if last_use[place] == key else parts[place]
        values[key] = np.frombuffer(numbers) * (sign * (factor or 1.0))
        if factor is None and key.removeprefix("ref_") in _EULER:
            headings.require_radians(path, key, values[key])
    times = values.pop("t")
    has_unit = found["t"].factor is not None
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
    log.notes, log.cut_short = notes + [f"{path.name} {loss}"] * bool(loss), bool(loss)
    return log


def _add_quaternion(values: dict[str, Floats], prefix: str, count: int) -> None:
    """From angles, where there is none. Only a reference may be a heading alone."""
    given = [prefix + key in values for key in _EULER]
    if prefix + "qw" not in values and (all(given) or (prefix and given == [False, False, True])):
        attitude = Quaternion.from_euler(*(values.pop(prefix + k, np.zeros(count)) for k in _EULER))
        keys = (prefix + key for key in STATE_COLUMNS[flight.ATTITUDE])
        values.update(zip(keys, attitude, strict=True))
