"""Brings a late measurement up to date, by what the commands have done since it was taken."""

from collections import deque

from symtrack_ros.geometry import IDENTITY, ZERO, Vec3
from symtrack_ros.safety.odometry import STALE
from symtrack_ros.vehicles.state import State


class LatencyCompensator:
    def __init__(self, period: float) -> None:
        self._period = period
        self._steps: deque[tuple[float, Vec3, Vec3]] = deque(maxlen=round(STALE / period) + 2)

    def record(self, time: float, changes: tuple[Vec3, Vec3]) -> None:
        """The model's changes of velocity and rate, in the step that ended at `time`."""
        self._steps.append((time, *changes))

    def carried(self, state: State, since: float, until: float) -> State:
        for end, faster, spin in self._steps:
            if end > since:
                share, seconds = min((end - since) / self._period, 1.0) / 2, end - since
                half = State(ZERO, IDENTITY, faster * share, spin * share)
                state, since = state.offset_by(half).coasted(seconds).offset_by(half), end
        return state.coasted(until - since)
