"""Finds when the points of a topic of trajectories were meant to be flown.

A trajectory may rightly be stamped before or after it is sent, so its arrival alone cannot show a
wrong stamp. Its stamps are therefore kept, unless the vehicle clearly flew it at another time.
"""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Flags, Floats, Indices
from symtrack_ros.logs.clocks import (
    LONGEST_LATENCY,
    NOTABLE_LATENCY,
    Clock,
    Messages,
    is_on_time,
    is_stamped,
)
from symtrack_ros.logs.flight import Series, known
from symtrack_ros.vehicles.state import POSITION

_SAMPLES = 2000  # of the odometry, at which readings are compared
_AS_STAMPED = "their stamps"


class Trajectories(NamedTuple):
    messages: Messages
    counts: Indices  # of each message's points
    offsets: Floats  # s; each point's `time_from_start`

    def times(self, starts: Floats) -> Floats:
        return np.repeat(starts, self.counts) + self.offsets


class _Fit(NamedTuple):
    error: float  # m, the RMS distance between the vehicle and the reference
    share: float  # of the odometry that has a reference
    extent: float  # m, the RMS distance of the reference from its centre

    def beats(self, other: "_Fit") -> bool:
        if self.error > self.extent / 2 or self.share < other.share / 2:
            return False  # the vehicle did not follow this either
        covers_more = self.share > 1.2 * other.share and self.error < 1.5 * other.error
        return self.error < other.error / 2 or covers_more


def in_force(times: Floats) -> Flags:
    """Return which points stay, as each trajectory replaces all from its start on."""
    later = np.fmin.accumulate(times[:0:-1])[::-1]
    return times < np.append(np.nan_to_num(later, nan=np.inf), np.inf) - 1e-6


def point_times(topic: Trajectories, clock: Clock) -> Floats:
    """Return the times of points that come one to a message."""
    name, stamps, arrivals = topic.messages
    if not _count_from_the_start(topic, clock):
        return clock.align(topic.messages) + topic.offsets
    # A stamp is then either the point's own time, or the start that the offsets count from.
    has_start = is_stamped(stamps) & (np.median(np.diff(stamps)) == 0)
    return clock.align(
        Messages(name, np.where(has_start, stamps + topic.offsets, stamps), arrivals)
    )


def readings(topic: Trajectories, clock: Clock) -> dict[str, Floats]:
    """Return each way to tell when the trajectories start, by its name, the likeliest first."""
    _, stamps, arrivals = topic.messages
    elapsed = np.zeros(len(stamps))
    if _count_from_the_start(topic, clock):
        elapsed = _first_offsets(topic)
    on_arrival, stamped = clock.at(arrivals) - elapsed, is_stamped(stamps)
    if not stamped.any():
        return {"their arrival, as they have no stamps": on_arrival, _AS_STAMPED: stamps}
    if elapsed.any() and np.median(np.diff(stamps)) > 0:
        stamps = stamps - elapsed
    by_stamp = {
        _AS_STAMPED: stamps,
        "their stamps, which jump with the odometry's": stamps + clock.correction_at(arrivals),
        "their stamps, which are on the recorder's clock": clock.at(stamps + elapsed) - elapsed,
        "their arrival, which fits the flight where their stamps do not": on_arrival,
    }
    names = list(by_stamp) if clock.has_arrivals else [_AS_STAMPED]
    if clock.has_arrivals and is_on_time((arrivals - stamps - elapsed)[stamped]):
        names.insert(0, names.pop(2))
    return {name: np.where(stamped, by_stamp[name], on_arrival) for name in names}


def flown_reading(
    topic: Trajectories, options: dict[str, Floats], positions: Floats, state: Series
) -> str:
    """Return the name of the likeliest reading, or of one that fits the flight far better."""
    chosen, *others = options
    others = [name for name in others if _is_distinct(options[name] - options[chosen])]
    if others:
        flown = state.where(np.arange(0, len(state.times), 1 + len(state.times) // _SAMPLES))
        fits = {
            name: _fit(Series(topic.times(options[name]), positions), flown)
            for name in (chosen, *others)
        }
        for name in others:
            if fits[name].beats(fits[chosen]):
                chosen = name
    return chosen


def reading_notes(topic: Trajectories, reading: str, starts: Floats, clock: Clock) -> list[str]:
    """Return what to know of the starts that a reading gave."""
    name, stamps, arrivals = topic.messages
    if not np.array_equal(starts, stamps):
        return [f"The trajectories of {name} were timed by {reading}"]
    sent = clock.at(arrivals) - clock.latency_at(arrivals)
    lateness = np.quantile(sent - starts - _first_offsets(topic), 0.75)
    if clock.has_arrivals and lateness > 2 * NOTABLE_LATENCY:
        return [
            f"Trajectories of {name} arrive {lateness:.2f} s after they begin. Their stamps were "
            "kept; if their clock is behind, the errors and the delay are off"
        ]
    return []


def _is_distinct(shifts: Floats) -> bool:
    """Return whether a reading is worth trying. A little later would only excuse a slow vehicle."""
    return bool(shifts.max() > LONGEST_LATENCY or shifts.min() < -NOTABLE_LATENCY)


def _first_offsets(topic: Trajectories) -> Floats:
    return topic.offsets[np.cumsum(topic.counts) - topic.counts]


def _count_from_the_start(topic: Trajectories, clock: Clock) -> bool:
    """Return whether `time_from_start` goes on from message to message, as the clock does."""
    if len(topic.counts) < 3:
        return False
    growth = np.diff(_first_offsets(topic))
    passed = np.diff(clock.at(topic.messages.arrivals))
    # The sums allow for messages that arrive in bursts, and for a second trajectory.
    goes_on = growth > 0
    return bool(goes_on.mean() > 0.5 and growth[goes_on].sum() < 10 * passed[goes_on].sum())


def _fit(reference: Series, flown: Series) -> _Fit:
    reference = reference.where(in_force(reference.times))
    if not len(reference.times):
        return _Fit(np.inf, 0.0, 0.0)
    goals, positions = reference.sampled(flown.times), flown.values[POSITION]
    if not (both := known(goals) & known(positions)).any():
        return _Fit(np.inf, 0.0, 0.0)
    goals, positions = goals[:, both], positions[:, both]
    return _Fit(
        _rms_length(positions - goals),
        float(both.mean()),
        _rms_length(goals - goals.mean(axis=1, keepdims=True)),
    )


def _rms_length(vectors: Floats) -> float:
    return float(np.sqrt(np.square(vectors).sum(axis=0).mean()))
