"""A replay buffer as a value, for use inside compiled code."""

from typing import NamedTuple

import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.geometry.scalar import library


class Transitions(NamedTuple):
    """Transitions lie along the last axis of each array."""

    observation: Array
    action: Array
    reward: Array
    after: Array  # the next observation, even if the episode has ended
    continues: Array  # 0 if `after` is terminal. A truncated episode continues, for its value

    def rows(self) -> Array:
        """(transitions, entries)"""
        parts = self.reward[None], self.continues[None], self.action, self.observation, self.after
        return library(self.reward).concatenate(parts).T

    @staticmethod
    def of(rows: Array, actions: int) -> "Transitions":
        (reward, continues), action, both = jnp.split(rows.T, [2, 2 + actions])
        observation, after = jnp.split(both, 2)
        return Transitions(observation, action, reward, after, continues)


class ReplayBuffer(NamedTuple):
    """When it is full, the oldest transitions are replaced."""

    table: Array  # (capacity, entries), as `Transitions.rows`
    count: Array  # of the transitions that were ever added

    @staticmethod
    def empty(capacity: int, features: int, actions: int) -> "ReplayBuffer":
        return ReplayBuffer(
            jnp.zeros((capacity, 2 + actions + 2 * features)), jnp.zeros((), jnp.uint32)
        )

    def added(self, rows: Array, kept: Array) -> "ReplayBuffer":
        """With those of `rows` that are `kept`."""
        capacity, ranks = len(self.table), jnp.cumsum(kept, dtype=jnp.uint32)
        places = jnp.where(kept, (self.count + ranks - 1) % capacity, capacity)
        return ReplayBuffer(self.table.at[places].set(rows, mode="drop"), self.count + ranks[-1])

    def sample(self, bits: Array) -> Array:
        """One row for each of these random uint32."""
        places = bits % jnp.minimum(self.count, len(self.table))
        return self.table.at[places].get(mode="promise_in_bounds")
