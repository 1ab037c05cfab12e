"""A reference that a vehicle can fly."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats, Quaternion
from symtrack_ros.planning.curves import Curve
from symtrack_ros.planning.limits import Envelope
from symtrack_ros.planning.rules import Rules
from symtrack_ros.tables import write_table
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.state import STATE_COLUMNS

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Plan:
    rules: Rules
    curve: Curve
    waypoints: Floats  # (n, 3): those that were stated
    envelopes: list[tuple[float, Envelope]]  # the limits, each in force from that time on

    @property
    def vehicle(self) -> Vehicle:
        return self.rules.vehicle

    @property
    def duration(self) -> float:
        return self.curve.duration

    def envelope_at(self, time: float) -> Envelope:
        return next(
            (e for start, e in reversed(self.envelopes) if start <= time), self.envelopes[0][1]
        )

    def sample(self, times: Floats) -> Floats:
        """Rows of `STATE_COLUMNS` and the action. Outside the plan, it hovers at the ends."""
        return self.rules.body.rows(self.curve.derivatives(times)).T

    def outline_times(self, most: int) -> Floats:
        """Times that are dense enough to draw the path, as far as `most` of them can."""
        knots = self.curve.knots
        places = np.linspace(0, len(knots) - 1, min(most, 32 * len(knots) - 31))
        return np.interp(places, np.arange(len(knots)), knots)

    def outline(self, most: int = 10_000) -> Floats:
        return self.sample(self.outline_times(most))

    def require_rest(self) -> None:
        """A plan for a flight must not ask for a jump in speed."""
        if not self.curve.rests_at_both_ends():
            raise SymtrackError("a mission that is flown must start and end at rest")

    def write_csv(self, path: Path) -> None:
        rate, attitude = self.vehicle.control_rate, np.zeros((1, 4))
        count = math.ceil(self.duration * rate - 1e-9) + 1

        def rows_from(first: int) -> Floats:
            nonlocal attitude
            times = np.arange(first, min(first + _ROWS_AT_ONCE, count)) / rate
            rows = self.sample(times)
            attitudes = Quaternion(*np.concatenate([attitude, rows[:, 3:7]]).T).continuous()
            rows[:, 3:7] = np.transpose(attitudes)[1:]
            attitude = rows[-1:, 3:7]
            return np.column_stack([times, rows])

        inputs = [f"u{index + 1}" for index in range(len(self.vehicle.inputs()))]
        blocks = map(rows_from, range(0, count, _ROWS_AT_ONCE))
        write_table(path, ["t", *STATE_COLUMNS, *inputs], blocks)
