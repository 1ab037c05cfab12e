"""The tracking MDP a step at a time, from NumPy, for learners that are not compiled."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.random import Generator

from symtrack_ros.errors import SymtrackError
from symtrack_ros.geometry import Array
from symtrack_ros.learning import compiler
from symtrack_ros.learning.mdp.environment import Environment, is_lost, is_over


class Stepper:
    """The step after an episode's last starts a new episode, whatever the effort."""

    def __init__(self, environment: Environment, count: int) -> None:
        self._shape = count, environment.efforts
        self._state: Any = None

        def reset(seed: Array) -> tuple[Any, Array]:
            first, second = jax.random.split(jax.random.wrap_key_data(seed))
            batch = environment.start(first, count)
            return (jax.random.key_data(second), batch), environment.observe(batch)

        def step(state: Any, effort: Array) -> tuple[Any, Array]:
            keys, batch = jax.random.split(jax.random.wrap_key_data(state[0]), 3), state[1]
            changes, noise = environment.draw(keys[0], 1, count)
            fresh = jax.lax.cond(
                is_over(batch).any(), lambda: environment.start(keys[1], count), lambda: batch
            )
            batch, reward = environment.advance(batch, effort, (changes[0], noise[0]), fresh)
            columns = reward, is_lost(batch), is_over(batch), environment.errors(batch).position
            # One array, since each costs a transfer.
            table = jnp.column_stack([environment.observe(batch), *columns])
            return (jax.random.key_data(keys[2]), batch), table

        jit = functools.partial(jax.jit, compiler_options=compiler.options())
        self._reset: Callable[..., Any] = jit(reset)
        self._step: Callable[..., Any] = jit(step)

    def reset(self, rng: Generator) -> Array:
        """Features (vehicles, features)."""
        self._state, features = self._reset(rng.integers(2**32, size=2, dtype=np.uint32))
        return np.array(features)

    def step(self, effort: Array) -> tuple[Array, Array, Array, Array, Array]:
        """Features, rewards, who was lost, who was truncated, and position errors (m)."""
        effort = np.asarray(effort, np.float32)
        if effort.shape != self._shape or not np.isfinite(effort).all():
            raise SymtrackError(f"each vehicle's action must be {self._shape[1]} finite numbers")
        if self._state is None:
            raise SymtrackError("reset the environment before its first step")
        self._state, table = self._step(self._state, effort)
        table = np.array(table)
        rewards, lost, over, errors = table[:, -4:].T
        return table[:, :-4], rewards, lost > 0, over > lost, errors
