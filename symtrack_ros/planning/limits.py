"""How close a curve comes to what the vehicle, and a policy, can do."""

import functools

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.planning.curves import LEVEL, ORDERS, Curve
from symtrack_ros.planning.flatness import Flat, attitude_along, reference_along, rows_along
from symtrack_ros.vehicles import Multirotor, Vehicle
from symtrack_ros.vehicles.base import Limits
from symtrack_ros.vehicles.free_flyer import FreeFlyer
from symtrack_ros.vehicles.state import ACTION, ATTITUDE, RATE

LIMIT_KEYS = tuple(f"max_{name}" for name in Limits._fields)
FULL = 1.0 + 1e-9  # the largest share of a limit that fits
_SAMPLES = 25  # per piece; a parabola through each three finds the peaks between them


class Body:
    """What planning needs of a vehicle, worked out once."""

    def __init__(self, vehicle: Vehicle) -> None:
        self.vehicle, self.turning = vehicle, vehicle.response()[3:]
        self.rest = np.array(vehicle.rest_action())[:, None]
        self._rows_along = functools.cache(functools.partial(rows_along, vehicle))

    def rows(self, derivatives: Floats) -> Floats:
        """From (ORDERS, columns, n) to a row for each of `STATE_COLUMNS` and each input."""
        return self._rows_along(derivatives.shape[1])(derivatives)


class Envelope:
    """A vehicle's limits. `margin` is the share of each input's room that is kept for feedback."""

    def __init__(self, body: Body, limits: Limits, margin: float) -> None:
        self.body, self.limits = body, limits
        self.vehicle = vehicle = body.vehicle
        self.room = (1.0 - margin) * (vehicle.action_range()[..., None] - body.rest)  # down, up
        self._finite = np.isfinite(limits)
        self.names = [key for key, finite in zip(LIMIT_KEYS, self._finite, strict=True) if finite]
        self.names += [f"the limit on {channel}" for channel in vehicle.channels()]

    def measures(self, derivatives: Floats) -> tuple[Floats, Floats]:
        """What each of `Limits` bounds, and the inputs: a row each, for (ORDERS, columns, n)."""
        with np.errstate(all="ignore"):
            rows = self.body.rows(derivatives)
            turning = self.body.turning @ (rows[ACTION] - self.body.rest)
            vectors = np.array([derivatives[1, :3], derivatives[2, :3], rows[RATE], turning])
            x, y, z, w = rows[ATTITUDE] ** 2
            tilt = 2.0 * np.arctan2(np.sqrt(x + y), np.sqrt(z + w))
            sizes = np.sqrt(np.einsum("vcn,vcn->vn", vectors, vectors))
            return np.vstack([sizes, tilt]), rows[ACTION]

    def shares(self, derivatives: Floats) -> Floats:
        """(names, n): over 1 is too much."""
        bounded, inputs = self.measures(derivatives)
        low, high = (inputs - self.body.rest) / self.room
        shares = (bounded.T / self.limits).T[self._finite], np.maximum(low, high)
        return np.fmin(np.concatenate(shares), 1e30)  # which also replaces NaN

    def survey(self, curve: Curve) -> Floats:
        """(names, pieces): the peak share of each limit in each piece."""
        peaks = []
        for derivatives in curve.sampled(_SAMPLES):
            shares = self.shares(derivatives.reshape(ORDERS, derivatives.shape[1], -1))
            shares = shares.reshape(len(shares), _SAMPLES, -1)
            before, here, after = shares[:, :-2], shares[:, 1:-1], shares[:, 2:]
            slope, bend = 0.5 * np.abs(after - before), 2.0 * here - before - after
            # Half as much again as the parabola rises, for what it leaves out.
            here += 0.75 * slope * slope / np.where(slope < bend, bend, np.inf)
            peaks.append(shares.max(axis=1))
        return np.concatenate(peaks, axis=1)

    @functools.cached_property
    def sensitivity(self) -> tuple[Floats, Floats]:
        """A rough model of the limits, from probing the vehicle one derivative at a time.

        First (4, 8): for velocity to snap in each column, one over the size that uses up a limit.
        Then, for each limit, the power of the pace with which its share grows.
        """
        count = 4 * 7 * 2
        order, column, sign = np.unravel_index(np.arange(count), (4, 7, 2))
        probes, sizes = np.zeros((ORDERS, 8, count)), np.full(count, 1e-3)
        probes[0, 4:] = np.array(LEVEL)[:, None]
        for _ in range(4):
            probes[order + 1, column, np.arange(count)] = sizes * (2 * sign - 1)
            shares = self.shares(probes)
            weights = np.where(shares.max(axis=0) > 1e-7, shares.max(axis=0) / sizes, 0.0)
            sizes = np.divide(0.5, weights, out=sizes, where=weights > 0)
        weights = weights.reshape(4, 7, 2).max(axis=2)
        weights[0, :3] = weights[0, :3].clip(1e-2)  # the rules of thumb need some top speed
        turning = weights[:, 4:].max(axis=1, keepdims=True)  # at any attitude, any axis may lead
        growth = ((shares > 0.02) * (order + 1.0)).max(axis=1).clip(1.0)
        return np.hstack([weights[:, :4], *[turning] * 4]), growth

    def require_possible(self, curve: Curve, fits: bool = True) -> None:
        """Refuse a curve that the vehicle could not follow at any speed."""
        if isinstance(self.vehicle, FreeFlyer) or (
            isinstance(self.vehicle, Multirotor) and curve.pieces.shape[2] == 4
        ):
            return
        if not fits:  # at its own speed, flatness may be undefined
            curve = Curve(curve.durations * 1e3, curve.pieces)
        for derivatives in curve.sampled(7):
            _require_possible(self.vehicle, derivatives.reshape(ORDERS, derivatives.shape[1], -1))


def _require_possible(vehicle: Vehicle, derivatives: Floats) -> None:
    state, action = reference_along(vehicle, derivatives)
    linear, angular = vehicle.accelerations(state, action)
    pairs, barred = [(linear, Flat.from_derivatives(derivatives).acceleration)], 0.0
    if len(derivatives[0]) > 4 and vehicle.turns:
        attitude, _, turning = attitude_along(derivatives)
        if (state.attitude.inverse() * attitude).log().norm().max() > 1e-6:
            raise SymtrackError(
                f"the path of {vehicle.name} sets its roll and pitch: give the mission only yaw"
            )
        pairs.append((angular, turning))
    if vehicle.turns:
        barred = np.abs(np.array(state.attitude[:3]).T * (1.0 - np.array(vehicle.free[3:]))).max()
    if barred > 1e-6 or any(
        (given - wanted).norm().max() > 1e-4 * (wanted.norm().max() + vehicle.gravity) + 1e-8
        for given, wanted in pairs
    ):
        raise SymtrackError(
            f"the mission needs a force or torque that {vehicle.name} cannot give: "
            f"it moves in {', '.join(vehicle.freedoms)}"
        )
