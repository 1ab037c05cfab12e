"""Reads a flight from a table: with the columns of `symtrack plan`, or any others by a mapping."""

import math
from pathlib import Path

import numpy as np

from symtrack_ros.assets import locate, shipped
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_yaml
from symtrack_ros.geometry import Flags, Floats, Indices, Quaternion
from symtrack_ros.logs import flight
from symtrack_ros.logs.csv_columns import (
    EULER,
    INPUTS,
    RATE_COMMAND,
    Column,
    ColumnMapping,
    find_columns,
    our_key,
    plain,
)
from symtrack_ros.logs.csv_units import UnitCheck
from symtrack_ros.logs.flight import FlightLog, Series
from symtrack_ros.tables.header import Table, find_table
from symtrack_ros.tables.lines import error_at
from symtrack_ros.tables.long import Columns, read_columns
from symtrack_ros.vehicles.state import ATTITUDE, POSITION, RATE, STATE_COLUMNS, VELOCITY

_MOST_REPEATS = 0.01  # of the rows, that may share a time with the row before
_TIE_BREAK = 1e-6  # s between such rows


def read_csv_log(path: Path, columns: str | None, needed: str) -> FlightLog:
    with path.open("rb") as content:
        if columns:
            candidates = {"": read_yaml(ColumnMapping, locate("mapping", columns))}
        else:
            candidates = {n: read_yaml(ColumnMapping, p) for n, p in shipped("mapping").items()}
        mapped = set().union(*(each.theirs() for each in candidates.values()))
        table = find_table(path, content, lambda name: plain(name) in mapped or bool(our_key(name)))
        mapping, notes = (candidates[""], []) if columns else _fitting(table, candidates)
        found, left_out = find_columns(table, mapping)
        channels = _channels(found)
        found = _used(table, found, channels, needed, left_out)
        places = list({column.place: None for column in found.values()})
        read = read_columns(table, places, flight.MOST_SAMPLES)

    with np.errstate(all="ignore"):  # a cell may hold any number
        log = _flight(table, found, read, channels, mapping.frame == "ned")
    by_rates = channels == list(RATE_COMMAND)
    if by_rates and mapping.frame == "ned":
        log.commands.values[2:] *= -1.0
    if mapping.full_signal and not by_rates:
        log.commands.values[:] /= mapping.full_signal
        log.signals, log.ranges = True, np.array([[0.0], [1.0]]).repeat(len(channels), axis=1)
    log.notes = [*notes, *left_out, *log.notes, *(f"{path.name} {loss}" for loss in read.losses)]
    log.cut_short = bool(read.losses)
    return log


def _fitting(table: Table, mappings: dict[str, ColumnMapping]) -> tuple[ColumnMapping, list[str]]:
    """Return the shipped mapping whose columns the table has, if any, with a note."""
    for name, mapping in mappings.items():
        if mapping.theirs() <= set(map(plain, table.names)):
            return mapping, [f"Its columns were read by the shipped mapping '{name}'"]
    return ColumnMapping(), []


def _channels(found: dict[str, Column]) -> list[str]:
    count = sum(key in found for key in INPUTS)
    if not count and set(RATE_COMMAND) <= found.keys():
        return list(RATE_COMMAND)
    return list(INPUTS[:count])


def _used(
    table: Table, found: dict[str, Column], channels: list[str], needed: str, notes: list[str]
) -> dict[str, Column]:
    """Return the columns that make up the flight, and refuse a table that lacks some."""
    keys = ["t", *"xyz", *channels]
    keys += ["ref_x", "ref_y", "ref_z"] if needed == "reference" else channels or ["u1"]
    for prefix in "", "ref_":
        for part in POSITION, ATTITUDE, VELOCITY, RATE:
            group = [prefix + key for key in STATE_COLUMNS[part]]
            if any(key in found for key in group):
                keys += group
        angles = [prefix + key for key in EULER if prefix + key in found]
        if prefix + "qw" not in keys and (len(angles) == 3 or angles == ["ref_yaw"]):
            keys += angles
    if missing := [key for key in dict.fromkeys(keys) if key not in found]:
        lack = f"lacks the columns {', '.join(missing)}"
        held = f"it has {', '.join(table.names) or 'no header':.2000}"
        remedy = "Name them in a mapping, with --columns" if table.names else "Add a header"
        raise SymtrackError(". ".join([f"{table.path} {lack}; {held}", *notes[:3], remedy]))
    return {key: found[key] for key in keys}


def _flight(
    table: Table, found: dict[str, Column], read: Columns, channels: list[str], is_ned: bool
) -> FlightLog:
    last_use = {column.place: key for key, column in found.items()}
    values = {}
    for key, column in found.items():
        if last_use[column.place] == key:
            values[key] = read.values.pop(column.place)  # so that a long log is never held twice
        else:
            values[key] = read.values[column.place].copy()
        values[key] *= column.sign * (column.factor or 1.0)
    check = UnitCheck(table, found)
    check.columns(values)
    heading_only = "ref_yaw" in values and "ref_roll" not in values
    rows = _Rows(table.path, values, read.lines)
    state, reference = rows.states("", "the state"), rows.states("ref_", "the reference")
    commands = rows.commands(channels)
    check.times(state)
    for prefix, series, name in ("", state, "the state"), ("ref_", reference, "the reference"):
        if is_ned:
            flight.from_ned_and_frd(series.values)
        rows.notes += flight.settle_conventions(series, False, name)
        check.motion(series, prefix)
    check.heading(state, reference)
    log = FlightLog(str(table.path), state, reference, commands, channels, notes=rows.notes)
    log.heading_only = heading_only
    return log


class _Rows:
    """Turns columns into series. It takes each from `values`, which are in SI and by key."""

    def __init__(self, path: Path, values: dict[str, Floats], lines: Indices) -> None:
        self._path, self._times, self._values, self._lines = path, values.pop("t"), values, lines
        self.notes: list[str] = []

    def states(self, prefix: str, name: str) -> Series:
        """Return `STATE_COLUMNS` at each row that has a position, and NaN where those pause."""
        self._add_quaternion(prefix)
        table = self._take([prefix + key for key in STATE_COLUMNS])
        positioned = _filled(table[POSITION])
        series = self._in_order(table, positioned, name)
        if positioned.all() or not positioned.any():
            return series
        for part in ATTITUDE, VELOCITY, RATE:
            filled = flight.known(table[part])
            if filled.any() and filled[positioned].mean() < 0.5:  # it has rows of its own
                own = self._in_order(table[part], filled, name)
                if part == ATTITUDE:
                    own.values[:] = Quaternion(*own.values).continuous()
                series.values[part] = own.sampled(series.times)
        if not prefix:
            self.notes.append(
                f"{np.count_nonzero(~positioned)} of {len(positioned)} rows have no position"
            )
        # The rows that fall in a long gap, or after the end, are flight that cannot be scored.
        others = np.unique(self._times[~positioned & np.isfinite(self._times)])
        missed = others[(others > series.times[0]) & ~series.covers(others)]
        places = np.searchsorted(series.times, missed)
        return Series(
            np.insert(series.times, places, missed),
            np.insert(series.values, places, np.nan, axis=1),
        )

    def commands(self, channels: list[str]) -> Series:
        if not channels:
            return Series.empty()
        table = self._take(channels)
        if not (whole := flight.known(table)).any():
            self.notes.append(f"No row has all of {', '.join(channels)}, so they were left out")
        return self._in_order(table, whole, "the commands")

    def _take(self, keys: list[str]) -> Floats:
        table = np.empty((len(keys), len(self._times)))
        for row, key in zip(table, keys, strict=True):
            row[:] = self._values.pop(key, math.nan)
        return table

    def _add_quaternion(self, prefix: str) -> None:
        if prefix + "yaw" in self._values:
            level = np.zeros(len(self._times))
            attitude = Quaternion.from_euler(*(self._values.pop(prefix + k, level) for k in EULER))
            keys = (prefix + key for key in STATE_COLUMNS[ATTITUDE])
            self._values.update(zip(keys, attitude, strict=True))

    def _in_order(self, table: Floats, chosen: Flags, name: str) -> Series:
        """Return the chosen rows by their times. A row that cannot be placed is an error."""
        series, lines = Series(self._times, table).where(chosen), self._lines[chosen]
        if not (timed := np.isfinite(series.times)).all():
            raise error_at(self._path, lines[timed.argmin()], "it has no time: give it one")
        flight.require_one_run(series.times, lambda row: f"{self._path}, line {lines[row]}")
        if (np.diff(series.times) <= 0).any():
            order = np.argsort(series.times, kind="stable")
            series, lines = self._without_ties(series.where(order), lines[order], name)
        if (stray := flight.strays(series.times)).any():
            time = series.times[stray.argmax()]
            problem = f"its time, {time:.12g} s, is far from all others: correct or delete it"
            raise error_at(self._path, lines[stray.argmax()], problem)
        return series

    def _without_ties(self, series: Series, lines: Indices, name: str) -> tuple[Series, Indices]:
        """Merge rows that repeat the one before, and part a few others that share its time."""
        times, values = series
        ties = 1 + np.flatnonzero(np.diff(times) == 0)
        same = np.isclose(values[:, ties], values[:, ties - 1], 0, 0, equal_nan=True).all(axis=0)
        if same.any():
            self.notes.append(f"{same.sum()} rows repeat the time and {name} of another row")
        kept = np.delete(np.arange(len(times)), ties[same])
        (times, values), lines = series.where(kept), lines[kept]
        ranks = np.arange(len(times)) - np.searchsorted(times, times)
        parted = times + _TIE_BREAK * ranks
        if np.mean(ranks > 0) > _MOST_REPEATS or (np.diff(parted) <= 0).any():
            row = np.flatnonzero(ranks)[0]
            raise error_at(
                self._path,
                lines[row],
                f"it has the time of line {lines[row - 1]}, with other values for {name}, and so "
                f"have {np.count_nonzero(ranks) - 1} more rows: give each vehicle a table of its "
                "own, or write the times with more digits",
            )
        return Series(parted, values), lines


def _filled(columns: Floats) -> Flags:
    return np.logical_or.reduce(~np.isnan(columns))
