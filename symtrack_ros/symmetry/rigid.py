"""A rigid body's reductions: by SE(3) when weightless, and by SE(2) × ℝ under gravity.

Neither group acts on actions, so lifting a reduced law is composing it with p (equation 60).
"""

from typing import NamedTuple

from symtrack_ros.geometry import Mat3, Quaternion, Scalars, Vec3
from symtrack_ros.geometry.layout import flatten
from symtrack_ros.symmetry.reduction import Features, Reduction
from symtrack_ros.vehicles.state import Reference, State


class Reduced(NamedTuple):
    """p(s) = (q⁻¹ qᵈ, Rᵀ e₃, ξ, ξᵈ, uᵈ), equation 59. Equation 53 is the same without `up`."""

    position_error: Vec3  # m, to the reference, in the body frame
    attitude_error: Quaternion  # the reference's body frame to ours
    up: Vec3  # the world's z axis in the body frame
    velocity: Vec3  # m/s, body frame
    rate: Vec3  # rad/s, body frame
    reference_velocity: Vec3  # m/s, the reference's body frame
    reference_rate: Vec3  # rad/s, the reference's body frame
    reference_action: Scalars

    def errors(self) -> dict[str, Vec3]:
        """From the vehicle to the reference, in the body frame."""
        from_reference = self.attitude_error.matrix()
        return {
            "position_error": self.position_error,
            "attitude_error": self.attitude_error.chord(),
            "velocity_error": from_reference @ self.reference_velocity - self.velocity,
            "rate_error": from_reference @ self.reference_rate - self.rate,
        }


def _up(axes: Mat3) -> Vec3:
    return Vec3(axes.x.z, axes.y.z, axes.z.z)


def reduce(state: State, reference: Reference) -> tuple[Reduced, Mat3]:
    """The reduced state, and the body's axes, which reduce any other world vector."""
    axes, goal = state.attitude.matrix(), reference.state
    reduced = Reduced(
        position_error=axes.project(goal.position - state.position),
        attitude_error=state.attitude.inverse() * goal.attitude,
        up=_up(axes),
        velocity=axes.project(state.velocity),
        rate=state.rate,
        reference_velocity=goal.body_velocity(),
        reference_rate=goal.rate,
        reference_action=reference.action,
    )
    return reduced, axes


def displace(shift: Vec3, rotation_vector: Vec3, state: State) -> State:
    """Turn the world about its origin, then shift it (equation 52)."""
    turn = Quaternion.exp(rotation_vector)
    matrix = turn.matrix()
    position, attitude, velocity, rate = state
    return State(matrix @ position + shift, turn * attitude, matrix @ velocity, rate)


def _weightless(state: State, reference: Reference) -> Features:
    """Equation 53, with the twist's error in place of the twist: the same quotient."""
    reduced, _ = reduce(state, reference)
    return {
        **reduced.errors(),
        "reference_velocity": reduced.reference_velocity,
        "reference_rate": reduced.reference_rate,
        "reference_action": reduced.reference_action,
    }


def _everything(state: State, reference: Reference) -> Features:
    def parts(prefix: str, state: State) -> dict[str, Scalars]:
        return {
            f"{prefix}position": state.position,
            f"{prefix}axes": flatten(state.attitude.matrix()),
            f"{prefix}velocity": state.velocity,
            f"{prefix}rate": state.rate,
        }

    wanted = parts("reference_", reference.state) | {"reference_action": reference.action}
    return parts("", state) | wanted


UNREDUCED = Reduction("1", 0, act=lambda g, state: state, reduce=_everything)
SE3 = Reduction(
    "SE(3)", 6, act=lambda g, state: displace(Vec3(*g[:3]), Vec3(*g[3:]), state), reduce=_weightless
)
SE2_R = Reduction(
    "SE(2)xR",
    4,
    act=lambda g, state: displace(Vec3(*g[:3]), Vec3(0.0, 0.0, g[3]), state),
    reduce=lambda state, reference: {
        **_weightless(state, reference),
        "up": _up(state.attitude.matrix()),
    },
)
