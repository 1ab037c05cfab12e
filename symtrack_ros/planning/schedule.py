"""References that arrive ahead of time, in stamped pieces."""

import bisect
import math
from collections.abc import Sequence

from symtrack_ros.vehicles.state import ATTITUDE

_SAME_TIME = 1e-6  # s


class ReferenceBuffer:
    """Rows of `STATE_COLUMNS` and actions against time. A piece replaces all from its start on."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._rows: list[Sequence[float]] = []

    def add(self, times: Sequence[float], rows: Sequence[Sequence[float]]) -> None:
        """`times` must increase."""
        first = bisect.bisect_left(self._times, times[0] - _SAME_TIME)
        self._times[first:], self._rows[first:] = times, rows

    def forget_before(self, time: float) -> None:
        count = max(bisect.bisect_right(self._times, time) - 1, 0)
        del self._times[:count], self._rows[:count]

    def at(self, time: float, longest_gap: float = 0.25) -> Sequence[float] | None:
        """The row at `time`, interpolated; None where nothing is scheduled."""
        after = bisect.bisect_left(self._times, time - _SAME_TIME)
        if after == len(self._times):
            return None
        if self._times[after] <= time + _SAME_TIME:
            return self._rows[after]
        if after == 0 or (gap := self._times[after] - self._times[after - 1]) > longest_gap:
            return None
        share, old, new = (time - self._times[after - 1]) / gap, *self._rows[after - 1 : after + 1]
        sign = math.copysign(
            1.0, sum(a * b for a, b in zip(old[ATTITUDE], new[ATTITUDE], strict=True))
        )
        new = [*new[:3], *(sign * part for part in new[ATTITUDE]), *new[7:]]
        return [a + share * (b - a) for a, b in zip(old, new, strict=True)]
