"""How close a curve comes to what the vehicle, and a policy, can do."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import Vec3
from symtrack_ros.planning.curves import Floats
from symtrack_ros.planning.flatness import Flat, reference_from_flat
from symtrack_ros.vehicles.description import Vehicle
from symtrack_ros.vehicles.multirotor import Model, wrench_of

MAX_TILT = np.radians(50.0)
MAX_BODY_RATE = 4.0  # rad/s
MAX_ANGULAR_ACCELERATION = 25.0  # rad/s²
# The rest of each rotor's range is left for feedback.
MOST_SPARE_THRUST = 0.6  # of the way from hover to the maximum
MOST_SHED_THRUST = 0.6  # of the way from hover to zero


class Load(NamedTuple):
    limit: str
    share: float  # of that limit; over 1 is too much
    sample: int  # where


def worst_load(vehicle: Vehicle, derivatives: Floats, speed: float, acceleration: float) -> Load:
    """The limit that the sampled curve strains most."""
    model, flat = Model.of(vehicle), Flat.from_derivatives(derivatives)
    hover = vehicle.hover_thrusts()[:, None]
    with np.errstate(all="ignore"):
        state, thrusts = reference_from_flat(model, flat)
        spare = np.array(thrusts) - hover
        turning: Vec3 = model.inverse_inertia @ wrench_of(model, thrusts).torque
        shares = {
            "max_speed": flat.velocity.norm() / speed,
            "max_acceleration": flat.acceleration.norm() / acceleration,
            "the tilt limit": np.arccos(np.clip(state.attitude.matrix().z.z, -1, 1)) / MAX_TILT,
            "the body-rate limit": state.rate.norm() / MAX_BODY_RATE,
            "the angular-acceleration limit": turning.norm() / MAX_ANGULAR_ACCELERATION,
            "the rotors' upper thrust limit": (spare / (vehicle.max_thrust - hover)).max(axis=0)
            / MOST_SPARE_THRUST,
            "the rotors' lower thrust limit": (-spare / hover).max(axis=0) / MOST_SHED_THRUST,
        }
    table = np.nan_to_num(np.array(list(shares.values())), nan=np.inf)
    row, sample = np.unravel_index(table.argmax(), table.shape)
    return Load(list(shares)[row], float(table[row, sample]), int(sample))
