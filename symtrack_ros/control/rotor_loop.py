"""The multirotor recipe's control loop, bound to one policy's numbers."""

from typing import NamedTuple

from symtrack_ros.control import loop
from symtrack_ros.control.estimator import EstimatorGains, correct
from symtrack_ros.control.geometric import GeometricGains, geometric_effort
from symtrack_ros.control.loop import Memory
from symtrack_ros.control.observation import Effort, Observation
from symtrack_ros.geometry import Scalars
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.actions import ACTIONS, Action, ActionName
from symtrack_ros.vehicles.state import Reference, State


class RotorLoop(NamedTuple):
    """Its numbers are floats in flight, and arrays over the vehicles in training."""

    constants: loop.Constants
    action: Action
    remembered: int  # commands
    estimator: EstimatorGains
    gains: GeometricGains

    @staticmethod
    def of(
        vehicle: Multirotor, action: ActionName, estimator: EstimatorGains, gains: GeometricGains
    ) -> "RotorLoop":
        constants = loop.Constants.of(vehicle, ACTIONS[action])
        remembered = loop.commands_remembered(vehicle)
        return RotorLoop(constants, ACTIONS[action], remembered, estimator, gains)

    def begin(self, state: State, reference: Reference) -> Memory:
        return loop.begin(self.constants.model, self.action, state, reference, self.remembered)

    def correct(self, memory: Memory, measured: State) -> Memory:
        return memory._replace(estimate=correct(self.estimator, memory.estimate, measured))

    def observe(self, memory: Memory, reference: Reference) -> tuple[Memory, Observation, Scalars]:
        return loop.observe(self.constants, self.action, memory, reference)

    def geometric(self, seen: Observation, context: Scalars) -> Effort:
        return geometric_effort(self.constants, self.action, self.gains, seen)

    def lift(self, context: Scalars, effort: Effort) -> Scalars:
        return loop.lift(self.constants, self.action, context, effort)

    def advance(self, memory: Memory, command: Scalars) -> Memory:
        return loop.advance(self.constants, self.action, self.estimator, memory, command)
