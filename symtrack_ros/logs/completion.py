"""Tells from a log whether its mission was flown to the end."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from symtrack_ros.geometry import Floats
from symtrack_ros.logs import wire
from symtrack_ros.logs.flight import FlightLog, known
from symtrack_ros.vehicles.state import POSITION

_NO_MISSION = None, "", "hold"  # the last is the default of a first flight on hardware
_SLACK = 0.3  # s that a flight may fall short; a simulation goes on for as long after its mission
_LOOK_AHEAD = 1.5  # s by which a reference may outlast the odometry, as planners send it early
_SPAN = 0.25  # s over which the reference's speed is taken
_AT_REST, _UNDER_WAY = 0.02, 0.1  # m/s


class PlanReport(NamedTuple):
    """What our planner said once a second."""

    duration: float  # s, of its plan
    start: float  # s on the odometry's clock, when the plan began; NaN if it has not

    @staticmethod
    def all_in(diagnostics: Iterable[tuple[float, dict[str, str]]]) -> list["PlanReport"]:
        reports = []
        for time, told in diagnostics:
            with contextlib.suppress(KeyError, ValueError):  # any node may use these keys
                start = time - float(told.get(wire.PLAN_ELAPSED, "nan"))
                reports.append(PlanReport(float(told[wire.PLAN_DURATION]), start))
        return reports


def shortfall(log: FlightLog, reports: Sequence[PlanReport] = ()) -> str:
    """Return how the log shows that its mission did not finish, or "" if it does not."""
    if change := _change_of_plan(log, reports):
        return change
    planned = _parameter(log, "simulator", "duration")
    if isinstance(planned, float) and planned > 0:
        # The simulator's clock begins at zero, and is exact however late the recorder is.
        if (flown := log.state.times[-1]) < planned - _SLACK:
            return f"the simulation was stopped at {flown:.1f} s of {planned:.1f} s"
        if planned > max((report.duration for report in reports), default=0.0):
            return ""
    return _by_the_planner(log, reports) if reports else _by_the_reference(log)


def _parameter(log: FlightLog, node: str, name: str) -> Any:
    return log.setup.get(node, {}).get("parameters", {}).get(name)


def _followed(log: FlightLog) -> Floats:
    """Return the odometry's times, and under a supervisor only those in which it tracked."""
    times = log.state.times[known(log.state.values[POSITION])]
    return times[log.during(times, "track")] if log.supervised else times


def _change_of_plan(log: FlightLog, reports: Sequence[PlanReport]) -> str:
    """Return where a stop or a goal replaced a mission. Without one, goals are the flight."""
    if _parameter(log, "planner", "mission") in _NO_MISSION:
        return ""
    for old, new in itertools.pairwise(_flying(reports)):
        if (
            new.duration != old.duration
            and (flown := new.start - old.start) < old.duration - _SLACK
        ):
            return f"its plan was replaced after {flown:.1f} s of {old.duration:.1f} s"
    return ""


def _flying(reports: Sequence[PlanReport]) -> list[PlanReport]:
    return [report for report in reports if np.isfinite(report.start)]


def _by_the_planner(log: FlightLog, reports: Sequence[PlanReport]) -> str:
    followed = _followed(log)
    if flying := _flying(reports):
        duration = flying[-1].duration
        flown = max(followed.max(initial=-np.inf) - flying[-1].start, 0.0)
    elif _parameter(log, "planner", "mission") in _NO_MISSION:
        return ""
    else:  # it was never started, or stopped before its first report
        duration = reports[-1].duration
        flown = np.ptp(followed) if len(followed) else 0.0
    if flown < duration - _SLACK:
        return f"it was flown for {flown:.1f} s of {duration:.1f} s"
    return ""


def _by_the_reference(log: FlightLog) -> str:
    """Look for a reference that outlasts the flight, or begins at rest and ends under way."""
    followed, reference = _followed(log), log.reference
    followed = followed[reference.covers(followed)]
    if not len(followed) or log.during(followed[-1:], "ground")[0]:
        return ""
    if (rest := reference.times[-1] - log.state.times[-1]) > _LOOK_AHEAD and not log.supervised:
        return f"the reference goes on for {rest:.1f} s after the odometry"

    def speed_after(time: float) -> float:
        ends = reference.at(np.array([time, time + _SPAN]), POSITION)
        return float(np.linalg.norm(np.diff(ends))) / _SPAN

    began_at_rest = log.phases[0].text == "ground" or speed_after(followed[0]) < _AT_REST
    speed = speed_after(followed[-1] - _SPAN)
    is_landing = log.during(followed[-1:], "land")[0]
    if began_at_rest and speed > _UNDER_WAY and not is_landing:
        return f"it begins at rest, and ends while the reference moves at {speed:.1f} m/s"
    return ""
