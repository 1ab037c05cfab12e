"""What a mission allows a vehicle: its limits and its bounds."""

import functools
import math

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.corridors import TOLERANCE
from symtrack_ros.planning.limits import LIMIT_KEYS, Body, Envelope
from symtrack_ros.planning.mission import Mission, Step
from symtrack_ros.vehicles.base import Limits, Vehicle

# For whatever the planner times itself, if the mission states none.
GENTLE = Limits(speed=1.0, acceleration=4.0)


class Rules:
    def __init__(self, mission: Mission, vehicle: Vehicle) -> None:
        vehicle.require_steerable()
        self.mission, self.vehicle, self.body = mission, vehicle, Body(vehicle)
        self._envelope = functools.cache(self._new_envelope)
        fence = mission.geofence
        self.bounds = np.array([fence.min, fence.max] if fence else [[-np.inf] * 3, [np.inf] * 3])
        if mission.floor is not None:
            self.bounds[0, 2] = max(self.bounds[0, 2], mission.floor)
        self.ground = float(np.nan_to_num(self.bounds[0, 2], neginf=0.0))

    def envelope(self, step: Step | None = None, timed: bool = False) -> Envelope:
        """A step's limits replace the mission's. `GENTLE` does not bind a `timed` path."""
        values, unasked = [], []
        for key, own, gentle in zip(LIMIT_KEYS, self.vehicle.limits(), GENTLE, strict=True):
            stated = getattr(step, key, None) or getattr(self.mission, key)
            most = own if self.vehicle.firm_limits or not stated else math.inf
            values.append(min(most, stated or (math.inf if timed else gentle)))
            unasked += [key] if not stated and values[-1] < own else []
        return self._envelope(Limits(*values), tuple(unasked))

    def loosest(self, *envelopes: Envelope) -> Envelope:
        return self._envelope(Limits(*map(max, *(each.limits for each in envelopes))), ())

    def _new_envelope(self, limits: Limits, unasked: tuple[str, ...]) -> Envelope:
        envelope = Envelope(self.body, limits, self.mission.feedback_margin)
        envelope.names = [f"the default {n}" if n in unasked else n for n in envelope.names]
        return envelope

    def bounds_for(self, points: Floats) -> Floats:
        """With no floor stated, the ground is at z = 0 unless one of the points is below it."""
        bounds = self.bounds.copy()
        if bounds[0, 2] == -np.inf and points[:, 2].min() >= -TOLERANCE:
            bounds[0, 2] = 0.0
        return bounds

    def require_inside(self, points: Floats, name: str, bounds: Floats | None = None) -> None:
        """`name` says what a point is, and may hold {} for its number."""
        low, high = self.bounds if bounds is None else bounds
        excess = np.stack([low - points, points - high], axis=1)
        if excess.max() > TOLERANCE:
            index, above, axis = np.argwhere(excess > TOLERANCE)[0]
            where = "outside the geofence" if above or axis < 2 else "below the floor"
            value, bound = points[index, axis], (low, high)[above][axis]
            raise SymtrackError(
                f"{name.format(index + 1)} is {where}: {'xyz'[axis]} is {value:.10g} m, "
                f"and the {'most' if above else 'least'} is {bound:.10g} m"
            )
