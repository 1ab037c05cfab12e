"""The running costs of a tracking problem: equations 35 and 51 of the tracking paper."""

from typing import NamedTuple

from symtrack_ros.geometry import Scalar, Scalars
from symtrack_ros.geometry.scalar import dot, sqrt, tanh
from symtrack_ros.vehicles.state import Reference, State


class Errors(NamedTuple):
    """Distances from the reference. Each body's twist is taken in its own frame."""

    position: Scalar  # m
    velocity: Scalar  # m/s
    attitude: Scalar  # rad
    rate: Scalar  # rad/s

    @staticmethod
    def between(state: State, goal: State) -> "Errors":
        return Errors(
            (state.position - goal.position).norm(),
            (state.body_velocity() - goal.body_velocity()).norm(),
            (state.attitude.inverse() * goal.attitude).log().norm(),
            (state.rate - goal.rate).norm(),
        )


class Costs(NamedTuple):
    position: float = 0.01  # c_r, per m
    sharpness: float = 2.0  # a_r, per m, in the term that rewards being close
    velocity: float = 0.01  # c_v, per m/s
    attitude: float = 1.0  # c_R, per rad
    rate: float = 0.01  # c_ω, per rad/s
    effort: float = 1e-3  # c_u, per unit of action
    action_units: tuple[float, ...] = ()  # of each input; by default its SI unit

    def reward(self, state: State, reference: Reference, action: Scalars) -> Scalar:
        """Equation 21. It is 1 on the reference, and less anywhere else."""
        errors = Errors.between(state, reference.state)
        units = self.action_units or [1.0] * len(action)
        excess = [(a - b) / u for a, b, u in zip(action, reference.action, units, strict=True)]
        weights = self.position, self.velocity, self.attitude, self.rate, self.effort
        linear = dot((*errors, sqrt(dot(excess, excess) + 1e-18)), weights)
        return 1.0 - tanh(errors.position * self.sharpness) - linear
