"""The phases of a flight that had no supervisor to name them."""

from collections.abc import Callable

import numpy as np

from symtrack_ros.geometry import Flags, Floats
from symtrack_ros.logs.flight import Event, FlightLog, Series, known
from symtrack_ros.vehicles.state import POSITION

AIRBORNE = "cruise", "track", "hold"  # well clear of the ground
_NEAR_THE_FLOOR, _CLEAR, _LIFTED = 0.15, 0.3, 0.03  # m
_LEVEL = 0.9  # of the reference's usual height


def infer(log: FlightLog, standing: Callable[[Floats], Flags] | None = None) -> list[Event]:
    """A sortie cruises from first to last being level, or near its usual height.

    Unless the log says when the vehicle was `standing`, the ground is z = 0, if the flight begins
    or ends there and stays above it.
    """
    usable = known(log.state.values[POSITION])
    times, (x, y, heights) = Series(log.state.times, log.state.values[POSITION]).where(usable)
    if not len(times):
        return []

    def steady(values: Floats) -> Flags:
        later, earlier = (np.interp(times + shift, times, values) for shift in (0.25, -0.25))
        return np.abs(later - earlier) < _LIFTED

    goals, whole = heights, [Event(times[0], "cruise")]
    if len(log.reference.times):
        (goals,) = log.reference.at(times, slice(2, 3))
        goals = np.where(np.isfinite(goals), goals, heights)
    if standing:
        down = np.flatnonzero(standing(times))
        ground = np.median(heights[down]) if len(down) else np.inf
    else:
        resting = min(heights[0], heights[-1])
        if max(resting, -heights.min()) > _NEAR_THE_FLOOR:
            return whole
        low = np.maximum(heights, goals) < resting + _LIFTED
        down = np.flatnonzero(low & steady(x) & steady(y))
        ground = 0.0 if len(down) else np.inf
    if not (clear := heights - ground > _CLEAR).any():
        return [Event(times[0], "ground")] if standing and len(down) == len(times) else whole
    lifted = goals - ground
    high = (lifted > _LEVEL * np.median(lifted[clear])) | (steady(goals) & (lifted > _CLEAR))
    aloft = np.flatnonzero(clear & high)
    sorties, first = np.unique(np.searchsorted(down, aloft), return_index=True)
    bounds, begins = np.concatenate([[-1], down, [len(times)]]), {0: "ground"}
    for sortie, cruise in zip(sorties, np.split(aloft, first[1:]), strict=False):
        begins[bounds[sortie] + 1] = "takeoff" if sortie else "cruise"
        begins[int(cruise[0])] = "cruise"
        if sortie < len(down) or heights[-1] - ground < _CLEAR:
            # A vehicle that fell while its reference stayed up was not landing.
            end = cruise[-1] + 1 + np.flatnonzero(high[cruise[-1] : bounds[sortie + 1]])[-1:].sum()
            begins |= {int(end): "land", bounds[sortie + 1]: "ground"}
    begins.pop(len(times), None)
    return [Event(times[index], name) for index, name in sorted(begins.items())]
