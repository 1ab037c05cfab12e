"""Tracking errors, and what the commands and the loop did, over any part of a flight."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Flags, Floats
from symtrack_ros.logs import wire
from symtrack_ros.logs.flight import FlightLog, Series, blocks, known
from symtrack_ros.logs.phases import AIRBORNE
from symtrack_ros.vehicles.actions import MAX_RATE
from symtrack_ros.vehicles.state import LARGEST, POSITION, State

QUANTITIES = {"position": "m", "velocity": "m_s", "attitude": "rad", "yaw": "rad", "rate": "rad_s"}
LONGEST_DELAY = 2.0  # s
_STILL = 0.01  # m: a reference that moves less than this cannot show a delay
_DELAY_SAMPLES = 5000
_AT_LIMIT = 1e-3  # of a command's range

Metrics = dict[str, float]
Scope = Callable[[Floats], Flags]  # which times count


class ErrorSeries(NamedTuple):
    """At each of the state's times. NaN where the state or the reference is missing."""

    offsets: Floats  # (3, times), of the position
    sizes: dict[str, Floats]  # by quantity

    @property
    def scored(self) -> Flags:
        return np.isfinite(self.sizes["position"])


def tracking_errors(log: FlightLog) -> ErrorSeries:
    times = log.state.times
    if not (covered := log.reference.covers(times)).any():
        if not len(given := log.reference.times):
            raise SymtrackError(f"{log.name} has no position reference that was being followed")
        raise SymtrackError(
            f"{log.name}: the odometry ({times[0]:.1f} to {times[-1]:.1f} s) and the reference "
            f"({given[0]:.1f} to {given[-1]:.1f} s) do not overlap in time"
        )
    offsets, sizes = np.empty((3, len(times))), np.empty((len(QUANTITIES), len(times)))
    with np.errstate(all="ignore"):
        for block in blocks(len(times)):
            state = State.from_columns(list(log.state.values[:, block]))
            goal = State.from_columns(list(log.reference.at(times[block])))
            turn = goal.attitude.normalized().inverse() * state.attitude
            offsets[:, block] = offset = state.position - goal.position
            sizes[:, block] = [
                offset.norm(0.0),
                (state.velocity - goal.velocity).norm(0.0),
                2 * np.arctan2(np.sqrt(turn.x**2 + turn.y**2 + turn.z**2), np.abs(turn.w)),
                2 * np.arctan2(np.abs(turn.z), np.abs(turn.w)),
                (state.rate - goal.rate).norm(0.0),
            ]
            part = sizes[:, block]
            part[~((part < LARGEST) & (part[0] < LARGEST) & covered[block])] = np.nan
    by_quantity = dict(zip(QUANTITIES, sizes, strict=True))
    if log.heading_only:
        by_quantity["attitude"][:] = np.nan
    return ErrorSeries(offsets, by_quantity)


def _misfit(reference: Series, flown: Series, scope: Scope, least: int, shift: float) -> float:
    """RMS (m) between the reference in the scope and the flight so much later."""
    squares = count = 0.0
    for block in blocks(len(flown.times)):
        earlier = flown.times[block] - shift
        gaps = np.square(flown.values[:, block] - reference.at(earlier, POSITION)).sum(axis=0)
        gaps = gaps[scope(earlier)]
        squares, count = squares + gaps.sum(), count + len(gaps)
    return math.sqrt(squares / count) if count >= max(least, 1) else math.inf


def _delay(reference: Series, flown: Series, scope: Scope) -> float:
    """The shift (s) of the reference that best fits the flown path; positive when late."""
    stride = 1 + scope(flown.times).sum() // _DELAY_SAMPLES
    flown = flown.where(np.arange(0, len(flown.times), stride))
    own = flown.times[scope(flown.times)]
    if not len(own) or np.ptp(reference.at(own, POSITION), axis=1).max() < _STILL:
        return 0.0
    best, misfit = 0.0, functools.partial(_misfit, reference, flown, scope, len(own) // 2)
    for reach, count in (LONGEST_DELAY, 81), (0.05, 21), (0.005, 21), (0.0005, 21):
        # Nearest zero first, so that a periodic path is not taken to be a whole lap late.
        best = min(sorted(best + reach * np.linspace(-1, 1, count), key=abs), key=misfit)
    return round(float(best), 5)


def summarize(
    log: FlightLog, errors: ErrorSeries, scope: Scope, delay: float | None = None
) -> Metrics:
    """Empty if under two samples in the scope have a reference. A `delay` may be known."""
    within = scope(log.state.times)
    if (scored := within & errors.scored).sum() < 2:
        return {}
    metrics = {}
    for quantity, unit in QUANTITIES.items():
        if len(sizes := errors.sizes[quantity][scored & np.isfinite(errors.sizes[quantity])]):
            metrics[f"{quantity}_rmse_{unit}"] = _rms(sizes)
            metrics[f"{quantity}_mean_{unit}"] = float(sizes.mean())
            metrics[f"{quantity}_max_{unit}"] = float(sizes.max())
    times = log.state.times[scored]
    near = np.abs(log.state.times - log.state.times.clip(times[0], times[-1])) < 1.1 * LONGEST_DELAY
    flown = Series(log.state.times, log.state.values[POSITION]).where(near & errors.scored)

    def active(moments: Floats) -> Flags:
        return scope(moments) & (moments >= times[0]) & (moments <= times[-1])

    delay = _delay(log.reference, flown, active) if delay is None else delay
    steps = np.diff(log.state.times)
    unbroken = _pairs(scored) & (steps <= log.state.longest_step())
    airborne = _pairs(within & log.during(log.state.times, *AIRBORNE))
    return (
        metrics
        | {
            "delay_s": delay,
            "position_rmse_without_delay_m": _misfit(log.reference, flown, active, 1, delay),
            "duration_s": float(steps[unbroken].sum()),
            "samples": len(times),
            "unscored_samples": int(within.sum()) - len(times),
            "unscored_share": float(
                steps[airborne & ~unbroken].sum() / (steps[airborne].sum() or 1)
            ),
        }
        | _effort(log, active(log.commands.times))
        | _timing("odometry_period", steps[_pairs(active(log.state.times))])
        | _timing("command_period", np.diff(log.commands.times)[_pairs(active(log.commands.times))])
        | _timing("latency", log.latency.values[0, active(log.latency.times)])
    )


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.dot(values, values) / len(values)))


def _pairs(chosen: Flags) -> Flags:
    return chosen[1:] & chosen[:-1]


def _timing(name: str, seconds: Floats) -> Metrics:
    if not len(seconds):
        return {}
    figures = np.quantile(seconds, [0.5, 0.99, 1.0]).round(6).tolist()
    return {f"{name}_{key}_s": x for key, x in zip(("median", "p99", "max"), figures, strict=True)}


def _effort(log: FlightLog, chosen: Flags) -> Metrics:
    """Saturation is a share of the commands; chatter, of a thrust's mean or of a limit."""
    values = log.commands.values
    if not (log.channels and (pairs := _pairs(chosen := chosen & known(values))).any()):
        return {}
    changes, saturated = [], np.zeros(chosen.sum(), bool)
    for index, column in enumerate(values):
        own = column[chosen]
        low, high = (own.min(), own.max()) if log.ranges is None else log.ranges[:, index]
        scale = own.mean() if low >= 0 else max(-low, high)
        changes.append(_rms(np.diff(column)[pairs]) / (scale or 1.0))
        margin = _AT_LIMIT * (high - low)
        saturated |= (own <= low + margin) | (own >= high - margin)
    if rates := [index for index, name in enumerate(log.channels) if wire.is_rate(name)]:
        saturated |= np.linalg.norm(values[rates][:, chosen], axis=0) >= (1 - _AT_LIMIT) * MAX_RATE
    metrics = {"chatter": _rms(np.array(changes))}
    return metrics if log.ranges is None else metrics | {"saturation": float(saturated.mean())}
