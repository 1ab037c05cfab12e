"""The references that the supervisor makes for itself, so that it needs no planner."""

import math
from collections.abc import Sequence

import numpy as np

from symtrack_ros.geometry import Floats, Quaternion
from symtrack_ros.planning.curves import ORDERS, Curve
from symtrack_ros.planning.glides import glides
from symtrack_ros.planning.limits import Body, Envelope
from symtrack_ros.planning.schedule import ReferenceBuffer
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.state import STATE, State

CLIMB, DESCENT, TOUCHDOWN = 0.5, 0.8, 0.3  # m/s
BRAKING = 5.0  # m/s², under gravity
_FLARE = 1.5  # m above the ground, from which it descends slowly
_EASING = 1.0  # s, of each change in the rate of climb
_BRAKING_TIMES = 0.4 * 1.25 ** np.arange(30.0)  # s
_STEP, _ROWS = 0.01, 20  # s between rows; rows made at once


class Manoeuvre:
    def __init__(self, body: Body, curve: Curve, start: float) -> None:
        self._body, self._curve, self._start, self._rows = body, curve, start, ReferenceBuffer()
        self.end = start + curve.duration

    def row(self, time: float) -> Sequence[float]:
        if (row := self._rows.at(time)) is None:
            times = time + _STEP * np.arange(_ROWS)
            rows = self._body.rows(self._curve.derivatives(times - self._start)).T.tolist()
            self._rows = ReferenceBuffer()
            self._rows.add(times.tolist(), rows)
            row = rows[0]
        return row

    def motion(self, time: float) -> Floats:
        return self._curve.motion_at(time - self._start)


class Manoeuvres:
    """A *motion* is a curve's (ORDERS, columns) at one time."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._body, self._upright = Body(vehicle), bool(vehicle.gravity)
        limits = vehicle.limits()._replace(speed=math.inf)  # braking can only lower it
        limits = (
            limits._replace(acceleration=BRAKING)
            if self._upright
            else limits._replace(rate=math.inf)
        )
        self._envelope = Envelope(self._body, limits, 0.4)
        self.deceleration = min(
            limits.acceleration,
            0.6 * np.abs(vehicle.response()[:3] * vehicle.action_range()[1]).max(),
        )
        self.brake(self.motion_of([[0.0] * 6 + [1.0] + [0.0] * 6]), 0.0)  # which compiles flatness

    def motion_of(self, rows: Sequence[Sequence[float]]) -> Floats:
        """From a state's columns; with two more, each a `_STEP` earlier, its acceleration too."""
        position, attitude, velocity, rate = State.from_columns(rows[0][STATE])
        motion, attitude = np.zeros((ORDERS, 4 if self._upright else 8)), attitude.normalized()
        motion[0, :3], motion[1, :3] = position, velocity
        if self._upright:
            motion[:2, 3] = 2.0 * math.atan2(attitude.z, attitude.w), rate.z
        else:
            motion[0, 4:], motion[1, 4:] = attitude, attitude * Quaternion(*(rate * 0.5), 0.0)
        if len(rows) == 3:
            now, before, earlier = np.array(rows)[:, 7:10]
            motion[2, :3] = (1.5 * now - 2.0 * before + 0.5 * earlier) / _STEP
            motion[3, :3] = (now - 2.0 * before + earlier) / _STEP**2
        return motion

    def motion_in(self, schedule: ReferenceBuffer, time: float) -> Floats | None:
        rows = [row for back in range(3) if (row := schedule.at(time - back * _STEP))]
        return self.motion_of(rows) if rows else None

    def _braking(self, motion: Floats) -> Curve:
        """The quickest that fits or, from a state beyond the limits, the one that strains least."""
        options = glides(motion, _BRAKING_TIMES)
        loads = self._envelope.survey(options).max(axis=0)
        first = np.flatnonzero(loads <= max(1.0, 1.1 * loads.min()))[:1]
        return Curve(options.durations[first], options.pieces[first])

    def brake(self, motion: Floats, now: float) -> Manoeuvre:
        return Manoeuvre(self._body, self._braking(motion), now)

    def take_off(self, state: State, height: float, now: float) -> Manoeuvre:
        motion, speed = self.motion_of([state.columns()]), min(CLIMB, height / (1.2 * _EASING))
        # On a slope it is tilted and may be sliding. A reference that began at rest would jerk it.
        up = state.attitude.matrix().z
        motion[2, :2] = GRAVITY * up.x / up.z, GRAVITY * up.y / up.z
        motion[1, 2:] = 0.4 * speed, 0.0  # a brisk start, as a vehicle that lingers slides and tips
        legs = (speed, height / speed - 1.2 * _EASING), (0.0, _EASING)
        return self._vertical(glides(motion, np.array([_EASING]), speed), legs, now)

    def land(self, motion: Floats, ground: float, now: float) -> Manoeuvre:
        """It goes on below the `ground`, as only contact shows where that is."""
        braking = self._braking(motion)
        high = braking.pieces[0, :, 2].sum() - ground - _FLARE - DESCENT * _EASING
        fast = [(-DESCENT, _EASING), (-DESCENT, high / DESCENT)] if high > 0 else []
        return self._vertical(braking, [*fast, (-TOUCHDOWN, _EASING), (-TOUCHDOWN, 3600.0)], now)

    def _vertical(self, first: Curve, legs: Sequence[tuple[float, float]], now: float) -> Manoeuvre:
        """Each leg reaches a rate of climb in a time."""
        curves = [first]
        for climb, seconds in legs:
            if seconds > 1e-3:
                curves.append(glides(curves[-1].ends(4)[-1, 1], np.array([seconds]), climb))
        return Manoeuvre(self._body, Curve.joined(curves), now)
