"""Discovery on CartPole, on airframes beside their geometry, and on systems with no symmetry."""

import time

import gymnasium
import numpy as np

from bench.common import Rows
from symtrack_ros.identification.vehicle_symmetry import vehicle_samples
from symtrack_ros.interop.gymnasium_samples import gymnasium_samples
from symtrack_ros.symmetry.airframe import airframe_group
from symtrack_ros.symmetry.discovery.model import Samples
from symtrack_ros.symmetry.discovery.search import discover
from symtrack_ros.vehicles.base import Vehicle
from symtrack_ros.vehicles.description import load_vehicle

FIRST_SEED = 200  # the method was developed on those below


def hidden(samples: Samples, rng: np.random.Generator) -> Samples:
    matrix = rng.normal(size=(samples.state.shape[1],) * 2)
    return samples._replace(state=samples.state @ matrix, after=samples.after @ matrix)


def cartpole() -> Rows:
    rows = []
    for count in 200, 500, 1000:
        row = {"system": f"CartPole-v1, {count} transitions", "plain": 0, "hidden": 0}
        for seed in range(FIRST_SEED, FIRST_SEED + 10):
            samples = gymnasium_samples("CartPole-v1", count, seed)
            for key, each in (
                ("plain", samples),
                ("hidden", hidden(samples, np.random.default_rng(seed))),
            ):
                matrices = discover(each, seed).group.matrices
                mirror = np.diag([-1.0, -1, -1, -1, 0, 0]) + np.pad([[0, 1], [1, 0]], (4, 0))
                row[key] += int(len(matrices) == 2 and np.abs(matrices[1] - mirror).max() < 0.01)
        rows.append(row)
    return rows


def layout(rng: np.random.Generator, count: int, kind: str) -> Vehicle:
    """Rotors on a circle of a random size, or that circle bent out of shape."""
    mass, radius = 10 ** rng.uniform(-1.3, 0.5), rng.uniform(0.08, 0.35)
    angles = (np.arange(count) + 0.5 * (kind != "plus")) * 2 * np.pi / count
    x, y = radius * np.cos(angles), radius * np.sin(angles)
    y *= {
        "stretched": rng.uniform(0.6, 0.85),
        "dead cat": 1 + rng.uniform(0.15, 0.3) * np.sign(x.round(9)),
    }.get(kind, 1.0)
    if kind == "lopsided":  # one arm is 8% to 20% longer, and one rotor is out of line
        x[0], y[0] = np.array([x[0], y[0]]) * rng.uniform(1.08, 1.2)
        x[1] += radius * rng.uniform(0.08, 0.2)
    moment, spins = mass * radius**2 * rng.uniform(0.15, 0.3), ["cw", "ccw"] * count
    keys = {
        "mass": mass,
        "inertia": [moment, moment, 1.8 * moment],
        "rotors": [
            {"position": [round(a, 3), round(b, 3), 0], "spin": spin}
            for a, b, spin in zip(x, y, spins, strict=False)
        ],
        "max_thrust": 9.81 * mass / count * rng.uniform(2, 4),
        "drag": [0.25 * mass, 0.25 * mass, 0.2 * mass],
    }
    return Vehicle.model_validate(load_vehicle("crazyflie").model_dump() | keys)


def airframes() -> Rows:
    rows, rng = [], np.random.default_rng(FIRST_SEED)
    for count in 4, 6, 8:
        for kind in "x", "plus", "stretched", "dead cat", "lopsided":
            vehicle, started = layout(rng, count, kind), time.perf_counter()
            order = discover(vehicle_samples(vehicle, 20_000, count)).group.order
            row = {"system": f"{count} rotors, {kind}", "order": order}
            seconds = time.perf_counter() - started
            rows.append(row | {"geometry": len(airframe_group(vehicle)), "seconds": seconds})
    return rows


class Lopsided(gymnasium.Wrapper):
    """CartPole with one fault of that size."""

    def __init__(self, fault: str, size: float) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))
        self._fault, self._size = fault, size

    def step(self, action: int) -> tuple:
        cart, size = self.unwrapped, self._size
        cart.force_mag = 10 * (1 + size * action * (self._fault == "weak push"))
        cart.state = np.array(cart.state) + [0, 0, 0, 0.1 * size * (self._fault == "wind")]  # noqa: RUF005
        state, reward, lost, late, info = self.env.step(action)
        reward += size * {"paid to lean": state[2], "paid to push": action}.get(self._fault, 0)
        return state, reward, lost or (self._fault == "wall" and state[2] > 0.15), late, info


def random_dynamics(rng: np.random.Generator) -> Samples:
    """Linear, and so symmetric under −I, but for a quadratic term of a tenth of the size."""
    states, actions = rng.integers(2, 7), rng.integers(1, 4)
    both = rng.uniform(-1, 1, (6000, states + actions))
    change = both @ rng.normal(size=(states + actions, states))
    change += 0.1 * np.square(both @ rng.normal(size=(states + actions, states)))
    state, action = np.split(both, [states], axis=1)
    after = state + 0.05 * (change + 0.02 * rng.normal(size=change.shape))
    return Samples(state, action, -np.square(both).sum(axis=1), after, np.zeros(6000), False)


def asymmetric() -> Rows:
    rng = np.random.default_rng(FIRST_SEED + 1)
    faults = "weak push", "wind", "paid to lean", "paid to push", "wall"
    families = {
        "CartPole with a fault": [
            hidden(gymnasium_samples(Lopsided(fault, size), 10_000, FIRST_SEED), rng)
            for fault, size in zip(faults * 2, [0.3] * 5 + [0.1] * 5, strict=True)
        ],
        "lopsided airframes": [
            vehicle_samples(layout(rng, count, "lopsided"), 20_000) for count in (4, 4, 4, 6, 6, 8)
        ],
        "nearly linear systems": [random_dynamics(rng) for _ in range(12)],
        "the two MountainCars": [
            gymnasium_samples(f"MountainCar{kind}-v0", 10_000, FIRST_SEED)
            for kind in ("", "Continuous")
        ],
    }
    rows = []
    for name, systems in families.items():
        verdicts = [discover(samples).verdict for samples in systems]
        rows.append(
            {"system": name} | {x: verdicts.count(x) for x in ("trivial", "undetermined", "found")}
        )
    return rows


def run() -> Rows:
    return cartpole() + airframes() + asymmetric()
