"""Steps of 10 ms per second on one core, beside Crazyflow, and each one's integration error.

Both take a new rotor command every step. The error is each simulator's distance, after a second
of the same open-loop manoeuvre, from itself at a twentieth of its step.
"""

import os
import timeit
from collections.abc import Callable

import numpy as np

from bench.common import Rows, in_processes

STEPS = 100
# Each rotor's thrust over its hover thrust.
MANOEUVRE = 1.1 + 0.08 * np.cos(np.outer(0.01 * np.arange(STEPS), [11.0, 14.0, 17.0, 20.0]))


def _crazyflow(count: int, refinement: int) -> Callable[[], np.ndarray]:
    from crazyflow import Control, Sim  # before anything imports SciPy

    sim = Sim(n_worlds=count, drone="cf2x_L250", control=Control.rotor_vel, freq=500 * refinement)
    _, linear, square = np.asarray(sim.data.params.rpm2thrust).ravel()[:3]
    hover = float(sim.data.params.mass.ravel()[0]) * 9.81 / 4

    def rpm(share: np.ndarray) -> np.ndarray:
        speeds = (np.sqrt(linear**2 + 4 * square * hover * share) - linear) / (2 * square)
        return np.broadcast_to(speeds, (count, 1, 4)).astype(np.float32)

    import jax

    states = sim.data.states.replace(
        pos=sim.data.states.pos.at[..., 2].set(5.0), rotor_vel=jax.device_put(rpm(1.0))
    )
    start, commands = (
        sim.data.replace(states=states),
        [jax.device_put(rpm(row)) for row in MANOEUVRE],
    )

    def fly() -> np.ndarray:
        sim.data = start
        for command in commands:
            sim.rotor_vel_control(command)
            sim.step(5 * refinement)
        return np.asarray(sim.data.states.pos[0, 0])

    return fly


def _symtrack(count: int, refinement: int) -> Callable[[], np.ndarray]:
    import jax

    from symtrack_ros.learning.simulator import Simulator
    from symtrack_ros.vehicles.description import load_vehicle
    from symtrack_ros.vehicles.plant import Plant

    vehicle = load_vehicle("crazyflie")
    simulator = Simulator(vehicle, true=Plant.nominal(vehicle, 0.01 / refinement))
    hover = np.tile(vehicle.hover_thrusts()[:, None], count)
    start = simulator.start(np.tile(np.c_[[0, 0, 5, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0.0]], count), hover)
    commands = [jax.device_put(row[:, None] * hover) for row in MANOEUVRE.repeat(refinement, 0)]

    def fly() -> np.ndarray:
        fleet = start
        for command in commands:
            fleet = simulator.step(fleet, command)
        return np.asarray(fleet)[:3, 0]

    return fly


def measure(name: str) -> Rows:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    make = {"symtrack": _symtrack, "crazyflow": _crazyflow}[name]
    error = 1e3 * float(np.linalg.norm(make(1, 1)() - make(1, 20)()))
    rows = []
    for count in 64, 1024, 16384:
        seconds = min(timeit.repeat(make(count, 1), number=1, repeat=7))
        rate = count * STEPS / seconds / 1e6
        rows.append({"simulator": name, "vehicles": count, "M steps/s": rate, "error mm": error})
    return rows


def run() -> Rows:
    ours, theirs = in_processes(measure, [("symtrack",), ("crazyflow",)], workers=1)
    for our, their in zip(ours, theirs, strict=True):
        our["ratio"] = our["M steps/s"] / their["M steps/s"]
    return ours + theirs
