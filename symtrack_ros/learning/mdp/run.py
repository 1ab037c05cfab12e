"""One learner on one quotient MDP, for several seeds side by side."""

import functools
import time
from collections.abc import Callable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from symtrack_ros.geometry import Array
from symtrack_ros.learning import checkpoint, compiler, policy_file
from symtrack_ros.learning.dense import Layers, forward
from symtrack_ros.learning.mdp import export, flights
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.mdp.flights import Flights, TaskScore
from symtrack_ros.learning.mdp.gradient import Gradient, GradientSettings
from symtrack_ros.learning.mdp.ppo import Ppo, PpoSettings
from symtrack_ros.learning.mdp.task import default_task
from symtrack_ros.learning.settings import Settings, Sizes
from symtrack_ros.symmetry.check import check_reduction
from symtrack_ros.vehicles import Vehicle

ROUND = 20  # learner's steps in one compiled call, between evaluations


class Learner(Protocol):
    name: str
    environment: Environment
    samples: int  # steps of the MDP in one of the learner's

    @property
    def settings(self) -> Any:
        """A named tuple that has `steps`."""

    def begin(self, key: Array) -> Any:
        """The first progress: a tree of arrays."""

    def learn(self, progress: Any, key: Array) -> tuple[Any, Array]:
        """One step, and the mean reward in it."""

    def actor(self, progress: Any) -> Layers: ...


def learner_for(
    vehicle: Vehicle, settings: Settings, on_note: Callable[[str], None] = lambda note: None
) -> Learner:
    """`settings` have their defaults filled in."""
    task = default_task(vehicle, settings.references or "planned")
    sizes = Sizes(settings.steps, settings.vehicles, (settings.hidden,) * 2)
    if settings.learner == "sac":
        from symtrack_ros.learning.offpolicy.vehicle_learner import VehicleSac

        return VehicleSac(task, settings.reduction, sizes, settings.tsda or "auto", on_note)
    environment = Environment(task, settings.reduction)
    if settings.learner == "ppo":
        return Ppo(environment, PpoSettings(*sizes))
    return Gradient(environment, GradientSettings(*sizes))


class Round(NamedTuple):
    """How a seed stands after a round."""

    training_reward: float  # per step, with exploration
    evaluation_return: float  # per flight
    position_median_m: float
    seconds: float  # that the round took, any compiling included


def _over_seeds(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, but for a batch of one, whose products XLA's CPU kernels would run slower."""

    def batched(*arguments: Any) -> Any:
        if len(jax.tree.leaves(arguments)[0]) > 1:
            return jax.vmap(function)(*arguments)
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], arguments)))

    return batched


class CompiledLearner:
    """A learner, compiled. Every function takes and gives a batch of seeds."""

    def __init__(self, learner: Learner) -> None:
        environment, steps = learner.environment, learner.settings.steps
        check_reduction(
            environment.task.vehicle, environment.loop.reduction, environment.task.costs
        )
        self.learner, self.rounds = learner, -(-steps // ROUND)
        self.unseen = unseen = flights.evaluation_environment(environment)

        def begin(seed: Array) -> Any:
            return learner.begin(jax.random.fold_in(jax.random.key(seed), 2**31))  # no step's key

        def learn(progress: Any, seed: Array, first: Array) -> tuple[Any, Array]:
            def step(index: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
                key = jax.random.fold_in(jax.random.key(seed), index)
                progress, reward = learner.learn(carry[0], key)
                return progress, carry[1] + reward / (last - first)

            last = jax.numpy.minimum(first + ROUND, steps)
            return jax.lax.fori_loop(first, last, step, (progress, np.float32(0.0)))

        def fly(actor: Layers) -> Flights:
            return flights.fly(unseen, lambda batch: forward(actor, unseen.observe(batch)))

        self.begin: Callable[[Array], Any] = compiler.jit(_over_seeds(begin))
        self.learn: Callable[..., Any] = compiler.jit(
            lambda progress, seeds, first: _over_seeds(functools.partial(learn, first=first))(
                progress, seeds
            )
        )
        self.fly: Callable[[Layers], Flights] = compiler.jit(_over_seeds(fly))


def _each(tree: Any) -> list[Any]:
    """A batched tree as one tree per seed."""
    leaves, structure = jax.tree.flatten(jax.device_get(tree))
    return [jax.tree.unflatten(structure, parts) for parts in zip(*leaves, strict=True)]


class MdpRun:
    """On a CPU each seed has a thread of `pool`; on an accelerator they are one batch."""

    def __init__(self, program: CompiledLearner, seeds: range, pool: Executor) -> None:
        self._program, self._seeds, self._pool = program, seeds, pool
        learner, task = program.learner, program.learner.environment.task
        self.laws, self.steps = [learner.name], program.rounds
        self._training = {
            "learner": learner.name,
            "references": task.references,
            **learner.settings._asdict(),
        }
        self._identity = {
            "vehicle": task.vehicle.model_dump(),
            "exact": task.exact,
            "reduction": learner.environment.reduction,
            "seed": seeds.start,
            "seeds": len(seeds),
            **self._training,
        }
        batches = len(seeds) if jax.default_backend() == "cpu" else 1
        self._batches = np.split(np.array(seeds).astype(np.uint32), batches)
        self._progress = [program.begin(batch) for batch in self._batches]
        self._untrained = self._actors_by_batch()
        self.history: list[list[Round]] = []  # by round and seed

    @property
    def errors(self) -> list[list[list[float]]]:
        return [[[each.position_median_m for each in seeds]] for seeds in self.history]

    def step(self) -> None:
        program, first = self._program, np.int32(ROUND * len(self.history))
        started = time.monotonic()

        def learn(progress: Any, seeds: Array) -> Any:
            return jax.device_get(program.learn(progress, seeds, first))

        progress, rewards = zip(*self._pool.map(learn, self._progress, self._batches), strict=True)
        self._progress = list(progress)
        outcomes = zip(np.concatenate(rewards).tolist(), self.flights(), strict=True)
        seconds = time.monotonic() - started
        self.history.append(
            [
                Round(reward, flown.mean_return(), flown.score().position_median_m, seconds)
                for reward, flown in outcomes
            ]
        )

    def flights(self, untrained: bool = False) -> list[Flights]:
        """For each seed."""
        actors = self._untrained if untrained else self._actors_by_batch()
        return [
            each for batch in self._pool.map(self._program.fly, actors) for each in _each(batch)
        ]

    def actors(self) -> list[Layers]:
        return [actor for batch in self._actors_by_batch() for actor in _each(batch)]

    def _actors_by_batch(self) -> list[Layers]:
        return list(map(self._program.learner.actor, self._progress))

    def _state(self) -> tuple[Array, list[Array]]:
        """Seeds are joined, so that a checkpoint resumes on any device."""
        joined = jax.tree.map(lambda *parts: np.concatenate(parts), *self._progress)
        return np.array(self.history), joined

    def save(self, path: Path) -> None:
        checkpoint.save(path, self._identity, self._state())

    def restore(self, path: Path) -> None:
        history, joined = checkpoint.restore(path, self._identity, self._state())
        self.history = [[Round(*each) for each in seeds] for seeds in history.tolist()]
        count = len(self._batches)
        self._progress = _each(jax.tree.map(lambda x: np.array(np.split(x, count)), joined))

    def evaluate(self) -> list[dict[str, TaskScore]]:
        """For each seed, the score of each law, and of the network before training."""
        unseen = self._program.unseen
        geometric = compiler.jit(lambda: flights.fly(unseen, unseen.geometric))
        fallback = jax.device_get(geometric()).score()
        return [
            {"network": after.score(), "geometric": fallback, "untrained": before.score()}
            for after, before in zip(self.flights(), self.flights(untrained=True), strict=True)
        ]

    def policy_file(self, index: int, scores: dict[str, TaskScore]) -> bytes:
        training = self._training | {"seed": self._seeds[index]}
        info = export.describe(self._program.learner.environment, training, scores)
        return export.encode(self.actors()[index], info)

    def export(self, index: int, scores: dict[str, TaskScore], path: Path) -> None:
        policy_file.write(path, self.policy_file(index, scores))
