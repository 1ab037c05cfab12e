"""A picture of a plan, with its limits drawn in."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from symtrack_ros.files import replacing
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.plan import Plan

_SAMPLES, _MOST_NUMBERED = 20_000, 30
_LIMIT = {"color": "tab:red", "linestyle": "--", "linewidth": 1}
# In the order of `Limits`, with the factor from SI.
_MEASURES = {
    "speed, m/s": 1.0,
    "acceleration, m/s²": 1.0,
    "body rate, rad/s": 1.0,
    "angular acceleration, rad/s²": 1.0,
    "tilt, °": 180 / np.pi,
}


def draw(plan: Plan, path: Path, title: str) -> None:
    times = plan.outline_times(_SAMPLES)
    derivatives, figure = plan.curve.derivatives(times), Figure((13, 8.5), layout="constrained")
    bounded, inputs = plan.rules.envelope().measures(derivatives)
    figure.suptitle(f"{title}: {plan.vehicle.name}, {plan.duration:.2f} s", parse_math=False)
    left, right = figure.subfigures(1, 2, False, width_ratios=[1, 1.3])[0]
    for axes, pair in zip(left.subplots(3), ((0, 1), (0, 2), (1, 2)), strict=True):
        _view(axes, plan, derivatives[0], pair)

    panels = right.subplots(len(_MEASURES) + 1, sharex=True)
    in_force = np.searchsorted([start for start, _ in plan.envelopes], times, "right") - 1
    limits = np.array([envelope.limits for _, envelope in plan.envelopes])[in_force].T
    for axes, (label, unit), values, limit in zip(
        panels, _MEASURES.items(), bounded, limits, strict=False
    ):
        axes.plot(times, values * unit)
        axes.plot(times, limit * unit, **_LIMIT)
        axes.set_title(label, loc="left", fontsize="medium")
        axes.set_ylim(bottom=0)
    shares = (inputs - plan.rules.body.rest) / plan.rules.envelope().room
    panels[-1].plot(times, 100 * np.where(shares[1] >= 0, shares[1], -shares[0]).T, linewidth=1)
    for limit in -100, 100:
        panels[-1].axhline(limit, **_LIMIT)
    panels[-1].set_title(
        "each input from rest, % of what a plan may use", loc="left", fontsize="medium"
    )
    panels[-1].set_xlabel("time, s")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=100)


def _view(axes: Any, plan: Plan, positions: Floats, pair: tuple[int, int]) -> None:
    across, up = pair
    axes.plot(positions[across], positions[up])
    axes.plot(*plan.waypoints[:, pair].T, "k.", markersize=4)
    axes.plot(positions[across, 0], positions[up, 0], "o", color="tab:green", fillstyle="none")
    for number, point in enumerate(
        plan.waypoints if len(plan.waypoints) <= _MOST_NUMBERED else (), 1
    ):
        axes.annotate(str(number), point[[across, up]], (3, 3), textcoords="offset points", size=8)
    for line, axis in (axes.axvline, across), (axes.axhline, up):
        for bound in filter(np.isfinite, plan.rules.bounds[:, axis]):
            line(bound, **_LIMIT)
    axes.set(xlabel=f"{'xyz'[across]}, m", ylabel=f"{'xyz'[up]}, m")
    axes.set_aspect("equal", "datalim")
