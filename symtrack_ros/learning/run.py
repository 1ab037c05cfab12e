"""The multirotor recipe: network and geometric controller, learning from the same scenarios."""

from concurrent.futures import Executor
from pathlib import Path

import numpy as np

from symtrack_ros.assets import user_path
from symtrack_ros.geometry import Array
from symtrack_ros.learning import checkpoint, export
from symtrack_ros.learning.episodes import Episodes
from symtrack_ros.learning.evaluation import Score, evaluate, unseen_episodes
from symtrack_ros.learning.laws import GeometricLaw, NetworkLaw
from symtrack_ros.learning.learner import LawOptimiser, LawProgress
from symtrack_ros.learning.network import Weights
from symtrack_ros.learning.scenario import load_scenario
from symtrack_ros.learning.settings import MDP_ONLY, Settings
from symtrack_ros.symmetry.airframe import airframe_group, trivial_group
from symtrack_ros.symmetry.group_file import read_group
from symtrack_ros.vehicles.actions import ACTIONS
from symtrack_ros.vehicles.multirotor import Multirotor


class RecipeRun:
    """Each law runs in a thread of `pool`. Seeds are given by their index in the settings."""

    def __init__(self, vehicle: Multirotor, settings: Settings, pool: Executor) -> None:
        self._vehicle, self._settings, self._pool = vehicle, settings, pool
        if settings.symmetry:
            self._group = read_group(user_path(settings.symmetry), vehicle)
        else:
            self._group = (airframe_group if settings.airframe_symmetry else trivial_group)(vehicle)
        given = [each.matrix.tolist() for each in self._group] if settings.symmetry else None
        scenario = load_scenario(settings.scenario)
        self._changes = scenario.model_dump(exclude_defaults=True) or None
        self._identity = {
            "vehicle": vehicle.model_dump(),
            **settings.model_dump(exclude={"max_error", "scenario", "symmetry", *MDP_ONLY}),
            "symmetry": given,  # a checkpoint without the key has None
            "scenario": self._changes,
        }
        self._unseen = pool.submit(unseen_episodes, vehicle, scenario)
        self._episodes = [Episodes(vehicle, seed, scenario) for seed in settings.each_seed()]
        action = ACTIONS[settings.action]
        network = NetworkLaw(vehicle, action, self._group, settings.hidden)
        laws = network, GeometricLaw(vehicle, action)
        learners = pool.map(
            lambda law: LawOptimiser(law, vehicle, settings, self._episodes[0], scenario.cost), laws
        )
        self.learners = {learner.law.name: learner for learner in learners}
        self.laws, self.steps = list(self.learners), settings.steps
        self.errors: list[list[list[float]]] = []  # m, by step, law and seed

    def step(self) -> None:
        step = len(self.errors)
        windows = [each.window(step, self._settings.vehicles) for each in self._episodes]
        jobs = [self._pool.submit(each.learn, step, windows) for each in self.learners.values()]
        self.errors.append([job.result() for job in jobs])

    def _state(self) -> tuple[Array, list[list[LawProgress]]]:
        return np.array(self.errors), [learner.runs for learner in self.learners.values()]

    def save(self, path: Path) -> None:
        checkpoint.save(path, self._identity, self._state())

    def restore(self, path: Path) -> None:
        errors, runs = checkpoint.restore(path, self._identity, self._state())
        self.errors = errors.tolist()
        for learner, restored in zip(self.learners.values(), runs, strict=True):
            learner.runs = restored

    def evaluate(self) -> list[dict[str, Score]]:
        """For each seed, the score of each law, and of the network before training."""
        network = self.learners["network"]
        entrants = {name: (each, each.runs) for name, each in self.learners.items()}
        entrants["untrained"] = network, network.untrained
        unseen = self._unseen.result()
        table = self._pool.map(lambda pair: evaluate(pair[0], pair[1], unseen), entrants.values())
        return [dict(zip(entrants, scores, strict=True)) for scores in zip(*table, strict=True)]

    def export(self, index: int, scores: dict[str, Score], path: Path) -> None:
        gains = {name: each.gains(each.runs[index]) for name, each in self.learners.items()}
        alone = self._settings.model_copy(update={"seed": self._settings.seed + index, "seeds": 1})
        info = export.describe(self._vehicle, alone, len(self._group), gains, scores, self._changes)
        network = self.learners["network"]
        export.write_policy(path, Weights(*network.weights(network.runs[index])), info)
