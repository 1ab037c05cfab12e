"""The phases of a flight that had no supervisor to name them."""

from collections.abc import Callable

import numpy as np

from symtrack_ros.logs.flight import POSITION, Event, FlightLog, Floats, Mask, Series, known

AIRBORNE = "cruise", "track", "hold"  # well clear of the ground
_NEAR_THE_FLOOR, _CLEAR, _LIFTED = 0.15, 0.3, 0.03  # m
_LEVEL = 0.9  # of the reference's usual height


def infer(log: FlightLog, standing: Callable[[Floats], Mask] | None = None) -> list[Event]:
    """Cruise lasts from the first to the last moment of a sortie at about its usual height.

    Unless the log says when the vehicle was `standing`, the ground is z = 0, if the flight begins
    or ends there and stays above it.
    """
    usable = known(log.state.values[POSITION])
    times, (heights,) = Series(log.state.times, log.state.values[2:3]).where(usable)
    if not len(times):
        return []
    goals, whole = heights, [Event(times[0], "cruise")]
    if len(log.reference.times):
        (goals,) = log.reference.at(times, slice(2, 3))
        goals = np.where(np.isfinite(goals), goals, heights)
    if standing:
        down = np.flatnonzero(standing(times))
        ground = np.median(heights[down]) if len(down) else np.inf
    else:
        resting = min(heights[0], heights[-1])
        ground = 0.0 if max(resting, -heights.min()) < _NEAR_THE_FLOOR else np.inf
        down = np.flatnonzero(np.maximum(heights, goals) < resting + _LIFTED)
    if not (clear := heights - ground > _CLEAR).any():
        return [Event(times[0], "ground")] if standing and len(down) == len(times) else whole
    aloft = np.flatnonzero(clear & (goals - ground > _LEVEL * np.median(goals[clear] - ground)))
    sorties, first = np.unique(np.searchsorted(down, aloft), return_index=True)
    bounds, begins = np.concatenate([[-1], down, [len(times)]]), {0: "ground"}
    for sortie, cruise in zip(sorties, np.split(aloft, first[1:]), strict=False):
        begins[bounds[sortie] + 1] = "takeoff" if sortie else "cruise"
        begins[cruise[0]] = "cruise"
        if sortie < len(down):
            begins[cruise[-1] + 1] = "land"
            begins[bounds[sortie + 1]] = "ground"
    return [Event(times[index], name) for index, name in sorted(begins.items())]
