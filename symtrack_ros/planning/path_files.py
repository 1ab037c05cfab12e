"""Paths in tables: waypoints, and the polynomials of Crazyswarm and uav_trajectories."""

import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros import headings
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import read_at_most, validate
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.curves import TERMS, Curve
from symtrack_ros.planning.mission import (
    MAX_DURATION,
    MAX_WAYPOINTS,
    Waypoint,
    require_increasing,
)
from symtrack_ros.planning.pieces import hermite, powers
from symtrack_ros.tables import write_table
from symtrack_ros.tables.header import Table, find_table, is_comment
from symtrack_ros.tables.lines import Block, Row, error_at, split_rows, trimmed
from symtrack_ros.tables.rows import RowReader, is_remark

MAX_BYTES = 16 << 20
CRAZYFLIE_PIECES = 31  # that fit in its 4 KiB of trajectory memory
_MOST_COLUMNS = 100
_COEFFICIENT = re.compile(r"(x|y|z|yaw) *[\^_]? *([0-7])", re.IGNORECASE)
_TITLE = re.compile(r'[\s"]*[^\W\d_]{2}')  # it begins with a word
_NAME_THE_COLUMNS = "name the columns in a first line, such as x,y,z,yaw or t,x,y,z"
_OPEN_SEA = 5.0  # degrees; there is no land so near to latitude 0 and longitude 0
_GEOGRAPHIC_SPREAD = 0.005  # of the distance from the origin: 25 km at latitude 45
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|summe|somme|average|mean) ?:?", re.IGNORECASE)
_MERGINGS = 6
_CLOSE = np.array([[1e-4], [1e-3], [0.01], [0.1], [1.0]])  # position to snap, of a merged piece
POLYNOMIAL_COLUMNS = ["duration"] + [
    f"{axis}^{power}" for axis in ("x", "y", "z", "yaw") for power in range(TERMS)
]
_VECTORS = {
    "position": ("x", "y", "z"),
    "velocity": ("vx", "vy", "vz"),
    "acceleration": ("ax", "ay", "az"),
    "jerk": ("jx", "jy", "jz"),
    "attitude": ("qx", "qy", "qz", "qw"),
}
_UNITS: dict[str, headings.Units] = {
    **dict.fromkeys([*_VECTORS["position"], "corridor"], headings.LENGTHS),
    **dict.fromkeys(["time", "hold"], headings.SECONDS),
    **dict.fromkeys(["yaw", "pitch", "roll"], headings.ANGLES),
    **dict.fromkeys(_VECTORS["velocity"], headings.SPEEDS),
    **{key: {"m/s2": 1.0, "m/s²": 1.0} for key in _VECTORS["acceleration"]},
    **{key: {"m/s3": 1.0, "m/s³": 1.0} for key in _VECTORS["jerk"]},
    **{key: {} for key in _VECTORS["attitude"]},
    "yaw_rate": headings.RATES,
}
_AXES = {"x", "y", "z", "px", "py", "pz"}
_ALIASES = {"t": "time", "timestamp": "time", "psi": "yaw", "px": "x", "py": "y", "pz": "z"}
_DURATION_ALIASES = dict.fromkeys(["t", "dt", "time"], "duration")
_LABELS = {"id", "index", "n", "no", "number", "waypoint", "wp", "point", "pos", "position"}
_Meaning = tuple[str, float | None]  # a key of `_UNITS`, and the factor to SI if a unit is named


def read_path(path: Path) -> list[Waypoint] | Curve:
    table = find_table(path, io.BytesIO(read_at_most(path, MAX_BYTES)), _names_an_axis)
    width = len(table.names) or _width_without_header(table)
    if width > _MOST_COLUMNS:
        raise SymtrackError(f"{path}: over the limit of {_MOST_COLUMNS} columns")
    if width >= len(POLYNOMIAL_COLUMNS) or any(map(_COEFFICIENT.fullmatch, table.names)):
        return _polynomials(table)
    if not table.names:
        if width != 3:
            raise SymtrackError(f"{path} has {width} columns, and no header: {_NAME_THE_COLUMNS}")
        return _waypoints(table, {column: (axis, None) for column, axis in enumerate("xyz")})
    if sum(map(_names_an_axis, table.names)) < 3:
        raise error_at(
            path,
            table.header_line,
            f"{table.delimiter.join(table.names)!r:.80} is no row of numbers, and no header "
            f"with x, y and z: correct it, or {_NAME_THE_COLUMNS}",
        )
    meanings = {column: _meaning(table, column) for column in range(width)}
    return _waypoints(table, {column: each for column, each in meanings.items() if each})


def _names_an_axis(heading: str) -> bool:
    return not _AXES.isdisjoint(headings.words(heading)) or bool(_COEFFICIENT.fullmatch(heading))


def _width_without_header(table: Table) -> int:
    """Return the first row's. A first waypoint that was mistyped must not pass for a title."""
    for line, title in table.titles:
        if not (is_comment(title) or _TITLE.match(title)):
            problem = f"expected three or more numbers, and not {title!r:.40}"
            raise error_at(table.path, line, f"{problem}: correct it, or put # before a title")
    first = Block(table.head.numbers[:1], [table.head.lines[0].partition(" #")[0]])
    return len(trimmed(next(split_rows(table.path, first, table.delimiter)).cells))


def _meaning(table: Table, column: int) -> _Meaning | None:
    """Return what a column holds, or None if it holds labels."""
    if found := headings.meaning(table.heading(column), _UNITS, _ALIASES):
        return found
    words = set(headings.words(table.names[column]))
    if all(is_remark(word) for word in words - _LABELS):
        return None
    problem = f"the column {table.heading(column)!r:.40} is unknown, or its unit is"
    found = headings.meaning(headings.without_unit(table.heading(column)), _UNITS, _ALIASES)
    if found and _UNITS[found[0]]:
        remedy = f"It may be headed {headings.examples(found[0], _UNITS[found[0]])}"
    else:
        remedy = f"The headings are {', '.join(_UNITS)}; and name or comment, for one to ignore"
    raise error_at(table.path, table.header_line, f"{problem}. {remedy}")


def _read_rows(table: Table, columns: list[int]) -> tuple[list[Row], Floats]:
    """Return every row, and the numbers in those columns."""
    reader, rows = RowReader(table, columns), list[Row]()
    for block in table.body:
        rows += reader.rows(reader.without_comments(block))
        if len(rows) > MAX_WAYPOINTS:
            raise SymtrackError(f"{table.path}: over the limit of {MAX_WAYPOINTS} rows")
    if not rows:
        raise SymtrackError(f"{table.path} has a header, and no row below it")
    return rows, reader.numbers(rows, reader.decimal_mark(rows))


def _waypoints(table: Table, meanings: dict[int, _Meaning]) -> list[Waypoint]:
    rows, values = _read_rows(table, list(meanings))
    keys = [key for key, _ in meanings.values()]
    if len(set(keys)) < len(keys) or not set("xyz") <= set(keys):
        raise SymtrackError(f"{table.path}: it needs x, y and z, and no column twice")
    for column, name in enumerate(table.names[1:], 1):  # the first may be an index, as of pandas
        for line, cells in () if name else rows:
            if cells[column]:
                raise error_at(table.path, line, f"column {column + 1} has no heading")
    for label in filter(_SUMMARY.fullmatch, rows[-1].cells):
        problem = f"{label!r} looks like a summary, and no waypoint: delete that row"
        raise error_at(table.path, rows[-1].line, problem)
    unitless = {key for key, factor in meanings.values() if factor is None and _UNITS[key]}
    _require_si(table, {key: values[:, i] for i, key in enumerate(keys) if key in unitless})
    values *= [factor or 1.0 for _, factor in meanings.values()]
    if "time" in keys and len(values) > 1:  # times may be dates
        values[:, keys.index("time")] -= np.nan_to_num(values[0, keys.index("time")])
    waypoints = []
    for (line, _), row in zip(rows, values.tolist(), strict=True):
        given: dict[str, Any] = {k: x for k, x in zip(keys, row, strict=True) if not math.isnan(x)}
        for vector, parts in _VECTORS.items():
            if vector == "position" or not given.keys().isdisjoint(parts):
                given[vector] = [given.pop(part, None) for part in parts]
        if None in given["position"]:
            raise error_at(table.path, line, "x, y or z is missing")
        waypoints.append(validate(Waypoint, given, f"{table.path}, line {line}"))
    try:
        require_increasing(waypoints)
    except ValueError as error:
        raise SymtrackError(f"{table.path}: {error}") from None
    return waypoints


def _require_si(table: Table, columns: dict[str, Floats]) -> None:
    """Refuse columns that name no unit, and seem to be in another than SI."""
    for key, values in columns.items():
        remedy = f"head it {headings.examples(key, _UNITS[key])}"
        table.require_no_unit_in_titles(key, _UNITS[key], remedy)
        if _UNITS[key] is headings.ANGLES:
            angles = np.abs(values[~np.isnan(values)])
            whole_numbers = (angles == angles.round()).all()
            if (largest := angles.max(initial=0)) > (math.pi if whole_numbers else 4 * math.pi):
                raise SymtrackError(
                    f"{table.path}: {key} reaches {largest:g}, which looks like degrees: {remedy}"
                )
    if {"x", "y"} <= columns.keys() and _looks_geographic(columns["x"], columns["y"]):
        raise SymtrackError(
            f"{table.path}: {columns['x'][0]:.9g}, {columns['y'][0]:.9g} and the rest look like "
            "latitudes and longitudes: convert them to metres from the origin or, if they are "
            "metres, head the columns x_m,y_m,z_m"
        )


def _looks_geographic(x: Floats, y: Floats) -> bool:
    """Return whether points crowd together as degrees do, far from the origin."""
    smaller, larger = sorted([np.abs(x).max(), np.abs(y).max()])
    if not (smaller <= 90 and _OPEN_SEA < larger <= 180):
        return False
    return 0 < max(np.ptp(x), np.ptp(y)) < _GEOGRAPHIC_SPREAD * larger


def _polynomial_columns(table: Table) -> list[int]:
    """Return the places of `POLYNOMIAL_COLUMNS`."""
    if not table.names:
        return list(range(len(POLYNOMIAL_COLUMNS)))
    names = []
    for heading in map(table.heading, range(len(table.names))):
        if headings.meaning(heading, {"duration": {"s": 1.0}}, _DURATION_ALIASES):
            heading = "duration"
        elif coefficient := _COEFFICIENT.fullmatch(heading):
            heading = f"{coefficient[1].lower()}^{coefficient[2]}"
        names.append(heading)
    for name in POLYNOMIAL_COLUMNS:
        if names.count(name) != 1:
            raise error_at(
                table.path,
                table.header_line,
                f"it has {names.count(name)} columns headed {name}. A polynomial piece needs one "
                "each of duration, x^0 to x^7, y^0 to y^7, z^0 to z^7 and yaw^0 to yaw^7, in SI",
            )
    return [names.index(name) for name in POLYNOMIAL_COLUMNS]


def _polynomials(table: Table) -> Curve:
    rows, values = _read_rows(table, _polynomial_columns(table))

    def error(row: int | np.intp, problem: str) -> SymtrackError:
        return error_at(table.path, rows[row].line, problem)

    counts = np.isfinite(values).sum(axis=1)
    if (wrong := counts != len(POLYNOMIAL_COLUMNS)).any():
        raise error(
            wrong.argmax(),
            f"a polynomial piece is a duration and 8 coefficients for each of x, y, z and yaw: "
            f"33 numbers, and not {counts[wrong.argmax()]}",
        )
    durations = values[:, 0]
    if (wrong := (durations < 1e-6) | (durations > MAX_DURATION)).any():
        raise error(wrong.argmax(), f"a duration of {durations[wrong.argmax()]:g} s")
    with np.errstate(over="ignore"):
        pieces = values[:, 1:].reshape(-1, 4, TERMS).swapaxes(1, 2) * powers(durations, TERMS)
    if (wrong := ~(np.abs(pieces) <= 1e9).all(axis=(1, 2))).any():
        raise error(wrong.argmax(), "its coefficients are too large")
    turns = np.round((pieces[:-1, :, 3].sum(axis=1) - pieces[1:, 0, 3]) / math.tau)
    pieces[1:, 0, 3] += math.tau * np.cumsum(turns)
    curve = Curve(durations, pieces)
    if jump := curve.first_jump():
        raise error(*jump)
    return curve


def write_polynomials(path: Path, curve: Curve) -> int:
    """Return the number of pieces. Where there are too many for a Crazyflie, some are merged."""
    if curve.pieces.shape[2] > 4:
        raise SymtrackError("Crazyswarm's polynomials cannot hold a roll or a pitch")
    merged = curve
    for _ in range(_MERGINGS):
        for parity in (0, 1) * (len(merged.durations) > CRAZYFLIE_PIECES):
            merged = _merged(merged, parity, curve)
    curve = merged if len(merged.durations) <= CRAZYFLIE_PIECES else curve
    coefficients = (curve.pieces / powers(curve.durations, TERMS)).swapaxes(1, 2)
    rows = np.column_stack([curve.durations, coefficients.reshape(len(coefficients), -1)])
    write_table(path, POLYNOMIAL_COLUMNS, [rows])
    return len(rows)


def _merged(curve: Curve, parity: int, original: Curve) -> Curve:
    """With pairs of pieces made one, wherever that stays close to the original."""
    firsts, ends = np.arange(parity, len(curve.durations) - 1, 2), curve.ends(4)
    durations, pieces = curve.durations.copy(), curve.pieces.copy()
    spans = durations[firsts] + durations[firsts + 1]
    pairs = Curve(spans, hermite(spans, ends[firsts, 0], ends[firsts + 1, 1]))
    shares = (np.arange(24)[:, None] + 0.5) / 24
    errors = pairs.derivatives((pairs.knots[:-1] + shares * spans).ravel())
    errors -= original.derivatives((curve.knots[firsts] + shares * spans).ravel())
    close = (np.abs(errors).max(axis=1) < _CLOSE).all(axis=0).reshape(24, -1).all(axis=0)
    durations[firsts[close]], pieces[firsts[close]] = spans[close], pairs.pieces[close]
    return Curve(*(np.delete(each, firsts[close] + 1, axis=0) for each in (durations, pieces)))
