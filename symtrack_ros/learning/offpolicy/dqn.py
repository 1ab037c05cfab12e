"""Deep Q-learning (Mnih et al., 2015): Algorithm 3 of "Group-Invariant Reinforcement Learning"."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from symtrack_ros.geometry import Array
from symtrack_ros.learning.dense import Layers, forward, random_layers, relu
from symtrack_ros.learning.offpolicy.adam import Adam
from symtrack_ros.learning.offpolicy.loop import Schedule
from symtrack_ros.learning.offpolicy.replay import Transitions


class DqnSettings(NamedTuple):
    hidden: tuple[int, ...] = (64, 64)
    discount: float = 0.99
    rate: float = 1e-3
    target_every: int = 100  # transitions: the thesis's C
    exploring: int = 5000  # transitions after the warm-up, over which ε falls from 1
    least_exploration: float = 0.05


class DqnState(NamedTuple):
    layers: Layers
    target: Layers
    optimiser: Adam
    more: Any = ()  # of a variant


class Dqn:
    """Actions are one-hot."""

    def __init__(
        self, features: int, actions: int, schedule: Schedule, settings: DqnSettings
    ) -> None:
        schedule.check()
        self.features, self.actions = features, actions
        self.schedule, self.settings = schedule, settings

    def begin(self, key: Array) -> DqnState:
        layers = random_layers(key, (self.features, *self.settings.hidden, self.actions), 1.0)
        return DqnState(layers, jax.tree.map(jnp.copy, layers), Adam.of(layers))

    def draw(self, key: Array) -> tuple[Array, Any]:
        return jax.random.uniform(key, (2, self.schedule.environments)), ()

    def values(self, state: DqnState, layers: Layers, observation: Array) -> Array:
        """(actions, samples)"""
        return forward(layers, observation, relu)

    def act(self, state: DqnState, observation: Array) -> Array:
        best = self.values(state, state.layers, observation).argmax(axis=0)
        return jax.nn.one_hot(best, self.actions, axis=0)

    def explore(self, state: DqnState, observation: Array, drawn: Array, step: Array) -> Array:
        share = 1.0 - (step - self.schedule.warm_up) / self.settings.exploring
        random = jax.nn.one_hot((drawn[0] * self.actions).astype(int), self.actions, axis=0)
        explores = drawn[1] < jnp.maximum(share, self.settings.least_exploration)
        return jnp.where(explores, random, self.act(state, observation))

    def loss(self, layers: Layers, state: DqnState, batch: Transitions) -> Array:
        ahead = self.values(state, state.target, batch.after).max(axis=0)
        goals = batch.reward + self.settings.discount * batch.continues * ahead
        taken = (self.values(state, layers, batch.observation) * batch.action).sum(axis=0)
        return jnp.mean((taken - goals) ** 2)

    def update(self, state: DqnState, batch: Transitions, drawn: Any, step: Array) -> DqnState:
        gradients = jax.grad(self.loss)(state.layers, state, batch)
        layers, optimiser = state.optimiser.descend(state.layers, gradients, self.settings.rate)
        due = step % self.settings.target_every < self.schedule.environments
        target = jax.tree.map(lambda new, old: jnp.where(due, new, old), layers, state.target)
        return DqnState(layers, target, optimiser, state.more)
