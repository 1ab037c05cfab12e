"""The parts of the multirotor recipe's control step, as pure functions. step.py has their order.

The constants below are part of the policy format: a trained network depends on them.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from symtrack_ros.control.estimator import Estimate, EstimatorGains, predict
from symtrack_ros.control.observation import Effort, Observation
from symtrack_ros.geometry import ZERO, Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip, dot, sqrt
from symtrack_ros.symmetry.rigid import reduce
from symtrack_ros.vehicles.actions import ACTIONS, Action
from symtrack_ros.vehicles.base import GRAVITY, delayed
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.rotors import (
    Model,
    Surroundings,
    Wrench,
    air_force,
    steady_speeds,
    wrench_of,
)
from symtrack_ros.vehicles.state import Reference, State

# The gains that hold millimetres would turn a distant vehicle over. So a law sees bounded errors,
# and the rest of the position error becomes a moderate speed towards the reference.
POSITION_BOUND, VELOCITY_BOUND = 0.06, 0.4  # m, m/s
RETURN_GAIN, RETURN_REACH = 1.5, 0.8  # 1/s, m; their product is about the fastest return
TREND_BOUND = 200.0  # per s: a jump in the reference is not a trend
# When the rotors saturate, tilt matters most. These leave room for it.
LEAST_THRUST = 0.3  # of the weight
MOST_SPARE_THRUST = 0.8  # of what the rotors have beyond the weight
MOST_YAW_EFFORT = 0.3


class Constants(NamedTuple):
    """What the loop knows of the vehicle."""

    model: Model
    late_share: Scalar  # the part of a step for which the oldest remembered command acts
    units: Scalars  # of the action
    wrench_units: Scalars

    @staticmethod
    def of(vehicle: Multirotor, action: Action) -> Constants:
        late_share = vehicle.delay * vehicle.control_rate - (commands_remembered(vehicle) - 2)
        units = action.units(vehicle), ACTIONS["rotors"].units(vehicle)
        return Constants(Model.of(vehicle), late_share, *units)


def commands_remembered(vehicle: Multirotor) -> int:
    return max(2, math.ceil(vehicle.delay * vehicle.control_rate - 1e-9) + 1)


class Memory(NamedTuple):
    """All that the loop carries from step to step."""

    estimate: Estimate
    commands: tuple[Scalars, ...]  # newest first
    reference_wrench: Wrench  # the latest seen


def begin(model: Model, action: Action, state: State, reference: Reference, count: int) -> Memory:
    """Take over a vehicle whose rotors are assumed to give the reference action."""
    wrench = wrench_of(model, reference.action)
    command = action.command(model, action.demand(model, wrench, state.rate))
    estimate = Estimate(state, steady_speeds(model, reference.action), 1.0, Surroundings(), ZERO)
    return Memory(estimate, (command,) * count, wrench)


def observe(
    constants: Constants, action: Action, memory: Memory, reference: Reference
) -> tuple[Memory, Observation, Scalars]:
    """Return the observation, and the *trim*: the demand that is right if there is no error."""
    model, (estimate, commands, previous) = constants.model, memory
    around, per_mass = estimate.surroundings, 1.0 / model.mass
    reduced, axes = reduce(estimate.state, reference)
    from_reference = reduced.attitude_error.matrix()
    reference_rate = from_reference @ reduced.reference_rate

    # The reference's wrench, corrected for what the estimator has found.
    planned = wrench_of(model, reduced.reference_action)
    airspeed = reduced.velocity - axes.project(around.wind)
    expected = air_force(model, reduced.reference_velocity)
    force = from_reference @ expected._replace(z=expected.z + planned.thrust)
    pull = (force - air_force(model, airspeed)) * per_mass - axes.project(around.acceleration)
    needed = Wrench(
        pull.z * model.mass / estimate.thrust_gain,
        planned.torque - model.inertia @ around.angular_acceleration,
    )
    trim = action.demand(model, needed, reference_rate)

    change = (
        (planned.thrust - previous.thrust) * per_mass,
        *(model.inverse_inertia @ (planned.torque - previous.torque)),
    )
    per_change = TREND_BOUND / sqrt(dot(change, change) + (TREND_BOUND * model.period) ** 2)
    waiting = commands[:-1]
    in_transit = [sum(sent) * (1.0 / len(waiting)) for sent in zip(*waiting, strict=True)]
    given = wrench_of(model, [speed * speed for speed in estimate.rotor_speeds])
    x, y, z, w = reduced.attitude_error
    shortest = 2.0 * w / sqrt(w * w + 1e-3)  # ±2, but smooth, and the same for q and −q
    velocity_error = from_reference @ reduced.reference_velocity - reduced.velocity
    near = reduced.position_error.bounded(POSITION_BOUND)
    homing = (reduced.position_error.bounded(RETURN_REACH) - near) * RETURN_GAIN
    observation = Observation(
        position_error=near,
        velocity_error=(velocity_error + homing).bounded(VELOCITY_BOUND),
        attitude_error=Vec3(x, y, z) * shortest,
        rate_error=reference_rate - reduced.rate,
        needed_acceleration=pull._replace(z=pull.z - GRAVITY),
        needed_angular_acceleration=model.inverse_inertia @ needed.torque,
        reference_rate=reference_rate,
        reference_trend=[part * per_change for part in change],
        up=reduced.up._replace(z=reduced.up.z - 1.0),
        airspeed=airspeed,
        disturbance_trend=axes.project(estimate.jerk),
        thrust_gain_error=(estimate.thrust_gain - 1.0,),
        rotors=excess(
            (given.thrust, *given.torque), (needed.thrust, *needed.torque), constants.wrench_units
        ),
        in_transit=excess(action.demand_of(model, in_transit), trim, constants.units),
        last_command=excess(action.demand_of(model, commands[0]), trim, constants.units),
    )
    return Memory(estimate, commands, planned), observation, trim


def excess(demand: Scalars, base: Scalars, units: Scalars) -> Effort:
    return [(a - b) * (1.0 / unit) for a, b, unit in zip(demand, base, units, strict=True)]


def lift(constants: Constants, action: Action, trim: Scalars, effort: Effort) -> Scalars:
    """A law's output as a command that is in range."""
    model = constants.model
    effort = *effort[:3], clip(effort[3], -MOST_YAW_EFFORT, MOST_YAW_EFFORT)
    thrust, *rest = (a + b * unit for a, b, unit in zip(trim, effort, constants.units, strict=True))
    weight = model.mass * GRAVITY
    most = weight + MOST_SPARE_THRUST * (model.max_thrust * len(model.mixer) - weight)
    return action.command(model, (clip(thrust, LEAST_THRUST * weight, most), *rest))


def advance(
    constants: Constants, action: Action, gains: EstimatorGains, memory: Memory, command: Scalars
) -> Memory:
    """Send `command`, and predict the next step under the commands that act until then."""
    model, commands = constants.model, (command, *memory.commands[:-1])
    shares = 1.0 - constants.late_share, constants.late_share
    acting = delayed(commands[-2:], shares)
    thrusts = action.thrusts(model, acting, memory.estimate.state.rate)
    estimate = predict(model, gains, memory.estimate, thrusts)
    return Memory(estimate, commands, memory.reference_wrench)
