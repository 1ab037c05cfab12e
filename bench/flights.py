"""Flights in PyBullet, without ROS, of a vehicle that is not quite the one in its file."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from symtrack_ros.control.tracker import Tracker
from symtrack_ros.geometry import Array, Vec3
from symtrack_ros.planning.mission import Mission
from symtrack_ros.planning.planner import plan_mission
from symtrack_ros.simulation.bullet import BulletVehicle
from symtrack_ros.vehicles.actions import ActionName
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import TYPICAL_NOISE, Noise, measure
from symtrack_ros.vehicles.state import State

SETTLING = 2.0  # s of hover before the mission, unscored
Control = Callable[[int, State], list[float]]  # step and measurement to command


class Case(NamedTuple):
    true: Multirotor
    wind: Vec3
    rows: Array  # the reference at the control rate, running a second past the flight
    steps: int
    seed: int


class Score(NamedTuple):
    position: float  # m RMS
    yaw: float  # rad RMS
    chatter: float  # RMS change of command per step, over a rotor's hover thrust


def scaled(vehicle: Multirotor, factors: dict[str, float]) -> Multirotor:
    changes = {key: np.multiply(getattr(vehicle, key), x).tolist() for key, x in factors.items()}
    return vehicle.model_copy(update=changes)


def cases(vehicle: Multirotor, seed: int, count: int, seconds: float = 10.0) -> list[Case]:
    """Minimum-snap flights through random gates, as fast as the planner allows up to 3 m/s."""
    rng, result = np.random.default_rng(seed), []
    for index in range(count):
        gates = zip(
            rng.uniform(-1, 1, (10, 3)) * [2, 2, 0.7], rng.normal(0, 0.5, 10).cumsum(), strict=True
        )
        waypoints = [{"position": gate.tolist(), "yaw": float(yaw)} for gate, yaw in gates]
        plan = plan_mission(
            Mission(waypoints=waypoints, max_speed=3.0, max_acceleration=6.0), vehicle
        )
        steps = round((SETTLING + seconds) * vehicle.control_rate)
        rows = plan.sample(
            np.arange(steps + round(vehicle.control_rate)) * vehicle.period - SETTLING
        )
        keys = "mass", "inertia", "motor_time_constant", "drag"
        factors = dict(zip(keys, rng.uniform(0.85, 1.15, 4), strict=True))
        true = scaled(vehicle, factors | {"delay": rng.uniform(0.5, 1.5)})
        result.append(Case(true, Vec3(*rng.normal(0, 1.5, 2).tolist(), 0.0), rows, steps, index))
    return result


def tracking(tracker: Tracker, rows: Array) -> Control:
    tracker.reset()
    return lambda step, seen: tracker.step_flat(
        step * tracker.period, seen.columns(), rows[step].tolist()
    )


def fly(case: Case, control: Control, action: ActionName = "rotors") -> Score:
    rng, start = np.random.default_rng(case.seed), State.from_columns(case.rows[0, :13].tolist())
    world, errors, commands = (
        BulletVehicle(case.true, action, start, -9.0, case.wind),
        [],
        [],
    )
    for step in range(case.steps):
        state, goal = world.state(), State.from_columns(case.rows[step, :13].tolist())
        errors.append(
            (
                math.dist(state.position, goal.position),
                2 * (goal.attitude.inverse() * state.attitude).z,
            )
        )
        noise = Noise._make(map(Vec3._make, rng.normal(0, TYPICAL_NOISE).tolist()))
        commands.append(control(step, measure(state, noise)))
        world.step(commands[-1])
    world.close()
    skip = round(SETTLING * case.true.control_rate)
    position, yaw = np.sqrt(np.mean(np.square(errors[skip:]), axis=0)).tolist()
    change = np.sqrt(np.mean(np.diff(commands[skip:], axis=0) ** 2))
    return Score(position, yaw, float(change / case.true.hover_thrusts().mean()))
