"""One window of closed-loop flight for a batch of vehicles, its cost, and the cost's gradient.

Every number of the vehicle is an argument, so none needs a recompile.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.control import loop
from symtrack_ros.control.estimator import EstimatorGains
from symtrack_ros.control.loop import Constants, Memory
from symtrack_ros.control.observation import Effort, Observation
from symtrack_ros.control.rotor_loop import RotorLoop
from symtrack_ros.control.step import step as control_step
from symtrack_ros.geometry import Array
from symtrack_ros.geometry.scalar import difference
from symtrack_ros.learning.batches import stack_rows, unstack_rows
from symtrack_ros.learning.episodes import Conditions, Moment, Window
from symtrack_ros.learning.scenario import Cost
from symtrack_ros.vehicles import plant
from symtrack_ros.vehicles.actions import Action
from symtrack_ros.vehicles.plant import Actuators
from symtrack_ros.vehicles.state import State


class Gains(NamedTuple):
    """The positive numbers that are tuned, as opposed to a network's weights."""

    estimator: EstimatorGains
    law: Any


class Flight(NamedTuple):
    """One vehicle, between two steps."""

    state: State
    actuators: Actuators
    memory: Memory


class WindowErrors(NamedTuple):
    """Mean squares over a window, for each vehicle."""

    position: Array  # m²
    velocity: Array
    rate: Array
    yaw: Array
    chatter: Array  # of the change in effort from step to step
    outlook: Array  # m²: the position error a moment after the window, standing in for the future

    def lost(self) -> Array:
        """More than 4 m off, spinning at over 20 rad/s, or not finite."""
        return ~((self.position < 4.0**2) & (self.rate < 20.0**2))


class Structure(NamedTuple):
    """What a rollout is compiled for. Only the shapes of the example trees are used."""

    action: Action
    law: Callable[[Constants, Gains, tuple[Array, ...], Observation], Effort]
    remembered: int
    constants: Constants
    gains: Gains
    conditions: Conditions
    moment: Moment

    def start(self, constants: Constants, conditions: Conditions, moment: Moment) -> Flight:
        state = moment.reference.state.offset_by(conditions.start)
        memory = loop.begin(constants.model, self.action, state, moment.reference, self.remembered)
        actuators = Actuators.steady(conditions.plant, self.action, memory.commands[0], state.rate)
        return Flight(state, actuators, memory)

    def example_flight(self) -> Flight:
        return self.start(self.constants, self.conditions, self.moment)


def _step(
    structure: Structure,
    constants: Constants,
    gains: Gains,
    weights: tuple[Array, ...],
    conditions: Conditions,
    flight: Flight,
    moment: Moment,
) -> tuple[Flight, tuple[object, ...]]:
    action, (state, actuators, memory), goal = structure.action, flight, moment.reference.state
    measured = moment.measure(state, conditions)
    control = RotorLoop(constants, action, structure.remembered, *gains)

    def law(seen: Observation, context: object) -> Effort:
        return structure.law(constants, gains, weights, seen)

    previous = memory.commands[0]
    memory, _, command = control_step(control, law, memory, measured, moment.reference)
    demand = action.demand_of(constants.model, difference(command, previous))
    change = loop.excess(demand, [0.0] * 4, constants.units)
    errors = (
        state.position - goal.position,
        state.velocity - goal.velocity,
        state.rate - goal.rate,
        2.0 * (goal.attitude.inverse() * state.attitude).z,
        change,
    )
    around = moment.surroundings()
    state, actuators = plant.step(conditions.plant, action, state, actuators, command, around)
    return Flight(state, actuators, memory), errors


def fly(
    structure: Structure,
    gains: Array,
    weights: tuple[Array, ...],
    constants: Array,
    flights: Array,
    window: Window,
    look_ahead: float,
) -> tuple[Array, WindowErrors]:
    """Advance `flights` (rows, vehicles) through a window. `gains` is (rows, vehicles) too."""
    moments, lanes = window.moments.transpose(1, 2, 0), window.conditions[0]

    def fixed() -> tuple[Constants, Conditions]:
        known = unstack_rows(structure.constants, constants)
        return known, unstack_rows(structure.conditions, window.conditions)

    fresh = structure.start(*fixed(), unstack_rows(structure.moment, moments[0]))

    # Recomputing a step on the way back is faster than storing its intermediate values.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(rows: Array, moment: Array) -> tuple[Array, Array]:
        known, conditions = fixed()
        flight, errors = _step(
            structure,
            known,
            unstack_rows(structure.gains, gains),
            weights,
            conditions,
            unstack_rows(fresh, rows),
            unstack_rows(structure.moment, moment),
        )
        return stack_rows(flight, lanes), stack_rows(errors, lanes)

    flights = jnp.where(window.restart > 0, stack_rows(fresh, lanes), flights)
    flights, errors = jax.lax.scan(step, flights, moments)
    squares = jnp.split(jnp.mean(errors**2, axis=0), [3, 6, 9, 10])
    outlook = (errors[-1, :3] + look_ahead * errors[-1, 3:6]) ** 2
    return flights, WindowErrors(*(part.sum(axis=0) for part in (*squares, outlook)))


def _cost(of: Mapping[str, Array], errors: WindowErrors) -> Array:
    """`of` holds the fields of a scenario's `Cost`, which weigh the errors of the same names."""
    others = zip(errors._fields[1:], errors[1:], strict=True)
    total = sum((of[name] ** 2 * error for name, error in others), errors.position)
    return jnp.mean(jnp.log1p(jnp.sqrt(total + of["floor"] ** 2) / of["knee"]))


def gradient(
    structure: Structure,
    gains: Array,
    weights: tuple[Array, ...],
    flights: Array,
    window: tuple[Array, ...],
    constants: Array,
    cost: Array,
) -> tuple[Array, tuple[Array, ...], Array, Array]:
    """The cost's gradients in `gains` and `weights`, the flights afterwards, and their errors."""
    numbers = dict(zip(Cost.model_fields, cost, strict=True))

    def value(gains: Array, weights: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        # With a copy of the gains per vehicle, the loop sums nothing across the batch.
        copies = jnp.broadcast_to(gains[:, None], (len(gains), flights.shape[1]))
        after, errors = fly(
            structure, copies, weights, constants, flights, Window(*window), numbers["look_ahead"]
        )
        return _cost(numbers, errors), (after, jnp.stack(errors))

    (for_gains, for_weights), results = jax.grad(value, (0, 1), has_aux=True)(gains, weights)
    return for_gains, for_weights, *results
