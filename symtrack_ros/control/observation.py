"""What a control law sees: the reduced state of equation 59 and the estimator's findings.

Everything is in the body frame, so no law can depend on the vehicle's position or heading.
"""

from typing import Literal, NamedTuple

from symtrack_ros.geometry import Scalar, Scalars, Vec3

Effort = Scalars  # collective, roll, pitch and yaw, in `Action.units`


class Observation(NamedTuple):
    position_error: Vec3  # m, softly bounded
    velocity_error: Vec3  # m/s, with the speed of a return from far away; softly bounded
    attitude_error: Vec3  # about rad, to the reference
    rate_error: Vec3  # rad/s
    needed_acceleration: Vec3  # m/s² of thrust that the reference needs, less g along body z
    needed_angular_acceleration: Vec3  # rad/s² of torque
    reference_rate: Vec3  # rad/s
    reference_trend: Effort  # per s, of the reference's specific thrust and angular acceleration
    up: Vec3  # the world's z axis, less body z
    airspeed: Vec3  # m/s
    disturbance_trend: Vec3  # m/s³
    thrust_gain_error: tuple[Scalar]
    rotors: Effort  # the estimated thrusts, less those needed
    in_transit: Effort  # the mean command that has not yet acted, less the one needed
    last_command: Effort  # less the one needed


class Feature(NamedTuple):
    """How a field turns under a mirror or rotation of the airframe, and its usual size."""

    kind: Literal["scalar", "vector", "axial", "effort"]
    size: float


FEATURES: dict[str, Feature] = {
    "position_error": Feature("vector", 0.1),
    "velocity_error": Feature("vector", 0.4),
    "attitude_error": Feature("axial", 0.3),
    "rate_error": Feature("axial", 1.5),
    "needed_acceleration": Feature("vector", 2.0),
    "needed_angular_acceleration": Feature("axial", 20.0),
    "reference_rate": Feature("axial", 3.0),
    "reference_trend": Feature("effort", 50.0),
    "up": Feature("vector", 0.7),
    "airspeed": Feature("vector", 5.0),
    "disturbance_trend": Feature("vector", 5.0),
    "thrust_gain_error": Feature("scalar", 0.5),
    "rotors": Feature("effort", 0.4),
    "in_transit": Feature("effort", 1.0),
    "last_command": Feature("effort", 1.0),
}

WIDTHS = {"scalar": 1, "vector": 3, "axial": 3, "effort": 4}
FEATURE_NAMES = [
    f"{name}[{i}]" for name, (kind, _) in FEATURES.items() for i in range(WIDTHS[kind])
]


def features(observation: Observation) -> Scalars:
    """The network's input: every field in order, in its own units."""
    return [component for field in observation for component in field]
