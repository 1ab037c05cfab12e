"""From a mission and a vehicle to a plan, one step after another."""

import contextlib
import functools
from pathlib import Path

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.planning import figures, refusals
from symtrack_ros.planning.corridors import Strays
from symtrack_ros.planning.curves import ORDERS, Curve
from symtrack_ros.planning.limits import Envelope
from symtrack_ros.planning.mission import (
    MAX_CYCLES,
    MAX_DURATION,
    MAX_WAYPOINTS,
    Figure,
    Mission,
    Step,
    Waypoint,
)
from symtrack_ros.planning.pace import run_up
from symtrack_ros.planning.path_files import read_path
from symtrack_ros.planning.plan import Plan
from symtrack_ros.planning.route import INSTANT, Knots, Route, knots_of
from symtrack_ros.planning.rules import Rules
from symtrack_ros.planning.timing import THOROUGH, Effort, Timed, fastest
from symtrack_ros.threads import on_one_thread
from symtrack_ros.vehicles import Vehicle

HOVER_DURATION = 3.0  # s, of a mission that never moves
NEAR_GROUND = 1.0  # m/s², the most in a take-off or a landing
_APPROACH = {"max_speed": 0.7, "max_acceleration": 1.5, "max_rate": 1.0}
_FEW = 200  # pieces, up to which a route is timed both with cruising and without
Part = tuple[Curve, Envelope]  # and the limits that it keeps
Content = list[Waypoint] | Curve | None  # what a step lists, or what its file does


def plan_mission(mission: Mission, vehicle: Vehicle) -> Plan:
    """Timing that the mission states is kept or refused; otherwise it is the fastest that fits."""
    return plan_under(Rules(mission, vehicle), None)


@on_one_thread()
def plan_under(rules: Rules, start: Waypoint | None) -> Plan:
    """`start` is where the vehicle is. It serves a mission that may begin anywhere."""
    mission = rules.mission
    steps, read = mission.each_step(), functools.cache(read_path)
    contents, waypoints, cycles = [], 0, 0.0
    for step in steps:
        _require_radians(step)
        contents.append(content := read(Path(step.file.path)) if step.file else step.waypoints)
        count = len(content.durations if isinstance(content, Curve) else content or ())
        waypoints += count * step.laps
        cycles += figures.cycles_of(step.figure) if step.figure else 0.0
        if waypoints > MAX_WAYPOINTS or cycles > MAX_CYCLES:
            raise SymtrackError(
                f"the mission is over the limit of {MAX_WAYPOINTS} waypoints or {MAX_CYCLES} "
                "cycles, counting every lap"
            )
    if mission.start:
        rules.require_inside(np.array([mission.start.position]), "the start")
    usual = Waypoint(position=(0, 0, rules.ground + (0.0 if steps[0].takeoff else 1.0)))
    course = _Course(rules, mission.start or (start or usual if steps[0].begins_anywhere else None))
    for number, (step, content) in enumerate(zip(steps, contents, strict=True), 1):
        try:
            course.add(step, content)
        except SymtrackError as error:
            raise SymtrackError(f"step {number}: {error}") if mission.steps else error from None
    curve = Curve.joined(course.curves)
    return Plan(rules, curve, np.concatenate(course.waypoints), course.envelopes)


def _require_radians(step: Step) -> None:
    """Nobody means a round number of radians that is several turns."""
    for place in *(step.waypoints or ()), step.figure:
        for key in "yaw", "pitch", "roll", "yaw_amplitude":
            if abs(angle := getattr(place, key, None) or 0.0) >= 15 and angle % 5 == 0:
                raise SymtrackError(
                    f"{key}: {angle:g} looks like degrees, and angles are in rad: "
                    f"that would be {np.radians(angle):.4g}"
                )


def approaching(plan: Plan, start: Waypoint) -> Plan:
    """The plan, after a straight leg from `start` to where it begins."""
    course = _Course(plan.rules, start)
    mission = plan.rules.mission
    unhurried = {key: min(most, getattr(mission, key) or most) for key, most in _APPROACH.items()}
    course.go_to(plan.curve.pieces[0, 0], mission.model_copy(update=unhurried))
    later = [(course.duration + time, envelope) for time, envelope in plan.envelopes]
    curve = Curve.joined([*course.curves, plan.curve])
    return Plan(plan.rules, curve, plan.waypoints, [*course.envelopes, *later])


def require_short(seconds: float) -> None:
    if not seconds <= MAX_DURATION:
        raise SymtrackError(
            f"the mission would last {seconds:.0f} s or more, over the limit of {MAX_DURATION:g} s"
        )


def through(
    knots: Knots, envelope: Envelope, bounds: Floats, effort: Effort = THOROUGH, per_lap: int = 0
) -> Curve:
    """The fastest curve, or a refusal. `per_lap` is the number of waypoints, if they repeat."""
    if not envelope.vehicle.turns:
        knots = knots.unturned()
    untimed = np.isnan(knots.times).any()
    require_short(knots.lengths().sum() / envelope.limits.speed if untimed else 0.0)
    route = Route(knots, bounds, run_up(envelope.sensitivity[0]) if untimed else np.inf)
    cruising = None
    if route.cruise.any():
        with contextlib.suppress(Strays):
            cruising = fastest(route, envelope, effort)
        cruising = cruising if cruising and cruising.fits else None
        if cruising and (effort is not THOROUGH or len(route.cruise) > _FEW):
            envelope.require_possible(cruising.curve)
            return cruising.curve
        route = Route(knots, bounds, np.inf)
    try:
        trial = fastest(route, envelope, effort)
    except Strays as error:
        if not cruising:
            raise Strays(route.numbers[error.piece] - 2) from None
        trial = cruising
    if cruising and not (trial.fits and trial.curve.duration < 1.02 * cruising.curve.duration):
        trial = cruising
    envelope.require_possible(trial.curve, trial.fits)
    if not trial.fits:
        raise refusals.refuse_route(route, envelope, trial, per_lap or len(knots.times))
    return trial.curve


def _at_rest(pose: Floats) -> Floats:
    return np.pad(pose[None], [(0, ORDERS - 1), (0, 0)])


def _lapped(waypoints: list[Waypoint], step: Step) -> tuple[list[Waypoint], int]:
    """Every lap's waypoints, and how many there are in one."""
    if not (step.closed or step.laps > 1):
        return waypoints, len(waypoints)
    first, *lap = waypoints
    if not lap or lap[-1].position != first.position:
        lap.append(first.model_copy(update={"time": None}))
    if step.laps == 1 or all(waypoint.time is None for waypoint in lap):
        return [first, *lap * step.laps], len(lap)
    if lap[-1].time is None:
        raise SymtrackError("timed laps need the first waypoint again at the end, with its time")
    period = lap[-1].time - (first.time or 0.0)
    return [
        first,
        *(
            w if w.time is None else w.model_copy(update={"time": w.time + index * period})
            for index in range(step.laps)
            for w in lap
        ),
    ], len(lap)


class _Course:
    """The curves so far. `pose` is a curve's columns where they end, once there is such a place."""

    def __init__(self, rules: Rules, start: Waypoint | None) -> None:
        self.rules = rules
        self.curves: list[Curve] = []
        self.envelopes: list[tuple[float, Envelope]] = []
        self.duration, self.landed = 0.0, True
        self.waypoints = [np.zeros((0, 3))]
        self.pose: Floats | None = None
        self.ground = rules.ground
        if start:
            knots = knots_of([start], None, np.zeros((ORDERS, 4)), False)
            self.pose = np.append(knots.moves[0, 0], knots.turns[0, 0])
            # A vehicle that stands on the floor may measure just below it.
            self.pose[:3] = self.pose[:3].clip(*rules.bounds)

    def add(self, step: Step, content: Content) -> None:
        here = np.zeros(4) if self.pose is None else self.pose
        if isinstance(content, Curve):
            curve, envelope = self._stated(step, content)
        elif content:
            curve, envelope = self._waypoints(step, content, here)
        elif step.figure:
            curve, envelope = self._figure(step, step.figure, float(here[3]))
        elif step.hold:
            curve, envelope = Curve.still(here, step.hold), self.rules.envelope(step)
        else:
            curve, envelope = self._vertical(step, here)
        if (self.pose is not None or self.rules.mission.steps) and not curve.rests_at_both_ends():
            raise SymtrackError("a step must start and end at rest")
        self.go_to(curve.pieces[0, 0], step)
        self._append(curve, envelope)
        self.landed = bool(step.land) or (self.landed and bool(step.hold))

    def go_to(self, pose: Floats, step: Step) -> None:
        """A straight leg, if that is elsewhere."""
        if self.pose is not None:
            leg = self._from_here(Waypoint.at(pose.tolist()), step)
            if leg[0].duration > INSTANT:
                self._append(*leg)

    def _append(self, curve: Curve, envelope: Envelope) -> None:
        if self.pose is not None:  # whole turns of yaw, which a file of polynomials would show
            turns = np.round((self.pose[3] - curve.pieces[0, 0, 3]) / (2 * np.pi))
            curve = curve.shifted(np.array([0.0, 0.0, 0.0, 2 * np.pi * turns]))
        self.curves.append(curve)
        self.envelopes.append((self.duration, envelope))
        self.pose, self.duration = curve.pieces[-1].sum(axis=0), self.duration + curve.duration
        require_short(self.duration)

    def _from_here(self, goal: Waypoint, step: Step) -> Part:
        assert self.pose is not None
        knots = knots_of([goal], None, _at_rest(self.pose), True)
        envelope = self.rules.envelope(step)
        return through(knots, envelope, self.rules.bounds), envelope

    def _vertical(self, step: Step, here: Floats) -> Part:
        if step.takeoff:
            self.ground = here[2] if self.landed else self.ground
            height, speed = here[2] + step.takeoff.height, step.takeoff.speed
        else:
            assert step.land
            height = self.ground if step.land.ground is None else step.land.ground
            if height > here[2] + 0.1:
                raise SymtrackError(f"it cannot land at z = {height:g} m from z = {here[2]:.2f} m")
            height, speed = min(height, here[2]), step.land.speed
        goal = np.array([[*here[:2], height]])
        self.rules.require_inside(goal, "the top of the take-off" if step.takeoff else "the ground")
        mission = self.rules.mission
        slower = {
            key: min(most, getattr(step, key) or getattr(mission, key) or most)
            for key, most in (("max_speed", speed), ("max_acceleration", NEAR_GROUND))
        }
        return self._from_here(Waypoint(position=goal[0].tolist()), step.model_copy(update=slower))

    def _waypoints(self, step: Step, waypoints: list[Waypoint], here: Floats) -> Part:
        if step.file and step.file.timescale != 1:
            raise SymtrackError("'timescale' is for polynomials, and not for waypoints")
        waypoints, per_lap = _lapped(waypoints, step)
        corridor = step.corridor or self.rules.mission.corridor
        knots = knots_of(waypoints, corridor, _at_rest(here), False)
        points = knots.moves[:, 0]
        if step.begins_anywhere:
            points += here[:3] - points[0]
        self.rules.require_inside(points, "waypoint {}")
        self.waypoints.append(points[:per_lap])
        envelope = self.rules.envelope(step, timed=not np.isnan(knots.times[-1]))
        curve = through(knots, envelope, self.rules.bounds_for(points), THOROUGH, per_lap)
        if curve.duration <= INSTANT and len(curve.durations) == 1:
            hover = waypoints[0].time if len(waypoints) == 1 else None
            curve = Curve.still(curve.pieces[0, 0], hover or HOVER_DURATION)
        return curve, envelope

    def _figure(self, step: Step, figure: Figure, heading: float) -> Part:
        envelope = self.rules.envelope(step, timed=figure.period is not None)
        require_short(figure.laps * (figure.period or 0.0))

        def at(period: float) -> Timed:
            curve = figures.curve_of(figure, period, heading)
            return Timed(curve, envelope.survey(curve))

        trial = at(figure.period or 0.1)
        self.rules.require_inside(trial.curve.extent(), "part of the figure")
        envelope.require_possible(trial.curve, trial.fits)
        if trial.fits:
            return trial.curve, envelope
        period = refusals.least_that_fits(lambda t: at(t).fits, figure.period or 0.1, MAX_DURATION)
        if period and not figure.period:
            envelope.require_possible(curve := at(period).curve)
            return curve, envelope
        piece, needs = refusals.worst(envelope, trial)
        remedy = f"It would fit with a period of {period:g} s" if period else "No period would fit"
        raise refusals.too_fast(envelope, f"at {trial.curve.knots[piece]:.2f} s it {needs}", remedy)

    def _stated(self, step: Step, curve: Curve) -> Part:
        """Polynomials are flown as they are."""
        if step.closed or step.laps > 1:
            raise SymtrackError("'closed' and 'laps' are for waypoints, and not for polynomials")
        if step.begins_anywhere and self.pose is not None:
            curve = curve.shifted(self.pose[:3] - curve.pieces[0, 0, :3])
        envelope = self.rules.envelope(step, timed=True)
        self.rules.require_inside(curve.extent(), "part of the path")

        def slowed(factor: float) -> Timed:
            slow = Curve(curve.durations * factor, curve.pieces)
            return Timed(slow, envelope.survey(slow))

        trial = slowed(step.file.timescale if step.file else 1.0)
        if jump := trial.curve.first_jump():
            raise SymtrackError(f"at this timescale, in piece {jump[0] + 1} {jump[1]}")
        envelope.require_possible(trial.curve, trial.fits)
        if trial.fits:
            return trial.curve, envelope
        piece, needs = refusals.worst(envelope, trial)
        scale = trial.curve.duration / curve.duration
        factor = refusals.least_that_fits(lambda factor: slowed(factor).fits, scale, 1e6) or 0.0
        raise refusals.too_fast(
            envelope,
            f"segment {piece + 1} takes {trial.curve.durations[piece]:.3g} s and {needs}",
            f"It would fit in {factor * curve.durations[piece]:.3g} s, with --timescale {factor:g}",
        )
