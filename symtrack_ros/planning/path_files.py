"""Paths in tables: waypoints, and the polynomials of Crazyswarm and uav_trajectories."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from symtrack_ros import headings
from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import validate
from symtrack_ros.planning.curves import TERMS, Curve
from symtrack_ros.planning.mission import (
    MAX_DURATION,
    MAX_WAYPOINTS,
    Waypoint,
    require_increasing,
)
from symtrack_ros.planning.pieces import hermite, powers
from symtrack_ros.tables import Table, read_table, write_table

MAX_BYTES = 16 << 20
CRAZYFLIE_PIECES = 31  # that fit in its 4 KiB of trajectory memory
_MOST_COLUMNS = 100
_COEFFICIENT = re.compile(r"(x|y|z|yaw) *\^", re.IGNORECASE)  # and not the ^ of m/s^2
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
_UNITS: dict[str, dict[str, float]] = {
    **dict.fromkeys([*_VECTORS["position"], "corridor"], headings.LENGTHS),
    **dict.fromkeys(["time", "hold"], headings.SECONDS),
    **dict.fromkeys(["yaw", "pitch", "roll"], headings.ANGLES),
    **{key: {"m/s": 1.0} for key in _VECTORS["velocity"]},
    **{key: {"m/s2": 1.0, "m/s²": 1.0} for key in _VECTORS["acceleration"]},
    **{key: {"m/s3": 1.0, "m/s³": 1.0} for key in _VECTORS["jerk"]},
    **{key: {} for key in _VECTORS["attitude"]},
    "yaw_rate": headings.per_second(headings.ANGLES),
}
_AXES = {"x", "y", "z", "px", "py", "pz"}
_ALIASES = {"t": "time", "timestamp": "time", "psi": "yaw", "px": "x", "py": "y", "pz": "z"}
_LABELS = {"", "id", "index", "n", "no", "number", "name", "label", "waypoint", "wp", "point"}
_LABELS |= {"comment", "comments", "note", "notes", "remark", "remarks", "description"}


def read_path(path: Path) -> list[Waypoint] | Curve:
    table = read_table(path, MAX_WAYPOINTS, MAX_BYTES)
    used = sorted({column for row in table.rows for column, cell in enumerate(row) if cell})
    if len(used) > _MOST_COLUMNS:
        raise SymtrackError(f"{path}: over the limit of {_MOST_COLUMNS} columns")
    names = (name for row in table.headers[:1] for name in row)
    if len(used) >= len(POLYNOMIAL_COLUMNS) or any(map(_COEFFICIENT.match, names)):
        return _polynomials(table, used)
    return _waypoints(table, used)


def _meaning(table: Table, name: str) -> tuple[str, float | None]:
    """A heading's key, or "" for a label; and the factor from any unit that it names to SI."""
    if found := headings.meaning(name, _UNITS, _ALIASES):
        return found
    if set(headings.words(name)) <= _LABELS | {"pos", "position"}:
        return "", None
    raise SymtrackError(
        f"{table.path}: the column {name.strip()!r:.40} is unknown, or its unit is. "
        f"The headings are {', '.join(_UNITS)}; and name or comment, for a column to ignore"
    )


def _waypoints(table: Table, used: list[int]) -> list[Waypoint]:
    headers = [h for h in table.headers if sum(bool(_AXES & set(headings.words(n))) for n in h) > 1]
    if headers:
        names = [headers[0][c] if c < len(headers[0]) else "" for c in used]
    elif len(used) == 3 and not table.has_headings:
        names = list("xyz")
    else:
        raise SymtrackError(
            f"{table.path} has {len(used)} columns, and no header with x, y and z: "
            "name the columns in a first line, such as x,y,z,yaw or t,x,y,z"
        )
    meanings = {c: _meaning(table, name) for c, name in zip(used, names, strict=True)}
    for column, name in zip(used, names, strict=True):
        if not name and column > used[0]:
            row = next(i for i, row in enumerate(table.rows) if any(row[column : column + 1]))
            raise table.error(row, f"column {column + 1} has no heading")
    columns = [column for column in used if meanings[column][0]]
    keys, factors = zip(*(meanings[column] for column in columns), strict=True)
    if len(set(keys)) < len(keys) or not set("xyz") <= set(keys):
        raise SymtrackError(f"{table.path}: it needs x, y and z, and no column twice")
    for label in filter(_SUMMARY.fullmatch, table.rows[-1]):
        raise table.error(-1, f"{label!r} looks like a summary, and no waypoint: delete that row")
    values = table.numbers(columns) * [factor or 1.0 for factor in factors]
    if "time" in keys and len(values) > 1:  # times may be dates
        values[:, keys.index("time")] -= np.nan_to_num(values[0, keys.index("time")])
    for key, angles, factor in zip(keys, values.T, factors, strict=True):
        if _UNITS[key] is headings.ANGLES and factor is None:
            headings.require_radians(table.path, key, angles)
    waypoints = []
    for index, row in enumerate(values.tolist()):
        given: dict[str, Any] = {key: x for key, x in zip(keys, row, strict=True) if x == x}
        for vector, parts in _VECTORS.items():
            if vector == "position" or not given.keys().isdisjoint(parts):
                given[vector] = [given.pop(part, None) for part in parts]
        if None in given["position"]:
            raise table.error(index, "x, y or z is missing")
        waypoints.append(validate(Waypoint, given, f"{table.path}, line {table.lines[index]}"))
    try:
        require_increasing(waypoints)
    except ValueError as error:
        raise SymtrackError(f"{table.path}: {error}") from None
    return waypoints


def _polynomials(table: Table, used: list[int]) -> Curve:
    names = ["".join(name.lower().split()).lstrip("#") for row in table.headers[:1] for name in row]
    if set(POLYNOMIAL_COLUMNS) <= set(names):
        used = [names.index(name) for name in POLYNOMIAL_COLUMNS]
    values = table.numbers(used)
    counts = np.isfinite(values).sum(axis=1)
    if (wrong := counts != len(POLYNOMIAL_COLUMNS)).any() or len(used) != len(POLYNOMIAL_COLUMNS):
        raise table.error(
            int(wrong.argmax()),
            f"a polynomial piece is a duration and 8 coefficients for each of x, y, z and yaw: "
            f"33 numbers, and not {counts[wrong.argmax()]}",
        )
    durations = values[:, 0]
    if (wrong := (durations < 1e-6) | (durations > MAX_DURATION)).any():
        raise table.error(int(wrong.argmax()), f"a duration of {durations[wrong.argmax()]:g} s")
    with np.errstate(over="ignore"):
        pieces = values[:, 1:].reshape(-1, 4, TERMS).swapaxes(1, 2) * powers(durations, TERMS)
    if (wrong := ~(np.abs(pieces) <= 1e9).all(axis=(1, 2))).any():
        raise table.error(int(wrong.argmax()), "its coefficients are too large")
    turns = np.round((pieces[:-1, :, 3].sum(axis=1) - pieces[1:, 0, 3]) / math.tau)
    pieces[1:, 0, 3] += math.tau * np.cumsum(turns)
    curve = Curve(durations, pieces)
    if jump := curve.first_jump():
        raise table.error(*jump)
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
