"""Chapter 4 and the appendix of "Group-Invariant Reinforcement Learning": L and K by gradients.

The symmetric network is Ŝ(s) = K Q̂(L s), where Q̂ is the copy that is made every C steps.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import Layers
from symtrack_ros.learning.offpolicy.adam import Adam
from symtrack_ros.learning.offpolicy.dqn import Dqn, DqnState
from symtrack_ros.learning.offpolicy.replay import Transitions

RATE = 3e-3  # of L and K
STABLE = 0.02  # the RMS gap between Ŝ and Q, over Q's, below which Algorithm 5's gate opens
_MEMORY = 0.01  # of the moving average of that

Pair = tuple[Array, Array]  # L and K


class Learned(NamedTuple):
    pairs: list[Pair]
    optimiser: Adam
    gap: Array  # the mean square of what `STABLE` bounds
    gated: Array  # updates at which the gate was open


class SymmetricDqn(Dqn):
    """Algorithm 4. Nothing flows back from Ŝ, so Q learns exactly as in plain DQN."""

    networks = 1

    def begin(self, key: Array) -> DqnState:
        def matrix(index: int, size: int) -> Array:
            return jax.random.normal(jax.random.fold_in(key, 100 + index), (size, size)) / size**0.5

        pairs = [
            (matrix(2 * index, self.features), matrix(2 * index + 1, self.actions))
            for index in range(self.networks)
        ]
        more = Learned(pairs, Adam.of(pairs), jnp.ones(()), jnp.zeros(()))
        return super().begin(key)._replace(more=more)

    def symmetric(self, state: DqnState, layers: Layers, pair: Pair, observation: Array) -> Array:
        return pair[1] @ self.values(state, layers, pair[0] @ observation)

    def penalty(self, pairs: list[Pair], observation: Array) -> Array:
        return 0.0

    def update(self, state: DqnState, batch: Transitions, drawn: Any, step: Array) -> DqnState:
        before, state = state, super().update(state, batch, drawn, step)
        pairs, optimiser, gap, gated = state.more
        values = self.values(state, state.layers, batch.observation)

        def misfit(pairs: list[Pair]) -> tuple[Array, Array]:
            images = (self.symmetric(state, before.target, x, batch.observation) for x in pairs)
            gaps = [jnp.mean((each - values) ** 2) for each in images]
            return sum(gaps) + self.penalty(pairs, batch.observation), gaps[0]

        gradients, square = jax.grad(misfit, has_aux=True)(pairs)
        pairs, optimiser = optimiser.descend(pairs, gradients, RATE)
        gap += _MEMORY * (square / jnp.mean(values**2) - gap)
        return state._replace(more=Learned(pairs, optimiser, gap, gated + (gap < STABLE**2)))


class GatedDqn(SymmetricDqn):
    """Algorithm 5: while Ŝ is stable, Q also learns Ŝ's values at the images of the states."""

    def loss(self, layers: Layers, state: DqnState, batch: Transitions) -> Array:
        pair, seen = state.more.pairs[0], batch.observation
        wanted, given = (self.symmetric(state, x, pair, seen) for x in (state.target, layers))
        gaps, is_open = wanted - given, state.more.gap < STABLE**2
        return super().loss(layers, state, batch) + jnp.where(is_open, jnp.mean(gaps**2), 0.0)


class AppendixDqn(GatedDqn):
    """With a second symmetric network, the identity loss and the inverse loss."""

    networks = 2

    def penalty(self, pairs: list[Pair], observation: Array) -> Array:
        (first, _), (second, _) = pairs
        identity = jnp.linalg.slogdet(first)[1] - jnp.linalg.slogdet(second)[1]
        return identity + jnp.mean((second @ first @ observation - observation) ** 2)
