"""Deals scenarios out to the vehicles of a batch, one window of time per optimiser step."""

from typing import NamedTuple

import numpy as np

from symtrack_ros.geometry import ZERO, Array, Vec3
from symtrack_ros.geometry.layout import flatten, table, unflatten
from symtrack_ros.learning import scenarios
from symtrack_ros.learning.scenario import RECIPE, Scenario
from symtrack_ros.vehicles.multirotor import Multirotor
from symtrack_ros.vehicles.plant import Noise, Plant, measure
from symtrack_ros.vehicles.rotors import Surroundings
from symtrack_ros.vehicles.state import Reference, State

WINDOW = 1.0  # s through which gradients flow: long enough for a slow oscillation to show
WINDOWS_PER_EPISODE = 8
_PATHS, _CONDITIONS, _NOISES = 256, 4096, 1024  # drawn once each, and dealt independently


class Conditions(NamedTuple):
    """What stays fixed through an episode."""

    plant: Plant
    noise_level: Noise
    start: State  # relative to the reference


class Moment(NamedTuple):
    """What the world supplies at one step."""

    reference: Reference
    wind: Vec3  # m/s
    buffeting: Vec3  # rad/s²
    noise: Noise  # in standard deviations

    def measure(self, state: State, conditions: Conditions) -> State:
        pairs = zip(self.noise, conditions.noise_level, strict=True)
        return measure(state, Noise._make(unit.scale(level) for unit, level in pairs))

    def surroundings(self) -> Surroundings:
        return Surroundings(self.wind, ZERO, self.buffeting)


class Window(NamedTuple):
    """A stretch of flight for each vehicle, with the trees above flattened into rows."""

    conditions: Array  # (rows, vehicles)
    moments: Array  # (vehicles, steps, rows)
    restart: Array  # (vehicles,): an episode begins


def _table(tree: object, length: int) -> Array:
    """(length, rows) in float32."""
    return np.ascontiguousarray(table(tree, length).T, np.float32)


class Episodes:
    """Every window is a function of the seed and the step alone, so a run resumes exactly."""

    def __init__(
        self,
        vehicle: Multirotor,
        seed: int,
        scenario: Scenario = RECIPE,
        far: bool = True,
        held_out: bool = False,
    ) -> None:
        self._key = [seed, held_out]
        rng = np.random.default_rng(self._key)
        self.steps = round(WINDOW * vehicle.control_rate)
        times = np.arange(self.steps * WINDOWS_PER_EPISODE) * vehicle.period
        references = scenarios.references(rng, vehicle, _PATHS, times, scenario)
        weather = scenarios.weather(rng, _PATHS, times, scenario)
        conditions = Conditions(
            scenarios.plants(rng, vehicle, _CONDITIONS, scenario),
            scenarios.noise_levels(rng, _CONDITIONS, scenario),
            scenarios.offsets(rng, _CONDITIONS, scenario, far),
        )
        shape = _PATHS, WINDOWS_PER_EPISODE, self.steps, -1
        self._references = _table(references, _PATHS * len(times)).reshape(shape)
        self._weather = _table(weather, _PATHS * len(times)).reshape(shape)
        self._conditions = _table(conditions, _CONDITIONS)
        channels = len(flatten(conditions.noise_level))
        self._noise = rng.standard_normal((_NOISES, self.steps, channels), np.float32)
        self._deck = rng.integers(1 << 30, size=(3, 1 << 14))
        trees = conditions, Moment(references, *weather, conditions.noise_level)
        self.examples = unflatten(trees, [0.0] * len(flatten(trees)))

    def window(self, step: int, vehicles: int, staggered: bool = True) -> Window:
        """Staggered episodes give every batch the same mix of starts and settled flight."""
        lanes = np.arange(vehicles)
        episode, age = np.divmod(step + lanes * staggered, WINDOWS_PER_EPISODE)
        path, weather, condition = self._deck.take(episode * vehicles + lanes, 1, mode="wrap")
        noise = np.random.default_rng([*self._key, step]).integers(_NOISES, size=vehicles)
        parts = self._references[path % _PATHS, age], self._weather[weather % _PATHS, age]
        return Window(
            self._conditions[condition % _CONDITIONS].T,
            np.concatenate([*parts, self._noise[noise]], axis=2),
            (age == 0) | (step == 0),
        )
