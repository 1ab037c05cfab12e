"""Changes a plan in flight. A new plan's time zero is the old one's `time`, smooth through jerk."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.files import validate
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.corridors import TOLERANCE, Region, Strays
from symtrack_ros.planning.curves import Curve
from symtrack_ros.planning.glides import glides
from symtrack_ros.planning.limits import FULL
from symtrack_ros.planning.mission import MAX_WAYPOINTS, Waypoint
from symtrack_ros.planning.pace import ramp_time, run_up
from symtrack_ros.planning.plan import Plan
from symtrack_ros.planning.planner import require_short, through
from symtrack_ros.planning.route import Route, knots_of
from symtrack_ros.planning.timing import QUICK, THOROUGH, fastest
from symtrack_ros.threads import on_one_thread

_BRAKING_TIMES = 1.25 ** np.arange(-14.0, 18.0)  # times that from rest to full speed
_AIRBORNE = 0.2  # m above the floor
_FEW = 12  # waypoints, that are planned within a control period
_FOR_MANY = QUICK._replace(descents=(20, 10), settlings=4, caution=0.02)
_FROM_REST = QUICK._replace(descents=(3,), settlings=THOROUGH.settlings)


@on_one_thread()
def replan(plan: Plan, time: float, waypoints: Sequence[Waypoint]) -> Plan:
    """Leave the plan at `time` (s), and go through untimed waypoints under the same rules.

    If no direct path is found that fits, it stops first.
    """
    rules, envelope = plan.rules, plan.rules.envelope()
    if not 0 < len(waypoints) <= MAX_WAYPOINTS or any(w.time is not None for w in waypoints):
        raise SymtrackError(f"a new plan takes 1 to {MAX_WAYPOINTS} waypoints, without times")
    knots = knots_of(waypoints, rules.mission.corridor, plan.curve.motion_at(time), True)
    points, bounds = knots.moves[1:, 0], _bounds(plan)
    rules.require_inside(points, "waypoint {}", bounds)
    if not plan.vehicle.turns:
        knots = knots.unturned()
    require_short(knots.lengths().sum() / envelope.limits.speed)
    route = Route(knots, bounds, run_up(envelope.sensitivity[0]))
    with contextlib.suppress(Strays):
        if (trial := fastest(route, envelope, QUICK if len(points) <= _FEW else _FOR_MANY)).fits:
            envelope.require_possible(trial.curve)
            return Plan(rules, trial.curve, points, [(0.0, envelope)])
    stopping = stop(plan, time)
    halt = stopping.curve
    knots = knots_of(waypoints, rules.mission.corridor, halt.motion_at(np.inf), True)
    onward = through(
        knots,
        envelope,
        bounds,
        _FROM_REST if len(points) <= _FEW else _FOR_MANY._replace(settlings=16),
    )
    envelopes = [*stopping.envelopes, (halt.duration, envelope)]
    return Plan(rules, Curve.joined([halt, onward]), points, envelopes)


def waypoint_at(plan: Plan, pose: Sequence[float]) -> Waypoint:
    """From a position and a quaternion. A zero quaternion is free; with weight, only yaw counts."""
    keys: dict[str, object] = {"position": pose[:3]}
    if any(pose[3:]):
        stated = validate(Waypoint, keys | {"attitude": pose[3:]}, "the pose").quaternion()
        assert stated
        level = plan.vehicle.gravity or not all(plan.vehicle.free[3:5])
        keys |= {"yaw": 2.0 * math.atan2(stated.z, stated.w)} if level else {"attitude": stated}
    return validate(Waypoint, keys, "the pose")


def ahead(
    plan: Plan, asked_at: float, time: float, poses: Sequence[Sequence[float]], reach: float
) -> list[Waypoint]:
    """Waypoints for a path that other software drew at `asked_at` (s), to be taken up at `time`.

    It often begins at the vehicle, so it loses its first poses that are within `reach` (m) of what
    is flown before it can join them. Planar tools send z = 0, which under gravity keeps the height.
    """
    joining = time + 0.4 * ramp_time(plan.rules.envelope().sensitivity[0])
    flown = plan.curve.derivatives(np.linspace(asked_at, joining, 20))[0, :3].T
    if plan.vehicle.gravity and not any(pose[2] for pose in poses):
        height = plan.curve.motion_at(time)[0, 2]
        if height < _bounds(plan)[0, 2] + _AIRBORNE:
            raise SymtrackError("z = 0 would keep the height, and that is too near the floor")
        poses = [[*pose[:2], height, *pose[3:]] for pose in poses]
    near = np.linalg.norm(np.array(poses)[:, None, :3] - flown, axis=2).min(axis=1) <= reach
    near[-1] = False
    return [waypoint_at(plan, pose) for pose in poses[near.argmin() :]]


def stop(plan: Plan, time: float) -> Plan:
    """Come to rest as soon as the limits and bounds allow.

    Where braking at once would break one, it follows the plan a little further.
    """
    curve, rules = plan.curve, plan.rules
    envelope = rules.loosest(rules.envelope(timed=True), plan.envelope_at(time))
    durations = ramp_time(rules.envelope().sensitivity[0]) * _BRAKING_TIMES
    region, start = Region.box(len(durations), *_bounds(plan)), max(time, 0.0)
    parts = [Curve.still(curve.pieces[0, 0], 1e-3)] if time < 0 else []
    for moment in () if parts else _moments(start, curve.duration):
        options = glides(curve.motion_at(moment), durations)
        inside = region.excess(region.heights(options.pieces[..., :3])).max(axis=(1, 2))
        fitting = np.flatnonzero((inside <= TOLERANCE) & (envelope.survey(options).max(0) <= FULL))
        if len(fitting):
            first = fitting[:1]
            parts = [curve.between(start, moment), Curve(durations[first], options.pieces[first])]
            break
    if not parts:
        end = Curve.still(curve.pieces[-1].sum(axis=0), 1e-3)
        parts = [curve.between(min(start, curve.duration), curve.duration), end]
    return Plan(plan.rules, Curve.joined(parts), np.zeros((0, 3)), [(0.0, envelope)])


def _moments(start: float, end: float) -> Iterator[float]:
    delay = 0.0
    while start + delay < end:
        yield start + delay
        delay = 1.3 * delay + 0.05


def _bounds(plan: Plan) -> Floats:
    """With gravity and no floor stated, it is z = 0, or the plan's lowest knot."""
    bounds = plan.rules.bounds.copy()
    if plan.vehicle.gravity and bounds[0, 2] == -np.inf:
        bounds[0, 2] = min(0.0, plan.curve.pieces[:, 0, 2].min(), plan.curve.pieces[-1, :, 2].sum())
    return bounds
