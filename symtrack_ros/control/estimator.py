"""A fixed-gain observer of the state, the rotor speeds and whatever the model leaves out.

Thrust gain and wind explain lasting errors physically, so they stay right through manoeuvres.
The plain accelerations take up the rest quickly and then leak it to them. Horizontal axes share
their gains, which makes the observer commute with every symmetry of the vehicle.
"""

from typing import NamedTuple

from symtrack_ros.geometry import Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.rotors import (
    Model,
    Surroundings,
    Wrench,
    move,
    spin_rotors,
    wrench_of,
)
from symtrack_ros.vehicles.state import State

THRUST_GAIN_RANGE = (0.5, 2.0)


class Estimate(NamedTuple):
    state: State
    rotor_speeds: Scalars  # √N
    thrust_gain: Scalar  # the acceleration that thrust gives, over the model's
    surroundings: Surroundings
    jerk: Vec3  # m/s³, world: the trend of `surroundings.acceleration`


class Gain(NamedTuple):
    """Corrections per unit of surprise in a pose (m or rad) and in its rate, each step."""

    pose_xy: Scalar
    pose_z: Scalar
    rate_xy: Scalar
    rate_z: Scalar

    def __call__(self, pose: Vec3, rate: Vec3) -> Vec3:
        pose_xy, pose_z, rate_xy, rate_z = self
        return Vec3(
            pose.x * pose_xy + rate.x * rate_xy,
            pose.y * pose_xy + rate.y * rate_xy,
            pose.z * pose_z + rate.z * rate_z,
        )


class EstimatorGains(NamedTuple):
    position: Gain
    velocity: Gain
    acceleration: Gain
    jerk: Gain
    lasting: Gain  # horizontally the wind, along the thrust axis the thrust gain
    attitude: Gain
    rate: Gain
    angular_acceleration: Gain
    leak: tuple[Scalar, Scalar, Scalar]  # 1/s: horizontal and vertical acceleration, and jerk


def predict(model: Model, gains: EstimatorGains, estimate: Estimate, thrusts: Scalars) -> Estimate:
    """Advance one period, in which the rotors are commanded `thrusts`."""
    state, speeds, thrust_gain, around, jerk = estimate
    speeds, mean_thrusts = spin_rotors(model, speeds, thrusts)
    thrust, torque = wrench_of(model, mean_thrusts)
    state = move(model, state, Wrench(thrust * thrust_gain, torque), around)
    keep_xy, keep_z, keep_jerk = [1.0 / (1.0 + leak * model.period) for leak in gains.leak]
    acceleration = around.acceleration.scale(Vec3(keep_xy, keep_xy, keep_z)) + jerk * model.period
    around = Surroundings(around.wind, acceleration, around.angular_acceleration)
    return Estimate(state, speeds, thrust_gain, around, jerk * keep_jerk)


def correct(gains: EstimatorGains, estimate: Estimate, measured: State) -> Estimate:
    state, speeds, thrust_gain, (wind, acceleration, angular_acceleration), jerk = estimate
    linear = measured.position - state.position, measured.velocity - state.velocity
    angular = (
        (state.attitude.inverse() * measured.attitude).sine_vector(),
        measured.rate - state.rate,
    )
    lasting, thrust_axis = gains.lasting, state.attitude.matrix().z
    along_thrust = (linear[0] * lasting.pose_z + linear[1] * lasting.rate_z).dot(thrust_axis)
    gust = lasting(*linear)
    return Estimate(
        State(
            state.position + gains.position(*linear),
            state.attitude.turned(gains.attitude(*angular)),
            state.velocity + gains.velocity(*linear),
            state.rate + gains.rate(*angular),
        ),
        speeds,
        clip(thrust_gain + along_thrust, *THRUST_GAIN_RANGE),
        Surroundings(
            Vec3(wind.x + gust.x, wind.y + gust.y, 0.0),
            acceleration + gains.acceleration(*linear),
            angular_acceleration + gains.angular_acceleration(*angular),
        ),
        jerk + gains.jerk(*linear),
    )
