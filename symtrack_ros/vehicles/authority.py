"""Control authority: whether a vehicle at rest can be steered both ways on every axis."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Floats
from symtrack_ros.vehicles.base import FREEDOMS, Vehicle

if TYPE_CHECKING:
    from symtrack_ros.vehicles.multirotor import Multirotor

# Of the rotors' mean thrust at a hover. A rotor steers by slowing down as well as by speeding up.
# Sound frames that have lost a rotor keep about 0.4.
LEAST_HOVER_SHARE = 0.1
# The least torque about each axis, over the weight times the radius of gyration, so that it serves
# a vehicle of any size. Ordinary frames have about 1 in roll and pitch, and 0.1 in yaw.
LEAST_TORQUES = {"roll": 0.05, "pitch": 0.05, "yaw": 0.005}
_TORQUE_REMEDIES = {
    "roll": "the rotors must spread to the left and the right of the centre of mass",
    "pitch": "the rotors must spread ahead of and behind the centre of mass",
    "yaw": "check torque_per_thrust, and that neighbouring rotors spin opposite ways",
}
# A weightless vehicle may be very weak, as it has nothing to hold up. At this acceleration, in
# m/s² or rad/s², a metre or a radian takes over half an hour.
LEAST_ACCELERATION = 1e-6
LEAST_AXIS_SHARE = 1e-3  # of the acceleration on the strongest axis of the same kind


def headroom(vehicle: Vehicle) -> Floats:
    """Return how far each input can move from its value at rest, in the tighter direction."""
    (low, high), rest = vehicle.action_range(), np.array(vehicle.rest_action())
    return np.minimum(high - rest, rest - low)


def require_rotor_authority(vehicle: Multirotor) -> None:
    """Refuse a multirotor that cannot turn both ways about each axis while it hovers.

    Thrusts are shared out by least norm here, as they are in every plan and policy.
    """
    hover = vehicle.hover_thrusts()
    if hover.min() < LEAST_HOVER_SHARE * hover.mean():
        raise SymtrackError(
            f"{vehicle.name} cannot be steered: rotor {hover.argmin() + 1} hovers at "
            f"{hover.min():.3f} N, under {LEAST_HOVER_SHARE:.0%} of the rotors' mean, so it cannot "
            "slow down to turn the vehicle. Check that no rotor is missing, that each spin is "
            "right, and that the centre of mass is well inside the rotors"
        )
    thrusts_per_torque = np.linalg.pinv(vehicle.allocation()).T[1:]
    most_torques = 1.0 / np.max(np.abs(thrusts_per_torque) / headroom(vehicle), axis=1)
    gyration_radii = np.sqrt(np.diag(vehicle.inertia) / vehicle.mass)
    for axis, most, radius in zip(LEAST_TORQUES, most_torques, gyration_radii, strict=True):
        needed = LEAST_TORQUES[axis] * vehicle.weight * radius
        if most < needed:
            raise SymtrackError(
                f"{vehicle.name} cannot be steered in {axis}: at a hover, a rotor reaches the end "
                f"of its range at {most:.2g} N m, and the vehicle needs {needed:.2g} N m. It must "
                f"have thrust to spare, and {_TORQUE_REMEDIES[axis]}"
            )


def require_thruster_authority(vehicle: Vehicle) -> None:
    """Refuse a vehicle with one input for each freedom, if one of those is too weak to count."""
    masses = np.concatenate([[vehicle.mass] * 3, np.diag(vehicle.inertia)])
    accelerations = np.abs(vehicle.input_matrix()) @ headroom(vehicle) / masses
    for index, freedom in enumerate(FREEDOMS):
        if freedom not in vehicle.freedoms:
            continue
        if index < 3:
            key, unit, strongest = "max_force", "m/s²", accelerations[:3].max()
        else:
            key, unit, strongest = "max_torque", "rad/s²", accelerations[3:].max()
        needed = max(LEAST_ACCELERATION, LEAST_AXIS_SHARE * strongest)
        if accelerations[index] < needed:
            raise SymtrackError(
                f"{vehicle.name} cannot be steered in {freedom}: {key} gives it "
                f"{accelerations[index]:.2g} {unit} there, and it needs {needed:.2g} {unit}. "
                f"Correct {key}; a vehicle that does lack this axis needs a kind of its own"
            )
