"""Refuses columns that name no unit, where the flight shows that they may not be in SI."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from symtrack_ros import headings
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Quaternion
from symtrack_ros.logs.csv_columns import UNITS, Column
from symtrack_ros.logs.flight import Series, known
from symtrack_ros.tables.header import Table
from symtrack_ros.vehicles.state import ATTITUDE, POSITION, RATE, VELOCITY

_SAMPLES = 2000  # at which the motion is looked at
_SPAN = 0.25  # s to either side of a sample, over which it is differentiated
_GRAVITY = 9.81  # m/s²
_FASTEST = 100.0  # m/s; the fastest racers reach about 60
_FASTEST_TURN = 35.0  # rad/s, the range of a flight controller's gyroscope
_TILT_IN_WIND = 0.35  # rad, with which a multirotor hovers in a strong wind
_TILT_MARGIN = 3.0  # times the tilt that gives its acceleration; degrees would be 57 times
_TILT_PER_SPEED = 0.05  # rad per m/s, against a large drag
_LOST_HEADING = 0.5  # rad, RMS; no controller that follows a heading is so far off
_NOISE = 0.5  # m/s or rad/s, by which a poor estimate of the twist may be off
_MISMATCH = 20.0  # times the pose's own rate of change; the nearest wrong unit gives 57 or 100


class UnitCheck:
    def __init__(self, table: Table, columns: Mapping[str, Column]) -> None:
        self._table, self._columns = table, columns
        self._unitless = {k: c for k, c in columns.items() if c.factor is None and UNITS[k]}

    def _refuse(self, keys: Sequence[str], evidence: str) -> None:
        """Raise an error if any of these columns is there, and states no unit."""
        for key in (each for each in keys if each in self._unitless):
            alike = [each for each in self._unitless if UNITS[each] is UNITS[key] and each != key]
            likewise = f"; and likewise for {', '.join(alike)}" if alike else ""
            remedy = self._unitless[key].remedy()
            raise SymtrackError(f"{self._table.path}: {evidence}: {remedy}{likewise}")

    def columns(self, values: Mapping[str, Floats]) -> None:
        """Check each column by its own numbers, and by what the titles say."""
        for key, column in self._unitless.items():
            name = self._table.names[column.place]
            self._table.require_no_unit_in_titles(name, UNITS[key], column.remedy())
            if UNITS[key] is headings.ANGLES:
                self._angle(key, values[key])
            elif UNITS[key] is headings.RATES and _exceeds(values[key], _FASTEST_TURN):
                self._refuse([key], f"{key} exceeds {_FASTEST_TURN:g}, which looks like degrees")

    def _angle(self, key: str, angles: Floats) -> None:
        # Pitch is within a quarter turn by its definition; the others may be unwrapped.
        most = 0.51 * math.pi if key.endswith("pitch") else 4 * math.pi
        if (largest := np.abs(angles[np.isfinite(angles)]).max(initial=0)) > most:
            self._refuse([key], f"{key} reaches {largest:g}, which looks like degrees")
        prefix = "ref_" if key.startswith("ref_") else ""
        for other in prefix + "roll", prefix + "pitch":
            if other in self._columns and self._columns[other].factor not in (None, 1.0):
                self._refuse([key], f"{other} is in degrees, and {key} names no unit")

    def times(self, series: Series) -> None:
        if (step := series.period()) >= 1:
            self._refuse(["t"], f"t goes in steps of {step:g}, which may not be seconds")

    def motion(self, series: Series, prefix: str) -> None:
        """Check the position, the tilt and the twist against the path that they describe."""
        if not len(times := _spread_times(series)):
            return

        def refuse(keys: Sequence[str], evidence: str) -> None:
            owner = "the reference" if prefix else "the vehicle"
            self._refuse([prefix + key for key in keys], f"{owner} {evidence}")

        before, now, after = (_nearest(series, times + shift) for shift in (-_SPAN, 0, _SPAN))
        span = np.maximum(after.times - before.times, _SPAN)
        speed = _typical((after.values - before.values)[POSITION] / span)
        if speed > _FASTEST:
            refuse("xyz", f"moves at {speed:.0f} m/s, so its position may not be in metres")

        acceleration = (
            _typical((after.values - 2 * now.values + before.values)[POSITION]) / _SPAN**2
        )
        needed = _TILT_MARGIN * acceleration / _GRAVITY + _TILT_PER_SPEED * speed
        tilt = 2 * math.asin(min(_typical(now.values[ATTITUDE][:2]), 1.0))
        if tilt > _TILT_IN_WIND + needed:
            evidence = f"tilts by {tilt:.2f} rad, which its path does not need"
            refuse(["roll", "pitch"], f"{evidence}, so that looks like degrees")

        stated = _typical(now.values[VELOCITY])
        if speed > 0 and stated > _NOISE + _MISMATCH * speed:
            refuse(
                ["vx", "vy", "vz"], f"moves at {speed:.2g} m/s, and its velocity is {stated:.3g}"
            )

        turn = Quaternion(*before.values[ATTITUDE]).inverse() * Quaternion(*after.values[ATTITUDE])
        rate = _typical(2 * np.array(turn[:3]) / span)
        stated = _typical(_mean_rates(series, before.times, after.times))
        if rate > 0 and stated > _NOISE + _MISMATCH * rate:
            refuse(["wx", "wy", "wz"], f"turns at {rate:.2g} rad/s, and its rate is {stated:.3g}")

    def heading(self, state: Series, reference: Series) -> None:
        """Check the yaw against the reference's, as a few degrees read as radians are far off."""
        if self._unitless.keys().isdisjoint(["yaw", "ref_yaw"]):
            return
        if not len(times := _spread_times(state)) or not len(reference.times):
            return
        goal = Quaternion(*reference.sampled(times)[ATTITUDE])
        turn = goal.inverse() * Quaternion(*_nearest(state, times).values[ATTITUDE])
        errors = 2 * np.arctan2(np.abs(turn.z), np.abs(turn.w))
        errors = errors[np.isfinite(errors)]
        if len(errors) and (error := math.sqrt(np.mean(errors**2))) > _LOST_HEADING:
            evidence = f"the yaw is {error:.2f} rad off its reference, which looks like degrees"
            self._refuse(["yaw", "ref_yaw"], evidence)


def _exceeds(values: Floats, most: float) -> bool:
    """Return whether more than a crash's few samples are larger than that."""
    return bool(np.count_nonzero(np.abs(values) > most) > 0.01 * len(values))


def _spread_times(series: Series) -> Floats:
    return series.times[:: 1 + len(series.times) // _SAMPLES]


def _nearest(series: Series, times: Floats) -> Series:
    """Return the first sample at or after each time, or else the last."""
    return series.where(np.searchsorted(series.times, times).clip(max=len(series.times) - 1))


def _mean_rates(series: Series, starts: Floats, ends: Floats) -> Floats:
    """Return the mean body rate over each span, in which vibration cancels as it does in a pose."""
    shares = np.linspace(0, 1, 25)[:, None]
    samples = _nearest(series, (starts + shares * (ends - starts)).ravel()).values[RATE]
    return samples.reshape(3, len(shares), -1).mean(axis=1)


def _typical(vectors: Floats) -> float:
    """Return the median length of those of (components, samples) that are known, or else 0."""
    lengths = np.linalg.norm(vectors[:, known(vectors)], axis=0)
    return float(np.median(lengths)) if len(lengths) else 0.0
