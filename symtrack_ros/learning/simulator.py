"""The simulator that training uses, on its own: a batch of vehicles under given commands."""

import jax

from symtrack_ros.geometry import ZERO, Array, Vec3
from symtrack_ros.learning import compiler
from symtrack_ros.learning.batches import stack_rows, unstack_rows
from symtrack_ros.vehicles import plant
from symtrack_ros.vehicles.actions import ACTIONS, ActionName
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import Actuators, Plant
from symtrack_ros.vehicles.rotors import Surroundings
from symtrack_ros.vehicles.state import STATE, State


class Simulator:
    """Arrays are float32, with the vehicles along the last axis.

    A *fleet* is (rows, vehicles). Its first 13 rows are `STATE_COLUMNS`, and the rest are the
    rotors and the commands in transit. `true` replaces the file's vehicle, for example by
    `scenarios.plants`, which draws a different one for each.
    """

    def __init__(
        self,
        vehicle: Multirotor,
        action: ActionName = "rotors",
        true: Plant | None = None,
        wind: Vec3 = ZERO,
    ) -> None:
        self._plant, self._action = true or Plant.nominal(vehicle), ACTIONS[action]
        self._around = Surroundings(wind)
        idle = [0.0] * len(self._action.channels(vehicle))
        rest = State.from_columns([0.0] * 13)
        self._example = rest, Actuators.steady(self._plant, self._action, idle, ZERO)
        #: (fleet, command (channels, vehicles)) to the fleet one control period on
        self.step = compiler.jit(self._step)
        #: (fleet, commands (steps, channels, vehicles)) to the last fleet and every state
        self.run = compiler.jit(self._run)

    def start(self, state: Array, command: Array) -> Array:
        """A fleet in `state` (13, vehicles) that has long been sent `command`."""
        start = State.from_columns(list(state))
        actuators = Actuators.steady(self._plant, self._action, list(command), start.rate)
        return stack_rows((start, actuators), state[0])

    def _step(self, fleet: Array, command: Array) -> Array:
        state, actuators = unstack_rows(self._example, fleet)
        after = plant.step(self._plant, self._action, state, actuators, list(command), self._around)
        return stack_rows(after, fleet[0])

    def _run(self, fleet: Array, commands: Array) -> tuple[Array, Array]:
        def step(fleet: Array, command: Array) -> tuple[Array, Array]:
            fleet = self._step(fleet, command)
            return fleet, fleet[STATE]

        return jax.lax.scan(step, fleet, commands)
