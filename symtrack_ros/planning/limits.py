"""How close a curve comes to what the vehicle, and a policy, can do."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Vec3
from symtrack_ros.planning.curves import Floats
from symtrack_ros.planning.flatness import Flat, attitude_along, reference_along
from symtrack_ros.vehicles import Vehicle
from symtrack_ros.vehicles.base import Limits

MOST_ACTION = 0.6  # of the way from rest to either end of an input's range; the rest is feedback's


class Load(NamedTuple):
    limit: str
    share: float  # of that limit; over 1 is too much
    sample: int  # where


def worst_load(vehicle: Vehicle, derivatives: Floats, limits: Limits) -> Load:
    """The limit that the sampled curve strains most."""
    flat, rest = Flat.from_derivatives(derivatives), np.array(vehicle.rest_action())[:, None]
    low, high = MOST_ACTION * (vehicle.action_range()[..., None] - rest)
    with np.errstate(all="ignore"):
        state, action = reference_along(vehicle, derivatives)
        excess = np.array(np.broadcast_arrays(*action)) - rest
        turning = Vec3(*vehicle.response()[3:] @ excess)
        shares = {
            "max_speed": flat.velocity.norm() / limits.speed,
            "max_acceleration": flat.acceleration.norm() / limits.acceleration,
            "the tilt limit": np.arccos(np.clip(state.attitude.matrix().z.z, -1, 1)) / limits.tilt,
            "the body-rate limit": state.rate.norm() / limits.rate,
            "the angular-acceleration limit": turning.norm() / limits.angular_acceleration,
        }
        for channel, *ends in zip(vehicle.channels(), excess / low, excess / high, strict=True):
            shares[f"the limit on {channel}"] = np.maximum(*ends)
    table = np.nan_to_num(np.array(np.broadcast_arrays(*shares.values())), nan=np.inf)
    row, sample = np.unravel_index(table.argmax(), table.shape)
    return Load(list(shares)[row], float(table[row, sample]), int(sample))


def require_possible(vehicle: Vehicle, derivatives: Floats) -> None:
    """Refuse a curve that the vehicle could not follow at any speed."""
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
