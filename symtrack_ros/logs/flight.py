"""A flight, whatever kind of log it came from."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from symtrack_ros.autopilots.frames import attitude_from, flipped, from_ned
from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Flags, Floats, Quaternion, Vec3
from symtrack_ros.vehicles.state import ATTITUDE, LARGEST, POSITION, RATE, VELOCITY

MOST_SAMPLES = 20_000_000  # of one topic: 11 hours at 500 Hz
_BLOCK = 1 << 14  # samples whose temporaries stay in the cache
_STRAY = 10.0  # s from both neighbours
_RESET = 0.1  # s that a clock goes back
_STEADY, _SLOW = 10, 1.0  # samples on each side of that, and the most seconds between two


class Series(NamedTuple):
    times: Floats  # s, increasing, from the messages' own stamps
    values: Floats  # (columns, times); NaN where the log has no value

    @staticmethod
    def empty(columns: int = 0) -> Series:
        return Series(np.zeros(0), np.zeros((columns, 0)))

    @staticmethod
    def in_order(times: Floats, values: Floats, source: str) -> Series:
        """Sorted, with one sample per stamp, and without stamps that are far from all others."""
        series = Series(times, values).where(np.isfinite(times))
        require_one_run(series.times, lambda index: f"{source}, sample {index + 1}")
        if (np.diff(series.times) <= 0).any():
            series = series.where(np.unique(series.times, return_index=True)[1])
        return series.where(~strays(series.times))

    def where(self, kept: NDArray[Any]) -> Series:
        """By a mask or by indices."""
        if kept.dtype == bool and kept.all():
            return self
        indices = np.flatnonzero(kept) if kept.dtype == bool else kept
        return Series(self.times[indices], self.values.take(indices, axis=1))

    def at(self, times: Floats, columns: slice = slice(None)) -> Floats:
        return np.array([np.interp(times, self.times, column) for column in self.values[columns]])

    def sampled(self, times: Floats) -> Floats:
        """Return the values at those times, and NaN at any that it does not cover."""
        return np.where(self.covers(times), self.at(times), np.nan)

    def covers(self, times: Floats) -> Flags:
        """Which times are at a sample, or between two with no long gap."""
        steps = np.diff(self.times, prepend=-np.inf, append=np.inf)
        after = np.searchsorted(self.times, times - 1e-6)
        return (np.append(self.times, np.inf)[after] <= times + 1e-6) | (
            steps[after] <= self.longest_step()
        )

    def longest_step(self) -> float:
        """s; any longer is a gap."""
        return max(0.25, 2.5 * min(self.period(), 1.0))

    def period(self) -> float:
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0


def require_one_run(times: Floats, place: Callable[[int], str]) -> None:
    """Refuse a clock that goes back and runs on from there. `place` names a sample's place."""
    for back in np.flatnonzero(np.diff(times) < -_RESET)[:100].tolist():
        before, after = times[max(back - _STEADY, 0) : back - 1], times[back + 3 :][:_STEADY]
        around = np.append(np.diff(before), np.diff(after))
        steady = len(around) >= 2 * _STEADY - 3 and ((around >= 0) & (around < _SLOW)).all()
        if steady and after[0] < before[-1] - _RESET:
            raise SymtrackError(
                f"{place(back + 1)}: its time goes back by {times[back] - times[back + 1]:.1f} s, "
                "so it holds two flights, or its clock was set: give each part a log of its own"
            )


def strays(times: Floats) -> Flags:
    """Return which of these sorted times are far from all others, unless most are."""
    far = np.diff(times, prepend=-np.inf, append=np.inf) > _STRAY
    return far[1:] & far[:-1] & (far.mean() < 0.5)


class Event(NamedTuple):
    time: float
    text: str


@dataclasses.dataclass
class FlightLog:
    name: str
    state: Series  # `STATE_COLUMNS`
    reference: Series  # the same
    commands: Series  # as the vehicle was sent them
    channels: list[str]
    ranges: Floats | None = None  # (2, channels): the least and the most of each command
    signals: bool = False  # commands are motor outputs, logged on board as shares of the most
    rotor_positions: Floats | None = None  # (channels, 2) in FLU, where the order is not a file's
    heading_only: bool = False  # the reference's attitude has no roll or pitch
    phases: list[Event] = dataclasses.field(default_factory=list)  # as each begins
    events: list[Event] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    faults: list[str] = dataclasses.field(default_factory=list)  # that a supervisor met
    cut_short: bool = False
    unfinished: str = ""  # how the log shows that its mission did not finish
    supervised: bool = False  # the phases are a supervisor's
    setup: dict[str, Any] = dataclasses.field(default_factory=dict)  # by node
    latency: Series = dataclasses.field(default_factory=lambda: Series.empty(1))  # s, of commands

    def during(self, times: Floats, *names: str) -> Flags:
        """Which times are in one of those phases."""
        chosen = np.array([False, *(phase.text in names for phase in self.phases)])
        return chosen[np.searchsorted([phase.time for phase in self.phases], times, "right")]


def blocks(count: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK))


def known(values: Floats) -> Flags:
    """Which samples of (columns, samples) have every column."""
    return np.logical_and.reduce([np.abs(column) < LARGEST for column in values])


def require_few(samples: int) -> None:
    if samples > MOST_SAMPLES:
        raise SymtrackError(f"the log is over the limit of {MOST_SAMPLES:,} samples")


def from_ned_and_frd(values: Floats) -> None:
    """`STATE_COLUMNS`, in place."""
    for block in blocks(values.shape[1]):
        part = values[:, block]
        part[:] = np.array(
            [
                *from_ned(*part[POSITION]),
                *attitude_from(part[6], *part[3:6]),
                *from_ned(*part[VELOCITY]),
                *flipped(*part[RATE]),
            ]
        )


def settle_conventions(series: Series, body_velocity: bool, source: str) -> list[str]:
    """Bring a series of states to `STATE_COLUMNS` in place, and say what was not as declared.

    Many sources put their velocity in the other frame, or leave a twist at zero.
    """
    times, values = series
    with np.errstate(all="ignore"):
        for block in blocks(len(times)):
            values[ATTITUDE, block] = Quaternion(*values[ATTITUDE, block]).normalized()
        finite = np.flatnonzero(known(values[ATTITUDE]))
        attitudes = values[ATTITUDE] if len(finite) == len(times) else values[ATTITUDE, finite]
        flips = np.einsum("ij,ij->j", attitudes[:, 1:], attitudes[:, :-1]) < 0
        values[ATTITUDE, finite[1:][np.cumsum(flips) % 2 == 1]] *= -1.0  # so that it interpolates

        notes = []
        for name, twist, pose in ("velocity", VELOCITY, POSITION), ("body rate", RATE, ATTITUDE):
            if len(times) and not values[twist].any() and np.ptp(values[pose], axis=1).max() > 0.02:
                values[twist] = np.nan
                notes.append(f"The {name} of {source} is always zero, so it was left out")
        as_world, as_body = _velocity_misfits(series)
        if as_world < 0.5 * as_body if body_velocity else as_body < 0.5 * as_world:
            body_velocity = not body_velocity
            frame = "body" if body_velocity else "world"
            notes.append(f"The velocity of {source} fits its motion only in the {frame} frame")
        for block in blocks(len(times) * body_velocity):
            values[VELOCITY, block] = _turned(values[:, block])
    return notes


def _turned(values: Floats) -> Floats:
    return np.array(Quaternion(*values[ATTITUDE]).matrix() @ Vec3(*values[VELOCITY]))


def _velocity_misfits(series: Series) -> tuple[float, float]:
    """m/s between the change of position and the velocity, read in the world and in the body."""
    times, values = series
    first = np.arange(0, len(times), 1 + len(times) // 2000)
    last = np.searchsorted(times, times[first] + 0.1).clip(max=len(times) - 1)
    before, after, spans = values[:, first], values[:, last], times[last] - times[first]
    moved = (after[POSITION] - before[POSITION]) / spans
    readings = before[VELOCITY] + after[VELOCITY], _turned(before) + _turned(after)
    misfits = np.linalg.norm(0.5 * np.array(readings) - moved, axis=1)
    misfits = misfits[:, known(misfits) & (spans < 0.5)]
    world, body = np.quantile(misfits, 0.9, axis=1) + 0.01 if misfits.size else (1.0, 1.0)
    return world, body
