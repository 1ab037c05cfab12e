"""From a mission and a vehicle to a reference that the vehicle can fly."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import replacing
from symtrack_ros.geometry import IDENTITY, Quaternion
from symtrack_ros.planning.curves import ORDERS, Curve, Floats, Lissajous, MinimumSnap
from symtrack_ros.planning.flatness import reference_along
from symtrack_ros.planning.limits import Load, require_possible, worst_load
from symtrack_ros.planning.mission import MAX_DURATION, LissajousPath, Mission, Waypoint
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.state import STATE_COLUMNS

# Used when the planner chooses the timing and the mission states no limit.
DEFAULT_SPEED, DEFAULT_ACCELERATION = 1.0, 4.0  # m/s, m/s²
HOVER_DURATION = 3.0  # s, of a mission that never moves
_MARGIN = 0.99  # for peaks that fall between the surveyed times


@dataclass(frozen=True)
class Plan:
    vehicle: Vehicle
    curve: Curve
    stretch: float = 1.0  # real time over the curve's time

    @property
    def duration(self) -> float:
        return self.curve.duration * self.stretch

    def sample(self, times: Floats) -> Floats:
        """Rows of `STATE_COLUMNS` and the action. Outside the plan, it hovers at the ends."""
        inside = np.clip(times, 0.0, self.duration)
        derivatives = _slowed(self.curve.derivatives(inside / self.stretch), self.stretch)
        derivatives[1:, :, inside != times] = 0.0
        state, action = reference_along(self.vehicle, derivatives)
        return np.column_stack(np.broadcast_arrays(*state.columns(), *action))

    def outline(self) -> Floats:
        """Samples that are dense enough to draw the path or to bound it."""
        return self.sample(self.curve.survey_times() * self.stretch)

    def write_csv(self, path: Path) -> None:
        steps = math.ceil(self.duration * self.vehicle.control_rate - 1e-9)
        times = np.arange(steps + 1) / self.vehicle.control_rate
        rows = self.sample(times)
        rows.T[3:7] = Quaternion(*rows.T[3:7]).continuous()
        inputs = [f"u{index + 1}" for index in range(len(self.vehicle.inputs()))]
        header = ",".join(["t", *STATE_COLUMNS, *inputs])
        with replacing(path) as scratch:
            table = np.column_stack([times, rows])
            np.savetxt(scratch, table, "%.15g", ",", header=header, comments="")


def plan_mission(mission: Mission, vehicle: Vehicle) -> Plan:
    """Timing that the mission states is kept or refused; otherwise it is the fastest that fits."""
    if mission.lissajous:
        curve, timed = _lissajous(mission.lissajous), True
    else:
        curve, timed = _through(mission.waypoints or [])
    own = vehicle.limits()
    speed = mission.max_speed or (math.inf if timed else DEFAULT_SPEED)
    acceleration = mission.max_acceleration or (math.inf if timed else DEFAULT_ACCELERATION)
    limits = own._replace(
        speed=min(own.speed, speed), acceleration=min(own.acceleration, acceleration)
    )
    times = curve.survey_times()
    derivatives = curve.derivatives(times)

    def load(stretch: float) -> Load:
        return worst_load(vehicle, _slowed(derivatives, stretch), limits)

    if timed and (worst := load(1.0)).share > 1:
        raise SymtrackError(
            f"the mission is too fast for {vehicle.name}: at {times[worst.sample]:.2f} s it needs "
            f"{worst.share:.0%} of {worst.limit}. It would fit if it took "
            f"{math.ceil(100 * _least_stretch(load)) / 100:g} times as long"
        )
    plan = Plan(vehicle, curve, 1.0 if timed else _least_stretch(load))
    require_possible(vehicle, _slowed(derivatives, plan.stretch))
    if plan.duration > MAX_DURATION:
        raise SymtrackError(
            f"the mission would last {plan.duration:.0f} s, over the limit of {MAX_DURATION:.0f} s"
        )
    return plan


def _slowed(derivatives: Floats, stretch: float) -> Floats:
    return np.asarray(derivatives / stretch ** np.arange(ORDERS)[:, None, None])


def _least_stretch(load: Callable[[float], Load]) -> float:
    """By bisection of its logarithm. A slow enough flight is a hover, which always fits."""
    too_fast, fits = 1e-2, 1e8
    while fits > 1.002 * too_fast:
        middle = math.sqrt(too_fast * fits)
        too_fast, fits = (too_fast, middle) if load(middle).share <= _MARGIN else (middle, fits)
    return fits


def _lissajous(path: LissajousPath) -> Curve:
    # For each column: the centre, the amplitude, the cycles per lap and the phase.
    waves = [
        *zip(path.center, path.amplitude, path.cycles, path.phase, strict=True),
        (path.yaw, path.yaw_amplitude, 1.0, 0.0),
    ]
    if path.roll_amplitude or path.pitch_amplitude:
        roll, pitch = math.tan(path.roll_amplitude / 2), math.tan(path.pitch_amplitude / 2)
        waves += [(0, roll, 1, math.pi / 2), (0, pitch, 1, 0), (0, 0, 0, 0), (1, 0, 0, 0)]
    centre, amplitude, cycles, phase = np.transpose(waves)
    frequency = 2 * np.pi / path.period * cycles
    return Lissajous(centre, amplitude, frequency, phase, path.laps * path.period, path.ramp)


def _angles(waypoints: list[Waypoint]) -> Floats:
    """Rows of the yaw, or if any waypoint tilts, of no yaw and a quaternion. Free rows are NaN.

    The first row is never free, and each is the short way round from the one before.
    """
    if not any(waypoint.tilts for waypoint in waypoints):
        yaws = np.array([[waypoint.heading()] for waypoint in waypoints], float)
        yaws[0] = np.nan_to_num(yaws[0])
        yaws[~np.isnan(yaws)] = np.unwrap(yaws[~np.isnan(yaws)])
        return yaws
    attitudes = [waypoint.quaternion() for waypoint in waypoints]
    attitudes[0] = attitudes[0] or IDENTITY
    series = Quaternion(*np.transpose([each for each in attitudes if each])).continuous()
    rows = np.full((len(waypoints), 5), np.nan)
    rows[[each is not None for each in attitudes]] = np.column_stack([0 * series.w, *series])
    return rows


def _through(waypoints: list[Waypoint]) -> tuple[Curve, bool]:
    """The curve, and whether its timing is final."""
    positions, angles = np.array([waypoint.position for waypoint in waypoints]), _angles(waypoints)
    given = ~np.isnan(angles[:, 0])
    latest = angles[given][np.cumsum(given) - 1]
    angles[-1] = latest[-1]
    if len(waypoints) > 1 and waypoints[0].time is not None:
        times = np.array([waypoint.time for waypoint in waypoints], float)
        return MinimumSnap(times - times[0], positions, angles), True

    # A radian counts as half a metre. Waypoints that repeat the one before are dropped.
    places = np.column_stack([positions, 0.5 * latest[:, 0], latest[:, 1:]])
    lengths = np.linalg.norm(np.diff(places, axis=0), axis=1)
    moves = lengths > 1e-6
    if not moves.any():
        return MinimumSnap(
            [0.0, waypoints[0].time or HOVER_DURATION], positions[[0, 0]], angles[[0, 0]]
        ), True
    # Cube roots give every segment a like jerk, so a short one does not fling a long one wide.
    durations = np.cbrt(lengths[moves])
    durations[[0, -1]] *= 1.6  # to start and to stop
    firsts = np.flatnonzero(np.append(True, moves))
    times = np.append(0.0, np.cumsum(durations))
    return MinimumSnap(times, positions[firsts], np.fmax.reduceat(angles, firsts)), False
