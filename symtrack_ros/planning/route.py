"""From waypoints to the conditions on two splines, which give a curve for any timing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import IDENTITY, UP, Flags, Floats, Indices, Quaternion
from symtrack_ros.planning.allocation import Spans
from symtrack_ros.planning.corridors import Confined, Region
from symtrack_ros.planning.curves import LEVEL, TERMS, Curve
from symtrack_ros.planning.mission import Waypoint
from symtrack_ros.planning.spline import Spline

SAME = 1e-6  # m or rad, and their rates
INSTANT = 1e-4  # s, of a route that goes nowhere
SWING = 0.5  # of the longest side of the waypoints' box, that the path may go outside it
YAW_SWING = 1.0  # rad, likewise
_FREE = (None, None, None)


class Knots(NamedTuple):
    """A row for each waypoint. NaN is free."""

    moves: Floats  # (knots, position to jerk, xyz)
    turns: Floats  # (knots, angle to acceleration, yaw and perhaps a quaternion)
    times: Floats  # s, of arrival
    holds: Floats  # s at rest here
    radii: Floats  # m, of the corridor on the way here
    numbers: Floats  # of the waypoint, from 1

    def taken(self, rows: Indices) -> Knots:
        return Knots(*(field[rows] for field in self))

    def unturned(self) -> Knots:
        return self._replace(turns=np.zeros((len(self.times), 3, 1)))

    def moving(self) -> Flags:
        """Where a derivative of position is stated and is not zero."""
        return np.max(np.abs(self.moves[:, 1:]) > SAME, axis=(1, 2))

    def turning(self) -> Flags:
        """Likewise for the angles."""
        return np.max(np.abs(self.turns[:, 1:]) > SAME, axis=(1, 2))

    def lengths(self) -> Floats:
        return np.linalg.norm(self.moves[1:, 0] - self.moves[:-1, 0], axis=1)


def knots_of(
    waypoints: Sequence[Waypoint], corridor: float | None, before: Floats, joined: bool
) -> Knots:
    """`before` is (ORDERS, columns): the vehicle's motion, which is the first knot if `joined`.

    Otherwise it gives only the attitude that holds until a waypoint states one.
    """
    moves = np.array(
        [
            (w.position, w.velocity or _FREE, w.acceleration or _FREE, w.jerk or _FREE)
            for w in waypoints
        ],
        float,
    )
    times, holds, radii, yaw_rates = np.array(
        [(w.time, w.hold, w.corridor or corridor, w.yaw_rate) for w in waypoints], float
    ).T
    angles = _angles(waypoints, before[0, 3:], joined)
    turns = np.full((len(waypoints), 3, angles.shape[1]), np.nan)
    turns[:, 0], turns[:, 1, 0] = angles, yaw_rates
    knots = Knots(moves, turns, times, holds, radii, np.arange(1.0, len(waypoints) + 1))
    if joined:
        knots = knots.taken(np.append(0, np.arange(len(waypoints))))
        knots.moves[0], knots.turns[0] = before[:4, :3], 0.0
        knots.turns[0, 0, 1:] = LEVEL[: angles.shape[1] - 1]
        knots.turns[0, :, : before.shape[1] - 3] = before[:3, 3:]
        knots.times[0], knots.holds[0], knots.numbers[0] = 0.0, np.nan, 0
    knots.times[0] = np.nan_to_num(knots.times[0])
    return knots._replace(times=knots.times - knots.times[0])


def _angles(waypoints: Sequence[Waypoint], start: Floats, joined: bool) -> Floats:
    """Rows of the yaw; or, if anything tilts, of `start`'s yaw and a quaternion. Free rows are NaN.

    Each is the short way round from the one before.
    """
    if len(start) == 1 and not any(waypoint.tilts for waypoint in waypoints):
        yaws = np.array([start[0], *(waypoint.heading() for waypoint in waypoints)], float)
        given = ~np.isnan(yaws)
        if given[1:].any():
            yaws[given] = np.unwrap(yaws[given])
        rows = yaws[:, None]
    else:
        unturn = Quaternion.exp(UP * -float(start[0]))
        first = Quaternion(*start[1:]) if len(start) > 1 else IDENTITY
        attitudes = [first, *((stated := w.quaternion()) and unturn * stated for w in waypoints)]
        series = Quaternion(*np.transpose([each for each in attitudes if each])).continuous()
        rows = np.full((len(attitudes), 5), np.nan)
        rows[[bool(each) for each in attitudes]] = np.column_stack(
            [start[0] + 0 * series.w, *series]
        )
    if not joined and np.isnan(rows[1, 0]):
        rows[1] = rows[0]
    return rows[1:]


def _latest(angles: Floats) -> Floats:
    given = ~np.isnan(angles[:, 0])
    return angles[given][np.cumsum(given) - 1]


def _without_repeats(knots: Knots) -> Knots:
    """An untimed waypoint that adds no move or turn is merged into the one before."""
    turned = np.abs(np.diff(_latest(knots.turns[:, 0]), axis=0)).max(axis=1)
    moving = knots.moving() | knots.turning()
    repeats = (np.maximum(knots.lengths(), turned) < SAME) & ~_beside_knots(moving)
    repeats &= np.isnan(knots.times[1:])
    if not repeats.any():
        return knots
    firsts = np.flatnonzero(np.append(True, ~repeats))
    merged = Knots(*(np.fmax.reduceat(field, firsts) for field in knots))
    holds = np.where(merged.holds >= 0, np.add.reduceat(np.nan_to_num(knots.holds), firsts), np.nan)
    return merged._replace(holds=holds, radii=knots.radii[firsts], numbers=knots.numbers[firsts])


def _stop(conditions: Floats, where: Flags | Indices | list[int]) -> None:
    """Every derivative that is free becomes zero."""
    derivatives = conditions[where, 1:]
    conditions[where, 1:] = np.where(np.isnan(derivatives), 0.0, derivatives)


def _beside(pieces: Flags) -> Flags:
    """The knots at either end of those pieces."""
    return np.append(pieces, False) | np.append(False, pieces)


def _beside_knots(knots: Flags) -> Flags:
    """The pieces on either side of those knots."""
    return knots[1:] | knots[:-1]


class Route:
    """Position has the least snap, and the angles the least jerk.

    `bounds` are (2, 3). An untimed leg longer than 2.5 `run_up`s is flown straight and at one
    speed, but for that distance at each end: one polynomial would average half of its top speed.
    """

    def __init__(self, knots: Knots, bounds: Floats, run_up: float) -> None:
        knots = _without_repeats(knots.taken(np.arange(len(knots.times))))
        if len(knots.times) == 1:
            if (knots.moving() | knots.turning()).any():
                raise SymtrackError("a single waypoint is a hover, so its derivatives are zero")
            knots = knots.taken(np.array([0, 0]))
            knots.times[1], knots.holds[:] = np.nan_to_num(knots.holds[0]) or INSTANT, np.nan
        resting = (knots.holds >= 0) | (np.arange(len(knots.holds)) == len(knots.holds) - 1)
        knots.turns[resting, 0] = _latest(knots.turns[:, 0])[resting]
        moving, turning = knots.moving(), knots.turning()
        # Slowing the whole leaves the shape as it is, unless a derivative is stated.
        self.scales = not (moving.any() or turning.any())
        waits = (knots.lengths() < SAME) & ~_beside_knots(moving)
        resting[0] = True
        _stop(knots.moves, resting | _beside(waits))
        given = np.flatnonzero(~np.isnan(knots.turns[:, 0, 0]))
        steady = np.abs(np.diff(knots.turns[given, 0], axis=0)).max(axis=1) < SAME
        _stop(knots.turns, resting)
        _stop(knots.turns, given[_beside(steady & ~_beside_knots(turning[given]))])
        self.turns = bool(turning.any() or not steady.all())

        knots, self.spans = _with_holds(knots)
        knots, self.spans, self.cruise = _with_cruises(knots, self.spans, run_up)
        self.driven = _beside_knots(knots.moving() | knots.turning())
        self.holding = knots.lengths() < SAME
        self.holding &= knots.numbers[1:] == knots.numbers[:-1]
        self.numbers = knots.numbers[1:].astype(int)  # of the waypoint that each piece leads to
        self.path, self.angles = Spline(knots.moves), Spline(knots.turns)
        points, count = knots.moves[:, 0], len(self.cruise)
        self._cruising = np.flatnonzero(self.cruise)
        self._cruise_chords = points[self._cruising + 1] - points[self._cruising]
        swing = np.inf if moving.any() else SWING * np.ptp(points, axis=0).max()
        low = np.maximum(bounds[0], points.min(axis=0) - swing)
        high = np.minimum(bounds[1], points.max(axis=0) + swing)
        region = Region.box(count, low, high).with_corridors(points, knots.radii[1:])
        attitudes = _attitude_region(knots.turns[:, 0], np.inf if turning.any() else YAW_SWING)
        self._moves = Confined(self.path, region)
        self._turns = Confined(self.angles, attitudes, bend=False)

    def set_cruise(self, durations: Floats) -> None:
        if len(at := self._cruising):
            velocities = self._cruise_chords / durations[at, None]
            self.path.values[at, 1] = self.path.values[at + 1, 1] = velocities

    def cruise_slopes(self, by_condition: Floats) -> Floats:
        """The gradient in the log durations that passes through `set_cruise`."""
        paid = np.einsum("nc,nc->n", by_condition[:, 1], self.path.values[:, 1])
        return -(paid[:-1] + paid[1:]) * self.cruise

    def curve(self, durations: Floats) -> Curve:
        self.set_cruise(durations)
        pieces = np.zeros((len(durations), TERMS, 3 + self.angles.values.shape[2]))
        pieces[..., :3] = self._moves.solve(durations)
        if self.turns:
            pieces[:, :6, 3:] = self._turns.solve(durations)
        else:
            pieces[:, 0, 3:] = self.angles.values[0, 0]
        return Curve(durations, pieces)


def _with_holds(knots: Knots) -> tuple[Knots, Spans]:
    """Each hold is a piece, with a span of its own."""
    spans, held = Spans.between(knots.times), knots.holds > 0
    if not held.any():
        return knots, spans
    waiting = np.where(held, knots.holds, 0.0)[:-1]
    totals = spans.totals - np.bincount(spans.of_piece, waiting, len(spans.totals))
    if (totals < 1e-3).any():
        late = knots.numbers[~np.isnan(knots.times)][1 + np.argmax(totals < 1e-3)]
        raise SymtrackError(f"the holds before waypoint {late:.0f} leave no time to reach it")
    of_piece = np.insert(spans.of_piece, np.flatnonzero(held), len(totals) + np.arange(held.sum()))
    rows = np.repeat(np.arange(len(held)), 1 + held)
    return knots.taken(rows), Spans(of_piece, np.append(totals, knots.holds[held]))


def _with_cruises(knots: Knots, spans: Spans, run_up: float) -> tuple[Knots, Spans, Flags]:
    lengths = knots.lengths()
    long = spans.open() & (lengths > 2.5 * run_up)
    if not long.any():
        return knots, spans, long
    counts, starts = 1 + 2 * long, knots.moves[:-1, 0][long]
    steps = (knots.moves[1:, 0][long] - starts) * (run_up / lengths[long, None])
    ends = np.cumsum(counts)[long]
    knots = knots.taken(np.append(0, np.repeat(np.arange(1, len(long) + 1), counts)))
    for rows, points in (ends - 2, starts + steps), (ends - 1, knots.moves[ends, 0] - steps):
        knots.moves[rows], knots.turns[rows] = 0.0, np.nan
        knots.moves[rows, 0] = points
    cruise = np.zeros(counts.sum(), bool)
    cruise[ends - 2] = True
    return knots, spans._replace(of_piece=np.repeat(spans.of_piece, counts)), cruise


def _attitude_region(angles: Floats, swing: float) -> Region:
    """The yaw stays near its values, and a quaternion near the two that it is between."""
    count, columns = len(angles) - 1, angles.shape[1]
    if columns == 1:
        return Region.box(count, np.nanmin(angles, 0) - swing, np.nanmax(angles, 0) + swing)
    normals = _latest(angles)[:-1] + _latest(angles[::-1])[::-1][1:]
    normals[:, 0] = 0.0
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    # Both ends are at least 0.7 along that normal.
    return Region(normals[..., None], np.full((count, 1, 1), 0.35), np.full((count, 1, 1), 2.0))
