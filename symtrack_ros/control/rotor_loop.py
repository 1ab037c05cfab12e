"""The multirotor recipe's control loop, bound to one policy's numbers."""

from symtrack_ros.control import loop
from symtrack_ros.control.estimator import EstimatorGains, correct
from symtrack_ros.control.geometric import GeometricGains, geometric_effort
from symtrack_ros.control.loop import Memory
from symtrack_ros.control.observation import Effort, Observation
from symtrack_ros.geometry import Scalars
from symtrack_ros.vehicles import Multirotor
from symtrack_ros.vehicles.actions import ACTIONS, ActionName
from symtrack_ros.vehicles.state import Reference, State


class RotorLoop:
    def __init__(
        self,
        vehicle: Multirotor,
        action: ActionName,
        estimator: EstimatorGains,
        gains: GeometricGains,
    ) -> None:
        self._action, self._estimator, self._gains = ACTIONS[action], estimator, gains
        self._constants = loop.Constants.of(vehicle, self._action)
        self._remembered = loop.commands_remembered(vehicle)

    def begin(self, state: State, reference: Reference) -> Memory:
        return loop.begin(self._constants.model, self._action, state, reference, self._remembered)

    def correct(self, memory: Memory, measured: State) -> Memory:
        return memory._replace(estimate=correct(self._estimator, memory.estimate, measured))

    def observe(self, memory: Memory, reference: Reference) -> tuple[Memory, Observation, Scalars]:
        return loop.observe(self._constants, self._action, memory, reference)

    def geometric(self, seen: Observation, context: Scalars) -> Effort:
        return geometric_effort(self._constants, self._action, self._gains, seen)

    def lift(self, context: Scalars, effort: Effort) -> Scalars:
        return loop.lift(self._constants, self._action, context, effort)

    def advance(self, memory: Memory, command: Scalars) -> Memory:
        return loop.advance(self._constants, self._action, self._estimator, memory, command)
