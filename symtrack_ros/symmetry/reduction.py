"""The continuous symmetry of a multirotor's tracking problem, SE(2) × ℝ, and its quotient.

Equation numbers are those of "Leveraging Symmetry to Accelerate Learning of Trajectory Tracking
Controllers for Free-Flying Robotic Systems". The group does not act on actions (h is the
identity), so lifting a reduced law is composing it with `reduce` (equation 60).
"""

from typing import NamedTuple

from symtrack_ros.geometry import UP, Mat3, Quaternion, Scalar, Scalars, Vec3
from symtrack_ros.vehicles.state import Reference, State

NAME = "SE(2)xR"


class Reduced(NamedTuple):
    """p(s) = (q⁻¹ qᵈ, Rᵀ e₃, ξ, ξᵈ, uᵈ), equation 59."""

    position_error: Vec3  # m, to the reference, in the body frame
    attitude_error: Quaternion  # the reference's body frame to ours
    up: Vec3  # the world's z axis in the body frame
    velocity: Vec3  # m/s, body frame
    rate: Vec3  # rad/s, body frame
    reference_velocity: Vec3  # m/s, the reference's body frame
    reference_rate: Vec3  # rad/s, the reference's body frame
    reference_action: Scalars  # N per rotor


def act(yaw: Scalar, shift: Vec3, state: State) -> State:
    """Turn the world about its vertical axis, then shift it (equation 58)."""
    turn = Quaternion.exp(UP * yaw)
    matrix = turn.matrix()
    position, attitude, velocity, rate = state
    return State(matrix @ position + shift, turn * attitude, matrix @ velocity, rate)


def reduce(state: State, reference: Reference) -> tuple[Reduced, Mat3]:
    """The reduced state, and the body's axes, which reduce any other world vector."""
    axes, goal = state.attitude.matrix(), reference.state
    reduced = Reduced(
        position_error=axes.project(goal.position - state.position),
        attitude_error=state.attitude.inverse() * goal.attitude,
        up=Vec3(axes.x.z, axes.y.z, axes.z.z),
        velocity=axes.project(state.velocity),
        rate=state.rate,
        reference_velocity=goal.attitude.matrix().project(goal.velocity),
        reference_rate=goal.rate,
        reference_action=reference.action,
    )
    return reduced, axes
