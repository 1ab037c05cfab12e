"""The tracking MDP a step at a time, from NumPy, for learners that are not compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning import compiler
from symtrack_ros.learning.batches import is_lost, is_over
from symtrack_ros.learning.mdp.environment import Environment
from symtrack_ros.learning.mdp.task import Task

_BLOCK = 64  # steps whose randomness is drawn at once


class Transition(NamedTuple):
    """One entry per vehicle."""

    features: Array
    rewards: Array
    lost: Array
    truncated: Array
    position_errors: Array  # m


@compiler.shared
def _compiled(
    task: Task, reduction: str, count: int
) -> tuple[Environment, list[Callable[..., Any]]]:
    """Learners make many copies of one environment."""
    environment = Environment(task, reduction)

    def start(seed: Array) -> tuple[Array, Array]:
        batch = environment.start(jax.random.wrap_key_data(seed), count)
        return batch, environment.observe(batch).T

    def draw(seed: Array) -> Array:
        return jnp.concatenate(environment.draw(jax.random.wrap_key_data(seed), _BLOCK, count), 1)

    def step(batch: Array, inputs: Array) -> tuple[Array, Array]:
        """The efforts and draws come in one array, and the results leave in one, for speed."""
        effort, changes, noise = jnp.split(inputs, np.cumsum(environment.widths[:2]))
        batch, reward = environment.advance(batch, effort, (changes, noise), batch)
        columns = reward, is_lost(batch), is_over(batch), environment.errors(batch).position
        return batch, jnp.column_stack([environment.observe(batch).T, *columns])

    return environment, [compiler.jit(start), compiler.jit(draw), compiler.jit(step)]


class Stepper:
    """A vehicle whose episode is over stands still, for no reward, until it is restarted."""

    def __init__(self, task: Task, reduction: str, count: int) -> None:
        if count < 1:
            raise SymtrackError("there must be at least one environment")
        self.environment, (self._start, self._draw, self._step) = _compiled(task, reduction, count)
        self._shape = count, self.environment.efforts
        self._batch: Array = None
        self._draws: list[Array] = []

    def _seed(self) -> Array:
        return self._rng.integers(2**32, size=2, dtype=np.uint32)

    def reset(self, rng: Generator) -> Array:
        """Start every episode, and return the features (vehicles, features)."""
        self._rng, self._draws = rng, []
        self._batch, features = self._start(self._seed())
        return np.array(features)

    def restart(self, chosen: Array, features: Array) -> Array:
        """Start the `chosen` vehicles' episodes, and return `features` with theirs replaced."""
        if not chosen.any():
            return features
        fresh, first = jax.device_get(self._start(self._seed()))
        self._batch = np.where(chosen, fresh, self._batch)
        return np.where(chosen[:, None], first, features)

    def step(self, effort: Array) -> Transition:
        effort = np.asarray(effort, np.float32)
        if effort.shape != self._shape or not np.isfinite(effort).all():
            raise SymtrackError(f"each vehicle's action must be {self._shape[1]} finite numbers")
        if self._batch is None:
            raise SymtrackError("reset the environment before its first step")
        self._draws = self._draws or list(np.asarray(self._draw(self._seed())))
        self._batch, table = self._step(self._batch, np.concatenate([effort.T, self._draws.pop()]))
        table = np.array(table)
        rewards, lost, over, errors = table[:, -4:].T
        return Transition(table[:, :-4], rewards, lost > 0, over > lost, errors)
