"""1,000 starts within 2 m, 2 m/s and 60° of tilt, at any heading, for each shipped policy.

The vehicles, weather, noise and moving references are drawn as in training, with another seed:
once with the usual errors in the vehicle file, and once with a fifth of the vehicles far from it.
"""

import itertools

import numpy as np
import onnxruntime

from bench.common import VEHICLES, Rows, in_processes
from symtrack_ros.control import loop
from symtrack_ros.control.geometric import geometric_effort
from symtrack_ros.control.observation import Effort, Observation, features
from symtrack_ros.control.policy import load_policy
from symtrack_ros.control.rotor_loop import RotorLoop
from symtrack_ros.control.step import step
from symtrack_ros.geometry import UP, ZERO, Quaternion, Vec3
from symtrack_ros.geometry.layout import flatten, unflatten
from symtrack_ros.learning import scenarios
from symtrack_ros.learning.scenario import RECIPE, Scenario, Spreads
from symtrack_ros.vehicles import plant
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.rotors import Surroundings
from symtrack_ros.vehicles.state import State

STARTS, SECONDS = 1000, 10.0
SETTLED = 0.05  # m, to stay within for the last two seconds


def recover(name: str, law: str, misjudged: float) -> dict:
    policy, rng = load_policy(name), np.random.default_rng(31)
    info, vehicle, action = policy.info, policy.info.vehicle, ACTIONS[policy.info.action]
    constants, session = (
        loop.Constants.of(vehicle, action),
        onnxruntime.InferenceSession(policy.path),
    )

    def control(seen: Observation) -> Effort:
        if law == "geometric":
            return geometric_effort(constants, action, info.geometric.gains, seen)
        inputs = np.stack(np.broadcast_arrays(*features(seen)), axis=1, dtype=np.float32)
        return list(session.run(None, {"features": inputs})[0].T)

    def ball(radius: float) -> Vec3:
        return Vec3(*rng.normal(size=(3, STARTS))).unit() * (
            radius * np.cbrt(rng.uniform(size=STARTS))
        )

    times = np.arange(0, SECONDS, vehicle.period)
    world = (
        scenarios.references(rng, vehicle, STARTS, times),
        *scenarios.weather(rng, STARTS, times),
    )
    moments = np.reshape(flatten(world), (-1, STARTS, len(times))).transpose(2, 0, 1)
    true, levels = (
        scenarios.plants(
            rng, vehicle, STARTS, Scenario(spreads=Spreads(misjudged_share=misjudged))
        ),
        np.array(scenarios.noise_levels(rng, STARTS)),
    )
    first = unflatten(world, moments[0])[0]
    lean = ball(1.0).scale(Vec3(1, 1, 0)).unit() * (
        np.radians(60) * np.sqrt(rng.uniform(size=STARTS))
    )
    attitude = Quaternion.exp(UP * rng.uniform(-np.pi, np.pi, STARTS)) * Quaternion.exp(lean)
    state = State(
        first.state.position + ball(2.0), attitude, first.state.velocity + ball(2.0), ZERO
    )
    memory = loop.begin(constants.model, action, state, first, loop.commands_remembered(vehicle))
    actuators = plant.Actuators.steady(true, action, memory.commands[0], state.rate)
    gains = info.estimator if law == "network" else info.geometric.estimator
    flown, errors = RotorLoop.of(vehicle, info.action, gains, info.geometric.gains), []
    for moment in moments:
        reference, wind, buffeting = unflatten(world, moment)
        errors.append((state.position - reference.state.position).norm())
        seen = plant.measure(state, plant.Noise._make(map(Vec3._make, rng.normal(0, levels))))
        memory, _, _ = step(flown, lambda seen, _: control(seen), memory, seen, reference)
        around = Surroundings(wind, ZERO, buffeting)
        state, actuators = plant.step(true, action, state, actuators, memory.commands[0], around)
    outside = ~(np.array(errors) < SETTLED)
    settling = np.where(outside, times[:, None], 0).max(axis=0)
    return {
        "policy": name,
        "law": law,
        "misjudged share": misjudged,
        "settled %": 100 * float(np.mean(settling < SECONDS - 2)),
        "median s": float(np.median(settling)),
        "ended over 0.5 m off": int(np.sum(~(errors[-1] < 0.5))),
    }


def run() -> Rows:
    names = [*VEHICLES, *(f"{vehicle}-rates" for vehicle in VEHICLES)]
    shares = 0.0, RECIPE.spreads.misjudged_share
    return in_processes(recover, itertools.product(names, ("network", "geometric"), shares))
