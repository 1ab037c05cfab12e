"""The simulated vehicle: what lies between a command and the next measurement."""

from __future__ import annotations

from typing import NamedTuple

from symtrack_ros.geometry import ZERO, Scalar, Scalars, Vec3
from symtrack_ros.geometry.scalar import clip
from symtrack_ros.vehicles.actions import Action
from symtrack_ros.vehicles.base import delay_shares, delayed
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.rotors import (
    Model,
    Surroundings,
    move,
    spin_rotors,
    steady_speeds,
    wrench_of,
)
from symtrack_ros.vehicles.state import State

MAX_INTEGRAL = 2.0  # rad/s


class Plant(NamedTuple):
    """The true vehicle, which a controller never sees."""

    model: Model
    rotor_strength: Scalars  # thrust given over thrust asked
    delay_shares: Scalars  # of a step, for the newest command, the one before, and so on
    integral_gain: Scalar  # 1/s, of the autopilot's rate loop, over its proportional gain
    # The share of the angular acceleration in roll and pitch that its derivative term takes back.
    # Over 1, that would oscillate from step to step.
    damping: Scalar = 0.0

    @staticmethod
    def nominal(vehicle: Multirotor, period: float | None = None) -> Plant:
        """Exactly what the file says, stepping at the control rate unless `period` is given."""
        model = Model.of(vehicle, period)
        steps = vehicle.delay / model.period
        return Plant(model, [1.0] * len(vehicle.rotors), delay_shares(steps, steps), 0.0)


class Actuators(NamedTuple):
    rotor_speeds: Scalars  # √N
    commands: tuple[Scalars, ...]  # newest first
    integral: Vec3  # rad/s, the autopilot's

    @staticmethod
    def steady(plant: Plant, action: Action, command: Scalars, rate: Vec3) -> Actuators:
        """As if `command` had been sent for a long time."""
        speeds = steady_speeds(plant.model, action.thrusts(plant.model, command, rate))
        return Actuators(speeds, (command,) * (len(plant.delay_shares) - 1), ZERO)


def actuate(
    plant: Plant, action: Action, actuators: Actuators, command: Scalars, rate: Vec3
) -> tuple[Actuators, Scalars]:
    """Pass a command through the delay, the autopilot and the rotors; return mean thrusts (N)."""
    model, commands = plant.model, (command, *actuators.commands)
    arrived = delayed(commands, plant.delay_shares)
    growth = action.rate_error(arrived, rate) * (plant.integral_gain * model.period)
    integral = Vec3(*(clip(x, -MAX_INTEGRAL, MAX_INTEGRAL) for x in actuators.integral + growth))
    torque = wrench_of(model, [speed * speed for speed in actuators.rotor_speeds]).torque
    (roll, pitch, _), gain = (model.inverse_inertia @ torque) * plant.damping, model.rate_gain
    lead = Vec3(roll / gain.x, pitch / gain.y, 0.0)  # rad/s
    asked = action.thrusts(model, arrived, rate - integral + lead)
    speeds, thrusts = spin_rotors(model, actuators.rotor_speeds, asked)
    given = [thrust * share for thrust, share in zip(thrusts, plant.rotor_strength, strict=True)]
    return Actuators(speeds, commands[:-1], integral), given


def step(
    plant: Plant,
    action: Action,
    state: State,
    actuators: Actuators,
    command: Scalars,
    around: Surroundings,
) -> tuple[State, Actuators]:
    actuators, thrusts = actuate(plant, action, actuators, command, state.rate)
    return move(plant.model, state, wrench_of(plant.model, thrusts), around), actuators


class Noise(NamedTuple):
    """The errors of one measurement."""

    position: Vec3  # m
    attitude: Vec3  # rad, body frame
    velocity: Vec3  # m/s
    rate: Vec3  # rad/s


# Standard deviations per axis of motion capture fused with an onboard IMU.
TYPICAL_NOISE = Noise(*(Vec3(size, size, size) for size in (1e-3, 4e-3, 0.017, 0.028)))


def measure(state: State, noise: Noise) -> State:
    return State(
        state.position + noise.position,
        state.attitude.turned(noise.attitude),
        state.velocity + noise.velocity,
        state.rate + noise.rate,
    )
