"""Tracking errors of a flight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Quaternion
from symtrack_ros.logs.bag import FlightLog, Series
from symtrack_ros.vehicles.state import State

LONGEST_DELAY = 2.0  # s
_LONGEST_REFERENCE_GAP = 0.25  # s; nothing was asked of the vehicle across a longer one
_STILL = 0.01  # m: a reference that moves less than this cannot show a delay
_DELAY_SAMPLES = 5000


class Tracking(NamedTuple):
    """Each usable measurement, beside the reference at its stamp."""

    times: NDArray[np.float64]
    state: State
    reference: State

    def errors(self) -> dict[str, NDArray[np.float64]]:
        """Magnitudes over time, keyed by quantity and unit."""
        state, goal = self.state, self.reference
        turn = goal.attitude.inverse() * state.attitude
        return {
            "position m": (state.position - goal.position).norm(0.0),
            "velocity m_s": (state.velocity - goal.velocity).norm(0.0),
            "attitude rad": turn.log().norm(0.0),
            "yaw rad": 2 * np.arctan2(np.abs(turn.z), np.abs(turn.w)),
            "rate rad_s": (state.rate - goal.rate).norm(0.0),
        }


def _at(
    series: Series, times: NDArray[np.float64], rows: slice = slice(None)
) -> NDArray[np.float64]:
    return np.array([np.interp(times, series.times, column) for column in series.values[rows]])


def _normalized(columns: NDArray[np.float64]) -> State:
    state = State.from_columns(list(columns))
    return state._replace(attitude=state.attitude.normalized())


def align(log: FlightLog) -> Tracking:
    (times, states), known = log.state, log.reference.times
    after = np.searchsorted(known, times - 1e-6)
    gaps = np.concatenate([[np.inf], np.diff(known), [np.inf]])[after]
    exact = np.append(known, np.inf)[after] <= times + 1e-6
    scored = (exact | (gaps <= _LONGEST_REFERENCE_GAP)) & np.isfinite(states).all(axis=0)
    if scored.sum() < 2:
        raise SymtrackError(f"{log.name}: the odometry and the reference do not overlap in time")
    goals = log.reference.values.copy()
    if not np.isfinite(goals).all():
        raise SymtrackError(f"{log.name}: the reference is not finite")
    goals[3:7] = Quaternion(*goals[3:7]).continuous()
    goals = _at(Series(known, goals), times[scored])
    return Tracking(times[scored], _normalized(states[:, scored]), _normalized(goals))


def delay(log: FlightLog, tracking: Tracking) -> float:
    """The shift (s) of the reference that best fits the flown path; positive when late."""
    if np.ptp(tracking.reference.position, axis=1).max() < _STILL:
        return 0.0
    stride = 1 + len(tracking.times) // _DELAY_SAMPLES
    times, flown = tracking.times[::stride], np.array(tracking.state.position)[:, ::stride]

    def misfit(shift: float) -> float:
        return float(np.square(flown - _at(log.reference, times - shift, slice(3))).sum())

    best = 0.0
    for reach in LONGEST_DELAY / 40.0 ** np.arange(3):
        # Nearest zero first, so that a periodic path is not taken to be a whole lap late.
        best = min(sorted(best + reach * np.linspace(-1, 1, 81), key=abs), key=misfit)
    return round(float(best), 5)


def summarize(log: FlightLog, tracking: Tracking) -> dict[str, float]:
    """The contents of metrics.json."""
    metrics = {}
    for key, error in tracking.errors().items():
        quantity, unit = key.split()
        metrics[f"{quantity}_rmse_{unit}"] = float(np.sqrt(np.mean(error**2)))
        metrics[f"{quantity}_mean_{unit}"] = float(error.mean())
        metrics[f"{quantity}_max_{unit}"] = float(error.max())
    return metrics | {
        "delay_s": delay(log, tracking),
        "duration_s": float(tracking.times[-1] - tracking.times[0]),
        "samples": len(tracking.times),
        "unscored_samples": len(log.state.times) - len(tracking.times),
    }
