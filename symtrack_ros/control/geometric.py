"""A geometric tracking controller on SE(3), after Lee, Leok and McClamroch.

It reads the same observation as the network, so it has the same estimator and the same
feedforward: drag, disturbances, thrust gain, reference rates and torques. It also predicts
across the delay and compensates the rotors' lag. Training tunes every gain.
"""

from typing import NamedTuple

from symtrack_ros.control.loop import Constants
from symtrack_ros.control.observation import Effort, Observation
from symtrack_ros.geometry import UP, Scalar, Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.actions import Action
from symtrack_ros.vehicles.base import GRAVITY
from symtrack_ros.vehicles.rotors import Wrench


class Axes(NamedTuple):
    """A gain for the two horizontal axes, and one for the vertical."""

    xy: Scalar
    z: Scalar

    def __call__(self, vector: Vec3) -> Vec3:
        return vector.scale(Vec3(self.xy, self.xy, self.z))


class Efforts(NamedTuple):
    """A gain for each kind of effort."""

    collective: Scalar
    tilt: Scalar
    yaw: Scalar

    def __call__(self, effort: Effort) -> Effort:
        gains = self.collective, self.tilt, self.tilt, self.yaw
        return [gain * part for gain, part in zip(gains, effort, strict=True)]


class GeometricGains(NamedTuple):
    position: Axes  # 1/s²
    velocity: Axes  # 1/s
    attitude: Axes  # 1/s²
    rate: Axes  # 1/s
    acceleration_bound: Scalar  # m/s²; with the next, it keeps large errors from saturating
    attitude_bound: Scalar  # rad
    disturbance_lead: Axes  # s
    reference_lead: Axes  # s, of angular acceleration
    thrust_lead: Scalar  # s
    rotors: Efforts  # negative feedback from the rotors' state, which shortens their lag
    in_transit: Efforts  # negative feedback from commands yet to act: a predictor
    smoothing: Efforts  # positive feedback from the last command


def geometric_effort(
    constants: Constants, action: Action, gains: GeometricGains, seen: Observation
) -> Effort:
    model, up = constants.model, seen.up + UP
    feedback = (
        gains.position(seen.position_error)
        + gains.velocity(seen.velocity_error)
        - gains.disturbance_lead(seen.disturbance_trend)
    ).bounded(gains.acceleration_bound)
    # Never ask for less than a fifth of the weight upwards, which would turn the vehicle over.
    wanted = seen.needed_acceleration + UP * GRAVITY + feedback
    raised = up * clip(0.2 * GRAVITY - wanted.dot(up), 0.0, 1e3)
    direction = (wanted + raised).unit()
    tilt_error = Vec3(-direction.y, direction.x, 0.0).bounded(gains.attitude_bound)
    thrust_trend, *torque_trend = seen.reference_trend
    angular_acceleration = (
        gains.attitude(tilt_error._replace(z=seen.attitude_error.z))
        + gains.rate(seen.rate_error)
        + gains.reference_lead(Vec3(*torque_trend))
    )
    thrust = (feedback.z + raised.z + gains.thrust_lead * thrust_trend) * model.mass
    torque = model.inertia @ angular_acceleration
    # `trim` asks for the reference's rate; a rate loop has its own feedback on the actual one.
    change = action.demand(model, Wrench(thrust, torque), seen.rate_error * -1.0)
    terms = zip(
        change,
        constants.units,
        gains.rotors(seen.rotors),
        gains.in_transit(seen.in_transit),
        gains.smoothing(seen.last_command),
        strict=True,
    )
    return [part / unit - rotors - transit + last for part, unit, rotors, transit, last in terms]
